//! Renders the forms for an account's node, credentials and deletion.

use maud::{Markup, html};

use super::layout::{render_action_button, render_hidden_input, render_new_password_field};
use crate::{
    context::state::AppState,
    store::{AccountId, account::node::StoredAccountNode, directory::accounts::Account},
};

pub(super) const MAX_SECRET_CHARS: usize = 500;

pub(super) fn render_node_section(account_node: Option<&StoredAccountNode>) -> Markup {
    html! {
        section.card {
            h2 { "Your own node" }
            @if let Some(StoredAccountNode { url, .. }) = account_node {
                .row {
                    div { strong { (url.origin().ascii_serialization()) } small { "All your requests to sites leave from there." } }
                    (render_action_button("/dashboard/node/detach", ("detach", "yes"), "Detach", "your own node"))
                }
            } @else {
                p.soft { "Run " code { "porthole node" } " where you like, and your requests to sites leave from there. It can read the private hosts that you allow it." }
                form.row method="post" action="/dashboard/node" {
                    label { "Address" input name="url" required placeholder="https://node.example.com" autocapitalize="off"; }
                    label { "Its secret" input type="password" name="secret" required maxlength=(MAX_SECRET_CHARS) autocomplete="off"; }
                    button.primary { "Check and attach" }
                }
            }
        }
    }
}

pub(super) fn render_account_section(state: &AppState, account_record: &Account) -> Markup {
    let current_password_field = html! {
        label { "Current password" input type="password" name="current" autocomplete="current-password" required; }
    };
    html! {
        section.card {
            h2 { "Account" }
            p.soft { "Signed in as " (account_record.email) "." }
            @if account_record.password_hash.is_some() {
                details {
                    summary { "Change your password" }
                    form method="post" action="/dashboard/password" {
                        (current_password_field)
                        (render_new_password_field("New password"))
                        button.primary { "Change it" }
                    }
                }
            }
            @if let Some(provider) = state.settings.openid_provider.as_ref().filter(|_| account_record.subject.is_none()) {
                details {
                    summary { "Sign in with " (provider.issuer.host_str().unwrap_or_default()) " too" }
                    form method="post" action="/oidc/start" { (render_hidden_input("connect", "yes")) (current_password_field) button.primary { "Connect it" } }
                }
            }
            @if !account_record.id.is_owner() {
                details { summary { "Delete your account" } (render_deletion_form("/dashboard/delete", &account_record.id)) }
            }
        }
    }
}

pub(super) fn render_deletion_form(path: &str, account: &AccountId) -> Markup {
    html! {
        form.row method="post" action=(path) {
            (render_hidden_input("account", &account.to_string()))
            label { "Type the account's email to confirm" small { "Its keys, apps, runtimes, site tools and usage go too, for good." } input name="email" required autocomplete="off"; }
            button.large.danger { "Delete" }
        }
    }
}
