//! The identity, permission and site scope of a caller, and the account limits that apply to its calls.

use std::sync::Arc;

use futures::{FutureExt, future::BoxFuture};
use porthole_recipe::SiteName;
use porthole_wire::{AccountNodeError, JobError, JobOwner, PageTools};

use super::{
    backends::Backends,
    error::{Error, QuotaError},
    quota::{AccountQuota, EarlyReservation, QuotaLease},
    state::{AppState, Origin},
};
use crate::{
    auth::{Permission, Principal, random},
    host::BackgroundSpawner,
    nodes::AccountNode,
    store::{
        AccountCommand, AccountId, StoreError,
        account::{
            node::StoredAccountNode,
            usage::{EndCall, ToolUsage},
        },
        site_tools::SiteScope,
    },
};

#[derive(Clone)]
pub(crate) struct Caller {
    pub(crate) account: AccountId,
    pub(crate) scope: Permission,
    pub(crate) state: Arc<AppState>,
    pub(crate) spawner: BackgroundSpawner,
    /// The origin for links in replies. `None` unless the request came over HTTP.
    pub(crate) origin: Option<Origin>,
    /// The scope of the connection, if it has one.
    pub(crate) site_scope: Option<Arc<SiteScope>>,
    pub(crate) early_reservation: EarlyReservation,
}

/// Runs a rollback future in the background when dropped, as on a client disconnect, unless it is disarmed.
pub(crate) struct RollbackGuard(Option<BoxFuture<'static, ()>>, BackgroundSpawner);

impl RollbackGuard {
    pub(crate) fn disarm(mut self) {
        self.0 = None;
    }
}

impl Drop for RollbackGuard {
    fn drop(&mut self) {
        if let Some(rollback) = self.0.take() {
            (self.1.0)(rollback);
        }
    }
}

impl Caller {
    pub(crate) fn new(
        state: &Arc<AppState>,
        Principal { account, scope }: Principal,
        spawner: BackgroundSpawner,
        origin: Option<Origin>,
    ) -> Self {
        Self {
            account,
            scope,
            state: Arc::clone(state),
            spawner,
            origin,
            site_scope: None,
            early_reservation: EarlyReservation::default(),
        }
    }

    pub(crate) fn has_limits(&self) -> bool {
        !self.account.is_owner()
    }

    pub(crate) fn is_in_scope(&self, site: &SiteName) -> bool {
        self.site_scope.as_ref().is_none_or(|scope| scope.sites.contains(site))
    }

    pub(crate) fn require_in_scope(&self, site: &SiteName) -> Result<(), Error> {
        self.is_in_scope(site).ok_or_else(|| self.build_out_of_scope_error())
    }

    pub(crate) fn require_page_in_scope(&self, url: &str) -> Result<(), Error> {
        self.site_scope
            .as_ref()
            .is_none_or(|scope| scope.contains_url(url))
            .ok_or_else(|| self.build_out_of_scope_error())
    }

    /// Removes the tools that a frame outside the scope declares.
    pub(crate) fn retain_tools_in_scope(&self, tools: &mut PageTools) {
        tools.tools.retain(|tool| self.require_page_in_scope(tool.origin.as_untrusted_str()).is_ok());
    }

    /// Fails unless `tools` has the tool `name`, from a frame in the scope.
    pub(crate) fn require_tool_in_scope(&self, tools: &PageTools, name: &str) -> Result<(), Error> {
        let tool = tools
            .tools
            .iter()
            .find(|tool| tool.name.as_untrusted_str() == name)
            .ok_or(JobError::NoSuchTool)?;
        self.require_page_in_scope(tool.origin.as_untrusted_str())
    }

    pub(crate) fn build_out_of_scope_error(&self) -> Error {
        Error::OutOfScope(self.site_scope.as_ref().map_or_default(|scope| scope.sites.clone()))
    }

    /// Returns a copy that is restricted to `allowed_sites`, or is unrestricted if that is `None`.
    pub(crate) fn with_site_allowlist(&self, allowed_sites: Option<Vec<SiteName>>) -> Self {
        Self { site_scope: allowed_sites.map(|sites| SiteScope::from_sites(sites).into()), ..self.clone() }
    }

    pub(crate) async fn run_command<C: AccountCommand>(&self, command: C) -> Result<C::Output, StoreError> {
        self.state.stores.run_on_account(&self.account, command).await
    }

    /// Counts a successful call of `tool` that held no `QuotaLease`.
    pub(crate) async fn record_usage(&self, tool: &str) -> Result<(), StoreError> {
        let usage = Some(ToolUsage { tool: tool.to_owned(), call_count: 1 });
        self.run_command(EndCall { lease_id: String::new(), usage }).await
    }

    pub(crate) fn rollback_on_drop<F: Future + Send + 'static>(
        &self,
        rollback: impl FnOnce(Self) -> F,
    ) -> RollbackGuard {
        RollbackGuard(Some(rollback(self.clone()).map(drop).boxed()), self.spawner.clone())
    }

    /// Builds `Backends` without the account's node, for work that contacts no site or already has a node.
    pub(crate) fn build_backends(&self) -> Backends {
        let uses_allowed_hosts = self.state.can_use_allowed_hosts(&self.account);
        Backends {
            job_owner: JobOwner {
                account: self.has_limits().then(|| self.account.to_string()),
                uses_allowed_hosts,
            },
            trace_id: random::generate_id(),
            site_scope: self.site_scope.clone(),
            ..self.state.gateway.backends.with_host_access(uses_allowed_hosts)
        }
    }

    pub(crate) fn connect_account_node(
        &self,
        registration: StoredAccountNode,
    ) -> Result<AccountNode, JobError> {
        let unsealed = self.state.account_nodes.unseal_secret(&self.account, &registration);
        let (secret, reseal) = unsealed.ok_or(JobError::OwnNode(AccountNodeError::DecryptionFailed))?;
        if let Some(command) = reseal {
            let caller = self.clone();
            (self.spawner.0)(async move { drop(caller.run_command(command).await) }.boxed());
        }
        self.build_backends().connect_account_node(registration.url, secret)
    }

    pub(crate) fn get_quota(&self) -> AccountQuota {
        AccountQuota {
            state: Arc::clone(&self.state),
            account: self.account.clone(),
            spawner: self.spawner.clone(),
        }
    }

    /// Acquires a `QuotaLease` for one call. The returned `Backends` route to the account's node if one is registered.
    pub(crate) async fn acquire_quota(&self) -> Result<(QuotaLease, Backends), QuotaError> {
        self.acquire_quota_for_calls(1).await
    }

    /// Like `acquire_quota`, for as many of `call_count` calls as the quota allows.
    pub(crate) async fn acquire_quota_for_calls(
        &self,
        call_count: u32,
    ) -> Result<(QuotaLease, Backends), QuotaError> {
        let (lease, registration) =
            self.get_quota().acquire_lease(call_count, &self.early_reservation).await?;
        let account_node = registration.map(|registration| self.connect_account_node(registration));
        Ok((lease, Backends { account_node, ..self.build_backends() }))
    }
}
