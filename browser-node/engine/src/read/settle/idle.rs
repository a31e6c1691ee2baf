//! Waits in real time until a page has no pending work except timers.

use std::time::Duration;

use porthole_wire::{JobStage, WaitUntil, Warning};
use tokio::time::{Instant, sleep};

use super::{
    realms::TickAction,
    settler::{DeadlineExceeded, PageSettler},
};
use crate::{
    cdp::commands::page,
    cpu_load::{AdjustedInstant, run_with_adjusted_timeout},
    read::tab::{ResourceKind, TabState},
};

/// Interval between ticks while requests are awaited.
const TICK_INTERVAL: Duration = Duration::from_millis(250);
/// Wait for images and other media that delay the load event.
const LOAD_GRACE_PERIOD: Duration = Duration::from_millis(250);
/// Maximum wait for a page whose task queue never empties.
const BUSY_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_BUSY_POLL_INTERVAL: Duration = Duration::from_millis(20);
/// Bounds the wait for frames and workers that keep exchanging messages.
const MAX_ACTIVE_TICKS: u32 = 50;
const COMPLETENESS_CHECK_INTERVAL: Duration = Duration::from_secs(1);

impl PageSettler<'_> {
    /// Performs `action`, then waits for the requests and tasks that it causes.
    pub(super) async fn run_until_idle(&mut self, mut action: TickAction) -> Result<(), DeadlineExceeded> {
        let (mut loading_since, mut busy_since, mut active_tick_count) = (None, None, 0);
        loop {
            if action == TickAction::Poll {
                self.wait_for_requests().await?;
            }
            let (previous_request_count, previous_message_count) =
                (self.tab.state().request_tracker.started_count, self.activity.message_count);
            self.run_tick(std::mem::replace(&mut action, TickAction::Poll)).await?;
            let (is_awaiting, is_parsed, has_all_workers, has_requested) = {
                let state = self.tab.state();
                (
                    get_request_deadline(&state).is_some(),
                    state.milestones.contains(&WaitUntil::DomContentLoaded),
                    state.worker_count >= self.activity.started_worker_count
                        && !state.request_tracker.is_worker_starting(),
                    state.request_tracker.started_count != previous_request_count,
                )
            };
            if is_awaiting {
                busy_since = None;
            } else if !is_parsed && self.activity.is_main_frame_loading {
                self.unblock_parser();
                self.wait_for_milestone(WaitUntil::DomContentLoaded, TICK_INTERVAL).await;
            } else if self.activity.is_loading
                && loading_since.get_or_insert_with(AdjustedInstant::now).elapsed() < LOAD_GRACE_PERIOD * 4
            {
                // A paused request keeps the native load event from ever firing.
                let has_paused_media = self.tab.state().deferred_media.count_paused() > 0;
                if !self.activity.awaits_load
                    || (has_paused_media && !self.activity.is_child_frame_loading)
                    || loading_since
                        .is_some_and(|since: AdjustedInstant| since.elapsed() >= LOAD_GRACE_PERIOD)
                {
                    action = TickAction::FinishLoad;
                } else if self.activity.is_main_frame_loading && !has_paused_media {
                    self.wait_for_milestone(WaitUntil::Load, LOAD_GRACE_PERIOD / 10).await;
                } else {
                    sleep(Duration::from_millis(2)).await;
                }
            } else if (self.activity.is_busy || !has_all_workers) && !self.is_always_busy {
                let busy_duration = busy_since.get_or_insert_with(AdjustedInstant::now).elapsed();
                if busy_duration > BUSY_TIMEOUT {
                    self.is_always_busy = true;
                    self.add_warning(Warning::NeverSettled);
                }
                sleep((busy_duration / 20).clamp(Duration::from_millis(1), MAX_BUSY_POLL_INTERVAL)).await;
            } else if (has_requested
                || self.activity.is_partial
                || self.activity.message_count != previous_message_count)
                && active_tick_count < MAX_ACTIVE_TICKS
            {
                active_tick_count += 1;
            } else {
                return Ok(());
            }
        }
    }

    pub(super) async fn run_tick(&mut self, action: TickAction) -> Result<(), DeadlineExceeded> {
        if Instant::now() >= self.deadline {
            return Err(DeadlineExceeded);
        }
        self.activity = self.scheduler.tick(action, self.deadline).await;
        tracing::trace!(?action, activity = ?self.activity, "tick");
        self.tab.update_state(|state| {
            state.has_shared_worker |= self.activity.has_shared_worker;
            state.has_expired_wait |= self.activity.has_expired_operation;
            state.request_tracker.shows_activity_indicator = self.activity.shows_activity_indicator;
            state.request_tracker.has_loaded_from_stream |= self.activity.shows_activity_indicator;
        });
        if self.activity.has_timed_out { Err(DeadlineExceeded) } else { Ok(()) }
    }

    async fn wait_for_milestone(&self, milestone: WaitUntil, max_wait: Duration) {
        // The page's reported state can lag behind the lifecycle event, so this sleeps to avoid a busy loop.
        if self.tab.state().milestones.contains(&milestone) {
            return sleep(Duration::from_millis(1)).await;
        }
        let paused_count = self.tab.state().deferred_media.count_paused();
        let should_wake = |state: &TabState| {
            state.milestones.contains(&milestone)
                || get_request_deadline(state).is_some()
                || state.deferred_media.count_paused() != paused_count
        };
        self.tab.wait_until(Instant::now() + max_wait, should_wake).await;
    }

    async fn wait_for_requests(&mut self) -> Result<(), DeadlineExceeded> {
        let started_at = Instant::now();
        let mut next_tick = started_at + TICK_INTERVAL;
        loop {
            self.update_request_timeouts().await;
            let Some(request_deadline) = get_request_deadline(&self.tab.state()) else { break };
            self.tab
                .wait_until(request_deadline.min(next_tick).min(self.deadline), |state| {
                    get_request_deadline(state) != Some(request_deadline)
                })
                .await;
            if Instant::now() >= next_tick.min(self.deadline) {
                if started_at.elapsed() >= TICK_INTERVAL * 2 {
                    self.progress.report(JobStage::WaitingForRequests);
                }
                let action = if self.should_trigger_lazy_load() {
                    TickAction::TriggerLazyLoad
                } else {
                    TickAction::Poll
                };
                self.run_tick(action).await?;
                next_tick = Instant::now() + TICK_INTERVAL;
            }
        }
        self.cancel_navigation();
        Ok(())
    }

    /// Before pending requests and open streams are abandoned, sets `uses_extended_timeout` if the page still appears incomplete.
    async fn update_request_timeouts(&mut self) {
        let needs_check = {
            let state = self.tab.state();
            let is_past_base_timeout =
                state.request_tracker.uses_extended_timeout || get_request_deadline(&state).is_none();
            is_past_base_timeout
                && (state.request_tracker.iter_pending_content_requests().next().is_some()
                    || state.request_tracker.count_requests(ResourceKind::Stream) > 0)
                && state.request_tracker.find_pending_navigation(&state.main_frame_id).is_none()
        };
        if needs_check
            && self
                .last_completeness_check_at
                .is_none_or(|checked_at| checked_at.elapsed() >= COMPLETENESS_CHECK_INTERVAL)
        {
            let check = self.create_capturer().detect_incomplete_page();
            let is_waiting =
                matches!(run_with_adjusted_timeout(COMPLETENESS_CHECK_INTERVAL, check).await, Some(Ok(true)));
            self.last_completeness_check_at = Some(Instant::now());
            self.tab.update_state(|TabState { request_tracker, .. }| {
                request_tracker.uses_extended_timeout = is_waiting;
                request_tracker.has_loaded_from_stream |=
                    is_waiting && request_tracker.count_requests(ResourceKind::Stream) > 0;
            });
        }
    }

    /// Closes the connections of overdue scripts and style sheets, which block the HTML parser until they fail.
    fn unblock_parser(&self) {
        let state = self.tab.state();
        let blocking = state.request_tracker.iter_pending_content_requests().filter(|request| {
            request.details.kind != ResourceKind::Data && request.is_overdue(Instant::now())
        });
        blocking
            .filter_map(|request| request.details.host.as_ref())
            .for_each(|host| self.tab.egress_proxy.close_connections(host));
    }

    /// Cancels a pending main-frame navigation, because the page cannot be read during one.
    pub(super) fn cancel_navigation(&mut self) {
        let has_pending_navigation = {
            let state = self.tab.state();
            state.request_tracker.find_pending_navigation(&state.main_frame_id).is_some()
        };
        if has_pending_navigation {
            self.tab.session.send_no_wait(page::StopLoading {});
            self.add_warning(Warning::NavigationFailed);
        }
    }
}

fn get_request_deadline(state: &TabState) -> Option<Instant> {
    state.request_tracker.get_latest_deadline(&state.main_frame_id)
}
