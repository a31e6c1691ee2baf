//! One line of the `links` format, which a node writes and `map` reads back.

use std::fmt;

const EMPTY_TEXT_PLACEHOLDER: &str = "(no text)";
/// A URL has no spaces, so the last occurrence in a line separates the text from the URL.
const TEXT_URL_SEPARATOR: &str = " — ";

pub struct LinkLine<'a> {
    pub text: &'a str,
    pub url: &'a str,
}

impl<'a> LinkLine<'a> {
    pub fn parse(line: &'a str) -> Option<Self> {
        let (text, url) = line.strip_prefix("- ")?.rsplit_once(TEXT_URL_SEPARATOR)?;
        Some(Self { text: if text == EMPTY_TEXT_PLACEHOLDER { "" } else { text }, url })
    }
}

impl fmt::Display for LinkLine<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "- {}{TEXT_URL_SEPARATOR}{}",
            if self.text.is_empty() { EMPTY_TEXT_PLACEHOLDER } else { self.text },
            self.url
        )
    }
}
