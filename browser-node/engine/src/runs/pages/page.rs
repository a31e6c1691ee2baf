//! The state of one page of a run: its frames, its requests and the tools that it declares.

use std::{collections::HashMap, time::Duration};

use porthole_wire::{Authority, Id, PageTool, UntrustedText, limits};
use serde_json::json;
use tokio::time::Instant;

use crate::cdp::{
    CdpSession, events,
    events::{DeclaredTool, RequestEvent, RequestSentEvent},
    in_flight::InFlightRequests,
};

/// Time to wait for the `load` event.
const LOAD_TIMEOUT: Duration = Duration::from_secs(10);
/// Time to wait after `load` for further requests, which may declare tools.
const POST_LOAD_TIMEOUT: Duration = Duration::from_secs(2);
/// A request that takes longer is treated as a long poll.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);
/// Time to wait for the body of a `fetch`. Chromium never reports the end of a body that no script reads.
const FETCH_BODY_TIMEOUT: Duration = Duration::from_millis(250);
/// Time for the page's scripts to process a response.
const RESPONSE_HANDLING_DELAY: Duration = Duration::from_millis(15);
const MAX_TRACKED_REQUESTS: usize = 1_000;

pub(crate) struct PageState {
    pub(crate) id: Id,
    /// Also the id of its main frame.
    pub(crate) target_id: String,
    pub(crate) session: CdpSession,
    /// Whether all the CDP domains that report the page's events are enabled.
    pub(crate) is_initialized: bool,
    /// Whether this is the run's initial page, and no URL has been opened in it.
    pub(crate) is_blank: bool,
    /// The latest request for the main document.
    pub(crate) document_request: Option<DocumentRequest>,
    pub(crate) status: Option<u16>,
    pub(crate) loaded_at: Option<Instant>,
    pub(crate) frames: HashMap<String, FrameState>,
    pub(crate) tools: Vec<RegisteredTool>,
    pub(crate) omitted_tool_count: usize,
    /// The number of documents and tracked requests so far.
    pub(crate) activity_count: u64,
    navigated_at: Instant,
    /// The last number that was assigned to a document or a tool.
    last_sequence_number: usize,
    pending_requests: InFlightRequests<RequestDetails, MAX_TRACKED_REQUESTS>,
    response_handling_deadline: Instant,
}

struct RequestDetails {
    is_fetch: bool,
}

pub(crate) struct DocumentRequest {
    request_id: String,
    pub(crate) host: Option<Authority>,
    pub(crate) status: Option<u16>,
}

pub(crate) struct FrameState {
    origin: String,
    /// Identifies the frame's current document within the page.
    document_number: usize,
}

#[derive(Clone)]
pub(crate) struct RegisteredTool {
    pub(crate) descriptor: PageTool,
    /// The name that the frame declared, before deduplication.
    pub(crate) declared_name: String,
    pub(crate) frame_id: String,
    pub(crate) session: CdpSession,
    /// Unique among all the tools that the page has ever had.
    pub(crate) sequence_number: usize,
    document_number: usize,
}

impl PageState {
    pub(crate) fn new(id: Id, target_id: String, session: CdpSession) -> Self {
        let now = Instant::now();
        Self {
            id,
            target_id,
            session,
            is_initialized: false,
            is_blank: true,
            document_request: None,
            status: None,
            loaded_at: Some(now),
            frames: HashMap::new(),
            tools: Vec::new(),
            omitted_tool_count: 0,
            activity_count: 0,
            navigated_at: now,
            last_sequence_number: 0,
            pending_requests: InFlightRequests::default(),
            response_handling_deadline: now,
        }
    }

    /// Returns the origin of the main frame.
    pub(crate) fn origin(&self) -> String {
        self.frames.get(&self.target_id).map_or_default(|main| main.origin.clone())
    }

    /// Returns the time until which to wait for the page to finish loading. It may be in the past.
    pub(crate) fn get_load_deadline(&self) -> Instant {
        let Some(loaded_at) = self.loaded_at else { return self.navigated_at + LOAD_TIMEOUT };
        let pending_navigation = self
            .document_request
            .as_ref()
            .and_then(|document_request| self.pending_requests.get(&document_request.request_id));
        let post_load_deadline = self
            .extend_to_pending_requests(self.response_handling_deadline)
            .min(loaded_at + POST_LOAD_TIMEOUT);
        pending_navigation.map_or(post_load_deadline, |request| post_load_deadline.max(request.deadline))
    }

    /// Like `get_load_deadline`, but includes all pending requests, however long ago the page loaded.
    pub(crate) fn get_idle_deadline(&self) -> Instant {
        self.extend_to_pending_requests(self.get_load_deadline())
    }

    /// Returns the latest of `deadline` and the deadlines of the pending requests.
    fn extend_to_pending_requests(&self, deadline: Instant) -> Instant {
        self.pending_requests
            .get_latest_deadline()
            .map_or(deadline, |latest_deadline| latest_deadline.max(deadline))
    }

    /// Called before an action, so that the step does not wait for earlier requests.
    pub(crate) fn clear_pending_requests(&mut self) {
        self.pending_requests.clear();
    }

    /// Also removes the previous document's tools, because Chromium sends no event for them.
    pub(crate) fn on_frame_navigated(&mut self, frame: events::Frame) {
        if frame.id == self.target_id {
            self.frames.clear();
            self.tools.clear();
            self.pending_requests.clear();
            self.is_blank &= frame.url == "about:blank";
            self.status = self
                .document_request
                .as_ref()
                .and_then(|document_request| document_request.status)
                .filter(|_| frame.url.starts_with("http"));
            (self.loaded_at, self.navigated_at, self.omitted_tool_count) = (None, Instant::now(), 0);
        }
        self.remove_frame(&frame.id);
        self.activity_count += 1;
        self.last_sequence_number += 1;
        self.frames.insert(
            frame.id,
            FrameState { origin: frame.security_origin, document_number: self.last_sequence_number },
        );
    }

    pub(crate) fn remove_frame(&mut self, frame_id: &str) {
        self.frames.remove(frame_id);
        self.tools.retain(|tool| tool.frame_id != frame_id);
    }

    /// Returns whether the document that declared `tool` is still loaded.
    pub(crate) fn has_declaring_document(&self, tool: &RegisteredTool) -> bool {
        self.frames.get(&tool.frame_id).is_some_and(|frame| frame.document_number == tool.document_number)
    }

    pub(crate) fn remove_tool(&mut self, declared: &DeclaredTool) {
        self.tools.retain(|tool| tool.frame_id != declared.frame_id || tool.declared_name != declared.name);
    }

    pub(crate) fn add_tool(&mut self, session: &CdpSession, declared: DeclaredTool) {
        self.remove_tool(&declared);
        let is_main = declared.frame_id == self.target_id;
        // At `MAX_PAGE_TOOLS`, a main-frame tool evicts a subframe's tool.
        let evicted_index = self.tools.iter().rposition(|tool| is_main && tool.frame_id != self.target_id);
        if self.tools.len() >= limits::MAX_PAGE_TOOLS {
            self.omitted_tool_count += 1;
            let Some(evicted_index) = evicted_index else { return };
            self.tools.remove(evicted_index);
        }
        // A frame that a script populates has its parent's origin and no navigation event.
        let origin = self.origin();
        self.last_sequence_number += 1;
        let frame = self
            .frames
            .entry(declared.frame_id.clone())
            .or_insert(FrameState { origin, document_number: self.last_sequence_number });
        let schema = Some(declared.input_schema)
            .filter(|schema| !schema.is_null())
            .unwrap_or_else(|| json!({ "type": "object" }));
        let descriptor = PageTool {
            name: declared.name.clone().into(),
            description: UntrustedText::from_truncated(
                &declared.description,
                limits::MAX_TOOL_DESCRIPTION_CHARS,
            ),
            origin: UntrustedText::from_single_line(&frame.origin, 300),
            input_schema: (schema.to_string().len() <= limits::MAX_TOOL_SCHEMA_BYTES).then_some(schema),
            is_read_only: declared.annotations.read_only && !declared.annotations.consequential,
            requires_user_submit: declared.backend_node_id.is_some() && !declared.annotations.autosubmit,
        };
        let tool = RegisteredTool {
            descriptor,
            declared_name: declared.name,
            frame_id: declared.frame_id,
            session: session.clone(),
            sequence_number: self.last_sequence_number,
            document_number: frame.document_number,
        };
        self.tools.push(tool);
        self.deduplicate_tool_name(self.tools.len() - 1);
    }

    /// Resolves a name collision. The main frame's tool keeps the name, and a subframe's tool gets a permanent numeric
    /// suffix.
    fn deduplicate_tool_name(&mut self, new_index: usize) {
        let name = self.tools[new_index].descriptor.name.clone();
        let Some(other_index) = self.tools[..new_index].iter().position(|tool| tool.descriptor.name == name)
        else {
            return;
        };
        let renamed_index =
            if self.tools[new_index].frame_id == self.target_id { other_index } else { new_index };
        let stem: String = name.as_untrusted_str().chars().take(118).collect();
        let mut candidates = (2..).map(|number| UntrustedText::from(format!("{stem}_frame{number}")));
        if let Some(name) =
            candidates.find(|name| self.tools.iter().all(|tool| tool.descriptor.name != *name))
        {
            self.tools[renamed_index].descriptor.name = name;
        }
    }

    pub(crate) fn on_request_sent(&mut self, event: RequestSentEvent) {
        let is_main = event.kind == "Document" && event.frame_id == self.target_id;
        if is_main {
            let host = event.request.url.parse().ok().as_ref().and_then(Authority::from_url);
            self.document_request =
                Some(DocumentRequest { request_id: event.request_id.clone(), host, status: None });
        }
        let now = Instant::now();
        self.pending_requests.remove_overdue(now);
        if matches!(&*event.kind, "Document" | "Script" | "XHR" | "Fetch") {
            let deadline = now + if is_main { LOAD_TIMEOUT } else { REQUEST_TIMEOUT };
            let details = RequestDetails { is_fetch: event.kind == "Fetch" };
            self.activity_count +=
                u64::from(self.pending_requests.insert(event.request_id, deadline, details));
        }
    }

    pub(crate) fn on_response_received(&mut self, event: &RequestEvent) {
        if let Some(document_request) = self
            .document_request
            .as_mut()
            .filter(|document_request| document_request.request_id == event.request_id)
        {
            document_request.status = Some(event.response.status);
        } else if let Some(request) = self.pending_requests.get_mut(&event.request_id)
            && request.details.is_fetch
        {
            request.deadline = Instant::now() + FETCH_BODY_TIMEOUT;
        }
    }

    pub(crate) fn on_request_finished(&mut self, event: &RequestEvent) {
        let Some(request) = self.pending_requests.remove(&event.request_id) else { return };
        if event.canceled && !request.is_overdue(Instant::now()) {
            // A page that polls with requests which the gate blocks would otherwise never settle.
            self.activity_count -= 1;
        } else if self.loaded_at.is_some() {
            self.response_handling_deadline = Instant::now() + RESPONSE_HANDLING_DELAY;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cdp::{CdpConnection, events::parse_event};

    #[tokio::test]
    async fn aborted_request_does_not_count_as_activity() {
        let connection = CdpConnection::new(
            tokio::io::empty(),
            tokio::io::sink(),
            tokio_util::sync::CancellationToken::new(),
        );
        let mut page =
            PageState::new(Id::with_number("page", 1), "main".to_owned(), connection.create_root_session());
        for (canceled, expected_activity) in [(true, 0), (false, 1)] {
            page.on_request_sent(parse_event(r#"{"requestId": "1", "type": "Fetch"}"#));
            page.on_request_finished(&RequestEvent {
                request_id: "1".to_owned(),
                canceled,
                ..RequestEvent::default()
            });
            assert_eq!(page.activity_count, expected_activity);
        }
    }
}
