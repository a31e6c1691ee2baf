//! Tests a node's job queue, and the cleanup of its processes and temporary files.

use std::time::Duration;

use porthole_tests::{
    fixtures::mock_site::MockSite,
    harness::{
        hosts::{Host, HostKind},
        process::{self, ProcessInfo, Signal, is_any_running, list_descendants},
    },
    wait_until,
};
use serde_json::json;

use crate::node::faults::assert_next_call_succeeds;

crate::scenarios!(
    own(BINARY): [
        full_queue_rejects_job_immediately,
        renderer_crash_fails_only_one_call,
        killed_browser_is_replaced,
        hung_browser_is_replaced,
        undetected_warm_tab_crash_does_not_fail_call,
        pages_of_timed_out_and_cancelled_calls_are_closed,
        shutdown_during_read_removes_temporary_files,
    ],
    own(WORKER): [browser_exits_when_node_is_killed],
    once: [repeated_launches_leak_no_processes],
);

fn list_renderers(host: &Host) -> Vec<ProcessInfo> {
    list_descendants(host.node().id()).into_iter().filter(ProcessInfo::is_renderer).collect()
}

fn is_idle(host: &Host) -> bool {
    let get_cpu_ms =
        || list_descendants(host.node().id()).iter().map(|process_info| process_info.cpu_ms).sum::<u64>();
    let initial_cpu_ms = get_cpu_ms();
    std::thread::sleep(Duration::from_millis(500));
    get_cpu_ms().abs_diff(initial_cpu_ms) < 50
}

fn list_scratch_directories(host: &Host) -> Vec<String> {
    let names = std::fs::read_dir(&host.home_directory)
        .unwrap()
        .map(|entry| entry.unwrap().file_name().into_string().unwrap());
    names.filter(|name| name.starts_with("porthole-browser-")).collect()
}

async fn full_queue_rejects_job_immediately(kind: HostKind) {
    let host = Host::start(kind, &[("PORTHOLE_CONCURRENCY", "1"), ("PORTHOLE_QUEUE", "1")]).await;
    let (client, site) = (host.connect_mcp_client().await, MockSite::start());
    let (release_sender, release_receiver) = tokio::sync::watch::channel(false);
    let url = site.add_route("/", move || async move {
        release_receiver.clone().wait_for(|is_released| *is_released).await.ok();
        "Served"
    });
    // The running read and the queued read block until the third read has been rejected.
    let reads = [(); 3].map(async |()| {
        let reply = client.read_page(&url).await;
        release_sender.send_replace(true);
        reply
    });
    let (rejected_replies, successful_replies): (Vec<_>, Vec<_>) =
        futures::future::join_all(reads).await.into_iter().partition(|reply| reply.is_error);
    assert_eq!((rejected_replies.len(), site.get_request_count("/")), (1, 2));
    rejected_replies[0].assert_error("the queue is full");
    assert!(successful_replies.iter().all(|reply| reply.get_body() == "Served"));
    host.stop().await;
}

/// Sends `signal` to the node's descendant processes that match `is_target` during a read. Asserts that the read fails
/// with `expected_error` and that the next call succeeds.
async fn assert_recovery_after_signal(
    kind: HostKind,
    signal: Signal,
    is_target: fn(&ProcessInfo) -> bool,
    expected_error: &str,
) {
    let (host, site) = (Host::start(kind, &[]).await, MockSite::start());
    let client = host.connect_mcp_client().await;
    let url =
        site.serve_page("/", "Loading…<script>fetch('/after/300/').then(() => fetch('/never'))</script>");
    let kill = async {
        wait_until("the page is open", || site.get_pending_count("/never") == 1).await;
        list_descendants(host.node().id())
            .into_iter()
            .filter(is_target)
            .for_each(|process_info| process::send_signal(process_info.id, signal));
    };
    tokio::join!(client.read_page(&url), kill).0.assert_error(expected_error);
    assert_next_call_succeeds(&client, &site).await;
    host.stop().await;
}

async fn renderer_crash_fails_only_one_call(kind: HostKind) {
    assert_recovery_after_signal(kind, Signal::KILL, ProcessInfo::is_renderer, "crashed the browser tab")
        .await;
}

async fn killed_browser_is_replaced(kind: HostKind) {
    assert_recovery_after_signal(
        kind,
        Signal::KILL,
        |process_info| !process_info.command_line.contains("--type="),
        "browser connection was lost",
    )
    .await;
}

async fn hung_browser_is_replaced(kind: HostKind) {
    assert_recovery_after_signal(kind, Signal::STOP, |_| true, "browser connection was lost").await;
}

async fn undetected_warm_tab_crash_does_not_fail_call(kind: HostKind) {
    let (host, site) = (Host::start(kind, &[]).await, MockSite::start());
    let (client, url) = (host.connect_mcp_client().await, site.serve_page("/", "Served"));
    client.read_page(&url).await.assert_body_eq("Served");
    wait_until("the tabs are warm", || is_idle(&host)).await;
    // The browser does not detect a renderer stopped by `SIGSTOP` as crashed.
    let stopped_renderers = list_renderers(&host);
    let signal = |signal| {
        for process_info in &stopped_renderers {
            process::send_signal(process_info.id, signal);
        }
    };
    signal(Signal::STOP);
    let kill = async {
        tokio::time::sleep(Duration::from_secs(1)).await;
        signal(Signal::KILL);
    };
    tokio::join!(client.read_page(&url), kill).0.assert_body_eq("Served");
    host.stop().await;
}

async fn pages_of_timed_out_and_cancelled_calls_are_closed(kind: HostKind) {
    let (host, site) = (Host::start(kind, &[]).await, MockSite::start());
    let client = host.connect_mcp_client().await;
    let busy_loop_url =
        site.serve_page("/", "<img src=/never><script>setInterval(() => { for (;;); }, 1)</script>");
    client
        .export_page_with(&site.build_url("/never"), json!({ "timeout": 1000 }))
        .await
        .assert_error("timed out");
    client.export_page_with(&busy_loop_url, json!({ "timeout": 2000 })).await;
    let message = crate::hosts::transport::build_read_message(&busy_loop_url);
    let request = porthole_tests::harness::mcp_client::create_http_client()
        .post(host.get_connector_url())
        .bearer_auth(porthole_tests::harness::hosts::TOKEN);
    let cancelled_response =
        request.header("accept", "text/event-stream").json(&message).send().await.unwrap();
    wait_until("the page is open", || site.get_request_count("/") == 2).await;
    drop(cancelled_response);
    wait_until("only the warm pages are left", || {
        list_renderers(&host).len() <= 2 && site.get_pending_count("/never") == 0
    })
    .await;
    wait_until("the browser is idle", || is_idle(&host)).await;
    let (browser_processes, mut host) = (list_descendants(host.node().id()), host);
    assert!(host.node_mut().stop_with_signal(Signal::TERM).await);
    wait_until("the browser has exited", || !is_any_running(&browser_processes)).await;
    assert_eq!(list_scratch_directories(&host), [""; 0]);
}

async fn browser_exits_when_node_is_killed(kind: HostKind) {
    let (mut host, site) = (Host::start(kind, &[]).await, MockSite::start());
    let client = host.connect_mcp_client().await;
    let url = site.serve_page("/", "<script>fetch('/never'); for (;;);</script>");
    let read_task =
        tokio::spawn(async move { client.try_call_tool("read_page", json!({ "url": url })).await });
    wait_until("the page is open", || site.get_request_count("/") == 1).await;
    let (browser_processes, stale_directories) =
        (list_descendants(host.node().id()), list_scratch_directories(&host));
    assert!(browser_processes.iter().any(ProcessInfo::is_renderer));
    host.node_mut().stop_with_signal(Signal::KILL).await;
    wait_until("the browser has exited", || !is_any_running(&browser_processes)).await;
    if kind == HostKind::Worker {
        read_task.await.unwrap().unwrap().assert_error("connection to the browser node was lost");
    }

    // Two new nodes start concurrently with the killed node's `TMPDIR` and delete its stale scratch directories.
    let tmpdir_settings = [("TMPDIR", host.home_directory.path().to_str().unwrap())];
    let (first_host, second_host) =
        tokio::join!(Host::start(kind, &tmpdir_settings), Host::start(kind, &tmpdir_settings));
    assert_eq!(
        list_scratch_directories(&host).iter().filter(|name| !stale_directories.contains(name)).count(),
        2
    );
    assert_eq!(list_scratch_directories(&host).len(), 2);
    for new_host in [first_host, second_host] {
        assert_next_call_succeeds(&new_host.connect_mcp_client().await, &site).await;
        new_host.stop().await;
    }
}

/// Returns the command line of every process whose `TMPDIR` is `temp_directory`, including daemonized processes that
/// have left the node's process tree.
fn list_processes_with_tmpdir(temp_directory: &std::path::Path) -> Vec<String> {
    let tmpdir_entry = format!("TMPDIR={}", temp_directory.display());
    let has_tmpdir_entry = |process_directory: &std::path::PathBuf| {
        std::fs::read(process_directory.join("environ"))
            .is_ok_and(|environment| String::from_utf8_lossy(&environment).contains(&tmpdir_entry))
    };
    let process_directories =
        std::fs::read_dir("/proc").into_iter().flatten().flatten().map(|entry| entry.path());
    process_directories
        .filter(has_tmpdir_entry)
        .filter_map(|process_directory| std::fs::read_to_string(process_directory.join("cmdline")).ok())
        .collect()
}

async fn shutdown_during_read_removes_temporary_files(kind: HostKind) {
    let (scratch_directory, site) = (tempfile::tempdir().unwrap(), MockSite::start());
    let chromium_path = porthole_tests::harness::hosts::find_full_chromium();
    let mut host = Host::start(
        kind,
        &[("TMPDIR", scratch_directory.path().to_str().unwrap()), ("PORTHOLE_CHROME", &chromium_path)],
    )
    .await;
    let (client, slow_path) = (host.connect_mcp_client().await, "/after/2000/Stored");
    let url = site.serve_page("/", format!("<body><script>localStorage.a = 1; fetch('{slow_path}').then(r => r.text()).then(t => document.body.append(t))</script>"));
    let stop = async {
        wait_until("the page is open", || site.get_request_count(slow_path) == 1).await;
        assert_ne!(scratch_directory.path().read_dir().unwrap().count(), 0);
        assert!(host.node_mut().stop_with_signal(Signal::TERM).await);
    };
    tokio::join!(client.read_page(&url), stop).0.assert_body_eq("Stored");
    assert_eq!(scratch_directory.path().read_dir().unwrap().count(), 0);
}

async fn repeated_launches_leak_no_processes() {
    let (temp_directory, site) = (tempfile::tempdir().unwrap(), MockSite::start());
    let url = site.serve_page("/", "Launched");
    // Only full Chromium can start a message bus or a crash handler, so some launches use it.
    let chromium_path = porthole_tests::harness::hosts::find_full_chromium();
    for launch_index in 0..10 {
        let settings = [("PORTHOLE_CHROME", if launch_index % 5 == 0 { &*chromium_path } else { "" })];
        let mut command = porthole_tests::harness::hosts::build_isolated_command(
            porthole_tests::harness::hosts::find_binary(),
            &temp_directory,
            &settings,
        );
        let child = command
            .args(["read", &url])
            .stdout(std::process::Stdio::piped())
            .stderr(std::process::Stdio::null())
            .spawn()
            .unwrap();
        assert!(
            !cfg!(target_os = "linux")
                || launch_index > 0
                || !list_processes_with_tmpdir(temp_directory.path()).is_empty(),
            "positive control failed: no running process with the test's TMPDIR was found"
        );
        assert!(child.wait_with_output().await.unwrap().status.success());
    }
    wait_until("no process is left", || list_processes_with_tmpdir(temp_directory.path()).is_empty()).await;
    assert_eq!(temp_directory.path().read_dir().unwrap().count(), 0);
}
