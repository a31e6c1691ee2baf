//! Keeps one browser running and a few contexts ready in it. A context serves one account and one site.

use std::{
    collections::VecDeque,
    sync::{
        Arc, Mutex, Weak,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use porthole_wire::JobError;
use prometheus_client::metrics::counter::Counter;
use tokio::task::JoinHandle;
use tokio_util::task::{AbortOnDropHandle, TaskTracker};

use super::{
    tab::Tab,
    visit::warm_up_tab,
    warm_sites::{SiteKey, WarmSites},
};
use crate::{
    chromium::{Browser, LaunchMode},
    cpu_load::run_with_adjusted_timeout,
    lock,
    settings::{Settings, WarmupPolicy},
};

/// A browser that takes more load-adjusted time than this to open an empty tab is hung.
const TAB_OPEN_TIMEOUT: Duration = Duration::from_secs(20);
/// Lets a job's response be sent before opening the next tab uses the CPU.
const PREWARM_DELAY: Duration = Duration::from_millis(10);

pub(crate) struct TabPool {
    pub(crate) settings: Settings,
    warmup_policy: WarmupPolicy,
    browser: tokio::sync::Mutex<Option<Arc<Browser>>>,
    state: Mutex<PoolState>,
    warm_sites: WarmSites,
    /// The tasks that kill a browser's processes and remove its files.
    cleanup_tasks: TaskTracker,
    last_launch_failed: AtomicBool,
    pub(crate) launch_counter: Counter,
}

#[derive(Default)]
struct PoolState {
    /// Tabs that no job has used.
    spare_tabs: VecDeque<JoinHandle<Result<Tab, JobError>>>,
    /// The current browser, and recycled browsers that still have tabs.
    browsers: Vec<Weak<Browser>>,
    lease_count: usize,
    idle_timer: Option<AbortOnDropHandle<()>>,
}

/// A tab for one job. Unless `keep_warm` is called, dropping it disposes of the browser context. Either prepares the
/// next spare tab.
pub(super) struct TabLease {
    pub(super) tab: Tab,
    lease_guard: LeaseGuard,
}

struct LeaseGuard(Arc<TabPool>);

impl TabPool {
    pub(crate) fn new(settings: Settings, warmup_policy: WarmupPolicy) -> Self {
        // A node that prepares no contexts expects no further job.
        let max_warm_sites = if warmup_policy.warm_context_count > 0 { settings.concurrency } else { 0 };
        Self {
            warm_sites: WarmSites::new(max_warm_sites, settings.warm_site_ttl),
            settings,
            warmup_policy,
            browser: None.into(),
            state: Mutex::default(),
            cleanup_tasks: TaskTracker::new(),
            last_launch_failed: false.into(),
            launch_counter: Counter::default(),
        }
    }

    /// Starts the browser and verifies that it can open a page. Returns its name and version.
    pub(crate) async fn start(self: &Arc<Self>) -> Result<String, JobError> {
        Ok(self.acquire_tab(None).await?.tab.browser().product.clone())
    }

    /// Returns the warm tab of `site_key` if there is one, and otherwise a tab in a new browser context.
    pub(super) async fn acquire_tab(
        self: &Arc<Self>,
        site_key: Option<&SiteKey>,
    ) -> Result<TabLease, JobError> {
        let lease_guard = LeaseGuard::new(self);
        if let Some(site_key) = site_key
            && let Some(tab) = self.warm_sites.take(site_key).await
        {
            return Ok(TabLease { tab, lease_guard });
        }
        loop {
            let Some(spare_tab) = lock(&self.state).spare_tabs.pop_front() else { break };
            if let Some(tab) = spare_tab.await.ok().and_then(Result::ok).filter(Tab::is_usable) {
                return Ok(TabLease { tab, lease_guard });
            }
        }
        let tab = self.open_tab(false).await.map_err(|_| JobError::BrowserLost)??;
        Ok(TabLease { tab, lease_guard })
    }

    /// Called after one idle tab crashed, because the others may have crashed too.
    pub(super) fn discard_idle_tabs(&self) {
        self.warm_sites.clear();
        lock(&self.state).spare_tabs.clear();
    }

    /// Retries a failed launch in the background, because a node that is not ready receives no jobs that would retry
    /// it.
    pub(crate) fn can_launch_browser(self: &Arc<Self>) -> bool {
        let last_launch_failed = self.last_launch_failed.load(Relaxed);
        if last_launch_failed && self.browser.try_lock().is_ok() {
            let pool = Arc::clone(self);
            tokio::spawn(async move { pool.get_or_launch_browser().await.ok() });
        }
        !last_launch_failed
    }

    pub(crate) async fn shut_down(&self) {
        self.cleanup_tasks.close();
        self.close_browser().await;
        self.cleanup_tasks.wait().await;
    }

    /// Runs in a separate task, so that a cancelled job cannot leak a partly created context.
    fn open_tab(self: &Arc<Self>, is_prewarmed: bool) -> JoinHandle<Result<Tab, JobError>> {
        let pool = Arc::clone(self);
        tokio::spawn(async move {
            if is_prewarmed {
                tokio::time::sleep(PREWARM_DELAY).await;
            }
            let browser = pool.get_or_launch_browser().await?;
            let open = async {
                // The page cannot have caused this error, so `BrowserLost` lets the gateway try another node.
                let tab = Tab::open(Arc::clone(&browser))
                    .await
                    .inspect_err(|error| tracing::warn!(%error, "a tab could not be opened"));
                let tab = tab.or(Err(JobError::BrowserLost))?;
                if is_prewarmed {
                    warm_up_tab(&tab).await;
                }
                Ok(tab)
            };
            run_with_adjusted_timeout(TAB_OPEN_TIMEOUT, open).await.unwrap_or_else(|| {
                tracing::warn!("the browser is hung; ending it");
                browser.terminate();
                Err(JobError::BrowserLost)
            })
        })
    }

    async fn get_or_launch_browser(&self) -> Result<Arc<Browser>, JobError> {
        let mut current = self.browser.lock().await;
        if self.cleanup_tasks.is_closed() {
            return Err(JobError::BrowserLost);
        }
        if let Some(browser) = current.as_ref().filter(|browser| browser.accepts_new_tabs()) {
            return Ok(Arc::clone(browser));
        }
        let launch_result = Browser::launch(
            self.settings.chrome_path.as_deref(),
            LaunchMode::Read,
            self.settings.recycle_policy,
            &self.cleanup_tasks,
        )
        .await;
        self.last_launch_failed.store(launch_result.is_err(), Relaxed);
        let browser = Arc::new(launch_result?);
        self.launch_counter.inc();
        let mut state = lock(&self.state);
        state.browsers.retain(|existing| existing.strong_count() > 0);
        state.browsers.push(Arc::downgrade(&browser));
        Ok(Arc::clone(current.insert(browser)))
    }

    async fn close_browser(&self) {
        let mut current = self.browser.lock().await;
        self.discard_idle_tabs();
        let mut state = lock(&self.state);
        state
            .browsers
            .drain(..)
            .filter_map(|browser| browser.upgrade())
            .for_each(|browser| browser.terminate());
        *current = None;
    }
}

impl TabLease {
    /// Keeps the tab for the next visit with `site_key`.
    pub(super) fn keep_warm(self, site_key: SiteKey) {
        self.lease_guard.0.warm_sites.insert(site_key, self.tab);
    }
}

impl LeaseGuard {
    fn new(pool: &Arc<TabPool>) -> Self {
        let mut state = lock(&pool.state);
        state.lease_count += 1;
        state.idle_timer = None;
        Self(Arc::clone(pool))
    }
}

impl Drop for LeaseGuard {
    /// Refills `spare_tabs` after a job, not before it, so that the two do not compete for the CPU.
    fn drop(&mut self) {
        let pool = &self.0;
        let mut state = lock(&pool.state);
        state.lease_count -= 1;
        if pool.cleanup_tasks.is_closed() {
            return;
        }
        while state.spare_tabs.len() < pool.warmup_policy.warm_context_count {
            state.spare_tabs.push_back(pool.open_tab(true));
        }
        if let Some(idle_timeout) = pool.warmup_policy.idle_timeout.filter(|_| state.lease_count == 0) {
            let pool = Arc::clone(pool);
            state.idle_timer = Some(AbortOnDropHandle::new(tokio::spawn(async move {
                tokio::time::sleep(idle_timeout).await;
                pool.close_browser().await;
            })));
        }
    }
}
