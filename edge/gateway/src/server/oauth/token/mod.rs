//! The token and revocation endpoints.

#[cfg(test)]
mod format_tests;

use std::sync::Arc;

use axum::{Extension, extract::State, response::Response};
use base64::{Engine, prelude::BASE64_STANDARD};
use http::{HeaderMap, StatusCode, header};
use percent_encoding::percent_decode_str;
use porthole_wire::parse_authorization;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{
    clients,
    discovery::is_limited_to_read,
    response::{OAuthError, build_json_response},
};
use crate::{
    auth::{Permission, TokenPurpose, random},
    context::state::{AppState, Origin},
    server::{bearer::AccessClaims, extract::FormFields},
    store::{
        AccountId, MINUTE_MS,
        account::grants::{
            DeleteGrant, GRANT_IDLE_TIMEOUT_MS, GrantState, NarrowGrant, RedeemCode, RotateRefreshToken,
        },
        directory::oauth_clients::FindClient,
    },
};

/// Claude refreshes five minutes before expiry, so a much shorter TTL would cause constant refreshes.
const ACCESS_TOKEN_TTL_MS: i64 = 30 * MINUTE_MS;
/// The only error code that makes a client sign in again.
const INVALID_GRANT: OAuthError =
    OAuthError("invalid_grant", "The code or token is invalid, already used, expired or revoked.");

/// The store keeps only `generation`, so a backup contains no token.
#[derive(Serialize, Deserialize)]
struct RefreshClaims {
    sub: AccountId,
    client_id: String,
    grant: String,
    #[serde(default)]
    generation: u32,
}

/// Verifies the client's secret, if it has one, and returns its id.
async fn authenticate_client(
    state: &AppState,
    headers: &HeaderMap,
    fields: &FormFields,
) -> Result<String, OAuthError> {
    let basic = headers.get(header::AUTHORIZATION).and_then(|value| {
        let pair =
            String::from_utf8(BASE64_STANDARD.decode(parse_authorization("basic", value.as_bytes())?).ok()?)
                .ok()?;
        let (id, secret) = pair.rsplit_once(':')?;
        Some([id, secret].map(|part| percent_decode_str(part).decode_utf8_lossy().into_owned()))
    });
    let [id, secret] = basic.unwrap_or(
        ["client_id", "client_secret"].map(|name| fields.get(name).unwrap_or_default().to_owned()),
    );
    // A metadata document client has no secret and its grant is bound to its id, so a refresh does not need to fetch
    // the document.
    if clients::parse_document_url(&id).is_some() {
        return Ok(id);
    }
    let client = state.stores.run_on_directory(FindClient { id }).await?;
    let client = client.filter(|client| {
        client.secret_hash.as_ref().is_none_or(|hash| *hash == random::hash_secret(&secret))
    });
    Ok(client.ok_or(OAuthError("invalid_client", "The client is unknown, or its secret is wrong."))?.id)
}

pub(super) async fn issue_tokens(
    State(state): State<Arc<AppState>>,
    Extension(origin): Extension<Origin>,
    headers: HeaderMap,
    fields: FormFields,
) -> Result<Response, OAuthError> {
    let require_field = |name| {
        fields.get(name).ok_or(OAuthError("invalid_request", "A required field of the form is missing."))
    };
    let grant_type = require_field("grant_type")?;
    let client_id = authenticate_client(&state, &headers, &fields).await?;
    let is_resource_read_only = is_limited_to_read(&origin, &fields)?;
    let (account, grant_state) = match grant_type {
        "authorization_code" => {
            let (code, challenge) =
                (require_field("code")?, random::hash_secret(require_field("code_verifier")?));
            let account = random::parse_account_id(code).ok_or(INVALID_GRANT)?;
            let redirect_uri = fields.get("redirect_uri").map(str::to_owned);
            let redeem = RedeemCode {
                code_hash: random::hash_secret(code),
                client_id: client_id.clone(),
                redirect_uri,
                challenge,
            };
            let grant_state = state.stores.run_on_account(&account, redeem).await?;
            (account, grant_state)
        }
        "refresh_token" => {
            let verified = state.settings.keyring.verify::<RefreshClaims>(
                TokenPurpose::Refresh,
                require_field("refresh_token")?,
                state.now_ms(),
            );
            let (claims, _) =
                verified.filter(|(claims, _)| claims.client_id == client_id).ok_or(INVALID_GRANT)?;
            let grant_state = state
                .stores
                .run_on_account(
                    &claims.sub,
                    RotateRefreshToken { grant_id: claims.grant, generation: claims.generation },
                )
                .await?;
            (claims.sub, grant_state)
        }
        _ => {
            return Err(OAuthError(
                "unsupported_grant_type",
                "grant_type must be authorization_code or refresh_token.",
            ));
        }
    };
    let Some(GrantState { grant_id: grant, scope, generation }) = grant_state else {
        // A replayed code or token may have just revoked the grant.
        state.invalidate_account(&account);
        return Err(INVALID_GRANT);
    };
    let read_scope = Permission::Read.to_string();
    if is_resource_read_only && scope != read_scope {
        state.stores.run_on_account(&account, NarrowGrant { id: grant.clone() }).await?;
    }
    // `scope` narrows only this access token (RFC 6749, section 6). Scopes beyond the grant are ignored.
    let is_read_only =
        is_resource_read_only || fields.get("scope").and_then(Permission::parse) == Some(Permission::Read);
    let scope = if is_read_only { read_scope } else { scope };
    let refresh = RefreshClaims {
        sub: account.clone(),
        client_id: client_id.clone(),
        grant: grant.clone(),
        generation,
    };
    let access = AccessClaims {
        iss: origin.to_string(),
        aud: origin.to_audience(),
        sub: account,
        client_id,
        scope,
        grant,
        jti: random::generate_id(),
    };
    let (keyring, now) = (&state.settings.keyring, state.now_ms());
    let tokens = json!({
        "access_token": keyring.sign(TokenPurpose::Access, &access, now + ACCESS_TOKEN_TTL_MS),
        "token_type": "Bearer",
        "expires_in": ACCESS_TOKEN_TTL_MS / 1000,
        "refresh_token": keyring.sign(TokenPurpose::Refresh, &refresh, now + GRANT_IDLE_TIMEOUT_MS),
        "scope": access.scope,
    });
    Ok(build_json_response(StatusCode::OK, &tokens))
}

/// An access or refresh token revokes the whole grant. An invalid token, or another client's, is not an error (RFC
/// 7009).
pub(super) async fn revoke_token(
    State(state): State<Arc<AppState>>,
    headers: HeaderMap,
    fields: FormFields,
) -> Result<Response, OAuthError> {
    let client_id = authenticate_client(&state, &headers, &fields).await?;
    let token = fields.get("token").ok_or(OAuthError("invalid_request", "token is missing."))?;
    let verify = |purpose| state.settings.keyring.verify::<RefreshClaims>(purpose, token, state.now_ms());
    if let Some((claims, _)) = [TokenPurpose::Refresh, TokenPurpose::Access]
        .into_iter()
        .find_map(verify)
        .filter(|(claims, _)| claims.client_id == client_id)
    {
        state.stores.run_on_account(&claims.sub, DeleteGrant { id: claims.grant }).await?;
        state.invalidate_account(&claims.sub);
    }
    Ok(build_json_response(StatusCode::OK, &json!({})))
}
