//! Keeps the highest-ranked pages, in memory that does not grow with the size of the site.

use std::{
    cmp::Reverse,
    collections::{HashMap, HashSet},
};

use porthole_wire::{TermScores, UntrustedText, compute_fingerprint};
use url::{Position, Url};

use super::{
    crawl_scope::CrawlScope,
    scoring::{ContentScores, LinkEvidence, Scorer, Section, merge_scores},
};
use crate::discovery::{html::HtmlSummary, url_key::build_page_key};

const MAX_TITLE_CHARS: usize = 200;
/// A search has converged when this many best results have stopped changing.
const STABLE_RESULT_COUNT: usize = 3;

/// Where a page was found: the index of the file, and the page's index in that file.
pub(super) type DiscoveryOrder = (usize, usize);

/// Greater is better. Compares the search score, then proximity to the start path, then shorter path, then earlier
/// discovery, with alternates last.
pub(super) type Rank = (u32, usize, Reverse<usize>, Reverse<(bool, DiscoveryOrder)>);

pub(super) enum PageLabel<'a> {
    Title(&'a str),
    /// The title of a page that has been opened, which is kept whatever its rank.
    Opened(&'a str),
    /// An `hreflang` version in a sitemap. `is_translation` is as in `LinkEvidence`.
    Alternate {
        is_translation: bool,
    },
    /// The text of a link to the page, and the scores of the links to it.
    Link(&'a str, LinkEvidence),
}

#[derive(Clone, Copy)]
struct RankingFeatures {
    /// The scores of the path and of the page's own title.
    matches: TermScores,
    proximity: usize,
    path_length: usize,
    /// Whether the page is known only as an `hreflang` version of another.
    is_alternate: bool,
    order: DiscoveryOrder,
}

impl RankingFeatures {
    fn merge(&mut self, other: &Self) {
        (self.is_alternate, self.order) =
            (self.is_alternate, self.order).min((other.is_alternate, other.order));
        self.matches = merge_scores(&self.matches, &other.matches);
    }
}

struct OpenedPage {
    scores: ContentScores,
    /// The number of pages that had been fetched when this one was.
    fetched_count: usize,
    /// Equal for the copies of a page, such as those for each version of a product.
    fingerprint: Option<u32>,
}

pub(super) struct RankedPage {
    pub(super) url: Url,
    pub(super) title: UntrustedText,
    pub(super) is_gone: bool,
    is_opened: bool,
    has_page_title: bool,
    /// The fingerprint of the query that a sitemap gave this page, if that is not listed.
    query_fingerprint: Option<u32>,
    features: RankingFeatures,
    links: LinkEvidence,
    content: Option<Box<OpenedPage>>,
}

impl RankedPage {
    pub(super) fn get_section(&self) -> Option<&Section> {
        let section = self.content.as_ref().map_or(&self.links.section, |content| &content.scores.section);
        section.as_ref().filter(|section| section.heading != self.title || !section.fragment.is_empty())
    }
}

pub(super) struct TopPages {
    pub(super) scope: CrawlScope,
    pub(super) scorer: Scorer,
    limit: usize,
    entries: HashMap<String, RankedPage>,
    /// The rank that a new page must exceed, once the list has been pruned.
    min_rank: Option<Rank>,
    /// Number of inserted pages that are not alternates.
    page_count: usize,
    /// Number of those that have the maximum proximity, which means that they are under the start path.
    under_path_count: usize,
    /// Whether a sitemap has URLs that differ only in a query that is not listed.
    pub(super) has_query_variants: bool,
}

/// Returns a value that is equal for two pages with the same file stem and main heading.
fn compute_page_fingerprint(url: &Url, page: &HtmlSummary) -> Option<u32> {
    let file_name = url.path().trim_suffix("/index.html").trim_end_matches('/').rsplit('/').next()?;
    let stem = file_name.trim_suffix(".md").trim_suffix(".html");
    (!page.main_heading.is_empty()).then(|| compute_fingerprint(&format!("{stem} {}", page.main_heading)))
}

impl TopPages {
    pub(super) fn new(scope: CrawlScope, phrase: &str, limit: usize) -> Self {
        Self {
            scope,
            scorer: Scorer::new(phrase),
            limit,
            entries: HashMap::new(),
            min_rank: None,
            page_count: 0,
            under_path_count: 0,
            has_query_variants: false,
        }
    }

    pub(super) fn is_search(&self) -> bool {
        !self.scorer.terms.is_empty()
    }

    pub(super) fn is_full(&self) -> bool {
        self.page_count >= self.limit
    }

    /// Whether nothing that is still to be found could displace an entry.
    pub(super) fn is_final(&self) -> bool {
        !self.is_search() && self.under_path_count >= self.limit
    }

    pub(super) fn contains(&self, url: &Url) -> bool {
        self.entries.contains_key(&build_page_key(url))
    }

    /// Inserts `raw_url` from a sitemap, resolved against `base`. Returns whether it is in the crawl scope.
    pub(super) fn insert_raw_url(
        &mut self,
        raw_url: &str,
        base: &Url,
        label: PageLabel<'_>,
        order: DiscoveryOrder,
    ) -> bool {
        // URL parsing dominates the cost, so a page that cannot exceed `min_rank` is rejected before it.
        if let Some(min_rank) = self.min_rank
            && matches!(label, PageLabel::Title("") | PageLabel::Alternate { .. })
            && let Some(path) = self.scope.strip_origin(raw_url)
        {
            let mut features = self.compute_features(path, true, "", order);
            let score = if let PageLabel::Alternate { is_translation } = label {
                features.is_alternate = true;
                self.compute_priority(&features, &LinkEvidence { is_translation, ..LinkEvidence::default() })
            } else {
                self.scorer.terms.compute_score(&features.matches)
            };
            if self.build_rank(score, &features) <= min_rank {
                self.count_and_prune(&features.matches);
                return true;
            }
        }
        let Some(url) = base.join(raw_url).ok().and_then(|url| self.scope.filter_url(url)) else {
            return false;
        };
        let query_fingerprint = url.query().filter(|_| self.scope.drops_query(&url)).map(compute_fingerprint);
        let (_, key) = self.insert_url(url, label, order);
        if let Some(fingerprint) = query_fingerprint
            && let Some(entry) = self.entries.get_mut(&key)
        {
            self.has_query_variants |= *entry.query_fingerprint.get_or_insert(fingerprint) != fingerprint;
        }
        true
    }

    /// Inserts `url`, which must be in the crawl scope, and returns its rank and its key.
    pub(super) fn insert_url(
        &mut self,
        url: Url,
        label: PageLabel<'_>,
        order: DiscoveryOrder,
    ) -> (Rank, String) {
        let url = self.scope.to_listed_url(url);
        let is_opened = matches!(label, PageLabel::Opened(_));
        let is_sitemap_alternate = matches!(label, PageLabel::Alternate { .. });
        let (text, is_page_title, links) = match label {
            PageLabel::Title(text) | PageLabel::Opened(text) => {
                (text, !text.trim().is_empty(), LinkEvidence::default())
            }
            PageLabel::Alternate { is_translation } => {
                ("", false, LinkEvidence { is_translation, ..LinkEvidence::default() })
            }
            PageLabel::Link(text, links) => (text, false, links),
        };
        let (key, is_same_host) = (build_page_key(&url), self.scope.is_same_host(&url));
        let to_title = || UntrustedText::from_single_line(text, MAX_TITLE_CHARS);
        let page_title = if is_page_title { to_title() } else { UntrustedText::default() };
        let from = if is_same_host { Position::BeforePath } else { Position::BeforeHost };
        let mut features =
            self.compute_features(&url[from..], is_same_host, page_title.as_untrusted_str(), order);
        features.is_alternate = is_sitemap_alternate || links.is_translation;
        let rank = self.build_rank(self.compute_priority(&features, &links), &features);
        if let Some(existing) = self.entries.get_mut(&key) {
            let previous_features = existing.features;
            existing.is_opened |= is_opened;
            // An alternate remains one when it is opened.
            features.is_alternate |= is_opened && previous_features.is_alternate;
            if !existing.is_gone {
                existing.features.merge(&features);
                self.scorer.merge_evidence(&mut existing.links, links);
            }
            if existing.title.is_empty() || (is_page_title && !existing.has_page_title) {
                (existing.title, existing.has_page_title) = (to_title(), is_page_title);
            }
            let merged_features = existing.features;
            self.update_counts(&previous_features, -1);
            self.update_counts(&merged_features, 1);
            return (rank, key);
        }
        let matches = merge_scores(&features.matches, &links.text);
        if is_opened || self.min_rank.is_none_or(|min_rank| rank > min_rank) {
            self.update_counts(&features, 1);
            let entry = RankedPage {
                url,
                title: to_title(),
                is_gone: false,
                is_opened,
                has_page_title: is_page_title,
                query_fingerprint: None,
                features,
                links,
                content: None,
            };
            self.entries.insert(key.clone(), entry);
        }
        self.count_and_prune(&matches);
        (rank, key)
    }

    /// Returns the title scores and the shallowness of the entry `key`, which the targets of its links inherit.
    pub(super) fn get_referrer_features(&self, key: &str) -> (TermScores, u8) {
        self.entries.get(key).map_or_default(|entry| (entry.features.matches, entry.links.shallowness))
    }

    /// Records the `scores` of the text of `page`, whose entry is `key`.
    pub(super) fn set_content(
        &mut self,
        key: &str,
        scores: ContentScores,
        page: &HtmlSummary,
        fetched_count: usize,
    ) {
        if let Some(entry) = self.entries.get_mut(key) {
            let fingerprint = compute_page_fingerprint(&entry.url, page);
            entry.content = Some(Box::new(OpenedPage { scores, fetched_count, fingerprint }));
        }
    }

    /// Marks `url` as gone. It stays listed, because the site links to it, but no longer matches a search.
    pub(super) fn mark_gone(&mut self, url: &Url) {
        if let Some(entry) = self.entries.get_mut(&build_page_key(url)) {
            (entry.is_gone, entry.features.matches, entry.links) =
                (true, TermScores::default(), LinkEvidence::default());
        }
    }

    /// Removes the entry `from`, and merges its ranking features into its redirect target `to`.
    pub(super) fn merge_redirect(&mut self, from: &Url, to: &Url) {
        let (from, to) = (build_page_key(from), build_page_key(&self.scope.to_listed_url(to.clone())));
        if from != to
            && self.entries.contains_key(&to)
            && let Some(old) = self.entries.remove(&from)
            && let Some(target) = self.entries.get_mut(&to)
        {
            let previous_features = target.features;
            target.features.merge(&old.features);
            self.scorer.merge_evidence(&mut target.links, old.links);
            let merged_features = target.features;
            self.update_counts(&old.features, -1);
            self.update_counts(&previous_features, -1);
            self.update_counts(&merged_features, 1);
        }
    }

    /// Adds `delta` to each count that includes a page with `features`.
    fn update_counts(&mut self, features: &RankingFeatures, delta: isize) {
        if !features.is_alternate {
            self.page_count = self.page_count.saturating_add_signed(delta);
            if features.proximity == self.scope.get_max_proximity() {
                self.under_path_count = self.under_path_count.saturating_add_signed(delta);
            }
        }
    }

    /// Returns the number of entries under the start path, including alternates.
    pub(super) fn count_entries_under_path(&self) -> usize {
        let max_proximity = self.scope.get_max_proximity();
        self.entries.values().filter(|entry| entry.features.proximity == max_proximity).count()
    }

    /// Recomputes the weights of the search terms, which invalidates `min_rank`.
    pub(super) fn update_weights(&mut self) {
        self.scorer.update_weights();
        self.min_rank = None;
    }

    /// Returns the current priority of opening `url`, whose entry is `key`.
    pub(super) fn get_priority(&self, key: &str, url: &Url) -> u32 {
        let Some(entry) = self.entries.get(key) else { return 0 };
        let (priority, ..) =
            self.build_rank(self.compute_priority(&entry.features, &entry.links), &entry.features);
        // A page whose query is not listed is opened only for its links.
        if self.scope.drops_query(url) { priority / 4 } else { priority }
    }

    /// Returns the entries, the most promising to open first.
    pub(super) fn list_by_priority(&self) -> Vec<(Rank, &RankedPage)> {
        self.sort_entries(|entry| self.compute_priority(&entry.features, &entry.links))
    }

    /// Returns the entries, best first. A copy of a better page gets half its score.
    pub(super) fn list_by_relevance(&self) -> Vec<(Rank, &RankedPage)> {
        let (mut ranked_entries, mut fingerprints) =
            (self.sort_entries(|entry| self.compute_relevance(entry)), HashSet::new());
        for ((score, ..), entry) in &mut ranked_entries {
            if entry
                .content
                .as_ref()
                .and_then(|content| content.fingerprint)
                .is_some_and(|value| !fingerprints.insert(value))
            {
                *score /= 2;
            }
        }
        ranked_entries.sort_by_key(|(rank, _)| Reverse(*rank));
        ranked_entries
    }

    pub(super) fn has_strong_match(&self) -> bool {
        self.is_search()
            && self.entries.values().any(|entry| self.scorer.is_strong(self.compute_relevance(entry)))
    }

    /// Whether the path and the title of `entry`, with its best link text, have every search term.
    pub(super) fn has_every_term(&self, entry: &RankedPage) -> bool {
        self.scorer.has_every_term(&merge_scores(&entry.features.matches, &entry.links.text))
    }

    /// Returns how many pages had been fetched when the best opened pages last changed, if one of them is strong.
    pub(super) fn find_last_improvement(&self) -> Option<usize> {
        let get_result = |entry: &RankedPage| {
            let fetched_count = entry.content.as_ref()?.fetched_count;
            Some((Reverse(self.compute_relevance(entry)), fetched_count))
        };
        let mut results: Vec<_> = self.entries.values().filter_map(get_result).collect();
        results.sort_unstable();
        results.first().filter(|(Reverse(relevance), _)| self.scorer.is_strong(*relevance))?;
        results.iter().take(STABLE_RESULT_COUNT).map(|(_, fetched_count)| *fetched_count).max()
    }

    fn sort_entries(&self, compute_score: impl Fn(&RankedPage) -> u32) -> Vec<(Rank, &RankedPage)> {
        let mut ranked_entries: Vec<_> = self
            .entries
            .values()
            .map(|entry| (self.build_rank(compute_score(entry), &entry.features), entry))
            .collect();
        ranked_entries.sort_unstable_by_key(|(rank, _)| Reverse(*rank));
        ranked_entries
    }

    fn compute_features(
        &mut self,
        path: &str,
        is_same_host: bool,
        title: &str,
        order: DiscoveryOrder,
    ) -> RankingFeatures {
        let mut matches = TermScores::default();
        self.scorer.terms.update_scores(path, true, &mut matches);
        self.scorer.terms.update_scores(title, false, &mut matches);
        let proximity = if is_same_host { self.scope.compute_proximity(path) } else { 0 };
        RankingFeatures {
            matches,
            proximity,
            path_length: if self.is_search() { path.len() } else { 0 },
            is_alternate: false,
            order,
        }
    }

    fn compute_priority(&self, features: &RankingFeatures, links: &LinkEvidence) -> u32 {
        if self.is_search() { self.scorer.compute_priority(&features.matches, links) } else { 0 }
    }

    fn compute_relevance(&self, entry: &RankedPage) -> u32 {
        let content = entry.content.as_ref().map(|content| &content.scores);
        self.scorer.compute_relevance(&entry.features.matches, &entry.links, content)
    }

    /// A page outside the start path loses a quarter of its `score`.
    fn build_rank(&self, score: u32, features: &RankingFeatures) -> Rank {
        let penalty = if features.proximity < self.scope.get_max_proximity() { score / 4 } else { 0 };
        (
            score - penalty,
            features.proximity,
            Reverse(features.path_length),
            Reverse((features.is_alternate, features.order)),
        )
    }

    /// Updates the term statistics and prunes `entries`. More than `limit` are kept, because term weights still change.
    fn count_and_prune(&mut self, matches: &TermScores) {
        let retained_count = self.limit + 500;
        let weights_are_stale = self.scorer.terms.count_document(matches);
        // Opened pages are never pruned. There are fewer of them than `retained_count`.
        if self.entries.len() >= 2 * retained_count || (weights_are_stale && self.min_rank.is_some()) {
            self.scorer.update_weights();
            self.min_rank = self.list_by_priority().get(retained_count - 1).map(|(rank, _)| *rank);
            let mut entries = std::mem::take(&mut self.entries);
            entries.retain(|_, entry| {
                let rank =
                    self.build_rank(self.compute_priority(&entry.features, &entry.links), &entry.features);
                entry.is_opened || Some(rank) >= self.min_rank
            });
            self.entries = entries;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn list_top_paths(phrase: &str, paths: impl IntoIterator<Item = String>) -> Vec<String> {
        let start: Url = "https://example.com".parse().unwrap();
        let mut list = TopPages::new(CrawlScope::new(&start, true, true), phrase, 3);
        for (index, path) in paths.into_iter().enumerate() {
            list.insert_raw_url(
                &format!("https://example.com{path}"),
                &start,
                PageLabel::Title(""),
                (0, index),
            );
            assert!(list.entries.len() <= 1006);
        }
        list.update_weights();
        list.list_by_relevance().iter().take(3).map(|(_, entry)| entry.url.path().to_owned()).collect()
    }

    #[test]
    fn rare_term_outranks_common_term_at_any_index() {
        for target_index in [0, 1500, 19_999] {
            let path = |n| {
                if n == target_index {
                    "/help/articles/how-refunds-work".to_owned()
                } else {
                    format!("/product/{n}")
                }
            };
            assert_eq!(
                list_top_paths("the product refund", (0..20_000).map(path))[0],
                "/help/articles/how-refunds-work"
            );
        }
    }

    #[test]
    fn opened_page_below_min_rank_is_inserted_and_never_pruned() {
        let start: Url = "https://example.com".parse().unwrap();
        let mut list = TopPages::new(CrawlScope::new(&start, true, true), "news", 3);
        let opened_url = start.join("/redirect-target").unwrap();
        for index in 0..4_000 {
            list.insert_raw_url(&format!("/news/{index}"), &start, PageLabel::Title(""), (0, index));
            if index == 2_000 {
                let (rank, _) = list.insert_url(opened_url.clone(), PageLabel::Opened(""), (1, 0));
                assert!(Some(rank) < list.min_rank);
            }
        }
        assert!(list.contains(&opened_url));
    }

    #[test]
    fn terms_match_inflected_and_encoded_forms() {
        for (phrase, better, worse) in [
            ("Pricing", "/plans/prices", "/a"),
            ("installation guide", "/guides/Install", "/guides"),
            ("api", "/docs/apis", "/rapid"),
            ("car", "/shop/red-car", "/career"),
            ("about us", "/about", "/a"),
            ("jobs", "/company/job", "/a"),
            ("item 12", "/item/a/12", "/item/123"),
            ("mcp", "/docs/mcp/", "/mcp/a"),
            ("Café", "/caf%C3%A9", "/a"),
            ("Café", "/cafe", "/a"),
            ("uber", "/%C3%9Cber", "/a"),
            ("cities", "/a/city", "/cite"),
            ("run", "/a/running", "/rung"),
            ("running", "/a/run", "/a"),
            ("Straße", "/strasse", "/a"),
            ("1,299", "/a/1299", "/299"),
            ("Москва", "/%D0%BC%D0%BE%D1%81%D0%BA%D0%B2%D1%8B", "/a"),
            ("安装指南", "/%E5%AE%89%E8%A3%85", "/a"),
        ] {
            assert_eq!(list_top_paths(phrase, [worse, better].map(str::to_owned))[0], better, "{phrase}");
        }
    }
}
