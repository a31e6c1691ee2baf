//! `export`: a page's rendered HTML, or any other text as it was sent.

use porthole_wire::{
    JobError, JobKind, PageBody, PageContent, WaitUntil, WebUrl, is_document_media_type, limits,
};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    definition::ToolDefinition,
    error::ToolError,
    shared::{ExcerptRequest, PagingArgs},
};
use crate::context::{
    arguments::ArgumentError,
    call::ToolContext,
    reply::{ReplyBuilder, check_offset, format_binary_file_note},
};

/// Default limit on the body of an error response: enough to show the cause. Paging arguments override it.
const MAX_ERROR_BODY_CHARS: usize = 500;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(deny_unknown_fields)]
pub(super) struct ExportArgs {
    /// The URL to fetch (http or https).
    url: String,
    /// Navigation options.
    #[serde(default)]
    goto_options: GotoOptions,
    /// Return what loaded even if a navigation wait fails or times out.
    best_attempt: Option<bool>,
    /// Milliseconds to wait after the page loads before exporting.
    #[schemars(range(max = limits::MAX_TIMEOUT_MS), extend("type" = "number"))]
    wait_for_timeout: Option<u32>,
    /// Milliseconds for the whole request. Without it, or with 0: 30 seconds more than the waits asked for.
    #[schemars(range(max = limits::MAX_TIMEOUT_MS), extend("type" = "number"))]
    timeout: Option<u32>,
    #[serde(flatten)]
    paging: PagingArgs,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(deny_unknown_fields)]
struct GotoOptions {
    /// What the page must reach before it is exported. Its late content is waited for either way.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "OneOrMore")]
    wait_until: Vec<WaitUntil>,
    /// Milliseconds for the navigation. Without it, or with 0, only the request's timeout applies.
    #[schemars(range(max = limits::MAX_TIMEOUT_MS), extend("type" = "number"))]
    timeout: Option<u32>,
}

#[derive(JsonSchema)]
#[schemars(untagged)]
#[expect(dead_code, reason = "only its schema is used: the check turns one into a list")]
enum OneOrMore {
    One(WaitUntil),
    More(Vec<WaitUntil>),
}

impl ToolDefinition for ExportArgs {
    const NAME: &str = "export";
    const TITLE: &str = "Export";
    const DESCRIPTION: &str = "Fetches one URL and returns its source as text: the rendered HTML of a web page, or \
        plain text, JSON or XML as it was sent. For a PDF, an image or another binary file it returns a short note. \
        Long content comes in parts, and each names the offset of the next; find returns only the passages that match some words.";

    async fn run(self, context: ToolContext) -> Result<String, ToolError> {
        let url = crate::context::arguments::parse_url(&self.url)?;
        let (is_paged, excerpt) = (self.paging.has_explicit_window(), self.paging.to_excerpt_request()?);
        let wait_ms = self.wait_for_timeout.unwrap_or(0);
        let navigation_timeout_ms = self.goto_options.timeout.filter(|ms| *ms > 0);
        let default_timeout_ms = navigation_timeout_ms.unwrap_or(0).max(limits::DEFAULT_TIMEOUT_MS) + wait_ms;
        context.check_duration("waitForTimeout", wait_ms)?;
        let timeout_ms = context.resolve_timeout_ms(self.timeout, default_timeout_ms)?;
        if wait_ms >= timeout_ms {
            return Err(ArgumentError::new(format!(
                "waitForTimeout must be less than the timeout, which is {timeout_ms} ms."
            ))
            .into());
        }
        let task = JobKind::Export(porthole_wire::ExportRequest {
            url: url.clone(),
            wait_until: self.goto_options.wait_until,
            navigation_timeout_ms,
            best_attempt: self.best_attempt.unwrap_or(false),
            wait_ms,
            window: excerpt.window,
            find_query: excerpt.find_query.clone(),
            follow_up: excerpt.follow_up,
        });
        let page =
            context.backends.open_page(task, timeout_ms, |stage| context.progress.send_stage(stage)).await;
        let page = page.map_err(|source| ToolError::Export { url: url.to_string(), source })?;
        format_reply(&url, &page, &excerpt, is_paged)
    }
}

fn format_reply(
    url: &WebUrl,
    page: &PageContent,
    excerpt: &ExcerptRequest,
    is_paged: bool,
) -> Result<String, ToolError> {
    let is_error_status = page.status >= 400;
    let mut builder = ReplyBuilder::from_page(page, excerpt.get_fingerprint());
    check_offset(&page.body, excerpt.window, excerpt.get_fingerprint())?;
    match &page.body {
        PageBody::Binary => {
            let hint =
                if is_document_media_type(&page.media_type) { " read_page reads its text." } else { "" };
            builder.prepend_trusted_line(format_binary_file_note(page) + hint);
        }
        PageBody::Chunk(part, _) if is_error_status && !is_paged => {
            builder.push_chunk(&part.to_truncated(MAX_ERROR_BODY_CHARS), false);
        }
        PageBody::Chunk(part, outline) => {
            builder.push_chunk(part, false);
            builder.push_outline(outline);
        }
        PageBody::Matches(matches) => builder.push_matches(matches),
        PageBody::Screenshot(_) => {
            let url = url.to_string();
            return Err(ToolError::Export { url, source: JobError::NodeProtocol });
        }
    }
    if page.body != PageBody::Binary {
        builder.push_line("");
    }
    builder.push_line("---");
    builder.push_field("URL", &page.url);
    builder.push_field("Filename", &page.filename);
    builder.push_line(format_args!("Content-Type: {}", page.media_type));
    builder.push_line(format_args!("Status: {}", page.status));
    if let Some(bytes) = page.size_bytes {
        builder.push_line(format_args!("Size: {bytes} bytes"));
    }
    builder.push_line("---");
    if is_error_status {
        builder.prepend_trusted_line(format!(
            "Export failed (status {}): the site's response follows.",
            page.status
        ));
        return Err(ToolError::FailureReply(builder.finish()));
    }
    Ok(builder.finish())
}
