//! Subscribes to the CDP events of a run's browser, and updates the state of its pages from them.

use std::sync::{Arc, atomic::Ordering::Relaxed};

use porthole_wire::{Id, JobError, RunEventKind, limits};
use serde_json::json;
use tokio::{
    sync::{mpsc, watch},
    time::Instant,
};

use super::{
    AttachedTarget, OpenDialog, PageManager, PagesState, downloads::DownloadTracker, network_recorder,
    page::PageState,
};
use crate::{
    cdp::{
        CdpSession, EventListener,
        commands::{UntypedCommand, debugger, fetch, inspector, network, page, runtime, target},
        events::{
            CreatedIds, Dialog, FrameEvent, FrameNavigatedEvent, TargetAttachedEvent, ToolResponseEvent,
            ToolsChangedEvent, parse_event,
        },
    },
    chromium::Browser,
    lock,
    runs::{
        approval::{self, ApprovalGate, RequestClassifier},
        record::journal::Journal,
        remote::cdp_filter,
    },
};

/// Exposes the WebMCP API under the name that its first drafts used.
const WEBMCP_ALIAS_SCRIPT: &str = include_str!("../../../scripts/run/alias.js");
/// Responses are buffered for calls that have not yet received their invocation id.
const MAX_BUFFERED_RESPONSES: usize = 64;
const MAX_ALERTS: usize = 5;

/// Builds `Target.setAutoAttach` for `kinds`. A new target is paused until `Runtime.runIfWaitingForDebugger`.
fn build_auto_attach_command(kinds: &[&str]) -> target::SetAutoAttach {
    let filter = Some(kinds.iter().map(|kind| json!({ "type": kind })).collect());
    target::SetAutoAttach { auto_attach: true, wait_for_debugger_on_start: true, flatten: true, filter }
}

impl EventListener for PageManager {
    fn on_event(self: Arc<Self>, session: &CdpSession, method: &str, params: &str) {
        if method.starts_with("Network.")
            && let Some(recording) = &mut *lock(&self.recording)
        {
            recording.on_network_event(session, method, params);
        }
        match method {
            "Target.attachedToTarget" => self.on_attached(session, parse_event(params)),
            "Target.detachedFromTarget" => {
                self.on_detached(&parse_event::<TargetAttachedEvent>(params).session_id);
            }
            "Browser.downloadWillBegin" => self.downloads.on_begin(session, &parse_event(params)),
            "Browser.downloadProgress" => self.downloads.on_progress(session, &parse_event(params)),
            "Fetch.requestPaused" => self.state.send_modify(|state| {
                let pages = state.list_open_pages();
                state.gate.on_request_paused(session, params, &pages);
            }),
            "Runtime.bindingCalled" => self.state.send_modify(|state| {
                let pages = state.list_open_pages();
                state.gate.on_report(session, params, &pages);
            }),
            // A worker gets most of its globals only just before its first statement.
            "Debugger.paused" | "Debugger.scriptFailedToParse" => {
                session.send_no_wait(runtime::Evaluate::without_breakpoints(approval::GATE_SCRIPT));
                session.send_no_wait(debugger::Disable {});
            }
            "Page.javascriptDialogClosed" => self.state.send_modify(|state| state.dialog = None),
            "WebMCP.toolResponded" => self.on_tool_responded(parse_event(params)),
            "Inspector.targetCrashed" => self.on_crashed(session),
            "Page.javascriptDialogOpening" => self.on_dialog(session, &parse_event(params)),
            "Page.frameNavigated" => self.on_navigated(session, parse_event(params)),
            "Page.frameDetached" => {
                // After a swap the frame continues in another process, whose events may have arrived first.
                let FrameEvent { frame_id, reason, .. } = parse_event(params);
                if reason != "swap" {
                    self.update_page(session, |page| page.remove_frame(&frame_id));
                }
            }
            "Page.loadEventFired" => self.update_page(session, |page| {
                if page.session.id() == session.id() {
                    page.loaded_at = Some(Instant::now());
                }
            }),
            "WebMCP.toolsAdded" => self.update_page(session, |page| {
                parse_event::<ToolsChangedEvent>(params)
                    .tools
                    .into_iter()
                    .for_each(|tool| page.add_tool(session, tool));
            }),
            "WebMCP.toolsRemoved" => self.update_page(session, |page| {
                parse_event::<ToolsChangedEvent>(params).tools.iter().for_each(|tool| page.remove_tool(tool));
            }),
            "Network.requestWillBeSent" => {
                self.update_page(session, |page| page.on_request_sent(parse_event(params)));
            }
            "Network.responseReceived" => {
                self.update_page(session, |page| page.on_response_received(&parse_event(params)));
            }
            "Network.loadingFinished" | "Network.loadingFailed" => {
                self.update_page(session, |page| page.on_request_finished(&parse_event(params)));
            }
            _ => {}
        }
    }
}

impl PageManager {
    /// Begins with one blank page, which CDP and WebDriver clients expect. A run with `gate_rules` is gated.
    pub(in crate::runs) async fn attach(
        browser: Arc<Browser>,
        journal: Arc<Journal>,
        gate_rules: Option<RequestClassifier>,
    ) -> Result<Arc<Self>, JobError> {
        let is_gated = gate_rules.is_some();
        // The gate has at most one event pending for each request that it tracks.
        let (event_sender, mut events) = mpsc::unbounded_channel();
        let gate = ApprovalGate::new(
            gate_rules.unwrap_or_default(),
            Arc::clone(&browser),
            Arc::clone(&journal),
            event_sender,
        );
        let pages = Arc::new(Self {
            state: watch::Sender::new(PagesState::new(gate)),
            downloads: DownloadTracker::new(Arc::clone(&journal)),
            journal,
            client_count: 0.into(),
            has_webmcp: false.into(),
            is_gated,
            recording: None.into(),
            browser,
            browser_session: std::sync::OnceLock::new(),
        });
        let CreatedIds { session_id, .. } = pages.session().call(target::AttachToBrowserTarget {}).await?;
        let browser_session =
            pages.session().connection().register_listener(&session_id, Arc::clone(&pages) as _);
        pages.browser_session.set(browser_session.clone()).ok();
        pages.apply_download_behavior();
        if is_gated {
            let weak_pages = Arc::downgrade(&pages);
            tokio::spawn(async move {
                while let Some((event, pages)) = events.recv().await.zip(weak_pages.upgrade()) {
                    pages.with_gate(|gate| gate.on_event(event));
                }
            });
            // On the browser session, interception covers every page, frame and worker.
            browser_session.call_ignoring_result(fetch::Enable { patterns: None }).await?;
        }
        let kinds: &[_] = if is_gated { &["page", "shared_worker", "service_worker"] } else { &["page"] };
        browser_session.call_ignoring_result(build_auto_attach_command(kinds)).await?;
        pages.create_page().await?;
        Ok(pages)
    }

    fn update_page(&self, session: &CdpSession, update: impl FnOnce(&mut PageState)) {
        self.state.send_modify(|state| {
            let target = state.sessions.get(session.id()).map(|attached| &attached.page_target_id);
            state.pages.iter_mut().find(|page| Some(&page.target_id) == target).map(update);
        });
    }

    /// The target stays paused until `WebMCP.enable` is sent, because tools that are declared earlier would be missed.
    fn on_attached(
        self: Arc<Self>,
        parent: &CdpSession,
        TargetAttachedEvent { session_id, target_info }: TargetAttachedEvent,
    ) {
        let session = parent.connection().register_listener(&session_id, Arc::clone(&self) as _);
        let (target, is_page) = (target_info.target_id, target_info.kind == "page");
        let exceeds_page_limit = is_page && self.state.borrow().pages.len() >= limits::MAX_RUN_PAGES;
        self.state.send_modify(|state| {
            let page =
                state.sessions.get(parent.id()).map_or(&target, |attached| &attached.page_target_id).clone();
            state.sessions.insert(
                session_id,
                AttachedTarget { session: session.clone(), target_id: target.clone(), page_target_id: page },
            );
            if is_page && !exceeds_page_limit {
                state.opened_page_count += 1;
                let id = Id::with_number("page", state.opened_page_count);
                self.journal.record_event(RunEventKind::PageOpened { page_id: id.clone() });
                state.pages.push(PageState::new(id, target.clone(), session.clone()));
            }
        });
        if self.is_gated {
            session.send_no_wait(runtime::Enable {});
            session.send_no_wait(runtime::AddBinding { name: approval::REPORT_BINDING_NAME });
            session.send_no_wait(page::AddScriptToEvaluateOnNewDocument { source: approval::GATE_SCRIPT });
            if target_info.kind.ends_with("worker") {
                session.send_no_wait(debugger::Enable {});
                session.send_no_wait(debugger::SetInstrumentationBreakpoint {
                    instrumentation: "beforeScriptExecution",
                });
            }
        }
        session.send_no_wait(inspector::Enable {});
        session.send_no_wait(page::Enable {});
        let is_recording = lock(&self.recording).is_some();
        let get_buffer_size = |bytes: usize| Some(if is_recording { bytes } else { 1 });
        session.send_no_wait(network::Enable {
            max_post_data_size: get_buffer_size(network_recorder::MAX_POST_DATA_BYTES),
            max_total_buffer_size: get_buffer_size(network_recorder::MAX_RECORDED_BYTES),
            max_resource_buffer_size: get_buffer_size(2 * porthole_recipe::MAX_RESPONSE_BODY_BYTES),
        });
        if is_recording {
            session.send_no_wait(network::SetBypassServiceWorker { bypass: true });
        }
        session.send_no_wait(page::AddScriptToEvaluateOnNewDocument { source: WEBMCP_ALIAS_SCRIPT });
        session.send_no_wait(build_auto_attach_command(if self.is_gated {
            &["iframe", "worker"]
        } else {
            &["iframe"]
        }));
        let enable_result = session.call_ignoring_result(UntypedCommand("WebMCP.enable", json!({})));
        session.send_no_wait(runtime::RunIfWaitingForDebugger {});
        if exceeds_page_limit {
            return self.spawn_close_target(target);
        }
        tokio::spawn(async move {
            self.has_webmcp.fetch_or(enable_result.await.is_ok(), Relaxed);
            self.update_page(&session, |page| page.is_initialized = true);
        });
    }

    fn spawn_close_target(self: &Arc<Self>, target: String) {
        let pages = Arc::clone(self);
        tokio::spawn(async move { pages.close_target(&target).await });
    }

    /// Restores the download behavior. After the last client, also dismisses any dialog that was left open.
    pub(crate) fn on_client_disconnected(&self) {
        self.apply_download_behavior();
        if self.client_count.fetch_sub(1, Relaxed) == 1 {
            self.state.borrow().pages.iter().for_each(|page| {
                page.session.send_no_wait(page::HandleJavaScriptDialog { accept: false, prompt_text: None });
            });
        }
    }

    fn on_detached(&self, session_id: &str) {
        self.state.send_modify(|state| {
            let Some(detached) = state.sessions.remove(session_id) else { return };
            detached.session.unregister();
            let Some(index) = state.pages.iter().position(|page| page.target_id == detached.page_target_id)
            else {
                return;
            };
            if detached.target_id == detached.page_target_id {
                state
                    .sessions
                    .extract_if(|_, attached| attached.page_target_id == detached.page_target_id)
                    .for_each(|(_, attached)| attached.session.unregister());
                self.journal.record_event(RunEventKind::PageClosed { page_id: state.pages.remove(index).id });
            } else {
                state.pages[index].tools.retain(|tool| tool.session.id() != session_id);
            }
        });
    }

    /// Closes a crashed page, which would otherwise stay listed and never respond.
    fn on_crashed(self: &Arc<Self>, session: &CdpSession) {
        self.update_page(session, |page| {
            page.tools.retain(|tool| tool.session.id() != session.id());
            if page.session.id() == session.id() {
                self.journal.record_event(RunEventKind::PageCrashed { page_id: page.id.clone() });
                self.spawn_close_target(page.target_id.clone());
            }
        });
    }

    fn on_navigated(
        self: &Arc<Self>,
        session: &CdpSession,
        FrameNavigatedEvent { frame }: FrameNavigatedEvent,
    ) {
        self.update_page(session, |page| {
            if frame.id == page.target_id {
                // Defense in depth: no allowed command should be able to open a browser-internal page.
                if !cdp_filter::is_web_content_url(&frame.url) {
                    self.spawn_close_target(page.target_id.clone());
                }
                self.journal.update_usage(|usage| usage.navigations += 1);
                let url = self.journal.sanitize_text(frame.unreachable_url.as_ref().unwrap_or(&frame.url));
                self.journal.record_event(RunEventKind::PageNavigated { page_id: page.id.clone(), url });
            }
            page.on_frame_navigated(frame);
        });
    }

    /// Outside a gated run, a dialog is left to the attached CDP or WebDriver client, if there is one.
    fn on_dialog(&self, session: &CdpSession, dialog: &Dialog) {
        if self.is_gated && lock(&self.recording).is_none() && matches!(&*dialog.kind, "confirm" | "prompt") {
            self.state.send_modify(|state| {
                state.dialog = Some(OpenDialog {
                    session: session.clone(),
                    message: self.journal.redactor().redact(&dialog.message),
                    is_confirmation: dialog.kind == "confirm",
                });
            });
        } else if self.client_count.load(Relaxed) == 0 {
            session.send_no_wait(page::HandleJavaScriptDialog {
                accept: dialog.kind == "beforeunload",
                prompt_text: None,
            });
            let message = self.journal.sanitize_text(&dialog.message);
            self.state.send_modify(|state| {
                state.alerts.extend((state.alerts.len() < MAX_ALERTS).then(|| message.clone()));
            });
            self.update_page(session, |page| {
                self.journal
                    .record_event(RunEventKind::DialogDismissed { page_id: page.id.clone(), message });
            });
        }
    }

    fn on_tool_responded(&self, response: ToolResponseEvent) {
        self.state.send_modify(|state| {
            if state.pending_call_count > 0 {
                if state.responses.len() >= MAX_BUFFERED_RESPONSES {
                    state.responses.remove(0);
                }
                state.responses.push(response);
            }
        });
    }
}
