//! The deadline and progress reporting that all job kinds share.

use std::time::Duration;

use futures::{FutureExt, StreamExt, stream, stream::BoxStream};
use porthole_wire::{JobEvent, JobStage};
use tokio::{
    sync::mpsc,
    time::{Instant, timeout_at},
};

const PROGRESS_DELAY: Duration = Duration::from_millis(100);

pub(crate) fn millis_to_duration(ms: u32) -> Duration {
    Duration::from_millis(ms.into())
}

#[derive(Clone, Copy)]
pub(crate) struct Deadline {
    pub(crate) expires_at: Instant,
    pub(crate) timeout_ms: u32,
}

impl Deadline {
    pub(crate) fn from_timeout_ms(timeout_ms: u32) -> Self {
        Self { expires_at: Instant::now() + millis_to_duration(timeout_ms), timeout_ms }
    }

    /// Returns the instant at which waiting must end, so that time remains to read the page.
    pub(crate) fn get_wait_deadline(self) -> Instant {
        self.expires_at - millis_to_duration((self.timeout_ms / 4).min(5_000))
    }
}

/// Sends a job's progress events to the caller.
pub(crate) struct ProgressReporter {
    events: mpsc::UnboundedSender<JobEvent>,
    reported_stages: Vec<JobStage>,
}

impl ProgressReporter {
    pub(crate) fn new(events: mpsc::UnboundedSender<JobEvent>) -> Self {
        Self { events, reported_stages: Vec::new() }
    }

    /// Reports `stage` unless it has already been reported.
    pub(crate) fn report(&mut self, stage: JobStage) {
        if !self.reported_stages.contains(&stage) {
            self.reported_stages.push(stage);
            self.send_heartbeat();
        }
    }

    /// Resends the latest stage, to show that the job is still running.
    pub(crate) fn send_heartbeat(&self) {
        if let Some(stage) = self.reported_stages.last() {
            self.events.send(JobEvent::Progress(*stage)).ok();
        }
    }
}

/// Buffers events for `PROGRESS_DELAY` and drops the progress of a job that ends within it, because forwarding those
/// events would take CPU time from the page.
pub(crate) fn delay_early_progress(mut events: BoxStream<'static, JobEvent>) -> BoxStream<'static, JobEvent> {
    let (flush_at, mut buffered_events) = (Instant::now() + PROGRESS_DELAY, Vec::new());
    let delayed_stream = async move {
        while let Ok(Some(event)) = timeout_at(flush_at, events.next()).await {
            if !matches!(event, JobEvent::Progress(_)) {
                buffered_events.clear();
            }
            buffered_events.push(event);
        }
        stream::iter(buffered_events).chain(events)
    };
    delayed_stream.flatten_stream().boxed()
}
