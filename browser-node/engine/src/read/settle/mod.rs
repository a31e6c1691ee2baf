//! Waits for a page to settle. Requests are awaited in real time. Timers are not, because the page's virtual clock
//! advances whenever the page is otherwise idle.

mod idle;
mod late_timers;
mod realms;
pub(super) mod settler;
mod stall;

use std::time::Duration;

use porthole_wire::Warning;
use tokio::time::{Instant, sleep};

use self::{
    realms::TickAction,
    settler::{DeadlineExceeded, PageSettler},
};
use super::{dom::FrameReader, tab::ResourceKind};
use crate::cpu_load::{AdjustedInstant, get_scheduling_delay};

/// Every timer within this much virtual time is run.
const BASE_TIMER_BUDGET_MS: f64 = 2_000.0;
/// Additional virtual time, used only while more content is likely.
const LATE_TIMER_BUDGET_MS: f64 = 8_000.0;
/// The clock advances this far between checks for new requests, so that a page's own request timeout does not fire
/// first.
const CLOCK_STEP_MS: f64 = 100.0;
const MAX_SCROLL_STEPS: u32 = 80;
/// Virtual time that covers the usual debounce delays of scroll handlers.
const SCROLL_HANDLER_MS: f64 = 300.0;
/// A response can start another timer, and that timer another request.
const MAX_SCROLL_ROUNDS: usize = 3;
/// A grid renders as many cells in each frame as fit in a fixed time, and so needs more frames on a busy node.
const MAX_RENDER_ROUNDS: usize = 20;
/// Bounds the wait for the media of a page that appears incomplete without them.
const RESUMED_MEDIA_TIMEOUT: Duration = Duration::from_millis(500);
const MEDIA_TIMEOUT: Duration = Duration::from_secs(3);
const POLL_INTERVAL: Duration = Duration::from_millis(50);

impl PageSettler<'_> {
    pub(super) async fn wait_until_loaded(&mut self) -> Result<(), DeadlineExceeded> {
        self.run_until_idle(TickAction::Poll).await
    }

    /// Waits until the page is idle, has no lazy content left, and has no timer within `timer_budget_ms`.
    pub(super) async fn settle(&mut self) -> Result<(), DeadlineExceeded> {
        self.run_until_idle(TickAction::Poll).await?;
        self.consume_timer_budget().await
    }

    async fn consume_timer_budget(&mut self) -> Result<(), DeadlineExceeded> {
        while let Some(action) = self.select_next_action() {
            let (started_at, previous_text_length) = (AdjustedInstant::now(), self.activity.peak_text_length);
            let previous_request_count = self.tab.state().request_tracker.started_count;
            self.run_until_idle(action).await?;
            // The time spent on requests is deducted too. Otherwise a slow poll would never exhaust `timer_budget_ms`.
            if action != TickAction::TriggerLazyLoad
                && self.tab.state().request_tracker.started_count != previous_request_count
                && self.activity.peak_text_length == previous_text_length
            {
                self.timer_budget_ms -=
                    (started_at.elapsed().as_secs_f64() * 1000.0).min(self.timer_budget_ms / 2.0).max(0.0);
            }
        }
        Ok(())
    }

    fn select_next_action(&mut self) -> Option<TickAction> {
        let document_count = self.tab.state().document_count;
        if std::mem::replace(&mut self.document_count, document_count) != document_count {
            (self.timer_budget_ms, self.feed_progress, self.empty_lazy_load_count) =
                (BASE_TIMER_BUDGET_MS, None, 0);
        }
        if self.should_trigger_lazy_load() {
            return Some(TickAction::TriggerLazyLoad);
        }
        let run_ms = self.activity.next_timer_ms.filter(|ms| *ms <= self.timer_budget_ms)? + CLOCK_STEP_MS;
        self.timer_budget_ms -= run_ms;
        Some(TickAction::AdvanceClock { jump_ms: 0.0, run_ms })
    }

    pub(super) async fn scroll_to_end(&mut self) -> Result<(), DeadlineExceeded> {
        for _ in 0..MAX_SCROLL_STEPS {
            if !self.activity.can_scroll {
                return Ok(());
            }
            self.scroll_one_step().await?;
        }
        self.add_warning(Warning::InfiniteScroll);
        Ok(())
    }

    async fn scroll_one_step(&mut self) -> Result<(), DeadlineExceeded> {
        let may_load_more = self.activity.has_grown_at_end && self.try_load_feed_batch();
        let previous_edit_count = self.activity.text_edit_count;
        let previous_request_count = self.tab.state().request_tracker.started_count;
        self.run_until_idle(TickAction::Scroll { may_load_more }).await?;
        if self.activity.text_edit_count != previous_edit_count
            || self.tab.state().request_tracker.started_count != previous_request_count
        {
            self.timer_budget_ms = self.timer_budget_ms.max(CLOCK_STEP_MS * 3.0);
        }
        self.consume_timer_budget().await
    }

    /// Whether scrolling has removed rows that reappear when it is reversed.
    pub(super) fn recycles_rows(&self) -> bool {
        self.activity.recycles_rows
    }

    /// Runs the scroll handlers, including debounced ones, and waits for their requests.
    pub(super) async fn render_after_scroll(&mut self) -> Result<(), DeadlineExceeded> {
        for round in 1..=MAX_RENDER_ROUNDS {
            let previous_request_count = self.tab.state().request_tracker.started_count;
            let previous_edit_count = self.activity.text_edit_count;
            self.run_until_idle(TickAction::AdvanceClock { jump_ms: 0.0, run_ms: SCROLL_HANDLER_MS }).await?;
            let has_requested = self.tab.state().request_tracker.started_count != previous_request_count;
            let is_rendering =
                self.activity.has_pending_frame && self.activity.text_edit_count != previous_edit_count;
            if !is_rendering && (!has_requested || round >= MAX_SCROLL_ROUNDS) {
                break;
            }
        }
        Ok(())
    }

    /// Waits for images and fonts, which a screenshot shows, for at most `MEDIA_TIMEOUT`.
    pub(super) async fn wait_for_media(&self) {
        self.wait_for_media_requests(MEDIA_TIMEOUT).await;
    }

    /// Resumes the deferred media, if there are any, and lets the page react to them.
    pub(super) async fn load_all_media(&mut self) -> Result<(), DeadlineExceeded> {
        let had_paused_media = self.tab.state().deferred_media.count_paused() > 0;
        self.tab.update_state(|state| state.deferred_media.resume_all(&self.tab.session));
        if !had_paused_media {
            return Ok(());
        }
        self.wait_for_media_requests(RESUMED_MEDIA_TIMEOUT).await;
        self.settle().await
    }

    async fn wait_for_media_requests(&self, timeout: Duration) {
        let deadline = self.deadline.min(Instant::now() + timeout);
        self.tab
            .wait_until(deadline, |state| state.request_tracker.count_requests(ResourceKind::Media) == 0)
            .await;
    }

    /// Returns how long to poll, in real time, a page that still appears incomplete after its timers have run.
    pub(super) fn compute_grace_period(&self, has_content: bool) -> Duration {
        let has_pending_timer = self.activity.next_timer_ms.is_some_and(|ms| ms < 4_000.0);
        let is_connected = self.tab.state().request_tracker.count_requests(ResourceKind::Stream) > 0;
        get_scheduling_delay()
            + Duration::from_millis(match has_content {
                _ if is_connected => 4_000,
                true => 0,
                false if has_pending_timer => 4_000,
                false => 500,
            })
    }

    pub(super) async fn poll_until_settled(&mut self) -> Result<(), DeadlineExceeded> {
        sleep(POLL_INTERVAL).await;
        self.settle().await
    }

    /// Triggers lazy loading, timers and scrolling until `selector` matches. Checks it after every step.
    pub(super) async fn wait_for_selector(&mut self, selector: &str) -> Result<(), DeadlineExceeded> {
        let mut remaining_budget_ms = BASE_TIMER_BUDGET_MS + LATE_TIMER_BUDGET_MS;
        let mut step_result = self.run_until_idle(TickAction::Poll).await;
        loop {
            if step_result.is_err() {
                self.cancel_navigation();
            }
            let lookup = async { FrameReader::for_main_frame(self.tab).await?.has_element(selector).await };
            if tokio::time::timeout(Duration::from_secs(1), lookup)
                .await
                .is_ok_and(|lookup_result| lookup_result.unwrap_or(false))
            {
                return Ok(());
            }
            step_result?;
            step_result = if self.should_trigger_lazy_load() {
                self.run_until_idle(TickAction::TriggerLazyLoad).await
            } else if let Some(wait_ms) = self.activity.next_timer_ms.filter(|ms| *ms <= remaining_budget_ms)
            {
                remaining_budget_ms -= wait_ms + CLOCK_STEP_MS;
                self.run_until_idle(TickAction::AdvanceClock {
                    jump_ms: 0.0,
                    run_ms: wait_ms + CLOCK_STEP_MS,
                })
                .await
            } else if self.activity.can_scroll {
                self.scroll_one_step().await
            } else {
                sleep(POLL_INTERVAL).await;
                self.run_until_idle(TickAction::Poll).await
            };
        }
    }

    /// Stops any pending navigation after a timeout, so that the page can be read in its current state.
    pub(super) async fn stop_waiting(&mut self) {
        self.cancel_navigation();
        self.activity = self.scheduler.tick(TickAction::Poll, Instant::now()).await;
        if !self.warnings.iter().any(|warning| matches!(warning, Warning::WaitTimedOut(_))) {
            self.add_warning(Warning::NeverSettled);
        }
    }
}
