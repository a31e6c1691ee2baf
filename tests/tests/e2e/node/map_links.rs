//! Tests how `map` discovers URLs by crawling the links on a site's pages.

use porthole_tests::{
    fixtures::{
        mock_site::{MockResponse, MockSite, PortLease, get_unreachable_url},
        pages::{self, concat_numbered, generate_filler_text},
    },
    harness::hosts::{self, Host, HostKind},
};
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio_util::task::AbortOnDropHandle;

use crate::{
    TestContext,
    gateway::map_sitemaps::{build_urlset, build_xml_response, resolve_urls},
};

crate::scenarios!(
    shared(BINARY): [
        #[quick] links_are_crawled_and_deduplicated,
        script_generated_links_are_discovered,
        hash_routes_are_listed_as_pages,
        query_strings_are_preserved_only_when_requested,
        search_ranks_by_title_and_link_text,
        pages_under_start_path_rank_first,
        robots_txt_disallowed_pages_are_not_fetched,
        results_reflect_404s_redirects_and_stripped_queries,
        crawl_of_infinite_site_is_bounded,
        same_site_frames_are_followed,
        search_ranks_rendered_pages_by_their_text,
        browser_maps_a_site_that_rejects_plain_http,
        browser_fallback_reports_unreadable_robots_txt,
    ],
    shared(BOTH_HOSTS): [redirects_base_element_and_charset_are_applied],
    once: [unreachable_node_affects_only_script_rendered_pages],
);

async fn links_are_crawled_and_deduplicated(TestContext { client, site, .. }: TestContext<'_>) {
    let extra_links = format!(
        "<a href=/1/>Again</a><a href=#top>Top</a><a href=/2#part>Part</a><a href={}>Away</a><a href=mailto:a@b.example>",
        get_unreachable_url()
    );
    let url = site.serve_page(
        "/",
        concat_numbered(9, |n| format!("<a href=/{n}><img alt=Page> {n}</a>"))
            + &extra_links
            + "<a href=/file.pdf>File</a>",
    );
    site.serve_page(
        "/9",
        "<title>The &amp; ninth</title><svg><title>Icon</title></svg><a href=deep>Deep</a>",
    );
    let reply = client.map_site(&url, json!({})).await;
    assert_eq!(reply.list_urls(), resolve_urls(site, "/ /1 /2 /3 /4 /5 /6 /7 /8 /9 /file.pdf /deep"));
    reply.assert_contains_in_order(&["Title: Page 1\n", "Title: The & ninth\n"]).assert_no_notes();
    assert_eq!(
        (site.get_request_count("/"), site.get_request_count("/9"), site.get_request_count("/file.pdf")),
        (1, 1, 0)
    );
}

const MENU_SCRIPT: &str = "<script>setTimeout(() => document.body.insertAdjacentHTML('beforeend', '<a href=/made>Made — late</a>'), 500)</script>";

async fn script_generated_links_are_discovered(TestContext { client, site, .. }: TestContext<'_>) {
    for html in [
        "<div id=app></div>".to_owned(),
        format!("<a href=/about>About</a><p>{}", generate_filler_text(1, 200)),
    ] {
        client
            .map_site(&site.serve_page("/", html + MENU_SCRIPT), json!({}))
            .await
            .assert_contains_in_order(&["/made\n   Title: Made — late"]);
    }
    // Some sites reject requests that lack browser headers.
    let url = site.add_route("/", async |headers: axum::http::HeaderMap| {
        MockResponse::from_html("<a href=/inside>Inside</a>")
            .status(if headers.contains_key("upgrade-insecure-requests") { 200 } else { 403 })
    });
    client
        .map_site(&url, json!({}))
        .await
        .assert_contains_in_order(&["/inside"])
        .assert_excludes("could not be read");
}

async fn hash_routes_are_listed_as_pages(TestContext { client, site, .. }: TestContext<'_>) {
    let manual_url = pages::serve_docsify_page(site).url;
    site.serve_response(
        "/manual/mooring.md",
        MockResponse::new("text/markdown", "# Mooring\n\nSee [knots](knots.md)."),
    );
    let reply = client.map_site(&manual_url, json!({})).await;
    assert_eq!(reply.list_urls(), resolve_urls(site, "/manual/ /manual/#/mooring /manual/#/knots"));
}

async fn query_strings_are_preserved_only_when_requested(TestContext { client, site, .. }: TestContext<'_>) {
    let url = site.serve_page("/", "<a href=/list?page=1>One</a><a href=/list?page=2>Two</a>");
    site.add_route("/list", async |uri: axum::http::Uri| {
        MockResponse::from_html(format!("<a href=/item-{}>Item</a>", &uri.query().unwrap_or("page=1")[5..]))
    });
    let mut urls =
        client.map_site(&url, json!({})).await.list_urls().into_iter().map(str::to_owned).collect::<Vec<_>>();
    urls.sort();
    assert_eq!(urls, resolve_urls(site, "/ /item-1 /item-2 /list"));
    client
        .map_site(&url, json!({ "ignoreQueryParameters": false }))
        .await
        .assert_contains_in_order(&["/list?page=1\n", "/list?page=2\n"]);
}

async fn search_ranks_by_title_and_link_text(TestContext { client, site, .. }: TestContext<'_>) {
    let url = site.serve_page(
        "/",
        concat_numbered(40, |n| {
            format!("<a href=/p/{n}>{}</a>", if n == 31 { "Tide tables" } else { "More" })
        }),
    );
    site.serve_response("/sitemap.xml", build_xml_response(build_urlset("/p/99")));
    site.serve_page("/p/31", "Untitled");
    site.serve_page("/p/99", "<title>Mooring fees</title>");
    for (search, expected_first_path) in [("tide table", "/p/31"), ("FEES", "/p/99")] {
        let reply = client.map_site(&url, json!({ "search": search, "limit": 5 })).await;
        assert_eq!(
            reply.assert_note("matches only the first 1 ").list_urls()[0],
            site.build_url(expected_first_path)
        );
    }
    client.map_site(&url, json!({ "search": "zebra" })).await.assert_note("No page matches the search");
}

async fn pages_under_start_path_rank_first(TestContext { client, site, .. }: TestContext<'_>) {
    site.serve_response(
        "/sitemap.xml",
        build_xml_response(build_urlset(
            &(concat_numbered(3000, |n| format!("/blog/{n} ")) + "/docs-old /docs/a /docs/b"),
        )),
    );
    let reply = client.map_site(&site.serve_page("/docs", "<a href=/>Home</a>"), json!({ "limit": 4 })).await;
    assert_eq!(reply.list_urls(), resolve_urls(site, "/docs /docs/a /docs/b /"));

    site.serve_response(
        "/robots.txt",
        MockResponse::new(
            "text/plain",
            concat_numbered(30, |n| format!("Sitemap: /sitemap.xml?{n}\n")) + "Sitemap: /3.12.xml",
        ),
    );
    site.serve_response("/3.12.xml", build_xml_response(build_urlset("/3.9/a /3.12/a /3.12/b")));
    let start_url =
        site.serve_response("/latest", MockResponse::redirect_to(&site.serve_page("/3.12/", "Manual")));
    assert_eq!(
        client.map_site(&start_url, json!({ "limit": 3 })).await.list_urls(),
        resolve_urls(site, "/3.12/ /3.12/a /3.12/b")
    );
}

async fn redirects_base_element_and_charset_are_applied(TestContext { client, site, .. }: TestContext<'_>) {
    let target_site = MockSite::start();
    let html = encoding_rs::SHIFT_JIS
        .encode("<meta charset=shift_jis><title>港</title><base href=/><a href=f.pdf>灯台</a>")
        .0;
    let url = site.serve_response(
        "/",
        MockResponse::redirect_to(&target_site.serve_response("/x/y", MockResponse::new("text/html", html))),
    );
    target_site.serve_response("/robots.txt", MockResponse::new("text/plain", "Sitemap: /own.xml"));
    target_site.serve_response("/own.xml", build_xml_response(build_urlset("/listed")));
    let reply = client.map_site(&url, json!({})).await;
    assert_eq!(
        reply
            .assert_contains_in_order(&["Title: 港", "Title: 灯台"])
            .assert_note("redirects to another site")
            .list_urls(),
        resolve_urls(&target_site, "/x/y /f.pdf /listed")
    );
}

async fn robots_txt_disallowed_pages_are_not_fetched(TestContext { client, site, .. }: TestContext<'_>) {
    site.serve_response("/robots.txt", MockResponse::new("text/plain", "User-agent: *\nDisallow: /cart"));
    let reply = client.map_site(&site.serve_page("/", "<a href=/cart/add>Add</a>"), json!({})).await;
    reply.assert_contains_in_order(&["/cart/add"]).assert_note("1 page that robots.txt disallows");
    assert_eq!(site.get_request_count("/cart/add"), 0);
}

async fn crawl_of_infinite_site_is_bounded(TestContext { client, site, .. }: TestContext<'_>) {
    let url = site.add_route("/", async |uri: axum::http::Uri| {
        MockResponse::from_html(format!(
            "<a href=?{}>Next month</a>",
            uri.query().map_or(0, |month| month.parse::<u32>().unwrap()) + 1
        ))
    });
    client.map_site(&url, json!({})).await.assert_note("Not every page was opened");
    assert_eq!(site.get_request_count("/"), 101);
}

async fn unreachable_node_affects_only_script_rendered_pages() {
    let (site, temp_directory) = (MockSite::start(), tempfile::tempdir().unwrap());
    let unreachable_node_settings = [("PORTHOLE_NODES", &*get_unreachable_url())];
    let binary_host = Host::start_gateway(HostKind::Binary, &unreachable_node_settings).await;
    let (_workerd, worker_origin) = hosts::start_workerd(&temp_directory, &unreachable_node_settings).await;
    for origin in [&binary_host.origin, &worker_origin] {
        let client = porthole_tests::harness::mcp_client::McpClient::connect_http(
            &format!("{origin}/mcp"),
            porthole_tests::harness::mcp_client::ProtocolGeneration::Modern,
        )
        .await;
        client
            .map_site(&site.serve_page("/", "<a href=/static>Static</a>"), json!({ "sitemap": "skip" }))
            .await
            .assert_contains_in_order(&["/static"])
            .assert_no_notes();
        client
            .map_site(&site.serve_page("/", MENU_SCRIPT), json!({}))
            .await
            .assert_note("Could not render 1 page")
            .assert_note("no browser node");
    }
}

async fn results_reflect_404s_redirects_and_stripped_queries(
    TestContext { client, site, .. }: TestContext<'_>,
) {
    let url = site.serve_page("/", "<a href=/pricing>Pricing</a><a href=/old-prices>Old</a><a href=/page?id=1>One</a><a href=/page?id=2>Two</a>");
    site.serve_response("/old-prices", MockResponse::redirect_to(&site.serve_page("/plans", "Plans")));
    site.add_route("/page", async |uri: axum::http::Uri| {
        MockResponse::from_html(format!(
            "<title>{}</title>",
            uri.query().map_or(String::new(), |id| format!("Title of {id}"))
        ))
    });
    let reply = client.map_site(&url, json!({ "search": "pricing" })).await;
    assert_eq!(reply.list_urls()[0], site.build_url("/plans"));
    reply
        .assert_contains_in_order(&["/pricing\n   Title: Pricing\n   Status: not found"])
        .assert_excludes("/old-prices")
        .assert_excludes("Title of")
        .assert_note("ignoreQueryParameters: false");
}

async fn same_site_frames_are_followed(TestContext { client, site, .. }: TestContext<'_>) {
    site.serve_page("/menu", "<a href=/rates>Rates</a>");
    let foreign_frame = format!("<iframe src={}></iframe>", get_unreachable_url());
    for html in [
        "<iframe src=/menu></iframe>",
        "<frameset><frame src=/menu></frameset>",
        "<noscript><iframe src=/menu></iframe></noscript>",
    ] {
        let reply = client.map_site(&site.serve_page("/", format!("{html}{foreign_frame}")), json!({})).await;
        assert_eq!(reply.assert_no_notes().list_urls(), resolve_urls(site, "/ /menu /rates"), "{html}");
    }
}

async fn search_ranks_rendered_pages_by_their_text(TestContext { client, site, .. }: TestContext<'_>) {
    let manual_url = pages::serve_docsify_page(site).url;
    let reply = client.map_site(&manual_url, json!({ "search": "Which line do I tie first?" })).await;
    assert_eq!(reply.list_urls()[0], site.build_url("/manual/#/mooring"));
}

/// Answers each request on `port` that has a browser's headers. Any other gets `rejection`, and is disconnected.
/// `robots_status` is the HTTP status of robots.txt.
fn serve_only_browsers(
    port: &PortLease,
    rejection: &'static str,
    robots_status: u16,
) -> AbortOnDropHandle<()> {
    let listener = port.to_tokio_listener();
    let respond = move |mut stream: tokio::net::TcpStream| async move {
        let mut buffer = [0; 4096];
        let byte_count = stream.read(&mut buffer).await?;
        let request = String::from_utf8_lossy(&buffer[..byte_count]).to_lowercase();
        let (media_type, body) = match request.split(' ').nth(1) {
            Some("/") => ("text/html", "<a href=/inside>Inside</a> <a href=/private>Private</a>"),
            Some("/inside") => ("text/html", "<a href=/deep>Deep</a>"),
            Some("/private") => ("text/html", "<a href=/hidden>Hidden</a>"),
            Some("/robots.txt") => ("text/plain", "User-agent: *\nDisallow: /private"),
            _ => ("text/html", "Text"),
        };
        let status = if request.starts_with("get /robots.txt ") { robots_status } else { 200 };
        let response =
            format!("HTTP/1.1 {status} \r\ncontent-type: {media_type}\r\nconnection: close\r\n\r\n{body}");
        let is_browser = request.contains("upgrade-insecure-requests");
        stream.write_all(if is_browser { &response } else { rejection }.as_bytes()).await
    };
    AbortOnDropHandle::new(tokio::spawn(async move {
        let mut connections = tokio::task::JoinSet::new();
        while let Ok((stream, _)) = listener.accept().await {
            connections.spawn(respond(stream));
        }
    }))
}

async fn browser_maps_a_site_that_rejects_plain_http(TestContext { client, .. }: TestContext<'_>) {
    for rejection in ["", "HTTP/1.1 403 Forbidden\r\nconnection: close\r\n\r\n"] {
        let port = PortLease::acquire();
        let _server_task = serve_only_browsers(&port, rejection, 200);
        let reply = client.map_site(&format!("http://127.0.0.1:{}/", port.get_port()), json!({})).await;
        reply.assert_contains_in_order(&["/inside", "/deep"]).assert_excludes("/hidden");
        reply.assert_note("Could not fetch 1 sitemap");
    }
}

async fn browser_fallback_reports_unreadable_robots_txt(TestContext { client, .. }: TestContext<'_>) {
    for (robots_status, expects_note) in [(503, true), (404, false)] {
        let port = PortLease::acquire();
        let _server_task = serve_only_browsers(&port, "", robots_status);
        let url = format!("http://127.0.0.1:{}/", port.get_port());
        let reply = client.map_site(&url, json!({ "sitemap": "skip" })).await;
        reply.assert_contains_in_order(&["/inside"]).assert_excludes("Could not fetch");
        assert_eq!(reply.text.contains("robots.txt could not be read"), expects_note, "{}", reply.text);
    }
}
