//! The state that a run shares with its CDP and WebDriver clients.

use std::{
    sync::{Arc, Mutex, OnceLock},
    time::Duration,
};

use porthole_wire::EndReason;
use tokio::time::Instant;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::{pages::PageManager, record::journal::Journal};
use crate::{chromium::Browser, lock};

pub(super) struct RunContext {
    pub(super) browser: Arc<Browser>,
    pub(super) pages: Arc<PageManager>,
    pub(super) journal: Arc<Journal>,
    /// The tasks that terminate the run's processes.
    pub(super) cleanup_tasks: TaskTracker,
    pub(super) shutdown_token: CancellationToken,
    end_reason: OnceLock<EndReason>,
    /// The number of steps in progress that count as activity, and the time of the last activity.
    activity: Mutex<(usize, Instant)>,
}

/// Prevents the idle timeout until it is dropped.
pub(super) struct ActivityGuard<'a>(&'a RunContext);

impl Drop for ActivityGuard<'_> {
    fn drop(&mut self) {
        let mut activity = lock(&self.0.activity);
        *activity = (activity.0 - 1, Instant::now());
    }
}

impl RunContext {
    pub(super) fn new(
        browser: Arc<Browser>,
        pages: Arc<PageManager>,
        journal: Arc<Journal>,
        cleanup_tasks: TaskTracker,
    ) -> Self {
        Self {
            browser,
            pages,
            journal,
            cleanup_tasks,
            shutdown_token: CancellationToken::new(),
            end_reason: OnceLock::new(),
            activity: Mutex::new((0, Instant::now())),
        }
    }

    /// Starts the shutdown. Only the `reason` of the first call is recorded.
    pub(super) fn end(&self, reason: EndReason) {
        self.end_reason.set(reason).ok();
        self.shutdown_token.cancel();
    }

    pub(super) fn is_ending(&self) -> bool {
        self.shutdown_token.is_cancelled() || !self.browser.is_running()
    }

    pub(super) fn get_end_reason(&self) -> EndReason {
        *self.end_reason.get_or_init(|| EndReason::BrowserLost)
    }

    pub(super) fn mark_active(&self) -> ActivityGuard<'_> {
        lock(&self.activity).0 += 1;
        ActivityGuard(self)
    }

    /// Returns whether no `ActivityGuard` has existed for at least `idle_timeout`.
    pub(super) fn is_idle_for(&self, idle_timeout: Duration) -> bool {
        let (active_step_count, last_active_at) = *lock(&self.activity);
        active_step_count == 0 && last_active_at.elapsed() >= idle_timeout
    }
}
