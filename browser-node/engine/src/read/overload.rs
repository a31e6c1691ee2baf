//! Attributes a visit's timeouts to the node if the node was overloaded.

use porthole_wire::{JobError, Warning, limits};
use tokio::time::Instant;

use super::{result::VisitOutput, tab::Tab};
use crate::{
    cpu_load::{AdjustedInstant, SATURATED_CPU_SHARE},
    job::{Deadline, millis_to_duration},
};

/// Below this mean CPU share, even a timeout that is usually the site's fault is attributed to the node.
const STARVED_CPU_SHARE: f64 = 0.15;

pub(crate) struct OverloadAttribution {
    deadline: Deadline,
    started_at: AdjustedInstant,
    /// Whether the job spent over a quarter of its timeout in the queue.
    was_delayed_by_queue: bool,
}

impl OverloadAttribution {
    pub(crate) fn start(deadline: Deadline) -> Self {
        let was_delayed_by_queue = deadline.expires_at - Instant::now()
            < millis_to_duration(deadline.timeout_ms - deadline.timeout_ms / 4);
        Self { deadline, started_at: AdjustedInstant::now(), was_delayed_by_queue }
    }

    fn is_overloaded(&self) -> bool {
        self.started_at.get_mean_cpu_share() < SATURATED_CPU_SHARE
            || (self.was_delayed_by_queue && self.is_past_wait_deadline())
    }

    fn is_past_wait_deadline(&self) -> bool {
        Instant::now() >= self.deadline.get_wait_deadline()
    }

    pub(crate) fn attribute_error(&self, error: JobError) -> JobError {
        let is_starved = self.started_at.get_mean_cpu_share() < STARVED_CPU_SHARE;
        let is_caused_by_load = match error {
            JobError::Deadline(_) => self.is_overloaded(),
            JobError::DocumentTooComplex | JobError::SelectorNotFound => {
                self.is_overloaded() && self.is_past_wait_deadline()
            }
            JobError::NoAnswer(_) | JobError::WaitMissed { .. } | JobError::SelectorTimeout(_) => {
                is_starved || (self.was_delayed_by_queue && self.is_past_wait_deadline())
            }
            _ => false,
        };
        match error {
            _ if !is_caused_by_load => error,
            JobError::NoAnswer(ms) | JobError::WaitMissed { ms, .. } => JobError::Overloaded(ms),
            JobError::SelectorTimeout(_) => JobError::Overloaded(limits::MAX_READ_WAIT_MS),
            _ => JobError::Overloaded(self.deadline.timeout_ms),
        }
    }

    pub(crate) fn attribute_result(
        &self,
        tab: &Tab,
        result: Result<VisitOutput, JobError>,
    ) -> Result<VisitOutput, JobError> {
        let (has_response, has_open_request, has_expired_wait) = {
            let state = tab.state();
            (
                state.has_response(),
                state.request_tracker.iter_details().next().is_some(),
                state.has_expired_wait,
            )
        };
        let mut output = result.map_err(|error| match error {
            JobError::NoAnswer(ms) if has_response && self.is_overloaded() => JobError::Overloaded(ms),
            JobError::SelectorNotFound if has_expired_wait && self.is_overloaded() => {
                JobError::Overloaded(self.deadline.timeout_ms)
            }
            JobError::WaitMissed { .. } if has_open_request && !self.was_delayed_by_queue => error,
            error => self.attribute_error(error),
        })?;
        let page = &mut output.page;
        if (has_expired_wait || page.warnings.iter().any(can_result_from_timeout)) && self.is_overloaded() {
            if page.size_bytes == Some(0) && page.warnings.contains(&Warning::NeverSettled) {
                return Err(JobError::Overloaded(self.deadline.timeout_ms));
            }
            page.warnings.push(Warning::Overloaded);
        }
        Ok(output)
    }
}

fn can_result_from_timeout(warning: &Warning) -> bool {
    matches!(
        warning,
        Warning::RequestsAbandoned { .. }
            | Warning::MediaAbandoned(_)
            | Warning::LiveConnection
            | Warning::SharedWorker
            | Warning::NeverSettled
            | Warning::StillLoading
            | Warning::NavigationFailed
            | Warning::BodyTimedOut
            | Warning::WaitTimedOut(_)
            | Warning::PdfPagesUnread { .. }
    )
}
