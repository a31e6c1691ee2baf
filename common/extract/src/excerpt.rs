//! Selects the part of a rendered text that one response contains.

use porthole_wire::{Outline, PageBody, SplitMode, TextChunk, TextRange, Warning};

use crate::{find, indexed_text::IndexedText};

/// Returns the `window` of `text` for one response, or the passages that match `find`.
pub fn build_excerpt(text: &IndexedText, window: TextRange, find: Option<&str>) -> PageBody {
    if let Some(query) = find {
        return PageBody::Matches(find::find_best_passages(text, query, window));
    }
    let chunk = text.build_chunk(window, SplitMode::Anywhere);
    let rest = if chunk.end < chunk.total_chars { text.build_outline(chunk.end) } else { Outline::default() };
    PageBody::Chunk(chunk, rest)
}

/// Like `build_excerpt`, for a `list` with one item on each line. With `find`, the chunk's offsets count only the
/// matching lines, and its fingerprint is still that of `list`.
pub fn build_list_excerpt(
    list: &IndexedText,
    window: TextRange,
    find: Option<&str>,
    warnings: &mut Vec<Warning>,
) -> PageBody {
    let chunk = if let Some(query) = find {
        let matching_lines = find::find_best_lines(list.as_str(), query);
        warnings.push(Warning::LinesFiltered {
            matched_count: matching_lines.len(),
            total_count: list.as_str().lines().count(),
        });
        let chunk = TextChunk::from_text(&matching_lines.join("\n"), window, SplitMode::AfterLine);
        TextChunk { fingerprint: list.fingerprint(), ..chunk }
    } else {
        list.build_chunk(window, SplitMode::AfterLine)
    };
    PageBody::Chunk(chunk, Outline::default())
}
