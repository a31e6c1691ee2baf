//! The web UI. Pages are rendered on the server, work without scripts, and escape all interpolated values.

mod account_forms;
mod account_node;
mod account_settings;
mod accounts;
mod consent;
mod dashboard;
mod enroll;
mod extractors;
mod landing;
mod layout;
mod legal;
mod openid;
mod redirect;
mod secrets;
mod sign_in;
mod site_tools;
mod try_tool;
mod usage;

use std::sync::Arc;

use axum::{
    Router,
    extract::State,
    routing::{get, post},
};
use http::StatusCode;

use self::layout::PageError;
use crate::context::{paths::APPS_PATH, state::AppState};

pub(crate) fn build_router() -> Router<Arc<AppState>> {
    let serve_verification_token = |text: Option<&String>| text.cloned().ok_or(StatusCode::NOT_FOUND);
    Router::new()
        .route("/", get(landing::show_landing_page))
        .route("/privacy", get(legal::show_privacy))
        .route("/terms", get(legal::show_terms))
        .route("/support", get(legal::show_support))
        .route("/assets/{name}", get(layout::serve_asset))
        .route("/sign-in", get(sign_in::show_sign_in_form).post(sign_in::submit_sign_in_form))
        .route("/sign-out", post(sign_in::sign_out))
        .route("/join", get(enroll::show_join_form).post(enroll::submit_join_form))
        .route("/oidc/start", post(openid::start_sign_in))
        .route(openid::CALLBACK_PATH, get(openid::handle_callback))
        .route("/oauth/authorize", get(consent::show_consent).post(consent::submit_consent))
        .route("/dashboard", get(dashboard::show_dashboard))
        .route("/dashboard/keys", post(dashboard::create_key))
        .route("/dashboard/keys/revoke", post(dashboard::revoke_key))
        .route("/dashboard/apps/revoke", post(dashboard::revoke_app))
        .route(APPS_PATH, get(site_tools::show_apps))
        .route("/dashboard/apps/tool", post(site_tools::change_tool))
        .route("/dashboard/apps/scope", post(site_tools::save_scope))
        .route("/dashboard/apps/scope/delete", post(site_tools::delete_scope))
        .route("/dashboard/try/{tool}", get(try_tool::show_tool_form).post(try_tool::run_tool))
        .route("/dashboard/node", post(account_node::attach_node))
        .route("/dashboard/node/detach", post(account_node::detach_node))
        .route("/dashboard/secrets", post(secrets::save_secret))
        .route("/dashboard/secrets/delete", post(secrets::delete_secret))
        .route(
            crate::context::secrets::SIGN_IN_LINK_PATH,
            get(secrets::show_login_request).post(secrets::submit_login_request),
        )
        .route("/dashboard/password", post(account_settings::change_password))
        .route("/dashboard/delete", post(account_settings::delete_signed_in_account))
        .route("/dashboard/people", get(accounts::show_accounts))
        .route("/dashboard/people/invite", post(accounts::create_invite))
        .route("/dashboard/people/uninvite", post(accounts::revoke_invite))
        .route("/dashboard/people/limits", post(accounts::set_limits))
        .route("/dashboard/people/reset", post(accounts::create_password_reset_link))
        .route("/dashboard/people/delete", post(accounts::delete_account))
        .route(
            "/.well-known/openai-apps-challenge",
            get(async move |State(state): State<Arc<AppState>>| {
                serve_verification_token(state.settings.openai_challenge.as_ref())
            }),
        )
        .route(
            "/.well-known/mcp-registry-auth",
            get(async move |State(state): State<Arc<AppState>>| {
                serve_verification_token(state.settings.registry_proof.as_ref())
            }),
        )
        .fallback(async || PageError::not_found())
}
