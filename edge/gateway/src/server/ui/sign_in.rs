//! Password sign-in and sign-out.

use axum::response::{IntoResponse, Response};
use http::{HeaderMap, StatusCode};
use maud::{Markup, html};

use super::{
    extractors::PageContext,
    layout::{PageError, PageLayout, PageResult, render_alert, render_hidden_input, render_page},
    redirect::{redirect_to, sanitize_next_path},
};
use crate::{
    auth::{password, random},
    context::{
        settings::server::SignUpPolicy,
        state::{AppState, Origin},
    },
    server::{extract, extract::FormFields, session_cookie},
    store::{
        AccountId, MINUTE_MS,
        directory::accounts::{AttemptLimitExceeded, ClearLoginAttempts, FindAccount, RecordLoginAttempt},
    },
};

const ACCOUNT_DISABLED_MESSAGE: &str = "This account is disabled. The support page says whom to ask.";

/// Returns the canonical form in which an email is stored.
pub(super) fn normalize_email(email: &str) -> String {
    email.to_lowercase()
}

/// Counts a password attempt for `email`. The inner error means that a rate limit is exceeded.
pub(super) async fn record_login_attempt(
    state: &AppState,
    email: &str,
    skips_global_limit: bool,
) -> Result<Result<(), AttemptLimitExceeded>, PageError> {
    let attempt = RecordLoginAttempt { email_hash: random::hash_secret(email), skips_global_limit };
    Ok(state.stores.run_on_directory(attempt).await?.map_or(Ok(()), Err))
}

impl AttemptLimitExceeded {
    pub(super) fn format_message(&self, state: &AppState) -> String {
        format!(
            "There have been too many attempts. Try again in {} min.",
            (self.resets_at - state.now_ms()) / MINUTE_MS + 1
        )
    }
}

pub(super) async fn complete_sign_in(
    state: &AppState,
    origin: &Origin,
    account: &AccountId,
    revokes_other_sessions: bool,
    next: &str,
) -> PageResult {
    let cookie = session_cookie::start_session(state, origin, account, revokes_other_sessions).await?;
    match cookie {
        Some(cookie) => Ok((cookie, redirect_to(sanitize_next_path(next))).into_response()),
        // The new credential is already stored, so an error page would be wrong.
        None if revokes_other_sessions => {
            let content = html! {
                .card { h1 { "Your new sign-in is saved" } p { "All browsers are signed out. " (ACCOUNT_DISABLED_MESSAGE) } }
            };
            Ok(render_page("Sign-in saved", PageLayout::Narrow, &content))
        }
        None => Err(PageError::new(StatusCode::FORBIDDEN, ACCOUNT_DISABLED_MESSAGE)),
    }
}

pub(super) fn render_sign_in_form(
    state: &AppState,
    next: &str,
    email: &str,
    error_message: Option<&str>,
) -> Response {
    let content = html! {
        .card {
            h1 { "Sign in" }
            (render_alert(error_message))
            form method="post" action="/sign-in" {
                (render_hidden_input("next", next))
                label { "Email" input type="email" name="email" value=(email) autocomplete="username" required autofocus; }
                label { "Password" input type="password" name="password" autocomplete="current-password" required; }
                button.primary { "Sign in" }
            }
        }
        (render_provider_button(state, "", next, "Or sign in with"))
        p.soft {
            @if state.settings.sign_up_policy == SignUpPolicy::Open {
                "New here? " a href={ "/join?" (extract::encode_form([("next", next)])) } { "Make an account" } "."
            } @else {
                "No account, or lost your password? " a href="/support" { "Ask the owner" } " for a link."
            }
        }
    };
    render_page("Sign in", PageLayout::Narrow, &content)
}

pub(super) async fn show_sign_in_form(context: PageContext, fields: FormFields) -> Response {
    let next = fields.get_trimmed("next");
    if context.account.is_some() {
        redirect_to(sanitize_next_path(next))
    } else {
        render_sign_in_form(&context.state, next, "", None)
    }
}

pub(super) async fn submit_sign_in_form(
    PageContext { state, origin, .. }: PageContext,
    fields: FormFields,
) -> PageResult {
    let (next, email) = (fields.get_trimmed("next"), normalize_email(fields.get_trimmed("email")));
    let render_error = |status: StatusCode, error_message: &str| {
        Ok((status, render_sign_in_form(&state, next, &email, Some(error_message))).into_response())
    };

    let account = state.stores.run_on_directory(FindAccount::Email(email.clone())).await?;
    let password_hash = account.as_ref().and_then(|account| account.password_hash.as_deref());
    let is_password_valid = match record_login_attempt(&state, &email, account.is_some()).await? {
        Ok(()) => password::verify_password(fields.get("password").unwrap_or_default(), password_hash),
        // Responds as for a wrong password, to avoid revealing which emails have an account.
        Err(AttemptLimitExceeded { is_global_limit: true, .. }) => false,
        Err(limit_error) => {
            return render_error(StatusCode::TOO_MANY_REQUESTS, &limit_error.format_message(&state));
        }
    };
    let Some(account) = account.filter(|_| is_password_valid) else {
        return render_error(StatusCode::BAD_REQUEST, "That email and password do not match an account.");
    };
    state.stores.run_on_directory(ClearLoginAttempts { email_hash: random::hash_secret(&email) }).await?;
    complete_sign_in(&state, &origin, &account.id, false, next).await
}

pub(super) async fn sign_out(
    PageContext { state, origin, .. }: PageContext,
    headers: HeaderMap,
    fields: FormFields,
) -> PageResult {
    Ok((
        session_cookie::end_session(&state, &origin, &headers).await?,
        redirect_to(fields.get("next").map_or("/", sanitize_next_path)),
    )
        .into_response())
}

/// Renders nothing if no provider is configured.
pub(super) fn render_provider_button(
    state: &AppState,
    enrollment_token: &str,
    next_path: &str,
    label: &str,
) -> Markup {
    html! {
        @if let Some(provider) = &state.settings.openid_provider {
            form.card method="post" action="/oidc/start" {
                (render_hidden_input("pass", enrollment_token))
                (render_hidden_input("next", next_path))
                button.large { (label) " " (provider.issuer.host_str().unwrap_or_default()) }
            }
        }
    }
}
