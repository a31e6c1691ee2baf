//! Truncates a tool's result to a byte limit, and marks it as `truncated`.

use serde_json::Value;

/// String limits, tried in order before records are dropped, because the next page starts after the last record.
const TEXT_BYTE_LIMITS: [usize; 3] = [8_000, 1_000, 300];

/// Truncates the strings in `value` to `max_bytes`. A string without spaces may be a URL or an id, so it is truncated
/// only beyond the largest limit.
fn truncate_strings(value: &mut Value, max_bytes: usize) {
    match value {
        Value::String(text)
            if text.len() > max_bytes && (text.contains(' ') || text.len() > TEXT_BYTE_LIMITS[0]) =>
        {
            text.truncate(text.floor_char_boundary(max_bytes));
            text.push('…');
        }
        Value::Array(items) => items.iter_mut().for_each(|item| truncate_strings(item, max_bytes)),
        Value::Object(fields) => fields.values_mut().for_each(|field| truncate_strings(field, max_bytes)),
        _ => {}
    }
}

/// Keeps the leading items of `list` that fit in `remaining_bytes`, and returns the number of dropped items.
fn truncate_list(list: &mut Value, mut remaining_bytes: usize) -> usize {
    let Value::Array(items) = list else { return 0 };
    let retained_items = items.iter().map_while(|item| {
        remaining_bytes.checked_sub(item.to_string().len() + 1).map(|remaining| remaining_bytes = remaining)
    });
    let retained_count = retained_items.count();
    items.split_off(retained_count).len()
}

pub(crate) fn truncate_result(result: &mut Value, max_bytes: usize) {
    let is_within_limit = |value: &Value| value.to_string().len() <= max_bytes;
    if !result.is_object() || is_within_limit(result) {
        return;
    }
    result["truncated"] = true.into();
    if let Some(Value::String(text)) = result.get_mut("text") {
        text.truncate(text.floor_char_boundary(max_bytes * 3 / 4));
        let remaining_bytes = max_bytes - text.len();
        truncate_list(&mut result["links"], remaining_bytes);
    }
    let Some(records) = result.get_mut("records") else { return };
    TEXT_BYTE_LIMITS.into_iter().any(|max_text_bytes| {
        truncate_strings(records, max_text_bytes);
        is_within_limit(records)
    });
    if let dropped_count @ 1.. = truncate_list(records, max_bytes) {
        result["recordsLeftOut"] =
            (result["recordsLeftOut"].as_u64().unwrap_or(0) + dropped_count as u64).into();
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn build_truncated_result(record_count: usize, word_count: usize) -> Value {
        let record = json!({ "url": "u".repeat(400), "about": "é ".repeat(word_count) });
        let mut result = json!({ "records": vec![record; record_count], "nextPage": 2 });
        truncate_result(&mut result, 50_000);
        result
    }

    #[test]
    fn strings_are_truncated_before_records_are_dropped() {
        for (record_count, word_count) in [(1, 30_000), (50, 700)] {
            let result = build_truncated_result(record_count, word_count);
            let last = &result["records"][record_count - 1];
            assert!(last["about"].as_str().unwrap().ends_with('…') && last["url"] == "u".repeat(400));
            assert!(result["truncated"] == true && result["recordsLeftOut"].is_null());
        }
    }

    #[test]
    fn dropped_records_are_counted() {
        let result = build_truncated_result(500, 1);
        assert_eq!(result["recordsLeftOut"], 500 - result["records"].as_array().unwrap().len());
    }
}
