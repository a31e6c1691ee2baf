//! Arguments that several tools take.

use porthole_wire::{FollowUp, SearchTerms, TextRange, collapse_whitespace, limits};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::context::arguments::{ArgumentError, format_truncated};

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct PagingArgs {
    /// A question or words. Returns only the passages that answer it best, from the whole content, each with its
    /// heading and offset. The cheapest way to look up a fact.
    #[schemars(length(max = limits::MAX_FIND_QUERY_CHARS))]
    find: Option<String>,
    /// The most characters of content to return. Without it: 50,000, or 2,500 with find.
    #[schemars(range(min = 1, max = limits::MAX_CHUNK_CHARS))]
    max_chars: Option<usize>,
    /// The character to start from. A reply that was cut names the offset of the next part.
    offset: Option<usize>,
    /// The fingerprint that a reply gave. With the same other arguments, offset and find then use that reply's content,
    /// for 5 minutes and without loading the page again.
    #[schemars(length(max = 64))]
    fingerprint: Option<String>,
}

/// The part of the content that a call requests.
#[derive(Clone)]
pub(super) struct ExcerptRequest {
    pub(super) window: TextRange,
    pub(super) find_query: Option<String>,
    pub(super) follow_up: Option<FollowUp>,
}

impl ExcerptRequest {
    pub(super) fn get_fingerprint(&self) -> Option<u32> {
        self.follow_up?.fingerprint
    }
}

/// Accepts hexadecimal digits in either case, with spaces, quotes, `0x` or the reply's label and punctuation. A JSON
/// number arrives without its leading zeros, and one of more than eight digits is taken as decimal.
pub(super) fn parse_fingerprint(input: &str) -> Result<u32, ArgumentError> {
    let text = input.rsplit([':', '=']).next().unwrap_or_default();
    let text = text.split_whitespace().collect::<String>().to_ascii_lowercase();
    let digits = text.trim_matches(|c: char| !c.is_alphanumeric()).trim_prefix("0x");
    u32::from_str_radix(digits, 16).or_else(|_| digits.parse()).map_err(|_| {
        ArgumentError::new(format!(
            "fingerprint must be the string of 8 hexadecimal digits that a reply gave, such as \"5d1c09e2\", not {}.",
            format_truncated(&input.into())
        ))
    })
}

pub(super) fn parse_find_query(input: &str) -> Result<String, ArgumentError> {
    let query = collapse_whitespace(input);
    if SearchTerms::new(&query).is_empty() {
        return Err(ArgumentError::new("find has no word in it. Pass letters or digits, or leave it out."));
    }
    Ok(query)
}

impl PagingArgs {
    pub(super) fn has_explicit_window(&self) -> bool {
        self.max_chars.is_some() || self.offset.is_some_and(|offset| offset > 0)
    }

    pub(super) fn has_max_chars(&self) -> bool {
        self.max_chars.is_some()
    }

    pub(super) fn has_offset(&self) -> bool {
        self.offset.is_some()
    }

    pub(super) fn to_excerpt_request(&self) -> Result<ExcerptRequest, ArgumentError> {
        let Self { find, max_chars, offset, fingerprint } = self;
        let offset = offset.unwrap_or(0);
        let fingerprint = fingerprint.as_deref().map(parse_fingerprint).transpose()?;
        let find = find.as_deref().map(parse_find_query).transpose()?;
        let default_max_chars =
            if find.is_some() { limits::DEFAULT_FIND_RESULT_CHARS } else { limits::DEFAULT_CHUNK_CHARS };
        Ok(ExcerptRequest {
            window: TextRange { offset, max_chars: max_chars.unwrap_or(default_max_chars) },
            find_query: find,
            follow_up: (offset > 0 || fingerprint.is_some())
                .then_some(FollowUp { fingerprint, requires_capture: false }),
        })
    }
}

pub(super) fn default_true() -> bool {
    true
}

/// Returns `N`, because serde accepts a default value only as a function.
pub(super) fn default_usize<const N: usize>() -> usize {
    N
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fingerprint_is_parsed_in_informal_spellings() {
        for input in [
            "0d1c09e2",
            "D1C09E2",
            "0x0d1c 09e2",
            "`0d1c09e2`",
            "fingerprint=0d1c09e2.",
            "0d1c09e2.]",
            "219941346",
        ] {
            assert_eq!(parse_fingerprint(input).ok(), Some(0x0d1c_09e2), "{input}");
        }
        assert_eq!(parse_fingerprint("12345678").ok(), Some(0x1234_5678));
        for input in ["latest", "1.2345e+82", "5d1c09e2f", "-"] {
            assert!(parse_fingerprint(input).is_err(), "{input}");
        }
    }
}
