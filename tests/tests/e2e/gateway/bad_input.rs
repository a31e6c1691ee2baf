//! Tests that an invalid argument produces a tool error that names it and the fix, before any request to the site.

use serde_json::json;

use crate::TestContext;

crate::scenarios!(
    shared(BINARY): [#[quick] invalid_argument_error_names_the_argument, arguments_are_coerced_to_schema],
);

async fn invalid_argument_error_names_the_argument(TestContext { client, site, .. }: TestContext<'_>) {
    let url = site.serve_page("/", "Never opened");
    for (arguments, expected_error) in [
        (
            json!({ "format": "pdf" }),
            r#"format must be one of "text", "html", "links", "elements", "markdown", "screenshot", not "pdf"."#,
        ),
        (
            json!({ "format": "links", "selector": "a" }),
            r#"selector works only with format "text", "markdown", "html" or "screenshot"."#,
        ),
        (json!({ "format": "html", "onlyMainContent": true }), "onlyMainContent works only with format"),
        (json!({ "selector": "a", "onlyMainContent": true }), "Pass only one."),
        (json!({ "find": "?!" }), "find has no word in it"),
        (json!({ "selector": "div[" }), "selector is not a valid CSS selector"),
        (json!({ "waitForSelector": "'); alert(1); ('" }), "waitForSelector is not a valid CSS selector"),
        (json!({ "selector": "a".repeat(2001) }), "selector must be at most 2000 characters long"),
        (json!({ "waitForTimeout": 10_001 }), "waitForTimeout must be a number from 0 to 10000, not 10001."),
        (json!({ "offset": -1 }), "offset must be a number from 0"),
        (json!({ "maxChars": 0 }), "maxChars must be a number from 1 to 200000"),
        (json!({ "proxy": "x" }), "Unknown argument \"proxy\". Use any of url, additionalUrls, format, "),
    ] {
        client.read_page_with(&url, arguments).await.assert_error(expected_error);
    }
    for (arguments, expected_error) in [
        (json!({ "gotoOptions": { "waitUntil": "idle" } }), "gotoOptions.waitUntil must be one of \"load\""),
        (json!({ "gotoOptions": { "referer": "x" } }), "Unknown argument \"gotoOptions.referer\""),
        (json!({ "bestAttempt": "maybe" }), "bestAttempt must be true or false"),
        (json!({ "waitForTimeout": 5000, "timeout": 1000 }), "waitForTimeout must be less than the timeout"),
    ] {
        client.export_page_with(&url, arguments).await.assert_error(expected_error);
    }
    client.call_tool("read_page", json!({})).await.assert_error("url is required");
    client.call_tool("export", json!({ "url": [7] })).await.assert_error("url must be a string");
    client
        .read_page("http://me:hunter2@a.example")
        .await
        .assert_error("user name or password")
        .assert_excludes("hunter2");
    client.read_page("two words").await.assert_error("url \"two words\" cannot be opened");
    client
        .read_page("ftp://a.example")
        .await
        .assert_error("Invalid URL protocol \"ftp:\". Only http and https are supported.");
    assert_eq!(site.get_request_count("/"), 0);
}

async fn arguments_are_coerced_to_schema(TestContext { client, site, .. }: TestContext<'_>) {
    let url = site.serve_page("/", "<main><b>Bold</b></main>");
    let arguments = json!({
        "URL": url, "format": " HTML ", "selector": " main\r\n", "wait_for_selector": "", "waitForTimeout": "1.5", "offset": null,
    });
    client.call_tool("read_page", arguments).await.assert_body_eq("<b>Bold</b>");
}
