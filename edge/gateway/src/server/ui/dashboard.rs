//! An account's dashboard: usage, connected apps and API keys.

use maud::{Markup, html};
use porthole_wire::collapse_whitespace;

use super::{
    account_forms::{render_account_section, render_node_section},
    consent,
    extractors::SignedInContext,
    layout::{
        PageError, PageLayout, PageResult, render_action_button, render_one_time_secret, render_page,
        render_snippet,
    },
    redirect::redirect_to,
    try_tool, usage,
};
use crate::{
    auth::{Permission, random},
    context::paths::CONNECTOR_PATH,
    platform::time::format_date,
    server::{bearer::API_KEY_PREFIX, extract::FormFields},
    store::{
        account::{
            api_keys::{AddKey, ApiKey, DeleteKey, MAX_API_KEYS},
            grants::{DeleteGrant, Grant},
            summary::GetAccountSummary,
        },
        browsing::ListSecrets,
        directory::accounts::FindAccount,
    },
    tools::registry::ToolSet,
};

const MAX_KEY_NAME_CHARS: usize = 60;

pub(super) async fn show_dashboard(context: SignedInContext) -> PageResult {
    render_dashboard(&context, &html! {}).await
}

/// `notice` reports the result of the preceding action.
pub(super) async fn render_dashboard(
    SignedInContext { state, origin, account, .. }: &SignedInContext,
    notice: &Markup,
) -> PageResult {
    let (vault, summary, account_record) = futures::try_join!(
        state.stores.run_on_account(account, ListSecrets {}),
        state.stores.run_on_account(account, GetAccountSummary {}),
        state.stores.run_on_directory(FindAccount::Id(account.clone()))
    )?;
    let account_record = account_record.ok_or_else(PageError::not_found)?;
    let content = html! {
        h1 { "Dashboard" }
        (notice)
        section.card {
            h2 { "Your connector" }
            (render_snippet(&format!("{origin}{CONNECTOR_PATH}")))
            p.soft { a href="/" { "Add it to an assistant" } ", or try a tool here:" }
            (try_tool::render_tool_links(ToolSet::Connector.list_tools()))
            p.soft { "Those only read. For browsing and site tools too, use " code { (origin) "/mcp" } "." }
            (try_tool::render_additional_tool_links(state))
        }
        (usage::render_section(state, account, &summary))
        (render_connected_apps(&summary.grants))
        (render_api_keys(&summary.keys))
        (super::secrets::render_section(&vault, &state.settings.keyring))
        (render_node_section(summary.account_node.as_ref()))
        (render_account_section(state, &account_record))
    };
    Ok(render_page("Dashboard", PageLayout::Wide(Some(account)), &content))
}

fn format_credential_summary(scope: &str, created_at: i64, used_at: Option<i64>) -> String {
    let permission_label =
        if Permission::parse_or_read(scope) == Permission::Act { "Reads and acts" } else { "Reads only" };
    format!(
        "{permission_label} · since {} · {}",
        format_date(created_at),
        used_at
            .map_or("never used".to_owned(), |used_at_ms| format!("last used {}", format_date(used_at_ms)))
    )
}

fn render_connected_apps(grants: &[Grant]) -> Markup {
    html! {
        section.card {
            h2 { "Connected apps" }
            @if grants.is_empty() { p.soft { "None yet. An app appears here once you have let it in." } } @else {
                ul.items {
                    @for grant in grants {
                        li { .row {
                            div {
                                strong { bdi { (grant.client_name) } }
                                @if let Ok(redirect) = grant.redirect_uri.parse() { span.soft { " at " (consent::describe_redirect_target(&redirect)) } }
                                small { (format_credential_summary(&grant.scope, grant.created_at, grant.used_at)) }
                            }
                            (render_action_button("/dashboard/apps/revoke", ("id", &grant.id), "Disconnect", &grant.client_name))
                        } }
                    }
                }
            }
        }
    }
}

fn render_api_keys(keys: &[ApiKey]) -> Markup {
    html! {
        section.card {
            h2 { "API keys" }
            @if keys.is_empty() { p.soft { "For scripts, and clients that cannot sign in. Send one as a bearer token." } } @else {
                ul.items {
                    @for key in keys {
                        li { .row {
                            div { strong { bdi { (key.name) } } " " code.soft { "…" (key.suffix) } small { (format_credential_summary(&key.scope, key.created_at, key.used_at)) } }
                            (render_action_button("/dashboard/keys/revoke", ("id", &key.hash), "Revoke", &key.name))
                        } }
                    }
                }
            }
            form.row method="post" action="/dashboard/keys" {
                label { "Name" input name="name" required maxlength=(MAX_KEY_NAME_CHARS) placeholder="Laptop"; }
                label { "May" select name="scope" { option value="read" { "Read only" } option value="act" { "Read and act" } } }
                button.primary { "Make a key" }
            }
        }
    }
}

pub(super) async fn create_key(context: SignedInContext, fields: FormFields) -> PageResult {
    let name = collapse_whitespace(fields.get_trimmed("name"));
    if !(1..=MAX_KEY_NAME_CHARS).contains(&name.chars().count()) {
        return Err(PageError::bad_request(format!(
            "A key needs a name of at most {MAX_KEY_NAME_CHARS} characters."
        )));
    }
    let key = format!("{API_KEY_PREFIX}{}", random::generate_account_token(&context.account));
    let command = AddKey {
        hash: random::hash_secret(&key),
        name,
        suffix: key[key.len() - 4..].to_owned(),
        scope: Permission::parse_or_read(fields.get_trimmed("scope")).to_string(),
    };
    if !context.state.stores.run_on_account(&context.account, command).await? {
        return Err(PageError::bad_request(format!(
            "An account can have {MAX_API_KEYS} keys. Revoke one first."
        )));
    }
    render_dashboard(&context, &render_one_time_secret("Your new key", &key)).await
}

// The revoke handlers look up `id` only in the signed-in account's database.

pub(super) async fn revoke_key(
    SignedInContext { state, account, .. }: SignedInContext,
    fields: FormFields,
) -> PageResult {
    state.stores.run_on_account(&account, DeleteKey { hash: fields.get_trimmed("id").to_owned() }).await?;
    state.invalidate_account(&account);
    Ok(redirect_to("/dashboard"))
}

pub(super) async fn revoke_app(
    SignedInContext { state, account, .. }: SignedInContext,
    fields: FormFields,
) -> PageResult {
    state.stores.run_on_account(&account, DeleteGrant { id: fields.get_trimmed("id").to_owned() }).await?;
    state.invalidate_account(&account);
    Ok(redirect_to("/dashboard"))
}
