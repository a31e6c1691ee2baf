//! Tests discovery, request validation and scopes in the OAuth server.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use porthole_tests::harness::{
    dashboard_client::DashboardClient,
    hosts::{Host, HostKind},
    mcp_client::create_http_client,
    oauth_client::{OAuthClient, get_connector_status, get_query_parameter, get_string_field},
};
use serde_json::{Value, json};

use crate::TestContext;

crate::scenarios!(
    shared(IN_PROCESS_AND_BOTH_HOSTS): [unauthorized_response_links_to_discovery_metadata],
    own(IN_PROCESS): [
        authorization_error_redirects_only_to_registered_uri,
        invalid_tokens_are_rejected,
        grant_scope_does_not_exceed_consent,
        act_scope_is_opt_in_unless_resource_is_full_endpoint,
    ],
    own(IN_PROCESS_AND_BOTH_HOSTS): [
        authorization_code_is_single_use_and_bound_to_request,
        parallel_refreshes_all_return_valid_tokens,
    ],
);

async fn start_host_with_app(kind: HostKind) -> (Host, DashboardClient, OAuthClient) {
    let host = Host::start_gateway(kind, &[]).await;
    let (owner, app) = (host.claim_owner_account().await, OAuthClient::register(&host.origin).await);
    (host, owner, app)
}

async fn unauthorized_response_links_to_discovery_metadata(TestContext { host, .. }: TestContext<'_>) {
    let fetch_json =
        async |url: &str| create_http_client().get(url).send().await.unwrap().json::<Value>().await.unwrap();
    for origin in [host.origin.clone(), host.origin.replace("127.0.0.1", "localhost")] {
        for (path, expected_scope) in
            [("/mcp/connector", "read"), ("/mcp", "read act"), ("/mcp/", "read act")]
        {
            let response = create_http_client()
                .post(format!("{origin}{path}"))
                .bearer_auth("stale")
                .send()
                .await
                .unwrap();
            let metadata_url = format!("{origin}/.well-known/oauth-protected-resource{path}");
            let expected_challenge = format!(
                r#"Bearer error="invalid_token", resource_metadata="{metadata_url}", scope="{expected_scope}""#
            );
            assert_eq!(
                (response.status().as_u16(), response.headers()["www-authenticate"].to_str().unwrap()),
                (401, &*expected_challenge)
            );
            let resource = fetch_json(&metadata_url).await;
            assert_eq!(
                (&resource["resource"], &resource["authorization_servers"]),
                (&json!(format!("{origin}{path}")), &json!([origin]))
            );
        }
        assert_eq!(
            fetch_json(&format!("{origin}/.well-known/oauth-protected-resource")).await["resource"],
            origin
        );
        let server_metadata = fetch_json(&format!("{origin}/.well-known/oauth-authorization-server")).await;
        assert_eq!(
            (&server_metadata["issuer"], &server_metadata["token_endpoint_auth_methods_supported"][0]),
            (&json!(origin), &json!("none"))
        );
        assert_eq!(
            server_metadata["scopes_supported"],
            json!(["read", "act"]),
            "scopes_supported must list no OpenID scope, because ChatGPT would request it"
        );
    }
}

async fn authorization_error_redirects_only_to_registered_uri(kind: HostKind) {
    let (host, owner, app) = start_host_with_app(kind).await;
    for parameter_override in [
        ("client_id", "unknown"),
        ("redirect_uri", "https://evil.example/callback"),
        ("redirect_uri", "https://app.example/callback/"),
        ("redirect_uri", "https://app.example:8443/callback"),
        ("redirect_uri", "https://app.example/callback?more"),
    ] {
        let url = app.build_authorize_url(&[parameter_override]);
        owner.get(&url).await.assert_contains(400, "app");
        owner.post(&url, &[("decision", "allow")]).await.assert_contains(400, "app");
    }
    for (parameter_override, expected_error) in [
        (("response_type", "token"), "unsupported_response_type"),
        (("code_challenge", ""), "invalid_request"),
        (("code_challenge_method", "plain"), "invalid_request"),
        (("resource", "https://other.example/mcp"), "invalid_target"),
        (("scope", "read"), "access_denied"),
    ] {
        let page = owner.post(&app.build_authorize_url(&[parameter_override]), &[("decision", "deny")]).await;
        let redirect_parameters = ["error", "state", "iss", "code"]
            .map(|name| get_query_parameter(page.get_redirect_location(), name));
        assert_eq!(redirect_parameters, [expected_error, "a state & more", &host.origin, ""]);
    }
    owner
        .get(&app.build_authorize_url(&[("response_type", "x")]))
        .await
        .assert_contains(400, "Go back to app.example");
    DashboardClient::new_anonymous(&host.origin)
        .post(&app.build_authorize_url(&[]), &[("decision", "allow")])
        .await
        .assert_contains(200, "<h1>Sign in");
    host.stop().await;
}

async fn authorization_code_is_single_use_and_bound_to_request(kind: HostKind) {
    let (host, owner, app) = start_host_with_app(kind).await;
    let (code, other_app) =
        (app.request_authorization_code(&owner, &[]).await, OAuthClient::register(&host.origin).await);
    for (parameter_override, expected_error) in [
        (("code_verifier", "another-verifier-of-more-than-forty-three-characters"), "invalid_grant"),
        (("code_verifier", ""), "invalid_request"),
        (("redirect_uri", "https://app.example/other"), "invalid_grant"),
        (("client_id", &other_app.client_id), "invalid_grant"),
        (("client_id", "unknown"), "invalid_client"),
        (("code", "owner_guessed"), "invalid_grant"),
        (("code", "../x_y"), "invalid_grant"),
        (("resource", "https://other.example/mcp"), "invalid_target"),
        (("grant_type", "password"), "unsupported_grant_type"),
    ] {
        assert_eq!(
            app.redeem_code(&code, &[parameter_override]).await["error"],
            expected_error,
            "{parameter_override:?}"
        );
    }
    let tokens = app.redeem_code(&code, &[]).await;
    assert_eq!(app.get_connector_status(&tokens).await, 200);
    assert_eq!(app.redeem_code(&code, &[]).await["error"], "invalid_grant");
    assert_eq!(
        (app.get_connector_status(&tokens).await, &app.refresh_tokens(&tokens).await["error"]),
        (401, &json!("invalid_grant"))
    );
    host.stop().await;
}

async fn invalid_tokens_are_rejected(kind: HostKind) {
    let (host, owner, app) = start_host_with_app(kind).await;
    let guest = owner.invite_user("guest@example.com").await;
    let tokens = app.obtain_tokens(&guest).await;
    let [header, claims, signature] =
        get_string_field(&tokens, "access_token").split('.').collect::<Vec<_>>()[..]
    else {
        panic!("not a JWT")
    };
    let replace_in_jwt_part = |part: &str, from: &str, to: &str| {
        BASE64_URL_SAFE_NO_PAD.encode(
            String::from_utf8(BASE64_URL_SAFE_NO_PAD.decode(part).unwrap()).unwrap().replace(from, to),
        )
    };
    for invalid_token in [
        format!("{header}.{}.{signature}", replace_in_jwt_part(claims, guest.get_account_id(), "owner")),
        format!("{}.{claims}.", replace_in_jwt_part(header, "HS256", "none")),
        get_string_field(&tokens, "refresh_token").to_owned(),
        guest.cookie.split_once('=').unwrap().1.to_owned(),
        format!("pk_{}_guessed", guest.get_account_id()),
        "pk_0123456789abcdef_no-such-account".to_owned(),
    ] {
        assert_eq!(get_connector_status(&host.origin, &invalid_token).await, 401, "{invalid_token}");
    }
    assert_eq!(app.get_connector_status(&tokens).await, 200);
    let other_audience = host.origin.replace("127.0.0.1", "localhost");
    assert_eq!(get_connector_status(&other_audience, get_string_field(&tokens, "access_token")).await, 401);
    assert_eq!(
        app.refresh_tokens(&json!({ "refresh_token": tokens["access_token"] })).await["error"],
        "invalid_grant"
    );

    let other_app = OAuthClient::register(&host.origin).await;
    assert_eq!(other_app.refresh_tokens(&tokens).await["error"], "invalid_grant");
    for token_type in ["access_token", "refresh_token"] {
        let tokens = app.obtain_tokens(&guest).await;
        for (revoking_app, expected_status) in [(&other_app, 200), (&app, 401)] {
            assert_eq!(
                revoking_app
                    .post_form("/oauth/revoke", &[("token", get_string_field(&tokens, token_type))], &[])
                    .await,
                json!({})
            );
            assert_eq!(app.get_connector_status(&tokens).await, expected_status);
        }
        assert_eq!(app.refresh_tokens(&tokens).await["error"], "invalid_grant");
    }
    host.stop().await;
}

async fn parallel_refreshes_all_return_valid_tokens(kind: HostKind) {
    let (host, owner, app) = start_host_with_app(kind).await;
    let initial_tokens = app.obtain_tokens(&owner).await;
    let refresh_responses =
        futures::future::join_all((0..10).map(|_| app.refresh_tokens(&initial_tokens))).await;
    for tokens in refresh_responses.iter().chain([&initial_tokens]) {
        let next_tokens = app.refresh_tokens(tokens).await;
        assert_eq!(
            [app.get_connector_status(tokens).await, app.get_connector_status(&next_tokens).await],
            [200, 200]
        );
        assert_ne!(next_tokens["refresh_token"], tokens["refresh_token"]);
    }
    host.stop().await;
}

async fn grant_scope_does_not_exceed_consent(kind: HostKind) {
    let (host, owner, app) = start_host_with_app(kind).await;
    let (full_endpoint, uppercase_connector_url) =
        (format!("{}/mcp", host.origin), format!("{}/mcp/connector/", host.origin.to_uppercase()));
    for (parameter_overrides, expected_text, expected_scope) in [
        (
            &[("resource", &*uppercase_connector_url), ("scope", "read act offline_access")][..],
            "It cannot click",
            "read",
        ),
        (&[("resource", "")], "It cannot click", "read"),
        (&[("resource", &full_endpoint), ("scope", "openid read")], "It cannot click", "read"),
        (&[("resource", &full_endpoint)], "act on sites", "read act"),
        (&[("resource", &full_endpoint), ("scope", "offline_access")], "act on sites", "read act"),
    ] {
        owner.get(&app.build_authorize_url(parameter_overrides)).await.assert_contains(200, expected_text);
        let tokens = app
            .redeem_code(
                &app.request_authorization_code(&owner, parameter_overrides).await,
                &[("scope", "read act")],
            )
            .await;
        assert_eq!(tokens["scope"], expected_scope);
        for url in [&full_endpoint, &host.get_connector_url()] {
            let client = porthole_tests::harness::mcp_client::McpClient::connect_with_token(
                get_string_field(&tokens, "access_token"),
                url,
                porthole_tests::harness::mcp_client::ProtocolGeneration::Modern,
            )
            .await;
            assert_eq!(
                client.list_tool_names().await[0],
                "read_page",
                "the access token must be valid for every endpoint"
            );
        }
    }
    let read_only_consent =
        owner.post(&app.build_authorize_url(&[("resource", &full_endpoint)]), &[("decision", "allow")]).await;
    assert_eq!(
        app.redeem_code(&get_query_parameter(read_only_consent.get_redirect_location(), "code"), &[]).await["scope"],
        "read"
    );
    host.stop().await;
}

async fn act_scope_is_opt_in_unless_resource_is_full_endpoint(kind: HostKind) {
    let (host, owner, app) = start_host_with_app(kind).await;
    let full_endpoint = format!("{}/mcp", host.origin);
    for (resource, expected_checked) in [("", false), (&*host.origin, false), (&*full_endpoint, true)] {
        let consent =
            owner.get(&app.build_authorize_url(&[("resource", resource), ("scope", "read act")])).await;
        assert_eq!(
            consent.extract_between(r#"name="act""#, ">").contains("checked"),
            expected_checked,
            "{resource:?}"
        );
    }
    for (token_resource, expected_scope) in [(&*host.get_connector_url(), "read"), ("", "read act")] {
        let code = app.request_authorization_code(&owner, &[("resource", ""), ("scope", "read act")]).await;
        let tokens = app.redeem_code(&code, &[("resource", token_resource)]).await;
        assert_eq!(tokens["scope"], expected_scope);
        assert_eq!(app.refresh_tokens(&tokens).await["scope"], expected_scope);
    }
    for (parameter, expected_scope) in
        [(("resource", &*host.get_connector_url()), "read"), (("scope", "read"), "read act")]
    {
        let tokens = app
            .redeem_code(
                &app.request_authorization_code(&owner, &[("resource", ""), ("scope", "read act")]).await,
                &[],
            )
            .await;
        let form = [
            ("grant_type", "refresh_token"),
            ("refresh_token", get_string_field(&tokens, "refresh_token")),
            parameter,
        ];
        let narrowed_tokens = app.post_form("/oauth/token", &form, &[]).await;
        assert_eq!(narrowed_tokens["scope"], "read");
        assert_eq!(app.refresh_tokens(&narrowed_tokens).await["scope"], expected_scope, "{parameter:?}");
    }
    host.stop().await;
}
