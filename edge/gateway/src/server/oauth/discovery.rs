//! OAuth discovery: the `WWW-Authenticate` challenge, and the resource and server metadata.

use axum::{
    Extension,
    response::{IntoResponse, Response},
};
use http::{StatusCode, Uri};
use serde_json::json;
use url::Url;

use super::response::{OAuthError, build_json_response};
use crate::{
    auth::Permission,
    context::{paths::CONNECTOR_PATH, state::Origin},
    server::extract::FormFields,
};

const RESOURCE_METADATA_PATH: &str = "/.well-known/oauth-protected-resource";

/// Returns the highest permission that `path` uses, or `None` if it is neither the root nor an MCP endpoint.
fn get_max_permission(path: &str) -> Option<Permission> {
    match path.trim_end_matches('/') {
        CONNECTOR_PATH => Some(Permission::Read),
        "" | "/mcp" => Some(Permission::Act),
        path => crate::context::paths::parse_scope_name(path).map(|_| Permission::Act),
    }
}

/// The value of `WWW-Authenticate` for the endpoint at `uri`.
pub(crate) fn build_challenge(origin: &Origin, uri: &Uri, error: Option<&str>) -> String {
    let error = error.map_or_default(|error| format!("error=\"{error}\", "));
    let scope = get_max_permission(uri.path()).unwrap_or(Permission::Read);
    let path =
        uri.path_and_query().map_or("", |path_and_query| path_and_query.as_str()).replace(['"', '\\'], "");
    format!("Bearer {error}resource_metadata=\"{origin}{RESOURCE_METADATA_PATH}{path}\", scope=\"{scope}\"")
}

/// Validates the `resource` fields, and returns the highest permission that they need.
pub(super) fn get_resource_permission(
    origin: &Origin,
    fields: &FormFields,
) -> Result<Permission, OAuthError> {
    fields.get_all("resource").try_fold(Permission::Read, |max_permission, resource| {
        let local_url = Url::parse(resource)
            .ok()
            .filter(|url| url.origin().ascii_serialization() == origin.as_str() && url.fragment().is_none());
        let scope = local_url
            .and_then(|url| get_max_permission(url.path()))
            .ok_or(OAuthError("invalid_target", "That resource is not one of this server's."))?;
        Ok(if scope == Permission::Act { scope } else { max_permission })
    })
}

/// Whether a `resource` field identifies an endpoint. The bare origin, like a missing field, matches every endpoint.
pub(super) fn has_endpoint_resource(fields: &FormFields) -> bool {
    fields.get_all("resource").flat_map(Url::parse).any(|url| !url.path().trim_end_matches('/').is_empty())
}

/// Whether the request has `resource` fields, and all of them identify read-only endpoints.
pub(super) fn is_limited_to_read(origin: &Origin, fields: &FormFields) -> Result<bool, OAuthError> {
    Ok(get_resource_permission(origin, fields)? == Permission::Read && fields.get("resource").is_some())
}

/// Each endpoint has separate metadata, because some clients require `resource` to equal the configured URL exactly.
pub(super) async fn serve_resource_metadata(Extension(origin): Extension<Origin>, uri: Uri) -> Response {
    let path = uri.path().trim_start_matches(RESOURCE_METADATA_PATH);
    let Some(scope) = get_max_permission(path) else { return StatusCode::NOT_FOUND.into_response() };
    let query = uri.query().map_or_default(|query| format!("?{query}"));
    let document = json!({
        "resource": format!("{origin}{path}{query}"),
        "resource_name": "Porthole",
        "authorization_servers": [origin.as_str()],
        "scopes_supported": scope.to_string().split(' ').collect::<Vec<_>>(),
        "bearer_methods_supported": ["header"],
        "resource_policy_uri": format!("{origin}/privacy"),
        "resource_tos_uri": format!("{origin}/terms"),
    });
    build_json_response(StatusCode::OK, &document)
}

pub(super) async fn serve_server_metadata(Extension(origin): Extension<Origin>) -> Response {
    let document = json!({
        "issuer": origin.as_str(),
        "authorization_endpoint": format!("{origin}/oauth/authorize"),
        "token_endpoint": format!("{origin}/oauth/token"),
        "registration_endpoint": format!("{origin}/oauth/register"),
        "revocation_endpoint": format!("{origin}/oauth/revoke"),
        "response_types_supported": ["code"],
        "response_modes_supported": ["query"],
        "grant_types_supported": super::register::GRANT_TYPES,
        "scopes_supported": ["read", "act"],
        "code_challenge_methods_supported": ["S256"],
        "token_endpoint_auth_methods_supported": super::register::AUTH_METHODS,
        "revocation_endpoint_auth_methods_supported": super::register::AUTH_METHODS,
        "client_id_metadata_document_supported": true,
        "authorization_response_iss_parameter_supported": true,
    });
    build_json_response(StatusCode::OK, &document)
}
