//! Orders passages by a linear model of the log-odds that each answers the query.
//!
//! The first stage computes the relevance of each passage alone. The second adds its context, feedback from the most
//! relevant passages, and its form. The coefficients, here and in `form.rs`, come from softmax regressions on the
//! questions in `tests/bench/questions`.

use std::collections::HashMap;

use porthole_wire::SearchTerms;

use super::{
    context::{ContextFeatures, compute_context_features},
    feedback::Feedback,
    form::{QuestionKind, compute_form_score, compute_position_score, opens_topic},
    lexical::{LexicalFeatures, LexicalMatches, TermValues, merge_max, sum_weighted},
    passages::SplitText,
    semantic::{QueryEmbedding, SemanticFeatures, to_similarities},
    splitter::ends_sentence,
    vocabulary::Vocabulary,
};
use crate::numbers::to_float;

/// The number of passages with the best lexical scores that are also compared by meaning.
const MAX_CANDIDATES: usize = 800;
/// A passage that scores this much below the best one is dropped to save tokens.
const MAX_SCORE_GAP: f32 = 6.0;
/// A passage without any word of the query matches if one of its words is this similar to one.
const MIN_SYNONYM_SIMILARITY: f32 = 0.4;
/// Puts a quotation or an identifier with its exact punctuation first.
const EXACT_PHRASE_BONUS: f32 = 2.0;
/// The approximate length of a passage's offset and label in a reply.
const LABEL_BYTES: usize = 50;

pub(super) struct Ranking {
    /// Indexes of passages: the most probable answer, then the others by descending probability for each byte.
    pub(super) indexes: Vec<usize>,
    pub(super) match_count: usize,
}

struct Candidate {
    index: usize,
    semantic: SemanticFeatures,
    /// For each term, the strength of its best match in the passage, by spelling or by meaning.
    text_strengths: TermValues,
    /// The same for the passage and its labels.
    strengths: TermValues,
    is_match: bool,
    relevance: f32,
}

impl Candidate {
    fn new(
        split_text: &SplitText<'_>,
        lexical: &LexicalMatches,
        weights: &TermValues,
        index: usize,
        semantic: SemanticFeatures,
    ) -> Self {
        let similarities = to_similarities(&semantic.text_term_cosines);
        let label_strengths = lexical.get_label_strengths(split_text, index);
        let text_strengths = merge_max(&similarities, &lexical.get_text_strengths(index));
        let title_similarities = to_similarities(&semantic.title_term_cosines);
        let strengths = merge_max(&text_strengths, &merge_max(&title_similarities, &label_strengths));
        let is_match = lexical.has_text_match(index)
            || similarities.iter().any(|similarity| *similarity >= MIN_SYNONYM_SIMILARITY)
            || label_strengths.iter().any(|strength| *strength > 0.0);
        let relevance = compute_lexical_score(&lexical.compute_features(split_text, index))
            + 1.43 * sum_weighted(&strengths, weights)
            + 1.06 * sum_weighted(&text_strengths, weights)
            + 3.0 * semantic.text_cosine
            + 2.07 * semantic.title_cosine;
        Self { index, semantic, text_strengths, strengths, is_match, relevance }
    }

    /// Scores the terms regardless of their frequency in the text, because a question's rarest word is often incidental.
    fn compute_term_score(
        &self,
        neighbours: &[&Self],
        lexical: &LexicalMatches,
        specificities: &TermValues,
    ) -> f32 {
        let nearby_strengths =
            neighbours.iter().fold(self.strengths, |merged, other| merge_max(&merged, &other.text_strengths));
        let cosines = merge_max(&self.semantic.text_term_cosines, &lexical.get_text_strengths(self.index));
        0.67 * sum_weighted(&self.strengths, specificities)
            + 0.81 * nearby_strengths.iter().sum::<f32>()
            + 0.9 * cosines.iter().sum::<f32>()
    }

    /// A passage that is no sentence, such as code, takes more of its score from the text before it.
    fn compute_context_score(&self, context: &ContextFeatures, text: &str) -> f32 {
        0.06 * self.relevance
            + 0.42 * context.preceding
            + 0.19 * context.following
            + 0.26 * context.parent
            + 0.25 * f32::from(!ends_sentence(text)) * (context.preceding - self.relevance)
    }
}

fn compute_lexical_score(features: &LexicalFeatures) -> f32 {
    1.14 * features.passage_bm25
        + 0.61 * features.scope_bm25
        + 0.77 * features.coverage
        + 0.7 * features.proximity
}

fn compute_semantic_score(features: &SemanticFeatures) -> f32 {
    2.13 * features.text_cosine
        + 0.84 * features.title_cosine
        + 1.89 * features.parent_title_cosine
        + 2.7 * features.scope_cosine
        - 1.92 * features.centroid_cosine
}

/// Returns the indexes of the `MAX_CANDIDATES` passages with the best lexical scores, best first. A passage has at
/// least half of the score of the previous one.
fn list_candidate_indexes(split_text: &SplitText<'_>, lexical: &LexicalMatches) -> Vec<usize> {
    let scored_indexes = (0..split_text.passages.len()).scan(0.0, |previous_score: &mut f32, index| {
        let score = compute_lexical_score(&lexical.compute_features(split_text, index));
        Some((index, score.max(std::mem::replace(previous_score, score) / 2.0)))
    });
    let mut scored_indexes: Vec<_> = scored_indexes.collect();
    sort_by_score(&mut scored_indexes);
    scored_indexes.into_iter().take(MAX_CANDIDATES).map(|(index, _)| index).collect()
}

fn sort_by_score(scored_indexes: &mut [(usize, f32)]) {
    scored_indexes.sort_by(|(_, first), (_, second)| second.total_cmp(first));
}

/// Returns `best_index`, then the other indexes by their probability for each byte, without the improbable ones.
fn order_by_density(
    split_text: &SplitText<'_>,
    mut scored_indexes: Vec<(usize, f32)>,
    best_index: usize,
) -> Vec<usize> {
    for (index, score) in &mut scored_indexes {
        *score -= to_float(split_text.passages[*index].range.len() + LABEL_BYTES).ln();
    }
    sort_by_score(&mut scored_indexes);
    let min_score = scored_indexes.first().map_or(0.0, |(_, score)| score - MAX_SCORE_GAP);
    let others =
        scored_indexes.into_iter().filter(|(index, score)| *index != best_index && *score >= min_score);
    std::iter::once(best_index).chain(others.map(|(index, _)| index)).collect()
}

pub(super) fn rank_passages(split_text: &SplitText<'_>, query: &str, terms: &mut SearchTerms) -> Ranking {
    let lexical = LexicalMatches::new(split_text, terms);
    let indexes = list_candidate_indexes(split_text, &lexical);
    let vocabulary = Vocabulary::new(split_text, &indexes, terms);
    let query_embedding = QueryEmbedding::new(terms, &lexical.idfs);
    let candidates: Vec<_> =
        std::iter::zip(&indexes, query_embedding.compute_features(split_text, &indexes, &vocabulary))
            .map(|(index, semantic)| {
                Candidate::new(split_text, &lexical, &query_embedding.weights, *index, semantic)
            })
            .collect();
    let candidates_by_index: HashMap<_, _> = indexes.iter().copied().zip(&candidates).collect();

    let relevances: Vec<_> = candidates.iter().map(|candidate| candidate.relevance).collect();
    let contexts = compute_context_features(split_text, &indexes, &relevances);
    let logits = candidates.iter().map(|candidate| {
        0.85 * candidate.relevance + 0.8 * f32::from(opens_topic(split_text, candidate.index))
    });
    let feedback = Feedback::new(&vocabulary, &logits.collect::<Vec<_>>());
    let question_kind = QuestionKind::new(&terms.to_normalized(query));
    let term_scale = to_float(terms.iter_words().len().max(1)).sqrt();

    let (mut scored_indexes, mut best_match) = (Vec::new(), None::<(usize, f32)>);
    for (position, candidate) in candidates.iter().enumerate() {
        let index = candidate.index;
        let neighbours: Vec<_> = [(index, index.wrapping_sub(1)), (index + 1, index + 1)]
            .into_iter()
            .filter(|(later_index, _)| split_text.continues_previous(*later_index))
            .filter_map(|(_, other_index)| candidates_by_index.get(&other_index).copied())
            .collect();
        if !candidate.is_match && !neighbours.iter().any(|neighbour| neighbour.is_match) {
            continue;
        }
        let (text, scope_index) = (split_text.get_passage_text(index), split_text.passages[index].scope);
        let score = candidate.compute_term_score(&neighbours, &lexical, &query_embedding.specificities)
            / term_scale
            + candidate.compute_context_score(&contexts[position], text)
            + compute_semantic_score(&candidate.semantic)
            + 0.68 * feedback.compute_text_score(position)
            + 0.59 * feedback.compute_title_score(scope_index)
            + 0.21 * to_float(lexical.get_scope_byte_count(scope_index)).ln_1p()
            + compute_position_score(split_text, index)
            + compute_form_score(text, question_kind)
            + EXACT_PHRASE_BONUS * f32::from(lexical.has_text_match(index) && terms.has_phrase(text));
        scored_indexes.push((index, score));
        if candidate.is_match && best_match.is_none_or(|(_, best_score)| score > best_score) {
            best_match = Some((index, score));
        }
    }
    let is_match = |index: &usize| {
        candidates_by_index
            .get(index)
            .map_or_else(|| lexical.has_text_match(*index), |candidate| candidate.is_match)
    };
    Ranking {
        indexes: best_match.map_or_default(|(index, _)| order_by_density(split_text, scored_indexes, index)),
        match_count: (0..split_text.passages.len()).filter(is_match).count(),
    }
}
