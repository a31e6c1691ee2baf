//! Tests the response to each kind of MCP request, in validation order.

use std::sync::Arc;

use axum::body::Body;
use porthole_gateway::{AppState, ServerSettings, host::BackgroundSpawner, router};
use proptest::prelude::*;
use serde_json::{Value, json};
use tower_service::Service;

use crate::fakes;

const TOKEN: &str = "a-token-of-some-length";
const MODERN_PROTOCOL_VERSION: &str = "2026-07-28";

#[derive(Clone)]
struct McpRequest {
    method: &'static str,
    headers: Vec<(&'static str, String)>,
    body: String,
    public_url: &'static str,
}

impl McpRequest {
    fn from_body(body: impl std::fmt::Display) -> Self {
        let request = Self { method: "POST", headers: Vec::new(), body: body.to_string(), public_url: "" };
        request
            .with_header("host", "localhost")
            .with_header("content-type", "application/json")
            .with_header("authorization", &format!("Bearer {TOKEN}"))
    }

    fn new_legacy(method: &str, params: &Value) -> Self {
        Self::from_body(json!({ "jsonrpc": "2.0", "id": "a", "method": method, "params": params }))
    }

    fn new_with_version(version: &str, method: &str, mut params: Value) -> Self {
        params["_meta"] = json!({
            "io.modelcontextprotocol/protocolVersion": version, "io.modelcontextprotocol/clientCapabilities": {},
        });
        let request = Self::new_legacy(method, &params)
            .with_header("mcp-protocol-version", version)
            .with_header("mcp-method", method);
        request.with_header("mcp-name", params["name"].as_str().unwrap_or(""))
    }

    fn new_modern(method: &str, params: Value) -> Self {
        Self::new_with_version(MODERN_PROTOCOL_VERSION, method, params)
    }

    /// An empty value removes the header.
    fn with_header(mut self, name: &'static str, value: &str) -> Self {
        self.headers.retain(|(other_name, _)| *other_name != name);
        self.headers.extend((!value.is_empty()).then(|| (name, value.to_owned())));
        self
    }

    async fn send(self) -> (u16, Value) {
        let settings = fakes::read_settings(
            &[
                ("PORTHOLE_TOKEN", TOKEN),
                ("PORTHOLE_PUBLIC_URL", self.public_url),
                ("PORTHOLE_MASTER_KEY", &TOKEN.repeat(2)),
            ],
            ServerSettings::read,
        );
        let state = AppState::new(fakes::create_gateway(), settings, Arc::new(fakes::EmptyStore));
        let request = http::Request::builder()
            .method(self.method)
            .uri("/mcp/connector")
            .extension(BackgroundSpawner(Arc::new(drop)));
        let request =
            self.headers.iter().fold(request, |request, (name, value)| request.header(*name, value));
        let response = router(state).call(request.body(Body::from(self.body)).unwrap()).await.unwrap();
        assert!(!response.headers().contains_key("mcp-session-id"));
        let status = response.status().as_u16();
        let body = axum::body::to_bytes(response.into_body(), usize::MAX).await.unwrap();
        (status, serde_json::from_slice(&body).unwrap_or_default())
    }
}

#[tokio::test(start_paused = true)]
async fn requests_return_expected_status_and_error_code() {
    let empty_params = || json!({});
    let ping = McpRequest::new_legacy("ping", &empty_params());
    let call = McpRequest::new_modern(
        "tools/call",
        json!({ "name": "export", "arguments": { "url": "a.example" } }),
    );
    let cases = [
        (
            McpRequest { method: "GET", ..ping.clone() }.with_header("origin", "https://evil.example"),
            403,
            Some(-32600),
        ),
        (McpRequest { method: "GET", ..ping.clone() }.with_header("authorization", ""), 405, None),
        (McpRequest { method: "DELETE", ..ping.clone() }, 405, None),
        (McpRequest::from_body("{").with_header("authorization", ""), 401, Some(-32600)),
        (
            ping.clone().with_header("authorization", "Bearer pk_0123456789abcdef_while-storage-is-down"),
            503,
            Some(-32600),
        ),
        (ping.clone().with_header("content-type", "text/plain"), 415, Some(-32600)),
        (ping.clone().with_header("content-type", "Application/JSON; charset=utf-8"), 200, None),
        (McpRequest::from_body(" ".repeat(2 << 20)), 413, Some(-32600)),
        (McpRequest::from_body("{"), 400, Some(-32700)),
        (McpRequest::from_body(format!("\u{feff}{}\r\n", ping.body)), 200, None),
        (McpRequest::from_body("7"), 400, Some(-32600)),
        (McpRequest::from_body(json!({ "id": 1, "method": "ping" })), 400, Some(-32600)),
        (McpRequest::from_body(json!({ "jsonrpc": "2.0", "id": null, "method": "ping" })), 400, Some(-32600)),
        (
            McpRequest::from_body(json!({ "jsonrpc": "2.0", "method": "notifications/initialized" })),
            202,
            None,
        ),
        (
            McpRequest::from_body(
                json!({ "jsonrpc": "2.0", "method": "notifications/cancelled", "params": { "requestId": 1 } }),
            ),
            202,
            None,
        ),
        (
            McpRequest::new_legacy("tools/list", &empty_params())
                .with_header("mcp-protocol-version", MODERN_PROTOCOL_VERSION),
            400,
            Some(-32602),
        ),
        (call.clone().with_header("mcp-protocol-version", ""), 400, Some(-32020)),
        (call.clone().with_header("mcp-protocol-version", "2025-11-25"), 400, Some(-32020)),
        (McpRequest::new_with_version("2099-01-01", "tools/list", empty_params()), 400, Some(-32022)),
        (ping.clone().with_header("mcp-protocol-version", "1999-01-01"), 400, Some(-32022)),
        (call.clone().with_header("mcp-method", "Tools/Call"), 400, Some(-32020)),
        (call.clone().with_header("mcp-name", ""), 400, Some(-32020)),
        (call.clone().with_header("mcp-name", "=?base64?ZXhwb3J0?="), 200, None),
        (McpRequest::new_modern("initialize", empty_params()), 404, Some(-32601)),
        (McpRequest::new_modern("ping", empty_params()), 404, Some(-32601)),
        (McpRequest::new_legacy("resources/list", &empty_params()), 200, Some(-32601)),
        (McpRequest::new_modern("tools/call", json!({ "name": "nothing" })), 200, Some(-32602)),
        (
            McpRequest::new_legacy("tools/call", &json!({ "name": "export", "arguments": [] })),
            200,
            Some(-32602),
        ),
        (call.with_header("mcp-session-id", "any").with_header("last-event-id", "1"), 200, None),
    ];
    for (row_index, (request, expected_status, expected_code)) in cases.into_iter().enumerate() {
        let (actual_status, message) = request.send().await;
        assert_eq!(
            (actual_status, message["error"]["code"].as_i64()),
            (expected_status, expected_code),
            "row {row_index}: {message}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn invalid_arguments_and_failed_reads_return_error_results() {
    for arguments in [json!({}), json!({ "url": "a.example" })] {
        let (status, message) =
            McpRequest::new_modern("tools/call", json!({ "name": "export", "arguments": arguments }))
                .send()
                .await;
        assert_eq!((status, &message["id"], &message["result"]["isError"]), (200, &json!("a"), &json!(true)));
        assert_eq!(message["result"]["resultType"], "complete");
    }
}

#[tokio::test]
async fn initialize_negotiates_legacy_protocol_version() {
    for (requested_version, expected_version) in
        [("2025-03-26", "2025-03-26"), (MODERN_PROTOCOL_VERSION, "2025-11-25"), ("soon", "2025-11-25")]
    {
        let (_, message) =
            McpRequest::new_legacy("initialize", &json!({ "protocolVersion": requested_version }))
                .send()
                .await;
        assert_eq!(message["result"]["protocolVersion"], expected_version);
    }
}

#[tokio::test]
async fn batch_is_accepted_only_in_supporting_protocol_versions() {
    let build_ping = |id| json!({ "jsonrpc": "2.0", "id": id, "method": "ping" });
    let batch = McpRequest::from_body(
        json!([build_ping(1), { "jsonrpc": "2.0", "method": "notifications/initialized" }, build_ping(2)]),
    );
    let (_, responses) = batch.clone().send().await;
    assert_eq!(
        responses.as_array().unwrap().iter().map(|response| &response["id"]).collect::<Vec<_>>(),
        [1, 2]
    );
    assert_eq!(batch.with_header("mcp-protocol-version", "2025-06-18").send().await.0, 400);
}

#[tokio::test]
async fn hosted_server_accepts_public_host_and_any_https_origin() {
    let hosted_request =
        McpRequest { public_url: "https://mcp.example", ..McpRequest::new_legacy("ping", &json!({})) }
            .with_header("host", "MCP.example");
    for (header, value, status) in [
        ("origin", "https://claude.ai", 200),
        ("origin", "http://a.example", 403),
        ("host", "other.example", 403),
    ] {
        assert_eq!(hosted_request.clone().with_header(header, value).send().await.0, status, "{value}");
    }
}

pub(crate) fn generate_json(
    key_pattern: &'static str,
    string_pattern: &'static str,
) -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        any::<f64>().prop_map(Value::from),
        string_pattern.prop_map(Value::from),
    ];
    leaf.prop_recursive(3, 16, 4, move |inner| {
        prop_oneof![
            1 => prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
            4 => prop::collection::vec((key_pattern, inner), 0..5).prop_map(Value::from_iter),
        ]
    })
}

proptest! {
    #[test]
    fn arbitrary_message_returns_json_rpc_response(
        mut message in generate_json("id|method|params|name|arguments|_meta|progressToken", "tools/call|ping|export|.{0,3}")
    ) {
        if message.is_object() {
            message["jsonrpc"] = "2.0".into();
        }
        let (status, response) = crate::block_on(McpRequest::from_body(message).send());
        prop_assert!(status == 202 || response.is_array() || response["jsonrpc"] == "2.0");
    }
}
