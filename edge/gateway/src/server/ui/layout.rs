//! Page layout, static assets and shared HTML components.

use std::sync::LazyLock;

use axum::{
    extract::Path,
    response::{IntoResponse, Response},
};
use http::{StatusCode, header};
use maud::{DOCTYPE, Markup, html};

use crate::{
    auth::{password, random},
    context::paths::{APPS_PATH, CONNECTOR_PATH},
    server::error::get_http_status,
    store::{AccountId, StoreError},
};

const STYLESHEET: &str = include_str!("assets/style.css");
const COPY_SCRIPT: &str = include_str!("assets/copy.js");
const ICON_SVG: &str = include_str!("assets/icon.svg");
/// Content hash in the asset URLs, so that they can be cached as immutable.
static ASSET_VERSION: LazyLock<String> =
    LazyLock::new(|| random::hash_secret(&[STYLESHEET, COPY_SCRIPT, ICON_SVG].concat())[..8].to_owned());

/// Omits `form-action`, which browsers also apply to the redirect from the consent form to the client.
const CSP_HEADER_VALUE: &str = "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self' data:; base-uri 'none'; frame-ancestors 'none'";

#[derive(Clone, Copy)]
pub(super) enum PageLayout<'a> {
    /// Includes the navigation of the signed-in account, if any.
    Wide(Option<&'a AccountId>),
    Prose(Option<&'a AccountId>),
    /// A single form, without navigation.
    Narrow,
}

fn render_navigation(account: Option<&AccountId>) -> Markup {
    html! {
        nav aria-label="Main" {
            @if let Some(account) = account {
                a href="/dashboard" { "Dashboard" }
                a href=(APPS_PATH) { "Apps and tools" }
                @if account.is_owner() { a href="/dashboard/people" { "People" } }
                form method="post" action="/sign-out" { button { "Sign out" } }
            } @else {
                a.button href="/sign-in" { "Sign in" }
            }
        }
    }
}

pub(super) fn render_page(title: &str, layout: PageLayout<'_>, content: &Markup) -> Response {
    let asset_url = |name| format!("/assets/{name}?{}", *ASSET_VERSION);
    let markup = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta name="description" content="Porthole gives AI assistants the web through one MCP URL.";
                title { (title) " · Porthole" }
                link rel="icon" href=(asset_url("icon.svg"));
                link rel="stylesheet" href=(asset_url("style.css"));
                script type="module" src=(asset_url("copy.js")) {}
            }
            body {
                header {
                    a.brand href="/" { img src=(asset_url("icon.svg")) alt="" width="32" height="32"; "Porthole" }
                    @if let PageLayout::Wide(account) | PageLayout::Prose(account) = layout { (render_navigation(account)) }
                }
                main.narrow[matches!(layout, PageLayout::Narrow)].prose[matches!(layout, PageLayout::Prose(_))] { (content) }
                footer {
                    nav aria-label="About" { a href="/privacy" { "Privacy" } a href="/terms" { "Terms" } a href="/support" { "Support" } }
                }
            }
        }
    };
    let headers = [
        (header::CONTENT_TYPE, "text/html; charset=utf-8"),
        (header::CONTENT_SECURITY_POLICY, CSP_HEADER_VALUE),
        (header::X_FRAME_OPTIONS, "DENY"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        // Some URLs contain an enrollment token. With `no-referrer`, form posts would have no `Origin` header to check.
        (header::REFERRER_POLICY, "same-origin"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    (headers, markup.into_string()).into_response()
}

pub(super) async fn serve_asset(Path(name): Path<String>) -> PageResult {
    let (media_type, content) = match &*name {
        "style.css" => ("text/css; charset=utf-8", STYLESHEET),
        "copy.js" => ("text/javascript; charset=utf-8", COPY_SCRIPT),
        "icon.svg" => ("image/svg+xml", ICON_SVG),
        _ => return Err(PageError::not_found()),
    };
    Ok((
        [(header::CONTENT_TYPE, media_type), (header::CACHE_CONTROL, "public, max-age=31536000, immutable")],
        content,
    )
        .into_response())
}

/// An error that is rendered as an HTML page.
pub(super) struct PageError(StatusCode, String);

impl PageError {
    pub(super) fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self(status, message.into())
    }

    pub(super) fn bad_request(message: impl std::fmt::Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message.to_string())
    }

    pub(super) fn not_found() -> Self {
        Self::new(
            StatusCode::NOT_FOUND,
            format!("Nothing is at this address. Porthole's MCP endpoint is {CONNECTOR_PATH}."),
        )
    }
}

impl From<StoreError> for PageError {
    fn from(_: StoreError) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "Storage failed. Try again in a moment.")
    }
}

impl From<crate::context::error::Error> for PageError {
    fn from(error: crate::context::error::Error) -> Self {
        Self::new(get_http_status(&error), error.to_string())
    }
}

impl IntoResponse for PageError {
    fn into_response(self) -> Response {
        let content = html! { .card { h1 { "That did not work" } p { (self.1) } a href="/dashboard" { "Go to the dashboard" } } };
        (self.0, render_page("Problem", PageLayout::Narrow, &content)).into_response()
    }
}

/// Renders `text` as a copyable block.
pub(super) fn render_snippet(text: &str) -> Markup {
    // `wbr` makes a long URL wrap after a slash.
    html! { .snippet { pre { @for part in text.split_inclusive('/') { (part) @if part.len() > 8 && part.ends_with('/') { wbr; } } } } }
}

pub(super) fn render_alert(error_message: Option<&str>) -> Markup {
    html! { @if let Some(error_message) = error_message { p.notice role="alert" { (error_message) } } }
}

/// Renders a newly created `secret`, which is not displayed again.
pub(super) fn render_one_time_secret(title: &str, secret: &str) -> Markup {
    html! { .card role="status" { h2 { (title) } p.soft { "Copy it now. It is not shown again." } (render_snippet(secret)) } }
}

pub(super) fn render_hidden_input(name: &str, value: &str) -> Markup {
    html! { input type="hidden" name=(name) value=(value); }
}

/// The `replace` field, without which a form does not overwrite an item of the same name.
pub(super) fn render_replace_checkbox() -> Markup {
    html! { label.check { input type="checkbox" name="replace" value="yes"; "Replace one of the same name" } }
}

/// Renders a button that posts one field. `subject` distinguishes it from adjacent buttons for screen readers.
pub(super) fn render_action_button(
    path: &str,
    (name, value): (&str, &str),
    label: &str,
    subject: &str,
) -> Markup {
    html! { form method="post" action=(path) { (render_hidden_input(name, value)) button aria-label={ (label) ": " (subject) } { (label) } } }
}

pub(super) fn render_new_password_field(label: &str) -> Markup {
    let min_chars = *password::PASSWORD_LENGTH_RANGE.start();
    html! {
        label {
            (label) small { "At least " (min_chars) " characters." }
            input type="password" name="password" autocomplete="new-password" required minlength=(min_chars);
        }
    }
}

/// A handler's result: a page or a redirect, or an error page.
pub(super) type PageResult = Result<Response, PageError>;
