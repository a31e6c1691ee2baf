//! Tests that bot challenges with status 200 are reported, and that similar pages are not.

use porthole_tests::fixtures::mock_site::MockSite;
use serde_json::json;

use crate::TestContext;

crate::scenarios!(
    shared(BINARY): [
        challenge_with_status_200_is_an_error,
        page_that_resembles_a_challenge_is_read,
        map_reports_challenge_with_status_200,
    ],
);

/// Vendors' host names appear only in paths, so that every request goes to the mock site.
const CHALLENGE_PAGES: [(&str, &str); 8] = [
    ("akamai", "<div id=sec-if-cpt-container><p>Powered and protected by</p></div>"),
    (
        "amazon",
        "<title>Amazon.de</title><form action=/errors/validateCaptcha><button>Weiter shoppen</button></form>",
    ),
    (
        "anubis",
        "<title>Einen Moment</title><script id=anubis_challenge type=application/json>{}</script>Rechne",
    ),
    (
        "datadome",
        "<title>shop</title><iframe src='/geo.captcha-delivery.com/captcha/?initialCid=1'></iframe>",
    ),
    ("fastly", "<title>Client Challenge</title><p>Loading</p>"),
    (
        "fastly-error",
        "<p>A required part of this site couldn’t load. This may be due to a browser extension.</p>",
    ),
    (
        "imperva",
        "<iframe id=main-iframe src='/_Incapsula_Resource?SWUDNSAI=31'>Request unsuccessful.</iframe>",
    ),
    ("perimeterx", "<title>Shop</title><p>Before we continue</p><div id=px-captcha></div>"),
];

async fn challenge_with_status_200_is_an_error(TestContext { client, site, .. }: TestContext<'_>) {
    for (vendor, html) in CHALLENGE_PAGES {
        client
            .read_page(&site.serve_page(&format!("/{vendor}"), html))
            .await
            .assert_error("bot challenge (HTTP 200)");
    }
    let url = site.build_url("/akamai");
    for format in ["markdown", "links", "screenshot"] {
        client.read_page_with(&url, json!({ "format": format })).await.assert_error("bot challenge");
    }
}

async fn page_that_resembles_a_challenge_is_read(TestContext { client, site, .. }: TestContext<'_>) {
    let long_page = format!("<div id=px-captcha></div><p>{}</p>", "A sentence of the article. ".repeat(80));
    for html in [
        "<script src='/_Incapsula_Resource?SWJIYLWA=1'></script><script src=/_fs-ch-1T1w/assets/script.js></script>",
        "<script src=/js.datadome.co/tags.js></script><script src=/cdn-cgi/challenge-platform/scripts/jsd/main.js></script>",
        "<form action=/contact/validateCaptcha><div class=g-recaptcha>I'm not a robot</div><button>Send</button></form>",
        "<title>Client challenge: a faster checkout</title><p>Look for <code>&lt;div id=\"px-captcha\"&gt;</code>.</p>",
        "<p>The log said \"Request unsuccessful. Incapsula incident ID: 1\".</p>",
        &long_page,
    ] {
        let url = site.serve_page("/", format!("{html}<p>Opening hours</p>"));
        client.read_page(&url).await.assert_contains_in_order(&["Opening hours"]);
    }
}

async fn map_reports_challenge_with_status_200(TestContext { client, .. }: TestContext<'_>) {
    for (_, html) in &CHALLENGE_PAGES[..2] {
        let site = MockSite::start();
        let url = site.serve_page("/", format!("{html}<a href=/privacy>Privacy</a>"));
        client.map_site(&url, json!({})).await.assert_error("bot challenge");
    }
}
