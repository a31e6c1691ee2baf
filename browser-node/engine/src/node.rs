//! Accepts and queues jobs, and enforces each job's deadline.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering},
};

use futures::{StreamExt, stream, stream::BoxStream};
use porthole_extract::Document;
use porthole_wire::{
    Audit, Job, JobError, JobEvent, JobKind, JobOutcome, JobStage, ReadRequest, Warning, limits,
};
use tokio::{
    sync::mpsc,
    time::{Instant, timeout_at},
};
use tokio_util::task::TaskTracker;
use tracing::Instrument;

use crate::{
    audit::Auditor,
    cpu_load,
    job::{Deadline, ProgressReporter, delay_early_progress, millis_to_duration},
    metrics::Metrics,
    net::{egress::EgressPolicy, fetch::Fetcher},
    queue::{FairQueue, QueueTicket, Throttle},
    read,
    read::{CaptureCache, CaptureOwner, ReadOptions, StoredCapture, pool::TabPool},
    runs::RunManager,
    settings::{Settings, WarmupPolicy},
};

/// Audits run one at a time, because concurrent audits distort each other's timings. A longer queue would exceed their
/// timeouts.
const MAX_QUEUED_AUDITS: usize = 8;
/// High enough that steps never queue: each run has its own browser, and `max_runs` limits the runs.
const MAX_CONCURRENT_STEPS: usize = 4_096;
/// Follow-ups need only milliseconds of CPU time each, so a long queue still drains quickly.
const MAX_QUEUED_FOLLOW_UPS: usize = 1_024;

/// This many reads run even while the CPU is saturated.
const MIN_READS_PER_CORE: usize = 2;

/// Cheap to clone.
#[derive(Clone)]
pub struct Node(Arc<NodeState>);

struct NodeState {
    pool: Arc<TabPool>,
    auditor: Arc<Auditor>,
    fetcher: Fetcher,
    runs: Arc<RunManager>,
    capture_cache: CaptureCache,
    read_queue: FairQueue,
    /// For the jobs that `capture_cache` serves.
    follow_up_queue: FairQueue,
    audit_queue: FairQueue,
    step_queue: FairQueue,
    started_read_count: AtomicU64,
    /// Closed when the node drains.
    job_tracker: TaskTracker,
    metrics: Metrics,
}

impl Node {
    pub fn new(settings: Settings, warmup_policy: WarmupPolicy) -> Self {
        let pool = Arc::new(TabPool::new(settings.clone(), warmup_policy));
        Self(Arc::new(NodeState {
            job_tracker: TaskTracker::new(),
            metrics: Metrics::new(pool.launch_counter.clone()),
            read_queue: FairQueue::new(settings.concurrency, settings.max_queued_jobs).with_throttle(
                Throttle {
                    min_concurrency: MIN_READS_PER_CORE * cpu_load::get_core_count(),
                    is_saturated: cpu_load::is_saturated,
                },
            ),
            capture_cache: CaptureCache::default(),
            follow_up_queue: FairQueue::new(cpu_load::get_core_count() + 1, MAX_QUEUED_FOLLOW_UPS),
            audit_queue: FairQueue::new(1, MAX_QUEUED_AUDITS.min(settings.max_queued_jobs)),
            step_queue: FairQueue::new(MAX_CONCURRENT_STEPS, 0),
            started_read_count: AtomicU64::new(0),
            fetcher: Fetcher::new(settings.proxy.clone(), settings.network_policy.clone()),
            runs: Arc::new(RunManager::new(settings.clone(), warmup_policy.persists_records)),
            auditor: Arc::new(Auditor::new(settings, warmup_policy.prewarms_audit)),
            pool,
        }))
    }

    /// Starts the browser and verifies that it can open a page. Returns its name and version.
    pub async fn start(&self) -> Result<String, JobError> {
        let product = self.0.pool.start().await?;
        self.0.auditor.warm_up();
        self.0.runs.spawn_cleanup_task();
        Ok(product)
    }

    /// Verifies that Lighthouse and its browser start. Returns the browser's path.
    pub async fn check_audits(&self) -> Result<String, JobError> {
        self.0.auditor.check_startup().await
    }

    /// Fails at once when the queue is full. Dropping the stream cancels the job.
    pub fn submit(&self, job: Job) -> Result<BoxStream<'static, JobEvent>, JobError> {
        let capture = self.0.find_capture(&job);
        if capture.is_none() && job.kind.get_follow_up().is_some_and(|follow_up| follow_up.requires_capture) {
            return Ok(stream::iter([JobEvent::Failed(JobError::NoCapture)]).boxed());
        }
        let queue = match job.kind {
            _ if capture.is_some() => &self.0.follow_up_queue,
            JobKind::Read(_) | JobKind::Export(_) => &self.0.read_queue,
            JobKind::Audit(_) => &self.0.audit_queue,
            JobKind::Run(..) => &self.0.step_queue,
        };
        let (node, task) = (Arc::clone(&self.0), job.kind.name());
        let enqueue_result = if node.job_tracker.is_closed() {
            Err(JobError::Draining)
        } else {
            queue.enqueue(job.owner.account.clone(), job.may_queue || capture.is_some())
        };
        let mut ticket =
            enqueue_result.inspect_err(|error| node.metrics.record_job(task, error.error_code(), None))?;
        let (events, mut event_receiver) = mpsc::unbounded_channel();
        let span = tracing::warn_span!("job", trace = job.trace_id.get(..32).unwrap_or(&job.trace_id), task);
        let job_future = async move {
            let (mut progress, started_at) = (ProgressReporter::new(events.clone()), Instant::now());
            let result = tokio::select! {
                result = node.run_job(job, capture, &mut ticket, &mut progress) => Some(result),
                () = events.closed() => None,
            };
            // Releases the slot before the result is sent, so that an immediate follow-up job finds it free.
            drop(ticket);
            let outcome = result
                .as_ref()
                .map_or("cancelled", |result| result.as_ref().map_or_else(JobError::error_code, |_| "ok"));
            node.metrics.record_job(task, outcome, Some(started_at.elapsed()));
            tracing::info!(
                outcome,
                elapsed_ms = u32::try_from(started_at.elapsed().as_millis()).ok(),
                "job ended"
            );
            result.map(|result| events.send(result.map_or_else(JobEvent::Failed, JobEvent::Done)));
        };
        self.0.job_tracker.spawn(job_future.instrument(span));
        Ok(delay_early_progress(stream::poll_fn(move |cx| event_receiver.poll_recv(cx)).boxed()))
    }

    /// Returns the document from which `request` would select its reply. The main-content model is trained on these.
    pub async fn read_document(&self, request: ReadRequest) -> Result<Option<Document>, JobError> {
        let Settings { network_policy, proxy, .. } = self.0.pool.settings.clone();
        let policy = EgressPolicy { network_policy, host_allowlist: None, proxy };
        let mut options = ReadOptions::from(request);
        options.keeps_document = true;
        let deadline = Deadline::from_timeout_ms(limits::MAX_TIMEOUT_MS);
        let mut progress = ProgressReporter::new(mpsc::unbounded_channel().0);
        Ok(read::run_visit(&self.0.pool, None, &options, policy, deadline, &mut progress).await?.document)
    }

    pub(crate) fn fetcher(&self) -> &Fetcher {
        &self.0.fetcher
    }

    pub(crate) fn runs(&self) -> &RunManager {
        &self.0.runs
    }

    /// Returns whether the node can accept jobs.
    pub fn is_ready(&self) -> bool {
        !self.0.job_tracker.is_closed() && self.0.pool.can_launch_browser()
    }

    pub fn encode_metrics(&self) -> String {
        let [running, waiting] = self.0.read_queue.count_jobs();
        self.0.metrics.encode_text([
            running,
            waiting,
            self.0.pool.settings.concurrency,
            self.0.runs.live_run_count(),
        ])
    }

    /// Refuses new jobs, ends the runs, and waits for the other jobs, each of which has a deadline.
    pub async fn drain(&self) {
        self.0.job_tracker.close();
        tokio::join!(self.0.runs.shut_down(), self.0.job_tracker.wait());
    }

    /// Terminates the browsers and removes their files.
    pub async fn shut_down(&self) {
        tokio::join!(self.0.pool.shut_down(), self.0.auditor.shut_down(), self.0.runs.shut_down());
    }
}

impl NodeState {
    /// Returns the capture that serves `job`, with the job's options.
    fn find_capture(&self, job: &Job) -> Option<(Arc<StoredCapture>, ReadOptions)> {
        let fingerprint = job.kind.get_follow_up()?.fingerprint;
        let options = match job.kind.clone() {
            JobKind::Read(read) => read.into(),
            JobKind::Export(export) => export.into(),
            JobKind::Audit(_) | JobKind::Run(..) => return None,
        };
        let owner = CaptureOwner { job_owner: job.owner.clone(), host_allowlist: job.host_allowlist.clone() };
        Some((self.capture_cache.find_capture(&owner, &options, fingerprint)?, options))
    }

    async fn run_job(
        &self,
        Job { timeout_ms, owner, host_allowlist, kind, .. }: Job,
        capture: Option<(Arc<StoredCapture>, ReadOptions)>,
        ticket: &mut QueueTicket,
        progress: &mut ProgressReporter,
    ) -> Result<JobOutcome, JobError> {
        let (deadline, arrived_at) =
            (Deadline::from_timeout_ms(timeout_ms.min(limits::MAX_TIMEOUT_MS)), Instant::now());
        if ticket.is_queued {
            progress.report(JobStage::Queued);
        }
        // A job that started later would time out, and take CPU time from the jobs that can still finish.
        let admission_deadline = deadline.get_wait_deadline() - millis_to_duration(deadline.timeout_ms / 10);
        timeout_at(admission_deadline, ticket.wait_for_admission())
            .await
            .map_err(|_| JobError::QueueTimeout)??;
        if let Some((capture, options)) = capture {
            return Ok(JobOutcome::Page(Box::new(capture.build_page(&options).await?)));
        }
        let Settings { network_policy, proxy, .. } = &self.pool.settings;
        let policy = EgressPolicy {
            network_policy: network_policy.clone().with_allowed_hosts_enabled(owner.uses_allowed_hosts),
            host_allowlist,
            proxy: proxy.clone(),
        };
        let was_delayed_by_queue = arrived_at.elapsed() > millis_to_duration(deadline.timeout_ms / 4);
        let owner = CaptureOwner { job_owner: owner, host_allowlist: policy.host_allowlist.clone() };
        let outcome = match kind {
            JobKind::Read(read) => self.run_visit(owner, read.into(), policy, deadline, progress).await,
            JobKind::Export(export) => self.run_visit(owner, export.into(), policy, deadline, progress).await,
            JobKind::Audit(audit) => self.run_audit(&audit, &owner, policy, deadline, progress).await,
            JobKind::Run(id, step) => {
                let step_result =
                    timeout_at(deadline.expires_at, self.runs.execute_step(id, step, policy, deadline)).await;
                step_result
                    .unwrap_or(Err(JobError::Deadline(deadline.timeout_ms)))
                    .map(|response| JobOutcome::Run(response.to_string()))
            }
        };
        // If the job spent over a quarter of its timeout in the queue, a timeout is attributed to the queue.
        outcome.map_err(|error| match error {
            JobError::NoAnswer(_) | JobError::Deadline(_) if was_delayed_by_queue => JobError::QueueTimeout,
            error => error,
        })
    }

    async fn run_visit(
        &self,
        owner: CaptureOwner,
        options: ReadOptions,
        policy: EgressPolicy,
        deadline: Deadline,
        progress: &mut ProgressReporter,
    ) -> Result<JobOutcome, JobError> {
        self.started_read_count.fetch_add(1, Ordering::Relaxed);
        let account = owner.job_owner.account.as_deref();
        let output =
            Arc::new(read::run_visit(&self.pool, account, &options, policy, deadline, progress).await?);
        self.capture_cache.store_capture(owner, &options, &output);
        Ok(JobOutcome::Page(Box::new(output.build_page(&options).await?)))
    }

    async fn run_audit(
        &self,
        audit: &Audit,
        owner: &CaptureOwner,
        policy: EgressPolicy,
        deadline: Deadline,
        progress: &mut ProgressReporter,
    ) -> Result<JobOutcome, JobError> {
        let (was_idle, initial_read_count) = (
            self.read_queue.is_idle() && self.runs.live_run_count() == 0,
            self.started_read_count.load(Ordering::Relaxed),
        );
        let audit_result =
            timeout_at(deadline.expires_at, self.auditor.run_audit(audit, owner, policy, progress)).await;
        let mut report = audit_result.map_err(|_| JobError::Deadline(deadline.timeout_ms))??;
        if !report.metrics.is_empty()
            && (!was_idle
                || self.runs.live_run_count() > 0
                || self.started_read_count.load(Ordering::Relaxed) != initial_read_count)
        {
            report.notes.push(Warning::SharedMachine);
        }
        Ok(JobOutcome::Audit(Box::new(report)))
    }
}
