//! Formats the fidelity benchmark's summary, and the details of each page.

use std::{fmt::Write, path::PathBuf};

use super::{
    compare::{Difference, Source},
    notes::{NoteClassification, explains_difference},
    views::RegionKind,
};
use crate::{TargetResults, print_table_header, print_table_row};

/// The share of pages that may have a needless note.
const MAX_NEEDLESS_PERCENT: usize = 5;

pub(super) struct PageResult {
    pub(super) site_name: String,
    pub(super) page: String,
    pub(super) screenshot_path: PathBuf,
    pub(super) text_path: PathBuf,
    pub(super) notes: Vec<(String, NoteClassification)>,
    pub(super) differences: Vec<Difference>,
}

impl PageResult {
    fn is_explained(&self, difference: &Difference) -> bool {
        self.notes.iter().any(|(note, _)| explains_difference(note, difference))
    }

    fn count_unexplained(&self, source: Source) -> usize {
        let differences = self.differences.iter().filter(|difference| difference.source == source);
        differences.filter(|difference| !self.is_explained(difference)).count()
    }

    fn count_notes(&self, classification: NoteClassification) -> usize {
        self.notes.iter().filter(|note| note.1 == classification).count()
    }

    /// A difference that only OCR saw may be noise, unless it is on a canvas, of which the tree has no text.
    fn has_silent_difference(&self) -> bool {
        self.differences.iter().any(|difference| {
            let is_on_canvas = difference.region_kind == Some(RegionKind::Canvas);
            (difference.source <= Source::Collapsed || is_on_canvas) && !self.is_explained(difference)
        })
    }

    pub(super) fn format_details(&self) -> String {
        let mut details = format!(
            "## {} {}\n\nText: {}\nScreenshot: {}\n\n",
            self.site_name,
            self.page,
            self.text_path.display(),
            self.screenshot_path.display()
        );
        for (note, classification) in &self.notes {
            writeln!(details, "- Note ({classification:?}): {note}").unwrap();
        }
        for difference in &self.differences {
            let Difference { source, expected, actual, missing_tokens, bounds, region_kind } = difference;
            let status = if self.is_explained(difference) { "explained" } else { "unexplained" };
            let region = region_kind.map_or_default(|kind| format!(" in {kind:?}"));
            let change = actual.as_ref().map_or("is missing".to_owned(), |actual| {
                format!("lacks {:?} in {actual:?}", missing_tokens.join(" "))
            });
            let (x, y) = (bounds.x, bounds.y);
            writeln!(details, "- {source:?}, {status}, at {x:.0},{y:.0}{region}: {expected:?} {change}")
                .unwrap();
        }
        details + "\n"
    }
}

fn print_totals_row(name: &str, results: &[PageResult]) {
    let counters: [fn(&PageResult) -> usize; 13] = [
        |_| 1,
        |result| result.has_silent_difference().into(),
        |result| result.count_unexplained(Source::Both),
        |result| result.count_unexplained(Source::Tree),
        |result| result.count_unexplained(Source::Collapsed),
        |result| result.count_unexplained(Source::Ocr),
        |result| result.differences.iter().filter(|difference| result.is_explained(difference)).count(),
        |result| result.count_unexplained(Source::IconName),
        |result| result.count_unexplained(Source::Image),
        |result| result.count_notes(NoteClassification::Confirmed),
        |result| result.count_notes(NoteClassification::Unconfirmed),
        |result| result.count_notes(NoteClassification::Needless),
        |result| result.count_notes(NoteClassification::ClosedNetwork),
    ];
    let totals = counters.map(|counter| results.iter().map(counter).sum::<usize>().to_string());
    print_table_row(std::iter::once(name.to_owned()).chain(totals));
}

/// `results` must be grouped by site.
pub(super) fn print_summary(targets: &mut TargetResults, results: &[PageResult]) {
    print_table_header(&[
        "Site",
        "Pages",
        "With a silent difference",
        "Unexplained lines: both views",
        "Tree only",
        "Collapsed",
        "OCR only",
        "Explained lines",
        "Icon names",
        "Lines in images",
        "Notes: confirmed",
        "Unconfirmed",
        "Needless",
        "Closed network",
    ]);
    for site_results in results.chunk_by(|a, b| a.site_name == b.site_name) {
        print_totals_row(&site_results[0].site_name, site_results);
    }
    print_totals_row("All", results);
    println!();
    let page_count = results.len();
    let silent_count = results.iter().filter(|result| result.has_silent_difference()).count();
    targets.record_result(
        silent_count == 0,
        &format!("{silent_count} of {page_count} pages have a difference that no note explains (target 0)"),
    );
    let needless_count =
        results.iter().filter(|result| result.count_notes(NoteClassification::Needless) > 0).count();
    targets.record_result(
        needless_count * 100 <= page_count * MAX_NEEDLESS_PERCENT,
        &format!(
            "{needless_count} of {page_count} pages have a needless note (target {MAX_NEEDLESS_PERCENT}%)"
        ),
    );
}
