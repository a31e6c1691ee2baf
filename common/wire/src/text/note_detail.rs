//! Page-controlled values that notes print outside the content markers. They are too short to carry instructions.

use std::fmt;

use serde::{Deserialize, Serialize};
use url::{Position, Url};

const MAX_URL_CHARS: usize = 100;
const MAX_LABEL_CHARS: usize = 24;

/// A URL without its credentials, query and fragment. It is percent-encoded, and so contains no whitespace.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "String")]
pub struct NoteUrl(String);

impl From<&str> for NoteUrl {
    fn from(source: &str) -> Self {
        Self(match Url::parse(source) {
            Ok(url) if matches!(url.scheme(), "http" | "https" | "ws" | "wss") => {
                let full_url =
                    format!("{}://{}", url.scheme(), &url[Position::BeforeHost..Position::AfterPath]);
                match full_url.split_at_checked(MAX_URL_CHARS).filter(|_| full_url.len() > MAX_URL_CHARS) {
                    Some((prefix, _)) => format!("{}...", &prefix[..MAX_URL_CHARS - 3]),
                    None => full_url,
                }
            }
            _ => "a URL that is not http or https".to_owned(),
        })
    }
}

impl From<String> for NoteUrl {
    fn from(source: String) -> Self {
        source.as_str().into()
    }
}

impl fmt::Display for NoteUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// The first `MAX_LABEL_CHARS` letters, digits and spaces of a control's label.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "String")]
pub struct NoteLabel(String);

impl From<String> for NoteLabel {
    fn from(source: String) -> Self {
        let words = source.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
        let label: String = words.collect::<Vec<_>>().join(" ").chars().take(MAX_LABEL_CHARS).collect();
        Self(label.trim_end().to_owned())
    }
}

impl fmt::Display for NoteLabel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "\"{}\"", self.0)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn url_omits_credentials_query_and_fragment() {
        let url = NoteUrl::from("https://user:secret@example.com:8443/a b?token=1#part");
        assert_eq!(url.to_string(), "https://example.com:8443/a%20b");
    }

    proptest! {
        #[test]
        fn url_is_bounded_and_stable(path in "\\PC{0,150}") {
            let url = NoteUrl::from(format!("https://example.com/{path}"));
            prop_assert!(url.0.len() <= MAX_URL_CHARS && !url.0.contains(char::is_whitespace));
            prop_assert_eq!(NoteUrl::from(url.0.clone()), url);
        }

        #[test]
        fn label_is_bounded_and_has_no_punctuation(source in "(\\PC|\n|\"){0,80}") {
            let label = NoteLabel::from(source).0;
            prop_assert!(label.chars().count() <= MAX_LABEL_CHARS);
            prop_assert!(label.chars().all(|c| c == ' ' || c.is_alphanumeric()));
        }
    }
}
