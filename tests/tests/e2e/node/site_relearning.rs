//! Tests relearning: a less capable tool never replaces one that is still valid for its site.

use std::sync::Arc;

use porthole_tests::{
    fixtures::{
        bookstore::{PAGE_SIZE, books_to_json, find_books, paginate_books, register_handler, render_layout},
        login_site::{MEMBER_CREDENTIALS, serve_login_site},
        mock_site::{MockResponse, MockSite},
        search_variants::{self, JSON_OFFSET_VARIANT, render_scripted_page},
    },
    harness::{
        dashboard_client::DashboardClient,
        hosts::{Host, HostKind},
        learned_tools::start_learned_site,
        rest_client::RestClient,
        site_tools::{assert_run_failed, get_verified_titles, list_expected_titles},
    },
};
use serde_json::{Value, json};

crate::scenarios!(
    own(BINARY): [
        outage_does_not_downgrade_tool,
        less_capable_tool_replaces_obsolete_tool,
        outage_does_not_downgrade_read_page,
        signed_in_relearning_keeps_tools_public,
        public_tool_learned_signed_in_works_after_credential_deletion,
        public_browser_only_tool_works_after_credential_deletion,
        #[slow] private_records_are_learned_as_separate_tool,
    ],
);

/// Replaces the API of `search_variants::serve_json_offset`. Non-browser requests with an offset of at least `min_offset` get
/// `status`.
fn fail_replays(site: &MockSite, status: u16, min_offset: usize) {
    register_handler(site, "/api/books", move |request| {
        let (books, offset) = (find_books(request.get_field("text")), request.get_number("offset"));
        if request.get_header("sec-fetch-mode").is_empty() && offset >= min_offset {
            return MockResponse::from_html("Try again later").status(status);
        }
        MockResponse::from_json(
            &json!({ "total": books.len(), "limit": PAGE_SIZE, "items": books_to_json(&paginate_books(&books, offset)) }),
        )
    });
}

/// Serves a page that filters all books client-side, so that its search tool requires the browser.
fn serve_client_side_search(site: &MockSite) {
    site.serve_response("/all.json", MockResponse::from_json(&books_to_json(&find_books(""))));
    let search_script = "return (await json('/all.json')).filter((book) => book.name.toLowerCase().includes(q.toLowerCase()))";
    site.serve_page("/", render_scripted_page("<meta name=csrf content=unused>", search_script));
}

async fn outage_does_not_downgrade_tool(kind: HostKind) {
    let host = Host::start_gateway(kind, &[]).await;
    let site = start_learned_site(&host, "owner", &JSON_OFFSET_VARIANT).await;
    let (api, url) = (RestClient::from_host(&host), site.build_url("/"));
    let public_name = format!("public.{}.search", site.get_authority().replace(['.', ':'], "_"));

    api.send_expecting_ok(&format!("POST /sites/{}/tools/search/publish", site.get_authority()), Value::Null)
        .await;

    fail_replays(&site, 503, 0);
    assert_eq!(
        get_verified_titles(&api.search_site(&url, "voyage").await, "rendered"),
        list_expected_titles("voyage")[..PAGE_SIZE]
    );
    fail_replays(&site, 403, PAGE_SIZE);
    let job = api.index_site_with(json!({ "url": url, "maxCapabilities": 1 })).await;

    search_variants::serve_json_offset(&site);
    for name in ["search", &public_name] {
        let run = api.call_site_tool(&url, name, json!({ "query": "voyage", "page": 2 })).await;
        assert_eq!(get_verified_titles(&run, "http"), list_expected_titles("voyage")[PAGE_SIZE..]);
    }
    assert_eq!(job["skipped"][0]["code"], "weaker_tool", "{job}");
}

async fn less_capable_tool_replaces_obsolete_tool(kind: HostKind) {
    let host = Host::start_gateway(kind, &[]).await;
    let site = start_learned_site(&host, "owner", &JSON_OFFSET_VARIANT).await;
    let (api, url) = (RestClient::from_host(&host), site.build_url("/"));

    // Reindexing repairs the tool: the API returns 404, and its replacement has no pagination.
    site.serve_response("/api/books", MockResponse::from_html("Not found").status(404));
    search_variants::serve_meta_token(&site);
    api.learn_search(&url).await;
    assert_eq!(
        get_verified_titles(&api.search_site(&url, "voyage").await, "http"),
        list_expected_titles("voyage")
    );

    // A call repairs the tool: the API returns 403 as if the client were blocked, but the page no longer uses that API.
    site.serve_response("/api/lookup", MockResponse::from_html("Forbidden").status(403));
    serve_client_side_search(&site);
    assert_eq!(
        get_verified_titles(&api.search_site(&url, "voyage").await, "rendered"),
        list_expected_titles("voyage")
    );
    let request_count = site.get_request_count("/api/lookup");
    assert_eq!(
        get_verified_titles(&api.search_site(&url, "meadow").await, "rendered"),
        list_expected_titles("meadow")
    );
    assert_eq!(site.get_request_count("/api/lookup"), request_count);
}

async fn outage_does_not_downgrade_read_page(kind: HostKind) {
    let (host, site) = (Host::start_gateway(kind, &[]).await, MockSite::start());
    let (api, html) = (RestClient::from_host(&host), render_layout("<h1>Welcome</h1>"));
    let url = site.serve_page("/", &html);
    api.index_site(&url).await;
    let page = MockResponse::from_html(&html);
    register_handler(&site, "/", move |request| {
        if request.get_header("sec-fetch-mode").is_empty() {
            MockResponse::from_html("Try again later").status(503)
        } else {
            page.clone()
        }
    });
    api.index_site(&url).await;
    site.serve_page("/", &html);
    assert_eq!(api.call_site_tool(&url, "read_page", json!({ "path": "/" })).await["via"], "http");
}

/// Stores `MEMBER_CREDENTIALS` as the site's secrets, and links the public page `/hours` to `/members`.
async fn save_credentials(owner: &DashboardClient, site: &MockSite) {
    site.serve_page("/hours", render_layout("<a href=/members>Members</a>"));
    for (name, value) in ["username", "password"].into_iter().zip(MEMBER_CREDENTIALS) {
        owner
            .post("/dashboard/secrets", &[("site", &site.build_url("/")), ("name", name), ("value", value)])
            .await
            .get_redirect_location();
    }
}

async fn index_signed_in(api: &RestClient, owner: &DashboardClient, site: &MockSite) {
    serve_login_site(site);
    save_credentials(owner, site).await;
    api.learn_search(&site.build_url("/")).await;
    assert!(site.get_request_count("/login") > 1, "the index job did not sign in");
}

async fn delete_credentials(owner: &DashboardClient, site: &MockSite) {
    for name in ["username", "password"] {
        owner
            .post("/dashboard/secrets/delete", &[("key", &format!("{} {name}", site.build_url("")))])
            .await
            .get_redirect_location();
    }
}

async fn signed_in_relearning_keeps_tools_public(kind: HostKind) {
    let host = Host::start_gateway(kind, &[]).await;
    let site = start_learned_site(&host, "owner", &JSON_OFFSET_VARIANT).await;
    let (api, owner, url) =
        (RestClient::from_host(&host), host.claim_owner_account().await, site.build_url("/"));

    index_signed_in(&api, &owner, &site).await;
    delete_credentials(&owner, &site).await;
    let read_only_api = RestClient { token: owner.create_api_key().await, ..api.clone() };
    assert_eq!(
        get_verified_titles(&read_only_api.search_site(&url, "voyage").await, "http"),
        list_expected_titles("voyage")[..PAGE_SIZE]
    );
}

async fn public_tool_learned_signed_in_works_after_credential_deletion(kind: HostKind) {
    let (host, site) = (Host::start_gateway(kind, &[]).await, MockSite::start());
    let (api, owner, url) =
        (RestClient::from_host(&host), host.claim_owner_account().await, site.build_url("/"));
    search_variants::serve_json_offset(&site);
    index_signed_in(&api, &owner, &site).await;
    delete_credentials(&owner, &site).await;

    let read_only_api = RestClient { token: owner.create_api_key().await, ..api.clone() };
    assert_eq!(
        get_verified_titles(&read_only_api.search_site(&url, "voyage").await, "http"),
        list_expected_titles("voyage")[..PAGE_SIZE]
    );
    api.assert_rejected(
        &format!("POST /sites/{}/tools/search/publish", site.get_authority()),
        Value::Null,
        422,
        "behind a sign-in",
    )
    .await;
}

async fn public_browser_only_tool_works_after_credential_deletion(kind: HostKind) {
    let (host, site) = (Host::start_gateway(kind, &[]).await, MockSite::start());
    let (api, owner, url) =
        (RestClient::from_host(&host), host.claim_owner_account().await, site.build_url("/"));
    serve_client_side_search(&site);
    index_signed_in(&api, &owner, &site).await;
    delete_credentials(&owner, &site).await;
    assert_eq!(
        get_verified_titles(&api.search_site(&url, "voyage").await, "rendered"),
        list_expected_titles("voyage")
    );
}

async fn private_records_are_learned_as_separate_tool(kind: HostKind) {
    let (host, site) = (Host::start_gateway(kind, &[]).await, MockSite::start());
    let (api, owner, url) =
        (RestClient::from_host(&host), host.claim_owner_account().await, site.build_url("/"));
    let sessions = serve_login_site(&site);
    let live_sessions = Arc::clone(&sessions);
    site.serve_page("/", render_scripted_page("", "return json(`/api/books?text=${encodeURIComponent(q)}`)"));
    // An anonymous request gets all but the first match, and no error.
    register_handler(&site, "/api/books", move |request| {
        let is_member = live_sessions.lock().unwrap().iter().any(|id| id == request.get_cookie("member"));
        let books: Vec<_> =
            find_books(request.get_field("text")).into_iter().skip(usize::from(!is_member)).collect();
        MockResponse::from_json(&books_to_json(&books))
    });
    api.learn_search(&url).await;
    save_credentials(&owner, &site).await;
    api.index_site_with(json!({ "url": url, "maxCapabilities": 1 })).await;

    let call_private_tool =
        async || api.call_site_tool(&url, "search_signed_in", json!({ "query": "voyage" })).await;
    let run_task = async || api.execute_run(json!({ "task": "search for voyage", "targetUrl": url })).await;
    assert_eq!(get_verified_titles(&call_private_tool().await, "http"), list_expected_titles("voyage"));
    let routed_run = run_task().await;
    assert_eq!(get_verified_titles(&routed_run, "http"), list_expected_titles("voyage"));
    assert_eq!(
        routed_run["cost"]["browserMs"], 0,
        "browserMs must be 0, because a valid session needs no renewal"
    );
    sessions.lock().unwrap().clear();
    assert_eq!(get_verified_titles(&call_private_tool().await, "http"), list_expected_titles("voyage"));

    // The credentials are still stored, but no page requires a sign-in any more.
    sessions.lock().unwrap().clear();
    site.serve_page("/members", render_layout("<h1>Members</h1>"));
    assert_run_failed(&call_private_tool().await, "session_or_permission");

    delete_credentials(&owner, &site).await;
    api.learn_search(&url).await;
    assert_run_failed(&call_private_tool().await, "session_or_permission");
    assert_eq!(get_verified_titles(&run_task().await, "http"), list_expected_titles("voyage")[1..]);
}
