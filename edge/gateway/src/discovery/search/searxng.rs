//! The JSON API of the operator's SearXNG instance.

use super::{
    provider::{
        PaginationState, ProviderError, ProviderRequest, ProviderResponse, RawHit, ResultPage,
        SearchProvider, append_path, extract_text, parse_hits,
    },
    query::{SearchQuery, SearchSource},
};
use crate::context::settings::search::Searxng;

/// Quotes words such as `!g` and `:de`, which SearXNG otherwise treats as commands. `!!g` redirects to another site.
fn escape_commands(text: &str) -> String {
    let escape_word = |escape_word: &str| {
        if escape_word.starts_with(['!', ':', '<', '?']) {
            format!("\"{escape_word}\"")
        } else {
            escape_word.to_owned()
        }
    };
    text.split(' ').map(escape_word).collect::<Vec<_>>().join(" ")
}

impl SearchProvider for Searxng {
    fn build_request(
        &self,
        query: &SearchQuery,
        source: SearchSource,
        page: usize,
    ) -> Result<ProviderRequest, ProviderError> {
        let language = &query.language;
        // A country can be given only as the language's region.
        let language_region = language
            .variant
            .as_ref()
            .filter(|variant| variant.len() == 2)
            .map(|region| region.to_uppercase());
        let region = query.country.as_ref().map(|country| country.0.clone()).or(language_region);
        let region = region.or(language.is_traditional_chinese().then(|| "TW".to_owned()));
        let mut request = ProviderRequest::new(append_path(&self.base_url, "search"))
            // Engine failure reasons are localized, and `parse_results` matches the English ones.
            .with_header("accept-language", "en")
            .with_parameter("q", query.append_operators(&escape_commands(&query.text), |_| true))
            .with_parameter("format", "json")
            .with_parameter(
                "categories",
                if source == SearchSource::Web { "general".to_owned() } else { source.to_string() },
            )
            .with_parameter(
                "language",
                region.map_or(language.code.clone(), |region| format!("{}-{region}", language.code)),
            )
            .with_parameter("pageno", page + 1)
            .with_ignored_argument("location", query.location.is_some());
        if let Some(time) = query.time_range {
            request = request.with_parameter("time_range", time);
        }
        Ok(request)
    }

    fn parse_results(
        &self,
        _: &SearchQuery,
        _: SearchSource,
        ProviderResponse { json, .. }: &ProviderResponse,
    ) -> Result<ResultPage, ProviderError> {
        if !json["results"].is_array() {
            return Err(ProviderError::Misconfigured("point PORTHOLE_SEARXNG_URL at a SearXNG"));
        }
        let hits = parse_hits(&json["results"], |item| RawHit {
            title: extract_text(item, &["/title"]),
            url: extract_text(item, &["/url"]),
            description: extract_text(item, &["/content"]),
            date: extract_text(item, &["/publishedDate", "/pubdate"]),
            image_url: extract_text(item, &["/img_src"]),
            size: extract_text(item, &["/resolution"]).replace(' ', "").replace('×', "x"),
        });
        // When every engine fails, the response is still a 200 with an empty list.
        let reasons = json["unresponsive_engines"].as_array().into_iter().flatten();
        let reasons: String = reasons.map(|failure| failure[1].to_string().to_lowercase()).collect();
        match reasons {
            _ if !hits.is_empty() || reasons.is_empty() => {
                Ok(ResultPage { hits, pagination: PaginationState::HasNextPage })
            }
            _ if reasons.contains("too many") => {
                Err(ProviderError::RateLimited { retry_after_seconds: None })
            }
            _ if reasons.contains("captcha") || reasons.contains("denied") || reasons.contains("blocked") => {
                Err(ProviderError::EnginesBlocked)
            }
            _ => Err(ProviderError::Unavailable),
        }
    }

    fn classify_error(&self, response: &ProviderResponse) -> Option<ProviderError> {
        match response.status {
            403 => Some(ProviderError::Misconfigured("add json to search.formats in its settings.yml")),
            300..=399 | 404 => Some(ProviderError::Misconfigured("check PORTHOLE_SEARXNG_URL")),
            _ => None,
        }
    }
}
