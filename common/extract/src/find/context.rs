//! Spreads relevance to nearby passages. The example or the value that answers a question often shares no word with
//! it, and follows a sentence that does.

use super::passages::SplitText;
use crate::numbers::to_float;

/// The relevance that is lost for each byte after a passage.
const FORWARD_DECAY: f32 = 0.003;
/// The relevance that is lost for each byte before a passage.
const BACKWARD_DECAY: f32 = 0.000_5;

#[derive(Clone, Default)]
pub(super) struct ContextFeatures {
    /// The greatest decayed relevance of the passage and those before it.
    pub(super) preceding: f32,
    /// The greatest decayed relevance of the passage and those after it.
    pub(super) following: f32,
    /// The greatest relevance anywhere under the parent of the passage's scope.
    pub(super) parent: f32,
}

/// Returns the features of the passages at `indexes`, which have `relevances`, in that order.
pub(super) fn compute_context_features(
    split_text: &SplitText<'_>,
    indexes: &[usize],
    relevances: &[f32],
) -> Vec<ContextFeatures> {
    let mut positions: Vec<_> = (0..indexes.len()).collect();
    positions.sort_unstable_by_key(|position| indexes[*position]);
    let get_passage = |position: usize| &split_text.passages[indexes[position]];
    // `state` is the previous offset and the decayed relevance there.
    let advance = |state: &mut (usize, f32), position: usize, decay: f32| {
        let offset = get_passage(position).range.start;
        *state = (offset, relevances[position].max(state.1 - decay * to_float(offset.abs_diff(state.0))));
        state.1
    };
    let mut features = vec![ContextFeatures::default(); indexes.len()];
    let (mut forward_state, mut backward_state) = ((0, 0.0), (0, 0.0));
    for (&forward, &backward) in positions.iter().zip(positions.iter().rev()) {
        features[forward].preceding = advance(&mut forward_state, forward, FORWARD_DECAY);
        features[backward].following = advance(&mut backward_state, backward, BACKWARD_DECAY);
    }
    let mut subtree_maximums = vec![0.0; split_text.scopes.len()];
    for (position, relevance) in relevances.iter().enumerate() {
        let maximum = &mut subtree_maximums[get_passage(position).scope];
        *maximum = relevance.max(*maximum);
    }
    for (index, scope) in split_text.scopes.iter().enumerate().rev() {
        subtree_maximums[scope.parent] = f32::max(subtree_maximums[scope.parent], subtree_maximums[index]);
    }
    for (position, feature) in features.iter_mut().enumerate() {
        feature.parent = subtree_maximums[split_text.scopes[get_passage(position).scope].parent];
    }
    features
}
