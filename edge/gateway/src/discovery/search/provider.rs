//! The search provider interface. A provider only builds requests and parses responses, and does no I/O.

use bytes::Bytes;
use http::{HeaderValue, Request};
use serde_json::Value;
use url::Url;

use super::query::{SearchQuery, SearchSource};

pub(super) trait SearchProvider: Send + Sync {
    /// Builds the request for the zero-based result `page`.
    fn build_request(
        &self,
        query: &SearchQuery,
        source: SearchSource,
        page: usize,
    ) -> Result<ProviderRequest, ProviderError>;

    /// `response.json` is an object.
    fn parse_results(
        &self,
        query: &SearchQuery,
        source: SearchSource,
        response: &ProviderResponse,
    ) -> Result<ResultPage, ProviderError>;

    /// Returns a provider-specific error for `response`, or `None` to use `ProviderError::from_response`.
    fn classify_error(&self, _response: &ProviderResponse) -> Option<ProviderError> {
        None
    }
}

pub(super) struct ProviderRequest {
    pub(super) url: Url,
    pub(super) request: Request<Bytes>,
    /// The arguments that this request cannot express.
    pub(super) ignored_arguments: Vec<&'static str>,
}

impl ProviderRequest {
    pub(super) fn new(url: Url) -> Self {
        Self { url, request: Request::default(), ignored_arguments: Vec::new() }
            .with_header("accept", "application/json")
    }

    /// `value` must be printable ASCII.
    pub(super) fn with_header(mut self, name: &'static str, value: &str) -> Self {
        self.request
            .headers_mut()
            .extend(HeaderValue::from_str(value).map(|value| (http::HeaderName::from_static(name), value)));
        self
    }

    pub(super) fn with_parameter(mut self, name: &str, value: impl std::fmt::Display) -> Self {
        self.url.query_pairs_mut().append_pair(name, &value.to_string());
        self
    }

    pub(super) fn with_ignored_argument(mut self, argument: &'static str, is_ignored: bool) -> Self {
        self.ignored_arguments.extend(is_ignored.then_some(argument));
        self
    }
}

/// Returns `base` with `path` appended to its path.
pub(super) fn append_path(base: &Url, path: &str) -> Url {
    let mut url = base.clone();
    url.set_path(&format!("{}/{path}", base.path().trim_end_matches('/')));
    url
}

pub(super) struct ProviderResponse {
    pub(super) status: u16,
    /// Null unless the body is a JSON object.
    pub(super) json: Value,
    /// The retry delay from the response headers.
    pub(super) retry_after_seconds: Option<u64>,
}

pub(super) struct ResultPage {
    pub(super) hits: Vec<RawHit>,
    pub(super) pagination: PaginationState,
}

#[derive(PartialEq)]
pub(super) enum PaginationState {
    HasNextPage,
    Exhausted,
    /// More results may exist, but the provider does not return them.
    Truncated,
}

/// An unvalidated result from a provider. Any field may be empty.
#[derive(Default)]
pub(super) struct RawHit {
    pub(super) title: String,
    pub(super) url: String,
    pub(super) description: String,
    pub(super) date: String,
    pub(super) image_url: String,
    pub(super) size: String,
}

/// Returns the first non-empty string in `item` at one of the JSON `pointers`.
pub(super) fn extract_text(item: &Value, pointers: &[&str]) -> String {
    pointers
        .iter()
        .find_map(|pointer| item.pointer(pointer)?.as_str().filter(|text| !text.is_empty()))
        .unwrap_or_default()
        .to_owned()
}

pub(super) fn parse_hits(items: &Value, parse_hit: impl Fn(&Value) -> RawHit) -> Vec<RawHit> {
    items.as_array().into_iter().flatten().map(parse_hit).collect()
}

/// The reason that a provider returned no results. It never includes the provider's message, which may contain a key or
/// an advertisement.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum ProviderError {
    RateLimited {
        retry_after_seconds: Option<u64>,
    },
    QuotaExceeded,
    Rejected(u16),
    EnginesBlocked,
    /// Holds the action that the operator should take.
    Misconfigured(&'static str),
    InvalidQuery(&'static str),
    UnsupportedSource(SearchSource),
    Unavailable,
    TimedOut,
}

impl ProviderError {
    /// The default classification of a `response` without results.
    pub(super) fn from_response(response: &ProviderResponse) -> Self {
        match response.status {
            429 => Self::RateLimited { retry_after_seconds: response.retry_after_seconds },
            402 => Self::QuotaExceeded,
            400 | 422 if response.json.is_object() => {
                Self::InvalidQuery("Try simpler words or fewer filters.")
            }
            300..=399 | 404 | 405 => Self::Misconfigured("check its URL"),
            500.. => Self::Unavailable,
            // A non-JSON response is a challenge or block page, regardless of its status.
            status => Self::Rejected(status),
        }
    }
}

impl std::fmt::Display for ProviderError {
    /// The message is written to follow the provider's name.
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::RateLimited { retry_after_seconds: Some(seconds) } => {
                write!(f, "is rate-limited. Try again in {seconds} s.")
            }
            Self::RateLimited { retry_after_seconds: None } => write!(f, "is rate-limited. Try again later."),
            Self::QuotaExceeded => write!(f, "is rate-limited: its quota is used up until the plan renews."),
            Self::Rejected(status) => {
                write!(f, "refused or blocked the search (HTTP {status}). Trying again will not help.")
            }
            Self::EnginesBlocked => write!(f, "was blocked by the engines that it queries. Try again later."),
            Self::Misconfigured(advice) => write!(f, "is misconfigured. The operator must {advice}."),
            Self::InvalidQuery(advice) => write!(f, "did not accept this query. {advice}"),
            Self::UnsupportedSource(source) => write!(f, "has no {source} search."),
            Self::Unavailable => write!(f, "could not be reached, or failed. Try again later."),
            Self::TimedOut => write!(f, "did not answer in time. Try again."),
        }
    }
}
