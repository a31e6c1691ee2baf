//! Tests that load changes how long a read takes, but not its reply, unless the reply says that the node is overloaded.

use futures::future::join_all;
use porthole_tests::{
    fixtures::{
        mock_site::{MockResponse, MockSite},
        pages::concat_numbered,
    },
    harness::hosts::{Host, HostKind},
};

use crate::node::waiting::build_script_page;

crate::scenarios!(own(BINARY): [#[slow] concurrent_replies_equal_the_idle_reply_or_report_overload]);

const CALLER_COUNT: usize = 32;

/// Serves pages that each depend on one of the node's timeouts, and show "Arrived" if they are read correctly.
fn serve_timing_sensitive_pages(site: &MockSite) -> Vec<String> {
    let service_worker_script = "onactivate = event => event.waitUntil(clients.claim());
        onfetch = event => event.request.url.endsWith('/made') && event.respondWith(new Response('Arrived'))";
    site.serve_response("/service.js", MockResponse::from_script(service_worker_script));
    // `compute` does a fixed amount of work, whereas a busy-wait would do less under load.
    let compute_function = "const compute = count => { for (let n = 0; n < count; n++) window.hash = Math.imul(window.hash ^ n, 31) };";
    let scripts = [
        "for (let n = 0; n < 60; n++) { await new Promise(requestAnimationFrame); compute(2e4) } show('Arrived')",
        "compute(2e7); show('Arrived')",
        "show('Arrived'); compute(5e6); await pause(3000); document.body.innerHTML = 'Subscribe to go on'",
        "show(await Promise.race([get('/after/100/Arrived'), pause(1500).then(() => 'Timed out')]))",
        "main.addEventListener('transitionend', () => show('Arrived')); main.offsetTop; main.style = 'color:red;transition:color 1s'",
        "navigator.serviceWorker.oncontrollerchange = async () => show(await get('/made')); navigator.serviceWorker.register('/service.js')",
    ];
    let pages = scripts.map(|script| build_script_page(&format!("{compute_function} {script}")));
    let table_rows = concat_numbered(500, |n| format!("<tr><td>Berth {n}<td>North pier<td>{n} crowns"));
    let file = MockResponse::new("text/plain", format!("Arrived\n{}", "line\n".repeat(50_000)));
    let responses = pages
        .into_iter()
        .chain([format!("<p>Arrived</p><table>{table_rows}</table>")])
        .map(MockResponse::from_html);
    responses
        .chain([file])
        .enumerate()
        .map(|(index, response)| site.serve_response(&format!("/{index}"), response))
        .collect()
}

async fn concurrent_replies_equal_the_idle_reply_or_report_overload(kind: HostKind) {
    let (host, site) = (Host::start(kind, &[]).await, MockSite::start());
    let (client, urls) = (host.connect_mcp_client().await, serve_timing_sensitive_pages(&site));
    let mut idle_replies = Vec::new();
    for url in &urls {
        let reply = client.read_page(url).await;
        reply.assert_contains_in_order(&["Arrived"]);
        idle_replies.push(reply);
    }
    let replies = join_all(urls.iter().cycle().take(CALLER_COUNT).map(|url| client.read_page(url))).await;
    let mut equal_count = 0;
    for (reply, idle_reply) in replies.iter().zip(idle_replies.iter().cycle()) {
        equal_count += usize::from(reply.text == idle_reply.text);
        assert!(
            reply.text == idle_reply.text || reply.get_notes().contains("overloaded"),
            "expected the idle reply:\n{:.1500}\ngot:\n{:.1500}",
            idle_reply.text,
            reply.text
        );
    }
    assert!(equal_count >= urls.len(), "only {equal_count} of {CALLER_COUNT} replies equal the idle reply");
    host.stop().await;
}
