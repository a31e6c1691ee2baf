//! Tests that a write requires approval, and is sent at most once even if the gateway or the node is killed.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use futures::future::join_all;
use porthole_tests::{
    fixtures::{
        mock_site::{MockResponse, MockSite, PortLease},
        model::MockModel,
    },
    harness::{
        hosts::{self, Host, HostKind, TOKEN},
        process::{Process, Signal},
        rest_client::RestClient,
        site_tools::{assert_run_failed, get_run_path},
    },
    wait_until,
};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

crate::scenarios!(
    own(BINARY): [
        write_is_sent_only_after_approval,
        lost_write_response_yields_unknown_outcome,
        killing_the_node_never_sends_a_write_twice,
    ],
    own(BOTH_HOSTS): [killing_the_gateway_never_sends_a_write_twice],
);

const ORDER_TASK: &str = "click button | answer Order 7";
const ALLOW_AUTHORIZE_SETTING: (&str, &str) = ("PORTHOLE_ALLOW_AUTHORIZE", "true");

fn build_order_form(action: &str) -> String {
    format!(
        "<form method=post action={action}><input type=hidden name=item value=kettle><button>Place order</button></form>"
    )
}

/// Starts a run that awaits approval to post an order to `/<name>`.
async fn start_order_awaiting_approval(api: &RestClient, site: &MockSite, name: &str, task: &str) -> Value {
    site.serve_page(&format!("/{name}"), "Order 7 is placed.");
    let run =
        api.execute_run(json!({ "task": task, "targetUrl": site.serve_page(&format!("/form-{name}"), build_order_form(name)) })).await;
    assert_eq!(
        (&run["status"], &run["requirements"][0]["kind"]),
        (&json!("input_required"), &json!("approval")),
        "{run}"
    );
    run
}

#[track_caller]
fn assert_run_outcome(run: &Value, expected_status: &str, expected_effect: &str) {
    assert!(
        run["status"] == expected_status && run["knownEffects"][0]["state"] == expected_effect,
        "expected {expected_status} and {expected_effect}: {run}"
    );
}

async fn write_is_sent_only_after_approval(kind: HostKind) {
    let (model, site) = (MockModel::start(), MockSite::start());
    let host = Host::start_gateway(kind, &model.build_settings(&[ALLOW_AUTHORIZE_SETTING])).await;
    let api = RestClient::from_host(&host);
    let (approved_run, declined_run, cancelled_run) = (
        start_order_awaiting_approval(&api, &site, "a", ORDER_TASK).await,
        start_order_awaiting_approval(&api, &site, "b", ORDER_TASK).await,
        start_order_awaiting_approval(&api, &site, "c", ORDER_TASK).await,
    );
    assert!(
        approved_run["requirements"][0]["held"][0].as_str().unwrap().contains("Place order")
            && site.get_request_count("/a") == 0
    );
    let responses =
        join_all((0..10).map(|_| api.respond_to_requirement(&approved_run, "accept", json!(true)))).await;
    assert_eq!(responses.iter().filter(|(status, _)| *status != 409).count(), 1);
    let finished_run = api.wait_for_run(&approved_run).await;
    assert_run_outcome(&finished_run, "succeeded", "confirmed");
    assert_eq!(finished_run["learnError"]["code"], "not_repeatable");
    assert_run_outcome(
        &api.respond_to_requirement(&declined_run, "accept", json!(false)).await.1,
        "cancelled",
        "unstarted",
    );
    assert_run_outcome(
        &api.connect_mcp_client("/mcp")
            .await
            .call_tool("site_cancel", json!({ "runId": cancelled_run["runId"] }))
            .await
            .structured_content,
        "cancelled",
        "unstarted",
    );
    assert_eq!(api.respond_to_requirement(&cancelled_run, "accept", json!(true)).await.0, 409);

    let in_flight_run = start_order_awaiting_approval(&api, &site, "d", ORDER_TASK).await;
    site.serve_response("/d", MockResponse::from_html("Late").with_delay_ms(60_000));
    api.respond_to_requirement(&in_flight_run, "accept", json!(true)).await;
    wait_until("the order arrives", || site.get_request_count("/d") == 1).await;
    assert_run_outcome(
        &api.send_expecting_ok(&format!("POST {}/cancel", get_run_path(&in_flight_run)), Value::Null).await,
        "outcome_unknown",
        "uncertain",
    );
    assert_eq!(["/a", "/b", "/c", "/d"].map(|path| site.get_request_count(path)), [1, 0, 0, 1]);

    let no_approval_host = Host::start_gateway(kind, &model.build_settings(&[])).await;
    let rejected_run = RestClient::from_host(&no_approval_host)
        .execute_run(json!({ "task": ORDER_TASK, "targetUrl": site.build_url("/form-b") }))
        .await;
    assert_run_failed(&rejected_run, "approval_unavailable");
    assert_eq!(rejected_run["result"]["held"][1], format!("POST {} with item=kettle", site.build_url("/b")));
    assert_eq!(site.get_request_count("/b"), 0);
}

/// The site uses keep-alive connections and closes one when it receives a POST. By default, a browser would then retry
/// the POST.
async fn lost_write_response_yields_unknown_outcome(kind: HostKind) {
    let (model, port, post_count) = (MockModel::start(), PortLease::acquire(), Arc::new(AtomicUsize::new(0)));
    let (listener, shared_post_count) = (port.to_tokio_listener(), Arc::clone(&post_count));
    let _server_task = tokio_util::task::AbortOnDropHandle::new(tokio::spawn(async move {
        while let Ok((mut stream, _)) = listener.accept().await {
            let (shared_post_count, mut request) = (Arc::clone(&shared_post_count), [0; 4096]);
            tokio::spawn(async move {
                while stream.read(&mut request).await.is_ok_and(|byte_count| byte_count > 0)
                    && !request.starts_with(b"POST")
                {
                    let page = build_order_form("/order");
                    stream.write_all(format!("HTTP/1.1 200 OK\r\ncontent-type: text/html\r\ncontent-length: {}\r\n\r\n{page}", page.len()).as_bytes()).await.ok();
                }
                shared_post_count.fetch_add(request.starts_with(b"POST").into(), Relaxed);
            });
        }
    }));
    let host = Host::start_gateway(kind, &model.build_settings(&[ALLOW_AUTHORIZE_SETTING])).await;
    let api = RestClient::from_host(&host);
    let run = api
        .execute_run(json!({ "task": ORDER_TASK, "targetUrl": format!("127.0.0.1:{}", port.get_port()) }))
        .await;
    api.respond_to_requirement(&run, "accept", json!(true)).await;
    assert_run_outcome(&api.wait_for_run(&run).await, "outcome_unknown", "uncertain");
    assert_eq!(post_count.load(Relaxed), 1);
}

async fn start_gateway(
    kind: HostKind,
    home: &TempDir,
    settings: hosts::EnvSettings<'_>,
) -> (Process, RestClient) {
    let (process, origin) = if kind == HostKind::Worker {
        hosts::start_workerd(home, settings).await
    } else {
        let mut process =
            Process::start(hosts::build_isolated_command(hosts::find_binary(), home, settings).arg("serve"));
        let origin = process.wait_for_output("is serving ").await.replace("/mcp/connector", "");
        (process, origin)
    };
    (process, RestClient { origin, token: TOKEN.to_owned() })
}

/// Kills the gateway or the node while four runs are at different stages of a write: awaiting approval, approved but
/// waiting for a concurrency slot, sent without a response, and confirmed. Returns the finished runs, and the request
/// count of each order.
async fn kill_during_writes(kind: HostKind, should_kill_gateway: bool) -> (Vec<Value>, [usize; 4]) {
    let (model, site, homes) =
        (MockModel::start(), MockSite::start(), [TempDir::new().unwrap(), TempDir::new().unwrap()]);
    let (mut node, node_origin) = hosts::start_node(&homes[0], &[]).await;
    let settings = model.build_settings(&[
        ALLOW_AUTHORIZE_SETTING,
        ("PORTHOLE_NODES", &node_origin),
        ("PORTHOLE_MAX_CONCURRENT", "2"),
    ]);
    let (mut gateway, mut api) = start_gateway(kind, &homes[1], &settings).await;
    let mut runs = Vec::new();
    for name in ["waiting", "approved", "sent", "answered"] {
        runs.push(
            start_order_awaiting_approval(&api, &site, name, "click button | later answer Order 7").await,
        );
    }
    site.serve_response("/sent", MockResponse::from_html("Late").with_delay_ms(60_000));
    api.respond_to_requirement(&runs[3], "accept", json!(true)).await;
    api.poll_until(&get_run_path(&runs[3]), |run| run["knownEffects"][0]["state"] == "confirmed").await;
    api.respond_to_requirement(&runs[2], "accept", json!(true)).await;
    wait_until("the order arrives", || site.get_request_count("/sent") == 1).await;
    assert_eq!(api.respond_to_requirement(&runs[1], "accept", json!(true)).await.0, 202);
    if should_kill_gateway {
        gateway.stop_with_signal(Signal::KILL).await;
        (gateway, api) = start_gateway(kind, &homes[1], &settings).await;
    } else {
        node.stop_with_signal(Signal::KILL).await;
    }
    model.resume();
    api.respond_to_requirement(&runs[0], "accept", json!(true)).await;
    let finished_runs = join_all(runs.iter().map(|run| api.wait_for_run(run))).await;
    drop(gateway);
    (finished_runs, ["/waiting", "/approved", "/sent", "/answered"].map(|path| site.get_request_count(path)))
}

async fn killing_the_gateway_never_sends_a_write_twice(kind: HostKind) {
    let (runs, order_counts) = kill_during_writes(kind, true).await;
    assert_eq!(order_counts, [1, 1, 1, 1]);
    for (run, is_outcome_known) in runs.iter().zip([true, true, false, true]) {
        if is_outcome_known {
            assert_run_outcome(run, "succeeded", "confirmed");
        } else {
            assert_run_outcome(run, "outcome_unknown", "uncertain");
        }
    }
}

async fn killing_the_node_never_sends_a_write_twice(kind: HostKind) {
    let (runs, order_counts) = kill_during_writes(kind, false).await;
    assert_eq!(order_counts, [0, 0, 1, 1]);
    // The last run received its response page before the node was killed.
    let expected_outcomes = [
        ("failed", "unstarted"),
        ("failed", "unstarted"),
        ("outcome_unknown", "uncertain"),
        ("succeeded", "confirmed"),
    ];
    runs.iter()
        .zip(expected_outcomes)
        .for_each(|(run, (status, effect))| assert_run_outcome(run, status, effect));
}
