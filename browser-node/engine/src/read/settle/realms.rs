//! Runs a tick in every frame and worker (see `scripts/instrument/tick.js`), and terminates scripts that block it.

use std::{
    collections::{HashMap, HashSet},
    time::Duration,
};

use futures::{FutureExt, future::join_all};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::time::{Instant, timeout};

use super::stall::{Stall, detect_stall};
use crate::{
    cdp::{
        CdpSession,
        commands::{emulation, runtime},
    },
    cpu_load,
    read::tab::{Realm, ResourceKind, Tab, TabState},
};

const TICK_SCRIPT: &str = "(...args) => globalThis[Symbol.for('porthole')].runTick(...args)";
/// A script that blocks its thread for this much CPU time is assumed to be endless.
const STALL_TIMEOUT: Duration = Duration::from_secs(5);
/// Replaces `STALL_TIMEOUT` after a script has been terminated. A tick also has this long after the deadline.
const SHORT_STALL_TIMEOUT: Duration = Duration::from_millis(400);
/// A timer keeps opening dialogs although each of its callbacks is terminated.
const MAX_DIALOGS_BEFORE_HALT: usize = 40;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(tag = "kind", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub(crate) enum TickAction {
    Poll,
    /// Dispatches the load events, and follows a refresh, for which the browser would wait for them.
    FinishLoad,
    TriggerLazyLoad,
    Scroll {
        may_load_more: bool,
    },
    /// Moves the clock forward by `jump_ms`, then runs it for `run_ms` with every timer firing on schedule.
    AdvanceClock {
        jump_ms: f64,
        run_ms: f64,
    },
}

/// The state that one realm, or all realms merged, reported after a tick.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct ActivityReport {
    pub(crate) is_busy: bool,
    pub(crate) is_loading: bool,
    /// Whether what is still loading could change the text.
    pub(crate) awaits_load: bool,
    pub(crate) next_timer_ms: Option<f64>,
    /// Delay of the next timer that is not an animation frame or an iteration of a busy loop.
    pub(crate) next_sparse_timer_ms: Option<f64>,
    pub(crate) has_lazy_content: bool,
    pub(crate) can_scroll: bool,
    pub(crate) has_grown_at_end: bool,
    pub(crate) recycles_rows: bool,
    pub(crate) content_version: u64,
    pub(crate) text_edit_count: u64,
    pub(crate) peak_text_length: u64,
    pub(crate) message_count: u64,
    pub(crate) started_worker_count: u64,
    pub(crate) has_shared_worker: bool,
    pub(crate) has_expired_operation: bool,
    pub(crate) shows_activity_indicator: bool,
    /// Whether an animation frame callback is waiting.
    pub(crate) has_pending_frame: bool,
    has_closed_roots: bool,
    /// The images and media that the realm has required since its last tick.
    required_media_urls: Vec<String>,
    needs_all_media: bool,
    has_measured_pending_image: bool,
    /// Whether a realm was created, was destroyed or failed during the tick, so that the report is incomplete.
    #[serde(skip)]
    pub(crate) is_partial: bool,
    #[serde(skip)]
    pub(crate) is_main_frame_loading: bool,
    #[serde(skip)]
    pub(crate) is_child_frame_loading: bool,
    /// Whether the deadline passed before a realm had responded.
    #[serde(skip)]
    pub(crate) has_timed_out: bool,
}

impl ActivityReport {
    fn merge(&mut self, other: &Self) {
        let min_delay = |a: Option<f64>, b: Option<f64>| a.into_iter().chain(b).min_by(f64::total_cmp);
        self.is_busy |= other.is_busy;
        self.is_loading |= other.is_loading;
        self.has_pending_frame |= other.has_pending_frame;
        self.awaits_load |= other.awaits_load;
        self.next_timer_ms = min_delay(self.next_timer_ms, other.next_timer_ms);
        self.next_sparse_timer_ms = min_delay(self.next_sparse_timer_ms, other.next_sparse_timer_ms);
        self.has_lazy_content |= other.has_lazy_content;
        self.can_scroll |= other.can_scroll;
        self.has_grown_at_end |= other.has_grown_at_end;
        self.recycles_rows |= other.recycles_rows;
        self.has_shared_worker |= other.has_shared_worker;
        self.has_expired_operation |= other.has_expired_operation;
        self.shows_activity_indicator |= other.shows_activity_indicator;
        self.content_version = self.content_version.saturating_add(other.content_version);
        self.text_edit_count = self.text_edit_count.saturating_add(other.text_edit_count);
        self.peak_text_length = self.peak_text_length.saturating_add(other.peak_text_length);
        self.message_count = self.message_count.saturating_add(other.message_count);
        self.started_worker_count = self.started_worker_count.saturating_add(other.started_worker_count);
    }
}

pub(crate) struct RealmScheduler<'a> {
    tab: &'a Tab,
    /// Number of stalls by session ID.
    stall_counts: HashMap<String, u32>,
    /// IDs of the sessions that no longer receive ticks.
    halted_sessions: HashSet<String>,
    /// IDs of the sessions in which a script has created a closed shadow root.
    pub(crate) closed_root_sessions: HashSet<String>,
    /// If set, the page's timers do not slow down with the node.
    pub(super) uses_wall_clock: bool,
}

impl<'a> RealmScheduler<'a> {
    pub(crate) fn new(tab: &'a Tab) -> Self {
        Self {
            tab,
            stall_counts: HashMap::new(),
            halted_sessions: HashSet::new(),
            closed_root_sessions: HashSet::new(),
            uses_wall_clock: false,
        }
    }

    pub(crate) async fn tick(&mut self, action: TickAction, deadline: Instant) -> ActivityReport {
        let (realms, initial_realm_count) = {
            let state = self.tab.state();
            let is_active = |realm: &&Realm| {
                let session = &realm.context.session;
                !self.halted_sessions.contains(session.id()) && !is_navigating(&state, session)
            };
            (state.realms.iter().filter(is_active).cloned().collect::<Vec<_>>(), state.realms.len())
        };
        let stall_timeout =
            if self.tab.state().was_script_terminated { SHORT_STALL_TIMEOUT } else { STALL_TIMEOUT };
        let stall_deadline = deadline.max(Instant::now() + SHORT_STALL_TIMEOUT);
        let cpu_share = if self.uses_wall_clock { 1.0 } else { cpu_load::get_cpu_share() };
        let has_stream = self.tab.state().request_tracker.count_requests(ResourceKind::Stream) > 0;
        let (defers_media, refresh_header) = {
            let state = self.tab.state();
            (state.deferred_media.is_enabled, state.head.as_ref().and_then(|head| head.refresh.clone()))
        };
        let arguments = [
            json!(action),
            json!({ "cpuShare": cpu_share, "hasStream": has_stream, "defersMedia": defers_media, "refreshHeader": refresh_header }),
        ];
        // The realms of one session share a thread.
        let mut stall_detectors = HashMap::new();
        for session in realms.iter().map(|realm| &realm.context.session) {
            let is_main_session = session.id() == self.tab.session.id();
            stall_detectors.entry(session.id()).or_insert_with(|| {
                detect_stall(session, is_main_session, stall_timeout, stall_deadline).boxed().shared()
            });
        }
        let results = join_all(realms.iter().map(|realm| async {
            let session = &realm.context.session;
            let navigation = self.tab.wait_until(stall_deadline + STALL_TIMEOUT, |state| is_navigating(state, session));
            tokio::select! {
                biased;
                report = realm.context.call_for_value::<ActivityReport>(TICK_SCRIPT, &arguments) => Ok(report.ok()),
                true = navigation => Ok(None),
                stall = stall_detectors[session.id()].clone() => Err(stall),
            }
        }))
        .await;
        let mut merged_report = ActivityReport {
            is_partial: self.tab.state().realms.len() != initial_realm_count,
            ..ActivityReport::default()
        };
        let mut stalled_realms = HashMap::new();
        for (realm, result) in realms.iter().zip(results) {
            let session = &realm.context.session;
            if let Ok(Some(report)) = result {
                merged_report.merge(&report);
                if report.has_closed_roots {
                    self.closed_root_sessions.insert(session.id().to_owned());
                }
                if realm.frame_id == self.tab.state().main_frame_id {
                    merged_report.is_main_frame_loading = report.is_loading;
                    self.resume_required_media(report);
                } else {
                    merged_report.is_child_frame_loading |= report.is_loading;
                }
            } else {
                merged_report.is_partial = true;
                stalled_realms.extend(result.err().map(|stall| (session.id(), (realm, stall))));
            }
        }
        if self.tab.state().dialog_count > MAX_DIALOGS_BEFORE_HALT {
            stalled_realms.extend(
                realms.iter().map(|realm| (realm.context.session.id(), (realm, Stall::EndlessScript))),
            );
        }
        for (realm, stall) in stalled_realms.into_values() {
            merged_report.has_timed_out |= stall == Stall::DeadlineExceeded;
            self.terminate_script(realm, stall, Instant::now() >= deadline).await;
        }
        merged_report
    }

    /// Applies the main frame's `report`.
    fn resume_required_media(&self, report: ActivityReport) {
        self.tab.update_state(|state| {
            state.has_measured_pending_image |=
                report.has_measured_pending_image && state.deferred_media.count_paused() > 0;
            if report.needs_all_media {
                state.deferred_media.resume_all(&self.tab.session);
            }
            state.deferred_media.require_urls(&self.tab.session, report.required_media_urls);
        });
    }

    /// Terminates the running script. Halts the session if it is a worker, has stalled before, or `is_past_deadline`.
    async fn terminate_script(&mut self, realm: &Realm, stall: Stall, is_past_deadline: bool) {
        let session = &realm.context.session;
        self.tab.update_state(|state| {
            state.was_script_terminated |= stall == Stall::EndlessScript;
            state.has_expired_wait |= is_past_deadline;
        });
        let stall_count = self.stall_counts.entry(session.id().to_owned()).or_default();
        *stall_count += 1;
        session.send_no_wait(runtime::TerminateExecution {});
        let is_worker = realm.frame_id.is_empty();
        if is_worker || is_past_deadline || *stall_count > 1 {
            self.halted_sessions.insert(session.id().to_owned());
            if !is_worker {
                disable_scripts(session).await;
            }
        }
    }
}

/// The browser defers the commands of a page or an out-of-process frame that has a pending navigation.
fn is_navigating(state: &TabState, session: &CdpSession) -> bool {
    state
        .targets
        .get(session.id())
        .is_some_and(|target| state.request_tracker.find_pending_navigation(&target.id).is_some())
}

/// Another script may start before scripts are disabled. Termination therefore repeats until the thread responds to
/// `Runtime.getIsolateId`, which cannot interrupt a script.
async fn disable_scripts(session: &CdpSession) {
    let mut disable_future = std::pin::pin!(async {
        session.call_ignoring_result(emulation::SetScriptExecutionDisabled { value: true }).await?;
        session.call_ignoring_result(runtime::GetIsolateId {}).await
    });
    let deadline = Instant::now() + STALL_TIMEOUT;
    while timeout(Duration::from_millis(50), &mut disable_future).await.is_err() && Instant::now() < deadline
    {
        session.send_no_wait(runtime::TerminateExecution {});
    }
}
