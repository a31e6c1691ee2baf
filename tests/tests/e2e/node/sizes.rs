//! Tests chunking of long pages, truncation of oversized pages, and decoding of Unicode and legacy charsets.

use encoding_rs::{SHIFT_JIS, UTF_8, WINDOWS_1251};
use porthole_tests::{
    fixtures::{mock_site::MockResponse, pages::concat_numbered},
    harness::mcp_client::McpReply,
};
use serde_json::json;

use crate::TestContext;

crate::scenarios!(
    shared(BINARY): [
        chunks_concatenate_without_gap_or_overlap,
        fingerprint_changes_with_page_content,
        oversized_page_is_truncated_with_warning,
        oversized_response_is_not_blamed_on_the_site,
        deeply_nested_page_is_read,
        unpaired_surrogates_and_chunk_boundaries_yield_valid_unicode,
        read_page_and_export_decode_charsets_identically,
    ],
);

/// Returns the chunk's text, the next offset if there is one, and the fingerprint.
fn parse_chunk(reply: &McpReply) -> (&str, Option<usize>, &str) {
    let (text, footer) = reply.get_body().rsplit_once("\n[").unwrap();
    let next_offset =
        footer.split_once("offset=").map(|(_, rest)| rest.split('.').next().unwrap().parse().unwrap());
    (text, next_offset, footer.rsplit(' ').next().unwrap())
}

async fn chunks_concatenate_without_gap_or_overlap(TestContext { client, site, .. }: TestContext<'_>) {
    let full_text = concat_numbered(5000, |n| format!("Paragraph {n} of many 😀\n\n")).trim_end().to_owned();
    let page_url = site.serve_page("/", format!("<p>{}", full_text.replace("\n\n", "<p>")));
    let file_url = site.serve_response("/file", MockResponse::new("text/plain", full_text.clone()));
    for (tool, url) in [("read_page", page_url), ("export", file_url)] {
        let first_reply = client.call_tool(tool, json!({ "url": url })).await;
        first_reply
            .assert_contains_in_order(&["[Truncated: showing the first 50,000 of 128,891 characters."]);
        let (text, mut next_offset, fingerprint) = parse_chunk(&first_reply);
        let mut joined_text = text.to_owned();
        while let Some(offset) = next_offset {
            let reply =
                client.call_tool(tool, json!({ "url": url, "offset": offset, "maxChars": 33_333 })).await;
            let chunk = parse_chunk(&reply);
            assert_eq!(chunk.2, fingerprint);
            joined_text.push_str(chunk.0);
            next_offset = chunk.1;
        }
        assert!(joined_text == full_text, "the concatenated chunks of {tool} differ from the full text");
        client
            .call_tool(tool, json!({ "url": url, "offset": 128_891 }))
            .await
            .assert_error("offset 128891 is past the end");
    }
}

async fn fingerprint_changes_with_page_content(TestContext { client, site, .. }: TestContext<'_>) {
    let original_reply = client
        .read_page_with(&site.serve_page("/", "The same start, then one"), json!({ "maxChars": 8 }))
        .await;
    let changed_reply = client
        .read_page_with(&site.serve_page("/", "The same start, then two"), json!({ "maxChars": 8 }))
        .await;
    assert_eq!(parse_chunk(&original_reply).0, parse_chunk(&changed_reply).0);
    assert_ne!(parse_chunk(&original_reply).2, parse_chunk(&changed_reply).2);
}

async fn oversized_page_is_truncated_with_warning(TestContext { client, site, .. }: TestContext<'_>) {
    // The serialized HTML exceeds the maximum string length, but is cheap to build because all elements share one
    // `value`.
    let html = "<p>Start</p><script>const value = 'x'.repeat(1e6);
        for (let n = 0; n < 700; n++) document.body.appendChild(document.createElement('i')).title = value</script>";
    let url = site.serve_page("/", html);
    client
        .read_page_with(&url, json!({ "format": "html" }))
        .await
        .assert_contains_in_order(&["Start", "[Truncated"])
        .assert_note("its end is missing");
    client.read_page(&url).await.assert_body_eq("Start");
    let file_url = site.serve_response("/file", MockResponse::new("text/plain", "line\n".repeat(7 << 20)));
    client
        .export_page(&file_url)
        .await
        .assert_contains_in_order(&["line", "[Truncated"])
        .assert_note("its end is missing");
}

async fn oversized_response_is_not_blamed_on_the_site(TestContext { client, site, .. }: TestContext<'_>) {
    // Without a charset, the node reads the body itself.
    let html = format!(
        "<meta charset=utf-8><p>Start</p>{}<p>End",
        format!("<!--{}-->", " ".repeat(1 << 20)).repeat(33)
    );
    client
        .read_page(&site.serve_response("/", MockResponse::new("text/html", html)))
        .await
        .assert_body_eq("Start")
        .assert_note("larger than Porthole reads")
        .assert_excludes("did not finish sending");
}

async fn deeply_nested_page_is_read(TestContext { client, site, .. }: TestContext<'_>) {
    let html = "<p>Top</p><script>let at = document.body;
        for (let n = 0; n < 1000; n++) at = at.appendChild(document.createElement('div'));
        at.attachShadow({ mode: 'closed' }).append('Bottom')</script>";
    let url = site.serve_page("/", html);
    client.read_page(&url).await.assert_body_eq("Top\n\nBottom");
    client
        .read_page_with(&url, json!({ "format": "html" }))
        .await
        .assert_contains_in_order(&["<div><div>", "Bottom"]);
}

async fn unpaired_surrogates_and_chunk_boundaries_yield_valid_unicode(
    TestContext { client, site, .. }: TestContext<'_>,
) {
    let html = r"<a href=/ id=a></a><script>document.title = a.textContent = 'a\ud800b😀中文\udc00'</script>";
    let url = site.serve_page("/", html);
    for format in ["text", "html", "links", "elements"] {
        client
            .read_page_with(&url, json!({ "format": format }))
            .await
            .assert_contains_in_order(&["Title: a�b😀中文�", "a�b😀中文�"]);
    }
    client
        .read_page_with(&url, json!({ "maxChars": 4 }))
        .await
        .assert_contains_in_order(&["\n\na�b😀\n[Truncated"]);
    client
        .read_page_with(&url, json!({ "offset": 3 }))
        .await
        .assert_contains_in_order(&["\n\n😀中文�\n[Last part"]);
}

async fn read_page_and_export_decode_charsets_identically(TestContext { client, site, .. }: TestContext<'_>) {
    let japanese = "港の灯台は夜になると船を導きます。霧の深い朝には、鐘の音が遠くまで聞こえます。";
    let russian = "Маяк в гавани ведёт корабли ночью, а туманным утром далеко слышен звон колокола.";
    let encode_text =
        |encoding: &'static encoding_rs::Encoding, text: &str| encoding.encode(text).0.into_owned();
    let utf16_with_bom: Vec<u8> =
        format!("\u{feff}{russian}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let html_and_plain_text_cases = [
        ("; charset=windows-1251", encode_text(WINDOWS_1251, russian), russian),
        ("; Charset=\"Shift_JIS\"", encode_text(SHIFT_JIS, japanese), japanese),
        ("", encode_text(WINDOWS_1251, russian), russian),
        ("", encode_text(SHIFT_JIS, japanese), japanese),
        ("", encode_text(UTF_8, "Café"), "Café"),
        ("; charset=nonsense", encode_text(UTF_8, "Café"), "Café"),
        ("; charset=windows-1251", encode_text(UTF_8, &format!("\u{feff}{japanese}")), japanese),
        ("; charset=utf-8", utf16_with_bom, russian),
    ];
    let mut cases: Vec<_> = (html_and_plain_text_cases.iter().cloned())
        .flat_map(|(charset_parameter, body, text)| {
            ["text/html", "text/plain"]
                .map(|media_type| (format!("{media_type}{charset_parameter}"), body.clone(), text))
        })
        .collect();
    let late_meta_html = format!("<!--{}--><meta charset=shift_jis>港", " ".repeat(3000));
    cases.extend([
        ("text/html".to_owned(), encode_text(SHIFT_JIS, &late_meta_html), "港"),
        (
            "text/html; charset=windows-1251".to_owned(),
            encode_text(WINDOWS_1251, "<meta charset=shift_jis>Маяк"),
            "Маяк",
        ),
        (
            "application/rss+xml".to_owned(),
            encode_text(SHIFT_JIS, "<?xml version='1.0' encoding='Shift_JIS'?><a>港</a>"),
            "港",
        ),
    ]);
    for (content_type, body, text) in cases {
        let url = site.serve_response("/", MockResponse::new(&content_type, body));
        client.read_page(&url).await.assert_contains_in_order(&[text]).assert_excludes("\u{feff}");
        client.export_page(&url).await.assert_contains_in_order(&[text]).assert_excludes("\u{feff}");
    }
}
