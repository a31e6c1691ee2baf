//! The Brave Search API.

use super::{
    locale::{Country, Language},
    provider::{
        PaginationState, ProviderError, ProviderRequest, ProviderResponse, RawHit, ResultPage,
        SearchProvider, append_path, extract_text, parse_hits,
    },
    query::{SearchQuery, SearchSource, TimeRange},
};
use crate::{context::settings::search::Brave, discovery::html_text::strip_snippet_markup};

// Any other value fails the whole request.
const SUPPORTED_COUNTRIES: &str = "AR AU AT BE BR CA CL DK FI FR DE HK IN ID IT JP KR MY MX NL NZ NO CN PL PT PH RU SA ZA ES SE CH TW TR GB US";
const SUPPORTED_LANGUAGES: &str = "ar eu bn bg ca zh-hans zh-hant hr cs da nl en en-gb et fi fr gl de gu he hi hu is it jp kn ko lv lt \
    ms ml mr nb pl pt-br pt-pt pa ro ru sr sk sl es sv ta te th tr uk vi";

fn to_search_language(language: &Language) -> Option<&'static str> {
    let code = match (&*language.code, language.variant.as_deref()) {
        _ if language.is_traditional_chinese() => "zh-hant",
        ("zh", _) => "zh-hans",
        ("ja", _) => "jp",
        ("no" | "nn", _) => "nb",
        ("pt", Some("pt")) => "pt-pt",
        ("pt", _) => "pt-br",
        ("en", Some("gb")) => "en-gb",
        (code, _) => code,
    };
    SUPPORTED_LANGUAGES.split(' ').find(|supported| *supported == code)
}

fn is_within_query_limits(query: &str) -> bool {
    query.chars().count() <= 400 && query.split(' ').count() <= 50
}

impl SearchProvider for Brave {
    fn build_request(
        &self,
        query: &SearchQuery,
        source: SearchSource,
        page: usize,
    ) -> Result<ProviderRequest, ProviderError> {
        if !is_within_query_limits(&query.text) {
            return Err(ProviderError::InvalidQuery("Pass at most 400 characters and 50 words."));
        }
        let max_page_size = match source {
            SearchSource::Web => 20,
            SearchSource::News => 50,
            SearchSource::Images => 200,
        };
        let country = query
            .country
            .as_ref()
            .and_then(|country| SUPPORTED_COUNTRIES.split(' ').find(|supported| *supported == country.0));
        let language = to_search_language(&query.language);
        // The API takes a location only through headers, and only for web search.
        let location =
            query.location.as_deref().filter(|location| source == SearchSource::Web && location.is_ascii());
        let mut request = ProviderRequest::new(append_path(&self.base_url, &format!("{source}/search")))
            .with_header("x-subscription-token", self.api_key.expose())
            .with_parameter("q", query.append_operators(&query.text, is_within_query_limits))
            // Each request is billed, so `count` exceeds `limit` to compensate for filtered results. `offset` counts
            // pages.
            .with_parameter(
                "count",
                if query.categories.is_empty() {
                    (query.limit * 2).min(max_page_size)
                } else {
                    max_page_size
                },
            )
            // With spellcheck, the results could be for a different query than the one that the reply shows.
            .with_parameter("spellcheck", false)
            .with_parameter("country", country.unwrap_or("ALL"))
            .with_parameter("search_lang", language.unwrap_or("en"))
            .with_ignored_argument("country", query.country.is_some() && country.is_none())
            .with_ignored_argument("lang", language.is_none())
            .with_ignored_argument("location", query.location.is_some() && location.is_none())
            .with_ignored_argument("tbs", query.time_range.is_some() && source == SearchSource::Images);
        if source == SearchSource::Images {
            return Ok(request);
        }
        if let Some(time) = query.time_range {
            let freshness = match time {
                TimeRange::Day => "pd",
                TimeRange::Week => "pw",
                TimeRange::Month => "pm",
                TimeRange::Year => "py",
            };
            request = request.with_parameter("freshness", freshness);
        }
        if let Some(location) = location {
            let mut parts: Vec<_> = location.split(',').map(str::trim).collect();
            // Two letters after a city are more often a state than a country.
            let location_country = parts
                .last()
                .filter(|last| last.len() > 2 || parts.len() != 2)
                .and_then(|last| last.parse::<Country>().ok())
                .filter(|country| country.get_name().is_some() || SUPPORTED_COUNTRIES.contains(&country.0));
            parts.truncate(parts.len() - usize::from(location_country.is_some()));
            let state_header = if parts.get(1).is_some_and(|state_header| state_header.len() <= 3) {
                "x-loc-state"
            } else {
                "x-loc-state-name"
            };
            let country_header = location_country
                .as_ref()
                .or(query.country.as_ref())
                .map(|country| ("x-loc-country", &*country.0));
            for (header, value) in ["x-loc-city", state_header].into_iter().zip(parts).chain(country_header) {
                request = request.with_header(header, value);
            }
        }
        if source == SearchSource::Web {
            request = request
                .with_parameter("text_decorations", false)
                .with_parameter("result_filter", "web,query");
        }
        Ok(request.with_parameter("offset", page))
    }

    fn parse_results(
        &self,
        query: &SearchQuery,
        source: SearchSource,
        ProviderResponse { json, .. }: &ProviderResponse,
    ) -> Result<ResultPage, ProviderError> {
        if json.get("query").or(json.get("type")).is_none() {
            return Err(ProviderError::Unavailable);
        }
        let items = if source == SearchSource::Web { &json["web"]["results"] } else { &json["results"] };
        let hits = parse_hits(items, |item| RawHit {
            title: strip_snippet_markup(&extract_text(item, &["/title"])),
            url: extract_text(item, &["/url"]),
            description: strip_snippet_markup(&extract_text(item, &["/description"])),
            date: extract_text(item, &["/page_age", "/age"]),
            image_url: extract_text(item, &["/properties/url", "/thumbnail/src"]),
            size: (item["properties"]["width"].as_u64().zip(item["properties"]["height"].as_u64()))
                .map_or(String::new(), |(width, height)| format!("{width}x{height}")),
        });
        let is_full = hits.len() >= query.limit.min(20);
        let has_more = source != SearchSource::Images
            && json["query"]["more_results_available"].as_bool().unwrap_or(is_full);
        Ok(ResultPage {
            hits,
            pagination: if has_more { PaginationState::HasNextPage } else { PaginationState::Exhausted },
        })
    }

    fn classify_error(&self, response: &ProviderResponse) -> Option<ProviderError> {
        match &*extract_text(&response.json, &["/error/code", "/errors/0/code"]) {
            "SUBSCRIPTION_TOKEN_INVALID" => {
                Some(ProviderError::Misconfigured("set a valid PORTHOLE_BRAVE_KEY"))
            }
            "OPTION_NOT_IN_PLAN" => Some(ProviderError::Misconfigured(
                "set PORTHOLE_BRAVE_KEY to a key whose plan has this search",
            )),
            "RATE_LIMITED" => Some(ProviderError::RateLimited {
                retry_after_seconds: response.retry_after_seconds.or(Some(1)),
            }),
            "QUOTA_LIMITED" => Some(ProviderError::QuotaExceeded),
            _ => None,
        }
    }
}
