//! One browser context with one page, and the tracked state of that page.

mod cache;
mod events;
mod file_type;
mod intercept;
mod media;
mod outgoing;
mod requests;
mod reset;
mod response;
mod state;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use porthole_wire::{JobError, WebUrl};
use tokio::{sync::watch, time::Instant};

use self::{events::TabEventHandler, state::SharedTabState};
pub(crate) use self::{
    file_type::resembles_file_source,
    requests::{FailedRequest, RequestDetails, ResourceKind},
    response::{RawBody, RawResponse, ResponseHead, Truncation},
    state::{LoadTermination, Realm, TabState},
};
use crate::{
    cdp::{
        CdpSession,
        commands::{browser::SetDownloadBehavior, emulation, page, target},
        events::CreatedIds,
    },
    chromium::{Browser, VIEWPORT_SIZE},
    net::egress::EgressProxy,
};

pub(crate) struct Tab {
    pub(crate) session: CdpSession,
    pub(crate) egress_proxy: Arc<EgressProxy>,
    state: SharedTabState,
    context: BrowserContext,
}

/// Disposing of a context closes its pages without running unload prompts, and erases their storage.
struct BrowserContext {
    browser: Arc<Browser>,
    id: String,
}

/// Parses an absolute URL that the browser reported. Unlike `WebUrl::from_str`, infers no scheme, as for `httpx:80`.
pub(crate) fn parse_browser_url(url: &str) -> Option<WebUrl> {
    url.parse().ok().filter(|parsed: &WebUrl| url.split(':').next() == Some(parsed.as_url().scheme()))
}

impl Tab {
    pub(crate) async fn open(browser: Arc<Browser>) -> Result<Self, JobError> {
        let root = browser.session.clone();
        let egress_proxy = Arc::new(
            EgressProxy::with_system_network().map_err(|error| JobError::Browser(error.to_string()))?,
        );
        let CreatedIds { browser_context_id, .. } = root
            .call(target::CreateBrowserContext {
                proxy_server: egress_proxy.proxy_url(),
                proxy_bypass_list: "<-loopback>",
            })
            .await?;
        let context = BrowserContext { browser, id: browser_context_id };
        let deny_downloads = root.call_ignoring_result(SetDownloadBehavior {
            behavior: "deny",
            browser_context_id: context.id.clone(),
        });
        let CreatedIds { target_id, .. } = root
            .call(target::CreateTarget { url: "about:blank", browser_context_id: Some(context.id.clone()) })
            .await?;
        deny_downloads.await?;
        let CreatedIds { session_id, .. } =
            root.call(target::AttachToTarget { target_id: target_id.clone(), flatten: true }).await?;
        let event_handler = Arc::new(TabEventHandler::new(target_id, Arc::clone(&egress_proxy)));
        let session = event_handler.register_page(root.connection(), &session_id);
        let tab = Self { session, egress_proxy, state: event_handler.state.clone(), context };
        tab.set_rasterizing(false);
        event_handler.prepare_frame(&tab.session).await?;
        Ok(tab)
    }

    /// Only a screenshot needs pixels. Otherwise the page is laid out at `VIEWPORT_SIZE`, but just one pixel is drawn.
    pub(crate) fn set_rasterizing(&self, is_rasterizing: bool) {
        self.session.send_no_wait(emulation::SetDeviceMetricsOverride {
            width: VIEWPORT_SIZE.0,
            height: VIEWPORT_SIZE.1,
            device_scale_factor: 1.0,
            mobile: false,
            viewport: (!is_rasterizing).then_some(emulation::Viewport {
                x: 0,
                y: 0,
                width: 1,
                height: 1,
                scale: 1,
            }),
        });
    }

    pub(crate) fn browser(&self) -> &Browser {
        &self.context.browser
    }

    pub(crate) fn is_usable(&self) -> bool {
        self.browser().accepts_new_tabs() && self.state().termination.is_none()
    }

    /// The returned guard blocks event processing: never hold it across an `await`.
    pub(crate) fn state(&self) -> watch::Ref<'_, TabState> {
        self.state.borrow()
    }

    pub(crate) fn update_state<T>(&self, mutate: impl FnOnce(&mut TabState) -> T) -> T {
        self.state.update(mutate)
    }

    /// Waits until `predicate` is true or `deadline` passes. Returns `false` on timeout.
    pub(crate) async fn wait_until(
        &self,
        deadline: Instant,
        predicate: impl FnMut(&TabState) -> bool,
    ) -> bool {
        let mut changes = self.state.subscribe();
        tokio::time::timeout_at(deadline, changes.wait_for(predicate)).await.is_ok()
    }

    /// Closes the connection of an intercepted body that is still being read, so that the received part is used.
    pub(crate) fn truncate_body(&self) {
        self.update_state(|state| {
            let request = state
                .request_tracker
                .find_pending_navigation(&state.main_frame_id)
                .filter(|_| state.is_reading_body);
            if let Some(host) = request.and_then(|request| request.host.as_ref()) {
                self.egress_proxy.close_connections(host);
                state.has_body_timed_out = true;
            }
        });
    }

    /// Requests `url` with the cookies of the current page, which stays loaded. The body is read only if it is a document.
    pub(crate) async fn fetch_file(&self, url: &str, deadline: Instant) -> Option<Arc<RawResponse>> {
        // With a fragment, the navigation could stay within the current document.
        let url = parse_browser_url(url)?.as_request_target().to_owned();
        let is_usable = self.update_state(|state| {
            (state.is_fetching_file, state.download) = (true, None);
            state.termination.is_none()
        });
        if !is_usable {
            return None;
        }
        // The command returns when the navigation has been aborted, which follows the reading of the body.
        let navigation =
            tokio::time::timeout_at(deadline, self.session.call_ignoring_result(page::Navigate { url }));
        let has_timed_out = navigation.await.is_err();
        self.update_state(|state| {
            if has_timed_out {
                // The response must not arrive during a later visit.
                state.record_error(JobError::BrokenOff);
            }
            state.is_fetching_file = false;
            state.download.take()
        })
    }

    /// Resolves when the load ends with an error or a response that is not rendered.
    pub(crate) async fn wait_for_termination(&self) -> LoadTermination {
        let mut changes = self.state.subscribe();
        let termination_future =
            async { changes.wait_for(|state| state.termination.is_some()).await.ok()?.termination.clone() };
        let termination = tokio::select! {
            termination = termination_future => termination,
            () = self.session.connection().wait_until_closed() => None,
        };
        termination.unwrap_or(LoadTermination::Failed(JobError::BrowserLost))
    }
}

impl Drop for Tab {
    fn drop(&mut self) {
        let sessions = self.update_state(|state| std::mem::take(&mut state.targets));
        for target in sessions.values() {
            target.session.unregister();
        }
    }
}

impl Drop for BrowserContext {
    fn drop(&mut self) {
        self.browser
            .session
            .send_no_wait(target::DisposeBrowserContext { browser_context_id: self.id.clone() });
    }
}
