//! Updates `TabState` from CDP events, and responds to the events that would otherwise block the page.

use std::sync::Arc;

use futures::{FutureExt, future::try_join_all};
use porthole_wire::{JobError, WaitUntil};
use serde_json::json;

use super::{
    intercept, outgoing,
    response::Truncation,
    state::{Realm, SharedTabState, TabTarget},
};
use crate::{
    cdp::{
        CdpConnection, CdpError, CdpSession, EventListener, ExecutionContext,
        commands::{debugger, inspector, network, page, performance, runtime, target},
        events::{
            ContextCreatedEvent, ContextDestroyedEvent, Dialog, ExceptionEvent, Frame, FrameEvent,
            FrameNavigatedEvent, RequestEvent, RequestPausedEvent, RequestSentEvent, StorageEvent,
            TargetAttachedEvent, parse_event,
        },
    },
    net::{egress::EgressProxy, errors::classify_net_error},
};

/// Runs ahead of the page's own scripts, in every frame and worker.
const PAGE_SCRIPT: &str = concat!(
    "(() => { 'use strict';\n",
    include_str!("../../../scripts/instrument/patch.js"),
    include_str!("../../../scripts/instrument/clock.js"),
    include_str!("../../../scripts/instrument/pending.js"),
    include_str!("../../../scripts/instrument/dom.js"),
    include_str!("../../../scripts/instrument/lazy.js"),
    include_str!("../../../scripts/instrument/scroll.js"),
    include_str!("../../../scripts/instrument/input.js"),
    include_str!("../../../scripts/instrument/evidence.js"),
    include_str!("../../../scripts/instrument/media.js"),
    include_str!("../../../scripts/instrument/close.js"),
    include_str!("../../../scripts/instrument/tick.js"),
    "})()"
);

/// More dialogs than this indicate an endless loop, so the script is terminated.
const MAX_DIALOGS: usize = 20;
/// Equals the browser's limit on HTTP redirects.
const MAX_DOCUMENTS: u32 = 20;
/// More than a tab can have and still be reset.
const MAX_VISITED_ORIGINS: usize = 256;

pub(super) struct TabEventHandler {
    pub(super) state: SharedTabState,
    egress_proxy: Arc<EgressProxy>,
}

fn enable_runtime_events(session: &CdpSession) {
    session.send_no_wait(runtime::Enable {});
    // With `Runtime` enabled, every `Error` that a page creates would otherwise capture a long stack trace.
    session.send_no_wait(runtime::SetMaxCallStackSizeToCapture { size: 0 });
}

fn enable_network_and_auto_attach(
    session: &CdpSession,
) -> impl Future<Output = Result<serde::de::IgnoredAny, CdpError>> + use<> {
    session.send_no_wait(network::Enable { max_post_data_size: Some(1), ..Default::default() });
    session.call_ignoring_result(target::SetAutoAttach {
        auto_attach: true,
        wait_for_debugger_on_start: true,
        flatten: true,
        filter: None,
    })
}

fn on_worker_start(session: &CdpSession) {
    session.send_no_wait(runtime::Evaluate::without_breakpoints(PAGE_SCRIPT));
    enable_runtime_events(session);
    session.send_no_wait(debugger::Disable {});
}

impl EventListener for TabEventHandler {
    fn on_event(self: Arc<Self>, session: &CdpSession, method: &str, params: &str) {
        match method.split_once('.').unwrap_or_default() {
            ("Network", event) => self.on_network_event(session, event, params),
            ("Page", event) => self.on_page_event(session, event, params),
            ("Runtime", event) => self.on_runtime_event(session, event, params),
            ("Fetch", "requestPaused") => self.on_request_paused(session, parse_event(params)),
            ("DOMStorage", "domStorageItemAdded") => self.on_storage_write(&parse_event(params)),
            ("Target", "attachedToTarget") => self.on_attached(session.connection(), parse_event(params)),
            ("Target", "detachedFromTarget") => {
                self.on_target_closed(
                    &parse_event::<TargetAttachedEvent>(params).session_id,
                    JobError::BrowserLost,
                );
            }
            ("Debugger", "paused" | "scriptFailedToParse") => on_worker_start(session),
            ("Inspector", "targetCrashed") => self.on_target_closed(session.id(), JobError::Crashed),
            _ => {}
        }
    }
}

impl TabEventHandler {
    pub(super) fn new(main_frame_id: String, egress_proxy: Arc<EgressProxy>) -> Self {
        Self { state: SharedTabState::new(main_frame_id), egress_proxy }
    }

    /// Enables the CDP events of a page or an out-of-process frame. The commands are sent immediately.
    pub(super) fn prepare_frame(
        &self,
        session: &CdpSession,
    ) -> impl Future<Output = Result<(), CdpError>> + use<> {
        let interception_command = outgoing::build_interception_command(&self.state.borrow());
        let steps = [
            session.call_ignoring_result(inspector::Enable {}).boxed(),
            session.call_ignoring_result(page::Enable {}).boxed(),
            session.call_ignoring_result(page::SetLifecycleEventsEnabled { enabled: true }).boxed(),
            session
                .call_ignoring_result(page::AddScriptToEvaluateOnNewDocument { source: PAGE_SCRIPT })
                .boxed(),
            session.call_ignoring_result(interception_command).boxed(),
        ];
        enable_runtime_events(session);
        session.send_no_wait(performance::Enable {});
        try_join_all(steps.into_iter().chain([enable_network_and_auto_attach(session).boxed()]))
            .map(|result| result.map(drop))
    }

    fn on_request_paused(&self, session: &CdpSession, event: RequestPausedEvent) {
        if event.response_status_code.is_none() && event.response_error_reason.is_none() {
            outgoing::handle_paused_request(&self.state, &self.egress_proxy, session, event);
        } else {
            intercept::handle_paused_response(
                self.state.clone(),
                Arc::clone(&self.egress_proxy),
                session.clone(),
                event,
            );
        }
    }

    /// Local storage is cleared later, when no script can run.
    fn on_storage_write(&self, event: &StorageEvent) {
        self.state.update(|state| state.has_late_storage_write |= !event.storage_id.is_local_storage);
    }

    pub(super) fn register_page(
        self: &Arc<Self>,
        connection: &CdpConnection,
        session_id: &str,
    ) -> CdpSession {
        let main_frame_id = self.state.borrow().main_frame_id.clone();
        self.register_target(connection, session_id, main_frame_id)
    }

    fn register_target(
        self: &Arc<Self>,
        connection: &CdpConnection,
        session_id: &str,
        id: String,
    ) -> CdpSession {
        let session = connection.register_listener(session_id, Arc::clone(self) as _);
        let target = TabTarget { session: session.clone(), id };
        self.state.update(|state| {
            // A closing tab clears `targets`, so a target that attaches later is unregistered to avoid a leak.
            if state.targets.is_empty() && target.id != state.main_frame_id {
                session.unregister();
            } else {
                state.targets.insert(session_id.to_owned(), target);
            }
        });
        session
    }

    /// Every new target is paused until it receives `Runtime.runIfWaitingForDebugger`.
    fn on_attached(
        self: Arc<Self>,
        connection: &CdpConnection,
        TargetAttachedEvent { session_id, target_info }: TargetAttachedEvent,
    ) {
        let kind = target_info.kind.as_str();
        let session = self.register_target(connection, &session_id, target_info.target_id.clone());
        match kind {
            "iframe" => drop(self.prepare_frame(&session)),
            "worker" => {
                drop(enable_network_and_auto_attach(&session));
                // A worker gets its timers and most other globals only just before its first statement.
                session.send_no_wait(debugger::Enable {});
                session.send_no_wait(debugger::SetInstrumentationBreakpoint {
                    instrumentation: "beforeScriptExecution",
                });
                self.state.update(|state| {
                    state.worker_count += 1;
                    state.request_tracker.expect_worker(target_info.target_id);
                });
            }
            "service_worker" | "shared_worker" => {
                self.state.update(|state| state.has_persistent_worker = true);
            }
            _ => {}
        }
        session.send_no_wait(runtime::RunIfWaitingForDebugger {});
    }

    fn on_target_closed(&self, session_id: &str, main_frame_error: JobError) {
        self.state.update(|state| {
            let Some(target) = state.targets.get(session_id) else { return };
            target.session.unregister();
            if target.id == state.main_frame_id {
                return state.record_error(main_frame_error);
            }
            state.realms.retain(|realm| realm.context.session.id() != session_id);
            state.request_tracker.clear_start_deadline(&target.id);
            state.request_tracker.remove_session_requests(session_id);
            state.targets.remove(session_id);
        });
    }

    fn on_runtime_event(&self, session: &CdpSession, event: &str, params: &str) {
        let is_in_session = |realm: &Realm| realm.context.session.id() == session.id();
        match event {
            "executionContextCreated" => {
                let ContextCreatedEvent { context } = parse_event(params);
                if context.aux_data.as_ref().is_none_or(|owner| owner.is_default) {
                    let frame = context.aux_data.map_or_default(|owner| owner.frame_id);
                    let origin = context.origin;
                    let context = ExecutionContext { session: session.clone(), id: context.id };
                    self.state.update(|state| {
                        state.realms.retain(|realm| frame.is_empty() || realm.frame_id != frame);
                        if let Some(worker) = state.targets.get(session.id()).filter(|_| frame.is_empty()) {
                            state.request_tracker.clear_start_deadline(&worker.id);
                        }
                        if !frame.is_empty()
                            && origin.starts_with("http")
                            && state.visited_origins.len() < MAX_VISITED_ORIGINS
                        {
                            state.visited_origins.insert((session.id().to_owned(), origin.clone()));
                        }
                        state.realms.push(Realm { context, frame_id: frame, origin });
                    });
                }
            }
            "executionContextDestroyed" => {
                let ContextDestroyedEvent { execution_context_id: id } = parse_event(params);
                self.state.update(|state| {
                    state.realms.retain(|realm| !is_in_session(realm) || realm.context.id != id);
                });
            }
            "exceptionThrown" => self.state.update_if_modified(|state| {
                state.record_exception(&parse_event::<ExceptionEvent>(params).exception_details.exception);
                false
            }),
            "executionContextsCleared" => {
                self.state.update(|state| state.realms.retain(|realm| !is_in_session(realm)));
            }
            _ => {}
        }
    }

    fn on_page_event(&self, session: &CdpSession, event: &str, params: &str) {
        match event {
            "frameNavigated" => self.on_navigated(parse_event::<FrameNavigatedEvent>(params).frame),
            "javascriptDialogOpening" => self.on_dialog(session, &parse_event(params)),
            "lifecycleEvent" => self.on_lifecycle_event(&parse_event(params)),
            "frameScheduledNavigation" => self.on_navigation_scheduled(parse_event(params)),
            "frameRequestedNavigation" => {
                let FrameEvent { frame_id, disposition, .. } = parse_event(params);
                if disposition == "currentTab" {
                    self.state.update(|state| state.request_tracker.expect_navigation(frame_id));
                }
            }
            "navigatedWithinDocument" => {
                self.state.update(|state| {
                    state.request_tracker.clear_start_deadline(&parse_event::<FrameEvent>(params).frame_id);
                });
            }
            "frameDetached" => {
                let FrameEvent { frame_id, reason, .. } = parse_event(params);
                if reason != "swap" {
                    self.state
                        .update(|state| state.request_tracker.remove_frame_requests(Some(&frame_id), ""));
                }
            }
            _ => {}
        }
    }

    fn on_navigated(&self, frame: Frame) {
        self.state.update(|state| {
            let is_main = frame.id == state.main_frame_id;
            state.request_tracker.remove_frame_requests((!is_main).then_some(&frame.id), &frame.loader_id);
            if is_main {
                state.document_request_ids.clear();
                state.milestones.clear();
                state.has_persistent_worker |= state.has_shared_worker;
                for url in state.deferred_media.discard_paused() {
                    state.cache_index.forget_request(&url);
                }
                if frame.unreachable_url.is_some() {
                    state.record_error(JobError::Network("the browser showed an error page".to_owned()));
                } else if let Some(head) = state.pending_head.take() {
                    (state.truncation, state.has_shared_worker) = (head.truncation, false);
                    state.head = Some(head);
                    state.document_count += 1;
                    state.worker_count -= state.previous_worker_count;
                } else if state.head.is_some()
                    && !frame.url.starts_with("http")
                    && !frame.url.starts_with("blob:")
                {
                    state.record_error(JobError::RefusedScheme);
                }
                if state.document_count > MAX_DOCUMENTS {
                    state.record_error(JobError::RedirectLoop);
                }
            }
            state.frame_navigation_count += 1;
            state.document_request_ids.insert(frame.id, frame.loader_id);
        });
    }

    fn on_lifecycle_event(&self, event: &FrameEvent) {
        let milestone = match event.name.as_str() {
            "DOMContentLoaded" => WaitUntil::DomContentLoaded,
            "load" => WaitUntil::Load,
            "networkIdle" => WaitUntil::NetworkIdle0,
            "networkAlmostIdle" => WaitUntil::NetworkIdle2,
            _ => return,
        };
        self.state.update(|state| {
            if state.document_request_ids.get(&state.main_frame_id) == Some(&event.loader_id) {
                state.milestones.insert(milestone);
            }
        });
    }

    /// A refresh uses a browser-internal timer, so it is also scheduled on the page's virtual clock, which can be
    /// advanced.
    fn on_navigation_scheduled(&self, FrameEvent { frame_id, reason, url, delay, .. }: FrameEvent) {
        if !reason.ends_with("Refresh") {
            return;
        }
        if delay <= 0.0 {
            return self.state.update(|state| state.request_tracker.expect_navigation(frame_id));
        }
        let realm = self.state.borrow().realms.iter().find(|realm| realm.frame_id == frame_id).cloned();
        if let Some(Realm { context, .. }) = realm {
            context.call_no_wait(
                "(url, seconds) => globalThis[Symbol.for('porthole')].scheduleRefresh(url, seconds)",
                &[json!(url), json!(delay)],
            );
            // Forces another tick, because a tick in progress would not report this timer.
            self.state.update(|state| state.request_tracker.started_count += 1);
        }
    }

    fn on_dialog(&self, session: &CdpSession, dialog: &Dialog) {
        let is_loop = self.state.update(|state| {
            state.dialog_count += 1;
            state.was_script_terminated |= state.dialog_count > MAX_DIALOGS;
            state.dialog_count > MAX_DIALOGS
        });
        if is_loop {
            session.send_no_wait(runtime::TerminateExecution {});
        }
        session.send_no_wait(page::HandleJavaScriptDialog {
            accept: dialog.kind == "beforeunload",
            prompt_text: None,
        });
    }

    fn on_network_event(&self, session: &CdpSession, event: &str, params: &str) {
        match event {
            "requestWillBeSent" => {
                let event: RequestSentEvent = parse_event(params);
                self.state.update(|state| {
                    state.cache_index.record_request(&event);
                    state.request_tracker.start_request(session.id(), event);
                });
            }
            "responseReceived" => self.state.update_if_modified(|state| {
                let response_event: RequestEvent = parse_event(params);
                state.cache_index.record_response(&response_event.response);
                state.request_tracker.handle_network_event(session.id(), event, || response_event)
            }),
            "loadingFailed" => self.on_request_failed(&parse_event(params)),
            _ => {
                self.state.update_if_modified(|state| {
                    state.request_tracker.handle_network_event(session.id(), event, || parse_event(params))
                });
            }
        }
    }

    fn on_request_failed(&self, event: &RequestEvent) {
        self.state.update(|state| {
            let is_blocked = |host: &_| self.egress_proxy.is_blocked(host);
            let Some(request) = state.request_tracker.fail_request(event, &state.main_frame_id, is_blocked)
            else {
                return;
            };
            // Such a request never reached a server.
            if let Some(url) =
                request.url.as_ref().filter(|_| event.error_text.ends_with("SOCKS_CONNECTION_FAILED"))
            {
                state.cache_index.forget_request(url.as_str());
            }
            if !request.is_document_for_frame(&state.main_frame_id)
                || (event.canceled && state.head.is_some())
            {
                return;
            }
            if state.document_request_ids.get(&state.main_frame_id) == Some(&event.request_id) {
                state.truncation = Some(Truncation::Interrupted);
            } else {
                let status = state.pending_head.take().map(|head| head.status);
                state.record_error(classify_net_error(
                    &event.error_text,
                    request.host.as_ref(),
                    status,
                    &self.egress_proxy,
                ));
            }
        });
    }
}
