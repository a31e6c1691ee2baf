//! Tests that a site's tab is reused, and that a read in a reused tab sees no earlier state and no stale response.
//!
//! Each scenario has its own host, because other scenarios' sites could evict a warm tab from the shared node.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use axum::{
    extract::Query,
    http::{HeaderMap, Method, Uri},
    response::AppendHeaders,
};
use porthole_tests::{
    fixtures::mock_site::{MockResponse, MockSite},
    get_repository_path,
    harness::{
        hosts::{Host, HostKind},
        mcp_client::{McpClient, ProtocolGeneration},
    },
};
use serde_json::json;
use tokio_util::sync::CancellationToken;

crate::scenarios!(
    own(BINARY): [
        static_files_are_reused_within_one_account_only,
        nothing_is_reused_with_zero_warm_seconds,
        #[slow] reset_clears_state_written_by_documents,
        #[slow] reset_clears_state_written_by_frames_and_workers,
        #[slow] state_of_origins_that_are_gone_is_not_visible,
        #[slow] state_of_background_workers_and_requests_is_not_visible,
        changed_responses_are_not_served_from_cache,
        changed_cors_responses_are_not_served_from_cache,
        changed_redirect_and_prefetched_document_are_not_served_from_cache,
    ],
);

/// An overloaded node may dispose of a tab whose reset times out, so a cold read is retried. Nothing else is.
const MAX_WARM_ATTEMPTS: usize = 3;
const CACHED_SCRIPT_PATH: &str = "/cached.js";
const MAX_AGE: &str = "max-age=600";

/// Starts a site whose `CACHED_SCRIPT_PATH` is requested once for each browser context that loads it.
fn start_site() -> MockSite {
    let site = MockSite::start();
    site.serve_response(CACHED_SCRIPT_PATH, MockResponse::from_script("").header("cache-control", MAX_AGE));
    site
}

fn count_contexts(site: &MockSite) -> usize {
    site.get_request_count(CACHED_SCRIPT_PATH)
}

/// Calls `run_attempt`, which returns whether its site stayed warm, until it returns true. Returns whether it did.
async fn retry_until_warm(run_attempt: impl AsyncFn() -> bool) -> bool {
    for _ in 0..MAX_WARM_ATTEMPTS {
        if run_attempt().await {
            return true;
        }
    }
    false
}

async fn assert_stays_warm(run_attempt: impl AsyncFn() -> bool) {
    assert!(retry_until_warm(run_attempt).await, "the site was cold in each of {MAX_WARM_ATTEMPTS} attempts");
}

/// Reads `url` once its script has set the id `done`, and returns the text.
async fn read_when_done(client: &McpClient, url: &str) -> String {
    client.read_page_with(url, json!({ "waitForSelector": "#done" })).await.get_body().to_owned()
}

async fn read_article(client: &McpClient, site: &MockSite) {
    let url = site.serve_page("/", format!("<script src={CACHED_SCRIPT_PATH}></script><p>Article"));
    client.read_page(&url).await.assert_body_eq("Article");
}

async fn static_files_are_reused_within_one_account_only(kind: HostKind) {
    let host = Host::start(kind, &[("PORTHOLE_SHARE_HOSTS", "true")]).await;
    let guest = host.claim_owner_account().await.invite_user("guest@example.com").await;
    let (guest_key, connector_url) = (guest.create_api_key().await, host.get_connector_url());
    let guest_client =
        McpClient::connect_with_token(&guest_key, &connector_url, ProtocolGeneration::Modern).await;
    let owner_client = host.connect_mcp_client().await;
    assert_stays_warm(async || {
        let site = start_site();
        read_article(&owner_client, &site).await;
        read_article(&owner_client, &site).await;
        let owner_context_count = count_contexts(&site);
        read_article(&guest_client, &site).await;
        assert_eq!(count_contexts(&site), owner_context_count + 1, "the guest used the owner's cache");
        read_article(&guest_client, &site).await;
        count_contexts(&site) == 2
    })
    .await;
    host.stop().await;
}

async fn nothing_is_reused_with_zero_warm_seconds(kind: HostKind) {
    let host = Host::start(kind, &[("PORTHOLE_WARM_SECONDS", "0")]).await;
    let (client, site) = (host.connect_mcp_client().await, start_site());
    read_article(&client, &site).await;
    read_article(&client, &site).await;
    assert_eq!(count_contexts(&site), 2);
    host.stop().await;
}

/// Returns the report of the main frame, a same-site frame of another origin, and a cross-site frame.
const PROBE_SCRIPT: &str = "const script = 'return readState()';
    return [await readState(), await runInFrame(sameSite, script), await runInFrame(crossSite, script)].join('\\n\\n')";

/// The channels of `browser_state.js` in which `writeState` leaves a marker, in a worker and in a window.
const WORKER_CHANNELS: &str = "httpCookies indexedDB cacheStorage fileSystem storageBuckets webLocks";
const WINDOW_CHANNELS: &str = "httpCookies indexedDB cacheStorage fileSystem storageBuckets webLocks scriptCookies \
    localStorage sessionStorage windowName history navigation";

/// A site whose page `/run?script=` runs a script with the functions of `browser_state.js`, and shows its result. The
/// script also has the origins `mainOrigin`, `sameSite` and `crossSite`. `/late-cookie` responds once `/release` is requested.
struct StateSite {
    main_site: MockSite,
    _frame_site: MockSite,
}

fn get_header<'a>(headers: &'a HeaderMap, name: &str) -> &'a str {
    headers.get(name).map_or("", |value| value.to_str().unwrap())
}

fn build_cookie_headers(name: &str) -> AppendHeaders<[(&'static str, String); 2]> {
    AppendHeaders([
        ("set-cookie", format!("{name}=marker; Path=/; HttpOnly; Max-Age=600")),
        (
            "set-cookie",
            format!("{name}-partitioned=marker; Path=/; HttpOnly; Secure; SameSite=None; Partitioned"),
        ),
    ])
}

impl StateSite {
    fn start() -> Self {
        let (main_site, frame_site) = (start_site(), start_site());
        let origins = json!({
            "mainOrigin": main_site.build_url(""),
            "sameSite": frame_site.build_url(""),
            "crossSite": frame_site.build_cross_site_url(""),
        });
        let library = std::fs::read_to_string(get_repository_path("tests/pages/browser_state.js")).unwrap();
        for site in [&main_site, &frame_site] {
            site.serve_response("/browser_state.js", MockResponse::from_script(&library));
            let origins = origins.clone();
            site.add_route("/run", async move |headers: HeaderMap, Query(query): Query<HashMap<String, String>>| {
                let (script, cookies) = (json!(query["script"]), json!(get_header(&headers, "cookie")));
                MockResponse::from_html(format!(
                    "<script src={CACHED_SCRIPT_PATH}></script><script src=/browser_state.js></script><pre></pre><script>
                    Object.assign(window, {origins});
                    runScript({script}).then(result => {{
                        const report = `${{result}}\\ndocumentCookies=` + {cookies};
                        if (parent !== window) parent.postMessage(report, '*');
                        else Object.assign(document.querySelector('pre'), {{ id: 'done', textContent: report }});
                    }})</script>"
                ))
            });
            site.add_route("/set-cookie/*", async |uri: Uri| {
                (
                    build_cookie_headers(uri.path().trim_start_matches("/set-cookie/")),
                    [("content-type", "text/css")],
                )
            });
            site.add_route("/echo/*", async |uri: Uri, headers: HeaderMap| {
                get_header(&headers, uri.path().trim_start_matches("/echo/")).to_owned()
            });
        }
        main_site.add_route("/echo/login", async |headers: HeaderMap| {
            let status = if headers.contains_key("authorization") { 200 } else { 401 };
            MockResponse::from_body("").status(status).header("www-authenticate", "Basic realm=site")
        });
        let late_cookie_release = CancellationToken::new();
        let release = late_cookie_release.clone();
        main_site.add_route("/late-cookie", async move || {
            release.cancelled().await;
            (build_cookie_headers("late"), "")
        });
        main_site.add_route("/release", async move || {
            late_cookie_release.cancel();
            // Lets the browser store the cookie. A delay that is too short can hide a leak, but cannot fail the test.
            tokio::time::sleep(Duration::from_millis(300)).await;
        });
        Self { main_site, _frame_site: frame_site }
    }

    async fn run_script(&self, client: &McpClient, script: &str) -> String {
        let url =
            url::Url::parse_with_params(&self.main_site.build_url("/run"), [("script", script)]).unwrap();
        let report = read_when_done(client, url.as_str()).await;
        assert!(
            report.contains("documentCookies=") && !report.contains("script failed"),
            "{script}\n{report}"
        );
        report
    }
}

/// Compares the reports of one probe script in a first read and in a read that follows a write.
struct StateProbe<'a> {
    client: &'a McpClient,
    script: &'a str,
    first_report: String,
}

impl<'a> StateProbe<'a> {
    async fn new(client: &'a McpClient, script: &'a str) -> Self {
        let first_report = StateSite::start().run_script(client, script).await;
        assert!(!first_report.contains("marker"), "{first_report}");
        Self { client, script, first_report }
    }

    /// Runs `write_script` on a new site, then the probe, and returns whether the site stayed warm. To prove that the
    /// write took effect, the result of `write_script` must have a marker in each of `written_channels`.
    async fn assert_clean_after(&self, write_script: &str, written_channels: &str) -> bool {
        let site = StateSite::start();
        let write_report = site.run_script(self.client, write_script).await;
        for channel in written_channels.split_whitespace() {
            let mut lines = write_report.lines().filter(|line| line.starts_with(&format!("{channel}=")));
            // `bWFya2Vy` is "marker" in Base64.
            let is_written = lines.any(|line| line.contains("marker") || line.contains("bWFya2Vy"));
            assert!(is_written, "{channel} was not written by: {write_script}\n{write_report}");
        }
        // The probe releases a late cookie itself, so that the cookie arrives after any reset.
        let release_script =
            if write_script.contains("/late-cookie") { "await fetch('/release');" } else { "" };
        let report = site.run_script(self.client, &format!("{release_script} {}", self.script)).await;
        assert!(
            report == self.first_report,
            "state is visible after: {write_script}\n--- expected\n{}\n--- actual\n{report}",
            self.first_report
        );
        count_contexts(&site.main_site) == 1
    }

    /// Each of `cases` has the arguments of `assert_clean_after`.
    async fn assert_clean_and_warm_after(&self, cases: &[(&str, &str)]) {
        let mut cold_scripts = Vec::new();
        for (write_script, written_channels) in cases {
            if !retry_until_warm(async || self.assert_clean_after(write_script, written_channels).await).await
            {
                cold_scripts.push(write_script);
            }
        }
        assert!(cold_scripts.is_empty(), "the site was cold after: {cold_scripts:#?}");
    }
}

const WRITE_SCRIPT: &str = "await writeState(); return readState()";
const WRITE_ON_UNLOAD_SCRIPT: &str = "for (const type of ['pagehide', 'unload', 'visibilitychange']) \
    addEventListener(type, () => writeState());";
const WRITE_ON_TIMER_SCRIPT: &str = "setInterval(() => writeState(['scriptCookies', 'localStorage', 'sessionStorage', \
    'windowName']), 10); setInterval(() => writeState(['indexedDB', 'cacheStorage', 'fileSystem']), 200);";

/// Returns a script that runs `script` in a frame of the origin in the variable `origin_name`.
fn build_frame_script(origin_name: &str, script: &str) -> String {
    format!("return runInFrame({origin_name}, {})", json!(script))
}

/// Returns a script that navigates to a page of the origin in the variable `origin_name`, which runs `script`.
fn build_redirect_script(origin_name: &str, script: &str) -> String {
    format!(
        "location.href = {origin_name} + '/run?script=' + encodeURIComponent({}); await new Promise(() => {{}})",
        json!(script)
    )
}

async fn reset_clears_state_written_by_documents(kind: HostKind) {
    let host = Host::start(kind, &[]).await;
    let client = host.connect_mcp_client().await;
    let probe = StateProbe::new(&client, PROBE_SCRIPT).await;
    let subresource_script = "const link = Object.assign(document.createElement('link'), { rel: 'stylesheet', \
        href: '/set-cookie/stylesheet' }); await new Promise(resolve => document.head.appendChild(link).onload = resolve);";
    let redirect_script = build_redirect_script("mainOrigin", "return readState()");
    let cases = [
        (&*format!("{subresource_script} {WRITE_SCRIPT}"), WINDOW_CHANNELS),
        (WRITE_ON_UNLOAD_SCRIPT, ""),
        (WRITE_ON_TIMER_SCRIPT, ""),
        (
            &format!("await writeState(); {redirect_script}"),
            "documentCookies localStorage sessionStorage indexedDB",
        ),
    ];
    probe.assert_clean_and_warm_after(&cases).await;
    host.stop().await;
}

async fn reset_clears_state_written_by_frames_and_workers(kind: HostKind) {
    let host = Host::start(kind, &[]).await;
    let client = host.connect_mcp_client().await;
    let probe = StateProbe::new(&client, PROBE_SCRIPT).await;
    let worker_script =
        format!("setInterval(() => writeState(['cacheStorage', 'fileSystem']), 20); {WRITE_SCRIPT}");
    let frame_script = format!("{WRITE_ON_UNLOAD_SCRIPT} {WRITE_ON_TIMER_SCRIPT} {WRITE_SCRIPT}");
    let cases = [
        (&*format!("return runInWorker(Worker, {})", json!(worker_script)), WORKER_CHANNELS),
        (&build_frame_script("sameSite", &frame_script), WINDOW_CHANNELS),
        (&build_frame_script("crossSite", &frame_script), WINDOW_CHANNELS),
    ];
    probe.assert_clean_and_warm_after(&cases).await;
    host.stop().await;
}

/// The node may dispose of the tab in these cases.
async fn state_of_origins_that_are_gone_is_not_visible(kind: HostKind) {
    let host = Host::start(kind, &[]).await;
    let client = host.connect_mcp_client().await;
    let probe = StateProbe::new(&client, PROBE_SCRIPT).await;
    for origin_name in ["sameSite", "crossSite"] {
        let write_script = format!(
            "const report = await runInFrame({origin_name}, '{WRITE_SCRIPT}'); document.querySelector('iframe').remove();
            return report"
        );
        probe.assert_clean_after(&write_script, WINDOW_CHANNELS).await;
    }
    let write_and_return_script = "await writeState(); const report = await readState();
        location.href = mainOrigin + '/run?script=' + encodeURIComponent('return ' + JSON.stringify(report));
        await new Promise(() => {})";
    probe
        .assert_clean_after(&build_redirect_script("sameSite", write_and_return_script), WINDOW_CHANNELS)
        .await;

    // Only a top-level document can read the unpartitioned state of another site.
    let top_level_script = build_redirect_script("crossSite", "return readState()");
    let probe = StateProbe::new(&client, &top_level_script).await;
    probe
        .assert_clean_after(&build_redirect_script("crossSite", write_and_return_script), WINDOW_CHANNELS)
        .await;
    host.stop().await;
}

/// The node may dispose of the tab in these cases, so each has its own read: one must not mask another.
async fn state_of_background_workers_and_requests_is_not_visible(kind: HostKind) {
    let host = Host::start(kind, &[]).await;
    let client = host.connect_mcp_client().await;
    let probe_script =
        "return await runInWorker(SharedWorker, 'return `variable=${self.variable}`') + await readState()";
    let write_script =
        format!("return runInWorker(SharedWorker, 'self.variable = `marker`; {WRITE_SCRIPT}')");
    StateProbe::new(&client, probe_script).await.assert_clean_after(&write_script, WORKER_CHANNELS).await;

    let probe = StateProbe::new(&client, "return readState()").await;
    for (write_script, written_channels) in [
        (
            "await navigator.serviceWorker.register('/browser_state.js', { scope: '/marker' }); return readState()",
            "serviceWorkers",
        ),
        (
            "const request = new XMLHttpRequest(); request.open('GET', '/echo/login', true, 'marker', 'password');
            await new Promise(resolve => { request.onloadend = resolve; request.send() }); return readState()",
            "httpAuthentication",
        ),
        ("fetch('/late-cookie', { method: 'POST', keepalive: true })", ""),
        ("navigator.sendBeacon('/late-cookie')", ""),
        ("onpagehide = () => navigator.sendBeacon('/late-cookie')", ""),
    ] {
        probe.assert_clean_after(write_script, written_channels).await;
    }
    host.stop().await;
}

/// Serves `version` of a page and of its resources, all of which a browser would take from its cache. With
/// `uses_cors`, the page's API requests go to `api_site`.
fn serve_versioned_page(
    site: &MockSite,
    api_site: &MockSite,
    version: u32,
    uses_cors: bool,
    preflight_count: &Arc<AtomicUsize>,
) {
    let serve_cacheable = |site: &MockSite, path, response: MockResponse| {
        site.serve_response(path, response.header("cache-control", MAX_AGE))
    };
    let last_modified = format!("Sat, 01 Jan 2000 00:00:0{version} GMT");
    for (path, content_type, body) in [
        ("/script.js", "text/javascript", format!("const scriptVersion = 'v{version}'")),
        ("/style.css", "text/css", format!("#style::after {{ content: 'style v{version}' }}")),
    ] {
        site.serve_response(
            path,
            MockResponse::new(content_type, body).header("last-modified", &last_modified),
        );
    }
    for site in [site, api_site] {
        let preflight_count = Arc::clone(preflight_count);
        site.add_route("/data/*", async move |method: Method| {
            preflight_count.fetch_add((method == Method::OPTIONS).into(), Ordering::Relaxed);
            ([("cache-control", MAX_AGE), ("access-control-allow-origin", "*")], format!("v{version}"))
        });
        let frame_html = format!(
            "<p>frame v{version}<p id=data></p><script>fetch('/data/frame').then(response => response.text())
            .then(text => {{ data.append('frame fetch ' + text); parent.postMessage(1, '*') }})</script>"
        );
        serve_cacheable(site, "/frame", MockResponse::from_html(frame_html));
    }
    let worker_source =
        "fetch('/data/worker').then(response => response.text()).then(text => postMessage(text))";
    serve_cacheable(site, "/worker.js", MockResponse::from_script(worker_source));
    site.serve_response(&format!("/target/{version}"), MockResponse::from_body(format!("v{version}")));
    serve_cacheable(site, "/moved", MockResponse::redirect_to(&format!("/target/{version}")).status(301));
    let frame_origin = api_site.build_cross_site_url("");
    let api_origin = if uses_cors { &*frame_origin } else { "" };
    let html = format!(
        "<script src={CACHED_SCRIPT_PATH}></script><script src=/script.js></script><link rel=stylesheet href=/style.css>
        <p>document v{version}<p id=style></p><pre></pre><script>
        const framesDone = new Promise(resolve => {{ let count = 0; onmessage = () => ++count == 2 && resolve() }});
        const fetchText = async (url, options) => (await fetch(url, options)).text();
        const sendXhr = url => new Promise(resolve => {{
            const request = new XMLHttpRequest();
            request.open('GET', url); request.onloadend = () => resolve(request.responseText); request.send();
        }});
        Promise.all(Object.entries({{
            script: scriptVersion,
            fetch: fetchText('/data/fetch'),
            xhr: sendXhr('/data/xhr'),
            'api fetch': fetchText('{api_origin}/data/api-fetch'),
            'api xhr': sendXhr('{api_origin}/data/api-xhr'),
            'redirected fetch': fetchText('/moved'),
            'worker fetch': new Promise(resolve => new Worker('/worker.js').onmessage = ({{ data }}) => resolve(data)),
        }}).map(async ([name, text]) => `${{name}} ${{await text}}`)).then(async lines => {{
            await framesDone;
            Object.assign(document.querySelector('pre'), {{ id: 'done', textContent: lines.join('\\n') }});
        }})</script><iframe src=/frame></iframe><iframe src={frame_origin}/frame></iframe>"
    );
    serve_cacheable(site, "/", MockResponse::from_html(html));
}

async fn changed_responses_are_not_served_from_cache(kind: HostKind) {
    assert_changes_are_read(kind, false).await;
}

async fn changed_cors_responses_are_not_served_from_cache(kind: HostKind) {
    assert_changes_are_read(kind, true).await;
}

async fn assert_changes_are_read(kind: HostKind, uses_cors: bool) {
    const RESOURCE_NAMES: &str = "document,style,script,fetch,xhr,api fetch,api xhr,redirected fetch,worker fetch,\
        frame,frame fetch,frame,frame fetch";
    let host = Host::start(kind, &[]).await;
    let client = host.connect_mcp_client().await;
    assert_stays_warm(async || {
        let (site, api_site, preflight_count) = (start_site(), MockSite::start(), Arc::default());
        // The second change is read in a tab that has already been reused.
        for version in 1..=3 {
            serve_versioned_page(&site, &api_site, version, uses_cors, &preflight_count);
            let text = read_when_done(&client, &site.build_url("/")).await;
            let expected: Vec<_> =
                RESOURCE_NAMES.split(',').map(|name| format!("{name} v{version}")).collect();
            assert_eq!(text.lines().filter(|line| !line.is_empty()).collect::<Vec<_>>(), expected);
        }
        assert_eq!(preflight_count.load(Ordering::Relaxed), 0, "a simple request caused a CORS preflight");
        // Cacheable CORS data makes the node clear the whole HTTP cache, so the script is requested again.
        uses_cors || count_contexts(&site) == 1
    })
    .await;
    host.stop().await;
}

async fn changed_redirect_and_prefetched_document_are_not_served_from_cache(kind: HostKind) {
    let host = Host::start(kind, &[]).await;
    let client = host.connect_mcp_client().await;
    assert_stays_warm(async || {
        let site = start_site();
        let serve_cacheable = |path, html: &str| {
            let response =
                MockResponse::from_html(format!("<script src={CACHED_SCRIPT_PATH}></script>{html}"));
            site.serve_response(path, response.header("cache-control", MAX_AGE))
        };
        let serve_redirect = |location| {
            let response = MockResponse::redirect_to(location).status(301);
            site.serve_response("/moved", response.header("cache-control", MAX_AGE))
        };
        serve_cacheable("/next", "<p>Old next page");
        serve_cacheable(
            "/old",
            "<p>Old target</p><link rel=prefetch href=/next onload=\"document.body.id = 'done'\" \
            onerror=\"document.body.id = 'done'\">",
        );
        assert_eq!(read_when_done(&client, &serve_redirect("/old")).await, "Old target");

        client.read_page(&serve_cacheable("/next", "<p>New next page")).await.assert_body_eq("New next page");
        serve_cacheable("/new", "<p>New target");
        client.read_page(&serve_redirect("/new")).await.assert_body_eq("New target");
        count_contexts(&site) == 1
    })
    .await;
    host.stop().await;
}
