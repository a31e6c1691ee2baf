//! Reads the pages of a `read_page` call with `additionalUrls`, and divides the reply's size between them.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use futures::{FutureExt, StreamExt, stream};
use porthole_wire::{
    FollowUp, JobError, Outline, PageBody, PageContent, ReadRequest, Warning, limits, sample_headings,
};

use super::{
    error::ToolError,
    page_reply::{format_reply, read_page},
};
use crate::context::{arguments::ArgumentError, call::ToolContext};

/// A job is not started with less than this time remaining.
const MIN_JOB_TIMEOUT_MS: u32 = 500;
/// Timeout of a job that only takes a longer excerpt from a capture.
const EXTENSION_TIMEOUT_MS: u32 = 3_000;

type PageResult = Result<(ReadRequest, PageContent), ToolError>;

pub(super) struct PageBatch<'a> {
    context: &'a ToolContext,
    page_timeout_ms: u32,
    /// The account's limit on a call's duration applies to all pages together.
    deadline_ms: i64,
    total_chars: usize,
    concurrency: usize,
}

impl<'a> PageBatch<'a> {
    pub(super) fn new(context: &'a ToolContext, page_timeout_ms: u32, total_chars: usize) -> Self {
        let max_connections = context.caller.state.settings.max_open_connections.unwrap_or(u32::MAX);
        Self {
            context,
            page_timeout_ms,
            deadline_ms: context.backends.clock.now_ms() + i64::from(context.max_timeout_ms),
            total_chars,
            concurrency: context.concurrency.min(max_connections) as usize,
        }
    }

    /// Reads each page with an equal share of `total_chars`, then extends the long pages from their captures with the
    /// characters that the others left. Fails only if every page fails.
    pub(super) async fn read_pages(
        &self,
        requests: Vec<Result<ReadRequest, ArgumentError>>,
    ) -> Result<String, ToolError> {
        let (page_count, finished_count) = (requests.len(), AtomicUsize::new(0));
        let share_chars = (self.total_chars / page_count).max(1);
        let mut admitted_count = 0;
        let mut reads = Vec::new();
        for request in requests {
            let (request, finished_count) =
                (self.admit_request(request, &mut admitted_count), &finished_count);
            reads.push(async move {
                let result = self.read_share(request, share_chars).await;
                let finished_count = finished_count.fetch_add(1, Relaxed) + 1;
                let message = format!("Finished {finished_count} of {page_count} pages");
                self.context.progress.send_progress(message, finished_count, page_count);
                result
            });
        }
        let results = self.run_in_order(reads).await;
        let demands: Vec<_> = results.iter().map(|result| get_demand_chars(result, share_chars)).collect();
        let mut extensions = Vec::new();
        for (result, max_chars) in results.into_iter().zip(allocate_char_budget(self.total_chars, &demands)) {
            extensions.push(async move {
                let (request, mut page) = result?;
                if max_chars > share_chars {
                    page = self.extend_excerpt(request.clone(), &page, max_chars).await.unwrap_or(page);
                }
                Ok((request, page))
            });
        }
        let results = self.run_in_order(extensions).await;
        let success_count = results.iter().filter(|result| result.is_ok()).count();
        self.context.counted_call_count.set(success_count.try_into().unwrap_or(u32::MAX)).ok();
        let text = format_pages(results);
        if success_count == 0 { Err(ToolError::FailureReply(text)) } else { Ok(text) }
    }

    /// Runs at most `concurrency` of `tasks` at once. A slow task does not delay the start of later ones.
    async fn run_in_order(&self, tasks: Vec<impl Future<Output = PageResult> + Send>) -> Vec<PageResult> {
        let mut indexed_tasks = Vec::new();
        for (index, task) in tasks.into_iter().enumerate() {
            indexed_tasks.push(task.map(move |result| (index, result)).boxed());
        }
        let mut results: Vec<_> =
            stream::iter(indexed_tasks).buffer_unordered(self.concurrency).collect().await;
        results.sort_by_key(|(index, _)| *index);
        results.into_iter().map(|(_, result)| result).collect()
    }

    /// Checks the scope and the quota. Only an admitted request uses one of the reserved calls.
    fn admit_request(
        &self,
        request: Result<ReadRequest, ArgumentError>,
        admitted_count: &mut u32,
    ) -> Result<ReadRequest, ToolError> {
        let request = request?;
        let url = request.url.to_string();
        self.context.caller.require_page_in_scope(&url)?;
        *admitted_count += 1;
        match &self.context.call_limit {
            Some((max_calls, message)) if *admitted_count > *max_calls => {
                Err(ToolError::PageOverQuota { url, message: message.clone() })
            }
            _ => Ok(request),
        }
    }

    async fn read_share(&self, request: Result<ReadRequest, ToolError>, share_chars: usize) -> PageResult {
        let request = request?;
        let mut share_request = request.clone();
        share_request.window.max_chars = share_chars;
        let page = self.run_read(&share_request, self.page_timeout_ms).await?;
        Ok((request, page))
    }

    /// Returns `None` if the node no longer has the capture of `page`.
    async fn extend_excerpt(
        &self,
        mut request: ReadRequest,
        page: &PageContent,
        max_chars: usize,
    ) -> Option<PageContent> {
        let fingerprint = page.body.get_fingerprint();
        request.window.max_chars = max_chars;
        request.follow_up = Some(FollowUp { fingerprint, requires_capture: true });
        let mut extended_page = self.run_read(&request, EXTENSION_TIMEOUT_MS).await.ok()?;
        extended_page.warnings.retain(|warning| !matches!(warning, Warning::FromCapture { .. }));
        Some(extended_page)
    }

    async fn run_read(&self, request: &ReadRequest, timeout_ms: u32) -> Result<PageContent, ToolError> {
        let remaining_ms =
            u32::try_from(self.deadline_ms - self.context.backends.clock.now_ms()).unwrap_or(0);
        if remaining_ms < MIN_JOB_TIMEOUT_MS {
            let source = JobError::Deadline(self.context.max_timeout_ms);
            return Err(ToolError::Read { url: request.url.to_string(), source });
        }
        read_page(&self.context.backends, request, timeout_ms.min(remaining_ms), drop).await
    }
}

/// Returns how many characters the page would use if the call had no other page.
fn get_demand_chars(result: &PageResult, share_chars: usize) -> usize {
    let Ok((request, page)) = result else { return 0 };
    let demand_chars = match &page.body {
        PageBody::Chunk(chunk, _) => chunk.total_chars - chunk.start,
        PageBody::Matches(matches) if matches.passages.len() < matches.match_count => usize::MAX,
        PageBody::Matches(matches) if matches.match_count > 0 => share_chars,
        _ => 0,
    };
    demand_chars.min(request.window.max_chars)
}

/// Max-min fair division: each of `demands` is met in full, or gets an equal share of what the smaller ones leave.
fn allocate_char_budget(mut remaining: usize, demands: &[usize]) -> Vec<usize> {
    let (mut indices, mut shares) = (Vec::from_iter(0..demands.len()), vec![0; demands.len()]);
    indices.sort_by_key(|index| demands[*index]);
    for (served_count, index) in indices.into_iter().enumerate() {
        shares[index] = demands[index].min(remaining / (demands.len() - served_count));
        remaining -= shares[index];
    }
    shares
}

fn sample_outline(outline: &mut Outline, max_headings: usize) {
    let sample = sample_headings(&outline.headings, max_headings, |heading| heading.level);
    outline.headings = sample.into_iter().cloned().collect();
    outline.headings.sort_by_key(|heading| heading.offset);
}

fn format_pages(results: Vec<PageResult>) -> String {
    let page_count = results.len();
    let format_page = |(index, result): (usize, PageResult)| match result {
        Ok((request, mut page)) => {
            if let PageBody::Chunk(_, outline) = &mut page.body {
                sample_outline(outline, limits::MAX_OUTLINE_HEADINGS / page_count);
            }
            format!("Page {} of {page_count}:\n{}", index + 1, format_reply(&page, &request))
        }
        Err(error) => format!("Page {} of {page_count} failed:\n{error}", index + 1),
    };
    results.into_iter().enumerate().map(format_page).collect::<Vec<_>>().join("\n\n")
}
