//! Research sessions on real sites behind a modelled network: a site's first page, two more of its pages, and a
//! follow-up for the rest of the last page. Peers keep their tab and cache.
//!
//! Environment variables: `SITES` and `READERS` list the names to measure, and `ROUNDS` is the number of sessions that
//! each reader runs on each site.

mod latency;
mod namespace;
mod network;
mod report;
mod sites;
mod throughput;

use std::{env, path::Path, time::Duration};

use porthole_tests::{
    get_repository_path,
    harness::hosts::{Host, HostKind},
};
use tokio::time::sleep;

use self::{
    network::{Network, TRACKER_HOSTS, WARM_UP_HOST, WARM_UP_TEXT},
    sites::{PAGE_COUNT, Site},
};
use crate::{
    TargetResults, measure_ms,
    readers::{BenchContext, PageReader, check_reply},
    timing::Timing,
};

const DEFAULT_ROUND_COUNT: usize = 3;
const MAX_ROUND_COUNT: usize = 20;

#[derive(Clone, Copy)]
pub(crate) enum Benchmark {
    Latency,
    Throughput,
}

impl Benchmark {
    /// Returns the command-line argument that selects this benchmark.
    pub(crate) fn get_name(self) -> &'static str {
        match self {
            Self::Latency => "session",
            Self::Throughput => "load",
        }
    }
}

/// The sites and the servers of one run, inside the network namespace.
struct SessionContext {
    bench: BenchContext,
    network: Network,
    sites: Vec<Site>,
    round_count: usize,
    allowed_hosts: String,
}

impl SessionContext {
    async fn start_host(&self, kind: HostKind) -> Host {
        self.bench.start_host_with_settings(kind, &[("PORTHOLE_ALLOW_HOSTS", &self.allowed_hosts)]).await
    }
}

/// Reads a page that shares nothing with the sites, so that the browser's start is not measured.
async fn warm_up_reader(reader: &PageReader) {
    let reply = reader.read_page(&format!("http://{WARM_UP_HOST}/")).await;
    if let Err(error) = check_reply(&reply, &[WARM_UP_TEXT]) {
        panic!("{} could not read the warm-up page: {error}", reader.server.get_display_name());
    }
    reader.unload_page().await;
}

struct CallResult {
    url: String,
    elapsed_ms: f64,
    /// Why the reply is incomplete.
    error: Option<String>,
}

impl CallResult {
    fn to_timing(&self) -> Timing {
        Timing { elapsed_ms: self.elapsed_ms, is_complete: self.error.is_none() }
    }
}

/// Returns one result for each page of `site`, then one for the follow-up. `pause` precedes each call, and is not timed.
async fn run_session(
    reader: &PageReader,
    site: &Site,
    round_index: usize,
    pause: Duration,
) -> Vec<CallResult> {
    let (mut results, mut offset) = (Vec::new(), 0);
    for page in &site.pages {
        let url = site.build_url(round_index, page);
        sleep(pause).await;
        let (reply, elapsed_ms) = measure_ms(reader.read_page(&url)).await;
        if reader.server.get_host_kind().is_some() && !reply.is_error {
            offset = reply.get_body().chars().count() / 2;
        }
        results.push(CallResult {
            url,
            elapsed_ms,
            error: check_reply(&reply, &[&page.start, &page.end]).err(),
        });
    }
    let last_page = &site.pages[PAGE_COUNT - 1];
    let url = site.build_url(round_index, last_page);
    sleep(pause).await;
    let (reply, elapsed_ms) = measure_ms(reader.read_remaining_text(&url, offset)).await;
    results.push(CallResult { url, elapsed_ms, error: check_reply(&reply, &[&last_page.end]).err() });
    results
}

fn read_round_count() -> usize {
    env::var("ROUNDS").map_or(DEFAULT_ROUND_COUNT, |text| {
        let round_count = text.parse().ok().filter(|count| (1..=MAX_ROUND_COUNT).contains(count));
        round_count.unwrap_or_else(|| panic!("ROUNDS is {text:?}, not a number from 1 to {MAX_ROUND_COUNT}"))
    })
}

/// Without `manifest_path`, the repository's manifest is used.
pub(crate) async fn run_benchmark(
    targets: &mut TargetResults,
    benchmark: Benchmark,
    manifest_path: Option<&Path>,
) {
    let manifest_path =
        manifest_path.map_or_else(|| get_repository_path("tests/bench/sessions.toml"), Path::to_owned);
    // This downloads the packages, which is impossible inside the namespace.
    let (sites, round_count) = (sites::load_sites(&manifest_path).await, read_round_count());
    let host_names = network::list_host_names(&sites, round_count);
    if !namespace::is_current_process_inside() {
        let arguments = [benchmark.get_name().as_ref(), manifest_path.as_os_str()];
        let is_met = namespace::run_current_executable(&host_names, &arguments).await;
        targets.record_result(is_met, &format!("every target of `{}`", benchmark.get_name()));
        return;
    }
    let context = SessionContext {
        bench: BenchContext::with_resolvable_hosts(&[&["*.test"][..], &TRACKER_HOSTS].concat()),
        network: Network::start(&sites, round_count).await,
        allowed_hosts: host_names.iter().map(|name| format!("{name}:80")).collect::<Vec<_>>().join(","),
        sites,
        round_count,
    };
    match benchmark {
        Benchmark::Latency => latency::run_benchmark(targets, &context).await,
        Benchmark::Throughput => throughput::run_benchmark(targets, &context).await,
    }
}
