//! Tests OAuth client registration and metadata documents with the requests that real clients send.

use porthole_tests::{
    fixtures::{
        forbidden::ForbiddenListener,
        mock_site::{MockResponse, MockSite},
    },
    harness::{
        dashboard_client::DashboardClient,
        hosts::{Host, HostKind},
        mcp_client::create_http_client,
        oauth_client::{OAuthClient, get_query_parameter, get_string_field, post_registration},
    },
};
use serde_json::{Value, json};

crate::scenarios!(
    own(IN_PROCESS): [
        registration_accepts_real_client_metadata,
        confidential_client_must_send_secret,
        known_clients_sign_in_when_metadata_is_unreachable,
    ],
    own(IN_PROCESS_AND_BOTH_HOSTS): [metadata_documents_are_validated_and_cached],
);

async fn assert_sign_in_succeeds(app: &OAuthClient, dashboard_client: &DashboardClient) {
    let consent = dashboard_client.get(&app.build_authorize_url(&[])).await;
    let policy =
        consent.assert_contains(200, "use Porthole?").headers["content-security-policy"].to_str().unwrap();
    assert!(policy.contains("frame-ancestors 'none'") && !policy.contains("form-action"));
    assert_eq!(consent.html.contains("your own device"), !app.redirect_uri.starts_with("https"));
    let consent_response =
        dashboard_client.post(&app.build_authorize_url(&[]), &[("decision", "allow")]).await;
    assert!(
        consent_response.get_redirect_location().starts_with(&format!("{}?code=", app.redirect_uri)),
        "{}",
        consent_response.get_redirect_location()
    );
    assert_eq!(get_query_parameter(consent_response.get_redirect_location(), "iss"), app.origin);
    let tokens =
        app.redeem_code(&get_query_parameter(consent_response.get_redirect_location(), "code"), &[]).await;
    assert!(
        tokens["expires_in"].as_u64() > Some(600),
        "expires_in must exceed 600 s, because Claude refreshes 300 s before expiry"
    );
    assert_eq!(app.get_connector_status(&app.refresh_tokens(&tokens).await).await, 200);
}

async fn registration_accepts_real_client_metadata(kind: HostKind) {
    let host = Host::start_gateway(kind, &[]).await;
    let (owner, origin) = (host.claim_owner_account().await, &host.origin);
    let cursor_redirect_uris = [
        "cursor://anysphere.cursor-mcp/oauth/callback",
        "https://www.cursor.com/agents/mcp/oauth/callback",
        "http://localhost:8787/callback",
    ];
    let ephemeral_port_uris = ["http://127.0.0.1:50123/", "http://[::1]:50123/cb"];
    for (registered_uris, requested_uris) in [
        (&cursor_redirect_uris[..], &cursor_redirect_uris[..]),
        (&cursor_redirect_uris[..1], &cursor_redirect_uris[..1]),
        (&["http://127.0.0.1:33418/", "http://[::1]/cb"], &ephemeral_port_uris),
    ] {
        let metadata = json!({
            "redirect_uris": registered_uris, "token_endpoint_auth_method": "none", "scope": "openid offline_access", "novelty": 1,
            "grant_types": ["authorization_code", "refresh_token", "urn:ietf:params:oauth:grant-type:device_code"],
        });
        let (status, client) = post_registration(origin, &metadata).await;
        assert_eq!((status, &client["grant_types"]), (201, &json!(["authorization_code", "refresh_token"])));
        for redirect_uri in requested_uris {
            assert_sign_in_succeeds(
                &OAuthClient::new(origin, get_string_field(&client, "client_id"), redirect_uri),
                &owner,
            )
            .await;
        }
    }
    for unsafe_uri in [
        "http://app.example/cb",
        "javascript:alert(1)",
        "data:text/html,a",
        "https://a.example/#b",
        "/cb",
        "https://a.example/ b",
    ] {
        let (status, response) =
            post_registration(origin, &json!({ "redirect_uris": ["https://a.example/", unsafe_uri] })).await;
        assert_eq!(
            (status, get_string_field(&response, "error")),
            (400, "invalid_redirect_uri"),
            "{unsafe_uri}"
        );
    }
    assert_eq!(post_registration(origin, &json!([])).await.1["error"], "invalid_client_metadata");
    host.stop().await;
}

async fn confidential_client_must_send_secret(kind: HostKind) {
    let host = Host::start_gateway(kind, &[]).await;
    let (_, client) =
        post_registration(&host.origin, &json!({ "redirect_uris": ["https://a.example/cb"] })).await;
    assert_eq!(client["token_endpoint_auth_method"], "client_secret_basic");
    let (app, secret) = (
        OAuthClient::new(&host.origin, get_string_field(&client, "client_id"), "https://a.example/cb"),
        get_string_field(&client, "client_secret"),
    );
    let code =
        app.request_authorization_code(&host.claim_owner_account().await, &[("redirect_uri", "")]).await;
    for invalid_secret in ["", "wrong"] {
        assert_eq!(
            app.redeem_code(&code, &[("client_secret", invalid_secret)]).await["error"],
            "invalid_client"
        );
    }
    let tokens = app.redeem_code(&code, &[("client_secret", secret), ("redirect_uri", "")]).await;
    let refresh_request = create_http_client()
        .post(format!("{}/oauth/token", host.origin))
        .basic_auth(&app.client_id, Some(secret));
    let refresh_response = refresh_request
        .form(&[
            ("grant_type", "refresh_token"),
            ("refresh_token", get_string_field(&tokens, "refresh_token")),
        ])
        .send()
        .await;
    assert_eq!(app.get_connector_status(&refresh_response.unwrap().json().await.unwrap()).await, 200);
    host.stop().await;
}

async fn metadata_documents_are_validated_and_cached(kind: HostKind) {
    let (host, site, forbidden_server) = (
        Host::start_gateway(kind, &[("PORTHOLE_SHARE_HOSTS", "true")]).await,
        MockSite::start(),
        ForbiddenListener::start(),
    );
    let (owner, redirect_uri) = (host.claim_owner_account().await, "https://chat.example/redirect");
    let build_metadata_response = |path: &str, overrides: Value| {
        let mut document = json!({
            "client_id": site.build_url(path), "client_name": "Chat", "redirect_uris": [redirect_uri],
            "token_endpoint_auth_method": "private_key_jwt", "token_endpoint_auth_methods_supported": ["none", "private_key_jwt"],
        });
        document.as_object_mut().unwrap().extend(overrides.as_object().unwrap().clone());
        MockResponse::from_json(&document)
    };
    let build_app = |id: String| OAuthClient::new(&host.origin, &id, redirect_uri);
    assert_sign_in_succeeds(
        &build_app(site.serve_response(
            "/cached",
            build_metadata_response("/cached", json!({})).header("cache-control", "max-age=600"),
        )),
        &owner,
    )
    .await;
    assert_eq!(site.get_request_count("/cached"), 1);

    let uncached_app = build_app(site.serve_response(
        "/fresh",
        build_metadata_response("/fresh", json!({})).header("cache-control", "no-store"),
    ));
    assert_sign_in_succeeds(&uncached_app, &owner).await;
    site.serve_response("/fresh", MockResponse::from_html("Not for data centres").status(403));
    assert_sign_in_succeeds(&uncached_app, &owner).await;
    assert_eq!(
        site.get_request_count("/fresh"),
        4,
        "a no-store document must be fetched on every request, with the last valid copy as the fallback"
    );

    site.serve_response("/target", build_metadata_response("/bad", json!({})));
    for invalid_response in [
        build_metadata_response("/another", json!({})),
        build_metadata_response(
            "/bad",
            json!({ "token_endpoint_auth_methods_supported": ["private_key_jwt"] }),
        ),
        build_metadata_response("/bad", json!({ "padding": "x".repeat(20_000) })),
        MockResponse::redirect_to("/target"),
        MockResponse::from_html("Not JSON"),
    ] {
        owner
            .get(&build_app(site.serve_response("/bad", invalid_response)).build_authorize_url(&[]))
            .await
            .assert_contains(400, "does not know the app");
    }
    owner
        .get(&build_app(forbidden_server.get_url() + "client.json").build_authorize_url(&[]))
        .await
        .assert_contains(400, "does not know the app");
    assert!(!forbidden_server.has_received_traffic());
    host.stop().await;
}

/// `PORTHOLE_PUBLIC_WEB` is false, so the network policy rejects these client ID URLs before any DNS lookup.
async fn known_clients_sign_in_when_metadata_is_unreachable(kind: HostKind) {
    let (host, site) = (Host::start_gateway(kind, &[]).await, MockSite::start());
    let owner = host.claim_owner_account().await;
    for (id, redirect_uri) in [
        ("https://claude.ai/oauth/mcp-oauth-client-metadata", "https://claude.ai/api/mcp/auth_callback"),
        ("https://claude.ai/oauth/claude-code-client-metadata", "http://localhost:51234/callback"),
        ("https://chatgpt.com/oauth/client.json", "https://chatgpt.com/connector_platform_oauth_redirect"),
        ("https://chatgpt.com/oauth/codex/client.json", "http://127.0.0.1:1455/callback"),
        ("https://vscode.dev/oauth/client-metadata.json", "https://vscode.dev/redirect"),
    ] {
        assert_sign_in_succeeds(&OAuthClient::new(&host.origin, id, redirect_uri), &owner).await;
    }
    // An unauthenticated client ID must not make the gateway fetch from the owner's allowed hosts.
    owner
        .get(
            &OAuthClient::new(&host.origin, &site.build_url("/private"), "https://a.example/")
                .build_authorize_url(&[]),
        )
        .await
        .assert_contains(400, "does not know");
    assert_eq!(site.get_request_count("/private"), 0);
    host.stop().await;
}
