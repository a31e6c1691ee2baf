//! Resumes or aborts paused requests, and records for the step's reply what was sent and what was not.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use porthole_wire::{Authority, StepResult, UntrustedText, WriteOutcome, limits};
use serde_json::json;
use tokio::sync::mpsc::UnboundedSender;

use crate::{
    cdp::{
        CdpSession, ExecutionContext,
        commands::fetch::{self, ErrorReason},
    },
    chromium::Browser,
};

/// Time for the browser to detect that its connections have been closed.
const RECONNECT_DELAY: Duration = Duration::from_millis(30);
const MAX_TRACKED_WRITES: usize = 200;
const RESOLVE_MESSAGE_SCRIPT: &str =
    "(id, isReleased) => globalThis[Symbol.for('porthole-gate')].resolveMessage(id, isReleased)";

/// An event from one of the gate's background tasks. Each variant carries a request id.
pub(in crate::runs) enum GateEvent {
    ReportTimedOut(String),
    MessageSent(String),
    /// The page had cancelled the request, or closed the socket.
    WriteExpired(String),
}

/// The browser's handle on a paused request or socket message.
pub(super) enum RequestHandle {
    Request { session: CdpSession, id: String, frame_id: String },
    Message { context: ExecutionContext, id: u64 },
}

impl RequestHandle {
    pub(super) fn resume(self) {
        self.resolve(true);
    }

    pub(super) fn abort(self) {
        self.resolve(false);
    }

    fn resolve(self, is_released: bool) {
        match self {
            Self::Request { session, id, .. } if is_released => {
                session.send_no_wait(fetch::ContinueRequest {
                    request_id: id,
                    intercept_response: None,
                    headers: None,
                });
            }
            // Any other reason would replace the page with an error page.
            Self::Request { session, id, .. } => {
                session
                    .send_no_wait(fetch::FailRequest { request_id: id, error_reason: ErrorReason::Aborted });
            }
            Self::Message { context, id } => {
                context.call_no_wait(RESOLVE_MESSAGE_SCRIPT, &[json!(id), json!(is_released)]);
            }
        }
    }
}

struct SentWrite {
    description: String,
    /// `None` until the response arrives.
    outcome: Option<WriteOutcome>,
}

pub(super) struct RequestDispatcher {
    browser: Arc<Browser>,
    /// The writes since the last step, by request id.
    writes: HashMap<String, SentWrite>,
    /// The hosts whose connections were closed for those writes.
    reconnected_hosts: HashSet<Authority>,
    /// Whether the page had cancelled a write by the time that it was approved.
    has_expired_write: bool,
    untracked_descriptions: Vec<String>,
    blocked_patterns: Vec<String>,
}

/// One item past the limit is kept, which shows that the list is incomplete.
fn push_distinct(list: &mut Vec<String>, item: String) {
    if list.len() <= limits::MAX_LISTED_REQUESTS && !list.contains(&item) {
        list.push(item);
    }
}

impl RequestDispatcher {
    pub(super) fn new(browser: Arc<Browser>) -> Self {
        Self {
            browser,
            writes: HashMap::new(),
            reconnected_hosts: HashSet::new(),
            has_expired_write: false,
            untracked_descriptions: Vec::new(),
            blocked_patterns: Vec::new(),
        }
    }

    /// Sends a request whose response does not affect the outcome of an action.
    pub(super) fn send_untracked(&mut self, handle: RequestHandle, description: String) {
        push_distinct(&mut self.untracked_descriptions, description);
        handle.resume();
    }

    /// Chromium repeats a request if a reused connection closes without a response, so a write gets a new connection.
    pub(super) fn send_write(
        &mut self,
        handle: RequestHandle,
        host: Option<Authority>,
        description: String,
        event_sender: UnboundedSender<GateEvent>,
    ) {
        let (session, id) = match handle {
            RequestHandle::Request { session, id, .. } => (session, id),
            RequestHandle::Message { context, id } => {
                let key = format!("{} {} {id}", context.session.id(), context.id);
                self.track_write(key.clone(), SentWrite { description, outcome: None });
                // Called here, so that the messages of one socket keep their order.
                let was_sent =
                    context.call_for_value::<bool>(RESOLVE_MESSAGE_SCRIPT, &[json!(id), json!(true)]);
                tokio::spawn(async move {
                    let event = if was_sent.await.unwrap_or(false) {
                        GateEvent::MessageSent
                    } else {
                        GateEvent::WriteExpired
                    };
                    event_sender.send(event(key)).ok();
                });
                return;
            }
        };
        if let Some(host) = host
            && self.reconnected_hosts.len() < MAX_TRACKED_WRITES
            && self.reconnected_hosts.insert(host.clone())
        {
            self.browser.egress_proxy.close_connections(&host);
        }
        self.track_write(id.clone(), SentWrite { description, outcome: None });
        tokio::spawn(async move {
            tokio::time::sleep(RECONNECT_DELAY).await;
            let resume = fetch::ContinueRequest {
                request_id: id.clone(),
                intercept_response: Some(true),
                headers: None,
            };
            if matches!(session.call_ignoring_result(resume).await, Err(crate::cdp::CdpError::Rejected(_))) {
                event_sender.send(GateEvent::WriteExpired(id)).ok();
            }
        });
    }

    fn track_write(&mut self, id: String, write: SentWrite) {
        if self.writes.len() < MAX_TRACKED_WRITES {
            self.writes.insert(id, write);
        }
    }

    pub(super) fn block(&mut self, handle: RequestHandle, description: String) {
        push_distinct(&mut self.blocked_patterns, description);
        handle.abort();
    }

    pub(super) fn record_outcome(&mut self, request_id: &str, outcome: WriteOutcome) {
        if let Some(write) = self.writes.get_mut(request_id) {
            write.outcome = Some(outcome);
        }
    }

    pub(super) fn record_expiry(&mut self, request_id: &str) {
        self.has_expired_write |= self.writes.remove(request_id).is_some();
    }

    pub(super) fn has_writes(&self) -> bool {
        !self.writes.is_empty()
    }

    pub(super) fn is_awaiting_response(&self) -> bool {
        self.writes.values().any(|write| write.outcome.is_none())
    }

    pub(super) fn take_blocked_patterns(&mut self) -> Vec<String> {
        std::mem::take(&mut self.blocked_patterns)
    }

    /// Moves everything that was recorded since the previous step into `step_result`.
    pub(super) fn drain_into(&mut self, step_result: &mut StepResult) {
        self.reconnected_hosts.clear();
        step_result.write_outcome =
            self.writes.values().map(|write| write.outcome.unwrap_or(WriteOutcome::NoResponse)).max();
        let mut writes: Vec<_> = self.writes.drain().map(|(_, write)| write.description).collect();
        writes.sort_unstable();
        let mut sent = Vec::new();
        writes
            .into_iter()
            .chain(self.untracked_descriptions.drain(..))
            .for_each(|item| push_distinct(&mut sent, item));
        step_result.sent_requests = sent.into_iter().map(UntrustedText::from).collect();
        step_result.blocked_requests =
            self.take_blocked_patterns().into_iter().map(UntrustedText::from).collect();
        if std::mem::take(&mut self.has_expired_write) {
            step_result.action_error = Some(porthole_wire::ActionError::HoldExpired);
        }
    }
}
