//! Removes the delimiters around a URL that was copied from prose or Markdown.

use std::{borrow::Cow, net::Ipv6Addr};

use crate::settings::trim_input;

const DELIMITER_PAIRS: [(char, char); 11] = [
    ('"', '"'),
    ('\'', '\''),
    ('`', '`'),
    ('“', '”'),
    ('‘', '’'),
    ('„', '“'),
    ('«', '»'),
    ('「', '」'),
    ('(', ')'),
    ('[', ']'),
    ('<', '>'),
];
const MAX_NESTING_DEPTH: usize = 8;

/// Returns `input` without enclosing quotes, brackets and Markdown link syntax. No URL starts with one of these, so
/// a URL that only ends in a delimiter is unchanged.
pub fn unwrap_pasted_url(input: &str) -> Cow<'_, str> {
    let (mut url, mut is_markdown) = (trim_input(input), false);
    for _ in 0..MAX_NESTING_DEPTH {
        let without_punctuation = url.trim_end_matches(['.', ',', ';', ':', '!', '?']);
        let destination = parse_link_destination(without_punctuation);
        is_markdown |= destination.is_some();
        let Some(inner) = destination.or_else(|| strip_delimiter_pair(without_punctuation)) else { break };
        url = trim_input(inner);
    }
    if is_markdown { url.replace(r"\(", "(").replace(r"\)", ")").into() } else { url.into() }
}

fn strip_delimiter_pair(input: &str) -> Option<&str> {
    let starts_with_ipv6_host = input
        .strip_prefix('[')
        .and_then(|rest| rest.split_once(']'))
        .is_some_and(|(host, _)| host.parse::<Ipv6Addr>().is_ok());
    DELIMITER_PAIRS
        .iter()
        .find_map(|&(open, close)| input.strip_circumfix(open, close))
        .filter(|_| !starts_with_ipv6_host)
}

/// Returns the destination of `[text](destination "title")`, or of the same as an image.
fn parse_link_destination(input: &str) -> Option<&str> {
    let link = input.trim_prefix('!').strip_circumfix('[', ')')?;
    let mut depth = 1;
    let (text_end, _) = link.match_indices(['[', ']']).find(|(_, bracket)| {
        depth += if *bracket == "[" { 1 } else { -1 };
        depth == 0
    })?;
    let destination = link[text_end..].strip_prefix("](")?.trim();
    let without_title = destination.strip_suffix('"').and_then(|rest| rest.split_once(" \""));
    Some(without_title.map_or(destination, |(url, _)| url))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn unwraps_prose_and_markdown() {
        for (input, expected) in [
            ("“https://a.example/b”.", "https://a.example/b"),
            ("(https://a.example/Rust_(language)),", "https://a.example/Rust_(language)"),
            (r#"[Rust [1] (book)](https://a.example/b "The title")"#, "https://a.example/b"),
            (r"[Rust](https://a.example/Rust_\(language\))", "https://a.example/Rust_(language)"),
            ("![chart](<a.example/b c.png>)", "a.example/b c.png"),
            ("[a.example]", "a.example"),
            ("[[::1]:3000]", "[::1]:3000"),
            ("[::1]", "[::1]"),
            ("[::1]/?ids[]", "[::1]/?ids[]"),
            ("https://a.example/Inc.", "https://a.example/Inc."),
            ("\"", "\""),
        ] {
            assert_eq!(unwrap_pasted_url(input), expected);
        }
    }

    proptest! {
        #[test]
        fn unwrapping_restores_any_url(
            url in r#"(https?://)?a\.example/[a-cé_.,?#'"`()\[\]<>]{0,12}"#,
            link_text in prop::option::of("[a-c ()é]{0,8}"),
            pairs in prop::collection::vec(prop::sample::select(&DELIMITER_PAIRS), 0..4),
        ) {
            // In square brackets, `](` would make the URL itself a Markdown link.
            prop_assume!(!url.contains("]("));
            let link = link_text.map_or(url.clone(), |text| format!("[{text}]({url})"));
            let pasted = pairs.iter().fold(link, |inner, (open, close)| format!("{open}{inner}{close}"));
            prop_assert_eq!(unwrap_pasted_url(&pasted), url);
        }
    }
}
