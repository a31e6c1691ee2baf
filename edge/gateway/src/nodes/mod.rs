//! Load balancing and failover across browser nodes.

mod account_node;
pub(crate) mod account_registry;
mod affinity;
mod capture_lookup;
mod client;
pub(crate) mod sanitize;
mod settings;

use std::{
    collections::{HashSet, VecDeque},
    sync::{
        Arc,
        atomic::{AtomicI64, AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use futures::{StreamExt, stream, stream::BoxStream};
use porthole_wire::{AddressFilter, Job, JobError, JobEvent, JobOutcome, limits};

pub(crate) use self::account_node::AccountNode;
use self::{
    affinity::{compute_affinity_key, compute_node_rank},
    capture_lookup::{MAX_LOOKUP_NODES, find_captured_page},
    settings::NodeSettings,
};
pub use self::{client::NodeClient, settings::FleetSettings};
use crate::platform::io::{Clock, HttpClient};

/// Maximum time without data from a node when another node could run the job.
const FAILOVER_IDLE_TIMEOUT: Duration = limits::KEEP_ALIVE_INTERVAL.saturating_mul(4);
/// How long a failed node is ordered last among the candidates.
const NODE_COOLDOWN_MS: i64 = 10_000;
/// A job is not retried with less than this time remaining.
const MIN_RETRY_BUDGET_MS: i64 = 500;

/// Runs jobs on a browser node. Dropping the stream cancels the job.
pub trait JobExecutor: Send + Sync {
    fn run_job(&self, job: Job) -> BoxStream<'static, JobEvent>;

    /// Returns a client for each remote node, in order of preference. Empty if the node is in this process.
    fn list_remote_nodes(&self, _: NodeRole) -> Vec<NodeClient> {
        Vec::new()
    }
}

impl JobExecutor for NodeClient {
    fn run_job(&self, job: Job) -> BoxStream<'static, JobEvent> {
        self.send_job(job)
    }
}

/// Maximum number of nodes that run one job, so that a page which crashes Chromium cannot crash the whole fleet.
const MAX_ATTEMPTS: usize = 3;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum NodeRole {
    /// Hosts runs, which requires an individually addressable node.
    RunHost,
    Any,
}

#[derive(Clone)]
pub struct RemoteNodes(Arc<FleetState>);

struct FleetState {
    /// The nodes that run stateless jobs.
    nodes: Vec<RemoteNode>,
    run_nodes: Vec<RemoteNode>,
    clock: Arc<dyn Clock>,
    round_robin_counter: AtomicUsize,
}

struct RemoteNode {
    client: NodeClient,
    is_same_region: bool,
    cooldown_until_ms: AtomicI64,
}

/// The state of retrying one job across nodes.
struct Failover {
    fleet: Arc<FleetState>,
    job: Job,
    deadline_ms: i64,
    /// The nodes to search for a follow-up's capture before the first attempt.
    lookup_nodes: Vec<NodeClient>,
    /// The indices of the remaining nodes, each with whether the job may wait in that node's queue.
    candidates: VecDeque<(usize, bool)>,
    current_attempt: Option<(usize, BoxStream<'static, JobEvent>)>,
    remaining_attempts: usize,
    failure: JobError,
}

impl RemoteNodes {
    pub fn new(fleet: &FleetSettings, http: &Arc<dyn HttpClient>, clock: Arc<dyn Clock>) -> Self {
        let build_client = |origin| NodeClient {
            http: Arc::clone(http),
            clock: Arc::clone(&clock),
            origin,
            address_filter: AddressFilter::AnyAddress,
            secret: fleet.secret.clone(),
        };
        let build_nodes = |members: &[NodeSettings]| {
            let build_node = |node: &NodeSettings| RemoteNode {
                client: build_client(node.url.clone()),
                is_same_region: fleet.is_same_region(node),
                cooldown_until_ms: i64::MIN.into(),
            };
            members.iter().map(build_node).collect()
        };
        let (nodes, run_nodes) = (build_nodes(&fleet.nodes), build_nodes(&fleet.run_nodes));
        Self(Arc::new(FleetState { nodes, run_nodes, clock, round_robin_counter: AtomicUsize::new(0) }))
    }

    /// Returns each node's URL, and whether it accepts the secret and the version. No page is opened.
    pub async fn check_nodes(&self) -> Vec<(String, Result<(), JobError>)> {
        let checks = self
            .list_remote_nodes(NodeRole::Any)
            .into_iter()
            .map(async |client| (client.origin.to_string(), client.check_health().await));
        futures::future::join_all(checks).await
    }
}

impl JobExecutor for RemoteNodes {
    fn list_remote_nodes(&self, role: NodeRole) -> Vec<NodeClient> {
        let FleetState { nodes, run_nodes, .. } = &*self.0;
        if role == NodeRole::RunHost {
            return self.0.order_round_robin(run_nodes).map(|node| run_nodes[node].client.clone()).collect();
        }
        let mut unique_origins = HashSet::new();
        nodes
            .iter()
            .chain(run_nodes)
            .map(|node| node.client.clone())
            .filter(|client| unique_origins.insert(client.origin.clone()))
            .collect()
    }

    fn run_job(&self, job: Job) -> BoxStream<'static, JobEvent> {
        let candidates = self.0.list_candidates(&job);
        // Empty if only one node is healthy, because the job itself then finds the capture.
        let lookup_nodes = candidates
            .iter()
            .filter(|(_, may_queue)| !may_queue && job.kind.get_follow_up().is_some())
            .take(MAX_LOOKUP_NODES)
            .map(|(node, _)| self.0.nodes[*node].client.clone())
            .collect();
        let failover = Failover {
            deadline_ms: self.0.clock.now_ms() + i64::from(job.timeout_ms),
            lookup_nodes,
            candidates,
            fleet: Arc::clone(&self.0),
            job,
            current_attempt: None,
            remaining_attempts: MAX_ATTEMPTS,
            failure: JobError::NodeUnreachable,
        };
        stream::unfold(Some(failover), |failover| async {
            let mut failover = failover?;
            let event = failover.next_event().await;
            let has_more_events = matches!(event, JobEvent::Progress(_));
            Some((event, has_more_events.then_some(failover)))
        })
        .boxed()
    }
}

impl FleetState {
    /// Orders node indices with same-region nodes first, and round-robin within each group.
    fn order_round_robin(&self, nodes: &[RemoteNode]) -> impl Iterator<Item = usize> + use<> {
        let (mut same_region, mut other_regions): (Vec<_>, Vec<_>) =
            (0..nodes.len()).partition(|node| nodes[*node].is_same_region);
        let rotation = self.round_robin_counter.fetch_add(1, Relaxed);
        for group in [&mut same_region, &mut other_regions] {
            let first = rotation % group.len().max(1);
            group.rotate_left(first);
        }
        same_region.into_iter().chain(other_regions)
    }

    /// Tries every healthy node for an idle browser before queueing on any. Within a region, the first pass is in
    /// affinity order. The second is round-robin, so that one site's jobs do not all wait in one queue.
    fn list_candidates(&self, job: &Job) -> VecDeque<(usize, bool)> {
        let (nodes, now) = (&self.nodes, self.clock.now_ms());
        let (in_cooldown, healthy): (Vec<_>, Vec<_>) = self
            .order_round_robin(nodes)
            .partition(|node| nodes[*node].cooldown_until_ms.load(Relaxed) > now);
        let mut preferred = if healthy.len() > 1 { healthy.clone() } else { Vec::new() };
        if let Some(affinity_key) = compute_affinity_key(job) {
            preferred.sort_by_cached_key(|node| {
                (!nodes[*node].is_same_region, compute_node_rank(affinity_key, &nodes[*node].client.origin))
            });
        }
        let without_queueing = preferred.into_iter().map(|node| (node, false));
        without_queueing.chain(healthy.iter().chain(&in_cooldown).map(|node| (*node, true))).collect()
    }
}

impl Failover {
    async fn next_event(&mut self) -> JobEvent {
        if !self.lookup_nodes.is_empty() {
            let nodes = std::mem::take(&mut self.lookup_nodes);
            if let Some(page) = find_captured_page(nodes, self.job.clone(), &*self.fleet.clock).await {
                return JobEvent::Done(JobOutcome::Page(page));
            } else if self.job.kind.get_follow_up().is_some_and(|follow_up| follow_up.requires_capture) {
                return JobEvent::Failed(JobError::NoCapture);
            }
        }
        loop {
            if let Some((node, events)) = &mut self.current_attempt {
                let node = *node;
                match events.next().await.unwrap_or(JobEvent::Failed(JobError::NodeLost)) {
                    JobEvent::Failed(failure) if is_retryable(&failure) => {
                        self.current_attempt = None;
                        self.record_failure(node, true, failure);
                    }
                    event => return event,
                }
            } else if !self.try_next_node().await {
                return JobEvent::Failed(self.failure.clone());
            }
        }
    }

    /// Sends the job to the next candidate. Returns `false` if no candidate, attempt or time remains.
    async fn try_next_node(&mut self) -> bool {
        let remaining_ms = self.deadline_ms - self.fleet.clock.now_ms();
        let is_late = remaining_ms + MIN_RETRY_BUDGET_MS < i64::from(self.job.timeout_ms);
        let Some((node, may_queue)) = self
            .candidates
            .pop_front()
            .filter(|_| self.remaining_attempts > 0 && !(is_late && remaining_ms < MIN_RETRY_BUDGET_MS))
        else {
            return false;
        };
        if is_late {
            self.job.timeout_ms = remaining_ms.try_into().unwrap_or_default();
        }
        self.job.may_queue = may_queue;
        let has_fallback = self.candidates.iter().any(|(other, _)| *other != node);
        let idle_timeout = if has_fallback { FAILOVER_IDLE_TIMEOUT } else { client::NODE_IDLE_TIMEOUT };
        match self.fleet.nodes[node].client.start_job(&self.job, idle_timeout).await {
            Ok(events) => {
                (self.current_attempt, self.remaining_attempts) =
                    (Some((node, events)), self.remaining_attempts - 1);
            }
            Err(failure) => self.record_failure(node, may_queue, failure),
        }
        true
    }

    fn record_failure(&mut self, node: usize, could_queue: bool, failure: JobError) {
        if failure != JobError::Busy || could_queue {
            self.candidates.retain(|(other, _)| *other != node);
        }
        if !matches!(failure, JobError::Busy | JobError::Crashed | JobError::LighthouseMissing(_)) {
            let RemoteNode { client, cooldown_until_ms, .. } = &self.fleet.nodes[node];
            cooldown_until_ms.store(client.clock.now_ms() + NODE_COOLDOWN_MS, Relaxed);
            tracing::warn!(
                trace = self.job.trace_id,
                node = client.origin.authority(),
                cause = failure.error_code(),
                "a node failed"
            );
        }
        // Keeps the most informative error: any response outranks `NodeUnreachable`, and one from an available node
        // outranks the rest.
        let is_unavailable = matches!(
            failure,
            JobError::NodeUnreachable | JobError::NodeVersion | JobError::NodeSecret | JobError::Draining
        );
        if !is_unavailable || self.failure == JobError::NodeUnreachable {
            self.failure = failure;
        }
    }
}

/// Whether another node might succeed. Jobs are read-only, so a retry is safe.
fn is_retryable(failure: &JobError) -> bool {
    use JobError::{
        BrowserLost, BrowserStart, Busy, Crashed, LighthouseMissing, NodeLost, NodeProtocol, ParserStart,
    };
    matches!(
        failure,
        Busy | Crashed
            | BrowserLost
            | BrowserStart(_)
            | ParserStart(_)
            | LighthouseMissing(_)
            | NodeLost
            | NodeProtocol
    )
}
