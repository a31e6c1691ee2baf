//! Compares Porthole's ranking of a site of 500,000 URLs with libraries that only list them.

use porthole_tests::{
    compress_gzip,
    fixtures::{
        mock_site::{MockResponse, MockSite},
        pages::{concat_numbered, generate_filler_text},
    },
    get_repository_path,
    harness::hosts::{self, Host, HostKind},
};
use serde_json::json;
use tempfile::TempDir;
use tokio::{process::Command, time::Instant};

use crate::{TargetResults, compute_median, print_table_header, print_table_row, read_peak_memory_mib};

const RUN_COUNT: usize = 5;
const SITEMAP_FILE_COUNT: usize = 10;
const URLS_PER_SITEMAP: usize = 50_000;
const EXPECTED_PATH: &str = "/help/returning-a-damaged-lantern";
/// All terms of this query except one also occur in tens of thousands of other URLs.
const SEARCH_QUERY: &str = "return a harbour lantern";

// Each script prints its URL count, its duration in seconds excluding imports, and its peak memory in KiB.
const SITEMAPPER_SCRIPT: &str = "import Sitemapper from 'sitemapper';
    const started = performance.now();
    const { sites } = await new Sitemapper({ url: process.argv[1] + 'sitemap.xml', timeout: 60000 }).fetch();
    console.log(sites.length, (performance.now() - started) / 1000, process.resourceUsage().maxRSS)";
const ULTIMATE_SITEMAP_PARSER_SCRIPT: &str = "import resource, sys, time
from usp.tree import sitemap_tree_for_homepage
started = time.perf_counter()
count = sum(1 for _ in sitemap_tree_for_homepage(sys.argv[1], use_known_paths=False).all_pages())
print(count, time.perf_counter() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)";

fn serve_sitemaps(site: &MockSite) -> String {
    let (origin, namespace) = (site.build_url(""), r#"xmlns="http://www.sitemaps.org/schemas/sitemap/0.9""#);
    let render_xml = |root_element: &str, entries: String| {
        format!(
            r#"<?xml version="1.0" encoding="UTF-8"?><{root_element} {namespace}>{entries}</{root_element}>"#
        )
    };
    for file_number in 1..=SITEMAP_FILE_COUNT {
        let entries = concat_numbered(URLS_PER_SITEMAP, |n| {
            let id = (file_number - 1) * URLS_PER_SITEMAP + n;
            let slug = [id % 31, id % 29, id % 23]
                .map(|seed| generate_filler_text(seed, 1).replace('.', "-"))
                .concat();
            let path = if id == SITEMAP_FILE_COUNT * URLS_PER_SITEMAP {
                EXPECTED_PATH.to_owned()
            } else {
                format!("/shop/{}/{slug}{id}", id % 97)
            };
            format!(
                "<url><loc>{origin}{path}</loc><lastmod>2026-{:02}-{:02}</lastmod></url>\n",
                id % 12 + 1,
                id % 28 + 1
            )
        });
        site.serve_response(
            &format!("/{file_number}.xml.gz"),
            MockResponse::new("application/gzip", compress_gzip(render_xml("urlset", entries))),
        );
    }
    let sitemap_index = render_xml(
        "sitemapindex",
        concat_numbered(SITEMAP_FILE_COUNT, |file_number| {
            format!("<sitemap><loc>{origin}/{file_number}.xml.gz</loc></sitemap>")
        }),
    );
    site.serve_response("/sitemap.xml", MockResponse::new("application/xml", sitemap_index));
    site.serve_response(
        "/robots.txt",
        MockResponse::new("text/plain", format!("Sitemap: {origin}/sitemap.xml\n")),
    );
    site.serve_page(EXPECTED_PATH, "Help");
    site.serve_page("/", "<title>Shop</title><a href=/about>About</a>")
}

/// Runs `peer_command` and returns its duration in seconds and its peak memory in MiB.
async fn measure_peer_listing(mut peer_command: Command) -> (f64, f64) {
    let output =
        peer_command.current_dir(get_repository_path("")).env("no_proxy", "*").output().await.unwrap();
    let output_values: Vec<f64> =
        String::from_utf8_lossy(&output.stdout).split_whitespace().flat_map(str::parse).collect();
    assert_eq!(output_values.first(), Some(&500_000.0), "{}", String::from_utf8_lossy(&output.stderr));
    (output_values[1], output_values[2] / 1024.0)
}

pub(crate) async fn run_benchmark(targets: &mut TargetResults) {
    let (home_directory, site, warmup_site) = (TempDir::new().unwrap(), MockSite::start(), MockSite::start());
    let url = serve_sitemaps(&site);
    print_table_header(&["500,000 addresses", "Seconds", "Peak MiB", "MiB before"]);
    let mut fastest_peer_seconds = f64::MAX;
    for (name, program, arguments) in [
        ("sitemapper", "node", &["--input-type=module", "--eval", SITEMAPPER_SCRIPT][..]),
        ("ultimate-sitemap-parser", "python3", &["-c", ULTIMATE_SITEMAP_PARSER_SCRIPT]),
    ] {
        let (mut durations_seconds, mut peak_memory_mib) = (Vec::new(), 0.0_f64);
        for _ in 0..RUN_COUNT {
            let mut peer_command = hosts::build_isolated_command(program, &home_directory, &[]);
            peer_command.args(arguments).arg(&url);
            let (elapsed_seconds, memory_mib) = measure_peer_listing(peer_command).await;
            durations_seconds.push(elapsed_seconds);
            peak_memory_mib = peak_memory_mib.max(memory_mib);
        }
        fastest_peer_seconds = fastest_peer_seconds.min(compute_median(&durations_seconds));
        print_table_row([
            format!("{name}, listing"),
            format!("{:.2}", compute_median(&durations_seconds)),
            format!("{peak_memory_mib:.0}"),
            String::new(),
        ]);
    }
    let mut target_results = Vec::new();
    for (name, kind, min_speedup) in
        [("Porthole binary", HostKind::Binary, 5.0), ("Porthole Worker", HostKind::Worker, 3.0)]
    {
        let host = Host::start(kind, &[]).await;
        let client = host.connect_mcp_client().await;
        client.map_site(&warmup_site.serve_page("/", "Warming up"), json!({})).await.get_marked_content();
        let (baseline_memory_mib, mut durations_seconds) =
            (read_peak_memory_mib(host.workerd.as_ref().unwrap_or(host.node())), Vec::new());
        for _ in 0..RUN_COUNT {
            let start_time = Instant::now();
            let reply = client.map_site(&url, json!({ "search": SEARCH_QUERY })).await;
            durations_seconds.push(start_time.elapsed().as_secs_f64());
            assert_eq!(reply.assert_no_notes().list_urls()[0], site.build_url(EXPECTED_PATH));
        }
        let (peak_memory_mib, speedup) = (
            read_peak_memory_mib(host.workerd.as_ref().unwrap_or(host.node())),
            fastest_peer_seconds / compute_median(&durations_seconds),
        );
        print_table_row([
            format!("{name}, ranking"),
            format!("{:.2}", compute_median(&durations_seconds)),
            format!("{peak_memory_mib:.0}"),
            format!("{baseline_memory_mib:.0}"),
        ]);
        // Exclude the baseline memory of workerd from the Worker's usage.
        let used_memory_mib =
            if kind == HostKind::Worker { peak_memory_mib - baseline_memory_mib } else { peak_memory_mib };
        target_results.push((
            speedup >= min_speedup,
            format!("{name} is {speedup:.1}x as fast as the faster peer (target {min_speedup}x)"),
        ));
        target_results
            .push((used_memory_mib <= 61.0, format!("{name} uses {used_memory_mib:.0} MiB (target 64 MB)")));
        host.stop().await;
    }
    println!();
    for (is_met, description) in target_results {
        targets.record_result(is_met, &description);
    }
}
