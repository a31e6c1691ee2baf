//! The result of dispatching a message, and the parts that all method handlers share.

use std::sync::LazyLock;

use futures::{future::BoxFuture, stream::BoxStream};
use http::StatusCode;
use serde::Serialize;
use serde_json::{
    Value, json,
    value::{RawValue, to_raw_value},
};

use super::{
    jsonrpc,
    jsonrpc::{RpcError, RpcId},
    version::ProtocolGeneration,
};

pub(crate) enum DispatchResult {
    /// No response is required.
    Accepted,
    /// No response is required, and the client has cancelled the call with this id.
    Cancel(RpcId),
    Ready(StatusCode, String),
    /// Like `Ready`, but available only after a node has responded.
    Pending(BoxFuture<'static, (StatusCode, String)>),
    /// Notifications, followed by the response. The id is `None` for a batch.
    Stream(Option<RpcId>, BoxStream<'static, String>),
}

impl DispatchResult {
    pub(super) fn from_error(id: Option<&RpcId>, error: &RpcError) -> Self {
        Self::Ready(error.status, error.to_message(id))
    }
}

const PUBLIC_CACHE_TTL_MS: u32 = 300_000;

pub(super) fn take_arguments(params: &mut Value) -> Result<Value, RpcError> {
    match params["arguments"].take() {
        Value::Null => Ok(json!({})),
        arguments @ Value::Object(_) => Ok(arguments),
        _ => Err(RpcError::invalid_params(StatusCode::OK, "arguments must be an object.")),
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum CachePolicy {
    Public,
    /// The result is specific to one account, and changes when that account learns tools.
    Private,
    /// The method is cacheable, but this result has a TTL of 0.
    AlwaysRevalidate,
    NotCacheable,
}

/// Formats a response, with the result fields that `ProtocolGeneration::Modern` requires.
pub(super) fn format_result(
    id: &RpcId,
    generation: ProtocolGeneration,
    cache_policy: CachePolicy,
    result: impl Serialize,
) -> String {
    #[derive(Serialize)]
    #[serde(rename_all = "camelCase")]
    struct ModernResult<T> {
        #[serde(flatten)]
        result: T,
        result_type: &'static str,
        #[serde(rename = "_meta")]
        meta: &'static RawValue,
        #[serde(skip_serializing_if = "Option::is_none")]
        ttl_ms: Option<u32>,
        #[serde(skip_serializing_if = "Option::is_none")]
        cache_scope: Option<&'static str>,
    }
    static SERVER_META: LazyLock<Box<RawValue>> = LazyLock::new(|| {
        to_raw_value(&json!({ "io.modelcontextprotocol/serverInfo": build_server_info() }))
            .unwrap_or_default()
    });
    if generation == ProtocolGeneration::Legacy {
        return jsonrpc::format_response(id, result);
    }
    let (ttl_ms, cache_scope) = match cache_policy {
        CachePolicy::Public => (Some(PUBLIC_CACHE_TTL_MS), Some("public")),
        CachePolicy::Private | CachePolicy::AlwaysRevalidate => (Some(0), Some("private")),
        CachePolicy::NotCacheable => (None, None),
    };
    jsonrpc::format_response(
        id,
        ModernResult { result, result_type: "complete", meta: &SERVER_META, ttl_ms, cache_scope },
    )
}

pub(super) fn build_server_info() -> Value {
    json!({ "name": "porthole", "title": "Porthole", "version": env!("CARGO_PKG_VERSION") })
}
