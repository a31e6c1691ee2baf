//! Tests that a guest's call waits for one storage round trip before its job, and for none after it. `EndCall` is
//! blocked throughout, so a reply that waited for it would time out.

use std::{sync::Arc, time::Duration};

use porthole_tests::{
    harness::{
        dashboard_client::DashboardClient,
        hosts::EnvSettings,
        mcp_client::{McpClient, McpReply, ProtocolGeneration, create_http_client},
        oauth_client::{OAuthClient, get_string_field},
        storage_probe::{JOB_ENTRY, StorageProbe},
    },
    wait_until,
};
use serde_json::json;

crate::scenarios!(
    once: [
        #[quick] call_waits_for_one_command_with_or_without_a_cached_credential,
        #[quick] next_call_is_not_limited_by_a_pending_release,
        #[quick] call_is_retried_while_another_process_releases_its_lease,
        #[quick] invalid_key_reserves_no_quota,
        #[quick] stored_scope_is_read_concurrently_with_the_reservation,
    ],
);

/// The scripted node answers for this URL, and sends no request.
const PAGE_URL: &str = "https://site.example/";
const SERIAL_SETTINGS: EnvSettings<'static> =
    &[("PORTHOLE_ACCOUNT_AT_ONCE", "1"), ("PORTHOLE_ACCOUNT_CALLS", "3")];

async fn start_gateway_with_guest(settings: EnvSettings<'_>) -> (Arc<StorageProbe>, DashboardClient) {
    let probe = StorageProbe::new();
    let claim_link = probe.start_gateway(settings).await.1.unwrap();
    let owner = DashboardClient::from_join_link(&claim_link, "owner@example.com").await;
    probe.block_commands(&["EndCall"]);
    (probe, owner.invite_user("guest@example.com").await)
}

async fn connect_client(origin: &str, path: &str, credential: &str) -> McpClient {
    McpClient::connect_with_token(credential, &format!("{origin}{path}"), ProtocolGeneration::Modern).await
}

/// Returns the reply of `call`, and the log of the time until the reply.
async fn trace_call(probe: &StorageProbe, call: impl Future<Output = McpReply>) -> (McpReply, Vec<String>) {
    probe.take_log();
    // Shorter than the timeout of a storage command.
    let reply = tokio::time::timeout(Duration::from_secs(8), call).await;
    (reply.expect("the reply waits for a blocked command"), probe.take_log())
}

async fn call_waits_for_one_command_with_or_without_a_cached_credential() {
    let (probe, guest) = start_gateway_with_guest(&[]).await;
    let tokens = OAuthClient::register(&guest.origin).await.obtain_tokens(&guest).await;
    for credential in [&guest.create_api_key().await, get_string_field(&tokens, "access_token")] {
        let client = connect_client(&guest.origin, "/mcp/connector", credential).await;
        for (arguments, job_count) in
            [(json!({}), 1), (json!({ "additionalUrls": ["a.example", "b.example"] }), 3)]
        {
            // Expires the cached credential.
            probe.advance_clock(31);
            for expected_command in ["CheckCredentialAndBeginCall", "BeginCall"] {
                let (reply, log) =
                    trace_call(&probe, client.read_page_with(PAGE_URL, arguments.clone())).await;
                reply.assert_text_contains(PAGE_URL);
                assert_eq!(log, [vec![expected_command], vec![JOB_ENTRY; job_count]].concat());
            }
        }
    }
}

async fn next_call_is_not_limited_by_a_pending_release() {
    let (probe, guest) = start_gateway_with_guest(SERIAL_SETTINGS).await;
    let client = connect_client(&guest.origin, "/mcp", &guest.create_api_key().await).await;
    for path in ["", "crash", "", "crash", ""] {
        let (reply, log) = trace_call(&probe, client.read_page(&format!("{PAGE_URL}{path}"))).await;
        assert_eq!(log, ["BeginCall", JOB_ENTRY]);
        assert_eq!(reply.is_error, path == "crash");
    }
    client.read_page(PAGE_URL).await.assert_error("limit of 3 calls a day");
    probe.take_log();
    probe.block_commands(&[]);
    let mut release_count = 0;
    wait_until("all leases are released", || {
        release_count += probe.take_log().len();
        release_count == 5
    })
    .await;
    guest.get("/dashboard").await.assert_contains(200, "3 of 3");
}

async fn call_is_retried_while_another_process_releases_its_lease() {
    // The first call holds the only slot, or the only call of the quota, which its failure refunds.
    for settings in [SERIAL_SETTINGS, &[("PORTHOLE_ACCOUNT_CALLS", "1")]] {
        let (probe, guest) = start_gateway_with_guest(settings).await;
        let (api_key, second_origin) = (guest.create_api_key().await, probe.start_gateway(settings).await.0);
        let second_client = connect_client(&second_origin, "/mcp", &api_key).await;
        let first_client = connect_client(&guest.origin, "/mcp", &api_key).await;
        first_client.read_page(&format!("{PAGE_URL}crash")).await.assert_error("crashed");
        probe.take_log();
        let unblock_release = async {
            wait_until("the first attempt is rejected", || probe.has_logged("BeginCall")).await;
            probe.block_commands(&[]);
        };
        tokio::join!(second_client.read_page(PAGE_URL), unblock_release).0.assert_text_contains(PAGE_URL);
    }
}

async fn invalid_key_reserves_no_quota() {
    let (probe, guest) = start_gateway_with_guest(SERIAL_SETTINGS).await;
    let api_key = guest.create_api_key().await;
    let request =
        create_http_client().post(format!("{}/mcp", guest.origin)).bearer_auth(format!("{api_key}x"));
    let response = request.json(&crate::hosts::transport::build_read_message(PAGE_URL)).send().await.unwrap();
    assert_eq!(response.status(), 401);
    let client = connect_client(&guest.origin, "/mcp", &api_key).await;
    assert_eq!(trace_call(&probe, client.read_page(PAGE_URL)).await.1, ["BeginCall", JOB_ENTRY]);
}

async fn stored_scope_is_read_concurrently_with_the_reservation() {
    let (probe, guest) = start_gateway_with_guest(&[]).await;
    let scope = json!({ "slug": "research", "apps": ["site.example"], "core": "all" });
    guest.create_rest_client().await.send_expecting_ok("POST /scopes", scope).await;
    let client = connect_client(&guest.origin, "/mcp/research", &guest.create_api_key().await).await;
    probe.block_commands(&["ListScopes", "EndCall"]);
    let unblock_scopes = async {
        wait_until("the quota is reserved", || probe.has_logged("BeginCall")).await;
        probe.block_commands(&["EndCall"]);
    };
    let ((reply, log), ()) = tokio::join!(trace_call(&probe, client.read_page(PAGE_URL)), unblock_scopes);
    reply.assert_text_contains(PAGE_URL);
    assert_eq!(log, ["BeginCall", "ListScopes", JOB_ENTRY]);
}
