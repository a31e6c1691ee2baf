//! Reads what a site publishes about its own pages, for a search: its search index and its `llms.txt`.

use std::time::Duration;

use porthole_wire::TermScores;
use url::Url;

use super::{
    links::split_fragment,
    mapper::SiteMapper,
    ranking::PageLabel,
    scoring::{LinkEvidence, MAX_DEPTH, Section, discount_by_length},
    search_index::{IndexEntry, IndexLocation, IndexParser},
    state::CrawlState,
};
use crate::{
    context::fetch::WebResponse,
    discovery::{
        html::{HtmlSummary, MAX_MARKDOWN_BYTES},
        html_text::extract_text,
    },
};

/// Limit after decompression. Only the scores of the matching entries are kept.
const MAX_INDEX_BYTES: usize = 24 << 20;
/// Each file may take this fraction of the request's timeout, which leaves time to open pages.
const TIMEOUT_DIVISOR: u32 = 3;

impl CrawlState {
    fn add_index_entries(&mut self, entries: Vec<IndexEntry>, base_url: &Url) {
        if !entries.is_empty() {
            self.top_pages.update_weights();
        }
        let file_index = self.allocate_file_index();
        for (index, IndexEntry { location, title, text_scores, text_bytes }) in
            entries.into_iter().enumerate()
        {
            let (href, fragment) = split_fragment(&location);
            let Some(url) = base_url.join(href).ok().and_then(|url| self.top_pages.scope.filter_url(url))
            else {
                continue;
            };
            let title =
                if title.contains("</") || title.contains('&') { extract_text(&title) } else { title };
            let evidence = LinkEvidence {
                text: self.top_pages.scorer.match_text(&title),
                indexed_text: discount_by_length(&text_scores, text_bytes),
                section: (!fragment.is_empty()).then(|| Section::new(&title, fragment)),
                ..LinkEvidence::default()
            };
            let label = PageLabel::Link(if fragment.is_empty() { &title } else { "" }, evidence);
            self.top_pages.scorer.has_indexed_text |= text_bytes > 0;
            self.top_pages.insert_url(url, label, (file_index, index));
        }
    }

    /// Adds the links of the `llms.txt` at `url`. A link to the Markdown version of a known page counts for that page.
    fn add_llms_txt(&mut self, url: &Url, markdown: &str) {
        let mut summary = HtmlSummary::parse_markdown(markdown);
        for link in &mut summary.links {
            let Some(href) = link.href.strip_suffix(".md") else { continue };
            let href = href.strip_suffix("/index").unwrap_or(href);
            if href.rsplit('.').next() == Some("html")
                || url.join(href).is_ok_and(|page_url| self.top_pages.contains(&page_url))
            {
                link.href.truncate(href.len());
            }
        }
        let (content, block_scores) = self.top_pages.scorer.score_content(&summary, &TermScores::default());
        let file_index = self.allocate_file_index();
        self.add_links(url, &summary, &block_scores, (content.title, MAX_DEPTH), file_index);
    }
}

impl SiteMapper<'_> {
    /// Awaits `read_sitemaps`, and meanwhile reads the other indexes. The crawl does not depend on those, so their
    /// errors are not reported.
    pub(super) async fn read_published_indexes(&self, read_sitemaps: impl Future<Output = ()>) {
        let timeout = Duration::from_millis((self.request.timeout_ms / TIMEOUT_DIVISOR).into());
        let (clock, location) = (&self.services.clock, self.lock_state().search_index.take());
        let read_search_index = async { self.read_search_index(location?).await };
        let ((), _, llms_txt) = futures::join!(
            read_sitemaps,
            clock.timeout(timeout, read_search_index),
            clock.timeout(timeout, self.fetch_llms_txt()),
        );
        if let Some((url, markdown)) = llms_txt.flatten() {
            self.run_cpu_bound(markdown.len(), || self.lock_state().add_llms_txt(&url, &markdown));
        }
    }

    /// Returns `None` if `url` is on another host, is disallowed by robots.txt, fails, or is answered with a page.
    async fn fetch_site_file(&self, url: Url) -> Option<WebResponse> {
        let is_allowed =
            |state: &CrawlState| state.top_pages.scope.is_same_host(&url) && state.robots.is_allowed(&url);
        if !is_allowed(&self.lock_state()) {
            return None;
        }
        let response = self.fetch_url(url).await.ok()?.error_for_status().ok()?;
        (!response.get_media_type().contains("html")).then_some(response)
    }

    async fn read_search_index(&self, location: IndexLocation) -> Option<()> {
        let mut response = self.fetch_site_file(location.url.clone()).await?;
        let (mut parser, mut byte_count) = (IndexParser::new(&location), 0);
        while byte_count < MAX_INDEX_BYTES
            && let Ok(Some(chunk)) = response.read_chunk().await
        {
            byte_count += chunk.len();
            self.run_cpu_bound(chunk.len(), || {
                let mut state = self.lock_state();
                let entries = parser.push(&chunk, &mut state.top_pages.scorer);
                state.add_index_entries(entries, &location.base_url);
            });
        }
        let mut state = self.lock_state();
        let entries = parser.finish(&mut state.top_pages.scorer);
        state.add_index_entries(entries, &location.base_url);
        Some(())
    }

    /// Returns the URL and the text of the `llms.txt` in the start URL's directory, or else of that at the root.
    async fn fetch_llms_txt(&self) -> Option<(Url, String)> {
        let urls = {
            let scope = &self.lock_state().top_pages.scope;
            [scope.build_directory_file_url("llms.txt"), scope.start_url.join("/llms.txt").ok()]
        };
        for url in urls.into_iter().flatten() {
            if let Some(mut response) = self.fetch_site_file(url).await {
                let (markdown, _) = response.read_text(MAX_MARKDOWN_BYTES, false).await;
                return Some((response.url, markdown));
            }
        }
        None
    }
}
