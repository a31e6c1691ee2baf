//! Opens a site's pages: over plain HTTP, or through a node where that fails or the HTML is only a shell.

use porthole_wire::{
    Format, JobError, JobKind, LinkLine, PageBody, ReadRequest, TextChunk, TextRange, limits,
};
use url::Url;

use super::{
    mapper::SiteMapper,
    robots::RobotsTxt,
    search_index::find_index_location,
    state::CrawlState,
    warnings::{MapWarning, is_browser_check, is_transport_failure},
};
use crate::discovery::{
    html::{HtmlLink, HtmlSummary, MAX_MARKDOWN_BYTES},
    url_key::{get_extension, get_hash_route},
};

/// The page budget is the greater of this and the request's `limit`.
const MIN_PAGE_BUDGET: usize = 100;
/// Page budget without a search when sitemaps have filled the list. Pages are then fetched only for the titles and
/// links of the top entries.
const PAGE_BUDGET_WITH_SITEMAPS: usize = 20;
/// A search that runs out of links after fewer pages than this has probably missed a menu that a script adds.
const MIN_PAGES_WITH_STATIC_MENU: usize = 20;
/// Number of listed pages that a search queues. It exceeds the budget, because their order still changes.
const MAX_SEARCH_CANDIDATES: usize = 500;
const MAX_RENDERS: usize = 12;
const RENDER_TIMEOUT_MS: u32 = 15_000;
const MAX_PAGE_BYTES: usize = 3 << 20;

struct FetchedPage {
    /// The URL after redirects.
    url: Url,
    /// Empty unless the response is HTML or Markdown.
    source: String,
    summary: HtmlSummary,
}

impl CrawlState {
    /// A search opens many pages. On a static site, one that has links and little text is only a short page.
    fn needs_rendering(&self, page: &HtmlSummary) -> bool {
        let is_static_site = self.pages.start_is_shell != Some(true);
        page.is_client_rendered() && !(self.top_pages.is_search() && is_static_site && page.has_page_links())
    }
}

impl SiteMapper<'_> {
    pub(super) async fn fetch_start_page(&self) {
        let requested_url = &self.request.url;
        match self.fetch_page(requested_url.clone()).await {
            Ok(FetchedPage { mut url, source, summary }) => self.run_cpu_bound(source.len(), || {
                let mut state = self.lock_state();
                url.set_fragment(url.fragment().or(requested_url.fragment()).map(str::to_owned).as_deref());
                state.set_start_url(&url);
                state.sitemaps.feeds = summary.feeds.iter().filter_map(|feed| url.join(feed).ok()).collect();
                state.pages.start_is_shell = summary
                    .has_scripts
                    .then(|| summary.is_client_rendered() || get_hash_route(&url).is_some());
                state.pages.start_language.clone_from(&summary.language);
                if state.top_pages.is_search() {
                    state.search_index = find_index_location(&source, &url);
                }
                state.add_page(&url, &url, &summary, 0);
            }),
            Err(failure) => {
                let mut state = self.lock_state();
                state.pages.start_is_shell =
                    (is_browser_check(&failure) || is_transport_failure(&failure)).then_some(true);
                state.start_failure = Some(failure);
            }
        }
    }

    /// Maps a site that plain HTTP cannot connect to, if a browser can. Sitemaps are read only over plain HTTP, so
    /// `transport_failure` is reported for them.
    pub(super) async fn crawl_with_browser(&self, transport_failure: &JobError) {
        self.lock_state().pages.has_transport_failure = true;
        if self.render_start_page().await {
            if self.request.uses_sitemaps {
                self.lock_state().warnings.add_failure(MapWarning::SitemapFetchFailed, transport_failure);
            }
            self.open_queued_pages(MAX_RENDERS, true).await;
        }
    }

    pub(super) async fn follow_links(&self) {
        let (start_is_shell, sitemap_page_count, is_search) = {
            let mut state = self.lock_state();
            state.file_count_since_full = 0;
            state.top_pages.update_weights();
            (state.pages.start_is_shell, state.sitemaps.in_scope_page_count, state.top_pages.is_search())
        };
        let full_budget = self.request.limit.max(MIN_PAGE_BUDGET);
        let is_list_full = sitemap_page_count >= full_budget;
        let budget = if is_list_full && !is_search { PAGE_BUDGET_WITH_SITEMAPS } else { full_budget };
        if start_is_shell == Some(true) && !self.lock_state().has_enough_pages() {
            self.render_start_page().await;
        }
        self.lock_state().enqueue_top_pages(if is_search { MAX_SEARCH_CANDIDATES } else { budget });
        self.open_queued_pages(budget, !is_list_full).await;
        // Last fallback: a script may add a menu to a start page whose HTML looked complete.
        let may_lack_menu = |state: &CrawlState| {
            if is_search {
                !state.top_pages.scorer.has_indexed_text
                    && (state.pages.fetched_count < MIN_PAGES_WITH_STATIC_MENU
                        || !state.top_pages.has_strong_match())
            } else {
                !state.has_enough_pages()
            }
        };
        if start_is_shell == Some(false) && sitemap_page_count == 0 && may_lack_menu(&self.lock_state()) {
            self.render_start_page().await;
            self.open_queued_pages(budget, true).await;
        }
    }

    async fn open_queued_pages(&self, budget: usize, warns_at_budget: bool) {
        let next_page = |state: &mut CrawlState| {
            // A search on a slow site returns its strong results before the timeout.
            let is_late =
                self.services.clock.now_ms() - self.start_time_ms > i64::from(self.request.timeout_ms / 2);
            if is_late && state.pages.fetched_count > 0 && state.top_pages.has_strong_match() {
                return None;
            }
            state.dequeue_page(budget, warns_at_budget)
        };
        self.run_concurrently(next_page, |(url, file_index)| self.visit_page(url, file_index, budget)).await;
    }

    async fn visit_page(&self, url: Url, file_index: usize, budget: usize) {
        if get_hash_route(&url).is_some() || self.lock_state().pages.has_transport_failure {
            self.render_page(&url).await;
        } else {
            match self.fetch_page(url.clone()).await {
                Ok(FetchedPage { url: final_url, source, summary }) => {
                    self.run_cpu_bound(source.len(), || {
                        self.lock_state().add_page(&url, &final_url, &summary, file_index);
                    });
                    let is_shell = self.lock_state().needs_rendering(&summary);
                    drop((source, summary));
                    if is_shell && self.lock_state().top_pages.scope.is_same_host(&final_url) {
                        self.render_page(&final_url).await;
                    }
                }
                Err(JobError::Status(404 | 410)) => self.lock_state().top_pages.mark_gone(&url),
                // Some challenges only test that scripts run.
                Err(JobError::Challenge(200)) => self.render_page(&url).await,
                Err(failure)
                    if is_browser_check(&failure) && self.lock_state().pages.admits_only_browsers =>
                {
                    self.render_page(&url).await;
                }
                // A page behind a sign-in, or a redirect out of the caller's scope, needs no warning.
                Err(JobError::Status(401) | JobError::NotInScope) => {}
                Err(failure) => self.lock_state().warnings.add_failure(MapWarning::PageFetchFailed, &failure),
            }
        }
        let state = self.lock_state();
        let (fetched_count, queued_count) = (state.pages.fetched_count, state.pages.queue.len());
        self.progress.send_progress(
            format!("Following links: {fetched_count} pages opened"),
            fetched_count,
            budget.min(fetched_count + queued_count + 1),
        );
    }

    async fn fetch_page(&self, url: Url) -> Result<FetchedPage, JobError> {
        let mut response = self.fetch_url(url).await?.error_for_status()?;
        let media_type = response.get_media_type();
        let is_markdown = media_type == "text/markdown"
            || (media_type == "text/plain" && get_extension(&response.url) == "md");
        if !is_markdown && !media_type.is_empty() && !media_type.contains("html") {
            return Ok(FetchedPage {
                url: response.url,
                source: String::new(),
                summary: HtmlSummary::default(),
            });
        }
        let max_bytes = if is_markdown { MAX_MARKDOWN_BYTES } else { MAX_PAGE_BYTES };
        let (source, is_complete) = response.read_text(max_bytes, !is_markdown).await;
        if !is_complete {
            self.lock_state().warnings.add(MapWarning::OversizedPages);
        }
        let parse_source = if is_markdown { HtmlSummary::parse_markdown } else { HtmlSummary::parse };
        let (summary, status) =
            (self.run_cpu_bound(source.len(), || parse_source(&source)), response.get_status());
        if summary.is_challenge(status) {
            Err(JobError::Challenge(status))
        } else {
            Ok(FetchedPage { url: response.url, source, summary })
        }
    }

    /// Renders the start page and adds its links. Returns whether the page was read.
    async fn render_start_page(&self) -> bool {
        let start_url = self.lock_state().top_pages.scope.start_url.clone();
        let (url, summary) = match self.render_summary(&start_url, Format::Links).await {
            Ok(page) => page,
            Err(JobError::NotInScope) => {
                self.lock_state().start_failure = Some(JobError::NotInScope);
                return false;
            }
            Err(failure) => {
                self.lock_state().warnings.add_failure(MapWarning::RenderFailed, &failure);
                return false;
            }
        };
        let (needs_robots_txt, needs_text) = {
            let mut state = self.lock_state();
            state.pages.render_count += 1;
            state.pages.admits_only_browsers = state.start_failure.take().is_some();
            state.set_start_url(&url);
            // A new file index keeps the discovery order of these links distinct from that of the static links.
            let file_index = state.allocate_file_index();
            state.add_page(&url, &url, &summary, file_index);
            (
                state.pages.has_transport_failure
                    || (state.pages.admits_only_browsers && state.robots.is_access_denied),
                state.top_pages.is_search() && state.pages.start_is_shell == Some(true),
            )
        };
        if needs_robots_txt && let Ok(robots_url) = url.join("/robots.txt") {
            match self.read_in_browser(&robots_url, Format::Text).await {
                Ok((final_url, _, chunk)) => {
                    self.lock_state().robots = RobotsTxt::parse(chunk.text.as_untrusted_str(), &final_url);
                }
                // A missing or empty file allows every path.
                Err(
                    JobError::Status(400..=428 | 430..=499) | JobError::EmptyResponse(..=428 | 430..=499),
                ) => {}
                Err(failure) => self.lock_state().warnings.add_failure(MapWarning::RobotsFailed, &failure),
            }
        }
        if needs_text {
            self.render_page(&url).await;
        }
        true
    }

    /// Renders `url` on a node and adds its links, and for a search its text.
    async fn render_page(&self, url: &Url) {
        let format = {
            let mut state = self.lock_state();
            state.pages.render_count += 1;
            if state.pages.render_count > MAX_RENDERS {
                state.warnings.add(MapWarning::TooManyPages);
                return;
            }
            if state.top_pages.is_search() { Format::Markdown } else { Format::Links }
        };
        let result = self.render_summary(url, format).await;
        let mut state = self.lock_state();
        match result {
            Ok((final_url, summary)) => {
                let file_index = state.allocate_file_index();
                state.add_page(url, &final_url, &summary, file_index);
            }
            Err(JobError::NotInScope) => {}
            Err(JobError::Status(404 | 410)) => state.top_pages.mark_gone(url),
            Err(failure) => state.warnings.add_failure(MapWarning::RenderFailed, &failure),
        }
    }

    /// Returns the final URL and the summary of `url`, read in `format`, which is `Links` or `Markdown`.
    async fn render_summary(&self, url: &Url, format: Format) -> Result<(Url, HtmlSummary), JobError> {
        let (final_url, title, chunk) = self.read_in_browser(url, format).await?;
        if chunk.end < chunk.total_chars {
            self.lock_state().warnings.add(MapWarning::OversizedPages);
        }
        let (text, mut summary) = (chunk.text.as_untrusted_str(), HtmlSummary::default());
        if format == Format::Links {
            let to_link = |line: LinkLine<'_>| HtmlLink {
                href: line.url.to_owned(),
                text: line.text.to_owned(),
                ..HtmlLink::default()
            };
            summary.links = text.lines().filter_map(LinkLine::parse).map(to_link).collect();
        } else {
            summary = HtmlSummary::parse_markdown(text);
        }
        summary.title = title;
        Ok((final_url, summary))
    }

    /// Returns the final URL, the title and the first chunk of `url`.
    async fn read_in_browser(&self, url: &Url, format: Format) -> Result<(Url, String, TextChunk), JobError> {
        let url = url.as_str().parse().or(Err(JobError::RefusedScheme))?;
        let window = TextRange { offset: 0, max_chars: limits::MAX_CHUNK_CHARS };
        let read = ReadRequest {
            includes_collapsed: true,
            includes_links: format == Format::Markdown,
            ..ReadRequest::new(url, format, window)
        };
        let page = self.services.open_page(JobKind::Read(read), RENDER_TIMEOUT_MS, drop).await?;
        match (page.url.as_untrusted_str().parse(), page.body) {
            _ if page.status >= 400 => Err(JobError::Status(page.status)),
            (Ok(final_url), PageBody::Chunk(chunk, _)) => {
                Ok((final_url, page.title.as_untrusted_str().to_owned(), chunk))
            }
            _ => Err(JobError::EmptyResponse(page.status)),
        }
    }
}
