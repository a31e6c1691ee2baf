//! Detects the MCP revision of each request separately, because clients mix revisions on one connection.

use base64::{Engine, prelude::BASE64_STANDARD};
use http::StatusCode;

use super::jsonrpc::{RpcError, RpcRequest};

const MODERN_VERSION: &str = "2026-07-28";
/// Newest first.
pub(super) const SUPPORTED_VERSIONS: [&str; 5] =
    [MODERN_VERSION, "2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"];
const VERSION_KEY: &str = "io.modelcontextprotocol/protocolVersion";
const CAPABILITIES_KEY: &str = "io.modelcontextprotocol/clientCapabilities";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ProtocolGeneration {
    /// Begins with `initialize`.
    Legacy,
    /// Each request carries the client's version and capabilities in `_meta`.
    Modern,
}

/// The HTTP headers that repeat parts of a message.
#[derive(Clone, Copy)]
pub(crate) struct McpHeaders<'a> {
    pub(crate) version: Option<&'a str>,
    pub(crate) method: Option<&'a str>,
    pub(crate) name: Option<&'a str>,
}

pub(super) fn detect_generation(
    request: &RpcRequest,
    headers: Option<McpHeaders<'_>>,
) -> Result<ProtocolGeneration, RpcError> {
    let meta = &request.params["_meta"];
    let mut version = headers.and_then(|headers| headers.version);
    let is_modern_date =
        |version: &str| version.starts_with(|c: char| c.is_ascii_digit()) && version >= MODERN_VERSION;
    if meta.get(VERSION_KEY).is_some() || version.is_some_and(is_modern_date) {
        let declared_version = meta[VERSION_KEY].as_str().filter(|_| meta[CAPABILITIES_KEY].is_object());
        if declared_version.is_none() {
            let message = format!("params._meta needs {VERSION_KEY} and {CAPABILITIES_KEY}.");
            return Err(RpcError::invalid_params(StatusCode::BAD_REQUEST, message));
        }
        if headers.is_some() && version != declared_version {
            return Err(RpcError::header_mismatch("MCP-Protocol-Version"));
        }
        version = declared_version;
    }
    match version {
        Some(MODERN_VERSION) => headers
            .map_or(Ok(()), |headers| check_headers_match_body(request, headers))
            .map(|()| ProtocolGeneration::Modern),
        Some(version) if !SUPPORTED_VERSIONS.contains(&version) => {
            Err(RpcError::unsupported_version(version, &SUPPORTED_VERSIONS))
        }
        _ => Ok(ProtocolGeneration::Legacy),
    }
}

/// Returns the `protocolVersion` for the `initialize` response.
pub(super) fn negotiate_version(requested: Option<&str>) -> &'static str {
    SUPPORTED_VERSIONS[1..]
        .iter()
        .find(|version| Some(**version) == requested)
        .unwrap_or(&SUPPORTED_VERSIONS[1])
}

pub(super) fn supports_batches(headers: Option<McpHeaders<'_>>) -> bool {
    headers
        .and_then(|headers| headers.version)
        .is_none_or(|version| SUPPORTED_VERSIONS[3..].contains(&version))
}

fn check_headers_match_body(request: &RpcRequest, headers: McpHeaders<'_>) -> Result<(), RpcError> {
    if headers.method != Some(&request.method) {
        return Err(RpcError::header_mismatch("Mcp-Method"));
    }
    match request.params["name"].as_str() {
        Some(name)
            if request.method == "tools/call"
                && headers.name.and_then(decode_header).as_deref() != Some(name) =>
        {
            Err(RpcError::header_mismatch("Mcp-Name"))
        }
        _ => Ok(()),
    }
}

fn decode_header(header: &str) -> Option<String> {
    match header.strip_circumfix("=?base64?", "?=") {
        Some(encoded) => String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok(),
        None => Some(header.to_owned()),
    }
}
