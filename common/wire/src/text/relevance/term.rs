//! Matches one word of a query with the words of a text.

use std::borrow::Cow;

use frostem::{Algorithm, Stemmer};
use memchr::memmem::Finder;

use super::{
    language::is_stop_word,
    normalize::{CharClass, is_word_boundary},
};

pub const WHOLE_WORD_SCORE: u8 = 10;
/// `price` for `pricing`, or `time-out` for `timeout`.
pub const STEM_MATCH_SCORE: u8 = 8;
/// `configuration` for `config`, or a word that differs only in its ending.
const PREFIX_SCORE: u8 = 6;
/// `dir` for `directory`.
const ABBREVIATION_SCORE: u8 = 4;
/// `rmtree` for `tree`.
const SUBSTRING_SCORE: u8 = 3;

/// Every match starts with this many characters of the word, which is also the length of the shortest abbreviation.
const NEEDLE_CHARS: usize = 3;
/// A shorter stem occurs by chance in too many other words.
const MIN_SUBSTRING_CHARS: usize = 4;
const STEM_CACHE_SIZE: usize = 32;

pub(super) struct Term {
    pub(super) word: String,
    pub(super) stem: String,
    /// The length of the prefix of `word` that all its inflections have: `cit` for `city`, `mak` for `make`.
    root_length: usize,
    is_substring_allowed: bool,
    /// Whether the query is in a language that has no stemmer here, so that any short ending counts as an inflection.
    is_any_ending_allowed: bool,
    /// The length of the longest stop word that `word` starts with: `for` does not abbreviate `format`.
    stop_prefix_length: usize,
    /// The adjacent words of the query, with which this one can form a compound such as `filename`.
    neighbours: [Option<String>; 2],
    finder: Finder<'static>,
    /// The hashes of recent words and whether they have `stem`. The stemmer allocates, and texts repeat their words.
    stem_cache: [(u64, bool); STEM_CACHE_SIZE],
}

fn stem_word(word: &str) -> Cow<'_, str> {
    let is_cyrillic = word.starts_with(|c| ('\u{400}'..='\u{4ff}').contains(&c));
    Stemmer::new(if is_cyrillic { Algorithm::Russian } else { Algorithm::English }).stem(word)
}

fn count_shared_bytes(first: &str, second: &str) -> usize {
    first.floor_char_boundary(first.bytes().zip(second.bytes()).take_while(|(a, b)| a == b).count())
}

impl Term {
    pub(super) fn new(word: &str, neighbours: [Option<&String>; 2], is_other_language: bool) -> Self {
        let is_alphabetic = word.starts_with(|c| CharClass::from(c) == CharClass::Letter);
        let stem = if is_alphabetic { stem_word(word).into_owned() } else { word.to_owned() };
        let root = stem.strip_suffix(['e', 'i']).filter(|root| root.len() > 1).unwrap_or(&stem);
        let root_length = count_shared_bytes(word, root).max(word.ceil_char_boundary(1));
        let needle_length = match word.char_indices().nth(NEEDLE_CHARS) {
            Some((offset, _)) if is_alphabetic => offset.min(root_length),
            _ => root_length,
        };
        Self {
            word: word.to_owned(),
            is_substring_allowed: is_alphabetic && stem.chars().count() >= MIN_SUBSTRING_CHARS,
            is_any_ending_allowed: is_alphabetic && is_other_language,
            stem,
            root_length,
            stop_prefix_length: (1..word.len())
                .rfind(|end| word.get(..*end).is_some_and(is_stop_word))
                .unwrap_or(0),
            neighbours: neighbours.map(|neighbour| neighbour.filter(|word| word.len() > 1).cloned()),
            finder: Finder::new(&word[..needle_length]).into_owned(),
            stem_cache: [(0, false); STEM_CACHE_SIZE],
        }
    }

    /// Calls `on_match` with the offset and the score of each match. `lowercase` is `text` in ASCII lowercase.
    pub(super) fn find_matches(&mut self, text: &str, lowercase: &str, mut on_match: impl FnMut(usize, u8)) {
        let mut start = 0;
        while let Some(distance) = self.finder.find(&lowercase.as_bytes()[start..]) {
            let offset = start + distance;
            let score = self.compute_match_score(text, lowercase, offset);
            if score > 0 {
                on_match(offset, score);
            }
            start = offset + self.finder.needle().len();
        }
    }

    fn compute_match_score(&mut self, text: &str, lowercase: &str, offset: usize) -> u8 {
        let (before, rest) = lowercase.split_at(offset);
        let shared_length = count_shared_bytes(&self.word, rest);
        let has_stem = self.is_substring_allowed && rest.starts_with(&self.stem);
        let [previous_word, next_word] = &self.neighbours;
        let can_compound = self.word.len() > 1 && !self.word.starts_with(|c: char| c.is_ascii_digit());
        let ends_compound = || {
            previous_word.as_ref().and_then(|word| before.strip_suffix(word)).is_some_and(|head| {
                can_compound && shared_length >= self.root_length && is_word_boundary(text, head.len())
            })
        };
        if !is_word_boundary(text, offset) && !ends_compound() {
            return if has_stem { SUBSTRING_SCORE } else { 0 };
        }
        let tail = &rest[shared_length..];
        let ending_length = tail
            .char_indices()
            .map(|(index, _)| index)
            .find(|index| is_word_boundary(text, offset + shared_length + index))
            .unwrap_or(tail.len());
        let starts_compound =
            || can_compound && next_word.as_ref().is_some_and(|word| tail.starts_with(word));
        if shared_length == self.word.len() && (ending_length == 0 || starts_compound()) {
            return WHOLE_WORD_SCORE;
        }
        let (text_word, query_ending) = (&rest[..shared_length + ending_length], &self.word[shared_length..]);
        let is_split_compound = ending_length == 0
            && shared_length < self.root_length
            && tail.strip_prefix([' ', '-', '_']).is_some_and(|second_part| {
                second_part.starts_with(&self.word[shared_length..self.root_length])
                    && (query_ending.len() > 1 || query_ending.starts_with(|c: char| c.is_ascii_digit()))
            });
        let (shared_chars, query_ending_chars) =
            (rest[..shared_length].chars().count(), query_ending.chars().count());
        let has_other_ending =
            self.is_any_ending_allowed && shared_chars >= 4 && query_ending_chars <= 3 && ending_length <= 5;
        if is_split_compound
            || (has_other_ending && query_ending_chars + ending_length <= 4)
            || (shared_length >= self.root_length && self.has_same_stem(text_word))
        {
            STEM_MATCH_SCORE
        } else if !self.is_substring_allowed {
            0
        } else if has_stem
            || (has_other_ending && shared_chars >= 5)
            || (shared_chars >= 5 && query_ending_chars <= 2 && ending_length <= 3)
        {
            PREFIX_SCORE
        } else if ending_length == 0
            && shared_chars >= NEEDLE_CHARS
            && query_ending_chars >= 3
            && shared_length > self.stop_prefix_length
        {
            ABBREVIATION_SCORE
        } else {
            0
        }
    }

    fn has_same_stem(&mut self, text_word: &str) -> bool {
        let ending = &text_word[self.root_length..];
        // The English stemmer leaves short words and acronyms such as `ids` and `cpus` as they are.
        if self.word.len() > 1 && text_word.strip_suffix('s') == Some(&self.word) {
            return true;
        }
        if ending.len() > 12 {
            return false;
        }
        let hash = xxhash_rust::xxh3::xxh3_64(ending.as_bytes());
        let entry = &mut self.stem_cache[usize::from(hash.to_le_bytes()[0]) % STEM_CACHE_SIZE];
        if entry.0 != hash {
            *entry = (hash, stem_word(text_word) == self.stem);
        }
        entry.1
    }
}
