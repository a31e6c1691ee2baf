//! Tests that, with `PORTHOLE_TOOL_PREFIX=browserless_`, the connector is a drop-in replacement for the Browserless
//! Connector.

use porthole_tests::{
    fixtures::mock_site::MockSite,
    harness::hosts::{Host, HostKind},
};
use serde_json::{Value, json};

crate::scenarios!(
    own(IN_PROCESS): [tool_schemas_match_browserless_connector],
);

/// Returns the argument schemas that the Browserless Connector documents, plus the `markdown` and `screenshot` formats.
/// Porthole may accept more arguments and has longer descriptions.
fn build_documented_schemas() -> Value {
    let (string_schema, number_schema) = (json!({ "type": "string" }), json!({ "type": "number" }));
    let build_enum_array_schema = |choices: Value| json!({ "type": "array", "items": { "enum": choices } });
    let default_true_schema = json!({ "type": "boolean", "default": true });
    let wait_until_schema =
        json!({ "anyOf": [{ "enum": ["load", "domcontentloaded", "networkidle0", "networkidle2"] }] });
    json!({
        "browserless_read_page": {
            "url": string_schema, "format": { "enum": ["text", "html", "links", "elements", "markdown", "screenshot"], "default": "text" },
            "selector": string_schema, "waitForSelector": string_schema, "waitForTimeout": { "type": "number", "minimum": 0, "maximum": 10_000 },
        },
        "browserless_export": {
            "url": string_schema, "gotoOptions": { "properties": { "waitUntil": wait_until_schema, "timeout": number_schema } },
            "bestAttempt": { "type": "boolean" }, "waitForTimeout": number_schema, "timeout": number_schema,
        },
        "browserless_search": {
            "query": string_schema, "limit": { "type": "number", "default": 10, "maximum": 100 },
            "sources": { "items": { "enum": ["web", "news", "images"] }, "default": ["web"] },
            "tbs": { "type": "string", "enum": ["day", "week", "month", "year"] }, "categories": build_enum_array_schema(json!(["github", "research", "pdf"])),
            "lang": { "type": "string", "default": "en" }, "country": string_schema, "location": string_schema, "timeout": number_schema,
        },
        "browserless_map": {
            "url": string_schema, "search": string_schema, "limit": { "type": "number", "default": 100, "maximum": 500 },
            "sitemap": { "enum": ["include", "skip", "only"], "default": "include" },
            "includeSubdomains": default_true_schema, "ignoreQueryParameters": default_true_schema, "timeout": number_schema,
        },
        "browserless_performance": {
            "url": string_schema, "categories": build_enum_array_schema(json!(["performance", "accessibility", "best-practices", "seo", "pwa"])),
            "device": { "enum": ["mobile", "desktop"], "default": "mobile" }, "timeout": number_schema,
        },
    })
}

fn assert_includes(actual: &Value, expected: &Value, json_path: &str) {
    match expected {
        Value::Object(fields) => {
            for (key, field) in fields {
                assert_includes(&actual[key], field, &format!("{json_path}.{key}"));
            }
        }
        Value::Array(items) if items[0].is_object() => assert_includes(&actual[0], &items[0], json_path),
        _ => assert_eq!(actual, expected, "{json_path}"),
    }
}

async fn tool_schemas_match_browserless_connector(kind: HostKind) {
    let (host, site) =
        (Host::start_gateway(kind, &[("PORTHOLE_TOOL_PREFIX", "browserless_")]).await, MockSite::start());
    let client = host.connect_mcp_client().await;
    let (tools, documented_schemas) = (client.list_tools().await, build_documented_schemas());
    assert_eq!(tools.len(), 5);
    for (tool, (name, arguments)) in tools.iter().zip(documented_schemas.as_object().unwrap()) {
        assert_eq!(tool.name, *name);
        assert_includes(&tool.input_schema["properties"], arguments, name);
        assert_eq!(tool.input_schema["required"], json!([arguments.as_object().unwrap().keys().next()]));
    }
    client
        .call_tool("browserless_read_page", json!({ "url": site.serve_page("/", "Renamed") }))
        .await
        .assert_body_eq("Renamed");
    host.stop().await;
}
