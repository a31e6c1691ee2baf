//! Locates a token, an id or a cursor in a response.

use serde::{Deserialize, Serialize};

use crate::{
    SiteResponse,
    parse::{html, json},
};

const MAX_VALUE_BYTES: usize = 128 << 10;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ValueSource {
    #[serde(rename = "whole")]
    WholeBody,
    Header(String),
    Json(String),
    /// The values at the second JSON pointer in each item of the array at the first, joined with commas.
    #[serde(rename = "each")]
    JoinedItems(String, String),
    /// A form field's value, or a `meta` element's content.
    #[serde(rename = "field")]
    FormField(String),
    /// The text after this prefix, up to this delimiter.
    #[serde(rename = "between")]
    Delimited(String, char),
    /// The URL of the response, after redirects.
    #[serde(rename = "address")]
    FinalUrl,
    /// The URL of the link to the next page.
    NextLink,
    /// The query parameter with this name, in the URL that the inner source yields.
    #[serde(rename = "parameter")]
    QueryParameter(Box<ValueSource>, String),
}

impl ValueSource {
    pub(crate) fn extract_value(&self, response: &SiteResponse) -> Option<String> {
        let document = || json::parse(&response.body).ok();
        let value = match self {
            Self::WholeBody => response.body.trim().to_owned(),
            Self::FinalUrl => response.url.to_string(),
            Self::Header(name) => response.get_header(name)?.to_owned(),
            Self::Json(pointer) => json::scalar_to_string(document()?.pointer(pointer)?)?,
            Self::JoinedItems(list, field) => {
                let document = document()?;
                let values = document
                    .pointer(list)?
                    .as_array()?
                    .iter()
                    .map(|item| json::scalar_to_string(item.pointer(field)?));
                values.collect::<Option<Vec<_>>>()?.join(",")
            }
            Self::FormField(name) => html::parse(&response.body)
                .ok()?
                .extract_form_fields()
                .find(|(candidate, _)| candidate == name)?
                .1
                .to_owned(),
            Self::Delimited(prefix, end) => {
                response.body.split_once(prefix)?.1.split_once(*end)?.0.to_owned()
            }
            Self::NextLink => html::parse(&response.body).ok()?.find_next_link()?.to_owned(),
            Self::QueryParameter(url_source, name) => response
                .url
                .join(&url_source.extract_value(response)?)
                .ok()?
                .query_pairs()
                .find(|(candidate, _)| candidate == name)?
                .1
                .into_owned(),
        };
        (1..=MAX_VALUE_BYTES).contains(&value.len()).then_some(value)
    }

    /// Whether this source points into an array that exists in `response` but is empty.
    pub(crate) fn is_in_empty_list(&self, response: &SiteResponse) -> bool {
        let (Self::Json(pointer) | Self::JoinedItems(pointer, _)) = self else { return false };
        let Ok(document) = json::parse(&response.body) else { return false };
        let mut ancestor_pointers =
            pointer.match_indices('/').map(|(offset, _)| &pointer[..offset]).chain([&**pointer]);
        !json::reports_error(&document, pointer)
            && ancestor_pointers.any(|list| {
                document.pointer(list).and_then(|list| list.as_array()).is_some_and(Vec::is_empty)
            })
    }

    /// Returns every source that extracts `value` from `response`, the most robust first.
    pub(crate) fn find_sources(value: &str, response: &SiteResponse) -> Vec<Self> {
        let mut candidates = vec![Self::WholeBody];
        candidates.extend(
            response
                .headers
                .iter()
                .filter(|(_, candidate)| candidate == value)
                .map(|(name, _)| Self::Header(name.clone())),
        );
        if let Ok(document) = json::parse(&response.body) {
            for (pointer, child) in json::list_descendants(&document) {
                if json::scalar_to_string(child).is_some_and(|text| text == value) {
                    candidates.push(Self::Json(pointer));
                } else if let Some((first, (first_value, _))) = child.get(0).zip(value.split_once(',')) {
                    let fields =
                        json::list_scalars(first).into_iter().filter(|(_, text)| text == first_value);
                    candidates.extend(fields.map(|(field, _)| Self::JoinedItems(pointer.clone(), field)));
                }
            }
        } else if let Ok(page) = html::parse(&response.body) {
            candidates.extend(
                page.extract_form_fields()
                    .filter(|(_, candidate)| *candidate == value)
                    .map(|(name, _)| Self::FormField(name.to_owned())),
            );
            candidates.extend(
                response
                    .url
                    .query_pairs()
                    .filter(|(_, candidate)| candidate == value)
                    .map(|(name, _)| Self::QueryParameter(Self::FinalUrl.into(), name.into())),
            );
        }
        for (offset, _) in response.body.match_indices(value).take(3).filter(|_| value.len() >= 4) {
            let end = response.body[offset + value.len()..].chars().next();
            let get_prefix = |bytes| {
                response.body[response.body.floor_char_boundary(offset.saturating_sub(bytes))..offset]
                    .to_owned()
            };
            candidates.extend(
                end.into_iter()
                    .flat_map(|end| [12, 24, 48].map(|bytes| Self::Delimited(get_prefix(bytes), end))),
            );
        }
        candidates
            .into_iter()
            .take(30)
            .filter(|source| source.extract_value(response).is_some_and(|extracted| extracted == value))
            .collect()
    }
}
