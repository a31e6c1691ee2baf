//! Tests the `User-Agent` and `Accept-Language` that sites receive.

use std::sync::{Arc, Mutex};

use axum::http::HeaderMap;
use porthole_tests::{
    fixtures::mock_site::{MockResponse, MockSite},
    harness::{
        hosts::{self, Host, HostKind},
        rest_client::RestClient,
    },
};
use serde_json::json;

use crate::hosts::command_line::run_porthole;

crate::scenarios!(
    once: [
        browser_appends_product_and_contact_to_its_user_agent,
        plain_http_user_agent_has_contact,
        contact_that_would_break_a_header_is_rejected,
    ],
);

const CONTACT_SETTING: (&str, &str) = ("PORTHOLE_CONTACT", "ops@a.example");
const PRODUCT_TOKEN: &str = concat!("Porthole/", env!("CARGO_PKG_VERSION"));

/// Serves `path`, and returns the `User-Agent` and `Accept-Language` of each request for it.
fn record_headers(site: &MockSite, path: &str) -> Arc<Mutex<Vec<[String; 2]>>> {
    let requests = Arc::<Mutex<Vec<_>>>::default();
    let recorded_requests = Arc::clone(&requests);
    site.add_route(path, async move |headers: HeaderMap| {
        let get_header = |name| headers.get(name).map_or("", |value| value.to_str().unwrap()).to_owned();
        requests.lock().unwrap().push(["user-agent", "accept-language"].map(get_header));
        "Recorded"
    });
    recorded_requests
}

/// Returns the user agent that `chrome` has when Porthole does not launch it.
async fn read_default_user_agent(chrome: &str) -> String {
    let home = tempfile::tempdir().unwrap();
    let output = hosts::build_isolated_command(
        hosts::write_offline_chrome_wrapper(&home, chrome),
        &home,
        &[],
    )
    .args(["--headless", "--user-data-dir=profile", "--dump-dom"])
    .arg("data:text/html,<body><script>document.body.textContent = '|' + navigator.userAgent + '|'</script>")
    .output()
    .await;
    String::from_utf8(output.unwrap().stdout).unwrap().split('|').nth(1).unwrap().to_owned()
}

async fn browser_appends_product_and_contact_to_its_user_agent() {
    let headless_shell = which::which("chromium-headless-shell").map(|path| path.display().to_string());
    for chrome in headless_shell.into_iter().chain([hosts::find_full_chromium()]) {
        let host = Host::start(HostKind::Binary, &[CONTACT_SETTING, ("PORTHOLE_CHROME", &chrome)]).await;
        let site = MockSite::start();
        let requests = record_headers(&site, "/record");
        site.serve_response(
            "/worker.js",
            MockResponse::from_script("fetch('/record?worker').then(() => postMessage(1))"),
        );
        let html = format!(
            "<iframe src='{}'></iframe><script>new Worker('/worker.js').onmessage = () => document.body.id = 'done'</script>",
            site.build_cross_site_url("/record")
        );
        let client = host.connect_mcp_client().await;
        client
            .read_page_with(&site.serve_page("/", html), json!({ "waitForSelector": "#done" }))
            .await
            .get_body();
        let runtime = RestClient::from_host(&host).create_runtime(json!({})).await;
        runtime.open_page(&site.build_url("/record")).await;
        host.stop().await;

        let expected = format!("{} {PRODUCT_TOKEN} (+ops@a.example)", read_default_user_agent(&chrome).await);
        let requests = requests.lock().unwrap();
        assert_eq!(requests.len(), 3, "expected requests from a frame, a worker and a run");
        for [user_agent, languages] in requests.iter() {
            assert_eq!(*user_agent, expected);
            assert!(languages.starts_with("en-US,en"), "{languages}");
        }
    }
}

async fn plain_http_user_agent_has_contact() {
    let site = MockSite::start();
    let (url, requests) = (site.serve_page("/", "<a href=/a>A</a>"), record_headers(&site, "/robots.txt"));
    site.serve_page("/a", "A");
    for (settings, expected_suffix) in [(&[][..], ""), (&[CONTACT_SETTING], "; +ops@a.example")] {
        run_porthole(&["map", &url], settings).await.assert_text_contains("/a");
        let [user_agent, _] = requests.lock().unwrap().pop().unwrap();
        assert_eq!(user_agent, format!("Mozilla/5.0 (compatible; {PRODUCT_TOKEN}{expected_suffix})"));
    }
}

async fn contact_that_would_break_a_header_is_rejected() {
    for command in ["node", "serve"] {
        run_porthole(&[command, "--contact", "ops@a.example\r\nCookie: a"], &[])
            .await
            .assert_error("PORTHOLE_CONTACT: must be");
    }
}
