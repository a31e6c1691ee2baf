//! Ties each request to the action that caused it, or to the page's background work.

use std::collections::VecDeque;

use serde::Deserialize;
use url::Url;

use super::{
    control::ActionIntent,
    push_bounded,
    request::{GatedRequest, RequestKind},
};
use crate::runs::record::archive::now_ms;

/// A debounced request may arrive a few actions late.
const MAX_ACTIONS: usize = 4;
const MAX_REPORTS: usize = 200;
/// A report stays unmatched if its request never reaches the network. A CORS preflight may take this long.
const REPORT_TTL_MS: i64 = 10_000;
/// Chromium adds jitter to `Date.now`.
const CLOCK_JITTER_MS: i64 = 2;

/// What `scripts/run/cause.js` reports just before a script sends a request.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct ScriptReport {
    method: String,
    pub(super) url: Url,
    /// In UTF-16 code units, if the body is a string.
    body_length: Option<usize>,
    #[serde(default)]
    pub(super) is_synchronous: bool,
    pub(super) message: Option<SocketMessage>,
    /// When the chain of tasks that led to the request began, in ms since 1970.
    started_at: i64,
    /// Whether that chain began with an input event.
    is_input: bool,
    /// How many timers that chain has passed through.
    timer_depth: u32,
    /// When the document or worker was created.
    realm_created_at: i64,
    page_url: String,
    #[serde(skip, default = "now_ms")]
    received_at: i64,
}

#[derive(Debug, Deserialize)]
pub(super) struct SocketMessage {
    pub(super) id: u64,
    /// `None` if it is binary or too long.
    pub(super) text: Option<String>,
}

impl ScriptReport {
    pub(super) fn matches(&self, request: &GatedRequest) -> bool {
        let lengths = self.body_length.zip(request.body.as_ref().map(|body| body.encode_utf16().count()));
        self.method == request.method
            && self.url == request.url
            && lengths.is_none_or(|(reported, actual)| reported == actual)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum CausalLink {
    /// It follows from the action's input event, or it is the first navigation after the action.
    Direct,
    /// It began during the action, in a task whose origin is not known.
    Concurrent,
    /// It comes from the page, frame, worker or route that the action loaded.
    PageLoad,
}

/// The action that caused a request. A request without a cause is background work.
#[derive(Clone, Copy, Debug)]
pub(super) struct Cause {
    pub(super) action_id: u64,
    pub(super) link: CausalLink,
    /// Requests that follow from one another have the same value.
    pub(super) chain_id: Option<i64>,
    /// Whether it was sent from a timer.
    pub(super) is_delayed: bool,
}

/// A `Cause` with the intent of its action.
#[derive(Clone, Copy)]
pub(super) struct Trigger<'a> {
    pub(super) action_id: u64,
    pub(super) intent: &'a ActionIntent,
    pub(super) link: CausalLink,
}

impl Trigger<'_> {
    /// Returns whether the request is the intended effect of the action, as opposed to the page's background work.
    pub(super) fn is_command(self) -> bool {
        !self.intent.is_passive && self.link != CausalLink::PageLoad
    }
}

struct ActionRecord {
    id: u64,
    intent: ActionIntent,
    started_at: i64,
    /// When its step ended.
    ended_at: Option<i64>,
    has_navigated: bool,
}

#[derive(Default)]
pub(super) struct CauseTracker {
    /// The latest is last.
    actions: VecDeque<ActionRecord>,
    reports: VecDeque<ScriptReport>,
}

impl CauseTracker {
    pub(super) fn begin_action(&mut self, intent: ActionIntent) {
        let id = self.latest_id().map_or(1, |id| id + 1);
        let record = ActionRecord {
            id,
            intent,
            started_at: now_ms() - CLOCK_JITTER_MS,
            ended_at: None,
            has_navigated: false,
        };
        push_bounded(&mut self.actions, record, MAX_ACTIONS);
    }

    /// Continues the latest action in another step, after a dialog or an approval.
    pub(super) fn resume_action(&mut self) -> Option<&mut ActionIntent> {
        let action = self.actions.back_mut()?;
        action.ended_at = None;
        Some(&mut action.intent)
    }

    pub(super) fn end_action(&mut self) {
        self.actions.back_mut().map(|action| action.ended_at.get_or_insert_with(now_ms));
    }

    pub(super) fn record_navigation(&mut self) {
        self.actions.iter_mut().for_each(|action| action.has_navigated = true);
    }

    pub(super) fn latest_id(&self) -> Option<u64> {
        self.actions.back().map(|action| action.id)
    }

    /// Returns the intent of the latest action, unless its step has ended.
    pub(super) fn get_open_intent(&self) -> Option<&ActionIntent> {
        self.actions.back().filter(|action| action.ended_at.is_none()).map(|action| &action.intent)
    }

    pub(super) fn get_intent(&self, action_id: u64) -> Option<&ActionIntent> {
        self.actions.iter().find(|action| action.id == action_id).map(|action| &action.intent)
    }

    pub(super) fn get_trigger(&self, Cause { action_id, link, .. }: Cause) -> Option<Trigger<'_>> {
        Some(Trigger { action_id, intent: self.get_intent(action_id)?, link })
    }

    pub(super) fn add_report(&mut self, report: ScriptReport) {
        push_bounded(&mut self.reports, report, MAX_REPORTS);
    }

    pub(super) fn take_report(&mut self, request: &GatedRequest) -> Option<ScriptReport> {
        let expired_before = now_ms() - REPORT_TTL_MS;
        self.reports.retain(|report| report.received_at > expired_before);
        self.reports.remove(self.reports.iter().position(|report| report.matches(request))?)
    }

    pub(super) fn attribute_report(&self, report: &ScriptReport) -> Option<Cause> {
        let action = self.actions.iter().rfind(|action| action.started_at <= report.started_at)?;
        if !report.is_input && action.ended_at.is_some_and(|ended_at| ended_at < report.started_at) {
            return None;
        }
        let control = &action.intent.control;
        let has_changed_route = control.has_destination()
            && report.page_url != control.page_url
            && control.purpose.is_none()
            && !action.intent.has_write_label;
        let is_new_realm = report.realm_created_at > action.started_at && !report.is_input;
        let link = match report.is_input {
            _ if action.has_navigated || has_changed_route || is_new_realm => CausalLink::PageLoad,
            true => CausalLink::Direct,
            false => CausalLink::Concurrent,
        };
        Some(Cause {
            action_id: action.id,
            link,
            chain_id: Some(report.started_at),
            is_delayed: report.timer_depth > 0,
        })
    }

    /// For a request that no script reports, such as a navigation or an image.
    pub(super) fn attribute_by_time(&self, request: &GatedRequest) -> Option<Cause> {
        let action = self.actions.back().filter(|action| action.ended_at.is_none())?;
        let link = match request.kind {
            _ if action.has_navigated => CausalLink::PageLoad,
            RequestKind::Navigation => CausalLink::Direct,
            _ => CausalLink::Concurrent,
        };
        Some(Cause { action_id: action.id, link, chain_id: None, is_delayed: false })
    }
}
