//! Writes Markdown lines. Line breaks, prefixes and span delimiters are deferred until the next text, so none is
//! emitted around empty content.

use super::escape::{EscapeContext, escape_markdown};

/// The prefix that an open quote, list item or heading adds to each line.
struct LinePrefix {
    first_line: Option<String>,
    continuation: String,
}

pub(super) struct InlineSpan {
    start: &'static str,
    end: String,
    is_open: bool,
    /// Whether the delimiters are omitted. A multi-line link is rendered on its first line only.
    is_suppressed: bool,
}

#[derive(Default)]
pub(super) struct MarkdownWriter {
    pub(super) output: String,
    prefixes: Vec<LinePrefix>,
    spans: Vec<InlineSpan>,
    pub(super) pending_break_count: usize,
    /// A space, or the tabs between cells.
    pending_whitespace: String,
    /// Replaces a line break inside a heading or a table cell.
    pub(super) line_break_replacement: Option<&'static str>,
    /// The end offset and the opening delimiter of the last closed span.
    last_closed_span: (usize, &'static str),
}

impl MarkdownWriter {
    pub(super) fn for_cell() -> Self {
        Self { line_break_replacement: Some("<br>"), ..Self::default() }
    }

    pub(super) fn ensure_line_breaks(&mut self, break_count: usize) {
        self.pending_break_count = self.pending_break_count.max(break_count);
    }

    pub(super) fn write_text(&mut self, text: &str) {
        for (index, line) in text.split(['\n', '\r']).enumerate() {
            self.pending_break_count = (self.pending_break_count + usize::from(index > 0)).min(2);
            if index > 0 {
                self.pending_whitespace.clear();
            }
            let trimmed = line.trim();
            self.queue_whitespace(&line[..line.len() - line.trim_start().len()]);
            if !trimmed.is_empty() {
                let starts_line = self.output.is_empty() || self.pending_break_count > 0;
                let is_in_brackets =
                    self.spans.iter().any(|span| span.start.ends_with('[') && !span.is_suppressed);
                self.write_raw(&escape_markdown(trimmed, EscapeContext { starts_line, is_in_brackets }));
                self.queue_whitespace(&line[line.trim_end().len()..]);
            }
        }
    }

    fn queue_whitespace(&mut self, space: &str) {
        if space.contains('\t') {
            self.pending_whitespace =
                self.pending_whitespace.chars().chain(space.chars()).filter(|c| *c == '\t').collect();
        } else if self.pending_whitespace.is_empty() && !space.is_empty() {
            self.pending_whitespace.push(' ');
        }
    }

    /// Appends `markdown` to the current line without escaping it.
    pub(super) fn write_raw(&mut self, markdown: &str) {
        let (break_count, pending_whitespace) =
            (std::mem::take(&mut self.pending_break_count), std::mem::take(&mut self.pending_whitespace));
        let has_started =
            !self.output.is_empty() && self.prefixes.iter().all(|prefix| prefix.first_line.is_none());
        match self.line_break_replacement.filter(|_| has_started) {
            Some(line_break_replacement) if break_count > 0 => self.output.push_str(line_break_replacement),
            _ if break_count > 0 || !has_started => {
                self.start_line(break_count);
                // A placeholder preserves empty leading cells, because a leading tab would start a code block.
                if pending_whitespace.contains('\t')
                    && break_count < 2
                    && self.line_break_replacement.is_none()
                {
                    self.output.extend(["·", &pending_whitespace]);
                }
            }
            _ => self.output.push_str(&pending_whitespace),
        }
        for span in self.spans.iter_mut().filter(|span| !span.is_open && !span.is_suppressed) {
            span.is_open = true;
            // `**a****b**` would not be bold.
            if self.last_closed_span == (self.output.len(), span.start) && span.end == span.start {
                self.output.truncate(self.output.len() - span.end.len());
            } else {
                // After an exclamation mark, a link would be an image.
                if span.start == "[" && self.output.ends_with('!') {
                    self.output.insert(self.output.len() - 1, '\\');
                }
                self.output.push_str(span.start);
            }
        }
        self.last_closed_span = (0, "");
        self.output.push_str(markdown);
    }

    fn start_line(&mut self, break_count: usize) {
        for span in self.spans.iter_mut().rev().filter(|span| span.is_open) {
            self.output.push_str(&span.end);
            (span.is_open, span.is_suppressed) = (false, span.end != span.start);
        }
        if !self.output.is_empty() {
            self.output.push('\n');
            if break_count > 1 {
                let started_prefixes = self.prefixes.iter().take_while(|prefix| prefix.first_line.is_none());
                self.output.extend([
                    started_prefixes.map(|prefix| &*prefix.continuation).collect::<String>().trim_end(),
                    "\n",
                ]);
            }
        }
        for prefix in &mut self.prefixes {
            self.output.push_str(prefix.first_line.take().as_ref().unwrap_or(&prefix.continuation));
        }
    }

    pub(super) fn is_nested(&self) -> bool {
        !self.prefixes.is_empty()
    }

    pub(super) fn push_prefix(&mut self, first_line: String, continuation: String) {
        // Limits the nesting depth, so that prefixes do not dominate the output. Real comment threads are shallower.
        let is_too_deep = self.prefixes.len() >= 20;
        self.prefixes.push(LinePrefix {
            first_line: Some(first_line),
            continuation: if is_too_deep { String::new() } else { continuation },
        });
    }

    pub(super) fn pop_prefix(&mut self) {
        self.prefixes.pop();
    }

    pub(super) fn push_span(&mut self, start: &'static str, end: String) {
        let is_suppressed = self.spans.iter().any(|outer| outer.start == start);
        self.spans.push(InlineSpan { start, end, is_open: false, is_suppressed });
    }

    pub(super) fn pop_span(&mut self) {
        if let Some(span) = self.spans.pop().filter(|span| span.is_open) {
            self.output.push_str(&span.end);
            self.last_closed_span = (self.output.len(), span.start);
        }
    }

    /// Writes each of `lines` on its own line without escaping it.
    pub(super) fn write_verbatim_lines(&mut self, lines: impl Iterator<Item = impl AsRef<str>>) {
        for line in lines {
            self.start_line(self.pending_break_count);
            self.output.push_str(line.as_ref());
            self.pending_break_count = 1;
        }
    }
}
