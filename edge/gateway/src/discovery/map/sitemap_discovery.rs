//! Finds a site's sitemaps and reads them, several at a time.

use futures::TryFutureExt;
use porthole_wire::JobError;
use url::Url;

use super::{
    crawl_scope::MAX_URL_BYTES,
    mapper::SiteMapper,
    ranking::PageLabel,
    sitemap::{
        SitemapParser,
        item::{SitemapError, SitemapItem},
    },
    state::{CrawlState, SitemapCandidate, SitemapQueue},
    warnings::MapWarning,
};
use crate::context::fetch;

/// Together with redirects and pages, this stays under a Worker's limit of 10,000 subrequests.
const MAX_SITEMAP_FILES: usize = 1_000;
/// Limit over all files, after decompression. A Worker parses this well within its CPU time limit.
const MAX_TOTAL_BYTES: usize = 1 << 30;
const COMMON_SITEMAP_PATHS: [&str; 6] = [
    "/sitemap_index.xml",
    "/sitemap-index.xml",
    "/wp-sitemap.xml",
    "/sitemap.xml.gz",
    "/sitemap_index.xml.gz",
    "/sitemap.txt",
];

pub(super) fn has_sitemap_extension(url: &Url) -> bool {
    matches!(&*crate::discovery::url_key::get_extension(url), "xml" | "gz" | "rss" | "atom" | "txt")
}

/// Fails on an error status, and reports a bot challenge as `Challenge` so that it is not taken for a missing sitemap.
async fn check_response(mut response: fetch::WebResponse) -> Result<fetch::WebResponse, JobError> {
    let status = response.get_status();
    if matches!(status, 401 | 403 | 405)
        && crate::discovery::html::HtmlSummary::parse(&response.read_text(64 << 10, true).await.0)
            .is_challenge(status)
    {
        return Err(JobError::Challenge(status));
    }
    response.error_for_status()
}

impl CrawlState {
    fn enqueue_sitemap(&mut self, url: Url, is_guess: bool) {
        let queue = &mut self.sitemaps;
        if queue.seen_urls.contains(&url) || url.as_str().len() > MAX_URL_BYTES {
            return;
        }
        if queue.seen_urls.len() < MAX_SITEMAP_FILES {
            queue.seen_urls.insert(url.clone());
            // `docs-sitemap.xml` is the likeliest to list `/docs/`.
            let mentions_start_path = self
                .top_pages
                .scope
                .path_segments
                .iter()
                .any(|segment| segment.len() > 2 && url.path().contains(segment));
            queue.pending.insert(
                if mentions_start_path { 0 } else { queue.pending.len() },
                SitemapCandidate { url, is_guess },
            );
        } else {
            self.warnings.add(MapWarning::TooManySitemaps);
        }
    }

    fn dequeue_sitemap(&mut self) -> Option<(SitemapCandidate, usize)> {
        let candidate = self.sitemaps.pending.pop_front()?;
        if self.sitemaps.total_bytes > MAX_TOTAL_BYTES {
            self.warnings.add(MapWarning::TooManySitemaps);
            return None;
        }
        Some((candidate, self.allocate_file_index()))
    }

    /// Returns groups of sitemap URLs, each with its `is_guess` flag. A group is tried only if the earlier ones listed
    /// no page.
    fn build_discovery_rounds(&mut self, requested_url: &Url) -> [(Vec<Url>, bool); 4] {
        let start_url = &self.top_pages.scope.start_url;
        let resolve_paths =
            |paths: &[&str]| paths.iter().filter_map(|path| start_url.join(path).ok()).collect::<Vec<_>>();
        let explicit_urls =
            Vec::from_iter(has_sitemap_extension(requested_url).then(|| requested_url.clone()));
        let fallback_urls =
            [resolve_paths(&COMMON_SITEMAP_PATHS), std::mem::take(&mut self.sitemaps.feeds)].concat();
        [
            (explicit_urls, false),
            (std::mem::take(&mut self.robots.sitemaps), false),
            (resolve_paths(&["/sitemap.xml"]), true),
            (fallback_urls, true),
        ]
    }
}

impl SiteMapper<'_> {
    pub(super) async fn read_sitemaps(&self) {
        let requested_url = &self.request.url;
        // Documentation in a subdirectory often has its own sitemap, which robots.txt does not list.
        let directory_sitemap_url = self.lock_state().top_pages.scope.build_directory_file_url("sitemap.xml");
        let directory_sitemap_url = directory_sitemap_url.filter(|_| !has_sitemap_extension(requested_url));
        // That sitemap covers only its directory, so the site's main sitemap is still needed.
        let directory_page_count = self.read_round(Vec::from_iter(directory_sitemap_url), true).await;
        let rounds = self.lock_state().build_discovery_rounds(requested_url);
        for (urls, is_guess) in rounds {
            if self.read_round(urls, is_guess).await > directory_page_count
                || self.lock_state().has_enough_pages()
            {
                return;
            }
        }
        let mut state = self.lock_state();
        if state.sitemaps.out_of_scope_page_count > 0 && directory_page_count == 0 {
            state.warnings.add(MapWarning::ForeignSitemap);
        } else if directory_page_count == 0
            && !self.request.uses_links
            && !state.warnings.contains(MapWarning::SitemapFetchFailed)
            && !state.warnings.contains(MapWarning::MalformedSitemaps)
        {
            state.warnings.add(MapWarning::NoSitemap);
        }
    }

    /// Returns how many of the site's pages and alternates all sitemaps have listed so far.
    async fn read_round(&self, urls: Vec<Url>, is_guess: bool) -> usize {
        for url in urls {
            self.lock_state().enqueue_sitemap(url, is_guess);
        }
        self.run_concurrently(CrawlState::dequeue_sitemap, |(candidate, file_index)| {
            self.read_sitemap(candidate, file_index)
        })
        .await;
        let state = self.lock_state();
        state.sitemaps.in_scope_page_count + state.sitemaps.in_scope_alternate_count
    }

    async fn read_sitemap(&self, SitemapCandidate { url, is_guess }: SitemapCandidate, file_index: usize) {
        let read_result = match self.fetch_url(url).and_then(check_response).await {
            Ok(response) => Ok(self.read_body(response, file_index).await),
            Err(failure) => Err(failure),
        };
        let mut state = self.lock_state();
        match read_result {
            Ok(Ok(())) => {}
            Err(failure @ JobError::Status(401 | 403))
                if state.robots.is_access_denied
                    && !state.warnings.contains(MapWarning::SitemapFetchFailed)
                    && state.pages.has_no_pages() =>
            {
                state.warnings.add_failure(MapWarning::SitemapFetchFailed, &failure);
            }
            // Object stores such as S3 respond with 403 for a missing file.
            Ok(Err(SitemapError::NotASitemap))
            | Err(JobError::Status(400..=428) | JobError::RedirectLoop)
                if is_guess => {}
            Ok(Err(SitemapError::TooLarge)) => state.warnings.add(MapWarning::OversizedSitemaps),
            Ok(Err(SitemapError::NotASitemap | SitemapError::Malformed)) => {
                state.warnings.add(MapWarning::MalformedSitemaps);
            }
            Err(failure) => state.warnings.add_failure(MapWarning::SitemapFetchFailed, &failure),
        }
        let SitemapQueue { seen_urls, pending, in_scope_page_count, .. } = &state.sitemaps;
        self.progress.send_progress(
            format!("Reading sitemaps: {in_scope_page_count} URLs so far"),
            seen_urls.len() - pending.len(),
            seen_urls.len() + 2,
        );
    }

    async fn read_body(
        &self,
        mut response: fetch::WebResponse,
        file_index: usize,
    ) -> Result<(), SitemapError> {
        let (base, mut page_index) = (response.url.clone(), 0);
        let mut reader = SitemapParser::new(response.get_charset(), |item| {
            let mut state = self.lock_state();
            match item {
                SitemapItem::Sitemap(raw_url) => {
                    base.join(raw_url).into_iter().for_each(|url| state.enqueue_sitemap(url, false));
                }
                SitemapItem::Page { url, title } => {
                    page_index += 1;
                    let is_in_scope = state.top_pages.insert_raw_url(
                        url,
                        &base,
                        PageLabel::Title(title),
                        (file_index, page_index),
                    );
                    *(if is_in_scope {
                        &mut state.sitemaps.in_scope_page_count
                    } else {
                        &mut state.sitemaps.out_of_scope_page_count
                    }) += 1;
                }
                SitemapItem::Alternate { url, language } => {
                    page_index += 1;
                    let start_language = &state.pages.start_language;
                    let label = PageLabel::Alternate {
                        is_translation: !start_language.is_empty()
                            && !language.eq_ignore_ascii_case(start_language),
                    };
                    let is_in_scope =
                        state.top_pages.insert_raw_url(url, &base, label, (file_index, page_index));
                    state.sitemaps.in_scope_alternate_count += usize::from(is_in_scope);
                }
            }
        });
        while let Some(chunk) = response
            .read_chunk()
            .await
            .map_err(|_| reader.finish(false).err().unwrap_or(SitemapError::Malformed))?
        {
            let previous_byte_count = reader.byte_count();
            let push_result = reader.push(&chunk);
            let mut state = self.lock_state();
            state.sitemaps.total_bytes += reader.byte_count() - previous_byte_count;
            if push_result.is_err() || state.has_enough_pages() {
                return push_result;
            }
        }
        reader.finish(true)
    }
}
