//! Converts `anydoc`'s model to the marked text that `scripts/extract/markers.js` produces for a page, so that files and
//! pages share one renderer.

use std::collections::HashMap;

use anydoc::model::{
    Block, CellSlot, Document, ImageSource, Inline, LinkTarget, List, Style, Table, checkbox_text,
    inlines_to_plain_text,
};
use porthole_wire::limits;

use crate::subprocess::file::FileOptions;

// `PartFilter` inserts these private-use characters for what the model cannot represent.
pub(super) const SUPERSCRIPT_MARKER: char = '\u{10fff0}';
pub(super) const SUBSCRIPT_MARKER: char = '\u{10fff1}';
pub(super) const SCRIPT_END_MARKER: char = '\u{10fff2}';
pub(super) const SLIDE_MARKER: char = '\u{10fff3}';
pub(super) const HIDDEN_SLIDE_MARKER: char = '\u{10fff4}';

const MARK_START: char = '\u{fdd0}';
const MARK_END: char = '\u{fdd1}';
const MARK_CLOSE: char = '\u{fdd2}';
/// Includes the marks, which take several times the bytes of a table's text.
const MAX_OUTPUT_BYTES: usize = 2 * limits::MAX_PAGE_CHARS;

struct MarkedTextWriter<'a> {
    options: &'a FileOptions,
    output: String,
    /// The last character of text, or `None` at the start of the output, a cell or a list item.
    last_char: Option<char>,
    pending_break_count: usize,
    /// The marker of the script that ended at `last_char`, and whether it was given a prefix.
    previous_script: Option<(char, bool)>,
    current_script: Option<(char, bool)>,
    is_in_cell: bool,
    is_in_slide: bool,
    list_depth: usize,
    /// By note ID, in the order of first reference.
    note_numbers: HashMap<String, usize>,
}

/// Returns the text, and whether it is truncated.
pub(super) fn write_marked_text(document: &Document, options: &FileOptions) -> (String, bool) {
    let mut writer = MarkedTextWriter {
        options,
        output: String::new(),
        last_char: None,
        pending_break_count: 0,
        previous_script: None,
        current_script: None,
        is_in_cell: false,
        is_in_slide: false,
        list_depth: 0,
        note_numbers: HashMap::new(),
    };
    let mut slide_number = 0;
    for blocks in document.blocks.chunk_by(|_, next| find_slide_marker(next).is_none()) {
        if let Some(marker) = find_slide_marker(&blocks[0]) {
            slide_number += 1;
            writer.write_slide(slide_number, marker == HIDDEN_SLIDE_MARKER, &blocks[1..]);
        } else {
            writer.write_blocks(blocks);
        }
    }
    writer.write_notes(document);
    let is_truncated = writer.is_full();
    (writer.output, is_truncated)
}

fn find_slide_marker(block: &Block) -> Option<char> {
    let (Block::Paragraph(content) | Block::Heading { content, .. }) = block else { return None };
    let [Inline::Text { text, .. }] = content.as_slice() else { return None };
    text.parse().ok().filter(|marker| matches!(*marker, SLIDE_MARKER | HIDDEN_SLIDE_MARKER))
}

/// Returns what must precede `script` for it not to read as a part of the word or number that ends in `base`.
fn select_script_prefix(marker: char, base: char, script: &str) -> Option<char> {
    let is_symbol = script.starts_with(|c: char| !c.is_alphanumeric() && !"-−–+(".contains(c));
    // The digits after a decimal separator may be in the next run.
    let is_fraction = script.strip_prefix(['.', ',']).is_some_and(|digits| {
        digits.starts_with(char::is_numeric) || (digits.is_empty() && base.is_numeric())
    });
    if base.is_whitespace() || (is_symbol && !is_fraction) {
        None
    } else if marker == SUPERSCRIPT_MARKER {
        let is_ordinal =
            base.is_numeric() && ["st", "nd", "rd", "th", "e", "er", "º", "ª"].contains(&script.trim());
        (!is_ordinal).then_some('^')
    } else {
        let is_chemical_index = !base.is_numeric() && script.starts_with(char::is_numeric);
        (!is_chemical_index).then_some('_')
    }
}

impl MarkedTextWriter<'_> {
    fn is_full(&self) -> bool {
        self.output.len() > MAX_OUTPUT_BYTES
    }

    fn ensure_line_breaks(&mut self, break_count: usize) {
        self.pending_break_count = self.pending_break_count.max(break_count);
    }

    fn flush_line_breaks(&mut self) {
        let break_count = std::mem::take(&mut self.pending_break_count);
        if break_count > 0 && self.last_char.is_some() {
            self.output.push_str(match (self.is_in_cell, self.options.as_markdown) {
                (true, false) => " ",
                (false, _) if break_count > 1 => "\n\n",
                _ => "\n",
            });
            (self.last_char, self.previous_script) = (None, None);
        }
    }

    /// Marks what `write_content` writes. Plain text needs only the marks of headings and links.
    fn write_element(&mut self, mark: (&str, usize, &str), write_content: impl FnOnce(&mut Self)) {
        let is_marked = self.options.as_markdown || matches!(mark.0, "heading" | "link");
        if is_marked {
            let mark = serde_json::json!(mark).to_string().replace(MARK_END, "");
            self.output.extend([MARK_START].into_iter().chain(mark.chars()).chain([MARK_END]));
        }
        write_content(self);
        self.output.extend(is_marked.then_some(MARK_CLOSE));
    }

    fn write_text(&mut self, text: &str) {
        for (offset, c) in text.char_indices() {
            match c {
                SUPERSCRIPT_MARKER | SUBSCRIPT_MARKER => self.start_script(c, &text[offset + c.len_utf8()..]),
                SCRIPT_END_MARKER => self.previous_script = self.current_script.take(),
                SLIDE_MARKER | HIDDEN_SLIDE_MARKER | MARK_START | MARK_END | MARK_CLOSE => {}
                '\n' if self.is_in_cell => self.ensure_line_breaks(1),
                _ if c.is_whitespace() && (self.last_char.is_none() || self.pending_break_count > 0) => {}
                _ => {
                    self.flush_line_breaks();
                    let follows_prefixed_script =
                        self.previous_script.take().is_some_and(|(_, has_prefix)| has_prefix);
                    self.output.extend((follows_prefixed_script && c.is_alphanumeric()).then_some(' '));
                    self.output.push(if c == '\t' && self.is_in_cell { ' ' } else { c });
                    self.last_char = Some(c);
                }
            }
        }
    }

    fn start_script(&mut self, marker: char, rest: &str) {
        // One script is often several runs.
        self.current_script =
            self.previous_script.take().filter(|(previous_marker, _)| *previous_marker == marker);
        if self.current_script.is_none() {
            let script = rest.split(SCRIPT_END_MARKER).next().unwrap_or_default();
            let base = self.last_char.filter(|_| self.pending_break_count == 0).unwrap_or(' ');
            let prefix = select_script_prefix(marker, base, script);
            self.output.extend(prefix);
            self.current_script = Some((marker, prefix.is_some()));
        }
    }

    fn write_styled_text(&mut self, text: &str, style: Style) {
        let (kind, inner_style) = match style {
            _ if text.trim().is_empty() => return self.write_text(text),
            Style { strike: true, .. } => ("strikethrough", Style { strike: false, ..style }),
            Style { bold: true, .. } => ("strong", Style { bold: false, ..style }),
            Style { italic: true, .. } => ("emphasis", Style { italic: false, ..style }),
            Style { code: true, .. } => ("code", Style::PLAIN),
            _ => return self.write_text(text),
        };
        self.write_element((kind, 0, ""), |writer| writer.write_styled_text(text, inner_style));
    }

    fn write_inlines(&mut self, inlines: &[Inline]) {
        let is_struck = |inline: &Inline| matches!(inline, Inline::Text { style, .. } if style.strike);
        for group in inlines.chunk_by(|left, right| is_struck(left) == is_struck(right)) {
            // In plain text, struck text would otherwise read as if it still applied.
            let delimiter = if is_struck(&group[0]) && !self.options.as_markdown { "~~" } else { "" };
            self.write_text(delimiter);
            for inline in group {
                self.write_inline(inline);
            }
            self.write_text(delimiter);
        }
    }

    fn write_inline(&mut self, inline: &Inline) {
        match inline {
            Inline::Text { text, style } => self.write_styled_text(text, *style),
            Inline::Link { content, target: LinkTarget::External(url) } if self.options.includes_links => {
                self.write_element(("link", 0, url), |writer| writer.write_inlines(content));
            }
            Inline::Link { content, .. } => self.write_inlines(content),
            Inline::Image { alt, .. } if !self.options.as_markdown && !alt.trim().is_empty() => {
                self.write_text(&format!("[Image: {}]", alt.trim()));
            }
            Inline::Image { alt, .. } if alt.trim().is_empty() => self.write_text("[Image]"),
            Inline::Image { alt, source } => {
                let url = if let ImageSource::External(url) = source { url } else { "" };
                self.write_element(("image", 0, url), |writer| writer.write_text(alt));
            }
            Inline::NoteRef(id) => {
                let number = self.get_note_number(id);
                self.write_text(&format!("[{number}]"));
            }
            Inline::LineBreak => self.ensure_line_breaks(1),
            Inline::Math(tex) => self.write_formula(tex),
            Inline::Checkbox(is_checked) => self.write_text(checkbox_text(*is_checked)),
            Inline::Anchor(_) => {}
        }
    }

    fn write_formula(&mut self, tex: &str) {
        self.write_element(("formula", 0, ""), |writer| writer.write_text(tex));
    }

    fn get_note_number(&mut self, id: &str) -> usize {
        let next_number = self.note_numbers.len() + 1;
        *self.note_numbers.entry(id.to_owned()).or_insert(next_number)
    }

    fn write_blocks(&mut self, blocks: &[Block]) {
        let break_count = if self.list_depth > 0 { 1 } else { 2 };
        for block in blocks {
            if self.is_full() {
                return;
            }
            self.ensure_line_breaks(break_count);
            match block {
                Block::Heading { level, content, .. } if !self.is_in_cell => {
                    self.write_heading(*level, "", content);
                }
                Block::Heading { content, .. } | Block::Paragraph(content) => self.write_inlines(content),
                Block::List(list) => self.write_list(list),
                Block::Table(table) => self.write_table(table),
                Block::BlockQuote(blocks) => self.write_element(("quote", 0, ""), |writer| {
                    // In a slide, `anydoc` uses a quote only for this.
                    if writer.is_in_slide {
                        writer.write_text("Speaker notes: ");
                        writer.last_char = None;
                    }
                    writer.write_blocks(blocks);
                }),
                Block::CodeBlock { lang, text } => {
                    self.flush_line_breaks();
                    // Keeps the indentation of the first line.
                    self.last_char = Some(' ');
                    let language = lang.as_deref().unwrap_or_default();
                    self.write_element(("codeBlock", 0, language), |writer| {
                        writer.write_text(text.trim_end().trim_start_matches('\n'));
                    });
                }
                Block::Math(tex) => self.write_formula(tex),
                Block::Rule => {}
            }
        }
    }

    fn write_heading(&mut self, level: u8, prefix: &str, content: &[Inline]) {
        self.ensure_line_breaks(2);
        self.write_element(("heading", level.into(), ""), |writer| {
            writer.write_text(prefix);
            writer.write_inlines(content);
        });
    }

    fn write_slide(&mut self, number: usize, is_hidden: bool, blocks: &[Block]) {
        let title_index = blocks.iter().position(|block| matches!(block, Block::Heading { .. }));
        let (before_title, after_title) = blocks.split_at(title_index.unwrap_or(blocks.len()));
        let label = format!("Slide {number}{}", if is_hidden { " (hidden)" } else { "" });
        if let Some(Block::Heading { content, .. }) = after_title.first() {
            let title = inlines_to_plain_text(content).replace('\n', " ");
            self.write_heading(1, &format!("{label}: {title}"), &[]);
        } else {
            self.write_heading(1, &label, &[]);
        }
        self.is_in_slide = true;
        self.write_blocks(before_title);
        self.write_blocks(after_title.get(1..).unwrap_or_default());
    }

    fn write_list(&mut self, list: &List) {
        let indent = if self.is_in_cell { String::new() } else { "  ".repeat(self.list_depth) };
        self.list_depth += 1;
        self.write_element(("list", 0, ""), |writer| {
            for (index, item) in (0..).zip(&list.items) {
                let label = item
                    .marker_label
                    .clone()
                    .unwrap_or_else(|| list.marker.label(list.start.saturating_add(index)));
                writer.ensure_line_breaks(1);
                writer.flush_line_breaks();
                if writer.is_in_cell || !writer.options.as_markdown {
                    writer.output.push_str(&indent);
                    writer.write_text(&format!("{label} "));
                    writer.last_char = None;
                }
                let value = label.trim_matches(|c: char| !c.is_alphanumeric());
                writer.write_element(("item", 0, value), |writer| writer.write_blocks(&item.blocks));
                writer.last_char.get_or_insert(' ');
            }
        });
        self.list_depth -= 1;
    }

    fn write_table(&mut self, table: &Table) {
        fn get_blocks(slot: &CellSlot) -> Option<&[Block]> {
            match slot {
                CellSlot::Origin(cell) if !cell.is_empty() => Some(&cell.blocks),
                _ => None,
            }
        }
        let rows = table.grid.iter().filter(|row| row.iter().any(|slot| get_blocks(slot).is_some()));
        // A nested table, or one of a single column, is written as its cells' blocks.
        if self.is_in_cell || table.grid.iter().all(|row| row.len() < 2) {
            for blocks in rows.flatten().filter_map(get_blocks) {
                self.write_blocks(blocks);
            }
            return;
        }
        self.write_element(("table", 0, ""), |writer| {
            for (row_index, row) in rows.enumerate() {
                if writer.is_full() {
                    return;
                }
                writer.ensure_line_breaks(1);
                writer.flush_line_breaks();
                let cells =
                    row.iter().enumerate().filter_map(|(column, slot)| Some((column, get_blocks(slot)?)));
                writer.write_element(("row", 0, ""), |writer| writer.write_cells(cells, row_index == 0));
            }
        });
    }

    /// Each of `cells` is a column index and that cell's content.
    fn write_cells<'a>(&mut self, cells: impl Iterator<Item = (usize, &'a [Block])>, is_header: bool) {
        let mut previous_column = 0;
        self.is_in_cell = true;
        for (column, blocks) in cells {
            self.output.extend(std::iter::repeat_n('\t', column - previous_column));
            (previous_column, self.last_char, self.previous_script) = (column, None, None);
            self.write_element(("cell", column, if is_header { "h" } else { "" }), |writer| {
                writer.write_blocks(blocks);
            });
        }
        (self.is_in_cell, self.last_char, self.pending_break_count) = (false, Some(' '), 0);
    }

    fn write_notes(&mut self, document: &Document) {
        let mut notes: Vec<_> =
            document.notes.iter().map(|note| (self.get_note_number(&note.id), &note.blocks)).collect();
        notes.sort_by_key(|(number, _)| *number);
        if !notes.is_empty() {
            self.write_heading(1, "Footnotes", &[]);
        }
        for (number, blocks) in notes {
            self.ensure_line_breaks(2);
            self.write_text(&format!("[{number}] "));
            self.last_char = None;
            self.write_blocks(blocks);
            self.last_char.get_or_insert(' ');
        }
    }
}
