//! Dashboard page for an account's site tools and scopes.

use maud::{Markup, html};
use porthole_wire::settings::split_list;

use super::{
    extractors::SignedInContext,
    layout::{
        PageError, PageLayout, PageResult, render_action_button, render_hidden_input, render_page,
        render_replace_checkbox, render_snippet,
    },
    redirect::redirect_to,
};
use crate::{
    context::paths::APPS_PATH,
    server::extract::FormFields,
    site_tools::{
        manage::{ManagedTool, apply_checked_change, list_managed_tools},
        repository::ToolChange,
        scopes,
    },
    store::site_tools::{DeleteScope, ListScopes, SiteScope},
    tools::registry::ToolSet,
};

const TOOL_ACTIONS: [(&str, ToolChange); 5] = [
    ("Switch on", ToolChange::Enable),
    ("Switch off", ToolChange::Disable),
    ("Publish", ToolChange::Publish),
    ("Unpublish", ToolChange::Unpublish),
    ("Forget", ToolChange::Delete),
];

fn render_tool_row(
    ManagedTool { key: (site, name), is_owned, is_published, is_enabled }: &ManagedTool,
    is_owner: bool,
) -> Markup {
    let is_available = |change: ToolChange| match change {
        ToolChange::Enable => !is_enabled,
        ToolChange::Disable => *is_enabled,
        ToolChange::Publish => *is_owned && !is_published,
        ToolChange::Unpublish => *is_published && (*is_owned || is_owner),
        ToolChange::Delete => *is_owned,
    };
    let visibility = match (is_owned, is_published) {
        (true, true) => "Yours, published",
        (true, false) => "Yours, private",
        (false, _) => "Published by someone else",
    };
    html! {
        li { .row {
            div { strong { (site) } " " code { (name) } small { (visibility) @if !is_enabled { " · switched off" } } }
            @for (label, _) in TOOL_ACTIONS.iter().filter(|(_, change)| is_available(*change)) {
                form method="post" action="/dashboard/apps/tool" {
                    (render_hidden_input("site", site.as_str())) (render_hidden_input("tool", name)) (render_hidden_input("change", label))
                    button aria-label={ (label) ": " (name) " of " (site) } { (label) }
                }
            }
        } }
    }
}

pub(super) async fn show_apps(context: SignedInContext, fields: FormFields) -> PageResult {
    let (caller, query) = (
        context.create_caller(&context.account),
        fields.get_trimmed("q").chars().take(300).collect::<String>(),
    );
    let (tools, scopes) =
        (list_managed_tools(&caller, &query).await?, caller.run_command(ListScopes(None)).await?);
    let page_body = html! {
        h1 { "Apps and tools" }
        section.card {
            h2 { "Tools" }
            p.soft { "A tool that is switched off is hidden from all your connections. Anyone can find a published one, with its site's address, and it never signs in." }
            @if tools.is_empty() { p { "None yet." } }
            @else { ul.items { @for tool in &tools { (render_tool_row(tool, context.account.is_owner())) } } }
            .row { a.button href="/dashboard/try/site_index" { "Learn a site" } a.button href="/dashboard/try/site_run" { "Run a tool" } }
            form.row method="get" action=(APPS_PATH) {
                label { "Also show published tools for" input type="search" name="q" value=(query) placeholder="A site, or a purpose"; }
                button { "Find" }
            }
        }
        section.card {
            h2 { "Scopes" }
            p.soft { "A scope's address gives an assistant only some sites." }
            @for (slug, SiteScope { sites: apps, core_tools: core }) in &scopes {
                .row {
                    div { strong { (slug) } small { (apps.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")) " · " (core.join(", ")) } }
                    (render_action_button("/dashboard/apps/scope/delete", ("slug", slug), "Delete", slug))
                }
                (render_snippet(&format!("{}/mcp/{slug}", context.origin)))
            }
            form.row method="post" action="/dashboard/apps/scope" {
                label { "Name" input name="slug" required maxlength="40" placeholder="research" autocapitalize="off"; }
                label { "Sites" input name="apps" required placeholder="example.com, example.org" autocapitalize="off"; }
                label { "Porthole's own tools" select name="core" { option value="run_only" { "Only those that run" } option value="all" { "All" } } }
                (render_replace_checkbox())
                button.primary { "Save scope" }
            }
        }
    };
    Ok(render_page("Apps and tools", PageLayout::Wide(Some(&context.account)), &page_body))
}

pub(super) async fn change_tool(context: SignedInContext, fields: FormFields) -> PageResult {
    let site = fields.get_trimmed("site").parse().or(Err(PageError::not_found()))?;
    let (_, change) = TOOL_ACTIONS
        .iter()
        .find(|(label, _)| *label == fields.get_trimmed("change"))
        .ok_or_else(PageError::not_found)?;
    apply_checked_change(
        &context.create_caller(&context.account),
        &(site, fields.get_trimmed("tool").to_owned()),
        *change,
    )
    .await?;
    Ok(redirect_to(APPS_PATH))
}

pub(super) async fn save_scope(context: SignedInContext, fields: FormFields) -> PageResult {
    let scope = SiteScope::new(
        split_list(fields.get_trimmed("apps")).flat_map(str::split_whitespace),
        split_list(fields.get_trimmed("core")),
        &ToolSet::Full.list_tool_names(),
    )?;
    let allow_replace = fields.get("replace").is_some();
    scopes::save_scope(
        &context.create_caller(&context.account),
        fields.get_trimmed("slug"),
        scope,
        allow_replace,
    )
    .await?;
    Ok(redirect_to(APPS_PATH))
}

pub(super) async fn delete_scope(
    SignedInContext { state, account, .. }: SignedInContext,
    fields: FormFields,
) -> PageResult {
    state.stores.run_on_account(&account, DeleteScope(fields.get_trimmed("slug").to_owned())).await?;
    Ok(redirect_to(APPS_PATH))
}
