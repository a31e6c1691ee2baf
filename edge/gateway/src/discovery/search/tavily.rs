//! Tavily, with a key or on its keyless tier.

use serde_json::json;

use super::{
    locale::Country,
    provider::{
        PaginationState, ProviderError, ProviderRequest, ProviderResponse, RawHit, ResultPage,
        SearchProvider, append_path, extract_text, parse_hits,
    },
    query::{SearchQuery, SearchSource},
};
use crate::context::settings::search::Tavily;

/// Tavily has no pagination.
const MAX_RESULTS: usize = 20;

impl SearchProvider for Tavily {
    fn build_request(
        &self,
        query: &SearchQuery,
        source: SearchSource,
        _page: usize,
    ) -> Result<ProviderRequest, ProviderError> {
        // Tavily rejects `country` together with the news topic.
        let country =
            query.country.as_ref().and_then(Country::get_name).filter(|_| source != SearchSource::News);
        let mut body = json!({
            "query": query.text,
            "topic": if source == SearchSource::News { "news" } else { "general" },
            "max_results": query.limit.min(MAX_RESULTS),
            "language": query.language.code,
        });
        let has_categories = source != SearchSource::Images && !query.categories.is_empty();
        if has_categories && query.has_pdf_category() {
            // Tavily has no file type filter, so "pdf" is appended to the query and a full page of results is filtered.
            (body["query"], body["max_results"]) = (json!(format!("{} pdf", query.text)), json!(MAX_RESULTS));
        } else if has_categories {
            body["include_domains"] = json!(query.list_category_domains());
        }
        if let Some(time) = query.time_range {
            body["time_range"] = json!(time);
        }
        if let Some(country) = country {
            body["country"] = json!(country);
        }
        if source == SearchSource::Images {
            (body["include_images"], body["include_image_descriptions"]) = (json!(true), json!(true));
        }
        let mut request = ProviderRequest::new(append_path(&self.base_url, "search"))
            .with_header("content-type", "application/json")
            .with_ignored_argument("country", query.country.is_some() && country.is_none())
            .with_ignored_argument("location", query.location.is_some())
            .with_ignored_argument(
                "categories other than pdf",
                has_categories && query.has_pdf_category() && !query.list_category_domains().is_empty(),
            )
            .with_ignored_argument(
                "categories",
                source == SearchSource::Images && !query.categories.is_empty(),
            );
        (*request.request.method_mut(), *request.request.body_mut()) =
            (http::Method::POST, body.to_string().into());
        Ok(match &self.api_key {
            Some(api_key) => request.with_header("authorization", &format!("Bearer {}", api_key.expose())),
            None => request.with_header("x-tavily-access-mode", "keyless"),
        })
    }

    fn parse_results(
        &self,
        _: &SearchQuery,
        source: SearchSource,
        response: &ProviderResponse,
    ) -> Result<ResultPage, ProviderError> {
        if !response.json["results"].is_array() {
            return Err(self.classify_error(response).unwrap_or(ProviderError::Unavailable));
        }
        let hits = if source == SearchSource::Images {
            parse_hits(&response.json["images"], |item| RawHit {
                title: extract_text(item, &["/title", "/description"]),
                image_url: extract_text(item, &["", "/url"]),
                ..RawHit::default()
            })
        } else {
            parse_hits(&response.json["results"], |item| RawHit {
                title: extract_text(item, &["/title"]),
                url: extract_text(item, &["/url"]),
                description: extract_text(item, &["/content"]),
                date: extract_text(item, &["/published_date"]),
                ..RawHit::default()
            })
        };
        Ok(ResultPage {
            pagination: if hits.len() >= MAX_RESULTS {
                PaginationState::Truncated
            } else {
                PaginationState::Exhausted
            },
            hits,
        })
    }

    fn classify_error(&self, response: &ProviderResponse) -> Option<ProviderError> {
        let keyless_retry_after = response.json["error"]["retry_after_seconds"].as_u64();
        match response.status {
            _ if keyless_retry_after.is_some() => {
                Some(ProviderError::RateLimited { retry_after_seconds: keyless_retry_after })
            }
            401 if self.api_key.is_some() => {
                Some(ProviderError::Misconfigured("set a valid PORTHOLE_TAVILY_KEY"))
            }
            432 | 433 => Some(ProviderError::QuotaExceeded),
            _ => None,
        }
    }
}
