//! Tests task runs: routing to learned tools, input requests, learning from browsed tasks, idempotency and account
//! isolation.

use std::collections::HashSet;

use futures::future::join_all;
use porthole_tests::{
    fixtures::{
        bookstore::{find_books, render_books, render_layout},
        mock_site::MockSite,
        model::MockModel,
        search_variants::{self, META_TOKEN_VARIANT},
    },
    harness::{
        hosts::{Host, HostKind},
        learned_tools::{LearnedTools, start_learned_site},
        rest_client::RestClient,
        site_tools::{
            assert_run_failed, get_run_path, get_verified_records, get_verified_titles, list_expected_titles,
        },
    },
};
use reqwest::Method;
use serde_json::{Value, json};

crate::scenarios!(
    own(BINARY): [
        tasks_route_to_learned_tools_without_model,
        browsed_task_is_replayed_on_next_run,
        routing_rejects_unsupported_sort_or_filter,
        browsed_ranking_task_is_not_replayed_as_unsorted_list,
        runs_are_isolated_per_account,
    ],
    own(BOTH_HOSTS): [
        concurrent_requests_with_same_idempotency_key_create_one_run,
        worker_yields_long_run_to_next_request,
    ],
);

async fn tasks_route_to_learned_tools_without_model(kind: HostKind) {
    let (host, site) = (Host::start_gateway(kind, &[]).await, MockSite::start());
    let (api, url) = (RestClient::from_host(&host), site.build_url("/"));
    let run_task = async |task: &str| api.execute_run(json!({ "task": task, "targetUrl": url })).await;
    search_variants::serve_server_list(&site);
    let unroutable_run = run_task("search for voyage").await;
    assert_run_failed(&unroutable_run, "no_capability");
    assert!(
        unroutable_run["error"]["message"].as_str().unwrap().contains("PORTHOLE_MODEL_URL"),
        "{unroutable_run}"
    );
    LearnedTools::get_or_index_server_list().await.import(&host, "owner", &site.get_authority()).await;
    for description in [
        "Search the library for Distant Tower.",
        "find “distant tower”",
        "look up distant tower in the town library",
    ] {
        assert_eq!(
            get_verified_titles(&run_task(description).await, "http"),
            ["Distant Tower"],
            "{description}"
        );
    }
    assert_eq!(get_verified_titles(&run_task("list all").await, "http"), list_expected_titles("")[..5]);
    for description in [
        "search for voyage and borrow it",
        "find the oldest voyage",
        "list the poetry",
        "delete book 101",
        "search the recipes for voyage",
    ] {
        assert_run_failed(&run_task(description).await, "no_capability");
    }
    let page_run =
        api.execute_run(json!({ "task": "read this page", "targetUrl": site.build_url("/hours") })).await;
    assert!(page_run["result"]["text"].as_str().unwrap().contains("nine to five"), "{page_run}");

    let input_required_run = run_task("search").await;
    assert_eq!(
        (&input_required_run["status"], &input_required_run["requirements"][0]["affectedAction"]),
        (&json!("input_required"), &json!("query"))
    );
    assert_eq!(api.respond_to_requirement(&input_required_run, "accept", json!(" ")).await.0, 400);
    api.respond_to_requirement(&input_required_run, "accept", json!("distant tower")).await;
    assert_eq!(get_verified_titles(&api.wait_for_run(&input_required_run).await, "http"), ["Distant Tower"]);
    assert_eq!(
        api.respond_to_requirement(&input_required_run, "accept", json!("again")).await.1["error"]["code"],
        "stale_revision"
    );
    assert_eq!(
        api.get(&format!("{}/events", get_run_path(&input_required_run))).await["data"][1]["status"],
        "input_required"
    );
    assert_run_failed(
        &api.execute_run(json!({ "task": "search", "targetUrl": url, "interactionMode": "unattended" }))
            .await,
        "input_required",
    );
    assert_eq!(
        api.send_expecting_ok(
            &format!("POST {}/cancel", get_run_path(&run_task("search").await)),
            Value::Null
        )
        .await["status"],
        "cancelled"
    );

    assert_ambiguous_task_requires_a_choice(&host, &api).await;
}

async fn assert_ambiguous_task_requires_a_choice(host: &Host, api: &RestClient) {
    let second_site = start_learned_site(host, "owner", &META_TOKEN_VARIANT).await;
    let mcp_client = api.connect_mcp_client("/mcp").await;
    let ambiguous_run = mcp_client
        .call_tool("site_run", json!({ "task": "search for meadow" }))
        .await
        .assert_text_contains("site_resume")
        .structured_content
        .clone();
    let options = ambiguous_run["requirements"][0]["options"].as_array().unwrap();
    let selected_option = options
        .iter()
        .find(|option| option["label"].as_str().unwrap().contains(&second_site.get_authority()))
        .unwrap();
    let resume_reply = mcp_client
        .call_tool(
            "site_resume",
            json!({ "runId": ambiguous_run["runId"], "answers": { "capability": selected_option["value"] } }),
        )
        .await;
    assert_eq!(
        (options.len(), get_verified_titles(&resume_reply.structured_content, "http")),
        (2, list_expected_titles("meadow"))
    );
    mcp_client
        .call_tool("site_inspect", json!({ "runId": ambiguous_run["runId"] }))
        .await
        .assert_contains_in_order(&["Copper Meadow"]);
    api.assert_rejected(
        "POST /runs",
        json!({ "capability": selected_option["value"], "input": { "q": "a" } }),
        422,
        "unknown_argument",
    )
    .await;
}

/// Serves six books at `/books`, oldest first, and returns that URL.
fn serve_books(site: &MockSite) -> String {
    let items = render_books(&find_books("voyage"), "<li><b>{title}</b> <span class=year>{year}</span>");
    site.serve_page("/books", render_layout(&format!("<ol>{items}</ol>")))
}

async fn routing_rejects_unsupported_sort_or_filter(kind: HostKind) {
    let (host, site) = (Host::start_gateway(kind, &[]).await, MockSite::start());
    let (api, url) = (RestClient::from_host(&host), serve_books(&site));
    let run_task = async |task: &str| api.execute_run(json!({ "task": task, "targetUrl": url })).await;
    api.index_site_with(json!({ "url": url, "maxCapabilities": 1 })).await;
    for task in ["list the books", "show me all books of the town library"] {
        assert_eq!(
            get_verified_titles(&run_task(task).await, "http"),
            list_expected_titles("voyage"),
            "{task}"
        );
    }
    for task in [
        "list the latest books",
        "list the current books",
        "list books by year",
        "list this year's books",
        "list US books",
        "read the latest page",
    ] {
        assert_run_failed(&run_task(task).await, "no_capability");
    }
}

async fn browsed_ranking_task_is_not_replayed_as_unsorted_list(kind: HostKind) {
    let model = MockModel::start_with_plans(&[("list the latest books", "answer Copper Voyage")]);
    let (host, site) = (Host::start_gateway(kind, &model.build_settings(&[])).await, MockSite::start());
    let (api, url) = (RestClient::from_host(&host), serve_books(&site));
    for _ in 0..2 {
        let run = api.execute_run(json!({ "task": "list the latest books", "targetUrl": url })).await;
        assert!(run["result"]["citations"].is_array() && run["learned"].is_string(), "{run}");
    }
}

async fn browsed_task_is_replayed_on_next_run(kind: HostKind) {
    let model = MockModel::start_with_plans(&[
        (
            "Which books have voyage in their title?",
            "fill searchbox = voyage | press searchbox = Enter | answer Hidden Voyage",
        ),
        ("What is the latest news?", "click link Opening hours | answer nine to five"),
        ("When is it open?", "click link Opening hours | answer nine to five"),
        (
            "When is the library with voyage open?",
            "fill searchbox = voyage | press searchbox = Enter | click link Opening hours | answer nine to five",
        ),
    ]);
    let (host, site) = (Host::start_gateway(kind, &model.build_settings(&[])).await, MockSite::start());
    let api = RestClient::from_host(&host);
    let run_task = async |run_task: &str| {
        api.execute_run(json!({ "task": run_task, "targetUrl": site.build_url("/") })).await
    };
    search_variants::serve_server_list(&site);
    search_variants::serve_meta_token(&site);
    let first_run = run_task("Which books have voyage in their title?").await;
    assert!(
        first_run["status"] == "succeeded"
            && first_run["via"] == "rendered"
            && first_run["learned"].is_string()
            && first_run["cost"]["inference"] == 3,
        "{first_run}"
    );
    assert!(first_run["result"]["citations"][0]["quote"] == "Hidden Voyage", "{first_run}");
    run_task("When is it open?").await;
    let prompt_count = model.get_prompts().len();
    assert_eq!(
        get_verified_titles(&run_task("which books have Meadow in their title").await, "http"),
        list_expected_titles("meadow")
    );
    let replayed_run = run_task("When is it open?").await;
    assert!(
        replayed_run["result"]["text"].as_str().unwrap().contains("nine to five")
            && replayed_run["via"] == "http",
        "{replayed_run}"
    );
    assert_eq!(model.get_prompts().len(), prompt_count);
    for _ in 0..2 {
        assert_eq!(
            run_task("What is the latest news?").await["via"],
            "rendered",
            "the task must use the browser each time, because the page with the latest content can change"
        );
    }

    // The search is learned as a tool, but the task's result came from a different page.
    assert_eq!(
        run_task("When is the library with voyage open?").await["learnError"]["code"],
        "answer_not_in_tool"
    );
    assert_run_failed(
        &run_task(r#"{"answer": [{"text": "It has 9000 books.", "blocks": ["b1"]}]}"#).await,
        "unverified",
    );
    assert_run_failed(&api.execute_run(json!({ "task": "click link Start", "targetUrl": site.build_url("/"), "budget": { "maxOperations": 1 } })).await, "budget_exceeded");
}

async fn concurrent_requests_with_same_idempotency_key_create_one_run(kind: HostKind) {
    let host = Host::start_gateway(kind, &[("PORTHOLE_SHARE_HOSTS", "true")]).await;
    let guest = host.claim_owner_account().await.invite_user("guest@example.com").await;
    let site = start_learned_site(&host, guest.get_account_id(), &META_TOKEN_VARIANT).await;
    let (api, url) = (guest.create_rest_client().await, site.build_url("/"));
    let (initial_request_count, request_body) =
        (site.get_request_count("/api/lookup"), json!({ "task": "search for voyage", "targetUrl": url }));
    let post_run = async |request_body: &Value| {
        api.build_request(Method::POST, "/runs")
            .header("idempotency-key", "one")
            .json(request_body)
            .send()
            .await
            .unwrap()
            .json::<Value>()
            .await
            .unwrap()
    };
    let runs = join_all((0..20).map(|_| post_run(&request_body))).await;
    assert_eq!(runs.iter().map(get_run_path).collect::<HashSet<_>>().len(), 1);
    get_verified_records(&api.wait_for_run(&runs[0]).await, "http");
    assert_eq!(site.get_request_count("/api/lookup"), initial_request_count + 1);
    assert_eq!(
        post_run(&json!({ "task": "search for meadow", "targetUrl": url })).await["error"]["code"],
        "idempotency_conflict"
    );

    let (token, host) = (api.token.clone(), host.kill_and_restart(&[("PORTHOLE_SHARE_HOSTS", "true")]).await);
    let api = RestClient { token, ..RestClient::from_host(&host) };
    let deduplicated_run = api
        .execute_run(json!({ "task": "search for voyage", "targetUrl": url, "idempotency_key": "one" }))
        .await;
    assert_eq!(
        (get_run_path(&deduplicated_run), get_verified_titles(&deduplicated_run, "http")),
        (get_run_path(&runs[0]), list_expected_titles("voyage"))
    );
}

async fn runs_are_isolated_per_account(kind: HostKind) {
    let (host, site) =
        (Host::start_gateway(kind, &[("PORTHOLE_SHARE_HOSTS", "true")]).await, MockSite::start());
    let owner = host.claim_owner_account().await;
    let (guest, url) = (owner.invite_user("one@example.com").await, site.build_url("/members"));
    let (api, other_guest) = (guest.create_rest_client().await, owner.invite_user("two@example.com").await);
    let sessions = porthole_tests::fixtures::login_site::serve_login_site(&site);
    let rejected_job = api.index_site(&url).await;
    other_guest
        .submit_credentials(&rejected_job, porthole_tests::fixtures::login_site::MEMBER_CREDENTIALS)
        .await
        .assert_contains(400, "another account");
    guest
        .submit_credentials(&rejected_job, porthole_tests::fixtures::login_site::MEMBER_CREDENTIALS)
        .await
        .get_redirect_location();
    api.learn_search(&url).await;
    let request_body = json!({ "task": "search", "targetUrl": url, "idempotencyKey": "shared" });
    let (pending_run, completed_run) =
        (api.execute_run(request_body.clone()).await, api.search_site(&url, "voyage").await);
    api.send_expecting_ok("POST /scopes", json!({ "slug": "mine", "apps": [url] })).await;
    let session_count = sessions.lock().unwrap().len();
    for other_api in [other_guest.create_rest_client().await, RestClient::from_host(&host)] {
        for path in [
            get_run_path(&pending_run),
            get_run_path(&completed_run),
            format!("{}/events", get_run_path(&pending_run)),
            format!("/index/{}", rejected_job["id"].as_str().unwrap()),
        ] {
            other_api.assert_rejected(&format!("GET {path}"), Value::Null, 404, "no_such").await;
        }
        other_api
            .assert_rejected(
                &format!("POST {}/cancel", get_run_path(&pending_run)),
                Value::Null,
                404,
                "no_such_run",
            )
            .await;
        assert_eq!(other_api.respond_to_requirement(&pending_run, "accept", json!("voyage")).await.0, 404);
        other_api
            .assert_rejected(
                "POST /runs",
                json!({ "capability": completed_run["capabilityId"] }),
                404,
                "no_capability",
            )
            .await;
        assert_run_failed(&other_api.execute_run(request_body.clone()).await, "no_capability");
        assert_eq!(
            (&other_api.get("/sites").await["total"], &other_api.get("/scopes").await["data"]),
            (&json!(0), &json!([]))
        );
        assert_eq!(other_api.index_site(&url).await["error"]["code"], "session_or_permission");
    }
    assert_eq!(sessions.lock().unwrap().len(), session_count);
    assert_eq!(api.get(&get_run_path(&pending_run)).await["status"], "input_required");
}

async fn worker_yields_long_run_to_next_request(kind: HostKind) {
    let (model, site) = (MockModel::start(), MockSite::start());
    let host = Host::start_gateway(kind, &model.build_settings(&[])).await;
    let wait_action = r#"{"act": {"action": "wait", "ms": 5500}}"#;
    let request_body = json!({ "task": format!("{wait_action} | {wait_action} | stop stuck"), "targetUrl": site.serve_page("/", "Hello"), "waitSeconds": 0 });
    let run = RestClient::from_host(&host).execute_run(request_body).await;
    assert_run_failed(&run, "stuck");
    let queued_events = run["events"].as_array().unwrap().iter().filter(|event| event["phase"] == "queued");
    assert_eq!(
        (queued_events.count() > 1, model.get_prompts().len()),
        (kind == HostKind::Worker, 3),
        "{run}"
    );
}
