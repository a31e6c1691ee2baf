//! Keeps the tabs of recent visits, each for one account's next visit to the same site.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex},
    time::Duration,
};

use porthole_wire::{Authority, HostList, NetworkPolicy};
use tokio::time::{Instant, sleep_until};
use tokio_util::task::AbortOnDropHandle;
use url::Url;

use super::tab::Tab;
use crate::{
    cpu_load::run_with_adjusted_timeout,
    lock,
    net::{egress::EgressPolicy, trackers::get_site_key},
};

/// Bounds the time that a job can wait for a reset, in load-adjusted time.
const RESET_TIMEOUT: Duration = Duration::from_secs(1);

/// Two visits may use the same tab only if their keys are equal.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct SiteKey {
    account: Option<String>,
    /// A tab's open connections and cached files were allowed by these two.
    network_policy: NetworkPolicy,
    host_allowlist: Option<HostList>,
    site: Option<String>,
}

impl SiteKey {
    pub(super) fn new(account: Option<&str>, policy: &EgressPolicy, url: &Url) -> Self {
        Self {
            account: account.map(str::to_owned),
            network_policy: policy.network_policy.clone(),
            host_allowlist: policy.host_allowlist.clone(),
            site: Authority::from_url(url).as_ref().map(get_site_key),
        }
    }
}

struct WarmSite {
    key: SiteKey,
    /// Resolves to `None` if the tab could not be reset.
    reset_task: AbortOnDropHandle<Option<Tab>>,
    expires_at: Instant,
    _expiry_task: AbortOnDropHandle<()>,
}

pub(super) struct WarmSites {
    /// Oldest first.
    sites: Arc<Mutex<VecDeque<WarmSite>>>,
    max_count: usize,
    ttl: Duration,
}

impl WarmSites {
    pub(super) fn new(max_count: usize, ttl: Duration) -> Self {
        Self { sites: Arc::default(), max_count, ttl }
    }

    /// Resets `tab` in the background. Disposes of the oldest tab if there are more than `max_count`.
    pub(super) fn insert(&self, key: SiteKey, tab: Tab) {
        if self.ttl.is_zero() || !tab.browser().accepts_new_tabs() {
            return;
        }
        let reset_task = AbortOnDropHandle::new(tokio::spawn(async move {
            let reset_result = run_with_adjusted_timeout(RESET_TIMEOUT, tab.reset()).await?;
            reset_result.inspect_err(|error| tracing::debug!(%error, "a tab cannot be reused")).ok()?;
            Some(tab)
        }));
        let (weak_sites, expires_at) = (Arc::downgrade(&self.sites), Instant::now() + self.ttl);
        let expiry_task = AbortOnDropHandle::new(tokio::spawn(async move {
            sleep_until(expires_at).await;
            if let Some(sites) = weak_sites.upgrade() {
                lock(&sites).retain(|site| site.expires_at > expires_at);
            }
        }));
        let mut sites = lock(&self.sites);
        sites.push_back(WarmSite { key, reset_task, expires_at, _expiry_task: expiry_task });
        if sites.len() > self.max_count {
            sites.pop_front();
        }
    }

    /// Prefers a tab that has been reset, and otherwise waits for one.
    pub(super) async fn take(&self, key: &SiteKey) -> Option<Tab> {
        loop {
            let site = {
                let mut sites = lock(&self.sites);
                let matches = sites.iter().enumerate().filter(|(_, site)| site.key == *key);
                let (index, _) = matches.max_by_key(|(_, site)| site.reset_task.is_finished())?;
                sites.remove(index)?
            };
            if let Some(tab) = site.reset_task.await.ok().flatten().filter(Tab::is_usable) {
                return Some(tab);
            }
        }
    }

    pub(super) fn clear(&self) {
        lock(&self.sites).clear();
    }
}
