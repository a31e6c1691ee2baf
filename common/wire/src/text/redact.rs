//! Redacts secrets in text, in any of the encodings that pages commonly use.

use std::borrow::Cow;

use base64::{Engine, prelude::BASE64_STANDARD_NO_PAD};
use regex::{NoExpand, Regex, RegexBuilder};
use serde_json::Value;

use crate::SiteSecret;

/// The accepted lengths of a secret, in characters. A shorter secret would match throughout a page, and the redactions
/// would reveal it.
pub const SECRET_LENGTH_RANGE: std::ops::RangeInclusive<usize> = 4..=500;

#[derive(Clone, Default)]
pub struct Redactor(Vec<(Regex, SiteSecret)>);

/// Returns a regex that matches `c` literally, percent-encoded once or twice, or escaped for JSON or HTML.
fn build_char_pattern(c: char) -> String {
    let percent =
        c.to_string().bytes().fold(String::new(), |pattern, byte| pattern + &format!("%(?:25)?{byte:02x}"));
    let json = c
        .encode_utf16(&mut [0; 2])
        .iter()
        .fold(String::new(), |pattern, unit| pattern + &format!(r"\\+u{unit:04x}"));
    let (literal, code) = (regex::escape(&c.to_string()), u32::from(c));
    let named_alternatives = match c {
        ' ' => r"|\s+|\+|%2b",
        '&' => "|&amp;",
        '<' => "|&lt;",
        '>' => "|&gt;",
        '"' => "|&quot;",
        '\'' => "|&apos;",
        _ => "",
    };
    let escapes = if c.is_ascii_punctuation() { r"\\*" } else { "" };
    format!("(?:{percent}|{json}|&#0*{code};|&#x0*{code:x};{named_alternatives}|{escapes}{literal})")
}

/// Returns one regex for each of the three byte alignments of `value` in base64. Each matches the characters that
/// depend only on `value`.
fn build_base64_patterns(value: &str) -> impl Iterator<Item = String> {
    (0..3_usize).filter_map(move |offset| {
        let encoded = BASE64_STANDARD_NO_PAD.encode([&[0; 2][..offset], value.as_bytes()].concat());
        let stable_chars = encoded.get((8 * offset).div_ceil(6)..8 * (offset + value.len()) / 6)?;
        let pattern = stable_chars.replace('+', "(?:[-+]|%2b)").replace('/', r"(?:[_/]|%2f|\\/)");
        Some(format!("[a-z0-9+/_-]?{pattern}[a-z0-9+/_-]?"))
    })
}

impl Redactor {
    /// Registers `secret` for redaction. Returns `false` if its length is outside `SECRET_LENGTH_RANGE` or its regex
    /// does not compile.
    #[must_use]
    pub fn add_secret(&mut self, secret: &SiteSecret) -> bool {
        if self.0.iter().any(|(_, existing)| existing == secret) {
            return true;
        }
        let alternatives: Vec<_> = [secret.value.chars().map(build_char_pattern).collect()]
            .into_iter()
            .chain(build_base64_patterns(&secret.value))
            .collect();
        let pattern = RegexBuilder::new(&alternatives.join("|")).case_insensitive(true).build().ok();
        let Some(pattern) = pattern.filter(|_| SECRET_LENGTH_RANGE.contains(&secret.value.chars().count()))
        else {
            return false;
        };
        self.0.push((pattern, secret.clone()));
        // Longest first, because one secret may be a substring of another.
        self.0.sort_by_key(|(_, secret)| std::cmp::Reverse(secret.value.len()));
        true
    }

    pub fn redact(&self, text: &str) -> String {
        self.replace_secrets(text, |secret| format!("[secret:{}]", secret.name))
    }

    /// Replaces each secret in `text` with its `placeholder`.
    pub fn replace_secrets(&self, text: &str, placeholder: impl Fn(&SiteSecret) -> String) -> String {
        self.0.iter().fold(text.to_owned(), |text, (pattern, secret)| {
            match pattern.replace_all(&text, NoExpand(&placeholder(secret))) {
                Cow::Owned(redacted) => redacted,
                Cow::Borrowed(_) => text,
            }
        })
    }

    /// Redacts every string in `value`.
    pub fn redact_json(&self, value: &mut Value) {
        self.redact_json_except(value, &[]);
    }

    /// Redacts every string in `value`, except in the fields named in `excluded_keys`.
    pub fn redact_json_except(&self, value: &mut Value, excluded_keys: &[&str]) {
        match value {
            _ if self.0.is_empty() => {}
            Value::String(text) => *text = self.redact(text),
            Value::Array(items) => {
                for item in items {
                    self.redact_json_except(item, excluded_keys);
                }
            }
            Value::Object(fields) => {
                let included_fields =
                    fields.iter_mut().filter(|(name, _)| !excluded_keys.contains(&name.as_str()));
                included_fields.for_each(|(_, field)| self.redact_json_except(field, excluded_keys));
            }
            _ => {}
        }
    }

    /// Returns the secrets that occur in `text`.
    pub fn find_secrets<'a>(&'a self, text: &'a str) -> impl Iterator<Item = &'a SiteSecret> {
        self.0.iter().filter(|(pattern, _)| pattern.is_match(text)).map(|(_, secret)| secret)
    }
}

#[cfg(test)]
mod tests {
    use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE};
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(48))]
        #[test]
        fn common_encodings_are_redacted(value in "[a-zA-Z0-9]{3}[a-z &?>~/\"\\\\é😀%+]{3,8}[a-z]", lead in "[0-9]{0,3}") {
            let mut redactor = Redactor::default();
            let secret = SiteSecret { name: "pw".into(), value: value.clone(), origin: String::new() };
            prop_assert!(redactor.add_secret(&secret));
            let form = |text: &str| url::form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>();
            let json = |text: &str| serde_json::json!(text).to_string();
            let basic = format!("{lead}:{value}!");
            for encoded in [
                value.clone(), form(&value), form(&form(&value)), form(&value).replace('+', "%20"), json(&value), json(&json(&value)),
                BASE64_STANDARD.encode(&basic), BASE64_URL_SAFE.encode(&basic), form(&BASE64_STANDARD.encode(&value)),
            ] {
                let redacted = redactor.redact(&encoded);
                prop_assert!(redacted.contains("[secret:pw]") && redacted.len() <= 27, "{} became {}", encoded, redacted);
            }
            prop_assert_eq!(redactor.redact("Other words"), "Other words");
        }
    }
}
