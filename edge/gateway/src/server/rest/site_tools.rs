//! The `/sites` and `/index` endpoints: the site registry, a site's tools, and index jobs.

use http::Method;
use porthole_recipe::SiteName;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::operation::{AsyncResponse, List, NoArgs, Operation, RestContext, WaitArgs, define_operation};
use crate::{
    auth::Permission,
    context::{error::Error, paths::API_ROOT},
    site_tools::{
        catalog::Catalog, describe, indexing, indexing::IndexJob, manage::apply_checked_change,
        repository::ToolChange, runs, runs::SiteRunView,
    },
    tools::site_tools::{SiteDiscoverArgs, SiteIndexArgs},
};

pub(super) fn list_operations() -> Vec<Operation> {
    let (get, post) = (|| Method::GET, || Method::POST);
    vec![
        define_operation(get(), "/sites", "Find sites by name or by purpose, best first", search_sites)
            .with_permission(None),
        define_operation(get(), "/sites/{host}/openapi.json", "Describe a site's tools", get_site_document)
            .with_permission(None),
        define_operation(
            post(),
            "/sites/{host}/call/{tool}",
            "Call a site's tool. The site's own document has its input",
            call_tool,
        )
        .with_permission(Some(Permission::Read)),
        define_operation(post(), "/capabilities/search", "Find tools, best first", discover_tools)
            .with_permission(None),
        define_operation(
            post(),
            "/sites/{host}/tools/{tool}/publish",
            "Let everyone find and call a tool of yours",
            |context, NoArgs {}| change_tool(context, ToolChange::Publish),
        ),
        define_operation(
            post(),
            "/sites/{host}/tools/{tool}/unpublish",
            "Make it private again",
            |context, NoArgs {}| change_tool(context, ToolChange::Unpublish),
        ),
        define_operation(
            post(),
            "/sites/{host}/tools/{tool}/disable",
            "Hide a tool from all your connections",
            |context, NoArgs {}| change_tool(context, ToolChange::Disable),
        ),
        define_operation(
            post(),
            "/sites/{host}/tools/{tool}/enable",
            "Show it again",
            |context, NoArgs {}| change_tool(context, ToolChange::Enable),
        ),
        define_operation(
            Method::DELETE,
            "/sites/{host}/tools/{tool}",
            "Forget a tool of yours",
            |context, NoArgs {}| change_tool(context, ToolChange::Delete),
        ),
        define_operation(post(), "/index", "Start learning a site's tools", start_index_job),
        define_operation(get(), "/index/{jobId}", "Get an index job", get_index_job),
    ]
}

#[derive(Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
#[schemars(rename = "Query")]
struct SearchSitesArgs {
    /// Without it, every site.
    #[schemars(length(max = 300))]
    q: Option<String>,
    /// Without it: 50.
    #[schemars(range(min = 1, max = 500))]
    limit: Option<usize>,
    #[serde(default)]
    offset: usize,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Sites")]
struct SearchSitesResponse {
    /// How many match.
    total: usize,
    sites: Vec<SiteSummary>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Site")]
struct SiteSummary {
    host: String,
    tools: usize,
    mcp: String,
    openapi: String,
}

async fn search_sites(
    context: RestContext,
    SearchSitesArgs { q, limit, offset }: SearchSitesArgs,
) -> Result<SearchSitesResponse, Error> {
    let matches = Catalog::new(&context.caller).search_sites(&q.unwrap_or_default()).await?;
    let summaries = matches.iter().skip(offset).take(limit.unwrap_or(50)).map(|(host, tools)| SiteSummary {
        host: host.to_string(),
        tools: tools.len(),
        mcp: format!("{API_ROOT}/sites/{host}/mcp"),
        openapi: format!("{API_ROOT}/sites/{host}/openapi.json"),
    });
    Ok(SearchSitesResponse { total: matches.len(), sites: summaries.collect() })
}

async fn get_site_document(context: RestContext, _: NoArgs) -> Result<Value, Error> {
    let site: SiteName = context.parse_path_param(0)?;
    let tools = Catalog::new(&context.caller).list_site_tools(&site).await?;
    if tools.is_empty() {
        let message = format!(
            "This site has no tools that you can see. Send your key for your own, or learn some with POST {API_ROOT}/index."
        );
        return Err(Error::NoSuchSite(message));
    }
    Ok(super::openapi::build_site_document(&context.origin, &site, &tools))
}

async fn call_tool(call: RestContext, arguments: Map<String, Value>) -> Result<SiteRunView, Error> {
    let entry = Catalog::new(&call.caller)
        .find_tool(&call.parse_path_param::<String>(1)?, Some(&call.parse_path_param(0)?))
        .await?;
    runs::run_tool_call(&call.caller, &entry, arguments.into()).await
}

async fn discover_tools(
    context: RestContext,
    SiteDiscoverArgs { query }: SiteDiscoverArgs,
) -> Result<List<Value>, Error> {
    Ok(List { data: describe::discover_tools(&context.caller, &query.unwrap_or_default()).await? })
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Changed")]
struct ToolChangeResponse {
    host: String,
    tool: String,
}

async fn change_tool(context: RestContext, change: ToolChange) -> Result<ToolChangeResponse, Error> {
    let (site, raw_name): (SiteName, _) =
        (context.parse_path_param(0)?, context.parse_path_param::<String>(1)?.to_lowercase());
    let tool =
        raw_name.rsplit('.').next().and_then(|name| name.rsplit("__").next()).unwrap_or_default().to_owned();
    apply_checked_change(&context.caller, &(site.clone(), tool.clone()), change).await?;
    Ok(ToolChangeResponse { host: site.to_string(), tool })
}

async fn start_index_job(
    context: RestContext,
    args: SiteIndexArgs,
) -> Result<AsyncResponse<IndexJob>, Error> {
    Ok(AsyncResponse(args.start_job(&context.caller).await?, true))
}

async fn get_index_job(context: RestContext, WaitArgs { wait_seconds }: WaitArgs) -> Result<IndexJob, Error> {
    indexing::wait_for_job(&context.caller, &context.parse_path_id(0)?, wait_seconds).await
}
