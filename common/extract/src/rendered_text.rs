//! Rendered text with the offsets of its headings and definitions.

use std::sync::LazyLock;

use porthole_wire::UntrustedText;
use regex::Regex;

use crate::{
    definitions::{Definition, MAX_TITLE_CHARS, find_definitions},
    document::{Document, ElementKind},
    lines::iter_line_ranges,
};

pub struct Section {
    pub(super) level: u8,
    pub(super) title: UntrustedText,
    pub(super) byte_offset: usize,
}

impl Section {
    pub fn new(level: usize, title: &str, byte_offset: usize) -> Self {
        Self {
            level: u8::try_from(level).unwrap_or(u8::MAX),
            title: UntrustedText::from_single_line(title, MAX_TITLE_CHARS),
            byte_offset,
        }
    }
}

#[derive(Default)]
pub struct RenderedText {
    pub text: String,
    /// Sorted by `byte_offset`.
    pub sections: Vec<Section>,
    /// Sorted by the start of `range`.
    pub(super) definitions: Vec<Definition>,
    /// The byte offset of the target of the URL's fragment, or of the line breaks before it.
    pub fragment_offset: Option<usize>,
}

impl RenderedText {
    pub fn from_plain_text(text: String) -> Self {
        Self { text, ..Self::default() }
    }

    pub(super) fn from_document(document: Document, includes_links: bool) -> Self {
        let mut links: Vec<_> =
            document.filter_by_kind(ElementKind::Link).filter(|_| includes_links).collect();
        links.sort_by_key(|link| link.range.end);
        let (mut linked_text, mut copied_end) = (String::new(), 0);
        // The end of each link in `document`, and the total length of the targets inserted up to there.
        let mut shifts = Vec::new();
        for link in links {
            linked_text.extend([&document.text[copied_end..link.range.end], " <", &link.mark.value, ">"]);
            copied_end = link.range.end;
            shifts.push((copied_end, linked_text.len() - copied_end));
        }
        if !shifts.is_empty() {
            linked_text.push_str(&document.text[copied_end..]);
        }
        let shift_offset = |offset: usize| {
            let preceding_shifts = &shifts[..shifts.partition_point(|(link_end, _)| *link_end <= offset)];
            offset + preceding_shifts.last().map_or(0, |(_, shift)| *shift)
        };
        let sections = document.filter_by_kind(ElementKind::Heading).map(|heading| {
            Section::new(
                heading.mark.number,
                &document.text[heading.range.clone()],
                shift_offset(heading.range.start),
            )
        });
        let output = if shifts.is_empty() { &document.text } else { &linked_text };
        let definitions = find_definitions(&document, output, |index| {
            let range = &document.elements[index].range;
            shift_offset(range.start)..shift_offset(range.end)
        });
        Self {
            sections: sections.collect(),
            definitions,
            fragment_offset: document.fragment_offset.map(shift_offset),
            text: if shifts.is_empty() { document.text } else { linked_text },
        }
    }

    pub fn from_html(text: String) -> Self {
        static HEADING_PATTERN: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"(?is)<script[\s>].*?(?:</script>|\z)|<style[\s>].*?(?:</style>|\z)|<!--.*?(?:-->|\z)|<h([1-6])(?:\s[^<>]*)?>(.*?)(?:</h[1-6]>|\z)")
                .expect("HEADING_PATTERN is a valid regex")
        });
        static TAG_PATTERN: LazyLock<Regex> =
            LazyLock::new(|| Regex::new("<[^>]*>").expect("TAG_PATTERN is a valid regex"));
        let sections = HEADING_PATTERN.captures_iter(&text).filter_map(|captures| {
            let level = captures.get(1)?.as_str().parse().ok()?;
            Some(Section::new(
                level,
                &html_escape::decode_html_entities(&TAG_PATTERN.replace_all(&captures[2], "")),
                captures.get(0)?.start(),
            ))
        });
        Self {
            sections: sections.filter(|section| !section.title.is_empty()).collect(),
            text,
            ..Self::default()
        }
    }

    pub fn from_markdown(text: String) -> Self {
        let mut is_code = false;
        let sections = iter_line_ranges(&text).filter_map(|range| {
            let line = &text[range.clone()];
            is_code ^= line.starts_with("```");
            let title = line.trim_start_matches('#');
            let level = line.len() - title.len();
            (!is_code && (1..=6).contains(&level) && title.starts_with(' '))
                .then(|| Section::new(level, title, range.start))
        });
        Self { sections: sections.collect(), text, ..Self::default() }
    }
}
