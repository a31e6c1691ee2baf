//! The positions of a page's text, as `unpdf` lays it out without detecting tables.

use unpdf::{
    Block, ListInfo, Paragraph,
    parser::{BlockType, LayoutAnalyzer, TextBlock, TextLine, TextSpan, backend::RawBackend},
};

use super::inline::{changes_number, extract_alphanumerics};

/// The narrowest gap between two columns, as a multiple of the font size.
const MIN_COLUMN_GAP_EM: f32 = 0.8;
const MIN_SIDEBAR_LINE_BYTES: usize = 10;
const MIN_BODY_LINE_BYTES: usize = 38;
const MIN_INTERLEAVED_STEPS: usize = 4;

#[derive(Default)]
pub(super) struct PageLayout {
    pub(super) blocks: Vec<TextBlock>,
}

/// A large initial letter, beside the first lines of its paragraph.
pub(super) struct DropCap<'a> {
    pub(super) letter: &'a str,
    /// The start of the paragraph's first line.
    pub(super) first_line: &'a str,
    /// The start of the line that shares the letter's baseline.
    pub(super) baseline_line: &'a str,
}

impl PageLayout {
    /// The layout is empty if the page cannot be analyzed.
    pub(super) fn analyze(backend: Option<&RawBackend>, page_number: u32) -> Self {
        let blocks =
            backend.and_then(|backend| LayoutAnalyzer::new(backend).extract_page_blocks(page_number).ok());
        Self { blocks: blocks.unwrap_or_default() }
    }

    pub(super) fn iter_lines(&self) -> impl Iterator<Item = &TextLine> {
        self.blocks.iter().flat_map(|block| &block.lines)
    }

    fn iter_spans(&self) -> impl Iterator<Item = &TextSpan> {
        self.iter_lines().flat_map(|line| &line.spans)
    }

    /// Returns the direction of at least 75% of the text, unless it is left to right.
    pub(super) fn find_dominant_rotation(&self) -> Option<[i8; 2]> {
        let total_bytes: usize = self.iter_spans().map(|span| span.text.len()).sum();
        [[0, 1], [0, -1], [-1, 0]].into_iter().find(|&[x, y]: &[i8; 2]| {
            let is_aligned =
                |span: &&TextSpan| span.direction[0] * f32::from(x) + span.direction[1] * f32::from(y) > 0.99;
            4 * self.iter_spans().filter(is_aligned).map(|span| span.text.len()).sum::<usize>()
                > 3 * total_bytes
        })
    }

    /// Returns whether the reading order repeatedly steps between a line of prose and other text beside it.
    pub(super) fn has_interleaved_columns(&self) -> bool {
        let is_joined =
            |left: &TextSpan, right: &TextSpan| !left.width_measured || !is_column_gap(left, right);
        let segments: Vec<_> = self.iter_lines().flat_map(|line| line.spans.chunk_by(is_joined)).collect();
        // The dot leaders of a table of contents are not prose.
        let count_bytes = |spans: &[TextSpan]| {
            spans.iter().map(|span| extract_alphanumerics(&span.text).len()).sum::<usize>()
        };
        let is_left_of =
            |left: &[TextSpan], right: &[TextSpan]| left.iter().all(|span| span.x + span.width < right[0].x);
        let steps = segments.array_windows().filter(|[first, second]| {
            let (first_bytes, second_bytes) = (count_bytes(first), count_bytes(second));
            first_bytes.min(second_bytes) >= MIN_SIDEBAR_LINE_BYTES
                && first_bytes.max(second_bytes) >= MIN_BODY_LINE_BYTES
                && (first[0].y - second[0].y).abs() < first[0].font_size
                && (is_left_of(first, second) || is_left_of(second, first))
        });
        steps.count() >= MIN_INTERLEAVED_STEPS
    }

    /// Returns the last word before each exponent, and the exponent.
    pub(super) fn iter_exponents(&self) -> impl Iterator<Item = (&str, &str)> {
        let pairs = self.iter_lines().flat_map(|line| line.spans.array_windows());
        pairs
            .filter(|[base, script]| is_exponent(base, script))
            .map(|[base, script]| (base.text.rsplit(' ').next().unwrap_or_default(), script.text.trim_end()))
    }

    pub(super) fn iter_drop_caps(&self) -> impl Iterator<Item = DropCap<'_>> {
        let letters =
            self.iter_spans().filter(|span| is_capital_letter(span.text.trim()) && !span.is_rotated());
        letters.filter_map(|letter| {
            let is_beside = |span: &&TextSpan| {
                let gap_em = (span.x - letter.x - letter.width) / span.font_size;
                letter.font_size >= 1.9 * span.font_size
                    && (-1.0..1.0).contains(&gap_em)
                    && (-0.3 * span.font_size..0.8 * letter.font_size).contains(&(span.y - letter.y))
            };
            let first_line = self.iter_spans().filter(is_beside).max_by(|a, b| a.y.total_cmp(&b.y))?;
            let baseline_line = self.iter_spans().filter(is_beside).min_by(|a, b| a.y.total_cmp(&b.y))?;
            (first_line.y - baseline_line.y > 0.8 * first_line.font_size).then(|| DropCap {
                letter: letter.text.trim(),
                first_line: first_line.text.trim(),
                baseline_line: baseline_line.text.trim(),
            })
        })
    }
}

pub(super) fn is_capital_letter(word: &str) -> bool {
    word.parse().is_ok_and(char::is_uppercase)
}

fn is_exponent(base: &TextSpan, script: &TextSpan) -> bool {
    changes_number(&base.text, &script.text)
        && script.font_size <= 0.9 * base.font_size
        && (0.14..0.6).contains(&((script.y - base.y) / base.font_size))
        && script.x - base.x - base.width < 0.3 * base.font_size
}

/// An estimated width is too coarse to rule out a gap.
fn is_column_gap(left: &TextSpan, right: &TextSpan) -> bool {
    !left.width_measured
        || right.x - left.x - left.ink_width.unwrap_or(left.width) >= MIN_COLUMN_GAP_EM * left.font_size
}

pub(super) fn has_column_gap(line: &TextLine) -> bool {
    line.spans.array_windows().any(|[left, right]| is_column_gap(left, right))
}

/// Converts `block` without its emphasis and links.
pub(super) fn convert_block(block: &TextBlock) -> Block {
    if block.lines.iter().flat_map(|line| &line.spans).all(|span| span.is_monospace) {
        return Block::Code {
            content: block.lines.iter().map(TextLine::text).collect::<Vec<_>>().join("\n"),
        };
    }
    let is_item = block.block_type == BlockType::ListItem;
    let mut text = if is_item { block.list_item_text() } else { block.text() };
    let pairs = block.lines.iter().flat_map(|line| line.spans.array_windows());
    for [base, script] in pairs.filter(|[base, script]| is_exponent(base, script)) {
        let (base, script) = (base.text.trim(), &script.text);
        text = text.replacen(&format!("{base}{script}"), &format!("{base}^{script}"), 1);
    }
    let mut paragraph = Paragraph::with_text(text);
    paragraph.style.heading_level =
        (block.block_type == BlockType::Heading).then(|| block.heading_level.clamp(1, 6));
    paragraph.style.list_info = is_item
        .then(|| block.list_item_number.map_or(ListInfo::bullet(0), |number| ListInfo::numbered(0, number)));
    Block::Paragraph(paragraph)
}
