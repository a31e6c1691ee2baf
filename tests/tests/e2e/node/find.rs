//! Tests the `find` argument, which searches a long text for matching passages.

use porthole_tests::{
    fixtures::{
        mock_site::MockResponse,
        pages::{concat_numbered, generate_filler_text},
    },
    harness::mcp_client::McpReply,
};
use serde_json::json;

use crate::TestContext;

crate::scenarios!(
    shared(BINARY): [
        find_returns_matching_passage_in_small_reply,
        find_normalizes_query_terms,
        find_labels_passage_with_its_term,
        find_answers_question_in_other_words,
        #[quick] find_filters_links_and_elements,
        find_searches_non_html_files,
        truncated_reply_lists_remaining_headings,
    ],
);

fn build_long_article() -> String {
    let build_chapter = |n| {
        let target_passage = if n == 290 {
            "<h3>The Café</h3><p>The café's keeper was appointed in 1874, at 60% of a pilot's wage."
        } else {
            ""
        };
        format!(
            "<h2>Chapter {n} 😀</h2><p>{} A keeper kept watch. {}{target_passage}",
            generate_filler_text(n, 150),
            generate_filler_text(n + 1, 100)
        )
    };
    let rows = concat_numbered(300, |n| {
        format!("<tr><td>Vessel{n}<td>{}<td>{}", n * 37, if n == 30 { "4<br>or 5" } else { "4" })
    });
    format!(
        "<h1>Harbours</h1>{}<h2>Fleet</h2><table><tr><th>Name<th>Tons<th>Crew{rows}</table><p>東京港の灯台は明治時代に建てられた。",
        concat_numbered(300, build_chapter)
    )
}

fn parse_marker_offset(reply: &McpReply, marker: &str) -> usize {
    let line = reply
        .get_marked_content()
        .lines()
        .find(|line| line.contains("offset=") && line.contains(marker))
        .unwrap();
    line.split_once("offset=").unwrap().1.split([']', ' ']).next().unwrap().parse().unwrap()
}

async fn find_returns_matching_passage_in_small_reply(TestContext { client, site, .. }: TestContext<'_>) {
    let url = site.serve_page("/", build_long_article());
    for (format, expected_prefix) in
        [("text", "The Café"), ("markdown", "### The Café"), ("html", "<h3>The Café")]
    {
        let reply = client
            .read_page_with(&url, json!({ "format": format, "find": "When was the keeper appointed?" }))
            .await;
        let first_line = reply.assert_no_notes().get_body().lines().next().unwrap();
        assert!(first_line.ends_with("] Harbours > Chapter 290 😀 > The Café"), "{first_line}");
        assert!(reply.assert_contains_in_order(&["in 1874"]).text.chars().count() < 3_000);
        let offset_reply = client
            .read_page_with(&url, json!({ "format": format, "offset": parse_marker_offset(&reply, "Café") }))
            .await;
        assert!(offset_reply.get_body().starts_with(expected_prefix));
    }
    let common_terms_reply = client.read_page_with(&url, json!({ "find": "harbour keeper" })).await;
    assert!(common_terms_reply.assert_contains_in_order(&["matching passages"]).text.chars().count() < 3_000);
    let larger_reply =
        client.read_page_with(&url, json!({ "find": "harbour keeper", "maxChars": 20_000 })).await;
    assert!(larger_reply.text.len() > 10_000);
}

async fn find_normalizes_query_terms(TestContext { client, site, .. }: TestContext<'_>) {
    let url = site.serve_page("/", build_long_article());
    for (query, expected) in [
        ("  CAFE\n", &["in 1874"][..]),
        ("\"pilot’s wages\"", &["in 1874"]),
        ("灯台はいつ", &["明治時代"]),
        ("vessel250 tons", &["First row: Name | Tons | Crew", "Vessel250\t9250"]),
        ("appointed walrus", &["in 1874", "Not found: walrus."]),
        ("walrus", &["No passage in"]),
    ] {
        client.read_page_with(&url, json!({ "find": query })).await.assert_contains_in_order(expected);
    }
}

async fn find_labels_passage_with_its_term(TestContext { client, site, .. }: TestContext<'_>) {
    let filler = generate_filler_text(1, 100);
    let url = site.serve_page(
        "/",
        format!(
            "<h1>Options</h1><dl><dt>--lenient<dd><p>{filler}<p>The exit status is 0 when the file is missing.\
             <dt>--strict<dd><p>{filler}<p>The exit status is 3 when the file is missing.</dl>\
             <details><summary>Refunds</summary><p>{filler}<p>Postage is excluded.</details><p>Copyright 1874."
        ),
    );
    for format in ["text", "markdown"] {
        for (query, expected_label, expected_text) in [
            ("exit status with --strict when the file is missing", "] Options > --strict", "status is 3"),
            ("exit status with --lenient when the file is missing", "] Options > --lenient", "status is 0"),
            ("postage", "] Options > Refunds", "Postage is excluded."),
            ("copyright", "] Options", "Copyright 1874."),
        ] {
            let reply = client.read_page_with(&url, json!({ "format": format, "find": query })).await;
            let best_passage = reply.get_body().split("\n[offset=").next().unwrap();
            let (label, text) = best_passage.split_once('\n').unwrap();
            assert!(
                label.ends_with(expected_label) && text.contains(expected_text),
                "{format}, {query}: {best_passage}"
            );
        }
    }
}

async fn find_answers_question_in_other_words(TestContext { client, site, .. }: TestContext<'_>) {
    let url = site.serve_page(
        "/",
        build_long_article()
            + "<h2>Commands</h2><dl><dt>rmtree<dd>Removes a directory with its contents.\
               <dt>setMaxDepth<dd>Takes an integer.</dl><h2>Tickets</h2><p>Admission costs 12 crowns.",
    );
    for (question, expected) in [
        ("How do I delete a directory that isn't empty?", "rmtree"),
        ("Can I change the maximum depth?", "setMaxDepth"),
        ("What is the price of a ticket?", "12 crowns"),
    ] {
        client.read_page_with(&url, json!({ "find": question })).await.assert_contains_in_order(&[expected]);
    }
    let short_url =
        site.serve_page("/short", "<h2>Hours</h2><p>Open daily.<h2>rm</h2><p>Removes a directory.");
    client
        .read_page_with(&short_url, json!({ "find": "delete folder" }))
        .await
        .assert_contains_in_order(&["Removes a directory.", "Not found: delete, folder."])
        .assert_excludes("Open daily");
}

async fn find_filters_links_and_elements(TestContext { client, site, .. }: TestContext<'_>) {
    let url = site.serve_page(
        "/",
        concat_numbered(900, |n| format!("<a href=/p/{n}>Item {n}</a> "))
            + "<a href=/prices>Plans</a><a href=/x>Price plans</a>",
    );
    for format in ["links", "elements"] {
        let reply = client.read_page_with(&url, json!({ "format": format, "find": "pricing" })).await;
        assert_eq!(
            reply
                .assert_note("keeps 2 of 902 lines")
                .assert_contains_in_order(&["Plans", "Price plans"])
                .get_body()
                .lines()
                .count(),
            2
        );
        client
            .read_page_with(&url, json!({ "format": format, "find": "walrus" }))
            .await
            .assert_body_eq("No line has any of these words.");
    }
}

async fn find_searches_non_html_files(TestContext { client, site, .. }: TestContext<'_>) {
    let ships: Vec<_> = (0..20_000)
        .map(|n| json!({ "id": n, "name": if n == 19_000 { "Endeavour" } else { "Unnamed" } }))
        .collect();
    let url = site.serve_response("/ships", MockResponse::from_json(&json!(ships)));
    let reply = client.export_page_with(&url, json!({ "find": "endeavour" })).await;
    assert!(
        reply.assert_contains_in_order(&[r#"{"id":19000,"name":"Endeavour"}"#, "Status: 200"]).text.len()
            < 3_000
    );
    let readme_text = format!(
        "# Guide\n\n## Install\n```sh\n# not a heading\n```\n{}\n\nThen calibrate it.",
        generate_filler_text(1, 200)
    );
    let url = site.serve_response("/README.md", MockResponse::new("text/plain", readme_text));
    client
        .read_page_with(&url, json!({ "find": "calibrate" }))
        .await
        .assert_contains_in_order(&["] Guide > Install\n", "Then calibrate it."]);
}

async fn truncated_reply_lists_remaining_headings(TestContext { client, site, .. }: TestContext<'_>) {
    let url = site.serve_page("/", "<h1>Start</h1><p>Some <a href=/a>words</a> here.<h2>Mid <b>dle</b></h2><p>More.<div role=heading aria-level=3>End</div>");
    for (format, expected_prefix) in
        [("text", "Mid dle"), ("markdown", "## Mid **dle**"), ("html", "<h2>Mid")]
    {
        let read_at_offset = async |offset| {
            client
                .read_page_with(
                    &url,
                    json!({ "format": format, "includeLinks": true, "maxChars": 14, "offset": offset }),
                )
                .await
        };
        let first_reply = read_at_offset(0).await;
        first_reply.assert_contains_in_order(&["[Truncated", "Headings in the rest:\n", "## Mid dle"]);
        assert!(
            read_at_offset(parse_marker_offset(&first_reply, "## Mid dle"))
                .await
                .get_body()
                .starts_with(expected_prefix)
        );
    }
    let long_reply = client.read_page(&site.serve_page("/", build_long_article())).await;
    assert!(
        long_reply
            .assert_contains_in_order(&["Headings in the rest (40 of ", "## Chapter 2"])
            .text
            .chars()
            .count()
            < 52_500
    );
}
