//! The page state after a step, as a client or a model sees it. Sizes are limited again here, because an account's node
//! is untrusted.

use porthole_wire::{
    ANNOTATION_DELIMITERS, ActionError, CallOutcome, Id, PageTools, Redactor, StepResult, UntrustedText,
    WriteOutcome, limits,
};
use url::Url;

use super::traffic::RequestLog;
use crate::{context::reply::ReplyBuilder, runtimes::webmcp};

/// Maximum number of characters of a page that one step returns.
pub(super) const MAX_SNAPSHOT_CHARS: usize = 20_000;

#[derive(Default)]
pub(crate) struct PageObservation {
    pub(super) url: String,
    title: String,
    /// Snapshot lines, including the annotations that describe controls.
    pub(super) lines: Vec<String>,
    pub(super) next_offset: Option<usize>,
    pub(crate) action_error: Option<ActionError>,
    /// The id of the pending approval, and the actions and requests that it covers.
    pub(super) pending_approval: Option<(u64, Vec<String>)>,
    pub(super) write_outcome: Option<WriteOutcome>,
    pub(super) request_log: RequestLog,
    /// Whether a new snapshot of the page would contain the same information.
    pub(super) is_repeatable: bool,
    warnings: Vec<String>,
    dialog: Option<String>,
    tools: PageTools,
}

/// Returns the page text in `line`, without the annotations that describe controls.
pub(super) fn strip_annotations(line: &str) -> String {
    let words: String = line
        .split(ANNOTATION_DELIMITERS[0])
        .map(|segment| segment.rsplit(ANNOTATION_DELIMITERS[1]).next().unwrap_or_default())
        .collect();
    porthole_wire::collapse_whitespace(&words)
}

impl PageObservation {
    pub(super) fn from_step_result(view: StepResult, offset: usize, redactor: &Redactor) -> Self {
        let sanitize = |text: &UntrustedText, max_chars| {
            redactor
                .redact(UntrustedText::from_truncated(text.as_untrusted_str(), max_chars).as_untrusted_str())
        };
        let sanitize_line = |text: &UntrustedText| porthole_wire::collapse_whitespace(&sanitize(text, 2_000));
        let (page, result) = (view.page.as_ref(), view.tool_result.as_ref());
        let failed_call = result.filter(|result| result.outcome != CallOutcome::Succeeded);
        let warnings = [
            page.and_then(|page| page.status)
                .filter(|status| *status >= 400)
                .map(|status| format!("The site answered HTTP {status}.")),
            (view.write_outcome == Some(WriteOutcome::NoResponse)).then(|| "What was sent got no reply, so it may or may not have taken effect. Do not send it again unchecked.".to_owned()),
            view.is_unsettled.then(|| "The page was still changing.".to_owned()),
            (view.unread_frame_count > 0)
                .then(|| format!("{} frames could not be read in full.", view.unread_frame_count)),
            view.dialog_message.is_some().then(|| "A dialog is open: accept or dismiss it.".to_owned()),
            failed_call.map(|result| webmcp::describe_outcome(result).to_owned()),
            result
                .filter(|result| result.is_truncated || result.text.as_untrusted_str().chars().count() > MAX_SNAPSHOT_CHARS)
                .map(|_| "The tool's result is truncated.".to_owned()),
        ];
        let tool_output = result.map_or_default(|result| sanitize(&result.text, MAX_SNAPSHOT_CHARS));
        let alerts = view.alerts.iter().take(5).map(|alert| {
            format!("{}Alert: {}{}", ANNOTATION_DELIMITERS[0], ANNOTATION_DELIMITERS[1], sanitize_line(alert))
        });
        let tool_output = tool_output.lines().map(|line| {
            format!("{}Tool result: {}{line}", ANNOTATION_DELIMITERS[0], ANNOTATION_DELIMITERS[1])
        });
        let list_lines = |texts: &[UntrustedText]| {
            texts.iter().take(limits::MAX_LISTED_REQUESTS + 1).map(sanitize_line).collect()
        };
        let mut request_log = RequestLog::default();
        request_log.extend(RequestLog {
            sent_requests: list_lines(&view.sent_requests),
            blocked_patterns: list_lines(&view.blocked_requests),
        });
        // Runs of spaces are part of the values that a person approves.
        let sanitize_held_item =
            |item: &UntrustedText| sanitize(item, limits::MAX_HELD_ITEM_CHARS).replace(char::is_control, " ");
        Self {
            request_log,
            url: page.map_or_default(|page| sanitize_line(&page.url)),
            title: page.map_or_default(|page| sanitize_line(&page.title)),
            lines: tool_output
                .chain(alerts)
                .chain(sanitize(&view.snapshot, MAX_SNAPSHOT_CHARS).lines().map(str::to_owned))
                .collect(),
            is_repeatable: offset == 0
                && result.is_none()
                && view.alerts.is_empty()
                && view.write_outcome.is_none()
                && view.hold.is_none(),
            next_offset: view.next_offset,
            action_error: view.action_error,
            write_outcome: view.write_outcome,
            pending_approval: view.hold.map(|pending_approval| {
                (
                    pending_approval.number,
                    pending_approval
                        .items
                        .iter()
                        .take(limits::MAX_LISTED_REQUESTS + 2)
                        .map(sanitize_held_item)
                        .collect(),
                )
            }),
            warnings: warnings.into_iter().flatten().collect(),
            dialog: view.dialog_message.as_ref().map(sanitize_line),
            tools: view.tools,
        }
    }

    pub(super) fn get_origin(&self) -> Option<String> {
        Some(Url::parse(&self.url).ok()?.origin())
            .filter(url::Origin::is_tuple)
            .map(|origin| origin.ascii_serialization())
    }

    /// The page's origin, if it has a password field.
    pub(super) fn find_sign_in_origin(&self) -> Option<String> {
        let annotations = self.lines.iter().flat_map(|line| line.split(ANNOTATION_DELIMITERS[0]).skip(1));
        let mut roles =
            annotations.filter_map(|annotation| annotation.strip_prefix("[e")?.split([' ', ']']).nth(1));
        self.get_origin().filter(|_| roles.any(|role| role == "password"))
    }

    /// Appends the page to `content`. If `first_block` is set, each line gets a block id, counted from that value.
    pub(super) fn write_to(&self, content: &mut ReplyBuilder, first_block: Option<usize>) {
        self.warnings.iter().for_each(|note| content.push_trusted_text(&format!("Note: {note}")));
        self.request_log.write_to(content);
        content.push_line(format_args!("Title: {}\nURL: {}", self.title, self.url));
        self.dialog.iter().for_each(|message| content.push_line(format_args!("Dialog: {message}")));
        if !self.tools.tools.is_empty() {
            webmcp::push_tool_descriptions(content, &self.tools);
        }
        for (index, line) in self.lines.iter().enumerate() {
            let block_label = first_block.map_or_default(|first| format!("b{} ", first + index));
            content.push_line(format_args!("{block_label}{}", line.replace(ANNOTATION_DELIMITERS, "")));
        }
    }

    /// Renders the reply for the calling client. The caller must redact secrets from it.
    pub(super) fn render_reply(
        &self,
        session_id: &Id,
        advice: Option<String>,
        allows_authorize: bool,
    ) -> String {
        let mut content = ReplyBuilder::default();
        content.push_trusted_text(&format!("sessionId: {session_id}"));
        self.action_error
            .iter()
            .map(ToString::to_string)
            .chain(advice)
            .for_each(|text| content.push_trusted_text(&text));
        if let Some(offset) = self.next_offset {
            content.push_trusted_text(&format!(
                "Note: The page has more content. For the next part, take a snapshot with offset={offset}."
            ));
        }
        if let Some((hold_id, items)) = &self.pending_approval {
            let instruction = if allows_authorize {
                format!("Ask the user, and if they agree, call browse_approve with hold={hold_id}.")
            } else {
                "This server lets no call approve it, so the user must do it themselves.".to_owned()
            };
            content.push_trusted_text(&format!("Status: needs_confirmation. What is listed as held has not been sent, even if the page shows it as done. {instruction} Any other action drops it."));
            for item in items {
                content.push_line(format_args!("Held: {item}"));
            }
        }
        self.write_to(&mut content, None);
        content.finish()
    }
}
