//! Restores what a reader of the kept lines cannot do without, whatever the model scored it.
//!
//! The training labels are plain text, and often lack a page's title, code, tables, captions and footnotes.

use std::ops::Range;

use enumset::enum_set;
use rustc_hash::FxHashSet;

use super::{
    page::Page,
    roles::{Role, RoleSet},
};
use crate::{document::ElementKind, markdown::is_data_table};

/// Nothing is restored in a block with one of these roles, unless the block has a kept line.
const BOILERPLATE_ROLES: RoleSet = enum_set!(
    Role::Navigation | Role::Footer | Role::SideColumn | Role::Overlay | Role::Comments | Role::Form
);
/// A block is part of the content if it has this many kept bytes for each dropped one.
const MIN_SELECTED_RATIO: usize = 2;
/// A caption, question or heading amid more dropped text than this belongs to that text.
const MAX_DROPPED_CONTEXT_BYTES: usize = 200;
/// A link whose text is at most this long, such as `[12]`, may refer to a footnote.
const MAX_FOOTNOTE_LABEL_BYTES: usize = 6;
/// The size of a footnote, an answer or a warning that is restored.
const MAX_NOTE_LINES: usize = 12;
const MAX_LIST_LINES: usize = 8;
const MAX_LABEL_BYTES: usize = 100;
/// A line between kept lines is restored from this probability on, because losing it is worse than keeping it.
const MIN_GAP_PROBABILITY: f32 = 0.25;
const MAX_LEAD_LINES: usize = 12;

/// A kind of block that is kept or dropped whole.
#[derive(Clone, Copy, PartialEq, Eq)]
enum UnitKind {
    /// The target of a footnote reference in a kept line.
    Referenced,
    /// Code, a table of data or a list of footnotes.
    Data,
    /// A figure, a warning, a term or a question with its answer.
    Annotation,
    Heading,
}

/// The kept region of a page, as the model chose it.
struct Region<'a> {
    page: &'a Page<'a>,
    /// For each line, the number of bytes before it that are kept, and that are dropped and not part of a unit.
    byte_offsets: Vec<[usize; 2]>,
}

fn list_footnote_ids<'a>(page: &Page<'a>, is_selected: &[bool]) -> FxHashSet<&'a str> {
    let references = page.tree.document.filter_by_kind(ElementKind::Link).filter(|link| {
        let line_index = page.tree.lines.partition_point(|line| line.range.end <= link.range.start);
        let label = &page.tree.document.text[link.range.clone()];
        label.len() <= MAX_FOOTNOTE_LABEL_BYTES
            && label.matches(char::is_alphabetic).count() <= 1
            && is_selected[line_index]
    });
    references
        .filter_map(|link| Some(link.mark.value.split_once('#')?.1))
        .filter(|id| !id.is_empty())
        .collect()
}

/// Returns the outermost block that starts at the line after `block`.
fn find_next_block(page: &Page<'_>, block: usize) -> Option<usize> {
    let (blocks, start) = (&page.tree.blocks, page.tree.blocks[block].lines.end);
    let index = blocks.partition_point(|block| block.lines.start < start);
    blocks.get(index).is_some_and(|block| block.lines.start == start).then_some(index)
}

fn list_units(page: &Page<'_>, is_selected: &[bool]) -> Vec<(usize, UnitKind)> {
    let (blocks, footnote_ids) = (&page.tree.blocks, list_footnote_ids(page, is_selected));
    let terms = (0..blocks.len()).filter(|index| page.block_roles[*index].contains(Role::Term));
    let answers: FxHashSet<_> = terms.filter_map(|term| find_next_block(page, term)).collect();
    let find_unit_kind = |index: usize| {
        let (block, roles) = (&blocks[index], page.block_roles[index]);
        let is_navigation = || {
            let lines = &page.tree.lines[block.lines.clone()];
            let link_bytes: usize = lines.iter().map(|line| line.link_bytes).sum();
            let is_dropped = !is_selected[block.lines.clone()].contains(&true);
            is_dropped && link_bytes * 4 > lines.iter().map(|line| line.text.len() * 3).sum()
        };
        let is_table = roles.contains(Role::Table)
            && block.element.is_some_and(|element| is_data_table(page.tree.document, element));
        let is_short = block.lines.len() <= MAX_NOTE_LINES;
        // Without links or controls, an `aside` is a warning or a fact box.
        let is_plain = |line: usize| {
            page.tree.lines[line].link_bytes == 0 && !page.statistics[line].roles.contains(Role::Control)
        };
        let is_note = is_short
            && (answers.contains(&index)
                || (roles.contains(Role::Aside) && block.lines.clone().all(is_plain)));
        if roles.contains(Role::Heading) {
            Some(UnitKind::Heading)
        } else if is_short && block.get_layout().is_some_and(|layout| footnote_ids.contains(&*layout.id)) {
            Some(UnitKind::Referenced)
        } else if !roles.is_disjoint(Role::Code | Role::Footnote) || (is_table && !is_navigation()) {
            Some(UnitKind::Data)
        } else {
            let is_annotation =
                is_note || !roles.is_disjoint(Role::Figure | Role::Term | Role::Definition | Role::Details);
            (is_annotation && !is_navigation()).then_some(UnitKind::Annotation)
        }
    };
    (0..blocks.len()).filter_map(|index| Some((index, find_unit_kind(index)?))).collect()
}

impl<'a> Region<'a> {
    fn new(page: &'a Page<'a>, is_selected: &[bool], units: &[(usize, UnitKind)]) -> Self {
        let mut is_in_unit = vec![false; is_selected.len()];
        for (block, _) in units {
            is_in_unit[page.tree.blocks[*block].lines.clone()].fill(true);
        }
        let mut byte_offsets = vec![[0; 2]];
        for (index, line) in page.tree.lines.iter().enumerate() {
            let mut offsets = byte_offsets[index];
            if is_selected[index] || !is_in_unit[index] {
                offsets[usize::from(!is_selected[index])] += line.text.len();
            }
            byte_offsets.push(offsets);
        }
        Self { page, byte_offsets }
    }

    /// Returns the kept bytes and the dropped bytes of `lines`.
    fn count_bytes(&self, lines: Range<usize>) -> [usize; 2] {
        [0, 1].map(|index| self.byte_offsets[lines.end][index] - self.byte_offsets[lines.start][index])
    }

    /// Whether the nearest line on each side of `lines` is kept, apart from dropped units.
    fn has_selected_neighbors(&self, lines: Range<usize>) -> bool {
        let (start, end) = (self.byte_offsets[lines.start], self.byte_offsets[lines.end]);
        let previous = self.byte_offsets.partition_point(|offsets| *offsets < start).checked_sub(1);
        let next = self.byte_offsets.get(self.byte_offsets.partition_point(|offsets| *offsets <= end));
        previous.is_some_and(|index| self.byte_offsets[index][0] < start[0])
            && next.is_some_and(|offsets| offsets[0] > end[0])
            && self.page.statistics[lines.start].roles.is_disjoint(BOILERPLATE_ROLES)
    }

    /// Whether a block around `block` is part of the content, and no block in between has nothing kept and either a
    /// boilerplate role or more than `max_dropped_bytes`.
    fn is_in_content(&self, block: usize, max_dropped_bytes: usize) -> bool {
        for index in self.page.tree.iter_ancestors(block).chain([0]) {
            let [selected_bytes, dropped_bytes] =
                self.count_bytes(self.page.tree.blocks[index].lines.clone());
            let is_boilerplate = dropped_bytes > max_dropped_bytes
                || !self.page.block_roles[index].is_disjoint(BOILERPLATE_ROLES);
            if selected_bytes > MIN_SELECTED_RATIO * dropped_bytes {
                return true;
            } else if selected_bytes == 0 && is_boilerplate {
                break;
            }
        }
        false
    }

    fn is_between_selected_lines(&self, lines: &Range<usize>) -> bool {
        [0..lines.end, lines.start..self.page.tree.lines.len()]
            .into_iter()
            .all(|side| self.count_bytes(side)[0] > 0)
    }
}

/// Restores the probable lines between kept ones, and single short lines such as a label or the next post's author.
fn restore_gaps(region: &Region<'_>, probabilities: &[f32], is_selected: &mut [bool]) {
    for (index, line) in region.page.tree.lines.iter().enumerate() {
        let lines = index..index + 1;
        let is_label = || {
            line.text.len() <= MAX_LABEL_BYTES
                && line.link_bytes == 0
                && region.has_selected_neighbors(lines.clone())
        };
        is_selected[index] = is_selected[index]
            || (region.page.statistics[index].roles.is_disjoint(BOILERPLATE_ROLES | Role::Control)
                && region.is_between_selected_lines(&lines)
                && (probabilities[index] >= MIN_GAP_PROBABILITY || is_label())
                && region.is_in_content(line.block, usize::MAX));
    }
}

fn restore_heading(region: &Region<'_>, block: usize, is_selected: &mut [bool]) {
    let (page, lines) = (region.page, region.page.tree.blocks[block].lines.clone());
    let is_inside = |block: usize| {
        region.is_between_selected_lines(&page.tree.blocks[block].lines)
            && region.is_in_content(block, MAX_DROPPED_CONTEXT_BYTES)
    };
    let is_title =
        lines.contains(&page.title_line) && region.count_bytes(lines.end..is_selected.len())[0] > 0;
    let introduces_selected_text = (is_title || is_selected.get(lines.end) == Some(&true))
        && page.statistics[lines.start].roles.is_disjoint(BOILERPLATE_ROLES - Role::Form);
    if introduces_selected_text || is_inside(block) {
        is_selected[lines].fill(true);
        // A heading is of no use without its short list, even one of links.
        let is_short_list = |next: &usize| {
            let next_block = &page.tree.blocks[*next];
            next_block.get_kind() == ElementKind::List
                && next_block.lines.len() <= MAX_LIST_LINES
                && is_inside(*next)
        };
        if let Some(list) = find_next_block(page, block).filter(is_short_list) {
            is_selected[page.tree.blocks[list].lines.clone()].fill(true);
        }
    }
}

/// Restores the plain lines between the title and the first paragraph, such as a price, a date or a warning.
fn restore_lead(page: &Page<'_>, is_selected: &mut [bool]) {
    let mut lead = (page.title_line..is_selected.len()).take(MAX_LEAD_LINES);
    let end = lead.find(|index| is_selected[*index] && page.statistics[*index].prose_bytes > 0);
    for (index, is_selected) in
        is_selected.iter_mut().enumerate().take(end.unwrap_or(0)).skip(page.title_line + 1)
    {
        *is_selected |= page.tree.lines[index].link_bytes == 0
            && page.statistics[index].roles.is_disjoint((BOILERPLATE_ROLES - Role::Form) | Role::Control);
    }
}

pub(super) fn restore_lines(page: &Page<'_>, probabilities: &[f32], is_selected: &mut [bool]) {
    let units = list_units(page, is_selected);
    let get_lines = |block: usize| page.tree.blocks[block].lines.clone();
    let region = Region::new(page, is_selected, &units);
    for (block, kind) in units.iter().filter(|(_, kind)| *kind != UnitKind::Heading) {
        let max_dropped_bytes = if *kind == UnitKind::Data { usize::MAX } else { MAX_DROPPED_CONTEXT_BYTES };
        if *kind == UnitKind::Referenced
            || region.has_selected_neighbors(get_lines(*block))
            || region.is_in_content(*block, max_dropped_bytes)
        {
            is_selected[get_lines(*block)].fill(true);
        }
    }
    let region = Region::new(page, is_selected, &units);
    restore_gaps(&region, probabilities, is_selected);
    restore_lead(page, is_selected);
    // In reverse order, so that a heading is restored with the subheading below it.
    for (block, _) in units.iter().rev().filter(|(_, kind)| *kind == UnitKind::Heading) {
        restore_heading(&region, *block, is_selected);
    }
}
