//! Tests that the approval gate drops a page's background writes, and that they do not block actions, tasks or
//! learning.

use porthole_tests::{
    fixtures::{
        bookstore::{books_to_json, find_books, register_handler, render_layout},
        mock_site::{MockResponse, MockSite},
        search_variants,
    },
    harness::{
        hosts::{Host, HostKind},
        rest_client::RestClient,
        site_tools::{get_verified_titles, list_expected_titles},
    },
};
use serde_json::json;

use crate::{
    TestContext,
    node::{
        browse_steps::BrowseSession,
        browse_tasks::{ShopFixture, connect_full_endpoint},
    },
};

crate::scenarios!(
    shared(BINARY): [background_writes_are_dropped_and_reported, search_does_not_release_background_writes],
    own(BINARY): [
        authorized_heartbeat_does_not_abort_other_requests,
        heartbeat_does_not_block_task_or_learning,
        allow_requests_pattern_allows_only_matching_request,
    ],
);

/// Defines the JavaScript function `post`, which ignores the error of a blocked request.
const POST_SCRIPT: &str =
    "<script>const post = (url, body) => fetch(url, { method: 'POST', body }).catch(() => {})</script>";
const HEARTBEAT_SCRIPT: &str = "<script>const beat = () => fetch('/ajax', { method: 'POST', body: 'action=heartbeat' }).catch(() => {}); setInterval(beat, 200); beat()</script>";

async fn background_writes_are_dropped_and_reported(TestContext { host, site, .. }: TestContext<'_>) {
    let client = connect_full_endpoint(host).await;
    site.serve_page("/next", format!("{POST_SCRIPT}<script>post('/written')</script>"));
    let cases = [
        ("an interval", "<button onclick=\"setInterval(() => post('/written'), 10)\">Go</button>"),
        (
            "a timer loop",
            "<button>Go</button><script>const poll = () => post('/written').then(() => setTimeout(poll, 10)); poll()</script>",
        ),
        ("the next page", "<a href=/next>Go</a>"),
        (
            "the next route",
            "<a href=/route onclick=\"history.pushState(0, '', this.href); post('/written'); return false\">Go</a>",
        ),
        ("a link's analytics", "<a href=/after/0/Next onclick=\"post('/written')\">Go</a>"),
        (
            "a saved layout",
            "<button onclick=\"setTimeout(() => post('/written', 'tab=2'), 50)\">Go</button><script>post('/written', 'tab=1')</script>",
        ),
        (
            "a token refresh",
            "<button onclick=\"post('/written')\">Go</button><script>post('/written')</script>",
        ),
        ("a hover card", "<button onmouseover=\"post('/written')\">Go</button>"),
        ("an analytics path", "<button onclick=\"post('/analytics/written')\">Go</button>"),
    ];
    for (name, html) in cases {
        let mut session =
            BrowseSession::open(&client, &site.serve_page("/", format!("{POST_SCRIPT}{html}"))).await;
        assert!(
            !session.click_control("").await.text.contains("Held"),
            "{name}: {}",
            session.last_reply.text
        );
        session.wait_for_text("/written\n").await;
        session
            .last_reply
            .assert_note("PORTHOLE_ALLOW_REQUESTS")
            .assert_excludes("Held")
            .assert_contains_in_order(&["Not sent: POST"]);
        session.close().await;
    }
    let editor_html = "<form method=post action=/save><textarea name=text oninput=\"post('/written', this.value)\"></textarea><button>OK</button></form>\
        <input aria-label=Autosaved oninput=\"post('/written', this.value)\"><script>post('/written', 'on load')</script>";
    let mut session = BrowseSession::open(
        &client,
        &site.serve_page("/", format!("{POST_SCRIPT}{HEARTBEAT_SCRIPT}{editor_html}")),
    )
    .await;
    session
        .perform_action("fill", "textbox text", json!({ "value": "Draft" }))
        .await
        .assert_excludes("Held")
        .assert_contains_in_order(&["Not sent: POST", "/written"]);
    session
        .perform_action("fill", "textbox Autosaved", json!({ "value": "Title" }))
        .await
        .assert_contains_in_order(&["Held: Typing in \"Autosaved\""]);
    let held_lines: Vec<_> = session
        .click_control("button")
        .await
        .text
        .lines()
        .filter(|line| line.starts_with("Held: "))
        .collect();
    assert_eq!(
        held_lines,
        [
            "Held: The control \"OK\"".to_owned(),
            format!("Held: POST {} with text=Draft", site.build_url("/save"))
        ]
    );
    session.close().await;
    assert_eq!(
        ["/written", "/analytics/written", "/ajax", "/save"].map(|path| site.get_request_count(path)),
        [0; 4]
    );
}

async fn search_does_not_release_background_writes(TestContext { host, site, .. }: TestContext<'_>) {
    let html = "<form onsubmit=\"post('/after/300/Found', 'q').then((response) => response.text()).then((text) => this.after(text)); return false\">\
        <input type=search></form>";
    let client = connect_full_endpoint(host).await;
    let mut session =
        BrowseSession::open(&client, &site.serve_page("/", format!("{POST_SCRIPT}{HEARTBEAT_SCRIPT}{html}")))
            .await;
    session.perform_action("fill", "searchbox", json!({ "value": "heartbeat" })).await;
    session
        .perform_action("press", "searchbox", json!({ "key": "Enter" }))
        .await
        .assert_excludes("Held")
        .assert_contains_in_order(&["]\nFound"]);
    session.close().await;
    assert_eq!(site.get_request_count("/ajax"), 0);
}

async fn heartbeat_does_not_block_task_or_learning(kind: HostKind) {
    let (shop, search_site) = (ShopFixture::start(kind, &[]).await, MockSite::start());
    shop.site.serve_page(
        "/dashboard",
        format!("{POST_SCRIPT}{HEARTBEAT_SCRIPT}<button onclick=\"out.append('91 posts')\">Count</button><p id=out>"),
    );
    let report = shop
        .assert_task_status("/dashboard", "click button | wait | answer 91 posts", json!({}), "complete")
        .await;
    assert_eq!(
        report.structured_content["not_sent"],
        json!([format!("POST {}", shop.site.build_url("/ajax?action=heartbeat"))])
    );

    register_handler(&search_site, "/api", |request| {
        MockResponse::from_json(&books_to_json(&find_books(request.get_field("q"))))
    });
    let search_script = "return json('/api?q=' + encodeURIComponent(q))";
    let url =
        search_site.serve_page("/", search_variants::render_scripted_page(HEARTBEAT_SCRIPT, search_script));
    let api = RestClient::from_host(&shop.host);
    assert_eq!(
        api.index_site(&url).await["notSent"],
        json!([format!("POST {}", search_site.build_url("/ajax?action=heartbeat"))])
    );
    assert_eq!(
        get_verified_titles(&api.search_site(&url, "Distant Tower").await, "http"),
        list_expected_titles("Distant Tower")
    );
    assert_eq!((shop.site.get_request_count("/ajax"), search_site.get_request_count("/ajax")), (0, 0));
    shop.host.stop().await;
}

async fn allow_requests_pattern_allows_only_matching_request(kind: HostKind) {
    let site = MockSite::start();
    let pattern = format!("POST {}", site.build_url("/ajax?action=list"));
    let host =
        Host::start_gateway(kind, &[("PORTHOLE_ALLOW_REQUESTS", &format!("put other.example/*, {pattern}"))])
            .await;
    let html = "<script>post('/ajax', 'action=list&page=1'); post('/ajax', 'action=seen')</script>";
    let client = connect_full_endpoint(&host).await;
    let session =
        BrowseSession::open(&client, &site.serve_page("/", render_layout(&format!("{POST_SCRIPT}{html}"))))
            .await;
    session.last_reply.assert_contains_in_order(&[
        "/ajax (allowed by the operator)",
        &format!("Not sent: {}\n", pattern.replace("list", "seen")),
    ]);
    assert_eq!(site.get_request_count("/ajax"), 1);
    host.stop().await;
}

async fn authorized_heartbeat_does_not_abort_other_requests(kind: HostKind) {
    let shop = ShopFixture::start(kind, &[("PORTHOLE_ALLOW_AUTHORIZE", "true")]).await;
    shop.site.serve_response("/slow", MockResponse::from_html("91 posts").with_delay_ms(800));
    let script = "<p id=out></p><script>fetch('/slow').then((response) => response.text()).then((html) => out.innerHTML = html); \
        setTimeout(() => post('/ajax'), 300)</script>";
    shop.site.serve_page("/dashboard", format!("{POST_SCRIPT}{script}"));
    let report = shop
        .assert_task_status("/dashboard", "answer 91 posts", json!({ "authorize": true }), "complete")
        .await;
    assert_eq!(
        report.structured_content["sent"],
        json!([format!("POST {} (authorized)", shop.site.build_url("/ajax"))])
    );
    assert_eq!(["/slow", "/ajax"].map(|path| shop.site.get_request_count(path)), [1, 1]);
    shop.host.stop().await;
}
