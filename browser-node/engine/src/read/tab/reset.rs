//! Returns a tab to a clean slate, keeping its renderer, connections and static files. State that cannot be cleared
//! with certainty fails the reset, and the caller then disposes of the browser context.

use std::time::Duration;

use futures::{FutureExt, future::try_join_all};
use porthole_wire::WaitUntil;
use serde::Deserialize;
use tokio::time::Instant;

use super::{
    Tab,
    outgoing::build_interception_command,
    state::{LoadTermination, Realm, TabState},
};
use crate::cdp::{
    CdpError, CdpSession,
    commands::{browser, dom_storage, emulation, network, page, runtime, storage, target},
    events::TargetsResponse,
};

const CLOSE_SCRIPT: &str = "() => globalThis[Symbol.for('porthole')].closeDocument()";
/// Bounds what a renderer can accumulate that `MAX_HEAP_BYTES` does not measure.
const MAX_VISITS: u32 = 100;
/// Applies to the renderer's JavaScript and DOM heaps.
const MAX_HEAP_BYTES: f64 = 192e6;
const MAX_FRAMES: usize = 32;
/// Time for the responses to beacons, which may set cookies.
const KEEPALIVE_TIMEOUT: Duration = Duration::from_millis(250);
const BLANK_PAGE_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Debug, thiserror::Error)]
pub(crate) enum ResetError {
    #[error("the page crashed, or had a script terminated")]
    Unhealthy,
    #[error("the tab has exceeded its limit on visits, frames or memory")]
    LimitExceeded,
    #[error("a service worker or a shared worker may outlive the page")]
    PersistentWorker,
    #[error("a request may set a cookie after the reset")]
    KeepaliveRequest,
    #[error("the browser may have stored HTTP credentials")]
    Credentials,
    #[error("an origin's storage cannot be cleared, because it has no frame left or wrote during the reset")]
    UnreachableStorage,
    #[error("the blank page did not load, or a frame or a worker remains")]
    BlankPageTimeout,
    #[error(transparent)]
    Cdp(#[from] CdpError),
}

/// The result of `closeDocument` in `scripts/instrument/close.js`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ClosedDocument {
    has_storage: bool,
    has_persistent_worker: bool,
}

impl Tab {
    pub(crate) async fn reset(&self) -> Result<(), ResetError> {
        check_reusable(&self.state())?;
        self.wait_until(Instant::now() + KEEPALIVE_TIMEOUT, |state| {
            !state.request_tracker.has_open_keepalive_request()
        })
        .await;
        self.update_state(|state| state.request_tracker.history.is_closing = true);
        let storage_keys = self.close_documents().await?;
        self.load_blank_page().await?;
        check_reusable(&self.state())?;
        if self.state().request_tracker.may_set_cookie_later() {
            return Err(ResetError::KeepaliveRequest);
        }
        self.clear_state(storage_keys).await?;
        self.set_rasterizing(false);
        self.egress_proxy.clear_outcomes();
        Ok(())
    }

    /// Stops the scripts of every frame and clears its session storage, which only a live frame can do. Returns the
    /// frames' storage keys.
    async fn close_documents(&self) -> Result<Vec<String>, ResetError> {
        let is_frame = |realm: &&Realm| !realm.frame_id.is_empty();
        let realms: Vec<_> = self.state().realms.iter().filter(is_frame).cloned().collect();
        if realms.len() > MAX_FRAMES {
            return Err(ResetError::LimitExceeded);
        }
        let mut unreached_origins = self.state().visited_origins.clone();
        let mut storage_keys = Vec::new();
        for realm in &realms {
            realm.context.session.send_no_wait(emulation::SetScriptExecutionDisabled { value: true });
            // A cross-site frame's process may be reused, and `clear_state` cannot reach its memory cache.
            if realm.context.session.id() != self.session.id() {
                realm.context.session.send_no_wait(network::SetCacheDisabled { cache_disabled: true });
            }
        }
        // Closing a document removes its child frames, which were created after it.
        for Realm { context, frame_id, origin } in realms.into_iter().rev() {
            let storage_key = get_storage_key(&context.session, frame_id);
            let closed_document = context.call_for_value::<ClosedDocument>(CLOSE_SCRIPT, &[]);
            // Each later write is reported, and sets `has_late_storage_write`.
            context.session.send_no_wait(dom_storage::Enable {});
            let Ok(ClosedDocument { has_storage, has_persistent_worker }) = closed_document.await else {
                continue;
            };
            if has_persistent_worker {
                return Err(ResetError::PersistentWorker);
            }
            if has_storage {
                storage_keys.push(storage_key.await?);
            }
            unreached_origins.remove(&(context.session.id().to_owned(), origin));
        }
        storage_keys.sort();
        storage_keys.dedup();
        if unreached_origins.is_empty() { Ok(storage_keys) } else { Err(ResetError::UnreachableStorage) }
    }

    async fn load_blank_page(&self) -> Result<(), ResetError> {
        let previous_navigation_count = self.update_state(|state| {
            (state.head, state.pending_head) = (None, None);
            state.frame_navigation_count
        });
        self.session.call_ignoring_result(page::Navigate { url: "about:blank".to_owned() }).await?;
        // Frames and workers can write until their targets are gone.
        let is_only_blank_page = |state: &TabState| {
            state.frame_navigation_count > previous_navigation_count
                && state.milestones.contains(&WaitUntil::Load)
                && state.targets.len() == 1
        };
        let is_loaded = self.wait_until(Instant::now() + BLANK_PAGE_TIMEOUT, is_only_blank_page).await;
        is_loaded.then_some(()).ok_or(ResetError::BlankPageTimeout)
    }

    async fn clear_state(&self, storage_keys: Vec<String>) -> Result<(), ResetError> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        #[expect(clippy::struct_field_names, reason = "the protocol defines the names")]
        struct HeapUsage {
            total_size: f64,
            embedder_heap_used_size: f64,
            backing_storage_size: f64,
        }
        let (root, session, context_id) = (&self.browser().session, &self.session, &self.context.id);
        let (cleanup, interception_command) = self.update_state(|state| {
            let cleanup = state.cache_index.finish_visit();
            state.start_next_visit();
            (cleanup, build_interception_command(state))
        });
        let mut steps = vec![
            session.call_ignoring_result(dom_storage::Disable {}).boxed(),
            session.call_ignoring_result(emulation::SetScriptExecutionDisabled { value: false }).boxed(),
            session.call_ignoring_result(runtime::Evaluate::without_breakpoints("void (name = '')")).boxed(),
            session.call_ignoring_result(page::ResetNavigationHistory {}).boxed(),
            session.call_ignoring_result(interception_command).boxed(),
            root.call_ignoring_result(storage::ClearCookies { browser_context_id: context_id.clone() })
                .boxed(),
            root.call_ignoring_result(browser::ResetPermissions { browser_context_id: context_id.clone() })
                .boxed(),
        ];
        steps.extend(storage_keys.into_iter().map(|storage_key| {
            session
                .call_ignoring_result(storage::ClearDataForStorageKey { storage_key, storage_types: "all" })
                .boxed()
        }));
        if cleanup.clears_http_cache {
            steps.push(session.call_ignoring_result(network::ClearBrowserCache {}).boxed());
        }
        if cleanup.clears_memory_cache {
            // Disabling the cache evicts the renderer's resources, and leaves the HTTP cache as it is.
            let set_disabled =
                |cache_disabled| session.call_ignoring_result(network::SetCacheDisabled { cache_disabled });
            steps.extend([true, false].map(|cache_disabled| set_disabled(cache_disabled).boxed()));
        }
        let heap_usage = session.call::<HeapUsage, _>(runtime::GetHeapUsage {});
        let targets = root.call::<TargetsResponse, _>(target::GetTargets {});
        try_join_all(steps).await?;
        if targets
            .await?
            .target_infos
            .iter()
            .filter(|target| target.browser_context_id == *context_id)
            .count()
            > 1
        {
            return Err(ResetError::PersistentWorker);
        }
        let HeapUsage { total_size, embedder_heap_used_size, backing_storage_size } = heap_usage.await?;
        let is_within_limit = total_size + embedder_heap_used_size + backing_storage_size <= MAX_HEAP_BYTES;
        is_within_limit.then_some(()).ok_or(ResetError::LimitExceeded)
    }
}

fn check_reusable(state: &TabState) -> Result<(), ResetError> {
    let failures = [
        (matches!(state.termination, Some(LoadTermination::Failed(_))), ResetError::Unhealthy),
        (state.was_script_terminated || state.has_expired_wait, ResetError::Unhealthy),
        (state.earlier_visit_count + 1 >= MAX_VISITS, ResetError::LimitExceeded),
        (state.has_persistent_worker, ResetError::PersistentWorker),
        (state.request_tracker.history.has_credentials, ResetError::Credentials),
        (state.has_late_storage_write, ResetError::UnreachableStorage),
    ];
    failures.into_iter().find(|(applies, _)| *applies).map_or(Ok(()), |(_, error)| Err(error))
}

/// Sends the command immediately. It fails for a frame with an opaque origin.
fn get_storage_key(
    session: &CdpSession,
    frame_id: String,
) -> impl Future<Output = Result<String, CdpError>> + use<> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct StorageKeyResponse {
        storage_key: String,
    }
    let response = session.call::<StorageKeyResponse, _>(storage::GetStorageKey { frame_id });
    response.map(|result| result.map(|response| response.storage_key))
}
