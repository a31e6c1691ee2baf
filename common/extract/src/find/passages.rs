//! Splits a text into passages, each with its scope and its position in a table.

use std::ops::Range;

use super::{
    scopes::{Scope, Segment, build_scopes},
    splitter::{is_table_row, measure_passage},
};
use crate::{lines::iter_line_ranges, rendered_text::RenderedText};

const MAX_TABLE_LABEL_BYTES: usize = 400;
/// Passages with more whitespace between them are not adjacent.
const MAX_GAP_BYTES: usize = 40;

pub(super) struct PassageSpan<'a> {
    pub(super) range: Range<usize>,
    pub(super) scope: usize,
    /// The number of earlier passages in `scope`, not counting one that is only the title.
    pub(super) index_in_scope: usize,
    pub(super) is_title_only: bool,
    /// The table's first row, if the passage starts in a later one.
    pub(super) table_header: &'a str,
    /// The row's first cell, if the passage starts after it.
    pub(super) row_title: &'a str,
}

pub(super) struct SplitText<'a> {
    pub(super) text: &'a str,
    pub(super) scopes: Vec<Scope<'a>>,
    pub(super) passages: Vec<PassageSpan<'a>>,
}

impl<'a> SplitText<'a> {
    /// Omits the text before the byte offset `start_offset`.
    pub(super) fn new(rendered: &'a RenderedText, start_offset: usize) -> Self {
        let (text, (scopes, segments)) = (&*rendered.text, build_scopes(rendered));
        let (mut passages, mut passage_counts) = (Vec::new(), vec![0; scopes.len()]);
        for Segment { range, scope } in segments {
            let end = range.start + text[range.clone()].trim_end().len();
            let mut rest = text[start_offset.clamp(range.start, end)..end].trim_start();
            while !rest.is_empty() {
                let start = end - rest.len();
                let title_length = scopes[scope].title_range.end.saturating_sub(start);
                let length = measure_passage(rest, title_length);
                let is_title_only = title_length > 0
                    && !rest
                        .get(title_length..length)
                        .is_some_and(|body| body.contains(char::is_alphanumeric));
                passages.push(PassageSpan {
                    range: start..start + rest[..length].trim_end().len(),
                    scope,
                    index_in_scope: passage_counts[scope],
                    is_title_only,
                    table_header: "",
                    row_title: "",
                });
                passage_counts[scope] += usize::from(!is_title_only);
                rest = rest[length..].trim_start();
            }
        }
        set_table_labels(text, &mut passages);
        Self { text, scopes, passages }
    }

    /// Returns the indexes of the scopes around the passage at `index`, innermost first, without the root.
    pub(super) fn iter_enclosing_scopes(&self, index: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(self.passages[index].scope), |scope| Some(self.scopes[*scope].parent))
            .take_while(|scope| *scope > 0)
    }

    /// Returns whether the passage at `index` exists and is adjacent to the previous one, in the same scope.
    pub(super) fn continues_previous(&self, index: usize) -> bool {
        matches!(self.passages.get(index.wrapping_sub(1)..=index), Some([previous, passage])
            if previous.scope == passage.scope && passage.range.start - previous.range.end <= MAX_GAP_BYTES)
    }

    pub(super) fn get_passage_text(&self, index: usize) -> &'a str {
        &self.text[self.passages[index].range.clone()]
    }
}

/// A table starts after a blank line and contains no blank lines. A line without cells continues the previous row.
fn set_table_labels<'a>(text: &'a str, passages: &mut [PassageSpan<'a>]) {
    let truncate = |label: &'a str| &label[..label.floor_char_boundary(MAX_TABLE_LABEL_BYTES)];
    let mut pending_passages = passages.iter_mut().peekable();
    let (mut header, mut row_title, mut previous_end) = ("", "", 0);
    for range in iter_line_ranges(text) {
        if text[previous_end..range.start].matches('\n').nth(1).is_some() {
            (header, row_title) = ("", "");
        }
        previous_end = range.end;
        let line = text[range.clone()].trim_start();
        let is_row = is_table_row(line);
        if is_row {
            row_title = truncate(line.trim_start_matches("| ").split(['\t', '|']).next().unwrap_or_default());
        }
        while let Some(passage) = pending_passages.next_if(|passage| passage.range.start < range.end) {
            passage.table_header = header;
            if !is_row || passage.range.start > range.end - line.len() {
                passage.row_title = row_title.trim_end();
            }
        }
        // A Markdown table without a header starts with an empty row.
        if is_row && header.is_empty() && line.contains(char::is_alphanumeric) {
            header = truncate(line);
        }
    }
}
