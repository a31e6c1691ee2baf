//! Selects the better of two captures of a page.

use std::collections::HashMap;

use super::{
    capture::PageCapture,
    heuristics::{MAX_PLACEHOLDER_CHARS, is_near_empty},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum CaptureChoice {
    Later,
    /// The later capture only removes content.
    Earlier,
    /// The later capture adds content, but removes too much.
    EarlierDespiteNewContent,
}

/// Selects the better of two captures. Timers add late content, but also trigger paywalls, "session expired" notices
/// and redirects.
pub(super) fn select_capture(
    earlier: &PageCapture,
    later: &PageCapture,
    recycles_rows: bool,
) -> CaptureChoice {
    if earlier.match_count == Some(0) && later.match_count != Some(0) {
        return CaptureChoice::Later;
    }
    // Changed numbers are ignored unless `recycles_rows`, where they distinguish the rows of a list.
    let (removed_bytes, added_bytes) =
        compute_word_diff(earlier.get_visible_text(), later.get_visible_text(), recycles_rows);
    let has_new_content = added_bytes > 0
        || (removed_bytes > 0
            && compute_word_diff(earlier.get_visible_text(), later.get_visible_text(), true).1 > 0);
    let is_better = if later.match_count == Some(0) && earlier.match_count != Some(0) {
        false
    } else if earlier.version.document_count != later.version.document_count {
        is_near_empty(earlier.get_visible_text())
            && (added_bytes > removed_bytes
                || earlier.appears_incomplete
                || earlier.get_visible_text().to_lowercase().contains("redirect"))
    } else if removed_bytes == 0 || recycles_rows {
        removed_bytes == 0
    } else {
        let is_placeholder =
            earlier.get_visible_text().len() < MAX_PLACEHOLDER_CHARS && added_bytes >= 4 * removed_bytes;
        let has_finished_loading = earlier.appears_incomplete
            && (removed_bytes < MAX_PLACEHOLDER_CHARS || added_bytes > removed_bytes);
        // Examples: a hint removed when a counter ends, a rotating headline, or a word replaced by a price.
        let is_minor_edit = has_new_content
            && removed_bytes < MAX_PLACEHOLDER_CHARS
            && (removed_bytes < earlier.get_visible_text().len() / 10
                || (added_bytes == 0 && removed_bytes < 20));
        has_finished_loading
            || is_placeholder
            || is_minor_edit
            || (added_bytes > removed_bytes && removed_bytes < earlier.get_visible_text().len() / 2)
    };
    match (is_better, has_new_content) {
        (true, _) => CaptureChoice::Later,
        (false, false) => CaptureChoice::Earlier,
        (false, _) => CaptureChoice::EarlierDespiteNewContent,
    }
}

/// Whether `collected`, captured after the page's lists were scrolled, can replace `earlier`. It cannot if the page has
/// meanwhile replaced its content.
pub(super) fn is_superset_capture(collected: &PageCapture, earlier: &PageCapture) -> bool {
    let (removed_bytes, added_bytes) =
        compute_word_diff(&earlier.document.text, &collected.document.text, true);
    collected.version.document_count == earlier.version.document_count
        && (added_bytes >= removed_bytes || removed_bytes < MAX_PLACEHOLDER_CHARS)
}

/// Returns the total bytes of the words only in `earlier`, and of the words only in `later`.
fn compute_word_diff(earlier: &str, later: &str, includes_numbers: bool) -> (usize, usize) {
    let is_separator = |c: char| !(c.is_alphabetic() || (includes_numbers && c.is_numeric()));
    let mut counts: HashMap<&str, (usize, usize)> = HashMap::new();
    earlier.split(is_separator).for_each(|word| counts.entry(word).or_default().0 += word.len());
    later.split(is_separator).for_each(|word| counts.entry(word).or_default().1 += word.len());
    counts.values().fold((0, 0), |(removed_bytes, added_bytes), (before, after)| {
        (removed_bytes + before.saturating_sub(*after), added_bytes + after.saturating_sub(*before))
    })
}
