//! Stores the text of recent reads and exports, so that a follow-up needs no browser.

#[cfg(test)]
mod tests;

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, Weak},
};

use porthole_extract::IndexedText;
use porthole_wire::{HostList, JobError, JobOwner, PageContent, Warning, limits::CAPTURE_TTL};
use tokio::time::{Instant, sleep_until};

use super::{options::ReadOptions, result::VisitOutput};
use crate::lock;

/// Captures above this size have their own budget, so that one long document does not evict all the others.
const MAX_REGULAR_CAPTURE_BYTES: usize = 4 << 20;
const REGULAR_BUDGET: ByteBudget = ByteBudget { per_account: 8 << 20, total: 16 << 20 };
/// The newest capture is never evicted, so each account has at most one large capture.
const LARGE_BUDGET: ByteBudget = ByteBudget { per_account: 0, total: 32 << 20 };
/// Covers an entry's title, warnings and structs. It also bounds the entry count, and so the cost of a scan.
const ENTRY_OVERHEAD_BYTES: usize = 8 << 10;

struct ByteBudget {
    per_account: usize,
    total: usize,
}

/// The parts of a job that determine its account and its egress policy. Captures are shared only between equal owners.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct CaptureOwner {
    pub(crate) job_owner: JobOwner,
    pub(crate) host_allowlist: Option<HostList>,
}

pub(crate) struct StoredCapture {
    owner: CaptureOwner,
    options: ReadOptions,
    output: Arc<VisitOutput>,
    stored_at: Instant,
    size_bytes: usize,
}

impl StoredCapture {
    /// Returns the page with the excerpt that `options` selects, and with a warning that states the capture's age.
    pub(crate) async fn build_page(&self, options: &ReadOptions) -> Result<PageContent, JobError> {
        let mut page = Arc::clone(&self.output).build_page(options).await?;
        let age_ms = self.stored_at.elapsed().as_millis().try_into().unwrap_or(u32::MAX);
        page.warnings.push(Warning::FromCapture { age_ms });
        Ok(page)
    }

    fn get_fingerprint(&self) -> Option<u32> {
        self.output.text.as_ref().map(IndexedText::fingerprint)
    }

    fn get_account(&self) -> Option<&str> {
        self.owner.job_owner.account.as_deref()
    }

    fn is_large(&self) -> bool {
        self.size_bytes > MAX_REGULAR_CAPTURE_BYTES
    }

    /// Accepts the URL that was requested, and the final URL that the reply showed. A fragment can select a route of an
    /// application, so it may be omitted only if a `fingerprint` identifies the text.
    fn matches(&self, owner: &CaptureOwner, options: &ReadOptions, fingerprint: Option<u32>) -> bool {
        let url = options.url.as_url().as_str();
        let matches_url = |stored_url: &str| {
            stored_url == url || (fingerprint.is_some() && stored_url.split('#').next() == Some(url))
        };
        (fingerprint.is_none() || fingerprint == self.get_fingerprint())
            && self.owner == *owner
            && [self.options.url.as_url().as_str(), self.output.page.url.as_untrusted_str()]
                .into_iter()
                .any(matches_url)
            && self.options.has_same_extraction(options)
            && self.options.includes_waits(options)
    }

    /// Returns whether `self` matches every follow-up that `older` matches.
    fn supersedes(&self, older: &Self) -> bool {
        self.options.url == older.options.url
            && self.output.page.url == older.output.page.url
            && self.matches(&older.owner, &older.options, older.get_fingerprint())
    }
}

#[derive(Default)]
pub(crate) struct CaptureCache(Arc<Mutex<CacheState>>);

#[derive(Default)]
struct CacheState {
    /// Oldest first.
    captures: Vec<Arc<StoredCapture>>,
    has_expiry_task: bool,
}

impl CaptureCache {
    /// Returns the newest capture that matches `options` and, if it is set, has `fingerprint`.
    pub(crate) fn find_capture(
        &self,
        owner: &CaptureOwner,
        options: &ReadOptions,
        fingerprint: Option<u32>,
    ) -> Option<Arc<StoredCapture>> {
        let state = lock(&self.0);
        let matches = state.captures.iter().filter(|capture| capture.matches(owner, options, fingerprint));
        // Another URL can end at the same final URL with other text. `max_by_key` returns the last of equal elements.
        let capture = matches.max_by_key(|capture| capture.options.url == options.url)?;
        // A caller that polls a growing page asks for the text after its earlier end.
        let has_offset = capture.output.text.as_ref()?.total_chars() > options.window.offset;
        (has_offset || fingerprint.is_some()).then(|| Arc::clone(capture))
    }

    /// Does nothing if `output` has no text.
    pub(crate) fn store_capture(
        &self,
        owner: CaptureOwner,
        options: &ReadOptions,
        output: &Arc<VisitOutput>,
    ) {
        let Some(text) = &output.text else { return };
        let strings = [
            Some(options.url.as_url().as_str()),
            Some(output.page.url.as_untrusted_str()),
            options.selector.as_deref(),
            options.wait_for_selector.as_deref(),
        ];
        let string_bytes: usize = strings.into_iter().flatten().map(str::len).sum();
        let capture = StoredCapture {
            owner,
            options: options.clone(),
            output: Arc::clone(output),
            stored_at: Instant::now(),
            size_bytes: text.estimate_heap_bytes() + string_bytes + ENTRY_OVERHEAD_BYTES,
        };
        let mut state = lock(&self.0);
        state.captures.retain(|older| !capture.supersedes(older));
        state.captures.push(Arc::new(capture));
        while let Some(index) = state.select_eviction() {
            state.captures.remove(index);
        }
        if !std::mem::replace(&mut state.has_expiry_task, true) {
            tokio::spawn(expire_captures(Arc::downgrade(&self.0)));
        }
    }
}

impl CacheState {
    /// If the size class of the newest capture exceeds its budget, returns the index of the oldest capture of the
    /// account that uses the most bytes. Never selects the newest capture.
    fn select_eviction(&self) -> Option<usize> {
        let (newest, older_captures) = self.captures.split_last()?;
        let budget = if newest.is_large() { LARGE_BUDGET } else { REGULAR_BUDGET };
        let is_same_class = |capture: &StoredCapture| capture.is_large() == newest.is_large();
        let mut bytes_by_account = HashMap::<_, usize>::new();
        for capture in self.captures.iter().filter(|capture| is_same_class(capture)) {
            *bytes_by_account.entry(capture.get_account()).or_default() += capture.size_bytes;
        }
        let candidates = older_captures.iter().enumerate().filter(|(_, capture)| is_same_class(capture));
        let is_account_over_budget = bytes_by_account[&newest.get_account()] > budget.per_account;
        let is_total_over_budget = bytes_by_account.values().sum::<usize>() > budget.total;
        let own_candidate = candidates
            .clone()
            .find(|(_, capture)| is_account_over_budget && capture.get_account() == newest.get_account());
        let candidate = own_candidate.or_else(|| {
            // `max_by_key` returns the last of equal elements.
            let candidates = candidates.rev().take_while(|_| is_total_over_budget);
            candidates.max_by_key(|(_, capture)| bytes_by_account[&capture.get_account()])
        });
        candidate.map(|(index, _)| index)
    }
}

/// Removes each capture at `CAPTURE_TTL`, also on an idle node. Returns when the cache is empty or dropped.
async fn expire_captures(cache: Weak<Mutex<CacheState>>) {
    let remove_expired = || {
        let cache = cache.upgrade()?;
        let mut state = lock(&cache);
        state.captures.retain(|capture| capture.stored_at.elapsed() < CAPTURE_TTL);
        state.has_expiry_task = !state.captures.is_empty();
        Some(state.captures.first()?.stored_at + CAPTURE_TTL)
    };
    while let Some(next_expiry) = remove_expired() {
        sleep_until(next_expiry).await;
    }
}
