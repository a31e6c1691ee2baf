//! Tests the `performance` tool with the real Lighthouse.

use porthole_tests::{
    fixtures::{
        forbidden::ForbiddenListener,
        mock_site::{MockResponse, MockSite, get_unreachable_url},
    },
    harness::{
        hosts::{self, Host, HostKind, TOKEN},
        mcp_client::{McpClient, McpReply, create_http_client},
        process::{Signal, is_any_running, list_descendants},
        rest_client::RestClient,
    },
    wait_until,
};
use serde_json::{Value, json};
use tokio::sync::{Mutex, MutexGuard};

use crate::TestContext;

crate::scenarios!(
    shared(BINARY): [missing_lighthouse_error_names_setup_command],
    own(BINARY): [
        concurrent_audits_return_documented_reply,
        findings_name_elements_and_find_reuses_the_run,
        load_failure_reports_cause,
        unmeasurable_page_returns_error_without_scores,
        network_policy_applies_to_lighthouse,
        disconnect_or_node_kill_terminates_audit_processes,
        scoped_audit_rejects_out_of_scope_redirect,
    ],
    own(WORKER): [audit_streams_progress_and_does_not_block_reads],
);

static AUDIT_LOCK: Mutex<()> = Mutex::const_new(());

struct AuditFixture {
    host: Host,
    client: McpClient,
    site: MockSite,
    /// Serializes these scenarios, because Lighthouse needs a dedicated CPU core.
    _lock_guard: MutexGuard<'static, ()>,
}

impl AuditFixture {
    async fn start(kind: HostKind) -> Self {
        let lock_guard = AUDIT_LOCK.lock().await;
        let host =
            Host::start_gateway(kind, &[("PORTHOLE_NODES", &hosts::get_audit_node_origin().await)]).await;
        Self {
            client: host.connect_mcp_client().await,
            host,
            site: MockSite::start(),
            _lock_guard: lock_guard,
        }
    }

    async fn start_with_dedicated_node(kind: HostKind) -> Self {
        let lock_guard = AUDIT_LOCK.lock().await;
        let host =
            Host::start(kind, &[("PORTHOLE_LIGHTHOUSE_DIR", &*hosts::get_lighthouse_directory().await)])
                .await;
        Self {
            client: host.connect_mcp_client().await,
            host,
            site: MockSite::start(),
            _lock_guard: lock_guard,
        }
    }

    async fn run_audit(&self, url: &str, mut arguments: Value) -> McpReply {
        arguments["url"] = url.into();
        self.client.call_tool("performance", arguments).await
    }

    async fn start_streaming_audit(&self, url: &str) -> reqwest::Response {
        let mut message = crate::hosts::transport::build_read_message(url);
        message["params"]["name"] = "performance".into();
        let request = create_http_client()
            .post(self.host.get_connector_url())
            .bearer_auth(TOKEN)
            .header("accept", "text/event-stream");
        request.json(&message).send().await.unwrap()
    }
}

const AUDIT_VIOLATIONS_HTML: &str =
    "<html lang=en><title>Shop</title><meta name=viewport content='width=device-width'>
    <main><h1>Lamps</h1><img id=unnamed src=/npm/swagger-ui-dist/favicon-32x32.png width=32 height=32></main>
    <script>fetch('/width-' + innerWidth, { mode: 'no-cors' })</script>";

async fn missing_lighthouse_error_names_setup_command(TestContext { client, site, .. }: TestContext<'_>) {
    client
        .call_tool("performance", json!({ "url": site.build_url("/") }))
        .await
        .assert_error("`porthole setup`");
    client
        .call_tool("performance", json!({ "url": site.build_url("/"), "categories": "pwa" }))
        .await
        .assert_error("dropped its PWA category");
    for (mut arguments, expected_error) in [
        (json!({ "fingerprint": "5d1c09e2" }), "only with find"),
        (json!({ "find": "contrast", "fingerprint": "latest" }), "8 hexadecimal digits"),
        (json!({ "find": "?" }), "no word"),
    ] {
        arguments["url"] = site.build_url("/").into();
        client.call_tool("performance", arguments).await.assert_error(expected_error);
    }
}

async fn concurrent_audits_return_documented_reply(kind: HostKind) {
    let fixture = AuditFixture::start(kind).await;
    let url = fixture.site.serve_page("/", AUDIT_VIOLATIONS_HTML);
    let seo_arguments = json!({ "categories": ["SEO", "pwa"], "device": "desktop" });
    let (full_reply, seo_reply) =
        tokio::join!(fixture.run_audit(&url, json!({})), fixture.run_audit(&url, seo_arguments));
    let text_without_numbers: String = full_reply
        .get_notes()
        .split(|c: char| c.is_ascii_digit())
        .collect::<String>()
        .replace([',', '.'], "");
    for line in [
        "## Lighthouse Scores\n- Performance: /\n- Accessibility: /\n- Best Practices: /\n- SEO: /\n\n## Lighthouse Lab Metrics\n- FCP:  s\n- LCP:  s\n- TBT:  ms\n- CLS: \n- Speed Index:  s\n",
        "- Initial server response time: Root document took  ms\n- Total transfer size: Total size was  KiB\n\nINP is not measured",
        "Categories: performance accessibility best-practices seo\nDevice: mobile\n---",
    ] {
        assert!(text_without_numbers.contains(line), "{line}\n{}", full_reply.text);
    }
    full_reply.assert_contains_in_order(&[
        "## What Would Help Most",
        "Image elements do not have `[alt]`",
        "points",
        "<img id=\"unnamed\"",
    ]);
    seo_reply
        .assert_note("dropped its PWA category")
        .assert_text_contains("Categories: seo\nDevice: desktop")
        .assert_excludes("Lab Metrics")
        .assert_contains_in_order(&["meta description"]);
    assert_eq!([412, 1350].map(|width| fixture.site.get_request_count(&format!("/width-{width}"))), [1, 1]);
    fixture.host.stop().await;
}

/// The banner grows after the first paint, and moves `main` by most of the viewport. Chromium attributes a shift within
/// 500 ms of the viewport emulation to user input, so the delay is longer. `/pending.js` delays the `load` event, and so
/// the end of the measurement, until the shift has been rendered.
const LAYOUT_SHIFT_HTML: &str =
    "<!doctype html><html lang=en><title>Shop</title><meta name=viewport content='width=device-width'>
    <div id=banner style='height:20px'></div>
    <main id=product style='height:700px;background:#eee'><p id=price style='color:#aaa'>Ten euros</p></main>
    <script src=/missing.js></script>
    <script async src=/pending.js></script>
    <script>new PerformanceObserver(() => setTimeout(() => {
        banner.style.height = '500px';
        requestAnimationFrame(() => requestAnimationFrame(() => fetch('/shifted')));
    }, 700)).observe({ type: 'paint', buffered: true })</script>";

fn get_fingerprint(reply: &McpReply) -> &str {
    &reply.text.rsplit_once("fingerprint=").unwrap().1[..8]
}

async fn findings_name_elements_and_find_reuses_the_run(kind: HostKind) {
    let fixture = AuditFixture::start(kind).await;
    let url = fixture.site.serve_page("/", LAYOUT_SHIFT_HTML);
    fixture.site.serve_response("/missing.js", MockResponse::from_script("").status(410));
    let (shift_sender, shift_receiver) = tokio::sync::watch::channel(false);
    fixture.site.add_route("/shifted", async move || {
        shift_sender.send_replace(true);
    });
    fixture.site.add_route("/pending.js", async move || {
        drop(shift_receiver.clone().wait_for(|has_shifted| *has_shifted).await);
        MockResponse::from_script("")
    });
    let reply = fixture.run_audit(&url, json!({})).await;
    reply
        .assert_contains_in_order(&["- Performance (CLS): ", "less CLS", "main#product"])
        .assert_contains_in_order(&["foreground color: #aaaaaa, background color: #eeeeee", "p#price"])
        .assert_contains_in_order(&["/missing.js | ", "status of 410"]);

    let fingerprint = get_fingerprint(&reply);
    let request_count = fixture.site.get_request_count("/");
    fixture
        .run_audit(&url, json!({ "find": "doctype", "fingerprint": fingerprint }))
        .await
        .assert_note("as it was read")
        .assert_contains_in_order(&["- Best Practices (passed): ", "[doctype]"])
        .assert_excludes("Lighthouse Scores");
    assert_eq!(fixture.site.get_request_count("/"), request_count);

    // The stored run is for the mobile device.
    let arguments = json!({ "find": "meta description", "fingerprint": fingerprint, "device": "desktop", "categories": "seo" });
    let seo_reply = fixture.run_audit(&url, arguments).await;
    seo_reply
        .assert_note("audited again")
        .assert_text_contains("- SEO: ")
        .assert_contains_in_order(&["- SEO (failed): ", "[meta-description]"]);

    // Without `categories`, a follow-up has those of the stored run.
    let arguments =
        json!({ "find": "title", "fingerprint": get_fingerprint(&seo_reply), "device": "desktop" });
    fixture
        .run_audit(&url, arguments)
        .await
        .assert_note("as it was read")
        .assert_text_contains("Categories: seo\n");
    fixture.host.stop().await;
}

/// The audited page responds only after a repeated progress notification and a successful `read_page` call.
async fn audit_streams_progress_and_does_not_block_reads(kind: HostKind) {
    let fixture = AuditFixture::start(kind).await;
    let (release_sender, release_receiver) = tokio::sync::watch::channel(false);
    let url = fixture.site.add_route("/", move || async move {
        release_receiver.clone().wait_for(|is_released| *is_released).await.ok();
        MockResponse::from_html(AUDIT_VIOLATIONS_HTML)
    });
    let (mut response, mut received_text) = (fixture.start_streaming_audit(&url).await, String::new());
    while let Some(chunk) = response.chunk().await.unwrap() {
        received_text.push_str(&String::from_utf8_lossy(&chunk));
        if received_text.matches("Loading and measuring").count() >= 2 && !*release_sender.borrow() {
            crate::node::faults::assert_next_call_succeeds(&fixture.client, &fixture.site).await;
            release_sender.send_replace(true);
        }
    }
    let mut remaining_text = &*received_text;
    for expected_fragment in [
        "Starting Lighthouse",
        "Loading and measuring",
        "Inspecting",
        "Scoring",
        "Other pages were being read",
        "Lighthouse Scores",
    ] {
        remaining_text = remaining_text
            .split_once(expected_fragment)
            .unwrap_or_else(|| panic!("{expected_fragment} is missing from {received_text}"))
            .1;
    }
    fixture.host.stop().await;
}

async fn load_failure_reports_cause(kind: HostKind) {
    let fixture = AuditFixture::start(kind).await;
    let site = &fixture.site;
    for (url, expected_error) in [
        (get_unreachable_url(), "refused the connection"),
        (site.serve_response("/gone", MockResponse::from_html("Not here").status(404)), "answered HTTP 404"),
        (
            site.serve_response(
                "/wall",
                MockResponse::from_html("Wait").status(403).header("cf-mitigated", "challenge"),
            ),
            "bot challenge",
        ),
        (site.serve_response("/api", MockResponse::from_json(&json!({}))), "not an HTML page"),
    ] {
        fixture.run_audit(&url, json!({})).await.assert_error(expected_error).assert_excludes("Scores");
    }
    fixture.host.stop().await;
}

async fn unmeasurable_page_returns_error_without_scores(kind: HostKind) {
    let fixture = AuditFixture::start(kind).await;
    let site = &fixture.site;
    fixture
        .run_audit(&site.serve_page("/blank", "<div></div>"), json!({}))
        .await
        .assert_error("painted nothing");
    // Lighthouse requests `robots.txt` after it has measured the page. That response is delayed until the page has
    // navigated to `/other`.
    let (robots_request_sender, robots_request_receiver) = tokio::sync::watch::channel(false);
    let (navigation_sender, navigation_receiver) = tokio::sync::watch::channel(false);
    site.add_route("/robots.txt", async move || {
        robots_request_sender.send_replace(true);
        drop(navigation_receiver.clone().wait_for(|has_navigated| *has_navigated).await);
    });
    site.add_route("/asked", async move || {
        drop(robots_request_receiver.clone().wait_for(|is_requested| *is_requested).await);
    });
    site.add_route("/other", async move || {
        navigation_sender.send_replace(true);
        MockResponse::from_html("Another page")
    });
    let navigating_html = format!(
        "{AUDIT_VIOLATIONS_HTML}<script>new EventSource('/asked').onerror = () => location.replace('/other')</script>"
    );
    fixture
        .run_audit(&site.serve_page("/leaving", navigating_html), json!({}))
        .await
        .assert_error("navigated to another URL");
    let busy_loop_url =
        site.serve_page("/spin", "Text<script>onload = () => setTimeout(() => { for (;;); }, 100)</script>");
    fixture.run_audit(&busy_loop_url, json!({ "timeout": 8000 })).await.assert_error("timed out");
    fixture
        .run_audit(&site.serve_page("/", AUDIT_VIOLATIONS_HTML), json!({ "categories": "seo" }))
        .await
        .assert_text_contains("- SEO: ");
    fixture.host.stop().await;
}

async fn network_policy_applies_to_lighthouse(kind: HostKind) {
    let (fixture, forbidden_server) = (AuditFixture::start(kind).await, ForbiddenListener::start());
    let (site, forbidden_url, expected_error) =
        (&fixture.site, forbidden_server.get_url(), "Porthole's guard, not the site, refused");
    fixture
        .run_audit(&site.serve_response("/hop", MockResponse::redirect_to(&forbidden_url)), json!({}))
        .await
        .assert_error(expected_error);
    // These URLs are fetched by Lighthouse, not by the page.
    site.serve_response("/robots.txt", MockResponse::redirect_to(&forbidden_url));
    site.serve_response(
        "/app.js",
        MockResponse::from_script(format!("//# sourceMappingURL={forbidden_url}app.map")),
    );
    let url = site.serve_page(
        "/",
        format!(
            "{AUDIT_VIOLATIONS_HTML}<script src=app.js></script><link rel=manifest href={forbidden_url}>"
        ),
    );
    fixture
        .run_audit(&url, json!({}))
        .await
        .assert_text_contains("Lighthouse Scores")
        .assert_note(expected_error);
    assert!(site.get_request_count("/robots.txt") > 0 && !forbidden_server.has_received_traffic());
    fixture.host.stop().await;
}

async fn disconnect_or_node_kill_terminates_audit_processes(kind: HostKind) {
    let mut fixture = AuditFixture::start_with_dedicated_node(kind).await;
    let response = fixture.start_streaming_audit(&fixture.site.build_url("/never")).await;
    wait_until("the site is asked", || fixture.site.get_pending_count("/never") == 1).await;
    let is_audit_process = |process: &porthole_tests::harness::process::ProcessInfo| {
        process.command_line.contains("--input-type=module")
    };
    let audit_processes: Vec<_> =
        list_descendants(fixture.host.node().id()).into_iter().filter(is_audit_process).collect();
    assert_eq!(audit_processes.len(), 1);
    drop(response);
    wait_until("the audit has ended", || {
        fixture.site.get_pending_count("/never") == 0 && !is_any_running(&audit_processes)
    })
    .await;

    let _response = fixture.start_streaming_audit(&fixture.site.build_url("/never")).await;
    wait_until("the site is asked again", || fixture.site.get_pending_count("/never") == 1).await;
    let descendant_processes = list_descendants(fixture.host.node().id());
    fixture.host.node_mut().stop_with_signal(Signal::KILL).await;
    wait_until("all have exited", || !is_any_running(&descendant_processes)).await;
}

async fn scoped_audit_rejects_out_of_scope_redirect(kind: HostKind) {
    let (mut fixture, out_of_scope_site) = (AuditFixture::start(kind).await, MockSite::start());
    let url = fixture.site.serve_response(
        "/",
        MockResponse::redirect_to(&out_of_scope_site.serve_page("/", "<h1>External</h1>")),
    );
    fixture.client = RestClient::from_host(&fixture.host)
        .connect_mcp_client(&format!("/mcp?apps={}&core=all", fixture.site.get_authority()))
        .await;
    fixture.run_audit(&url, json!({ "categories": ["seo"] })).await.assert_error("not_in_scope");
}
