//! Tests the `search` tool against mock providers on loopback.

use porthole_tests::{
    fixtures::{
        forbidden::ForbiddenListener,
        mock_site::MockResponse,
        providers::{
            MockSearchProvider, PROVIDER_API_KEY, VENDOR_ERROR_TEXT, build_brave_error, build_tavily_error,
        },
    },
    harness::{
        hosts::{EnvSettings, Host, HostKind},
        mcp_client::{CONTENT_END_MARKER, CONTENT_START_MARKER, McpClient, McpReply},
    },
};
use serde_json::{Value, json};

use crate::TestContext;

crate::scenarios!(
    shared(IN_PROCESS): [missing_provider_error_names_the_setting],
    own(IN_PROCESS): [
        brave_reply_has_documented_format,
        brave_receives_all_supported_filters,
        brave_errors_are_classified,
        searxng_is_paginated_and_query_operators_are_neutralized,
        searxng_errors_are_classified,
        tavily_receives_only_compatible_arguments,
    ],
    own(IN_PROCESS_AND_BOTH_HOSTS): [search_fails_over_to_next_provider],
);

struct SearchFixture {
    host: Host,
    client: McpClient,
}

impl SearchFixture {
    async fn start_with_settings(kind: HostKind, settings: EnvSettings<'_>) -> Self {
        let host = Host::start_gateway(kind, settings).await;
        Self { client: host.connect_mcp_client().await, host }
    }

    async fn start_with_brave(kind: HostKind, brave: &MockSearchProvider) -> Self {
        Self::start_with_settings(
            kind,
            &[("PORTHOLE_BRAVE_KEY", PROVIDER_API_KEY), ("PORTHOLE_BRAVE_URL", &brave.site.build_url(""))],
        )
        .await
    }

    async fn call_search_tool(&self, mut arguments: Value) -> McpReply {
        arguments.as_object_mut().unwrap().entry("query").or_insert("boats".into());
        let reply = self.client.call_tool("search", arguments).await;
        reply.assert_excludes(PROVIDER_API_KEY).assert_excludes(VENDOR_ERROR_TEXT);
        reply
    }

    /// For each of `cases`, makes `provider` return the response and asserts that the search fails with the expected
    /// error.
    async fn assert_provider_errors(&self, provider: &MockSearchProvider, cases: Vec<(MockResponse, &str)>) {
        for (response, expected_error) in cases {
            provider.set_next_responses([response]);
            self.call_search_tool(json!({}))
                .await
                .assert_error("Search failed: ")
                .assert_error(expected_error);
        }
    }
}

fn extract_result_urls(reply: &McpReply) -> Vec<&str> {
    reply.get_marked_content().lines().filter_map(|line| line.strip_prefix("**URL:** ")).collect()
}

fn build_all_filter_arguments() -> Value {
    json!({
        "sources": ["web", "news", "images"], "limit": 30, "tbs": "week", "categories": ["github", "research"],
        "lang": "ja_JP", "country": "de", "location": "Bremen, Bremen, Germany", "timeout": 20_000,
    })
}

async fn missing_provider_error_names_the_setting(TestContext { client, .. }: TestContext<'_>) {
    client
        .call_tool("search", json!({ "query": "boats" }))
        .await
        .assert_error("no search provider is configured")
        .assert_error("PORTHOLE_BRAVE_KEY");
    client.call_tool("search", json!({ "query": " " })).await.assert_error("query is required");
    client
        .call_tool("search", json!({ "query": "a", "lang": "English" }))
        .await
        .assert_error("lang must be a language code");
    client
        .call_tool("search", json!({ "query": "a", "country": "Atlantis" }))
        .await
        .assert_error("country must be a two-letter code");
}

async fn brave_reply_has_documented_format(kind: HostKind) {
    let brave = MockSearchProvider::start_brave();
    let fixture = SearchFixture::start_with_brave(kind, &brave).await;
    let format_result = |n| {
        format!(
            "### {n}. Result {n} & more\n**URL:** https://site.example/{n}\n**Description:** About boats: it's a Vec<Boat>\n\n"
        )
    };
    let footer = "---\nQuery: boats\nTotal Results: 2\nSources: web\nProvider: Brave\n---";
    let expected = format!(
        "{CONTENT_START_MARKER}\n## Web Results (2)\n\n{}---\n\n{}{footer}\n{CONTENT_END_MARKER}",
        format_result(1),
        format_result(2)
    );
    assert_eq!(fixture.call_search_tool(json!({ "limit": 2 })).await.text, expected);
    fixture.call_search_tool(json!({ "limit": 1, "sources": "News, images" })).await.assert_contains_in_order(&[
        "## News Results (1)",
        "**Date:** 2026-12-31T08:00:00",
        "## Image Results (1)",
        "**Image URL:** https://images.example/1.jpg\n**Source:** https://site.example/1\n**Size:** 640x480",
    ]);
    brave.take_requests();
    let max_limit_reply = fixture.call_search_tool(json!({ "limit": 100 })).await;
    assert_eq!(
        extract_result_urls(&max_limit_reply).into_iter().collect::<std::collections::HashSet<_>>().len(),
        100
    );
    fixture.call_search_tool(json!({ "limit": 100 })).await;
    assert_eq!(
        brave.take_requests().len(),
        12,
        "each search must request 6 pages, because results are not cached"
    );

    // The barrier delays each response until all three sources have been requested, which requires concurrent requests.
    let barrier = std::sync::Arc::new(tokio::sync::Barrier::new(3));
    for source in ["web", "news", "images"] {
        let barrier = barrier.clone();
        brave.site.add_route(&format!("/{source}/search"), async move || {
            barrier.wait().await;
            MockResponse::from_json(&json!({ "query": {} }))
        });
    }
    fixture
        .call_search_tool(json!({ "sources": ["web", "news", "images"] }))
        .await
        .assert_text_contains("No results found for query: \"boats\"");
    fixture.host.stop().await;
}

async fn brave_receives_all_supported_filters(kind: HostKind) {
    let brave = MockSearchProvider::start_brave();
    let fixture = SearchFixture::start_with_brave(kind, &brave).await;
    let reply = fixture.call_search_tool(build_all_filter_arguments()).await;
    reply
        .assert_note("for news results, so it was ignored: location.")
        .assert_note("for images results, so it was ignored: location, tbs.");
    assert!(
        !reply.get_notes().contains("for web results")
            && extract_result_urls(&reply).iter().all(|url| url.contains("github.com"))
    );
    let requests = brave.take_requests();
    let web_request =
        requests.iter().find(|request| request.get_parameter("text_decorations") == "false").unwrap();
    assert_eq!(
        ["freshness", "search_lang", "country"].map(|name| web_request.get_parameter(name)),
        ["pw", "jp", "DE"]
    );
    assert!(
        web_request.get_parameter("q").starts_with("boats site:github.com OR site:arxiv.org")
            && web_request.get_header("x-loc-city") == "Bremen"
    );
    fixture.call_search_tool(json!({ "location": "London, Ontario, Canada" })).await;
    let request = &brave.take_requests()[0];
    assert_eq!(
        ["x-loc-city", "x-loc-state-name", "x-loc-country"].map(|name| request.get_header(name)),
        ["London", "Ontario", "CA"]
    );
    let pdf_reply =
        fixture.call_search_tool(json!({ "location": "LA", "categories": "pdf", "limit": 1 })).await;
    assert_eq!(extract_result_urls(&pdf_reply), ["https://site.example/5.pdf"]);
    let request = &brave.take_requests()[0];
    assert_eq!(["x-loc-city", "x-loc-country"].map(|name| request.get_header(name)), ["LA", ""]);
    let build_non_pdf_response = |n| {
        MockResponse::from_json(
            &json!({ "query": { "more_results_available": true }, "web": { "results": [{ "url": format!("https://a.example/{n}") }] } }),
        )
    };
    brave.set_next_responses([build_non_pdf_response(1), build_non_pdf_response(2)]);
    fixture
        .call_search_tool(json!({ "categories": "pdf" }))
        .await
        .assert_text_contains("Left out 2 web results")
        .assert_text_contains("there may be more");
    assert_eq!(brave.take_requests().len(), 2);

    let reply = fixture.call_search_tool(json!({ "country": "vn", "lang": "sw", "location": "Huế" })).await;
    reply.assert_note("ignored: country, lang, location.");
    assert_eq!(brave.take_requests()[0].get_parameter("country"), "ALL");
    let long_query_reply = fixture
        .call_search_tool(
            json!({ "query": "boat ".repeat(45), "categories": ["research", "pdf"], "limit": 3 }),
        )
        .await;
    assert!(extract_result_urls(&long_query_reply).iter().all(|url| url.contains(".pdf")));
    fixture
        .call_search_tool(json!({ "query": "boat ".repeat(51) }))
        .await
        .assert_error("at most 400 characters and 50 words");
    fixture.host.stop().await;
}

async fn brave_errors_are_classified(kind: HostKind) {
    let brave = MockSearchProvider::start_brave();
    let fixture = SearchFixture::start_with_brave(kind, &brave).await;
    let build_rate_limit_response = |seconds: &str| {
        build_brave_error(429, "RATE_LIMITED").header("x-ratelimit-reset", &format!("{seconds}, 99999"))
    };
    let challenge_html = format!("<form id=challenge-form>{VENDOR_ERROR_TEXT}</form>");
    let cases = vec![
        (
            build_brave_error(422, "SUBSCRIPTION_TOKEN_INVALID"),
            "is misconfigured. The operator must set a valid PORTHOLE_BRAVE_KEY",
        ),
        (
            MockResponse::from_json(&json!({ "errors": [{ "code": "OPTION_NOT_IN_PLAN" }] })).status(400),
            "is misconfigured",
        ),
        (build_brave_error(429, "QUOTA_LIMITED").header("x-ratelimit-reset", "1, 99999"), "quota is used up"),
        (build_brave_error(402, "ANY"), "quota is used up"),
        (MockResponse::from_html(&challenge_html).status(403), "refused or blocked the search (HTTP 403)"),
        (MockResponse::from_html(&challenge_html).status(202), "refused or blocked the search (HTTP 202)"),
        (MockResponse::from_html(&challenge_html), "refused or blocked the search (HTTP 200)"),
        (build_brave_error(503, "INTERNAL"), "could not be reached, or failed"),
    ];
    fixture.assert_provider_errors(&brave, cases).await;
    brave.set_next_responses([build_rate_limit_response("1"), build_brave_error(429, "RATE_LIMITED")]);
    fixture
        .call_search_tool(json!({}))
        .await
        .assert_contains_in_order(&["## Web Results (10)"])
        .assert_no_notes();

    brave.set_next_responses([None, Some(build_rate_limit_response("1").with_delay_ms(60_000))]);
    fixture
        .call_search_tool(json!({ "limit": 50, "timeout": 3000 }))
        .await
        .assert_contains_in_order(&["## Web Results (20)"])
        .assert_note("did not answer in time");
    brave.set_next_responses([None, Some(build_rate_limit_response("300"))]);
    fixture
        .call_search_tool(json!({ "limit": 50 }))
        .await
        .assert_contains_in_order(&["## Web Results (20)"])
        .assert_note("partial: Brave is rate-limited. Try again in 300 s.");
    brave.take_requests();
    fixture.call_search_tool(json!({})).await.assert_error("is rate-limited. Try again in ");
    assert!(brave.take_requests().is_empty(), "no request may be sent to Brave before its rate limit resets");
    fixture.host.stop().await;
}

async fn searxng_is_paginated_and_query_operators_are_neutralized(kind: HostKind) {
    let searxng = MockSearchProvider::start_searxng();
    let unnormalized_url = format!(" {}/searx/search?q=old ", searxng.site.get_authority());
    let fixture =
        SearchFixture::start_with_settings(kind, &[("PORTHOLE_SEARXNG_URL", &unnormalized_url)]).await;
    let reply = fixture
        .call_search_tool(json!({ "query": "!!g :de <3\u{1f}!w boats", "limit": 100, "lang": "zh-Hans" }))
        .await;
    assert_eq!(
        extract_result_urls(
            reply
                .assert_contains_in_order(&["**Description:** A <b>tag</b>, &lt; or Vec<Boat> at ?a&copy=2"])
        )
        .len(),
        34
    );
    assert_eq!(searxng.take_requests().len(), 4);
    let reply = fixture.call_search_tool(build_all_filter_arguments()).await;
    reply
        .assert_contains_in_order(&["**Image URL:** https://images.example/3.jpg", "**Size:** 640x480"])
        .assert_note("ignored: location.");

    assert!(
        searxng
            .take_requests()
            .iter()
            .all(|request| (request.get_parameter("language"), request.get_parameter("time_range"))
                == ("ja-DE", "week"))
    );
    fixture.host.stop().await;
}

async fn searxng_errors_are_classified(kind: HostKind) {
    let (searxng, forbidden_server) = (MockSearchProvider::start_searxng(), ForbiddenListener::start());
    let fixture = SearchFixture::start_with_settings(
        kind,
        &[("PORTHOLE_SEARXNG_URL", &searxng.site.build_url("/searx/"))],
    )
    .await;
    let build_empty_response = |engine_errors: Value| {
        MockResponse::from_json(&json!({ "results": [], "unresponsive_engines": engine_errors }))
    };
    let cases = vec![
        (MockResponse::from_html("403 Forbidden").status(403), "must add json to search.formats"),
        (MockResponse::redirect_to(&forbidden_server.get_url()), "must check PORTHOLE_SEARXNG_URL"),
        (MockResponse::from_html("Too Many Requests").status(429), "is rate-limited"),
        (build_empty_response(json!([["one", "Suspended: CAPTCHA"]])), "was blocked by the engines"),
        (build_empty_response(json!([["one", "too many requests"]])), "is rate-limited"),
        (build_empty_response(json!([["one", "timeout"]])), "or failed"),
    ];
    fixture.assert_provider_errors(&searxng, cases).await;
    searxng.set_next_responses([build_empty_response(json!([]))]);
    fixture.call_search_tool(json!({})).await.assert_text_contains("No results found for query");
    assert!(!forbidden_server.has_received_traffic());
    fixture.host.stop().await;
}

async fn tavily_receives_only_compatible_arguments(kind: HostKind) {
    let tavily = MockSearchProvider::start_tavily();
    let fixture = SearchFixture::start_with_settings(
        kind,
        &[("PORTHOLE_TAVILY_KEY", PROVIDER_API_KEY), ("PORTHOLE_TAVILY_URL", &tavily.site.build_url(""))],
    )
    .await;
    let reply = fixture.call_search_tool(build_all_filter_arguments()).await;
    reply.assert_contains_in_order(&[
        "## Web Results",
        "About boats",
        "## News Results",
        "**Date:** Thu, 31 Dec",
        "## Image Results (20)",
    ]);
    reply
        .assert_note("for news results, so it was ignored: country, location.")
        .assert_note("Only the first 20 web results");
    let web_request_body = tavily
        .take_requests()
        .into_iter()
        .find(|request| request.body["topic"] == "general" && request.body["include_images"].is_null())
        .unwrap()
        .body;
    assert_eq!(
        [
            &web_request_body["country"],
            &web_request_body["time_range"],
            &web_request_body["language"],
            &web_request_body["include_domains"][0]
        ],
        ["germany", "week", "ja", "github.com"]
    );
    fixture
        .call_search_tool(json!({ "categories": ["github", "pdf"] }))
        .await
        .assert_note("ignored: categories other than pdf");
    fixture
        .call_search_tool(json!({ "categories": "pdf", "sources": "images" }))
        .await
        .assert_note("ignored: categories.");
    assert_eq!(tavily.take_requests()[1].body["query"], "boats");
    let cases = vec![
        (build_tavily_error(401), "set a valid PORTHOLE_TAVILY_KEY"),
        (build_tavily_error(432), "quota is used up"),
        (build_tavily_error(400), "did not accept this query"),
        (build_tavily_error(429).header("retry-after", "60"), "Try again in 60 s"),
    ];
    fixture.assert_provider_errors(&tavily, cases).await;
    fixture.host.stop().await;
}

async fn search_fails_over_to_next_provider(kind: HostKind) {
    let (brave, searxng, tavily) = (
        MockSearchProvider::start_brave(),
        MockSearchProvider::start_searxng(),
        MockSearchProvider::start_tavily(),
    );
    let settings = [
        ("PORTHOLE_BRAVE_KEY", PROVIDER_API_KEY),
        ("PORTHOLE_BRAVE_URL", &brave.site.build_url("")),
        ("PORTHOLE_SEARXNG_URL", &searxng.site.build_url("/searx")),
        ("PORTHOLE_TAVILY_URL", &tavily.site.build_url("")),
    ];
    let fixture = SearchFixture::start_with_settings(kind, &settings).await;
    let build_forbidden_responses = || [MockResponse::from_html("Forbidden").status(403)];
    brave.set_next_responses(build_forbidden_responses());
    fixture
        .call_search_tool(json!({}))
        .await
        .assert_contains_in_order(&["Provider: SearXNG"])
        .assert_note("Brave refused");
    assert!(
        searxng.take_requests().iter().all(|request| request.get_header("x-subscription-token").is_empty())
    );
    brave.set_next_responses(build_forbidden_responses());
    searxng.set_next_responses(build_forbidden_responses());
    fixture
        .call_search_tool(json!({}))
        .await
        .assert_error("Brave refused")
        .assert_error("SearXNG is misconfigured");
    assert!(tavily.take_requests().is_empty(), "no query may be sent to an unconfigured provider");
    fixture.host.stop().await;
}
