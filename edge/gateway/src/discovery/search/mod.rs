//! Web search through providers' APIs. Nothing is scraped, and nothing is cached.

mod brave;
mod locale;
mod provider;
mod query;
mod searxng;
mod tavily;
mod wikipedia;

use std::{collections::HashSet, pin::pin, sync::atomic::Ordering::Relaxed, time::Duration};

use futures::{
    FutureExt,
    future::{BoxFuture, Either, Shared, join_all, select},
};
use porthole_wire::{AddressFilter, Authority, UntrustedText, WebUrl};
use serde_json::Value;

use self::provider::{
    PaginationState, ProviderError, ProviderRequest, ProviderResponse, RawHit, ResultPage, SearchProvider,
};
pub(crate) use self::query::{SearchCategory, SearchQuery, SearchSource, TimeRange};
use crate::context::{
    backends::{Backends, ProgressSender},
    fetch,
    settings::search::{CONFIGURATION_HINT, ProviderEntry, ProviderSettings, SearchProviders},
};

const MAX_PAGES: usize = 10;
const MAX_RESPONSE_BYTES: usize = 4 << 20;
/// A rate limit that resets within this delay is retried, since concurrent requests for several sources often hit one.
const MAX_RETRY_DELAY_SECONDS: u64 = 2;
const MAX_COOLDOWN_SECONDS: u64 = 3_600;
const MAX_ATTEMPTS: usize = 4;

/// A search result as plain text. Unknown fields are empty.
pub(crate) struct SearchHit {
    pub(crate) title: UntrustedText,
    pub(crate) url: UntrustedText,
    pub(crate) description: UntrustedText,
    pub(crate) date: UntrustedText,
    pub(crate) image_url: UntrustedText,
    pub(crate) size: UntrustedText,
}

pub(crate) struct SourceResults {
    pub(crate) source: SearchSource,
    pub(crate) provider: &'static str,
    pub(crate) hits: Vec<SearchHit>,
}

pub(crate) struct SearchResults {
    /// One entry per source for which a provider succeeded.
    pub(crate) sections: Vec<SourceResults>,
    pub(crate) notes: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum SearchError {
    #[error("no search provider is configured. The operator must {CONFIGURATION_HINT}.")]
    NoProvider,
    /// Contains the notes of every source.
    #[error("{}", .0.join(" "))]
    ProvidersFailed(Vec<String>),
}

fn get_provider(entry: &ProviderEntry) -> &dyn SearchProvider {
    match &entry.provider {
        ProviderSettings::Brave(provider) => provider,
        ProviderSettings::Searxng(provider) => provider,
        ProviderSettings::Tavily(provider) => provider,
        ProviderSettings::Wikipedia(provider) => provider,
    }
}

struct Searcher<'a> {
    backends: &'a Backends,
    progress: &'a ProgressSender,
    query: &'a SearchQuery,
    deadline: Shared<BoxFuture<'static, ()>>,
}

/// Searches `sources` concurrently. Fails if a source failed and no other source has results.
pub(crate) async fn run_search(
    backends: &Backends,
    progress: &ProgressSender,
    providers: &SearchProviders,
    query: &SearchQuery,
    sources: &[SearchSource],
    timeout_ms: u32,
) -> Result<SearchResults, SearchError> {
    if providers.entries.is_empty() {
        return Err(SearchError::NoProvider);
    }
    let deadline = backends.clock.sleep(Duration::from_millis(timeout_ms.into())).shared();
    let searcher = Searcher { backends, progress, query, deadline };
    let mut results = SearchResults { sections: Vec::new(), notes: Vec::new() };
    for (section, notes) in
        join_all(sources.iter().map(|source| searcher.search_source(providers, *source))).await
    {
        results.sections.extend(section);
        for note in notes {
            if !results.notes.contains(&note) {
                results.notes.push(note);
            }
        }
    }
    if providers.is_keyless {
        results.notes.push(format!("This search used a free outside service, on a best-effort basis. For a dependable one, the operator can {CONFIGURATION_HINT}."));
    }
    // A source that failed might have had results, so an empty list would be misleading.
    if results.sections.len() < sources.len()
        && results.sections.iter().all(|section| section.hits.is_empty())
    {
        return Err(SearchError::ProvidersFailed(results.notes));
    }
    Ok(results)
}

impl Searcher<'_> {
    /// Tries `providers` in order until one succeeds.
    async fn search_source(
        &self,
        providers: &SearchProviders,
        source: SearchSource,
    ) -> (Option<SourceResults>, Vec<String>) {
        let mut notes = Vec::new();
        for entry in &providers.entries {
            match self.collect_hits(entry, source, &mut notes).await {
                Ok(hits) => return (Some(SourceResults { source, provider: entry.name, hits }), notes),
                Err(error) => notes.push(format!("For {source} results, {} {error}", entry.name)),
            }
            if self.deadline.peek().is_some() {
                break;
            }
        }
        (None, notes)
    }

    /// Merges a provider's result pages. An error after the first hits only truncates the list.
    async fn collect_hits(
        &self,
        entry: &ProviderEntry,
        source: SearchSource,
        notes: &mut Vec<String>,
    ) -> Result<Vec<SearchHit>, ProviderError> {
        let (Self { query, .. }, name) = (self, entry.name);
        let ignored_arguments = get_provider(entry).build_request(query, source, 0)?.ignored_arguments;
        let (mut hits, mut seen_urls, mut pagination) =
            (Vec::new(), HashSet::new(), PaginationState::HasNextPage);
        let mut empty_page_count = 0;
        for page in 0..MAX_PAGES {
            self.progress.send_progress(
                format!("Asking {name} for {source} results"),
                hits.len(),
                query.limit,
            );
            let batch = match self.fetch_page_with_retry(entry, source, page).await {
                Ok(batch) => batch,
                Err(error) if hits.is_empty() => return Err(error),
                Err(error) => {
                    notes.push(format!("The {source} results are partial: {name} {error}"));
                    break;
                }
            };
            let (previous_seen_count, previous_hit_count) = (seen_urls.len(), hits.len());
            let matches_categories =
                |url: &url::Url| ignored_arguments.contains(&"categories") || query.matches_categories(url);
            hits.extend(
                batch
                    .hits
                    .iter()
                    .filter_map(|raw| sanitize_hit(raw, source, &mut seen_urls, matches_categories)),
            );
            pagination = if seen_urls.len() == previous_seen_count {
                PaginationState::Exhausted
            } else {
                batch.pagination
            };
            empty_page_count += usize::from(hits.len() == previous_hit_count);
            if pagination == PaginationState::HasNextPage && (page + 1 == MAX_PAGES || empty_page_count == 2)
            {
                pagination = PaginationState::Truncated;
            }
            if hits.len() >= query.limit || pagination != PaginationState::HasNextPage {
                break;
            }
        }
        if pagination == PaginationState::Truncated && hits.len() < query.limit {
            notes.push(format!(
                "Only the first {} {source} results of {name} were looked at, so there may be more.",
                seen_urls.len()
            ));
        }
        if hits.len() < seen_urls.len().min(query.limit) {
            notes.push(format!(
                "Left out {} {source} results whose URL is not in the categories.",
                seen_urls.len() - hits.len()
            ));
        }
        if !ignored_arguments.is_empty() {
            notes.push(format!(
                "{name} cannot honour this for {source} results, so it was ignored: {}.",
                ignored_arguments.join(", ")
            ));
        }
        hits.truncate(query.limit);
        Ok(hits)
    }

    async fn fetch_page_with_retry(
        &self,
        entry: &ProviderEntry,
        source: SearchSource,
        page: usize,
    ) -> Result<ResultPage, ProviderError> {
        let now_ms = || self.backends.clock.now_ms();
        if let remaining_ms @ 1.. = entry.cooldown_until_ms.load(Relaxed) - now_ms() {
            return Err(ProviderError::RateLimited {
                retry_after_seconds: Some(remaining_ms.unsigned_abs().div_ceil(1000)),
            });
        }
        let retry_loop = pin!(async {
            for _ in 1..MAX_ATTEMPTS {
                match self.fetch_page(entry, source, page).await {
                    Err(ProviderError::RateLimited {
                        retry_after_seconds: Some(seconds @ ..=MAX_RETRY_DELAY_SECONDS),
                    }) => {
                        self.backends.clock.sleep(Duration::from_secs(seconds.max(1))).await;
                    }
                    result => return result,
                }
            }
            self.fetch_page(entry, source, page).await
        });
        let Either::Left((result, _)) = select(retry_loop, self.deadline.clone()).await else {
            return Err(ProviderError::TimedOut);
        };
        if let Err(ProviderError::RateLimited { retry_after_seconds: Some(seconds) }) = result
            && seconds > MAX_RETRY_DELAY_SECONDS
        {
            entry
                .cooldown_until_ms
                .fetch_max(now_ms() + seconds.min(MAX_COOLDOWN_SECONDS).cast_signed() * 1000, Relaxed);
        }
        result
    }

    async fn fetch_page(
        &self,
        entry: &ProviderEntry,
        source: SearchSource,
        page: usize,
    ) -> Result<ResultPage, ProviderError> {
        let ProviderRequest { url, request, .. } =
            get_provider(entry).build_request(self.query, source, page)?;
        let check_host = || self.backends.network_policy.check_host(&Authority::from_url(&url)?).ok();
        let address_filter =
            if entry.has_custom_url { Some(AddressFilter::AnyAddress) } else { check_host() };
        let address_filter = address_filter.ok_or(ProviderError::Misconfigured(
            "add its host to PORTHOLE_ALLOW_HOSTS, as PORTHOLE_PUBLIC_WEB is false",
        ))?;
        let mut response =
            fetch::send_request(self.backends, url, request, address_filter).await.map_err(|error| {
                match error {
                    porthole_wire::JobError::NoAnswer(_) => ProviderError::TimedOut,
                    _ => ProviderError::Unavailable,
                }
            })?;
        let (body, is_complete) = response.read_text(MAX_RESPONSE_BYTES, false).await;
        // Brave lists the reset times of its per-second and per-month limits, in that order.
        let parse_header_seconds = |name| response.get_header(name)?.split(',').next()?.trim().parse().ok();
        let provider_response = ProviderResponse {
            status: response.get_status(),
            json: serde_json::from_str(&body).ok().filter(Value::is_object).unwrap_or_default(),
            retry_after_seconds: parse_header_seconds("retry-after")
                .or_else(|| parse_header_seconds("x-ratelimit-reset")),
        };
        match provider_response.status {
            status if response.is_challenge() => Err(ProviderError::Rejected(status)),
            200 if !is_complete => Err(ProviderError::Unavailable),
            200 if provider_response.json.is_object() => {
                get_provider(entry).parse_results(self.query, source, &provider_response)
            }
            _ => Err(get_provider(entry)
                .classify_error(&provider_response)
                .unwrap_or_else(|| ProviderError::from_response(&provider_response))),
        }
    }
}

/// Returns `None` for a result that has no valid URL, is in `seen_urls`, or fails `matches_categories`.
fn sanitize_hit(
    raw: &RawHit,
    source: SearchSource,
    seen_urls: &mut HashSet<String>,
    matches_categories: impl Fn(&url::Url) -> bool,
) -> Option<SearchHit> {
    let parse_url = |input: &str| {
        input
            .parse::<WebUrl>()
            .ok()
            .filter(|url| input.contains("//") && url.as_url().as_str().len() <= 2_048)
    };
    let (page_url, image_url) = (parse_url(&raw.url), parse_url(&raw.image_url));
    let primary_url = if source == SearchSource::Images { image_url.as_ref() } else { page_url.as_ref() }?;
    if !seen_urls.insert(super::url_key::build_page_key(primary_url.as_url()))
        || !matches_categories(page_url.as_ref().unwrap_or(primary_url).as_url())
    {
        return None;
    }

    let format_url = |url: Option<WebUrl>| url.map_or_default(|url| url.to_string()).into();
    Some(SearchHit {
        title: UntrustedText::from_single_line(&raw.title, 200),
        description: UntrustedText::from_single_line(&raw.description, 500),
        date: UntrustedText::from_single_line(&raw.date, 40),
        size: UntrustedText::from_single_line(&raw.size, 20),
        url: format_url(page_url),
        image_url: format_url(image_url),
    })
}
