//! Tests with the official MCP clients and conformance suite.

use axum::{Router, body::Body, extract::Request, response::Response};
use porthole_tests::{
    fixtures::{
        mock_site::{MockSite, PortLease},
        pages,
    },
    get_repository_path,
    harness::{
        hosts::{self, TOKEN},
        mcp_client::{McpClient, ProtocolGeneration, create_http_client},
        process::{Process, Signal},
    },
    wait_until,
};
use serde_json::json;
use tokio::process::Command;

use crate::TestContext;

crate::scenarios!(
    shared(BOTH_HOSTS): [rmcp_supports_both_protocol_generations],
    shared(WORKER): [typescript_sdk_supports_both_protocol_generations, conformance_scenarios_pass],
    once: [official_clients_work_over_stdio, worker_runs_under_wrangler],
);

async fn assert_connector_tools_work(client: &McpClient, site: &MockSite) {
    let names: Vec<_> = client.list_tools().await.into_iter().map(|tool| tool.name).collect();
    assert_eq!(names, ["read_page", "export", "search", "map", "performance"]);
    let sample = pages::serve_docsify_page(site);
    client.read_page(&sample.url).await.assert_contains_in_order(&sample.expected_texts);
    client.read_page_with(&sample.url, json!({ "format": "pdf" })).await.assert_error("format must be");
}

pub(crate) async fn assert_command_succeeds(command: &mut Command) {
    let output = command.output().await.unwrap();
    let combined_output = [output.stdout, output.stderr].concat();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&combined_output));
}

async fn rmcp_supports_both_protocol_generations(TestContext { host, site, .. }: TestContext<'_>) {
    for generation in [ProtocolGeneration::Modern, ProtocolGeneration::Legacy] {
        assert_connector_tools_work(
            &McpClient::connect_http(&host.get_connector_url(), generation).await,
            site,
        )
        .await;
    }
}

/// `server` is a URL, or a program that serves stdio.
async fn run_typescript_clients(server: &str) {
    let home = tempfile::tempdir().unwrap();
    for sdk in ["modern", "legacy", "v1"] {
        let site = MockSite::start();
        let page_url = site.serve_page(
            "/",
            "<p id=a></p><script>fetch('/after/200/x').then(() => a.append('Rendered', ' late'))</script>",
        );
        // Responds at `path` once the client's concurrent call has requested `/never` and `pending_count` such requests
        // are pending.
        let respond_at_pending_count = async |path: &str, pending_count: usize| {
            let (ready_sender, ready_receiver) = tokio::sync::watch::channel(false);
            site.add_route(path, move || async move {
                drop(ready_receiver.clone().wait_for(|is_ready| *is_ready).await);
            });
            wait_until(path, || {
                site.get_request_count("/never") == 1 && site.get_pending_count("/never") == pending_count
            })
            .await;
            ready_sender.send_replace(true);
        };
        let mut node = hosts::build_isolated_command("node", &home, &[]);
        node.arg(get_repository_path("tests/clients/sdk.js")).args([sdk, server, &page_url]);
        tokio::join!(
            assert_command_succeeds(&mut node),
            respond_at_pending_count("/arrived", 1),
            respond_at_pending_count("/left", 0)
        );
    }
}

async fn typescript_sdk_supports_both_protocol_generations(TestContext { host, .. }: TestContext<'_>) {
    run_typescript_clients(&host.get_connector_url()).await;
}

async fn official_clients_work_over_stdio() {
    let (home, site) = (tempfile::tempdir().unwrap(), MockSite::start());
    for generation in [ProtocolGeneration::Modern, ProtocolGeneration::Legacy] {
        let mut server = hosts::build_isolated_command(hosts::find_binary(), &home, &[]);
        server.args(["mcp", "--connector"]);
        let client = McpClient::connect_stdio(server, generation).await;
        assert_connector_tools_work(&client, &site).await;
        client.close().await;
    }
    run_typescript_clients(hosts::find_binary().to_str().unwrap()).await;
    assert_eq!(
        std::fs::read_dir(&home).unwrap().count(),
        0,
        "no temporary directory may remain in the home directory"
    );
}

/// The suite cannot send a token, so a proxy adds one. The proxy forwards every other header, including `Host`.
async fn conformance_scenarios_pass(TestContext { host, .. }: TestContext<'_>) {
    let (port, connector) = (PortLease::acquire(), host.get_connector_url());
    let proxy = Router::new().fallback(async move |request: Request| {
        let (parts, body) = request.into_parts();
        let body = axum::body::to_bytes(body, usize::MAX).await.unwrap();
        let upstream_request = create_http_client()
            .request(parts.method, &connector)
            .headers(parts.headers)
            .bearer_auth(TOKEN)
            .body(body);
        Response::from(upstream_request.send().await.unwrap()).map(Body::new)
    });
    let (url, home) = (format!("http://127.0.0.1:{}/mcp", port.get_port()), tempfile::tempdir().unwrap());
    let run_scenarios = async {
        let legacy_scenarios = ["server-initialize", "ping", "tools-list", "dns-rebinding-protection"]
            .map(|name| ("2025-11-25", name));
        let modern_scenarios = [
            "tools-list",
            "dns-rebinding-protection",
            "server-stateless",
            "caching",
            "http-header-validation",
            "server-sse-multiple-streams",
        ];
        for (version, scenario) in
            legacy_scenarios.into_iter().chain(modern_scenarios.map(|name| ("2026-07-28", name)))
        {
            let mut suite = hosts::build_isolated_command(
                get_repository_path("node_modules/.bin/conformance"),
                &home,
                &[],
            );
            suite.args([
                "server",
                "--url",
                &url,
                "--spec-version",
                version,
                "--scenario",
                scenario,
                "--expected-failures",
            ]);
            assert_command_succeeds(suite.arg(get_repository_path("tests/clients/conformance-baseline.yml")))
                .await;
        }
    };
    tokio::select! { _ = axum::serve(port.to_tokio_listener(), proxy) => {}, () = run_scenarios => {} }
}

/// Runs `infra/edge.sh`, as `make edge` does.
async fn worker_runs_under_wrangler() {
    let home = tempfile::tempdir().unwrap();
    let mut command = hosts::build_isolated_command(get_repository_path("infra/edge.sh"), &home, &[]);
    command
        .arg(hosts::find_binary())
        .current_dir(get_repository_path(""))
        .env("XDG_CONFIG_HOME", home.path());
    let mut edge = Process::start(&mut command);
    let origin = edge.wait_for_output("Ready on ").await;
    assert_connector_tools_work(
        &McpClient::connect_http(&format!("{origin}/mcp/connector"), ProtocolGeneration::Modern).await,
        &MockSite::start(),
    )
    .await;
    let descendant_pids = porthole_tests::harness::process::list_descendants(edge.id());
    assert!(edge.stop_with_signal(Signal::TERM).await);
    wait_until("all its processes have exited", || {
        !porthole_tests::harness::process::is_any_running(&descendant_pids)
    })
    .await;
}
