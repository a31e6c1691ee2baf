//! Warnings that explain why a map may not cover the whole site.

use std::collections::BTreeMap;

use porthole_wire::{Authority, JobError};
use url::Url;

/// Warnings are reported in the order of these variants.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum MapWarning {
    RedirectedToOtherSite,
    TimedOut(u32),
    LimitReached(usize),
    FewPagesUnderPath(usize),
    FewMatches(usize),
    WeakMatches,
    StartPageFailed,
    RobotsFailed,
    NoSitemap,
    ForeignSitemap,
    SitemapFetchFailed,
    MalformedSitemaps,
    OversizedSitemaps,
    TooManySitemaps,
    PageFetchFailed,
    OversizedPages,
    RenderFailed,
    TooManyPages,
    DisallowedByRobots,
    QueryVariants,
}

/// For each warning, its count and the first failure that caused it.
#[derive(Default)]
pub(super) struct MapWarnings(BTreeMap<MapWarning, (usize, Option<JobError>)>);

/// Whether `failure` would also occur for every other URL on the host of `url`.
pub(super) fn is_host_wide_failure(failure: &JobError, url: &Url) -> bool {
    match failure {
        JobError::Refused { target, .. } | JobError::HostNotFound(target) | JobError::Unreachable(target) => {
            Authority::from_url(url).as_ref() == Some(target)
        }
        failure => matches!(failure, JobError::Certificate(_) | JobError::OwnNode(_)),
    }
}

/// Whether `failure` is how some sites respond to every client that is not a browser.
pub(super) fn is_browser_check(failure: &JobError) -> bool {
    matches!(failure, JobError::Status(403 | 406) | JobError::Challenge(_))
}

/// Whether `failure` is a connection error that a browser may not get: it fetches a missing intermediate certificate,
/// and speaks more protocols. A refusal by the guard or by a scope is never one.
pub(super) fn is_transport_failure(failure: &JobError) -> bool {
    matches!(failure, JobError::Certificate(_) | JobError::Unreachable(_) | JobError::NoAnswer(_))
}

impl MapWarnings {
    pub(super) fn add(&mut self, warning: MapWarning) {
        self.0.entry(warning).or_default().0 += 1;
    }

    pub(super) fn add_failure(&mut self, warning: MapWarning, failure: &JobError) {
        self.add(warning);
        self.0.entry(warning).or_default().1.get_or_insert_with(|| failure.clone());
    }

    pub(super) fn contains(&self, warning: MapWarning) -> bool {
        self.0.contains_key(&warning)
    }

    /// Removes the warnings that do not matter to a search with a strong result: that pages were left unopened, and
    /// problems with at most a quarter of the `fetched_count` pages.
    pub(super) fn remove_minor_warnings(&mut self, fetched_count: usize) {
        self.0.retain(|warning, (count, _)| match warning {
            MapWarning::TooManyPages | MapWarning::OversizedPages => false,
            MapWarning::PageFetchFailed | MapWarning::RenderFailed | MapWarning::DisallowedByRobots => {
                *count > fetched_count / 4
            }
            _ => true,
        });
    }

    pub(super) fn find_first_failure(&self) -> Option<JobError> {
        self.0.values().find_map(|(_, failure)| failure.clone())
    }

    pub(super) fn format_messages(&self) -> Vec<String> {
        let format_entry = |(warning, (count, failure)): (&MapWarning, &(usize, Option<JobError>))| {
            let cause = failure.as_ref().map(|failure| format!(" Cause: {failure}"));
            format_warning(*warning, *count) + &cause.unwrap_or_default()
        };
        self.0.iter().map(format_entry).collect()
    }
}

fn format_warning(warning: MapWarning, count: usize) -> String {
    let pluralize = |noun: &str| format!("{count} {noun}{}", if count == 1 { "" } else { "s" });
    match warning {
        MapWarning::RedirectedToOtherSite => {
            "The URL redirects to another site, so that site is mapped.".to_owned()
        }
        MapWarning::TimedOut(timeout_ms) => {
            format!(
                "Timed out after {timeout_ms} ms, so this list is partial. Pass a longer timeout for more."
            )
        }
        MapWarning::LimitReached(limit) => {
            format!(
                "Stopped at the limit of {limit}; the site may have more. Pass a higher limit, or search to find a page."
            )
        }
        MapWarning::FewMatches(0) => {
            "No page matches the search, so these are in no useful order.".to_owned()
        }
        MapWarning::FewMatches(match_count) => {
            format!("The search matches only the first {match_count} of these.")
        }
        MapWarning::WeakMatches => {
            "No page matches most of the search. Try other words, or the URL of a section of the site."
                .to_owned()
        }
        MapWarning::FewPagesUnderPath(page_count) => format!(
            "Only the first {page_count} are under the URL's path. Pass search to look through the whole site."
        ),
        MapWarning::RobotsFailed => {
            "robots.txt could not be read, so its rules were not applied and a sitemap may have been missed."
                .to_owned()
        }
        MapWarning::QueryVariants => "Different pages have URLs that differ only in the query. \
            Pass ignoreQueryParameters: false to list them."
            .to_owned(),
        MapWarning::StartPageFailed => "The start page could not be read.".to_owned(),
        MapWarning::NoSitemap => "No sitemap was found.".to_owned(),
        MapWarning::ForeignSitemap => {
            "The sitemap lists only URLs of other hosts, which are left out.".to_owned()
        }
        MapWarning::SitemapFetchFailed => {
            format!("Could not fetch {}, so this list may be partial.", pluralize("sitemap"))
        }
        MapWarning::MalformedSitemaps => {
            format!(
                "Could not read {} to the end, so this list may be partial.",
                pluralize("damaged sitemap")
            )
        }
        MapWarning::OversizedSitemaps => {
            format!("Read only the start of {}, so this list is partial.", pluralize("oversized sitemap"))
        }
        MapWarning::TooManySitemaps => {
            "The site has more sitemaps than one call reads, so this list is partial.".to_owned()
        }
        MapWarning::PageFetchFailed => format!("Could not read the links of {}.", pluralize("page")),
        MapWarning::OversizedPages => format!("Read only the start of {}.", pluralize("page")),
        MapWarning::RenderFailed => format!(
            "Could not render {} whose links are made by scripts, so this list may be partial.",
            pluralize("page")
        ),
        MapWarning::TooManyPages => {
            "Not every page was opened for its links and title, so this list may be partial.".to_owned()
        }
        MapWarning::DisallowedByRobots => {
            format!(
                "Did not open {} that robots.txt disallows, so links there are missing.",
                pluralize("page")
            )
        }
    }
}
