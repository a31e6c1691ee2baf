//! Edits the text runs of `unpdf`'s paragraphs.

use std::ops::Range;

use unpdf::{Block, InlineContent, Paragraph};

pub(super) fn extract_alphanumerics(text: &str) -> String {
    text.replace(|c: char| !c.is_alphanumeric(), "")
}

/// Includes the paragraphs of table cells.
pub(super) fn list_paragraphs(block: &mut Block) -> Vec<&mut Paragraph> {
    match block {
        Block::Paragraph(paragraph) => vec![paragraph],
        Block::Table(table) => {
            table.rows.iter_mut().flat_map(|row| &mut row.cells).flat_map(|cell| &mut cell.content).collect()
        }
        _ => Vec::new(),
    }
}

/// Returns the concatenated runs of `paragraph`, to which the range of `replace_range` refers.
pub(super) fn join_runs(paragraph: &Paragraph) -> String {
    let texts = paragraph.content.iter().map(|item| match item {
        InlineContent::Text(run) => &run.text,
        InlineContent::Link { text, .. } => text.as_str(),
        _ => "",
    });
    texts.collect()
}

pub(super) fn replace_range(paragraph: &mut Paragraph, range: Range<usize>, mut replacement: &str) {
    let mut run_start = 0;
    for item in &mut paragraph.content {
        let text = match item {
            InlineContent::Text(run) => &mut run.text,
            InlineContent::Link { text, .. } => text,
            _ => continue,
        };
        let run_end = run_start + text.len();
        if range.start < run_end && range.end >= run_start {
            let local_range = range.start.saturating_sub(run_start)..range.end.min(run_end) - run_start;
            text.replace_range(local_range, std::mem::take(&mut replacement));
        }
        run_start = run_end;
    }
}

/// Returns whether `script`, written directly after `base`, would read as more digits of a number or as a subtraction.
pub(super) fn changes_number(base: &str, script: &str) -> bool {
    base.ends_with(|c: char| c.is_ascii_digit())
        && script.trim_start_matches(['-', '−', '–', '+']).starts_with(|c: char| c.is_ascii_digit())
}
