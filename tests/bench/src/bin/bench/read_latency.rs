//! Measures the latency of a page read with a single caller, from a reset browser state.

use std::time::Duration;

use porthole_tests::{
    fixtures::{mock_site::MockSite, pages},
    harness::hosts::HostKind,
};
use tokio::time::sleep;

use crate::{
    TargetResults, print_table_header, print_table_row,
    readers::{BenchContext, NO_WARM_SITES, PageReader, ServerKind},
    timing::{self, Timing},
};

const RUN_COUNT: usize = 3;
/// Delay before each read, so that the previous reader's cleanup does not affect the measurement.
const CLEANUP_DELAY: Duration = Duration::from_millis(200);
const PEER_SERVERS: [ServerKind; 5] = [
    ServerKind::Playwright,
    ServerKind::DevTools,
    ServerKind::TunedPlaywright,
    ServerKind::Lightpanda,
    ServerKind::BareChromium,
];

/// For each page, one `Timing` per reader.
type PageTimings = Vec<Vec<Timing>>;

async fn measure_read_latencies(readers: &[PageReader], latency_ms: u64) -> PageTimings {
    let (site, title) = (
        MockSite::with_latency(Duration::from_millis(latency_ms)),
        format!("ms, with {latency_ms} added to each response"),
    );
    print_table_header(
        &[&[&*title], &*readers.iter().map(|reader| reader.server.get_display_name()).collect::<Vec<_>>()]
            .concat(),
    );
    let mut results = PageTimings::new();
    for sample in pages::serve_sample_pages(&site) {
        let mut runs = vec![Vec::new(); readers.len()];
        for _ in 0..=RUN_COUNT {
            for (reader, runs) in readers.iter().zip(&mut runs) {
                sleep(CLEANUP_DELAY).await;
                runs.push(reader.read_page_and_reset(&sample).await);
            }
        }
        // The first run is a warm-up and is excluded.
        let timings: Vec<_> = runs.iter().map(|runs| Timing::from_runs(&runs[1..])).collect();
        let cells = timings.iter().map(Timing::to_string);
        print_table_row([sample.name.to_owned()].into_iter().chain(cells));
        results.push(timings);
    }
    results
}

fn compute_latency_ratio(results: &PageTimings, porthole_index: usize, peer_index: usize) -> f64 {
    timing::compute_speedup(results.iter().map(|timings| (timings[porthole_index], timings[peer_index])))
}

fn check_targets(targets: &mut TargetResults, results: &PageTimings, readers: &[PageReader]) {
    let count_complete_pages =
        |reader_index: usize| results.iter().filter(|timings| timings[reader_index].is_complete).count();
    let print_summary_row = |title: &str, format_cell: &dyn Fn(usize) -> String| {
        print_table_row([title.to_owned()].into_iter().chain((0..readers.len()).map(format_cell)));
    };
    print_summary_row("Pages complete", &|reader_index| count_complete_pages(reader_index).to_string());
    print_summary_row("Time on those, to the binary's", &|reader_index| {
        format!("{:.2}", compute_latency_ratio(results, 0, reader_index))
    });
    println!();
    for (porthole_index, reader) in readers.iter().enumerate().take(HostKind::DEPLOYABLE_KINDS.len()) {
        let compute_speedup = |peer| {
            compute_latency_ratio(
                results,
                porthole_index,
                readers.iter().position(|reader| reader.server == peer).unwrap(),
            )
        };
        let (name, default_speedup) = (
            reader.server.get_display_name(),
            compute_speedup(ServerKind::Playwright).min(compute_speedup(ServerKind::DevTools)),
        );
        let tuned_speedup = compute_speedup(ServerKind::TunedPlaywright);
        targets.record_result(
            count_complete_pages(porthole_index) == results.len(),
            &format!("{name} reads every page complete"),
        );
        targets.record_result(
            default_speedup >= 4.0,
            &format!(
                "{name} is {default_speedup:.1}x as fast as the faster peer at its defaults (target 4x)"
            ),
        );
        targets.record_result(
            tuned_speedup >= 1.3,
            &format!("{name} is {tuned_speedup:.1}x as fast as tuned Playwright MCP (target 1.3x)"),
        );
    }
}

pub(crate) async fn run_benchmark(targets: &mut TargetResults) {
    let (bench, mut readers, mut hosts) = (BenchContext::new(), Vec::new(), Vec::new());
    for (server, kind) in [ServerKind::Binary, ServerKind::Worker].into_iter().zip(HostKind::DEPLOYABLE_KINDS)
    {
        let host = bench.start_host_with_settings(kind, &[NO_WARM_SITES]).await;
        readers.push(PageReader { server, client: host.connect_mcp_client().await });
        hosts.push(host);
    }
    for server in PEER_SERVERS {
        readers.push(bench.start_peer(server).await);
    }
    for latency_ms in [0, 40] {
        let results = measure_read_latencies(&readers, latency_ms).await;
        check_targets(targets, &results, &readers);
    }
    for reader in readers {
        reader.close().await;
    }
    for host in hosts {
        host.stop().await;
    }
}
