//! JSON-RPC 2.0 envelopes.

use http::StatusCode;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Number, Value, json};

/// A request id or a progress token. It is echoed with its original JSON type.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub(crate) enum RpcId {
    Number(Number),
    Text(String),
}

impl RpcId {
    pub(super) fn from_value(value: &Value) -> Option<Self> {
        Self::deserialize(value).ok().filter(|_| !value.is_f64())
    }
}

pub(super) struct RpcRequest {
    pub(super) id: RpcId,
    pub(super) method: String,
    /// Always an object.
    pub(super) params: Value,
}

pub(super) enum RpcMessage {
    Request(RpcRequest),
    Cancelled(RpcId),
    NoResponseRequired,
}

impl RpcMessage {
    pub(super) fn parse(mut message: Value) -> Result<Self, (Option<RpcId>, RpcError)> {
        let id = RpcId::from_value(&message["id"]);
        let invalid = |reason| Err((id.clone(), RpcError::invalid_request(reason)));
        if message["jsonrpc"] != "2.0" {
            return invalid("A message is an object with \"jsonrpc\": \"2.0\".");
        }
        let params = match message["params"].take() {
            Value::Null => Value::Object(Map::new()),
            params @ Value::Object(_) => params,
            _ => return invalid("params must be an object."),
        };
        let is_response = message.get("result").is_some() || message.get("error").is_some();
        match (message["method"].as_str(), message.get("id"), id.clone()) {
            (Some(method), _, Some(id)) => {
                Ok(Self::Request(RpcRequest { id, method: method.to_owned(), params }))
            }
            (Some(_), Some(_), None) => invalid("id must be a string or an integer."),
            (Some("notifications/cancelled"), None, _) => {
                Ok(RpcId::from_value(&params["requestId"]).map_or(Self::NoResponseRequired, Self::Cancelled))
            }
            (Some(_), None, _) => Ok(Self::NoResponseRequired),
            (None, ..) if is_response => Ok(Self::NoResponseRequired),
            (None, ..) => invalid("method must be a string."),
        }
    }
}

#[derive(Serialize)]
pub(crate) struct RpcError {
    #[serde(skip)]
    pub(super) status: StatusCode,
    code: i32,
    message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    data: Option<Box<Value>>,
}

impl RpcError {
    fn new(status: StatusCode, code: i32, message: impl Into<String>) -> Self {
        Self { status, code, message: message.into(), data: None }
    }

    pub(super) fn from_parse_error(error: &serde_json::Error) -> Self {
        Self::new(StatusCode::BAD_REQUEST, -32700, format!("The message is not JSON: {error}."))
    }

    pub(crate) fn invalid_request(message: &str) -> Self {
        Self::new(StatusCode::BAD_REQUEST, -32600, message)
    }

    pub(super) fn unknown_method(status: StatusCode) -> Self {
        Self::new(status, -32601, "Method not found. This server offers tools only.")
    }

    pub(super) fn invalid_params(status: StatusCode, message: impl Into<String>) -> Self {
        Self::new(status, -32602, message)
    }

    pub(super) fn internal_error(status: StatusCode, message: String) -> Self {
        Self::new(status, -32603, message)
    }

    pub(super) fn insufficient_scope() -> Self {
        Self::new(
            StatusCode::FORBIDDEN,
            -32600,
            "This tool acts on sites, and this credential may only read. Sign in again with the act scope.",
        )
    }

    pub(super) fn header_mismatch(header: &str) -> Self {
        Self::new(
            StatusCode::BAD_REQUEST,
            -32020,
            format!("The {header} header is missing or differs from the body."),
        )
    }

    pub(super) fn unsupported_version(requested: &str, supported: &[&str]) -> Self {
        let data = Some(Box::new(json!({ "supported": supported, "requested": requested })));
        Self { data, ..Self::new(StatusCode::BAD_REQUEST, -32022, "Unsupported protocol version.") }
    }

    pub(crate) fn to_message(&self, id: Option<&RpcId>) -> String {
        match id {
            Some(id) => json!({ "jsonrpc": "2.0", "id": id, "error": self }),
            None => json!({ "jsonrpc": "2.0", "error": self }),
        }
        .to_string()
    }
}

pub(super) fn format_response(id: &RpcId, result: impl Serialize) -> String {
    #[derive(Serialize)]
    struct RpcResponse<'a, T> {
        jsonrpc: &'static str,
        id: &'a RpcId,
        result: T,
    }
    serde_json::to_string(&RpcResponse { jsonrpc: "2.0", id, result }).unwrap_or_default()
}

pub(super) fn format_notification(method: &str, params: &Value) -> String {
    json!({ "jsonrpc": "2.0", "method": method, "params": params }).to_string()
}
