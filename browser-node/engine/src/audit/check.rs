//! One Lighthouse check, and its conversion to a `Finding` of bounded size.

use std::cmp::Reverse;

use porthole_wire::{Category, CheckStatus, Finding, UntrustedText};

use super::details::{MAX_CELL_CHARS, Row, Section, truncate_line};

/// Covers the structs and the allocations of a row.
const ROW_OVERHEAD_BYTES: usize = 200;

#[derive(Debug)]
pub(super) struct Check {
    pub(super) id: String,
    pub(super) category: Category,
    pub(super) title: String,
    pub(super) status: CheckStatus,
    /// The metric's acronym, if the check measures one.
    pub(super) acronym: String,
    /// Set for a measurement, or for a duplicate of another check. Neither is a finding by itself.
    pub(super) is_auxiliary: bool,
    /// The approximate score points that a fix would gain. It only orders the findings.
    pub(super) lost_points: f64,
    /// The acronym of each related metric, with the estimated savings, which may be 0.
    pub(super) metric_savings: Vec<(String, f64)>,
    pub(super) savings_text: String,
    /// Lighthouse's display value, explanation, error and warnings.
    pub(super) summary: String,
    /// Lighthouse's advice, and the check's debug data.
    pub(super) description: String,
    pub(super) sections: Vec<Section>,
}

/// Limits on the rows of one `Finding`. Its first row is always included.
#[derive(Clone, Copy)]
pub(super) struct RowLimits {
    pub(super) max_chars: usize,
    pub(super) max_rows: usize,
    /// If `true`, cells are shortened, and the description and related elements are omitted.
    pub(super) is_brief: bool,
}

impl RowLimits {
    fn get_max_cell_chars(self) -> usize {
        if self.is_brief { 240 } else { MAX_CELL_CHARS }
    }

    fn format_title(self, section: &Section) -> Option<String> {
        let title = truncate_line(&section.title, self.get_max_cell_chars());
        (!title.is_empty()).then(|| format!("{}:", title.trim_end_matches('.')))
    }

    fn format_row(self, section: &Section, row: &Row) -> Vec<String> {
        let join_cells = |cells: &[String]| {
            let cells: Vec<_> =
                cells.iter().map(|cell| truncate_line(cell, self.get_max_cell_chars())).collect();
            cells.join(" | ").trim_suffix(" | ").to_owned()
        };
        let count_suffix = match row.duplicate_count {
            0 => String::new(),
            duplicate_count => format!(" ({} times)", duplicate_count + 1),
        };
        let mut lines = vec![format!("- {}{count_suffix}", join_cells(&row.cells))];
        if !(self.is_brief && section.has_explanation) {
            let label = if section.has_explanation { "Related: " } else { "" };
            let mut char_count = 0;
            for (index, cells) in row.sub_rows.iter().enumerate() {
                if char_count > self.max_chars / 3 {
                    lines.push(format!("  ({} more)", row.sub_rows.len() - index));
                    break;
                }
                let line = format!("  - {label}{}", join_cells(cells));
                char_count += line.chars().count();
                lines.push(line);
            }
        }
        lines
    }
}

impl Check {
    pub(super) fn count_rows(&self) -> usize {
        self.sections.iter().map(|section| section.total_row_count).sum()
    }

    pub(super) fn get_savings(&self, acronym: &str) -> Option<f64> {
        self.metric_savings.iter().find(|(metric, _)| metric == acronym).map(|(_, savings)| *savings)
    }

    pub(super) fn estimate_heap_bytes(&self) -> usize {
        let rows = self.sections.iter().flat_map(|section| &section.rows);
        let row_bytes = rows.map(|row| ROW_OVERHEAD_BYTES + row.list_texts().map(str::len).sum::<usize>());
        let texts = [&self.title, &self.summary, &self.description].into_iter();
        let texts = texts.chain(self.sections.iter().map(|section| &section.title));
        size_of::<Self>() + texts.map(String::len).chain(row_bytes).sum::<usize>()
    }

    /// `score_row` returns a row's priority, or `None` to exclude the row.
    pub(super) fn to_finding(
        &self,
        limits: RowLimits,
        score_row: impl FnMut(&Section, &Row) -> Option<u32>,
    ) -> Finding {
        let description = (!limits.is_brief).then_some(&self.description);
        let mut lines: Vec<_> =
            [&self.summary].into_iter().chain(description).filter(|line| !line.is_empty()).cloned().collect();
        let mut omitted_count = self.count_rows();
        for indices in self.select_rows(limits, score_row).chunk_by(|a, b| a.0 == b.0) {
            let section = &self.sections[indices[0].0];
            lines.extend(limits.format_title(section));
            for row in indices.iter().map(|(_, row_index)| &section.rows[*row_index]) {
                lines.extend(limits.format_row(section, row));
                omitted_count -= row.duplicate_count + 1;
            }
        }
        lines.extend((omitted_count > 0).then(|| format!("({omitted_count} more)")));
        Finding {
            category: self.category,
            id: self.id.clone().into(),
            title: self.title.clone().into(),
            status: self.status,
            poor_metrics: Vec::new(),
            estimated_savings: self.savings_text.clone().into(),
            detail_lines: lines.into_iter().map(UntrustedText::from).collect(),
        }
    }

    /// Returns the section index and the row index of each row that fits in `limits`, in order. Among rows of equal
    /// priority, the first of every section precedes the second of any.
    fn select_rows(
        &self,
        limits: RowLimits,
        mut score_row: impl FnMut(&Section, &Row) -> Option<u32>,
    ) -> Vec<(usize, usize)> {
        let mut candidates = Vec::new();
        for (section_index, section) in self.sections.iter().enumerate() {
            for (row_index, row) in section.rows.iter().enumerate() {
                let score = score_row(section, row);
                candidates
                    .extend(score.map(|score| (Reverse(score), row.is_secondary, row_index, section_index)));
            }
        }
        candidates.sort_unstable();
        let (mut selected, mut char_count) = (Vec::<(usize, usize)>::new(), 0);
        for (.., row_index, section_index) in candidates.into_iter().take(limits.max_rows) {
            let section = &self.sections[section_index];
            let is_new_section = selected.iter().all(|(index, _)| *index != section_index);
            let mut lines = limits.format_row(section, &section.rows[row_index]);
            lines.extend(limits.format_title(section).filter(|_| is_new_section));
            char_count += lines.iter().map(|line| line.chars().count()).sum::<usize>();
            if char_count > limits.max_chars && !selected.is_empty() {
                break;
            }
            selected.push((section_index, row_index));
        }
        selected.sort_unstable();
        selected
    }
}
