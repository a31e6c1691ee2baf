//! The mutable state of one crawl.

use std::collections::{BTreeMap, HashSet, VecDeque};

use porthole_wire::JobError;
use url::Url;

use super::{
    ranking::{Rank, TopPages},
    robots::RobotsTxt,
    search_index::IndexLocation,
    warnings::{MapWarning, MapWarnings},
};

/// Number of further files that are searched for pages under the start path, once the list is full but has pages
/// outside that path.
const MAX_FILES_AFTER_FULL: usize = 12;

pub(super) struct CrawlState {
    pub(super) top_pages: TopPages,
    pub(super) robots: RobotsTxt,
    pub(super) sitemaps: SitemapQueue,
    pub(super) pages: Frontier,
    /// The search index that the start page refers to.
    pub(super) search_index: Option<IndexLocation>,
    pub(super) warnings: MapWarnings,
    /// Number of files started so far, which is also the index of the latest one.
    pub(super) file_count: usize,
    pub(super) file_count_since_full: usize,
    /// The error of the request for the start URL.
    pub(super) start_failure: Option<JobError>,
}

impl CrawlState {
    pub(super) fn has_enough_pages(&self) -> bool {
        self.top_pages.is_final()
            || self.file_count_since_full > MAX_FILES_AFTER_FULL
            || self.is_start_out_of_scope()
    }

    /// Whether the start URL redirects to a site outside the caller's scope, which fails the whole map.
    pub(super) fn is_start_out_of_scope(&self) -> bool {
        self.start_failure == Some(JobError::NotInScope)
    }

    pub(super) fn allocate_file_index(&mut self) -> usize {
        self.file_count += 1;
        self.file_count_since_full += usize::from(self.top_pages.is_full() && !self.top_pages.is_search());
        self.file_count
    }

    pub(super) fn set_start_url(&mut self, url: &Url) {
        if self.top_pages.scope.set_start_url(url) {
            self.warnings.add(MapWarning::RedirectedToOtherSite);
        }
    }
}

pub(super) struct QueuedPage {
    pub(super) rank: Rank,
    pub(super) url: Url,
    /// The key of the page in `TopPages`, which may lack the query of `url`.
    pub(super) listed_key: String,
}

/// The pages still to open.
#[derive(Default)]
pub(super) struct Frontier {
    pub(super) queue: Vec<QueuedPage>,
    /// The identities of the URLs that are queued or have been fetched.
    pub(super) seen_urls: HashSet<String>,
    /// By path, the title of the first page that was opened there with a query.
    pub(super) variant_titles: BTreeMap<String, String>,
    pub(super) fetched_count: usize,
    pub(super) render_count: usize,
    /// Whether the start page is a shell, if it has scripts at all.
    pub(super) start_is_shell: Option<bool>,
    pub(super) start_language: String,
    /// Whether a browser read the start page after plain HTTP was rejected.
    pub(super) admits_only_browsers: bool,
    /// Whether plain HTTP cannot connect to the site.
    pub(super) has_transport_failure: bool,
}

impl Frontier {
    /// Whether no page of the site has been fetched or queued.
    pub(super) fn has_no_pages(&self) -> bool {
        self.seen_urls.is_empty()
    }
}

pub(super) struct SitemapCandidate {
    pub(super) url: Url,
    /// Whether `url` is a conventional path, whose absence needs no warning.
    pub(super) is_guess: bool,
}

#[derive(Default)]
pub(super) struct SitemapQueue {
    pub(super) pending: VecDeque<SitemapCandidate>,
    pub(super) seen_urls: HashSet<Url>,
    pub(super) total_bytes: usize,
    /// The feeds that the start page points to.
    pub(super) feeds: Vec<Url>,
    /// Number of sitemap entries that were in the crawl scope, without their `hreflang` alternates.
    pub(super) in_scope_page_count: usize,
    pub(super) in_scope_alternate_count: usize,
    pub(super) out_of_scope_page_count: usize,
}
