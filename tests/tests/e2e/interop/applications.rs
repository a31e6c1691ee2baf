//! Tests tool learning and browsing against real applications.

use porthole_tests::{
    fixtures::applications::{ADMIN_PASSWORD, ADMIN_USERNAME, Application},
    harness::{
        hosts::{Host, HostKind},
        learned_tools::LearnedTools,
        mcp_client::create_http_client,
        rest_client::RestClient,
        site_tools::{
            assert_valid_openapi, get_url_authority, get_verified_records, get_verified_titles,
            list_expected_titles,
        },
    },
};
use serde_json::{Value, json};

use crate::node::{
    browse_steps::BrowseSession, browse_tasks::connect_full_endpoint, gate_evidence::run_plan,
};

crate::scenarios!(
    once: [
        #[slow] datasette_search_is_learned,
        #[slow] wagtail_search_is_learned,
        #[slow] verdaccio_search_is_learned,
        #[slow] django_admin_search_is_learned_with_login,
        django_admin_allows_reads_and_blocks_writes,
    ],
);

/// Indexes the application from its root on the binary, with the arguments of `POST_SCRIPT /index` in `options`, and replays
/// its search on both hosts. `expected_values` are the records' values under `field`, for a `query` that learning does
/// not try.
async fn assert_search_is_learned(
    application: &Application,
    mut options: Value,
    query: &str,
    field: &str,
    expected_values: &[Value],
) {
    let url = format!("{}/", application.origin);
    let (authority, settings) =
        (get_url_authority(&url), [("PORTHOLE_ALLOW_HOSTS", get_url_authority(&url))]);
    let binary = Host::start(HostKind::Binary, &settings).await;
    options["url"] = json!(url);
    let job = RestClient::from_host(&binary).index_site_with(options).await;
    assert!(job["capabilities"].to_string().contains(".search\""), "{job}");
    let worker = Host::start_gateway(HostKind::Worker, &settings).await;
    LearnedTools::export(&binary, authority).await.import(&worker, "owner", authority).await;
    assert_valid_openapi(
        &RestClient::from_host(&binary).get(&format!("/sites/{authority}/openapi.json")).await,
    )
    .await;
    for host in [binary, worker] {
        let api = RestClient::from_host(&host);
        let response = api.search_site(&url, query).await;
        assert!(
            get_verified_records(&response, "http").iter().map(|record| &record[field]).eq(expected_values),
            "{response}"
        );
        assert_eq!(get_verified_records(&api.search_site(&url, "xylophone").await, "http").len(), 0);
        host.stop().await;
    }
}

async fn datasette_search_is_learned() {
    assert_search_is_learned(
        &Application::start_datasette().await,
        json!({}),
        "distant tower",
        "title",
        &[json!("Distant Tower")],
    )
    .await;
}

async fn wagtail_search_is_learned() {
    assert_search_is_learned(
        &Application::start_wagtail().await,
        json!({ "maxCapabilities": 1 }),
        "quartz",
        "title",
        &[json!(list_expected_titles("quartz")[0])],
    )
    .await;
}

/// Verdaccio's search is fuzzy, so the expected names come from its search API.
async fn verdaccio_search_is_learned() {
    let registry = Application::start_verdaccio().await;
    let response = create_http_client()
        .get(format!("{}/-/verdaccio/data/search/distant-tower", registry.origin))
        .send()
        .await
        .unwrap();
    let expected_names: Vec<_> =
        response.json::<Vec<Value>>().await.unwrap().iter().map(|package| package["name"].clone()).collect();
    assert_eq!(expected_names[0], "distant-tower");
    assert_search_is_learned(
        &registry,
        json!({ "maxCapabilities": 1 }),
        "distant-tower",
        "name",
        &expected_names,
    )
    .await;
}

async fn django_admin_search_is_learned_with_login() {
    let django = Application::start_django_admin().await;
    let url = format!("{}/admin/", django.origin);
    let mut host = Host::start_with_log_file(
        HostKind::Binary,
        &[("PORTHOLE_ALLOW_HOSTS", get_url_authority(&url)), ("PORTHOLE_LOG", "trace")],
    )
    .await;
    let (api, owner) = (RestClient::from_host(&host), host.claim_owner_account().await);
    let failed_job = api.index_site(&url).await;
    assert_eq!(
        (&failed_job["status"], &failed_job["error"]["code"]),
        (&json!("failed"), &json!("session_or_permission"))
    );
    owner.submit_credentials(&failed_job, [ADMIN_USERNAME, ADMIN_PASSWORD]).await.get_redirect_location();
    owner
        .submit_credentials(&failed_job, [ADMIN_USERNAME, "another"])
        .await
        .assert_contains(400, "has been used");
    let mut responses = vec![
        api.index_site_with(json!({ "url": url, "maxCapabilities": 1 })).await,
        api.search_site(&url, "voyage").await,
        api.search_site(&url, "meadow").await,
    ];
    assert!(django.expire_sessions() > 0);
    responses.extend([api.search_site(&url, "Distant Tower").await, api.search_site(&url, "quartz").await]);
    for (run, (query, expects_login)) in responses[1..].iter().zip([
        ("voyage", true),
        ("meadow", false),
        ("distant tower", true),
        ("quartz", false),
    ]) {
        let (mut actual_titles, mut expected_titles) =
            (get_verified_titles(run, "http"), list_expected_titles(query));
        actual_titles.sort_unstable();
        expected_titles.sort_unstable();
        assert_eq!((actual_titles, run["cost"]["browserMs"] != 0), (expected_titles, expects_login), "{run}");
    }
    assert_eq!(django.expire_sessions(), 1, "the session must be renewed exactly once");
    api.assert_rejected(
        &format!("POST /sites/{}/tools/search/publish", get_url_authority(&url)),
        Value::Null,
        422,
        "behind a sign-in",
    )
    .await;
    responses.extend([
        api.get(&format!("/sites/{}/openapi.json", get_url_authority(&url))).await,
        api.get("/runs").await,
    ]);
    let node_output = host.node_mut().kill_and_read_output().await;
    assert!(!format!("{}{node_output}", json!(responses)).contains("Tr0ub4dor"));
    // `host.home` contains the store, the run records and both logs.
    let find_files_containing = |text| {
        std::process::Command::new("grep")
            .args(["-rlD", "skip", "-F", text])
            .arg(host.home_directory.path())
            .output()
            .unwrap()
            .stdout
    };
    assert!(
        !find_files_containing("job ended").is_empty()
            && !find_files_containing("/admin/auth/group/").is_empty()
    );
    assert_eq!(String::from_utf8(find_files_containing("Tr0ub4dor")).unwrap(), "");
}

async fn django_admin_allows_reads_and_blocks_writes() {
    let django = Application::start_django_admin().await;
    let (url, secret) =
        (format!("{}/admin/", django.origin), format!("password=DJANGO_PASSWORD@{}", django.origin));
    let settings = [
        ("PORTHOLE_ALLOW_HOSTS", get_url_authority(&url)),
        ("PORTHOLE_SECRET", &secret),
        ("DJANGO_PASSWORD", ADMIN_PASSWORD),
    ];
    let host = Host::start(HostKind::Binary, &settings).await;
    let client = connect_full_endpoint(&host).await;
    let mut session = BrowseSession::open(&client, &url).await;
    run_plan(
        &mut session,
        &format!("fill textbox = {ADMIN_USERNAME} | autofill password = password | click button Log in"),
    )
    .await;
    let group_count = django.count_rows("auth_group");
    for (path, plan, expected) in [
        ("auth/group/", "fill textbox = distant tower | click button Search", "1 result"),
        ("auth/group/add/", "fill textbox Name = Search | press textbox Name = Enter", "name=Search"),
        ("auth/group/1/delete/", "", "Held: GET"),
        (
            "auth/group/",
            "check checkbox Select this | select combobox Action = Delete selected groups | click button Go",
            "action=delete_selected",
        ),
        ("", "click button Log out", "Held: POST"),
    ] {
        session.call_tool("browse_act", json!({ "action": "open", "value": format!("{url}{path}") })).await;
        if !plan.is_empty() {
            run_plan(&mut session, plan).await;
        }
        session.last_reply.assert_contains_in_order(&[expected]);
    }
    session.close().await;
    let row_counts =
        ["auth_group", "django_admin_log", "django_session"].map(|table| django.count_rows(table));
    assert_eq!(row_counts, [group_count, 0, 1]);
    host.stop().await;
}
