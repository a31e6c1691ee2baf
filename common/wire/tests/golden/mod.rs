//! Assertions against the golden files in the `tests/golden` directory of the crate that includes this module.
//!
//! A golden file records a format that stored data or another process depends on. After a rename, fix a failure with
//! `#[serde(rename)]`, not by editing the file.

#![allow(dead_code, reason = "each crate that includes this module uses a subset")]

use std::collections::{BTreeMap, BTreeSet};

use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

const UNKNOWN_VARIANT: &str = "no such variant";

/// Reads `tests/golden/{name}.json`.
pub(crate) fn read_golden<T: DeserializeOwned>(name: &str) -> T {
    let path = format!("{}/tests/golden/{name}.json", env!("CARGO_MANIFEST_DIR"));
    let text = std::fs::read_to_string(&path).unwrap_or_else(|error| panic!("cannot read {path}: {error}"));
    serde_json::from_str(&text).unwrap_or_else(|error| panic!("cannot parse {path}: {error}"))
}

/// Asserts that `actual` serializes to the content of the golden file, including key order.
pub(crate) fn assert_golden(name: &str, actual: &impl Serialize) {
    let (actual, expected) = (serde_json::to_string(actual).unwrap(), read_golden::<Value>(name).to_string());
    assert!(actual == expected, "{name}.json does not match the actual value: {actual}");
}

/// Asserts that each sample in the golden file deserializes to `T` and serializes to the same text.
pub(crate) fn assert_round_trip<T: Serialize + DeserializeOwned>(name: &str) {
    let samples: Vec<Value> = read_golden(name);
    assert!(!samples.is_empty(), "{name}.json has no samples");
    for (index, sample) in samples.iter().enumerate() {
        let expected = sample.to_string();
        let parsed: T = serde_json::from_str(&expected)
            .unwrap_or_else(|error| panic!("{name}.json, sample {index}: {error}"));
        assert_eq!(serde_json::to_string(&parsed).unwrap(), expected, "{name}.json, sample {index}");
    }
}

/// Like [`assert_round_trip`], and asserts that the samples contain every variant of every enum in them.
///
/// It replaces each possible variant tag with an unknown one. Serde's error then lists that enum's variants.
pub(crate) fn assert_format<T: Serialize + DeserializeOwned>(name: &str) {
    assert_round_trip::<T>(name);
    let mut tags_by_enum = BTreeMap::<String, BTreeSet<String>>::new();
    for (tag, mutated) in read_golden::<Vec<Value>>(name).iter().flat_map(mutate_tags) {
        if let Err(error) = serde_json::from_value::<T>(mutated)
            && let Some(variants) =
                error.to_string().strip_prefix(&format!("unknown variant `{UNKNOWN_VARIANT}`"))
        {
            tags_by_enum.entry(variants.to_owned()).or_default().insert(tag);
        }
    }
    for (variants, tags) in tags_by_enum {
        let missing: Vec<_> =
            variants.split('`').skip(1).step_by(2).filter(|tag| !tags.contains(*tag)).collect();
        assert!(missing.is_empty(), "{name}.json has no sample of the variants {missing:?}");
    }
}

/// For each string and each sole object key in `value`, returns it and a copy of `value` in which it is replaced.
fn mutate_tags(value: &Value) -> Vec<(String, Value)> {
    let mut mutations = Vec::new();
    match value {
        Value::String(tag) => mutations.push((tag.clone(), UNKNOWN_VARIANT.into())),
        Value::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                mutations.extend(mutate_child(value, &index, item));
            }
        }
        Value::Object(fields) => {
            for (key, field) in fields {
                if fields.len() == 1 {
                    mutations.push((key.clone(), serde_json::json!({ UNKNOWN_VARIANT: field })));
                }
                mutations.extend(mutate_child(value, key, field));
            }
        }
        _ => {}
    }
    mutations
}

fn mutate_child(
    parent: &Value,
    index: &impl serde_json::value::Index,
    child: &Value,
) -> Vec<(String, Value)> {
    let replace_child = |(tag, mutated)| {
        let mut copy = parent.clone();
        copy[index] = mutated;
        (tag, copy)
    };
    mutate_tags(child).into_iter().map(replace_child).collect()
}
