//! URL paths that several modules use.

pub(crate) const API_ROOT: &str = "/api/v1";
/// The endpoint for app directories, which serves only the read-only tools.
pub const CONNECTOR_PATH: &str = "/mcp/connector";

/// Returns the scope or site name if `path` is a scoped MCP endpoint.
pub(crate) fn parse_scope_name(path: &str) -> Option<&str> {
    let path = Some(path.trim_end_matches('/')).filter(|path| *path != CONNECTOR_PATH)?;
    let name = path.strip_prefix("/mcp/").or_else(|| path.strip_circumfix("/api/v1/sites/", "/mcp"));
    name.filter(|name| !name.contains('/'))
}

/// The dashboard page for apps and site tools.
pub(crate) const APPS_PATH: &str = "/dashboard/apps";
