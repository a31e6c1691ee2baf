//! Registers an account's node, and looks it up for a call.

use porthole_wire::Secret;
use url::Url;

use crate::{
    auth::{Keyring, cache::TtlCache},
    store::{
        AccountId, StoreClient, StoreError,
        account::node::{FindAccountNode, ResealAccountNode, SetAccountNode, StoredAccountNode},
    },
};

pub(crate) struct AccountNodeRegistry {
    keyring: Keyring,
    /// Only the owner's node is cached, because other accounts' calls query the store for their limits anyway.
    owner_node_cache: TtlCache<(), Option<StoredAccountNode>>,
}

/// Binds a sealed secret to `account` and `url`.
fn build_sealing_context(account: &AccountId, url: &Url) -> String {
    format!("node {account} {url}")
}

impl AccountNodeRegistry {
    pub(crate) fn new(keyring: Keyring) -> Self {
        Self { keyring, owner_node_cache: TtlCache::default() }
    }

    /// Registers `node` for `account`. `None` removes the registration.
    pub(crate) async fn set_node(
        &self,
        stores: &StoreClient,
        account: &AccountId,
        node: Option<(Url, Secret)>,
    ) -> Result<(), StoreError> {
        let seal = |(url, secret): (Url, Secret)| StoredAccountNode {
            sealed_secret: self.keyring.seal(&build_sealing_context(account, &url), secret.expose()),
            url,
        };
        let result = stores.run_on_account(account, SetAccountNode { node: node.map(seal) }).await;
        self.invalidate_cache();
        result
    }

    pub(crate) fn invalidate_cache(&self) {
        self.owner_node_cache.invalidate(|(), _| true);
    }

    pub(crate) async fn get_owner_node(
        &self,
        stores: &StoreClient,
    ) -> Result<Option<StoredAccountNode>, StoreError> {
        let find = async {
            Ok(Some((stores.run_on_account(&AccountId::owner(), FindAccountNode {}).await?, i64::MAX)))
        };
        self.owner_node_cache.get_or_fetch((), stores.clock.now_ms(), find).await.map(Option::flatten)
    }

    /// Returns the node's secret and, if a previous master key sealed it, the command that reseals it with the current
    /// key.
    pub(crate) fn unseal_secret(
        &self,
        account: &AccountId,
        StoredAccountNode { url, sealed_secret }: &StoredAccountNode,
    ) -> Option<(Secret, Option<ResealAccountNode>)> {
        let context = build_sealing_context(account, url);
        let secret = self.keyring.unseal(&context, sealed_secret)?.parse::<Secret>().ok()?;
        let reseal = (!self.keyring.is_sealed_by_current_key(sealed_secret)).then(|| ResealAccountNode {
            old_ciphertext: sealed_secret.clone(),
            new_ciphertext: self.keyring.seal(&context, secret.expose()),
        });
        Some((secret, reseal))
    }
}
