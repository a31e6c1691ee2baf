//! Tests the Streamable HTTP transport end to end. The gateway's own tests cover the full dispatch table.

use porthole_tests::{
    fixtures::mock_site::MockSite,
    harness::{
        hosts::{self, Host, HostKind, NODE_SECRET, TOKEN},
        mcp_client::create_http_client,
    },
    wait_until,
};
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};

use crate::TestContext;

crate::scenarios!(
    shared(BOTH_HOSTS): [
        #[quick] mcp_endpoint_requires_token,
        foreign_origin_and_host_headers_are_rejected,
        progress_and_keep_alives_are_streamed,
        #[quick] client_disconnect_cancels_job,
        text_is_sent_unescaped,
    ],
    shared(IN_PROCESS): [browser_client_receives_cors_headers],
    once: [
        node_requires_secret_and_protocol_version,
        node_errors_report_their_cause,
        misconfigured_worker_returns_500,
    ],
);

fn build_post_request(host: &Host, message: &Value) -> RequestBuilder {
    create_http_client()
        .post(host.get_connector_url())
        .header("accept", "application/json, text/event-stream")
        .json(message)
}

fn build_ping_message() -> Value {
    json!({ "jsonrpc": "2.0", "id": 1, "method": "ping" })
}

pub(crate) fn build_read_message(url: &str) -> Value {
    let params =
        json!({ "name": "read_page", "arguments": { "url": url }, "_meta": { "progressToken": "p" } });
    json!({ "jsonrpc": "2.0", "id": 7, "method": "tools/call", "params": params })
}

async fn fetch_status_code(request: RequestBuilder) -> u16 {
    request.send().await.unwrap().status().as_u16()
}

async fn mcp_endpoint_requires_token(TestContext { host, .. }: TestContext<'_>) {
    let unauthorized_response = build_post_request(host, &build_ping_message()).send().await.unwrap();
    assert_eq!(
        (
            unauthorized_response.status().as_u16(),
            &unauthorized_response.headers()["www-authenticate"].as_bytes()[..6]
        ),
        (401, &b"Bearer"[..])
    );
    for (token, expected) in [("wrong", 401), (NODE_SECRET, 401), (TOKEN, 200)] {
        assert_eq!(
            fetch_status_code(build_post_request(host, &build_ping_message()).bearer_auth(token)).await,
            expected
        );
    }
    assert_eq!(fetch_status_code(create_http_client().get(host.get_connector_url())).await, 405);
    assert_eq!(fetch_status_code(create_http_client().get(format!("{}/healthz", host.origin))).await, 200);
    let oversized_body = json!({ "padding": "x".repeat(1 << 20) });
    assert_eq!(fetch_status_code(build_post_request(host, &oversized_body).bearer_auth(TOKEN)).await, 413);
}

async fn foreign_origin_and_host_headers_are_rejected(TestContext { host, .. }: TestContext<'_>) {
    for (header, value, expected) in [
        ("origin", "https://evil.example", 403),
        ("origin", "null", 403),
        ("host", "evil.example", 403),
        ("origin", "http://localhost:6274", 200),
    ] {
        assert_eq!(
            fetch_status_code(
                build_post_request(host, &build_ping_message()).bearer_auth(TOKEN).header(header, value)
            )
            .await,
            expected,
            "{value}"
        );
    }
}

async fn browser_client_receives_cors_headers(TestContext { host, .. }: TestContext<'_>) {
    let origin = "http://localhost:6274";
    let preflight =
        create_http_client().request(Method::OPTIONS, host.get_connector_url()).header("origin", origin);
    let preflight = preflight.header("access-control-request-method", "POST");
    let preflight_response =
        preflight.header("access-control-request-headers", "authorization,mcp-method").send().await.unwrap();
    assert_eq!(preflight_response.headers()["access-control-allow-origin"], origin);
    assert_eq!(preflight_response.headers()["access-control-allow-headers"], "authorization,mcp-method");
    let unauthorized_response =
        build_post_request(host, &build_ping_message()).header("origin", origin).send().await.unwrap();
    assert_eq!(unauthorized_response.headers()["access-control-expose-headers"], "www-authenticate");
}

/// The site responds only after the client has received progress and a keep-alive, which proves that neither is
/// buffered.
async fn progress_and_keep_alives_are_streamed(TestContext { host, site, .. }: TestContext<'_>) {
    let (release_sender, release_receiver) = tokio::sync::watch::channel(false);
    let url = site.add_route("/", move || async move {
        release_receiver.clone().wait_for(|is_released| *is_released).await.ok();
        "Released"
    });
    let mut response =
        build_post_request(host, &build_read_message(&url)).bearer_auth(TOKEN).send().await.unwrap();
    assert_eq!(response.headers()["content-type"], "text/event-stream");
    let mut received_text = String::new();
    while let Some(chunk) = response.chunk().await.unwrap() {
        received_text.push_str(str::from_utf8(&chunk).unwrap());
        release_sender
            .send_replace(received_text.contains("Opening the page") && received_text.contains("\n: "));
    }
    let messages: Vec<Value> =
        received_text.lines().filter_map(|line| line.strip_prefix("data: ")?.parse().ok()).collect();
    let (result, progress) = messages.split_last().unwrap();
    assert!(result["result"]["content"][0]["text"].as_str().unwrap().contains("Released"), "{result}");
    assert!(progress.iter().all(|message| message["params"]["progressToken"] == "p"));
    assert!(
        progress.is_sorted_by(|a, b| a["params"]["progress"].as_u64() < b["params"]["progress"].as_u64())
    );
}

async fn client_disconnect_cancels_job(TestContext { host, site, .. }: TestContext<'_>) {
    let mut message = build_read_message(&site.build_url("/never"));
    message["params"]["name"] = "export".into();
    // This timeout far exceeds the wait below, so only a cancellation can end the request in time.
    message["params"]["arguments"]["timeout"] = 120_000.into();
    let response = build_post_request(host, &message).bearer_auth(TOKEN).send().await.unwrap();
    wait_until("the site is asked", || site.get_pending_count("/never") == 1).await;
    drop(response);
    wait_until("the browser hangs up", || site.get_pending_count("/never") == 0).await;
}

async fn text_is_sent_unescaped(TestContext { host, site, .. }: TestContext<'_>) {
    let message = build_read_message(&site.serve_page("/", "<p>港口的灯塔在夜里为船只指路。"));
    let json_request = create_http_client()
        .post(host.get_connector_url())
        .bearer_auth(TOKEN)
        .header("accept", "application/json")
        .json(&message);
    for request in [json_request, build_post_request(host, &message).bearer_auth(TOKEN)] {
        assert!(request.send().await.unwrap().text().await.unwrap().contains("港口的灯塔在夜里为船只指路。"));
    }
}

async fn node_requires_secret_and_protocol_version() {
    let host = Host::start_gateway(HostKind::Binary, &[]).await;
    let build_job_request =
        || create_http_client().post(format!("{}/jobs", host.node_origin)).json(&json!({}));
    assert_eq!(fetch_status_code(build_job_request()).await, 401);
    assert_eq!(fetch_status_code(build_job_request().bearer_auth(TOKEN)).await, 401);
    for (version, expected_status) in [("0", 409), (porthole_wire::PROTOCOL_VERSION, 422)] {
        assert_eq!(
            fetch_status_code(
                build_job_request().bearer_auth(NODE_SECRET).header(porthole_wire::VERSION_HEADER, version)
            )
            .await,
            expected_status
        );
    }
    let output = hosts::build_isolated_command(
        hosts::find_binary(),
        &host.home_directory,
        &[("PORTHOLE_NODE_SECRET", "")],
    )
    .arg("node")
    .output()
    .await
    .unwrap();
    assert!(
        !output.status.success()
            && String::from_utf8_lossy(&output.stderr).contains("PORTHOLE_NODE_SECRET: is not set")
    );
    host.stop().await;
}

async fn node_errors_report_their_cause() {
    let (node_host, site) = (Host::start_gateway(HostKind::Binary, &[]).await, MockSite::start());
    let (url, unreachable_url) =
        (site.serve_page("/", "Read"), porthole_tests::fixtures::mock_site::get_unreachable_url());
    let both_nodes = format!("{unreachable_url},{}", node_host.node_origin);
    for (nodes, secret, expected_text) in [
        (&*node_host.node_origin, "another-secret", "same PORTHOLE_NODE_SECRET"),
        (&unreachable_url, NODE_SECRET, "no browser node could be reached"),
        (&site.build_url(""), NODE_SECRET, "was not understood"),
        (&both_nodes, NODE_SECRET, "\n\nRead\n"),
    ] {
        let home = tempfile::tempdir().unwrap();
        let (_workerd, origin) =
            hosts::start_workerd(&home, &[("PORTHOLE_NODES", nodes), ("PORTHOLE_NODE_SECRET", secret)]).await;
        let client = porthole_tests::harness::mcp_client::McpClient::connect_http(
            &format!("{origin}/mcp"),
            porthole_tests::harness::mcp_client::ProtocolGeneration::Legacy,
        )
        .await;
        let reply = client.read_page(&url).await;
        assert!(reply.text.contains(expected_text), "{}", reply.text);
    }
    node_host.stop().await;
}

async fn misconfigured_worker_returns_500() {
    let home = tempfile::tempdir().unwrap();
    let (_workerd, origin) = hosts::start_workerd(&home, &[("PORTHOLE_TOKEN", "")]).await;
    let response = create_http_client()
        .post(format!("{origin}/mcp"))
        .bearer_auth("")
        .json(&build_ping_message())
        .send()
        .await
        .unwrap();
    assert_eq!(response.status(), 500);
    assert!(response.text().await.unwrap().contains("PORTHOLE_TOKEN, PORTHOLE_NODES"));
}
