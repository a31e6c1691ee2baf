//! Stores recent audit runs, so that a follow-up which names one by its fingerprint needs no browser.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex},
};

use porthole_wire::{Audit, AuditReport, Warning, limits::CAPTURE_TTL};
use tokio::time::{Instant, sleep};

use super::run::AuditRun;
use crate::{lock, read::CaptureOwner};

/// A node completes at most a few dozen runs in `CAPTURE_TTL`, and a run rarely exceeds 500 KB.
const MAX_TOTAL_BYTES: usize = 16 << 20;

struct StoredRun {
    audit: Audit,
    owner: CaptureOwner,
    run: AuditRun,
    stored_at: Instant,
    size_bytes: usize,
}

impl StoredRun {
    /// Accepts the URL that was requested and the final URL, and any subset of the categories.
    fn matches(&self, audit: &Audit, owner: &CaptureOwner) -> bool {
        audit.fingerprint == Some(self.run.overview.fingerprint)
            && *owner == self.owner
            && audit.device == self.audit.device
            && audit
                .categories
                .iter()
                .flatten()
                .all(|category| self.run.overview.categories.contains(category))
            && (audit.url == self.audit.url
                || audit.url.as_url().as_str() == self.run.overview.url.as_untrusted_str())
    }
}

/// Oldest first.
#[derive(Default)]
pub(super) struct RunCache(Arc<Mutex<VecDeque<Arc<StoredRun>>>>);

impl RunCache {
    /// Returns the report for `audit` from the run that it names. The report omits the scores and the metrics, which
    /// the caller already has.
    pub(super) fn find_report(&self, audit: &Audit, owner: &CaptureOwner) -> Option<AuditReport> {
        let stored = Arc::clone(lock(&self.0).iter().rfind(|stored| stored.matches(audit, owner))?);
        let mut report =
            AuditReport { scores: Vec::new(), metrics: Vec::new(), ..stored.run.build_report(audit) };
        let age_ms = stored.stored_at.elapsed().as_millis().try_into().unwrap_or(u32::MAX);
        report.notes.push(Warning::FromCapture { age_ms });
        Some(report)
    }

    /// Stores `run` for `CAPTURE_TTL`. Above `MAX_TOTAL_BYTES`, evicts the oldest runs, those of the same owner first.
    pub(super) fn store_run(&self, audit: Audit, owner: &CaptureOwner, run: AuditRun) {
        let size_bytes = run.estimate_heap_bytes();
        let mut runs = lock(&self.0);
        runs.push_back(Arc::new(StoredRun {
            audit,
            owner: owner.clone(),
            run,
            stored_at: Instant::now(),
            size_bytes,
        }));
        while runs.iter().map(|stored| stored.size_bytes).sum::<usize>() > MAX_TOTAL_BYTES {
            let index = runs
                .iter()
                .take(runs.len() - 1)
                .position(|stored| stored.owner.job_owner == owner.job_owner)
                .unwrap_or(0);
            runs.remove(index);
        }
        let cache = Arc::downgrade(&self.0);
        tokio::spawn(async move {
            sleep(CAPTURE_TTL).await;
            if let Some(cache) = cache.upgrade() {
                lock(&cache).retain(|stored| stored.stored_at.elapsed() < CAPTURE_TTL);
            }
        });
    }
}
