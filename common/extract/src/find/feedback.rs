//! Pseudo-relevance feedback: the rare words of the best passages are the page's own terms for the query's topic.

use super::vocabulary::{Vocabulary, iter_distinct};
use crate::numbers::to_float;

/// A word that matches a term of the query this strongly is scored as that term, not as feedback.
const MIN_QUERY_WORD_STRENGTH: f32 = 0.5;

pub(super) struct Feedback<'a> {
    vocabulary: &'a Vocabulary,
    /// For each candidate, the probability that it is the most relevant one.
    passage_probabilities: Vec<f32>,
    /// For each word, the total probability of the candidates that contain it, or 0 for a word of the query.
    word_probabilities: Vec<f32>,
}

impl<'a> Feedback<'a> {
    pub(super) fn new(vocabulary: &'a Vocabulary, logits: &[f32]) -> Self {
        let max_logit = logits.iter().copied().fold(f32::MIN, f32::max);
        let odds = logits.iter().map(|logit| (logit - max_logit).exp());
        let odds_sum: f32 = odds.clone().sum();
        let passage_probabilities: Vec<_> = odds.map(|value| value / odds_sum).collect();
        let mut word_probabilities = vec![0.0; vocabulary.words.len()];
        for (word_indexes, probability) in vocabulary.passage_words.iter().zip(&passage_probabilities) {
            for index in iter_distinct(word_indexes) {
                word_probabilities[index] += probability;
            }
        }
        for (word, probability) in vocabulary.words.iter().zip(&mut word_probabilities) {
            if word.strengths.iter().any(|strength| *strength >= MIN_QUERY_WORD_STRENGTH) {
                *probability = 0.0;
            }
        }
        Self { vocabulary, passage_probabilities, word_probabilities }
    }

    /// Scores the words that the candidate at `position` shares with other probable candidates.
    pub(super) fn compute_text_score(&self, position: usize) -> f32 {
        let word_indexes = || iter_distinct(&self.vocabulary.passage_words[position]);
        let weights = word_indexes().map(|index| {
            (self.word_probabilities[index] - self.passage_probabilities[position]).max(0.0)
                * self.vocabulary.words[index].idf.powi(2)
        });
        (weights.sum::<f32>() / to_float(word_indexes().count().max(1)).sqrt()).sqrt()
    }

    /// Scores how much the probable candidates mention the title of `scope`.
    pub(super) fn compute_title_score(&self, scope: usize) -> f32 {
        let word_indexes = &self.vocabulary.title_words[&scope];
        let weights = word_indexes
            .iter()
            .map(|index| self.word_probabilities[*index] * self.vocabulary.words[*index].idf);
        (weights.sum::<f32>() / to_float(word_indexes.len().max(1))).sqrt()
    }
}
