//! Renders a `Document` as GitHub-flavoured Markdown.

mod escape;
mod table;
#[cfg(test)]
mod tests;
mod writer;

use std::ops::Range;

use self::{
    escape::{build_code_fence, encode_link_destination},
    writer::MarkdownWriter,
};
use crate::{
    definitions::find_definitions,
    document::{Document, Element, ElementKind, ElementMark},
    rendered_text::{RenderedText, Section},
};

struct MarkdownRenderer<'a> {
    document: &'a Document,
    includes_links: bool,
    writer: MarkdownWriter,
    sections: Vec<Section>,
    /// The output range of each element, with the line breaks before it. Empty inside a heading or a table cell.
    output_ranges: Vec<Range<usize>>,
    /// The output length at the end of the last list item. An item that starts there needs no blank line.
    last_item_end: Option<usize>,
    /// The output offset of `Document::fragment_offset`.
    fragment_offset: Option<usize>,
}

pub(super) fn render_markdown(document: &Document, includes_links: bool) -> RenderedText {
    let mut renderer = MarkdownRenderer {
        document,
        includes_links,
        writer: MarkdownWriter::default(),
        sections: Vec::new(),
        output_ranges: vec![0..0; document.elements.len()],
        last_item_end: None,
        fragment_offset: None,
    };
    renderer.render_range(0..document.text.len(), 0..document.elements.len());
    let MarkdownRenderer {
        writer: MarkdownWriter { output: text, .. },
        sections,
        output_ranges,
        fragment_offset,
        ..
    } = renderer;
    let definitions = find_definitions(document, &text, |index| {
        let Range { start, end } = output_ranges[index];
        text.get(start..end).map_or(0..0, |output| end - output.trim_start().len()..end)
    });
    RenderedText { text, sections, definitions, fragment_offset }
}

pub(super) fn is_data_table(document: &Document, table_index: usize) -> bool {
    table::parse_data_table(document, table_index).is_some()
}

impl MarkdownRenderer<'_> {
    /// Renders the text in `rest` and the `elements` inside it.
    fn render_range(&mut self, mut rest: Range<usize>, elements: Range<usize>) {
        let document = self.document;
        for index in document.iter_siblings(elements) {
            let range = &document.elements[index].range;
            self.render_text(rest.start..range.start);
            let output_start = self.writer.output.len();
            self.render_element(index);
            if self.writer.line_break_replacement.is_none() {
                self.output_ranges[index] = output_start..self.writer.output.len();
            }
            rest.start = range.end;
        }
        self.render_text(rest);
    }

    fn render_text(&mut self, mut range: Range<usize>) {
        let is_in_range = |offset: &usize| (range.start..=range.end).contains(offset);
        if let Some(offset) = self.document.fragment_offset.filter(is_in_range) {
            self.writer.write_text(&self.document.text[range.start..offset]);
            self.fragment_offset.get_or_insert(self.writer.output.len());
            range.start = offset;
        }
        self.writer.write_text(&self.document.text[range]);
    }

    /// Sets `fragment_offset` to the output line that is `line_count` lines before the last one.
    fn set_fragment_line(&mut self, line_count: usize) {
        self.fragment_offset =
            self.writer.output.rmatch_indices('\n').nth(line_count).map(|(offset, _)| offset);
    }

    fn render_children(&mut self, index: usize) {
        self.render_range(
            self.document.elements[index].range.clone(),
            self.document.get_descendant_range(index),
        );
    }

    fn render_element(&mut self, index: usize) {
        let (ElementMark { kind, number, value, .. }, text) =
            (&self.document.elements[index].mark, self.document.get_element_text(index));
        let (is_one_line, has_target) =
            (self.writer.line_break_replacement.is_some(), self.includes_links && !value.is_empty());
        let target = || format!("]({})", encode_link_destination(value));
        match kind {
            ElementKind::Strong => self.render_span(index, "**", "**".to_owned()),
            ElementKind::Emphasis => self.render_span(index, "*", "*".to_owned()),
            ElementKind::Strikethrough => self.render_span(index, "~~", "~~".to_owned()),
            ElementKind::Link if has_target => self.render_span(index, "[", target()),
            ElementKind::Image => {
                self.render_span(index, "![", if has_target { target() } else { "]".to_owned() });
            }
            ElementKind::Formula => self.writer.write_raw(&format!("${}$", text.replace(['\n', '\r'], " "))),
            ElementKind::Code | ElementKind::CodeBlock
                if is_one_line || (*kind == ElementKind::Code && !text.contains('\n')) =>
            {
                self.render_inline_code(index);
            }
            ElementKind::Code | ElementKind::CodeBlock => self.render_code_block(index),
            _ if is_one_line => self.render_children(index),
            ElementKind::Heading => self.render_heading(index, (*number).clamp(1, 6)),
            ElementKind::Quote => {
                self.writer.ensure_line_breaks(2);
                self.render_with_prefix(index, "> ".to_owned(), "> ".to_owned());
            }
            ElementKind::List => {
                self.last_item_end = None;
                self.render_children(index);
            }
            ElementKind::Item => self.render_list_item(index, value),
            ElementKind::Table => self.render_table(index),
            ElementKind::Block
            | ElementKind::Definition
            | ElementKind::Term
            | ElementKind::Fragment
            | ElementKind::Link
            | ElementKind::Row
            | ElementKind::Cell => {
                self.render_children(index);
            }
        }
    }

    fn render_span(&mut self, index: usize, start: &'static str, end: String) {
        self.writer.push_span(start, end);
        self.render_children(index);
        self.writer.pop_span();
    }

    fn render_with_prefix(&mut self, index: usize, first_line_prefix: String, continuation_prefix: String) {
        self.writer.push_prefix(first_line_prefix, continuation_prefix);
        self.render_children(index);
        self.writer.pop_prefix();
        self.writer.pending_break_count = 2;
    }

    fn render_heading(&mut self, index: usize, level: usize) {
        self.writer.ensure_line_breaks(2);
        self.writer.line_break_replacement = Some(" ");
        self.render_with_prefix(index, "#".repeat(level) + " ", String::new());
        self.writer.line_break_replacement = None;
        let offset = self.writer.output.rfind('\n').map_or(0, |newline| newline + 1);
        self.sections.push(Section::new(level, self.document.get_element_text(index), offset));
    }

    fn render_list_item(&mut self, index: usize, label: &str) {
        let number = label.parse::<usize>().ok();
        let follows_item = self.last_item_end == Some(self.writer.output.len());
        // Only a list that begins at 1 may interrupt a paragraph.
        let begins_sublist = self.writer.is_nested()
            && self.writer.pending_break_count < 2
            && number.is_none_or(|number| number == 1);
        self.writer.pending_break_count = if follows_item || begins_sublist { 1 } else { 2 };
        let marker = number.map_or("- ".to_owned(), |number| format!("{number}. "));
        let indent = " ".repeat(marker.len());
        // Markdown has no lettered lists.
        let letter =
            if number.is_none() && !label.is_empty() { format!("({label}) ") } else { String::new() };
        self.render_with_prefix(index, marker + &letter, indent);
        self.last_item_end = Some(self.writer.output.len());
    }

    /// Markdown has no links inside code spans, so a nested link is rendered around the span.
    fn render_inline_code(&mut self, index: usize) {
        let code = self.document.get_element_text(index).replace(['\n', '\r'], " ");
        let (fence, pad) = (build_code_fence(&code, 1), if code.contains('`') { " " } else { "" });
        let mut descendants = self.document.elements[self.document.get_descendant_range(index)].iter();
        let link = descendants.find(|inner| inner.mark.kind == ElementKind::Link && self.includes_links);
        link.inspect(|link| {
            self.writer.push_span("[", format!("]({})", encode_link_destination(&link.mark.value)));
        });
        self.writer.write_raw(&format!("{fence}{pad}{code}{pad}{fence}"));
        link.inspect(|_| self.writer.pop_span());
    }

    fn render_code_block(&mut self, index: usize) {
        let Element { mark, range, .. } = &self.document.elements[index];
        // The first line's indentation lies before the element's range.
        let indent = self.document.text[..range.start].trim_end_matches([' ', '\t']);
        let start = if indent.is_empty() || indent.ends_with('\n') { indent.len() } else { range.start };
        let code = &self.document.text[start..range.end];
        let fence = build_code_fence(code, 3);
        self.writer.ensure_line_breaks(2);
        self.writer.write_verbatim_lines(
            [&*format!("{fence}{}", mark.value)].into_iter().chain(code.lines()).chain([&*fence]),
        );
        if let Some(offset) =
            self.document.fragment_offset.filter(|offset| *offset > start && *offset < range.end)
        {
            self.set_fragment_line(self.document.text[offset..range.end].lines().count());
        }
        self.writer.pending_break_count = 2;
    }

    fn render_table(&mut self, index: usize) {
        let document = self.document;
        let Some((rows, column_count)) = table::parse_data_table(document, index) else {
            return self.render_children(index);
        };
        let mut lines: Vec<_> = rows.iter().map(|row| self.render_row(&row.cells)).collect();
        let is_header = |cell: &usize| !document.elements[*cell].mark.value.is_empty();
        if !rows[0].cells.iter().skip(usize::from(rows[0].cells.len() > 1)).all(is_header) {
            lines.insert(0, Vec::new());
        }
        lines[0].resize(column_count, String::new());
        lines.insert(1, vec!["---".to_owned(); column_count]);
        // A caption, and any other text outside the rows, goes first.
        let mut rest = document.elements[index].range.clone();
        for row in rows.iter().map(|row| &document.elements[row.index].range).chain([&(rest.end..rest.end)]) {
            self.writer.ensure_line_breaks(2);
            self.writer.write_text(&document.text[rest.start..row.start]);
            rest.start = row.end;
        }
        self.writer.ensure_line_breaks(2);
        self.writer.write_verbatim_lines(lines.iter().map(|cells| format!("| {} |", cells.join(" | "))));
        if let Some(offset) =
            document.fragment_offset.filter(|offset| document.elements[index].range.contains(offset))
        {
            let later_row_count =
                rows.iter().filter(|row| document.elements[row.index].range.end > offset).count();
            self.set_fragment_line(if later_row_count < rows.len() {
                later_row_count.saturating_sub(1)
            } else {
                lines.len() - 1
            });
        }
        self.writer.pending_break_count = 2;
    }

    fn render_row(&mut self, cells: &[usize]) -> Vec<String> {
        let mut rendered_cells = Vec::new();
        for &cell in cells {
            let outer_writer = std::mem::replace(&mut self.writer, MarkdownWriter::for_cell());
            self.render_children(cell);
            rendered_cells.resize(self.document.elements[cell].mark.number, String::new());
            rendered_cells.push(std::mem::replace(&mut self.writer, outer_writer).output.replace('|', "\\|"));
        }
        rendered_cells
    }
}
