//! Compares the time to read all of a large table with bare Chromium's load and `innerText`.

use std::time::Duration;

use porthole_tests::fixtures::{
    mock_site::MockSite,
    pages::{self, SamplePage},
};
use tokio::time::sleep;

use crate::{
    TargetResults, measure_ms,
    page_text::read_whole_page,
    print_table_header, print_table_row,
    readers::{BenchContext, NO_WARM_SITES, ServerKind},
    timing::{Timing, compute_speedup},
};

const ROW_COUNT: usize = 10_000;
const RUN_COUNT: usize = 3;
/// Delay before each read, so that the previous reader's cleanup does not affect the measurement.
const CLEANUP_DELAY: Duration = Duration::from_millis(300);
const MAX_LATENCY_RATIO: f64 = 1.3;

pub(crate) async fn run_benchmark(targets: &mut TargetResults) {
    let (bench, site) = (BenchContext::new(), MockSite::start());
    let page = SamplePage {
        name: "Table of 10,000 rows",
        url: pages::serve_table(&site, ROW_COUNT),
        expected_texts: vec![format!("Vessel {ROW_COUNT}")],
    };
    let bare_reader = bench.start_peer(ServerKind::BareChromium).await;
    print_table_header(&[page.name, "Porthole, ms for all parts", "Bare Chromium, ms"]);
    let mut results = Vec::new();
    for server in ServerKind::list_selected() {
        let Some(kind) = server.get_host_kind() else { continue };
        let host = bench.start_host_with_settings(kind, &[NO_WARM_SITES]).await;
        let (client, mut runs) = (host.connect_mcp_client().await, [const { Vec::new() }; 2]);
        for _ in 0..=RUN_COUNT {
            sleep(CLEANUP_DELAY).await;
            let (result, elapsed_ms) = measure_ms(read_whole_page(&client, &page.url)).await;
            let is_complete = result.is_ok_and(|page| page.text.matches("Vessel ").count() == ROW_COUNT);
            runs[0].push(Timing { elapsed_ms, is_complete });
            sleep(CLEANUP_DELAY).await;
            runs[1].push(bare_reader.read_page_and_reset(&page).await);
        }
        // The first run is a warm-up and is excluded.
        let [own, bare] = runs.map(|runs| Timing::from_runs(&runs[1..]));
        print_table_row([server.get_display_name().to_owned(), own.to_string(), bare.to_string()]);
        results.push((server.get_display_name(), compute_speedup([(bare, own)])));
        host.stop().await;
    }
    bare_reader.close().await;
    println!();
    for (name, ratio) in results {
        targets.record_result(
            ratio <= MAX_LATENCY_RATIO,
            &format!("{name} takes {ratio:.2}x bare Chromium's time (target at most {MAX_LATENCY_RATIO}x)"),
        );
    }
}
