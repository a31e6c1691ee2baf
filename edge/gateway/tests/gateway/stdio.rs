//! Tests MCP over the newline-delimited stdio transport.

use futures::{StreamExt, stream};
use porthole_gateway::ToolSet;
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::{fakes, mutation};

async fn collect_responses(input: impl AsRef<[u8]>, chunk_bytes: usize) -> Vec<Value> {
    let chunks: Vec<_> = input.as_ref().chunks(chunk_bytes).map(|chunk| Ok(chunk.to_vec().into())).collect();
    fakes::create_local_client(fakes::create_gateway())
        .serve_stdio(ToolSet::Full, stream::iter(chunks))
        .map(|line| line.parse::<Value>().unwrap())
        .collect()
        .await
}

fn build_call_request(id: u32) -> Value {
    json!({ "jsonrpc": "2.0", "id": id, "method": "tools/call", "params": { "name": "export", "arguments": { "url": "é.example" } } })
}

fn build_ping_request(id: u32) -> Value {
    json!({ "jsonrpc": "2.0", "id": id, "method": "ping" })
}

fn extract_ids(responses: &[Value]) -> Value {
    responses.iter().map(|response| response["id"].clone()).collect()
}

#[tokio::test(start_paused = true)]
async fn cancelled_call_gets_no_response() {
    let cancel =
        json!({ "jsonrpc": "2.0", "method": "notifications/cancelled", "params": { "requestId": 1 } });
    assert_eq!(
        extract_ids(
            &collect_responses(
                &format!("{}\n{}\n{cancel}\n", build_call_request(1), build_call_request(2)),
                999
            )
            .await
        ),
        json!([2])
    );
}

#[tokio::test]
async fn invalid_or_oversized_line_does_not_affect_later_requests() {
    let input = format!("nonsense\n{}\n{}\n", "x".repeat(3 << 20), build_ping_request(1));
    assert_eq!(extract_ids(&collect_responses(&input, 8192).await), json!([null, null, 1]));
}

fn build_sample_messages() -> Vec<Value> {
    let meta = json!({ "io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {}, "progressToken": 1 });
    let build_request =
        |method, params| json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params });
    let calls = [
        (
            "read_page",
            json!({ "url": "a.example", "format": "markdown", "offset": 1, "maxChars": 9, "find": "a", "waitForTimeout": 1 }),
        ),
        (
            "export",
            json!({ "url": "a.example", "timeout": 9, "gotoOptions": { "waitUntil": ["load"], "timeout": 9 } }),
        ),
        ("map", json!({ "url": "a.example/docs", "search": "a", "limit": 9 })),
        ("search", json!({ "query": "a", "lang": "de", "country": "de", "sources": ["web"] })),
        ("browse_act", json!({ "sessionId": "run_owner_1", "action": "fill", "ref": "e1", "value": "a" })),
        (
            "site_run",
            json!({ "task": "search for a", "targetUrl": "a.example", "allowedDestinations": ["a.example"], "waitSeconds": 0 }),
        ),
        ("a_example__search", json!({ "query": "a" })),
    ];
    let calls = calls.map(|(name, arguments)| {
        build_request("tools/call", json!({ "name": name, "arguments": arguments, "_meta": meta }))
    });
    let other_messages = [
        build_request("initialize", json!({ "protocolVersion": "2025-03-26" })),
        json!([build_call_request(1), build_ping_request(2)]),
    ];
    calls.into_iter().chain(other_messages).collect()
}

proptest! {
    #[test]
    fn mutated_message_does_not_affect_later_requests(
        mut input in prop_oneof![
            mutation::mutate_bytes(build_sample_messages().iter().map(|message| message.to_string().into()).collect()),
            mutation::mutate_json(build_sample_messages()).prop_map(|message| message.to_string().into()),
        ]
    ) {
        input.extend(format!("\n{}", build_ping_request(777)).bytes());
        let responses = crate::block_on(collect_responses(input, 64));
        prop_assert!(responses.iter().any(|response| response["id"] == 777));
        prop_assert!(responses.iter().all(|response| response.is_array() || response["jsonrpc"] == "2.0"));
    }

    #[test]
    fn calls_run_concurrently_at_any_chunk_size(chunk_bytes in 1..200_usize) {
        let input = format!("\u{feff}{}\r\n\r\n{}", build_call_request(1), build_ping_request(2));
        prop_assert_eq!(extract_ids(&crate::block_on(collect_responses(&input, chunk_bytes))), json!([2, 1]));
    }
}
