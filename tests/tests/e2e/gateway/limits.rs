//! Tests per-account limits on call count, concurrency and duration.

use futures::future::join_all;
use porthole_tests::{
    fixtures::mock_site::{MockSite, get_unreachable_url},
    harness::{
        dashboard_client::DashboardClient,
        hosts::{EnvSettings, Host, HostKind},
        mcp_client::{McpClient, ProtocolGeneration, create_http_client},
    },
    wait_until,
};
use serde_json::json;

crate::scenarios!(
    own(IN_PROCESS_AND_BOTH_HOSTS): [
        parallel_calls_cannot_exceed_quota,
        concurrency_limit_is_enforced_and_cancellation_releases_lease,
    ],
    own(IN_PROCESS): [failed_calls_are_not_counted],
    own(BINARY): [call_duration_is_capped_by_account_limit, one_account_cannot_starve_another_in_job_queue],
);

const SHARE_HOSTS_SETTING: (&str, &str) = ("PORTHOLE_SHARE_HOSTS", "true");

struct GuestAccount {
    dashboard_client: DashboardClient,
    api_key: String,
    mcp_client: McpClient,
}

impl GuestAccount {
    async fn create_by_invitation(host: &Host, owner: &DashboardClient, email: &str) -> Self {
        let dashboard_client = owner.invite_user(email).await;
        let api_key = dashboard_client.create_api_key().await;
        Self {
            mcp_client: McpClient::connect_with_token(
                &api_key,
                &host.get_connector_url(),
                ProtocolGeneration::Modern,
            )
            .await,
            dashboard_client,
            api_key,
        }
    }

    /// Starts a `read_page` call for `url`. Dropping the returned response cancels the call.
    async fn start_streaming_call(&self, url: &str) -> reqwest::Response {
        let request = create_http_client()
            .post(format!("{}/mcp", self.dashboard_client.origin))
            .bearer_auth(&self.api_key)
            .header("accept", "text/event-stream");
        request.json(&crate::hosts::transport::build_read_message(url)).send().await.unwrap()
    }
}

async fn start_host_with_guest(
    kind: HostKind,
    settings: EnvSettings<'_>,
) -> (Host, DashboardClient, GuestAccount, MockSite) {
    let host = Host::start_gateway(kind, &[settings, &[SHARE_HOSTS_SETTING]].concat()).await;
    let owner = host.claim_owner_account().await;
    let guest = GuestAccount::create_by_invitation(&host, &owner, "guest@example.com").await;
    (host, owner, guest, MockSite::start())
}

async fn parallel_calls_cannot_exceed_quota(kind: HostKind) {
    let settings = [
        ("PORTHOLE_ACCOUNT_CALLS", "10"),
        ("PORTHOLE_ACCOUNT_PERIOD", "month"),
        ("PORTHOLE_ACCOUNT_AT_ONCE", "50"),
    ];
    let (host, _, guest, site) = start_host_with_guest(kind, &settings).await;
    let url = site.serve_page("/", "Counted");
    let replies = join_all((0..50).map(|_| guest.mcp_client.read_page(&url))).await;
    assert_eq!(
        (replies.iter().filter(|reply| !reply.is_error).count(), site.get_request_count("/")),
        (10, 10)
    );
    for error_reply in
        replies.iter().filter(|reply| reply.is_error).chain([&guest.mcp_client.read_page(&url).await])
    {
        error_reply.assert_error("limit of 10 calls a month").assert_error("-01 00:00 UTC");
    }
    host.connect_mcp_client().await.read_page(&url).await.assert_body_eq("Counted");
    host.stop().await;
}

async fn failed_calls_are_not_counted(kind: HostKind) {
    let (host, _, guest, site) = start_host_with_guest(kind, &[("PORTHOLE_ACCOUNT_CALLS", "1")]).await;
    for _ in 0..3 {
        guest.mcp_client.read_page(&get_unreachable_url()).await.assert_error("refused the connection");
    }
    guest
        .dashboard_client
        .post("/dashboard/try/read_page", &[("url", &site.serve_page("/", "From the form"))])
        .await
        .assert_contains(200, "From the form");
    guest.mcp_client.read_page(&site.build_url("/")).await.assert_error("limit of 1 calls a day");
    guest
        .dashboard_client
        .get("/dashboard")
        .await
        .assert_contains(200, "1 of 1")
        .assert_contains(200, "read_page 1");
    host.stop().await;
}

async fn concurrency_limit_is_enforced_and_cancellation_releases_lease(kind: HostKind) {
    let (host, _, guest, site) = start_host_with_guest(kind, &[("PORTHOLE_ACCOUNT_AT_ONCE", "1")]).await;
    let (pending_response, url) =
        (guest.start_streaming_call(&site.build_url("/never")).await, site.serve_page("/", "Free"));
    wait_until("the first call is running", || site.get_pending_count("/never") == 1).await;
    guest.mcp_client.read_page(&url).await.assert_error("limit of 1 calls at once");
    drop(pending_response);
    // These clients disconnect while the gateway is acquiring their quota lease.
    for _ in 0..60 {
        drop(guest.start_streaming_call(&url).await);
    }
    wait_until("it has been cancelled", || site.get_pending_count("/never") == 0).await;
    // Polls for about 10 s, which is much shorter than the TTL of the lease.
    for attempt in 0.. {
        assert!(attempt < 100, "the cancelled call has not released its quota lease");
        if !guest.mcp_client.read_page(&url).await.is_error {
            break;
        }
        tokio::time::sleep(std::time::Duration::from_millis(100)).await;
    }
    for _ in 0..5 {
        guest.mcp_client.read_page(&url).await.assert_body_eq("Free");
    }
    host.stop().await;
}

async fn call_duration_is_capped_by_account_limit(kind: HostKind) {
    let (host, _, guest, site) = start_host_with_guest(kind, &[("PORTHOLE_ACCOUNT_RUN_SECONDS", "2")]).await;
    let url = site.build_url("/never");
    guest
        .mcp_client
        .export_page_with(&url, json!({ "timeout": 2001 }))
        .await
        .assert_error("limit on a run is 2000 ms, and timeout");
    guest
        .mcp_client
        .read_page_with(&url, json!({ "waitForTimeout": 5000 }))
        .await
        .assert_error("limit on a run is 2000 ms, and waitForTimeout");
    assert_eq!(site.get_request_count("/never"), 0);
    guest.mcp_client.read_page(&url).await.assert_error("within 2000 ms");
    host.stop().await;
}

async fn one_account_cannot_starve_another_in_job_queue(kind: HostKind) {
    let host =
        Host::start(kind, &[SHARE_HOSTS_SETTING, ("PORTHOLE_CONCURRENCY", "2"), ("PORTHOLE_QUEUE", "2")])
            .await;
    let (owner, site) = (host.claim_owner_account().await, MockSite::start());
    let flooding_guest = GuestAccount::create_by_invitation(&host, &owner, "guest@example.com").await;
    let (other_guest, hanging_url) = (
        GuestAccount::create_by_invitation(&host, &owner, "other@example.com").await,
        site.build_url("/never"),
    );
    let pending_responses = join_all((0..6).map(|_| flooding_guest.start_streaming_call(&hanging_url))).await;
    wait_until("the flood has begun", || site.get_pending_count("/never") == 1).await;
    other_guest.mcp_client.read_page(&site.serve_page("/", "Served")).await.assert_body_eq("Served");
    assert_eq!(
        site.get_request_count("/never"),
        1,
        "the second account's call must finish while the first account's call is still pending"
    );
    drop(pending_responses);
    host.stop().await;
}
