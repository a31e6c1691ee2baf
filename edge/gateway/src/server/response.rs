//! Responses that several transports return.

use axum::response::{IntoResponse, Response};
use http::{StatusCode, header};

/// Builds a JSON-RPC error without an `id`, for a request rejected before its message was parsed.
pub(super) fn reject_request(status: StatusCode, message: &str) -> Response {
    build_json_response(status, super::mcp::RpcError::invalid_request(message).to_message(None))
}

pub(crate) fn build_json_response(status: StatusCode, body: String) -> Response {
    (status, [(header::CONTENT_TYPE, "application/json")], body).into_response()
}
