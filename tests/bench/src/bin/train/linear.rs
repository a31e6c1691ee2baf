//! Fits the weights of the tokens by logistic regression.

use porthole_extract::training::{PageTokens, TokenWeights, compute_sigmoid};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::examples::Example;

/// A token gets a weight only if this many hosts have it, so that the model does not memorize sites.
const MIN_HOST_COUNT: usize = 4;
const EPOCH_COUNT: u64 = 6;
const LEARNING_RATE: f32 = 0.08;
/// The initial sum of squared gradients, which keeps the weights of rare tokens small.
const INITIAL_GRADIENT_SUM: f32 = 30.0;

/// Runs `AdaGrad` with one step for each page.
#[expect(clippy::cast_possible_truncation, reason = "weights are stored in single precision")]
pub(crate) fn fit_token_weights(examples: &[&Example<'_>]) -> TokenWeights {
    let host_tokens: FxHashSet<_> = examples
        .iter()
        .flat_map(|example| example.tokens.tokens.iter().map(|token| (example.host, *token)))
        .collect();
    let mut host_counts = FxHashMap::<u32, usize>::default();
    for (_, token) in host_tokens {
        *host_counts.entry(token).or_default() += 1;
    }
    host_counts.retain(|_, host_count| *host_count >= MIN_HOST_COUNT);
    // Each token's weight and sum of squared gradients.
    let mut parameters: FxHashMap<u32, [f32; 2]> =
        host_counts.into_keys().map(|token| (token, [0.0, INITIAL_GRADIENT_SUM])).collect();
    for epoch in 0..EPOCH_COUNT {
        let mut shuffled = examples.to_vec();
        shuffled.sort_by_key(|example| example.host.wrapping_mul(2 * epoch + 1).rotate_left(17));
        for Example { page, tokens, samples, .. } in shuffled {
            let get_tokens = |bag: usize| &tokens.tokens[tokens.bags[bag].range.clone()];
            // The score and the gradient of each bag that a sample has.
            let mut bags = FxHashMap::<usize, [f32; 2]>::default();
            for sample in samples {
                let score_bag = |bag: usize| {
                    let weights = get_tokens(bag)
                        .iter()
                        .filter_map(|token| parameters.get(token))
                        .map(|[weight, _]| weight);
                    [weights.sum::<f32>() * tokens.bags[bag].scale, 0.0]
                };
                let iter_bags = || PageTokens::iter_bag_indexes(page, sample.line_index);
                let log_odds =
                    iter_bags().map(|bag| bags.entry(bag).or_insert_with(|| score_bag(bag))[0]).sum();
                let gradient = (compute_sigmoid(log_odds) - sample.label as f32) * sample.weight as f32;
                iter_bags().for_each(|bag| bags.entry(bag).or_default()[1] += gradient);
            }
            let mut gradients = FxHashMap::<u32, f32>::default();
            for (bag, [_, gradient]) in bags {
                for token in get_tokens(bag) {
                    *gradients.entry(*token).or_default() += gradient * tokens.bags[bag].scale;
                }
            }
            for (token, gradient) in gradients {
                if let Some([weight, gradient_sum]) = parameters.get_mut(&token) {
                    *gradient_sum += gradient * gradient;
                    *weight -= LEARNING_RATE * gradient / gradient_sum.sqrt();
                }
            }
        }
    }
    parameters.into_iter().map(|(token, [weight, _])| (token, weight)).collect()
}
