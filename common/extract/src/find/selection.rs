//! Fills a reply with the best passages, joins those that are adjacent, and labels them.

use std::ops::Range;

use porthole_wire::{Passage, UntrustedText};

use super::{
    passages::SplitText,
    scopes::ScopeKind,
    splitter::{ends_sentence, is_table_row},
};
use crate::{definitions::MAX_TITLE_CHARS, indexed_text::IndexedText};

/// The length of the offset and the line breaks that the gateway adds to each passage.
const PASSAGE_OVERHEAD_CHARS: usize = 20;
/// The length of the field name that the gateway adds to a table header.
const TABLE_HEADER_OVERHEAD_CHARS: usize = 12;
const MAX_TABLE_HEADER_CHARS: usize = 200;
/// Selection ends when this many passages have not fitted.
const MAX_SKIPPED_PASSAGES: usize = 10;
/// The label of a passage in the same scope as the one before it.
const SAME_SCOPE_LABEL: &str = "…";

/// Adjacent passages of one scope.
struct PassageGroup {
    indexes: Range<usize>,
    scope: usize,
    /// The indexes of the scopes whose titles the label or the text shows.
    shown_scopes: Vec<usize>,
    passage: Passage,
}

impl PassageGroup {
    /// The label omits what `earlier_groups` or the group's own text show, unless that makes it ambiguous.
    fn new(
        indexed_text: &IndexedText,
        split_text: &SplitText<'_>,
        indexes: Range<usize>,
        earlier_groups: &[Self],
    ) -> Self {
        let first = &split_text.passages[indexes.start];
        let text = &split_text.text[first.range.start..split_text.passages[indexes.end - 1].range.end];
        let (scope, is_best) = (&split_text.scopes[first.scope], earlier_groups.is_empty());
        let is_redundant = |index: usize| {
            if index == first.scope {
                scope.starts_topic()
                    && scope.title_range.start == first.range.start
                    && text.contains(scope.title)
            } else {
                (scope.is_title_unique || split_text.scopes[index].kind == ScopeKind::Section { level: 1 })
                    && earlier_groups.iter().any(|group| group.shown_scopes.contains(&index))
            }
        };
        let shown_scopes: Vec<_> =
            split_text.iter_enclosing_scopes(indexes.start).take(if is_best { 3 } else { 2 }).collect();
        let scope_titles = if first.scope > 0 && earlier_groups.iter().any(|group| group.scope == first.scope)
        {
            vec![SAME_SCOPE_LABEL]
        } else {
            let labelled_scopes = shown_scopes.iter().rev().filter(|index| is_best || !is_redundant(**index));
            labelled_scopes.map(|index| split_text.scopes[*index].title).collect()
        };
        let row_title = UntrustedText::from_single_line(first.row_title, MAX_TITLE_CHARS);
        let titles = scope_titles.into_iter().chain([row_title.as_untrusted_str()]);
        let passage = Passage {
            offset: indexed_text.to_char_offset(first.range.start),
            heading_path: titles.filter(|title| !title.is_empty()).collect::<Vec<_>>().join(" > ").into(),
            table_header: UntrustedText::from_single_line(
                &first.table_header.replace('\t', " | "),
                MAX_TABLE_HEADER_CHARS,
            ),
            text: text.to_owned().into(),
        };
        Self { indexes, scope: first.scope, shown_scopes, passage }
    }

    fn count_chars(&self) -> usize {
        let Passage { heading_path, table_header, text, .. } = &self.passage;
        let char_counts =
            [heading_path, table_header, text].map(|part| part.as_untrusted_str().chars().count());
        let header_overhead = if table_header.is_empty() { 0 } else { TABLE_HEADER_OVERHEAD_CHARS };
        PASSAGE_OVERHEAD_CHARS + header_overhead + char_counts.iter().sum::<usize>()
    }
}

/// Returns the index of the next passage if the one at `index` ends inside a sentence, a list or a code block.
fn find_continuation(split_text: &SplitText<'_>, index: usize) -> Option<usize> {
    let text = split_text.get_passage_text(index);
    (split_text.continues_previous(index + 1) && !ends_sentence(text) && !text.lines().any(is_table_row))
        .then_some(index + 1)
}

/// Returns the passages at `ranked_indexes` that fit in `max_chars` with their labels, best first but grouped
/// by scope. The best one is always returned, truncated if necessary.
pub(super) fn select_passages(
    indexed_text: &IndexedText,
    split_text: &SplitText<'_>,
    ranked_indexes: &[usize],
    max_chars: usize,
) -> Vec<Passage> {
    let Some((&best_index, other_indexes)) = ranked_indexes.split_first() else {
        return Vec::new();
    };
    let mut groups = vec![PassageGroup::new(indexed_text, split_text, best_index..best_index + 1, &[])];
    let mut used_chars = groups[0].count_chars();
    let mut skipped_count = 0;
    for index in find_continuation(split_text, best_index).into_iter().chain(other_indexes.iter().copied()) {
        if skipped_count == MAX_SKIPPED_PASSAGES {
            break;
        }
        if groups.iter().any(|group| group.indexes.contains(&index)) {
            continue;
        }
        let previous = groups
            .iter()
            .position(|group| group.indexes.end == index && split_text.continues_previous(index));
        let next = groups
            .iter()
            .position(|group| group.indexes.start == index + 1 && split_text.continues_previous(index + 1));
        let indexes = previous.map_or(index, |position| groups[position].indexes.start)
            ..next.map_or(index + 1, |position| groups[position].indexes.end);
        // The joined group takes the position of its best member.
        let joined_positions = || previous.into_iter().chain(next);
        let position = joined_positions().min().unwrap_or(groups.len());
        let group = PassageGroup::new(indexed_text, split_text, indexes, &groups[..position]);
        let replaced_chars: usize = joined_positions().map(|position| groups[position].count_chars()).sum();
        let total_chars = used_chars - replaced_chars + group.count_chars();
        if total_chars > max_chars {
            skipped_count += 1;
            continue;
        }
        used_chars = total_chars;
        groups.retain(|other| !group.indexes.contains(&other.indexes.start));
        groups.insert(position, group);
    }
    let best_text = &mut groups[0].passage.text;
    *best_text = best_text.as_untrusted_str().chars().take(max_chars).collect::<String>().into();
    let scopes: Vec<_> = groups.iter().map(|group| group.scope).collect();
    groups.sort_by_cached_key(|group| scopes.iter().position(|scope| *scope == group.scope));
    groups.into_iter().map(|group| group.passage).collect()
}
