//! Splits text into word sets, by which a rendered page and a site's data are compared.

use std::collections::BTreeSet;

use porthole_wire::split_into_words;
use serde_json::Value;

pub(crate) type WordSet = BTreeSet<String>;

pub(crate) fn to_word_set(text: &str) -> WordSet {
    split_into_words(text).map(str::to_lowercase).collect()
}

/// Returns every string and number in `value`, one per line.
pub(crate) fn join_scalars(value: &Value) -> String {
    match value {
        Value::String(text) => format!("{text}\n"),
        Value::Number(number) => format!("{number}\n"),
        Value::Array(items) => items.iter().map(join_scalars).collect(),
        Value::Object(fields) => fields.values().map(join_scalars).collect(),
        _ => String::new(),
    }
}

/// Whether each record contains every word of `input`, which shows that the site did not ignore it.
pub(crate) fn all_records_contain(records: &[Value], input: &str) -> bool {
    let expected_words = to_word_set(input);
    let contains_all_words = |record| {
        let text = join_scalars(record).to_lowercase();
        let record_words: Vec<_> = text
            .lines()
            .filter(|value| !value.contains("://") && !value.starts_with('/'))
            .flat_map(split_into_words)
            .collect();
        expected_words.iter().all(|word| record_words.iter().any(|record_word| record_word.starts_with(word)))
    };
    expected_words.iter().any(|word| word.len() >= 3) && records.iter().all(contains_all_words)
}

/// Whether `result` contains at least 80% of the words of `text`. The rest may be labels, or a differently formatted
/// date.
pub fn has_text(result: &Value, text: &str) -> bool {
    let (result_words, expected_words) = (to_word_set(&join_scalars(result)), to_word_set(text));
    expected_words.intersection(&result_words).count() * 5 >= expected_words.len() * 4
}
