//! The `pages` argument: a selection of a PDF's pages.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// The first and last page number of each range. Parsing sorts them, so equal selections in another order are equal.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PageRanges(Vec<(u32, u32)>);

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error(r#"pages must be page numbers from 1 and ascending ranges, such as "3", "3-5", "3-" or "1, 4-6"."#)]
pub struct InvalidPageRanges;

impl PageRanges {
    pub fn contains(&self, page_number: u32) -> bool {
        self.0.iter().any(|(first, last)| (*first..=*last).contains(&page_number))
    }

    /// Returns whether any range starts after `page_number`.
    pub fn starts_after(&self, page_number: u32) -> bool {
        self.0.iter().any(|(first, _)| *first > page_number)
    }
}

impl FromStr for PageRanges {
    type Err = InvalidPageRanges;

    fn from_str(source: &str) -> Result<Self, Self::Err> {
        const DASHES: [char; 8] = ['\u{2010}', '\u{2011}', '\u{2012}', '–', '—', '−', '－', '~'];
        let source = source.to_lowercase().replace(DASHES, "-").replace("..", "-").replace("to", "-");
        let items = source.trim().trim_matches(['[', ']']).split([',', ';', '，', '、']).map(str::trim);
        let ranges = items.filter(|item| !item.is_empty()).map(|item| {
            let (first, last) = item.split_once('-').unwrap_or((item, item));
            let first = first.trim().parse().ok()?;
            let last = if matches!(last.trim(), "" | "end") { u32::MAX } else { last.trim().parse().ok()? };
            (1..=last).contains(&first).then_some((first, last))
        });
        let mut ranges: Vec<_> = ranges.collect::<Option<_>>().ok_or(InvalidPageRanges)?;
        ranges.sort_unstable();
        if ranges.is_empty() { Err(InvalidPageRanges) } else { Ok(Self(ranges)) }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn parses_ranges_as_people_write_them() {
        for (source, expected) in [
            ("3", vec![(3, 3)]),
            (" 3 – 5 ", vec![(3, 5)]),
            ("3 TO 5", vec![(3, 5)]),
            ("3-", vec![(3, u32::MAX)]),
            ("4—6;\u{a0}1,", vec![(1, 1), (4, 6)]),
            ("[1, 2]", vec![(1, 1), (2, 2)]),
        ] {
            assert_eq!(source.parse(), Ok(PageRanges(expected)), "{source}");
        }
    }

    #[test]
    fn rejects_invalid_and_ambiguous_ranges() {
        for source in ["", ",", "0", "5-3", "-2", "1-2-3", "1 2", "2.5", "iv", "99999999999"] {
            assert_eq!(source.parse::<PageRanges>(), Err(InvalidPageRanges), "{source}");
        }
    }

    proptest! {
        #[test]
        fn parsed_ranges_contain_their_first_pages(source in "[0-9 ,–to.é-]{0,12}") {
            if let Ok(ranges) = source.parse::<PageRanges>() {
                prop_assert!(!ranges.contains(0) && ranges.0.iter().all(|(first, _)| ranges.contains(*first)));
            }
        }
    }
}
