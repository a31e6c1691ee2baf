//! Tests how `map` ranks pages for a search, and which pages and indexes it reads to do so.

use porthole_tests::fixtures::{
    mock_site::{MockResponse, MockSite},
    pages::{concat_numbered, generate_filler_text},
};
use serde_json::json;

use super::map_sitemaps::{build_urlset, build_xml_response, resolve_urls};
use crate::TestContext;

crate::scenarios!(
    shared(IN_PROCESS): [
        hub_does_not_win_by_the_sum_of_its_link_texts,
        page_is_ranked_by_its_text_and_shows_the_section,
        index_page_and_link_context_lead_to_the_relevant_page,
        next_links_are_followed,
        llms_txt_descriptions_lead_to_the_relevant_page,
        search_without_limit_lists_only_the_best_results,
        search_reports_full_matches_beyond_the_limit,
        copy_of_a_page_ranks_below_other_matches,
        notes_appear_only_for_weak_results,
        unusable_search_index_is_ignored,
    ],
    shared(IN_PROCESS_AND_BOTH_HOSTS): [published_search_index_leads_to_the_relevant_page],
);

const QUESTION: &str = "How do I renew a mooring permit?";
const RELEVANT_PAGE_HTML: &str = "<title>Chapter</title><h1>Chapter</h1><h2 id=tides>Tides</h2><p>High water is at noon.\
    <h2 id=paperwork>Paperwork<a href=#paperwork>¶</a></h2><p>Mooring permits are renewed at the office.";

/// Serves 300 pages that do not match `QUESTION`, which exceeds the page budget. Returns the links to them.
fn serve_unrelated_pages(site: &MockSite) -> String {
    concat_numbered(300, |n| {
        site.serve_page(
            &format!("/{n}.html"),
            format!("<title>Chapter</title><p>{}", generate_filler_text(n, 20)),
        );
        format!("<li><a href=/{n}.html>Chapter</a>")
    })
}

async fn hub_does_not_win_by_the_sum_of_its_link_texts(TestContext { client, site, .. }: TestContext<'_>) {
    site.serve_page("/os", "<title>Operating system interfaces</title>");
    site.serve_page("/formats", "<title>Formats</title>");
    let url = site.serve_page(
        "/",
        "<a href=os#a>read()</a> <a href=os#b>config (attribute)</a> <a href=os#c>file descriptor</a> \
         <a href=formats#toml>Parse TOML files</a>",
    );
    let reply = client.map_site(&url, json!({ "search": "read TOML config file" })).await;
    assert_eq!(reply.list_urls()[..2], resolve_urls(site, "/formats /os"));
    reply.assert_contains_in_order(&["Title: Formats\n   Section: Parse TOML files (#toml)\n"]);
}

async fn page_is_ranked_by_its_text_and_shows_the_section(TestContext { client, site, .. }: TestContext<'_>) {
    let url =
        site.serve_page("/", "<a href=/permit>Fishing</a> <a href=/menu>Menu</a> <a href=/text>Chapter</a>");
    site.serve_page("/permit", "<title>Fishing</title><p>Anglers need a permit.");
    site.serve_page("/menu", "<title>Menu</title><nav>Renew a mooring permit</nav>");
    let definition =
        "<dl><dt id=renew>renew(permit)<dd>Extends a mooring.<dt id=pay>pay()<dd>Pays a fee.</dl>";
    let description = "<meta name=description content='Renewing mooring permits'><title>Chapter</title>";
    for (html, expected_lines) in [
        (RELEVANT_PAGE_HTML, "Title: Chapter\n   Section: Paperwork (#paperwork)\n"),
        (definition, "Title: Chapter\n   Section: renew(permit) (#renew)\n"),
        (description, "Title: Chapter\n\n"),
    ] {
        let expected_url = site.serve_page("/text", html);
        let reply = client.map_site(&url, json!({ "search": QUESTION })).await;
        reply.assert_contains_in_order(&[format!("1. {expected_url}\n   {expected_lines}")]);
        reply.assert_note("matches only the first 2 ");
    }
}

async fn index_page_and_link_context_lead_to_the_relevant_page(
    TestContext { client, site, .. }: TestContext<'_>,
) {
    let links = serve_unrelated_pages(site);
    let url = site.serve_page("/", format!("<link rel=index href=/the-last-page>{links}"));
    let expected_url = site.serve_page("/the-answer.html", RELEVANT_PAGE_HTML);
    site.serve_page(
        "/the-last-page",
        format!("{links}<dl><dt><a href=/the-answer.html>mp(1)</a><dd>Manages permits</dl>"),
    );
    let reply = client.map_site(&url, json!({ "search": QUESTION, "limit": 1 })).await;
    assert_eq!(reply.assert_no_notes().list_urls(), [expected_url]);
    // With a page budget of 500, a search that does not converge opens all 300 pages, in any response order.
    let count_requests = || (1..=300).map(|n| site.get_request_count(&format!("/{n}.html"))).sum::<usize>();
    let previous_request_count = count_requests();
    client.map_site(&url, json!({ "search": QUESTION, "limit": 500 })).await.get_marked_content();
    let request_count = count_requests() - previous_request_count;
    assert!(request_count < 300, "the search must stop before it opens every page: {request_count}");
}

async fn next_links_are_followed(TestContext { client, site, .. }: TestContext<'_>) {
    for n in 1..5 {
        site.serve_page(&format!("/{n}"), format!("<link rel=next href={}><p>Chapter", n + 1));
    }
    let expected_url = site.serve_page("/5", RELEVANT_PAGE_HTML);
    assert_eq!(
        client.map_site(&site.build_url("/1"), json!({ "search": QUESTION })).await.list_urls()[0],
        expected_url
    );
}

async fn published_search_index_leads_to_the_relevant_page(TestContext { client, .. }: TestContext<'_>) {
    let text = format!("{} Mooring permits are renewed.", generate_filler_text(1, 30));
    let mdbook_index = json!({
        "doc_urls": ["1.html", "the-answer.html#paperwork"],
        "index": { "documentStore": { "docs": { "1": { "body": text, "id": "1", "title": "Pilot's \"papers\"" } } } },
    });
    let sphinx_index =
        r#"{docnames:["1","the-answer"],terms:{moor:1,permit:[0,1],renew:1},titles:["One","Chapter"]}"#;
    for (markup, index_path, index) in [
        ("<script src=_static/doctools.js></script>", "/searchindex.js", format!("Search.setIndex({sphinx_index})")),
        (
            "<script src=search/main.js></script>",
            "/search/search_index.json",
            json!({ "docs": [{ "location": "the-answer.html#paperwork", "text": text, "title": "Paperwork" }] }).to_string(),
        ),
        (
            "<script src=searcher.js></script>",
            "/searchindex.js",
            format!(
                "window.search = Object.assign(window.search, JSON.parse('{}'));",
                mdbook_index.to_string().replace('\\', r"\\").replace('\'', r"\'")
            ),
        ),
        (
            "<input data-index='/en/index.json'>",
            "/en/index.json",
            json!([{ "title": "Chapter", "content": text, "permalink": "/the-answer.html" }]).to_string(),
        ),
    ] {
        let site = MockSite::start();
        let url = site.serve_page("/", serve_unrelated_pages(&site) + markup);
        let expected_url = site.serve_page("/the-answer.html", RELEVANT_PAGE_HTML);
        site.serve_response(index_path, MockResponse::from_script(index));
        let reply = client.map_site(&url, json!({ "search": QUESTION, "limit": 1 })).await;
        assert_eq!(reply.assert_no_notes().list_urls(), [expected_url], "{markup}");
        client.map_site(&url, json!({ "limit": 1 })).await.get_marked_content();
        assert_eq!(site.get_request_count(index_path), 1, "only a search reads the index");
    }
}

async fn unusable_search_index_is_ignored(TestContext { client, site, .. }: TestContext<'_>) {
    let url = site.serve_page("/", "<input data-index=search.json><a href=/text>Chapter</a>");
    let expected_url = site.serve_page("/text", RELEVANT_PAGE_HTML);
    let foreign_index = json!([{ "title": QUESTION, "url": "https://other.example/renew-mooring-permit" }]);
    for response in [
        MockResponse::from_script("[".repeat(100_000)),
        MockResponse::from_script("").status(500),
        MockResponse::from_script("").with_delay_ms(600_000),
        MockResponse::from_json(&foreign_index),
    ] {
        site.serve_response("/search.json", response);
        let reply = client.map_site(&url, json!({ "search": QUESTION, "limit": 1, "timeout": 9000 })).await;
        assert_eq!(reply.assert_no_notes().list_urls(), [&*expected_url]);
    }
    site.serve_response("/robots.txt", MockResponse::new("text/plain", "User-agent: *\nDisallow: /search"));
    client.map_site(&url, json!({ "search": QUESTION })).await.get_marked_content();
    assert_eq!(site.get_request_count("/search.json"), 4);
}

async fn llms_txt_descriptions_lead_to_the_relevant_page(TestContext { client, site, .. }: TestContext<'_>) {
    let url = site.serve_page("/", serve_unrelated_pages(site) + "<a href=/the-answer>Chapter</a>");
    site.serve_page("/the-answer", RELEVANT_PAGE_HTML);
    site.serve_response(
        "/fees.md",
        MockResponse::new("text/markdown", "# Fees\n\n## Late\n\nMooring costs more."),
    );
    let llms_txt =
        "\u{feff}# Harbour\r\n\r\n- [Office](the-answer.md): Permits\r\n- [Money](/fees.md): Mooring\r\n";
    site.serve_response("/llms.txt", MockResponse::new("text/plain", llms_txt));
    let reply = client.map_site(&url, json!({ "search": QUESTION, "limit": 2 })).await;
    assert_eq!(reply.list_urls(), resolve_urls(site, "/the-answer /fees.md"));
    reply.assert_contains_in_order(&["Title: Fees\n   Section: Late\n"]);
}

async fn search_without_limit_lists_only_the_best_results(TestContext { client, site, .. }: TestContext<'_>) {
    let paths = concat_numbered(30, |n| format!("/news/{n} /events/{n} "));
    site.serve_response("/sitemap.xml", build_xml_response(build_urlset(&paths)));
    for (arguments, expected_count) in [
        (json!({ "search": "latest news", "sitemap": "only" }), 10),
        (json!({ "search": "latest news", "sitemap": "only", "limit": 40 }), 40),
        (json!({ "search": "news", "sitemap": "only" }), 30),
        (json!({ "search": "zebra", "sitemap": "only" }), 60),
    ] {
        assert_eq!(client.map_site(&site.build_url("/"), arguments).await.list_urls().len(), expected_count);
    }
}

async fn search_reports_full_matches_beyond_the_limit(TestContext { client, site, .. }: TestContext<'_>) {
    let paths = concat_numbered(500, |n| format!("/news/{n} "));
    site.serve_response("/sitemap.xml", build_xml_response(build_urlset(&paths)));
    let url = site.build_url("/");
    let reply = client.map_site(&url, json!({ "search": "news", "sitemap": "only" })).await;
    assert_eq!(reply.assert_note("Stopped at the limit of 100").list_urls().len(), 100);
    let reply = client.map_site(&url, json!({ "search": "news", "sitemap": "only", "limit": 499 })).await;
    reply.assert_note("Stopped at the limit of 499");
    let reply = client.map_site(&url, json!({ "search": "news", "sitemap": "only", "limit": 500 })).await;
    reply.assert_no_notes();
}

async fn copy_of_a_page_ranks_below_other_matches(TestContext { client, site, .. }: TestContext<'_>) {
    let links = concat_numbered(5, |n| {
        format!("<a href={}>Old</a>", site.serve_page(&format!("/v{n}/guide"), RELEVANT_PAGE_HTML))
    });
    let expected_url = site
        .serve_page("/faq", format!("<p>Renew your permit for mooring. {}", generate_filler_text(1, 900)));
    let url = site.serve_page("/", links + "<a href=/faq>FAQ</a>");
    let reply = client.map_site(&url, json!({ "search": QUESTION, "limit": 2 })).await;
    assert!(reply.list_urls().contains(&&*expected_url), "{}", reply.text);
}

async fn notes_appear_only_for_weak_results(TestContext { client, site, .. }: TestContext<'_>) {
    site.serve_page("/the-answer.html", RELEVANT_PAGE_HTML);
    site.serve_response("/permit", MockResponse::from_html("").status(500));
    let links =
        serve_unrelated_pages(site) + "<li><a href=/permit>Old</a><li><a href=/the-answer.html>Mooring</a>";
    let url = site.serve_page("/", links);
    client.map_site(&url, json!({ "search": QUESTION, "limit": 1 })).await.assert_no_notes();
    client
        .map_site(&url, json!({ "search": "permit to export live zebras", "limit": 1 }))
        .await
        .assert_note("No page matches most of the search")
        .assert_note("Could not read the links of 1 page")
        .assert_note("Not every page was opened");
}
