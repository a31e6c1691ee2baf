//! Tests learning a site's tools without a model.

use porthole_tests::{
    fixtures::{
        bookstore::{find_books, register_handler, render_layout},
        mock_site::{MockResponse, MockSite},
        model::find_control_ref,
        search_variants,
    },
    harness::{
        hosts::{Host, HostKind},
        learned_tools::LearnedTools,
        rest_client::RestClient,
        site_tools::{assert_run_failed, get_verified_records, get_verified_titles, list_expected_titles},
    },
};
use serde_json::json;

crate::scenarios!(
    own(BINARY): [
        list_and_detail_pages_are_learned_as_tools,
        index_job_sends_no_write_requests,
        client_side_search_runs_in_browser,
        browse_session_actions_are_learned_as_tool,
        page_opened_by_enter_key_is_not_treated_as_result_list,
    ],
);

async fn list_and_detail_pages_are_learned_as_tools(kind: HostKind) {
    let (host, site) = (&Host::start_gateway(kind, &[]).await, &MockSite::start());
    search_variants::serve_server_list(site);
    let (api, url) = (RestClient::from_host(host), site.build_url("/"));
    LearnedTools::get_or_index_server_list().await.import(host, "owner", &site.get_authority()).await;
    let list_run = api.call_site_tool(&url, "list", json!({ "page": 9 })).await;
    assert_eq!(get_verified_titles(&list_run, "http"), list_expected_titles("")[40..]);
    assert_eq!(
        get_verified_records(&list_run, "http")[0],
        json!({ "title": "Hidden Tower", "genre": "poetry", "year": "1990", "url": site.build_url("/books/141") })
    );
    assert_eq!(
        get_verified_records(&api.call_site_tool(&url, "list", json!({ "page": 10 })).await, "http").len(),
        0,
        "page 10 must have no records, because the site repeats its last page for it"
    );
    for id in [json!(141), json!(site.build_url("/books/141"))] {
        let detail_run = api.call_site_tool(&url, "get_books", json!({ "id": id })).await;
        assert_eq!(
            get_verified_records(&detail_run, "http"),
            [json!({ "title": "Hidden Tower", "genre": "poetry", "first_printed": "1990" })]
        );
    }
    assert_eq!(
        get_verified_records(&api.call_site_tool(&url, "get_books", json!({ "id": "5" })).await, "http")
            .len(),
        0
    );
}

async fn index_job_sends_no_write_requests(kind: HostKind) {
    let (host, site) = (&Host::start_gateway(kind, &[]).await, &MockSite::start());
    let forms = "<form method=post action=/subscribe><input name=topic placeholder='Search topics'><button>Go</button></form>
        <form method=post action=/guestbook><input name=words><button>Sign</button></form>
        <form action=/search><input type=search name=q oninput=\"fetch('/history/save', { method: 'POST', body: this.value })\"></form>
        <a href=/books/101/delete>Tidy</a> <a href=/logout>Leave</a><script>fetch('/visits', { method: 'POST', body: 'one' })</script>";
    search_variants::serve_server_list(site);
    let job = RestClient::from_host(host).index_site(&site.serve_page("/", render_layout(forms))).await;
    assert!(
        job["capabilities"].to_string().contains(".search\"")
            && job["skipped"].to_string().contains("would_write"),
        "{job}"
    );
    for path in ["/subscribe", "/guestbook", "/history/save", "/books/101/delete", "/logout", "/visits"] {
        assert_eq!(site.get_request_count(path), 0, "{path}");
    }
}

async fn client_side_search_runs_in_browser(kind: HostKind) {
    let (host, site) = (&Host::start_gateway(kind, &[]).await, &MockSite::start());
    site.serve_response(
        "/all.json",
        MockResponse::from_json(&porthole_tests::fixtures::bookstore::books_to_json(&find_books(""))),
    );
    let url = site.serve_page("/", search_variants::render_scripted_page("", "return (await json('/all.json')).filter((book) => book.name.toLowerCase().includes(q.toLowerCase()))"));
    let api = RestClient::from_host(host);
    api.learn_search(&url).await;
    for query in ["voyage", "no such book"] {
        assert_eq!(
            get_verified_titles(&api.search_site(&url, query).await, "rendered"),
            list_expected_titles(query)
        );
    }
}

async fn browse_session_actions_are_learned_as_tool(kind: HostKind) {
    let (host, site) = (&Host::start_gateway(kind, &[]).await, &MockSite::start());
    let form = "<form action=/shelf><label>Title <input name=t></label><label>Genre <input name=g></label>\
        <label>Order <select name=o><option>oldest<option>newest</select></label><button>Show</button></form>";
    register_handler(site, "/shelf", |request| {
        let mut books = find_books(request.get_field("t"));
        books.retain(|book| book.genre == request.get_field("g"));
        books.sort_by_key(|book| {
            if request.get_field("o") == "newest" { usize::MAX - book.year } else { book.year }
        });
        MockResponse::from_html(render_layout(&format!(
            "<ul>{}</ul>",
            porthole_tests::fixtures::bookstore::render_books(&books, search_variants::LIST_ITEM_TEMPLATE)
        )))
    });
    let (url, client) = (
        site.serve_page("/", render_layout(form)),
        RestClient::from_host(host).connect_mcp_client("/mcp").await,
    );
    let open_reply_text = client.call_tool("browse_open", json!({ "url": url })).await.text;
    let session_id = open_reply_text.lines().next().unwrap().replace("sessionId: ", "");
    for (action, control_label, value) in [
        ("fill", "textbox Title", "amber"),
        ("fill", "textbox Genre", "poetry"),
        ("select", "combobox", "newest"),
        ("click", "button", ""),
    ] {
        client
            .call_tool(
                "browse_act",
                json!({ "sessionId": session_id, "action": action, "ref": find_control_ref(&open_reply_text, control_label), "value": value }),
            )
            .await
            .get_marked_content();
    }
    client
        .call_tool("browse_finish", json!({ "sessionId": session_id, "examples": [{ "author": "x" }] }))
        .await
        .assert_error("any of these: genre, title");
    let examples =
        json!([{ "title": "silent", "genre": "travel" }, { "title": "winter", "genre": "history" }]);
    let job =
        client.call_tool("browse_finish", json!({ "sessionId": session_id, "examples": examples })).await;
    let api = RestClient::from_host(host);
    api.poll_until(&format!("/index/{}", job.structured_content["id"].as_str().unwrap()), |job| {
        job["status"] == "done"
    })
    .await;
    assert_eq!(
        get_verified_titles(
            &api.call_site_tool(&url, "search", json!({ "title": "copper", "genre": "mystery" })).await,
            "http"
        ),
        ["Copper Tower", "Copper Meadow"]
    );
    client
        .call_tool("site_discover", json!({ "query": site.get_authority() }))
        .await
        .assert_contains_in_order(&["with the options that were chosen"]);
    let search_task_body =
        json!({ "task": "search", "targetUrl": url, "input": { "title": "copper", "genre": "mystery" } });
    assert_run_failed(&api.execute_run(search_task_body).await, "no_capability");
    api.assert_rejected(
        &format!("POST /sites/{}/tools/search/publish", site.get_authority()),
        json!({}),
        422,
        "a person typed",
    )
    .await;
}

async fn page_opened_by_enter_key_is_not_treated_as_result_list(kind: HostKind) {
    let (host, site) = (&Host::start_gateway(kind, &[]).await, &MockSite::start());
    register_handler(site, "/chapter/*", |request| {
        let title = &find_books("")[request.get_last_path_segment().parse::<usize>().unwrap() - 101].title;
        MockResponse::from_html(render_layout(&format!(
            "<ul><li><a href=/1>Who wrote {title}</a><li><a href=/2>Reviews of {title}</a></ul>"
        )))
    });
    let html = format!(
        "<input type=search id=q><ul id=out></ul><script>const books = {}; q.oninput = () => out.innerHTML = books.filter((book) => \
         book.name.toLowerCase().includes(q.value.toLowerCase())).map((book) => `<li><a href=/chapter/${{book.id}}>${{book.name}}</a>`).join('');\
         q.onkeydown = (event) => void (event.key === 'Enter' && out.querySelector('a')?.click())</script>",
        porthole_tests::fixtures::bookstore::books_to_json(&find_books(""))
    );
    let (api, url) = (RestClient::from_host(host), site.serve_page("/", render_layout(&html)));
    api.learn_search(&url).await;
    assert_eq!(
        get_verified_titles(&api.search_site(&url, "voyage").await, "rendered"),
        list_expected_titles("voyage")
    );
}
