//! Runs the job for one page of a `read_page` call, and formats its result.

use porthole_wire::{Format, JobKind, JobStage, PageBody, PageContent, ReadRequest, Screenshot, Warning};

use super::error::ToolError;
use crate::context::{
    arguments::ArgumentError,
    backends::Backends,
    reply::{ReplyBuilder, check_offset, format_binary_file_note, format_fingerprint_hint},
};

/// Fails unless the result is text or a screenshot that the reply can show.
pub(super) async fn read_page(
    backends: &Backends,
    request: &ReadRequest,
    timeout_ms: u32,
    on_stage: impl Fn(JobStage),
) -> Result<PageContent, ToolError> {
    let url = request.url.to_string();
    let page = match backends.open_page(JobKind::Read(request.clone()), timeout_ms, on_stage).await {
        Ok(page) if page.body == PageBody::Binary => {
            return Err(ToolError::BinaryFile { url, note: format_binary_file_note(&page) });
        }
        result => result.map_err(|source| ToolError::Read { url, source })?,
    };
    check_offset(&page.body, request.window, get_requested_fingerprint(request))?;
    if let PageBody::Screenshot(Screenshot { width: 0, .. } | Screenshot { height: 0, .. }) = page.body {
        return Err(ArgumentError::new(if request.selector.is_some() {
            r#"The element that selector matches has no visible area. Pass another selector, or format "html"."#
        } else {
            r#"The page has no visible area. Pass format "html" to read its markup."#
        })
        .into());
    }
    Ok(page)
}

fn get_requested_fingerprint(request: &ReadRequest) -> Option<u32> {
    request.follow_up?.fingerprint
}

pub(super) fn supports_selector(format: Format) -> bool {
    !matches!(format, Format::Links | Format::Elements)
}

pub(super) fn format_reply(page: &PageContent, request: &ReadRequest) -> String {
    let (format, is_selection) = (request.format, request.selector.is_some());
    let mut builder = ReplyBuilder::from_page(page, get_requested_fingerprint(request));
    if page.status >= 300 {
        builder.prepend_trusted_line(format!(
            "Note: The site answered HTTP {}, so this may be an error page.",
            page.status
        ));
    }
    if page.title.is_empty() {
        builder.push_line("Title: (untitled)");
    } else {
        builder.push_field("Title", &page.title);
    }
    builder.push_field("URL", &page.url);
    if let Some(metadata) = &page.metadata {
        builder.push_optional_field("Author:", &metadata.author);
        builder.push_optional_field("Published:", &metadata.published);
        builder.push_optional_field("Modified:", &metadata.modified);
        builder.push_optional_field("Language:", &metadata.language);
    }
    builder.push_line("");
    let is_filtered = page.warnings.iter().any(|note| matches!(note, Warning::LinesFiltered { .. }));
    // A filtered list that fits in the reply has no footer to carry the hint.
    if let PageBody::Chunk(part, _) = &page.body
        && is_filtered
        && (part.start, part.end) == (0, part.total_chars)
    {
        builder.push_note(format_fingerprint_hint(part.fingerprint));
    }
    match (&page.body, format) {
        (PageBody::Matches(matches), _) => builder.push_matches(matches),
        (PageBody::Screenshot(screenshot), _) => {
            builder.push_screenshot_range(screenshot, if is_selection { "element" } else { "page" });
        }
        (PageBody::Chunk(part, outline), _) if part.total_chars > 0 => {
            builder.push_chunk(part, supports_selector(format) && page.media_type.contains("html"));
            builder.push_outline(outline);
        }
        (_, Format::Text | Format::Markdown) if is_selection => {
            builder.push_line("(The selected element has no visible text.)");
        }
        (_, Format::Text | Format::Markdown | Format::Screenshot) => {
            builder.push_line("(The page has no visible text.)");
        }
        (_, Format::Html) => builder.push_line("(The selected element is empty.)"),
        (_, Format::Links | Format::Elements) if is_filtered => {
            builder.push_line("No line has any of these words.");
        }
        (_, Format::Links) => builder.push_line("No links found on this page."),
        (_, Format::Elements) => builder.push_line("No elements found on this page."),
    }
    builder.finish()
}
