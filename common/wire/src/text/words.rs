//! Helpers that split text into words.

/// Replaces each sequence of whitespace and control characters in `text` with one space, and trims the ends.
pub fn collapse_whitespace(text: &str) -> String {
    text.split(|c: char| c.is_whitespace() || c.is_control())
        .filter(|word| !word.is_empty())
        .collect::<Vec<_>>()
        .join(" ")
}

/// Returns the alphanumeric substrings of `text`.
pub fn split_into_words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty())
}

/// Returns whether the whitespace-separated `list` contains `word`.
pub fn list_contains(list: &str, word: &str) -> bool {
    list.split_whitespace().any(|entry| entry == word)
}
