//! Tests page settling: with default arguments, a read captures deferred content.

use std::{convert::Infallible, time::Duration};

use axum::{
    body::Body,
    extract::{WebSocketUpgrade, ws::Message},
    response::{Sse, sse::Event},
};
use futures::{StreamExt, stream};
use porthole_tests::fixtures::{
    mock_site::{MockResponse, MockSite},
    pages::{concat_numbered, generate_filler_text},
};
use tokio::time::sleep;

use crate::TestContext;

crate::scenarios!(
    shared(BINARY): [
        timer_content_is_captured,
        fetched_content_is_captured,
        slow_request_is_awaited,
        loading_indicator_extends_request_timeout,
        #[quick] websocket_and_sse_content_is_captured,
        worker_content_is_captured,
        socket_is_awaited_while_the_page_shows_activity,
        scripts_that_wait_for_input_are_run,
        synthetic_input_does_not_press_keys_or_navigate,
        service_worker_activation_is_awaited,
        lazy_loaded_content_is_captured,
        final_value_replaces_transient_placeholder,
        scrolling_does_not_change_reported_title_or_url,
        settled_page_has_no_spurious_warnings,
        image_is_awaited_when_script_depends_on_it,
        late_timers_do_not_remove_captured_content,
        streamed_document_is_read_completely,
    ],
);

/// Returns a page with a header and footer that runs `script`. `script` can call `show(text)` to append text between
/// them, `get(url)` to fetch a body, and `pause(ms)` to sleep.
pub(crate) fn build_script_page(script: &str) -> String {
    format!(
        "<header>Header {}</header><main></main><footer>Footer</footer><script>
        const main = document.querySelector('main'), show = text => main.append(text + ' ');
        const get = async (url, options) => (await fetch(url, options)).text();
        const pause = ms => new Promise(resolve => setTimeout(resolve, ms));
        (async () => {{ {script} }})()</script>",
        generate_filler_text(1, 100)
    )
}

pub(crate) fn serve_script_page(site: &MockSite, script: &str) -> String {
    site.serve_page("/", build_script_page(script))
}

async fn assert_content_captured(TestContext { client, site, .. }: &TestContext<'_>, scripts: &[&str]) {
    for script in scripts {
        let reply = client.read_page(&serve_script_page(site, script)).await;
        assert!(reply.get_body().contains("\nArrived\n"), "{script}\n{}", reply.text);
        assert!(
            reply.get_notes().is_empty() || reply.get_notes().contains("live connection"),
            "{script}\n{}",
            reply.text
        );
    }
}

async fn timer_content_is_captured(context: TestContext<'_>) {
    let scripts = [
        "show('Arrived')",
        "await pause(1500); show('Arrived')",
        "await pause(6000); show('Arrived')",
        "for (let n = 0; n < 30; n++) await pause(50); show('Arrived')",
        "for (let n = 0; n < 60; n++) await new Promise(requestAnimationFrame); show('Arrived')",
        "requestIdleCallback(() => show('Arrived'))",
"setInterval(get, 1000, '/after/0/beat'); await pause(5000); show('Arrived')",
"let ticks = 0; setInterval(() => ++ticks === 30 && show('Arrived'), 100)",
"main.innerHTML = '<input>'; await pause(3000); main.firstChild.value = 'Arrived'",
        "onload = () => setTimeout(show, 700, 'Arrived')",
        "setTimeout(`show('Arrived')`, 300)",
        "scheduler.postTask(() => show('Arrived'), { delay: 900 })",
        "const start = Date.now(), id = setInterval(() => Date.now() - start > 1200 && (show('Arrived'), clearInterval(id)), 100)",
        "const end = performance.now() + 300; while (performance.now() < end); await pause(100); show('Arrived')",
        "for (const letter of 'Arrived') { await pause(600); main.append(letter) }",
        "await main.animate({ color: ['red', 'blue'] }, 1500).finished; show('Arrived')",
        "main.addEventListener('transitionend', () => show('Arrived')); main.offsetTop; main.style = 'color:red;transition:color 1s'",
        "const { port1, port2 } = new MessageChannel; let n = 0;
         port1.onmessage = () => { const end = performance.now() + 5; while (performance.now() < end); n++ < 60 ? port2.postMessage(0) : show('Arrived') };
         port2.postMessage(0)",
    ];
    assert_content_captured(&context, &scripts).await;
}

async fn fetched_content_is_captured(context: TestContext<'_>) {
    let padding_exports = concat_numbered(30_000, |n| format!("export const value{n} = {n};\n"));
    context.site.serve_response(
        "/word.js",
        MockResponse::from_script(padding_exports + "export default 'Arrived'").with_delay_ms(100),
    );
    context.site.serve_response(
        "/module.js",
        MockResponse::from_script("export { default } from './word.js'").with_delay_ms(100),
    );
    context
        .site
        .serve_response("/classic.js", MockResponse::from_script("show('Arrived')").with_delay_ms(200));
    let cross_site_script =
        format!("show(await get('{}'))", context.site.build_cross_site_url("/after/200/Arrived"));
    let scripts = [
        "await pause(400); await get('/after/200/a'); await pause(400); show(await get('/after/200/Arrived'))",
        "for (let page = 0; page < 12; page++) await get('/after/30/list?page=' + page); show('Arrived')",
        "const request = new XMLHttpRequest; request.open('GET', '/after/300/Arrived'); request.onload = () => show(request.response); request.send()",
        "show(await Promise.race([get('/after/300/Arrived'), pause(1500).then(() => 'Timed out')]))",
        "show((await import('/module.js')).default)",
        "document.head.append(Object.assign(document.createElement('script'), { src: '/classic.js' }))",
        "await fetch('/after/0/unread', { cache: 'no-store' }); show('Arrived')",
        &cross_site_script,
    ];
    assert_content_captured(&context, &scripts).await;
}

async fn slow_request_is_awaited(context: TestContext<'_>) {
    assert_content_captured(
        &context,
        &[
            "onload = async () => show(await get('/after/1500/Arrived'))",
            "show(await get('/after/3000/Arrived'))",
        ],
    )
    .await;
}

async fn loading_indicator_extends_request_timeout(context: TestContext<'_>) {
    assert_content_captured(
        &context,
        &["show('Loading…'); main.textContent = await get('/after/6000/Arrived')"],
    )
    .await;
}

async fn websocket_and_sse_content_is_captured(context: TestContext<'_>) {
    context.site.add_route("/socket", |upgrade: WebSocketUpgrade| async {
        upgrade.on_upgrade(|mut socket| async move {
            while let Some(Ok(Message::Text(text))) = socket.recv().await {
                sleep(Duration::from_millis(400)).await;
                socket.send(Message::Text(text)).await.ok();
            }
        })
    });
    context.site.add_route("/events", || async {
        let first_event = stream::once(sleep(Duration::from_millis(400)))
            .map(|()| Ok::<_, Infallible>(Event::default().data("Arrived")));
        Sse::new(first_event.chain(stream::pending()))
    });
    let scripts = [
        "const socket = new WebSocket('/socket'); socket.onopen = () => socket.send('hello');
         socket.onmessage = ({ data }) => data === 'hello' ? socket.send('Arrived') : show(data)",
        "new EventSource('/events').onmessage = ({ data }) => show(data)",
    ];
    assert_content_captured(&context, &scripts).await;
}

async fn socket_is_awaited_while_the_page_shows_activity(TestContext { client, site, .. }: TestContext<'_>) {
    site.add_route("/socket", |upgrade: WebSocketUpgrade| async {
        upgrade.on_upgrade(|mut socket| async move {
            socket.send(Message::text("Running")).await.ok();
            sleep(Duration::from_secs(3)).await;
            socket.send(Message::text("Arrived")).await.ok();
            while let Some(Ok(_)) = socket.recv().await {}
        })
    });
    let indicators = [
        "main.innerHTML = '<i class=app-spinner style=display:block;height:9px></i>'",
        "main.dataset.scriptState = 'running'",
        "show('Loading rows…')",
    ];
    let reads = indicators.iter().enumerate().map(async |(index, indicator)| {
        let script = format!(
            "new WebSocket('/socket').onmessage = ({{ data }}) => {{
                if (data === 'Running') {{ {indicator} }} else {{ main.textContent = data; delete main.dataset.scriptState }} }}"
        );
        let url = site.serve_page(&format!("/{index}"), build_script_page(&script));
        client.read_page(&url).await.assert_contains_in_order(&["Arrived"]).assert_no_notes();
    });
    futures::future::join_all(reads).await;
}

async fn scripts_that_wait_for_input_are_run(context: TestContext<'_>) {
    let scripts = [
        "for (const type of ['mousemove', 'keydown', 'touchstart', 'wheel']) addEventListener(type, () => show('Arrived'), { once: true })",
        "const types = ['keydown', 'touchstart'], run = () => { types.forEach(type => document.removeEventListener(type, run)); show('Arrived') };
         types.forEach(type => document.addEventListener(type, run))",
        "let moveCount = 0; onmousemove = async () => ++moveCount === 2 && show(await get('/after/100/Arrived'))",
        "await pause(800); document.body.addEventListener('mouseover', () => setTimeout(show, 300, 'Arrived'), { once: true })",
    ];
    assert_content_captured(&context, &scripts).await;
}

async fn synthetic_input_does_not_press_keys_or_navigate(TestContext { client, site, .. }: TestContext<'_>) {
    site.serve_page("/advert", "Advert");
    let script = "for (const type of ['click', 'mousedown', 'pointerdown', 'input', 'keydown']) addEventListener(type, () => show('Pressed'));
        addEventListener('mousemove', () => { show('Moved'); location = '/advert'; setTimeout(() => location = '/advert', 100) }, { once: true })";
    client
        .read_page(&serve_script_page(site, script))
        .await
        .assert_contains_in_order(&["Header", "\nMoved\n"])
        .assert_excludes("Pressed")
        .assert_no_notes();
    assert_eq!(site.get_request_count("/advert"), 0);
}

async fn service_worker_activation_is_awaited(context: TestContext<'_>) {
    let service_worker_script = "oninstall = event => event.waitUntil(fetch('/after/700/cached'));
        onactivate = event => event.waitUntil(clients.claim());
        onfetch = event => event.request.url.endsWith('/made') && event.respondWith(new Response('Arrived'))";
    context.site.serve_response("/service.js", MockResponse::from_script(service_worker_script));
    let scripts = [
        "navigator.serviceWorker.addEventListener('controllerchange', async () => show(await get('/made')));
         navigator.serviceWorker.register('/service.js')",
        "navigator.serviceWorker.register('/service.js'); await navigator.serviceWorker.ready; show('Arrived')",
    ];
    assert_content_captured(&context, &scripts).await;
}

async fn worker_content_is_captured(context: TestContext<'_>) {
    let script = "const worker = new Worker('/worker.js'); worker.onmessage = ({ data }) => show(data); worker.postMessage(0)";
    for worker_script in [
        "const end = Date.now() + 400; while (Date.now() < end); postMessage('Arrived')",
        "setTimeout(postMessage, 1200, 'Arrived')",
        "onmessage = async () => postMessage(await (await fetch('/after/300/Arrived')).text())",
    ] {
        context.site.serve_response("/worker.js", MockResponse::from_script(worker_script).with_delay_ms(50));
        assert_content_captured(&context, &[script]).await;
        assert_content_captured(&context, &[&script.replace("js')", "js', { type: 'module' })")]).await;
    }
    // `/late.js` is delayed by 1100 ms, longer than a worker is expected to take to start.
    context.site.serve_response(
        "/late.js",
        MockResponse::from_script("onmessage = () => postMessage('Arrived')").with_delay_ms(1100),
    );
    context.site.serve_response("/worker.js", MockResponse::from_script("import '/late.js'"));
    let delayed_scripts =
        [script.replace("/worker", "/late"), script.replace("js')", "js', { type: 'module' })")];
    assert_content_captured(&context, &delayed_scripts.each_ref().map(String::as_str)).await;
    for invalid_worker_response in [
        MockResponse::from_script(""),
        MockResponse::from_script("syntax error"),
        MockResponse::from_body("").status(404),
    ] {
        context.site.serve_response("/worker.js", invalid_worker_response);
        context
            .client
            .read_page(&serve_script_page(context.site, script))
            .await
            .assert_contains_in_order(&["Footer"])
            .assert_excludes("never settled");
    }
}

async fn lazy_loaded_content_is_captured(context: TestContext<'_>) {
    context.site.serve_page("/frame", "Arrived");
    let prepend_scroll_offset =
        |script| format!("main.style = 'margin-top: calc(100vh + 9000px); min-height: 9px'; {script}");
    let scripts = [
        "new IntersectionObserver(async ([entry], watcher) => { if (!entry.isIntersecting) return;
            watcher.disconnect(); await pause(200); show(await get('/after/100/Arrived')) }).observe(main)",
        "addEventListener('scroll', () => main.getBoundingClientRect().top < innerHeight && !main.textContent && show('Arrived'))",
        "let timer; onscroll = () => { clearTimeout(timer);
            timer = setTimeout(async () => scrollY > 8000 && (main.textContent = await get('/after/100/Arrived')), 200) }",
        "main.innerHTML = '<iframe loading=lazy src=/frame></iframe>'",
"show('Arrived'); (onscroll = () => main.style.opacity = +(main.getBoundingClientRect().top < innerHeight))()",
"main.innerHTML = '<p>First holder<p>Second holder<p>Third holder'; onscroll = () => scrollY > 8000 && (main.textContent = 'Arrived')",
"document.documentElement.style = 'height:100%;overflow:hidden'; document.body.style = 'height:100%;overflow:auto';
            document.body.addEventListener('scroll', () => main.textContent = 'Arrived')",
"const pane = document.createElement('div'); pane.style = 'height:90vh;overflow:auto'; main.before(pane); pane.append(main);
            addEventListener('scroll', ({ target }) => target === pane && (main.textContent = 'Arrived'), true)",
    ];
    assert_content_captured(&context, &scripts.map(prepend_scroll_offset).each_ref().map(String::as_str))
        .await;
}

async fn image_is_awaited_when_script_depends_on_it(TestContext { client, site, .. }: TestContext<'_>) {
    site.serve_response(
        "/slow.svg",
        MockResponse::new("image/svg+xml", "<svg xmlns='http://www.w3.org/2000/svg' width='77' height='9'/>")
            .with_delay_ms(60),
    );
    for wait_script in [
        "img.onload = show",
        "img.addEventListener('load', show)",
        "img.decode().then(show)",
        "addEventListener('load', show)",
    ] {
        let html = format!(
            "Photo<img id=img src=/slow.svg><script>const show = () => img.after(' is ' + img.naturalWidth); {wait_script}</script>"
        );
        client.read_page(&site.serve_page("/", html)).await.assert_body_eq("Photo is 77");
    }
    let captioned_image_html = "<div style='overflow:hidden;position:relative'><img src=/never style=display:block><p style=position:absolute;top:0>Caption</div>";
    client.read_page(&site.serve_page("/", captioned_image_html)).await.assert_body_eq("Caption");
}

async fn late_timers_do_not_remove_captured_content(TestContext { client, site, .. }: TestContext<'_>) {
    site.serve_page("/sign-in", "Please sign in");
    for script in ["document.body.innerHTML = 'Subscribe to go on'", "location = '/sign-in'"] {
        let url = serve_script_page(site, &format!("show('Article'); await pause(3000); {script}"));
        client
            .read_page(&url)
            .await
            .assert_contains_in_order(&["Header", "Article"])
            .assert_note("replaces some of this content");
    }
}

async fn streamed_document_is_read_completely(TestContext { client, site, .. }: TestContext<'_>) {
    for content_type in ["text/html; charset=utf-8", "text/html"] {
        let url = site.add_route("/", move || async move {
            let chunks = stream::iter(1..=4).then(|n| async move {
                sleep(Duration::from_millis(300)).await;
                Ok::<_, Infallible>(format!("<p>Part {n}</p>"))
            });
            ([("content-type", content_type)], Body::from_stream(chunks))
        });
        client.read_page(&url).await.assert_body_eq("Part 1\n\nPart 2\n\nPart 3\n\nPart 4").assert_no_notes();
    }
}

async fn final_value_replaces_transient_placeholder(TestContext { client, site, .. }: TestContext<'_>) {
    for script in [
        "show('Total: Calculating'); await pause(2500); main.textContent = 'Total: 5000'",
        "for (let n = 1; n <= 50; n++) { main.textContent = `Total: ${n * 100} ${n < 50 ? 'Scroll down' : ''}`; await pause(80) }",
    ] {
        client
            .read_page(&serve_script_page(site, script))
            .await
            .assert_contains_in_order(&["Total: 5000"])
            .assert_no_notes();
    }
}

async fn scrolling_does_not_change_reported_title_or_url(TestContext { client, site, .. }: TestContext<'_>) {
    let setup_script = "document.title = 'First'; main.style = 'margin-top:3000px;height:9px';
        const rename = () => { document.title = 'Next'; history.replaceState(0, '', '/next') };";
    for trigger in ["new IntersectionObserver(rename).observe(main)", "onscroll = rename"] {
        let url = serve_script_page(site, &format!("{setup_script}{trigger}"));
        client.read_page(&url).await.assert_contains_in_order(&[format!("Title: First\nURL: {url}\n")]);
    }
}

async fn settled_page_has_no_spurious_warnings(TestContext { client, site, .. }: TestContext<'_>) {
    for script in [
        "main.innerHTML = '<pre>$ make\\nFetching packages...\\nDone</pre><div role=progressbar style=width:80%>80%</div>'",
        "for (let n = 0; ; n++) { main.textContent = ['Fast boats', 'Safe harbours', 'Fair winds'][n % 3]; await pause(1700) }",
        "setInterval(() => new IntersectionObserver(() => {}).observe(main), 200)",
        "onload = () => setTimeout(() => new Image().src = '/never', 500)",
    ] {
        client.read_page(&serve_script_page(site, script)).await.assert_no_notes();
    }
}
