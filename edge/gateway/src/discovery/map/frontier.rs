//! Records an opened page and its links, and chooses the next page to open.

use std::cmp::Reverse;

use porthole_wire::TermScores;
use url::Url;

use super::{
    links::{LinkGroup, group_links},
    ranking::PageLabel,
    scoring::{LinkEvidence, MAX_DEPTH},
    state::{CrawlState, QueuedPage},
    warnings::MapWarning,
};
use crate::discovery::{
    html::HtmlSummary,
    url_key::{build_page_key, get_extension},
};

const MAX_QUEUED_PAGES: usize = 2_000;
/// A search ends when this many pages in a row have not changed its best results.
const MAX_UNPRODUCTIVE_PAGES: usize = 42;
/// Replaces `MAX_UNPRODUCTIVE_PAGES` when a search index has given the text of the pages.
const MAX_UNPRODUCTIVE_PAGES_WITH_INDEX: usize = 18;
const NON_PAGE_EXTENSIONS: [&str; 24] = [
    "avif", "css", "csv", "dmg", "docx", "exe", "gif", "gz", "ico", "jpeg", "jpg", "js", "json", "mov",
    "mp3", "mp4", "pdf", "png", "svg", "txt", "webp", "xlsx", "xml", "zip",
];

impl CrawlState {
    /// Queues `url` only if it is on the start host, because only that host's robots.txt is known.
    fn enqueue_page(&mut self, page: QueuedPage) {
        if !NON_PAGE_EXTENSIONS.contains(&&*get_extension(&page.url))
            && self.top_pages.scope.is_same_host(&page.url)
            && self.pages.seen_urls.insert(build_page_key(&page.url))
        {
            self.pages.queue.push(page);
            if self.pages.queue.len() >= 2 * MAX_QUEUED_PAGES {
                self.sort_queue();
            }
        }
    }

    /// Queues the best `count` pages that sitemaps and indexes have listed.
    pub(super) fn enqueue_top_pages(&mut self, count: usize) {
        let top_pages: Vec<_> = self
            .top_pages
            .list_by_priority()
            .iter()
            .take(count + 1)
            .map(|(rank, entry)| QueuedPage {
                rank: *rank,
                url: entry.url.clone(),
                listed_key: build_page_key(&entry.url),
            })
            .collect();
        for page in top_pages {
            self.enqueue_page(page);
        }
    }

    /// Puts the best page first, and drops the worst beyond `MAX_QUEUED_PAGES`.
    fn sort_queue(&mut self) {
        let queue = &mut self.pages.queue;
        if self.top_pages.is_search() {
            for page in queue.iter_mut() {
                page.rank.0 = self.top_pages.get_priority(&page.listed_key, &page.url);
            }
        }
        queue.sort_by_key(|page| Reverse(page.rank));
        for page in queue.drain(MAX_QUEUED_PAGES.min(queue.len())..) {
            self.pages.seen_urls.remove(&build_page_key(&page.url));
        }
    }

    /// Whether a search has strong results that the latest pages have not changed.
    fn has_converged(&self) -> bool {
        let max_page_count = if self.top_pages.scorer.has_indexed_text {
            MAX_UNPRODUCTIVE_PAGES_WITH_INDEX
        } else {
            MAX_UNPRODUCTIVE_PAGES
        };
        self.pages.fetched_count > max_page_count
            && self
                .top_pages
                .find_last_improvement()
                .is_some_and(|count| self.pages.fetched_count - count > max_page_count)
    }

    /// Returns the next page to open and its file index. `warns_at_budget` is whether reaching `budget` is reported.
    pub(super) fn dequeue_page(&mut self, budget: usize, warns_at_budget: bool) -> Option<(Url, usize)> {
        if self.pages.fetched_count >= budget {
            if warns_at_budget && !self.pages.queue.is_empty() {
                self.warnings.add(MapWarning::TooManyPages);
            }
            return None;
        }
        if self.has_converged() {
            return None;
        }
        self.sort_queue();
        while !self.pages.queue.is_empty() {
            let QueuedPage { url, .. } = self.pages.queue.remove(0);
            if self.robots.is_allowed(&url) {
                self.pages.fetched_count += 1;
                return Some((url, self.allocate_file_index()));
            }
            self.warnings.add(MapWarning::DisallowedByRobots);
        }
        None
    }

    /// Adds the page at `url`, which is `requested_url` after redirects.
    pub(super) fn add_page(&mut self, requested_url: &Url, url: &Url, page: &HtmlSummary, file_index: usize) {
        // A link may redirect to another site, whose page is ignored.
        let Some(page_url) = self.top_pages.scope.filter_url(url.clone()) else { return };
        self.pages.seen_urls.insert(build_page_key(&page_url));
        // The title and the text of `?id=2` do not apply to the URL without the query.
        let is_variant = self.top_pages.scope.drops_query(&page_url);
        if is_variant
            && *self.pages.variant_titles.entry(url.path().to_owned()).or_insert_with(|| page.title.clone())
                != page.title
        {
            self.warnings.add(MapWarning::QueryVariants);
        }
        let label = PageLabel::Opened(if is_variant { "" } else { &page.title });
        let (_, key) = self.top_pages.insert_url(page_url.clone(), label, (file_index, 0));
        self.top_pages.merge_redirect(requested_url, &page_url);
        let (title_scores, mut shallowness) = self.top_pages.get_referrer_features(&key);
        if *url == self.top_pages.scope.start_url {
            shallowness = MAX_DEPTH;
        }
        let mut block_scores = Vec::new();
        if self.top_pages.is_search() && !page.blocks.is_empty() {
            let content;
            (content, block_scores) = self.top_pages.scorer.score_content(page, &title_scores);
            if !is_variant {
                self.top_pages.set_content(&key, content, page, self.pages.fetched_count);
            }
            self.top_pages.update_weights();
        }
        self.add_links(url, page, &block_scores, (title_scores, shallowness), file_index);
    }

    /// Adds the links of `page`, whose title has `title_scores`. `shallowness` is as in `LinkEvidence`.
    pub(super) fn add_links(
        &mut self,
        url: &Url,
        page: &HtmlSummary,
        block_scores: &[TermScores],
        (title_scores, shallowness): (TermScores, u8),
        file_index: usize,
    ) {
        let base_url =
            page.base_url.as_ref().and_then(|base| url.join(base).ok()).unwrap_or_else(|| url.clone());
        let groups = group_links(page, block_scores, &self.pages.start_language, &mut self.top_pages.scorer);
        for (link_index, LinkGroup { href, title, evidence, .. }) in groups.into_iter().enumerate() {
            let Some(link) = base_url.join(href).ok().and_then(|link| self.top_pages.scope.filter_url(link))
            else {
                continue;
            };
            if link == *url {
                continue;
            }
            let evidence = LinkEvidence {
                referrer: title_scores,
                shallowness: shallowness.saturating_sub(1),
                ..evidence
            };
            let (rank, listed_key) = self.top_pages.insert_url(
                link.clone(),
                PageLabel::Link(title, evidence),
                (file_index, link_index + 1),
            );
            self.enqueue_page(QueuedPage { rank, url: link, listed_key });
        }
    }
}
