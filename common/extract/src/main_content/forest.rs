//! Evaluates gradient-boosted decision trees.

use serde::{Deserialize, Serialize};

/// A leaf has an infinite `threshold` and itself as `left_child`, so that every row takes the same number of steps.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct TreeNode {
    pub feature: u16,
    /// The right child, for values of at least `threshold`, has the next index.
    pub left_child: u16,
    pub threshold: f32,
    /// What a leaf adds to the log-odds.
    pub value: f32,
}

#[derive(Serialize, Deserialize)]
pub struct Forest {
    pub base_log_odds: f32,
    pub depth: usize,
    /// The first node of a tree is its root.
    pub trees: Vec<Vec<TreeNode>>,
}

/// Rows that are evaluated together, so that the processor can overlap their steps.
pub(super) const BATCH_SIZE: usize = 8;

impl Forest {
    pub(super) fn predict_log_odds(&self, rows: &[Vec<f32>; BATCH_SIZE]) -> [f32; BATCH_SIZE] {
        let mut log_odds = [self.base_log_odds; BATCH_SIZE];
        for nodes in &self.trees {
            let mut positions = [0; BATCH_SIZE];
            for _ in 0..self.depth {
                for (position, row) in positions.iter_mut().zip(rows) {
                    let node: &TreeNode = &nodes[*position];
                    *position = usize::from(node.left_child)
                        + usize::from(row[usize::from(node.feature)] >= node.threshold);
                }
            }
            log_odds.iter_mut().zip(positions).for_each(|(sum, position)| *sum += nodes[position].value);
        }
        log_odds
    }
}
