//! Compares replayed records with the records that the browser rendered.

use serde_json::Value;

use crate::parse::{words, words::WordSet};

/// A page may render only a prefix of a response's records, but the prefix must have at least this many.
const MIN_PAGE_SIZE: usize = 5;

/// Returns the number of rendered words that `records` contain, or `None` unless `records` and `rendered_records` match
/// one to one.
pub(super) fn score_agreement(records: &[Value], rendered_records: &[Value]) -> Option<usize> {
    let get_record_words = |record: &Value| {
        let fields = record
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(name, _)| !(name.ends_with("url") || *name == "image"));
        words::to_word_set(&fields.map(|(_, value)| words::join_scalars(value)).collect::<String>())
    };
    let (texts, items): (Vec<_>, Vec<_>) = (
        records.iter().take(1_000).map(words::join_scalars).collect(),
        rendered_records.iter().take(200).map(get_record_words).collect(),
    );
    let mut unmatched_records: Vec<_> =
        texts.iter().map(|text| words::to_word_set(text)).enumerate().collect();
    // Words that occur in every rendered item are labels or buttons, which `records` do not contain.
    let labels = items.iter().skip(1).fold(
        items.first().filter(|_| items.len() > 1).cloned().unwrap_or_default(),
        |common_words, item| &common_words & item,
    );
    let (mut score, mut last_matched_index, mut unmatched_count) = (0, 0, 0);
    for (item, title) in items.iter().zip(
        rendered_records
            .iter()
            .map(|record| words::to_word_set(record["title"].as_str().unwrap_or_default())),
    ) {
        let distinctive_words: WordSet =
            Some(item - &labels).filter(|rest| !rest.is_empty()).unwrap_or_else(|| item.clone());
        let best = unmatched_records
            .iter()
            .enumerate()
            .map(|(index, (_, record))| {
                (record.intersection(&distinctive_words).count(), std::cmp::Reverse(index))
            })
            .max();
        let Some((shared_word_count, std::cmp::Reverse(index))) = best else { break };
        let has_whole_value = |value: &str| {
            value.len() >= 4
                && value.contains(char::is_alphabetic)
                && words::to_word_set(value).is_subset(item)
                && !words::to_word_set(value).is_subset(&labels)
        };
        let is_unique =
            |value: &str| texts.iter().filter(|text| text.lines().any(|line| line == value)).count() == 1;
        let has_title = title.intersection(&unmatched_records[index].1).count() * 2 >= title.len();
        if has_title
            && (shared_word_count * 2 > distinctive_words.len()
                || texts[unmatched_records[index].0]
                    .lines()
                    .any(|value| has_whole_value(value) && is_unique(value)))
        {
            (score, last_matched_index) =
                (score + shared_word_count, last_matched_index.max(unmatched_records.remove(index).0));
        } else {
            unmatched_count += 1;
        }
    }
    let matched_count = texts.len() - unmatched_records.len();
    let is_prefix = matched_count >= MIN_PAGE_SIZE && last_matched_index < matched_count;
    let is_complete = matched_count + unmatched_count == items.len() || matched_count >= MIN_PAGE_SIZE;
    (matched_count > 0
        && is_complete
        && unmatched_count * 10 <= items.len()
        && (unmatched_records.is_empty() || is_prefix || rendered_records.len() > items.len()))
    .then_some(score)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::score_agreement;

    #[test]
    fn records_agree_only_with_matching_rendered_items() {
        let records = |names: &[&str]| {
            names.iter().map(|name| json!({ "name": name, "cents": 100 })).collect::<Vec<_>>()
        };
        let rendered_records =
            ["Red kettle", "Blue kettle"].map(|name| json!({ "title": name, "text": "$1.00 Add to basket" }));
        assert!(score_agreement(&records(&["Blue kettle", "Red kettle"]), &rendered_records).is_some());
        for mismatched_names in [
            &["Red kettle"][..],
            &["Red kettle", "Green kettle"],
            &["Red kettle", "Blue kettle", "Toaster"],
            &[],
        ] {
            assert_eq!(
                score_agreement(&records(mismatched_names), &rendered_records),
                None,
                "{mismatched_names:?}"
            );
        }
    }
}
