//! Derives warnings from the state of a tab's requests, dialogs and scripts. A request causes a warning only if the page
//! may lack text without it.

use std::{
    collections::{HashMap, HashSet},
    sync::LazyLock,
    time::Duration,
};

use futures::future::join_all;
use porthole_wire::{JobError, NoteUrl, WaitUntil, Warning};
use regex::Regex;
use serde::Deserialize;
use url::Url;

use super::{
    heuristics::{MAX_PLACEHOLDER_CHARS, compile_regex},
    request_relevance::{Failure, GapEvidence, is_telemetry, may_have_lost_text},
    tab::{FailedRequest, Realm, RequestDetails, ResourceKind, Tab},
};
use crate::cpu_load::run_with_adjusted_timeout;

const EVIDENCE_SCRIPT: &str = "() => globalThis[Symbol.for('porthole')].collectEvidence()";
const EVIDENCE_TIMEOUT: Duration = Duration::from_secs(1);
const MAX_INSPECTED_FRAMES: usize = 16;

/// Matches a short line in which the page reports a failure.
static ERROR_LINE_PATTERN: LazyLock<Regex> = LazyLock::new(|| {
    compile_regex(
        r"(?im)^.{0,40}((failed|unable) to (load|fetch)|(could not|couldn.t|cannot|can.t) (be )?(load|fetch)|error (loading|fetching)|something went wrong|an error (has )?occurred).{0,60}$",
    )
});

/// What a capture found in the page.
#[derive(Clone, Copy)]
pub(super) struct CaptureEvidence<'a> {
    pub(super) text: &'a str,
    pub(super) appears_incomplete: bool,
    pub(super) has_unread_frame: bool,
    pub(super) is_screenshot: bool,
}

/// The result of `collectEvidence` in `scripts/instrument/evidence.js`.
#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct FrameEvidence {
    is_too_small: bool,
    has_little_text: bool,
    pub(super) has_empty_container: bool,
    pub(super) shows_activity_indicator: bool,
    /// Whether a script failed to load whose success the page listened for.
    pub(super) has_failed_awaited_script: bool,
    has_text_from_stream: bool,
    awaits_image: bool,
}

impl FrameEvidence {
    /// Stands for a frame that could not be inspected.
    const UNKNOWN: Self = Self {
        is_too_small: false,
        has_little_text: true,
        has_empty_container: true,
        shows_activity_indicator: false,
        has_failed_awaited_script: true,
        has_text_from_stream: true,
        awaits_image: true,
    };
}

/// The requests that had failed or were open just before a capture, without telemetry.
pub(super) struct NetworkSnapshot {
    page_url: Option<Url>,
    failed_requests: Vec<FailedRequest>,
    /// Oldest first.
    pending_requests: Vec<RequestDetails>,
    streams: Vec<RequestDetails>,
    media_count: usize,
    is_loaded: bool,
    has_shared_worker: bool,
    has_loaded_from_stream: bool,
    exception_count: u64,
    /// The warnings that need no evidence from the page.
    warnings: Vec<Warning>,
}

struct PageEvidence<'a> {
    capture: CaptureEvidence<'a>,
    main_frame: FrameEvidence,
    /// The main frame's evidence, combined with `capture`.
    page_gap: GapEvidence,
    /// By frame ID.
    child_frames: HashMap<String, FrameEvidence>,
}

impl PageEvidence<'_> {
    /// Returns `None` if `request` comes from a frame that is too small to show text.
    fn get_gap_evidence(&self, request: &RequestDetails) -> Option<GapEvidence> {
        let Some(frame) = self.child_frames.get(&request.frame_id) else { return Some(self.page_gap) };
        let has_gap = frame.has_little_text || frame.has_empty_container;
        (!frame.is_too_small).then_some(GapEvidence { has_gap, ..self.page_gap })
    }
}

impl NetworkSnapshot {
    pub(super) fn take(tab: &Tab) -> Self {
        let state = tab.state();
        let tracker = &state.request_tracker;
        let page_url = state.head.as_ref().and_then(|head| Url::parse(&head.url).ok());
        let is_content =
            |request: &&RequestDetails| !page_url.as_ref().is_some_and(|url| is_telemetry(request, url));
        let mut pending_requests: Vec<_> = tracker
            .iter_pending_content_requests()
            .map(|request| &request.details)
            .filter(is_content)
            .cloned()
            .collect();
        pending_requests.sort_by_key(|request| request.started_at);
        let streams = tracker.iter_details().filter(|request| request.kind == ResourceKind::Stream);
        let warnings = [
            state.truncation.map(Warning::from),
            state.was_script_terminated.then_some(Warning::ScriptStopped),
            (state.dialog_count > 0).then_some(Warning::DialogsDismissed(state.dialog_count)),
        ];
        Self {
            failed_requests: tracker
                .failed_requests
                .iter()
                .filter(|failed| is_content(&&failed.details))
                .cloned()
                .collect(),
            pending_requests,
            streams: streams.filter(is_content).cloned().collect(),
            media_count: tracker
                .count_requests(ResourceKind::Media)
                .saturating_sub(state.deferred_media.count_paused()),
            is_loaded: state.milestones.contains(&WaitUntil::Load),
            has_shared_worker: state.has_shared_worker,
            has_loaded_from_stream: tracker.has_loaded_from_stream,
            exception_count: tracker.exception_count,
            warnings: warnings.into_iter().flatten().collect(),
            page_url,
        }
    }

    pub(super) async fn into_warnings(self, tab: &Tab, capture: CaptureEvidence<'_>) -> Vec<Warning> {
        // Media requests that start after the load event delay nothing.
        let has_pending_media = self.media_count > 0 && (!self.is_loaded || capture.is_screenshot);
        if self.iter_requests().next().is_none()
            && self.streams.is_empty()
            && !has_pending_media
            && !self.has_shared_worker
        {
            return self.warnings;
        }
        let evidence = self.collect_evidence(tab, capture).await;
        let (refusal_warning, failure_warning) = self.build_failure_warnings(tab, &evidence);
        let request_warnings = [
            refusal_warning,
            self.build_abandonment_warning(&evidence),
            failure_warning,
            (has_pending_media && (capture.is_screenshot || evidence.main_frame.awaits_image))
                .then_some(Warning::MediaAbandoned(self.media_count)),
            self.may_receive_more_text(&evidence).then_some(Warning::LiveConnection),
            (self.has_shared_worker && (evidence.page_gap.has_gap || capture.appears_incomplete))
                .then_some(Warning::SharedWorker),
        ];
        request_warnings.into_iter().flatten().chain(self.warnings).collect()
    }

    fn iter_requests(&self) -> impl Iterator<Item = &RequestDetails> {
        self.failed_requests.iter().map(|failed| &failed.details).chain(&self.pending_requests)
    }

    async fn collect_evidence<'a>(&self, tab: &Tab, capture: CaptureEvidence<'a>) -> PageEvidence<'a> {
        let main_frame_id = tab.state().main_frame_id.clone();
        // The browser does not report which frame opened a WebSocket.
        let is_relevant = |realm: &&Realm| {
            realm.frame_id == main_frame_id
                || !self.streams.is_empty()
                || self.iter_requests().any(|request| request.frame_id == realm.frame_id)
        };
        let realms: Vec<_> =
            tab.state().realms.iter().filter(is_relevant).take(MAX_INSPECTED_FRAMES).cloned().collect();
        let results = join_all(realms.iter().map(collect_frame_evidence)).await;
        let mut child_frames: HashMap<_, _> =
            realms.into_iter().map(|realm| realm.frame_id).zip(results).collect();
        let mut main_frame = child_frames.remove(&main_frame_id).unwrap_or(FrameEvidence::UNKNOWN);
        main_frame.has_text_from_stream |=
            child_frames.values().any(|frame| frame.has_text_from_stream && !frame.is_too_small);
        // A worker has no frame ID, and its requests are judged by the main frame.
        child_frames.remove("");
        let has_gap = capture.text.len() < MAX_PLACEHOLDER_CHARS
            || main_frame.has_empty_container
            || main_frame.shows_activity_indicator
            || (!self.failed_requests.is_empty() && ERROR_LINE_PATTERN.is_match(capture.text));
        let page_gap = GapEvidence { appears_incomplete: capture.appears_incomplete, has_gap };
        PageEvidence { capture, main_frame, page_gap, child_frames }
    }

    fn is_relevant_failure(&self, failed: &FailedRequest, evidence: &PageEvidence<'_>) -> bool {
        let request = &failed.details;
        let (Some(url), Some(page_url)) = (&request.url, &self.page_url) else { return true };
        if request.is_stylesheet {
            return evidence.capture.appears_incomplete;
        }
        let is_unhandled = self.exception_count > failed.exception_count;
        let failure = Failure { kind: request.kind, url, status: request.status, is_unhandled };
        evidence.get_gap_evidence(request).is_some_and(|gap| may_have_lost_text(failure, page_url, gap))
    }

    /// Returns the warning for the requests that the guard refused, and the warning for the other failed requests.
    fn build_failure_warnings(
        &self,
        tab: &Tab,
        evidence: &PageEvidence<'_>,
    ) -> (Option<Warning>, Option<Warning>) {
        let (mut refused_hosts, mut failed_requests) = (Vec::new(), Vec::new());
        for failed in &self.failed_requests {
            let request = &failed.details;
            let refused_host = request.host.as_ref().filter(|host| {
                matches!(tab.egress_proxy.get_connect_error(host), Some(JobError::Refused { .. }))
            });
            if request.kind == ResourceKind::Document {
                // A visible frame that failed has a warning of its own, which a refusal explains.
                refused_hosts.extend(refused_host.filter(|_| evidence.capture.has_unread_frame));
            } else if self.is_relevant_failure(failed, evidence) {
                refused_hosts.extend(refused_host);
                failed_requests.extend(refused_host.is_none().then_some(request));
            }
        }
        let refusal_warning = refused_hosts.first().map(|&first_host| Warning::RequestsRefused {
            host_count: refused_hosts.iter().collect::<HashSet<_>>().len(),
            first_host: first_host.clone(),
        });
        let failure_warning = failed_requests.first().map(|request| Warning::RequestsFailed {
            count: failed_requests.len(),
            first_url: to_note_url(request),
            status: request.status.filter(|status| *status >= 400),
        });
        (refusal_warning, failure_warning)
    }

    /// A slow request cannot be told from a long poll, so it is reported unless the page has had its response before.
    fn build_abandonment_warning(&self, evidence: &PageEvidence<'_>) -> Option<Warning> {
        let mut requests = self.pending_requests.iter().filter(|request| {
            evidence
                .get_gap_evidence(request)
                .is_some_and(|gap| gap.appears_incomplete || !request.is_repeated_poll)
        });
        let first_url = to_note_url(requests.next()?);
        Some(Warning::RequestsAbandoned { count: 1 + requests.count(), first_url })
    }

    /// A page whose loading indicator has gone has received its content, and a stream that has changed no text of a
    /// page without gaps carries none.
    fn may_receive_more_text(&self, evidence: &PageEvidence<'_>) -> bool {
        let PageEvidence { main_frame, page_gap, .. } = evidence;
        let is_loading = page_gap.appears_incomplete || main_frame.shows_activity_indicator;
        let has_finished_loading = self.has_loaded_from_stream && main_frame.has_text_from_stream;
        !self.streams.is_empty()
            && (is_loading
                || (!has_finished_loading && (page_gap.has_gap || main_frame.has_text_from_stream)))
    }
}

async fn collect_frame_evidence(realm: &Realm) -> FrameEvidence {
    let call = realm.context.call_for_value(EVIDENCE_SCRIPT, &[]);
    run_with_adjusted_timeout(EVIDENCE_TIMEOUT, call)
        .await
        .and_then(Result::ok)
        .unwrap_or(FrameEvidence::UNKNOWN)
}

pub(super) async fn collect_main_frame_evidence(tab: &Tab) -> FrameEvidence {
    let realm = {
        let state = tab.state();
        state.realms.iter().find(|realm| realm.frame_id == state.main_frame_id).cloned()
    };
    let Some(realm) = realm else { return FrameEvidence::UNKNOWN };
    collect_frame_evidence(&realm).await
}

fn to_note_url(request: &RequestDetails) -> NoteUrl {
    request.url.as_ref().map_or("", Url::as_str).into()
}
