//! Tests unattended operation of a node: draining, browser recycling, readiness, metrics, logs and the sandbox.

use std::time::Duration;

use porthole_tests::{
    fixtures::mock_site::{MockSite, get_unreachable_url},
    harness::{
        hosts::{self, Host, HostKind, NODE_SECRET, TOKEN},
        mcp_client::{McpClient, ProtocolGeneration, create_http_client},
        process::{self, Process, Signal, list_descendants},
    },
    wait_until,
};
use serde_json::Value;

use crate::runner::ScenarioResult;

crate::scenarios!(
    own(BOTH_HOSTS): [node_drains_jobs_before_shutdown, metrics_count_jobs_and_require_authentication],
    once: [browser_is_recycled_without_failing_calls, trace_id_propagates_from_gateway_to_node],
    skippable: [sandbox_is_enabled_for_non_root_user],
);

async fn fetch_readiness_status(host: &Host) -> u16 {
    create_http_client().get(format!("{}/readyz", host.node_origin)).send().await.unwrap().status().as_u16()
}

async fn fetch_metrics(host: &Host) -> String {
    let secret = if host.kind == HostKind::Binary { TOKEN } else { NODE_SECRET };
    create_http_client()
        .get(format!("{}/metrics", host.node_origin))
        .bearer_auth(secret)
        .send()
        .await
        .unwrap()
        .text()
        .await
        .unwrap()
}

async fn node_drains_jobs_before_shutdown(kind: HostKind) {
    let (mut host, site) = (Host::start(kind, &[]).await, MockSite::start());
    let (client, slow_path) = (host.connect_mcp_client().await, "/after/7000/Finished");
    assert_eq!(fetch_readiness_status(&host).await, 200);
    let stop = async {
        wait_until("the job is running", || site.get_pending_count(slow_path) == 1).await;
        process::send_signal(host.node().id(), Signal::TERM);
        while fetch_readiness_status(&host).await == 200 {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        client.read_page(&site.serve_page("/", "Too late")).await.assert_error("shutting down");
    };
    let url = site.build_url(slow_path);
    tokio::join!(client.read_page(&url), stop).0.assert_body_eq("Finished");
    assert!(host.node_mut().wait_for_exit().await);
}

async fn metrics_count_jobs_and_require_authentication(kind: HostKind) {
    let (host, site) = (Host::start(kind, &[("PORTHOLE_CONCURRENCY", "3")]).await, MockSite::start());
    let client = host.connect_mcp_client().await;
    client.read_page(&site.serve_page("/", "Counted")).await.assert_body_eq("Counted");
    client.export_page(&get_unreachable_url()).await.assert_error("refused");
    let text = fetch_metrics(&host).await;
    for expected_line in [
        r#"porthole_jobs_total{task="read",outcome="ok"} 1"#,
        r#"porthole_jobs_total{task="export",outcome="connection_refused"} 1"#,
        r#"porthole_job_seconds_count{task="read"} 1"#,
        "porthole_reads_running 0",
        "porthole_reads_capacity 3",
    ] {
        assert!(
            text.lines().any(|actual_line| actual_line == expected_line),
            "{expected_line} is not in:\n{text}"
        );
    }
    assert_eq!(
        create_http_client().get(format!("{}/metrics", host.node_origin)).send().await.unwrap().status(),
        401
    );
    host.stop().await;
}

async fn browser_is_recycled_without_failing_calls() {
    for recycle_setting in ["PORTHOLE_RECYCLE_SECONDS", "PORTHOLE_RECYCLE_MB"] {
        let (host, site) =
            (Host::start(HostKind::Binary, &[(recycle_setting, "1")]).await, MockSite::start());
        let (client, initial_processes) =
            (host.connect_mcp_client().await, list_descendants(host.node().id()));
        let (release_sender, release_receiver) = tokio::sync::watch::channel(false);
        let blocking_url = site.add_route("/held", async move || {
            release_receiver.clone().wait_for(|is_released| *is_released).await.map_or("", |_| "Outlasted")
        });
        let read_until_recycled = async {
            while fetch_metrics(&host).await.contains("porthole_browser_launches_total 1\n") {
                client.read_page(&site.serve_page("/", "Served")).await.assert_body_eq("Served");
            }
            release_sender.send_replace(true);
        };
        tokio::join!(client.read_page(&blocking_url), read_until_recycled).0.assert_body_eq("Outlasted");
        for _ in 0..3 {
            client.read_page(&site.build_url("/")).await.assert_body_eq("Served");
        }
        wait_until("the first browser has exited", || !process::is_any_running(&initial_processes)).await;
        host.stop().await;
    }
}

async fn trace_id_propagates_from_gateway_to_node() {
    let (temp_directory, site) = (tempfile::tempdir().unwrap(), MockSite::start());
    let (log_path, log_level_setting) = (temp_directory.path().join("log"), ("PORTHOLE_LOG", "info"));
    let mut command =
        hosts::build_isolated_command(hosts::find_binary(), &temp_directory, &[log_level_setting]);
    let mut node = Process::start(command.arg("node").stderr(std::fs::File::create(&log_path).unwrap()));
    let (mut workerd, origin) = hosts::start_workerd(
        &temp_directory,
        &[("PORTHOLE_NODES", &node.wait_for_output("is serving ").await), log_level_setting],
    )
    .await;
    McpClient::connect_http(&format!("{origin}/mcp"), ProtocolGeneration::Modern)
        .await
        .read_page(&site.serve_page("/hushed", "Traced"))
        .await
        .assert_body_eq("Traced");
    let gateway_entry: Value = format!("{{{}", workerd.wait_for_output("{").await).parse().unwrap();
    let node_log = std::fs::read_to_string(log_path).unwrap();
    let node_entry: Value =
        node_log.lines().find(|line| line.contains("job ended")).unwrap().parse().unwrap();
    assert_eq!(
        (gateway_entry["trace"].as_str().map(str::len), &gateway_entry["tool"]),
        (Some(16), &"read_page".into())
    );
    assert_eq!(
        (&node_entry["span"]["trace"], &node_entry["outcome"]),
        (&gateway_entry["trace"], &"ok".into())
    );
    assert!(!format!("{gateway_entry}{node_log}").contains("hushed"));
}

async fn sandbox_is_enabled_for_non_root_user() -> ScenarioResult {
    const NOBODY_ID: u32 = 65_534;
    let (temp_directory, site) = (tempfile::tempdir().unwrap(), MockSite::start());
    // Copy the binary, because other users may have no access to root's directories.
    let program = temp_directory.path().join("porthole");
    assert!(
        std::process::Command::new("cp").arg(hosts::find_binary()).arg(&program).status().unwrap().success()
    );
    let mut command = hosts::build_isolated_command(
        program,
        &temp_directory,
        &[("HOME", temp_directory.path().to_str().unwrap())],
    );
    if rustix::process::geteuid().is_root() {
        std::os::unix::fs::chown(&temp_directory, Some(NOBODY_ID), Some(NOBODY_ID)).unwrap();
        command.uid(NOBODY_ID).gid(NOBODY_ID);
    }
    let log_path = temp_directory.path().join("log");
    let mut server = Process::start(command.arg("serve").stderr(std::fs::File::create(&log_path).unwrap()));
    let Some(connector_url) = server.try_wait_for_output("is serving ").await else {
        // Some containers forbid the sandbox's namespaces. The node must then fail to start and log the reason.
        assert!(std::fs::read_to_string(log_path).unwrap().contains("sandbox needs"));
        return Err("this machine forbids the namespaces that Chromium's sandbox needs");
    };
    McpClient::connect_http(&connector_url, ProtocolGeneration::Modern)
        .await
        .read_page(&site.serve_page("/", "Sandboxed"))
        .await
        .assert_body_eq("Sandboxed");
    let browser_processes = list_descendants(server.id());
    assert!(browser_processes.iter().all(|process_info| !process_info.command_line.contains("--no-sandbox")));
    let has_seccomp_filter = |pid| {
        std::fs::read_to_string(format!("/proc/{pid}/status"))
            .is_ok_and(|status| status.contains("Seccomp:\t2"))
    };
    assert!(
        !cfg!(target_os = "linux")
            || browser_processes
                .iter()
                .any(|process_info| process_info.is_renderer() && has_seccomp_filter(process_info.id))
    );
    assert!(server.stop_with_signal(Signal::TERM).await);
    Ok(())
}
