//! The node, HTTP and clock handles of one call.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use futures::{StreamExt, channel::mpsc};
use http::HeaderValue;
use porthole_wire::{
    AccountNodeError, AddressFilter, Authority, Job, JobError, JobEvent, JobKind, JobOutcome, JobOwner,
    JobStage, NetworkPolicy, PageBody, PageContent, Secret,
};
use url::Url;

use crate::{
    nodes::{AccountNode, JobExecutor, NodeClient},
    platform::io::{Clock, HttpClient},
    store::site_tools::SiteScope,
};

/// Extra time after a job's deadline for the node to report the timeout itself.
const NODE_GRACE_PERIOD: Duration = Duration::from_secs(3);

#[derive(Clone)]
pub(crate) struct Backends {
    pub(crate) network_policy: NetworkPolicy,
    pub(crate) job_owner: JobOwner,
    /// Identifies one call in the logs of the gateway and the nodes.
    pub(crate) trace_id: String,
    pub(crate) nodes: Arc<dyn JobExecutor>,
    /// If set, every request to a site goes through this node. An `Err` fails the request, with no fallback.
    pub(crate) account_node: Option<Result<AccountNode, JobError>>,
    /// The caller's scope. No page or audit that ends on a site outside it is returned.
    pub(crate) site_scope: Option<Arc<SiteScope>>,
    /// The `User-Agent` of the gateway's own requests.
    pub(crate) user_agent: HeaderValue,
    pub(crate) http: Arc<dyn HttpClient>,
    pub(crate) clock: Arc<dyn Clock>,
}

impl Backends {
    pub(crate) fn with_host_access(&self, uses_allowed_hosts: bool) -> Self {
        Self {
            network_policy: self.network_policy.clone().with_allowed_hosts_enabled(uses_allowed_hosts),
            ..self.clone()
        }
    }

    /// The account controls `origin`, so `network_policy` applies to it as to a page URL.
    pub(crate) fn connect_account_node(&self, origin: Url, secret: Secret) -> Result<AccountNode, JobError> {
        let address_filter =
            Authority::from_url(&origin).and_then(|target| self.network_policy.check_host(&target).ok());
        // The secret and page content must not cross the public internet unencrypted.
        let address_filter = address_filter.filter(|address_filter| {
            origin.scheme() == "https" || *address_filter == AddressFilter::AnyAddress
        });
        let address_filter = address_filter.ok_or(JobError::OwnNode(AccountNodeError::Forbidden))?;
        Ok(AccountNode(NodeClient {
            http: self.http.clone(),
            clock: self.clock.clone(),
            origin,
            address_filter,
            secret,
        }))
    }

    /// Runs `task` on `account_node` if set, and otherwise on `nodes`.
    pub(crate) async fn run_job(
        &self,
        task: JobKind,
        timeout_ms: u32,
        on_stage: impl Fn(JobStage),
    ) -> Result<JobOutcome, JobError> {
        let nodes = match &self.account_node {
            Some(account_node) => account_node.as_ref().map_err(Clone::clone)?,
            None => &*self.nodes,
        };
        let outcome = self.run_job_on(nodes, task, timeout_ms, on_stage).await?;
        if let JobOutcome::Page(page) = &outcome {
            self.require_in_scope(page.url.as_untrusted_str())?;
        } else if let JobOutcome::Audit(report) = &outcome {
            self.require_in_scope(report.url.as_untrusted_str())?;
        }
        Ok(outcome)
    }

    pub(crate) fn require_in_scope(&self, url: &str) -> Result<(), JobError> {
        self.site_scope.as_ref().is_none_or(|scope| scope.contains_url(url)).ok_or(JobError::NotInScope)
    }

    pub(crate) async fn run_job_on(
        &self,
        nodes: &dyn JobExecutor,
        task: JobKind,
        timeout_ms: u32,
        on_stage: impl Fn(JobStage),
    ) -> Result<JobOutcome, JobError> {
        let only_hosts =
            (!self.network_policy.allows_public_web).then(|| self.network_policy.allowed_hosts.clone());
        let (trace_id, job_owner) = (self.trace_id.clone(), self.job_owner.clone());
        let mut events = nodes.run_job(Job {
            timeout_ms,
            trace_id,
            may_queue: true,
            owner: job_owner,
            host_allowlist: only_hosts,
            kind: task,
        });
        let outcome = async {
            loop {
                match events.next().await.ok_or(JobError::NodeLost)? {
                    JobEvent::Progress(stage) => on_stage(stage),
                    JobEvent::Done(outcome) => return Ok(outcome),
                    JobEvent::Failed(failure) => return Err(failure),
                }
            }
        };
        let timeout = Duration::from_millis(timeout_ms.into()) + NODE_GRACE_PERIOD;
        self.clock.timeout(timeout, outcome).await.unwrap_or(Err(JobError::Deadline(timeout_ms)))
    }

    /// Like `run_job`, for a `task` whose outcome is a page.
    pub(crate) async fn open_page(
        &self,
        task: JobKind,
        timeout_ms: u32,
        on_stage: impl Fn(JobStage),
    ) -> Result<PageContent, JobError> {
        match self.run_job(task, timeout_ms, on_stage).await? {
            JobOutcome::Page(page) => match &page.body {
                PageBody::Chunk(chunk, _) if !chunk.is_consistent() => Err(JobError::NodeProtocol),
                PageBody::Screenshot(screenshot) if !screenshot.is_valid() => Err(JobError::NodeProtocol),
                _ => Ok(*page),
            },
            _ => Err(JobError::NodeProtocol),
        }
    }
}

#[derive(Debug)]
pub struct Progress {
    pub message: String,
    /// An estimate, which may decrease.
    pub percent: u8,
}

/// Sends a call's progress events. Events are dropped when the channel is full.
pub(crate) struct ProgressSender(pub(crate) Mutex<mpsc::Sender<Progress>>);

impl ProgressSender {
    pub(crate) fn send_stage(&self, stage: JobStage) {
        self.send_progress(stage.to_string(), stage.progress_percent().into(), 100);
    }

    pub(crate) fn send_progress(&self, message: String, completed_count: usize, total_count: usize) {
        let percent =
            u8::try_from(completed_count.min(total_count) * 100 / total_count.max(1)).unwrap_or_default();
        if let Ok(mut sender) = self.0.lock() {
            sender.try_send(Progress { message, percent }).ok();
        }
    }
}
