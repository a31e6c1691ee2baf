//! Sends, holds or blocks each request of a gated run.

mod step;

use std::{collections::VecDeque, sync::Arc, time::Duration};

use porthole_wire::{Authority, WriteOutcome};
use serde_json::Value;
use tokio::sync::mpsc::UnboundedSender;

use super::{
    analytics,
    cause::{CausalLink, Cause, CauseTracker, ScriptReport, SocketMessage, Trigger},
    outbox::{GateEvent, RequestDispatcher, RequestHandle},
    push_bounded,
    request::{GatedRequest, RequestKind},
    rules::{RequestClass, RequestClassifier},
    summary,
};
use crate::{
    cdp::{CdpSession, ExecutionContext},
    chromium::Browser,
    runs::record::journal::Journal,
};

/// Maximum number of held requests, and of further requests that one approval covers. Requests beyond it are blocked.
const MAX_HELD_REQUESTS: usize = 100;
const MAX_REDIRECT_SOURCES: usize = 64;
const MAX_BACKGROUND_PATTERNS: usize = 32;
/// A script's report and its request reach the node by different channels, in either order.
const REPORT_TIMEOUT: Duration = Duration::from_millis(500);

pub(in crate::runs) struct OpenPage {
    pub(in crate::runs) main_frame_id: String,
    pub(in crate::runs) origin: String,
}

#[derive(Clone)]
pub(in crate::runs) struct ToolCall {
    pub(in crate::runs) name: String,
    pub(in crate::runs) arguments: Value,
}

/// What the gate has aborted in one trial of the learner.
#[derive(Clone, Copy, Default)]
pub(in crate::runs) struct TrialOutcome {
    /// Whether a request was aborted that would otherwise have been held.
    pub(in crate::runs) has_refused_action: bool,
    /// Whether any request was aborted.
    pub(in crate::runs) has_blocked_request: bool,
}

struct PausedRequest {
    handle: RequestHandle,
    request: GatedRequest,
    /// `None` for background work.
    cause: Option<Cause>,
    /// Whether the page is unresponsive until the request is resolved.
    blocks_page: bool,
    /// Whether it goes to an analytics service that no open page belongs to.
    is_tracker: bool,
}

enum HeldItem {
    Request(Box<PausedRequest>),
    /// A tool can act without a request, so it is held before it runs.
    ToolCall(ToolCall),
}

/// Covers the rest of an approved action, until its step ends.
struct Approval {
    action_id: u64,
    chains: Vec<i64>,
    remaining_requests: usize,
}

/// A request that the server may redirect.
struct RedirectSource {
    request_id: String,
    cause: Option<Cause>,
    origin: String,
    /// The class under which it was sent.
    class: RequestClass,
}

pub(in crate::runs) struct ApprovalGate {
    journal: Arc<Journal>,
    event_sender: UnboundedSender<GateEvent>,
    rules: RequestClassifier,
    causes: CauseTracker,
    outbox: RequestDispatcher,
    /// Requests that wait for their script's report.
    unreported_requests: Vec<PausedRequest>,
    redirect_sources: VecDeque<RedirectSource>,
    /// The patterns of the requests that pages have sent by themselves.
    background_patterns: VecDeque<String>,
    /// Each with its hold number, in ascending order.
    held_items: Vec<(u64, HeldItem)>,
    last_hold_number: u64,
    /// The highest hold number that the caller has been shown.
    shown_hold_number: u64,
    approval: Option<Approval>,
    is_authorized: bool,
    /// `Some` during learning, when no caller can approve and nothing is held.
    trial_outcome: Option<TrialOutcome>,
    has_written: bool,
}

impl PausedRequest {
    fn request_id(&self) -> Option<&str> {
        if let RequestHandle::Request { id, .. } = &self.handle { Some(id) } else { None }
    }

    fn frame_id(&self) -> Option<&str> {
        if let RequestHandle::Request { frame_id, .. } = &self.handle { Some(frame_id) } else { None }
    }
}

impl ApprovalGate {
    pub(in crate::runs) fn new(
        rules: RequestClassifier,
        browser: Arc<Browser>,
        journal: Arc<Journal>,
        event_sender: UnboundedSender<GateEvent>,
    ) -> Self {
        Self {
            journal,
            event_sender,
            rules,
            causes: CauseTracker::default(),
            outbox: RequestDispatcher::new(browser),
            unreported_requests: Vec::new(),
            redirect_sources: VecDeque::new(),
            background_patterns: VecDeque::new(),
            held_items: Vec::new(),
            last_hold_number: 0,
            shown_hold_number: 0,
            approval: None,
            is_authorized: false,
            trial_outcome: None,
            has_written: false,
        }
    }

    /// Handles `Fetch.requestPaused`.
    pub(in crate::runs) fn on_request_paused(
        &mut self,
        session: &CdpSession,
        params: &str,
        pages: &[OpenPage],
    ) {
        let event: Value = params.parse().unwrap_or_default();
        let [id, frame_id, resource_type] =
            ["requestId", "frameId", "resourceType"].map(|key| event[key].as_str().unwrap_or_default());
        let handle = RequestHandle::Request {
            session: session.clone(),
            id: id.to_owned(),
            frame_id: frame_id.to_owned(),
        };
        if event.get("responseStatusCode").or(event.get("responseErrorReason")).is_some() {
            let status = event["responseStatusCode"].as_u64().and_then(|status| status.try_into().ok());
            self.outbox.record_outcome(id, status.map_or(WriteOutcome::NoResponse, WriteOutcome::Responded));
            return handle.resume();
        }
        let is_main_frame = pages.iter().any(|page| page.main_frame_id == frame_id);
        let Some(request) = GatedRequest::from_cdp(&event["request"], resource_type, is_main_frame) else {
            return handle.abort();
        };
        let paused = PausedRequest {
            handle,
            cause: self.causes.attribute_by_time(&request),
            blocks_page: request.is_document(),
            is_tracker: analytics::is_tracker(&request, pages.iter().map(|page| &*page.origin)),
            request,
        };
        if let Some(source_id) = event["redirectedRequestId"].as_str() {
            let index = self.redirect_sources.iter().position(|source| source.request_id == source_id);
            return match index.and_then(|index| self.redirect_sources.remove(index)) {
                Some(source) => {
                    self.route_request(PausedRequest { cause: source.cause, ..paused }, Some(&source));
                }
                None => self.route_request(paused, None),
            };
        }
        let has_write_label =
            self.get_trigger(paused.cause).is_some_and(|trigger| trigger.intent.has_write_label);
        if paused.request.kind != RequestKind::Data {
            self.route_request(paused, None);
        } else if let Some(report) = self.causes.take_report(&paused.request) {
            self.route_by_report(paused, &report);
        } else if (has_write_label || self.rules.needs_cause(&paused.request))
            && self.unreported_requests.len() < MAX_HELD_REQUESTS
        {
            let (event_sender, id) = (self.event_sender.clone(), id.to_owned());
            self.unreported_requests.push(paused);
            tokio::spawn(async move {
                tokio::time::sleep(REPORT_TIMEOUT).await;
                event_sender.send(GateEvent::ReportTimedOut(id)).ok();
            });
        } else {
            self.route_request(paused, None);
        }
    }

    /// Handles `Runtime.bindingCalled`.
    pub(in crate::runs) fn on_report(&mut self, session: &CdpSession, params: &str, pages: &[OpenPage]) {
        let event: Value = params.parse().unwrap_or_default();
        let report =
            event["payload"].as_str().and_then(|payload| serde_json::from_str::<ScriptReport>(payload).ok());
        let Some((mut report, context_id)) = report.zip(event["executionContextId"].as_i64()) else { return };
        if let Some(SocketMessage { id, text }) = report.message.take() {
            let request = GatedRequest::from_message(report.url.clone(), text);
            let handle = RequestHandle::Message {
                context: ExecutionContext { session: session.clone(), id: context_id },
                id,
            };
            let is_tracker = analytics::is_tracker(&request, pages.iter().map(|page| &*page.origin));
            self.route_by_report(
                PausedRequest { handle, request, cause: None, blocks_page: false, is_tracker },
                &report,
            );
        } else if let Some(index) =
            self.unreported_requests.iter().position(|paused| report.matches(&paused.request))
        {
            let paused = self.unreported_requests.remove(index);
            self.route_by_report(paused, &report);
        } else {
            self.causes.add_report(report);
        }
    }

    pub(in crate::runs) fn on_event(&mut self, event: GateEvent) {
        match event {
            GateEvent::ReportTimedOut(id) => {
                let index =
                    self.unreported_requests.iter().position(|paused| paused.request_id() == Some(&id));
                if let Some(paused) = index.map(|index| self.unreported_requests.remove(index)) {
                    self.route_request(paused, None);
                }
            }
            GateEvent::MessageSent(id) => self.outbox.record_outcome(&id, WriteOutcome::Sent),
            GateEvent::WriteExpired(id) => self.outbox.record_expiry(&id),
        }
    }

    fn get_trigger(&self, cause: Option<Cause>) -> Option<Trigger<'_>> {
        self.causes.get_trigger(cause?)
    }

    fn route_by_report(&mut self, paused: PausedRequest, report: &ScriptReport) {
        let cause = self.causes.attribute_report(report);
        self.route_request(PausedRequest { cause, blocks_page: report.is_synchronous, ..paused }, None);
    }

    fn route_request(&mut self, paused: PausedRequest, redirect_source: Option<&RedirectSource>) {
        let request = &paused.request;
        let secrets: Vec<_> = {
            let text = format!(
                "{} {} {}",
                request.url,
                request.authorization,
                request.body.as_deref().unwrap_or_default()
            );
            self.journal.redactor().find_secrets(&text).cloned().collect()
        };
        let trigger = paused.cause.and_then(|cause| self.causes.get_trigger(cause));
        let class = self.rules.classify(request, trigger, &secrets);
        // A redirect completes the request that was already sent as a read or as an approved write.
        let inherited =
            redirect_source.filter(|_| class == RequestClass::Write).and_then(|source| match source.class {
                RequestClass::Safe => None,
                _ if request.has_safe_method() => Some(RequestClass::Safe),
                class => (source.origin == request.origin()).then_some(class),
            });
        match inherited.unwrap_or(class) {
            class @ (RequestClass::Safe | RequestClass::Read(_)) => self.send_request(paused, class),
            _ if paused.is_tracker => paused.handle.abort(),
            RequestClass::Write
                if inherited.is_some() || self.is_authorized || self.consume_approval(&paused) =>
            {
                self.send_request(paused, RequestClass::Write);
            }
            class => self.hold_or_block(paused, class),
        }
    }

    /// Returns whether `paused` is the intended effect of an action, or a navigation, which blocks the page.
    fn is_foreground(&self, paused: &PausedRequest) -> bool {
        paused.request.kind == RequestKind::Navigation
            || self.get_trigger(paused.cause).is_some_and(|trigger| {
                trigger.is_command()
                    && (trigger.intent.has_write_label
                        || !analytics::is_telemetry(&paused.request) && !self.repeats_background_work(paused))
                    && !self.rules.has_signed_in(trigger)
            })
    }

    /// An action may also trigger the page's background requests, such as saving its layout or refreshing a token. A
    /// Save button that shares its URL with an autosave is distinguished because it sends its data without a delay.
    fn repeats_background_work(&self, paused: &PausedRequest) -> bool {
        (paused.cause.is_some_and(|cause| cause.is_delayed) || paused.request.fields.is_empty())
            && self
                .background_patterns
                .contains(&summary::suggest_pattern(&paused.request, &self.journal.redactor()))
    }

    fn hold_or_block(&mut self, paused: PausedRequest, class: RequestClass) {
        if paused.cause.is_none_or(|cause| cause.link == CausalLink::PageLoad) {
            let pattern = summary::suggest_pattern(&paused.request, &self.journal.redactor());
            self.background_patterns.retain(|existing| *existing != pattern);
            push_bounded(&mut self.background_patterns, pattern, MAX_BACKGROUND_PATTERNS);
        }
        let is_foreground = self.is_foreground(&paused);
        let is_current = paused.cause.is_none_or(|cause| Some(cause.action_id) == self.causes.latest_id());
        if let Some(trial_outcome) = &mut self.trial_outcome {
            trial_outcome.has_refused_action |= is_foreground;
            trial_outcome.has_blocked_request = true;
        } else if is_foreground && is_current && self.held_items.len() < MAX_HELD_REQUESTS {
            return self.hold_item(HeldItem::Request(Box::new(paused)));
        }
        self.block_request(paused, class);
    }

    fn hold_item(&mut self, held: HeldItem) {
        self.last_hold_number += 1;
        self.held_items.push((self.last_hold_number, held));
    }

    fn block_request(&mut self, paused: PausedRequest, class: RequestClass) {
        let redactor = self.journal.redactor();
        let description = if class == RequestClass::SecretLeak {
            format!(
                "{} (it has another origin's secret, so no pattern allows it)",
                summary::describe_endpoint(&paused.request, &redactor)
            )
        } else {
            summary::suggest_pattern(&paused.request, &redactor)
        };
        self.outbox.block(paused.handle, description);
    }

    /// Blocks and reports the held requests that match `predicate`.
    fn block_held_requests(&mut self, predicate: impl Fn(&PausedRequest) -> bool) {
        let is_blocked =
            |(_, held): &mut (u64, HeldItem)| matches!(held, HeldItem::Request(paused) if predicate(paused));
        for (_, held) in self.held_items.extract_if(.., is_blocked).collect::<Vec<_>>() {
            if let HeldItem::Request(paused) = held {
                self.block_request(*paused, RequestClass::Write);
            }
        }
    }

    fn send_request(&mut self, paused: PausedRequest, class: RequestClass) {
        if let Some(request_id) =
            paused.request_id().filter(|_| class != RequestClass::Safe || paused.request.is_document())
        {
            let (request_id, origin) = (request_id.to_owned(), paused.request.origin());
            let source = RedirectSource { request_id, cause: paused.cause, origin, class };
            push_bounded(&mut self.redirect_sources, source, MAX_REDIRECT_SOURCES);
        }
        if paused.request.kind == RequestKind::Navigation {
            // The page navigates without waiting for its held requests, so they were not the intended effect of the
            // action.
            self.causes.record_navigation();
            self.block_held_requests(|held| held.frame_id() == paused.frame_id());
        }
        let describe = |reason: &dyn std::fmt::Display| {
            format!("{} ({reason})", summary::describe_endpoint(&paused.request, &self.journal.redactor()))
        };
        match class {
            RequestClass::Safe => paused.handle.resume(),
            RequestClass::Read(evidence) => {
                let description = describe(&evidence);
                self.outbox.send_untracked(paused.handle, description);
            }
            // A new connection for each heartbeat would abort the page's other requests.
            RequestClass::Write if self.is_authorized && !self.is_foreground(&paused) => {
                let description = describe(&"authorized");
                self.has_written = true;
                self.outbox.send_untracked(paused.handle, description);
            }
            RequestClass::Write | RequestClass::SecretLeak => {
                let description = describe(if self.is_authorized { &"authorized" } else { &"approved" });
                self.has_written = true;
                self.outbox.send_write(
                    paused.handle,
                    Authority::from_url(&paused.request.url),
                    description,
                    self.event_sender.clone(),
                );
            }
        }
    }

    /// Whether the request provably follows from the action that this step approved.
    fn consume_approval(&mut self, paused: &PausedRequest) -> bool {
        let is_tool_call = self.get_trigger(paused.cause).is_some_and(|trigger| trigger.intent.is_tool_call);
        let is_foreground = self.is_foreground(paused);
        let Some((approval, cause)) = self.approval.as_mut().zip(paused.cause) else { return false };
        let is_covered = match cause.link {
            CausalLink::Direct => true,
            CausalLink::Concurrent => {
                is_tool_call || cause.chain_id.is_some_and(|chain| approval.chains.contains(&chain))
            }
            CausalLink::PageLoad => false,
        };
        let is_covered = is_covered
            && is_foreground
            && cause.action_id == approval.action_id
            && approval.remaining_requests > 0;
        approval.remaining_requests -= usize::from(is_covered);
        is_covered
    }
}
