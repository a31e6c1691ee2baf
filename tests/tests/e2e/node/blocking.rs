//! Tests that a read skips trackers, images, fonts and video, and that it loses no text because of that.
//!
//! Each case has its own site, so that nothing that the node caches or learns about one case affects another.

use porthole_tests::{
    fixtures::{
        mock_site::{MockResponse, MockSite},
        pages::generate_filler_text,
    },
    get_repository_path,
    harness::{
        hosts::{EnvSettings, Host, HostKind},
        mcp_client::McpReply,
        rest_client::RestClient,
    },
};
use serde_json::json;

use crate::{
    TestContext,
    node::{browse_steps::BrowseSession, browse_tasks::connect_full_endpoint},
};

crate::scenarios!(
    own(BINARY): [
        blocked_host_gets_no_request_and_causes_no_note,
        blocked_host_can_itself_be_read,
        page_that_needs_a_blocked_host_is_read_again,
        runtimes_and_browse_sessions_block_nothing,
        nothing_is_blocked_when_blocking_is_off,
    ],
    shared(BINARY): [
        images_fonts_and_video_are_requested_only_for_a_screenshot,
        text_that_depends_on_an_image_or_font_is_read,
        alt_text_depends_on_the_natural_size_of_an_image,
        refresh_is_followed_although_an_image_is_skipped,
    ],
);

const FONT_PATH: &str = "/npm/katex/dist/fonts/KaTeX_Main-Regular.woff2";
const TRACKER_PATHS: [&str; 6] = ["/sync.js", "/async.js", "/frame", "/pixel.gif", "/data", "/beacon"];

/// Starts a tracker site, and a host that both allows and blocks the tracker's cross-site origin.
async fn start_host_and_tracker(kind: HostKind, settings: EnvSettings<'_>) -> (Host, MockSite) {
    let tracker = MockSite::start();
    for path in ["/sync.js", "/async.js"] {
        tracker.serve_response(path, MockResponse::from_script("window.tracker = { track() {} }"));
    }
    tracker.serve_page("/frame", "<p>Sponsored offer");
    let blocked_host = tracker.build_cross_site_url("").replace("http://", "");
    let host = Host::start(kind, &[&[("PORTHOLE_BLOCK_HOSTS", &*blocked_host)], settings].concat()).await;
    (host, tracker)
}

/// Returns a complete article, followed by `html`.
fn build_article(html: &str) -> String {
    format!("<main><h1>Tide tables</h1><p>{}</p>{html}</main>", generate_filler_text(1, 300))
}

/// Serves an article that requests each of `TRACKER_PATHS` from `tracker`, and needs none of them.
fn serve_tracked_article(site: &MockSite, tracker: &MockSite) -> String {
    let origin = tracker.build_cross_site_url("");
    let html = format!(
        "<script src={origin}/sync.js></script><script async src={origin}/async.js></script>
        <iframe src={origin}/frame width=300 height=250></iframe><img src={origin}/pixel.gif alt=''><p>Last line</p>
        <script>fetch('{origin}/data', {{ mode: 'no-cors' }}).catch(() => {{}}); navigator.sendBeacon('{origin}/beacon')</script>"
    );
    site.serve_page("/", build_article(&html))
}

fn list_requested_paths<'a>(site: &MockSite, paths: &[&'a str]) -> Vec<&'a str> {
    paths.iter().copied().filter(|path| site.get_request_count(path) > 0).collect()
}

#[track_caller]
fn assert_complete(reply: &McpReply, expected_text: &str, description: &str) {
    let is_complete = reply.get_body().contains(expected_text) && reply.list_page_notes().is_empty();
    assert!(is_complete, "expected {expected_text:?} and no notes for: {description}\n{}", reply.text);
}

/// Returns a GIF of the given natural size.
fn build_image(width: u16, height: u16) -> MockResponse {
    let palette_and_pixel = b"\x80\0\0\0\x80\0\xff\xff\xff,\0\0\0\0\x01\0\x01\0\0\x02\x02D\x01\0;";
    let bytes = [&b"GIF89a"[..], &width.to_le_bytes(), &height.to_le_bytes(), palette_and_pixel].concat();
    MockResponse::new("image/gif", bytes)
}

async fn blocked_host_gets_no_request_and_causes_no_note(kind: HostKind) {
    let (host, tracker) = start_host_and_tracker(kind, &[]).await;
    let (client, site) = (host.connect_mcp_client().await, MockSite::start());
    let url = serve_tracked_article(&site, &tracker);
    for description in ["the first read", "a read of the warm site"] {
        assert_complete(&client.read_page(&url).await, "Last line", description);
        assert_eq!(list_requested_paths(&tracker, &TRACKER_PATHS), [""; 0], "{description}");
    }
    assert_eq!(site.get_request_count("/"), 2, "a complete page was read again");
    host.stop().await;
}

async fn blocked_host_can_itself_be_read(kind: HostKind) {
    let (host, tracker) = start_host_and_tracker(kind, &[]).await;
    let client = host.connect_mcp_client().await;
    // The page looks complete without its script, so only the exemption of its own site can bring the last line.
    tracker.serve_page("/about", build_article("<script src=/about.js></script>"));
    tracker.serve_response("/about.js", MockResponse::from_script("document.write('<p>Last line')"));
    let url = tracker.build_cross_site_url("/about");
    let (http_site, script_site) = (MockSite::start(), MockSite::start());
    for (description, start_url) in [
        ("a direct read", url.clone()),
        ("an HTTP redirect", http_site.serve_response("/", MockResponse::redirect_to(&url))),
        (
            "a script redirect",
            script_site.serve_page("/", format!("<script>location.replace('{url}')</script>")),
        ),
    ] {
        assert_complete(&client.read_page(&start_url).await, "Last line", description);
    }
    host.stop().await;
}

async fn page_that_needs_a_blocked_host_is_read_again(kind: HostKind) {
    let (host, tracker) = start_host_and_tracker(kind, &[]).await;
    let client = host.connect_mcp_client().await;
    let script_url = tracker.build_cross_site_url("/sync.js");
    let show_article = format!("document.body.innerHTML = {}", json!(build_article("<p>Last line")));
    let show_if_loaded =
        format!("<script src={script_url}></script><script>if (window.tracker) {show_article}</script>");
    for (description, html) in [
        ("a blank page", format!("<body>{show_if_loaded}")),
        ("a loading indicator", format!("<p>Loading...</p>{show_if_loaded}")),
        (
            "a request to turn off the blocker",
            build_article("<p>Please turn off your ad blocker to continue reading.</p>") + &show_if_loaded,
        ),
        (
            "a missing global",
            build_article(&format!(
                "<script src={script_url}></script><script>tracker.track(); document.write('<p>Last line')</script>"
            )),
        ),
        (
            "a container that onload fills",
            build_article(&format!(
                "<div id=prices></div><script async src={script_url} onload=\"prices.append('Last line')\"></script>"
            )),
        ),
    ] {
        let site = MockSite::start();
        let reply = client.read_page(&site.serve_page("/", html)).await;
        assert_complete(&reply, "Last line", description);
        reply.assert_contains_in_order(&["Tide tables", "Last line"]).assert_excludes("ad blocker");
    }
    host.stop().await;
}

async fn runtimes_and_browse_sessions_block_nothing(kind: HostKind) {
    let (host, tracker) = start_host_and_tracker(kind, &[]).await;
    let (client, site) = (connect_full_endpoint(&host).await, MockSite::start());
    site.serve_response("/photo.gif", build_image(640, 480));
    let html = format!(
        "<script src={}></script><img src=/photo.gif width=640 height=480>",
        tracker.build_cross_site_url("/sync.js")
    );
    let url = site.serve_page("/", build_article(&html));
    let wait_for_requests = async |description, expected_count| {
        let get_counts = || [tracker.get_request_count("/sync.js"), site.get_request_count("/photo.gif")];
        porthole_tests::wait_until(description, || get_counts() == [expected_count; 2]).await;
    };

    let runtime = RestClient::from_host(&host).create_runtime(json!({})).await;
    runtime.open_page(&url).await;
    wait_for_requests("the runtime requests the tracker and the image", 1).await;
    let session = BrowseSession::open(&client, &url).await;
    wait_for_requests("the browse session requests the tracker and the image", 2).await;
    session.close().await;
    host.stop().await;
}

async fn nothing_is_blocked_when_blocking_is_off(kind: HostKind) {
    let (host, tracker) = start_host_and_tracker(kind, &[("PORTHOLE_BLOCK_TRACKERS", "false")]).await;
    let (client, site) = (host.connect_mcp_client().await, MockSite::start());
    let reply = client.read_page(&serve_tracked_article(&site, &tracker)).await;
    reply.assert_contains_in_order(&["Sponsored offer", "Last line"]);
    let awaited_paths = ["/sync.js", "/async.js", "/frame"];
    assert_eq!(list_requested_paths(&tracker, &awaited_paths), awaited_paths);
    assert_eq!(site.get_request_count("/"), 1);
    host.stop().await;
}

async fn images_fonts_and_video_are_requested_only_for_a_screenshot(
    TestContext { client, site, .. }: TestContext<'_>,
) {
    let paths = ["/photo.gif", "/background.gif", FONT_PATH, "/clip.webm"];
    site.serve_response("/photo.gif", build_image(320, 240));
    site.serve_response("/background.gif", build_image(320, 240));
    let html = format!(
        "<style>@font-face {{ font-family: custom; src: url({FONT_PATH}) }}
        main {{ font-family: custom; background: url(/background.gif) }}</style>
        <img src=/photo.gif width=320 height=240 alt=Harbour><video src=/clip.webm preload=auto width=320 height=240></video>
        <script>addEventListener('load', () => document.querySelector('main').append('Last line'))</script>"
    );
    let url = site.serve_page("/", build_article(&html));
    assert_complete(&client.read_page(&url).await, "Last line", "a load handler");
    assert_eq!(list_requested_paths(site, &paths), [""; 0]);

    let reply = client.read_page_with(&url, json!({ "format": "screenshot" })).await;
    assert_eq!((reply.is_error, reply.block_count), (false, 2), "{}", reply.text);
    assert_eq!(list_requested_paths(site, &paths), paths);
}

async fn text_that_depends_on_an_image_or_font_is_read(TestContext { client, .. }: TestContext<'_>) {
    // Without the delay, a read that does not wait for the font would pass or fail by chance.
    let font_file = get_repository_path(&FONT_PATH.replace("/npm/", "node_modules/"));
    let font = MockResponse::new("font/woff2", std::fs::read(font_file).unwrap()).with_delay_ms(150);
    let font_style = format!("<style>@font-face {{ font-family: custom; src: url({FONT_PATH}) }}</style>");
    for (html, expected_text) in [
        ("<img src=/photo.gif width=64 height=48 onload=\"show('Loaded')\">", "Loaded"),
        (
            "<script>const image = new Image(); image.onload = () => show('Width ' + image.naturalWidth);
            image.src = '/photo.gif'</script>",
            "Width 640",
        ),
        (
            "<img id=photo src=/photo.gif width=64 height=48><script>photo.decode().then(() => show('Decoded'), () => {})</script>",
            "Decoded",
        ),
        (
            "<img id=photo src=/photo.gif width=64 height=48><script>onload = () => show('Width ' + photo.naturalWidth)</script>",
            "Width 640",
        ),
        ("<img src=/moved.gif width=64 height=48 onload=\"show('Redirected')\">", "Redirected"),
        ("<img srcset='/other.gif 9x,/photo.gif 1x' width=64 height=48 onload=\"show('Selected')\">", "Selected"),
        (
            "<img id=photo src=/photo.gif width=64 height=48><p id=status></p><script>const timer = setInterval(() => {
            if (photo.complete) { show('Polled'); clearInterval(timer) } }, 50)</script>",
            "Polled",
        ),
        (
            "<script>document.addEventListener('load', event => event.target.alt && show('Captured'), true)</script>
            <img src=/photo.gif alt=Photo width=640 height=480>",
            "Captured",
        ),
        (
            "<div id=slider style=overflow:hidden><img id=photo src=/photo.gif style=width:100%><p>Caption</div>
            <script>onload = () => { slider.style.height = photo.offsetHeight + 'px' }</script>",
            "Caption",
        ),
        (
            &format!(
                "<script>new FontFace('custom', 'url({FONT_PATH})').load().then(() => show('Font loaded'), () => {{}})</script>"
            ),
            "Font loaded",
        ),
        (
            &format!(
                "{font_style}<p style=font-family:custom>Sample</p><script>document.body.offsetWidth;
                document.fonts.ready.then(() => show('Font ' + [...document.fonts][0].status))</script>"
            ),
            "Font loaded",
        ),
    ] {
        let site = MockSite::start();
        site.serve_response("/photo.gif", build_image(640, 480));
        site.serve_response("/moved.gif", MockResponse::redirect_to("/photo.gif"));
        site.serve_response(FONT_PATH, font.clone());
        let script = "<script>const show = text => document.querySelector('main').append(text)</script>";
        let url = site.serve_page("/", build_article(&format!("{script}{html}")));
        assert_complete(&client.read_page(&url).await, expected_text, html);
    }
}

async fn refresh_is_followed_although_an_image_is_skipped(TestContext { client, site, .. }: TestContext<'_>) {
    site.serve_page("/new", build_article("<p>New address"));
    let notice = "<img src=/logo.gif width=200 height=80><p>This page has moved.";
    let meta_html = format!("<meta http-equiv=refresh content=\"3; URL='/new'\">{notice}");
    for (name, response) in [
        ("meta", MockResponse::from_html(meta_html)),
        ("header", MockResponse::from_html(notice).header("refresh", "0;url=/new")),
    ] {
        assert_complete(&client.read_page(&site.serve_response("/", response)).await, "New address", name);
    }
}

async fn alt_text_depends_on_the_natural_size_of_an_image(TestContext { client, site, .. }: TestContext<'_>) {
    site.serve_response("/first.gif", build_image(16, 16));
    site.serve_response("/second.gif", build_image(640, 480));
    // As the text of a broken image, the icon's name would be wider than an icon, and the photo's narrower.
    let html = "<p>Parking: <img src=/first.gif alt='Included in the price'></p><p>View: <img src=/second.gif alt=Bay style=padding:4px></p>";
    let reply = client.read_page(&site.serve_page("/", build_article(html))).await;
    assert_complete(&reply, "Parking: Included in the price", "an icon without dimensions");
    reply.assert_excludes("Bay");
}
