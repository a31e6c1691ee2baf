//! Converts a page's marked text to plain text, Markdown, main content and passages. It performs no I/O.

mod definitions;
mod document;
mod excerpt;
mod find;
mod indexed_text;
mod lines;
mod main_content;
mod markdown;
mod numbers;
mod render;
mod rendered_text;

pub use self::{
    document::{Document, DocumentBuilder, PageSummary},
    excerpt::{build_excerpt, build_list_excerpt},
    indexed_text::IndexedText,
    main_content::{MainContent, extract_main_content, training},
    render::{render_document, render_links},
    rendered_text::{RenderedText, Section},
};
