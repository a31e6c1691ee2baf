//! Pairs each term of a description list, and each label of a collapsible section, with the text that it names.

use std::{collections::HashMap, ops::Range};

use porthole_wire::UntrustedText;

use crate::document::{Document, ElementKind};

/// The maximum length of a term or a heading in a label.
pub(super) const MAX_TITLE_CHARS: usize = 80;
/// A label whose section has no marked end extends to the next label only if that is this near.
const MAX_UNMARKED_SECTION_BYTES: usize = 2_000;

pub(super) struct Definition {
    /// The terms, separated by commas.
    pub(super) title: UntrustedText,
    /// The byte range of the terms and their description.
    pub(super) range: Range<usize>,
    pub(super) term_end: usize,
}

/// Consecutive terms that share a description. Ranges are in the output.
struct TermGroup {
    title: String,
    term_range: Range<usize>,
    /// The end of the last `ElementKind::Definition` that follows the terms.
    definition_end: Option<usize>,
    /// The end of the enclosing `ElementKind::Block`, such as a `dl` or a `details` element.
    block_end: Option<usize>,
    /// Whether the block starts with these terms and has no others.
    labels_block: bool,
}

/// Returns the definitions of `document` in order. `get_output_range` returns an element's byte range in `output`,
/// which is empty if it is unknown.
pub(super) fn find_definitions(
    document: &Document,
    output: &str,
    get_output_range: impl Fn(usize) -> Range<usize>,
) -> Vec<Definition> {
    let elements = &document.elements;
    let is_heading = |index: usize| elements[index].mark.kind == ElementKind::Heading;
    let (mut groups, mut ancestors) = (Vec::<TermGroup>::new(), Vec::<usize>::new());
    let (mut last_group_by_parent, mut label_starts) = (HashMap::new(), Vec::new());
    for (index, element) in elements.iter().enumerate() {
        while ancestors.pop_if(|ancestor| elements[*ancestor].subtree_end <= index).is_some() {}
        let parent = ancestors.last().copied();
        ancestors.push(index);
        let kind = element.mark.kind;
        if !matches!(kind, ElementKind::Term | ElementKind::Definition | ElementKind::Heading) {
            continue;
        }
        let range = get_output_range(index);
        let last_group = last_group_by_parent.get(&parent).map(|group: &usize| &mut groups[*group]);
        let is_adjacent = |end: usize| output.get(end..range.start).is_some_and(|gap| gap.trim().is_empty());
        match (kind, last_group) {
            _ if range.is_empty() => {}
            (ElementKind::Heading, _) => label_starts.push((range.start, kind)),
            (ElementKind::Definition, Some(group))
                if is_adjacent(group.definition_end.unwrap_or(group.term_range.end)) =>
            {
                group.definition_end = Some(range.end);
            }
            (ElementKind::Definition, _) => {}
            // The heading labels the text already.
            _ if ancestors.iter().copied().chain(document.get_descendant_range(index)).any(is_heading) => {}
            (_, Some(group)) if group.definition_end.is_none() && is_adjacent(group.term_range.end) => {
                group.title.extend([", ", document.get_element_text(index)]);
                group.term_range.end = range.end;
            }
            (_, previous_group) => {
                if let Some(group) = previous_group {
                    group.labels_block = false;
                }
                let block = parent.filter(|parent| elements[*parent].mark.kind == ElementKind::Block);
                last_group_by_parent.insert(parent, groups.len());
                label_starts.push((range.start, kind));
                groups.push(TermGroup {
                    title: document.get_element_text(index).to_owned(),
                    term_range: range,
                    definition_end: None,
                    block_end: block.map(|block| get_output_range(block).end),
                    labels_block: block
                        .is_some_and(|block| elements[block].range.start == element.range.start),
                });
            }
        }
    }
    let definitions = groups.into_iter().filter_map(|group| {
        let TermGroup {
            title,
            term_range: Range { start, end: term_end },
            definition_end,
            block_end,
            labels_block,
        } = group;
        let end = definition_end.or(block_end.filter(|_| labels_block)).unwrap_or_else(|| {
            estimate_section_end(output, term_end, &label_starts).min(block_end.unwrap_or(usize::MAX))
        });
        (end > term_end).then(|| Definition {
            title: UntrustedText::from_single_line(&title, MAX_TITLE_CHARS),
            range: start..end,
            term_end,
        })
    });
    definitions.collect()
}

/// Returns the start of the next term if it is near, and otherwise the end of the paragraph after `term_end`.
/// `label_starts` has the offsets of all terms and headings in order.
fn estimate_section_end(output: &str, term_end: usize, label_starts: &[(usize, ElementKind)]) -> usize {
    let next_label = label_starts.get(label_starts.partition_point(|(start, _)| *start < term_end));
    let max_end = output.floor_char_boundary(term_end + MAX_UNMARKED_SECTION_BYTES);
    match next_label {
        Some(&(start, ElementKind::Term)) if start <= max_end => start,
        _ => {
            let end =
                output.floor_char_boundary(next_label.map_or(max_end, |(start, _)| max_end.min(*start)));
            let rest = output[output.floor_char_boundary(term_end)..end].trim_start();
            rest.find("\n\n").map_or(end, |length| end - rest.len() + length)
        }
    }
}
