//! Runs the timers that are due after `BASE_TIMER_BUDGET_MS` of virtual time.

use std::time::Duration;

use porthole_wire::Warning;

use super::{
    CLOCK_STEP_MS, LATE_TIMER_BUDGET_MS,
    realms::TickAction,
    settler::{DeadlineExceeded, PageSettler},
};
use crate::cpu_load::AdjustedInstant;

/// Text that has changed this recently is taken to be still changing.
const RECENT_EDIT_WINDOW_MS: f64 = 1_100.0;
/// Total load-adjusted wait for requests that add no text, such as polls and trackers.
const UNPRODUCTIVE_REQUEST_BUDGET: Duration = Duration::from_millis(700);

impl PageSettler<'_> {
    /// Runs the sparse timers, and all timers while the text keeps changing or `is_incomplete` is set.
    pub(in crate::read) async fn run_late_timers(
        &mut self,
        is_incomplete: bool,
    ) -> Result<(), DeadlineExceeded> {
        let (mut elapsed_ms, mut unproductive_duration, mut late_text_length) = (0.0, Duration::ZERO, None);
        // The time of the last edit is unknown, so any earlier edit counts as recent.
        let mut edited_at = (self.activity.text_edit_count > 0).then_some(0.0);
        loop {
            let is_changing = is_incomplete
                || edited_at.is_some_and(|edit_ms| elapsed_ms - edit_ms < RECENT_EDIT_WINDOW_MS);
            let next_delay_ms =
                if is_changing { self.activity.next_timer_ms } else { self.activity.next_sparse_timer_ms };
            let Some(jump_ms) = next_delay_ms.filter(|ms| elapsed_ms + ms <= LATE_TIMER_BUDGET_MS) else {
                break;
            };
            if elapsed_ms + jump_ms > LATE_TIMER_BUDGET_MS - 3_000.0 {
                late_text_length.get_or_insert(self.activity.peak_text_length);
            }
            let (started_at, previous_activity, previous_request_count) = (
                AdjustedInstant::now(),
                self.activity.clone(),
                self.tab.state().request_tracker.started_count,
            );
            // Uses longer steps once the page's timers appear to only animate.
            let is_animation_only =
                elapsed_ms > 0.0 && unproductive_duration.is_zero() && jump_ms < CLOCK_STEP_MS;
            let run_ms = if is_animation_only { CLOCK_STEP_MS * 5.0 } else { CLOCK_STEP_MS };
            self.timer_budget_ms = 0.0;
            if unproductive_duration < UNPRODUCTIVE_REQUEST_BUDGET {
                self.run_until_idle(TickAction::AdvanceClock { jump_ms, run_ms }).await?;
                self.consume_timer_budget().await?;
            } else {
                self.run_tick(TickAction::AdvanceClock { jump_ms, run_ms }).await?;
            }
            elapsed_ms += jump_ms + run_ms;
            if self.activity.text_edit_count != previous_activity.text_edit_count {
                edited_at = Some(elapsed_ms);
            }
            if self.tab.state().request_tracker.started_count != previous_request_count {
                elapsed_ms += started_at.elapsed().as_secs_f64() * 1000.0;
                let is_unproductive = self.activity.peak_text_length
                    <= previous_activity.peak_text_length + 2
                    && !is_incomplete;
                unproductive_duration += if is_unproductive { started_at.elapsed() } else { Duration::ZERO };
            }
        }
        if unproductive_duration >= UNPRODUCTIVE_REQUEST_BUDGET {
            // A request that was not awaited may still add content.
            self.run_until_idle(TickAction::Poll).await?;
        }
        let is_still_changing = self.activity.next_timer_ms.is_some()
            && edited_at.is_some_and(|edit_ms| edit_ms > LATE_TIMER_BUDGET_MS - 2_000.0);
        if is_still_changing
            && late_text_length.is_some_and(|text_length| self.activity.peak_text_length >= text_length + 10)
        {
            self.add_warning(Warning::StillGrowing);
        }
        Ok(())
    }
}
