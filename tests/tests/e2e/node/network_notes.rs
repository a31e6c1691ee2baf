//! Tests that a request causes a note if text may be missing without it, and no note if the page is complete.

use std::convert::Infallible;

use axum::response::{Sse, sse::Event};
use futures::{StreamExt, stream};
use porthole_tests::fixtures::{
    forbidden::ForbiddenListener,
    mock_site::{MockResponse, MockSite, get_unreachable_url},
};

use crate::{TestContext, node::waiting::serve_script_page};

crate::scenarios!(
    shared(BINARY): [
        failed_data_request_is_reported_with_status_and_url,
        failure_is_reported_on_any_sign_of_missing_content,
        complete_page_has_no_note_about_failed_requests,
        only_refusals_that_may_lose_text_are_reported,
        only_streams_and_workers_that_may_bring_text_are_reported,
    ],
);

fn serve_status(site: &MockSite, path: &str, status: u16) -> String {
    site.serve_response(path, MockResponse::from_body("no").status(status))
}

async fn failed_data_request_is_reported_with_status_and_url(
    TestContext { client, site, .. }: TestContext<'_>,
) {
    for status in [401, 403, 404, 500] {
        let api_url = serve_status(site, "/api/berths", status);
        let script = "const response = await fetch('/api/berths?key=hushed'); if (response.ok) show(await response.text())";
        client
            .read_page(&serve_script_page(site, script))
            .await
            .assert_note(&format!("HTTP {status} from {api_url})"))
            .assert_excludes("hushed");
    }
    let api_url = format!("{}/berths", get_unreachable_url().trim_end_matches('/'));
    client
        .read_page(&serve_script_page(site, &format!("fetch('{api_url}').catch(() => {{}})")))
        .await
        .assert_note(&format!("no usable response from {api_url}"));
}

async fn failure_is_reported_on_any_sign_of_missing_content(
    TestContext { client, site, .. }: TestContext<'_>,
) {
    serve_status(site, "/outage", 503);
    for script in [
        "show(await (await fetch('/missing')).json())",
        "await get('/missing'); main.insertAdjacentHTML('beforeend', '<ul></ul>')",
        "await get('/missing'); main.insertAdjacentHTML('beforeend', '<p>Price: <span id=price></span>')",
        "await get('/missing'); show('Could not load the prices.')",
        "await get('/outage')",
        "await pause(3000); await get('/outage')",
    ] {
        let reply = client.read_page(&serve_script_page(site, &format!("show('Article'); {script}"))).await;
        assert!(
            reply.get_notes().contains("1 request for scripts or data failed"),
            "{script}\n{}",
            reply.text
        );
    }
}

async fn complete_page_has_no_note_about_failed_requests(TestContext { client, site, .. }: TestContext<'_>) {
    serve_status(site, "/api/me", 401);
    serve_status(site, "/collect", 500);
    let cross_site_script =
        format!("await import('{}').catch(() => {{}})", site.build_cross_site_url("/widget.js"));
    for script in [
        "await (await fetch('/versions.json')).json()",
        "main.insertAdjacentHTML('beforeend', '<div id=comments></div>'); await get('/api/me')",
        "navigator.sendBeacon('/missing'); await fetch('/collect', { method: 'POST' })",
        "main.insertAdjacentHTML('beforeend', '<div id=modal-root></div><span id=target></span><nav><ul></ul></nav>'); await get('/optional')",
        "main.insertAdjacentHTML('beforeend', '<img src=/missing.png><link rel=stylesheet href=/missing.css>')",
        "await import('/js/analytics.js')",
        &cross_site_script,
    ] {
        let reply = client.read_page(&serve_script_page(site, &format!("show('Article'); {script}"))).await;
        assert_eq!(reply.get_notes(), "", "{script}");
    }
}

async fn only_refusals_that_may_lose_text_are_reported(TestContext { client, site, .. }: TestContext<'_>) {
    let forbidden_listener = ForbiddenListener::start();
    let origin = format!("http://{}", forbidden_listener.get_authority());
    let html = format!(
        "<style>@font-face {{ font-family: a; src: url({origin}/a.woff2) }}</style><p style=font-family:a>Article<img src={origin}/a.png>
        <script async src={origin}/gtag.js></script><script>navigator.sendBeacon('{origin}/visit')</script>"
    );
    client.read_page(&site.serve_page("/", html)).await.assert_body_eq("Article").assert_no_notes();
    client
        .read_page(&serve_script_page(site, &format!("show(await get('{origin}/berths'))")))
        .await
        .assert_note("Porthole's guard, not the site, refused");
}

async fn only_streams_and_workers_that_may_bring_text_are_reported(
    TestContext { client, site, .. }: TestContext<'_>,
) {
    site.add_route("/events", || async {
        Sse::new(stream::iter([Ok::<_, Infallible>(Event::default().data("Row"))]).chain(stream::pending()))
    });
    site.serve_response("/shared.js", MockResponse::from_script(""));
    client
        .read_page(&serve_script_page(
            site,
            "new EventSource('/events').onmessage = ({ data }) => show(data)",
        ))
        .await
        .assert_note("live connection");
    let script =
        "show('Article'); onload = () => { new EventSource('/events'); new SharedWorker('/shared.js') }";
    client.read_page(&serve_script_page(site, script)).await.assert_no_notes();
}
