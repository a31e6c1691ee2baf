//! A wrapper for untrusted text from the web.

use serde::{Deserialize, Serialize};

/// Text from the web. It has no `Display`, so it cannot slip into a reply outside the content markers.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[schemars(inline, description = "Text from the web, which is not to be trusted.")]
pub struct UntrustedText(String);

impl UntrustedText {
    /// Returns the raw text. The caller must print it only between the content markers.
    pub fn as_untrusted_str(&self) -> &str {
        &self.0
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Keeps the first `max_chars` characters of `text`.
    pub fn from_truncated(text: &str, max_chars: usize) -> Self {
        Self(text.chars().take(max_chars).collect())
    }

    /// Collapses the whitespace in `text` and keeps at most `max_chars` characters, for a title or a file name.
    pub fn from_single_line(text: &str, max_chars: usize) -> Self {
        let words = text.split_whitespace().flat_map(|word| std::iter::once(' ').chain(word.chars()));
        Self(words.skip(1).take(max_chars).collect())
    }
}

impl From<String> for UntrustedText {
    fn from(text: String) -> Self {
        Self(text)
    }
}
