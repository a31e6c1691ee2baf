//! Tracks the page's requests and connections, and the deadline until which each is awaited.

use std::{
    collections::{HashMap, HashSet},
    time::Duration,
};

use porthole_wire::Authority;
use tokio::time::Instant;
use url::Url;

use crate::{
    cdp::{
        events::{Request, RequestEvent, RequestSentEvent},
        in_flight::{InFlightRequest, InFlightRequests},
    },
    cpu_load::get_scheduling_delay,
};

/// Applies to slow requests and long polls, which are indistinguishable. The result has a warning if it expires.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(4);
/// Applies to the main frame's next document, and to content requests and streams while the page shows that it is
/// loading.
const EXTENDED_REQUEST_TIMEOUT: Duration = Duration::from_secs(15);
/// Applies to the first message on a socket or event stream, and to the response to a message that the page sent.
const FIRST_MESSAGE_TIMEOUT: Duration = Duration::from_secs(2);
/// Applies to each later message. A continuous stream is awaited for at most `FIRST_MESSAGE_TIMEOUT`.
const NEXT_MESSAGE_TIMEOUT: Duration = Duration::from_millis(300);
/// Maximum time from a scheduled navigation to its request. A `mailto:` or blocked URL sends no request.
const NAVIGATION_START_TIMEOUT: Duration = Duration::from_millis(500);
/// Maximum time for a worker to start. For a shared worker, the page reports only the script request.
const WORKER_START_TIMEOUT: Duration = Duration::from_secs(1);
/// After this many responses, an endpoint counts as polled, and further requests do not extend its deadline.
const POLLING_THRESHOLD: u32 = 3;
/// After this many responses, requests to an endpoint are not awaited, even before its deadline.
const MAX_POLL_RESPONSES: u32 = 40;
const MAX_TRACKED_ENTRIES: usize = 10_000;
const MAX_FAILED_REQUESTS: usize = 1_000;
const MAX_STORED_URL_BYTES: usize = 2_048;

/// Returns the instant at which `timeout` expires, allowing for the time that a busy node needs to pass a message on.
fn compute_deadline(started_at: Instant, timeout: Duration) -> Instant {
    started_at + timeout + get_scheduling_delay()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ResourceKind {
    Document,
    /// Scripts and styles.
    Code,
    Data,
    /// A WebSocket or an event stream.
    Stream,
    /// Delays the load event, but adds no text.
    Media,
    Other,
}

#[derive(Clone)]
pub(crate) struct RequestDetails {
    pub(crate) kind: ResourceKind,
    pub(crate) host: Option<Authority>,
    /// `None` if the URL has no host. A long URL is stored without its query.
    pub(crate) url: Option<Url>,
    pub(crate) is_stylesheet: bool,
    /// Whether the same URL has been polled, so that the page already has a response from it.
    pub(crate) is_repeated_poll: bool,
    session_id: String,
    pub(crate) frame_id: String,
    loader_id: String,
    endpoint: String,
    pub(crate) started_at: Instant,
    pub(crate) status: Option<u16>,
    /// Whether the browser may keep the request alive after its document is gone.
    may_outlive_page: bool,
    first_message_at: Option<Instant>,
    /// The tracker's `exception_count` when the response arrived.
    exception_count: Option<u64>,
}

/// A request for content that ended with a network error or an error status, and has not succeeded since.
#[derive(Clone)]
pub(crate) struct FailedRequest {
    pub(crate) details: RequestDetails,
    /// The tracker's `exception_count` when the page learned of the failure.
    pub(crate) exception_count: u64,
}

impl RequestDetails {
    pub(super) fn is_document_for_frame(&self, frame_id: &str) -> bool {
        self.kind == ResourceKind::Document && self.frame_id == frame_id
    }

    fn may_set_cookie_later(&self) -> bool {
        self.may_outlive_page && self.status.is_none()
    }

    fn is_content_request(&self) -> bool {
        matches!(self.kind, ResourceKind::Document | ResourceKind::Code | ResourceKind::Data)
    }
}

struct EndpointStats {
    response_count: u32,
    deadline: Instant,
    last_url: Option<Url>,
}

/// What the requests of all documents of a visit have done.
#[derive(Default)]
pub(crate) struct RequestHistory {
    /// The requests for documents, code and data that the tracker blocker refused.
    pub(crate) blocked_requests: Vec<Url>,
    /// Whether a URL had a user name or a password.
    pub(super) has_credentials: bool,
    /// Whether a request that may be kept alive lost its document before its response arrived.
    has_orphaned_request: bool,
    /// Set once the tab's reset has begun.
    pub(super) is_closing: bool,
}

#[derive(Default)]
pub(crate) struct RequestTracker {
    open_requests: InFlightRequests<RequestDetails, MAX_TRACKED_ENTRIES>,
    /// Deadlines, by ID, of the frames that are about to navigate and the workers that are about to start.
    start_deadlines: HashMap<String, Instant>,
    /// The workers that have not reached their first statement.
    starting_workers: HashSet<String>,
    endpoints: HashMap<String, EndpointStats>,
    /// Set while the page shows a loading indicator or placeholder.
    pub(crate) uses_extended_timeout: bool,
    /// Set while a stream is open and the page shows a spinner, a skeleton or a running state.
    pub(crate) shows_activity_indicator: bool,
    /// Whether the page has shown that it is loading while a stream was open.
    pub(crate) has_loaded_from_stream: bool,
    /// Number of uncaught exceptions and unhandled promise rejections.
    pub(crate) exception_count: u64,
    /// Number of awaited requests that have started.
    pub(crate) started_count: u64,
    pub(crate) failed_requests: Vec<FailedRequest>,
    pub(crate) history: RequestHistory,
}

impl RequestTracker {
    /// Returns the latest deadline of all awaited requests, navigations and workers, or `None` if all have passed.
    pub(crate) fn get_latest_deadline(&self, main_frame_id: &str) -> Option<Instant> {
        let has_extended_timeout = |request: &&RequestDetails| {
            let is_next_page = request.is_document_for_frame(main_frame_id) && request.status.is_none();
            let is_stream = request.kind == ResourceKind::Stream;
            is_next_page
                || (self.uses_extended_timeout && (is_stream || request.is_content_request()))
                || (self.shows_activity_indicator && is_stream)
        };
        let extended_deadlines = self
            .iter_details()
            .filter(has_extended_timeout)
            .map(|request| request.started_at + EXTENDED_REQUEST_TIMEOUT);
        let latest_deadline = extended_deadlines
            .chain(self.open_requests.get_latest_deadline())
            .chain(self.start_deadlines.values().copied())
            .max();
        latest_deadline.filter(|latest_deadline| *latest_deadline > Instant::now())
    }

    pub(crate) fn iter_details(&self) -> impl Iterator<Item = &RequestDetails> {
        self.open_requests.iter().map(|request| &request.details)
    }

    /// The open requests for documents, code or data.
    pub(crate) fn iter_pending_content_requests(
        &self,
    ) -> impl Iterator<Item = &InFlightRequest<RequestDetails>> {
        self.open_requests.iter().filter(|request| request.details.is_content_request())
    }

    pub(crate) fn count_requests(&self, kind: ResourceKind) -> usize {
        self.iter_details().filter(|request| request.kind == kind).count()
    }

    /// Returns whether a response may still arrive, and set a cookie, once the page is gone.
    pub(super) fn may_set_cookie_later(&self) -> bool {
        self.history.has_orphaned_request || self.has_open_keepalive_request()
    }

    pub(super) fn has_open_keepalive_request(&self) -> bool {
        self.iter_details().any(RequestDetails::may_set_cookie_later)
    }

    /// Returns the document request of `frame_id` that has no response yet.
    pub(crate) fn find_pending_navigation(&self, frame_id: &str) -> Option<&RequestDetails> {
        self.iter_details()
            .find(|request| request.is_document_for_frame(frame_id) && request.status.is_none())
    }

    pub(super) fn start_request(&mut self, session_id: &str, event: RequestSentEvent) {
        let url = Url::parse(&event.request.url).ok();
        let starts_worker =
            event.kind == "Script" && event.loader_id.is_empty() && !event.frame_id.is_empty();
        let kind = match event.kind.as_str() {
            _ if starts_worker => ResourceKind::Other,
            "Document" => ResourceKind::Document,
            "Script" | "Stylesheet" => ResourceKind::Code,
            "XHR" | "Fetch" => ResourceKind::Data,
            "EventSource" | "WebSocket" => ResourceKind::Stream,
            "Image" | "Media" | "Font" => ResourceKind::Media,
            _ => ResourceKind::Other,
        };
        let now = Instant::now();
        let endpoint =
            url.as_ref().filter(|url| url.has_host()).map_or("", |url| &url[..url::Position::AfterPath]);
        let endpoint = format!("{} {endpoint}", event.request.method);
        let deadline = match kind {
            _ if starts_worker => compute_deadline(now, WORKER_START_TIMEOUT),
            ResourceKind::Media | ResourceKind::Other => now,
            ResourceKind::Code | ResourceKind::Data | ResourceKind::Stream => {
                self.compute_request_deadline(&endpoint, now)
            }
            ResourceKind::Document => compute_deadline(now, REQUEST_TIMEOUT),
        };
        if kind == ResourceKind::Document {
            self.clear_start_deadline(&event.frame_id);
        }
        self.started_count += u64::from(deadline > now);
        self.history.has_credentials |=
            url.as_ref().is_some_and(|url| !url.username().is_empty() || url.password().is_some());
        let host = url.as_ref().and_then(Authority::from_url);
        let url = url.filter(Url::has_host).and_then(|url| {
            if url.as_str().len() <= MAX_STORED_URL_BYTES {
                return Some(url);
            }
            let without_query = &url[..url::Position::AfterPath];
            without_query.get(..MAX_STORED_URL_BYTES).unwrap_or(without_query).parse().ok()
        });
        let is_repeated_poll = self
            .endpoints
            .get(&endpoint)
            .is_some_and(|stats| stats.response_count >= POLLING_THRESHOLD && stats.last_url == url);
        let details = RequestDetails {
            kind,
            may_outlive_page: host.is_some()
                && matches!(event.kind.as_str(), "Fetch" | "Ping" | "CSPViolationReport"),
            host,
            url,
            is_stylesheet: event.kind == "Stylesheet",
            is_repeated_poll,
            session_id: session_id.to_owned(),
            frame_id: event.frame_id,
            loader_id: event.loader_id,
            endpoint,
            started_at: now,
            status: None,
            first_message_at: None,
            exception_count: None,
        };
        self.open_requests.insert(event.request_id, deadline, details);
    }

    fn compute_request_deadline(&mut self, endpoint: &str, now: Instant) -> Instant {
        let new_deadline = compute_deadline(now, REQUEST_TIMEOUT);
        let Some(stats) = self.endpoints.get_mut(endpoint) else { return new_deadline };
        if stats.response_count < POLLING_THRESHOLD {
            stats.deadline = new_deadline;
        }
        if stats.response_count < MAX_POLL_RESPONSES { stats.deadline } else { now }
    }

    /// Handles the remaining `Network` events. Returns whether the awaited requests or their deadlines changed.
    pub(super) fn handle_network_event(
        &mut self,
        session_id: &str,
        name: &str,
        parse: impl FnOnce() -> RequestEvent,
    ) -> bool {
        let now = Instant::now();
        match name {
            "webSocketCreated" => {
                let RequestEvent { request_id, url, .. } = parse();
                let request = Request { url, ..Request::default() };
                self.start_request(
                    session_id,
                    RequestSentEvent { request_id, request, kind: "WebSocket".into(), ..Default::default() },
                );
            }
            "loadingFinished" | "webSocketClosed" => drop(self.finish_request(&parse().request_id, false)),
            "webSocketFrameError" => drop(self.finish_request(&parse().request_id, true)),
            "responseReceived" | "webSocketHandshakeResponseReceived" => {
                let event = parse();
                let Some(request) = self.open_requests.get_mut(&event.request_id) else { return false };
                request.details.status = Some(event.response.status);
                request.details.exception_count = Some(self.exception_count);
                request.deadline = match request.details.kind {
                    ResourceKind::Stream => {
                        request.deadline.min(compute_deadline(now, FIRST_MESSAGE_TIMEOUT))
                    }
                    ResourceKind::Document => compute_deadline(now, REQUEST_TIMEOUT),
                    _ => request.deadline,
                };
            }
            // A download in progress is not a long poll. `Data` requests are excluded, because they may be endless
            // streams.
            "dataReceived" => {
                let is_download = |request: &&mut InFlightRequest<RequestDetails>| {
                    matches!(request.details.kind, ResourceKind::Document | ResourceKind::Code)
                };
                if let Some(request) = self.open_requests.get_mut(&parse().request_id).filter(is_download) {
                    request.deadline = compute_deadline(now, REQUEST_TIMEOUT)
                        .min(request.details.started_at + EXTENDED_REQUEST_TIMEOUT);
                }
                return false;
            }
            "webSocketFrameReceived" | "eventSourceMessageReceived" | "webSocketFrameSent" => {
                let Some(request) = self.open_requests.get_mut(&parse().request_id) else { return false };
                let message_timeout =
                    if name == "webSocketFrameSent" { FIRST_MESSAGE_TIMEOUT } else { NEXT_MESSAGE_TIMEOUT };
                let first_message_at = *request.details.first_message_at.get_or_insert(now);
                request.deadline = compute_deadline(now, message_timeout)
                    .min(compute_deadline(first_message_at, FIRST_MESSAGE_TIMEOUT));
            }
            _ => return false,
        }
        true
    }

    /// A request whose host `is_blocked` is recorded in `history`, and not in `failed_requests`.
    pub(super) fn fail_request(
        &mut self,
        event: &RequestEvent,
        main_frame_id: &str,
        is_blocked: impl Fn(&Authority) -> bool,
    ) -> Option<RequestDetails> {
        let request = &self.open_requests.get(&event.request_id)?.details;
        let was_blocked = request.host.as_ref().is_some_and(is_blocked);
        // Otherwise the page itself has aborted the request.
        let may_have_lost_document = self.history.is_closing
            || request.frame_id != main_frame_id
            || self.iter_details().any(|other| other.is_document_for_frame(main_frame_id));
        self.history.has_orphaned_request |=
            event.canceled && may_have_lost_document && request.may_set_cookie_later() && !was_blocked;
        if was_blocked
            && request.is_content_request()
            && self.history.blocked_requests.len() < MAX_FAILED_REQUESTS
        {
            self.history.blocked_requests.extend(request.url.clone());
        }
        self.finish_request(&event.request_id, !event.canceled && !was_blocked)
    }

    fn finish_request(&mut self, id: &str, has_failed: bool) -> Option<RequestDetails> {
        let InFlightRequest { deadline, details: request } = self.open_requests.remove(id)?;
        self.record_outcome(&request, has_failed);
        let is_sequential = self
            .iter_details()
            .all(|other| other.endpoint != request.endpoint || other.started_at < request.started_at);
        // Scripts from `blob:` or `data:` URLs have no endpoint that distinguishes them.
        let can_poll = matches!(request.kind, ResourceKind::Data | ResourceKind::Stream)
            || (request.kind == ResourceKind::Code && request.host.is_some());
        if can_poll && is_sequential && self.endpoints.len() < MAX_TRACKED_ENTRIES {
            let initial_stats = EndpointStats { response_count: 0, deadline, last_url: None };
            let stats = self.endpoints.entry(request.endpoint.clone()).or_insert(initial_stats);
            stats.response_count += 1;
            stats.last_url.clone_from(&request.url);
        }
        Some(request)
    }

    /// Adds `request` to `failed_requests`, or removes the earlier failure that it has retried.
    fn record_outcome(&mut self, request: &RequestDetails, has_failed: bool) {
        let can_bring_text = request.is_content_request() || request.kind == ResourceKind::Stream;
        if !can_bring_text || request.url.is_none() || request.endpoint.starts_with("HEAD ") {
            return;
        }
        let is_same_request = |failed: &FailedRequest| {
            failed.details.endpoint == request.endpoint && failed.details.url == request.url
        };
        if has_failed || request.status.is_some_and(|status| status >= 400) {
            if self.failed_requests.len() < MAX_FAILED_REQUESTS
                && !self.failed_requests.iter().any(is_same_request)
            {
                let exception_count = request.exception_count.unwrap_or(self.exception_count);
                self.failed_requests.push(FailedRequest { details: request.clone(), exception_count });
            }
        } else if request.status.is_some() {
            // Two POSTs to one URL may be different queries, unless the first lacked only its credentials.
            let is_get = request.endpoint.starts_with("GET ");
            self.failed_requests.retain(|failed| {
                !(is_same_request(failed) && (is_get || failed.details.status == Some(401)))
            });
        }
    }

    pub(super) fn expect_navigation(&mut self, frame_id: String) {
        self.start_deadlines.insert(frame_id, compute_deadline(Instant::now(), NAVIGATION_START_TIMEOUT));
    }

    /// A worker's script is requested under the worker's own id.
    pub(super) fn expect_worker(&mut self, id: String) {
        let now = Instant::now();
        if let Some(script) = self.open_requests.get_mut(&id) {
            (script.details.kind, script.deadline) =
                (ResourceKind::Code, compute_deadline(now, REQUEST_TIMEOUT));
        }
        self.starting_workers.insert(id.clone());
        self.start_deadlines.insert(id, compute_deadline(now, WORKER_START_TIMEOUT));
    }

    /// Returns whether a worker has loaded its scripts but not run them. Under load, that can take seconds.
    pub(crate) fn is_worker_starting(&self) -> bool {
        !self.starting_workers.is_empty()
            && self.iter_pending_content_requests().all(|request| request.details.kind != ResourceKind::Code)
    }

    pub(super) fn clear_start_deadline(&mut self, id: &str) {
        self.start_deadlines.remove(id);
        self.starting_workers.remove(id);
    }

    /// Removes the requests that `frame_id` (the whole page if `None`) sent before the document of `loader_id`. A
    /// swapped-out process never reports the end of its requests.
    pub(super) fn remove_frame_requests(&mut self, frame_id: Option<&String>, loader_id: &str) {
        self.retain_requests(|id, request| {
            frame_id.is_some_and(|frame_id| *frame_id != request.frame_id)
                || id == loader_id
                || (!loader_id.is_empty() && request.loader_id == loader_id)
        });
        if let Some(frame_id) = frame_id {
            self.clear_start_deadline(frame_id);
        } else {
            *self = Self {
                open_requests: std::mem::take(&mut self.open_requests),
                started_count: self.started_count + 1,
                history: std::mem::take(&mut self.history),
                ..Self::default()
            };
        }
    }

    pub(super) fn remove_session_requests(&mut self, session_id: &str) {
        self.retain_requests(|_, request| request.session_id != session_id);
    }

    fn retain_requests(&mut self, predicate: impl Fn(&str, &RequestDetails) -> bool) {
        self.open_requests.retain(|id, request| {
            let is_retained = predicate(id, request);
            self.history.has_orphaned_request |= !is_retained && request.may_set_cookie_later();
            is_retained
        });
    }
}
