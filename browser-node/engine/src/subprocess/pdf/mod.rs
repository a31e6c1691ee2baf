//! Extracts a PDF's text page by page. If the deadline passes or the parser exits, the pages received so far are kept.

mod inline;
mod layout;
mod objects;
pub(super) mod parse;
mod render;
mod repair;
mod subset;
mod xobjects;

use std::fmt::Write;

use porthole_extract::{RenderedText, Section};
use porthole_wire::{JobError, Warning, limits};
use tokio::time::{Instant, timeout_at};

use self::{parse::PdfEvent, render::PdfPage};
use super::{FileOptions, ParserProcess, ParserRequest};

/// Deeper than every heading level, so that an outline lists headings before pages.
const PAGE_SECTION_LEVEL: usize = 20;

pub(crate) struct PdfContent {
    pub(crate) title: String,
    pub(crate) warnings: Vec<Warning>,
    /// Includes the pages that were not requested.
    page_count: u32,
    pages: Vec<PdfPage>,
    /// The name and value of each form field.
    fields: Vec<(String, String)>,
}

pub(crate) async fn extract_text(
    file: &[u8],
    options: FileOptions,
    deadline: Instant,
) -> Result<PdfContent, JobError> {
    let has_selection = options.pages.is_some();
    let mut parser = ParserProcess::start(&ParserRequest::Pdf(options))?;
    let mut content = match parser.exchange(file, deadline).await {
        Some(PdfEvent::Start { title, page_count, fields }) => {
            PdfContent { title, warnings: Vec::new(), page_count, pages: Vec::new(), fields }
        }
        Some(PdfEvent::Failed(error)) => return Err(error),
        _ => return Err(JobError::DocumentTooComplex),
    };
    let mut text_bytes = 0;
    let is_complete = loop {
        match timeout_at(deadline, parser.read_response()).await.ok().flatten() {
            Some(PdfEvent::Page(page)) if text_bytes < limits::MAX_PAGE_CHARS => {
                text_bytes += page.text.len();
                content.pages.push(page);
            }
            Some(PdfEvent::End(warnings)) => {
                content.warnings = warnings;
                break true;
            }
            _ => break false,
        }
    };
    if !is_complete {
        let last_page = content.pages.last().ok_or(JobError::DocumentTooComplex)?;
        content.warnings.push(Warning::PdfPagesUnread {
            read_count: last_page.number as usize,
            total_count: content.page_count as usize,
        });
    }
    if text_bytes == 0 && content.fields.is_empty() && !has_selection {
        if content.pages.iter().any(|page| page.is_scan) {
            return Err(JobError::PdfScanned);
        } else if !is_complete {
            return Err(JobError::DocumentTooComplex);
        } else if content.pages.is_empty() || !content.warnings.is_empty() {
            return Err(JobError::PdfUnreadable);
        }
    }
    content.add_page_warnings();
    Ok(content)
}

impl PdfContent {
    fn add_page_warnings(&mut self) {
        let summarize_pages = |predicate: fn(&PdfPage) -> bool| {
            let mut pages = self.pages.iter().filter(|page| predicate(page));
            pages.next().map(|page| (page.number, pages.count() + 1))
        };
        let total_count = self.page_count as usize;
        let warnings = [
            summarize_pages(|page| page.is_scan)
                .map(|(_, page_count)| Warning::PdfPagesWithoutText { page_count, total_count }),
            summarize_pages(|page| page.has_joined_columns)
                .map(|(first_page, page_count)| Warning::PdfColumnsJoined { first_page, page_count }),
            summarize_pages(|page| page.has_reversed_words)
                .map(|(first_page, page_count)| Warning::PdfWordsReversed { first_page, page_count }),
        ];
        self.warnings.extend(warnings.into_iter().flatten());
    }

    /// Appends the text to `output`. The page numbered `fragment_page` becomes its `fragment_offset`.
    pub(crate) fn append_to(&self, output: &mut RenderedText, fragment_page: Option<u32>) {
        for page in &self.pages {
            if fragment_page == Some(page.number) {
                output.fragment_offset = Some(output.text.len());
            }
            self.append_page(output, page);
        }
        if !self.fields.is_empty() {
            output.sections.push(Section::new(1, "Form fields", output.text.len()));
            output.text.push_str("[Form fields]\n");
            self.fields.iter().try_for_each(|(name, value)| writeln!(output.text, "{name}: {value}")).ok();
        }
        output.text.truncate(output.text.trim_end().len());
    }

    /// Every section title includes the page number, so a passage's innermost section identifies its page.
    fn append_page(&self, output: &mut RenderedText, PdfPage { number, text, headings, .. }: &PdfPage) {
        output.sections.push(Section::new(PAGE_SECTION_LEVEL, &format!("Page {number}"), output.text.len()));
        writeln!(output.text, "[Page {number} of {}]", self.page_count).ok();
        let mut headings = headings.iter().peekable();
        for line in text.lines() {
            if let Some((level, title)) = headings.next_if(|(_, title)| matches_title(line, title)) {
                let title = format!("Page {number}: {title}");
                output.sections.push(Section::new(*level, &title, output.text.len()));
            }
            output.text.extend([line, "\n"]);
        }
        output.text.push('\n');
    }
}

/// Compares only alphanumeric characters, which ignores Markdown syntax.
fn matches_title(line: &str, title: &str) -> bool {
    inline::extract_alphanumerics(line)
        == inline::extract_alphanumerics(title.lines().next().unwrap_or_default())
}
