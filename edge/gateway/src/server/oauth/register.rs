//! Dynamic client registration (RFC 7591).

use std::sync::Arc;

use axum::{body::Body, extract::State, response::Response};
use http::StatusCode;
use serde_json::{Value, json};

use super::response::{OAuthError, build_json_response};
use crate::{
    auth::random,
    context::state::AppState,
    server::extract::{MAX_FORM_BYTES, read_body},
    store::directory::oauth_clients::{SaveClient, StoredOAuthClient},
};

pub(super) const GRANT_TYPES: [&str; 2] = ["authorization_code", "refresh_token"];
pub(super) const AUTH_METHODS: [&str; 3] = ["none", "client_secret_basic", "client_secret_post"];

/// Unsupported grant types and scopes are ignored, not rejected. The response lists the registered values.
pub(super) async fn register_client(
    State(state): State<Arc<AppState>>,
    body: Body,
) -> Result<Response, OAuthError> {
    let metadata = read_body(&state, body, MAX_FORM_BYTES)
        .await
        .ok()
        .and_then(|body| serde_json::from_slice(&body).ok());
    let metadata = metadata
        .filter(Value::is_object)
        .ok_or(OAuthError("invalid_client_metadata", "Send a JSON object of at most 64 KiB."))?;
    let method = metadata["token_endpoint_auth_method"].as_str().unwrap_or("client_secret_basic");
    if !AUTH_METHODS.contains(&method) {
        return Err(OAuthError(
            "invalid_client_metadata",
            "token_endpoint_auth_method must be none, client_secret_basic or client_secret_post.",
        ));
    }
    let error_description = "redirect_uris must hold 1 to 10 URIs without a fragment: https, http on loopback, or an app's own scheme.";
    let client = StoredOAuthClient::from_metadata(random::generate_token(), &metadata)
        .ok_or(OAuthError("invalid_redirect_uri", error_description))?;
    let mut registration = json!({
        "client_id": client.id,
        "client_id_issued_at": state.now_ms() / 1000,
        "client_name": client.name,
        "redirect_uris": metadata["redirect_uris"],
        "grant_types": GRANT_TYPES,
        "response_types": ["code"],
        "token_endpoint_auth_method": method,
    });
    let secret = (method != "none").then(random::generate_token);
    if let Some(secret) = &secret {
        (registration["client_secret"], registration["client_secret_expires_at"]) = (json!(secret), json!(0));
    }
    state
        .stores
        .run_on_directory(SaveClient {
            client: StoredOAuthClient { secret_hash: secret.as_deref().map(random::hash_secret), ..client },
        })
        .await?;
    Ok(build_json_response(StatusCode::CREATED, &registration))
}
