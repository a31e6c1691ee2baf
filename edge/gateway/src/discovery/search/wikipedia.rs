//! Wikipedia's search API. It covers only Wikipedia, but needs no key.

use url::Url;

use super::{
    provider::{
        PaginationState, ProviderError, ProviderRequest, ProviderResponse, RawHit, ResultPage,
        SearchProvider, extract_text, parse_hits,
    },
    query::{SearchQuery, SearchSource},
};
use crate::{context::settings::search::Wikipedia, discovery::html_text::strip_snippet_markup};

fn build_url(query: &SearchQuery, path: &str) -> Result<Url, ProviderError> {
    let edition = if query.language.code == "nb" { "no" } else { &query.language.code };
    let mut url =
        Url::parse(&format!("https://{edition}.wikipedia.org")).map_err(|_| ProviderError::Unavailable)?;
    url.set_path(path);
    Ok(url)
}

impl SearchProvider for Wikipedia {
    fn build_request(
        &self,
        query: &SearchQuery,
        source: SearchSource,
        _page: usize,
    ) -> Result<ProviderRequest, ProviderError> {
        if source != SearchSource::Web {
            return Err(ProviderError::UnsupportedSource(source));
        }
        Ok(ProviderRequest::new(build_url(query, "/w/rest.php/v1/search/page")?)
            .with_parameter("q", &query.text)
            .with_parameter("limit", query.limit)
            .with_ignored_argument("tbs", query.time_range.is_some())
            .with_ignored_argument("categories", !query.categories.is_empty())
            .with_ignored_argument("country", query.country.is_some())
            .with_ignored_argument("location", query.location.is_some()))
    }

    fn parse_results(
        &self,
        query: &SearchQuery,
        _: SearchSource,
        response: &ProviderResponse,
    ) -> Result<ResultPage, ProviderError> {
        let hits = parse_hits(response.json.get("pages").ok_or(ProviderError::Unavailable)?, |item| {
            let path = format!("/wiki/{}", extract_text(item, &["/key"]).replace('%', "%25"));
            RawHit {
                title: extract_text(item, &["/title"]),
                url: build_url(query, &path).map_or_default(String::from),
                description: strip_snippet_markup(&extract_text(item, &["/excerpt", "/description"])),
                ..RawHit::default()
            }
        });
        Ok(ResultPage { hits, pagination: PaginationState::Exhausted })
    }

    fn classify_error(&self, response: &ProviderResponse) -> Option<ProviderError> {
        matches!(response.status, 300..=399 | 404)
            .then_some(ProviderError::InvalidQuery("It has no edition in that language."))
    }
}
