//! Validates the untrusted output of an account's node. Its text must stay inside the content markers and within the
//! requested size.

use porthole_wire::{
    AccountNodeError, AuditReport, BOT_REFUSAL_HINT, Category, Format, JobError, JobEvent, JobKind,
    JobOutcome, Metric, PageBody, PageContent, TextRange,
};

/// Limit on everything but the requested text: URLs, the title, headings, notes and findings.
const MAX_METADATA_CHARS: usize = 64_000;
const MAX_NOTES: usize = 32;
/// The only words that Lighthouse uses in a metric's display value.
const METRIC_WORDS: [&str; 10] = ["", "s", "ms", "KiB", "Root", "document", "took", "Total", "size", "was"];

pub(super) fn sanitize_event(event: JobEvent, task: &JobKind) -> JobEvent {
    match (event, task) {
        (JobEvent::Progress(stage), _) => JobEvent::Progress(stage),
        (JobEvent::Failed(JobError::SelectorTimeout(_)), JobKind::Read(read)) => {
            JobEvent::Failed(JobError::SelectorTimeout(read.wait_for_selector.clone().unwrap_or_default()))
        }
        (JobEvent::Failed(error), _) => JobEvent::Failed(sanitize_failure(error)),
        (JobEvent::Done(outcome), task) if is_valid_outcome(&outcome, task) => JobEvent::Done(outcome),
        (JobEvent::Done(_), _) => JobEvent::Failed(sanitize_failure(JobError::NodeProtocol)),
    }
}

/// Errors are printed outside the markers, so text from the node is replaced unless it is an error code.
pub(crate) fn sanitize_failure(mut failure: JobError) -> JobError {
    let fault = match &mut failure {
        JobError::NodeUnreachable | JobError::NodeLost => AccountNodeError::Unreachable,
        JobError::NodeSecret => AccountNodeError::SecretRejected,
        JobError::NodeVersion => AccountNodeError::VersionMismatch,
        JobError::NodeProtocol => AccountNodeError::ProtocolViolation,
        other => {
            if let Some(detail) = other.detail_mut().filter(|detail| !is_error_code(detail)) {
                "`porthole doctor` on your node may say why".clone_into(detail);
            }
            return failure;
        }
    };
    JobError::OwnNode(fault)
}

fn is_error_code(detail: &str) -> bool {
    let detail = detail.trim_suffix(BOT_REFUSAL_HINT);
    matches!(detail, "selector" | "waitForSelector")
        || detail.len() <= 48 && detail.bytes().all(|byte| matches!(byte, b'A'..=b'Z' | b'0'..=b'9' | b'_'))
}

fn is_valid_outcome(outcome: &JobOutcome, task: &JobKind) -> bool {
    let (is_valid, max_content_chars) = match (outcome, task) {
        (JobOutcome::Page(page), JobKind::Read(read)) => match &page.body {
            PageBody::Screenshot(screenshot) => {
                let is_valid = read.format == Format::Screenshot
                    && screenshot.is_valid()
                    && page.warnings.len() <= MAX_NOTES;
                (is_valid, screenshot.jpeg_base64.len())
            }
            // Only the node knows the offset of the fragment's target.
            _ if read.starts_at_fragment => (
                is_valid_text_page(page, TextRange { offset: usize::MAX, ..read.window }),
                2 * read.window.max_chars,
            ),
            _ => (is_valid_text_page(page, read.window), 2 * read.window.max_chars),
        },
        (JobOutcome::Page(page), JobKind::Export(export)) => {
            (is_valid_text_page(page, export.window), 2 * export.window.max_chars)
        }
        (JobOutcome::Audit(report), JobKind::Audit(_)) => (is_valid_audit(report), 0),
        // Step results are truncated and marked as untrusted where they are printed.
        (JobOutcome::Run(_), JobKind::Run(..)) => return true,
        _ => return false,
    };
    is_valid && count_chars(&serde_json::json!(outcome)) <= max_content_chars + MAX_METADATA_CHARS
}

fn count_chars(value: &serde_json::Value) -> usize {
    use serde_json::Value;
    match value {
        Value::String(text) => text.chars().count(),
        Value::Array(items) => items.iter().map(count_chars).sum::<usize>() + items.len(),
        Value::Object(fields) => fields.values().map(count_chars).sum(),
        _ => 1,
    }
}

fn is_valid_text_page(page: &PageContent, window: TextRange) -> bool {
    let is_valid_body = match &page.body {
        PageBody::Chunk(part, _) => {
            part.is_consistent() && part.end - part.start <= window.max_chars && part.start <= window.offset
        }
        PageBody::Binary | PageBody::Matches(_) => true,
        PageBody::Screenshot(_) => false,
    };
    is_valid_body && page.warnings.len() <= MAX_NOTES
}

fn is_valid_audit(report: &AuditReport) -> bool {
    let is_number =
        |value: &str| value.split(|c: char| !c.is_alphabetic()).all(|word| METRIC_WORDS.contains(&word));
    report.notes.len() <= MAX_NOTES
        && report.scores.len() <= Category::ALL.len()
        && report.metrics.len() <= Metric::ALL.len()
        && report.metrics.iter().all(|(_, value)| value.as_deref().is_none_or(is_number))
}
