//! Tests how a runtime depends on its node: the profile stored there, run placement, and node failures.

use porthole_tests::{
    fixtures::mock_site::MockSite,
    harness::{
        hosts::{self, Host, HostKind},
        mcp_client::create_http_client,
        process::{self, Signal, is_any_running, list_descendants},
        rest_client::{RestClient, RuntimeHandle, build_webmcp_script, serve_webmcp_shop},
    },
    wait_until,
};
use serde_json::{Value, json};

use crate::node::remote_clients::fetch_endpoint_statuses;

crate::scenarios!(
    own(BINARY): [profile_persists_cookies_and_storage],
    own(BOTH_HOSTS): [run_fails_when_browser_or_node_is_killed],
    own(WORKER): [run_is_pinned_to_account_node],
    once: [runtime_with_profile_is_pinned_to_its_node],
);

const NO_BODY: Value = Value::Null;
const STORAGE_TOOLS_SCRIPT: &str = "tool('keep', () => { localStorage.a = 'stored'; document.cookie = 'lasting=1; max-age=9999'; document.cookie = 'session=2' });
    tool('recall', () => `${localStorage.a} ${document.cookie.split('; ').sort()}.`)";

async fn read_stored_state(runtime: &RuntimeHandle, url: &str) -> String {
    runtime.open_page(url).await;
    runtime
        .connect_mcp_client()
        .await
        .call_tool("recall", json!({}))
        .await
        .get_marked_content()
        .trim()
        .to_owned()
}

async fn profile_persists_cookies_and_storage(kind: HostKind) {
    // `runtime_with_profile_is_pinned_to_its_node` covers profiles with the headless shell.
    let chromium_path = hosts::find_full_chromium();
    let (host, site) = (Host::start(kind, &[("PORTHOLE_CHROME", &chromium_path)]).await, MockSite::start());
    let (api, url) =
        (RestClient::from_host(&host), site.serve_page("/", build_webmcp_script(STORAGE_TOOLS_SCRIPT)));
    for (has_profile, expected_after_restart) in
        [(true, "stored lasting=1,session=2."), (false, "undefined .")]
    {
        let mut runtime = api.create_runtime(json!({ "profile": has_profile })).await;
        assert_eq!(runtime.response["status"], if has_profile { "stopped" } else { "active" });
        runtime.start().await;
        assert_eq!(read_stored_state(&runtime, &url).await, "undefined .");
        runtime.connect_mcp_client().await.call_tool("keep", json!({})).await;
        runtime.stop().await;
        runtime.start().await;
        assert_eq!(read_stored_state(&runtime, &url).await, expected_after_restart);
        api.send_expecting_ok(&format!("DELETE {}", runtime.path), NO_BODY).await;
    }
    assert_eq!(host.home_directory.path().join("data/profiles").read_dir().unwrap().count(), 0);
    host.stop().await;
}

async fn run_fails_when_browser_or_node_is_killed(kind: HostKind) {
    let port = porthole_tests::find_free_port();
    let settings = [("PORTHOLE_LISTEN", &*port)];
    let (mut host, site) = (Host::start(kind, &settings).await, MockSite::start());
    let initial_processes = list_descendants(host.node().id());
    let mut runtime =
        RestClient::from_host(&host).create_runtime(json!({ "profile": true, "start": true })).await;
    let is_runtime_browser = |process_info: &process::ProcessInfo| {
        process_info.command_line.contains("data/profiles")
            && initial_processes.iter().all(|initial_process| initial_process.id != process_info.id)
    };
    list_descendants(host.node().id())
        .iter()
        .filter(|process_info| is_runtime_browser(process_info))
        .for_each(|process_info| process::send_signal(process_info.id, Signal::KILL));
    runtime
        .api
        .poll_until(&runtime.path, |runtime_json| {
            runtime_json["status"] == "failed" && runtime_json["endReason"] == "browser_lost"
        })
        .await;

    runtime.start().await;
    runtime.open_page(&serve_webmcp_shop(&site)).await;
    let session_response = create_http_client()
        .post(format!("{}/session", runtime.get_connection_url("webDriverUrl")))
        .body("{}")
        .send()
        .await
        .unwrap();
    assert_eq!(session_response.status(), 200, "{}", session_response.text().await.unwrap());
    let node_descendants = list_descendants(host.node().id());
    assert!(node_descendants.iter().any(|process_info| process_info.command_line.contains("chromedriver")));
    host.node_mut().stop_with_signal(Signal::KILL).await;
    wait_until("its processes have exited", || !is_any_running(&node_descendants)).await;
    if kind == HostKind::Worker {
        assert_eq!(fetch_endpoint_statuses(&runtime).await, [404; 3]);
    }
    let (_restarted_node, _) = if kind == HostKind::Worker {
        hosts::start_node(&host.home_directory, &settings).await
    } else {
        let mut server = process::Process::start(
            hosts::build_isolated_command(hosts::find_binary(), &host.home_directory, &settings).arg("serve"),
        );
        let url = server.wait_for_output("is serving ").await;
        (server, url)
    };
    let run = runtime.api.get(&runtime.get_run_path()).await;
    assert_eq!([&run["status"], &run["endReason"]], ["failed", "node_lost"]);
    assert_eq!(
        runtime.api.get(&format!("{}/events", runtime.get_run_path())).await["data"][0]["type"],
        "run_started"
    );
    runtime.start().await;
    runtime.open_page(&serve_webmcp_shop(&site)).await;
}

async fn run_is_pinned_to_account_node(kind: HostKind) {
    let (temp_directory, private_site) = (tempfile::tempdir().unwrap(), MockSite::start());
    let (_node, node_url) = hosts::start_node(
        &temp_directory,
        &[("PORTHOLE_NODE_SECRET", "own"), ("PORTHOLE_ALLOW_HOSTS", &private_site.get_authority())],
    )
    .await;
    let host = Host::start_gateway(kind, &[("PORTHOLE_ALLOW_HOSTS", &node_url)]).await;
    let (owner, api) = (host.claim_owner_account().await, RestClient::from_host(&host));
    let existing_runtime = api.create_runtime(json!({ "profile": true, "start": true })).await;
    owner.post("/dashboard/node", &[("url", &node_url), ("secret", "own")]).await.get_redirect_location();
    api.assert_rejected(&format!("POST {}/start", existing_runtime.path), NO_BODY, 409, "profile_elsewhere")
        .await;
    let runtime = api.create_runtime(NO_BODY).await;
    runtime.open_page(&serve_webmcp_shop(&private_site)).await;
    assert_eq!(fetch_endpoint_statuses(&runtime).await, [200, 101, 200]);
    runtime
        .connect_mcp_client()
        .await
        .call_tool("add_to_cart", json!({}))
        .await
        .assert_contains_in_order(&["1 in the cart"]);
    owner.post("/dashboard/node/detach", &[]).await.get_redirect_location();
    assert_eq!(fetch_endpoint_statuses(&runtime).await, [404; 3]);
    host.stop().await;
}

async fn runtime_with_profile_is_pinned_to_its_node() {
    let (node_directories, site, mut nodes) =
        ([(); 2].map(|()| tempfile::tempdir().unwrap()), MockSite::start(), Vec::new());
    for directory in &node_directories {
        nodes.push(hosts::start_node(directory, &[("PORTHOLE_RUNTIMES", "1")]).await);
    }
    let (_workerd, origin) = hosts::start_workerd(
        &node_directories[0],
        &[("PORTHOLE_NODES", &format!("{},{}", nodes[0].1, nodes[1].1))],
    )
    .await;
    let (api, url) = (
        RestClient { origin, token: hosts::TOKEN.to_owned() },
        site.serve_page("/", build_webmcp_script(STORAGE_TOOLS_SCRIPT)),
    );
    let mut persistent_runtime = api.create_runtime(json!({ "profile": true, "start": true })).await;
    let other_runtime = api.create_runtime(NO_BODY).await;
    api.assert_rejected("POST /runtimes", NO_BODY, 503, "runtimes_full").await;
    other_runtime.stop().await;
    persistent_runtime.open_page(&url).await;
    persistent_runtime.connect_mcp_client().await.call_tool("keep", json!({})).await;
    for _ in 0..2 {
        persistent_runtime.stop().await;
        persistent_runtime.start().await;
        assert_eq!(read_stored_state(&persistent_runtime, &url).await, "stored lasting=1,session=2.");
    }
    let profile_node = node_directories
        .iter()
        .position(|profile_node| profile_node.path().join("data/profiles").exists())
        .unwrap();
    assert!(nodes[profile_node].0.stop_with_signal(Signal::TERM).await);
    assert_eq!(api.get(&persistent_runtime.path).await["status"], "failed");
    api.assert_rejected(&format!("POST {}/start", persistent_runtime.path), NO_BODY, 503, "node_unreachable")
        .await;
    api.create_runtime(NO_BODY).await.open_page(&url).await;
    api.assert_rejected(&format!("DELETE {}", persistent_runtime.path), NO_BODY, 502, "force=true").await;
    api.send_expecting_ok(&format!("DELETE {}?force=true", persistent_runtime.path), NO_BODY).await;
}
