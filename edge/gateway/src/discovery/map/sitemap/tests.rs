use flate2::{Compression, write::GzEncoder};
use proptest::prelude::*;

use super::*;

fn compress_gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// Feeds the file in chunks whose sizes cycle through `sizes`.
fn parse_in_chunks(mut file: &[u8], sizes: &[usize]) -> (Vec<String>, Result<(), SitemapError>) {
    let mut items = Vec::new();
    let mut reader = SitemapParser::new(None, |item| {
        items.push(match item {
            SitemapItem::Page { url, title } => format!("{url} {title}").trim_end().to_owned(),
            SitemapItem::Alternate { url, language } => format!("alternate {language} {url}"),
            SitemapItem::Sitemap(url) => format!("sitemap {url}"),
        });
    });
    let mut sizes = sizes.iter().cycle();
    let mut push_result = Ok(());
    while !file.is_empty() && push_result.is_ok() {
        let chunk;
        (chunk, file) = file.split_at(file.len().min(*sizes.next().unwrap()));
        push_result = reader.push(chunk);
    }
    let outcome = push_result.and(reader.finish(true));
    drop(reader);
    (items, outcome)
}

fn parse_file(file: &[u8]) -> (Vec<String>, Result<(), SitemapError>) {
    parse_in_chunks(file, &[1 << 16])
}

/// Returns sample files, each with its expected items.
fn build_samples() -> Vec<(Vec<u8>, Vec<&'static str>)> {
    // Moves the rest of the file beyond `CHARSET_SNIFF_BYTES`, which are decoded in one chunk.
    let padding = format!("<!-- <url><loc>/commented</loc></url> {} -->", "é ".repeat(400));
    let urlset = format!(
        "\u{feff}\r\n <?xml version='1.0'?><?xml-stylesheet href='a>b'?>{padding}<urlset xmlns='wrong'>
        <url><loc>/first</loc><lastmod>2020</lastmod> <priority>1<!-- </priority> --></priority><xhtml:link rel='alternate' href='/de'/></url>
        <url><image:image><image:loc>/image</image:loc><image:title>No</image:title></image:image><loc>\u{a0}
            <![CDATA[/a?b=<1>&c]]> </loc></url>
        <url><loc>/q?a=1&amp;b=2&c=&#x4e2d;&d;</loc></url><url/><url><loc/></url>
        <s:url><s:loc>/中文</s:loc><news:news><news:title>1 > 0</news:title></news:news></s:url></urlset>"
    );
    let pages = vec!["/first", "/a?b=<1>&c", "/q?a=1&b=2&c=中&d;", "/中文 1 > 0"];
    let rss = format!(
        "{padding}<rss><channel><link>/home</link><image><url>/logo</url></image><atom:link href='/self'/>
        <item><title>A &amp; B</title><atom:link href='/other'/><link>/post</link><guid>http://a/guid</guid></item>
        <item><guid>http://a/only</guid></item><item><guid>tag:1</guid></item></channel></rss>"
    );
    let atom = format!(
        "{padding}<feed><link href='/home'/><entry><link rel='edit' href='/edit'/><link href='/e?a&amp;b'/><title>Entry</title>
        <source><title>No</title><link href='/source'/></source></entry></feed>"
    );
    let shift_jis_xml =
        "<?xml version='1.0' encoding='Shift_JIS'?><urlset><url><loc>/港</loc></url></urlset>";
    let entities = "<!DOCTYPE urlset [<!ENTITY a 'aaaa'><!ENTITY b '&a;&a;'><!ENTITY f SYSTEM 'file:///x'>]>\
        <urlset><url><loc>/&b;&f;</loc></url></urlset>";
    vec![
        (urlset.encode_utf16().flat_map(u16::to_le_bytes).collect(), pages.clone()),
        (urlset.into(), pages),
        (
            "# Docs\n\n- [Start](http://a/start): First (of two)\n- [Sets](http://a/set_(maths))\n".into(),
            vec!["http://a/start Start", "http://a/set_(maths) Sets"],
        ),
        (
            format!("{padding}<sitemapindex><sitemap><loc>a.xml</loc></sitemap></sitemapindex>").into(),
            vec!["sitemap a.xml"],
        ),
        (
            "<b>Deprecated</b>: old code\n<?xml version='1.0'?><urlset><url><loc>/a</loc></url></urlset>"
                .into(),
            vec!["/a"],
        ),
        (
            "<urlset><url><x:link hreflang='en' href='/a'/><x:link hreflang=' de-AT' href=' /de '/><loc>/a</loc></url></urlset>"
                .into(),
            vec!["/a", "alternate de /de"],
        ),
        (rss.into(), vec!["/post A & B", "http://a/only"]),
        (atom.into(), vec!["/e?a&b Entry"]),
        (
            format!("\u{feff}http://a/1\r\n{padding}\n\n HTTPS://a/é \rhttp://a/3").into(),
            vec!["http://a/1", "HTTPS://a/é", "http://a/3"],
        ),
        (encoding_rs::SHIFT_JIS.encode(shift_jis_xml).0.into(), vec!["/港"]),
        (format!("{padding}{entities}").into(), vec!["/&b;&f;"]),
    ]
}

#[test]
fn html_or_plain_text_is_not_a_sitemap() {
    for file in ["<!doctype html><html><url><loc>/a</loc></url>", "", " \n", "Rate limit exceeded"] {
        assert_eq!(parse_file(file.as_bytes()), (vec![], Err(SitemapError::NotASitemap)));
    }
}

#[test]
fn gzip_bomb_stops_at_size_limit() {
    let start = compress_gzip(b"<urlset><url><loc>/a</loc></url>");
    let member = compress_gzip(format!("<a>{}</a>", " ".repeat(1 << 19)).as_bytes());
    assert_eq!(
        parse_file(&[start.clone(), member.repeat(1000)].concat()),
        (vec!["/a".to_owned()], Err(SitemapError::TooLarge))
    );
    let endless_tag = compress_gzip(&vec![b'<'; 1 << 19]);
    assert_eq!(parse_file(&[start, endless_tag.repeat(1000)].concat()).1, Err(SitemapError::Malformed));
}

proptest! {
    #[test]
    fn result_is_independent_of_chunk_boundaries(
        (file, expected) in prop::sample::select(build_samples()), is_gzipped: bool, sizes in prop::collection::vec(1..40_usize, 1..9)
    ) {
        let file = if is_gzipped { compress_gzip(&file) } else { file };
        let (items, outcome) = parse_in_chunks(&file, &sizes);
        prop_assert_eq!(items, expected);
        prop_assert_eq!(outcome, Ok(()));
    }

    #[test]
    fn truncated_gzip_fails_and_yields_prefix_of_items(
        (file, expected) in prop::sample::select(build_samples()), cut_index: prop::sample::Index
    ) {
        let file = compress_gzip(&file);
        let (items, outcome) = parse_file(&file[..cut_index.index(file.len())]);
        prop_assert!(outcome.is_err());
        prop_assert_eq!(&items[..], &expected[..items.len()]);
    }

    #[test]
    fn random_markup_parses_identically_in_chunks(
        noise in "(<url>|</url>|<loc>|</loc>|<!\\[CDATA\\[|\\]\\]>|<!--|-->|&amp;|<a b='|[a<>&;'é ]){0,30}", size in 1..9_usize
    ) {
        let file = format!("<urlset>{}{noise}", " ".repeat(CHARSET_SNIFF_BYTES));
        prop_assert_eq!(parse_in_chunks(file.as_bytes(), &[size]), parse_file(file.as_bytes()));
    }
}
