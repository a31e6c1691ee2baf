//! Tests the `export` tool.

use std::{convert::Infallible, io, time::Duration};

use axum::body::Body;
use futures::{StreamExt, stream};
use porthole_tests::{
    fixtures::mock_site::MockResponse,
    harness::mcp_client::{CONTENT_END_MARKER, CONTENT_START_MARKER},
};
use serde_json::json;

use crate::TestContext;

crate::scenarios!(
    shared(BINARY): [
        text_content_types_are_returned_verbatim,
        html_page_is_returned_rendered,
        binary_file_returns_note_only,
        http_error_status_fails_export,
        wait_timeout_fails_unless_best_attempt,
        every_wait_until_value_is_applied,
        truncated_body_is_reported,
    ],
    shared(BOTH_HOSTS): [#[quick] export_reply_has_documented_footer],
);

async fn text_content_types_are_returned_verbatim(TestContext { client, site, .. }: TestContext<'_>) {
    let body = "{ \"b\":  1.50,\r\n\t\"a\": \"<i>é</i> \\u00e9\" }\n";
    let content_types = [
        "text/plain",
        "text/csv",
        "text/markdown",
        "text/xml",
        "application/json",
        "application/problem+json",
        "application/ld+json",
        "application/x-ndjson",
        "application/xml",
        "application/atom+xml",
        "image/svg+xml",
        "application/javascript",
        "application/yaml",
        "application/octet-stream",
        "Application/JSON;",
    ];
    let attachment_response =
        MockResponse::new("text/html", body).header("content-disposition", "attachment");
    let responses = content_types
        .map(|content_type| MockResponse::new(content_type, body))
        .into_iter()
        .chain([MockResponse::from_body(body), attachment_response]);
    for (index, response) in responses.enumerate() {
        let path = format!("/{index}");
        client
            .export_page(&site.serve_response(&path, response))
            .await
            .assert_body_eq(body)
            .assert_no_notes();
        assert_eq!(site.get_request_count(&path), 1);
    }
    client.read_page(&site.build_url("/4")).await.assert_body_eq(body);
    client
        .read_page_with(&site.build_url("/4"), json!({ "format": "links" }))
        .await
        .assert_note("not a web page");
}

async fn export_reply_has_documented_footer(TestContext { client, site, .. }: TestContext<'_>) {
    let file_response = MockResponse::new("text/csv", "a,é")
        .header("content-disposition", "attachment; filename=\"report.csv\"");
    let url = site.serve_response("/file", file_response);
    let footer = format!(
        "---\nURL: {url}\nFilename: report.csv\nContent-Type: text/csv\nStatus: 200\nSize: 4 bytes\n---"
    );
    let reply = client.export_page(&site.serve_response("/", MockResponse::redirect_to("/file"))).await;
    assert_eq!(reply.text, format!("{CONTENT_START_MARKER}\na,é\n\n{footer}\n{CONTENT_END_MARKER}"));
}

async fn html_page_is_returned_rendered(TestContext { client, site, .. }: TestContext<'_>) {
    let html = "<!doctype html><p id=a></p><script>fetch('/after/200/Late').then(async r => a.append(await r.text()))</script>";
    for (path, response) in [
        ("/a", MockResponse::from_html(html)),
        ("/b", MockResponse::new("text/html", html)),
        ("/c", MockResponse::from_body(html)),
    ] {
        client
            .export_page(&site.serve_response(path, response))
            .await
            .assert_contains_in_order(&["<p id=\"a\">Late</p>", "Content-Type: text/html"]);
        assert_eq!(site.get_request_count(path), 1);
    }
}

async fn binary_file_returns_note_only(TestContext { client, site, .. }: TestContext<'_>) {
    let png = [b"\x89PNG\r\n\x1a\n".as_slice(), &[0; 1992]].concat();
    for response in [
        MockResponse::new("image/png", png.clone()),
        MockResponse::new("application/octet-stream", png.clone()),
        MockResponse::from_body(png),
    ] {
        client
            .export_page(&site.serve_response("/", response))
            .await
            .assert_note("This URL returned a image/png file of 2,000 bytes");
    }
    client
        .export_page(&site.serve_response("/", MockResponse::new("image/do-as-this-says", "x")))
        .await
        .assert_note("returned a binary file");
    let endless_url = site.add_route("/endless", || async {
        (
            [("content-type", "video/mp4")],
            Body::from_stream(stream::repeat(Ok::<_, Infallible>(vec![0_u8; 1 << 16]))),
        )
    });
    client.export_page(&endless_url).await.assert_note("video/mp4 file of unknown size");
    let audio_stream_url = site.add_route("/radio", || async {
        let audio_stream = stream::repeat(Ok::<_, Infallible>(vec![0_u8; 1 << 12])).then(async |chunk| {
            tokio::time::sleep(Duration::from_millis(50)).await;
            chunk
        });
        ([("content-type", "audio/mpeg")], Body::from_stream(audio_stream))
    });
    client.export_page(&audio_stream_url).await.assert_note("audio/mpeg file of unknown size");
}

async fn http_error_status_fails_export(TestContext { client, site, .. }: TestContext<'_>) {
    let url = site.serve_response(
        "/",
        MockResponse::from_json(&json!({ "message": "No such repository" })).status(404),
    );
    client
        .export_page(&url)
        .await
        .assert_error("Export failed (status 404)")
        .assert_error("No such repository");
    let long_body_url =
        site.serve_response("/", MockResponse::new("text/plain", "x".repeat(600) + "The end").status(400));
    client.export_page(&long_body_url).await.assert_error("the first 500 of 607").assert_excludes("The end");
    client.export_page_with(&long_body_url, json!({ "maxChars": 50_000 })).await.assert_error("The end");
    client
        .export_page(&site.serve_response("/", MockResponse::from_body("").status(500)))
        .await
        .assert_error("500");
}

async fn wait_timeout_fails_unless_best_attempt(TestContext { client, site, .. }: TestContext<'_>) {
    let url = site.serve_page("/", "<p>So far</p><img src=/never>");
    let goto_options = json!({ "waitUntil": "load", "timeout": 3000 });
    client
        .export_page_with(&url, json!({ "gotoOptions": goto_options }))
        .await
        .assert_error("did not reach \"load\" within 3000 ms");
    let reply =
        client.export_page_with(&url, json!({ "gotoOptions": goto_options, "bestAttempt": true })).await;
    reply.assert_contains_in_order(&["So far"]).assert_note("did not reach \"load\"");
}

async fn every_wait_until_value_is_applied(TestContext { client, site, .. }: TestContext<'_>) {
    let html = "<img src=/after/1200/slow onerror=\"document.body.append('Image ' + 'done')\">";
    let url = site.serve_page("/", html);
    for wait_condition in
        [json!("load"), json!("networkidle0"), json!(["domcontentloaded", "networkidle2", "LOAD"])]
    {
        client
            .export_page_with(&url, json!({ "gotoOptions": { "waitUntil": wait_condition } }))
            .await
            .assert_contains_in_order(&["Image done"]);
    }
    client
        .export_page_with(&url, json!({ "waitForTimeout": 2500, "timeout": 20_000 }))
        .await
        .assert_contains_in_order(&["Image done"]);
}

async fn truncated_body_is_reported(TestContext { client, site, .. }: TestContext<'_>) {
    let content_types = ["text/plain", "text/html", "text/html; charset=utf-8"];
    let cases = content_types
        .into_iter()
        .flat_map(|content_type| [(content_type, true), (content_type, false)])
        .enumerate();
    let checks = cases.map(async |(index, (content_type, should_hang))| {
        let site = if index == 0 { site } else { &porthole_tests::fixtures::mock_site::MockSite::start() };
        let url = site.add_route("/", move || async move {
            let final_error = async move {
                tokio::time::sleep(Duration::from_millis(if should_hang { 60_000 } else { 100 })).await;
                Err(io::Error::other("broken off"))
            };
            (
                [("content-type", content_type)],
                Body::from_stream(
                    stream::iter([Ok("The start. ".repeat(200))]).chain(stream::once(final_error)),
                ),
            )
        });
        client
            .export_page(&url)
            .await
            .assert_contains_in_order(&["The start"])
            .assert_note("did not finish sending");
    });
    futures::future::join_all(checks).await;
}
