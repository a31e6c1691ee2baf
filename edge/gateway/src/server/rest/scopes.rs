//! The `/scopes` endpoints.

use http::Method;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::operation::{List, NoArgs, Operation, RestContext, define_operation};
use crate::{
    context::error::Error,
    site_tools::{scopes, scopes::parse_slug},
    store::site_tools::{DeleteScope, ListScopes, SiteScope},
    tools::registry::ToolSet,
};

pub(super) fn list_operations() -> Vec<Operation> {
    vec![
        define_operation(
            Method::POST,
            "/scopes",
            "Make a scope, or replace the one of that slug",
            save_scope,
        ),
        define_operation(Method::GET, "/scopes", "List the scopes", list_scopes),
        define_operation(Method::DELETE, "/scopes/{slug}", "Delete a scope, and list the rest", delete_scope),
    ]
}

#[derive(Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
#[schemars(rename = "Making")]
struct SaveScopeArgs {
    slug: String,
    /// The hosts of its sites.
    apps: Vec<String>,
    /// Which of Porthole's own tools it keeps: `all`, `run_only`, or their names. Without it: `run_only`.
    #[serde(default)]
    #[schemars(schema_with = "build_string_or_array_schema")]
    core: Vec<String>,
}

fn build_string_or_array_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
    schemars::json_schema!({ "anyOf": [{ "type": "string" }, { "type": "array", "items": { "type": "string" } }] })
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Scope")]
struct ScopeResponse {
    slug: String,
    apps: Vec<String>,
    #[schemars(schema_with = "build_string_or_array_schema")]
    core: Value,
    /// Its MCP address.
    url: String,
}

impl RestContext {
    fn build_scope_response(
        &self,
        (slug, SiteScope { sites: apps, core_tools: core }): (String, SiteScope),
    ) -> ScopeResponse {
        let core = match &core[..] {
            [keyword] if keyword == "all" || keyword == "run_only" => json!(keyword),
            names => json!(names),
        };
        ScopeResponse {
            url: format!("{}/mcp/{slug}", self.origin),
            slug,
            apps: apps.iter().map(ToString::to_string).collect(),
            core,
        }
    }
}

async fn save_scope(
    context: RestContext,
    SaveScopeArgs { slug, apps, core }: SaveScopeArgs,
) -> Result<ScopeResponse, Error> {
    let scope = SiteScope::new(
        apps.iter().map(String::as_str),
        core.iter().map(String::as_str),
        &ToolSet::Full.list_tool_names(),
    )?;
    Ok(context.build_scope_response((
        scopes::save_scope(&context.caller, &slug, scope.clone(), true).await?,
        scope,
    )))
}

async fn list_scopes(context: RestContext, _: NoArgs) -> Result<List<ScopeResponse>, Error> {
    Ok(List {
        data: context
            .caller
            .run_command(ListScopes(None))
            .await?
            .into_iter()
            .map(|scope| context.build_scope_response(scope))
            .collect(),
    })
}

async fn delete_scope(context: RestContext, args: NoArgs) -> Result<List<ScopeResponse>, Error> {
    if !context.caller.run_command(DeleteScope(parse_slug(&context.parse_path_param::<String>(0)?)?)).await? {
        return Err(Error::NoSuchScope);
    }
    list_scopes(context, args).await
}
