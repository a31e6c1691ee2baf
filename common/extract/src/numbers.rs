//! Arithmetic on sizes and scores.

#[expect(clippy::cast_precision_loss, reason = "scores need only a few significant digits")]
pub(crate) fn to_float(count: usize) -> f32 {
    count as f32
}

/// Returns 0 if `denominator` is 0.
pub(crate) fn compute_ratio(numerator: f32, denominator: f32) -> f32 {
    if denominator == 0.0 { 0.0 } else { numerator / denominator }
}

/// Converts log-odds to a probability.
pub fn compute_sigmoid(log_odds: f32) -> f32 {
    1.0 / (1.0 + (-log_odds).exp())
}

/// Returns the inverse document frequency of BM25 for a word that `frequency` of `passage_count` passages contain.
pub(crate) fn compute_idf(frequency: f32, passage_count: usize) -> f32 {
    ((to_float(passage_count) - frequency + 0.5) / (frequency + 0.5)).ln_1p()
}
