//! A node's metrics, in Prometheus text format. No label contains caller or page input.

#[cfg(test)]
mod format_tests;

use std::time::Duration;

use prometheus_client::{
    encoding::text::encode,
    metrics::{
        counter::Counter,
        family::Family,
        gauge::Gauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};

type Labels<const N: usize> = [(&'static str, &'static str); N];

pub(crate) struct Metrics {
    registry: Registry,
    job_counter: Family<Labels<2>, Counter>,
    duration_histogram: Family<Labels<1>, Histogram>,
    /// Running jobs, queued jobs, the concurrency limit and active runs.
    load_gauges: [Gauge; 4],
}

impl Metrics {
    pub(crate) fn new(launch_counter: Counter) -> Self {
        let mut registry = Registry::with_prefix("porthole");
        let (job_counter, load_gauges) = (Family::default(), <[Gauge; 4]>::default());
        let duration_histogram: Family<_, Histogram> =
            Family::new_with_constructor(|| Histogram::new(exponential_buckets(0.025, 2.0, 13)));
        registry.register("jobs", "Jobs that ended, or were refused", job_counter.clone());
        registry.register("job_seconds", "From a job's arrival to its end", duration_histogram.clone());
        registry.register("reads_running", "Reads and exports that have a browser", load_gauges[0].clone());
        registry.register("reads_waiting", "Those in the queue", load_gauges[1].clone());
        registry.register("reads_capacity", "How many can run at once", load_gauges[2].clone());
        registry.register("runs_active", "Runtimes that are running", load_gauges[3].clone());
        registry.register("browser_launches", "Starts of the browser that reads", launch_counter);
        Self { registry, job_counter, duration_histogram, load_gauges }
    }

    pub(crate) fn record_job(&self, task: &'static str, outcome: &'static str, elapsed: Option<Duration>) {
        self.job_counter.get_or_create(&[("task", task), ("outcome", outcome)]).inc();
        elapsed.inspect(|elapsed| {
            self.duration_histogram.get_or_create(&[("task", task)]).observe(elapsed.as_secs_f64());
        });
    }

    pub(crate) fn encode_text(&self, load_values: [usize; 4]) -> String {
        for (gauge, count) in self.load_gauges.iter().zip(load_values) {
            gauge.set(count.try_into().unwrap_or(i64::MAX));
        }
        let mut text = String::new();
        encode(&mut text, &self.registry).ok();
        text
    }
}
