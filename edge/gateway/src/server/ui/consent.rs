//! OAuth consent page, where a user allows or denies a client.

use axum::{extract::RawQuery, response::IntoResponse};
use http::StatusCode;
use maud::html;
use url::Url;

use super::{
    extractors::PageContext,
    layout::{PageError, PageLayout, PageResult, render_hidden_input, render_page},
    redirect::redirect_to,
    sign_in,
};
use crate::{
    auth::Permission,
    context::paths::CONNECTOR_PATH,
    server::{
        extract,
        extract::FormFields,
        oauth::{
            authorize::{AuthorizationRequest, ErrorRedirect},
            is_local_redirect,
        },
    },
    store::directory::accounts::FindAccount,
};

/// Describes the target of `redirect`, the only client attribute that a client cannot forge.
pub(super) fn describe_redirect_target(redirect: &Url) -> String {
    match redirect.scheme() {
        "https" | "http" => redirect.host_str().unwrap_or_default().to_owned(),
        scheme => format!("the app that opens {scheme}: links"),
    }
}

pub(super) async fn show_consent(context: PageContext, request: FormFields) -> PageResult {
    handle_consent(context, &request, None).await
}

/// Validates the authorization request again: it stays in the query string, and the form holds only the decision.
pub(super) async fn submit_consent(
    context: PageContext,
    RawQuery(query): RawQuery,
    decision: FormFields,
) -> PageResult {
    handle_consent(context, &FormFields::parse(query.unwrap_or_default().as_bytes()), Some(decision)).await
}

async fn handle_consent(
    PageContext { state, origin, account }: PageContext,
    request: &FormFields,
    decision: Option<FormFields>,
) -> PageResult {
    let authorization =
        AuthorizationRequest::from_fields(&state, origin, request).await?.map_err(PageError::bad_request)?;
    let mut params = match authorization.parse_params(request) {
        Ok(params) => params,
        Err(ErrorRedirect(error_redirect_url)) if decision.is_some() => {
            return Ok(redirect_to(&error_redirect_url));
        }
        // Anyone can register a redirect URI, so redirecting to one requires a click.
        Err(ErrorRedirect(error_redirect_url)) => {
            let content = html! {
                .card {
                    h1 { "The app's request is not valid" }
                    p { a href=(error_redirect_url) { "Go back to " (describe_redirect_target(&authorization.redirect)) } ", which will be told why." }
                }
            };
            return Ok((StatusCode::BAD_REQUEST, render_page("Not valid", PageLayout::Narrow, &content))
                .into_response());
        }
    };
    let current_url = format!(
        "/oauth/authorize?{}",
        extract::encode_form(request.0.iter().map(|(name, value)| (&**name, &**value)))
    );
    let Some(account) = account else {
        return Ok(sign_in::render_sign_in_form(&state, &current_url, "", None));
    };
    match decision {
        Some(decision) if decision.get("decision") == Some("allow") => {
            if decision.get("act").is_none() {
                params.scope = Permission::Read;
            }
            return Ok(redirect_to(&authorization.approve(&state, &account, params).await?));
        }
        Some(_) => return Ok(redirect_to(&authorization.deny())),
        None => {}
    }
    let email = state
        .stores
        .run_on_directory(FindAccount::Id(account))
        .await?
        .map_or_default(|account| account.email);
    let AuthorizationRequest { client, redirect, .. } = &authorization;
    let content = html! {
        .card {
            h1 { "Let " bdi { (client.name) } " use Porthole?" }
            p.soft {
                @match authorization.get_publisher_host() {
                    Some(host) => { "That name comes from " (host) ". " }
                    None => "The app chose that name itself. "
                }
                "Your answer goes to " strong { (describe_redirect_target(redirect)) } "."
            }
            @if is_local_redirect(redirect) {
                p.notice { "That is a program on your own device, and any program there could claim to be it. Go on only if you have just started this." }
            }
            form method="post" action=(current_url) {
                p { "It will be able to:" }
                ul {
                    li { "Read web pages, search the web, list a site's addresses and run audits." }
                    li { "See your site tools, and call those that need no sign-in." }
                    li { "Use your account's allowance of calls to do so." }
                }
                @if params.scope == Permission::Act {
                    label.check { input type="checkbox" name="act" value="yes" checked[params.is_endpoint_known]; "Also act on sites for you: click, type, send forms, and call a page's own tools, which may buy or delete. "
                        "That includes using your saved sign-ins and browser profiles, and managing your site tools." }
                    @if !params.is_endpoint_known {
                        p.soft { "The app did not say which address it connects to. Leave this off if you gave it " code { (CONNECTOR_PATH) } ", which only reads." }
                    }
                } @else {
                    p { "It cannot click, type or send forms on sites." }
                }
                p.soft { "It cannot see your Porthole password, keys or other apps. You can disconnect it on the dashboard at any time." }
                .row {
                    button.primary name="decision" value="allow" { "Allow" }
                    button.large name="decision" value="deny" { "Deny" }
                }
            }
        }
        form.row method="post" action="/sign-out" { (render_hidden_input("next", &current_url)) p.soft { "Signed in as " (email) ". " button { "Switch account" } } }
    };
    Ok(render_page("Allow an app", PageLayout::Narrow, &content))
}
