//! The portion of a long text that one reply carries: a chunk, or the passages that match a query.

use serde::{Deserialize, Serialize};

use crate::{UntrustedText, limits};

/// The requested range of a text, in Unicode characters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TextRange {
    pub offset: usize,
    pub max_chars: usize,
}

/// The positions at which a chunk may end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SplitMode {
    Anywhere,
    /// Ends a chunk only after a newline, because a truncated link would be a different URL.
    AfterLine,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TextChunk {
    pub text: UntrustedText,
    pub start: usize,
    pub end: usize,
    #[serde(rename = "total")]
    pub total_chars: usize,
    /// The hash of the full text, which detects a page that changed between two chunks.
    pub fingerprint: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Outline {
    pub headings: Vec<Heading>,
    /// The number of headings, including those that are not in `headings`.
    #[serde(rename = "total")]
    pub total_count: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Heading {
    pub level: u8,
    pub title: UntrustedText,
    pub offset: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PassageMatches {
    /// In descending order of score, except that the passages of one section are consecutive.
    pub passages: Vec<Passage>,
    /// The number of passages that match any query word, in their text, by a synonym or in their label.
    #[serde(rename = "matching")]
    pub match_count: usize,
    #[serde(rename = "unmet_words")]
    pub unmatched_words: Vec<UntrustedText>,
    #[serde(rename = "total")]
    pub total_chars: usize,
    pub fingerprint: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Passage {
    pub offset: usize,
    /// The enclosing headings and terms, outermost first, then the first cell of a row that starts before `text`.
    /// `…` stands for the headings and terms of the previous passage.
    #[serde(rename = "trail")]
    pub heading_path: UntrustedText,
    /// The first row of the table, if the passage starts inside one.
    #[serde(rename = "columns")]
    pub table_header: UntrustedText,
    pub text: UntrustedText,
}

/// Selects at most `max_count` of `headings`: the outer levels, then an evenly spaced sample of the next level. The
/// result is ordered by level.
pub fn sample_headings<T>(headings: &[T], max_count: usize, get_level: impl Fn(&T) -> u8) -> Vec<&T> {
    let (mut by_level, mut sample) = (Vec::from_iter(headings), Vec::new());
    by_level.sort_by_key(|heading| get_level(heading));
    for level in by_level.chunk_by(|a, b| get_level(a) == get_level(b)) {
        let heading_count = level.len().min(max_count - sample.len());
        sample.extend((0..heading_count).map(|nth| level[nth * level.len() / heading_count]));
    }
    sample
}

pub fn compute_fingerprint(full_text: &str) -> u32 {
    (xxhash_rust::xxh3::xxh3_64(full_text.as_bytes()) >> 32) as u32
}

fn get_byte_offset(text: &str, char_offset: usize) -> usize {
    text.char_indices().nth(char_offset).map_or(text.len(), |(byte_offset, _)| byte_offset)
}

impl TextChunk {
    pub fn from_text(full_text: &str, range: TextRange, split_mode: SplitMode) -> Self {
        let rest = &full_text[get_byte_offset(full_text, range.offset)..];
        Self::from_rest(rest, range, split_mode, full_text.chars().count(), compute_fingerprint(full_text))
    }

    /// `rest` is the full text from `range.offset` on. `total_chars` and `fingerprint` describe the full text.
    pub fn from_rest(
        rest: &str,
        range: TextRange,
        split_mode: SplitMode,
        total_chars: usize,
        fingerprint: u32,
    ) -> Self {
        let mut text = &rest[..get_byte_offset(rest, range.max_chars.min(limits::MAX_CHUNK_CHARS))];
        if split_mode == SplitMode::AfterLine && text.len() < rest.len() {
            text = text.rfind('\n').map_or(text, |newline| &text[..=newline]);
        }
        let start = range.offset.min(total_chars);
        Self {
            text: text.to_owned().into(),
            start,
            end: start + text.chars().count(),
            total_chars,
            fingerprint,
        }
    }

    /// Returns whether `start`, `end` and `total_chars` are consistent with each other and with the length of `text`.
    pub fn is_consistent(&self) -> bool {
        self.end.checked_sub(self.start) == Some(self.text.as_untrusted_str().chars().count())
            && (self.end..usize::MAX).contains(&self.total_chars)
    }

    /// Returns a copy with at most `max_chars` characters.
    #[must_use]
    pub fn to_truncated(&self, max_chars: usize) -> Self {
        let text: String = self.text.as_untrusted_str().chars().take(max_chars).collect();
        Self { end: self.start + text.chars().count(), text: text.into(), ..*self }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn after_line_mode_splits_at_line_boundary() {
        let chunk = TextChunk::from_text(
            "one\ntwo\nthree",
            TextRange { offset: 0, max_chars: 10 },
            SplitMode::AfterLine,
        );
        assert_eq!((chunk.text.as_untrusted_str(), chunk.end, chunk.total_chars), ("one\ntwo\n", 8, 13));
    }

    proptest! {
        #[test]
        fn chunks_concatenate_without_gap_or_overlap(full_text in "[a\n😀é中]{0,60}", max_chars in 1..20_usize, lines: bool) {
            let split_mode = if lines { SplitMode::AfterLine } else { SplitMode::Anywhere };
            let (mut joined, mut offset) = (String::new(), 0);
            while offset < full_text.chars().count() {
                let chunk = TextChunk::from_text(&full_text, TextRange { offset, max_chars }, split_mode);
                prop_assert!(chunk.end > offset && chunk.end - offset <= max_chars);
                joined.push_str(chunk.text.as_untrusted_str());
                offset = chunk.end;
            }
            prop_assert_eq!(joined, full_text);
        }
    }
}
