//! Runs the shell commands of the seven steps in docs/sites-quickstart.md.

use porthole_tests::{
    fixtures::{login_site::MEMBER_CREDENTIALS, mock_site::MockSite, model::MockModel, search_variants},
    get_repository_path,
    harness::{
        hosts::{Host, HostKind, TOKEN},
        rest_client::RestClient,
        site_tools::{
            assert_run_failed, assert_valid_openapi, get_verified_records, get_verified_titles,
            list_expected_titles,
        },
    },
};
use serde_json::{Value, json};

crate::scenarios!(
    own(BINARY): [#[slow] documented_quickstart_commands_succeed],
);

#[expect(clippy::too_many_lines, reason = "it follows the steps of one document in order")]
async fn documented_quickstart_commands_succeed(kind: HostKind) {
    let model = MockModel::start_with_plans(&[
        ("list this week's events", "answer Chess club and Story time and Repair café"),
        (
            "list my books",
            "autofill textbox = username | autofill password = password | click button | answer Amber Harbour",
        ),
    ]);
    let (host, library_site, events_site, members_site) = (
        Host::start_gateway(kind, &model.build_settings(&[("PORTHOLE_SHARE_HOSTS", "true")])).await,
        MockSite::start(),
        MockSite::start(),
        MockSite::start(),
    );
    search_variants::serve_server_list(&library_site);
    let sessions = porthole_tests::fixtures::login_site::serve_login_site(&members_site);
    let serve_events = |last_event: &str| {
        events_site.serve_page("/events", format!("<h1>Events</h1><table><tr><th>What<th>When<tr><td>Chess club<td>Monday<tr><td>Story time<td>Tuesday<tr><td>{last_event}<td>Friday</table>"))
    };
    let guest = host.claim_owner_account().await.invite_user("guest@example.com").await;
    let api = guest.create_rest_client().await;
    let environment_variables = [
        ("PORTHOLE", &*host.origin),
        ("OWNER_KEY", TOKEN),
        ("SITE", &library_site.get_authority()),
        ("EVENTS", &serve_events("Repair café")),
        ("MEMBERS", &members_site.build_url("/members")),
        ("KEY", &api.token),
        ("no_proxy", "*"),
    ];
    let quickstart_markdown =
        std::fs::read_to_string(get_repository_path("docs/sites-quickstart.md")).unwrap();
    let blocks: Vec<_> = quickstart_markdown
        .split("```sh\n")
        .skip(1)
        .map(|block| block.split("```").next().unwrap())
        .collect();
    let [
        setup_script,
        find_site_script,
        read_openapi_script,
        call_tools_script,
        run_task_script,
        sign_in_script,
        create_scope_script,
    ] = blocks[..]
    else {
        panic!("expected 7 sh blocks in docs/sites-quickstart.md, found {}", blocks.len())
    };
    let run_script = async |block: &str| {
        let output = tokio::process::Command::new("bash")
            .args(["-euc", block])
            .envs(environment_variables)
            .output()
            .await
            .unwrap();
        assert!(output.status.success(), "{output:?}");
        serde_json::Deserializer::from_slice(&output.stdout)
            .into_iter()
            .map(Result::unwrap)
            .collect::<Vec<Value>>()
    };
    run_script(setup_script).await;
    let path = format!("/api/v1/sites/{}", library_site.get_authority());
    let expected_site_entry = json!({ "host": library_site.get_authority(), "tools": 2, "mcp": format!("{path}/mcp"), "openapi": format!("{path}/openapi.json") });
    assert_eq!(run_script(find_site_script).await, [json!({ "total": 1, "sites": [expected_site_entry] })]);
    assert_valid_openapi(&run_script(read_openapi_script).await[0]).await;

    let call_responses = run_script(call_tools_script).await;
    assert_eq!(
        (&call_responses[0]["result"]["title"], &call_responses[0]["via"], &call_responses[0]["cost"]),
        (&json!("Town Library"), &json!("http"), &json!({ "calls": 1, "browserMs": 0, "inference": 0 }))
    );
    assert_eq!(get_verified_titles(&call_responses[1], "http"), list_expected_titles("voyage")[..5]);

    let first_run = api.wait_for_run(&run_script(run_task_script).await[0]).await;
    assert!(
        first_run["status"] == "succeeded"
            && first_run["via"] == "rendered"
            && first_run["result"]["answer"].as_str().unwrap().contains("Repair café"),
        "{first_run}"
    );
    serve_events("Seed swap");
    assert_eq!(
        get_verified_records(&run_script(run_task_script).await[0], "http")[2],
        json!({ "what": "Seed swap", "when": "Friday" })
    );

    let unauthenticated_run = api.wait_for_run(&run_script(sign_in_script).await[0]).await;
    assert_run_failed(&unauthenticated_run, "session_or_permission");
    guest.submit_credentials(&unauthenticated_run, MEMBER_CREDENTIALS).await.get_redirect_location();
    let signed_in_run = api.wait_for_run(&run_script(sign_in_script).await[0]).await;
    assert!(
        signed_in_run["status"] == "succeeded" && signed_in_run["learned"].is_string(),
        "{signed_in_run}"
    );
    sessions.lock().unwrap().clear();
    assert_eq!(get_verified_titles(&run_script(sign_in_script).await[0], "http"), list_expected_titles(""));
    assert!(!format!("{signed_in_run}{:?}", model.get_prompts()).contains("s3same"));

    let unscoped_client = api.connect_mcp_client("/mcp").await;
    unscoped_client
        .call_tool("site_discover", json!({ "query": "events" }))
        .await
        .assert_contains_in_order(&[first_run["learned"].as_str().unwrap()]);
    let scoped_client = RestClient {
        origin: run_script(create_scope_script).await[0]["url"].as_str().unwrap().to_owned(),
        ..api
    }
    .connect_mcp_client("")
    .await;
    scoped_client
        .call_tool("site_run", json!({ "task": "search for distant tower" }))
        .await
        .assert_contains_in_order(&["Distant Tower"]);
    scoped_client
        .call_tool("site_run", json!({ "capability": first_run["learned"] }))
        .await
        .assert_error("not_in_scope");
}
