//! Tests sign-in with real components: the official client, Chromium, the conformance suite and a third-party OIDC
//! provider.

use porthole_tests::{
    find_free_port,
    fixtures::mock_site::MockSite,
    get_repository_path,
    harness::{
        hosts::{self, Host, HostKind},
        oauth_client::{OAuthClient, get_string_field, post_registration},
        process::Process,
    },
};
use serde_json::json;

use crate::interop::clients::assert_command_succeeds;

crate::scenarios!(
    own(WORKER): [official_client_signs_in_calls_tool_and_refreshes_token, openid_provider_authenticates_users],
    own(BINARY): [authorization_conformance_scenarios_pass, dashboard_pages_are_accessible_and_escape_html],
);

async fn run_script(host: &Host, name: &str, arguments: &[&str]) {
    let mut node = hosts::build_isolated_command("node", &host.home_directory, &[]);
    node.env("BROWSER", hosts::find_full_chromium()).arg(get_repository_path("tests/clients").join(name));
    assert_command_succeeds(node.args(arguments)).await;
}

async fn official_client_signs_in_calls_tool_and_refreshes_token(kind: HostKind) {
    let (host, site) = (Host::start_gateway(kind, &[]).await, MockSite::start());
    host.claim_owner_account().await;
    run_script(
        &host,
        "oauth.js",
        &[
            &host.get_connector_url(),
            &site.serve_page("/callback", "Done"),
            &site.serve_page("/", "Signed in and read"),
        ],
    )
    .await;
    host.stop().await;
}

async fn authorization_conformance_scenarios_pass(kind: HostKind) {
    let (host, port) = (Host::start_gateway(kind, &[]).await, find_free_port());
    let build_suite_command = |scenario| {
        let mut command = hosts::build_isolated_command(
            get_repository_path("node_modules/.bin/conformance"),
            &host.home_directory,
            &[],
        );
        command.args(["authorization", "--url", &host.origin, "--scenario", scenario]);
        command
    };
    assert_command_succeeds(&mut build_suite_command("authorization-server-metadata-endpoint")).await;

    let metadata = json!({ "redirect_uris": [format!("http://127.0.0.1:{port}/callback")], "token_endpoint_auth_method": "none" });
    let (_, client) = post_registration(&host.origin, &metadata).await;
    let mut full_suite = hosts::build_isolated_command(
        get_repository_path("node_modules/.bin/conformance"),
        &host.home_directory,
        &[],
    );
    full_suite.args([
        "authorization",
        "--url",
        &host.origin,
        "--client-id",
        get_string_field(&client, "client_id"),
        "--resource",
        &host.get_connector_url(),
        "--port",
        &port,
    ]);
    let mut suite_process = Process::start(&mut full_suite);
    let query = suite_process.wait_for_output("/oauth/authorize?").await;
    let owner = host.claim_owner_account().await;
    owner
        .get(
            owner
                .post(&format!("/oauth/authorize?{query}"), &[("decision", "allow")])
                .await
                .get_redirect_location(),
        )
        .await;
    assert!(suite_process.wait_for_output("Total: ").await.ends_with("3 passed, 0 failed"));
    host.stop().await;
}

async fn openid_provider_authenticates_users(kind: HostKind) {
    let (port, secret) = (find_free_port(), "a+secret:with%signs");
    let issuer = format!("http://localhost:{port}/");
    let settings = [
        ("PORTHOLE_OIDC_ISSUER", &*issuer),
        ("PORTHOLE_OIDC_CLIENT_ID", "porthole"),
        ("PORTHOLE_OIDC_CLIENT_SECRET", secret),
    ];
    let host = Host::start_gateway(kind, &settings).await;
    run_script(&host, "openid.js", &[&port, &host.create_claim_link().await, secret]).await;
    host.stop().await;
}

async fn dashboard_pages_are_accessible_and_escape_html(kind: HostKind) {
    let (host, site) =
        (Host::start_gateway(kind, &[("PORTHOLE_SHARE_HOSTS", "true")]).await, MockSite::start());
    let (xss_payload, redirect_uri) =
        ("\"></pre><img src=x onerror=alert(1)><h1>", site.serve_page("/callback", "Done"));
    let (_, client) = post_registration(
        &host.origin,
        &json!({ "client_name": xss_payload, "redirect_uris": [redirect_uri] }),
    )
    .await;
    let authorize_url = OAuthClient::new(&host.origin, get_string_field(&client, "client_id"), &redirect_uri)
        .build_authorize_url(&[("resource", &host.origin)]);
    let page_url = site.serve_page("/", xss_payload.replace('<', "&lt;"));
    run_script(&host, "pages.js", &[&host.create_claim_link().await, &authorize_url, &page_url, xss_payload])
        .await;
    host.stop().await;
}
