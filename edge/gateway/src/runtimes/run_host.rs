//! The node that hosts a run.

use http::HeaderMap;
use porthole_wire::{AccountNodeError, Id, JobError, JobKind, JobOutcome, RunStep, limits};
use serde::de::DeserializeOwned;

use crate::{
    context::{backends::Backends, caller::Caller, error::Error},
    host::{JobExecutor, NodeClient, NodeRole, Tunnel},
    nodes::AccountNode,
    store::account::{node::StoredAccountNode, runtimes::NodeLocation},
};

/// Timeout of a step that waits only for the node and its browser.
pub(crate) const STEP_TIMEOUT_MS: u32 = 30_000;
/// Timeout of a page tool call, of which the tool itself gets 30 s.
pub(crate) const PAGE_CALL_TIMEOUT_MS: u32 = 35_000;
/// Limit on JSON values in a step result, so that an account's node cannot exhaust a Worker's memory.
const MAX_RESPONSE_VALUES: usize = 300_000;

#[derive(Clone)]
pub(crate) enum RunHost {
    Embedded,
    Fleet(NodeClient),
    Account(AccountNode),
}

impl RunHost {
    /// Lists the hosts for a new run in order of preference. If `profile_node` is set, only that node qualifies.
    pub(super) fn list_candidates(
        backends: &Backends,
        profile_node: Option<&NodeLocation>,
    ) -> Result<Vec<Self>, Error> {
        let mut hosts = match &backends.account_node {
            Some(account_node) => vec![Self::Account(account_node.clone()?)],
            None => Self::list_operator_hosts(backends, NodeRole::RunHost),
        };
        hosts.retain(|host| profile_node.is_none_or(|location| host.to_location() == *location));
        if hosts.is_empty() { Err(Error::ProfileNodeUnavailable) } else { Ok(hosts) }
    }

    fn list_operator_hosts(backends: &Backends, role: NodeRole) -> Vec<Self> {
        let remotes = backends.nodes.list_remote_nodes(role);
        if remotes.is_empty() { vec![Self::Embedded] } else { remotes.into_iter().map(Self::Fleet).collect() }
    }

    /// Fails if `location` is no longer in the operator's fleet or registered by the account.
    pub(crate) fn from_location(
        caller: &Caller,
        backends: &Backends,
        location: &NodeLocation,
        registration: Option<StoredAccountNode>,
    ) -> Result<Self, JobError> {
        if let NodeLocation::Account(url) = location {
            let registration = registration
                .filter(|registration| registration.url == *url)
                .ok_or(JobError::OwnNode(AccountNodeError::Unreachable))?;
            return caller.connect_account_node(registration).map(Self::Account);
        }
        Self::list_operator_hosts(backends, NodeRole::Any)
            .into_iter()
            .find(|host| host.to_location() == *location)
            .ok_or(JobError::NodeUnreachable)
    }

    pub(super) fn to_location(&self) -> NodeLocation {
        match self {
            Self::Embedded => NodeLocation::Embedded,
            Self::Fleet(client) => NodeLocation::Fleet(client.origin.clone()),
            Self::Account(AccountNode(client)) => NodeLocation::Account(client.origin.clone()),
        }
    }

    pub(crate) async fn execute_step<T: DeserializeOwned>(
        &self,
        backends: &Backends,
        run_id: &Id,
        step: RunStep,
        timeout_ms: u32,
    ) -> Result<T, JobError> {
        let node: &dyn JobExecutor = match self {
            Self::Embedded => &*backends.nodes,
            Self::Fleet(client) => client,
            Self::Account(account_node) => account_node,
        };
        let is_single_string = matches!(step, RunStep::WebDriver { .. } | RunStep::File { .. });
        match backends.run_job_on(node, JobKind::Run(run_id.clone(), step), timeout_ms, drop).await? {
            JobOutcome::Run(json)
                if is_single_string || limits::estimate_json_value_count(&json) <= MAX_RESPONSE_VALUES =>
            {
                serde_json::from_str(&json).or(Err(JobError::NodeProtocol))
            }
            _ => Err(JobError::NodeProtocol),
        }
    }

    pub(crate) fn build_tunnel(&self, run_id: &Id, client_headers: &HeaderMap) -> Option<Tunnel> {
        let remote = match self {
            Self::Embedded => None,
            Self::Fleet(client) | Self::Account(AccountNode(client)) => {
                Some(client.build_handshake(run_id, client_headers)?)
            }
        };
        Some(Tunnel {
            run_id: run_id.clone(),
            account: crate::auth::random::parse_run_account_id(run_id)?.to_string(),
            remote_handshake: remote,
        })
    }
}
