use porthole_wire::{Format, Passage};
use proptest::prelude::*;

use super::*;
use crate::{document::tests::parse_document, render::render_document, rendered_text::RenderedText};

const FILLER: &str = "The board met on Monday and agreed that the northern pier must close for the winter. ";

fn find_passages(text: RenderedText, query: &str, max_chars: usize) -> Vec<Passage> {
    find_best_passages(&text.into(), query, TextRange { offset: 0, max_chars }).passages
}

fn find_best(markdown: &str, query: &str) -> Passage {
    find_passages(RenderedText::from_markdown(markdown.to_owned()), query, 2_500).remove(0)
}

#[test]
fn label_names_enclosing_terms_only() {
    let filler = FILLER.repeat(4);
    let source = format!(
        "«\"heading\",1»Options¤\n«\"term\"»-s¤\n«\"term\"»«\"link\",0,\"https://example.com/\"»--strict¤¤\n\
         «\"definition\"»«\"term\"»level¤\n«\"definition\"»{filler}\n\n{filler}Walrus.¤¤\n\
         «\"definition\"»«\"heading\",1»Note¤\n{filler}¤\n«\"definition\"»{filler}Puffin.¤\n\n{filler}Otter.\n\n\
         «\"block\"»«\"term\"»Refunds¤\n{filler}\n\n{filler}Heron.¤\n\n{filler}Badger."
    );
    for format in [Format::Text, Format::Markdown] {
        for (query, expected) in [
            ("walrus", "Options > -s, --strict > level"),
            ("puffin", "Options > -s, --strict > Note"),
            ("otter", "Options"),
            ("heron", "Options > Refunds"),
            ("badger", "Options"),
        ] {
            let passages =
                find_passages(render_document(parse_document(&source), format, true), query, 2_500);
            assert_eq!(passages[0].heading_path.as_untrusted_str(), expected, "{query} in {format:?}");
        }
    }
}

#[test]
fn description_outranks_bare_heading_and_repeated_field() {
    let build_entry = |name| {
        format!(
            "«\"heading\",2»{name}(path)\n#¤\n«\"block\"»«\"term\"»History¤\nThe {name} option was added.¤\n\n\
             Call {name} with an absolute path.\n\n"
        )
    };
    let source = ["open", "close", "watch", "stat"].map(build_entry).concat();
    let passages =
        find_passages(render_document(parse_document(&source), Format::Text, false), "watch", 2_500);
    assert_eq!(passages[0].heading_path.as_untrusted_str(), "watch(path)");
    assert_eq!(passages[0].text.as_untrusted_str(), "Call watch with an absolute path.");
}

#[test]
fn long_table_row_is_labelled_with_first_cell_and_header() {
    let filler = FILLER.repeat(8);
    let table =
        format!("| Berth | Notes |\n| --- | --- |\n| North | {filler} |\n| South | {filler}Walrus. |");
    let passage = find_best(&table, "walrus");
    assert_eq!(passage.heading_path.as_untrusted_str(), "South");
    assert_eq!(passage.table_header.as_untrusted_str(), "| Berth | Notes |");
}

#[test]
fn introduction_stays_with_its_code() {
    let text = format!(
        "{}To calibrate the gauge, run these commands:\n\n```\ntide --zero\ntide --span 12\n```\n\n{}",
        FILLER.repeat(5),
        FILLER.repeat(5)
    );
    assert!(find_best(&text, "How do I calibrate it?").text.as_untrusted_str().contains("tide --span 12"));
}

#[test]
fn example_without_query_words_follows_its_description() {
    let filler = FILLER.repeat(20);
    let text = format!(
        "# Pier\n\n{filler}\n\n# Gauge\n\nThe gauge must be calibrated once a year, before the spring tides begin.\n\n\
         tide --zero --span=12 --datum=chart --output=/var/lib/tide/offsets.toml\n\n# Board\n\n{filler}"
    );
    assert!(find_best(&text, "How do I calibrate it?").text.as_untrusted_str().contains("tide --zero"));
}

#[test]
fn passages_of_one_section_are_consecutive_and_labelled_once() {
    let body = format!("{0}\n\nA walrus was seen.\n\n{0}\n\nA walrus left.\n\n{0}", FILLER.repeat(10));
    let text = RenderedText::from_markdown(format!("# Log\n\n## May\n\n{body}\n\n## June\n\n{body}"));
    let passages = find_passages(text, "walrus", 2_500);
    let labels: Vec<_> = passages.iter().map(|passage| passage.heading_path.as_untrusted_str()).collect();
    assert_eq!(labels, ["Log > May", "…", "June", "…"]);
}

#[test]
fn number_is_not_split_at_its_comma() {
    let sentence = format!("{}cost $1,299 {}in all.", "the pier ".repeat(35), "and more ".repeat(40));
    assert!(find_best(&sentence, "1,299").text.as_untrusted_str().contains("$1,299"));
}

#[test]
fn wrapped_sentence_is_not_split() {
    let sentence = "The keeper of the lighthouse, who had served on the outer islands for\nmany years, was appointed in\nthe spring of 1874.";
    for filler_count in 0..6 {
        let text = format!("{0}{sentence} {0}", FILLER.repeat(filler_count));
        assert!(find_best(&text, "keeper").text.as_untrusted_str().contains(sentence), "{filler_count}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(64))]

    #[test]
    fn word_is_found_at_any_position_with_correct_offset(
        before in "(# Title\n|word |é中😀。|\\. |\n|a\tb\n|x{700}){0,40}",
        after in "(# Title\n|word |é中😀。|\\. |\n|x{700}){0,40}",
    ) {
        let text = IndexedText::from(RenderedText::from_markdown(format!("{before} needle {after}")));
        let result = find_best_passages(&text, "Needles", TextRange { offset: 0, max_chars: 2_000 });
        let [passage] = &result.passages[..] else { panic!("{result:?}") };
        let from_offset: String = text.as_str().chars().skip(passage.offset).collect();
        prop_assert!(passage.text.as_untrusted_str().contains("needle") && from_offset.starts_with(passage.text.as_untrusted_str()));
    }

    #[test]
    fn passages_cover_text_once_for_any_marks(
        source in r#"(«"(term|term|definition|definition|block|heading|link|strong|item|cell)",1,"é"»|¤|¤|(wé ){1,40}|。|: |\.|\u{a0}|\n|\t){0,50}"#,
        is_markdown: bool,
    ) {
        let format = if is_markdown { Format::Markdown } else { Format::Text };
        let rendered = render_document(parse_document(&source), format, true);
        let split_text = SplitText::new(&rendered, 0);
        let passage_texts = (0..split_text.passages.len()).map(|index| split_text.get_passage_text(index));
        let joined: String = passage_texts.flat_map(str::split_whitespace).collect();
        prop_assert_eq!(joined, rendered.text.split_whitespace().collect::<String>());
        let passages = find_passages(rendered, "we", 500);
        prop_assert!(passages.iter().map(|passage| passage.text.as_untrusted_str().chars().count()).sum::<usize>() <= 500);
    }
}
