//! Corrects three errors of `unpdf`'s layout analysis. A cheap test on the page's text precedes each correction, which
//! is then made only on the evidence of the text's positions.

use std::sync::LazyLock;

use regex::Regex;
use unpdf::{Block, Page, Table, TableCell};

use super::{
    inline::{extract_alphanumerics, join_runs, list_paragraphs, replace_range},
    layout::{DropCap, PageLayout, convert_block, has_column_gap, is_capital_letter},
};

/// The minimum mean length of the cells of each column, in a table that may be lines of prose.
const MIN_PROSE_LINE_BYTES: usize = 30;
/// A drop cap is misplaced within this many words of its paragraph's start.
const MAX_DROP_CAP_WORDS: usize = 60;

/// Matches a number and what may be its exponent, which `unpdf` separates by a space in a table cell.
static SPLIT_EXPONENT_PATTERN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"[0-9] [-−–+]?[0-9]{1,2}(?:[^0-9]|\z)").expect("SPLIT_EXPONENT_PATTERN is a valid regex")
});

/// Returns whether lines of adjacent columns remain joined.
pub(super) fn repair_page<'a>(page: &mut Page, get_layout: &dyn Fn() -> &'a PageLayout) -> bool {
    let has_split_exponent =
        iter_tables(page).any(|table| SPLIT_EXPONENT_PATTERN.is_match(&table.plain_text()));
    if page.ruled_tables == 0 && (has_split_exponent || iter_tables(page).any(has_prose_columns)) {
        remove_false_tables(page, get_layout());
    }
    if has_split_exponent {
        join_exponents_in_tables(page, get_layout());
    }
    if may_have_drop_cap(page) {
        for drop_cap in get_layout().iter_drop_caps() {
            move_drop_cap(&mut page.elements, &drop_cap);
        }
    }
    let has_prose_table =
        iter_tables(page).any(|table| has_prose_columns(table) && joins_paragraphs(table, get_layout()));
    // A paper's first page often has a narrow column beside the abstract.
    let may_interleave = page.number == 1 || page.ambiguous_layout_regions > 0;
    page.ruled_tables == 0 && (has_prose_table || (may_interleave && get_layout().has_interleaved_columns()))
}

fn iter_tables(page: &Page) -> impl Iterator<Item = &Table> {
    page.elements.iter().filter_map(|block| if let Block::Table(table) = block { Some(table) } else { None })
}

fn has_prose_columns(table: &Table) -> bool {
    table.column_count() > 1
        && (0..table.column_count()).all(|column| {
            let cells = table.rows.iter().filter_map(|row| row.cells.get(column));
            cells.map(|cell| cell.plain_text().len()).sum::<usize>()
                >= MIN_PROSE_LINE_BYTES * table.rows.len()
        })
}

/// Returns whether the cells of `table` are lines taken from paragraphs in adjacent columns.
fn joins_paragraphs(table: &Table, layout: &PageLayout) -> bool {
    let normalize_cell = |cell: &TableCell| extract_alphanumerics(&cell.plain_text());
    let cells: Vec<_> = table.rows.iter().flat_map(|row| &row.cells).map(normalize_cell).collect();
    // Such a paragraph continues outside the table.
    let paragraphs = layout
        .blocks
        .iter()
        .map(|block| block.lines.iter().map(|line| extract_alphanumerics(&line.text())).collect::<Vec<_>>());
    let lines: Vec<_> =
        paragraphs.filter(|lines| lines.iter().any(|line| !cells.contains(line))).flatten().collect();
    4 * cells.iter().filter(|cell| lines.contains(cell)).count() >= 3 * cells.len()
}

/// Returns whether each row of `table` is a line without a gap between columns.
fn splits_lines(table: &Table, layout: &PageLayout) -> bool {
    let lines = layout.iter_lines().filter(|line| !has_column_gap(line));
    let lines: Vec<_> = lines.map(|line| extract_alphanumerics(&line.text())).collect();
    table.rows.iter().all(|row| lines.contains(&extract_alphanumerics(&row.plain_text())))
}

/// Replaces the page's blocks by those of `layout` if all its tables are false.
fn remove_false_tables(page: &mut Page, layout: &PageLayout) {
    let is_prose = |table: &Table| has_prose_columns(table) && joins_paragraphs(table, layout);
    if !iter_tables(page).all(|table| is_prose(table) || splits_lines(table, layout)) {
        return;
    }
    let get_key = |block: &Block| {
        let mut text = String::new();
        block.append_plain_text(&mut text);
        extract_alphanumerics(&text)
    };
    // A block that is unchanged keeps its emphasis and links.
    let originals = page.elements.drain(..).filter(|block| !matches!(block, Block::Table(_)));
    let mut originals: Vec<_> = originals.map(|block| (get_key(&block), block)).collect();
    for block in layout.blocks.iter().filter(|block| !block.is_empty()).map(convert_block) {
        let key = get_key(&block);
        let index = originals.iter().position(|(original_key, _)| !key.is_empty() && *original_key == key);
        page.elements.push(index.map_or(block, |index| originals.remove(index).1));
    }
}

fn join_exponents_in_tables(page: &mut Page, layout: &PageLayout) {
    let tables = page.elements.iter_mut().filter(|block| matches!(block, Block::Table(_)));
    let mut paragraphs: Vec<_> = tables.flat_map(list_paragraphs).collect();
    for (base, exponent) in layout.iter_exponents() {
        let pattern = format!(" {base} {exponent} ");
        let found = paragraphs
            .iter_mut()
            .find_map(|paragraph| Some((format!(" {} ", join_runs(paragraph)).find(&pattern)?, paragraph)));
        if let Some((offset, paragraph)) = found {
            let space_offset = offset + base.len();
            replace_range(paragraph, space_offset..space_offset + 1, "^");
        }
    }
}

/// Looks for a single capital letter in or beside a paragraph whose first word lacks an initial capital or is all capitals.
fn may_have_drop_cap(page: &Page) -> bool {
    let get_text = |block: &Block| {
        if let Block::Paragraph(paragraph) = block { join_runs(paragraph) } else { String::new() }
    };
    let texts: Vec<_> = page.elements.iter().map(get_text).collect();
    let has_letter_block = texts.iter().any(|text| is_capital_letter(text.trim()));
    // A letter that is often a word of its own, such as the name of a language, would select nearly every page.
    let is_rare_letter = |word: &str| {
        is_capital_letter(word)
            && texts.iter().flat_map(|text| text.split(' ')).filter(|other| *other == word).count() < 4
    };
    texts.iter().enumerate().any(|(index, text)| {
        let mut chars = text.chars().map(char::is_uppercase);
        let lacks_initial = text.starts_with(char::is_lowercase)
            || (chars.next() == Some(true) && chars.next() == Some(true));
        let words = texts[index..].iter().take(2).flat_map(|text| text.split(' '));
        lacks_initial && (has_letter_block || words.take(MAX_DROP_CAP_WORDS).any(is_rare_letter))
    })
}

fn move_drop_cap(
    blocks: &mut Vec<Block>,
    DropCap { letter, first_line, baseline_line }: &DropCap,
) -> Option<()> {
    let find_paragraph = |find_offset: &dyn Fn(&str) -> Option<usize>| {
        blocks.iter().enumerate().find_map(|(index, block)| match block {
            Block::Paragraph(paragraph) => Some((index, find_offset(&join_runs(paragraph))?)),
            _ => None,
        })
    };
    let (target_index, _) = find_paragraph(&|text| text.starts_with(first_line).then_some(0))?;
    let find_before_line = |separator: &'static str| {
        let pattern = format!("{letter}{separator}{baseline_line}");
        let (index, offset) = find_paragraph(&|text| text.find(&pattern))?;
        Some((index, offset..offset + letter.len() + separator.len()))
    };
    let (source_index, range) = find_before_line(" ").or_else(|| find_before_line("")).or_else(|| {
        let (index, length) = find_paragraph(&|text| (text.trim() == *letter).then_some(text.len()))?;
        Some((index, 0..length))
    })?;
    replace_range(list_paragraphs(&mut blocks[source_index]).pop()?, range, "");
    replace_range(list_paragraphs(&mut blocks[target_index]).pop()?, 0..0, letter);
    blocks.retain(|block| !matches!(block, Block::Paragraph(paragraph) if join_runs(paragraph).is_empty()));
    Some(())
}

#[cfg(test)]
mod tests {
    use unpdf::{
        TableRow,
        parser::{BlockType, TextBlock, TextLine, TextSpan},
    };

    use super::*;

    fn format_line(side: &str, number: u8) -> String {
        format!("the {side} column of the paper goes on in line {number}")
    }

    /// Returns the repaired text of a table that has the first two of each column's `line_count` lines.
    fn repair_two_columns(line_count: u8) -> String {
        let build_column = |(side, x)| {
            let spans = (0..line_count).map(|n| {
                TextSpan::new(format_line(side, n), x, 700.0 - 12.0 * f32::from(n), 10.0, String::new())
            });
            TextBlock::new(spans.map(|span| TextLine::from_spans(vec![span])).collect(), BlockType::Paragraph)
        };
        let layout = PageLayout { blocks: [("left", 72.0), ("right", 320.0)].map(build_column).into() };
        let rows = [0, 1].map(|n| TableRow::from_strings([format_line("left", n), format_line("right", n)]));
        let mut page = Page::new(2, 612.0, 792.0);
        page.add_block(Block::Table(Table { rows: rows.into(), ..Table::new() }));
        assert!(!repair_page(&mut page, &|| &layout));
        page.plain_text()
    }

    #[test]
    fn table_of_lines_from_longer_paragraphs_is_removed() {
        let paragraphs = ["left", "right"].map(|side| [0, 1, 2].map(|n| format_line(side, n)).join(" "));
        assert_eq!(repair_two_columns(3), paragraphs.join("\n\n"));
    }

    #[test]
    fn table_of_long_cells_is_preserved() {
        assert!(repair_two_columns(2).starts_with(&format!("{}\t", format_line("left", 0))));
    }
}
