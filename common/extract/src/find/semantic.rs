//! Compares the meaning of passages with that of a query, through word embeddings.

use std::collections::HashMap;

use porthole_wire::SearchTerms;

use super::{
    embedding::Embedding,
    lexical::{TermValues, merge_max, normalize_idfs},
    passages::SplitText,
    vocabulary::Vocabulary,
};
use crate::numbers::to_float;

/// The cosine up to which two words count as unrelated.
const UNRELATED_COSINE: f32 = 0.2;

pub(super) struct QueryEmbedding {
    /// The unit vector of each term.
    terms: Vec<Embedding>,
    /// The unit vector of the whole query.
    direction: Embedding,
    is_other_language: bool,
    /// Greater for a term that is rare in English. The mean is 1.
    pub(super) specificities: TermValues,
    /// Greater for a term that is rare in the text, and for one that is rare in English.
    pub(super) weights: TermValues,
}

pub(super) struct SemanticFeatures {
    pub(super) text_cosine: f32,
    pub(super) title_cosine: f32,
    pub(super) parent_title_cosine: f32,
    /// The cosine between the query and all candidates in the passage's scope.
    pub(super) scope_cosine: f32,
    /// The cosine between the passage and all candidates, which is high for a passage that says nothing specific.
    pub(super) centroid_cosine: f32,
    /// For each term, the cosine of the closest word of the passage, at least 0.
    pub(super) text_term_cosines: TermValues,
    /// The same for the title of the passage's scope.
    pub(super) title_term_cosines: TermValues,
}

/// Rescales `cosines` to 0 for unrelated words and 1 for the same word.
pub(super) fn to_similarities(cosines: &TermValues) -> TermValues {
    cosines.map(|cosine| ((cosine - UNRELATED_COSINE) / (1.0 - UNRELATED_COSINE)).max(0.0))
}

impl QueryEmbedding {
    pub(super) fn new(terms: &SearchTerms, idfs: &TermValues) -> Self {
        // A number matches only itself, although the model makes all numbers similar.
        let embeddings = terms.iter_words().map(|word| {
            if word.starts_with(|c: char| c.is_ascii_digit()) {
                Embedding::ZERO
            } else {
                Embedding::from_word(word)
            }
        });
        let embeddings: Vec<_> = embeddings.collect();
        let known_norms = embeddings.iter().map(Embedding::compute_norm).filter(|norm| *norm > f32::EPSILON);
        let mean_norm = known_norms.clone().sum::<f32>() / to_float(known_norms.count());
        let (mut sum, mut specificities) = (Embedding::ZERO, TermValues::default());
        for ((embedding, idf), specificity) in embeddings.iter().zip(idfs).zip(&mut specificities) {
            let norm = embedding.compute_norm();
            sum.add_scaled(embedding, *idf);
            *specificity = if norm > f32::EPSILON { norm / mean_norm } else { 1.0 };
        }
        let (is_other_language, mut weights) = (terms.is_other_language(), normalize_idfs(idfs));
        if !is_other_language {
            weights = std::array::from_fn(|term| weights[term] * specificities[term]);
        }
        let terms = embeddings.iter().map(Embedding::to_unit).collect();
        Self { terms, direction: sum.to_unit(), is_other_language, specificities, weights }
    }

    fn compute_term_cosines(&self, word: &Embedding) -> TermValues {
        let word_norm = word.compute_norm();
        std::array::from_fn(|term| {
            self.terms.get(term).map_or(0.0, |term| term.compute_dot(word) / word_norm)
        })
    }

    /// Returns the features of the passages at `indexes`, from which `vocabulary` was built, in that order.
    pub(super) fn compute_features(
        &self,
        split_text: &SplitText<'_>,
        indexes: &[usize],
        vocabulary: &Vocabulary,
    ) -> Vec<SemanticFeatures> {
        let embeddings: Vec<_> =
            vocabulary.words.iter().map(|word| Embedding::from_word(&word.text)).collect();
        let term_cosines: Vec<_> = embeddings.iter().map(|word| self.compute_term_cosines(word)).collect();
        // Returns the unit vector of the words, and the cosine of the closest word to each term.
        let embed_words = |word_indexes: &[usize], is_weighted: bool| {
            let (mut sum, mut cosines) = (Embedding::ZERO, TermValues::default());
            for repeats in word_indexes.chunk_by(usize::eq) {
                let weight = if is_weighted { vocabulary.words[repeats[0]].idf } else { 1.0 };
                sum.add_scaled(&embeddings[repeats[0]], weight * to_float(repeats.len()));
                cosines = merge_max(&cosines, &term_cosines[repeats[0]]);
            }
            (sum.to_unit(), cosines)
        };
        let titles = vocabulary.title_words.iter().map(|(scope, word_indexes)| {
            let (direction, cosines) = embed_words(word_indexes, false);
            (*scope, (direction.compute_dot(&self.direction), cosines))
        });
        let titles: HashMap<_, _> = titles.collect();
        let passages: Vec<_> =
            vocabulary.passage_words.iter().map(|words| embed_words(words, true)).collect();
        let (mut sum, mut scope_sums) = (Embedding::ZERO, HashMap::new());
        for (index, (direction, _)) in indexes.iter().zip(&passages) {
            sum.add_scaled(direction, 1.0);
            scope_sums
                .entry(split_text.passages[*index].scope)
                .or_insert(Embedding::ZERO)
                .add_scaled(direction, 1.0);
        }
        let centroid = sum.to_unit();
        // In another language the vectors reflect only spelling, which is too noisy for a text as short as a passage.
        let short_text_weight = f32::from(!self.is_other_language);
        let features = indexes.iter().zip(&passages).map(|(index, (direction, text_term_cosines))| {
            let scope = split_text.passages[*index].scope;
            let (title_cosine, title_term_cosines) = titles[&scope];
            SemanticFeatures {
                text_cosine: short_text_weight * direction.compute_dot(&self.direction),
                title_cosine: short_text_weight * title_cosine,
                parent_title_cosine: titles[&split_text.scopes[scope].parent].0,
                scope_cosine: scope_sums[&scope].to_unit().compute_dot(&self.direction),
                centroid_cosine: direction.compute_dot(&centroid),
                text_term_cosines: *text_term_cosines,
                title_term_cosines,
            }
        });
        features.collect()
    }
}
