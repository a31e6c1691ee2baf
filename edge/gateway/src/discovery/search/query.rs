//! The provider-independent search query.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use url::Url;

use super::locale::{Country, Language};

/// Ordered by importance, since a provider's query length limit may exclude the later ones.
const RESEARCH_DOMAINS: [&str; 10] = [
    "arxiv.org",
    "nih.gov",
    "nature.com",
    "ieee.org",
    "acm.org",
    "sciencedirect.com",
    "springer.com",
    "wiley.com",
    "plos.org",
    "biorxiv.org",
];

pub(crate) struct SearchQuery {
    /// A single line.
    pub(crate) text: String,
    /// Maximum number of results per source.
    pub(crate) limit: usize,
    pub(crate) time_range: Option<TimeRange>,
    pub(crate) categories: Vec<SearchCategory>,
    pub(crate) language: Language,
    pub(crate) country: Option<Country>,
    pub(crate) location: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum SearchSource {
    Web,
    News,
    Images,
}

#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum TimeRange {
    Day,
    Week,
    Month,
    Year,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum SearchCategory {
    Github,
    Research,
    Pdf,
}

porthole_wire::display_as_serialized!(SearchSource, TimeRange);

impl SearchQuery {
    pub(super) fn has_pdf_category(&self) -> bool {
        self.categories.contains(&SearchCategory::Pdf)
    }

    /// Returns the domains that `categories` map to.
    pub(super) fn list_category_domains(&self) -> Vec<&'static str> {
        let select_domains = |category, domains: &'static [&'static str]| {
            if self.categories.contains(&category) { domains } else { &[] }
        };
        [
            select_domains(SearchCategory::Github, &["github.com"]),
            select_domains(SearchCategory::Research, &RESEARCH_DOMAINS),
        ]
        .concat()
    }

    /// Returns `text` with as many of the categories' search operators as `is_within_limits` allows.
    pub(super) fn append_operators(&self, text: &str, is_within_limits: impl Fn(&str) -> bool) -> String {
        let pdf = self.has_pdf_category().then(|| "filetype:pdf".to_owned());
        let operators: Vec<_> = pdf
            .into_iter()
            .chain(self.list_category_domains().iter().map(|domain| format!("site:{domain}")))
            .collect();
        let mut longest_first =
            (1..=operators.len()).rev().map(|count| format!("{text} {}", operators[..count].join(" OR ")));
        longest_first.find(|candidate| is_within_limits(candidate)).unwrap_or_else(|| text.to_owned())
    }

    /// Returns whether `url` is in any of `categories`. Engines treat operators as hints, so this check is
    /// authoritative.
    pub(super) fn matches_categories(&self, url: &Url) -> bool {
        let host = format!(".{}", url.host_str().unwrap_or_default());
        self.categories.is_empty()
            || self.list_category_domains().iter().any(|domain| host.ends_with(&format!(".{domain}")))
            || (self.has_pdf_category()
                && url
                    .as_str()
                    .to_ascii_lowercase()
                    .split(['.', '/', '?', '=', '&', '#'])
                    .any(|word| word == "pdf"))
    }
}
