//! The options of a page visit, built from the arguments of `read_page` or `export`.

use porthole_wire::{ExportRequest, Format, PageRanges, ReadRequest, TextRange, WaitUntil, WebUrl};

use super::dom::{CollapsedMode, DetailLevel, ExtractionOptions};
use crate::subprocess::FileOptions;

#[derive(Clone)]
pub(crate) struct ReadOptions {
    pub(super) url: WebUrl,
    pub(super) is_export: bool,
    pub(super) format: Format,
    pub(super) includes_links: bool,
    pub(super) includes_collapsed: bool,
    pub(super) only_main_content: bool,
    /// Whether the visit returns the captured document instead of rendering it.
    pub(crate) keeps_document: bool,
    pub(super) starts_at_fragment: bool,
    pub(super) selector: Option<String>,
    pub(super) pages: Option<PageRanges>,
    pub(super) wait_for_selector: Option<String>,
    pub(super) wait_until: Vec<WaitUntil>,
    pub(super) navigation_timeout_ms: Option<u32>,
    pub(super) best_attempt: bool,
    pub(super) wait_ms: u32,
    pub(super) window: TextRange,
    pub(super) find: Option<String>,
}

impl ReadOptions {
    /// Returns whether `self` and `other` extract the same text from a page.
    pub(super) fn has_same_extraction(&self, other: &Self) -> bool {
        self.is_export == other.is_export
            && self.format == other.format
            && self.includes_links == other.includes_links
            && self.includes_collapsed == other.includes_collapsed
            && self.only_main_content == other.only_main_content
            && self.selector == other.selector
            && self.pages == other.pages
    }

    /// Returns whether a visit with `self` has waited for everything that `other` requests.
    pub(super) fn includes_waits(&self, other: &Self) -> bool {
        let includes_milestone =
            |wait| self.wait_until.contains(wait) && (other.best_attempt || !self.best_attempt);
        self.wait_ms >= other.wait_ms
            && (other.wait_for_selector.is_none() || self.wait_for_selector == other.wait_for_selector)
            && other.wait_until.iter().all(includes_milestone)
    }

    pub(super) fn is_text_format(&self) -> bool {
        matches!(self.format, Format::Text | Format::Markdown)
    }

    pub(super) fn to_file_options(&self) -> FileOptions {
        FileOptions {
            as_markdown: self.format == Format::Markdown,
            includes_links: self.includes_links,
            pages: self.pages.clone(),
        }
    }

    pub(super) fn to_extraction_options(&self) -> ExtractionOptions {
        let (format, detail) = match self.format {
            Format::Links if self.only_main_content => (Format::Markdown, Some(DetailLevel::Layout)),
            format if self.only_main_content => (format, Some(DetailLevel::Layout)),
            Format::Text if !self.includes_links => (Format::Text, Some(DetailLevel::Headings)),
            format @ (Format::Text | Format::Markdown) => (format, Some(DetailLevel::Structure)),
            // The text tells when the page has settled.
            Format::Screenshot => (Format::Text, None),
            format => (format, None),
        };
        let collapsed = match self.format {
            Format::Html | Format::Elements | Format::Screenshot => CollapsedMode::Ignore,
            _ if self.includes_collapsed => CollapsedMode::Expand,
            _ => CollapsedMode::Report,
        };
        ExtractionOptions { format, detail, collapsed }
    }
}

impl From<ReadRequest> for ReadOptions {
    fn from(read: ReadRequest) -> Self {
        Self {
            url: read.url,
            is_export: false,
            format: read.format,
            includes_links: read.includes_links,
            includes_collapsed: read.includes_collapsed,
            starts_at_fragment: read.starts_at_fragment,
            only_main_content: read.only_main_content,
            keeps_document: false,
            selector: read.selector,
            pages: read.pages,
            wait_for_selector: read.wait_for_selector,
            wait_until: Vec::new(),
            navigation_timeout_ms: None,
            best_attempt: true,
            wait_ms: read.wait_ms,
            window: read.window,
            find: read.find_query,
        }
    }
}

impl From<ExportRequest> for ReadOptions {
    fn from(export: ExportRequest) -> Self {
        Self {
            url: export.url,
            is_export: true,
            format: Format::Html,
            includes_links: false,
            includes_collapsed: false,
            starts_at_fragment: false,
            only_main_content: false,
            keeps_document: false,
            selector: None,
            pages: None,
            wait_for_selector: None,
            wait_until: export.wait_until,
            navigation_timeout_ms: export.navigation_timeout_ms,
            best_attempt: export.best_attempt,
            wait_ms: export.wait_ms,
            window: export.window,
            find: export.find_query,
        }
    }
}
