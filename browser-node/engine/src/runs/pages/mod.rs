//! A run's pages: opening, listing, activating and closing them, and the tools of the active one.

mod downloads;
mod events;
pub(crate) mod network_recorder;
pub(crate) mod page;
pub(crate) mod webmcp;

use std::{
    collections::HashMap,
    hash::{DefaultHasher, Hash, Hasher},
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use porthole_wire::{Id, JobError, PageInfo, PageTools, UntrustedText, WebUrl, limits};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::{
    sync::watch,
    time::{Instant, sleep, timeout_at},
};

use self::{downloads::DownloadTracker, page::PageState};
use super::{
    approval::{ApprovalGate, OpenPage},
    record::journal::Journal,
};
use crate::{
    cdp::{
        CdpSession,
        commands::{UntypedCommand, page::Navigate, target},
        events::{CreatedIds, TargetsResponse, ToolResponseEvent},
    },
    chromium::Browser,
    job::Deadline,
    net::errors::classify_net_error,
};

/// Time to wait, after the load and its requests, for a page to declare an expected tool from a timer.
const TOOL_DECLARATION_TIMEOUT: Duration = Duration::from_millis(500);
/// Tools are declared one at a time. This delay combines them into one change notification.
const TOOL_CHANGE_DEBOUNCE_DELAY: Duration = Duration::from_millis(50);
const MAX_TITLE_CHARS: usize = 300;
const MAX_URL_CHARS: usize = 2_000;

pub(super) struct PageManager {
    pub(super) state: watch::Sender<PagesState>,
    pub(super) journal: Arc<Journal>,
    pub(super) downloads: DownloadTracker,
    /// How many CDP or WebDriver clients are attached.
    pub(super) client_count: AtomicUsize,
    pub(super) has_webmcp: AtomicBool,
    pub(super) is_gated: bool,
    /// Set in a learning run. It applies to the pages that are opened afterwards.
    pub(super) recording: std::sync::Mutex<Option<network_recorder::NetworkRecording>>,
    pub(super) browser: Arc<Browser>,
    /// The CDP session that receives the events for new pages and for downloads.
    pub(super) browser_session: std::sync::OnceLock<CdpSession>,
}

pub(super) struct PagesState {
    /// The active page is last.
    pub(super) pages: Vec<PageState>,
    pub(super) opened_page_count: usize,
    /// Keyed by session id.
    pub(super) sessions: HashMap<String, AttachedTarget>,
    /// The number of page tool calls in progress. `responses` buffers the responses that arrive meanwhile.
    pub(super) pending_call_count: usize,
    pub(super) responses: Vec<ToolResponseEvent>,
    /// `gate`, `dialog` and `alerts` are used only in a gated run.
    pub(super) gate: ApprovalGate,
    pub(super) dialog: Option<OpenDialog>,
    pub(super) alerts: Vec<UntrustedText>,
}

/// A JavaScript dialog that has not been accepted or dismissed.
#[derive(Clone)]
pub(super) struct OpenDialog {
    pub(super) session: CdpSession,
    pub(super) message: String,
    /// Whether it is a `confirm`, as opposed to a `prompt`.
    pub(super) is_confirmation: bool,
}

/// A page, or an out-of-process frame.
pub(super) struct AttachedTarget {
    pub(super) session: CdpSession,
    pub(super) target_id: String,
    /// The target id of the containing page.
    pub(super) page_target_id: String,
}

impl PagesState {
    fn new(gate: ApprovalGate) -> Self {
        Self {
            pages: Vec::new(),
            opened_page_count: 0,
            sessions: HashMap::new(),
            pending_call_count: 0,
            responses: Vec::new(),
            gate,
            dialog: None,
            alerts: Vec::new(),
        }
    }

    pub(super) fn list_open_pages(&self) -> Vec<OpenPage> {
        let describe =
            |page: &PageState| OpenPage { main_frame_id: page.target_id.clone(), origin: page.origin() };
        self.pages.iter().map(describe).collect()
    }

    pub(super) fn find_page(&self, target: &str) -> Option<&PageState> {
        self.pages.iter().find(|page| page.target_id == target)
    }

    pub(super) fn get_active_tools(&self) -> PageTools {
        let build_page_tools = |page: &PageState| PageTools {
            page: None,
            tools: page.tools.iter().map(|tool| tool.descriptor.clone()).collect(),
            omitted_count: page.omitted_tool_count,
        };
        self.pages.last().map_or_default(build_page_tools)
    }

    /// Returns a hash that changes whenever the active page's tools change.
    fn compute_tools_version(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        if let Some(page) = self.pages.last() {
            page.tools.iter().for_each(|tool| (&page.target_id, tool.sequence_number).hash(&mut hasher));
        }
        hasher.finish()
    }
}

impl PageManager {
    pub(super) fn session(&self) -> &CdpSession {
        &self.browser.session
    }

    /// Returns the session and the target id of the active page.
    pub(super) fn get_active_page(&self) -> Option<(CdpSession, String)> {
        self.state.borrow().pages.last().map(|page| (page.session.clone(), page.target_id.clone()))
    }

    pub(super) fn with_gate<T>(&self, update: impl FnOnce(&mut ApprovalGate) -> T) -> T {
        let mut result = None;
        self.state.send_modify(|state| result = Some(update(&mut state.gate)));
        result.expect("send_modify calls its argument")
    }

    pub(super) fn has_webmcp(&self) -> bool {
        self.has_webmcp.load(Relaxed)
    }

    /// Must also be called after a CDP client disconnects, because Chromium then resets the download behavior.
    pub(super) fn apply_download_behavior(&self) {
        self.browser_session.get().inspect(|browser_session| {
            browser_session.send_no_wait(UntypedCommand(
                "Browser.setDownloadBehavior",
                self.downloads.build_behavior_params(),
            ));
        });
    }

    /// Waits until `predicate` is true or `wait_deadline` passes. Returns `false` on timeout.
    pub(super) async fn wait_until(
        &self,
        wait_deadline: Instant,
        predicate: impl FnMut(&PagesState) -> bool,
    ) -> bool {
        timeout_at(wait_deadline, self.state.subscribe().wait_for(predicate)).await.is_ok()
    }

    /// Waits while `get_deadline` returns a future time, but not beyond `wait_deadline`.
    pub(super) async fn wait_while(
        &self,
        wait_deadline: Instant,
        get_deadline: impl Fn(&PagesState) -> Option<Instant>,
    ) {
        loop {
            let Some(wake_time) = get_deadline(&self.state.borrow())
                .filter(|wake_time| Instant::now() < wait_deadline.min(*wake_time))
            else {
                return;
            };
            self.wait_until(wait_deadline.min(wake_time), |state| get_deadline(state) != Some(wake_time))
                .await;
        }
    }

    /// Creates a blank page and returns its target id.
    pub(super) async fn create_page(&self) -> Result<String, JobError> {
        if self.state.borrow().pages.len() >= limits::MAX_RUN_PAGES {
            return Err(JobError::TooManyPages);
        }
        let CreatedIds { target_id, .. } = self
            .session()
            .call(target::CreateTarget { url: "about:blank", browser_context_id: None })
            .await?;
        let is_ready =
            |state: &PagesState| state.find_page(&target_id).is_some_and(|page| page.is_initialized);
        let is_ready = self.wait_until(Instant::now() + Duration::from_secs(20), is_ready).await;
        if is_ready { Ok(target_id) } else { Err(JobError::BrowserLost) }
    }

    pub(super) async fn open_page(&self, url: &WebUrl, deadline: Deadline) -> Result<PageInfo, JobError> {
        let mut initial_target = None;
        self.state.send_modify(|state| {
            let unused =
                state.pages.iter_mut().find(|page| page.is_blank && page.id == Id::with_number("page", 1));
            if let Some(page) = unused {
                (page.is_blank, initial_target) = (false, Some(page.target_id.clone()));
            }
        });
        let target = match initial_target {
            Some(target) => target,
            None => self.create_page().await?,
        };
        self.activate_target(&target);
        if let Err(error) = self.navigate(&target, url, deadline).await {
            self.close_target(&target).await?;
            return Err(error);
        }
        let id = self.state.borrow().find_page(&target).map(|page| page.id.clone());
        self.list_pages()
            .await?
            .into_iter()
            .find(|page| Some(&page.id) == id.as_ref())
            .ok_or(JobError::Crashed)
    }

    pub(super) async fn navigate(
        &self,
        target: &str,
        url: &WebUrl,
        deadline: Deadline,
    ) -> Result<(), JobError> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct NavigateResult {
            error_text: Option<String>,
        }
        let session = self
            .state
            .borrow()
            .find_page(target)
            .map(|page| page.session.clone())
            .ok_or(JobError::NoSuchPage)?;
        let wait_deadline = deadline.get_wait_deadline();
        let navigation =
            timeout_at(wait_deadline, session.call::<NavigateResult, _>(Navigate { url: url.to_string() }))
                .await;
        match navigation.map_err(|_| JobError::NoAnswer(deadline.timeout_ms))??.error_text.as_deref() {
            None => {
                self.wait_while(wait_deadline, |state| {
                    state.find_page(target).map(PageState::get_load_deadline)
                })
                .await;
            }
            Some("net::ERR_ABORTED") => return Err(JobError::NoPageThere),
            Some(error) => {
                let state = self.state.borrow();
                let destination = state.find_page(target).and_then(|page| page.document_request.as_ref());
                let (host, status) =
                    destination.map_or_default(|request| (request.host.as_ref(), request.status));
                return Err(classify_net_error(error, host, status, &self.browser.egress_proxy));
            }
        }
        Ok(())
    }

    /// Returns the pages in the order in which they were opened.
    pub(super) async fn list_pages(&self) -> Result<Vec<PageInfo>, JobError> {
        let TargetsResponse { target_infos } = self.session().call(target::GetTargets {}).await?;
        let state = self.state.borrow();
        let sanitize = |text: &str, max_chars| {
            UntrustedText::from_single_line(&self.journal.redactor().redact(text), max_chars)
        };
        let describe = |page: &PageState| {
            let info = target_infos.iter().find(|info| info.target_id == page.target_id)?;
            Some(PageInfo {
                id: page.id.clone(),
                url: sanitize(&info.url, MAX_URL_CHARS),
                title: sanitize(&info.title, MAX_TITLE_CHARS),
                status: page.status,
                loaded: page.loaded_at.is_some(),
                active: state.pages.last().is_some_and(|active| active.id == page.id),
            })
        };
        let mut pages: Vec<_> = state.pages.iter().filter_map(describe).collect();
        pages.sort_by_key(|page| (page.id.as_str().len(), page.id.to_string()));
        Ok(pages)
    }

    fn find_target_id(&self, id: &Id) -> Result<String, JobError> {
        let state = self.state.borrow();
        state
            .pages
            .iter()
            .find(|page| page.id == *id)
            .map(|page| page.target_id.clone())
            .ok_or(JobError::NoSuchPage)
    }

    pub(super) fn activate_target(&self, target: &str) {
        self.state.send_modify(|state| state.pages.sort_by_key(|page| page.target_id == target));
        self.session().send_no_wait(target::ActivateTarget { target_id: target.to_owned() });
    }

    pub(super) async fn activate_page(&self, id: &Id) -> Result<Vec<PageInfo>, JobError> {
        self.activate_target(&self.find_target_id(id)?);
        self.list_pages().await
    }

    pub(super) async fn close_page(&self, id: &Id) -> Result<Vec<PageInfo>, JobError> {
        self.close_target(&self.find_target_id(id)?).await?;
        self.list_pages().await
    }

    /// Retries until `target` detaches, because Chromium ignores a close request during a navigation.
    pub(super) async fn close_target(&self, target: &str) -> Result<(), JobError> {
        let is_detached =
            |state: &PagesState| state.sessions.values().all(|attached| attached.target_id != target);
        while !is_detached(&self.state.borrow()) && self.browser.is_running() {
            self.session().send_no_wait(target::CloseTarget { target_id: target.to_owned() });
            self.wait_until(Instant::now() + Duration::from_millis(250), is_detached).await;
        }
        self.browser.is_running().ok_or(JobError::BrowserLost)
    }

    /// Waits for a newly loaded active page to declare its tools, until `has_expected_tool` is true or
    /// `TOOL_DECLARATION_TIMEOUT` passes.
    pub(super) async fn wait_for_tools(
        &self,
        deadline: Deadline,
        has_expected_tool: impl Fn(&PageState) -> bool,
    ) {
        let get_deadline = |state: &PagesState| {
            let page = state.pages.last().filter(|page| !page.is_blank)?;
            let declaration_deadline = page
                .loaded_at
                .filter(|_| !has_expected_tool(page))
                .map(|at| at.max(page.get_load_deadline()) + TOOL_DECLARATION_TIMEOUT);
            Some(page.get_load_deadline()).max(declaration_deadline)
        };
        self.wait_while(deadline.get_wait_deadline(), get_deadline).await;
    }

    pub(super) async fn list_tools(&self, deadline: Deadline) -> Result<PageTools, JobError> {
        self.wait_for_tools(deadline, |page| !page.tools.is_empty()).await;
        let page = self.list_pages().await?.into_iter().find(|page| page.active);
        Ok(PageTools { page, ..self.state.borrow().get_active_tools() })
    }

    pub(super) async fn wait_for_tool_change(&self, known_version: Option<u64>, deadline: Deadline) -> u64 {
        if known_version.is_some()
            && self
                .wait_until(deadline.get_wait_deadline(), |state| {
                    Some(state.compute_tools_version()) != known_version
                })
                .await
        {
            sleep(TOOL_CHANGE_DEBOUNCE_DELAY).await;
        }
        self.state.borrow().compute_tools_version()
    }

    /// Captures the active page as a JPEG.
    pub(super) async fn capture_screenshot(&self) -> Option<Vec<u8>> {
        let session = self.state.borrow().pages.last().filter(|page| !page.is_blank)?.session.clone();
        let response: Value = session
            .call(UntypedCommand("Page.captureScreenshot", json!({ "format": "jpeg", "quality": 60 })))
            .await
            .ok()?;
        BASE64_STANDARD.decode(response["data"].as_str()?).ok()
    }
}
