//! The lifecycle of one run, from the launch of its browser to its termination.

use std::{path::PathBuf, sync::Arc, time::Duration};

use axum::{extract::WebSocketUpgrade, response::Response};
use porthole_wire::{EndReason, Id, JobError, RunOptions, RunStep, limits};
use serde_json::{Value, json};
use tokio::{
    sync::Semaphore,
    time::{sleep, timeout},
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::{
    approval,
    browse::BrowseExecutor,
    context::RunContext,
    pages::PageManager,
    profile::BrowserProfile,
    record::{archive::compute_directory_size, journal::Journal},
    remote::{cdp_proxy::CdpProxy, webdriver::WebDriverProxy},
};
use crate::{
    cdp::commands::UntypedCommand,
    chromium::{Browser, LaunchMode, find_full_chrome},
    job::Deadline,
    net::egress::EgressPolicy,
    settings::{RecyclePolicy, Settings},
};

const MAX_CONCURRENT_STEPS: usize = 64;
const TICK_INTERVAL: Duration = Duration::from_secs(1);
const SAVE_INTERVAL_TICKS: u32 = 5;
/// Timeout of one screenshot or one save, so that an unresponsive page cannot block `enforce_limits`.
const MAINTENANCE_TIMEOUT: Duration = Duration::from_secs(3);
/// Maximum disk usage of a run's pages, including their cache.
const MAX_DISK_BYTES: u64 = 2 << 30;

pub(crate) struct LiveRun {
    pub(super) id: Id,
    pub(super) options: RunOptions,
    pub(super) context: Arc<RunContext>,
    webdriver: WebDriverProxy,
    cdp_proxy: CdpProxy,
    /// Cancelled after the run's processes have exited and its record is on disk.
    pub(super) terminated_token: CancellationToken,
    pub(super) profile: Option<BrowserProfile>,
    pub(super) egress_policy: EgressPolicy,
    step_permits: Semaphore,
    /// `Some` in a gated run.
    pub(super) browse_executor: Option<tokio::sync::Mutex<BrowseExecutor>>,
    downloads_directory: Option<PathBuf>,
}

impl LiveRun {
    pub(super) async fn start(
        id: Id,
        options: RunOptions,
        egress_policy: EgressPolicy,
        settings: &Settings,
        directory: PathBuf,
    ) -> Result<Arc<Self>, JobError> {
        let owner_directories = options.uses_owner_directories.then_some(&settings.owner_directories);
        let profile = options
            .profile
            .as_ref()
            .map(|id| BrowserProfile::get_directory(settings, id))
            .or(owner_directories.and_then(|owner_directories| owner_directories.profile.clone()));
        let profile = profile.map(BrowserProfile::acquire).transpose()?;
        let chrome = if settings.is_headed {
            Some(find_full_chrome(settings.chrome_path.as_deref())?)
        } else {
            settings.chrome_path.clone()
        };
        let (cleanup_tasks, launch_mode) = (
            TaskTracker::new(),
            LaunchMode::Run {
                profile: profile.as_ref().map(|profile| &*profile.directory),
                is_headed: settings.is_headed,
            },
        );
        let launch_result =
            Browser::launch(chrome.as_deref(), launch_mode, RecyclePolicy::NEVER, &cleanup_tasks).await;
        let (browser, journal) = (Arc::new(launch_result?), Arc::new(Journal::new(directory)));
        // The pages and the browser form a reference cycle, so a cancelled start must close the connection explicitly.
        let close_guard = browser.session.connection().close_on_drop();
        browser.egress_proxy.set_policy(egress_policy.clone());
        if let Some(profile) = &profile {
            profile.restore_cookies(&browser.session).await?;
        }
        let gate_rules = options
            .is_gated
            .then(|| approval::RequestClassifier::new(options.allowed_requests.clone(), profile.is_some()));
        let (pages, ()) = tokio::join!(
            PageManager::attach(Arc::clone(&browser), Arc::clone(&journal), gate_rules),
            journal.save()
        );
        let pages = pages?;
        let run = Self {
            browse_executor: options
                .is_gated
                .then(|| BrowseExecutor::new(Arc::clone(&pages), settings.shows_cursor).into()),
            downloads_directory: owner_directories
                .and_then(|owner_directories| owner_directories.downloads.clone()),
            id,
            options,
            context: Arc::new(RunContext::new(browser, pages, journal, cleanup_tasks)),
            webdriver: WebDriverProxy::new(settings.chromedriver_path.clone()),
            cdp_proxy: CdpProxy::new(),
            terminated_token: CancellationToken::new(),
            profile,
            egress_policy,
            step_permits: Semaphore::new(MAX_CONCURRENT_STEPS),
        };
        close_guard.disarm();
        Ok(Arc::new(run))
    }

    pub(crate) async fn accept_cdp_client(&self, upgrade: WebSocketUpgrade) -> Response {
        self.cdp_proxy.accept_client(Arc::clone(&self.context), upgrade).await
    }

    pub(super) async fn execute_step(
        self: Arc<Self>,
        step: RunStep,
        deadline: Deadline,
    ) -> Result<Value, JobError> {
        let _permit = self.step_permits.try_acquire().map_err(|_| JobError::Busy)?;
        let _activity_guard =
            (!matches!(step, RunStep::AwaitToolChange(_))).then(|| self.context.mark_active());
        let pages = &self.context.pages;
        let work = async {
            Ok(match step {
                RunStep::Browse(step) => {
                    self.browse_executor
                        .as_ref()
                        .ok_or(JobError::WrongKindOfRun)?
                        .lock()
                        .await
                        .execute_step(*step, deadline)
                        .await?
                }
                RunStep::Procedure => json!(
                    self.browse_executor
                        .as_ref()
                        .ok_or(JobError::WrongKindOfRun)?
                        .lock()
                        .await
                        .build_procedure()
                        .await?
                ),
                RunStep::Learn { request, secrets, is_detached } => {
                    Arc::clone(&self).handle_learn_step(request, secrets, is_detached, deadline).await?
                }
                _ if self.options.is_gated => return Err(JobError::WrongKindOfRun),
                RunStep::OpenPage(url) => json!(pages.open_page(&url, deadline).await?),
                RunStep::ListPages => json!(pages.list_pages().await?),
                RunStep::ActivatePage(page) => json!(pages.activate_page(&page).await?),
                RunStep::ClosePage(page) => json!(pages.close_page(&page).await?),
                RunStep::ListTools => json!(pages.list_tools(deadline).await?),
                RunStep::AwaitToolChange(known_version) => {
                    json!(pages.wait_for_tool_change(known_version, deadline).await)
                }
                RunStep::CallTool { name, arguments } => {
                    json!(pages.call_tool(&name, arguments, deadline).await?)
                }
                RunStep::WebDriver { method, path, body } => {
                    json!(self.webdriver.forward_command(&self.context, &method, &path, body).await)
                }
                _ => return Err(JobError::NodeProtocol),
            })
        };
        match self.context.shutdown_token.run_until_cancelled(work).await {
            Some(result) if result.is_ok() || !self.context.is_ending() => result,
            _ => Err(JobError::RunEnded(self.context.get_end_reason())),
        }
    }

    /// Returns after the run has ended and all its resources are released.
    pub(super) async fn supervise(&self) {
        let mut last_screenshot = Vec::new();
        tokio::select! {
            reason = self.enforce_limits(&mut last_screenshot) => self.context.end(reason),
            () = self.context.browser.session.connection().wait_until_closed() => self.context.end(EndReason::BrowserLost),
            () = self.context.shutdown_token.cancelled() => {}
        }
        self.record_screenshot(&mut last_screenshot).await;
        self.context.pages.with_gate(|gate| gate.abort_held_items(u64::MAX));
        if self.profile.is_some() {
            self.save_cookies().await;
            self.context.browser.session.send_no_wait(UntypedCommand("Browser.close", json!({})));
            timeout(MAINTENANCE_TIMEOUT, self.context.browser.session.connection().wait_until_closed())
                .await
                .ok();
        }
        self.context.browser.terminate();
        self.context.cleanup_tasks.close();
        self.context.cleanup_tasks.wait().await;
        self.profile.iter().for_each(BrowserProfile::release);
        self.context.pages.downloads.discard_pending_files();
        self.downloads_directory.iter().for_each(|directory| self.context.pages.downloads.copy_to(directory));
        self.context.journal.close(self.context.get_end_reason()).await;
    }

    async fn enforce_limits(&self, last_screenshot: &mut Vec<u8>) -> EndReason {
        let to_duration = |count: u32| Duration::from_secs(count.min(limits::MAX_RUN_SECONDS).into());
        let mut tick_count = 0;
        loop {
            sleep(TICK_INTERVAL).await;
            if self.context.journal.started_at.elapsed() >= to_duration(self.options.max_duration_seconds) {
                return EndReason::TimeLimit;
            } else if self.context.is_idle_for(to_duration(self.options.idle_timeout_seconds)) {
                return EndReason::Idle;
            }
            self.record_screenshot(last_screenshot).await;
            tick_count += 1;
            if tick_count % SAVE_INTERVAL_TICKS == 0 {
                tokio::join!(self.context.journal.save(), self.save_cookies());
                if self.measure_disk_usage().await > MAX_DISK_BYTES {
                    return EndReason::DiskLimit;
                }
            }
        }
    }

    async fn record_screenshot(&self, last_screenshot: &mut Vec<u8>) {
        if self.options.records_screen
            && let Ok(Some(jpeg)) =
                timeout(MAINTENANCE_TIMEOUT, self.context.pages.capture_screenshot()).await
            && jpeg != *last_screenshot
        {
            last_screenshot.clone_from(&jpeg);
            self.context.journal.add_screenshot(jpeg).await;
        }
    }

    async fn save_cookies(&self) {
        if let Some(profile) = &self.profile {
            timeout(MAINTENANCE_TIMEOUT, profile.save_cookies(&self.context.browser.session)).await.ok();
        }
    }

    async fn measure_disk_usage(&self) -> u64 {
        let directories = [
            Some(self.context.browser.scratch_directory.clone()),
            Some(self.context.journal.files_directory()),
            self.profile.as_ref().map(|profile| profile.directory.clone()),
        ];
        let measure =
            move || directories.iter().flatten().map(|directory| compute_directory_size(directory)).sum();
        tokio::task::spawn_blocking(measure).await.unwrap_or_default()
    }
}
