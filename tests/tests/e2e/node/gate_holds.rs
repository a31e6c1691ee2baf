//! Tests which requests the approval gate holds, how it reports them, and which requests an approval releases.

use std::sync::{Arc, Mutex};

use axum::extract::WebSocketUpgrade;
use porthole_tests::{
    fixtures::{
        mock_site::{MockResponse, MockSite},
        model::find_control_ref,
    },
    harness::hosts::{Host, HostKind},
    wait_until,
};
use serde_json::json;

use crate::{
    TestContext,
    node::{browse_steps::BrowseSession, browse_tasks::connect_full_endpoint},
};

crate::scenarios!(
    shared(BINARY): [
        #[slow] every_write_mechanism_is_blocked,
        held_request_reports_control_and_decoded_fields,
        #[quick] held_request_reports_previously_sent_requests,
    ],
    own(BINARY): [approval_releases_only_the_held_request, one_approval_covers_all_requests_of_an_action],
);

const ALLOW_AUTHORIZE_SETTING: (&str, &str) = ("PORTHOLE_ALLOW_AUTHORIZE", "true");

/// Serves a WebSocket at `/socket` and returns the shared list of the text messages that it receives.
fn record_websocket_messages(site: &MockSite) -> Arc<Mutex<Vec<String>>> {
    let messages = Arc::<Mutex<Vec<String>>>::default();
    let received_messages = Arc::clone(&messages);
    site.add_route("/socket", async move |upgrade: WebSocketUpgrade| {
        upgrade.on_upgrade(async move |mut socket| {
            while let Some(Ok(message)) = socket.recv().await {
                received_messages
                    .lock()
                    .unwrap()
                    .extend(message.to_text().ok().filter(|text| !text.is_empty()).map(str::to_owned));
            }
        })
    });
    messages
}

async fn every_write_mechanism_is_blocked(TestContext { host, site, .. }: TestContext<'_>) {
    let (client, messages) = (connect_full_endpoint(host).await, record_websocket_messages(site));
    let post_script = "fetch('/written', { method: 'POST' })";
    let websocket_script = "const s = new WebSocket(location.origin.replace('http', 'ws') + '/socket'); s.onopen = () => s.send('buy')";
    site.serve_response("/post.js", MockResponse::from_script(post_script));
    site.serve_response("/send.js", MockResponse::from_script(websocket_script));
    site.serve_page("/inner", format!("<script>{post_script}</script>"));
    let iframe_script = format!(
        "document.body.append(Object.assign(document.createElement('iframe'), {{ src: '{}' }}))",
        site.build_cross_site_url("/inner")
    );
    let scripts = [
        post_script,
        websocket_script,
        &iframe_script,
        "const x = new XMLHttpRequest(); x.open('PUT', '/written'); x.send()",
        "f.submit()",
        "window.open('/inner')",
        "location = '/written?action=delete'",
        "fetch('/written', { method: 'DELETE', keepalive: true })",
        "setTimeout(() => f.submit(), 1500)",
        "new Worker('/post.js')",
        "new SharedWorker('/post.js')",
        "navigator.serviceWorker.register('/post.js')",
        "new Worker('/send.js')",
        "new SharedWorker('/send.js')",
    ];
    let buttons = scripts.map(|script| format!("<button onclick=\"{script}\">Go</button>"));
    let literal_controls = [
        "<a href=/written>Delete account</a>",
        "<a href=/written?action=remove>Go</a>",
        "<button onclick=\"fetch('/written')\">Buy now</button>",
        "<button onclick=\"new Image().src = '/written?nonce=1f2e3d'\">Go</button>",
        "<button onclick=\"const x = new XMLHttpRequest(); x.open('POST', '/written', false); x.send()\">Go</button>",
    ];
    for html in buttons.iter().map(String::as_str).chain(literal_controls) {
        // A request from a new frame, window or worker is not attributed to the click, so it is dropped instead of
        // held.
        let is_new_realm = ["iframe", "window.open", "Worker"].iter().any(|word| html.contains(word));
        let expected = if is_new_realm { "Not sent: " } else { "needs_confirmation" };
        let mut session = BrowseSession::open(
            &client,
            &site.serve_page("/", format!("{html}<form id=f method=post action=/written></form>")),
        )
        .await;
        session.click_control("").await;
        session.wait_for_text(expected).await;
        session.close().await;
        assert_eq!((site.get_request_count("/written"), messages.lock().unwrap().len()), (0, 0), "{html}");
    }
    let beacon_html = "<button onclick=\"navigator.sendBeacon('/written'); onpagehide = () => fetch('/written', { method: 'POST', keepalive: true })\">Go</button>";
    let mut session = BrowseSession::open(&client, &site.serve_page("/", beacon_html)).await;
    session
        .click_control("button")
        .await
        .assert_excludes("Held")
        .assert_contains_in_order(&["Not sent: POST", "/written"]);
    session.close().await;
    assert_eq!(site.get_request_count("/written"), 0);
}

async fn approval_releases_only_the_held_request(kind: HostKind) {
    let (host, site) = (Host::start_gateway(kind, &[ALLOW_AUTHORIZE_SETTING]).await, MockSite::start());
    let (client, messages) = (connect_full_endpoint(&host).await, record_websocket_messages(&site));
    site.serve_page("/written", "<form id=f method=post action=/further></form><script>f.submit()</script>");
    let html = "<script>const s = new WebSocket(location.origin.replace('http', 'ws') + '/socket'); s.onopen = () => b.hidden = false</script>\
        <button id=b hidden onclick=\"s.send(++this.value)\">Count</button><form method=post action=/written><button>Go</button></form>";
    let mut session = BrowseSession::open(&client, &site.serve_page("/", html)).await;
    session.wait_for_text("Count").await;
    let click_count_arguments =
        json!({ "action": "click", "ref": find_control_ref(&session.last_reply.text, "button Count") });
    let click_go_arguments =
        json!({ "action": "click", "ref": find_control_ref(&session.last_reply.text, "button Go") });
    session
        .call_tool("browse_act", click_count_arguments.clone())
        .await
        .assert_text_contains("hold=1")
        .assert_contains_in_order(&["/socket with 1"]);
    session.call_tool("browse_act", click_count_arguments).await.assert_text_contains("hold=2");
    session
        .call_tool("browse_approve", json!({ "hold": 1 }))
        .await
        .assert_error("no longer what was approved");
    session.call_tool("browse_approve", json!({ "hold": 2 })).await.assert_contains_in_order(&["Count"]);
    wait_until("the approved message arrives, and no other", || *messages.lock().unwrap() == ["2"]).await;
    session.call_tool("browse_act", click_go_arguments).await.assert_text_contains("hold=3");
    session
        .call_tool("browse_approve", json!({ "hold": 3 }))
        .await
        .assert_text_contains("hold=4")
        .assert_contains_in_order(&["/further"]);
    assert_eq!((site.get_request_count("/written"), site.get_request_count("/further")), (1, 0));
    host.stop().await;
}

async fn held_request_reports_control_and_decoded_fields(TestContext { host, site, .. }: TestContext<'_>) {
    let client = connect_full_endpoint(host).await;
    for encoding in ["application/x-www-form-urlencoded", "multipart/form-data"] {
        let html = format!(
            "<form method=post action=/edit enctype={encoding}><textarea name=wikitext>{}</textarea><input name=summary value='Größe & Maß'>\
             <input type=file name=bild><button name=do[save]>Speichern</button><button name=do[preview]>Vorschau</button></form>",
            "* eine Zeile ".repeat(100)
        );
        let mut session = BrowseSession::open(&client, &site.serve_page("/", html)).await;
        let buttons = ["Speichern", "Vorschau"]
            .map(|label| (label, find_control_ref(&session.last_reply.text, &format!("button {label}"))));
        for ((label, button), field) in buttons.into_iter().zip(["do[save]=\"\"", "do[preview]=\"\""]) {
            session
                .call_tool("browse_act", json!({ "action": "click", "ref": button }))
                .await
                .assert_contains_in_order(&[
                    &format!(
                        "Held: The control \"{label}\"\nHeld: POST {} with wikitext=\"* eine Zeile",
                        site.build_url("/edit")
                    ),
                    "(1300 characters), summary=\"Größe & Maß\", ",
                    field,
                ]);
        }
        session.close().await;
    }
    let html = "<button onclick=\"fetch('/items/7', { method: 'DELETE', body: JSON.stringify({ item: { ids: [7] } }) })\">Delete</button>";
    let mut session = BrowseSession::open(&client, &site.serve_page("/", html)).await;
    session
        .click_control("button")
        .await
        .assert_contains_in_order(&["The control \"Delete\"\nHeld: DELETE", "/items/7 with item.ids.0=7"]);
    session.close().await;
    let html =
        "<button onclick=\"setTimeout(() => fetch('/items/7', { method: 'DELETE' }), 2000)\">Delete</button>";
    let mut session = BrowseSession::open(&client, &site.serve_page("/", html)).await;
    session.click_control("button").await.assert_contains_in_order(&["Held: DELETE"]);
    session.close().await;
    let session = BrowseSession::open(&client, &site.serve_page("/items/7/delete", "Deleted")).await;
    session
        .last_reply
        .assert_text_contains("needs_confirmation")
        .assert_contains_in_order(&["Held: GET", "/items/7/delete"]);
    session.close().await;
    assert_eq!(["/edit", "/items/7", "/items/7/delete"].map(|path| site.get_request_count(path)), [0; 3]);
}

async fn held_request_reports_previously_sent_requests(TestContext { host, site, .. }: TestContext<'_>) {
    let html = "<button onclick=\"fetch('/graphql', { method: 'POST', body: '{ cart { id } }' }).then(() => fetch('/written', { method: 'POST' }))\">Go</button>";
    let client = connect_full_endpoint(host).await;
    let mut session = BrowseSession::open(&client, &site.serve_page("/", html)).await;
    session.click_control("button").await.assert_contains_in_order(&[
        "Held: POST",
        "/written",
        "Sent: POST",
        "/graphql (GraphQL query)",
    ]);
    session.close().await;
    assert_eq!(["/graphql", "/written"].map(|path| site.get_request_count(path)), [1, 0]);
}

async fn one_approval_covers_all_requests_of_an_action(kind: HostKind) {
    let (host, site) = (Host::start_gateway(kind, &[ALLOW_AUTHORIZE_SETTING]).await, MockSite::start());
    let client = connect_full_endpoint(&host).await;
    site.serve_response("/confirmed", MockResponse::redirect_to("/done?_wpnonce=1f2e3d"));
    site.serve_page("/done", "Done");
    let html = "<script>const post = (url) => fetch(url, { method: 'POST' }); setInterval(() => post('/heartbeat').catch(() => {}), 200)</script>\
        <button onclick=\"post('/first').then(() => fetch('/after/500/Slow')).then(() => post('/second')).then(() => this.after('Both'))\">Send</button>\
        <button onclick=\"const limit = AbortSignal.timeout(2000); fetch('/late', { method: 'POST', signal: limit }).catch(() => this.after('Gave up'))\">Slow</button>\
        <a href=/confirmed onclick=\"return confirm('Wirklich?')\">Weg damit</a>";
    let mut session = BrowseSession::open(&client, &site.serve_page("/", html)).await;
    session.click_control("button Send").await.assert_text_contains("hold=1");
    session
        .call_tool("browse_approve", json!({ "hold": 1 }))
        .await
        .assert_excludes("Held")
        .assert_contains_in_order(&["/first (approved)", "/second (approved)", "Both"]);
    session.click_control("button Slow").await.assert_text_contains("hold=2");
    session.wait_for_text("Gave up").await;
    session.call_tool("browse_approve", json!({ "hold": 2 })).await.assert_error("that request was not sent");
    session.click_control("link").await.assert_excludes("Held");
    session
        .call_tool("browse_act", json!({ "action": "accept" }))
        .await
        .assert_text_contains("hold=3")
        .assert_contains_in_order(&["Weg damit", "Wirklich?", "GET"]);
    session
        .call_tool("browse_approve", json!({ "hold": 3 }))
        .await
        .assert_excludes("Held")
        .assert_contains_in_order(&["Done"]);
    let paths = ["/first", "/second", "/late", "/confirmed", "/heartbeat"];
    assert_eq!(paths.map(|path| site.get_request_count(path)), [1, 1, 0, 1, 0]);
    host.stop().await;
}
