//! The owner's page for managing accounts, their limits and invitations.

use futures::future::try_join_all;
use maud::{Markup, html};
use porthole_wire::collapse_whitespace;

use super::{
    account_forms::render_deletion_form,
    account_settings,
    extractors::{OwnerContext, SignedInContext},
    layout::{
        PageError, PageLayout, PageResult, render_action_button, render_hidden_input, render_one_time_secret,
        render_page,
    },
    redirect::redirect_to,
    usage,
};
use crate::{
    auth::random,
    context::{
        settings::server::{MAX_ACCOUNT_CALLS, MAX_ACCOUNT_CONCURRENCY, MAX_ACCOUNT_RUN_SECONDS},
        state::AppState,
    },
    platform::time::format_date,
    runtimes::RuntimeManager,
    server::{extract, extract::FormFields},
    store::{
        AccountId,
        account::{
            overrides::{AccountOverrides, OverrideColumn, UpdateOverrides},
            summary::{AccountSummary, GetAccountSummary},
        },
        directory::accounts::{
            ACCOUNTS_PER_PAGE, AddInvite, DeleteInvite, INVITE_TTL_DAYS, ListAccountsAndInvites,
        },
    },
};

const PEOPLE_PATH: &str = "/dashboard/people";

pub(super) async fn show_accounts(OwnerContext(owner): OwnerContext, fields: FormFields) -> PageResult {
    render_accounts_page(&owner, fields.get_trimmed("after"), &html! {}).await
}

async fn render_accounts_page(
    SignedInContext { state, account, .. }: &SignedInContext,
    after_email: &str,
    notice: &Markup,
) -> PageResult {
    let mut listing =
        state.stores.run_on_directory(ListAccountsAndInvites { after_email: after_email.to_owned() }).await?;
    let has_more = listing.accounts.len() > ACCOUNTS_PER_PAGE as usize;
    listing.accounts.truncate(ACCOUNTS_PER_PAGE as usize);
    let summaries = try_join_all(
        listing.accounts.iter().map(|(id, _)| state.stores.run_on_account(id, GetAccountSummary {})),
    )
    .await?;
    let default_limits = state.settings.limits;
    let content = html! {
        h1 { "People" }
        (notice)
        section.card {
            h2 { "Invitations" }
            @if listing.invites.is_empty() { p.soft { "An invitation is a link that makes one account, within " (INVITE_TTL_DAYS) " days." } } @else {
                ul.items {
                    @for (hash, note, expires_at) in &listing.invites {
                        li { .row {
                            div { strong { bdi { (note) } } small { "Until " (format_date(*expires_at)) } }
                            (render_action_button("/dashboard/people/uninvite", ("id", hash), "Withdraw", note))
                        } }
                    }
                }
            }
            form.row method="post" action="/dashboard/people/invite" {
                label { "Who it is for" input name="note" required maxlength="100"; }
                button.primary { "Make a link" }
            }
        }
        section.card {
            h2 { "Accounts" }
            p.soft {
                "Unless you set otherwise, each may make " (default_limits.max_calls) " calls a " (default_limits.period) ", " (default_limits.max_concurrent_calls) " at once, of up to "
                (default_limits.max_run_seconds) " s each."
            }
            ul.items { @for ((id, email), summary) in listing.accounts.iter().zip(&summaries) { (render_account_row(state, id, email, summary)) } }
            @if let Some((_, last_email)) = listing.accounts.last().filter(|_| has_more) {
                a.button href={ (PEOPLE_PATH) "?" (extract::encode_form([("after", &**last_email)])) } { "More accounts" }
            }
        }
    };
    Ok(render_page("People", PageLayout::Wide(Some(account)), &content))
}

fn render_account_row(state: &AppState, id: &AccountId, email: &str, summary: &AccountSummary) -> Markup {
    let (AccountOverrides { disabled_at, max_calls, max_concurrent_calls, max_run_seconds }, default_limits) =
        (&summary.overrides, state.settings.limits);
    let render_limit_field = |label: &str, name: &str, override_value: &Option<u32>, default_limit: u32| {
        html! {
            label { (label) input type="number" name=(name) min="0" value=[override_value] placeholder=(default_limit); }
            (render_initial_value(name, &override_value.map_or_default(|limit| limit.to_string())))
        }
    };
    html! {
        li {
            strong { (email) }
            @if id.is_owner() { span.soft { " (you)" } } @else if disabled_at.is_some() { span.danger { " (disabled)" } }
            small {
                "Calls " (usage::get_period_label(state)) ": " (usage::format_period_usage(state, id, summary))
                " · apps: " (summary.grants.len()) " · keys: " (summary.keys.len())
            }
            @if !id.is_owner() {
                details {
                    summary aria-label={ "Manage " (email) } { "Manage" }
                    form.row method="post" action="/dashboard/people/limits" {
                        (render_hidden_input("account", &id.to_string()))
                        (render_limit_field(&format!("Calls a {}", default_limits.period), "calls", max_calls, default_limits.max_calls))
                        (render_limit_field("At once", "at_once", max_concurrent_calls, default_limits.max_concurrent_calls))
                        (render_limit_field("Longest run, s", "run_seconds", max_run_seconds, default_limits.max_run_seconds))
                        label { "State" select name="disabled" { option value="" { "Active" } option value="yes" selected[disabled_at.is_some()] { "Disabled" } } }
                        (render_initial_value("disabled", if disabled_at.is_some() { "yes" } else { "" }))
                        button.primary { "Save" }
                    }
                    (render_action_button("/dashboard/people/reset", ("account", &id.to_string()), "Make a password link", email))
                    (render_deletion_form("/dashboard/people/delete", id))
                }
            }
        }
    }
}

/// Renders a hidden copy of the initial value of the field `name`, for `is_edited`.
fn render_initial_value(name: &str, value: &str) -> Markup {
    render_hidden_input(&format!("initial_{name}"), value)
}

/// A form posts all its fields. Saving an unedited one would revert a change made after the page was rendered.
fn is_edited(fields: &FormFields, name: &str) -> bool {
    fields.get_trimmed(name) != fields.get_trimmed(&format!("initial_{name}"))
}

/// Returns the existing account in the form's `account` field. Rejects the owner's account.
async fn resolve_target_account(state: &AppState, fields: &FormFields) -> Result<AccountId, PageError> {
    let id = AccountId::try_from(fields.get_trimmed("account").to_owned()).ok().filter(|id| !id.is_owner());
    Ok(account_settings::find_account(state, &id.ok_or_else(PageError::not_found)?).await?.id)
}

pub(super) async fn create_invite(OwnerContext(owner): OwnerContext, fields: FormFields) -> PageResult {
    let (code, note) = (
        random::generate_token(),
        collapse_whitespace(fields.get_trimmed("note")).chars().take(100).collect(),
    );
    if !owner.state.stores.run_on_directory(AddInvite { hash: random::hash_secret(&code), note }).await? {
        return Err(PageError::bad_request("Too many invitations are open. Withdraw some first."));
    }
    render_accounts_page(
        &owner,
        "",
        &render_one_time_secret("Send this link to them", &format!("{}/join?pass={code}", owner.origin)),
    )
    .await
}

pub(super) async fn revoke_invite(OwnerContext(owner): OwnerContext, fields: FormFields) -> PageResult {
    owner.state.stores.run_on_directory(DeleteInvite { hash: fields.get_trimmed("id").to_owned() }).await?;
    Ok(redirect_to(PEOPLE_PATH))
}

pub(super) async fn set_limits(OwnerContext(owner): OwnerContext, fields: FormFields) -> PageResult {
    let (state, account) = (&owner.state, resolve_target_account(&owner.state, &fields).await?);
    let parse_limit = |name, label: &str, min: u32, max: u32| match fields.get_trimmed(name) {
        "" => Ok(None),
        input => input.parse().ok().filter(|limit| (min..=max).contains(limit)).map(Some).ok_or_else(|| {
            PageError::bad_request(format!(
                "{label} must be a whole number from {min} to {max}, or empty for the default."
            ))
        }),
    };
    let disabled_at = fields.get("disabled").map(|_| state.now_ms());
    let mut updates = Vec::new();
    for (column, name, label, min, max) in [
        (OverrideColumn::MaxCalls, "calls", "Calls", 0, MAX_ACCOUNT_CALLS),
        (OverrideColumn::MaxConcurrentCalls, "at_once", "At once", 1, MAX_ACCOUNT_CONCURRENCY),
        (OverrideColumn::MaxRunSeconds, "run_seconds", "Longest run", 1, MAX_ACCOUNT_RUN_SECONDS),
    ] {
        if is_edited(&fields, name) {
            updates.push((column, parse_limit(name, label, min, max)?.map(i64::from)));
        }
    }
    let is_state_edited = is_edited(&fields, "disabled");
    updates.extend(is_state_edited.then_some((OverrideColumn::DisabledAt, disabled_at)));
    state.stores.run_on_account(&account, UpdateOverrides(updates)).await?;
    state.invalidate_account(&account);
    if is_state_edited && disabled_at.is_some() {
        RuntimeManager::from_caller(&owner.create_caller(&account)).stop_all().await?;
    }
    Ok(redirect_to(PEOPLE_PATH))
}

pub(super) async fn create_password_reset_link(
    OwnerContext(owner): OwnerContext,
    fields: FormFields,
) -> PageResult {
    let SignedInContext { state, origin, .. } = &owner;
    let link = state.settings.keyring.build_enrollment_link(
        origin.as_str(),
        &resolve_target_account(state, &fields).await?,
        state.now_ms(),
    );
    render_accounts_page(
        &owner,
        "",
        &render_one_time_secret("This link sets a new password, once, within a day", &link),
    )
    .await
}

pub(super) async fn delete_account(OwnerContext(owner): OwnerContext, fields: FormFields) -> PageResult {
    account_settings::confirm_and_delete_account(
        &owner.create_caller(&resolve_target_account(&owner.state, &fields).await?),
        &fields,
    )
    .await?;
    Ok(redirect_to(PEOPLE_PATH))
}
