//! The soak test: many mixed calls through the Worker and a node, a tenth of them on pathological pages.

use std::{path::Path, time::Duration};

use futures::{StreamExt, stream};
use serde_json::json;

use crate::{
    fixtures::{
        mock_site::{MockResponse, MockSite},
        pages::{concat_numbered, generate_filler_text},
        pdf,
    },
    harness::{
        hosts::{Host, HostKind},
        mcp_client::McpClient,
        process::list_process_tree,
    },
};

const CONCURRENT_CALL_COUNT: usize = 6;
/// In order: a script that never loads, an infinite loop, unbounded DOM growth, and an endless chain of requests.
const PATHOLOGICAL_PAGES: [&str; 4] = [
    "Hangs<script src=/never></script>",
    "Spins<script>for (;;);</script>",
    "Floods<script>setInterval(() => document.body.append('flood '.repeat(2000)), 1)</script>",
    "Endless<script>(function more(n) { fetch('/after/20/' + n).then(() => { document.body.append(n); more(n + 1) }) })(0)</script>",
];

/// The resources that an idle node and its browser use.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ResourceUsage {
    pub process_count: usize,
    pub handle_count: usize,
    pub node_memory_bytes: u64,
    pub total_memory_bytes: u64,
    pub disk_bytes: u64,
}

fn measure_disk_bytes(path: &Path) -> u64 {
    let get_entry_size =
        |entry: std::fs::DirEntry| Some(entry.metadata().ok()?.len() + measure_disk_bytes(&entry.path()));
    path.read_dir().into_iter().flatten().flatten().filter_map(get_entry_size).sum()
}

/// Measures the node once its process and handle counts are stable.
async fn measure_resource_usage(host: &Host) -> ResourceUsage {
    let mut samples = Vec::new();
    loop {
        tokio::time::sleep(Duration::from_secs(2)).await;
        let process_tree = list_process_tree(host.node().id());
        let (process_count, handle_count) =
            (process_tree.len(), process_tree.iter().map(|process| process.handle_count).sum());
        samples.push((process_count, handle_count));
        if samples.ends_with(&[(process_count, handle_count); 3]) || samples.len() > 30 {
            let total_memory_bytes = process_tree.iter().map(|process| process.memory_bytes).sum();
            return ResourceUsage {
                process_count,
                handle_count,
                node_memory_bytes: process_tree[0].memory_bytes,
                total_memory_bytes,
                disk_bytes: measure_disk_bytes(host.home_directory.path()),
            };
        }
    }
}

async fn send_mixed_call(client: &McpClient, site: &MockSite, call_index: usize) {
    let (url, expected) = (site.build_url(&format!("/?{call_index}")), [format!("Call {call_index}.")]);
    match call_index % 10 {
        0 => drop(
            client
                .export_page_with(
                    &site.build_url(&format!("/bad/{}", call_index / 10 % 4)),
                    json!({ "timeout": 1000 }),
                )
                .await,
        ),
        1 => _ = client.export_page(&url).await.assert_contains_in_order(&expected),
        2 => {
            _ = client
                .read_page_with(&url, json!({ "format": "markdown", "find": expected[0] }))
                .await
                .assert_contains_in_order(&expected);
        }
        3 => {
            _ = client
                .read_page_with(&url, json!({ "onlyMainContent": true }))
                .await
                .assert_contains_in_order(&expected);
        }
        4 => _ = client.read_page(&site.build_url("/pdf")).await.assert_contains_in_order(&["Tides"]),
        5 => _ = client.map_site(&url, json!({})).await.assert_contains_in_order(&["/about"]),
        _ => _ = client.read_page(&url).await.assert_contains_in_order(&expected),
    }
}

/// Returns the resource usage after `warmup_call_count` calls, and after `total_call_count` calls.
pub async fn run_soak_test(warmup_call_count: usize, total_call_count: usize) -> [ResourceUsage; 2] {
    let (host, site) = (Host::start(HostKind::Worker, &[]).await, MockSite::start());
    site.add_route("/", async |axum::extract::RawQuery(call_index): axum::extract::RawQuery| {
        let text = concat_numbered(5, |n| format!("<p>{}", generate_filler_text(n, 60)));
        MockResponse::from_html(format!(
            "<nav><a href=/about>About</a></nav><main><h1>Call {}.</h1>{text}",
            call_index.unwrap_or_default()
        ))
    });
    site.serve_response(
        "/pdf",
        MockResponse::new(
            "application/pdf",
            pdf::build_pdf([pdf::build_text_stream("Tides\nHigh at noon.")]),
        ),
    );
    for (index, html) in PATHOLOGICAL_PAGES.iter().enumerate() {
        site.serve_page(&format!("/bad/{index}"), html);
    }
    let client = host.connect_mcp_client().await;
    let run_and_measure = async |call_indices: std::ops::Range<usize>| {
        stream::iter(call_indices)
            .for_each_concurrent(CONCURRENT_CALL_COUNT, |call_index| {
                send_mixed_call(&client, &site, call_index)
            })
            .await;
        // Under load the pool may not have replaced its warm pages. One more call refills it.
        client.read_page(&site.build_url("/")).await.get_marked_content();
        measure_resource_usage(&host).await
    };
    let measurements = [
        run_and_measure(0..warmup_call_count).await,
        run_and_measure(warmup_call_count..total_call_count).await,
    ];
    host.stop().await;
    measurements
}
