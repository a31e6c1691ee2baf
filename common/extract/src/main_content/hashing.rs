//! Splits text into words and hashes them. The stored weights are keyed by these hashes, so a change needs retraining.

pub(super) fn extend_hash(hash: u32, value: u32) -> u32 {
    (hash.rotate_left(5) ^ value).wrapping_mul(0x9e37_79b1)
}

/// Ignores letter case and the values of digits.
pub(super) fn hash_word(word: &str) -> u32 {
    word.chars().fold(1, |hash, c| {
        let folded = match c {
            '0'..='9' => '0',
            _ if c.is_ascii() => c.to_ascii_lowercase(),
            _ => c.to_lowercase().next().unwrap_or(c),
        };
        extend_hash(hash, folded.into())
    })
}

/// Scripts without spaces between words, whose characters each count as a word.
fn is_unspaced(c: char) -> bool {
    matches!(c, '\u{0e00}'..='\u{0eff}' | '\u{3040}'..='\u{30ff}' | '\u{3400}'..='\u{9fff}')
}

pub(super) fn iter_words(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        text = text.trim_start_matches(|c: char| !c.is_alphanumeric());
        let first = text.chars().next()?;
        let length = if is_unspaced(first) {
            first.len_utf8()
        } else {
            text.find(|c: char| !c.is_alphanumeric() || is_unspaced(c)).unwrap_or(text.len())
        };
        let (word, rest) = text.split_at(length);
        text = rest;
        Some(word)
    })
}

/// Returns the words of identifiers in any of the usual cases, such as `post-meta`, `post_meta` and `postMeta`.
pub(super) fn iter_name_words(mut names: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        names = names.trim_start_matches(|c: char| !c.is_ascii_alphabetic());
        let is_boundary = |[last, next]: &[u8; 2]| {
            !next.is_ascii_alphabetic() || (last.is_ascii_lowercase() && next.is_ascii_uppercase())
        };
        let length =
            names.as_bytes().array_windows().position(is_boundary).map_or(names.len(), |index| index + 1);
        let (word, rest) = names.split_at(length);
        names = rest;
        (!word.is_empty()).then_some(word)
    })
}
