//! Tests the replay of learned tools. Learning runs on the node, so each fixture is learned once and replayed on both
//! hosts.

use std::panic::AssertUnwindSafe;

use futures::FutureExt;
use porthole_tests::{
    fixtures::{
        bookstore::{PAGE_SIZE, books_to_json, find_books, register_handler, render_books, render_layout},
        mock_site::{MockResponse, MockSite, get_unreachable_url},
        search_variants::{
            self, LIST_ITEM_TEMPLATE, SEARCH_VARIANTS, SERVER_LIST_VARIANT, SearchVariant,
            build_listing_response,
        },
    },
    harness::{
        hosts::{Host, HostKind},
        learned_tools::start_learned_site,
        rest_client::RestClient,
        site_tools::{assert_run_failed, get_verified_records, get_verified_titles, list_expected_titles},
    },
};
use serde_json::{Value, json};

use crate::node::site_calls::{JSON_API, serve_json_api};

crate::scenarios!(
    own(BOTH_HOSTS): [#[slow] search_is_learned_on_every_site_variant, replay_rejects_every_invalid_response],
    own(BINARY): [#[slow] invalid_response_fails_run_and_preserves_tool],
);

/// Returns the titles on every result page for `query`.
async fn fetch_all_titles(api: &RestClient, url: &str, query: &str) -> Vec<&'static str> {
    let (mut input, mut collected_titles) = (json!({ "query": query }), Vec::new());
    loop {
        let run = api.call_site_tool(url, "search", input.clone()).await;
        collected_titles.extend(get_verified_titles(&run, "http"));
        match (&run["result"]["nextPage"], &run["result"]["nextCursor"]) {
            (Value::Null, Value::Null) => {
                assert_ne!(run["result"]["hasMore"], true, "{run}");
                return collected_titles;
            }
            (Value::Null, cursor) => input["cursor"] = cursor.clone(),
            (page, _) => input["page"] = page.clone(),
        }
        assert!(collected_titles.len() < 100, "pagination did not end within 100 titles");
    }
}

async fn learn_and_verify_search(host: &Host, variant: &SearchVariant) -> MockSite {
    let site = start_learned_site(host, "owner", variant).await;
    let (api, url, name) = (&RestClient::from_host(host), site.build_url("/"), variant.name);
    for query in ["Distant Tower", "& \"Émeraude\"", "VOYAGE", "no such book", "er"] {
        assert_eq!(fetch_all_titles(api, &url, query).await, list_expected_titles(query), "{name}: {query}");
    }
    assert_eq!(
        get_verified_records(&api.search_site(&url, "er").await, "http").len() == PAGE_SIZE,
        variant.is_paginated,
        "{name}"
    );
    let record = get_verified_records(&api.search_site(&url, "Distant Tower").await, "http")[0].to_string();
    assert_eq!(record.replace(&site.build_url(""), ""), variant.expected_record, "{name}");
    site
}

async fn search_is_learned_on_every_site_variant(kind: HostKind) {
    // The two hosts iterate in opposite orders, so that each learns half of the variants and finds the rest in the
    // cache.
    let mut variants: Vec<_> = SEARCH_VARIANTS.iter().collect();
    if kind == HostKind::Worker {
        variants.reverse();
    }
    let host = Host::start_gateway(kind, &[]).await;
    // `sites` keeps every port bound, because the host would treat a site on a reused port as the earlier site.
    let (mut sites, mut failed_variants) = (Vec::new(), Vec::new());
    for variant in variants {
        match AssertUnwindSafe(learn_and_verify_search(&host, variant)).catch_unwind().await {
            Ok(site) => sites.push(site),
            Err(_) => failed_variants.push(variant.name),
        }
    }
    assert_eq!(failed_variants, [""; 0]);
}

/// Each case is a site, the path to override, its response, and the error code of a search.
fn list_invalid_responses<'a>(
    json_site: &'a MockSite,
    html_site: &'a MockSite,
) -> [(&'a MockSite, &'static str, MockResponse, &'static str); 12] {
    let build_login_page = || {
        MockResponse::from_html(
            "<form method=post action=/login><input name=user><input type=password name=password></form>",
        )
    };
    let build_challenge_page =
        || MockResponse::from_html("<title>Just a moment...</title>Verify you are human");
    [
        (json_site, "/api", build_login_page(), "session_or_permission"),
        (json_site, "/api", build_challenge_page(), "challenge"),
        (
            json_site,
            "/api",
            MockResponse::from_json(&json!({ "code": 0, "items": [], "error": "The index is down" })),
            "site_error",
        ),
        (json_site, "/api", MockResponse::from_json(&json!({ "code": 500, "items": [] })), "site_error"),
        (json_site, "/api", MockResponse::from_json(&json!({ "code": 0, "items": [] })), "input_ignored"),
        (
            json_site,
            "/api",
            MockResponse::from_json(&json!({ "code": 0, "items": books_to_json(&find_books("")) })),
            "input_ignored",
        ),
        (
            json_site,
            "/api",
            MockResponse::from_json(&json!({ "code": 0, "items": [{ "label": "Voyage" }] })),
            "schema_or_auth_drift",
        ),
        (json_site, "/api", MockResponse::from_json(&json!({})).status(429), "rate_limited"),
        (html_site, "/search", build_login_page(), "session_or_permission"),
        (html_site, "/search", build_challenge_page(), "challenge"),
        (
            html_site,
            "/search",
            MockResponse::from_html(render_layout("<p>Something failed. No books match voyage.</p>")),
            "schema_or_auth_drift",
        ),
        (html_site, "/search", build_listing_response("", 1, LIST_ITEM_TEMPLATE), "input_ignored"),
    ]
}

/// Covers only the gateway's part of `invalid_response_fails_run_and_preserves_tool`. A replay that rejects a
/// response falls back to a browser, and no node is reachable.
async fn replay_rejects_every_invalid_response(kind: HostKind) {
    let host = Host::start_gateway(kind, &[("PORTHOLE_NODES", &get_unreachable_url())]).await;
    let json_site = start_learned_site(&host, "owner", &JSON_API).await;
    let html_site = start_learned_site(&host, "owner", &SERVER_LIST_VARIANT).await;
    let api = RestClient::from_host(&host);
    for site in [&json_site, &html_site] {
        assert_eq!(
            get_verified_titles(&api.search_site(&site.build_url("/"), "voyage").await, "http")[..5],
            list_expected_titles("voyage")[..5]
        );
    }
    for (site, path, response, code) in list_invalid_responses(&json_site, &html_site) {
        site.serve_response(path, response);
        // A rate limit is final, so it has no browser fallback.
        let expected_code = if code == "rate_limited" { code } else { "node_unreachable" };
        assert_run_failed(&api.search_site(&site.build_url("/"), "voyage").await, expected_code);
    }
}

async fn invalid_response_fails_run_and_preserves_tool(kind: HostKind) {
    let host = Host::start_gateway(kind, &[]).await;
    let json_site = start_learned_site(&host, "owner", &JSON_API).await;
    let html_site = start_learned_site(&host, "owner", &SERVER_LIST_VARIANT).await;
    let (api, urls) = (RestClient::from_host(&host), [json_site.build_url("/"), html_site.build_url("/")]);
    for (site, path, response, code) in list_invalid_responses(&json_site, &html_site) {
        site.serve_response(path, response);
        assert_run_failed(&api.search_site(&site.build_url("/"), "voyage").await, code);
    }
    // The result list ignores the query, and only an unrelated list varies with it.
    register_handler(&html_site, "/search", |request| {
        let unrelated_books: Vec<_> = find_books("")
            .into_iter()
            .filter(|book| !book.title.to_lowercase().contains(request.get_field("q")))
            .skip(request.get_field("q").len() * 3)
            .take(3)
            .collect();
        let (books, unrelated_html) = (
            render_books(&find_books("")[..5], LIST_ITEM_TEMPLATE),
            render_books(&unrelated_books, "<li><a href=/books/{id}>{title}</a>"),
        );
        MockResponse::from_html(render_layout(&format!(
            "<ol class=books>{books}</ol><div class=also><ul>{unrelated_html}</ul></div>"
        )))
    });
    assert_run_failed(&api.search_site(&urls[1], "voyage").await, "input_ignored");
    serve_json_api(&json_site);
    search_variants::serve_server_list(&html_site);
    for url in &urls {
        assert_eq!(
            get_verified_titles(&api.search_site(url, "voyage").await, "http")[..5],
            list_expected_titles("voyage")[..5],
            "a failed run must not replace the tool"
        );
    }
    register_handler(&html_site, "/search", |request| {
        build_listing_response(request.get_field("q"), 1, LIST_ITEM_TEMPLATE)
    });
    let second_page_run =
        api.call_site_tool(&urls[1], "search", json!({ "query": "voyage", "page": 2 })).await;
    assert_run_failed(&second_page_run, "schema_or_auth_drift");
    assert_eq!(second_page_run["error"]["message"], "Only the first page of these results is available now.");
}
