//! Verifies the model's claims and field values against quotes, which the gateway copies from the page.

use std::sync::LazyLock;

use chrono::{Datelike, NaiveDate};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use regex::Regex;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::context::arguments::ArgumentError;

const MAX_FIELDS: usize = 20;
static NUMBER_PATTERN: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"([-−]?)([0-9]+(?:[.,][0-9]+)*)").expect("the pattern is valid"));

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Quote {
    #[serde(rename = "quote")]
    pub(super) text: String,
    pub(super) url: String,
}

impl Quote {
    /// Returns `url` with a text fragment that scrolls to `text`.
    pub(super) fn build_text_fragment_url(&self) -> String {
        let encode = |words: &[&str]| utf8_percent_encode(&words.join(" "), NON_ALPHANUMERIC).to_string();
        let words: Vec<_> = self.text.split(' ').collect();
        let text = match words.len() {
            count @ 11.. if self.text.len() > 120 => {
                format!("{},{}", encode(&words[..5]), encode(&words[count - 5..]))
            }
            _ => encode(&words),
        };
        format!("{}{}:~:text={text}", self.url, if self.url.contains('#') { "" } else { "#" })
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum FieldType {
    String,
    Integer,
    Number,
    Boolean,
    Date,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct OutputField {
    pub(super) name: String,
    #[serde(rename = "type")]
    kind: FieldType,
    description: String,
}

/// Returns the possible values of each number in `text`. The comma in `1,299` may be a decimal or a thousands
/// separator, and a leading dash may or may not be a sign.
fn extract_numbers(text: &str) -> Vec<Vec<f64>> {
    static GROUPED_NUMBER_PATTERN: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^[0-9]+(,[0-9]{3})*(\.[0-9]+)?$").expect("the pattern is valid"));
    let parse_candidates = |captures: regex::Captures<'_>| {
        let swapped: String = captures[2]
            .chars()
            .map(|c| match c {
                '.' => ',',
                ',' => '.',
                digit => digit,
            })
            .collect();
        let magnitudes = [&captures[2], &swapped]
            .into_iter()
            .filter(|digits| GROUPED_NUMBER_PATTERN.is_match(digits))
            .filter_map(|digits| digits.replace(',', "").parse::<f64>().ok());
        let signs: &[f64] = if captures[1].is_empty() { &[1.0] } else { &[1.0, -1.0] };
        magnitudes.flat_map(|magnitude| signs.iter().map(move |sign| sign * magnitude)).collect()
    };
    NUMBER_PATTERN.captures_iter(text).map(parse_candidates).collect()
}

fn extract_words(text: &str) -> Vec<String> {
    porthole_wire::split_into_words(text).map(str::to_lowercase).collect()
}

/// Whether `quoted_text` supports `claim`. It must contain every number of `claim` and a third of its long words, and
/// together with `task` two thirds of them. A negated `claim` needs a negation in `quoted_text`; an affirmative one
/// needs its closest clause to be affirmative.
pub(super) fn quotes_support_claim(quoted_text: &str, claim: &str, task: &str) -> bool {
    let numbers = extract_numbers(quoted_text).concat();
    let has_number = |(number_match, candidates): (regex::Match<'_>, &Vec<f64>)| {
        candidates.iter().any(|number| numbers.contains(number))
            || candidates.is_empty() && quoted_text.contains(number_match.as_str())
    };
    let has_numbers = NUMBER_PATTERN.find_iter(claim).zip(&extract_numbers(claim)).all(has_number);
    let (quoted_text, task, words) = (quoted_text.to_lowercase(), task.to_lowercase(), extract_words(claim));
    let long_words: Vec<_> = words.iter().filter(|word| word.len() > 3).collect();
    let count_matches = |texts: &[&str]| {
        long_words.iter().filter(|word| texts.iter().any(|text| text.contains(&***word))).count()
    };
    let is_negated = |words: &[String]| {
        words.iter().any(|word| matches!(&**word, "no" | "not" | "never" | "none"))
            || words.array_windows().any(|[word, next]| word.ends_with('n') && *next == "t")
    };
    let (has_words, quoted_words) = (
        count_matches(&[&quoted_text]) * 3 >= long_words.len()
            && count_matches(&[&quoted_text, &task]) * 3 >= long_words.len() * 2,
        extract_words(&quoted_text),
    );
    let clauses = quoted_text
        .split(['.', ',', ';', '!', '?', '(', ')', '\n'])
        .flat_map(|clause| clause.split(" but "))
        .map(extract_words);
    let closest_clause = clauses
        .map(|clause| (words.iter().filter(|word| clause.contains(word)).count(), !is_negated(&clause)))
        .max();
    let has_same_polarity = if is_negated(&words) {
        is_negated(&quoted_words)
    } else {
        closest_clause.is_some_and(|(_, is_affirmative)| is_affirmative)
    };
    has_numbers && has_words && quoted_words.iter().any(|word| words.contains(word)) && has_same_polarity
}

impl OutputField {
    /// Parses `declarations`, which maps each field name to `{type, description}` or to a type name.
    pub(crate) fn parse_all(declarations: Map<String, Value>) -> Result<Vec<Self>, ArgumentError> {
        if declarations.len() > MAX_FIELDS {
            return Err(ArgumentError::new(format!("fields takes at most {MAX_FIELDS} names.")));
        }
        let parse_field = |(name, definition): (String, Value)| {
            let kind = definition
                .as_str()
                .or(definition["type"].as_str())
                .and_then(|kind| FieldType::deserialize(Value::from(kind.trim().to_lowercase())).ok());
            let description = definition["description"].as_str().unwrap_or_default().to_owned();
            let is_valid = (1..=64).contains(&name.len())
                && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
                && description.chars().count() <= 500;
            Some(Self { name, kind: kind.filter(|_| is_valid)?, description })
        };
        let error_message = "Each of fields needs a name of letters, digits and _, a type of string, integer, number, boolean or date, and at most 500 characters of description.";
        declarations
            .into_iter()
            .map(parse_field)
            .collect::<Option<_>>()
            .ok_or_else(|| ArgumentError::new(error_message))
    }

    /// Converts `raw_value` to the field's type. Returns `None` unless `quoted_text` supports the value.
    pub(super) fn verify_value(&self, quoted_text: &str, raw_value: &str) -> Option<Value> {
        let numbers = extract_numbers(quoted_text).concat();
        let number = || raw_value.parse::<f64>().ok().filter(|number| numbers.contains(number));
        match self.kind {
            _ if quoted_text.is_empty() => None,
            FieldType::String => quoted_text
                .to_lowercase()
                .contains(&porthole_wire::collapse_whitespace(raw_value).to_lowercase())
                .then(|| raw_value.into()),
            FieldType::Integer => number()?.to_string().parse::<i64>().ok().map(Value::from),
            FieldType::Number => number().map(Value::from),
            FieldType::Boolean => {
                let field_words = extract_words(&format!("{} {}", self.name, self.description));
                let mentions_field = extract_words(quoted_text)
                    .iter()
                    .any(|word| word.len() > 3 && field_words.contains(word));
                raw_value.to_lowercase().parse::<bool>().ok().filter(|_| mentions_field).map(Value::from)
            }
            FieldType::Date => {
                let (date, words) = (raw_value.parse::<NaiveDate>().ok()?, extract_words(quoted_text));
                let has_component = |component: i64| {
                    words
                        .iter()
                        .any(|word| word.trim_end_matches(char::is_alphabetic).parse() == Ok(component))
                };
                let month = date.format("%b").to_string().to_lowercase();
                let has_month =
                    has_component(date.month().into()) || words.iter().any(|word| word.starts_with(&month));
                (has_component(date.year().into()) && has_component(date.day().into()) && has_month)
                    .then(|| date.to_string().into())
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn negated_quote_does_not_support_claim() {
        assert!(!quotes_support_claim("The camera is not waterproof.", "The camera is waterproof", ""));
        assert!(
            quotes_support_claim("Blue T-shirt price $20", "The price is $20", "")
                && !quotes_support_claim("It isn't waterproof", "It is waterproof", "")
        );
        assert!(quotes_support_claim(
            "The camera is waterproof, but not shockproof.",
            "The camera is waterproof",
            ""
        ));
    }

    #[test]
    fn verify_value_requires_value_in_quote() {
        let quoted_text =
            "Pinhole Camera, $1,299.50 or 1.180,25 €, 12 left, since March 3rd, 2026, at -4 degrees";
        for (kind, raw_value, expected) in [
            (FieldType::String, "pinhole  camera", json!("pinhole  camera")),
            (FieldType::String, "Box camera", json!(null)),
            (FieldType::Number, "1299.5", json!(1299.5)),
            (FieldType::Number, "1180.25", json!(1180.25)),
            (FieldType::Number, "299", json!(null)),
            (FieldType::Integer, "12", json!(12)),
            (FieldType::Integer, "-4", json!(-4)),
            (FieldType::Integer, "-12", json!(null)),
            (FieldType::Integer, "1299.5", json!(null)),
            (FieldType::Date, "2026-03-03", json!("2026-03-03")),
            (FieldType::Date, "2026-05-03", json!(null)),
        ] {
            let field = OutputField { name: String::new(), kind, description: String::new() };
            assert_eq!(json!(field.verify_value(quoted_text, raw_value)), expected, "{kind:?} {raw_value}");
        }
    }

    #[test]
    fn claim_requires_its_numbers_and_words_in_quotes() {
        let is_supported =
            |claim| quotes_support_claim("Pinhole camera: $49.00", claim, "What does the camera cost?");
        assert!(is_supported("The pinhole camera costs $49."));
        assert!(
            ![
                "The pinhole camera costs $9.",
                "The camera was recalled after fires.",
                "It is.",
                "It is not a pinhole camera.",
                "Pinhole camera 4.9.0"
            ]
            .into_iter()
            .any(is_supported)
        );
    }

    #[test]
    fn text_fragment_uses_start_and_end_of_long_quote() {
        let build_url = |text: &str| {
            Quote { text: text.to_owned(), url: "https://a.example/".to_owned() }.build_text_fragment_url()
        };
        assert_eq!(build_url("A well-made, lens"), "https://a.example/#:~:text=A%20well%2Dmade%2C%20lens");
        assert!(
            build_url(&format!("a b c d e {}v w x y z", "middle ".repeat(20)))
                .ends_with("=a%20b%20c%20d%20e,v%20w%20x%20y%20z")
        );
    }
}
