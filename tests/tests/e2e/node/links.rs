//! Tests link extraction and the base URL that links are resolved against.

use porthole_tests::fixtures::{mock_site::MockResponse, pages::concat_numbered};
use serde_json::json;

use crate::TestContext;

crate::scenarios!(
    shared(BINARY): [
        #[quick] links_are_absolute_and_deduplicated,
        links_resolve_against_final_url,
        links_resolve_against_base_element,
        link_count_is_unlimited_and_element_count_is_capped,
        input_url_is_normalized,
    ],
);

async fn links_are_absolute_and_deduplicated(TestContext { client, site, .. }: TestContext<'_>) {
    let html = "<a href=a>First\n words</a><a href=/docs/a>Again</a><a href='a#part'>Part</a><a href=b><img alt=Logo></a>
        <a href=c></a><a href=mailto:a@b.example>Mail</a><a href=javascript:go()>Script</a><a hidden href=trap>Trap</a>
        <nav><ul hidden><li><a href=menu>Folded menu</a></ul></nav>";
    let base_url = site.serve_page("/docs/", html);
    let expected = format!(
        "- First words — {base_url}a\n- Part — {base_url}a#part\n- Logo — {base_url}b\n- (no text) — {base_url}c\n- Folded menu — {base_url}menu"
    );
    client.read_page_with(&base_url, json!({ "format": "links" })).await.assert_body_eq(&expected);
}

async fn links_resolve_against_final_url(TestContext { client, site, .. }: TestContext<'_>) {
    site.serve_page("/docs/v2/", "<a href=intro>Intro</a>");
    for target in [site.build_url("/docs/v2/"), site.build_cross_site_url("/docs/v2/")] {
        let redirect_responses = [
            MockResponse::redirect_to(&target),
            MockResponse::from_body("").status(308).header("location", &target),
            MockResponse::from_html("").header("refresh", &format!("0;url={target}")),
            MockResponse::from_html(format!("<meta http-equiv=refresh content='0;url={target}'>")),
            MockResponse::from_html(format!(
                "<meta http-equiv=refresh content='5;url={target}'>You will be redirected shortly"
            )),
            MockResponse::from_html(format!("<script>location.replace('{target}')</script>")),
            MockResponse::from_html(format!(
                "<script>setTimeout(() => location = '{target}', 1000)</script>Redirecting"
            )),
            MockResponse::from_html(format!(
                "<form action={target} method=post></form><script>document.forms[0].submit()</script>"
            )),
        ];
        for response in redirect_responses {
            let reply = client
                .read_page_with(&site.serve_response("/a", response), json!({ "format": "links" }))
                .await;
            reply
                .assert_contains_in_order(&[format!("URL: {target}\n")])
                .assert_body_eq(&format!("- Intro — {target}intro"))
                .assert_no_notes();
        }
    }
}

async fn links_resolve_against_base_element(TestContext { client, site, .. }: TestContext<'_>) {
    let url = site.serve_page(
        "/x/y",
        "<base href=/><a href=f.pdf>File</a><svg><a href=g.pdf><text y=20>Drawn</text></a></svg>",
    );
    for format in ["links", "elements"] {
        client
            .read_page_with(&url, json!({ "format": format }))
            .await
            .assert_contains_in_order(&[site.build_url("/f.pdf"), site.build_url("/g.pdf")]);
    }
    client
        .read_page_with(&url, json!({ "format": "html" }))
        .await
        .assert_contains_in_order(&["<base href=\"/\">"]);
}

async fn link_count_is_unlimited_and_element_count_is_capped(
    TestContext { client, site, .. }: TestContext<'_>,
) {
    let url =
        site.serve_page("/", concat_numbered(3000, |n| format!("<h2>Heading</h2><a href=/{n}>Link {n}</a>")));
    let truncated_reply = client.read_page_with(&url, json!({ "format": "links" })).await;
    let (complete_lines, _) = truncated_reply.get_body().rsplit_once("\n\n[Truncated").unwrap();
    assert!(complete_lines.ends_with(&site.build_url(&format!("/{}", complete_lines.lines().count()))));
    let full_reply = client.read_page_with(&url, json!({ "format": "links", "maxChars": 200_000 })).await;
    assert_eq!(full_reply.assert_no_notes().get_body().lines().count(), 3000);
    let elements_reply = client.read_page_with(&url, json!({ "format": "elements" })).await;
    assert_eq!(
        elements_reply
            .assert_note("first 500 elements")
            .assert_note("may be incomplete")
            .get_body()
            .lines()
            .count(),
        500
    );
}

async fn input_url_is_normalized(TestContext { client, site, .. }: TestContext<'_>) {
    site.serve_page(
        "/caf%C3%A9%20menu",
        "<script>document.write(decodeURIComponent(location.search + location.hash))</script>",
    );
    let authority = site.get_authority();
    for raw_url in [
        format!("{authority}/café menu?q=ü#top"),
        format!("\u{feff} HTTP://{authority}/café menu?q=ü#top\r\n"),
    ] {
        client.read_page(&raw_url).await.assert_body_eq("?q=ü#top");
    }
}
