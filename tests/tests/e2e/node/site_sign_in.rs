//! Tests learned tools that require a sign-in.

use porthole_tests::{
    fixtures::{
        login_site::{MEMBER_CREDENTIALS, serve_login_site},
        mock_site::MockSite,
    },
    harness::{
        hosts::{Host, HostKind},
        rest_client::RestClient,
        site_tools::{assert_run_failed, get_verified_titles, list_expected_titles},
    },
};

use crate::gateway::accounts::is_text_on_disk;

crate::scenarios!(
    own(BINARY): [wrong_password_is_submitted_once_then_requested_again],
    own(WORKER): [session_is_invalidated_when_secret_changes],
);

async fn wrong_password_is_submitted_once_then_requested_again(kind: HostKind) {
    let (host, site) = (Host::start_gateway(kind, &[]).await, MockSite::start());
    let (api, owner, url, sessions) = (
        RestClient::from_host(&host),
        host.claim_owner_account().await,
        site.build_url("/members"),
        serve_login_site(&site),
    );
    owner.submit_credentials(&api.index_site(&url).await, MEMBER_CREDENTIALS).await.get_redirect_location();
    api.learn_search(&url).await;
    assert_eq!(
        get_verified_titles(&api.search_site(&url, "voyage").await, "http"),
        list_expected_titles("voyage")
    );
    let read_only_api = RestClient { token: owner.create_api_key().await, ..api.clone() };
    assert_run_failed(&read_only_api.search_site(&url, "voyage").await, "session_or_permission");

    owner
        .post(
            "/dashboard/secrets",
            &[("site", &url), ("name", "password"), ("value", "a wrong one"), ("replace", "yes")],
        )
        .await
        .get_redirect_location();
    let (login_request_count, session_count) =
        (site.get_request_count("/login"), sessions.lock().unwrap().len());
    let rejected_run = api.search_site(&url, "voyage").await;
    assert_run_failed(&rejected_run, "session_or_permission");
    assert_eq!(
        (site.get_request_count("/login") - login_request_count, sessions.lock().unwrap().len()),
        (3, session_count),
        "expected 3 requests to /login (form, one submission, form again) and no new session"
    );
    owner.submit_credentials(&rejected_run, MEMBER_CREDENTIALS).await.get_redirect_location();
    assert_eq!(
        get_verified_titles(&api.search_site(&url, "meadow").await, "http"),
        list_expected_titles("meadow")
    );

    for name in ["username", "password"] {
        owner
            .post("/dashboard/secrets/delete", &[("key", &format!("{} {name}", site.build_url("")))])
            .await
            .get_redirect_location();
    }
    assert_run_failed(&api.search_site(&url, "voyage").await, "session_or_permission");
}

async fn session_is_invalidated_when_secret_changes(kind: HostKind) {
    let site = MockSite::start();
    serve_login_site(&site);
    let (url, secrets) =
        (site.build_url("/members"), format!("username=WHO@{0},password=WORD@{0}", site.build_url("")));
    let build_settings = |password| {
        [
            ("PORTHOLE_SECRET", &*secrets),
            ("WHO", MEMBER_CREDENTIALS[0]),
            ("WORD", password),
            ("PORTHOLE_LOG", "trace"),
        ]
    };
    let mut host = Host::start_with_log_file(kind, &build_settings(MEMBER_CREDENTIALS[1])).await;
    RestClient::from_host(&host).learn_search(&url).await;
    assert_eq!(
        get_verified_titles(&RestClient::from_host(&host).search_site(&url, "voyage").await, "http"),
        list_expected_titles("voyage")
    );
    let worker_output = match host.workerd.take() {
        Some(mut workerd) => workerd.kill_and_read_output().await,
        None => String::new(),
    };
    // The store, the runs' records and the logs are all in the host's home directory.
    assert!(
        is_text_on_disk(&host, "job ended")
            && !is_text_on_disk(&host, "s3same")
            && !worker_output.contains("s3same")
    );
    let host = host.kill_and_restart(&build_settings("someone else's")).await;
    assert_run_failed(
        &RestClient::from_host(&host).search_site(&url, "voyage").await,
        "session_or_permission",
    );
}
