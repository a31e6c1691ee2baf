//! Selects words from a site as trial inputs for its search.

use std::collections::BTreeMap;

use porthole_wire::list_contains;
use serde_json::Value;

use crate::parse::words;

const STOP_WORDS: &str = "about after also been before being below between both cannot could does each edit from have here home into just \
    more most next only other over page previous read results search should show some such than that their them then there these they \
    this those through using very view were what when where which while will with would your";

/// Ranks the words of `texts` by frequency, because a search with several results reveals the item boundaries. A word
/// in every text (probably a label) or with a digit (a price or a date) ranks last.
pub(super) fn rank_words<'a>(texts: impl IntoIterator<Item = &'a str>) -> Vec<String> {
    let (mut counts, mut text_count): (BTreeMap<String, (usize, usize)>, _) = (BTreeMap::new(), 0);
    for text in texts.into_iter().take(2_000) {
        text_count += 1;
        for word in words::to_word_set(text).into_iter().filter_map(to_search_term) {
            let first_index = counts.len();
            counts.entry(word).or_insert((0, first_index)).0 += 1;
        }
    }
    let mut ranked_words: Vec<_> = counts.into_iter().collect();
    ranked_words.sort_by_key(|(word, (count, first_index))| {
        (
            word.contains(char::is_numeric),
            *count == text_count && text_count > 2,
            std::cmp::Reverse(*count),
            *first_index,
        )
    });
    ranked_words.into_iter().map(|(word, _)| word).collect()
}

/// Returns `None` for a stop word or a word of unsuitable length. A CJK word is truncated to two characters.
fn to_search_term(word: String) -> Option<String> {
    if word.starts_with(|c| ('\u{2e80}'..='\u{9fff}').contains(&c)) {
        return Some(word.chars().take(2).collect());
    }
    ((3..=20).contains(&word.chars().count())
        && !list_contains(STOP_WORDS, &word)
        && !list_contains("the and for are not all you our has was", &word))
    .then_some(word)
}

/// Ranks the words of each record's title or name field.
pub(super) fn rank_record_words(records: &[Value]) -> Vec<String> {
    fn get_record_name(record: &Value) -> Option<&str> {
        let texts = record.as_object()?.values().filter_map(Value::as_str);
        record["title"].as_str().or(record["name"].as_str()).or_else(|| {
            texts
                .into_iter()
                .find(|text| text.len() >= 3 && !text.chars().all(char::is_numeric) && !text.contains("://"))
        })
    }
    rank_words(records.iter().filter_map(get_record_name))
}

/// Takes three words from the first list, then one from each list round-robin, without duplicates.
pub(super) fn interleave_lists(lists: Vec<Vec<String>>) -> Vec<String> {
    let mut lists: Vec<_> = lists.into_iter().filter(|list| !list.is_empty()).map(Vec::into_iter).collect();
    let mut merged: Vec<_> = lists.first_mut().into_iter().flat_map(|first| first.take(3)).collect();
    for _ in 0..20 {
        for word in lists.iter_mut().filter_map(Iterator::next) {
            merged.extend((!merged.contains(&word)).then_some(word));
        }
    }
    merged
}
