//! Extracts the records from one response, and validates them.

use std::collections::BTreeSet;

use porthole_wire::compute_fingerprint;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::static_page;
use crate::{
    InputValues, RecipeError, SiteResponse,
    format::shape::RecordShape,
    parse::{
        html,
        html::{Element, ListLocator},
        json, words,
    },
};

/// Maximum number of unknown words on a no-results page, such as those of a spelling suggestion.
const MAX_NEW_WORDS: usize = 8;
/// Maximum number of records extracted from one response.
const MAX_RECORDS: usize = 5_000;
const MAX_TEMPLATE_WORDS: usize = 600;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Extractor {
    #[serde(rename = "place")]
    pub(crate) location: RecordLocation,
    pub(crate) shape: RecordShape,
    /// The status fields that had the same value in every successful response.
    #[serde(rename = "steady")]
    pub(crate) status_fields: Vec<(String, Value)>,
    /// `None` for a tool without inputs.
    #[serde(rename = "miss")]
    pub(crate) no_results_signature: Option<NoResultsSignature>,
    /// The largest number of records observed in one response.
    #[serde(rename = "most")]
    pub(crate) max_record_count: usize,
    /// Whether a response was observed to report that more records exist.
    #[serde(rename = "tells_of_more")]
    pub(crate) reports_has_more: bool,
    /// Whether the browser was observed to load more than `max_record_count` records.
    #[serde(rename = "is_cut")]
    pub(crate) is_truncated: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum RecordLocation {
    /// The JSON pointer to an array of records, or to a single record.
    Json(String),
    /// Records that are the values of an object.
    KeyedJson(String),
    Html(ListLocator),
    /// JSON in a `script` element: its index among the page's JSON scripts, and a JSON pointer.
    JsonInHtml(usize, String),
    /// HTML in the JSON string at this pointer.
    HtmlInJson(String, ListLocator),
}

/// Describes the site's response to an input that matches nothing. Words are hashed, so no site text is stored.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct NoResultsSignature {
    pub(crate) status: u16,
    /// Whether the site returns fallback records for such an input.
    pub(crate) has_records: bool,
    #[serde(rename = "frame")]
    template_hashes: BTreeSet<u32>,
    /// Hashes of the words that occurred in no response with results.
    #[serde(rename = "markers")]
    marker_hashes: BTreeSet<u32>,
    /// Number of words that differed between two no-results responses.
    #[serde(rename = "noise")]
    variable_word_count: usize,
}

#[derive(Default)]
pub(crate) struct Extraction {
    /// `None` if the record location does not exist in the response.
    pub(crate) records: Option<Vec<Value>>,
    pub(crate) has_more: Option<bool>,
    pub(crate) status_fields: Vec<(String, Value)>,
    reports_error: bool,
    /// Whether the page has a sign-in form instead of records.
    is_login_page: bool,
    text: String,
}

impl RecordLocation {
    /// `preceding_count` is the number of records on earlier pages.
    pub(crate) fn extract(
        &self,
        response: &SiteResponse,
        preceding_count: usize,
    ) -> Result<Extraction, RecipeError> {
        let extract_from_json = |document: &Value, pointer: &str| {
            let records = match document.pointer(pointer) {
                Some(Value::Array(items)) => {
                    Some(items.iter().take(MAX_RECORDS).map(json::unwrap_record).collect::<Vec<_>>())
                }
                Some(Value::Object(keyed)) if matches!(self, Self::KeyedJson(_)) => {
                    Some(keyed.values().take(MAX_RECORDS).map(json::unwrap_record).collect())
                }
                Some(record @ Value::Object(_)) => Some(vec![record.clone()]),
                _ => None,
            };
            let record_count = records.as_ref().map_or(0, Vec::len);
            Extraction {
                has_more: (record_count == MAX_RECORDS).then_some(true).or(json::has_more(
                    document,
                    pointer,
                    preceding_count.saturating_add(record_count),
                )),
                status_fields: json::list_status_fields(document, pointer),
                reports_error: json::reports_error(document, pointer),
                is_login_page: false,
                text: if records.as_ref().is_some_and(|records| !records.is_empty()) {
                    String::new()
                } else {
                    document.to_string()
                },
                records,
            }
        };
        let extract_from_html = |page: &Element, list: &ListLocator| {
            let base = page.resolve_base_url(&response.url);
            let items = list.find_items(page);
            let records: Vec<_> = items.iter().take(MAX_RECORDS).map(|item| item.to_record(&base)).collect();
            let is_sign_in = crate::is_sign_in_url(&response.url) && page.has_password_field();
            Extraction {
                is_login_page: is_sign_in
                    || items.iter().flat_map(|item| &item.elements).any(|part| part.has_password_field()),
                records: Some(records).filter(|records| !records.is_empty()),
                has_more: (page.find_next_control().is_some() || items.len() > MAX_RECORDS).then_some(true),
                text: page.extract_text(),
                ..Extraction::default()
            }
        };
        Ok(match self {
            Self::Json(pointer) | Self::KeyedJson(pointer) => {
                extract_from_json(&json::parse(&response.body)?, pointer)
            }
            Self::Html(list) => extract_from_html(&html::parse(&response.body)?, list),
            Self::JsonInHtml(script, pointer) => extract_from_json(
                &json::parse(
                    &html::parse(&response.body)?
                        .extract_json_scripts()
                        .nth(*script)
                        .ok_or(RecipeError::SchemaChanged)?,
                )?,
                pointer,
            ),
            Self::HtmlInJson(pointer, list) => {
                let document = json::parse(&response.body)?;
                let markup =
                    document.pointer(pointer).and_then(Value::as_str).ok_or(RecipeError::SchemaChanged)?;
                let (outer, inner) =
                    (extract_from_json(&document, pointer), extract_from_html(&html::parse(markup)?, list));
                Extraction {
                    records: inner.records,
                    has_more: outer.has_more.or(inner.has_more),
                    text: inner.text,
                    ..outer
                }
            }
        })
    }

    fn is_markup(&self) -> bool {
        matches!(self, Self::Html(_) | Self::HtmlInJson(..))
    }
}

/// Skips words with digits, which vary between responses, except for the `0` of "0 results".
fn hash_words(text: &str) -> BTreeSet<u32> {
    words::to_word_set(text)
        .iter()
        .filter(|word| *word == "0" || !word.contains(char::is_numeric))
        .map(|word| compute_fingerprint(word))
        .collect()
}

fn hash_input_words(values: &InputValues) -> BTreeSet<u32> {
    values.values().flat_map(|value| hash_words(value)).collect()
}

impl NoResultsSignature {
    pub(crate) fn learn(
        location: &RecordLocation,
        probe_responses: &[(&SiteResponse, &InputValues)],
        hit_responses: &[&SiteResponse],
    ) -> Option<Self> {
        let extract = |response: &SiteResponse| location.extract(response, 0).unwrap_or_default();
        let word_hashes: Vec<_> = probe_responses
            .iter()
            .map(|(response, values)| &hash_words(&extract(response).text) - &hash_input_words(values))
            .collect();
        let (first, last) = (word_hashes.first()?, word_hashes.last()?);
        let template_hashes: BTreeSet<_> = (first & last).into_iter().take(MAX_TEMPLATE_WORDS).collect();
        Some(Self {
            status: probe_responses[0].0.status,
            has_records: probe_responses[0].0.status < 300
                && extract(probe_responses[0].0).records.is_some_and(|records| !records.is_empty()),
            marker_hashes: hit_responses.iter().fold(template_hashes.clone(), |marker_hashes, hit| {
                &marker_hashes - &hash_words(&extract(hit).text)
            }),
            variable_word_count: (first ^ last).len(),
            template_hashes,
        })
    }

    /// Whether `extraction` is the site's no-results response for `values`.
    fn matches_extraction(&self, extraction: &Extraction, values: &InputValues) -> bool {
        let (word_hashes, inputs) = (hash_words(&extraction.text), hash_input_words(values));
        // `template_hashes` holds only the lowest `MAX_TEMPLATE_WORDS` hashes, which are an unbiased sample.
        let is_sampled = |hash: u32| {
            self.template_hashes.len() < MAX_TEMPLATE_WORDS
                || self.template_hashes.last().is_some_and(|last| hash <= *last)
        };
        let is_new = |hash: u32| !self.template_hashes.contains(&hash) && !inputs.contains(&hash);
        let new_word_count = word_hashes.iter().filter(|hash| is_new(**hash) && is_sampled(**hash)).count();
        let (has_markers, missing_word_count) =
            (!self.marker_hashes.is_empty(), self.template_hashes.difference(&word_hashes).count());
        if !self.marker_hashes.is_subset(&word_hashes)
            || words::to_word_set(&extraction.text).iter().any(|word| {
                static_page::is_error_word(word)
                    && is_new(compute_fingerprint(word))
                    && is_sampled(compute_fingerprint(word))
            })
        {
            return false;
        }
        match &extraction.records {
            Some(records) if !records.is_empty() => {
                self.has_records
                    && has_markers
                    && (new_word_count + missing_word_count == 0
                        || !values.values().any(|value| words::all_records_contain(records, value))
                            && self.variable_word_count > 0
                            && self.marker_hashes.len() >= 2)
            }
            _ => {
                new_word_count <= 2 * self.variable_word_count + if has_markers { MAX_NEW_WORDS } else { 0 }
                    && missing_word_count <= self.template_hashes.len() / 5
            }
        }
    }
}

impl Extractor {
    /// Returns `None` if the response does not report it and may be a full page.
    pub(crate) fn has_more(&self, extraction: &Extraction) -> Option<bool> {
        let record_count = extraction.records.as_ref().map_or(0, Vec::len);
        match extraction.has_more {
            None if self.reports_has_more || record_count < self.max_record_count || record_count <= 1 => {
                Some(false)
            }
            None => self.is_truncated.then_some(true),
            reported => reported,
        }
    }

    /// On success, `records` is always `Some`. `preceding_count` is the number of records on earlier pages, for a
    /// numbered page after the first.
    pub(crate) fn extract_and_validate(
        &self,
        response: &SiteResponse,
        values: &InputValues,
        preceding_count: Option<usize>,
    ) -> Result<Extraction, RecipeError> {
        let build_empty_extraction =
            || Extraction { records: Some(Vec::new()), has_more: Some(false), ..Extraction::default() };
        let is_not_found = matches!(response.status, 404 | 410);
        if is_not_found
            && (preceding_count.is_some()
                || self
                    .no_results_signature
                    .as_ref()
                    .is_some_and(|signature| signature.status == response.status))
        {
            return Ok(build_empty_extraction());
        }
        response
            .check_head()
            .map_err(|error| static_page::detect_login_or_challenge(response).unwrap_or(error))?;
        let extraction = self
            .location
            .extract(response, preceding_count.unwrap_or(0))
            .map_err(|error| static_page::detect_login_or_challenge(response).unwrap_or(error))?;
        let is_no_results = |signature: &NoResultsSignature| {
            signature.status == response.status && signature.matches_extraction(&extraction, values)
        };
        let has_expected_status =
            self.status_fields.iter().all(|field| extraction.status_fields.contains(field));
        match &extraction.records {
            _ if extraction.is_login_page => Err(RecipeError::SignInRequired),
            _ if extraction.reports_error => Err(RecipeError::SiteError),
            // With cursor paging, a page whose records were all filtered out may be followed by more pages.
            Some(records) if records.is_empty() && has_expected_status => Ok(Extraction {
                has_more: Some(preceding_count.is_none() && extraction.has_more == Some(true)),
                ..build_empty_extraction()
            }),
            None if preceding_count.is_some()
                && has_expected_status
                && extraction.text.is_empty()
                && matches!(self.location, RecordLocation::HtmlInJson(..)) =>
            {
                Ok(build_empty_extraction())
            }
            records
                if (records.is_none() || self.location.is_markup())
                    && self.no_results_signature.as_ref().is_some_and(is_no_results) =>
            {
                Ok(build_empty_extraction())
            }
            _ if !has_expected_status => Err(RecipeError::SiteError),
            Some(records) if self.shape.accepts_values(&records.iter().collect::<Vec<_>>()) => Ok(extraction),
            _ => Err(static_page::classify_unexpected_response(response)),
        }
    }
}
