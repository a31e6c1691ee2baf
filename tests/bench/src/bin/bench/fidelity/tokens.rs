//! Splits text into comparable tokens, and finds a line's tokens in Porthole's text.

use std::{collections::HashMap, ops::Range};

use icu_normalizer::ComposingNormalizerBorrowed;

/// Each is a token. Other symbols and punctuation are ignored.
const SIGNIFICANT_SYMBOLS: &str = "$€£¥%±×÷≤≥≠∞√✓✔✗✘";

#[derive(Clone, Copy, PartialEq, Eq)]
enum CharClass {
    Letter,
    Digit,
    /// A symbol, or a character of a script that is written without spaces.
    Single,
    Separator,
}

fn classify_char(c: char) -> CharClass {
    match c {
        '0'..='9' => CharClass::Digit,
        '\u{3040}'..='\u{9fff}' if c.is_alphabetic() => CharClass::Single,
        _ if c.is_alphabetic() => CharClass::Letter,
        _ if SIGNIFICANT_SYMBOLS.contains(c) => CharClass::Single,
        _ => CharClass::Separator,
    }
}

/// Applies NFKC and lower case. Superscript digits and vulgar fractions stay apart from the digits before them.
pub(super) fn normalize_text(text: &str) -> String {
    let mut spaced_text = String::new();
    let mut previous_char = ' ';
    for c in text.chars().filter(|c| !matches!(c, '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{2060}')) {
        if previous_char.is_ascii_digit() && c.is_numeric() && !c.is_ascii() {
            spaced_text.push(' ');
        }
        spaced_text.push(if c == '−' { '-' } else { c });
        previous_char = c;
    }
    ComposingNormalizerBorrowed::new_nfkc().normalize(&spaced_text).to_lowercase()
}

/// Returns the byte ranges of the tokens in `text`: runs of letters, runs of digits, minus signs and symbols.
fn find_token_ranges(text: &str) -> Vec<Range<usize>> {
    let mut ranges: Vec<Range<usize>> = Vec::new();
    let mut previous_class = CharClass::Separator;
    for (start, c) in text.char_indices() {
        let end = start + c.len_utf8();
        let is_minus_sign = c == '-'
            && previous_class == CharClass::Separator
            && text[end..].starts_with(|next: char| next.is_ascii_digit() || "$€£¥".contains(next));
        let class = if is_minus_sign { CharClass::Single } else { classify_char(c) };
        match class {
            CharClass::Separator => {}
            CharClass::Letter | CharClass::Digit if class == previous_class => {
                ranges.last_mut().unwrap().end = end;
            }
            _ => ranges.push(start..end),
        }
        previous_class = class;
    }
    ranges
}

/// `text` must be the result of `normalize_text`.
pub(super) fn split_tokens(text: &str) -> Vec<&str> {
    find_token_ranges(text).into_iter().map(|range| &text[range]).collect()
}

pub(super) fn is_number(token: &str) -> bool {
    token.starts_with(|c: char| c.is_ascii_digit())
}

/// The part of the text that is most like a line.
#[derive(Default)]
pub(super) struct Alignment<'line> {
    /// The indexes of the text's tokens that equal one of the line's, in ascending order.
    pub(super) matched_indexes: Vec<usize>,
    pub(super) unmatched_tokens: Vec<&'line str>,
}

/// Porthole's text. A token that is consumed matches no further line, so a repeated line must be repeated in the text.
pub(super) struct TokenIndex<'text> {
    text: &'text str,
    ranges: Vec<Range<usize>>,
    tokens: Vec<&'text str>,
    indexes_by_token: HashMap<&'text str, Vec<usize>>,
    concatenated_tokens: String,
    is_consumed: Vec<bool>,
}

impl<'text> TokenIndex<'text> {
    /// `text` must be the result of `normalize_text`.
    pub(super) fn new(text: &'text str) -> Self {
        let ranges = find_token_ranges(text);
        let tokens: Vec<_> = ranges.iter().map(|range| &text[range.clone()]).collect();
        let mut indexes_by_token = HashMap::<_, Vec<_>>::new();
        for (index, token) in tokens.iter().enumerate() {
            indexes_by_token.entry(*token).or_default().push(index);
        }
        let (concatenated_tokens, is_consumed) = (tokens.concat(), vec![false; tokens.len()]);
        Self { text, ranges, tokens, indexes_by_token, concatenated_tokens, is_consumed }
    }

    fn get_indexes(&self, token: &str) -> &[usize] {
        self.indexes_by_token.get(token).map_or(&[], Vec::as_slice)
    }

    pub(super) fn consume_tokens(&mut self, indexes: &[usize]) {
        for &index in indexes {
            self.is_consumed[index] = true;
        }
    }

    /// Whether a line break or a tab precedes the token at `index`.
    fn is_cell_boundary(&self, index: usize) -> bool {
        index == 0
            || index == self.tokens.len()
            || self.text[self.ranges[index - 1].end..self.ranges[index].start].contains(['\n', '\t'])
    }

    /// Finds `line` as consecutive tokens. With `is_whole_cell`, they must fill a line or a table cell.
    pub(super) fn find_sequence(&self, line: &[&str], is_whole_cell: bool) -> Option<Vec<usize>> {
        let (offset, rarest_token) =
            line.iter().enumerate().min_by_key(|(_, token)| self.get_indexes(token).len())?;
        let starts = self.get_indexes(rarest_token).iter().filter_map(|index| index.checked_sub(offset));
        let mut candidates = starts.map(|start| start..start + line.len());
        let range = candidates.find(|range| {
            self.tokens.get(range.clone()) == Some(line)
                && !self.is_consumed[range.clone()].contains(&true)
                && (!is_whole_cell || self.is_cell_boundary(range.start) && self.is_cell_boundary(range.end))
        })?;
        Some(range.collect())
    }

    /// Finds the shortest window that has the most of the tokens of `line`, in any order. A window may be longer than
    /// `line`, to allow for TeX commands and icon names.
    pub(super) fn align_line<'line>(&self, line: &[&'line str]) -> Alignment<'line> {
        if let Some(matched_indexes) = self.find_sequence(line, false) {
            return Alignment { matched_indexes, unmatched_tokens: Vec::new() };
        }
        // An exact match of all but a list number must not compete with windows that reach into the next item.
        if let [first_token, rest @ ..] = line
            && rest.len() > 3
            && let Some(matched_indexes) = self.find_sequence(rest, false)
            && !self.tokens[matched_indexes[0].saturating_sub(4)..matched_indexes[0]].contains(first_token)
        {
            return Alignment { matched_indexes, unmatched_tokens: vec![first_token] };
        }
        let mut deficits = HashMap::<&str, i32>::new();
        for token in line {
            *deficits.entry(token).or_default() += 1;
        }
        let mut hits: Vec<_> = deficits.keys().flat_map(|token| self.get_indexes(token)).copied().collect();
        hits.retain(|&index| !self.is_consumed[index]);
        hits.sort_unstable();
        let max_window_length = line.len() * 2 + 4;
        let (mut start, mut match_count) = (0, 0);
        let (mut best_hits, mut best_count, mut best_length) = (0..0, 0, 0);
        for (end, &index) in hits.iter().enumerate() {
            let deficit = deficits.get_mut(self.tokens[index]).unwrap();
            match_count += usize::from(*deficit > 0);
            *deficit -= 1;
            loop {
                let deficit = deficits.get_mut(self.tokens[hits[start]]).unwrap();
                if *deficit >= 0 && index - hits[start] < max_window_length {
                    break;
                }
                *deficit += 1;
                match_count -= usize::from(*deficit > 0);
                start += 1;
            }
            let length = index - hits[start];
            if match_count > best_count || match_count == best_count && length < best_length {
                (best_hits, best_count, best_length) = (start..end + 1, match_count, length);
            }
        }
        let mut alignment = Alignment { matched_indexes: Vec::new(), unmatched_tokens: line.to_vec() };
        for &index in &hits[best_hits] {
            let tokens = &mut alignment.unmatched_tokens;
            if let Some(position) = tokens.iter().position(|token| *token == self.tokens[index]) {
                tokens.remove(position);
                alignment.matched_indexes.push(index);
            }
        }
        alignment
    }

    /// Returns the text from the first to the last of `indexes`, with `margin` more tokens on each side.
    pub(super) fn get_excerpt(&self, indexes: &[usize], margin: usize) -> &'text str {
        let (Some(first), Some(last)) = (indexes.first(), indexes.last()) else { return "" };
        let last = (last + margin).min(self.ranges.len() - 1);
        &self.text[self.ranges[first.saturating_sub(margin)].start..self.ranges[last].end]
    }

    /// Whether `word` is in the text only with other white space, as part of a token or across several.
    pub(super) fn has_respaced_word(&self, word: &str) -> bool {
        word.len() >= 4 && self.get_indexes(word).is_empty() && self.concatenated_tokens.contains(word)
    }

    /// Whether OCR could have produced `word` from a token of the text.
    pub(super) fn has_similar_word(&self, word: &str) -> bool {
        let max_distance = word.len().div_ceil(5);
        self.get_indexes(word).is_empty()
            && self.indexes_by_token.keys().any(|token| {
                token.len().abs_diff(word.len()) <= max_distance
                    && strsim::levenshtein(token, word) <= max_distance
            })
    }
}
