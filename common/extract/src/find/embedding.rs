//! Looks up the static embedding of an English word. `model/embeddings/README.md` describes the files.

use std::{collections::HashMap, sync::LazyLock};

const DIMENSION_COUNT: usize = 256;
/// A little-endian `f32` scale, then 4 bits for each dimension.
const RECORD_BYTES: usize = size_of::<f32>() + DIMENSION_COUNT / 2;
/// A longer word is a hash or encoded data.
const MAX_WORD_BYTES: usize = 30;

static VOCABULARY: &str = include_str!("../../model/embeddings/vocabulary.txt");
static RECORDS: &[u8] = include_bytes!("../../model/embeddings/vectors.bin");

/// The record index of each `WordPiece` token, by whether the token continues a word and by its text.
static TOKEN_INDEXES: LazyLock<HashMap<(bool, &str), usize>> = LazyLock::new(|| {
    let parse_token =
        |line: &'static str| line.strip_prefix("##").map_or((false, line), |token| (true, token));
    VOCABULARY.lines().map(parse_token).zip(0..).collect()
});

#[derive(Clone)]
pub(super) struct Embedding([f32; DIMENSION_COUNT]);

impl Embedding {
    pub(super) const ZERO: Self = Self([0.0; DIMENSION_COUNT]);

    /// Returns the sum of the vectors of the tokens of `word`, or `ZERO` unless it is ASCII letters and digits. Frequent
    /// words have short vectors.
    pub(super) fn from_word(word: &str) -> Self {
        let mut sum = Self::ZERO;
        if word.len() > MAX_WORD_BYTES || !word.is_ascii() {
            return sum;
        }
        let (word, mut start) = (word.to_ascii_lowercase(), 0);
        while start < word.len() {
            let find_token = |end| Some((end, *TOKEN_INDEXES.get(&(start > 0, &word[start..end]))?));
            let Some((end, index)) = (start + 1..=word.len()).rev().find_map(find_token) else {
                return Self::ZERO;
            };
            sum.add_record(&RECORDS.as_chunks().0[index]);
            start = end;
        }
        sum
    }

    fn add_record(&mut self, [b0, b1, b2, b3, codes @ ..]: &[u8; RECORD_BYTES]) {
        let scale = f32::from_le_bytes([*b0, *b1, *b2, *b3]);
        let (first_half, second_half) = self.0.split_at_mut(codes.len());
        for ((first, second), code) in first_half.iter_mut().zip(second_half).zip(codes) {
            *first += (f32::from(code & 15) - 7.5) * scale;
            *second += (f32::from(code >> 4) - 7.5) * scale;
        }
    }

    pub(super) fn add_scaled(&mut self, other: &Self, factor: f32) {
        for (value, addend) in self.0.iter_mut().zip(&other.0) {
            *value += addend * factor;
        }
    }

    pub(super) fn compute_dot(&self, other: &Self) -> f32 {
        // Independent sums let the compiler use SIMD, which it may not do by reordering one sum.
        let mut sums = [0.0; 16];
        for (first, second) in self.0.as_chunks::<16>().0.iter().zip(other.0.as_chunks::<16>().0) {
            for lane in 0..16 {
                sums[lane] += first[lane] * second[lane];
            }
        }
        sums.iter().sum()
    }

    /// Returns a small positive number for `ZERO`, so that its cosine with any vector is 0.
    pub(super) fn compute_norm(&self) -> f32 {
        self.compute_dot(self).sqrt().max(f32::EPSILON)
    }

    /// Returns the vector of length 1 in the same direction, or `ZERO`. The dot product of two is their cosine.
    pub(super) fn to_unit(&self) -> Self {
        let factor = self.compute_norm().recip();
        Self(self.0.map(|value| value * factor))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_token_has_one_record() {
        assert_eq!(TOKEN_INDEXES.len() * RECORD_BYTES, RECORDS.len());
    }

    #[test]
    fn synonyms_are_closer_than_unrelated_words() {
        let compute_cosine = |first, second| {
            Embedding::from_word(first).to_unit().compute_dot(&Embedding::from_word(second).to_unit())
        };
        for (word, synonym) in [("Folder", "directory"), ("delete", "remove"), ("price", "cost")] {
            assert!(compute_cosine(word, synonym) > compute_cosine(word, "harbour") + 0.3, "{word}");
        }
        assert!(compute_cosine("цена", "price").abs() < f32::EPSILON);
    }
}
