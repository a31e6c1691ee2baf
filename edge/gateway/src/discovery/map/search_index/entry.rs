//! A page or a section that a search index has.

use porthole_wire::TermScores;

/// Limit for a location or a title that is kept from an index.
const MAX_FIELD_BYTES: usize = 500;
/// Limit for a list of an index's pages or headings that is kept until the index ends.
pub(super) const MAX_LIST_ITEMS: usize = 20_000;

#[derive(Default)]
pub(crate) struct IndexEntry {
    /// A URL, which may be relative and have a fragment.
    pub(crate) location: String,
    /// May have HTML tags.
    pub(crate) title: String,
    pub(crate) text_scores: TermScores,
    /// 0 if the index has no text for this entry.
    pub(crate) text_bytes: usize,
}

pub(super) fn truncate_field(text: &str) -> String {
    text[..text.floor_char_boundary(MAX_FIELD_BYTES)].to_owned()
}
