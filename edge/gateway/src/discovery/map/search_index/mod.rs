//! Finds the search index that a site publishes for its own search box, and parses it as it streams in.

mod entry;
mod lexer;
mod records;
mod sphinx;

use std::sync::LazyLock;

use regex::Regex;
use url::Url;

pub(super) use self::entry::IndexEntry;
use self::{lexer::Lexer, records::RecordReader, sphinx::SphinxReader};
use super::scoring::Scorer;

const SPHINX_INDEX_PATH: &str = "searchindex.js";
/// A part of the URL of a generator's script, and the path of that generator's index. Both are relative to the root of
/// the generated site.
const GENERATOR_SCRIPTS: [(&str, &str); 8] = [
    ("_static/documentation_options.js", SPHINX_INDEX_PATH),
    ("_static/doctools.js", SPHINX_INDEX_PATH),
    // MkDocs, and its Material theme.
    ("search/main.js", "search/search_index.json"),
    ("assets/javascripts/bundle.", "search/search_index.json"),
    // mdBook. Its index has the same name as that of Sphinx, in another format.
    ("searcher.js", "./searchindex.js"),
    ("assets/js/just-the-docs.js", "assets/js/search-data.json"),
    ("site_libs/quarto-search/", "search.json"),
    // Haddock.
    ("haddock-bundle.min.js", "doc-index.json"),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum IndexFormat {
    Sphinx { url_suffix: &'static str },
    Records,
}

pub(super) struct IndexLocation {
    pub(super) url: Url,
    /// The URL that the locations in the index are relative to.
    pub(super) base_url: Url,
    format: IndexFormat,
}

/// Returns the search index that `html` refers to: through a generator's script, or by its own name in an attribute or
/// an inline script.
pub(super) fn find_index_location(html: &str, page_url: &Url) -> Option<IndexLocation> {
    static PATTERNS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
        [
            r#"(?-u)["'`=]([\w./:~%@+-]{1,300}\.js(?:on)?)[?"'`> ]"#,
            r"(?i-u)(?:^|/)(?:(?:[\w.-]*search|lunr|index)[\w.-]*\.json|search[_-]?(?:index|data)[\w.-]*\.js|menudata\.js)$",
        ]
        .map(|pattern| Regex::new(pattern).expect("the pattern is valid"))
    });
    let [file_pattern, index_name_pattern] = &*PATTERNS;
    let references: Vec<_> =
        file_pattern.captures_iter(html).map(|captures| captures.extract::<1>().1[0]).collect();
    let find_generator = |reference: &&str| {
        GENERATOR_SCRIPTS.iter().find_map(|(script_path, index_path)| {
            let (root, _) = reference.split_once(script_path)?;
            let base_url = page_url.join(if root.is_empty() { "./" } else { root }).ok()?;
            (root.is_empty() || root.ends_with('/')).then_some((base_url, *index_path))
        })
    };
    let generator = references.iter().find_map(find_generator);
    if let Some((base_url, SPHINX_INDEX_PATH)) = generator {
        let has_page =
            |suffix| ["genindex", "search"].iter().any(|name| html.contains(&format!("{name}{suffix}")));
        let url_suffix = if !has_page(".html") && has_page("/\"") { "/" } else { ".html" };
        let url = base_url.join(SPHINX_INDEX_PATH).ok()?;
        return Some(IndexLocation { url, base_url, format: IndexFormat::Sphinx { url_suffix } });
    }
    let (url, base_url) = if let Some(name) = references.iter().find(|name| index_name_pattern.is_match(name))
    {
        let url = page_url.join(name).ok()?;
        let base_url =
            url.join(if url.path().ends_with("/search/search_index.json") { "../" } else { "./" }).ok()?;
        (url, base_url)
    } else {
        let (base_url, index_path) = generator?;
        (base_url.join(index_path).ok()?, base_url)
    };
    Some(IndexLocation { url, base_url, format: IndexFormat::Records })
}

enum Reader {
    Sphinx(SphinxReader),
    Records(RecordReader),
}

pub(super) struct IndexParser {
    lexer: Lexer,
    reader: Reader,
}

impl IndexParser {
    pub(super) fn new(location: &IndexLocation) -> Self {
        let reader = match location.format {
            IndexFormat::Sphinx { url_suffix } => Reader::Sphinx(SphinxReader::new(url_suffix)),
            IndexFormat::Records => Reader::Records(RecordReader::default()),
        };
        Self { lexer: Lexer::default(), reader }
    }

    /// Returns the entries that end in `chunk` and match the search.
    pub(super) fn push(&mut self, chunk: &[u8], scorer: &mut Scorer) -> Vec<IndexEntry> {
        let mut entries = Vec::new();
        self.lexer.push(chunk, &mut |token| match &mut self.reader {
            Reader::Sphinx(reader) => reader.handle_token(token, scorer),
            Reader::Records(reader) => reader.handle_token(token, scorer, &mut entries),
        });
        entries
    }

    /// Returns the matching entries that `push` has not returned.
    pub(super) fn finish(self, scorer: &mut Scorer) -> Vec<IndexEntry> {
        match self.reader {
            Reader::Sphinx(reader) => reader.finish(scorer),
            Reader::Records(_) => Vec::new(),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn find_location(html: &str) -> Option<IndexLocation> {
        find_index_location(html, &"https://a.example/docs/guide/".parse().unwrap())
    }

    #[test]
    fn index_is_found_through_the_page_markup() {
        for (html, expected_paths) in [
            ("<script src='../_static/doctools.js?v=1'>", Some(["/docs/searchindex.js", "/docs/"])),
            (
                "<script src=../assets/javascripts/bundle.1a.min.js>",
                Some(["/docs/search/search_index.json", "/docs/"]),
            ),
            (
                "<script src=searcher.js></script><script>path = '../searchindex-1a.js'",
                Some(["/docs/searchindex-1a.js", "/docs/"]),
            ),
            ("<input data-search-index=\"search.json\">", Some(["/docs/guide/search.json", "/docs/guide/"])),
            ("<script src=/research/main.js></script><script src=/index.js></script> index.json ", None),
        ] {
            let location = find_location(html);
            assert_eq!(
                location.as_ref().map(|found| [found.url.path(), found.base_url.path()]),
                expected_paths,
                "{html}"
            );
        }
    }

    proptest! {
        #[test]
        fn entry_of_malformed_index_has_a_location(
            source in r#"([\[\]{}:,]|"(docnames|titles|terms|alltitles|url|id|doc_urls|text|tide)"|0|99999){0,60}"#,
            html in prop::sample::select(vec!["'_static/doctools.js'", "'search.json'"]),
        ) {
            let (mut parser, mut scorer) = (IndexParser::new(&find_location(html).unwrap()), Scorer::new("tide"));
            let mut entries = parser.push(source.as_bytes(), &mut scorer);
            entries.extend(parser.finish(&mut scorer));
            prop_assert!(entries.iter().all(|entry| !entry.location.is_empty()));
        }
    }
}
