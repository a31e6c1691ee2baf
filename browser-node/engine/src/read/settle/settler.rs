//! The state that persists between the waits on one page, and the limits on lazy loading.

use std::time::Duration;

use porthole_wire::Warning;
use tokio::time::Instant;

use super::realms::{ActivityReport, RealmScheduler};
use crate::{
    cpu_load::AdjustedInstant,
    job::ProgressReporter,
    read::{
        capture::{PageCapturer, PageVersion},
        tab::Tab,
    },
};

/// Virtual time for the timers that lazy loading or scrolling starts.
const LAZY_LOAD_TIMER_BUDGET_MS: f64 = 1_000.0;
/// Minimum and maximum number of feed batches. Batches above the minimum load only within `FEED_TIMEOUT`.
const FEED_BATCH_LIMITS: (u32, u32) = (4, 10);
const FEED_TIMEOUT: Duration = Duration::from_secs(2);
/// Without a request, less new text than this does not count as a feed batch.
const MIN_FEED_BATCH_CHARS: u64 = 50;
/// Limits lazy loads that add no content, because some pages create a new observer on every render.
const MAX_EMPTY_LAZY_LOADS: u32 = 20;

#[derive(Clone, Copy, Debug)]
pub(crate) struct DeadlineExceeded;

pub(crate) struct PageSettler<'a> {
    pub(super) tab: &'a Tab,
    pub(super) scheduler: RealmScheduler<'a>,
    pub(crate) progress: &'a mut ProgressReporter,
    /// The instant at which waiting must end.
    pub(crate) deadline: Instant,
    pub(crate) warnings: Vec<Warning>,
    pub(super) activity: ActivityReport,
    /// The virtual time that may still be skipped unconditionally.
    pub(super) timer_budget_ms: f64,
    /// The tab's `document_count` when `timer_budget_ms` was last reset.
    pub(super) document_count: u32,
    pub(super) feed_progress: Option<(AdjustedInstant, u32)>,
    /// The peak text length and the started request count at the last lazy load.
    last_lazy_load_counts: Option<(u64, u64)>,
    pub(super) empty_lazy_load_count: u32,
    /// Set once the page's task queue has stayed non-empty for `BUSY_TIMEOUT`.
    pub(super) is_always_busy: bool,
    pub(super) last_completeness_check_at: Option<Instant>,
}

impl<'a> PageSettler<'a> {
    pub(crate) fn new(tab: &'a Tab, progress: &'a mut ProgressReporter) -> Self {
        Self {
            tab,
            scheduler: RealmScheduler::new(tab),
            progress,
            deadline: Instant::now(),
            warnings: Vec::new(),
            activity: ActivityReport::default(),
            timer_budget_ms: 0.0,
            document_count: 0,
            feed_progress: None,
            last_lazy_load_counts: None,
            empty_lazy_load_count: 0,
            is_always_busy: false,
            last_completeness_check_at: None,
        }
    }

    pub(crate) fn add_warning(&mut self, warning: Warning) {
        if !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }

    /// Keeps the page's timers at full speed under load, because the caller's wait is in wall-clock time.
    pub(crate) fn use_wall_clock(&mut self) {
        self.scheduler.uses_wall_clock = true;
    }

    pub(in crate::read) fn get_page_version(&self) -> PageVersion {
        let state = self.tab.state();
        PageVersion {
            document_count: state.document_count,
            // A failed request changes the capture's warnings.
            content_version: self
                .activity
                .content_version
                .saturating_add(state.request_tracker.failed_requests.len() as u64),
            frame_navigation_count: state.frame_navigation_count,
        }
    }

    pub(in crate::read) fn create_capturer(&self) -> PageCapturer<'_> {
        PageCapturer::new(self.tab, &self.scheduler.closed_root_sessions)
    }

    /// If the previous lazy load added content, this one counts as a feed batch.
    pub(super) fn should_trigger_lazy_load(&mut self) -> bool {
        if !self.activity.has_lazy_content
            || self.warnings.contains(&Warning::InfiniteScroll)
            || self.empty_lazy_load_count > MAX_EMPTY_LAZY_LOADS
        {
            return false;
        }
        let current_counts = (self.activity.peak_text_length, self.tab.state().request_tracker.started_count);
        let (previous_text_length, previous_request_count) =
            self.last_lazy_load_counts.replace(current_counts).unwrap_or_default();
        let has_new_content = current_counts.0 > previous_text_length + MIN_FEED_BATCH_CHARS
            || (current_counts.0 > previous_text_length && current_counts.1 > previous_request_count);
        self.empty_lazy_load_count += u32::from(!has_new_content);
        let should_trigger = !has_new_content || self.try_load_feed_batch();
        if should_trigger && (has_new_content || self.empty_lazy_load_count <= 5) {
            self.timer_budget_ms = self.timer_budget_ms.max(LAZY_LOAD_TIMER_BUDGET_MS);
        }
        should_trigger
    }

    pub(super) fn try_load_feed_batch(&mut self) -> bool {
        let (started_at, batch_count) = self.feed_progress.get_or_insert((AdjustedInstant::now(), 0));
        *batch_count += 1;
        let is_within_limits = *batch_count <= FEED_BATCH_LIMITS.0
            || (*batch_count <= FEED_BATCH_LIMITS.1 && started_at.elapsed() < FEED_TIMEOUT);
        if !is_within_limits {
            let has_timed_out = *batch_count <= FEED_BATCH_LIMITS.1;
            self.tab.update_state(|state| state.has_expired_wait |= has_timed_out);
            self.add_warning(Warning::InfiniteScroll);
        }
        is_within_limits
    }
}
