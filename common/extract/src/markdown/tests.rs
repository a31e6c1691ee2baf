use proptest::prelude::*;
use pulldown_cmark::{Event, Options, Parser};

use super::render_markdown;
use crate::document::tests::{build_document_strategy, parse_document};

/// Returns the text that `pulldown_cmark` parses from `markdown`, and whether it found any structure other than
/// paragraphs.
fn parse_markdown(markdown: &str) -> (String, bool) {
    let (mut text, mut has_structure) = (String::new(), false);
    for event in Parser::new_ext(markdown, Options::ENABLE_TABLES) {
        match event {
            Event::Text(fragment) | Event::Code(fragment) => text.push_str(&fragment),
            Event::Start(pulldown_cmark::Tag::Paragraph) | Event::End(_) | Event::SoftBreak => {}
            _ => has_structure = true,
        }
    }
    (text.split_whitespace().collect(), has_structure)
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(3_000))]

    #[test]
    fn plain_text_is_not_parsed_as_markdown(text in r"(a|1| |\n|amp;|[-#>+*_=`~|:.!()<&\[\]\\]){0,14}") {
        let markdown = render_markdown(&parse_document(&text), true).text;
        prop_assert_eq!(parse_markdown(&markdown), (text.split_whitespace().collect(), false), "{:?}", markdown);
    }

    #[test]
    fn no_word_is_lost_or_repeated(source in build_document_strategy()) {
        let document = parse_document(&source);
        let prose = render_markdown(&document, true);
        prop_assert_eq!(prose.text.matches('é').count(), document.text.matches('é').count());
        prop_assert!(prose.sections.is_sorted_by_key(|section| section.byte_offset));
    }
}
