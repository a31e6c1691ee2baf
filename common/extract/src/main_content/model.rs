//! The trained model, which gives each line its probability of being main content.

use serde::{Deserialize, Serialize};

use super::{
    features::FeatureWriter,
    forest::{BATCH_SIZE, Forest},
    page::Page,
    tokens::{PageTokens, TokenWeights},
};
use crate::numbers::compute_sigmoid;

/// Two stages: the tokens give each line a linear score, and the forest corrects it from the line's surroundings.
#[derive(Serialize, Deserialize)]
pub struct Model {
    pub token_weights: TokenWeights,
    pub forest: Forest,
}

impl Model {
    /// Returns one probability for each line of `page`.
    pub fn predict_probabilities(&self, page: &Page<'_>) -> Vec<f32> {
        let writer = FeatureWriter::new(page, &PageTokens::new(page), &self.token_weights);
        let (line_count, mut rows) = (page.tree.lines.len(), <[Vec<f32>; BATCH_SIZE]>::default());
        let predict_batch = |start: usize| {
            for (index, row) in (start..).zip(&mut rows) {
                row.clear();
                writer.write_features(index.min(line_count - 1), row);
            }
            self.forest.predict_log_odds(&rows).map(compute_sigmoid)
        };
        (0..line_count).step_by(BATCH_SIZE).flat_map(predict_batch).take(line_count).collect()
    }
}
