//! The OAuth 2.1 server for all endpoints. The consent page is in `ui`.

pub(crate) mod authorize;
mod clients;
mod discovery;
mod register;
mod response;
mod token;

use std::sync::Arc;

use axum::{
    Router,
    routing::{get, post},
};

pub(crate) use self::{clients::is_local_redirect, discovery::build_challenge};
use crate::context::state::AppState;

pub(crate) fn router() -> Router<Arc<AppState>> {
    Router::new()
        .route("/.well-known/oauth-authorization-server", get(discovery::serve_server_metadata))
        .route("/.well-known/oauth-protected-resource", get(discovery::serve_resource_metadata))
        .route("/.well-known/oauth-protected-resource/{*endpoint}", get(discovery::serve_resource_metadata))
        .route("/oauth/register", post(register::register_client))
        .route("/oauth/token", post(token::issue_tokens))
        .route("/oauth/revoke", post(token::revoke_token))
}
