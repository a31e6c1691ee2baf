//! Splits text into lines.

use std::ops::Range;

/// Returns the byte ranges of the non-blank lines of `text`, without trailing whitespace.
pub(crate) fn iter_line_ranges(text: &str) -> impl Iterator<Item = Range<usize>> {
    let mut next_offset = 0;
    text.split_inclusive('\n').filter_map(move |line| {
        let (start, trimmed) = (next_offset, line.trim_end());
        next_offset += line.len();
        (!trimmed.is_empty()).then_some(start..start + trimmed.len())
    })
}
