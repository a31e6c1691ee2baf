//! Sums over sets of lines, which describe a line's surroundings.

use std::ops::{AddAssign, Range};

use super::{page::Page, roles::Role};
use crate::numbers::{compute_ratio, to_float};

/// The quantities that are summed.
#[derive(Clone, Copy)]
pub(super) enum Measure {
    Lines,
    Bytes,
    LinkBytes,
    ProseBytes,
    /// Bytes, multiplied by the line's probability of being content.
    ContentBytes,
    ContentLines,
    /// Bytes, multiplied by the line's overlap with the page's topic.
    TopicBytes,
    /// Bytes, multiplied by the score of the line's words.
    WordScoreBytes,
    /// Bytes, multiplied by the line's overlap with the page's description, and with its title.
    DescriptionBytes,
    TitleBytes,
    RepeatedBytes,
    Headings,
    Prices,
}

const MEASURE_COUNT: usize = Measure::Prices as usize + 1;

/// In double precision, because a short range is the difference of two large prefix sums.
#[derive(Clone, Copy, Default)]
pub(super) struct Totals([f64; MEASURE_COUNT]);

impl AddAssign for Totals {
    fn add_assign(&mut self, other: Self) {
        self.0.iter_mut().zip(other.0).for_each(|(sum, value)| *sum += value);
    }
}

impl Totals {
    /// An overlay counts for nothing.
    pub(super) fn from_line(page: &Page<'_>, index: usize, probability: f32, word_score: f32) -> Self {
        let (line, statistics) = (&page.tree.lines[index], &page.statistics[index]);
        if statistics.roles.contains(Role::Overlay) {
            return Self::default();
        }
        let bytes = to_float(line.text.len());
        let values = [
            1.0,
            bytes,
            to_float(line.link_bytes),
            to_float(statistics.prose_bytes),
            bytes * probability,
            probability,
            bytes * statistics.topic_overlap,
            bytes * word_score,
            bytes * statistics.description_overlap,
            bytes * statistics.title_overlaps[0],
            bytes * statistics.repeated_share,
            f32::from(statistics.heading_level > 0),
            f32::from(statistics.has_price),
        ];
        Self(values.map(f64::from))
    }

    #[expect(clippy::cast_possible_truncation, reason = "features need only a few significant digits")]
    pub(super) fn get(&self, measure: Measure) -> f32 {
        self.0[measure as usize] as f32
    }

    pub(super) fn divide(&self, numerator: Measure, denominator: Measure) -> f32 {
        compute_ratio(self.get(numerator), self.get(denominator))
    }

    /// Returns the share of `whole`'s `measure` that is in `self`.
    pub(super) fn compute_share(&self, whole: &Self, measure: Measure) -> f32 {
        compute_ratio(self.get(measure), whole.get(measure))
    }
}

pub(super) struct PrefixTotals(Vec<Totals>);

impl PrefixTotals {
    pub(super) fn new(line_totals: impl Iterator<Item = Totals>) -> Self {
        let sums = line_totals.scan(Totals::default(), |sum, totals| {
            *sum += totals;
            Some(*sum)
        });
        Self(std::iter::once(Totals::default()).chain(sums).collect())
    }

    /// `lines` may extend past the last line.
    pub(super) fn sum_lines(&self, lines: Range<usize>) -> Totals {
        let [start, end] = [lines.start, lines.end].map(|index| &self.0[index.min(self.0.len() - 1)].0);
        Totals(std::array::from_fn(|index| end[index] - start[index]))
    }
}
