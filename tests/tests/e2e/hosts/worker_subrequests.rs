//! Tests the Worker's outbound requests. `workerd` has neither Cloudflare's cache nor its proxy, so only the request
//! headers are checked.

use axum::http::HeaderMap;
use porthole_tests::{
    fixtures::mock_site::MockSite,
    harness::hosts::{Host, HostKind},
};
use serde_json::json;

crate::scenarios!(
    once: [subrequests_bypass_cache_and_override_client_ip],
);

async fn subrequests_bypass_cache_and_override_client_ip() {
    let (host, site) = (Host::start_gateway(HostKind::Worker, &[]).await, MockSite::start());
    let (sender, receiver) = tokio::sync::watch::channel(HeaderMap::new());
    site.add_route("/robots.txt", async move |headers: HeaderMap| {
        sender.send_replace(headers);
        "User-agent: *"
    });
    host.connect_mcp_client()
        .await
        .map_site(&site.serve_page("/", "<a href=/next>Next</a>"), json!({}))
        .await
        .assert_text_contains("/next");
    let headers = receiver.borrow().clone();
    // The runtime adds `cache-control: no-cache` to a request whose cache mode is `no-store`.
    let values = ["cache-control", "cf-connecting-ip", "x-real-ip"]
        .map(|name| headers.get(name).map_or("", |value| value.to_str().unwrap()));
    assert_eq!(values, ["no-cache", "2a06:98c0:3600::103", "2a06:98c0:3600::103"]);
    host.stop().await;
}
