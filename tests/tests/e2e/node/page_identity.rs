//! Tests that a reply starts at the requested fragment, and says when it is not the requested page.

use porthole_tests::fixtures::mock_site::MockResponse;
use serde_json::json;

use crate::TestContext;

crate::scenarios!(
    shared(BINARY): [fragment_selects_the_start_of_a_long_page, redirect_to_an_interstitial_is_noted],
);

async fn fragment_selects_the_start_of_a_long_page(TestContext { client, site, .. }: TestContext<'_>) {
    let filler = "<p>Filler with <a href=/other>a link</a>.</p>".repeat(40);
    let url = site.serve_page(
        "/",
        format!(
            "<h1>Reference</h1>{filler}<h2 id=größe>Size</h2>{filler}<a name=old></a><p>Named</p>\
             <table><tr><th>Key<th>Value<tr><td>a<td>1<tr id=row><td>b<td>2</table>\
             <pre>first\n<span id=L2>second</span>\nthird</pre>{filler}"
        ),
    );
    for (fragment, format, expected_start) in [
        ("gr%C3%B6%C3%9Fe", "text", "Size\n"),
        ("größe", "markdown", "## Size\n"),
        ("old", "markdown", "Named\n"),
        ("row", "text", "b\t2\n"),
        ("row", "markdown", "| b | 2 |\n"),
        ("L2", "markdown", "second\nthird\n"),
    ] {
        let arguments = json!({ "format": format, "maxChars": 500, "includeLinks": true });
        let reply = client.read_page_with(&format!("{url}#{fragment}"), arguments).await;
        assert!(reply.assert_note("#fragment").get_body().starts_with(expected_start), "{}", reply.text);
    }
    for (fragment, arguments) in [
        ("old", json!({})),
        ("old", json!({ "maxChars": 500, "offset": 0 })),
        ("unknown", json!({ "maxChars": 500 })),
    ] {
        let reply = client.read_page_with(&format!("{url}#{fragment}"), arguments).await;
        assert!(reply.assert_no_notes().get_body().starts_with("Reference\n"), "{}", reply.text);
    }
}

async fn redirect_to_an_interstitial_is_noted(TestContext { client, site, .. }: TestContext<'_>) {
    site.serve_page(
        "/ask",
        "<h1>Before you continue</h1><p>We and our partners use cookies.</p><button>Accept</button>",
    );
    site.serve_page("/enter", "<input name=user><input type=password><button>Enter</button>");
    site.serve_page(
        "/moved",
        "<h1>Tides</h1><p>High tide is at nine today, and low tide at three.</p><footer>Cookies</footer>",
    );
    let read_redirect = async |location| {
        let redirect = MockResponse::from_body("").status(302).header("location", location);
        client.read_page(&site.serve_response("/article", redirect)).await
    };
    read_redirect("/ask").await.assert_note("redirected to a consent page");
    read_redirect("/enter").await.assert_note("redirected to a sign-in page");
    read_redirect("/moved").await.assert_no_notes();
    client.read_page(&site.build_url("/enter")).await.assert_no_notes();
}
