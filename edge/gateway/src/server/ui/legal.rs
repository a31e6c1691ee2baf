//! Privacy, terms and support pages. Their statements describe this code's behavior, and must be updated with it.

use axum::response::Response;
use maud::{Markup, html};
use porthole_wire::limits::CAPTURE_TTL;

use super::{
    extractors::PageContext,
    layout::{PageLayout, render_page},
};
use crate::{
    context::state::AppState,
    store::{
        DAY_MS,
        account::{grants::GRANT_IDLE_TIMEOUT_MS, overrides::SESSION_TTL_DAYS, usage::USAGE_RETENTION_DAYS},
        browsing::SITE_SESSION_TTL_DAYS,
        directory::accounts::INVITE_TTL_DAYS,
    },
};

fn get_operator_name(state: &AppState) -> &str {
    state.settings.operator_name.as_deref().unwrap_or("the owner of this server")
}

fn render_contact(state: &AppState) -> Markup {
    html! {
        @match state.settings.contact.as_deref() {
            Some(url) if url.contains("://") => { "Contact " (get_operator_name(state)) " at " a href=(url) { (url) } "." }
            Some(email) => { "Contact " (get_operator_name(state)) " at " a href={ "mailto:" (email) } { (email) } "." }
            None => { "Contact " (get_operator_name(state)) ", or whoever gave you its address." }
        }
    }
}

pub(super) async fn show_privacy(PageContext { state, account, .. }: PageContext) -> Response {
    let search_provider_names = state.gateway.providers.format_names();
    let content = html! {
        h1 { "Privacy" }
        p { "This Porthole server is run by " (get_operator_name(&state)) ". It reads the web when you or your assistant ask it to." }
        h2 { "What is stored, why, and for how long" }
        ul {
            li { "To sign you in: your email, and a hash of your password or your id at the sign-in provider. Until the account is deleted." }
            li { "To keep you signed in: a cookie, and its hash, for " (SESSION_TTL_DAYS) " days. A sign-in through the provider sets one more, for ten minutes. There are no others." }
            li { "To let your apps in: each app's name and address and when it was last used, until you disconnect it or it has been unused for " (GRANT_IDLE_TIMEOUT_MS / DAY_MS) " days. Likewise the name, hash and last characters of each API key, until you revoke it." }
            li { "To use a node of your own, if you attach one: its address, and its secret in encrypted form. Until you detach it." }
            li { "For browsing: the secrets that you save, encrypted, until you delete them, and a task that waits for your approval." }
            li { "For runtimes, which browsing also uses: their settings, when they ran and the site that browsing began on, and a profile's cookies and site data, until you delete them. For a limited time after each run, a day unless the operator has changed it: the addresses it visited, its calls of page tools, its downloads, and its screenshots if you asked for them." }
            li { "For site tools: those that you have learned, with the tasks that they have answered, and your scopes, until you delete them. A site's session cookies, encrypted, for " (SITE_SESSION_TTL_DAYS) " days or until you delete its sign-in. Each call's or task's run, with its result, for a day." }
            li { "To answer follow-up calls: the address and the text of each page that you read or export, in a browser node's memory and for your account only, for " (CAPTURE_TTL.as_secs() / 60) " minutes." }
            li { "To apply limits: how many calls you made to each tool on each day, for " (USAGE_RETENTION_DAYS) " days." }
            li { "To slow down guessing: a hash of each email that a sign-in is tried for, for 15 minutes." }
            li { "The owner's note on an invitation, for " (INVITE_TTL_DAYS) " days." }
        }
        p { "What has expired is erased when the next record of its kind is written. A backup that the operator has made keeps what it held, and a profile stays on a node that cannot be reached when it is deleted. The server's copy from an interrupted backup expires after a day, and keeps no deleted account or secret." }
        h2 { "What is not" }
        p {
            "Outside runtimes, browsing and site tools, your search queries, the addresses that you read and the content of pages are used to answer the call and its follow-ups, and then dropped. "
            "Each page opens without cookies or storage. A site's connections and static files may be reused for your next page of it, for a minute unless the operator has changed it, and never for another account. Porthole never sees your conversation. "
            "Its logs hold no token, page content or query; they can name a host that could not be reached. There is no analytics or advertising."
        }
        h2 { "Who else gets anything" }
        ul {
            li { "A site that you read gets that request, from this server's address or your own node's. It learns who you are only from a sign-in or a profile that you use there." }
            @if let Some(model) = &state.gateway.browse.model { li { "A browsing task, and the pages that it visits, signed-in ones too, go to the language model at " (model.host()) "." } }
            @if !search_provider_names.is_empty() { li { "Search queries go to " (search_provider_names) ", without your identity." } }
            @if let Some(provider) = &state.settings.openid_provider { li { "If you sign in with " (provider.issuer.host_str().unwrap_or_default()) ", it learns that you did." } }
            li { "Anyone can see a site tool that you publish, with its page's address, its title and an example, but not whose it is." }
            li { "The owner sees your email, how many calls you made, and how many apps and keys you have. Whoever hosts this server carries its traffic." }
        }
        h2 { "Your controls" }
        p { "On the " a href="/dashboard" { "dashboard" } " you can see your apps, keys, secrets, site tools and usage, remove them, and delete your account. The REST API lists your runtimes and runs. " (render_contact(&state)) }
    };
    render_page("Privacy", PageLayout::Prose(account.as_ref()), &content)
}

pub(super) async fn show_terms(PageContext { state, account, .. }: PageContext) -> Response {
    let content = html! {
        h1 { "Terms" }
        p { "This service is offered by " (get_operator_name(&state)) " on these terms." }
        ul {
            li { "Use it only for what you are allowed to read. You are responsible for keeping to the law and to each site's own terms." }
            li { "Do not use it to attack or overload a site, to get around access controls, or to get around your account's limits." }
            li { "Keep your password and keys to yourself. What is done with them counts as done by you." }
            li { "What it returns belongs to the sites that it comes from, and may be wrong or incomplete." }
            li { "It is provided as it is, without warranty, and without liability as far as the law allows. It may change or stop, and an account may be limited or closed." }
        }
        p { "You can end this at any time by deleting your account. " (render_contact(&state)) }
    };
    render_page("Terms", PageLayout::Prose(account.as_ref()), &content)
}

pub(super) async fn show_support(PageContext { state, account, .. }: PageContext) -> Response {
    let content = html! {
        h1 { "Support" }
        p { (render_contact(&state)) }
        h2 { "I have no account, or lost my password" }
        p { "The owner can send you a link for either. If you are the owner, run " code { "porthole claim" } " with this server's settings." }
        h2 { "My assistant asks me to sign in again" }
        p { "The app was disconnected, or went unused for " (GRANT_IDLE_TIMEOUT_MS / DAY_MS) " days. Sign in once more from the assistant." }
        h2 { "A tool says that I have reached a limit" }
        p { "The message says when it resets, and the " a href="/dashboard" { "dashboard" } " shows your use. The owner can raise it." }
        h2 { "A page cannot be read" }
        p { "The reply names the cause. Porthole signs in to a site only with a sign-in that you have saved, and does not solve challenges." }
    };
    render_page("Support", PageLayout::Prose(account.as_ref()), &content)
}
