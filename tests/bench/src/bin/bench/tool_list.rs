//! Compares an authenticated `tools/list` in the Worker with the official server SDK on the same workerd.

use std::time::Duration;

use porthole_tests::{
    fixtures::mock_site::get_unreachable_url,
    get_repository_path,
    harness::{
        hosts::{self, Host, HostKind},
        mcp_client::create_http_client,
        oauth_client::{OAuthClient, get_string_field},
    },
};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::time::Instant;

use crate::{TargetResults, compute_median, measure_ms, print_table_header, print_table_row};

const RUN_COUNT: usize = 5;
const RUN_DURATION: Duration = Duration::from_secs(2);
const CALLER_COUNT: usize = 8;
/// Entry module that wraps the Worker bundle and logs one line per storage call.
const STORAGE_LOGGING_SCRIPT: &str =
    "import { Store as Real } from './index.js'; export { default } from './index.js';
    export class Store {
        constructor(state, env) { this.real = new Real(state, env) }
        fetch(request) { console.log('storage call'); return this.real.fetch(request) }
    }";

#[derive(Clone, Copy)]
struct McpEndpoint<'a> {
    origin: &'a str,
    token: &'a str,
    is_modern: bool,
}

impl McpEndpoint<'_> {
    async fn list_tools(self, client: &reqwest::Client) -> String {
        let mut message = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/list" });
        let version = if self.is_modern { "2026-07-28" } else { "2025-11-25" };
        if self.is_modern {
            let meta = json!({ "io.modelcontextprotocol/protocolVersion": version, "io.modelcontextprotocol/clientCapabilities": {} });
            message["params"] = json!({ "_meta": meta });
        }
        let request =
            client.post(format!("{}/mcp/connector", self.origin)).bearer_auth(self.token).json(&message);
        let request = request
            .header("accept", "application/json, text/event-stream")
            .header("mcp-protocol-version", version);
        let response_body =
            request.header("mcp-method", "tools/list").send().await.unwrap().text().await.unwrap();
        assert_eq!(response_body.matches("\"inputSchema\"").count(), 5, "{response_body}");
        response_body
    }

    async fn measure_requests_per_second(self) -> f64 {
        let (client, start_time) = (create_http_client(), Instant::now());
        let callers = (0..CALLER_COUNT).map(async |_| {
            let mut response_count = 0_u32;
            while start_time.elapsed() < RUN_DURATION {
                self.list_tools(&client).await;
                response_count += 1;
            }
            response_count
        });
        f64::from(futures::future::join_all(callers).await.iter().sum::<u32>())
            / start_time.elapsed().as_secs_f64()
    }
}

/// Starts a gateway on `home_directory` and counts its storage calls while it serves `tools/list` for `RUN_DURATION`.
async fn count_storage_calls(home_directory: &TempDir, api_key: &str) -> usize {
    let (mut workerd, origin) = hosts::start_workerd_with_entry(
        home_directory,
        &[("PORTHOLE_NODES", &get_unreachable_url())],
        STORAGE_LOGGING_SCRIPT,
    )
    .await;
    McpEndpoint { origin: &origin, token: api_key, is_modern: true }.measure_requests_per_second().await;
    workerd.kill_and_read_output().await.matches("storage call").count()
}

/// Measures startup and first-request latency, with a new workerd process for each sample.
async fn benchmark_cold_starts(targets: &mut TargetResults, sdk_bundle: &str, tools_json: &str) {
    let (client, mut durations_ms) = (create_http_client(), [const { Vec::new() }; 4]);
    for _ in 0..9 {
        let (home_directory, node_url) = (TempDir::new().unwrap(), get_unreachable_url());
        let settings = [("PORTHOLE_NODES", &*node_url), ("TOOLS", tools_json)];
        let ((_porthole_workerd, origin), startup_ms) =
            measure_ms(hosts::start_workerd(&home_directory, &settings)).await;
        durations_ms[0].push(startup_ms);
        durations_ms[1].push(
            measure_ms(
                McpEndpoint { origin: &origin, token: hosts::TOKEN, is_modern: true }.list_tools(&client),
            )
            .await
            .1,
        );
        let home_directory = TempDir::new().unwrap();
        let ((_sdk_workerd, origin), startup_ms) =
            measure_ms(hosts::start_workerd_with_entry(&home_directory, &settings, sdk_bundle)).await;
        durations_ms[2].push(startup_ms);
        let token = client.get(&origin).send().await.unwrap().text().await.unwrap();
        durations_ms[3].push(
            measure_ms(McpEndpoint { origin: &origin, token: &token, is_modern: true }.list_tools(&client))
                .await
                .1,
        );
    }
    let [load_ms, first_request_ms, sdk_load_ms, sdk_first_request_ms] =
        durations_ms.map(|durations_ms| compute_median(&durations_ms));
    print_table_header(&["ms from cold", "Porthole Worker", "TypeScript server SDK"]);
    print_table_row([
        "Until workerd listens".to_owned(),
        format!("{load_ms:.0}"),
        format!("{sdk_load_ms:.0}"),
    ]);
    print_table_row([
        "The first `tools/list`".to_owned(),
        format!("{first_request_ms:.0}"),
        format!("{sdk_first_request_ms:.0}"),
    ]);
    println!();
    targets.record_result(
        load_ms < 1000.0,
        &format!("the Worker loads in {load_ms:.0} ms (target: Cloudflare's limit of 1 s)"),
    );
}

pub(crate) async fn run_benchmark(targets: &mut TargetResults) {
    let mut host = Host::start(HostKind::Worker, &[]).await;
    let guest = host.claim_owner_account().await.invite_user("guest@example.com").await;
    let (tokens, api_key) =
        (OAuthClient::register(&host.origin).await.obtain_tokens(&guest).await, guest.create_api_key().await);
    let porthole_endpoint = McpEndpoint {
        origin: &host.origin,
        token: get_string_field(&tokens, "access_token"),
        is_modern: true,
    };
    let list_response: Value = porthole_endpoint.list_tools(&create_http_client()).await.parse().unwrap();

    let home_directory = TempDir::new().unwrap();
    let mut esbuild_command =
        hosts::build_isolated_command(get_repository_path("node_modules/.bin/esbuild"), &home_directory, &[]);
    esbuild_command.arg(get_repository_path("tests/clients/sdk-server.js")).args([
        "--bundle",
        "--format=esm",
        "--minify",
        "--conditions=workerd",
    ]);
    let sdk_bundle = String::from_utf8(esbuild_command.output().await.unwrap().stdout).unwrap();
    let (_sdk_workerd, origin) = hosts::start_workerd_with_entry(
        &home_directory,
        &[("TOOLS", &list_response["result"]["tools"].to_string())],
        &sdk_bundle,
    )
    .await;
    let token = create_http_client().get(&origin).send().await.unwrap().text().await.unwrap();
    let sdk_endpoint = McpEndpoint { origin: &origin, token: &token, is_modern: true };

    print_table_header(&["`tools/list` a second", "Porthole Worker", "TypeScript server SDK"]);
    let mut ratios = Vec::new();
    for (protocol_version, is_modern) in [("2026-07-28", true), ("2025-11-25", false)] {
        let mut rates = [Vec::new(), Vec::new()];
        for _ in 0..=RUN_COUNT {
            for (endpoint, rates) in [porthole_endpoint, sdk_endpoint].into_iter().zip(&mut rates) {
                rates.push(McpEndpoint { is_modern, ..endpoint }.measure_requests_per_second().await);
            }
        }
        // The first run is a warm-up and is excluded.
        let [porthole_rate, sdk_rate] = rates.map(|rates| compute_median(&rates[1..]));
        print_table_row([
            protocol_version.to_owned(),
            format!("{porthole_rate:.0}"),
            format!("{sdk_rate:.0}"),
        ]);
        ratios.push((protocol_version, porthole_rate / sdk_rate));
    }
    println!();
    for (protocol_version, ratio) in ratios {
        targets.record_result(
            ratio >= 2.0,
            &format!("the Worker serves {ratio:.1}x the SDK's requests in {protocol_version} (target 2x)"),
        );
    }
    let tools_json = list_response["result"]["tools"].to_string();
    benchmark_cold_starts(targets, &sdk_bundle, &tools_json).await;
    drop(host.workerd.take());
    let storage_call_count = count_storage_calls(&host.home_directory, &api_key).await;
    let description = format!(
        "{storage_call_count} storage calls for {CALLER_COUNT} callers with one new credential (target: only for each one's first request)"
    );
    targets.record_result((1..=CALLER_COUNT).contains(&storage_call_count), &description);
    host.stop().await;
}
