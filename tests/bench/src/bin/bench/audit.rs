//! Compares Porthole's audit of a small page with the Lighthouse CLI.

use std::time::Duration;

use porthole_tests::{
    fixtures::{mock_site::MockSite, pages},
    get_repository_path,
    harness::hosts::{self, Host, HostKind},
};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::time::{Instant, sleep};

use crate::{TargetResults, compute_median, print_table_header, print_table_row};

const RUN_COUNT: usize = 5;
const LIGHTHOUSE_CATEGORIES: [&str; 4] = ["performance", "accessibility", "best-practices", "seo"];
/// Delay before each audit, so that a node's warm-up of its next runner does not affect the measurement.
const RUNNER_WARMUP_DELAY: Duration = Duration::from_secs(4);

/// The duration in seconds, followed by one score for each of `LIGHTHOUSE_CATEGORIES`.
type AuditMeasurement = Vec<f64>;

async fn run_lighthouse_cli(home_directory: &TempDir, url: &str) -> AuditMeasurement {
    let mut command = hosts::build_isolated_command(
        get_repository_path("node_modules/.bin/lighthouse"),
        home_directory,
        &[],
    );
    command
        .env("CHROME_PATH", hosts::write_offline_chrome_wrapper(home_directory, &hosts::find_full_chromium()))
        .arg(url);
    command.args(["--quiet", "--output=json", "--no-enable-error-reporting", "--chrome-flags=--headless"]);
    let start_time = Instant::now();
    let output =
        command.arg(format!("--only-categories={}", LIGHTHOUSE_CATEGORIES.join(","))).output().await.unwrap();
    let elapsed_seconds = start_time.elapsed().as_secs_f64();
    let result: Value = serde_json::from_slice(&output.stdout)
        .unwrap_or_else(|_| panic!("{}", String::from_utf8_lossy(&output.stderr)));
    let scores = LIGHTHOUSE_CATEGORIES
        .map(|category| (result["categories"][category]["score"].as_f64().unwrap() * 100.0).round());
    [&[elapsed_seconds], &scores[..]].concat()
}

async fn run_porthole_audit(host: &Host, url: &str) -> AuditMeasurement {
    let (client, start_time) = (host.connect_mcp_client().await, Instant::now());
    let reply = client.call_tool("performance", json!({ "url": url })).await;
    let elapsed_seconds = start_time.elapsed().as_secs_f64();
    let scores = reply
        .assert_text_contains("Lighthouse Scores")
        .text
        .lines()
        .filter_map(|line| line.strip_suffix("/100")?.rsplit(' ').next()?.parse().ok());
    [elapsed_seconds].into_iter().chain(scores).collect()
}

pub(crate) async fn run_benchmark(targets: &mut TargetResults) {
    let (home_directory, site) = (TempDir::new().unwrap(), MockSite::start());
    let url = pages::serve_shop_page(&site).url;
    let settings = [("PORTHOLE_LIGHTHOUSE_DIR", &*hosts::get_lighthouse_directory().await)];
    let hosts =
        [Host::start(HostKind::Binary, &settings).await, Host::start(HostKind::Worker, &settings).await];
    let mut measurements: [Vec<AuditMeasurement>; 3] = Default::default();
    for _ in 0..RUN_COUNT {
        sleep(RUNNER_WARMUP_DELAY).await;
        measurements[0].push(run_lighthouse_cli(&home_directory, &url).await);
        for (host, measurements) in hosts.iter().zip(&mut measurements[1..]) {
            sleep(RUNNER_WARMUP_DELAY).await;
            measurements.push(run_porthole_audit(host, &url).await);
        }
    }
    print_table_header(&["Audit", "Seconds", "Performance", "Accessibility", "Best practices", "SEO"]);
    let names = ["Lighthouse CLI", "Porthole binary", "Porthole Worker"];
    let medians = measurements.each_ref().map(|measurements| {
        [0, 1, 2, 3, 4].map(|column_index| {
            compute_median(
                &measurements.iter().map(|measurement| measurement[column_index]).collect::<Vec<_>>(),
            )
        })
    });
    for (name, [elapsed_seconds, scores @ ..]) in names.into_iter().zip(medians) {
        print_table_row(
            [name.to_owned(), format!("{elapsed_seconds:.2}")]
                .into_iter()
                .chain(scores.map(|score| score.to_string())),
        );
    }
    println!();
    for auditor_index in 1..3 {
        let (name, duration_ratio) = (names[auditor_index], medians[auditor_index][0] / medians[0][0]);
        targets.record_result(
            duration_ratio <= 0.65,
            &format!("{name} takes {duration_ratio:.2} of the CLI's time (target 0.65)"),
        );
        let scores_match =
            measurements[auditor_index].iter().all(|measurement| measurement[2..] == medians[0][2..])
                && (medians[auditor_index][1] - medians[0][1]).abs() <= 3.0;
        targets.record_result(
            scores_match,
            &format!("{name} has the CLI's scores, performance within 3 points"),
        );
    }
    for host in hosts {
        host.stop().await;
    }
}
