//! Tests pasted URLs, and the defaults of `includeCollapsed` and `offset`.

use porthole_tests::fixtures::pages::concat_numbered;
use serde_json::json;

use crate::{TestContext, hosts::command_line::run_porthole};

crate::scenarios!(
    shared(BINARY): [
        pasted_url_is_unwrapped,
        collapsed_content_is_included_unless_disabled,
        fragment_applies_only_without_offset,
    ],
);

async fn pasted_url_is_unwrapped(TestContext { client, site, .. }: TestContext<'_>) {
    let url = site.serve_page("/wiki/Rust_(language)", "Article");
    for pasted_url in
        [url.clone(), format!("“{url}”."), format!("`{url}`"), format!("({url})"), format!("[{url}]")]
    {
        client.read_page(&pasted_url).await.assert_body_eq("Article");
    }
    let markdown_link = format!("[Rust (language)]({url})");
    client.export_page(&markdown_link).await.assert_text_contains("Article");
    client.map_site(&markdown_link, json!({})).await.assert_contains_in_order(&[&url]);
}

async fn collapsed_content_is_included_unless_disabled(TestContext { client, site, .. }: TestContext<'_>) {
    let url =
        site.serve_page("/", "<main><details><summary>Returns</summary>Within 30 days</details></main>");
    client.read_page(&url).await.assert_contains_in_order(&["Returns", "Within 30 days"]);
    for reply in [
        client.read_page_with(&url, json!({ "includeCollapsed": false })).await,
        run_porthole(&["read", &url, "--include-collapsed", "false"], &[]).await,
    ] {
        reply.assert_contains_in_order(&["Returns"]).assert_excludes("Within 30 days");
    }
}

async fn fragment_applies_only_without_offset(TestContext { client, site, .. }: TestContext<'_>) {
    let html = concat_numbered(50, |n| format!("<p id=p{n}>Paragraph {n}.</p>"));
    let url = site.serve_page("/", html) + "#p30";
    let reply = client.read_page_with(&url, json!({ "maxChars": 100 })).await;
    assert!(reply.assert_note("#fragment").get_body().starts_with("Paragraph 30."), "{}", reply.text);
    client
        .read_page_with(&url, json!({ "maxChars": 100, "offset": 0 }))
        .await
        .assert_no_notes()
        .assert_contains_in_order(&["Paragraph 1."]);
}
