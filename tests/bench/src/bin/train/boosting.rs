//! Fits a forest with `forust-ml`, and converts it to the form that is served.

use forust_ml::{GradientBooster, Matrix, sampler::SampleMethod, tree::Tree};
use porthole_extract::training::{Forest, TreeNode};

use crate::examples::Sample;

/// The time to classify a page is proportional to their product.
const TREE_COUNT: usize = 350;
const TREE_DEPTH: usize = 7;

#[expect(clippy::cast_possible_truncation, reason = "the features were in single precision")]
fn convert_tree(tree: &Tree) -> Vec<TreeNode> {
    let nodes = tree.nodes.iter().map(|node| {
        assert!(
            node.is_leaf || node.right_child == node.left_child + 1,
            "siblings must have consecutive indexes"
        );
        TreeNode {
            feature: node.split_feature.try_into().unwrap(),
            left_child: if node.is_leaf { node.num } else { node.left_child }.try_into().unwrap(),
            threshold: if node.is_leaf { f32::INFINITY } else { node.split_value as f32 },
            value: node.weight_value,
        }
    });
    nodes.collect()
}

/// `rows` has the features of each of `samples`, one after the other.
#[expect(clippy::cast_possible_truncation, reason = "weights are stored in single precision")]
pub(crate) fn fit_forest(rows: &[f32], samples: &[&Sample]) -> Forest {
    let feature_count = rows.len() / samples.len();
    let columns: Vec<_> = (0..feature_count)
        .flat_map(|feature| rows.chunks(feature_count).map(move |row| f64::from(row[feature])))
        .collect();
    let (labels, weights): (Vec<_>, Vec<_>) =
        samples.iter().map(|sample| (sample.label, sample.weight)).unzip();
    let mut booster = GradientBooster::default()
        .set_iterations(TREE_COUNT)
        .set_learning_rate(0.04)
        .set_max_depth(TREE_DEPTH)
        .set_nbins(64)
        .set_l2(100.0)
        .set_min_leaf_weight(15.0)
        .set_allow_missing_splits(false)
        .set_parallel(false)
        .set_sample_method(SampleMethod::Random)
        .set_subsample(0.6)
        .set_colsample_bytree(0.15);
    booster.fit(&Matrix::new(&columns, samples.len(), feature_count), &labels, &weights, None).unwrap();
    let trees = booster.trees.iter().map(convert_tree).collect();
    Forest { base_log_odds: booster.base_score as f32, depth: TREE_DEPTH, trees }
}
