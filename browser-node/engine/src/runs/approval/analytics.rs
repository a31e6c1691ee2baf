//! Recognizes analytics, which often accompany a click and must not become its hold. A match never sends anything.

use porthole_wire::list_contains;
use url::Url;

use super::request::{GatedRequest, RequestKind};

const ANALYTICS_PATH_SEGMENTS: &str = "analytics telemetry beacon collect pixel rum";
/// The gate aborts a write to these domains without a hold or a note, even in an authorized task. `net::trackers` must not
/// replace this list: its vendors also receive writes that a user intends, such as a sign-up, which would be dropped silently.
const ANALYTICS_DOMAINS: &str = "google-analytics.com analytics.google.com googletagmanager.com doubleclick.net segment.io \
    segment.com mixpanel.com amplitude.com sentry.io hotjar.com clarity.ms plausible.io posthog.com nr-data.net cloudflareinsights.com";

fn is_within_domain(url: &Url, domain: &str) -> bool {
    let prefix = url.host_str().and_then(|host| host.strip_suffix(domain));
    prefix.is_some_and(|prefix| prefix.is_empty() || prefix.ends_with('.'))
}

/// Whether `request` goes to an analytics service whose own site is none of `page_origins`.
pub(super) fn is_tracker<'a>(
    request: &GatedRequest,
    mut page_origins: impl Iterator<Item = &'a str>,
) -> bool {
    let domain = ANALYTICS_DOMAINS.split_whitespace().find(|domain| is_within_domain(&request.url, domain));
    !request.is_document()
        && domain.is_some_and(|domain| {
            !page_origins.any(|origin| origin.parse().is_ok_and(|origin| is_within_domain(&origin, domain)))
        })
}

/// Whether `request` is a beacon, or a script's request to a path that is named like an analytics endpoint.
pub(super) fn is_telemetry(request: &GatedRequest) -> bool {
    request.kind == RequestKind::Beacon
        || !request.is_document()
            && request.url.path().split('/').any(|segment| list_contains(ANALYTICS_PATH_SEGMENTS, segment))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_analytics_service_is_a_tracker_only_on_other_sites() {
        for (url, page_origin, expected) in [
            ("https://o1.ingest.sentry.io/api/envelope", "https://shop.example", true),
            ("https://sentry.io/api/0/auth", "https://acme.sentry.io", false),
            ("https://us.posthog.com/api/login", "https://posthog.com", false),
            ("https://not-sentry.io/api", "https://shop.example", false),
        ] {
            let request = GatedRequest::new("POST", url.parse().unwrap(), RequestKind::Data, Vec::new(), "");
            assert_eq!(is_tracker(&request, [page_origin].into_iter()), expected, "{url} on {page_origin}");
        }
    }
}
