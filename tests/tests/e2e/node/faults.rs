//! Tests faulty sites. Each call reports the cause of the failure, and the next call succeeds.

use porthole_tests::{
    fixtures::mock_site::{MockResponse, MockSite, get_unreachable_url},
    harness::mcp_client::McpClient,
};
use serde_json::json;

use crate::TestContext;

crate::scenarios!(
    shared(BINARY): [
        #[quick] refused_connection_is_reported,
        unresponsive_host_times_out,
        redirect_loops_are_reported,
        dialogs_are_dismissed,
        beforeunload_prompt_does_not_block,
        download_is_reported_and_not_saved,
        bot_challenge_returns_error,
        infinite_loops_are_terminated,
        page_memory_exhaustion_is_reported,
        parallel_reads_have_isolated_cookies_and_storage,
        popups_and_late_navigations_do_not_replace_the_page,
    ],
);

pub(crate) async fn assert_next_call_succeeds(client: &McpClient, site: &MockSite) {
    client.read_page(&site.serve_page("/next", "Still here")).await.assert_body_eq("Still here");
}

async fn refused_connection_is_reported(TestContext { client, site, .. }: TestContext<'_>) {
    for url in
        [get_unreachable_url(), site.serve_response("/", MockResponse::redirect_to(&get_unreachable_url()))]
    {
        client
            .read_page(&url)
            .await
            .assert_error(&format!("Couldn't read the page at {url}: "))
            .assert_error("refused the connection");
        client.export_page(&url).await.assert_error("refused the connection");
    }
    client
        .read_page(&site.build_url("/").replace("http:", "https:"))
        .await
        .assert_error("pass its http:// URL");
    assert_next_call_succeeds(client, site).await;
}

async fn unresponsive_host_times_out(TestContext { client, site, .. }: TestContext<'_>) {
    for arguments in
        [json!({ "timeout": 2000 }), json!({ "gotoOptions": { "timeout": 2000 }, "bestAttempt": true })]
    {
        client
            .export_page_with(&site.build_url("/never"), arguments)
            .await
            .assert_error("timed out")
            .assert_error("2000 ms");
    }
    assert_next_call_succeeds(client, site).await;
}

async fn redirect_loops_are_reported(TestContext { client, site, .. }: TestContext<'_>) {
    for response in
        [MockResponse::redirect_to("/"), MockResponse::from_html("<script>location.reload()</script>")]
    {
        client.read_page(&site.serve_response("/", response)).await.assert_error("redirects in a loop");
    }
    assert_next_call_succeeds(client, site).await;
}

async fn dialogs_are_dismissed(TestContext { client, site, .. }: TestContext<'_>) {
    for (script, expected_note) in [
        ("alert('Hello')", "Dismissed 1 dialog "),
        (
            "setTimeout(() => { if (confirm('Delete?') || prompt('Name?')) document.body.remove() }, 500)",
            "Dismissed 2 dialogs",
        ),
        ("for (;;) alert('Again')", "was stopped"),
        ("setInterval(alert, 1)", "Dismissed"),
    ] {
        let url = site.serve_page("/", format!("<p>Above</p><script>{script}</script><p>Below"));
        client.read_page(&url).await.assert_body_eq("Above\n\nBelow").assert_note(expected_note);
    }
}

async fn beforeunload_prompt_does_not_block(TestContext { client, site, .. }: TestContext<'_>) {
    let prompt_script = "<script>onbeforeunload = event => { event.preventDefault(); return 'Stay' }; fetch('/never')</script>";
    client
        .read_page(&site.serve_page("/target", format!("Staying{prompt_script}")))
        .await
        .assert_body_eq("Staying");
    porthole_tests::wait_until("the page has closed", || site.get_pending_count("/never") == 0).await;
    client
        .read_page(&site.serve_page(
            "/",
            format!(
                "{prompt_script}<script>location = '/next'</script>{}",
                site.serve_page("/next", "Moved")
            ),
        ))
        .await
        .assert_body_eq("Moved");
}

async fn download_is_reported_and_not_saved(TestContext { client, site, host }: TestContext<'_>) {
    let archive = MockResponse::new("application/zip", "PK\x03\x04\0\0 and so on..")
        .header("content-disposition", "attachment; filename=kept.zip");
    site.serve_response("/file", archive);
    for response in
        [MockResponse::redirect_to("/file"), MockResponse::from_html("<script>location = '/file'</script>")]
    {
        client
            .read_page(&site.serve_response("/", response))
            .await
            .assert_error("application/zip file of 18 bytes");
    }
    let download_page_url = site
        .serve_page("/", "Thanks for downloading<script>setTimeout(() => location = '/file', 500)</script>");
    client
        .read_page(&download_page_url)
        .await
        .assert_body_eq("Thanks for downloading")
        .assert_note("started a download");
    client
        .read_page(&site.serve_page("/", "<a id=a download href=/file>Get</a><script>a.click()</script>"))
        .await
        .assert_body_eq("Get");
    let find_arguments = ["-name", "kept*", "-o", "-name", "*.crdownload"];
    let find_output = std::process::Command::new("find")
        .arg(host.home_directory.path())
        .args(find_arguments)
        .output()
        .unwrap();
    assert_eq!(String::from_utf8_lossy(&find_output.stdout), "");
}

async fn bot_challenge_returns_error(TestContext { client, site, .. }: TestContext<'_>) {
    for (status, response) in [
        (
            403,
            MockResponse::from_html("<title>Just a moment...</title>Checking")
                .header("cf-mitigated", "challenge"),
        ),
        (202, MockResponse::from_html("").header("x-amzn-waf-action", "challenge")),
        (200, MockResponse::from_html("<title>Pardon Our Interruption</title>Something about your browser")),
        (429, MockResponse::from_html("<title>Sorry</title>Please verify that you are human")),
    ] {
        let (url, expected_error) = (
            site.serve_response("/", response.status(status)),
            format!("blocked this read with a bot challenge (HTTP {status})"),
        );
        client.read_page(&url).await.assert_error(&expected_error);
        client.export_page(&url).await.assert_error(&expected_error);
    }
    let article_url =
        site.serve_page("/", "<title>How a CAPTCHA works</title>It asks you to verify that you are human.");
    client.read_page(&article_url).await.assert_no_notes();
}

async fn infinite_loops_are_terminated(TestContext { client, site, .. }: TestContext<'_>) {
    site.serve_page("/frame", "<script>for (;;);</script>");
    let frame_script =
        format!("document.write('<iframe hidden src={}></iframe>')", site.build_cross_site_url("/frame"));
    for script in ["for (;;);", "setInterval(() => { for (;;); }, 100)", &frame_script] {
        let url = site.serve_page("/", format!("<p>Above</p><script>{script}</script><p>Below"));
        let reply = client.read_page(&url).await;
        // On an overloaded machine, the deadline passes before the script has used its CPU time.
        let expected_note =
            if reply.text.contains("overloaded") { "never" } else { "never finished and was stopped" };
        reply.assert_body_eq("Above\n\nBelow").assert_note(expected_note);
    }
    let reply = client.read_page(&site.build_url("/frame")).await;
    reply.assert_error(if reply.text.contains("overloaded") {
        "too little CPU time"
    } else {
        "stopped responding"
    });
    assert_next_call_succeeds(client, site).await;
}

async fn page_memory_exhaustion_is_reported(TestContext { client, site, .. }: TestContext<'_>) {
    let url = site
        .serve_page("/", "<script>const kept = []; for (;;) kept.push(new Array(3e7).fill(0.5))</script>");
    let reply = client.read_page(&url).await;
    // On a slow machine the script is stopped before the memory runs out.
    reply.assert_error(if reply.text.contains("stopped responding") {
        "script"
    } else if reply.text.contains("overloaded") {
        "too little CPU time"
    } else {
        "crashed the browser tab"
    });
    assert_next_call_succeeds(client, site).await;
}

async fn parallel_reads_have_isolated_cookies_and_storage(TestContext { client, site, .. }: TestContext<'_>) {
    let reads = (0..20).map(async |n| {
        let html = format!(
            "<script>document.write(`Marker {n} [${{document.cookie}}] [${{localStorage.seen ?? ''}}]`); localStorage.seen = {n}</script>"
        );
        let url = site.serve_response(&format!("/{n}"), MockResponse::from_html(html).header("set-cookie", &format!("c{n}=1; Max-Age=999")));
        client.read_page(&url).await.assert_body_eq(&format!("Marker {n} [c{n}=1] []"));
    });
    futures::future::join_all(reads).await;
}

async fn popups_and_late_navigations_do_not_replace_the_page(
    TestContext { client, site, .. }: TestContext<'_>,
) {
    site.serve_page("/advert", "Advert");
    site.serve_response("/nothing", MockResponse::from_body("").status(204));
    for script in [
        "open('/advert')",
        "location = '/nothing'",
        "location = 'mailto:a@b.example'",
        "history.pushState(0, '', '/b')",
        "print()",
    ] {
        let url = site
            .serve_page("/", format!("<p>Article</p><script>setTimeout(() => {{ {script} }}, 200)</script>"));
        client.read_page(&url).await.assert_body_eq("Article");
    }
}
