//! Tests the conversion of a tool call's arguments to a node's `Job`.

use std::sync::Arc;

use porthole_wire::{Job, JobKind, WaitUntil};
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::fakes::{
    FailingNode, {self},
};

async fn capture_job(tool: &str, arguments: Value) -> Result<Job, String> {
    let node = Arc::new(FailingNode::default());
    let reply = fakes::call_tool(&fakes::create_gateway_with_nodes(node.clone()), tool, arguments).await;
    node.0.lock().unwrap().pop().ok_or(reply.text)
}

#[tokio::test(start_paused = true)]
async fn requested_waits_are_added_to_default_timeout() {
    for (tool, mut arguments, timeout_ms) in [
        ("read_page", json!({}), 30_000),
        ("read_page", json!({ "waitForTimeout": 2000, "waitForSelector": "a" }), 42_000),
        ("export", json!({ "waitForTimeout": 40_000, "timeout": 0 }), 70_000),
        ("export", json!({ "gotoOptions": { "timeout": 110_000 }, "waitForTimeout": 40_000 }), 120_000),
        ("export", json!({ "timeout": 500 }), 500),
    ] {
        arguments["url"] = "a.example".into();
        assert_eq!(capture_job(tool, arguments).await.unwrap().timeout_ms, timeout_ms);
    }
}

#[tokio::test(start_paused = true)]
async fn list_argument_accepts_comma_separated_and_json_strings() {
    for goto_options in [
        json!({ "waitUntil": "Load, networkidle0" }),
        json!({ "waitUntil": ["load", "network_idle0", "load"] }),
        json!({ "waitUntil": r#" ["load", "networkidle0"]"# }),
        json!(r#"{"waitUntil": ["load", "networkidle0"]}"#),
    ] {
        let job =
            capture_job("export", json!({ "url": "a.example", "gotoOptions": goto_options })).await.unwrap();
        assert!(
            matches!(job.kind, JobKind::Export(export) if export.wait_until == [WaitUntil::Load, WaitUntil::NetworkIdle0])
        );
    }
}

proptest! {
    #[test]
    fn validated_arguments_always_deserialize(
        tool in "read_page|export",
        mut arguments in crate::dispatch::generate_json("format|offset|maxChars|timeout|gotoOptions|waitUntil", "load|html|1e9|7| ?"),
    ) {
        if arguments.is_object() {
            arguments["url"] = "a.example".into();
        }
        if let Err(message) = crate::block_on(capture_job(&tool, arguments)) {
            prop_assert!(!message.starts_with("Invalid arguments"), "{}", message);
        }
    }
}
