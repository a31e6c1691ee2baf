//! Pins the metric names and labels.

use super::*;

#[test]
fn metric_names_and_labels_are_stable() {
    let metrics = Metrics::new(Counter::default());
    metrics.record_job("read", "ok", Some(Duration::from_secs(1)));
    let text = metrics.encode_text([1, 2, 3, 4]);
    let samples: Vec<_> = text
        .lines()
        .filter(|line| !line.starts_with('#') && (!line.contains("_bucket") || line.contains("+Inf")))
        .collect();
    assert_eq!(
        samples,
        [
            r#"porthole_jobs_total{task="read",outcome="ok"} 1"#,
            r#"porthole_job_seconds_sum{task="read"} 1.0"#,
            r#"porthole_job_seconds_count{task="read"} 1"#,
            r#"porthole_job_seconds_bucket{le="+Inf",task="read"} 1"#,
            "porthole_reads_running 1",
            "porthole_reads_waiting 2",
            "porthole_reads_capacity 3",
            "porthole_runs_active 4",
            "porthole_browser_launches_total 0",
        ]
    );
}
