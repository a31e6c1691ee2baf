//! Matches the terms of a query with every passage and label, and computes BM25 and proximity scores.

use porthole_wire::{STEM_MATCH_SCORE, SearchTerms, TermMatch, TermScores, WHOLE_WORD_SCORE};

use super::passages::SplitText;
use crate::numbers::{compute_idf, to_float};

const BM25_K1: f32 = 1.2;
const BM25_B: f32 = 0.75;

/// One value for each term of the query. Values past the last term are 0.
pub(super) type TermValues = [f32; size_of::<TermScores>()];

/// The matches in a passage that has any.
#[derive(Default)]
struct TextMatches {
    strengths: TermValues,
    frequencies: TermValues,
    /// How closely the next term follows each term, from 0 to 1.
    proximities: TermValues,
}

#[derive(Clone, Default)]
struct ScopeMatches {
    /// The strengths in the titles of the scope and its ancestors.
    title_strengths: TermValues,
    frequencies: TermValues,
    byte_count: usize,
}

pub(super) struct LexicalMatches {
    passages: Vec<Option<Box<TextMatches>>>,
    /// The scores in the table header and the row title of each passage.
    table_scores: Vec<TermScores>,
    scopes: Vec<ScopeMatches>,
    pub(super) idfs: TermValues,
    /// The normalized `idfs` of the terms that occur in the text.
    weights: TermValues,
    mean_passage_bytes: f32,
    mean_scope_bytes: f32,
}

#[derive(Default)]
pub(super) struct LexicalFeatures {
    pub(super) passage_bm25: f32,
    pub(super) scope_bm25: f32,
    /// The weight of the terms that are in the passage or its labels.
    pub(super) coverage: f32,
    pub(super) proximity: f32,
}

/// Converts a `TermMatch::score` to a strength from 0 to 1. An inflection is almost as good as the word itself.
pub(super) fn to_strength(score: u8) -> f32 {
    if score == STEM_MATCH_SCORE { 0.9 } else { f32::from(score) / f32::from(WHOLE_WORD_SCORE) }
}

pub(super) fn merge_max(first: &TermValues, second: &TermValues) -> TermValues {
    std::array::from_fn(|term| first[term].max(second[term]))
}

pub(super) fn sum_weighted(values: &TermValues, weights: &TermValues) -> f32 {
    values.iter().zip(weights).map(|(value, weight)| value * weight).sum()
}

/// Scales `idfs` so that scores grow with the square root of the query's length.
pub(super) fn normalize_idfs(idfs: &TermValues) -> TermValues {
    let scale = 3.0 * idfs.iter().sum::<f32>().max(f32::EPSILON).sqrt();
    idfs.map(|idf| idf / scale)
}

pub(super) fn find_scores(terms: &mut SearchTerms, text: &str) -> TermScores {
    let mut scores = TermScores::default();
    terms.find_matches(text, |found, _| scores[found.term_index] = scores[found.term_index].max(found.score));
    scores
}

impl TextMatches {
    /// `matches` is ordered by term and then by offset. `word_lengths` has the length of each term.
    fn new(matches: &[TermMatch], word_lengths: &[usize]) -> Self {
        let mut result = Self::default();
        for &TermMatch { term_index, offset, score } in matches {
            let strength = to_strength(score);
            result.strengths[term_index] = result.strengths[term_index].max(strength);
            result.frequencies[term_index] += strength * strength;
            let next_index =
                matches.partition_point(|next| (next.term_index, next.offset) <= (term_index + 1, offset));
            if let Some(next) = matches.get(next_index).filter(|next| next.term_index == term_index + 1) {
                let closeness = match (next.offset - offset).saturating_sub(word_lengths[term_index]) {
                    0..=3 => 1.0,
                    4..=10 => 0.7,
                    11..=17 => 0.5,
                    _ => 0.0,
                };
                let proximity = &mut result.proximities[term_index];
                *proximity = proximity.max(closeness * strength * to_strength(next.score));
            }
        }
        result
    }
}

impl LexicalMatches {
    /// Also counts each passage in the document frequencies of `terms`.
    pub(super) fn new(split_text: &SplitText<'_>, terms: &mut SearchTerms) -> Self {
        let word_lengths: Vec<_> = terms.iter_words().map(str::len).collect();
        let mut scopes = vec![ScopeMatches::default(); split_text.scopes.len()];
        for (index, scope) in split_text.scopes.iter().enumerate() {
            let strengths = find_scores(terms, scope.title).map(to_strength);
            scopes[index].title_strengths = merge_max(&strengths, &scopes[scope.parent].title_strengths);
        }
        let (mut passages, mut table_scores, mut matches) = (Vec::new(), Vec::new(), Vec::new());
        let mut header_scores = ("", TermScores::default());
        for (index, passage) in split_text.passages.iter().enumerate() {
            let mut text_scores = TermScores::default();
            matches.clear();
            terms.find_matches(split_text.get_passage_text(index), |found, _| {
                text_scores[found.term_index] = found.score;
                matches.push(found);
            });
            terms.count_document(&text_scores);
            let text_matches =
                (!matches.is_empty()).then(|| Box::new(TextMatches::new(&matches, &word_lengths)));
            let scope = &mut scopes[passage.scope];
            scope.byte_count += passage.range.len();
            for (sum, frequency) in
                scope.frequencies.iter_mut().zip(text_matches.iter().flat_map(|found| found.frequencies))
            {
                *sum += frequency;
            }
            passages.push(text_matches);
            if header_scores.0 != passage.table_header {
                header_scores = (passage.table_header, find_scores(terms, passage.table_header));
            }
            let row_scores = find_scores(terms, passage.row_title);
            table_scores.push(std::array::from_fn(|term| row_scores[term].max(header_scores.1[term])));
        }
        let byte_count = to_float(scopes.iter().map(|scope| scope.byte_count).sum());
        let mut result = Self {
            mean_passage_bytes: byte_count / to_float(passages.len()),
            mean_scope_bytes: byte_count
                / to_float(scopes.iter().filter(|scope| scope.byte_count > 0).count()),
            passages,
            table_scores,
            scopes,
            idfs: TermValues::default(),
            weights: TermValues::default(),
        };
        result.set_weights(split_text, word_lengths.len());
        result
    }

    /// A term in a label counts for half in each passage under it, so the page's own topic has a low weight.
    fn set_weights(&mut self, split_text: &SplitText<'_>, term_count: usize) {
        let mut frequencies = TermValues::default();
        for index in 0..self.passages.len() {
            let (in_text, in_labels) =
                (self.get_text_strengths(index), self.get_label_strengths(split_text, index));
            for term in 0..term_count {
                frequencies[term] += in_text[term].max(in_labels[term] / 2.0);
            }
        }
        for (idf, frequency) in self.idfs.iter_mut().zip(frequencies).take(term_count) {
            *idf = compute_idf(frequency, self.passages.len());
        }
        self.weights =
            normalize_idfs(&std::array::from_fn(
                |term| if frequencies[term] > 0.0 { self.idfs[term] } else { 0.0 },
            ));
    }

    pub(super) fn get_scope_byte_count(&self, scope: usize) -> usize {
        self.scopes[scope].byte_count
    }

    pub(super) fn has_text_match(&self, index: usize) -> bool {
        self.passages[index].is_some()
    }

    pub(super) fn get_text_strengths(&self, index: usize) -> TermValues {
        self.passages[index].as_ref().map_or_default(|matches| matches.strengths)
    }

    pub(super) fn get_label_strengths(&self, split_text: &SplitText<'_>, index: usize) -> TermValues {
        let title_strengths = &self.scopes[split_text.passages[index].scope].title_strengths;
        if self.table_scores[index] == TermScores::default() {
            return *title_strengths;
        }
        merge_max(title_strengths, &self.table_scores[index].map(to_strength))
    }

    fn compute_bm25(&self, frequencies: &TermValues, relative_length: f32) -> f32 {
        let saturation = BM25_K1 * (1.0 - BM25_B + BM25_B * relative_length);
        sum_weighted(
            &frequencies.map(|frequency| frequency * (BM25_K1 + 1.0) / (frequency + saturation)),
            &self.weights,
        )
    }

    pub(super) fn compute_features(&self, split_text: &SplitText<'_>, index: usize) -> LexicalFeatures {
        let passage = &split_text.passages[index];
        let scope = &self.scopes[passage.scope];
        let strengths =
            merge_max(&self.get_text_strengths(index), &self.get_label_strengths(split_text, index));
        let mut features = LexicalFeatures {
            scope_bm25: self
                .compute_bm25(&scope.frequencies, to_float(scope.byte_count) / self.mean_scope_bytes),
            coverage: sum_weighted(&strengths, &self.weights),
            ..LexicalFeatures::default()
        };
        if let Some(matches) = &self.passages[index] {
            let pair_weights = self.weights.array_windows().map(|[first, second]| first.midpoint(*second));
            features.proximity =
                pair_weights.zip(matches.proximities).map(|(weight, value)| weight * value).sum();
            features.passage_bm25 = self
                .compute_bm25(&matches.frequencies, to_float(passage.range.len()) / self.mean_passage_bytes);
        }
        features
    }
}
