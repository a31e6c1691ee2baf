//! Tests accounts, API keys and dashboard forms.

use porthole_tests::{
    fixtures::mock_site::MockSite,
    harness::{
        dashboard_client::{DashboardClient, HtmlResponse, PASSWORD},
        hosts::{self, Host, HostKind, TOKEN},
        mcp_client::{McpClient, ProtocolGeneration, create_http_client},
        oauth_client::{OAuthClient, get_connector_status},
        process::Process,
    },
};
use reqwest::Method;
use serde_json::json;

crate::scenarios!(
    own(IN_PROCESS_AND_BOTH_HOSTS): [enrollment_links_are_single_use_and_sign_up_is_closed, owner_can_disable_and_delete_accounts],
    own(IN_PROCESS): [
        open_sign_up_requires_no_invitation,
        password_can_be_changed_and_sign_in_is_rate_limited,
        api_key_is_displayed_once_and_can_be_revoked,
        cross_site_form_posts_are_rejected,
        failed_sign_ins_do_not_lock_out_other_accounts,
    ],
    own(BINARY): [accounts_are_isolated],
    own(BOTH_HOSTS): [hosted_server_sets_secure_cookies_and_serves_domain_proofs],
    once: [startup_prints_claim_link_and_logs_omit_secrets, claim_command_does_not_generate_master_key],
);

pub(crate) fn is_text_on_disk(host: &Host, text: &str) -> bool {
    let mut grep = std::process::Command::new("grep");
    grep.args(["-rqaF", "-e", text]).arg(host.home_directory.path()).status().unwrap().success()
}

async fn enrollment_links_are_single_use_and_sign_up_is_closed(kind: HostKind) {
    let host = Host::start_gateway(kind, &[]).await;
    let (anonymous_client, claim_link) =
        (DashboardClient::new_anonymous(&host.origin), host.create_claim_link().await);
    anonymous_client.get(&claim_link).await.assert_contains(200, "Claim this server");
    let submit_join_form = async |link: &str, email: &str, password: &str| {
        anonymous_client
            .post(
                "/join",
                &[
                    ("pass", link.split_once("pass=").map_or("", |(_, pass)| pass)),
                    ("email", email),
                    ("password", password),
                ],
            )
            .await
    };
    submit_join_form(&claim_link, "owner@example.com", "short")
        .await
        .assert_contains(400, "10 to 200 characters");
    submit_join_form(&claim_link, "not an email", PASSWORD)
        .await
        .assert_contains(400, "An email address is needed");
    let owner = DashboardClient::from_join_link(&claim_link, " Owner@Example.com ").await;
    let (invitation, revoked_invitation) = (owner.create_invitation().await, owner.create_invitation().await);
    submit_join_form(&invitation, "owner@example.com", PASSWORD)
        .await
        .assert_contains(400, "an account with this email already");
    let concurrent_requests = ["a@example.com", "b@example.com", "c@example.com"]
        .map(|email| submit_join_form(&invitation, email, PASSWORD));
    assert_eq!(
        futures::future::join_all(concurrent_requests).await.iter().filter(|page| page.status == 303).count(),
        1
    );
    let id = owner.get("/dashboard/people").await.extract_hidden_field("A friend", "id");
    owner.post("/dashboard/people/uninvite", &[("id", &id)]).await.get_redirect_location();
    for invalid_link in [&claim_link, &invitation, &revoked_invitation] {
        submit_join_form(invalid_link, "late@example.com", PASSWORD)
            .await
            .assert_contains(403, "has been used");
    }
    submit_join_form("", "late@example.com", PASSWORD).await.assert_contains(403, "Sign-up is closed");

    // An owner who has lost the password regains access with a new claim link.
    DashboardClient::from_join_link(&host.create_claim_link().await, "ignored@example.com")
        .await
        .get("/dashboard")
        .await
        .assert_contains(200, "owner@example.com");
    assert_eq!(owner.get("/dashboard").await.get_redirect_location(), "/sign-in?next=%2Fdashboard");
    host.stop().await;
}

async fn open_sign_up_requires_no_invitation(kind: HostKind) {
    let host = Host::start_gateway(kind, &[("PORTHOLE_SIGN_UP", "Open")]).await;
    let dashboard_client =
        DashboardClient::from_join_link(&format!("{}/join?pass=", host.origin), "first@example.com").await;
    dashboard_client.get("/dashboard").await.assert_contains(200, "0 of 1000");
    dashboard_client.get("/dashboard/people").await.assert_contains(403, "Only the owner");
    host.stop().await;
}

async fn password_can_be_changed_and_sign_in_is_rate_limited(kind: HostKind) {
    let host = Host::start_gateway(kind, &[]).await;
    let (mut owner, mut second_client) =
        (host.claim_owner_account().await, DashboardClient::new_anonymous(&host.origin));
    for (next, expected_location) in [
        ("/dashboard/people?a=b", "/dashboard/people?a=b"),
        ("//evil.example", "/dashboard"),
        ("/\\evil.example", "/dashboard"),
    ] {
        let form = [("email", "OWNER@example.com\r\n"), ("password", PASSWORD), ("next", next)];
        assert_eq!(
            second_client.post_and_store_cookie("/sign-in", &form).await.get_redirect_location(),
            expected_location
        );
    }
    let new_password = "another long password";
    owner
        .post("/dashboard/password", &[("current", "wrong"), ("password", new_password)])
        .await
        .assert_contains(400, "not your current");
    owner
        .post_and_store_cookie("/dashboard/password", &[("current", PASSWORD), ("password", new_password)])
        .await
        .assert_contains(200, "password is changed");
    assert_eq!(
        [owner.get("/dashboard").await.status, second_client.get("/dashboard").await.status],
        [200, 303]
    );
    second_client.sign_in("owner@example.com", new_password).await.get_redirect_location();
    second_client.post("/sign-out", &[]).await.get_redirect_location();
    assert_eq!(
        second_client.get("/dashboard").await.status,
        303,
        "sign-out must invalidate the session on the server"
    );

    second_client
        .sign_in("nobody@example.com", PASSWORD)
        .await
        .assert_contains(400, "do not match an account");
    let sign_in_form = [("email", "owner@example.com"), ("password", PASSWORD)];
    let responses =
        futures::future::join_all((0..15).map(|_| second_client.post("/sign-in", &sign_in_form))).await;
    assert_eq!(
        [400, 429].map(|status| responses.iter().filter(|page| page.status == status).count()),
        [10, 5]
    );
    second_client.sign_in("owner@example.com", new_password).await.assert_contains(429, "too many attempts");
    host.stop().await;
}

async fn api_key_is_displayed_once_and_can_be_revoked(kind: HostKind) {
    let (host, site) = (Host::start_gateway(kind, &[]).await, MockSite::start());
    let owner = host.claim_owner_account().await;
    let key = owner.create_api_key().await;
    McpClient::connect_with_token(&key, &host.get_connector_url(), ProtocolGeneration::Modern)
        .await
        .read_page(&site.serve_page("/", "By key"))
        .await
        .assert_body_eq("By key");
    let dashboard = owner.get("/dashboard").await;
    assert!(!dashboard.assert_contains(200, "last used").html.contains(&key));

    assert_eq!(
        [&*key, PASSWORD, "$argon2id$"].map(|text| is_text_on_disk(&host, text)),
        [false, false, true]
    );
    owner
        .post("/dashboard/keys/revoke", &[("id", &dashboard.extract_hidden_field("API keys", "id"))])
        .await
        .get_redirect_location();
    assert_eq!(
        [get_connector_status(&host.origin, &key).await, get_connector_status(&host.origin, TOKEN).await],
        [401, 200]
    );
    host.stop().await;
}

async fn accounts_are_isolated(kind: HostKind) {
    let (host, site) = (Host::start_gateway(kind, &[]).await, MockSite::start());
    let (owner, app) = (host.claim_owner_account().await, OAuthClient::register(&host.origin).await);
    let (victim, other_user) =
        (owner.invite_user("victim@example.com").await, owner.invite_user("other@example.com").await);
    let (key, tokens) = (victim.create_api_key().await, app.obtain_tokens(&victim).await);
    let dashboard = victim.get("/dashboard").await;
    let (key_id, grant_id) = (
        dashboard.extract_hidden_field("API keys", "id"),
        dashboard.extract_hidden_field("Connected apps", "id"),
    );
    other_user.post("/dashboard/keys/revoke", &[("id", &key_id)]).await;
    other_user.post("/dashboard/apps/revoke", &[("id", &grant_id)]).await;
    let target_form =
        [("account", victim.get_account_id()), ("email", "victim@example.com"), ("disabled", "yes")];
    other_user.post("/dashboard/delete", &target_form).await.assert_contains(400, "Nothing was deleted");
    for action in ["limits", "reset", "delete", "invite"] {
        other_user
            .post(&format!("/dashboard/people/{action}"), &target_form)
            .await
            .assert_contains(403, "Only the owner");
    }
    let forged_client = DashboardClient {
        cookie: other_user.cookie.replace(other_user.get_account_id(), victim.get_account_id()),
        ..other_user.clone()
    };
    assert_eq!(forged_client.get("/dashboard").await.status, 303);
    assert_eq!(
        get_connector_status(
            &host.origin,
            &key.replace(victim.get_account_id(), other_user.get_account_id())
        )
        .await,
        401
    );
    assert_eq!(
        [get_connector_status(&host.origin, &key).await, app.get_connector_status(&tokens).await],
        [200, 200]
    );
    victim.post("/dashboard/apps/revoke", &[("id", &grant_id)]).await.get_redirect_location();
    assert_eq!(app.get_connector_status(&tokens).await, 401);

    // Only the owner may access the allowed hosts unless `PORTHOLE_SHARE_HOSTS` is set.
    let (client, url) = (
        McpClient::connect_with_token(&key, &host.get_connector_url(), ProtocolGeneration::Modern).await,
        site.serve_page("/", "Private"),
    );
    client.read_page(&url).await.assert_error("PORTHOLE_SHARE_HOSTS");
    client.map_site(&url, json!({})).await.assert_error("guard");
    victim.post("/dashboard/try/export", &[("url", &url)]).await.assert_contains(200, "It failed");
    assert_eq!(site.get_request_count("/"), 0);
    host.stop().await;
}

async fn owner_can_disable_and_delete_accounts(kind: HostKind) {
    let host = Host::start_gateway(kind, &[]).await;
    let (owner, app) = (host.claim_owner_account().await, OAuthClient::register(&host.origin).await);
    let mut guest = owner.invite_user("guest@example.com").await;
    let (key, tokens, id) =
        (guest.create_api_key().await, app.obtain_tokens(&guest).await, guest.get_account_id().to_owned());
    let get_statuses = async |guest: &DashboardClient| {
        [
            get_connector_status(&host.origin, &key).await,
            app.get_connector_status(&tokens).await,
            guest.get("/dashboard").await.status,
        ]
    };
    assert_eq!(get_statuses(&guest).await, [200; 3]);
    owner
        .post("/dashboard/people/limits", &[("account", &id), ("disabled", "yes")])
        .await
        .get_redirect_location();
    assert_eq!(get_statuses(&guest).await, [401, 401, 303]);
    guest.sign_in("guest@example.com", PASSWORD).await.assert_contains(403, "disabled");
    owner
        .post("/dashboard/people/limits", &[("account", &id), ("calls", "many")])
        .await
        .assert_contains(400, "Calls must be a whole number");
    let enabling_form = [("account", &*id), ("calls", " 7 "), ("initial_disabled", "yes")];
    owner.post("/dashboard/people/limits", &enabling_form).await.get_redirect_location();
    let guest = DashboardClient::from_join_link(
        &owner.post("/dashboard/people/reset", &[("account", &id)]).await.extract_secret(),
        "",
    )
    .await;
    guest.get("/dashboard").await.assert_contains(200, "0 of 7");
    assert_eq!(get_statuses(&guest).await, [200; 3]);
    owner
        .post("/dashboard/people/delete", &[("account", &id), ("email", "guest@example.com")])
        .await
        .get_redirect_location();
    assert_eq!(get_statuses(&guest).await, [401, 401, 303]);
    let reinvited_guest = owner.invite_user("guest@example.com").await;
    reinvited_guest
        .post("/dashboard/delete", &[("email", "Guest@example.com")])
        .await
        .get_redirect_location();
    assert!(
        !owner
            .get("/dashboard/people")
            .await
            .assert_contains(200, "owner@example.com")
            .html
            .contains("guest@")
    );
    assert!(
        kind == HostKind::Worker || !is_text_on_disk(&host, "guest@"),
        "the deleted email must be absent from the database and its journal"
    );
    host.stop().await;
}

async fn cross_site_form_posts_are_rejected(kind: HostKind) {
    let host = Host::start_gateway(kind, &[]).await;
    let (owner, app) = (host.claim_owner_account().await, OAuthClient::register(&host.origin).await);
    let form =
        [("name", "Planted"), ("decision", "allow"), ("email", "owner@example.com"), ("password", PASSWORD)];
    for (header, value) in [
        ("sec-fetch-site", "cross-site"),
        ("sec-fetch-site", "same-site"),
        ("origin", "http://127.0.0.1:1"),
        ("origin", "null"),
    ] {
        for path in ["/dashboard/keys", "/sign-in", "/sign-out", &app.build_authorize_url(&[])] {
            HtmlResponse::from_request(
                owner.build_request(Method::POST, path).header(header, value).form(&form),
            )
            .await
            .assert_contains(403, "from another site");
        }
    }
    let cross_origin_page = HtmlResponse::from_request(
        owner.build_request(Method::GET, "/dashboard").header("origin", "http://localhost:1"),
    )
    .await;
    assert!(
        !cross_origin_page.assert_contains(200, "None yet").html.contains("Planted")
            && !cross_origin_page.headers.contains_key("access-control-allow-origin")
    );
    assert_eq!(
        HtmlResponse::from_request(owner.build_request(Method::POST, "/mcp").json(&json!({}))).await.status,
        401,
        "/mcp must not accept a session cookie as a credential"
    );
    host.stop().await;
}

async fn hosted_server_sets_secure_cookies_and_serves_domain_proofs(kind: HostKind) {
    let settings = [
        ("PORTHOLE_PUBLIC_URL", "https://mcp.example"),
        ("PORTHOLE_OPENAI_CHALLENGE", "a-proof"),
        ("PORTHOLE_REGISTRY_PROOF", "v=MCPv1; k=ed25519; p=AA=="),
        ("PORTHOLE_OPERATOR", "Example & Co"),
        ("PORTHOLE_CONTACT", "help@mcp.example"),
    ];
    // The binary prints its public URL instead of its listen address, so the test selects the port.
    let listen_address =
        std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
    let mut host =
        Host::start_gateway(kind, &[&settings[..], &[("PORTHOLE_LISTEN", &listen_address)]].concat()).await;
    if kind == HostKind::Binary {
        host.origin = format!("http://{listen_address}");
    }
    let owner = host.claim_owner_account().await;
    assert!(owner.cookie.starts_with("__Host-"));
    owner.get("/").await.assert_contains(200, "https://mcp.example/mcp/connector");
    owner
        .get("/privacy")
        .await
        .assert_contains(200, "run by Example &amp; Co")
        .assert_contains(200, "mailto:help@mcp.example");
    assert_eq!(owner.get("/.well-known/openai-apps-challenge").await.html, "a-proof");
    assert_eq!(owner.get("/.well-known/mcp-registry-auth").await.html, settings[2].1);
    HtmlResponse::from_request(owner.build_request(Method::GET, "/").header("host", "other.example"))
        .await
        .assert_contains(403, "PORTHOLE_PUBLIC_URL");
    host.stop().await;
}

/// Checks the logging guarantees of the privacy page at log level `trace`.
async fn startup_prints_claim_link_and_logs_omit_secrets() {
    let (home_directory, site) = (tempfile::tempdir().unwrap(), MockSite::start());
    let log_path = home_directory.path().join("log");
    let settings = [
        ("PORTHOLE_LOG", "trace"),
        ("PORTHOLE_SEARXNG_URL", &porthole_tests::fixtures::mock_site::get_unreachable_url()),
    ];
    let mut command = hosts::build_isolated_command(hosts::find_binary(), &home_directory, &settings);
    let mut server = Process::start(command.arg("serve").stderr(std::fs::File::create(&log_path).unwrap()));
    let connector_url = server.wait_for_output("is serving ").await;
    let owner = DashboardClient::from_join_link(
        &format!("http://{}", server.wait_for_output("  http://").await),
        "owner@example.com",
    )
    .await;
    server.wait_for_output("need a public https address").await;
    let key = owner.create_api_key().await;
    let client = McpClient::connect_with_token(&key, &connector_url, ProtocolGeneration::Legacy).await;
    client
        .read_page(&site.serve_page("/hushed-path", "<title>Hushed title</title>Hushed words"))
        .await
        .assert_contains_in_order(&["Hushed"]);
    client.call_tool("search", json!({ "query": "hushed query" })).await.assert_error("could not be reached");
    client
        .map_site(
            &(porthole_tests::fixtures::mock_site::get_unreachable_url() + "hushed"),
            json!({ "search": "hushed" }),
        )
        .await
        .assert_error("could not be reached");
    create_http_client().post(&connector_url).bearer_auth("hushed-token").send().await.unwrap();
    let log = std::fs::read_to_string(log_path).unwrap();
    assert!(log.contains("job ended") && log.contains("outbound request failed"), "{log}");
    assert!(
        ![&*key, PASSWORD, "ushed", TOKEN, &owner.cookie].iter().any(|secret| log.contains(secret)),
        "{log}"
    );
}

async fn failed_sign_ins_do_not_lock_out_other_accounts(kind: HostKind) {
    let host = Host::start_gateway(kind, &[]).await;
    let (owner, mut anonymous_client) =
        (host.claim_owner_account().await, DashboardClient::new_anonymous(&host.origin));
    for _ in 0..610 {
        anonymous_client.sign_in("nobody@example.com", PASSWORD).await;
    }
    anonymous_client
        .sign_in("other@example.com", PASSWORD)
        .await
        .assert_contains(400, "do not match an account");
    let signed_in = anonymous_client.sign_in("owner@example.com", PASSWORD).await;
    owner.invite_user("guest@example.com").await;
    // The session cookie must not be sent to an OAuth callback on another port of the same host.
    let cookies: Vec<_> = signed_in.assert_contains(303, "").headers.get_all("set-cookie").iter().collect();
    assert!(
        !cookies.is_empty() && cookies.iter().all(|cookie| !cookie.to_str().unwrap().contains("Path=/;"))
    );
    host.stop().await;
}

async fn claim_command_does_not_generate_master_key() {
    let home_directory = tempfile::tempdir().unwrap();
    let mut claim_command =
        hosts::build_isolated_command(hosts::find_binary(), &home_directory, &[("PORTHOLE_MASTER_KEY", "")]);
    let output = claim_command.arg("claim").output().await.unwrap();
    assert!(
        !output.status.success()
            && String::from_utf8_lossy(&output.stderr).contains("PORTHOLE_MASTER_KEY is not set")
    );
    assert!(!home_directory.path().join("data").exists());
}
