//! Chooses the lines to keep from their probabilities.

use super::{page::Page, roles::Role};
use crate::numbers::to_float;

/// Below this expected F1 score, the whole page is returned.
const MIN_EXPECTED_F1: f32 = 0.3;
/// Multiplies the odds of a line in a side column. The training pages have few style sheets, and so few side columns.
const SIDE_COLUMN_ODDS_FACTOR: f32 = 0.05;
/// A line raises the expected F1 score exactly when its probability exceeds half of that score. This is slightly less,
/// because losing content is worse than keeping boilerplate.
const THRESHOLD_FACTOR: f32 = 0.47;

pub(super) fn apply_layout(page: &Page<'_>, mut probabilities: Vec<f32>) -> Vec<f32> {
    for (probability, line) in probabilities.iter_mut().zip(&page.statistics) {
        if line.roles.contains(Role::Overlay) {
            *probability = 0.0;
        } else if line.roles.contains(Role::SideColumn) {
            let reduced = *probability * SIDE_COLUMN_ODDS_FACTOR;
            *probability = reduced / (reduced + 1.0 - *probability);
        }
    }
    probabilities
}

/// Returns the highest expected F1 score over all prefixes of the lines sorted by descending probability.
fn compute_best_expected_f1(page: &Page<'_>, probabilities: &[f32]) -> f32 {
    let word_counts = page.statistics.iter().map(|line| to_float(line.words.len()));
    let mut ranked: Vec<_> = probabilities.iter().copied().zip(word_counts).collect();
    ranked.sort_unstable_by(|a, b| b.0.total_cmp(&a.0));
    let content_words: f32 = ranked.iter().map(|(probability, word_count)| probability * word_count).sum();
    let scores =
        ranked.iter().scan((0.0, 0.0), |(correct_words, selected_words), (probability, word_count)| {
            (*correct_words, *selected_words) =
                (*correct_words + probability * word_count, *selected_words + word_count);
            Some(2.0 * *correct_words / (*selected_words + content_words))
        });
    scores.fold(0.0, f32::max)
}

/// Returns whether to keep each line, or `None` if the main content cannot be identified.
pub(super) fn select_lines(page: &Page<'_>, probabilities: &[f32]) -> Option<Vec<bool>> {
    let expected_f1 = compute_best_expected_f1(page, probabilities);
    let is_selected: Vec<_> =
        probabilities.iter().map(|probability| *probability > expected_f1 * THRESHOLD_FACTOR).collect();
    // The model picks something even on a page that has only navigation.
    let has_content = page.statistics.iter().zip(&is_selected).any(|(line, is_selected)| {
        *is_selected && (line.prose_bytes > 0 || !line.roles.contains(Role::Navigation))
    });
    (has_content && expected_f1 >= MIN_EXPECTED_F1).then_some(is_selected)
}
