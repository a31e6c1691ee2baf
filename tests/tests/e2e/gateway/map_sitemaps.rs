//! Tests sitemap discovery and parsing in the `map` tool.

use axum::http::HeaderMap;
use base64::prelude::{BASE64_STANDARD, Engine};
use porthole_tests::{
    compress_gzip,
    fixtures::{
        forbidden::ForbiddenListener,
        mock_site::{MockResponse, MockSite, get_unreachable_url},
        pages::concat_numbered,
    },
    harness::mcp_client::{CONTENT_END_MARKER, CONTENT_START_MARKER},
};
use serde_json::{Value, json};

use crate::TestContext;

crate::scenarios!(
    shared(IN_PROCESS): [
        reply_has_documented_format,
        sitemaps_are_discovered_at_standard_paths,
        invalid_sitemap_does_not_fail_the_call,
        fetching_stops_at_url_limit,
        timeout_returns_partial_list,
        search_finds_last_of_500_000_urls,
        empty_result_reports_cause,
        hreflang_versions_are_listed,
        alternates_do_not_reduce_the_page_budget,
        alternates_are_listed_after_all_pages,
        search_opens_translations_last,
        sitemap_urls_that_differ_only_in_query_get_a_note,
    ],
    shared(IN_PROCESS_AND_BOTH_HOSTS): [sitemap_format_is_detected_regardless_of_extension],
    shared(BOTH_HOSTS): [
        network_policy_applies_to_every_fetch_and_redirect,
        brotli_sitemap_is_decoded,
        cookies_persist_for_one_call,
    ],
);

pub(crate) fn build_urlset(urls: &str) -> String {
    let entries: String =
        urls.split_whitespace().flat_map(|url| ["<url><loc>", url, "</loc></url>"]).collect();
    format!(
        "<?xml version='1.0'?><urlset xmlns='http://www.sitemaps.org/schemas/sitemap/0.9'>{entries}</urlset>"
    )
}

pub(crate) fn build_xml_response(body: impl Into<Vec<u8>>) -> MockResponse {
    MockResponse::new("application/xml", body)
}

fn build_index_response(child_urls: &str) -> MockResponse {
    build_xml_response(build_urlset(child_urls).replace("urlset", "sitemapindex").replace("url>", "sitemap>"))
}

fn build_sitemap_only_arguments() -> Value {
    json!({ "sitemap": "only" })
}

pub(crate) fn resolve_urls(site: &MockSite, paths: &str) -> Vec<String> {
    paths.split_whitespace().map(|path| site.build_url(path)).collect()
}

async fn reply_has_documented_format(TestContext { client, site, .. }: TestContext<'_>) {
    site.serve_response("/sitemap.xml", build_xml_response(build_urlset("/first /second")));
    site.serve_page("/first", "Untitled");
    site.serve_page("/second", "Untitled");
    let base_url = site.serve_page("/", "<title>Home</title><a href=second>The second</a>");
    let expected = format!(
        "{CONTENT_START_MARKER}\n## Site Map Results (3 URLs)\n\n1. {base_url}\n   Title: Home\n\n2. {base_url}second\n   Title: The second\n\n3. {base_url}first\n\n\
         ---\nBase URL: {base_url}\nURLs Found: 3\nSitemap Mode: include\n---\n{CONTENT_END_MARKER}"
    );
    assert_eq!(client.map_site(&site.get_authority(), json!({})).await.text, expected);
    assert_eq!(
        client.map_site(&base_url, build_sitemap_only_arguments()).await.assert_no_notes().list_urls(),
        resolve_urls(site, "/first /second")
    );
    assert_eq!(
        client.map_site(&base_url, json!({ "sitemap": "skip" })).await.list_urls(),
        resolve_urls(site, "/ /second")
    );
    assert_eq!((site.get_request_count("/"), site.get_request_count("/sitemap.xml")), (2, 2));
}

async fn sitemaps_are_discovered_at_standard_paths(TestContext { client, .. }: TestContext<'_>) {
    for (start_path, robots_txt, sitemap_path) in [
        ("/", "User-agent: *\nDisallow: /x", "/sitemap.xml"),
        ("/", "\u{feff}SITEMAP: maps/one.xml\r\n", "/maps/one.xml"),
        ("/", "Sitemap: /gone.xml", "/sitemap_index.xml"),
        ("/", "", "/wp-sitemap.xml"),
        ("/", "", "/sitemap.xml.gz"),
        ("/docs/index.html", "", "/docs/sitemap.xml"),
        ("/given.xml", "", "/given.xml"),
        ("/", &format!("<script>{}</script>\né", "é".repeat(20_000)), "/sitemap.xml"),
    ] {
        let site = MockSite::start();
        site.serve_response("/robots.txt", MockResponse::new("text/plain", robots_txt));
        site.serve_response(
            "/sitemap.xml",
            MockResponse::from_html("<html>This site answers everything with its app"),
        );
        site.serve_response(sitemap_path, build_xml_response(build_urlset("/found")));
        assert_eq!(
            client.map_site(&site.build_url(start_path), build_sitemap_only_arguments()).await.list_urls(),
            [site.build_url("/found")],
            "{sitemap_path}"
        );
    }
}

async fn sitemap_format_is_detected_regardless_of_extension(
    TestContext { client, site, .. }: TestContext<'_>,
) {
    let cdn_site = MockSite::start();
    let cdn_sitemap_url = cdn_site.serve_response(
        "/cdn.xml",
        build_xml_response(build_urlset(&format!("{} /not-ours", site.build_url("/cdn")))),
    );
    site.serve_response(
        "/sitemap.xml",
        build_index_response(&format!(
            "/zipped.xml /plain.xml.gz /twice.gz /list /rss /atom /moved /nested {cdn_sitemap_url}"
        )),
    );
    site.serve_response("/zipped.xml", build_xml_response(compress_gzip(build_urlset("/zipped"))));
    site.serve_response(
        "/plain.xml.gz",
        MockResponse::new("application/gzip", build_urlset("<![CDATA[/plain]]>")),
    );
    site.serve_response(
        "/twice.gz",
        build_xml_response(compress_gzip(compress_gzip(build_urlset("/twice"))))
            .header("content-encoding", "gzip"),
    );
    site.serve_response(
        "/list",
        MockResponse::from_body(compress_gzip(format!("\u{feff}{}\r\n", site.build_url("/text")))),
    );
    let feed = encoding_rs::WINDOWS_1251
        .encode("<rss><channel><item><title>Маяк</title><link>/post</link></item></channel></rss>")
        .0;
    site.serve_response("/rss", MockResponse::new("text/xml; charset=windows-1251", feed));
    site.serve_response("/atom", build_xml_response("<feed><entry><link href='/entry'/></entry></feed>"));
    site.serve_response("/moved", MockResponse::redirect_to("/deep/here.xml"));
    site.serve_response("/deep/here.xml", build_xml_response(build_urlset("relative /plain/ /zipped#part")));
    site.serve_response("/nested", build_index_response("/sitemap.xml /nested /zipped.xml"));
    let reply = client.map_site(&site.build_url("/"), build_sitemap_only_arguments()).await;
    let mut urls: Vec<_> = reply
        .assert_contains_in_order(&["Title: Маяк"])
        .assert_no_notes()
        .list_urls()
        .into_iter()
        .map(|url| url.trim_end_matches('/'))
        .collect();
    urls.sort_unstable();
    assert_eq!(urls, resolve_urls(site, "/cdn /deep/relative /entry /plain /post /text /twice /zipped"));
    assert_eq!((site.get_request_count("/sitemap.xml"), site.get_request_count("/zipped.xml")), (1, 1));
}

async fn invalid_sitemap_does_not_fail_the_call(TestContext { client, site, .. }: TestContext<'_>) {
    let gzip_bomb =
        [compress_gzip("<urlset>"), compress_gzip(format!("<a>{}</a>", " ".repeat(1 << 19))).repeat(400)]
            .concat();
    for (invalid_response, expected_note) in [
        (
            build_xml_response([&compress_gzip(build_urlset("/lost"))[..12], b"corrupt"].concat()),
            "1 damaged sitemap",
        ),
        (build_xml_response("<urlset><url><loc>/half"), "1 damaged sitemap"),
        (build_xml_response("Rate limit exceeded"), "1 damaged sitemap"),
        (build_xml_response(gzip_bomb), "1 oversized sitemap"),
        (
            MockResponse::from_body("").status(500),
            "Could not fetch 1 sitemap, so this list may be partial. Cause: the site answered HTTP 500",
        ),
        (MockResponse::from_html("").status(403).header("cf-mitigated", "challenge"), "bot challenge"),
        (MockResponse::redirect_to("/bad"), "redirects in a loop"),
        (MockResponse::redirect_to(&get_unreachable_url()), "could not be reached"),
    ] {
        site.serve_response("/sitemap.xml", build_index_response("/bad /good"));
        site.serve_response("/bad", invalid_response);
        site.serve_response("/good", build_xml_response(build_urlset("/page")));
        assert_eq!(
            client
                .map_site(&site.build_url("/"), build_sitemap_only_arguments())
                .await
                .assert_note(expected_note)
                .list_urls(),
            [site.build_url("/page")]
        );
    }
}

/// Serves an index of 500 sitemaps with 50 URLs each. Only the first `responsive_count` sitemaps respond before the
/// timeout.
fn serve_large_index(site: &MockSite, responsive_count: usize) {
    site.serve_response(
        "/sitemap.xml",
        build_index_response(&concat_numbered(500, |n| format!("/{n}.xml "))),
    );
    for n in 1..=500 {
        let child_sitemap =
            build_xml_response(build_urlset(&concat_numbered(50, |page| format!("/{n}/{page} "))));
        site.serve_response(
            &format!("/{n}.xml"),
            child_sitemap.with_delay_ms(if n <= responsive_count { 20 } else { 600_000 }),
        );
    }
}

async fn fetching_stops_at_url_limit(TestContext { client, site, .. }: TestContext<'_>) {
    serve_large_index(site, 2);
    let reply = client.map_site(&site.serve_page("/", "Home"), json!({ "timeout": 120_000 })).await;
    assert_eq!(
        reply.assert_note("Stopped at the limit of 100").assert_excludes("Timed out").list_urls().len(),
        100
    );
    assert!((1..=500).map(|n| site.get_request_count(&format!("/{n}.xml"))).sum::<usize>() <= 8);
    porthole_tests::wait_until("the rest are abandoned", || site.get_pending_count("/3.xml") == 0).await;
}

async fn timeout_returns_partial_list(TestContext { client, site, .. }: TestContext<'_>) {
    serve_large_index(site, 1);
    let reply = client.map_site(&site.build_url("/"), json!({ "sitemap": "only", "timeout": 4000 })).await;
    assert_eq!(reply.assert_note("Timed out after 4000 ms, so this list is partial").list_urls().len(), 50);
    assert_eq!(
        (1..=500).map(|n| site.get_request_count(&format!("/{n}.xml"))).sum::<usize>(),
        7,
        "at most 6 sitemaps must be fetched concurrently"
    );
}

async fn search_finds_last_of_500_000_urls(TestContext { client, site, .. }: TestContext<'_>) {
    let origin = site.build_url("");
    site.serve_response("/sitemap.xml", build_index_response(&concat_numbered(10, |n| format!("/{n}.xml "))));
    let sitemap_template = build_urlset(&concat_numbered(50_000, |n| format!("{origin}/product/FILE-{n} ")));
    for n in 1..=10 {
        let sitemap = sitemap_template
            .replace("FILE", &n.to_string())
            .replace("/product/10-50000<", "/help/returning-a-product<");
        site.serve_response(&format!("/{n}.xml"), build_xml_response(sitemap));
    }
    site.serve_page("/help/returning-a-product", "Help");
    let reply = client
        .map_site(&origin, json!({ "search": "How to return products", "limit": 3, "timeout": 120_000 }))
        .await;
    assert_eq!(
        reply.assert_contains_in_order(&["Search Query: How to return products"]).list_urls()[0],
        site.build_url("/help/returning-a-product")
    );
}

async fn network_policy_applies_to_every_fetch_and_redirect(
    TestContext { client, site, .. }: TestContext<'_>,
) {
    let forbidden_server = ForbiddenListener::start();
    let (forbidden_url, expected_error) =
        (forbidden_server.get_url(), "Porthole's guard, not the site, refused");
    client.map_site(&forbidden_url, json!({})).await.assert_error(expected_error);
    client.map_site(&forbidden_url, build_sitemap_only_arguments()).await.assert_error(expected_error);
    client
        .map_site(&site.serve_response("/", MockResponse::redirect_to(&forbidden_url)), json!({}))
        .await
        .assert_error(expected_error);
    site.serve_response(
        "/robots.txt",
        MockResponse::new(
            "text/plain",
            format!("Sitemap: {forbidden_url}a\nSitemap: file:///a\nSitemap: /index"),
        ),
    );
    site.serve_response("/index", build_index_response(&format!("{forbidden_url}b /hop /good")));
    site.serve_response("/hop", MockResponse::redirect_to(&forbidden_url));
    site.serve_response("/good", build_xml_response(build_urlset("/page")));
    site.serve_page(
        "/",
        format!(
            "<a href=/hop>Hop</a><a href={forbidden_url}>Other</a><link rel=sitemap href={forbidden_url}c>"
        ),
    );
    client
        .map_site(&site.build_url("/"), json!({}))
        .await
        .assert_contains_in_order(&["/page"])
        .assert_note("Could not fetch 4 sitemaps")
        .assert_note(expected_error);
    site.serve_response("/robots.txt", MockResponse::redirect_to(&forbidden_url));
    client.map_site(&site.build_url("/"), json!({})).await.assert_note(expected_error);
    assert!(!forbidden_server.has_received_traffic());
}

async fn empty_result_reports_cause(TestContext { client, site, .. }: TestContext<'_>) {
    let url = site.build_url("/");
    client
        .map_site(&url, build_sitemap_only_arguments())
        .await
        .assert_text_contains("No sitemap was found")
        .assert_text_contains(&format!("No URLs found for site: {url}"));
    client.map_site(&url, json!({})).await.assert_error("Map failed: the site answered HTTP 404");
    client.map_site(&get_unreachable_url(), json!({})).await.assert_error("could not be reached");
    client
        .map_site(&site.build_url("/never"), json!({ "timeout": 1000 }))
        .await
        .assert_error("did not answer within 1000 ms");
    site.serve_response("/sitemap.xml", build_xml_response(build_urlset("https://production.example/page")));
    client
        .map_site(&url, build_sitemap_only_arguments())
        .await
        .assert_text_contains("only URLs of other hosts");
    site.serve_response(
        "/sitemap.xml",
        MockResponse::from_html("Just a moment").status(403).header("cf-mitigated", "challenge"),
    );
    client.map_site(&url, build_sitemap_only_arguments()).await.assert_error("bot challenge");
    site.serve_response(
        "/sitemap.xml",
        MockResponse::from_html("<title>Attention Required! | Cloudflare</title>").status(403),
    );
    client.map_site(&url, build_sitemap_only_arguments()).await.assert_error("bot challenge");
    for path in ["/robots.txt", "/sitemap.xml"] {
        site.serve_response(path, MockResponse::from_html("Forbidden").status(403));
    }
    client.map_site(&url, build_sitemap_only_arguments()).await.assert_error("answered HTTP 403");
    client.map_site(&url, json!({ "limit": 501 })).await.assert_error("limit must be a number from 1 to 500");
}

async fn hreflang_versions_are_listed(TestContext { client, site, .. }: TestContext<'_>) {
    let sitemap = "<urlset><url><xhtml:link rel='alternate' hreflang='de' href='/de/preise'/><loc>/rates</loc></url></urlset>";
    site.serve_response("/sitemap.xml", build_xml_response(sitemap));
    let url = site.serve_page("/", "<link rel=alternate hreflang=fr href=/fr/><a href=/about>About</a>");
    assert_eq!(
        client.map_site(&url, json!({})).await.list_urls(),
        resolve_urls(site, "/ /about /rates /fr/ /de/preise")
    );
}

/// Returns a sitemap record for `path` with an alternate at `/{language}{base_path}` for each of `languages`.
fn build_record_with_alternates(path: &str, base_path: &str, languages: &str) -> String {
    let links: String = languages
        .split_whitespace()
        .flat_map(|language| ["<xhtml:link hreflang='", language, "' href='/", language, base_path, "'/>"])
        .collect();
    format!("<url><loc>{path}</loc>{links}</url>")
}

async fn alternates_do_not_reduce_the_page_budget(TestContext { client, site, .. }: TestContext<'_>) {
    let records = concat_numbered(7, |n| {
        ["en", "de", "fr", "es"]
            .map(|language| {
                build_record_with_alternates(&format!("/{language}/{n}"), &format!("/{n}"), "en de fr es")
            })
            .concat()
    });
    site.serve_response("/sitemap.xml", build_xml_response(format!("<urlset>{records}</urlset>")));
    site.serve_page("/es/7", "<a href=/link-only>Page</a>");
    let reply = client.map_site(&site.serve_page("/", "Home"), json!({})).await;
    assert_eq!(reply.assert_no_notes().assert_contains_in_order(&["/link-only"]).list_urls().len(), 30);
}

async fn alternates_are_listed_after_all_pages(TestContext { client, site, .. }: TestContext<'_>) {
    let languages = concat_numbered(25, |n| format!("en-{n} "));
    let records =
        concat_numbered(90, |n| build_record_with_alternates(&format!("/{n}"), &format!("/{n}"), &languages));
    site.serve_response("/sitemap.xml", build_xml_response(format!("<urlset>{records}</urlset>")));
    site.serve_page("/50", "<a href=/link-only>Page</a>");
    let reply = client.map_site(&site.serve_page("/", "Home"), json!({})).await;
    let expected_paths = format!("/ {} /link-only /en-1/1", concat_numbered(90, |n| format!("/{n} ")));
    assert_eq!(
        reply.assert_note("Stopped at the limit of 100").list_urls()[..93],
        resolve_urls(site, &expected_paths)
    );
}

async fn search_opens_translations_last(TestContext { client, site, .. }: TestContext<'_>) {
    let records = concat_numbered(150, |n| {
        build_record_with_alternates(&format!("/english/permit/{n}"), &format!("/permit/{n}"), "de")
    });
    site.serve_response("/sitemap.xml", build_xml_response(format!("<urlset>{records}</urlset>")));
    let url = site.serve_page("/", "<html lang=en>Home");
    client.map_site(&url, json!({ "search": "permit" })).await.get_marked_content();
    assert_eq!(["/english/permit/1", "/de/permit/1"].map(|path| site.get_request_count(path)), [1, 0]);
}

async fn sitemap_urls_that_differ_only_in_query_get_a_note(
    TestContext { client, site, .. }: TestContext<'_>,
) {
    let url = site.build_url("/");
    site.serve_response("/sitemap.xml", build_xml_response(build_urlset("/?p=1 /?p=2")));
    client.map_site(&url, build_sitemap_only_arguments()).await.assert_note("ignoreQueryParameters: false");
    site.serve_response(
        "/sitemap.xml",
        build_xml_response(build_urlset("/a?from=map /b?from=map /b?from=map")),
    );
    client.map_site(&url, build_sitemap_only_arguments()).await.assert_no_notes();
}

async fn brotli_sitemap_is_decoded(TestContext { client, site, .. }: TestContext<'_>) {
    let body = BASE64_STANDARD
        .decode(
            "G1IAIJwJduwSzhes4IiYx9hcMo6853lSaW/lJldjdI5xwD7ggDfYtm06eMhCe2EEU/ouTVrNvJOi/eI3NsDILUJoaQ==",
        )
        .unwrap();
    site.serve_response("/sitemap.xml", build_xml_response(body).header("content-encoding", "br"));
    assert_eq!(
        client.map_site(&site.build_url("/"), build_sitemap_only_arguments()).await.list_urls(),
        resolve_urls(site, "/rates /rates-in-winter")
    );
}

async fn cookies_persist_for_one_call(TestContext { client, site, .. }: TestContext<'_>) {
    let other_site = MockSite::start();
    other_site.add_route("/sitemap.xml", async |headers: HeaderMap| {
        build_xml_response(build_urlset("")).status(if headers.contains_key("cookie") { 500 } else { 200 })
    });
    let robots_txt = format!("Sitemap: {}", other_site.build_cross_site_url("/sitemap.xml"));
    site.serve_response("/robots.txt", MockResponse::new("text/plain", robots_txt));
    site.serve_response("/session", MockResponse::redirect_to("/").header("set-cookie", "visitor=1"));
    let url = site.add_route("/", async |headers: HeaderMap| match headers.get("cookie") {
        Some(cookie) if cookie == "visitor=1" => MockResponse::from_html("<a href=/inside>Inside</a>"),
        _ => MockResponse::redirect_to("/session"),
    });
    for call_count in 1..=2 {
        client.map_site(&url, json!({})).await.assert_no_notes().assert_contains_in_order(&["/inside"]);
        assert_eq!(site.get_request_count("/session"), call_count);
    }
}
