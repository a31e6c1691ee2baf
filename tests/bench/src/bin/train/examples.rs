//! The labelled lines that the model is fitted to.

use porthole_bench::labelled_pages::{LabelledPage, split_words};
use porthole_extract::training::{Page, PageTokens};
use sha2::{Digest, Sha256};

use crate::labels::count_content_words;

pub(crate) const FOLD_COUNT: usize = 5;
/// Bounds the weight of a page whose content is a tiny part of it.
const MAX_BOILERPLATE_RATIO: f64 = 20.0;
/// Below 1, so that short lines such as headings count for more than their words.
const WORD_COUNT_EXPONENT: f64 = 0.75;
/// Scales the weights, so that every page's content has a similar total.
const PAGE_WEIGHT: f64 = 100.0;
/// Lighter lines are merged into samples of this weight, which makes training several times faster.
const MIN_SAMPLE_WEIGHT: f64 = 0.6;

pub(crate) struct Sample {
    pub(crate) line_index: usize,
    /// The share of the line's words that are main content.
    pub(crate) label: f64,
    pub(crate) weight: f64,
}

pub(crate) struct Example<'a> {
    pub(crate) page: Page<'a>,
    pub(crate) tokens: PageTokens,
    /// A hash of the page's host.
    pub(crate) host: u64,
    pub(crate) samples: Vec<Sample>,
}

#[expect(clippy::cast_precision_loss, reason = "counts are far below 2^52")]
fn to_float(count: usize) -> f64 {
    count as f64
}

impl<'a> Example<'a> {
    pub(crate) fn new(labelled_page: &LabelledPage, page: Page<'a>) -> Self {
        let host = labelled_page.url.split('/').nth(2).unwrap_or_default().trim_start_matches("www.");
        let host = Sha256::digest(host).iter().take(8).fold(0, |hash, byte| (hash << 8) | u64::from(*byte));
        let word_counts = count_content_words(page.iter_lines(), &labelled_page.main_content);
        let [total_count, matched_count] =
            [0, 1].map(|index| to_float(word_counts.iter().map(|counts| counts[index]).sum()));
        let expected_count = to_float(split_words(&labelled_page.main_content).count()).max(1.0);
        // An error costs a page's F1 score in proportion to its words. A page whose content is not visible teaches little.
        let word_weight = PAGE_WEIGHT * (matched_count / expected_count)
            / expected_count.max(total_count / MAX_BOILERPLATE_RATIO);
        let (mut samples, mut pending_weight) = (Vec::new(), 0.0);
        for (line_index, [word_count, content_count]) in word_counts.into_iter().enumerate() {
            let (weight, label) = (
                to_float(word_count).powf(WORD_COUNT_EXPONENT) * word_weight,
                to_float(content_count) / to_float(word_count),
            );
            if weight >= MIN_SAMPLE_WEIGHT {
                samples.push(Sample { line_index, label, weight });
                continue;
            }
            pending_weight += weight;
            if pending_weight >= MIN_SAMPLE_WEIGHT {
                pending_weight -= MIN_SAMPLE_WEIGHT;
                samples.push(Sample { line_index, label, weight: MIN_SAMPLE_WEIGHT });
            }
        }
        Self { tokens: PageTokens::new(&page), page, host, samples }
    }

    pub(crate) fn get_fold(&self) -> usize {
        usize::from(self.host.to_le_bytes()[0]) % FOLD_COUNT
    }
}
