//! Lists a site's pages: from its start page, then its sitemaps, then the links on its other pages.

mod crawl;
mod crawl_scope;
mod frontier;
mod links;
mod mapper;
mod published_indexes;
mod ranking;
mod robots;
mod scoring;
mod search_index;
mod sitemap;
mod sitemap_discovery;
mod state;
mod warnings;

use std::{sync::Mutex, time::Duration};

use porthole_wire::{JobError, UntrustedText};

use self::{
    crawl_scope::CrawlScope,
    mapper::SiteMapper,
    ranking::TopPages,
    robots::RobotsTxt,
    state::{CrawlState, Frontier, SitemapQueue},
    warnings::{MapWarning, MapWarnings},
};
pub(crate) use self::{mapper::MapRequest, scoring::Section};
use crate::context::{
    backends::{Backends, ProgressSender},
    fetch::CookieJar,
};

/// Number of results of a search without a `limit`, besides the pages whose path or title has every term.
const DEFAULT_RESULT_COUNT: usize = 10;

pub(crate) struct SiteMap {
    /// The start URL after redirects.
    pub(crate) base_url: UntrustedText,
    /// Best first.
    pub(crate) pages: Vec<MappedPage>,
    pub(crate) warnings: Vec<String>,
}

pub(crate) struct MappedPage {
    pub(crate) url: UntrustedText,
    pub(crate) title: UntrustedText,
    pub(crate) section: Option<Section>,
    pub(crate) is_gone: bool,
}

pub(crate) async fn map_site(
    services: &Backends,
    progress: &ProgressSender,
    request: &MapRequest,
) -> Result<SiteMap, JobError> {
    let mut scope = CrawlScope::new(&request.url, request.includes_subdomains, request.ignores_queries);
    scope.allowed_sites.clone_from(&services.site_scope);
    let state = CrawlState {
        top_pages: TopPages::new(scope, &request.search, request.limit),
        robots: RobotsTxt::default(),
        sitemaps: SitemapQueue::default(),
        pages: Frontier::default(),
        search_index: None,
        warnings: MapWarnings::default(),
        file_count: 0,
        file_count_since_full: 0,
        start_failure: None,
    };
    let mapper = SiteMapper {
        services,
        progress,
        request,
        start_time_ms: services.clock.now_ms(),
        cookies: CookieJar::default(),
        state: Mutex::new(state),
    };
    let finished = services
        .clock
        .timeout(Duration::from_millis(request.timeout_ms.into()), Box::pin(mapper.crawl_site()))
        .await;
    build_site_map(&mut mapper.lock_state(), request, finished.is_some())
}

impl SiteMapper<'_> {
    async fn crawl_site(&self) {
        let MapRequest { url, uses_sitemaps, uses_links, .. } = self.request;
        self.progress.send_progress("Opening the site".to_owned(), 0, 1);
        let opens_start = *uses_links && !(*uses_sitemaps && sitemap_discovery::has_sitemap_extension(url));
        let start = async {
            if opens_start {
                self.fetch_start_page().await;
            } else if self.services.site_scope.is_some()
                && matches!(self.fetch_url(url.clone()).await, Err(JobError::NotInScope))
            {
                self.lock_state().start_failure = Some(JobError::NotInScope);
            }
        };
        let (mut robots, ()) =
            futures::join!(robots::fetch_robots_txt(self.services, &self.cookies, url), start);
        if self.lock_state().is_start_out_of_scope() {
            return;
        }
        let start_url = self.lock_state().top_pages.scope.start_url.clone();
        if start_url.origin() != robots.as_ref().map_or(url, |(_, final_url)| final_url).origin()
            && start_url.origin() != url.origin()
        {
            robots = robots::fetch_robots_txt(self.services, &self.cookies, &start_url).await;
        }
        match robots {
            Ok((robots, final_url)) => {
                // The whole site may redirect to another origin, or only its robots.txt.
                if !opens_start
                    && final_url.origin() != url.origin()
                    && let Ok(start) = self.fetch_url(url.clone()).await
                {
                    self.lock_state().set_start_url(&start.url);
                }
                self.lock_state().robots = robots;
            }
            Err(failure) => {
                if warnings::is_transport_failure(&failure)
                    && self.lock_state().start_failure.as_ref() == Some(&failure)
                {
                    return self.crawl_with_browser(&failure).await;
                }
                let mut state = self.lock_state();
                let is_unreachable = !opens_start || state.start_failure.as_ref() == Some(&failure);
                state.warnings.add_failure(MapWarning::RobotsFailed, &failure);
                if is_unreachable && warnings::is_host_wide_failure(&failure, url) {
                    state.start_failure = Some(failure);
                    return;
                }
            }
        }
        if *uses_sitemaps && opens_start && self.lock_state().top_pages.is_search() {
            Box::pin(self.read_published_indexes(self.read_sitemaps())).await;
        } else if *uses_sitemaps {
            self.read_sitemaps().await;
        }
        if *uses_links {
            self.follow_links().await;
        }
    }
}

fn build_site_map(
    state: &mut CrawlState,
    request: &MapRequest,
    has_finished: bool,
) -> Result<SiteMap, JobError> {
    if state.is_start_out_of_scope() {
        return Err(JobError::NotInScope);
    }
    let (has_enough_pages, is_search) = (state.has_enough_pages(), state.top_pages.is_search());
    let under_path_count = state.top_pages.count_entries_under_path();
    let lacks_pages_under_path = has_enough_pages
        && under_path_count < request.limit
        && !state.top_pages.scope.path_segments.is_empty();
    let under_path = lacks_pages_under_path.then_some(MapWarning::FewPagesUnderPath(under_path_count));
    state.top_pages.update_weights();
    let has_strong_match = state.top_pages.has_strong_match();
    let ranked = state.top_pages.list_by_relevance();
    if ranked.is_empty() {
        let timed_out = (!has_finished).then_some(JobError::NoAnswer(request.timeout_ms));
        if let Some(failure) =
            state.start_failure.take().or(timed_out).or(state.warnings.find_first_failure())
        {
            return Err(failure);
        }
    }
    let match_count = ranked.iter().take_while(|((score, ..), _)| *score > 0).count();
    let is_shortlist = match_count > 0 && !request.has_explicit_limit;
    let mut candidates = ranked.iter().enumerate().filter(|(index, (_, entry))| {
        !is_shortlist || *index < DEFAULT_RESULT_COUNT || state.top_pages.has_every_term(entry)
    });
    let pages: Vec<_> = candidates
        .by_ref()
        .take(request.limit)
        .map(|(_, (_, entry))| MappedPage {
            url: entry.url.to_string().into(),
            title: entry.title.clone(),
            section: entry.get_section().cloned(),
            is_gone: entry.is_gone,
        })
        .collect();
    let exceeds_limit = if is_shortlist {
        candidates.next().is_some()
    } else if is_search {
        ranked.iter().filter(|(_, entry)| state.top_pages.has_every_term(entry)).count() > request.limit
    } else {
        has_enough_pages || ranked.len() > request.limit
    };
    let warnings = [
        under_path,
        (!has_finished).then_some(MapWarning::TimedOut(request.timeout_ms)),
        exceeds_limit.then_some(MapWarning::LimitReached(request.limit)),
        (is_search && match_count < pages.len()).then_some(MapWarning::FewMatches(match_count)),
        (match_count > 0 && !has_strong_match).then_some(MapWarning::WeakMatches),
        state.top_pages.has_query_variants.then_some(MapWarning::QueryVariants),
    ];
    if has_strong_match {
        state.warnings.remove_minor_warnings(state.pages.fetched_count);
    }
    warnings.into_iter().flatten().for_each(|warning| state.warnings.add(warning));
    if let Some(failure) = state.start_failure.take() {
        state.warnings.add_failure(MapWarning::StartPageFailed, &failure);
    }
    let base_url =
        UntrustedText::from_single_line(state.top_pages.scope.start_url.as_str(), crawl_scope::MAX_URL_BYTES);
    Ok(SiteMap { base_url, pages, warnings: state.warnings.format_messages() })
}
