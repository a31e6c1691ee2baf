//! Account settings: changing credentials and deleting the account.

use http::StatusCode;
use maud::html;

use super::{
    dashboard, enroll,
    extractors::SignedInContext,
    layout::{PageError, PageResult},
    redirect::redirect_to,
    sign_in::{normalize_email, record_login_attempt},
};
use crate::{
    auth::password,
    context::{caller::Caller, state::AppState},
    runtimes::RuntimeManager,
    server::{extract::FormFields, session_cookie},
    store::{
        AccountId,
        account::overrides::EraseAccountData,
        directory::accounts::{Account, DeleteAccount, EnrollmentGrant, FindAccount},
    },
};

pub(super) async fn find_account(state: &AppState, account: &AccountId) -> Result<Account, PageError> {
    state
        .stores
        .run_on_directory(FindAccount::Id(account.clone()))
        .await?
        .ok_or_else(|| PageError::new(StatusCode::NOT_FOUND, "There is no such account."))
}

/// Verifies the `current` password field, because a session alone must not change the account's credentials.
pub(super) async fn confirm_password(
    state: &AppState,
    account: &AccountId,
    fields: &FormFields,
) -> Result<Account, PageError> {
    let account_record = find_account(state, account).await?;
    if let Err(limit_error) = record_login_attempt(state, &account_record.email, true).await? {
        return Err(PageError::new(StatusCode::TOO_MANY_REQUESTS, limit_error.format_message(state)));
    }
    if !password::verify_password(
        fields.get("current").unwrap_or_default(),
        account_record.password_hash.as_deref(),
    ) {
        return Err(PageError::bad_request("That is not your current password."));
    }
    Ok(account_record)
}

pub(super) async fn change_password(context: SignedInContext, fields: FormFields) -> PageResult {
    let SignedInContext { state, origin, account, .. } = &context;
    let account_record = confirm_password(state, account, &fields).await?;
    let password_hash = password::hash_password(fields.get("password").unwrap_or_default())
        .map_err(PageError::bad_request)?;
    let grant = EnrollmentGrant::Link { account: account.clone(), issued_at: state.now_ms() + 1 };
    enroll::enroll_account(state, grant, account_record.email, Some(password_hash), None)
        .await?
        .map_err(PageError::bad_request)?;
    let cookie = session_cookie::start_session(state, origin, account, true).await?;
    let notice = html! { p.notice.good role="status" { "Your password is changed, and other browsers are signed out. Your apps and keys still work." } };
    Ok(axum::response::IntoResponse::into_response((
        cookie,
        dashboard::render_dashboard(&context, &notice).await?,
    )))
}

pub(super) async fn delete_signed_in_account(context: SignedInContext, fields: FormFields) -> PageResult {
    confirm_and_delete_account(&context.create_caller(&context.account), &fields).await?;
    Ok(redirect_to("/"))
}

pub(super) async fn confirm_and_delete_account(
    caller: &Caller,
    fields: &FormFields,
) -> Result<(), PageError> {
    let Caller { state, account, .. } = caller;
    if account.is_owner()
        || find_account(state, account).await?.email != normalize_email(fields.get_trimmed("email"))
    {
        return Err(PageError::bad_request(
            "Nothing was deleted. The email must be the account's, and the owner's account must stay.",
        ));
    }
    // Credentials are erased before the directory entry. If a step fails, the account is still listed and deletion can
    // be retried.
    RuntimeManager::from_caller(caller).erase_all().await?;
    caller.run_command(EraseAccountData {}).await?;
    state.invalidate_account(account);
    Ok(state.stores.run_on_directory(DeleteAccount { account: account.clone() }).await?)
}
