//! Tests the operator's commands against a running server: `doctor --url`, `backup` and `restore`.

use std::os::unix::fs::PermissionsExt;

use axum::{Router, extract::Request, response::Response};
use porthole_tests::{
    fixtures::mock_site::{MockSite, PortLease, get_unreachable_url},
    harness::{
        dashboard_client::{DashboardClient, PASSWORD},
        hosts::{self, Host, HostKind, TOKEN},
        mcp_client::create_http_client,
        oauth_client::{OAuthClient, get_connector_status},
        process::Process,
    },
};
use serde_json::Value;

use crate::hosts::command_line::run_porthole;

crate::scenarios!(
    own(BOTH_HOSTS): [
        doctor_checks_remote_deployment,
        backup_restores_identically_on_other_host_kind,
        restore_requires_replace_flag_and_valid_backup,
    ],
    once: [doctor_reports_each_unhealthy_node, second_server_on_one_data_directory_is_refused],
);

async fn doctor_checks_remote_deployment(kind: HostKind) {
    let (host, site) = (Host::start_gateway(kind, &[]).await, MockSite::start());
    let (page_url, connector_url) = (site.serve_page("/", "Checked"), host.get_connector_url());
    let run_doctor = async |url: &str, settings| {
        run_porthole(&["doctor", "--url", url, "--page", &page_url], settings).await
    };
    run_doctor(&connector_url, &[])
        .await
        .assert_text_contains("ok       discovery")
        .assert_text_contains("and read http")
        .assert_text_contains("ok       streaming");
    run_doctor(&connector_url, &[("PORTHOLE_TOKEN", "another")])
        .await
        .assert_error("PORTHOLE_TOKEN is not this server's");
    run_doctor(&connector_url, &[("PORTHOLE_TOKEN", "")]).await.assert_error("PORTHOLE_TOKEN is not set");
    run_doctor(&get_unreachable_url(), &[]).await.assert_error("cannot be reached");
    run_doctor(&page_url, &[]).await.assert_error("FAILED   discovery");

    let (port, origin) = (PortLease::acquire(), host.origin.clone());
    let buffering_proxy = Router::new().fallback(async move |request: Request| {
        let (head, body) = request.into_parts();
        let upstream_request =
            create_http_client().request(head.method, format!("{origin}{}", head.uri)).headers(head.headers);
        let upstream_response = upstream_request
            .body(axum::body::to_bytes(body, usize::MAX).await.unwrap())
            .send()
            .await
            .unwrap();
        let (mut head, body) = Response::from(upstream_response).into_parts();
        head.headers.remove("transfer-encoding");
        (head, axum::body::to_bytes(axum::body::Body::new(body), usize::MAX).await.unwrap())
    });
    let proxy_address = format!("127.0.0.1:{}", port.get_port());
    tokio::select! {
        _ = axum::serve(port.to_tokio_listener(), buffering_proxy) => unreachable!(),
        reply = run_doctor(&proxy_address, &[]) => reply.assert_error("ok       discovery").assert_error("buffers event streams").is_error,
    };
    host.stop().await;
}

async fn doctor_reports_each_unhealthy_node() {
    let (home, site, newer_node) =
        (tempfile::tempdir().unwrap(), MockSite::start(), crate::hosts::account_node::start_mock_node("999"));
    newer_node.serve_response(
        "/jobs",
        porthole_tests::fixtures::mock_site::MockResponse::from_body("")
            .status(409)
            .header(porthole_wire::VERSION_HEADER, "999"),
    );
    let (_healthy_node, healthy_url) = hosts::start_node(&home, &[]).await;
    let (_wrong_secret_node, wrong_secret_url) =
        hosts::start_node(&home, &[("PORTHOLE_NODE_SECRET", "another")]).await;
    let nodes =
        [healthy_url.clone(), wrong_secret_url.clone(), newer_node.build_url(""), get_unreachable_url()]
            .join(",");
    let (_workerd, origin) = hosts::start_workerd(&home, &[("PORTHOLE_NODES", &nodes)]).await;
    let remote_reply =
        run_porthole(&["doctor", "--url", &origin, "--page", &site.serve_page("/", "Checked")], &[]).await;
    for reply in [remote_reply, run_porthole(&["doctor"], &[("PORTHOLE_NODES", &nodes)]).await] {
        reply.assert_error(&format!("ok       node {healthy_url}/"));
        reply.assert_error(&format!(
            "FAILED   node {wrong_secret_url}/: the browser node refused this gateway"
        ));
        reply.assert_error(&format!("warning  node {}: runs another version", newer_node.build_url("/")));
        reply.assert_error(&format!("FAILED   node {}: cannot be reached", get_unreachable_url()));
    }
}

async fn backup_restores_identically_on_other_host_kind(kind: HostKind) {
    let other_kind = if kind == HostKind::Binary { HostKind::Worker } else { HostKind::Binary };
    let (source_host, target_host) =
        tokio::join!(Host::start_gateway(kind, &[]), Host::start_gateway(other_kind, &[]));
    let (guest, app) = (
        source_host.claim_owner_account().await.invite_user("guest@example.com").await,
        OAuthClient::register(&source_host.origin).await,
    );
    let (key, tokens) = (guest.create_api_key().await, app.obtain_tokens(&guest).await);
    let [source_backup_path, target_backup_path] =
        ["first", "second"].map(|name| source_host.home_directory.path().join(name).display().to_string());
    run_porthole(&["backup", &source_backup_path, "--url", &source_host.origin], &[])
        .await
        .assert_text_contains("Backed up 3 databases");
    assert_eq!(std::fs::metadata(&source_backup_path).unwrap().permissions().mode() & 0o777, 0o600);
    run_porthole(&["restore", &source_backup_path], &[("PORTHOLE_PUBLIC_URL", &target_host.origin)])
        .await
        .assert_text_contains("Restored 3 databases");
    run_porthole(&["backup", &target_backup_path, "--url", &target_host.origin], &[])
        .await
        .assert_text_contains("Backed up");
    assert_eq!(
        std::fs::read_to_string(source_backup_path).unwrap(),
        std::fs::read_to_string(target_backup_path).unwrap()
    );

    let app = OAuthClient { origin: target_host.origin.clone(), ..app };
    assert_eq!(
        [
            get_connector_status(&target_host.origin, &key).await,
            app.get_connector_status(&app.refresh_tokens(&tokens).await).await
        ],
        [200; 2]
    );
    DashboardClient::new_anonymous(&target_host.origin)
        .sign_in("guest@example.com", PASSWORD)
        .await
        .get_redirect_location();
    tokio::join!(source_host.stop(), target_host.stop());
}

async fn restore_requires_replace_flag_and_valid_backup(kind: HostKind) {
    let host = Host::start_gateway(kind, &[]).await;
    let (owner, backup_path) =
        (host.claim_owner_account().await, host.home_directory.path().join("backup").display().to_string());
    let (backed_up_key, settings) = (owner.create_api_key().await, [("PORTHOLE_PUBLIC_URL", &*host.origin)]);
    let wrong_key_settings = [settings[0], ("PORTHOLE_MASTER_KEY", "another-master-key-for-tests-only")];
    run_porthole(&["backup", &backup_path], &wrong_key_settings)
        .await
        .assert_error("PORTHOLE_MASTER_KEY is not this server's");
    let token_request =
        create_http_client().get(format!("{}/admin/store/directory", host.origin)).bearer_auth(TOKEN);
    assert_eq!(token_request.send().await.unwrap().status(), 401);
    run_porthole(&["backup", &backup_path], &settings).await.assert_text_contains("Backed up");
    let post_backup_key = owner.invite_user("later@example.com").await.create_api_key().await;
    let get_key_statuses = async || {
        [
            get_connector_status(&host.origin, &backed_up_key).await,
            get_connector_status(&host.origin, &post_backup_key).await,
        ]
    };

    run_porthole(&["restore", &backup_path], &settings).await.assert_error("pass --replace");
    let unclaimed_host = Host::start_gateway(kind, &[]).await;
    porthole_tests::harness::rest_client::RestClient::from_host(&unclaimed_host)
        .send_expecting_ok("POST /scopes", serde_json::json!({ "slug": "a", "apps": "a.example" }))
        .await;
    run_porthole(&["restore", &backup_path, "--url", &unclaimed_host.origin], &settings)
        .await
        .assert_error("pass --replace");
    let backup_text = std::fs::read_to_string(&backup_path).unwrap();
    let build_modified_backup = |modify: fn(&mut Value)| {
        let mut backup: Value = backup_text.parse().unwrap();
        modify(&mut backup["porthole_databases"]["account-owner"]);
        backup.to_string()
    };
    for (text, expected_error) in [
        (backup_text[..backup_text.len() / 2].to_owned(), "not a complete backup: EOF while parsing"),
        (build_modified_backup(|dump| dump["format"] = 999.into()), "from a newer Porthole"),
    ] {
        std::fs::write(&backup_path, text).unwrap();
        run_porthole(&["restore", "--replace", &backup_path], &settings)
            .await
            .assert_error(expected_error)
            .assert_error("Nothing was changed");
    }
    assert_eq!(get_key_statuses().await, [200; 2]);
    std::fs::write(
        &backup_path,
        build_modified_backup(|dump| dump["tables"]["keys"][0] = serde_json::json!(["short"])),
    )
    .unwrap();
    run_porthole(&["restore", "--replace", &backup_path], &settings)
        .await
        .assert_error("account-owner was not restored");
    owner.get("/dashboard").await.assert_contains(200, "Laptop");
    std::fs::write(&backup_path, format!("\u{feff}{backup_text}\r\n")).unwrap();
    run_porthole(&["restore", "--replace", &backup_path], &settings).await.assert_text_contains("Restored");
    assert_eq!(get_key_statuses().await, [200, 401]);
    host.stop().await;
}

async fn second_server_on_one_data_directory_is_refused() {
    let host = Host::start(HostKind::Binary, &[]).await;
    let remote_node = get_unreachable_url();
    let (log_path, fleet_settings) =
        (host.home_directory.path().join("stderr"), [("PORTHOLE_NODES", &*remote_node)]);
    for settings in [&[][..], &fleet_settings] {
        let mut command = hosts::build_isolated_command(hosts::find_binary(), &host.home_directory, settings);
        let mut server =
            Process::start(command.arg("serve").stderr(std::fs::File::create(&log_path).unwrap()));
        assert_eq!(server.try_wait_for_output("is serving ").await, None);
        assert!(!server.wait_for_exit().await);
        assert!(std::fs::read_to_string(&log_path).unwrap().contains("another `porthole serve` is using"));
    }

    // Killing the server releases the data directory lock. Servers without an embedded node share the lock.
    let host = host.kill_and_restart(&fleet_settings).await;
    Process::start(
        hosts::build_isolated_command(hosts::find_binary(), &host.home_directory, &fleet_settings)
            .arg("serve"),
    )
    .wait_for_output("is serving ")
    .await;
    host.stop().await;
}
