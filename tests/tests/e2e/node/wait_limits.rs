//! Tests the limits of page settling: a read does not wait for unbounded activity, and says what it gave up on.

use porthole_tests::fixtures::mock_site::MockResponse;
use serde_json::json;

use super::waiting::serve_script_page;
use crate::TestContext;

crate::scenarios!(
    shared(BINARY): [
        infinite_scroll_is_bounded_with_warning,
        periodic_timers_and_polling_are_not_awaited,
        stalled_image_is_not_awaited,
        long_poll_times_out_with_warning,
        stalled_script_does_not_block_page_content,
        frames_and_service_workers_do_not_stall_read,
        #[quick] failed_requests_are_reported,
        persistent_loading_indicator_is_reported,
        wait_for_selector_waits_and_times_out,
        wait_for_timeout_waits_in_real_time,
    ],
);

async fn infinite_scroll_is_bounded_with_warning(TestContext { client, site, .. }: TestContext<'_>) {
    let triggers = [
        "new IntersectionObserver(([entry]) => entry.isIntersecting && more()).observe(document.querySelector('footer'))",
        "addEventListener('scroll', () => scrollY + innerHeight > document.body.scrollHeight - 50 && more()); more()",
    ];
    for (trigger, max_batch_count) in
        triggers.into_iter().flat_map(|trigger| [(trigger, "3"), (trigger, "Infinity")])
    {
        let script = format!(
            "let batch = 0, busy = false; const more = async () => {{ if (busy || batch >= {max_batch_count}) return; busy = true;
                main.insertAdjacentHTML('beforeend', `<p style=height:1500px>${{await get('/after/10/Batch-' + ++batch)}}`); busy = false }};
            await pause(0); {trigger}"
        );
        let reply = client.read_page(&serve_script_page(site, &script)).await;
        reply.assert_contains_in_order(&["Batch-1", "Batch-2", "Batch-3"]).assert_excludes("Batch-20");
        if max_batch_count == "3" {
            reply.assert_no_notes()
        } else {
            reply.assert_note("Scrolling stopped at its limit")
        };
    }
}

async fn periodic_timers_and_polling_are_not_awaited(TestContext { client, site, .. }: TestContext<'_>) {
    for script in [
        "setInterval(() => main.textContent = new Date().toISOString(), 1000)",
        "(function draw(time) { main.style.opacity = 0.5 + time % 100 / 400; requestAnimationFrame(draw) })(0)",
        "main.animate({ rotate: ['0deg', '360deg'] }, { duration: 900, iterations: Infinity })",
        "setInterval(() => get('/after/20/poll'), 500)",
        "for (;;) await get('/after/20/poll')",
        "for (;;) await pause(0)",
"setInterval(() => { main.textContent = Date.now(); document.head.append(Object.assign(document.createElement('script'),
            { src: '/after/700/0?' + Date.now() })) }, 1000)",
        "setTimeout(() => location.reload(), 60000); setTimeout(show, 3600000, 'An hour later')",
    ] {
        client
            .read_page(&serve_script_page(site, script))
            .await
            .assert_contains_in_order(&["Header", "Footer"])
            .assert_excludes("never settled")
            .assert_excludes("An hour later");
    }
}

async fn stalled_image_is_not_awaited(TestContext { client, site, .. }: TestContext<'_>) {
    let url = serve_script_page(
        site,
        "main.innerHTML = '<img src=/never>'; addEventListener('load', () => show('Loaded'))",
    );
    client.read_page(&url).await.assert_contains_in_order(&["Header", "\nLoaded\nFooter"]).assert_no_notes();
    let url = serve_script_page(
        site,
        "main.innerHTML = '<img src=/never>'; main.firstChild.onload = () => show('Caption')",
    );
    client.read_page(&url).await.assert_note("Did not wait for 1 image");
    let url = serve_script_page(site, "main.innerHTML = 'Parking: <img src=/never alt=Included>'");
    client.read_page(&url).await.assert_note("Did not wait for 1 image");
}

async fn long_poll_times_out_with_warning(TestContext { client, site, .. }: TestContext<'_>) {
    let url = serve_script_page(site, "get('/never'); await pause(1000); show('Arrived')");
    client.read_page(&url).await.assert_contains_in_order(&["Header", "Arrived"]).assert_note(&format!(
        "Gave up waiting for 1 request that had not finished (first: {})",
        site.build_url("/never")
    ));
}

async fn stalled_script_does_not_block_page_content(TestContext { client, site, .. }: TestContext<'_>) {
    let url = site.serve_page(
        "/",
        format!("<p>Above</p><script src={}></script><p>Below", site.build_cross_site_url("/never")),
    );
    client.read_page(&url).await.assert_body_eq("Above\n\nBelow").assert_note("content may be missing");
}

async fn frames_and_service_workers_do_not_stall_read(TestContext { client, site, .. }: TestContext<'_>) {
    site.serve_page("/far", "Far frame");
    let service_worker_script = "onactivate = event => event.waitUntil(clients.claim());
        onfetch = event => event.request.url.endsWith('/made') && event.respondWith(new Response('From the service worker'))";
    site.serve_response("/service.js", MockResponse::from_script(service_worker_script));
    site.serve_response(
        "/shared.js",
        MockResponse::from_script("onconnect = ({ ports }) => ports[0].postMessage(0)"),
    );
    let script = format!(
        "main.innerHTML = '<iframe src={0}></iframe><iframe loading=lazy style=margin-top:9000px src={0}></iframe>';
        navigator.serviceWorker.register('/service.js')",
        site.build_cross_site_url("/far")
    );
    client
        .read_page(&serve_script_page(site, &script))
        .await
        .assert_contains_in_order(&["Far frame", "Far frame"])
        .assert_no_notes();
    client
        .read_page(&serve_script_page(site, "new SharedWorker('/shared.js')"))
        .await
        .assert_contains_in_order(&["Footer"])
        .assert_note("shared worker");
    let service_worker_page_html = "<body><script>navigator.serviceWorker.register('/service.js');
        navigator.serviceWorker.oncontrollerchange = async () => document.body.append(await (await fetch('/made')).text())</script>";
    client
        .read_page(&site.serve_page("/", service_worker_page_html))
        .await
        .assert_body_eq("From the service worker");
}

async fn failed_requests_are_reported(TestContext { client, site, .. }: TestContext<'_>) {
    site.serve_response("/api", MockResponse::from_body("").status(503));
    for script in ["get('/api')", "import('/missing.js')"] {
        client
            .read_page(&serve_script_page(site, script))
            .await
            .assert_note("1 request for scripts or data failed");
    }
}

async fn persistent_loading_indicator_is_reported(TestContext { client, site, .. }: TestContext<'_>) {
    for script in
        ["show('Loading results…')", "main.innerHTML = '<div role=progressbar style=height:9px></div>'"]
    {
        client
            .read_page(&serve_script_page(site, script))
            .await
            .assert_note("still looks as if it is loading");
    }
}

async fn wait_for_selector_waits_and_times_out(TestContext { client, site, .. }: TestContext<'_>) {
    let url = serve_script_page(site, "main.innerHTML = `<p class=late>${await get('/after/5000/Arrived')}`");
    let read_with_selector =
        async |selector| client.read_page_with(&url, json!({ "waitForSelector": selector })).await;
    let (matched_reply, timeout_reply) =
        tokio::join!(read_with_selector(".late"), read_with_selector("#absent"));
    matched_reply.assert_contains_in_order(&["Arrived"]).assert_no_notes();
    timeout_reply.assert_error(if timeout_reply.text.contains("overloaded") {
        "too little CPU time to read the page within 10000 ms"
    } else {
        "Timeout of 10000ms reached waiting for DOM selector \"#absent\""
    });
}

async fn wait_for_timeout_waits_in_real_time(TestContext { client, site, .. }: TestContext<'_>) {
    let url = serve_script_page(site, "show(await get('/after/6000/Arrived'))");
    client
        .read_page_with(&url, json!({ "waitForTimeout": 3000 }))
        .await
        .assert_contains_in_order(&["Arrived"])
        .assert_no_notes();
}
