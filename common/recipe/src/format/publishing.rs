//! Checks that a tool contains no private data before it is published.

use std::sync::LazyLock;

use regex::Regex;
use url::Url;

use super::{site::is_same_site, template::Template};
use crate::{Tool, compile_regex};

static EMAIL: LazyLock<Regex> = LazyLock::new(|| compile_regex(r"[\w.+-]+(@|%40)[\w-]+\.[a-zA-Z]{2}"));
static CREDENTIAL: LazyLock<Regex> = LazyLock::new(|| {
    compile_regex(
        r"(?i)token|secret|passw|auth([^o]|oriz|$)|csrf|xsrf|sess|signature|nonce|jwt|key([^w]|$)|\b(sid|sig)\b|user_?id",
    )
});

/// Matches a name with a value of at least 6 characters, in JSON or a query string that is nested in a value.
static INNER_FIELD: LazyLock<Regex> = LazyLock::new(|| compile_regex(r#"([\w-]+)("\s*:\s*"|=)[^"&\s]{6}"#));

/// Whether `value` looks like a server-generated token.
pub(crate) fn looks_like_token(value: &str) -> bool {
    value.split(|c: char| !c.is_ascii_alphanumeric() && !"-_+=".contains(c)).any(|substring| {
        let is_slug = substring
            .split(['-', '_'])
            .filter(|part| part.len() > 2 && part.bytes().all(|byte| byte.is_ascii_lowercase()))
            .count()
            >= 2;
        let is_mixed = |text: &str| {
            text.len() >= 16
                && text.contains(|c: char| c.is_ascii_digit())
                && text.contains(char::is_alphabetic)
        };
        is_mixed(substring) && !is_slug || substring.split(['-', '_']).any(is_mixed)
    })
}

pub(crate) fn is_credential(slot_name: &str, value: &str) -> bool {
    // The hash of a stored GraphQL query is the same for everyone.
    let is_query_hash = slot_name.contains("sha256Hash")
        || value.contains("persistedQuery")
        || slot_name.ends_with("queryId");
    let has_nested_credential = INNER_FIELD.captures_iter(value).any(|field| CREDENTIAL.is_match(&field[1]));
    CREDENTIAL.is_match(slot_name) && value.len() >= 6
        || has_nested_credential
        || looks_like_token(value) && !is_query_hash
}

fn contains_credential(url: &Url) -> bool {
    looks_like_token(url.path())
        || url.fragment().is_some_and(looks_like_token)
        || url.query_pairs().any(|(name, value)| is_credential(&name, &value))
}

impl Tool {
    /// Whether a request contains a literal credential, rather than one that is fetched at run time.
    pub(crate) fn sends_fixed_credential(&self) -> bool {
        self.list_requests().cloned().any(|mut request| {
            request.list_slots_mut().into_iter().any(|(slot_name, template)| {
                Template::list_literals(template).any(|text| is_credential(&slot_name, text))
            })
        })
    }

    /// Whether a token occurs in the page text that the tool stores to locate a control or a value.
    fn has_token_in_page_text(&self) -> bool {
        static QUOTED: LazyLock<Regex> = LazyLock::new(|| {
            compile_regex(r#""(selector|label|target|title|between)":\[?"((?:[^"\\]|\\.)*)""#)
        });
        QUOTED.captures_iter(&serde_json::json!(self).to_string()).any(|field| looks_like_token(&field[2]))
    }

    /// Returns the reason that the tool must stay private, or `None` if it may be published.
    pub fn find_private_reason(&self) -> Option<&'static str> {
        let start_url =
            self.get_recipe().and_then(|recipe| recipe.procedure.build_start_url(&self.example).ok());
        if self.is_learned_signed_in() {
            Some("it was learned behind a sign-in")
        } else if self.is_personal || EMAIL.is_match(&serde_json::json!(self).to_string()) {
            Some("it contains text that a person typed, or an email address")
        } else if self.example.values().any(|value| value.len() > 100 || value.contains(char::is_whitespace))
        {
            Some("its example is not a single word from the site")
        } else if contains_credential(self.get_start_url())
            || start_url.as_ref().is_some_and(contains_credential)
            || self.sends_fixed_credential()
            || self.has_token_in_page_text()
        {
            Some("it contains a value that looks like a token")
        } else if self.list_requests().any(|request| !is_same_site(&request.origin, self.get_start_url())) {
            Some("it sends requests to another site")
        } else {
            None
        }
    }
}

#[cfg(test)]
mod tests {
    use super::is_credential;

    #[test]
    fn is_credential_distinguishes_tokens_from_ordinary_values() {
        for (slot_name, value) in [
            ("header x-api-key", "letmein"),
            ("query v", "9f86d081884c7d659a2f"),
            ("header authorization", "Bearer abc"),
            ("path 0", "my-private-notes-9f86d081884c7d659a2f"),
            ("query variables", r#"{"token":"hunter2abc"}"#),
        ] {
            assert!(is_credential(slot_name, value), "{slot_name}");
        }
        for (slot_name, value) in [
            ("query author", "melville"),
            ("query keywords", "cameras"),
            ("path 1", "best-cameras-of-2026-reviewed"),
        ] {
            assert!(!is_credential(slot_name, value), "{slot_name}");
        }
    }
}
