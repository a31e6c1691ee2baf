//! Tests the REST API of runtimes: lifecycle, limits and run records.

use std::time::Duration;

use porthole_tests::{
    fixtures::{
        forbidden::ForbiddenListener,
        mock_site::{MockResponse, MockSite},
    },
    harness::{
        hosts::{self, Host, HostKind},
        mcp_client::{McpClient, ProtocolGeneration, create_http_client},
        rest_client::{RestClient, build_webmcp_script, serve_webmcp_shop},
    },
    wait_until,
};
use serde_json::{Value, json};

use crate::{TestContext, node::remote_clients::fetch_endpoint_statuses};

crate::scenarios!(
    shared(BINARY): [
        #[quick] runtime_is_created_started_stopped_and_deleted,
        pages_are_opened_listed_activated_and_closed,
        failed_page_open_reports_reason,
        popups_over_page_limit_are_closed,
        run_stops_at_idle_timeout_and_max_duration,
    ],
    shared(BOTH_HOSTS): [run_record_persists_after_stop],
    shared(IN_PROCESS): [invalid_requests_return_specific_errors, openapi_routes_are_documented_and_refs_resolve],
    own(BINARY): [run_quotas_and_access_are_per_account],
    own(BOTH_HOSTS): [client_disconnect_releases_runtime],
);

const NO_BODY: Value = Value::Null;

fn extract_column<'a>(list: &'a Value, name: &str) -> Vec<&'a Value> {
    list["data"].as_array().unwrap().iter().map(|row| &row[name]).collect()
}

async fn runtime_is_created_started_stopped_and_deleted(TestContext { host, .. }: TestContext<'_>) {
    let api = RestClient::from_host(host);
    let mut runtime = api
        .create_runtime(
            json!({ "type": "Browser", "name": " Mine ", "metadata": { "job": [7] }, "start": false }),
        )
        .await;
    let runtime_json = &runtime.response;
    assert_eq!(
        json!([
            runtime_json["name"],
            runtime_json["status"],
            runtime_json["connection"],
            runtime_json["metadata"]
        ]),
        json!(["Mine", "stopped", null, { "job": [7] }])
    );
    api.assert_rejected(&format!("GET {}/pages", runtime.path), NO_BODY, 409, "not_running").await;
    let start_request = format!("POST {}/start", runtime.path);
    let concurrent_responses =
        futures::future::join_all([(); 3].map(|()| api.send_request(&start_request, NO_BODY))).await;
    assert_eq!(
        concurrent_responses.iter().filter(|(_, response)| response["started"] == true).count(),
        1,
        "{concurrent_responses:?}"
    );
    runtime.start().await;
    assert_eq!(json!([runtime.response["started"], runtime.response["status"]]), json!([false, "active"]));
    assert_eq!(runtime.response["connection"]["recording"], json!({ "enabled": false }));
    assert!(extract_column(&api.get("/runtimes").await, "id").contains(&&runtime.response["id"]));
    assert_eq!([&runtime.stop().await["stopped"], &runtime.stop().await["stopped"]], [true, false]);
    runtime.start().await;
    let runs = api.get(&format!("/runs?runtimeId={}", runtime.response["id"].as_str().unwrap())).await;
    assert_eq!(extract_column(&runs, "status"), ["active", "stopped"]);
    api.send_expecting_ok(&format!("DELETE {}", runtime.path), NO_BODY).await;
    assert_eq!(fetch_endpoint_statuses(&runtime).await, [404; 3]);
    api.assert_rejected(&format!("GET {}", runtime.path), NO_BODY, 404, "no_such_runtime").await;
    api.assert_rejected(&format!("GET {}/events", runtime.get_run_path()), NO_BODY, 404, "no_such_run").await;
    assert!(!host.home_directory.path().join("data").join(&runtime.get_run_path()[1..]).exists());
}

async fn pages_are_opened_listed_activated_and_closed(TestContext { host, site, .. }: TestContext<'_>) {
    let runtime = RestClient::from_host(host).create_runtime(NO_BODY).await;
    let (api, pages_path) = (&runtime.api, format!("{}/pages", runtime.path));
    let first_page = runtime.open_page(&serve_webmcp_shop(site).replace("http://", "")).await;
    assert_eq!(
        first_page,
        json!({ "id": "page_1", "url": serve_webmcp_shop(site), "title": "Shop", "status": 200, "loaded": true, "active": true })
    );
    let popup_html = build_webmcp_script("alert('Hello'); tool('pop', () => { open('/shop') })");
    assert_eq!(
        runtime.open_page(&site.serve_response("/", MockResponse::from_html(popup_html).status(404))).await["status"],
        404
    );
    runtime.connect_mcp_client().await.call_tool("pop", json!({})).await;
    api.poll_until(&pages_path, |pages| {
        extract_column(pages, "active") == [false, false, true] && pages["data"][2]["title"] == "Shop"
    })
    .await;
    assert_eq!(runtime.post_action("pages/page_2/activate", NO_BODY).await["active"], true);
    assert_eq!(
        extract_column(
            &api.send_expecting_ok(&format!("DELETE {pages_path}/page_2"), NO_BODY).await,
            "active"
        ),
        [false, true]
    );
    api.assert_rejected(&format!("DELETE {pages_path}/page_2"), NO_BODY, 404, "no_such_page").await;
    assert!(
        api.get(&format!("{}/events", runtime.get_run_path()))
            .await
            .to_string()
            .contains(r#""message":"Hello""#)
    );
}

async fn popups_over_page_limit_are_closed(TestContext { host, site, .. }: TestContext<'_>) {
    let runtime = RestClient::from_host(host).create_runtime(NO_BODY).await;
    let popup_script =
        "let popups; tool('flood', () => { popups = Array.from({ length: 36 }, () => open()) });
        tool('count', () => `${popups.filter((popup) => !popup.closed).length} open`)";
    runtime.open_page(&site.serve_page("/", build_webmcp_script(popup_script))).await;
    let client = runtime.connect_mcp_client().await;
    client.call_tool("flood", json!({})).await;
    runtime.post_action("pages/page_1/activate", NO_BODY).await;
    let wait_for_popups_closed = async {
        while !client.call_tool("count", json!({})).await.text.contains("31 open") {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    };
    tokio::time::timeout(Duration::from_mins(1), wait_for_popups_closed)
        .await
        .expect("timed out waiting for the popups over the page limit to close");
    runtime
        .api
        .assert_rejected(
            &format!("POST {}/pages", runtime.path),
            json!({ "url": site.build_url("/") }),
            409,
            "too_many_pages",
        )
        .await;
}

async fn client_disconnect_releases_runtime(kind: HostKind) {
    let (host, site) = (Host::start_gateway(kind, &[]).await, MockSite::start());
    let params = json!({ "name": "page_open", "arguments": { "url": site.build_url("/never") } });
    let request = create_http_client()
        .post(format!("{}/mcp", host.origin))
        .bearer_auth(hosts::TOKEN)
        .header("accept", "text/event-stream");
    let response = request
        .json(&json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params }))
        .send()
        .await
        .unwrap();
    wait_until("the page is being opened", || site.get_pending_count("/never") == 1).await;
    drop(response);
    RestClient::from_host(&host).poll_until("/runtimes", |list| list["data"] == json!([])).await;
    host.stop().await;
}

async fn failed_page_open_reports_reason(TestContext { host, site, .. }: TestContext<'_>) {
    let (runtime, forbidden_listener) =
        (RestClient::from_host(host).create_runtime(NO_BODY).await, ForbiddenListener::start());
    for (url, status, expected_error) in [
        (forbidden_listener.get_url(), 403, "Porthole's guard"),
        (
            site.serve_response("/", MockResponse::redirect_to(&forbidden_listener.get_url())),
            403,
            &*forbidden_listener.get_authority(),
        ),
        (porthole_tests::fixtures::mock_site::get_unreachable_url(), 502, "refused the connection"),
        ("file:///etc/hostname".to_owned(), 400, "Only http and https"),
    ] {
        runtime
            .api
            .assert_rejected(
                &format!("POST {}/pages", runtime.path),
                json!({ "url": url }),
                status,
                expected_error,
            )
            .await;
    }
    runtime
        .open_page(&site.serve_page(
            "/",
            format!(
                "<img src={0}><iframe src={0}></iframe><script>open('{0}')</script>",
                forbidden_listener.get_url()
            ),
        ))
        .await;
    runtime.stop().await;
    assert!(!forbidden_listener.has_received_traffic());
}

async fn run_stops_at_idle_timeout_and_max_duration(TestContext { host, .. }: TestContext<'_>) {
    let api = RestClient::from_host(host);
    let idle_runtime = api.create_runtime(json!({ "config": { "idleTimeoutSeconds": 1 } })).await;
    let busy_runtime =
        api.create_runtime(json!({ "config": { "idleTimeoutSeconds": 5, "maxDurationSeconds": 8 } })).await;
    while api.send_request(&format!("GET {}/pages", busy_runtime.path), NO_BODY).await.0 == 200 {
        tokio::time::sleep(std::time::Duration::from_millis(100)).await;
    }
    assert_eq!(fetch_endpoint_statuses(&idle_runtime).await, [404; 3]);
    for (runtime, reason) in [(idle_runtime, "idle"), (busy_runtime, "time_limit")] {
        let run = api.get(&runtime.get_run_path()).await;
        assert_eq!([&run["status"], &run["endReason"]], ["stopped", reason]);
    }
}

async fn run_record_persists_after_stop(TestContext { host, site, .. }: TestContext<'_>) {
    let runtime = RestClient::from_host(host).create_runtime(json!({ "recording": true })).await;
    let (api, run_path) = (&runtime.api, runtime.get_run_path());
    // The download is large enough to be transferred in several chunks.
    let bytes: Vec<u8> = (0..=250).cycle().take(5_000_000).collect();
    site.serve_response(
        "/big",
        MockResponse::new("text/html", bytes.clone())
            .header("content-disposition", "attachment; filename=big.html"),
    );
    runtime
        .open_page(&site.serve_page(
            "/",
            format!(
                "Shown{}",
                build_webmcp_script("tool('save', ({ what }) => { location = what; return 'Saving' })")
            ),
        ))
        .await;
    runtime
        .connect_mcp_client()
        .await
        .call_tool("save", json!({ "what": "/big" }))
        .await
        .assert_contains_in_order(&["Saving"]);
    api.poll_until(&format!("{run_path}/files"), |files| files["data"][0]["sizeBytes"] == bytes.len()).await;
    api.poll_until(&format!("{run_path}/screenshots"), |screenshots| screenshots["data"][0].is_object())
        .await;
    runtime.stop().await;

    let events = api.get(&format!("{run_path}/events")).await;
    assert_eq!(
        extract_column(&events, "type"),
        ["run_started", "page_opened", "page_navigated", "tool_called", "download_finished", "run_ended"]
    );
    let (call, usage) =
        (&api.get(&format!("{run_path}/calls")).await["data"][0], &api.get(&run_path).await["usage"]);
    assert_eq!(
        [&call["name"], &call["arguments"], &call["outcome"], &call["result"]],
        ["save", r#"{"what":"/big"}"#, "succeeded", "Saving"]
    );
    assert_eq!([&usage["pageCalls"], &usage["navigations"], &usage["downloadedBytes"]], [1, 1, bytes.len()]);
    let fetch_first_artifact = async |kind: &str| {
        let id = api.get(&format!("{run_path}/{kind}")).await["data"][0]["id"].as_str().unwrap().to_owned();
        api.build_request(reqwest::Method::GET, &format!("{run_path}/{kind}/{id}")).send().await.unwrap()
    };
    let download = fetch_first_artifact("files").await;
    assert_eq!(download.headers()["content-type"], "application/octet-stream");
    assert!(download.bytes().await.unwrap() == bytes);
    assert!(fetch_first_artifact("screenshots").await.bytes().await.unwrap().starts_with(b"\xff\xd8"));
    api.assert_rejected(&format!("GET {run_path}/files/screenshot_1"), NO_BODY, 404, "no_such_file").await;
    api.assert_rejected(&format!("GET {run_path}/files/..%2Frecord.json"), NO_BODY, 400, "malformed").await;

    let unrecorded_runtime = api.create_runtime(NO_BODY).await;
    unrecorded_runtime.open_page(&site.build_url("/")).await;
    unrecorded_runtime.stop().await;
    assert_eq!(
        api.get(&format!("{}/screenshots", unrecorded_runtime.get_run_path())).await["data"],
        json!([])
    );
}

async fn invalid_requests_return_specific_errors(TestContext { host, .. }: TestContext<'_>) {
    let api = RestClient::from_host(host);
    for (body, expected_error) in [
        (json!({ "type": "desktop" }), "type must be one of"),
        (json!({ "profiles": true }), "Unknown argument"),
        (json!({ "config": { "idleTimeoutSeconds": 0 } }), "config.idleTimeoutSeconds must be"),
        (json!({ "metadata": { "a": "x".repeat(5000) } }), "at most 4096"),
        (json!([]), "must be a JSON object"),
    ] {
        api.assert_rejected("POST /runtimes", body, 400, expected_error).await;
    }
    api.assert_rejected("GET /nothing", NO_BODY, 404, "openapi.json").await;
    RestClient { token: "wrong".to_owned(), ..api }
        .assert_rejected("GET /runtimes", NO_BODY, 401, "unauthorized")
        .await;
}

async fn openapi_routes_are_documented_and_refs_resolve(TestContext { host, .. }: TestContext<'_>) {
    let openapi_document: Value = create_http_client()
        .get(format!("{}/api/v1/openapi.json", host.origin))
        .send()
        .await
        .unwrap()
        .json()
        .await
        .unwrap();
    let read_doc_page = |page| {
        std::fs::read_to_string(porthole_tests::get_repository_path(&format!("docs/{page}.md"))).unwrap()
    };
    let documentation = ["runtimes", "sites", "site-runs"].map(read_doc_page).concat();
    for (path, methods) in openapi_document["paths"].as_object().unwrap() {
        for method in methods.as_object().unwrap().keys() {
            assert!(
                documentation.contains(&format!("`{} {path}`", method.to_uppercase())),
                "{method} {path}"
            );
        }
    }
    for reference in openapi_document.to_string().split("\"$ref\":\"#").skip(1) {
        assert!(openapi_document.pointer(reference.split('"').next().unwrap()).is_some(), "{reference}");
    }
    assert!(openapi_document["components"]["schemas"]["Runtime"]["properties"]["connection"].is_object());
}

async fn run_quotas_and_access_are_per_account(kind: HostKind) {
    let limits =
        [("PORTHOLE_ACCOUNT_RUNTIMES", "1"), ("PORTHOLE_ACCOUNT_CALLS", "3"), ("PORTHOLE_RUNTIMES", "2")];
    let (host, site) = (Host::start(kind, &limits).await, MockSite::start());
    let owner = host.claim_owner_account().await;
    let guest = owner.invite_user("guest@example.com").await;
    let (owner_api, api) = (
        RestClient::from_host(&host),
        RestClient { token: guest.create_api_key_with_act_scope().await, ..RestClient::from_host(&host) },
    );
    let read_only_api = RestClient { token: guest.create_api_key().await, ..RestClient::from_host(&host) };
    read_only_api.assert_rejected("POST /runtimes", NO_BODY, 403, "may only read").await;
    let call_message = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": { "name": "page_open", "arguments": { "url": serve_webmcp_shop(&site) } } });
    let post_mcp_message = async |message: &Value| {
        create_http_client()
            .post(format!("{}/mcp", host.origin))
            .bearer_auth(&read_only_api.token)
            .json(message)
            .send()
            .await
            .unwrap()
    };
    assert_eq!(post_mcp_message(&call_message).await.status(), 403);
    assert!(post_mcp_message(&json!([call_message])).await.text().await.unwrap().contains("may only read"));

    api.assert_rejected(
        "POST /runtimes",
        json!({ "config": { "maxDurationSeconds": 3601 } }),
        400,
        "may last 3600 s",
    )
    .await;
    let expired_runtime = api.create_runtime(json!({ "config": { "idleTimeoutSeconds": 1 } })).await;
    let record_path = host
        .home_directory
        .path()
        .join("data")
        .join(&expired_runtime.get_run_path()[1..])
        .join("record.json");
    wait_until("it has ended unnoticed", || {
        std::fs::read_to_string(&record_path).unwrap().contains("run_ended")
    })
    .await;
    let mut runtime = api.create_runtime(NO_BODY).await;
    api.assert_rejected("POST /runtimes", NO_BODY, 429, "limit of 1 runtimes at once").await;
    api.assert_rejected(
        &format!("POST {}/pages", runtime.path),
        json!({ "url": serve_webmcp_shop(&site) }),
        403,
        "guard",
    )
    .await;
    let owner_runtime = owner_api.create_runtime(NO_BODY).await;
    owner_api.assert_rejected("POST /runtimes", NO_BODY, 503, "runtimes_full").await;
    for request in [
        format!("GET {}", owner_runtime.path),
        format!("POST {}/stop", owner_runtime.path),
        format!("GET {}/events", owner_runtime.get_run_path()),
    ] {
        api.assert_rejected(&request, NO_BODY, 404, "no_such").await;
    }
    assert_eq!(extract_column(&api.get("/runtimes").await, "id").len(), 2);

    runtime.stop().await;
    runtime.start().await;
    api.assert_rejected(&format!("POST {}/start", expired_runtime.path), NO_BODY, 429, "limit of 3 calls")
        .await;
    let client = McpClient::connect_with_token(
        &api.token,
        &format!("{}/mcp", host.origin),
        ProtocolGeneration::Modern,
    )
    .await;
    client
        .call_tool("runtime_stop", json!({ "runtimeId": expired_runtime.response["id"] }))
        .await
        .assert_text_contains("was not running");
    owner
        .post("/dashboard/people/limits", &[("account", guest.get_account_id()), ("disabled", "yes")])
        .await
        .get_redirect_location();
    assert_eq!(fetch_endpoint_statuses(&runtime).await, [404; 3]);
    owner_api.create_runtime(NO_BODY).await;
    owner
        .post(
            "/dashboard/people/delete",
            &[("account", guest.get_account_id()), ("email", "guest@example.com")],
        )
        .await
        .get_redirect_location();
    assert!(!record_path.exists());
    host.stop().await;
}
