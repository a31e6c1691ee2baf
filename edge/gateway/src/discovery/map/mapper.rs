//! The request and the shared state that each phase of a crawl works on.

use std::sync::{Mutex, MutexGuard, PoisonError};

use futures::{StreamExt, stream::FuturesUnordered};
use porthole_wire::JobError;
use url::Url;

use super::state::CrawlState;
use crate::context::{
    backends::{Backends, ProgressSender},
    fetch::{self, CookieJar, WebResponse},
};

/// A Worker may have this many requests waiting for their headers.
const MAX_CONCURRENT_REQUESTS: usize = 6;
/// A smaller input is parsed in less time than it takes to move other tasks to another thread.
const MIN_BLOCKING_BYTES: usize = 128 << 10;

pub(crate) struct MapRequest {
    pub(crate) url: Url,
    pub(crate) search: String,
    pub(crate) limit: usize,
    /// Whether the caller passed `limit`. Otherwise a search lists only its best results.
    pub(crate) has_explicit_limit: bool,
    pub(crate) uses_sitemaps: bool,
    pub(crate) uses_links: bool,
    pub(crate) includes_subdomains: bool,
    pub(crate) ignores_queries: bool,
    pub(crate) timeout_ms: u32,
}

pub(super) struct SiteMapper<'a> {
    pub(super) services: &'a Backends,
    pub(super) progress: &'a ProgressSender,
    pub(super) request: &'a MapRequest,
    pub(super) start_time_ms: i64,
    pub(super) cookies: CookieJar,
    /// Shared by the concurrent requests of one task. The lock is never held across an `await`.
    pub(super) state: Mutex<CrawlState>,
}

impl SiteMapper<'_> {
    pub(super) fn lock_state(&self) -> MutexGuard<'_, CrawlState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) async fn fetch_url(&self, url: Url) -> Result<WebResponse, JobError> {
        fetch::fetch_url(self.services, &self.cookies, url).await
    }

    /// Runs `task`, which processes `byte_count` bytes, without delaying the host's other calls.
    pub(super) fn run_cpu_bound<T>(&self, byte_count: usize, task: impl FnOnce() -> T) -> T {
        if byte_count < MIN_BLOCKING_BYTES {
            return task();
        }
        let (mut task, mut output) = (Some(task), None);
        self.services.clock.run_blocking(&mut || output = task.take().map(|task| task()));
        output.expect("`run_blocking` calls its task once")
    }

    /// Runs `process_item` concurrently on each item from `next_item`, until none remain or `has_enough_pages` is true.
    pub(super) async fn run_concurrently<T, F: Future<Output = ()>>(
        &self,
        next_item: impl Fn(&mut CrawlState) -> Option<T>,
        process_item: impl Fn(T) -> F,
    ) {
        let mut in_flight = FuturesUnordered::new();
        while !self.lock_state().has_enough_pages() {
            while in_flight.len() < MAX_CONCURRENT_REQUESTS {
                let Some(item) = next_item(&mut self.lock_state()) else { break };
                in_flight.push(process_item(item));
            }
            if in_flight.next().await.is_none() {
                return;
            }
        }
    }
}
