//! The state that HTTP handlers share, and the request's `Origin`.

use std::sync::Arc;

use porthole_wire::Id;

use super::{gateway::Gateway, pending_releases::PendingReleases, settings::server::ServerSettings};
use crate::{
    auth::{Principal, cache::TtlCache, random},
    host::{Store, StoreError},
    nodes::account_registry::AccountNodeRegistry,
    store::{
        AccountId, StoreClient,
        account::{node::StoredAccountNode, runtimes::BrowserRun},
        backup::ListAccounts,
        directory::accounts::FindAccount,
    },
};

pub struct AppState {
    pub(crate) gateway: Gateway,
    pub(crate) settings: ServerSettings,
    pub(crate) stores: StoreClient,
    /// Keyed by the hash of the origin and the credential.
    pub(crate) credential_cache: TtlCache<[u8; 32], Principal>,
    pub(crate) account_nodes: AccountNodeRegistry,
    pub(crate) pending_releases: PendingReleases,
    /// The node of each run. A cached run may have ended, which its node reports.
    pub(crate) route_cache: TtlCache<Id, (BrowserRun, Option<StoredAccountNode>)>,
}

impl AppState {
    pub fn new(gateway: Gateway, settings: ServerSettings, store: Arc<dyn Store>) -> Self {
        let stores = StoreClient { store, clock: Arc::clone(gateway.get_clock()) };
        let account_nodes = AccountNodeRegistry::new(settings.keyring.clone());
        Self {
            gateway,
            settings,
            stores,
            credential_cache: TtlCache::default(),
            account_nodes,
            pending_releases: PendingReleases::default(),
            route_cache: TtlCache::default(),
        }
    }

    /// Returns the link that claims the owner account, or `None` once it is claimed.
    pub async fn get_claim_link(&self, origin: &str) -> Result<Option<String>, StoreError> {
        let owner = self.stores.run_on_directory(FindAccount::Id(AccountId::owner())).await?;
        Ok(owner.is_none().then(|| self.settings.keyring.build_claim_link(origin, self.now_ms())))
    }

    /// Up to `limit` accounts whose ids follow `after`, and the value of `after` for the next page. The last page ends
    /// with the owner, whose token works and stores data before anyone has claimed the server.
    pub(crate) async fn list_account_page(
        &self,
        after: Option<AccountId>,
        limit: usize,
    ) -> Result<(Vec<AccountId>, Option<AccountId>), StoreError> {
        let mut accounts = self.stores.run_on_directory(ListAccounts { after_id: after, limit }).await?;
        let next_cursor = accounts.get(limit - 1).cloned();
        accounts.retain(|account| !account.is_owner());
        accounts.extend(next_cursor.is_none().then(AccountId::owner));
        Ok((accounts, next_cursor))
    }

    pub(crate) fn now_ms(&self) -> i64 {
        self.stores.clock.now_ms()
    }

    pub(crate) fn can_use_allowed_hosts(&self, account: &AccountId) -> bool {
        account.is_owner() || self.settings.shares_hosts
    }

    /// Invalidates this process's cached credentials and routes of `account`.
    pub(crate) fn invalidate_account(&self, account: &AccountId) {
        self.credential_cache.invalidate(|_, principal| principal.account == *account);
        self.route_cache
            .invalidate(|run_id, _| random::parse_run_account_id(run_id).as_ref() == Some(account));
    }
}

/// The gateway's scheme, host and port as the request's client sees them. It is the OAuth issuer.
#[derive(Clone)]
pub(crate) struct Origin(pub(crate) Arc<str>);

impl Origin {
    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }

    pub(crate) fn is_secure(&self) -> bool {
        self.0.starts_with("https:")
    }

    /// All endpoints share one audience, so that one token is valid for all of them.
    pub(crate) fn to_audience(&self) -> String {
        format!("{self}/mcp")
    }
}

impl std::fmt::Display for Origin {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}
