//! Removes the differences of spelling that a search ignores, and finds word boundaries.

use icu_normalizer::DecomposingNormalizerBorrowed;
use percent_encoding::percent_decode_str;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum CharClass {
    /// Latin, Greek or Cyrillic.
    Letter,
    Digit,
    /// Punctuation, or a script in which a word can be adjacent to other words or to particles.
    Other,
}

impl From<char> for CharClass {
    fn from(c: char) -> Self {
        match c {
            'a'..='z' | 'A'..='Z' => Self::Letter,
            '0'..='9' => Self::Digit,
            '\u{c0}'..='\u{52f}' if c.is_alphabetic() => Self::Letter,
            _ => Self::Other,
        }
    }
}

/// Returns whether a word starts or ends at `offset`. `v2`, `maxSize` and `HTTPServer` each have two words.
pub(super) fn is_word_boundary(text: &str, offset: usize) -> bool {
    let mut following = text[offset..].chars();
    let (Some(previous), Some(next)) = (text[..offset].chars().next_back(), following.next()) else {
        return true;
    };
    let class = CharClass::from(previous);
    class == CharClass::Other
        || class != CharClass::from(next)
        || (next.is_ascii_uppercase()
            && (previous.is_ascii_lowercase()
                || (previous.is_ascii_uppercase()
                    && following.take(2).filter(char::is_ascii_lowercase).count() == 2)))
}

fn is_thousands_separator(bytes: &[u8], index: usize) -> bool {
    let is_digit = |index: usize| bytes.get(index).is_some_and(u8::is_ascii_digit);
    is_digit(index.wrapping_sub(1))
        && (1..=4).map(|next| is_digit(index + next)).eq([true, true, true, false])
}

/// Returns `text` without accents, ligatures, percent escapes or thousands separators. Only ASCII letters keep their
/// case. The result is in `buffer` unless it equals `text`.
pub(super) fn normalize_text<'a>(text: &'a str, buffer: &'a mut String) -> &'a str {
    let bytes = text.as_bytes();
    if text.is_ascii()
        && memchr::memchr2_iter(b'%', b',', bytes)
            .all(|index| bytes[index] == b',' && !is_thousands_separator(bytes, index))
    {
        return text;
    }
    let decoded = percent_decode_str(text).decode_utf8_lossy();
    buffer.clear();
    // Unicode normalization is slow, and most text with other characters is still mostly ASCII.
    let mut rest = &*decoded;
    while !rest.is_empty() {
        let (ascii_run, tail) =
            rest.split_at(rest.bytes().position(|byte| !byte.is_ascii()).unwrap_or(rest.len()));
        // Spaces stay in the run, so that a text in another script is normalized in few calls.
        let run_end = tail.bytes().position(|byte| byte.is_ascii_alphanumeric()).unwrap_or(tail.len());
        buffer.push_str(ascii_run);
        for c in DecomposingNormalizerBorrowed::new_nfkd().normalize(&tail[..run_end]).to_lowercase().chars()
        {
            match c {
                'ß' => buffer.push_str("ss"),
                // `й` is a letter of its own, on which the Russian stemmer depends.
                '\u{306}' if buffer.ends_with('и') => {
                    buffer.replace_range(buffer.len() - 'и'.len_utf8().., "й");
                }
                '\u{300}'..='\u{36f}' | '\u{ad}' => {}
                _ => buffer.push(c),
            }
        }
        rest = &tail[run_end..];
    }
    let bytes = buffer.as_bytes();
    let commas: Vec<_> =
        memchr::memchr_iter(b',', bytes).filter(|index| is_thousands_separator(bytes, *index)).collect();
    if !commas.is_empty() {
        *buffer = buffer
            .char_indices()
            .filter(|(index, _)| commas.binary_search(index).is_err())
            .map(|(_, c)| c)
            .collect();
    }
    buffer
}
