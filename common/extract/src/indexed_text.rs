//! Rendered text from which many excerpts can be taken without hashing or counting it again.

use porthole_wire::{
    Heading, Outline, SplitMode, TextChunk, TextRange, compute_fingerprint, limits, sample_headings,
};

use crate::{
    definitions::Definition,
    rendered_text::{RenderedText, Section},
};

/// Converting an offset scans at most this many bytes.
const BLOCK_BYTES: usize = 4_096;

pub struct IndexedText {
    pub(super) rendered: RenderedText,
    /// For each multiple of `BLOCK_BYTES` up to the text's length, the number of characters that start before it.
    block_char_offsets: Vec<usize>,
    pub(super) total_chars: usize,
    fingerprint: u32,
}

impl From<RenderedText> for IndexedText {
    fn from(mut rendered: RenderedText) -> Self {
        rendered.text.shrink_to_fit();
        rendered.sections.shrink_to_fit();
        rendered.definitions.shrink_to_fit();
        let (text, mut total_chars) = (&rendered.text, 0);
        let count_block = |start| {
            let char_offset = total_chars;
            let block = text.ceil_char_boundary(start)..text.ceil_char_boundary(start + BLOCK_BYTES);
            total_chars += text[block].chars().count();
            char_offset
        };
        let block_char_offsets = (0..=text.len()).step_by(BLOCK_BYTES).map(count_block).collect();
        Self { fingerprint: compute_fingerprint(text), rendered, block_char_offsets, total_chars }
    }
}

impl IndexedText {
    pub fn as_str(&self) -> &str {
        &self.rendered.text
    }

    pub fn total_chars(&self) -> usize {
        self.total_chars
    }

    pub fn fingerprint(&self) -> u32 {
        self.fingerprint
    }

    /// Returns the approximate size of the heap allocations.
    pub fn estimate_heap_bytes(&self) -> usize {
        let get_size = |section: &Section| size_of::<Section>() + 2 * section.title.as_untrusted_str().len();
        let get_definition_size =
            |definition: &Definition| size_of::<Definition>() + 2 * definition.title.as_untrusted_str().len();
        self.as_str().len()
            + size_of_val(&*self.block_char_offsets)
            + self.rendered.sections.iter().map(get_size).sum::<usize>()
            + self.rendered.definitions.iter().map(get_definition_size).sum::<usize>()
    }

    pub(super) fn to_char_offset(&self, byte_offset: usize) -> usize {
        let (text, block) = (self.as_str(), byte_offset / BLOCK_BYTES);
        self.block_char_offsets[block]
            + text[text.ceil_char_boundary(block * BLOCK_BYTES)..byte_offset].chars().count()
    }

    /// Returns the text's length if `char_offset` is past the end.
    pub(super) fn to_byte_offset(&self, char_offset: usize) -> usize {
        let block = self.block_char_offsets.partition_point(|offset| *offset <= char_offset) - 1;
        let (text, remaining_chars) = (self.as_str(), char_offset - self.block_char_offsets[block]);
        let start = text.ceil_char_boundary(block * BLOCK_BYTES);
        text[start..].char_indices().nth(remaining_chars).map_or(text.len(), |(offset, _)| start + offset)
    }

    pub(super) fn build_chunk(&self, window: TextRange, split_mode: SplitMode) -> TextChunk {
        let rest = &self.as_str()[self.to_byte_offset(window.offset)..];
        TextChunk::from_rest(rest, window, split_mode, self.total_chars, self.fingerprint)
    }

    /// Returns the character offset of the line that holds the fragment's target, if the text exceeds `max_chars`.
    pub fn find_fragment_start(&self, max_chars: usize) -> Option<usize> {
        let (text, fragment_offset) =
            (self.as_str(), self.rendered.fragment_offset.filter(|_| self.total_chars > max_chars)?);
        let rest = text.get(fragment_offset..)?.trim_start_matches('\n');
        let line_start = text[..text.len() - rest.len()].rfind('\n')? + 1;
        (!rest.is_empty()).then(|| self.to_char_offset(line_start))
    }

    /// Returns a sample of the headings from `char_offset` on.
    pub(super) fn build_outline(&self, char_offset: usize) -> Outline {
        let (start, all_sections) = (self.to_byte_offset(char_offset), &self.rendered.sections);
        let rest = &all_sections[all_sections.partition_point(|section| section.byte_offset < start)..];
        let mut sections = sample_headings(rest, limits::MAX_OUTLINE_HEADINGS, |section| section.level);
        sections.sort_by_key(|section| section.byte_offset);
        let headings = sections.into_iter().map(|Section { level, title, byte_offset }| Heading {
            level: *level,
            title: title.clone(),
            offset: self.to_char_offset(*byte_offset),
        });
        Outline { headings: headings.collect(), total_count: rest.len() }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn indexed_chunk_equals_unindexed_chunk(
            runs in prop::collection::vec(("[a\n😀é中]", prop_oneof![0..3_000_usize, Just(BLOCK_BYTES)]), 0..5),
            offset in 0..9_000_usize,
        ) {
            let text: String = runs.iter().map(|(character, count)| character.repeat(*count)).collect();
            let indexed = IndexedText::from(RenderedText::from_plain_text(text.clone()));
            let window = TextRange { offset, max_chars: 100 };
            let expected = TextChunk::from_text(&text, window, SplitMode::Anywhere);
            prop_assert_eq!(indexed.to_char_offset(indexed.to_byte_offset(offset)), expected.start);
            prop_assert_eq!(indexed.build_chunk(window, SplitMode::Anywhere), expected);
        }
    }
}
