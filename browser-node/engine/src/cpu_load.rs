//! Estimates the share of a core that a runnable thread gets, and provides a clock that runs at that rate.
//!
//! A timeout on this load-adjusted clock allows the same amount of work on a busy machine as on an idle one. Load is a
//! property of the machine, so the whole process shares one estimate.

use std::{
    fs::read_to_string,
    num::NonZero,
    sync::{LazyLock, Mutex},
    time::{Duration, Instant},
};

use tokio::time::timeout;

use crate::lock;

const SAMPLE_INTERVAL: Duration = Duration::from_millis(50);
/// The time constant of the exponential moving average.
const SMOOTHING_PERIOD: Duration = Duration::from_millis(200);
/// Nothing is sampled between jobs, so an older estimate says nothing about the present.
const MAX_ESTIMATE_AGE: Duration = Duration::from_secs(2);
/// Bounds how far a timeout is extended. `scripts/instrument/clock.js` has the same value.
const MIN_CPU_SHARE: f64 = 0.125;
/// Below this share, the node is overloaded.
pub(crate) const SATURATED_CPU_SHARE: f64 = 0.5;
/// The CPU time allowed for a message to pass through the proxy, the browser's processes and the node.
const MESSAGE_CPU_TIME: Duration = Duration::from_millis(200);
/// The cgroup's file comes first, because it also counts throttling by a container's CPU limit.
const PRESSURE_PATHS: [&str; 2] = ["/sys/fs/cgroup/cpu.pressure", "/proc/pressure/cpu"];

static CORE_COUNT: LazyLock<usize> =
    LazyLock::new(|| std::thread::available_parallelism().map_or(1, NonZero::get));
static ESTIMATE: LazyLock<Mutex<LoadEstimate>> = LazyLock::new(|| {
    Mutex::new(LoadEstimate {
        sampled_at: Instant::now(),
        cpu_share: 1.0,
        lost_time: Duration::ZERO,
        stall_totals: read_stall_totals(),
    })
});

/// Linux's pressure stall information: the total time for which some, and all, runnable tasks have waited for a core.
#[derive(Clone, Copy, Debug, PartialEq)]
struct StallTotals {
    some: Duration,
    full: Duration,
}

struct LoadEstimate {
    sampled_at: Instant,
    cpu_share: f64,
    /// How far the load-adjusted clock was behind the wall clock at `sampled_at`.
    lost_time: Duration,
    stall_totals: Option<StallTotals>,
}

impl LoadEstimate {
    fn get_lost_time(&self, now: Instant) -> Duration {
        self.lost_time
            + (now - self.sampled_at).min(MAX_ESTIMATE_AGE).mul_f64((1.0 - self.cpu_share).max(0.0))
    }

    /// `threads_per_core` counts runnable threads. In a container it includes the host's, so `stall_totals` bounds it.
    fn add_sample(&mut self, now: Instant, threads_per_core: f64, stall_totals: Option<StallTotals>) {
        let interval = now - self.sampled_at;
        let mut cpu_share = 1.0 / threads_per_core.max(1.0);
        if let Some((current, previous)) = stall_totals.zip(self.stall_totals) {
            let to_share = |stall_time: Duration| 1.0 - stall_time.div_duration_f64(interval);
            cpu_share = cpu_share
                .max(to_share(current.some.saturating_sub(previous.some)))
                .min(to_share(current.full.saturating_sub(previous.full)));
        }
        let previous_weight = (-interval.div_duration_f64(SMOOTHING_PERIOD)).exp();
        let cpu_share = cpu_share + (self.cpu_share - cpu_share) * previous_weight;
        *self = Self {
            sampled_at: now,
            cpu_share: cpu_share.clamp(MIN_CPU_SHARE, 1.0),
            lost_time: self.get_lost_time(now),
            stall_totals,
        };
    }
}

fn parse_stall_totals(text: &str) -> Option<StallTotals> {
    let parse_total = |line: &str| line.rsplit_once("total=")?.1.parse().ok().map(Duration::from_micros);
    let mut totals = text.lines().map(parse_total);
    Some(StallTotals { some: totals.next()??, full: totals.next().flatten().unwrap_or_default() })
}

fn read_stall_totals() -> Option<StallTotals> {
    PRESSURE_PATHS.iter().find_map(|path| parse_stall_totals(&read_to_string(path).ok()?))
}

/// Excludes the calling thread. Without `/proc`, returns the one-minute load average.
fn count_runnable_threads() -> f64 {
    let read_current_count = || {
        let text = read_to_string("/proc/loadavg").ok()?;
        text.split_whitespace().nth(3)?.split_once('/')?.0.parse::<f64>().ok()
    };
    read_current_count()
        .map_or_else(|| sysinfo::System::load_average().map_or(0.0, |load| load.one), |count| count - 1.0)
}

fn sample_load() {
    let mut estimate = lock(&ESTIMATE);
    if estimate.sampled_at.elapsed() >= SAMPLE_INTERVAL {
        let threads_per_core =
            count_runnable_threads() / f64::from(u32::try_from(get_core_count()).unwrap_or(u32::MAX));
        estimate.add_sample(Instant::now(), threads_per_core, read_stall_totals());
    }
}

pub(crate) fn get_core_count() -> usize {
    *CORE_COUNT
}

/// Returns a value from `MIN_CPU_SHARE` to 1.
pub(crate) fn get_cpu_share() -> f64 {
    let estimate = lock(&ESTIMATE);
    if estimate.sampled_at.elapsed() < MAX_ESTIMATE_AGE { estimate.cpu_share } else { 1.0 }
}

pub(crate) fn is_saturated() -> bool {
    get_cpu_share() < SATURATED_CPU_SHARE
}

/// Returns the time to add to a timeout for a remote event, which the node's load delays but does not slow down.
pub(crate) fn get_scheduling_delay() -> Duration {
    MESSAGE_CPU_TIME.mul_f64(1.0 / get_cpu_share() - 1.0)
}

/// A point in time on the load-adjusted clock.
#[derive(Clone, Copy)]
pub(crate) struct AdjustedInstant {
    wall_time: Instant,
    lost_time: Duration,
}

impl AdjustedInstant {
    pub(crate) fn now() -> Self {
        let estimate = lock(&ESTIMATE);
        let wall_time = Instant::now();
        Self { wall_time, lost_time: estimate.get_lost_time(wall_time) }
    }

    pub(crate) fn elapsed(self) -> Duration {
        let now = Self::now();
        (now.wall_time - self.wall_time).saturating_sub(now.lost_time.saturating_sub(self.lost_time))
    }

    /// Returns the mean CPU share since this instant.
    pub(crate) fn get_mean_cpu_share(self) -> f64 {
        self.elapsed().div_duration_f64(self.wall_time.elapsed())
    }
}

/// Keeps the estimate current while `future` runs.
pub(crate) async fn run_with_sampling<T>(future: impl Future<Output = T>) -> T {
    let mut future = std::pin::pin!(future);
    loop {
        sample_load();
        if let Ok(output) = timeout(SAMPLE_INTERVAL, &mut future).await {
            return output;
        }
    }
}

/// Returns `None` if `future` is not ready within `duration` on the load-adjusted clock.
pub(crate) async fn run_with_adjusted_timeout<T>(
    duration: Duration,
    future: impl Future<Output = T>,
) -> Option<T> {
    let (mut future, started_at) = (Box::pin(run_with_sampling(future)), AdjustedInstant::now());
    while let Some(remaining) = duration.checked_sub(started_at.elapsed()) {
        if let Ok(output) = timeout(remaining.max(SAMPLE_INTERVAL), &mut future).await {
            return Some(output);
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pressure_file_is_parsed() {
        let text = "some avg10=64.30 avg60=18.11 avg300=11.15 total=5000\nfull avg10=0.00 avg60=0.00 avg300=0.00 total=2000\n";
        let expected = StallTotals { some: Duration::from_millis(5), full: Duration::from_millis(2) };
        assert_eq!((parse_stall_totals(text), parse_stall_totals("")), (Some(expected), None));
    }

    #[test]
    fn cpu_share_follows_runnable_threads_within_the_stall_totals() {
        let build_totals =
            |(some, full)| StallTotals { some: Duration::from_secs(some), full: Duration::from_secs(full) };
        for (case, threads_per_core, stall_seconds, expected_share) in [
            ("idle", 0.5, Some((0, 0)), 1.0),
            ("saturated", 4.0, Some((10, 0)), 0.25),
            ("no pressure file", 4.0, None, 0.25),
            ("container on a busy host", 20.0, Some((0, 0)), 1.0),
            ("throttled container", 0.5, Some((6, 6)), 0.4),
            ("lower bound", 100.0, Some((10, 0)), MIN_CPU_SHARE),
        ] {
            let (sampled_at, stall_totals) = (Instant::now(), Some(build_totals((0, 0))));
            let mut estimate =
                LoadEstimate { sampled_at, cpu_share: 1.0, lost_time: Duration::ZERO, stall_totals };
            let now = sampled_at + Duration::from_secs(10);
            estimate.add_sample(now, threads_per_core, stall_seconds.map(build_totals));
            let lost_seconds = estimate.get_lost_time(now + Duration::from_secs(1)).as_secs_f64();
            assert!((1.0 - lost_seconds - expected_share).abs() < 0.001, "{case}: {lost_seconds}");
        }
    }
}
