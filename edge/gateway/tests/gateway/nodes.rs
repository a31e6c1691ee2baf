//! Tests the gateway's client for remote nodes: routing, failover and stream parsing.

use std::sync::{Arc, Mutex};

use bytes::Bytes;
use futures::{FutureExt, StreamExt, stream};
use porthole_gateway::{
    FleetSettings, RemoteNodes,
    host::{ByteStream, HttpClient, HttpError, ResponseFuture},
};
use porthole_wire::{Job, PROTOCOL_VERSION, VERSION_HEADER};
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::{fakes, mutation};

/// Returns the next scripted response to each request, and records the target node. Status 0 simulates a failed
/// connection, and 409 a node with a newer protocol version.
struct ScriptedHttpClient(Mutex<Vec<(u16, ByteStream)>>, Mutex<Vec<String>>);

impl HttpClient for ScriptedHttpClient {
    fn send(&self, request: http::Request<Bytes>, _: porthole_wire::AddressFilter) -> ResponseFuture {
        let may_queue = serde_json::from_slice::<Job>(request.body()).unwrap().may_queue;
        self.1.lock().unwrap().push(format!(
            "{}{}",
            &request.uri().host().unwrap()[..1],
            if may_queue { "+" } else { "" }
        ));
        let (status, body) = self.0.lock().unwrap().remove(0);
        let response = http::Response::builder()
            .status(status)
            .header(VERSION_HEADER, if status == 409 { "999" } else { PROTOCOL_VERSION });
        async move { response.body(body).map_err(|_| HttpError::ConnectionFailed) }.boxed()
    }
}

fn split_into_chunks(text: &str, chunk_bytes: usize) -> ByteStream {
    stream::iter(
        text.as_bytes().chunks(chunk_bytes).map(|chunk| Ok(chunk.to_vec().into())).collect::<Vec<_>>(),
    )
    .boxed()
}

/// Calls `tool` until `responses` is exhausted. Returns the last reply and the nodes that were requested, with `+`
/// where the job had `may_queue` set.
async fn run_failover(tool: &str, nodes: &str, responses: Vec<(u16, ByteStream)>) -> (String, String) {
    let settings = [("PORTHOLE_NODES", nodes), ("PORTHOLE_NODE_SECRET", "s"), ("PORTHOLE_REGION", "EU")];
    let http_client = Arc::new(ScriptedHttpClient(responses.into(), Mutex::default()));
    let nodes = RemoteNodes::new(
        &fakes::read_settings(&settings, FleetSettings::read),
        &(http_client.clone() as _),
        Arc::new(fakes::TokioClock),
    );
    let (gateway, mut reply) = (fakes::create_gateway_with_nodes(Arc::new(nodes)), String::new());
    while !http_client.0.lock().unwrap().is_empty() {
        reply = fakes::call_tool(&gateway, tool, json!({ "url": "site.example" })).await.text;
    }
    (reply, http_client.1.lock().unwrap().join(" "))
}

async fn get_single_node_reply(responses: Vec<(u16, ByteStream)>) -> String {
    run_failover("read_page", "a.example", responses).await.0
}

const SAMPLE_EVENT_STREAM: &str =
    ":\n\ndata: {\"progress\":\"opening\"}\r\n\r\ndata: {\"failed\":{\"network\":\"é中\"}}\n\n";

/// An audit has no affinity, so its nodes are tried round-robin.
#[tokio::test(start_paused = true)]
async fn job_is_routed_to_nearest_available_node() {
    let (completed, truncated, crashed) = (
        (200, SAMPLE_EVENT_STREAM),
        (200, &SAMPLE_EVENT_STREAM[..40]),
        (200, "data: {\"failed\":\"crashed\"}\n\n"),
    );
    let (queue_full, unreachable_node, draining, newer_version) = ((429, ""), (0, ""), (503, ""), (409, ""));
    for (responses, expected_route, expected_text) in [
        (&[completed, completed, completed][..], "b c b", "é中"),
        (&[queue_full, queue_full, completed], "b c a", "é中"),
        (&[queue_full, queue_full, queue_full, queue_full, completed], "b c a d b+", "é中"),
        (
            &[queue_full, unreachable_node, queue_full, draining, queue_full, completed],
            "b c a d b+ a+",
            "é中",
        ),
        (&[truncated, crashed, completed], "b c a", "é中"),
        (&[unreachable_node, completed, completed, completed], "b c c c", "é中"),
        (&[crashed, crashed, crashed], "b c a", "crashed the browser tab"),
        (
            &[unreachable_node, newer_version, unreachable_node, unreachable_node],
            "b c a d",
            "another version",
        ),
        (&[queue_full, newer_version, draining, unreachable_node, queue_full], "b c a d b+", "queue is full"),
        (
            &[unreachable_node, unreachable_node, unreachable_node, unreachable_node],
            "b c a d",
            "no browser node could be reached",
        ),
    ] {
        let responses =
            responses.iter().map(|(status, body)| (*status, split_into_chunks(body, 99))).collect();
        let (reply, actual_route) = run_failover(
            "performance",
            "us=a.example, eu = b.example,EU=https://c.example,d.example",
            responses,
        )
        .await;
        assert!(
            actual_route == expected_route && reply.contains(expected_text),
            "expected route {expected_route}, got {actual_route}; reply: {reply}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn invalid_or_stalled_node_stream_fails_call() {
    let unbounded_stream = stream::repeat_with(|| Ok(Bytes::from(vec![b'x'; 1 << 16])));
    let keepalive_stream =
        stream::repeat(()).then(|()| tokio::time::sleep(std::time::Duration::from_secs(1)));
    for (body, expected_text) in [
        (split_into_chunks(&SAMPLE_EVENT_STREAM[..40], 9), "was lost"),
        (stream::pending().boxed(), "was lost"),
        (unbounded_stream.boxed(), "was lost"),
        (split_into_chunks("data: {\"novel\":1}\n\n", 99), "not understood"),
        (keepalive_stream.map(|()| Ok(Bytes::from_static(b":\n\n"))).boxed(), "within 30000 ms"),
    ] {
        let reply = get_single_node_reply(vec![(200, body)]).await;
        assert!(reply.contains(expected_text), "{reply}");
    }
}

fn build_sample_results() -> Vec<Value> {
    let notes =
        json!([{ "lines_filtered": { "kept": 1, "of": 2 } }, { "pdf_pages_unread": { "read": 1, "of": 2 } }]);
    let build_page_result = |body| json!({ "done": { "page": { "url": "u", "title": "t", "status": 200, "media_type": "text/html", "filename": "f", "bytes": 9, "body": body, "notes": notes } } });
    let outline = json!({ "headings": [{ "level": 2, "title": "h", "offset": 7 }], "total": 3 });
    let passage = json!({ "offset": 1, "trail": "a", "columns": "b", "text": "c" });
    let finding = json!({ "category": "seo", "title": "t", "gain": "g", "example": "e" });
    vec![
        build_page_result(
            json!({ "part": [{ "text": "é中", "start": 0, "end": 2, "total": 9, "fingerprint": 1 }, outline] }),
        ),
        build_page_result(
            json!({ "found": { "passages": [passage], "matching": 2, "unmet_words": ["w"], "total": 9, "fingerprint": 1 } }),
        ),
        build_page_result(json!("binary")),
        json!({ "done": { "audit": { "url": "u", "scores": [["seo", 90]], "metrics": [], "findings": [finding], "warnings": ["w"], "notes": [] } } }),
    ]
}

/// Responds to every job with the same body.
struct FixedResponseHttpClient(Vec<u8>);

impl HttpClient for FixedResponseHttpClient {
    fn send(&self, _: http::Request<Bytes>, _: porthole_wire::AddressFilter) -> ResponseFuture {
        let body = stream::iter([Ok(self.0.clone().into())]).boxed();
        std::future::ready(Ok(http::Response::builder()
            .header(VERSION_HEADER, PROTOCOL_VERSION)
            .body(body)
            .unwrap()))
        .boxed()
    }
}

async fn collect_tool_replies(stream: Vec<u8>) -> Vec<porthole_gateway::ToolReply> {
    let fleet = fakes::read_settings(
        &[("PORTHOLE_NODES", "a.example"), ("PORTHOLE_NODE_SECRET", "s")],
        FleetSettings::read,
    );
    let nodes = RemoteNodes::new(
        &fleet,
        &(Arc::new(FixedResponseHttpClient(stream)) as _),
        Arc::new(fakes::TokioClock),
    );
    let gateway = fakes::create_gateway_with_nodes(Arc::new(nodes));
    let calls = ["read_page", "export", "performance"]
        .map(|tool| fakes::call_tool(&gateway, tool, json!({ "url": "site.example" })));
    futures::future::join_all(calls).await
}

fn encode_event_stream(event: &Value) -> Vec<u8> {
    format!(":\n\ndata: {{\"progress\":\"opening\"}}\n\ndata: {event}\n\n").into()
}

#[tokio::test(start_paused = true)]
async fn unmodified_sample_results_are_valid() {
    for result in build_sample_results() {
        assert!(
            collect_tool_replies(encode_event_stream(&result)).await.iter().any(|reply| !reply.is_error),
            "{result}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn chunk_with_inconsistent_offsets_is_rejected() {
    let mut result = build_sample_results().remove(0);
    result["done"]["page"]["body"]["part"][0]["start"] = u64::MAX.into();
    assert!(
        collect_tool_replies(encode_event_stream(&result))
            .await
            .iter()
            .all(|reply| reply.text.contains("not understood"))
    );
}

#[tokio::test(start_paused = true)]
async fn screenshot_that_is_not_a_bounded_jpeg_is_rejected() {
    let oversized_jpeg = format!("/9j/{}", "A".repeat(1_000_000));
    for (data, top, is_valid) in [
        ("/9j/4AAQ", 0, true),
        ("/9j/4AAQ", u64::MAX, false),
        ("/9j/\"><b>", 0, false),
        ("PHN2Zz4=", 0, false),
        (&oversized_jpeg, 0, false),
    ] {
        let mut result = build_sample_results().remove(0);
        result["done"]["page"]["body"] = json!({ "screenshot": { "jpeg_base64": data, "width": 1, "height": 1, "top": top, "total_height": 1 } });
        let reply = collect_tool_replies(encode_event_stream(&result)).await.remove(0);
        assert_eq!(
            (reply.image.is_some(), reply.text.contains("not understood")),
            (is_valid, !is_valid),
            "{}",
            reply.text
        );
    }
}

proptest! {
    #[test]
    fn mutated_stream_yields_reply_with_valid_markers(
        stream in prop_oneof![
            mutation::mutate_bytes(build_sample_results().iter().map(encode_event_stream).collect()),
            mutation::mutate_json(build_sample_results()).prop_map(|event| encode_event_stream(&event)),
        ]
    ) {
        for reply in crate::block_on(collect_tool_replies(stream)) {
            prop_assert!(mutation::has_valid_content_markers(&reply.text), "{}", reply.text);
        }
    }

    #[test]
    fn events_are_parsed_at_any_chunk_size(chunk_bytes in 1..SAMPLE_EVENT_STREAM.len()) {
        prop_assert!(crate::block_on(get_single_node_reply(vec![(200, split_into_chunks(SAMPLE_EVENT_STREAM, chunk_bytes))])).contains("é中"));
    }
}
