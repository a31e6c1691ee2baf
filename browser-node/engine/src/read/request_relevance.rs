//! Decides whether a request that failed or did not finish may have left text missing.

use std::sync::LazyLock;

use porthole_wire::Authority;
use regex::Regex;
use url::Url;

use super::{
    heuristics::compile_regex,
    tab::{RequestDetails, ResourceKind},
};
use crate::net::trackers::{get_site_key, is_tracker_host};

/// Matches the usual names of self-hosted analytics services.
static TELEMETRY_HOST_PATTERN: LazyLock<Regex> =
    LazyLock::new(|| compile_regex(r"^(analytics|telemetry|pixel|plausible|matomo|umami)\."));
/// Matches only the last path segment: `/analytics/report.json` is the content of a dashboard.
static TELEMETRY_PATH_PATTERN: LazyLock<Regex> = LazyLock::new(|| {
    compile_regex(
        r"(?ix) /(telemetry|beacon|collect|pixel|rum|track|pageview|ping|heartbeat|csp-report|favicon\.ico)/?$
        | /gtag/js$ | /_vercel/(speed-)?insights/
        | [/._-](analytics|telemetry|beacon|pixel|rum|track(er|ing)?|gtag|gtm|ga|ads|adsbygoogle|fbevents|matomo|piwik|plausible)
          (\.min)?\.js$",
    )
});
/// Matches the files and endpoints that a page requests only to learn whether they exist, or who is signed in.
static PROBE_PATH_PATTERN: LazyLock<Regex> = LazyLock::new(|| {
    compile_regex(
        r"(?ix) /(me|whoami|user|userinfo|current[_-]?user|viewer|session|auth|token|refresh|csrf|health|healthz
            |versions?|switcher|manifest|sitemap|search[_-]?index|(sw|service-?worker))(\.[a-z]+)?/?$",
    )
});

/// What a frame shows of content that is missing.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct GapEvidence {
    /// The page is blank, or shows that it is loading.
    pub(super) appears_incomplete: bool,
    /// The frame has little text, an empty container or an error message.
    pub(super) has_gap: bool,
}

/// A request that failed, with the evidence of how the page reacted.
#[derive(Clone, Copy)]
pub(super) struct Failure<'a> {
    pub(super) kind: ResourceKind,
    pub(super) url: &'a Url,
    pub(super) status: Option<u16>,
    /// Whether an uncaught exception or an unhandled rejection followed.
    pub(super) is_unhandled: bool,
}

/// Ignores ports, unlike `trackers::is_same_site`: an application's API often has another port of the same host.
fn is_same_site(url: &Url, page_url: &Url) -> bool {
    let get_site = |url| Authority::from_url(url).map(|host| get_site_key(&Authority { port: 0, ..host }));
    get_site(url) == get_site(page_url)
}

/// Returns whether `request` only reports on the visit. A service's own site gets its content from that service.
pub(super) fn is_telemetry(request: &RequestDetails, page_url: &Url) -> bool {
    request.url.as_ref().is_some_and(|url| is_telemetry_url(url, page_url))
}

fn is_telemetry_url(url: &Url, page_url: &Url) -> bool {
    TELEMETRY_PATH_PATTERN.is_match(url.path())
        || (url.domain().is_some_and(|host| is_tracker_host(host) || TELEMETRY_HOST_PATTERN.is_match(host))
            && !is_same_site(url, page_url))
}

pub(super) fn may_have_lost_text(failure: Failure<'_>, page_url: &Url, evidence: GapEvidence) -> bool {
    let Failure { kind, url, status, is_unhandled } = failure;
    if evidence.appears_incomplete {
        return true;
    }
    let is_client_error = status.is_some_and(|status| (400..500).contains(&status) && status != 429);
    if PROBE_PATH_PATTERN.is_match(url.path()) && (is_client_error || !is_same_site(url, page_url)) {
        return is_unhandled && evidence.has_gap;
    }
    // A page expects no outage of its own server, so a handler that hides one is no evidence of a complete page.
    let is_outage = kind == ResourceKind::Data && !is_client_error && is_same_site(url, page_url);
    evidence.has_gap || is_unhandled || is_outage
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn telemetry_is_recognized_by_host_or_last_path_segment() {
        for (url, page_url, expected) in [
            ("https://www.googletagmanager.com/gtm.js?id=1", "https://shop.example", true),
            ("https://o1.ingest.sentry.io/api/1/envelope/", "https://shop.example", true),
            ("https://shop.example/js/site-analytics.min.js", "https://shop.example", true),
            ("https://shop.example/api/collect", "https://shop.example", true),
            ("https://sentry.io/api/0/issues", "https://acme.sentry.io", false),
            ("https://shop.example/analytics/report.json", "https://shop.example", false),
            ("https://shop.example/js/downloads.js", "https://shop.example", false),
        ] {
            assert_eq!(
                is_telemetry_url(&url.parse().unwrap(), &page_url.parse().unwrap()),
                expected,
                "{url}"
            );
        }
    }
}
