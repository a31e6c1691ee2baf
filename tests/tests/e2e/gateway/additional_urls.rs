//! Tests `read_page` with `additionalUrls`: order, failures, limits and argument forms.

use std::sync::Arc;

use porthole_tests::{
    fixtures::mock_site::{MockResponse, MockSite, get_unreachable_url},
    harness::{
        hosts::{Host, HostKind},
        mcp_client::{CONTENT_END_MARKER, CONTENT_START_MARKER, McpClient, McpReply, ProtocolGeneration},
    },
    wait_until,
};
use serde_json::{Value, json};
use tokio::sync::{Barrier, Semaphore};

use crate::TestContext;

crate::scenarios!(
    shared(IN_PROCESS): [
        ten_pages_are_read_concurrently_and_returned_in_order,
        call_fails_only_if_every_page_fails,
        conflicting_arguments_are_rejected,
        url_list_is_accepted_as_one_string,
        each_page_is_checked_against_the_scope,
    ],
    own(IN_PROCESS): [each_successful_page_counts_against_the_quota, pages_stay_within_the_concurrency_limit],
);

/// Returns each page's section of `reply` as a reply of its own.
pub(crate) fn split_pages(reply: &McpReply, page_count: usize) -> Vec<McpReply> {
    let (mut pages, mut rest) = (Vec::new(), &*reply.text);
    for number in (1..=page_count).rev() {
        let (before, section) = rest
            .rsplit_once(&format!("Page {number} of {page_count}"))
            .unwrap_or_else(|| panic!("no page {number} in {}", reply.text));
        let (status, text) = section.split_once(":\n").unwrap();
        let (text, is_error) = (text.trim_end().to_owned(), status == " failed");
        pages.insert(0, McpReply { text, is_error, block_count: 1, structured_content: Value::Null });
        rest = before;
    }
    assert_eq!(rest, "");
    pages
}

pub(crate) async fn read_pages(client: &McpClient, urls: &[String]) -> Vec<McpReply> {
    let reply = client.read_page_with(&urls[0], json!({ "additionalUrls": urls[1..] })).await;
    let pages = split_pages(&reply, urls.len());
    assert_eq!(reply.is_error, pages.iter().all(|page| page.is_error));
    pages
}

async fn ten_pages_are_read_concurrently_and_returned_in_order(
    TestContext { client, site, .. }: TestContext<'_>,
) {
    let barrier = Arc::new(Barrier::new(10));
    let serve_page = |index: u64| {
        let barrier = Arc::clone(&barrier);
        site.add_route(&format!("/{index}"), async move || {
            barrier.wait().await;
            tokio::time::sleep(std::time::Duration::from_millis(50 - 5 * index)).await;
            MockResponse::from_html(format!("Text {index} {CONTENT_END_MARKER}"))
        })
    };
    let pages = read_pages(client, &(0..10).map(serve_page).collect::<Vec<_>>()).await;
    for (index, page) in pages.iter().enumerate() {
        page.assert_contains_in_order(&[format!("/{index}\n"), format!("Text {index} ")]);
        assert_eq!(
            [CONTENT_START_MARKER, CONTENT_END_MARKER].map(|marker| page.text.matches(marker).count()),
            [1, 1]
        );
    }
}

async fn call_fails_only_if_every_page_fails(TestContext { client, site, .. }: TestContext<'_>) {
    let urls = ["file:///a".to_owned(), get_unreachable_url(), site.serve_page("/", "Served")];
    let pages = read_pages(client, &urls).await;
    pages[0].assert_error("Only http and https");
    pages[1].assert_error("refused the connection");
    pages[2].assert_body_eq("Served");
    assert!(read_pages(client, &urls[..2]).await.iter().all(|page| page.is_error));
}

async fn conflicting_arguments_are_rejected(TestContext { client, site, .. }: TestContext<'_>) {
    let url = site.serve_page("/", "Served");
    let ten_urls: Vec<_> = (0..10).map(|index| format!("{url}?{index}")).collect();
    for (arguments, expected) in [
        (json!({ "additionalUrls": [url], "format": "screenshot" }), "one call for each page"),
        (json!({ "additionalUrls": [url], "offset": 5 }), "apply to one page"),
        (json!({ "additionalUrls": [url], "fingerprint": "5d1c09e2" }), "apply to one page"),
        (json!({ "additionalUrls": ten_urls }), "additionalUrls takes at most 9 items"),
        (json!({ "fingerprint": "5d1c09e2", "format": "screenshot" }), "fingerprint identifies text"),
        (json!({ "fingerprint": "latest" }), "8 hexadecimal digits"),
    ] {
        client.read_page_with(&url, arguments).await.assert_error(expected);
    }
    assert_eq!(site.get_request_count("/"), 0);
    client
        .read_page_with(&url, json!({ "additionalUrls": [""], "offset": 0 }))
        .await
        .assert_body_eq("Served");
}

async fn url_list_is_accepted_as_one_string(TestContext { client, site, .. }: TestContext<'_>) {
    let [first, second, third] = ["/a", "/b,c", "/d"].map(|path| site.serve_page(path, path));
    for list in [
        format!("{second},{third}"),
        format!(" {second}, {third},"),
        format!("{second}\n{third}"),
        json!([second, third]).to_string(),
    ] {
        let reply = client.read_page_with(&first, json!({ "additional_urls": list })).await;
        let pages = split_pages(&reply, 3);
        assert_eq!(pages.iter().map(McpReply::get_body).collect::<Vec<_>>(), ["/a", "/b,c", "/d"]);
    }
}

async fn each_page_is_checked_against_the_scope(TestContext { host, site, .. }: TestContext<'_>) {
    let other_site = MockSite::start();
    let endpoint = format!("{}?core=all&apps={}", host.get_connector_url(), site.get_authority());
    let client = McpClient::connect_http(&endpoint, ProtocolGeneration::Modern).await;
    let urls = [other_site.serve_page("/", "Out"), site.serve_page("/", "In"), other_site.build_url("/?2")];
    let pages = read_pages(&client, &urls).await;
    pages[0].assert_error("scope");
    pages[1].assert_body_eq("In");
    pages[2].assert_error("scope");
    assert_eq!(other_site.get_request_count("/"), 0);
}

async fn each_successful_page_counts_against_the_quota(kind: HostKind) {
    let host =
        Host::start_gateway(kind, &[("PORTHOLE_SHARE_HOSTS", "true"), ("PORTHOLE_ACCOUNT_CALLS", "4")]).await;
    let (guest, site) =
        (host.claim_owner_account().await.invite_user("guest@example.com").await, MockSite::start());
    let [first, second, third] =
        ["/a", "/b", "/c"].map(|path| site.serve_page(path, format!("Text of {path}")));
    let additional_urls = format!("{}, {second}", get_unreachable_url());
    guest
        .post("/dashboard/try/read_page", &[("url", &first), ("additionalUrls", &additional_urls)])
        .await
        .assert_contains(200, "Page 2 of 3 failed")
        .assert_contains(200, "Text of /b");
    let api_key = guest.create_api_key().await;
    let client =
        McpClient::connect_with_token(&api_key, &host.get_connector_url(), ProtocolGeneration::Modern).await;
    let pages = read_pages(&client, &[first.clone(), second, third]).await;
    pages[1].assert_body_eq("Text of /b");
    pages[2].assert_error("/c: This account has reached its limit of 4 calls a day");
    assert_eq!(site.get_request_count("/c"), 0);
    client.read_page(&first).await.assert_error("limit of 4 calls a day");
    host.stop().await;
}

async fn pages_stay_within_the_concurrency_limit(kind: HostKind) {
    let host =
        Host::start_gateway(kind, &[("PORTHOLE_SHARE_HOSTS", "true"), ("PORTHOLE_ACCOUNT_AT_ONCE", "4")])
            .await;
    let (guest, site) =
        (host.claim_owner_account().await.invite_user("guest@example.com").await, MockSite::start());
    let api_key = guest.create_api_key().await;
    let client =
        McpClient::connect_with_token(&api_key, &host.get_connector_url(), ProtocolGeneration::Modern).await;
    let gate = Arc::new(Semaphore::new(0));
    let route_gate = Arc::clone(&gate);
    let url = site.add_route("/gated", async move || route_gate.acquire().await.map_or("Served", |_| ""));
    let urls: Vec<_> = (0..10).map(|index| format!("{url}?{index}")).collect();
    let check_other_calls = async {
        wait_until("the first call has half of the slots", || site.get_pending_count("/gated") == 2).await;
        let fill_slots = async {
            wait_until("the second call has one slot", || site.get_pending_count("/gated") == 3).await;
            client.read_page(&url).await
        };
        let exceed_limit = async {
            wait_until("all slots are in use", || site.get_pending_count("/gated") == 4).await;
            client.read_page(&url).await.assert_error("limit of 4 calls at once");
            assert_eq!(site.get_request_count("/gated"), 4);
            gate.close();
        };
        tokio::join!(read_pages(&client, &urls[..3]), fill_slots, exceed_limit)
    };
    let (pages, (other_pages, last_page, ())) = tokio::join!(read_pages(&client, &urls), check_other_calls);
    for page in pages.iter().chain(&other_pages).chain([&last_page]) {
        page.assert_body_eq("Served");
    }
    host.stop().await;
}
