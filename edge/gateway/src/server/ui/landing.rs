//! Landing page: describes the service and how to add it to each MCP client.

use maud::{Markup, html};
use serde_json::json;

use super::{
    extractors::PageContext,
    layout::{PageLayout, PageResult, render_page, render_snippet},
};
use crate::{context::paths::CONNECTOR_PATH, tools::registry::ToolSet};

pub(super) async fn show_landing_page(PageContext { state, origin, account }: PageContext) -> PageResult {
    let url = format!("{origin}{CONNECTOR_PATH}");
    let format_json = |config| serde_json::to_string_pretty(&config).unwrap_or_default();
    let render_client_card = |name: &str, instructions: Markup, text: &str| html! { .card { h3 { (name) } p.soft { (instructions) } (render_snippet(text)) } };
    let content = html! {
        .hero {
            h1 { "The web, for your assistant" }
            p { "Porthole opens pages in a real browser, searches, maps sites and audits them. Add this one address to your assistant, and sign in." }
            (render_snippet(&url))
        }
        h2 { "Add it to" }
        @if !state.settings.is_hosted() {
            p.notice { "Claude and ChatGPT on the web need a public https address, and this is not one. Programs on this machine can use it as it is." }
        }
        .grid.wide {
            (render_client_card("Claude", html! { "In Settings, open Connectors, add a custom connector, and paste:" }, &url))
            (render_client_card("ChatGPT", html! { "In Settings, add a custom MCP server with OAuth, and paste:" }, &url))
            (render_client_card("Claude Code", html! { "Run this, then " code { "/mcp" } " to sign in." }, &format!("claude mcp add --transport http porthole {url}")))
            (render_client_card("Codex", html! { "Run this in a terminal." }, &format!("codex mcp add porthole --url {url}")))
            (render_client_card("Cursor", html! { "Put this in " code { "~/.cursor/mcp.json" } "." }, &format_json(json!({ "mcpServers": { "porthole": { "url": url } } }))))
            (render_client_card("VS Code", html! { "Put this in " code { ".vscode/mcp.json" } "." }, &format_json(json!({ "servers": { "porthole": { "type": "http", "url": url } } }))))
        }
        h2 { "What it can do" }
        .grid {
            @for tool in ToolSet::Connector.list_tools() { .card { h3 { (tool.title) } p.soft { (tool.get_summary()) "." } } }
            .card {
                h3 { "From a script" }
                p.soft { "Make an API key on the " a href="/dashboard" { "dashboard" } ", and send it as a bearer token." }
            }
        }
        h2 { "To act on sites too" }
        p { "That address only reads. This one also lets an assistant click and type, call a page's own tools, and turn a site's search into a tool." }
        (render_snippet(&format!("{origin}/mcp")))
    };
    Ok(render_page("The web for AI assistants", PageLayout::Wide(account.as_ref()), &content))
}
