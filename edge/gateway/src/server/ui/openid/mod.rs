//! Sign-in through the operator's OIDC provider. An account is matched by its `subject`, never by its email.

mod client;
#[cfg(test)]
mod format_tests;

use axum::response::IntoResponse;
use http::{HeaderMap, StatusCode};
use serde::{Deserialize, Serialize};

use self::client::{OpenIdClient, SignInAttempt};
use super::{
    account_settings, enroll,
    extractors::PageContext,
    layout::{PageError, PageResult},
    redirect::{redirect_to, sanitize_next_path},
    sign_in::{complete_sign_in, normalize_email},
};
use crate::{
    auth::TokenPurpose,
    context::{
        settings::server::SignUpPolicy,
        state::{AppState, Origin},
    },
    server::{extract::FormFields, session_cookie},
    store::{
        AccountId,
        directory::accounts::{EnrollmentGrant, FindAccount},
    },
};

pub(super) const CALLBACK_PATH: &str = "/oidc/callback";
const STATE_COOKIE_NAME: &str = "porthole_visit";
const STATE_COOKIE_TTL_SECONDS: i64 = 600;

/// Stored in a signed cookie, which binds the provider's response to the browser that started the sign-in.
#[derive(Serialize, Deserialize)]
struct SignInState {
    attempt: SignInAttempt,
    #[serde(rename = "pass")]
    enrollment_token: String,
    /// The account that this identity is being linked to, and the time at which its password was confirmed.
    #[serde(rename = "connects")]
    linked_account: Option<(AccountId, i64)>,
    #[serde(rename = "next")]
    next_path: String,
}

fn create_provider_error(reason: &str) -> PageError {
    PageError::new(StatusCode::BAD_GATEWAY, format!("The sign-in provider {reason}."))
}

async fn discover_provider<'a>(state: &'a AppState, origin: &Origin) -> Result<OpenIdClient<'a>, PageError> {
    let provider = state.settings.openid_provider.as_ref().ok_or_else(PageError::not_found)?;
    OpenIdClient::discover(&state.gateway.backends, provider, format!("{origin}{CALLBACK_PATH}"))
        .await
        .map_err(create_provider_error)
}

pub(super) async fn start_sign_in(
    PageContext { state, origin, account }: PageContext,
    fields: FormFields,
) -> PageResult {
    let (authorization_url, attempt) =
        discover_provider(&state, &origin).await?.begin_sign_in().map_err(create_provider_error)?;
    let (keyring, now) = (&state.settings.keyring, state.now_ms());
    let linked_account = account.filter(|_| fields.get("connect").is_some());
    if let Some(account) = &linked_account {
        account_settings::confirm_password(&state, account, &fields).await?;
    }
    let sign_in_state = SignInState {
        attempt,
        enrollment_token: fields.get_trimmed("pass").to_owned(),
        linked_account: linked_account.map(|account| (account, now)),
        next_path: sanitize_next_path(fields.get_trimmed("next")).to_owned(),
    };
    let signed_state =
        keyring.sign(TokenPurpose::OpenIdState, &sign_in_state, now + STATE_COOKIE_TTL_SECONDS * 1000);
    Ok((
        session_cookie::set_cookie(&origin, STATE_COOKIE_NAME, &signed_state, STATE_COOKIE_TTL_SECONDS),
        redirect_to(authorization_url.as_str()),
    )
        .into_response())
}

pub(super) async fn handle_callback(
    PageContext { state, origin, .. }: PageContext,
    headers: HeaderMap,
    fields: FormFields,
) -> PageResult {
    let sign_in_state =
        session_cookie::get_cookie(&origin, &headers, STATE_COOKIE_NAME).and_then(|signed_state| {
            state.settings.keyring.verify::<SignInState>(
                TokenPurpose::OpenIdState,
                &signed_state,
                state.now_ms(),
            )
        });
    let sign_in_state = sign_in_state
        .map(|(sign_in_state, _)| sign_in_state)
        .filter(|sign_in_state| fields.get("state") == Some(&sign_in_state.attempt.state));
    let sign_in_state = sign_in_state.ok_or_else(|| {
        PageError::bad_request("This sign-in took too long, or began in another browser. Start again.")
    })?;
    let code = fields
        .get("code")
        .ok_or_else(|| PageError::bad_request("The sign-in was cancelled, or the provider refused it."))?;
    let identity = discover_provider(&state, &origin)
        .await?
        .finish_sign_in(&sign_in_state.attempt, code)
        .await
        .map_err(create_provider_error)?;

    let existing_account =
        state.stores.run_on_directory(FindAccount::Subject(identity.subject.clone())).await?;
    let grant =
        sign_in_state.linked_account.map(|(account, issued_at)| EnrollmentGrant::Link { account, issued_at });
    let grant = grant.or_else(|| {
        (!sign_in_state.enrollment_token.is_empty())
            .then(|| enroll::parse_enrollment_grant(&state, &sign_in_state.enrollment_token))
    });
    let (account, is_new_login) = if let Some(account) =
        existing_account.filter(|_| !matches!(grant, Some(EnrollmentGrant::Link { .. })))
    {
        (account.id, false)
    } else {
        let message = "No account here uses that sign-in. Ask the owner for an invitation, or sign in with your password and connect it.";
        let grant = grant
            .or((state.settings.sign_up_policy != SignUpPolicy::Closed)
                .then_some(EnrollmentGrant::OpenSignUp));
        let grant = grant.ok_or_else(|| PageError::new(StatusCode::FORBIDDEN, message))?;
        (
            enroll::enroll_account(
                &state,
                grant,
                normalize_email(&identity.email),
                None,
                Some(identity.subject),
            )
            .await?
            .map_err(PageError::bad_request)?,
            true,
        )
    };
    let expired_cookie = session_cookie::set_cookie(&origin, STATE_COOKIE_NAME, "", 0);
    Ok((
        expired_cookie,
        complete_sign_in(&state, &origin, &account, is_new_login, &sign_in_state.next_path).await?,
    )
        .into_response())
}
