//! Aligns a page's lines with its expected main content.

use std::{cmp::Reverse, collections::BinaryHeap};

use porthole_bench::labelled_pages::split_words;
use rustc_hash::FxHashMap;

/// A shorter run of words counts only if it is a whole line on both sides.
const MIN_RUN_WORDS: usize = 4;
/// Bounds the work on repetitive text.
const MAX_OCCURRENCES: usize = 50;

/// The words of a text, and which of them have been matched.
struct Text {
    words: Vec<String>,
    line_ranges: Vec<std::ops::Range<usize>>,
    is_matched: Vec<bool>,
}

impl Text {
    fn new<'a>(lines: impl Iterator<Item = &'a str>) -> Self {
        let (mut words, mut line_ranges) = (Vec::new(), Vec::new());
        for line in lines {
            let start = words.len();
            words.extend(split_words(line).map(str::to_lowercase));
            line_ranges.push(start..words.len());
        }
        Self { is_matched: vec![false; words.len()], words, line_ranges }
    }
}

/// Returns `(length, page index, expected index)` of each maximal common run of words.
fn list_common_runs(page: &Text, expected: &Text) -> Vec<(usize, usize, usize)> {
    let mut occurrences = FxHashMap::<&[String], Vec<usize>>::default();
    let ngrams = expected.words.windows(MIN_RUN_WORDS).enumerate();
    let short_lines = |words: &Text| {
        words.line_ranges.clone().into_iter().filter(|range| (1..MIN_RUN_WORDS).contains(&range.len()))
    };
    for (index, words) in
        ngrams.chain(short_lines(expected).map(|range| (range.start, &expected.words[range])))
    {
        occurrences.entry(words).or_default().push(index);
    }
    let mut runs = Vec::new();
    let get_occurrences = |words: &[String]| {
        occurrences.get(words).into_iter().flatten().copied().take(MAX_OCCURRENCES).collect::<Vec<_>>()
    };
    for (start, ngram) in page.words.windows(MIN_RUN_WORDS).enumerate() {
        for other in get_occurrences(ngram) {
            if start == 0 || other == 0 || page.words[start - 1] != expected.words[other - 1] {
                let length = page.words[start..]
                    .iter()
                    .zip(&expected.words[other..])
                    .take_while(|(a, b)| a == b)
                    .count();
                runs.push((length, start, other));
            }
        }
    }
    for range in short_lines(page) {
        runs.extend(
            get_occurrences(&page.words[range.clone()])
                .into_iter()
                .map(|other| (range.len(), range.start, other)),
        );
    }
    runs
}

/// Returns each line's word count and how many of those words are main content. Each expected word is matched at most
/// once, longest runs first, so that only the right copy of repeated text counts.
pub(crate) fn count_content_words<'a>(
    lines: impl Iterator<Item = &'a str>,
    main_content: &str,
) -> Vec<[usize; 2]> {
    let (mut page, mut expected) = (Text::new(lines), Text::new(main_content.lines()));
    let runs = list_common_runs(&page, &expected);
    // Of equal runs, the one nearest to where the longest run puts it is the right one.
    let (_, anchor, expected_anchor) = runs.iter().copied().max().unwrap_or_default();
    let prioritize = |(length, start, other): (usize, usize, usize)| {
        (length, Reverse((start + expected_anchor).abs_diff(other + anchor)), start, other)
    };
    let mut queue: BinaryHeap<_> = runs.into_iter().map(prioritize).collect();
    while let Some((length, _, start, other)) = queue.pop() {
        let is_free: Vec<_> = (0..length)
            .map(|offset| !page.is_matched[start + offset] && !expected.is_matched[other + offset])
            .collect();
        if is_free.iter().all(|is_free| *is_free) {
            page.is_matched[start..][..length].fill(true);
            expected.is_matched[other..][..length].fill(true);
            continue;
        }
        let mut offset = 0;
        for part in is_free.chunk_by(PartialEq::eq) {
            queue.extend(
                (part[0] && part.len() >= MIN_RUN_WORDS)
                    .then(|| prioritize((part.len(), start + offset, other + offset))),
            );
            offset += part.len();
        }
    }
    let count_words = |range: std::ops::Range<usize>| {
        [range.len(), page.is_matched[range].iter().filter(|is_matched| **is_matched).count()]
    };
    page.line_ranges.iter().cloned().map(count_words).collect()
}

#[cfg(test)]
mod tests {
    use super::count_content_words;

    #[test]
    fn only_the_copy_in_context_is_content() {
        let lines = [
            "Home",
            "Pier closes",
            "Share",
            "Pier closes",
            "The board met on Monday. Subscribe now",
            "Ad",
            "Photos",
        ];
        let counts =
            count_content_words(lines.into_iter(), "PIER CLOSES\n\nThe board met on Monday.\nPhotos");
        assert_eq!(counts, [[1, 0], [2, 0], [1, 0], [2, 2], [7, 5], [1, 0], [1, 1]]);
    }
}
