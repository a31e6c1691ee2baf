//! Handles each request that `Fetch` intercepts before it is sent: forces revalidation, defers media, and exempts the
//! site that is being read from blocking.

use porthole_wire::Authority;
use url::Url;

use super::{
    media::MEDIA_KINDS,
    state::{SharedTabState, TabState},
};
use crate::{
    cdp::{
        CdpSession,
        commands::fetch::{self, HeaderEntry, RequestPattern},
        events::RequestPausedEvent,
    },
    net::egress::EgressProxy,
};

/// Returns the command that selects what a page or an out-of-process frame intercepts.
pub(super) fn build_interception_command(state: &TabState) -> fetch::Enable {
    let request_kinds = ["Document"].iter().chain(&MEDIA_KINDS).chain(state.cache_index.list_checked_kinds());
    let patterns = request_kinds
        .map(|resource_type| RequestPattern { resource_type, request_stage: "Request" })
        .chain([RequestPattern { resource_type: "Document", request_stage: "Response" }]);
    fetch::Enable { patterns: Some(patterns.collect()) }
}

pub(super) fn handle_paused_request(
    tab_state: &SharedTabState,
    egress_proxy: &EgressProxy,
    session: &CdpSession,
    RequestPausedEvent { request_id, frame_id, request, resource_type, redirected_request_id, .. }: RequestPausedEvent,
) {
    tab_state.update_if_modified(|state| {
        let headers = state.cache_index.needs_revalidation(&request.url, &resource_type).then(|| {
            let revalidation = ("Cache-Control".to_owned(), "max-age=0".to_owned());
            let headers = request.headers.into_iter();
            // A page's own `Cache-Control` may ask for a reload, so it is kept.
            headers.chain([revalidation]).map(|(name, value)| HeaderEntry { name, value }).collect()
        });
        // The header causes a CORS preflight if another origin of the site put the response in the cache.
        if headers.is_some() && matches!(resource_type.as_str(), "XHR" | "Fetch") {
            let origin = Url::parse(&request.url).map_or_default(|url| url.origin().ascii_serialization());
            state.may_have_lost_text |=
                state.realms.iter().any(|realm| realm.frame_id == frame_id && realm.origin != origin);
        }
        let command = fetch::ContinueRequest { request_id, intercept_response: None, headers };
        let is_main_frame = frame_id == state.main_frame_id;
        if is_main_frame && MEDIA_KINDS.contains(&resource_type.as_str()) && redirected_request_id.is_none() {
            state.deferred_media.defer_request(session, request.url, command);
            return true;
        }
        if is_main_frame
            && resource_type == "Document"
            && let Some(host) = Url::parse(&request.url).ok().as_ref().and_then(Authority::from_url)
        {
            egress_proxy.exempt_site(&host);
        }
        session.send_no_wait(command);
        false
    });
}
