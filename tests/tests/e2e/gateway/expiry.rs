//! Tests expiry and other time-dependent behaviour. The gateway runs in the test process, on real SQLite files, with a
//! fake clock.

use std::sync::Arc;

use porthole_tests::harness::{
    dashboard_client::{DashboardClient, PASSWORD},
    hosts::MASTER_KEY,
    in_process::FakeHost,
    mcp_client::{McpClient, ProtocolGeneration},
    oauth_client::{OAuthClient, get_connector_status},
};
use serde_json::json;

crate::scenarios!(
    once: [
        #[quick] cached_credential_skips_store_and_revocation_applies_within_30_s,
        #[quick] tokens_codes_and_links_expire,
        #[quick] refresh_token_reuse_after_grace_period_revokes_grant,
        #[quick] master_key_can_be_rotated,
        #[quick] quota_period_resets_and_orphaned_lease_expires,
    ],
);

const SECONDS_PER_MINUTE: i64 = 60;
const SECONDS_PER_DAY: i64 = 86_400;

async fn start_gateway_with_owner(
    settings: &[(&str, &str)],
) -> (Arc<FakeHost>, DashboardClient, OAuthClient) {
    let fake_host = FakeHost::new();
    let (origin, claim_link) = fake_host.start_gateway(settings).await;
    (
        fake_host,
        DashboardClient::from_join_link(&claim_link.unwrap(), "owner@example.com").await,
        OAuthClient::register(&origin).await,
    )
}

/// Omits `resource`, because these gateways share one public URL that differs from their listen addresses and is never
/// contacted.
async fn get_authorization_code(app: &OAuthClient, dashboard_client: &DashboardClient) -> String {
    app.request_authorization_code(dashboard_client, &[("resource", "")]).await
}

async fn invite_user(owner: &DashboardClient, email: &str) -> DashboardClient {
    DashboardClient::from_join_link(
        &owner.create_invitation().await.replace("http://gateway.example", &owner.origin),
        email,
    )
    .await
}

async fn cached_credential_skips_store_and_revocation_applies_within_30_s() {
    let (fake_host, owner, app) = start_gateway_with_owner(&[]).await;
    let (key, tokens) = (
        owner.create_api_key().await,
        app.redeem_code(&get_authorization_code(&app, &owner).await, &[]).await,
    );
    let second_gateway_app = OAuthClient { origin: fake_host.start_gateway(&[]).await.0, ..app.clone() };
    let get_statuses = async || {
        [
            get_connector_status(&second_gateway_app.origin, &key).await,
            second_gateway_app.get_connector_status(&tokens).await,
        ]
    };
    assert_eq!(get_statuses().await, [200; 2]);
    let dashboard = owner.get("/dashboard").await;
    owner.post("/dashboard/keys/revoke", &[("id", &dashboard.extract_hidden_field("API keys", "id"))]).await;
    owner
        .post("/dashboard/apps/revoke", &[("id", &dashboard.extract_hidden_field("Connected apps", "id"))])
        .await;
    let initial_transaction_count = fake_host.transaction_count();
    fake_host.advance_clock(29);
    assert_eq!((get_statuses().await, fake_host.transaction_count()), ([200; 2], initial_transaction_count));
    fake_host.advance_clock(1);
    assert_eq!(get_statuses().await, [401; 2]);
}

async fn tokens_codes_and_links_expire() {
    let (fake_host, mut owner, app) = start_gateway_with_owner(&[]).await;
    let (tokens, unused_code) = (
        app.redeem_code(&get_authorization_code(&app, &owner).await, &[]).await,
        get_authorization_code(&app, &owner).await,
    );
    let invitation = owner.create_invitation().await.replace("http://gateway.example", "");
    for _ in 0..11 {
        owner.post("/sign-in", &[("email", "owner@example.com")]).await;
    }
    owner.sign_in("owner@example.com", PASSWORD).await.assert_contains(429, "Try again in 15 min");
    fake_host.advance_clock(30 * SECONDS_PER_MINUTE - 10);
    assert_eq!(
        (app.get_connector_status(&tokens).await, &app.redeem_code(&unused_code, &[]).await["error"]),
        (200, &json!("invalid_grant"))
    );
    owner.sign_in("owner@example.com", PASSWORD).await.get_redirect_location();
    fake_host.advance_clock(11);
    assert_eq!(
        app.get_connector_status(&tokens).await,
        401,
        "an expired token must be rejected even if it was cached 11 s ago"
    );
    fake_host.advance_clock(15 * SECONDS_PER_DAY);
    assert_eq!([owner.get("/dashboard").await.status, owner.get(&invitation).await.status], [303, 403]);
    let refreshed_tokens = app.refresh_tokens(&tokens).await;
    assert_eq!(app.get_connector_status(&refreshed_tokens).await, 200);
    fake_host.advance_clock(91 * SECONDS_PER_DAY);
    assert_eq!(app.refresh_tokens(&refreshed_tokens).await["error"], "invalid_grant");
}

async fn refresh_token_reuse_after_grace_period_revokes_grant() {
    let (fake_host, owner, app) = start_gateway_with_owner(&[]).await;
    let original_tokens = app.redeem_code(&get_authorization_code(&app, &owner).await, &[]).await;
    let rotated_tokens = app.refresh_tokens(&original_tokens).await;
    fake_host.advance_clock(2 * SECONDS_PER_MINUTE + 30);
    assert_eq!(
        [
            app.get_connector_status(&app.refresh_tokens(&original_tokens).await).await,
            app.get_connector_status(&rotated_tokens).await
        ],
        [200; 2]
    );
    fake_host.advance_clock(SECONDS_PER_MINUTE);
    assert_eq!(app.refresh_tokens(&original_tokens).await["error"], "invalid_grant");
    assert_eq!(
        (
            app.get_connector_status(&rotated_tokens).await,
            &app.refresh_tokens(&rotated_tokens).await["error"]
        ),
        (401, &json!("invalid_grant"))
    );
}

async fn master_key_can_be_rotated() {
    let (fake_host, owner, app) = start_gateway_with_owner(&[]).await;
    let (key, old_tokens) = (
        owner.create_api_key().await,
        app.redeem_code(&get_authorization_code(&app, &owner).await, &[]).await,
    );
    let next_key = "the-next-master-key-for-tests-only";
    let start_gateway_with_keys = async |keys: &str| OAuthClient {
        origin: fake_host.start_gateway(&[("PORTHOLE_MASTER_KEY", keys)]).await.0,
        ..app.clone()
    };
    let (both_keys_app, new_key_app) = (
        start_gateway_with_keys(&format!("{next_key}, {MASTER_KEY}")).await,
        start_gateway_with_keys(next_key).await,
    );
    let new_tokens = both_keys_app.refresh_tokens(&old_tokens).await;
    assert_eq!(
        [
            both_keys_app.get_connector_status(&old_tokens).await,
            new_key_app.get_connector_status(&old_tokens).await,
            new_key_app.get_connector_status(&new_tokens).await
        ],
        [200, 401, 200]
    );
    assert_eq!(
        [
            new_key_app.get_connector_status(&new_key_app.refresh_tokens(&new_tokens).await).await,
            get_connector_status(&new_key_app.origin, &key).await
        ],
        [200; 2]
    );
}

async fn quota_period_resets_and_orphaned_lease_expires() {
    let (fake_host, owner, _) =
        start_gateway_with_owner(&[("PORTHOLE_ACCOUNT_CALLS", "1"), ("PORTHOLE_ACCOUNT_PERIOD", "month")])
            .await;
    let (key, url) = (
        invite_user(&owner, "guest@example.com").await.create_api_key().await,
        format!("{}/mcp", owner.origin),
    );
    let client = McpClient::connect_with_token(&key, &url, ProtocolGeneration::Modern).await;
    let call_map = async || client.map_site("site.example", json!({ "sitemap": "only" })).await;
    let request = porthole_tests::harness::mcp_client::create_http_client()
        .post(&url)
        .bearer_auth(&key)
        .header("accept", "text/event-stream");
    let mut orphaned_response =
        request.json(&crate::hosts::transport::build_read_message("site.example")).send().await.unwrap();
    orphaned_response.chunk().await.unwrap();
    call_map().await.assert_error("counting any that are running");
    fake_host.advance_clock(131);
    call_map().await.assert_text_contains("No URLs found");
    call_map().await.assert_error("It resets at 2027-02-01 00:00 UTC");
    fake_host.advance_clock(60 * SECONDS_PER_MINUTE);
    call_map().await.assert_text_contains("No URLs found");
    call_map().await.assert_error("It resets at 2027-03-01 00:00 UTC");
}
