//! Tests that a call with `offset` or `fingerprint` is answered from the capture of an earlier call.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use porthole_tests::{
    fixtures::{
        mock_site::{MockResponse, MockSite},
        pages::concat_numbered,
        pdf::{build_pdf, build_text_stream},
    },
    harness::{
        hosts::{self, Host, HostKind},
        mcp_client::{McpClient, McpReply, ProtocolGeneration},
    },
    wait_until,
};
use serde_json::json;

use crate::{TestContext, gateway::additional_urls::split_pages};

crate::scenarios!(
    shared(BINARY): [
        parts_join_although_the_page_changes_on_each_load,
        fingerprint_selects_an_older_capture,
        offset_at_the_end_of_a_capture_loads_the_page,
        requested_url_is_preferred_to_a_final_url,
        unknown_fingerprint_loads_the_page_and_notes_a_difference,
        other_options_and_longer_waits_load_the_page,
        follow_up_may_use_the_final_url_but_not_another_fragment,
        pdf_and_link_list_are_searched_without_a_request,
        additional_pages_share_the_reply_and_can_be_continued,
    ],
    own(BINARY): [accounts_share_no_capture, follow_up_does_not_wait_for_a_browser],
    once: [follow_up_reaches_the_node_that_took_the_overflow, command_line_reads_additional_urls],
);

const CAPTURE_NOTE: &str = "as it was read";

fn build_text(load_number: usize) -> String {
    concat_numbered(30, |n| format!("Load {load_number}, sentence {n} é. ")).trim_end().to_owned()
}

/// Serves `build_text` of the number of the request, starting from 1.
fn serve_changing_page(site: &MockSite, path: &str) -> String {
    let load_count = Arc::new(AtomicUsize::new(0));
    site.add_route(path, async move || {
        MockResponse::from_html(format!(
            "<title>Log</title><p>{}",
            build_text(load_count.fetch_add(1, Relaxed) + 1)
        ))
    })
}

fn parse_fingerprint(reply: &McpReply) -> &str {
    &reply.assert_text_contains("pass fingerprint=").text.split_once("pass fingerprint=").unwrap().1[..8]
}

/// Returns the text of a partial reply, and the offset of the next part.
fn parse_part(reply: &McpReply) -> (&str, Option<usize>) {
    let (text, footer) = reply.get_body().rsplit_once("\n[").unwrap();
    let next_offset = footer.split_once("pass offset=").and_then(|(_, rest)| rest.split_once('.'));
    (text, next_offset.map(|(digits, _)| digits.parse().unwrap()))
}

async fn read_first_part(client: &McpClient, url: &str) -> McpReply {
    client.read_page_with(url, json!({ "maxChars": 100 })).await
}

async fn read_second_part(client: &McpClient, url: &str) -> McpReply {
    client.read_page_with(url, json!({ "offset": 100 })).await
}

async fn parts_join_although_the_page_changes_on_each_load(
    TestContext { client, site, .. }: TestContext<'_>,
) {
    for tool in ["read_page", "export"] {
        let path = format!("/{tool}");
        let (url, mut joined_text, mut next_offset) =
            (serve_changing_page(site, &path), String::new(), Some(0));
        while let Some(offset) = next_offset {
            let reply =
                client.call_tool(tool, json!({ "url": url, "offset": offset, "maxChars": 200 })).await;
            assert_eq!(reply.get_notes().contains(CAPTURE_NOTE), offset > 0);
            let part = parse_part(&reply);
            joined_text.push_str(part.0);
            next_offset = part.1;
        }
        assert!(joined_text.contains(&build_text(1)), "{joined_text}");
        assert_eq!(site.get_request_count(&path), 1);
        let reply = client.call_tool(tool, json!({ "url": url })).await;
        reply.assert_contains_in_order(&[build_text(2)]).assert_excludes(CAPTURE_NOTE);
        client
            .call_tool(tool, json!({ "url": url, "find": "sentence" }))
            .await
            .assert_text_contains("Load 3,");
    }
}

async fn offset_at_the_end_of_a_capture_loads_the_page(TestContext { client, site, .. }: TestContext<'_>) {
    let url = site.serve_page("/", "First entry.");
    client.read_page(&url).await.assert_body_eq("First entry.");
    site.serve_page("/", "First entry.Second entry.");
    let reply = client.read_page_with(&url, json!({ "offset": 12 })).await;
    reply.assert_text_contains("Second entry.").assert_excludes(CAPTURE_NOTE);
}

async fn requested_url_is_preferred_to_a_final_url(TestContext { client, site, .. }: TestContext<'_>) {
    let url = site.serve_page("/docs", "Text in English");
    client.read_page(&url).await.assert_body_eq("Text in English");
    let german_url =
        site.serve_page("/de", "Text auf Deutsch<script>history.replaceState(null, '', '/docs')</script>");
    client.read_page(&german_url).await.assert_body_eq("Text auf Deutsch");
    client.read_page_with(&url, json!({ "offset": 5 })).await.assert_text_contains("in English");
}

async fn fingerprint_selects_an_older_capture(TestContext { client, site, .. }: TestContext<'_>) {
    let url = serve_changing_page(site, "/");
    let first_reply = read_first_part(client, &url).await;
    let fingerprint = parse_fingerprint(&first_reply);
    read_first_part(client, &url).await;
    read_second_part(client, &url).await.assert_text_contains("Load 2,");
    for mut arguments in [json!({}), json!({ "offset": 100 }), json!({ "find": "sentence" })] {
        arguments["fingerprint"] = format!(" {} ", fingerprint.to_uppercase()).into();
        let reply = client.read_page_with(&url, arguments).await;
        reply
            .assert_note(CAPTURE_NOTE)
            .assert_contains_in_order(&["Title: Log", "Load 1,"])
            .assert_excludes("Load 2,");
    }
    assert_eq!(site.get_request_count("/"), 2);
}

async fn unknown_fingerprint_loads_the_page_and_notes_a_difference(
    TestContext { client, site, .. }: TestContext<'_>,
) {
    let url = serve_changing_page(site, "/");
    for tool in ["read_page", "export"] {
        let arguments = |offset| json!({ "url": url, "offset": offset, "fingerprint": 1_234_567 });
        client
            .call_tool(tool, arguments(100))
            .await
            .assert_note("fingerprint 01234567")
            .assert_note("may not join");
        client
            .call_tool(tool, arguments(9_000))
            .await
            .assert_error("past the end")
            .assert_error("content differs");
    }
    // The same text at another URL has the same fingerprint, but no capture.
    let [first_url, second_url] = ["/a", "/b"].map(|path| site.serve_page(path, build_text(0)));
    let first_reply = read_first_part(client, &first_url).await;
    let arguments = json!({ "offset": 100, "fingerprint": parse_fingerprint(&first_reply) });
    assert_eq!(client.read_page_with(&second_url, arguments).await.list_page_notes(), [""; 0]);
    assert_eq!(site.get_request_count("/b"), 1);
}

async fn other_options_and_longer_waits_load_the_page(TestContext { client, site, .. }: TestContext<'_>) {
    let url = serve_changing_page(site, "/");
    client.read_page_with(&url, json!({ "waitForTimeout": 20 })).await;
    for (mut arguments, is_from_capture) in [
        (json!({}), true),
        (json!({ "waitForTimeout": 20 }), true),
        (json!({ "waitForTimeout": 30 }), false),
        (json!({ "waitForSelector": "p" }), false),
        (json!({ "format": "markdown" }), false),
        (json!({ "selector": "p" }), false),
        (json!({ "includeLinks": true }), false),
        (json!({ "includeCollapsed": false }), false),
        (json!({ "onlyMainContent": true }), false),
        (json!({ "format": "html" }), false),
    ] {
        arguments["offset"] = 10.into();
        let reply = client.read_page_with(&url, arguments.clone()).await;
        assert_eq!(
            reply.assert_text_contains("Load").text.contains(CAPTURE_NOTE),
            is_from_capture,
            "{arguments}"
        );
    }
    client.export_page_with(&url, json!({ "offset": 10 })).await.assert_excludes(CAPTURE_NOTE);
    assert_eq!(site.get_request_count("/"), 10);
}

async fn follow_up_may_use_the_final_url_but_not_another_fragment(
    TestContext { client, site, .. }: TestContext<'_>,
) {
    let html = "<p id=p></p><script>p.append(`Route ${location.hash}. `.repeat(30))</script>";
    let url = site.serve_response("/app", MockResponse::from_html(html).status(404));
    let redirect_url = site.serve_response("/old", MockResponse::redirect_to("/app#one"));
    let first_reply = read_first_part(client, &redirect_url).await;
    let with_fingerprint = json!({ "offset": 100, "fingerprint": parse_fingerprint(&first_reply) });
    for reply in [
        read_second_part(client, &redirect_url).await,
        read_second_part(client, &format!("{url}#one")).await,
        client.read_page_with(&url, with_fingerprint.clone()).await,
    ] {
        reply.assert_note("HTTP 404").assert_note(CAPTURE_NOTE).assert_text_contains("Route #one.");
    }
    assert_eq!(site.get_request_count("/app"), 1);
    read_second_part(client, &url).await.assert_text_contains("Route .");
    let reply = client.read_page_with(&format!("{url}#two"), with_fingerprint).await;
    reply.assert_note("content differs").assert_text_contains("Route #two.");
}

async fn pdf_and_link_list_are_searched_without_a_request(TestContext { client, site, .. }: TestContext<'_>) {
    let pdf = build_pdf((0..50).map(|n| build_text_stream(&format!("Vessel{n} entered the harbour."))));
    let pdf_url = site.serve_response("/pdf", MockResponse::new("application/pdf", pdf));
    let list_url = site.serve_page("/list", concat_numbered(50, |n| format!("<a href=/{n}>Vessel{n}</a> ")));
    for (url, format) in [(pdf_url, "text"), (list_url, "links")] {
        let first_reply = client.read_page_with(&url, json!({ "format": format, "find": "walrus" })).await;
        let arguments =
            json!({ "format": format, "find": "vessel42", "fingerprint": parse_fingerprint(&first_reply) });
        let reply = client.read_page_with(&url, arguments).await;
        reply.assert_note(CAPTURE_NOTE).assert_contains_in_order(&["Vessel42"]).assert_excludes("keeps 0");
    }
    assert_eq!(["/pdf", "/list"].map(|path| site.get_request_count(path)), [1, 1]);
}

async fn additional_pages_share_the_reply_and_can_be_continued(
    TestContext { client, site, .. }: TestContext<'_>,
) {
    let urls = [
        serve_changing_page(site, "/a"),
        site.serve_page("/b", "Ten chars."),
        serve_changing_page(site, "/c"),
    ];
    let reply =
        client.read_page_with(&urls[0], json!({ "additionalUrls": urls[1..], "maxChars": 600 })).await;
    let pages = split_pages(reply.assert_excludes(CAPTURE_NOTE), 3);
    pages[1].assert_body_eq("Ten chars.");
    for index in [0, 2] {
        let (first_part, next_offset) = parse_part(&pages[index]);
        assert_eq!(next_offset, Some(295));
        let arguments = json!({ "offset": next_offset, "fingerprint": parse_fingerprint(&pages[index]) });
        let rest = client.read_page_with(&urls[index], arguments).await;
        assert_eq!([first_part, parse_part(&rest).0].concat(), build_text(1));
    }
    assert_eq!(["/a", "/b", "/c"].map(|path| site.get_request_count(path)), [1; 3]);
    let reply =
        client.read_page_with(&urls[0], json!({ "additionalUrls": urls[1..], "find": "sentence" })).await;
    let pages = split_pages(&reply, 3);
    pages[1].assert_text_contains("No passage in 10 characters");
    pages[2].assert_contains_in_order(&["Load 2, sentence 1 ", "matching passages"]);
    let outline_url = site.serve_page("/outline", concat_numbered(101, |n| format!("<h2>Chapter {n}</h2>")));
    let reply =
        client.read_page_with(&outline_url, json!({ "additionalUrls": [urls[1]], "maxChars": 10 })).await;
    split_pages(&reply, 2)[0].assert_contains_in_order(&["(20 of 100)", "Chapter 2\n", "Chapter 9"]);
}

async fn accounts_share_no_capture(kind: HostKind) {
    let (host, site) =
        (Host::start_gateway(kind, &[("PORTHOLE_SHARE_HOSTS", "true")]).await, MockSite::start());
    let (owner, url) = (host.claim_owner_account().await, serve_changing_page(&site, "/"));
    let mut arguments = json!({ "maxChars": 100 });
    let mut clients = vec![host.connect_mcp_client().await];
    for email in ["first@example.com", "second@example.com"] {
        let api_key = owner.invite_user(email).await.create_api_key().await;
        clients.push(
            McpClient::connect_with_token(&api_key, &host.get_connector_url(), ProtocolGeneration::Modern)
                .await,
        );
    }
    // Each account passes the fingerprint of the previous account's capture.
    for (index, client) in clients.iter().enumerate() {
        let reply = client.read_page_with(&url, arguments.clone()).await;
        arguments["fingerprint"] =
            parse_fingerprint(reply.assert_text_contains(&format!("Load {},", index + 1))).into();
    }
    for (index, client) in clients.iter().enumerate() {
        read_second_part(client, &url).await.assert_text_contains(&format!("Load {},", index + 1));
    }
    assert_eq!(site.get_request_count("/"), 3);
    host.stop().await;
}

/// Runs `work` while a read of `site` occupies one browser.
async fn run_while_busy(client: &McpClient, site: &MockSite, work: impl Future<Output = ()>) {
    let (hanging_url, work) = (site.build_url("/never"), async {
        wait_until("a read is running", || site.get_pending_count("/never") == 1).await;
        work.await;
    });
    tokio::select! {
        reply = client.read_page(&hanging_url) => panic!("the hanging read ended: {}", reply.text),
        () = work => {}
    }
}

async fn follow_up_does_not_wait_for_a_browser(kind: HostKind) {
    let host = Host::start(kind, &[("PORTHOLE_CONCURRENCY", "1"), ("PORTHOLE_QUEUE", "0")]).await;
    let (client, site) = (host.connect_mcp_client().await, MockSite::start());
    let url = serve_changing_page(&site, "/");
    read_first_part(&client, &url).await;
    Box::pin(run_while_busy(&client, &site, async {
        read_first_part(&client, &url).await.assert_error("the queue is full");
        read_second_part(&client, &url).await.assert_text_contains("Load 1,");
    }))
    .await;
    drop(client);
    host.stop().await;
}

async fn follow_up_reaches_the_node_that_took_the_overflow() {
    let (home, site) = (tempfile::tempdir().unwrap(), MockSite::start());
    let start_node = || hosts::start_node(&home, &[("PORTHOLE_CONCURRENCY", "1")]);
    let nodes = [start_node().await, start_node().await];
    let node_list = format!("{},{}", nodes[0].1, nodes[1].1);
    let settings = [("PORTHOLE_NODES", &*node_list)];
    let host = Host::start_gateway(HostKind::Binary, &settings).await;
    let (client, url) = (host.connect_mcp_client().await, serve_changing_page(&site, "/"));
    let mut fingerprint = String::new();
    Box::pin(run_while_busy(&client, &site, async {
        fingerprint = parse_fingerprint(&read_first_part(&client, &url).await).to_owned();
    }))
    .await;
    wait_until("the preferred node is free", || site.get_pending_count("/never") == 0).await;
    read_second_part(&client, &url).await.assert_text_contains("Load 1,");
    read_first_part(&client, &url).await.assert_text_contains("Load 2,");
    client.read_page_with(&url, json!({ "fingerprint": fingerprint })).await.assert_body_eq(&build_text(1));
    assert_eq!(site.get_request_count("/"), 2);
    drop(client);
    host.stop().await;
}

async fn command_line_reads_additional_urls() {
    let site = MockSite::start();
    let [first, second, third, fourth] = ["/a", "/b", "/c", "/d"].map(|path| site.serve_page(path, path));
    let list = format!("{second},{third}");
    let arguments = ["read", "--additional-urls", &list, "--additional-urls", &fourth, &first];
    let pages = split_pages(&crate::hosts::command_line::run_porthole(&arguments, &[]).await, 4);
    assert_eq!(pages.iter().map(McpReply::get_body).collect::<Vec<_>>(), ["/a", "/b", "/c", "/d"]);
}
