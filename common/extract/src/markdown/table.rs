//! Distinguishes data tables from layout tables.

use crate::document::{Document, ElementKind};

const MAX_CELL_BYTES: usize = 3_000;
const MAX_COLUMNS: usize = 200;

pub(super) struct TableRow {
    pub(super) index: usize,
    /// Element indexes of the non-empty cells, in column order.
    pub(super) cells: Vec<usize>,
}

/// Returns the rows and the column count, or `None` if Markdown cannot represent the table.
pub(super) fn parse_data_table(document: &Document, table_index: usize) -> Option<(Vec<TableRow>, usize)> {
    let get_mark = |index: usize| &document.elements[index].mark;
    let (mut rows, mut column_count) = (Vec::<TableRow>::new(), 0);
    // A header of one cell is a caption, such as the file name above a code listing.
    let has_header = document.get_descendant_range(table_index).any(|index| {
        let mark = get_mark(index);
        mark.kind == ElementKind::Cell && mark.number > 0 && !mark.value.is_empty()
    });
    for index in document.get_descendant_range(table_index) {
        let row = rows.last_mut().filter(|row| document.get_descendant_range(row.index).contains(&index));
        match (get_mark(index).kind, row) {
            (ElementKind::Table, _) | (ElementKind::Row, Some(_)) => return None,
            (ElementKind::CodeBlock, _) if !has_header && document.get_element_text(index).contains('\n') => {
                return None;
            }
            (ElementKind::Row, None) => rows.push(TableRow { index, cells: Vec::new() }),
            (ElementKind::Cell, Some(row)) => {
                let is_preceding_cell = |last: &usize| {
                    get_mark(*last).number < get_mark(index).number
                        && document.elements[*last].subtree_end <= index
                };
                if !row.cells.last().is_none_or(is_preceding_cell)
                    || document.get_element_text(index).len() > MAX_CELL_BYTES
                {
                    return None;
                }
                row.cells.push(index);
                column_count = column_count.max(get_mark(index).number + 1);
            }
            _ => {}
        }
    }
    let count_non_whitespace =
        |index: &usize| document.get_element_text(*index).chars().filter(|c| !c.is_whitespace()).count();
    let is_all_cells = |row: &TableRow| {
        row.cells.iter().map(count_non_whitespace).sum::<usize>() == count_non_whitespace(&row.index)
    };
    (rows.len() > 1 && (2..=MAX_COLUMNS).contains(&column_count) && rows.iter().all(is_all_cells))
        .then_some((rows, column_count))
}
