//! Creates an account or resets its credentials, through the owner's link, an invitation or open sign-up.

use axum::response::{IntoResponse, Response};
use http::StatusCode;
use maud::html;
use serde::Deserialize;

use super::{
    extractors::PageContext,
    layout::{
        PageError, PageLayout, PageResult, render_alert, render_hidden_input, render_new_password_field,
        render_page,
    },
    sign_in::{complete_sign_in, normalize_email, record_login_attempt, render_provider_button},
};
use crate::{
    auth::{TokenPurpose, password, random},
    context::{settings::server::SignUpPolicy, state::AppState},
    server::extract::FormFields,
    store::{
        AccountId,
        directory::accounts::{
            Account, CheckEnrollmentGrant, ClearLoginAttempts, EnrollAccount, EnrollmentGrant,
            EnrollmentOutcome, FindAccount,
        },
    },
};

const INVALID_LINK_MESSAGE: &str = "This link has been used, has expired, or was cut short. Ask the owner for a new one. \
    The owner makes their own with `porthole claim`.";

/// Parses `token` from a join link, which is either a signed token or an invitation code.
pub(super) fn parse_enrollment_grant(state: &AppState, token: &str) -> EnrollmentGrant {
    #[derive(Deserialize)]
    struct Claims {
        #[serde(rename = "pass")]
        grant: EnrollmentGrant,
    }
    let signed = state.settings.keyring.verify::<Claims>(TokenPurpose::EnrollmentLink, token, state.now_ms());
    signed.map_or_else(|| EnrollmentGrant::Invite(random::hash_secret(token)), |(claims, _)| claims.grant)
}

/// Returns the grant in the `pass` field if it is valid, with its account if that already exists.
async fn validate_enrollment_grant(
    state: &AppState,
    fields: &FormFields,
) -> Result<(EnrollmentGrant, Option<Account>), PageError> {
    let grant = match fields.get_trimmed("pass") {
        "" if state.settings.sign_up_policy == SignUpPolicy::Open => EnrollmentGrant::OpenSignUp,
        "" => {
            return Err(PageError::new(
                StatusCode::FORBIDDEN,
                "Sign-up is closed here. Ask the owner for an invitation.",
            ));
        }
        token => parse_enrollment_grant(state, token),
    };
    if !state.stores.run_on_directory(CheckEnrollmentGrant(grant.clone())).await? {
        return Err(PageError::new(StatusCode::FORBIDDEN, INVALID_LINK_MESSAGE));
    }
    let existing_account = match &grant {
        EnrollmentGrant::Link { account, .. } => {
            state.stores.run_on_directory(FindAccount::Id(account.clone())).await?
        }
        _ => None,
    };
    Ok((grant, existing_account))
}

/// The messages are shown to the user.
#[derive(Debug, thiserror::Error)]
pub(super) enum EnrollmentError {
    #[error("An email address is needed, such as name@example.com.")]
    InvalidEmail,
    #[error("{INVALID_LINK_MESSAGE}")]
    InvalidGrant,
    #[error("There is an account with this email already. Sign in to it as you did before.")]
    EmailConflict,
    #[error("That sign-in belongs to another account here.")]
    SubjectConflict,
}

pub(super) async fn enroll_account(
    state: &AppState,
    grant: EnrollmentGrant,
    email: String,
    password_hash: Option<String>,
    subject: Option<String>,
) -> Result<Result<AccountId, EnrollmentError>, PageError> {
    let is_valid_email = |(name, host): (&str, &str)| !name.is_empty() && !host.is_empty();
    if email.len() > 254
        || email.contains(|c: char| c.is_whitespace() || c.is_control())
        || !email.split_once('@').is_some_and(is_valid_email)
    {
        return Ok(Err(EnrollmentError::InvalidEmail));
    }
    let outcome = state
        .stores
        .run_on_directory(EnrollAccount {
            grant,
            new_id: random::generate_account_id(),
            email,
            password_hash,
            subject,
        })
        .await?;
    Ok(match outcome {
        EnrollmentOutcome::Enrolled(account) => Ok(account),
        EnrollmentOutcome::InvalidGrant => Err(EnrollmentError::InvalidGrant),
        EnrollmentOutcome::EmailConflict => Err(EnrollmentError::EmailConflict),
        EnrollmentOutcome::SubjectConflict => Err(EnrollmentError::SubjectConflict),
    })
}

fn render_join_form(
    state: &AppState,
    (grant, existing_account): &(EnrollmentGrant, Option<Account>),
    fields: &FormFields,
    error_message: Option<&str>,
) -> Response {
    let (title, description) = match (grant, existing_account) {
        (_, Some(_)) => (
            "Set a new password",
            "This signs other browsers out. Your apps and keys go on working until you revoke them.",
        ),
        (EnrollmentGrant::Link { .. }, None) => {
            ("Claim this server", "You will be its owner, and can invite others.")
        }
        _ => ("Make your account", "Your email is only your name here. Nothing is sent to it."),
    };
    let email = existing_account.as_ref().map_or(fields.get_trimmed("email"), |account| &account.email);
    let content = html! {
        .card {
            h1 { (title) }
            p.soft { (description) }
            (render_alert(error_message))
            form method="post" action="/join" {
                (render_hidden_input("pass", fields.get_trimmed("pass")))
                (render_hidden_input("next", fields.get_trimmed("next")))
                label { "Email" input type="email" name="email" value=(email) autocomplete="username" required readonly[existing_account.is_some()]; }
                (render_new_password_field("Password"))
                button.primary { "Continue" }
            }
        }
        (render_provider_button(state, fields.get_trimmed("pass"), fields.get_trimmed("next"), "Or continue with"))
        p.soft { "By going on, you accept the " a href="/terms" { "terms" } "." }
    };
    render_page(title, PageLayout::Narrow, &content)
}

pub(super) async fn show_join_form(PageContext { state, .. }: PageContext, fields: FormFields) -> PageResult {
    Ok(render_join_form(&state, &validate_enrollment_grant(&state, &fields).await?, &fields, None))
}

pub(super) async fn submit_join_form(
    PageContext { state, origin, .. }: PageContext,
    fields: FormFields,
) -> PageResult {
    let validated_grant = validate_enrollment_grant(&state, &fields).await?;
    let email = validated_grant
        .1
        .as_ref()
        .map_or_else(|| normalize_email(fields.get_trimmed("email")), |account| account.email.clone());
    // The rate limit key differs from the plain email, so that password guesses cannot block the reset link.
    let password_hash = match record_login_attempt(
        &state,
        &format!("joining {email}"),
        !matches!(validated_grant.0, EnrollmentGrant::OpenSignUp),
    )
    .await?
    {
        Err(limit_error) => Err(limit_error.format_message(&state)),
        Ok(()) => password::hash_password(fields.get("password").unwrap_or_default())
            .map_err(|error| error.to_string()),
    };
    let enrollment_result = match password_hash {
        Ok(password_hash) => {
            enroll_account(&state, validated_grant.0.clone(), email.clone(), Some(password_hash), None)
                .await?
                .map_err(|error| error.to_string())
        }
        Err(error_message) => Err(error_message),
    };
    match enrollment_result {
        Ok(account) => {
            state
                .stores
                .run_on_directory(ClearLoginAttempts { email_hash: random::hash_secret(&email) })
                .await?;
            complete_sign_in(&state, &origin, &account, true, fields.get_trimmed("next")).await
        }
        Err(error_message) => Ok((
            StatusCode::BAD_REQUEST,
            render_join_form(&state, &validated_grant, &fields, Some(&error_message)),
        )
            .into_response()),
    }
}
