//! Describes site tools for an MCP listing and for discovery results.

use porthole_recipe::SiteName;
use serde_json::{Value, json};

use super::{catalog::Catalog, entry::CatalogEntry};
use crate::context::{annotations::add_annotations, caller::Caller, error::Error, reply::ReplyBuilder};

/// Limit for one MCP listing. Other tools are available through `site_discover` and `site_run`.
const MAX_LISTED_TOOLS: usize = 40;
/// Some clients reject the whole listing if one name is longer than this.
const MAX_TOOL_NAME_BYTES: usize = 64;
const MAX_DISCOVERED_TOOLS: usize = 10;

impl CatalogEntry {
    fn to_mcp_listing(&self, prefix: &str) -> Value {
        let (tool, mut content) = (self.tool(), ReplyBuilder::default());
        content.push_trusted_text(&tool.build_summary());
        content.push_line(format_args!(
            "Page: {} — {}",
            tool.title,
            tool.get_start_url().path().chars().take(100).collect::<String>()
        ));
        let mut listing = json!({
        "name": format!("{prefix}{}", self.get_qualified_name()),
        "title": format!("{}: {}", tool.get_site_name(), tool.name),
        "description": content.finish(),
        "inputSchema": tool.build_input_schema(),
        });
        add_annotations(&mut listing, true, false, Some("read"));
        listing
    }

    fn to_discovery_result(&self) -> Value {
        let tool = self.tool();
        json!({
            "capabilityId": self.get_capability_id(),
            "host": tool.get_site_name(),
            "description": tool.build_summary(),
            "title": tool.title,
            "url": tool.get_start_url(),
            "state": if tool.needs_browser() { "rendered" } else { "warm" },
            "inputSchema": tool.build_input_schema(),
            "example": tool.example,
        })
    }
}

/// Returns the MCP listings of the tools of the sites in the caller's scope.
pub(crate) async fn list_mcp_site_tools(caller: &Caller) -> Result<Vec<Value>, Error> {
    let catalog = Catalog::new(caller);
    let sites = caller.site_scope.iter().flat_map(|scope| &scope.sites);
    let tools =
        futures::future::try_join_all(sites.map(|site| catalog.list_site_tools(site))).await?.concat();
    let (prefix, names): (_, Vec<_>) =
        (&caller.state.gateway.tool_prefix, tools.iter().map(CatalogEntry::get_qualified_name).collect());
    let is_usable = |name: &String| {
        prefix.len() + name.len() <= MAX_TOOL_NAME_BYTES
            && names.iter().filter(|other| *other == name).count() == 1
    };
    Ok(tools
        .iter()
        .filter(|entry| is_usable(&entry.get_qualified_name()))
        .take(MAX_LISTED_TOOLS)
        .map(|entry| entry.to_mcp_listing(prefix))
        .collect())
}

/// Returns the tools that match `query`, best first: up to `MAX_LISTED_TOOLS` for the site that `query` names, and
/// the best few for any other.
pub(crate) async fn discover_tools(caller: &Caller, query: &str) -> Result<Vec<Value>, Error> {
    let (mut results, queried_site) = (Vec::new(), query.parse::<SiteName>().ok());
    for (site, summaries) in
        Catalog::new(caller).search_sites(query).await?.into_iter().take(MAX_DISCOVERED_TOOLS / 2)
    {
        if results.len() >= MAX_DISCOVERED_TOOLS {
            break;
        }
        let (tools, max_tools) = (
            Catalog::new(caller).list_site_tools(&site).await?,
            if queried_site == Some(site) { MAX_LISTED_TOOLS } else { MAX_DISCOVERED_TOOLS / 2 },
        );
        results.extend(
            summaries
                .iter()
                .filter_map(|summary| tools.iter().find(|entry| entry.tool().name == summary.name))
                .take(max_tools)
                .map(CatalogEntry::to_discovery_result),
        );
    }

    Ok(results)
}
