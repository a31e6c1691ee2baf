//! Tests calls of learned tools: input validation, recovery from site drift, publishing and quota accounting.

use porthole_tests::{
    fixtures::{
        bookstore::{books_to_json, find_books, paginate_books, register_handler, render_layout},
        mock_site::{MockResponse, MockSite},
        search_variants::{
            self, JSON_RECORD, META_TOKEN_VARIANT, SearchVariant, TYPEAHEAD_VARIANT, render_scripted_page,
        },
    },
    harness::{
        hosts::{self, Host, HostKind, NODE_SECRET},
        learned_tools::start_learned_site,
        mcp_client::{McpClient, ProtocolGeneration, create_http_client},
        rest_client::RestClient,
        site_tools::{
            assert_run_failed, assert_valid_openapi, get_verified_records, get_verified_titles,
            list_expected_titles,
        },
    },
};
use serde_json::{Value, json};

crate::scenarios!(
    own(WORKER): [drift_triggers_browser_fallback_and_relearning, account_node_learns_and_replays_tools],
    own(BINARY): [
        #[quick] tool_input_cannot_alter_request_target,
        read_page_uses_http_only_for_verified_static_pages,
        tool_is_private_until_published,
        only_verified_successes_consume_quota,
        empty_result_page_returns_next_cursor,
    ],
    once: [tools_learned_over_stdio_persist_across_restarts],
);

const JSON_API_SEARCH_SCRIPT: &str = "return (await json('/api?q=' + encodeURIComponent(q))).items ?? []";

pub(crate) const JSON_API: SearchVariant = SearchVariant {
    name: "JSON with a status code",
    serve: |site| drop(serve_json_api(site)),
    is_paginated: false,
    expected_record: JSON_RECORD,
};

pub(crate) fn serve_json_api(site: &MockSite) -> String {
    register_handler(site, "/api", |request| {
        MockResponse::from_json(
            &json!({ "code": 0, "items": books_to_json(&find_books(request.get_field("q"))) }),
        )
    });
    site.serve_page("/", render_scripted_page("", JSON_API_SEARCH_SCRIPT))
}

async fn drift_triggers_browser_fallback_and_relearning(kind: HostKind) {
    let host = Host::start_gateway(kind, &[]).await;
    let site = start_learned_site(&host, "owner", &JSON_API).await;
    let (api, url) = (RestClient::from_host(&host), site.build_url("/"));
    api.send_expecting_ok(&format!("POST /sites/{}/tools/search/publish", site.get_authority()), Value::Null)
        .await;
    // The old endpoint still responds, but with no items.
    site.serve_response("/api", MockResponse::from_json(&json!({ "code": 0, "items": [] })));
    search_variants::serve_meta_token(&site);
    let fallback_run = api.search_site(&url, "voyage").await;
    assert!(
        get_verified_titles(&fallback_run, "rendered") == list_expected_titles("voyage")
            && fallback_run["cost"]["browserMs"] != 0,
        "{fallback_run}"
    );
    let public_tool_name = format!("public.{}.search", site.get_authority().replace(['.', ':'], "_"));
    for tool in ["search", &public_tool_name] {
        assert_eq!(
            get_verified_titles(&api.call_site_tool(&url, tool, json!({ "query": "meadow" })).await, "http"),
            list_expected_titles("meadow")
        );
    }
    assert_eq!(
        api.get("/runtimes").await["data"],
        json!([]),
        "relearning must not leave a runtime in GET /runtimes"
    );
}

async fn tool_input_cannot_alter_request_target(kind: HostKind) {
    let (host, other_site) = (Host::start_gateway(kind, &[]).await, MockSite::start());
    let site = start_learned_site(&host, "owner", &TYPEAHEAD_VARIANT).await;
    let (api, url) = (RestClient::from_host(&host), site.build_url("/"));

    let call_route = format!("POST /sites/{}/call/search", site.get_authority());
    for query in ["..", "../hours", "a/../../hours", "..\\hours"] {
        api.assert_rejected(&call_route, json!({ "query": query }), 422, "invalid_input").await;
    }
    for query in [&other_site.build_url("/"), "%2e%2e%2fhours", "a?b#c", "a\r\nx-injected: 1", "@localhost"] {
        assert_eq!(get_verified_records(&api.search_site(&url, query).await, "http").len(), 0, "{query}");
    }
    for path in [
        other_site.build_url("/"),
        format!("//{}/", other_site.get_authority()),
        format!("\\\\{}/", other_site.get_authority()),
    ] {
        api.assert_rejected(
            &format!("POST /sites/{}/call/read_page", site.get_authority()),
            json!({ "path": path }),
            422,
            "not a page of this site",
        )
        .await;
    }
    let (status, error_response) =
        api.send_request(&call_route, json!({ "query": "a", "sort": "new" })).await;
    assert_eq!(
        (status, &error_response["error"]["code"], &error_response["error"]["arguments"]),
        (422, &json!("unknown_argument"), &json!(["query"]))
    );
    api.assert_rejected(&call_route, json!({}), 422, "query is required").await;
    assert_eq!(
        get_verified_titles(
            &api.call_site_tool(&url, "Search", json!({ "Query": "\u{feff} distant  TOWER\n" })).await,
            "http"
        ),
        ["Distant Tower"]
    );
    assert_eq!(other_site.get_request_count("/"), 0);
}

async fn read_page_uses_http_only_for_verified_static_pages(kind: HostKind) {
    let (host, site) = (Host::start_gateway(kind, &[]).await, MockSite::start());
    let build_scripted_page = |text: &str| {
        render_layout(&format!("<p id=late>Loading</p><script>late.textContent = '{text}'</script>"))
    };
    let (api, url) = (
        RestClient::from_host(&host),
        site.serve_page("/", render_layout("<h1>Welcome</h1><a href=/live>Live</a>")),
    );
    site.serve_page("/live", build_scripted_page("Filled in"));
    api.index_site(&url).await;
    site.serve_page("/new", render_layout("<h1>Unseen, and plain</h1>"));
    site.serve_page("/price", render_layout("<p>$499.00<p>500 g"));
    site.serve_page("/code", render_layout("<pre>if a:\n    b</pre>"));
    site.serve_page("/drawing", render_layout("<svg><text y=20>Gateway</text></svg>"));
    site.serve_page("/new-live", build_scripted_page("Unseen, and scripted"));
    for (path, expected_via, expected_text) in [
        ("/", "http", "Welcome"),
        ("new", "http", "Unseen, and plain"),
        ("/price", "http", "$499.00"),
        ("/code", "rendered", "if a:\n    b"),
        ("/drawing", "rendered", "Gateway"),
        ("/live", "rendered", "Filled in"),
        ("/new-live", "rendered", "Unseen, and scripted"),
    ] {
        let run = api.call_site_tool(&url, "read_page", json!({ "path": path })).await;
        let page = &run["result"];
        assert!(
            run["via"] == expected_via
                && page["title"] == "Town Library"
                && page["text"].as_str().unwrap().contains(expected_text),
            "{run}"
        );
        assert_eq!(page["links"][1], json!({ "text": "Opening hours", "href": site.build_url("/hours") }));
    }
    porthole_tests::fixtures::login_site::serve_login_site(&site);
    site.serve_page("/oops", "<h1>Something went wrong</h1>");
    site.serve_page("/down", "<h1>503 Service Temporarily Unavailable</h1>");
    site.serve_response("/gone", MockResponse::from_html("Gone").status(404));
    for (path, expected_code) in [
        ("/members", "session_or_permission"),
        ("/oops", "site_error"),
        ("/down", "site_error"),
        ("/gone", "site_error"),
    ] {
        assert_run_failed(
            &api.call_site_tool(&url, "read_page", json!({ "path": path })).await,
            expected_code,
        );
    }
}

async fn assert_tools_with_tokens_or_other_sites_are_not_publishable(api: &RestClient, site: &MockSite) {
    let api_key_site = MockSite::start();
    api_key_site.serve_page(
        "/",
        render_scripted_page(
            "<script src=/app.js></script>",
            "return (await json('/api?q=' + q, { headers: { 'x-api-key': KEY } })).items",
        ),
    );
    api_key_site.serve_response("/app.js", MockResponse::from_script("const KEY = 'live-3f9a2c71'"));
    register_handler(&api_key_site, "/api", |request| {
        MockResponse::from_json(&json!({ "items": books_to_json(&find_books(request.get_field("q"))) }))
    });
    api.learn_search(&api_key_site.build_url("/")).await;
    api.assert_rejected(
        &format!("POST /sites/{}/tools/search/publish", api_key_site.get_authority()),
        Value::Null,
        422,
        "looks like a token",
    )
    .await;
    api_key_site.serve_page(
        "/",
        render_scripted_page("", &format!("return json('{}?q=' + q)", site.build_url("/far"))),
    );
    register_handler(site, "/far", |request| {
        MockResponse::from_json(&books_to_json(&find_books(request.get_field("q"))))
            .header("access-control-allow-origin", "*")
    });
    api.learn_search(&api_key_site.build_url("/")).await;
    api.assert_rejected(
        &format!("POST /sites/{}/tools/search/publish", api_key_site.get_authority()),
        Value::Null,
        422,
        "another site",
    )
    .await;
}

async fn tool_is_private_until_published(kind: HostKind) {
    let host = Host::start_gateway(kind, &[("PORTHOLE_SHARE_HOSTS", "true")]).await;
    let owner = host.claim_owner_account().await;
    let (author, guest) =
        (owner.invite_user("author@example.com").await, owner.invite_user("guest@example.com").await);
    let site = start_learned_site(&host, author.get_account_id(), &META_TOKEN_VARIANT).await;
    let (api, guest_api, url, path) = (
        author.create_rest_client().await,
        guest.create_rest_client().await,
        site.build_url("/"),
        format!("/sites/{}", site.get_authority()),
    );
    let get_anonymously = async |path: &str| {
        create_http_client()
            .get(format!("{}/api/v1{path}", host.origin))
            .send()
            .await
            .unwrap()
            .json::<Value>()
            .await
            .unwrap()
    };

    assert_eq!(
        (
            &api.get("/sites?q=library").await["total"],
            &get_anonymously("/sites").await["total"],
            &guest_api.get("/sites").await["total"]
        ),
        (&json!(1), &json!(0), &json!(0))
    );
    assert_eq!(get_anonymously(&format!("{path}/openapi.json")).await["error"]["code"], "no_such_site");
    guest_api
        .assert_rejected(&format!("POST {path}/call/search"), json!({ "query": "a" }), 404, "no_capability")
        .await;
    guest_api
        .assert_rejected(&format!("POST {path}/tools/search/publish"), Value::Null, 404, "no_capability")
        .await;

    api.send_expecting_ok(&format!("POST {path}/tools/search/publish"), Value::Null).await;
    for query in ["town+library", "search+by+genre", &site.get_authority()] {
        assert_eq!(get_anonymously(&format!("/sites?q={query}")).await["sites"][0]["tools"], 1, "{query}");
    }
    assert_eq!(get_anonymously("/sites?q=weather").await["total"], 0);
    let openapi_document = get_anonymously(&format!("{path}/openapi.json")).await;
    assert_valid_openapi(&openapi_document).await;
    assert_valid_openapi(&get_anonymously("/openapi.json").await).await;
    let (route, operation) = openapi_document["paths"].as_object().unwrap().iter().next().unwrap();
    let result_schema = &operation["post"]["responses"]["200"]["content"]["application/json"]["schema"]["allOf"]
        [1]["properties"]["result"]["anyOf"][0];
    assert_eq!(
        result_schema["properties"]["records"]["items"]["properties"]["year"]["type"],
        json!(["number", "null"])
    );
    let read_only_api = RestClient { token: guest.create_api_key().await, ..guest_api.clone() };
    let run = read_only_api
        .send_expecting_ok(
            &format!("POST {}", &route["/api/v1".len()..]),
            operation["post"]["requestBody"]["content"]["application/json"]["example"].clone(),
        )
        .await;
    assert!(
        !get_verified_records(&run, "http").is_empty()
            && run["capabilityId"].as_str().unwrap().starts_with("public.")
    );
    guest_api
        .assert_rejected(&format!("POST {path}/tools/search/unpublish"), Value::Null, 404, "no_capability")
        .await;

    // Another account's tool is redirected to a login page. The caller's stored credentials must not be used.
    porthole_tests::fixtures::login_site::serve_login_site(&site);
    site.serve_response("/", MockResponse::redirect_to("/login"));
    for (name, value) in
        ["username", "password"].into_iter().zip(porthole_tests::fixtures::login_site::MEMBER_CREDENTIALS)
    {
        guest
            .post("/dashboard/secrets", &[("site", &url), ("name", name), ("value", value)])
            .await
            .get_redirect_location();
    }
    assert_run_failed(&guest_api.search_site(&url, "voyage").await, "session_or_permission");
    assert_eq!(site.get_request_count("/members"), 0);

    assert_tools_with_tokens_or_other_sites_are_not_publishable(&api, &site).await;

    author.post("/dashboard/delete", &[("email", "author@example.com")]).await.get_redirect_location();
    assert_eq!(get_anonymously("/sites").await["total"], 0);
}

async fn only_verified_successes_consume_quota(kind: HostKind) {
    let host =
        Host::start_gateway(kind, &[("PORTHOLE_SHARE_HOSTS", "true"), ("PORTHOLE_ACCOUNT_CALLS", "3")]).await;
    let (api, site) = (
        host.claim_owner_account().await.invite_user("guest@example.com").await.create_rest_client().await,
        MockSite::start(),
    );
    // The index job consumes the first of the three calls that `PORTHOLE_ACCOUNT_CALLS` allows.
    let url = serve_json_api(&site);
    api.learn_search(&url).await;
    site.serve_response("/api", MockResponse::from_json(&json!({})).status(429));
    for _ in 0..3 {
        assert_eq!(api.search_site(&url, "voyage").await["cost"]["calls"], 0);
    }
    serve_json_api(&site);
    assert_eq!(
        api.search_site(&url, "no such book").await["cost"],
        json!({ "calls": 1, "browserMs": 0, "inference": 0 })
    );
    get_verified_records(
        &api.execute_run(json!({ "task": "search for voyage", "targetUrl": url })).await,
        "http",
    );
    let initial_request_count = site.get_request_count("/api");
    api.assert_rejected(
        &format!("POST /sites/{}/call/search", site.get_authority()),
        json!({ "query": "voyage" }),
        402,
        "quota_exceeded",
    )
    .await;
    api.assert_rejected(
        "POST /runs",
        json!({ "task": "search for voyage", "targetUrl": url, "waitSeconds": 30 }),
        402,
        "quota_exceeded",
    )
    .await;
    assert_eq!(site.get_request_count("/api"), initial_request_count);
}

/// `PORTHOLE_ALLOW_HOSTS` lists only the node, so the gateway cannot connect to the site directly.
async fn account_node_learns_and_replays_tools(kind: HostKind) {
    let (home_directory, site) = (tempfile::tempdir().unwrap(), MockSite::start());
    let (_node, node_url) = hosts::start_node(&home_directory, &[]).await;
    let host =
        Host::start_gateway(kind, &[("PORTHOLE_SHARE_HOSTS", "true"), ("PORTHOLE_ALLOW_HOSTS", &node_url)])
            .await;
    let guest = host.claim_owner_account().await.invite_user("guest@example.com").await;
    guest
        .post("/dashboard/node", &[("url", &node_url), ("secret", NODE_SECRET)])
        .await
        .get_redirect_location();
    let (api, url) = (guest.create_rest_client().await, site.build_url("/"));
    search_variants::serve_meta_token(&site);
    api.learn_search(&url).await;
    assert_eq!(
        get_verified_titles(&api.search_site(&url, "voyage").await, "http"),
        list_expected_titles("voyage")
    );
    api.assert_rejected(
        &format!("POST /sites/{}/tools/search/publish", site.get_authority()),
        Value::Null,
        422,
        "from this server",
    )
    .await;
}

async fn empty_result_page_returns_next_cursor(kind: HostKind) {
    let (host, site) = (Host::start_gateway(kind, &[]).await, MockSite::start());
    register_handler(&site, "/api", |request| {
        let (matching_books, offset) = (
            find_books(request.get_field("q")),
            request.get_field("after").trim_start_matches("at-").parse().unwrap_or(0),
        );
        let items = if offset == 10 { Vec::new() } else { paginate_books(&matching_books, offset) };
        let next_cursor = (offset + 5 < matching_books.len()).then(|| format!("at-{:04}", offset + 5));
        // `HALF` becomes an unpaired surrogate, as produced by a server that truncates text inside an emoji.
        let body =
            json!({ "items": books_to_json(&items), "next_cursor": next_cursor, "note": "HALF" }).to_string();
        MockResponse::new("application/json", body.replace("HALF", r"\ud83d"))
    });
    let html = "<form onsubmit='event.preventDefault(); out.innerHTML = cursor = ``; load()'><input type=search id=q></form>\
        <ul id=out></ul><button id=more hidden onclick=load()>Load more</button><script>let cursor; async function load() {\
        const page = await (await fetch('/api?q=' + encodeURIComponent(q.value) + (cursor ? '&after=' + cursor : ''))).json();\
        for (const book of page.items) out.innerHTML += `<li><a href=/books/${book.id}>${book.name}</a> ${book.year}`;\
        more.hidden = !(cursor = page.next_cursor) }</script>";
    let (api, url) = (RestClient::from_host(&host), site.serve_page("/", render_layout(html)));
    api.learn_search(&url).await;
    let empty_page_run =
        api.call_site_tool(&url, "search", json!({ "query": "er", "cursor": "at-0010" })).await;
    assert_eq!(
        (get_verified_records(&empty_page_run, "http").len(), &empty_page_run["result"]["nextCursor"]),
        (0, &json!("at-0015")),
        "{empty_page_run}"
    );
}

async fn tools_learned_over_stdio_persist_across_restarts() {
    let (home_directory, site) = (tempfile::tempdir().unwrap(), MockSite::start());
    let start_client = async || {
        let mut command = hosts::build_isolated_command(hosts::find_binary(), &home_directory, &[]);
        command.arg("mcp");
        McpClient::connect_stdio(command, ProtocolGeneration::Modern).await
    };
    let (url, first_client) = (serve_json_api(&site), start_client().await);
    let job = first_client
        .call_tool("site_index", json!({ "url": url, "maxCapabilities": 1 }))
        .await
        .structured_content;
    while first_client
        .call_tool("site_index_status", json!({ "jobId": job["jobId"] }))
        .await
        .structured_content["status"]
        == "running"
    {}
    first_client.close().await;
    let second_client = start_client().await;
    let run =
        second_client.call_tool("site_run", json!({ "task": "search for voyage", "targetUrl": url })).await;
    assert_eq!(get_verified_titles(&run.structured_content, "http"), list_expected_titles("voyage"));
    second_client.close().await;
}
