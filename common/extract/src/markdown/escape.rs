//! Escapes page text that would parse as Markdown syntax. Each backslash costs a token, so nothing else is escaped.

use std::{borrow::Cow, sync::LazyLock};

use regex::Regex;

#[derive(Clone, Copy, Default)]
pub(super) struct EscapeContext {
    pub(super) starts_line: bool,
    pub(super) is_in_brackets: bool,
}

/// In each alternative, the capture group starts at the character to escape.
static BLOCK_START_PATTERN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\A(?:(#)#{0,5}(?:\s|\z)|(>)|([-+*])(?:\s|\z)|([-=_*|:])[-=_*|:\s]*\z|\d{1,9}([.)])(?:\s|\z)|(\[)[^\]]*\]:)")
        .expect("BLOCK_START_PATTERN is a valid regex")
});
static ENTITY_PATTERN: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\A#?\w{1,32};").expect("ENTITY_PATTERN is a valid regex"));

/// `text` must not contain a line break.
pub(super) fn escape_markdown(text: &str, context: EscapeContext) -> Cow<'_, str> {
    let block_start =
        context.starts_line.then(|| BLOCK_START_PATTERN.captures(text)?.iter().skip(1).flatten().next());
    let block_start = block_start.flatten().map(|group| group.start());
    let (mut escaped, mut copied_end) = (String::new(), 0);
    for (offset, byte) in text.bytes().enumerate().filter(|(_, byte)| byte.is_ascii_punctuation()) {
        let rest = &text[offset + 1..];
        let (before, after) = (text[..offset].chars().next_back(), rest.chars().next());
        let is_between = |class: fn(char) -> bool| before.is_some_and(class) && after.is_some_and(class);
        let is_special = match byte {
            b'`' => true,
            b'*' => !is_between(char::is_whitespace),
            b'_' => !is_between(char::is_whitespace) && !is_between(char::is_alphanumeric),
            b'~' => before == Some('~') || after == Some('~'),
            b'\\' => after.is_none_or(|next| next.is_ascii_punctuation()),
            b'<' => after.is_none_or(|next| !next.is_whitespace() && !next.is_ascii_digit() && next != '='),
            b'&' => ENTITY_PATTERN.is_match(rest),
            b'[' => context.is_in_brackets,
            b']' => context.is_in_brackets || after == Some('('),
            _ => false,
        };
        if is_special || block_start == Some(offset) {
            escaped.extend([&text[copied_end..offset], "\\"]);
            copied_end = offset;
        }
    }
    if escaped.is_empty() { Cow::Borrowed(text) } else { Cow::Owned(escaped + &text[copied_end..]) }
}

/// Returns at least `min_length` backticks, and more than the longest run of backticks in `code`.
pub(super) fn build_code_fence(code: &str, min_length: usize) -> String {
    "`".repeat(code.split(|c| c != '`').map(|run| run.len() + 1).max().unwrap_or(0).max(min_length))
}

pub(super) fn encode_link_destination(url: &str) -> String {
    url.replace('(', "%28").replace(')', "%29").replace(' ', "%20").replace('\\', "%5C")
}
