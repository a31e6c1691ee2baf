//! Tests of a tab's event tracking, with a mock browser that sends unknown events and fields.

use std::{sync::Arc, time::Duration};

use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, DuplexStream},
    time::{Instant, advance},
};

use super::{ResourceKind, events::TabEventHandler};
use crate::{
    cdp::{CdpConnection, CdpError, CdpSession, commands::page},
    net::egress::EgressProxy,
};

struct MockBrowser {
    pipe: BufReader<DuplexStream>,
    session: CdpSession,
    event_handler: Arc<TabEventHandler>,
}

impl MockBrowser {
    fn new() -> Self {
        let (node_end, browser_end) = tokio::io::duplex(1 << 16);
        let (response_pipe, command_pipe) = tokio::io::split(node_end);
        let event_handler = Arc::new(TabEventHandler::new(
            "main".to_owned(),
            Arc::new(EgressProxy::with_system_network().unwrap()),
        ));
        let session = event_handler.register_page(
            &CdpConnection::new(response_pipe, command_pipe, tokio_util::sync::CancellationToken::new()),
            "page",
        );
        Self { pipe: BufReader::new(browser_end), session, event_handler }
    }

    /// Sends an event in the middle of a call, and checks that the call still completes.
    async fn emit_event(&mut self, method: &str, params: Value) {
        let call = self.session.call_ignoring_result(page::Enable {});
        let mut command = Vec::new();
        self.pipe.read_until(0, &mut command).await.unwrap();
        let command: Value = serde_json::from_slice(&command[..command.len() - 1]).unwrap();
        let event = json!({ "sessionId": "page", "method": method, "params": params, "novelty": 1 });
        let reply = json!({ "id": command["id"], "result": { "novelty": [] } });
        self.pipe.write_all(format!("{event}\0not JSON\0{reply}\0").as_bytes()).await.unwrap();
        call.await.unwrap();
    }

    async fn emit_request(&mut self, id: &str, kind: &str) {
        let request = json!({ "url": format!("http://a.example/poll?{id}"), "initialPriority": "Novel" });
        self.emit_event(
            "Network.requestWillBeSent",
            json!({ "requestId": id, "type": kind, "request": request }),
        )
        .await;
    }

    fn get_remaining_wait(&self) -> Option<Duration> {
        self.event_handler
            .state
            .borrow()
            .request_tracker
            .get_latest_deadline("main")
            .map(|deadline| deadline - Instant::now())
    }
}

#[tokio::test(start_paused = true)]
async fn tolerates_unknown_events_values_and_fields() {
    let mut browser = MockBrowser::new();
    browser.emit_event("Novel.event", json!({ "a": 1 })).await;
    browser.emit_event("Page.lifecycleEvent", json!({ "name": ["another", "shape"] })).await;
    browser.emit_request("1", "NovelKind").await;
    assert_eq!(browser.get_remaining_wait(), None);
    browser.emit_request("2", "Fetch").await;
    assert_eq!(browser.event_handler.state.borrow().request_tracker.count_requests(ResourceKind::Data), 1);
    browser.emit_event("Network.loadingFinished", json!({ "requestId": "2" })).await;
    assert_eq!(browser.get_remaining_wait(), None);
}

#[tokio::test(start_paused = true)]
async fn polled_url_stops_extending_the_deadline() {
    let mut browser = MockBrowser::new();
    let mut wait_seconds = Vec::new();
    for id in ["1", "2", "3", "4", "5", "6", "7"] {
        browser.emit_request(id, "XHR").await;
        wait_seconds.push(browser.get_remaining_wait().map_or(0, |remaining_wait| remaining_wait.as_secs()));
        advance(Duration::from_secs(1)).await;
        browser.emit_event("Network.loadingFinished", json!({ "requestId": id })).await;
    }
    assert_eq!(wait_seconds, [4, 4, 4, 3, 2, 1, 0]);
}

#[tokio::test]
async fn calls_fail_when_the_pipe_closes() {
    let MockBrowser { pipe, session, .. } = MockBrowser::new();
    let call = session.call_ignoring_result(page::Enable {});
    drop(pipe);
    assert!(matches!(call.await, Err(CdpError::Closed)));
    assert!(matches!(session.call_ignoring_result(page::Enable {}).await, Err(CdpError::Closed)));
}
