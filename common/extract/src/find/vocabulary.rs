//! Indexes the words of the candidate passages and of the titles around them.

use std::collections::HashMap;

use porthole_wire::{SearchTerms, split_into_words};

use super::{
    lexical::{TermValues, find_scores, to_strength},
    passages::SplitText,
};
use crate::numbers::{compute_idf, to_float};

/// Bounds the memory of the embeddings to 8 MB. Further words, which are in the lowest-ranked candidates, are ignored.
const MAX_DISTINCT_SPELLINGS: usize = 8_000;

pub(super) struct Word {
    /// In lowercase and without accents.
    pub(super) text: String,
    /// The strength with which the word matches each term of the query.
    pub(super) strengths: TermValues,
    /// The inverse document frequency among the candidates.
    pub(super) idf: f32,
}

pub(super) struct Vocabulary {
    pub(super) words: Vec<Word>,
    /// For each candidate, the sorted indexes in `words` of its words, with repeats.
    pub(super) passage_words: Vec<Vec<usize>>,
    /// The same for the title of each candidate's scope and of that scope's parent, by scope index.
    pub(super) title_words: HashMap<usize, Vec<usize>>,
}

/// Returns the words of `text`, with identifiers split at digits and before capitals.
fn split_words(text: &str) -> impl Iterator<Item = &str> {
    let is_same_word = |previous: &u8, next: &u8| {
        previous.is_ascii_digit() == next.is_ascii_digit()
            && !(previous.is_ascii_lowercase() && next.is_ascii_uppercase())
    };
    let parts = split_into_words(text).flat_map(move |word| word.as_bytes().chunk_by(is_same_word));
    parts.filter_map(|part| str::from_utf8(part).ok())
}

impl Vocabulary {
    /// `indexes` has the passage index of each candidate, best first.
    pub(super) fn new<'a>(split_text: &SplitText<'a>, indexes: &[usize], terms: &mut SearchTerms) -> Self {
        let (mut words, mut by_spelling, mut by_text) = (Vec::new(), HashMap::new(), HashMap::new());
        let mut add_words = |text: &'a str| {
            let word_indexes = split_words(text).filter_map(|spelling| {
                if let Some(index) = by_spelling.get(spelling) {
                    return Some(*index);
                }
                if by_spelling.len() == MAX_DISTINCT_SPELLINGS {
                    return None;
                }
                let index =
                    *by_text.entry(terms.to_normalized(spelling)).or_insert_with_key(|text: &String| {
                        let strengths = find_scores(terms, text).map(to_strength);
                        words.push(Word { text: text.clone(), strengths, idf: 0.0 });
                        words.len() - 1
                    });
                by_spelling.insert(spelling, index);
                Some(index)
            });
            let mut word_indexes: Vec<usize> = word_indexes.collect();
            word_indexes.sort_unstable();
            word_indexes
        };
        let (mut passage_words, mut title_words) = (Vec::new(), HashMap::new());
        for &index in indexes {
            passage_words.push(add_words(split_text.get_passage_text(index)));
            let scope = split_text.passages[index].scope;
            for scope in [scope, split_text.scopes[scope].parent] {
                title_words.entry(scope).or_insert_with(|| add_words(split_text.scopes[scope].title));
            }
        }
        let mut passage_counts = vec![0; words.len()];
        for index in passage_words.iter().flat_map(|word_indexes| iter_distinct(word_indexes)) {
            passage_counts[index] += 1;
        }
        for (word, passage_count) in words.iter_mut().zip(passage_counts) {
            word.idf = compute_idf(to_float(passage_count), indexes.len());
        }
        Self { words, passage_words, title_words }
    }
}

pub(super) fn iter_distinct(sorted_indexes: &[usize]) -> impl Iterator<Item = usize> {
    sorted_indexes.chunk_by(usize::eq).map(|repeats| repeats[0])
}
