//! Renders a parsed PDF page as text or Markdown.

use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Serialize};
use unpdf::{
    Block, InlineContent, Page, Paragraph, TextRun,
    render::{BlockRenderer, RenderOptions},
};

use super::inline::{changes_number, list_paragraphs};
use crate::subprocess::file::FileOptions;

/// Matches an Arabic or Hebrew word that starts with a vowel mark, or with a letter that only ends words.
static REVERSED_WORD_PATTERN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?:\A|\s)[ة\x{64b}-\x{652}ךםןףץ][\x{621}-\x{652}א-ת]{2}")
        .expect("REVERSED_WORD_PATTERN is a valid regex")
});

#[derive(Serialize, Deserialize)]
pub(super) struct PdfPage {
    pub(super) number: u32,
    pub(super) text: String,
    /// The level and title of each heading.
    pub(super) headings: Vec<(usize, String)>,
    /// Whether the page has images and no text.
    pub(super) is_scan: bool,
    pub(super) has_joined_columns: bool,
    pub(super) has_reversed_words: bool,
}

pub(super) fn render_page(mut page: Page, options: &FileOptions) -> PdfPage {
    for paragraph in page.elements.iter_mut().flat_map(list_paragraphs) {
        if !(options.as_markdown && options.includes_links) {
            flatten_links(paragraph, options.includes_links);
        }
        mark_exponents(paragraph);
    }
    let text = if options.as_markdown { render_markdown(&page) } else { page.plain_text() };
    PdfPage {
        number: page.number,
        headings: page.elements.iter().filter_map(extract_heading).collect(),
        is_scan: page.image_op_count > 0 && text.trim().is_empty(),
        has_joined_columns: false,
        has_reversed_words: unpdf::parser::bidi::contains_rtl(&text) && REVERSED_WORD_PATTERN.is_match(&text),
        text: text.trim().to_owned(),
    }
}

fn flatten_links(paragraph: &mut Paragraph, includes_url: bool) {
    for item in &mut paragraph.content {
        if let InlineContent::Link { text, url, style, .. } = item {
            let text = if includes_url && text != url { format!("{text} <{url}>") } else { text.clone() };
            *item = InlineContent::Text(TextRun { text, style: style.clone() });
        }
    }
}

/// `unpdf` writes a superscript like any other text, which turns 10⁶ into 106.
fn mark_exponents(paragraph: &mut Paragraph) {
    for index in 1..paragraph.content.len() {
        if let [InlineContent::Text(base), InlineContent::Text(script)] =
            &mut paragraph.content[index - 1..=index]
            && script.style.superscript
            && !base.style.superscript
            && changes_number(&base.text, &script.text)
        {
            script.text.insert(0, '^');
        }
    }
}

fn extract_heading(block: &Block) -> Option<(usize, String)> {
    let Block::Paragraph(paragraph) = block else { return None };
    Some((paragraph.style.heading_level?.into(), paragraph.plain_text()))
}

fn render_markdown(page: &Page) -> String {
    let renderer = BlockRenderer::new(RenderOptions::default());
    let previous = [None].into_iter().chain(page.elements.iter().map(Some));
    previous
        .zip(&page.elements)
        .map(|(previous, block)| renderer.render_block_after(previous, block))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reports_only_impossible_right_to_left_words() {
        let options = FileOptions { as_markdown: false, includes_links: false, pages: None };
        for (text, is_reversed) in
            [("اللغة العربيّة", false), ("שלום עולם", false), ("في ةغللا", true), ("םולש", true)]
        {
            let mut page = Page::new(1, 612.0, 792.0);
            page.add_paragraph(Paragraph::with_text(text));
            assert_eq!(render_page(page, &options).has_reversed_words, is_reversed, "{text}");
        }
    }
}
