//! Renders a `Document` in the requested format.

use std::collections::HashSet;

use porthole_wire::{Format, LinkLine, UntrustedText};

use crate::{
    document::{Document, ElementKind},
    markdown,
    rendered_text::RenderedText,
};

pub fn render_document(document: Document, format: Format, includes_links: bool) -> RenderedText {
    match format {
        Format::Text => RenderedText::from_document(document, includes_links),
        Format::Markdown => markdown::render_markdown(&document, includes_links),
        Format::Html => RenderedText::from_html(document.text),
        Format::Links | Format::Elements | Format::Screenshot => RenderedText::from_plain_text(document.text),
    }
}

/// Renders the links of `document` in the `links` format.
pub fn render_links(document: &Document) -> String {
    let mut unique_urls = HashSet::new();
    let lines = document
        .filter_by_kind(ElementKind::Link)
        .filter(|link| unique_urls.insert(&link.mark.value))
        .map(|link| {
            let label = UntrustedText::from_single_line(&document.text[link.range.clone()], 200);
            LinkLine { text: label.as_untrusted_str(), url: &link.mark.value }.to_string()
        });
    lines.collect::<Vec<_>>().join("\n")
}
