//! Decides, by CPU time, whether a thread that does not respond to a tick is running an endless script.

use std::time::Duration;

use serde::Deserialize;
use tokio::time::{Instant, sleep, timeout_at};

use crate::{
    cdp::{CdpSession, commands::performance},
    cpu_load::{AdjustedInstant, SATURATED_CPU_SHARE, run_with_adjusted_timeout},
};

const SAMPLE_INTERVAL: Duration = Duration::from_millis(100);
/// A script is interrupted for each sample, so a thread that used more CPU time than this between two samples was
/// parsing, or computing style or layout.
const MAX_SCRIPT_TIME_PER_SAMPLE: Duration = Duration::from_millis(300);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stall {
    EndlessScript,
    /// The deadline passed during layout, or before a script had had enough CPU time to be judged.
    DeadlineExceeded,
}

/// Returns the CPU time of the session's thread, or `None` for a worker, which has no `Performance` domain.
async fn read_thread_time(session: &CdpSession) -> Option<Duration> {
    #[derive(Deserialize)]
    struct MetricsResponse {
        metrics: Vec<Metric>,
    }
    #[derive(Deserialize)]
    struct Metric {
        name: String,
        value: f64,
    }
    let MetricsResponse { metrics } = session.call(performance::GetMetrics {}).await.ok()?;
    Duration::try_from_secs_f64(metrics.iter().find(|metric| metric.name == "ThreadTime")?.value).ok()
}

/// Resolves once the session's scripts have used `cpu_limit`, or at `deadline`. The caller drops the future when the
/// thread responds.
pub(super) async fn detect_stall(
    session: &CdpSession,
    is_main_session: bool,
    cpu_limit: Duration,
    deadline: Instant,
) -> Stall {
    let (started_at, mut script_time) = (AdjustedInstant::now(), Duration::ZERO);
    let measurement = async {
        // `responsive_time` bounds the wait for a tick that was lost, and so leaves the thread idle.
        let (mut previous_thread_time, mut responsive_time) = (None, Duration::ZERO);
        while script_time < cpu_limit && responsive_time < 2 * cpu_limit {
            let sample_started_at = AdjustedInstant::now();
            sleep(SAMPLE_INTERVAL).await;
            // The page's own layout is awaited until `deadline`. A frame may be blocked in a synchronous request.
            let sample_timeout = if is_main_session { Duration::from_hours(1) } else { cpu_limit };
            let Some(thread_time) =
                run_with_adjusted_timeout(sample_timeout, read_thread_time(session)).await
            else {
                return;
            };
            responsive_time += sample_started_at.elapsed().min(SAMPLE_INTERVAL);
            match (thread_time, std::mem::replace(&mut previous_thread_time, thread_time)) {
                (Some(current), Some(previous)) => {
                    script_time += current.saturating_sub(previous).min(MAX_SCRIPT_TIME_PER_SAMPLE);
                }
                (Some(_), None) => {}
                (None, _) => script_time = started_at.elapsed(),
            }
        }
    };
    let has_reached_limit = timeout_at(deadline, measurement).await.is_ok();
    // A short deadline leaves no time to reach `cpu_limit`, even on an idle node.
    let was_running_script =
        started_at.get_mean_cpu_share() >= SATURATED_CPU_SHARE && script_time > started_at.elapsed() / 2;
    if has_reached_limit || was_running_script { Stall::EndlessScript } else { Stall::DeadlineExceeded }
}
