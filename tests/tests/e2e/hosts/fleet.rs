//! Tests the Worker in front of up to three nodes, under injected faults and overload.

use std::{
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    time::Duration,
};

use axum::extract::RawQuery;
use futures::future::join_all;
use porthole_tests::{
    find_free_port,
    fixtures::mock_site::{MockResponse, MockSite},
    harness::{
        hosts::{self, EnvSettings},
        mcp_client::{McpClient, ProtocolGeneration},
        process::{self, Process, ProcessInfo, Signal, list_descendants},
    },
    wait_until,
};
use serde_json::json;
use tempfile::TempDir;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    task::JoinSet,
    time::sleep,
};
use tokio_util::task::AbortOnDropHandle;

crate::scenarios!(
    once: [
        #[slow] reads_survive_node_faults_while_capacity_remains,
        truncated_node_response_is_retried,
        overload_is_rejected_and_fleet_recovers,
        map_works_without_reachable_nodes,
    ],
);

struct Fleet {
    home: TempDir,
    /// Each node's process and listen address.
    nodes: Vec<(Process, String)>,
}

impl Fleet {
    async fn start(node_count: usize, settings: EnvSettings<'_>) -> Self {
        let mut fleet = Self { home: TempDir::new().unwrap(), nodes: Vec::new() };
        for _ in 0..node_count {
            let address = format!("127.0.0.1:{}", find_free_port());
            let (node, _) =
                hosts::start_node(&fleet.home, &[settings, &[("PORTHOLE_LISTEN", &address)]].concat()).await;
            fleet.nodes.push((node, address));
        }
        fleet
    }

    async fn restart(&mut self, index: usize, signal: Signal) {
        let (node, address) = &mut self.nodes[index];
        node.stop_with_signal(signal).await;
        *node = hosts::start_node(&self.home, &[("PORTHOLE_LISTEN", address)]).await.0;
    }

    fn format_node_list(&self) -> String {
        self.nodes.iter().map(|(_, address)| &**address).collect::<Vec<_>>().join(",")
    }

    async fn start_gateway(&self, nodes: &str) -> (Process, McpClient) {
        let (workerd, origin) =
            hosts::start_workerd(&self.home, &[("PORTHOLE_NODES", nodes), ("PORTHOLE_REGION", "near")]).await;
        (
            workerd,
            McpClient::connect_http(&format!("{origin}/mcp/connector"), ProtocolGeneration::Modern).await,
        )
    }
}

/// Serves a page that displays the call id from its query string after 300 ms. Returns its URL.
fn serve_call_id_page(site: &MockSite) -> String {
    site.add_route("/", async |RawQuery(call_id): RawQuery| {
        let call_id = call_id.unwrap_or_default();
        MockResponse::from_html(format!("<p id=p></p><script>fetch('/after/300/call-{call_id}').then(r => r.text()).then(text => p.append(text))</script>"))
    })
}

async fn reads_survive_node_faults_while_capacity_remains() {
    let (mut fleet, site) = (Fleet::start(3, &[]).await, MockSite::start());
    let (_workerd, client) = fleet.start_gateway(&fleet.format_node_list()).await;
    // `current_call_ids` holds the id of each concurrent caller's in-flight call.
    let (url, call_count, current_call_ids) =
        (serve_call_id_page(&site), AtomicUsize::new(0), [const { AtomicUsize::new(0) }; 4]);
    let read_loops = join_all(current_call_ids.iter().map(async |current_call_id| {
        loop {
            let call_id = call_count.fetch_add(1, Relaxed);
            current_call_id.store(call_id, Relaxed);
            client.read_page(&format!("{url}?{call_id}")).await.assert_body_eq(&format!("call-{call_id}"));
        }
    }));
    // Waits until every in-flight read, and several later ones, have completed.
    let wait_for_new_reads = async || {
        let started_count = call_count.load(Relaxed);
        wait_until("reads go on", || {
            current_call_ids.iter().all(|call_id| call_id.load(Relaxed) > started_count + 2)
        })
        .await;
    };
    let inject_faults = async {
        let signal_descendants = |node: &Process, signal_descendants, is_target: fn(&ProcessInfo) -> bool| {
            list_descendants(node.id())
                .into_iter()
                .filter(is_target)
                .for_each(|process_info| process::send_signal(process_info.id, signal_descendants));
        };
        wait_for_new_reads().await;
        signal_descendants(&fleet.nodes[0].0, Signal::KILL, ProcessInfo::is_renderer);
        wait_for_new_reads().await;
        signal_descendants(&fleet.nodes[1].0, Signal::KILL, |process_info| {
            !process_info.command_line.contains("--type=")
        });
        wait_for_new_reads().await;
        fleet.restart(2, Signal::KILL).await;
        wait_for_new_reads().await;
        process::send_signal(fleet.nodes[0].0.id(), Signal::STOP);
        sleep(Duration::from_secs(6)).await;
        wait_for_new_reads().await;
        process::send_signal(fleet.nodes[0].0.id(), Signal::CONT);
        for index in 0..3 {
            fleet.restart(index, Signal::TERM).await;
            wait_for_new_reads().await;
        }
    };
    tokio::select! { _ = read_loops => {}, () = inject_faults => {} }
}

/// Proxies connections to `node_address`, and closes each one in the middle of the `done` event.
async fn run_truncating_proxy(listener: TcpListener, node_address: String) {
    let mut connections = JoinSet::new();
    loop {
        let (mut gateway_stream, _) = listener.accept().await.unwrap();
        let mut node_stream = TcpStream::connect(&node_address).await.unwrap();
        connections.spawn(async move {
            let ((mut from_gateway, mut to_gateway), (mut from_node, mut to_node)) =
                (gateway_stream.split(), node_stream.split());
            let forward_response = async {
                let mut chunk = vec![0; 1 << 16];
                while let Ok(length @ 1..) = from_node.read(&mut chunk).await {
                    let result_offset = chunk[..length].windows(6).position(|bytes| bytes == b"\"done\"");
                    to_gateway.write_all(&chunk[..result_offset.map_or(length, |offset| offset + 20)]).await.unwrap();
                    if result_offset.is_some() {
                        break;
                    }
                }
            };
            tokio::select! { _ = tokio::io::copy(&mut from_gateway, &mut to_node) => {}, () = forward_response => {} }
        });
    }
}

async fn truncated_node_response_is_retried() {
    let (fleet, site) = (Fleet::start(1, &[]).await, MockSite::start());
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let nodes = format!("near={},{}", listener.local_addr().unwrap(), fleet.format_node_list());
    let _proxy_task =
        AbortOnDropHandle::new(tokio::spawn(run_truncating_proxy(listener, fleet.format_node_list())));
    let (_workerd, client) = fleet.start_gateway(&nodes).await;
    client.read_page(&site.serve_page("/", "Whole")).await.assert_body_eq("Whole");
    assert_eq!(site.get_request_count("/"), 2);
}

async fn overload_is_rejected_and_fleet_recovers() {
    let (fleet, site) =
        (Fleet::start(3, &[("PORTHOLE_CONCURRENCY", "1"), ("PORTHOLE_QUEUE", "1")]).await, MockSite::start());
    let (_workerd, client) = fleet.start_gateway(&fleet.format_node_list()).await;
    // The 6 admitted requests are blocked until the other 54 have been rejected.
    let (rejected_count_sender, rejected_count_receiver) = tokio::sync::watch::channel(0);
    let url = site.add_route("/", async move |RawQuery(call_id): RawQuery| {
        rejected_count_receiver.clone().wait_for(|rejected_count| *rejected_count == 54).await.ok();
        call_id.unwrap_or_default()
    });
    let calls = (0..60).map(async |call_id| {
        let reply = client.read_page(&format!("{url}?{call_id}")).await;
        if reply.is_error {
            reply.assert_error("the queue is full");
            rejected_count_sender.send_modify(|rejected_count| *rejected_count += 1);
        } else {
            reply.assert_body_eq(&call_id.to_string());
        }
    });
    join_all(calls).await;
    assert_eq!(site.get_request_count("/"), 6);
    client.read_page(&format!("{url}?after")).await.assert_body_eq("after");
}

async fn map_works_without_reachable_nodes() {
    let (mut fleet, site) = (Fleet::start(1, &[]).await, MockSite::start());
    let (_workerd, client) = fleet
        .start_gateway(&format!(
            "{},{}",
            fleet.format_node_list(),
            porthole_tests::fixtures::mock_site::get_unreachable_url()
        ))
        .await;
    fleet.nodes[0].0.stop_with_signal(Signal::TERM).await;
    let url = site.serve_page("/", "<a href=/about>About</a>");
    client.read_page(&url).await.assert_error("no browser node could be reached");
    client.map_site(&url, json!({})).await.assert_contains_in_order(&["/about"]);
}
