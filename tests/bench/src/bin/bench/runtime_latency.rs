//! Measures a runtime's latency to the first result of a page tool, and the overhead of each later call.

use std::time::Duration;

use porthole_tests::{
    fixtures::mock_site::MockSite,
    harness::{
        hosts::HostKind,
        rest_client::{RestClient, build_webmcp_script, serve_webmcp_shop},
    },
};
use serde_json::{Value, json};

use crate::{
    TargetResults, compute_median, measure_ms, print_table_header, print_table_row,
    readers::{BenchContext, ServerKind},
};

const COLD_START_COUNT: usize = 9;
const CALL_COUNT: usize = 200;
/// Delay before each cold start, so that the previous browser has exited.
const BROWSER_EXIT_DELAY: Duration = Duration::from_millis(500);
const EXPECTED_TEXT: &str = "Pinhole camera";

/// Returns the median of `COLD_START_COUNT` results of `measure_once`, after one warm-up call.
async fn measure_median_cold_start_ms(mut measure_once: impl AsyncFnMut() -> f64) -> f64 {
    let mut durations_ms = Vec::new();
    for _ in 0..=COLD_START_COUNT {
        tokio::time::sleep(BROWSER_EXIT_DELAY).await;
        durations_ms.push(measure_once().await);
    }
    compute_median(&durations_ms[1..])
}

async fn measure_first_result_ms(api: &RestClient, url: &str) -> f64 {
    let measure_once = async || {
        let ((runtime, reply), elapsed_ms) = measure_ms(async {
            let runtime = api.create_runtime(Value::Null).await;
            runtime.open_page(url).await;
            let reply = runtime
                .connect_mcp_client()
                .await
                .call_tool("search_catalog", json!({ "query": "camera" }))
                .await;
            (runtime, reply)
        })
        .await;
        reply.assert_text_contains(EXPECTED_TEXT);
        runtime.stop().await;
        elapsed_ms
    };
    measure_median_cold_start_ms(measure_once).await
}

/// Returns the median end-to-end latency of a call to a no-op page tool.
async fn measure_call_overhead_ms(api: &RestClient, site: &MockSite) -> f64 {
    let runtime = api.create_runtime(Value::Null).await;
    let schema =
        "{ inputSchema: { type: 'object', properties: { n: { type: 'integer' } }, required: ['n'] } }";
    runtime
        .open_page(&site.serve_page(
            "/",
            build_webmcp_script(&format!("tool('echo', ({{ n }}) => `Got ${{n}}.`, {schema})")),
        ))
        .await;
    let (client, mut durations_ms) = (runtime.connect_mcp_client().await, Vec::new());
    for call_index in 0..CALL_COUNT {
        let (reply, elapsed_ms) = measure_ms(client.call_tool("echo", json!({ "n": call_index }))).await;
        reply.assert_text_contains(&format!("Got {call_index}."));
        durations_ms.push(elapsed_ms);
    }
    runtime.stop().await;
    compute_median(&durations_ms)
}

pub(crate) async fn run_benchmark(targets: &mut TargetResults) {
    let (bench, site) = (BenchContext::new(), MockSite::start());
    let (url, mut call_overheads) = (serve_webmcp_shop(&site), Vec::new());
    print_table_header(&["ms", "From a closed browser to the first result", "A further call"]);
    for (server, kind) in [ServerKind::Binary, ServerKind::Worker].into_iter().zip(HostKind::DEPLOYABLE_KINDS)
    {
        let host = bench.start_host(kind).await;
        let (first_result_ms, call_overhead_ms) = (
            measure_first_result_ms(&RestClient::from_host(&host), &url).await,
            measure_call_overhead_ms(&RestClient::from_host(&host), &site).await,
        );
        print_table_row([
            server.get_display_name().to_owned(),
            format!("{first_result_ms:.0}"),
            format!("{call_overhead_ms:.1}"),
        ]);
        call_overheads.push((server.get_display_name(), call_overhead_ms));
        host.stop().await;
    }
    println!();
    for (name, call_overhead_ms) in call_overheads {
        targets.record_result(
            call_overhead_ms < 5.0,
            &format!("{name} adds {call_overhead_ms:.1} ms to a page tool's call (target under 5)"),
        );
    }
}
