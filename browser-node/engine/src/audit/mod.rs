//! Runs Lighthouse audits. Each audit has its own process and browser, which start in advance if `prewarms_runner` is
//! set.

mod cache;
mod check;
mod details;
mod result;
mod run;
mod runner;
mod search;
mod summary;
#[cfg(test)]
mod tests;

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use porthole_wire::{Audit, AuditReport, Authority, JobError, JobStage, Warning, has_challenge_header};
use tokio::time::timeout;
use tokio_util::{
    sync::CancellationToken,
    task::{AbortOnDropHandle, TaskTracker},
};

use self::{
    cache::RunCache,
    run::AuditRun,
    runner::{LighthouseRunner, RunnerEvent},
};
use crate::{
    chromium::{ProcessSupervisor, is_headless_shell},
    job::ProgressReporter,
    lock,
    net::{egress::EgressPolicy, errors::classify_net_error},
    read::CaptureOwner,
    settings::Settings,
};

/// Interval between repeated progress events, because Lighthouse emits no events while a page loads.
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(2);

/// Lighthouse's `maxWaitForFcp`.
const FIRST_PAINT_TIMEOUT_MS: u32 = 30_000;

pub(crate) struct Auditor {
    settings: Settings,
    prewarms_runner: bool,
    warm_runner: Mutex<Option<AbortOnDropHandle<Result<LighthouseRunner, JobError>>>>,
    run_cache: RunCache,
    stop_token: CancellationToken,
    cleanup_tasks: TaskTracker,
}

/// Starts the next `LighthouseRunner` on drop, when an audit ends. An earlier start would distort the audit's timings.
struct WarmupGuard<'a>(&'a Arc<Auditor>);

impl Drop for WarmupGuard<'_> {
    fn drop(&mut self) {
        self.0.warm_up();
    }
}

impl Auditor {
    pub(crate) fn new(settings: Settings, prewarms_runner: bool) -> Self {
        Self {
            settings,
            prewarms_runner,
            warm_runner: Mutex::default(),
            run_cache: RunCache::default(),
            stop_token: CancellationToken::new(),
            cleanup_tasks: TaskTracker::new(),
        }
    }

    pub(crate) fn warm_up(self: &Arc<Self>) {
        if self.prewarms_runner && !self.stop_token.is_cancelled() {
            let auditor = Arc::clone(self);
            *lock(&self.warm_runner) = Some(AbortOnDropHandle::new(
                self.cleanup_tasks.spawn(async move { auditor.start_runner().await }),
            ));
        }
    }

    pub(crate) async fn check_startup(&self) -> Result<String, JobError> {
        Ok(self.start_runner().await?.chrome_path.display().to_string())
    }

    pub(crate) async fn shut_down(&self) {
        self.stop_token.cancel();
        lock(&self.warm_runner).take();
        self.cleanup_tasks.close();
        self.cleanup_tasks.wait().await;
    }

    pub(crate) async fn run_audit(
        self: &Arc<Self>,
        audit: &Audit,
        owner: &CaptureOwner,
        policy: EgressPolicy,
        progress: &mut ProgressReporter,
    ) -> Result<AuditReport, JobError> {
        if let Some(report) = self.run_cache.find_report(audit, owner) {
            return Ok(report);
        }
        let _warmup_guard = WarmupGuard(self);
        progress.report(JobStage::StartingLighthouse);
        let mut runner = self.acquire_runner().await?;
        runner.egress_proxy.set_policy(policy);
        runner.send_audit(audit).await?;
        let mut run = collect_run(&mut runner, audit, progress).await?;
        let refused_hosts = runner.egress_proxy.list_refused_hosts();
        run.overview.notes.extend(refused_hosts.first().map(|first| Warning::RequestsRefused {
            host_count: refused_hosts.len(),
            first_host: first.clone(),
        }));
        run.overview.notes.extend(is_headless_shell(&runner.chrome_path).then_some(Warning::HeadlessShell));
        let report = run.build_report(audit);
        self.run_cache.store_run(audit.clone(), owner, run);
        Ok(report)
    }

    async fn acquire_runner(&self) -> Result<LighthouseRunner, JobError> {
        let warm_runner = lock(&self.warm_runner).take();
        if let Some(warm_runner) = warm_runner
            && let Ok(Ok(mut runner)) = warm_runner.await
            && runner.is_idle()
        {
            return Ok(runner);
        }
        self.start_runner().await
    }

    async fn start_runner(&self) -> Result<LighthouseRunner, JobError> {
        LighthouseRunner::start(
            &self.settings,
            ProcessSupervisor {
                stop_token: self.stop_token.child_token(),
                grace_period: std::time::Duration::ZERO,
                cleanup_tasks: &self.cleanup_tasks,
            },
        )
        .await
    }
}

async fn collect_run(
    runner: &mut LighthouseRunner,
    audit: &Audit,
    progress: &mut ProgressReporter,
) -> Result<AuditRun, JobError> {
    let mut page_urls: Vec<String> = Vec::new();
    loop {
        let Ok(event) = timeout(HEARTBEAT_INTERVAL, runner.read_event()).await else {
            progress.send_heartbeat();
            continue;
        };
        match event.ok_or(JobError::BrowserLost)? {
            RunnerEvent::Ready | RunnerEvent::DocumentResponse { status: 300..=399, .. } => {}
            RunnerEvent::Stage(stage) => progress.report(stage),
            RunnerEvent::DocumentResponse { url, status, headers } => {
                let header = |name: &str| headers.get(name).map(String::as_str);
                match status {
                    _ if has_challenge_header(header) => return Err(JobError::Challenge(status)),
                    400.. => return Err(JobError::Status(status)),
                    _ if !page_urls.is_empty() => page_urls.push(url),
                    204 | 205 => return Err(JobError::EmptyResponse(status)),
                    _ if header("content-type").is_some_and(|kind| !kind.to_lowercase().contains("html")) => {
                        return Err(JobError::NotHtml);
                    }
                    _ => page_urls.push(url),
                }
            }
            // A page that navigates before it has loaded aborts its own document request.
            RunnerEvent::RequestFailed { error, .. }
                if !page_urls.is_empty() && error.ends_with("ERR_ABORTED") => {}
            RunnerEvent::RequestFailed { url, error } => {
                let host = url.parse().ok().as_ref().and_then(Authority::from_url);
                return Err(classify_net_error(&error, host.as_ref(), None, &runner.egress_proxy));
            }
            RunnerEvent::Crashed => return Err(JobError::Crashed),
            RunnerEvent::Result(result) => {
                let strip_fragment = |url: &str| url.split('#').next().map(str::to_owned);
                // Lighthouse measured one document and inspected another.
                if page_urls.len() > 1
                    && page_urls.last().and_then(|last| strip_fragment(last))
                        != strip_fragment(&result.main_document_url)
                {
                    return Err(JobError::MovedDuringAudit);
                }
                return match result.into_run(audit) {
                    Err(JobError::NoPaint) if page_urls.is_empty() => {
                        Err(JobError::NoAnswer(FIRST_PAINT_TIMEOUT_MS))
                    }
                    run => run,
                };
            }
        }
    }
}
