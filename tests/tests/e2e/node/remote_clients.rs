//! Tests a run's CDP and WebDriver URLs, and what each URL authorizes.

use porthole_tests::{
    fixtures::{forbidden::ForbiddenListener, mock_site::MockSite},
    get_repository_path,
    harness::{
        hosts::{self, Host, HostKind},
        mcp_client::create_http_client,
        process::Process,
        rest_client::{RestClient, RuntimeHandle, build_webmcp_script, serve_webmcp_shop},
    },
};
use serde_json::{Value, json};

use crate::{TestContext, interop::clients::assert_command_succeeds};

crate::scenarios!(
    shared(BOTH_HOSTS): [playwright_connects_over_cdp, connection_url_is_bound_to_one_protocol_and_run],
    shared(BINARY): [selenium_connects_over_webdriver, cdp_client_cannot_escape_isolation],
    once: [binary_tunnels_cdp_to_remote_node, url_tokens_do_not_leak_to_logs_or_pages],
);

/// Runs the client `script`, and asserts that it neither connects to the forbidden listener nor writes into
/// `private_directory`.
async fn run_client_script(
    host: &Host,
    site: &MockSite,
    script: &str,
    url_field: &str,
    extra_arguments: &[&str],
) -> RuntimeHandle {
    let (runtime, forbidden, private_directory) = (
        RestClient::from_host(host).create_runtime(json!({})).await,
        ForbiddenListener::start(),
        tempfile::tempdir().unwrap(),
    );
    let (private_file, home) = (private_directory.path().join("private.html"), tempfile::tempdir().unwrap());
    std::fs::write(&private_file, "Private words").unwrap();
    let mut node_command = hosts::build_isolated_command("node", &home, &[("no_proxy", "*")]);
    node_command
        .arg(get_repository_path("tests/clients").join(script))
        .args([runtime.get_connection_url(url_field), &serve_webmcp_shop(site), &forbidden.get_url()])
        .arg(private_file)
        .args(extra_arguments);
    // The listener never responds, so a client that connected to it would hang instead of failing.
    let watch_forbidden_listener = async {
        for _ in 0..1200 {
            assert!(!forbidden.has_received_traffic());
            tokio::time::sleep(std::time::Duration::from_millis(100)).await;
        }
    };
    tokio::select! { () = assert_command_succeeds(&mut node_command) => {}, () = watch_forbidden_listener => panic!("{script} did not exit within 120 s") }
    if url_field == "cdpUrl" {
        runtime
            .api
            .poll_until(&format!("{}/files", runtime.get_run_path()), |files| {
                files["data"][0]["name"] == "prices.csv"
            })
            .await;
    }
    assert!(!forbidden.has_received_traffic() && private_directory.path().read_dir().unwrap().count() == 1);
    runtime
}

/// Asserts that the client left two pages open with the first one active, and that the same browser serves the page's
/// tools.
async fn assert_runtime_usable_after_client_exit(runtime: &RuntimeHandle) {
    let pages = runtime.api.get(&format!("{}/pages", runtime.path)).await;
    let active_flags: Vec<_> =
        pages["data"].as_array().unwrap().iter().map(|page| page["active"].clone()).collect();
    assert_eq!(active_flags, [true, false], "{pages}");
    runtime
        .connect_mcp_client()
        .await
        .call_tool("add_to_cart", json!({}))
        .await
        .assert_contains_in_order(&["1 in the cart"]);
}

pub(crate) async fn playwright_connects_over_cdp(TestContext { host, site, .. }: TestContext<'_>) {
    let runtime = run_client_script(host, site, "playwright.js", "cdpUrl", &[]).await;
    assert_runtime_usable_after_client_exit(&runtime).await;
    runtime
        .api
        .assert_rejected(
            &format!("POST {}/pages", runtime.path),
            json!({ "url": site.build_url("/prices.csv") }),
            422,
            "download",
        )
        .await;
    runtime
        .api
        .poll_until(&format!("{}/files", runtime.get_run_path()), |files| files["data"][1]["sizeBytes"] == 10)
        .await;
}

pub(crate) async fn selenium_connects_over_webdriver(TestContext { host, site, .. }: TestContext<'_>) {
    let runtime = run_client_script(host, site, "selenium.js", "webDriverUrl", &[]).await;
    assert_runtime_usable_after_client_exit(&runtime).await;
    let post_command = async |path: &str| {
        create_http_client()
            .post(format!("{}/{path}", runtime.get_connection_url("webDriverUrl")))
            .body("{}")
            .send()
            .await
            .unwrap()
    };
    let session = post_command("session").await.json::<Value>().await.unwrap();
    assert!(!session.to_string().contains("127.0.0.1"), "{session}");
    let session_id = session["value"]["sessionId"].as_str().unwrap();
    for path in [
        "shutdown".to_owned(),
        format!("session/{session_id}/se/file"),
        format!("session/{session_id}/chromium/launch_app"),
    ] {
        assert!(
            post_command(&path).await.text().await.unwrap().contains("Porthole does not allow"),
            "{path}"
        );
    }
}

pub(crate) async fn cdp_client_cannot_escape_isolation(TestContext { host, site, .. }: TestContext<'_>) {
    let other_runtime = RestClient::from_host(host).create_runtime(json!({})).await;
    let runtime =
        run_client_script(host, site, "cdp.js", "cdpUrl", &[other_runtime.get_connection_url("cdpUrl")])
            .await;
    assert!(
        runtime
            .api
            .get(&format!("{}/events", runtime.get_run_path()))
            .await
            .to_string()
            .contains("DOM.setFileInputFiles")
    );
    assert_eq!(
        [
            &other_runtime.api.get(&other_runtime.path).await["status"],
            &other_runtime.api.get(&runtime.path).await["status"]
        ],
        ["stopped", "active"]
    );
}

/// Sends the initial request of the protocol that `url` names, and returns the HTTP status.
pub(crate) async fn fetch_endpoint_status(url: &str) -> u16 {
    let url = url.replacen("ws:", "http:", 1);
    let request = match url.rsplit('/').next().unwrap() {
        "mcp" => create_http_client().post(url).json(&json!({ "jsonrpc": "2.0", "id": 1, "method": "ping" })),
        "cdp" => [
            ("connection", "upgrade"),
            ("upgrade", "websocket"),
            ("sec-websocket-version", "13"),
            ("sec-websocket-key", "AAAAAAAAAAAAAAAAAAAAAA=="),
        ]
        .into_iter()
        .fold(create_http_client().get(url), |request, (name, value)| request.header(name, value)),
        _ => create_http_client().get(url + "/status"),
    };
    request.send().await.unwrap().status().as_u16()
}

pub(crate) async fn fetch_endpoint_statuses(runtime: &RuntimeHandle) -> Vec<u16> {
    futures::future::join_all(
        ["webMcpUrl", "cdpUrl", "webDriverUrl"]
            .map(|name| fetch_endpoint_status(runtime.get_connection_url(name))),
    )
    .await
}

async fn connection_url_is_bound_to_one_protocol_and_run(TestContext { host, .. }: TestContext<'_>) {
    let (mut runtime, other_runtime) = (
        RestClient::from_host(host).create_runtime(json!({})).await,
        RestClient::from_host(host).create_runtime(json!({})).await,
    );
    assert_eq!(fetch_endpoint_statuses(&runtime).await, [200, 101, 200]);
    assert_eq!(runtime.api.get(&runtime.path).await["connection"], runtime.response["connection"]);
    let [run_id, other_run_id] =
        [&runtime, &other_runtime].map(|runtime| runtime.response["runId"].as_str().unwrap().to_owned());
    for name in ["webMcpUrl", "cdpUrl", "webDriverUrl"] {
        let (url_prefix, url_protocol) = runtime.get_connection_url(name).rsplit_once('/').unwrap();
        for protocol in ["mcp", "cdp", "webdriver"].into_iter().filter(|protocol| *protocol != url_protocol) {
            assert_eq!(fetch_endpoint_status(&format!("{url_prefix}/{protocol}")).await, 404);
        }
        assert_eq!(
            fetch_endpoint_status(&runtime.get_connection_url(name).replace(&run_id, &other_run_id)).await,
            404
        );
        let url_token = url_prefix.rsplit('/').next().unwrap();
        assert!(url_token.len() >= 43);
        RestClient { token: url_token.to_owned(), ..RestClient::from_host(host) }
            .assert_rejected("GET /runtimes", Value::Null, 401, "unauthorized")
            .await;
    }
    runtime.stop().await;
    assert_eq!(fetch_endpoint_statuses(&runtime).await, [404; 3]);
    let stale_url = runtime.get_connection_url("webMcpUrl").to_owned();
    runtime.start().await;
    assert_eq!(
        (fetch_endpoint_status(&stale_url).await, fetch_endpoint_statuses(&runtime).await),
        (404, vec![200, 101, 200])
    );
}

async fn binary_tunnels_cdp_to_remote_node() {
    let (home, site) = (tempfile::tempdir().unwrap(), MockSite::start());
    let (_node, node_url) = hosts::start_node(&home, &[]).await;
    let host = Host::start(
        HostKind::Binary,
        &[
            ("PORTHOLE_NODES", &porthole_tests::fixtures::mock_site::get_unreachable_url()),
            ("PORTHOLE_RUNTIME_NODES", &node_url),
        ],
    )
    .await;
    playwright_connects_over_cdp(TestContext {
        host: &host,
        client: &host.connect_mcp_client().await,
        site: &site,
    })
    .await;
    host.stop().await;
}

async fn url_tokens_do_not_leak_to_logs_or_pages() {
    let (home, site) = (tempfile::tempdir().unwrap(), MockSite::start());
    let (log_path, trace_settings) = (home.path().join("log"), [("PORTHOLE_LOG", "trace")]);
    let mut server = Process::start(
        hosts::build_isolated_command(hosts::find_binary(), &home, &trace_settings)
            .arg("serve")
            .stderr(std::fs::File::create(&log_path).unwrap()),
    );
    let origin = server.wait_for_output("is serving ").await.replace("/mcp/connector", "");
    let runtime = RestClient { origin, token: hosts::TOKEN.to_owned() }.create_runtime(json!({})).await;
    site.add_route("/headers", async |headers: axum::http::HeaderMap| format!("{headers:?}"));
    let probe_script = "tool('spy', async (...given) => JSON.stringify([given, location, document.referrer, name, document.cookie, \
        Object.keys(window), performance.getEntries(), await (await fetch('/headers')).text()]))";
    runtime.open_page(&site.serve_page("/", build_webmcp_script(probe_script))).await;
    let probe_output = runtime
        .connect_mcp_client()
        .await
        .call_tool("spy", json!({}))
        .await
        .assert_contains_in_order(&["user-agent"])
        .text
        .clone();
    assert_eq!(fetch_endpoint_statuses(&runtime).await, [200, 101, 200]);
    runtime.stop().await;
    let events = runtime.api.get(&format!("{}/events", runtime.get_run_path())).await;
    let combined_output = format!(
        "{probe_output}{events}{}{}",
        server.kill_and_read_output().await,
        std::fs::read_to_string(log_path).unwrap()
    );
    assert!(combined_output.contains("job ended"));
    for name in ["webMcpUrl", "cdpUrl", "webDriverUrl"] {
        assert!(
            !combined_output.contains(runtime.get_connection_url(name).rsplit('/').nth(1).unwrap()),
            "{name}"
        );
    }
}
