//! Parses and inspects the JSON responses of sites.

use porthole_wire::{limits, list_contains, replace_lone_surrogates};
use serde_json::Value;

use crate::RecipeError;

/// Bounds memory use, because a parsed value is far larger than its text.
const MAX_JSON_VALUES: usize = 200_000;
/// Maximum length of the text before the JSON: `)]}'`, `for(;;);` or the name of a JSONP callback.
const MAX_PREFIX_BYTES: usize = 200;

pub(crate) fn parse(text: &str) -> Result<Value, RecipeError> {
    if limits::estimate_json_value_count(text) > MAX_JSON_VALUES {
        return Err(RecipeError::TooLarge);
    }
    let start = text
        .find(['{', '[', '<'])
        .filter(|start| *start < MAX_PREFIX_BYTES)
        .ok_or(RecipeError::SchemaChanged)?;
    let mut json = text.as_bytes()[start..].to_vec();
    replace_lone_surrogates(&mut json);
    serde_json::Deserializer::from_slice(&json)
        .into_iter()
        .next()
        .and_then(Result::ok)
        .ok_or(RecipeError::SchemaChanged)
}

/// Returns `root` and every value nested in it, each with its JSON pointer, breadth first.
pub(crate) fn list_descendants(root: &Value) -> Vec<(String, &Value)> {
    let (mut descendants, mut next_index) = (vec![(String::new(), root)], 0);
    while let Some((pointer, value)) = descendants.get(next_index).cloned() {
        let fields = value
            .as_object()
            .into_iter()
            .flatten()
            .map(|(name, child)| (name.replace('~', "~0").replace('/', "~1"), child));
        let items = value
            .as_array()
            .into_iter()
            .flatten()
            .enumerate()
            .map(|(index, child)| (index.to_string(), child));
        // Bounds the pointer length, because a long key is repeated in the pointer of each descendant.
        descendants.extend(
            fields
                .chain(items)
                .filter(|(token, _)| pointer.len() + token.len() < 200)
                .map(|(token, child)| (format!("{pointer}/{token}"), child)),
        );
        next_index += 1;
    }
    descendants
}

pub(crate) fn scalar_to_string(value: &Value) -> Option<String> {
    value.as_str().map(str::to_owned).or_else(|| value.as_number().map(ToString::to_string))
}

pub(crate) fn list_scalars(root: &Value) -> Vec<(String, String)> {
    list_descendants(root)
        .into_iter()
        .filter_map(|(pointer, value)| Some((pointer, scalar_to_string(value)?)))
        .collect()
}

fn is_truthy(value: &Value) -> bool {
    match value {
        Value::Null => false,
        Value::Bool(flag) => *flag,
        Value::Number(number) => number.as_u64() != Some(0),
        Value::String(text) => {
            !list_contains("0 ok none null false", &text.to_lowercase()) && !text.is_empty()
        }
        Value::Array(items) => !items.is_empty(),
        Value::Object(fields) => fields.values().any(is_truthy),
    }
}

/// Returns the fields of the objects that enclose `pointer`, with names in lower case and without `_` or `-`.
fn list_envelope_fields<'a>(root: &'a Value, pointer: &str) -> Vec<(String, &'a Value)> {
    let ancestor_fields = pointer
        .match_indices('/')
        .filter_map(|(offset, _)| root.pointer(&pointer[..offset])?.as_object())
        .flatten();
    let metadata_fields = ancestor_fields.clone().filter(|(name, _)| {
        list_contains("meta pageinfo page_info pagination paging links _links", &name.to_lowercase())
    });
    let metadata_fields = metadata_fields.filter_map(|(_, child)| child.as_object()).flatten();
    ancestor_fields
        .chain(metadata_fields)
        .map(|(name, value)| (name.to_lowercase().replace(['_', '-'], ""), value))
        .collect()
}

pub(crate) fn reports_error(root: &Value, pointer: &str) -> bool {
    list_envelope_fields(root, if pointer.is_empty() { "/" } else { pointer }).into_iter().any(
        |(name, value)| {
            match &*name {
                "error" | "errors" | "errormessage" | "errorcode" | "errmsg" | "exception" | "timedout" => {
                    is_truthy(value)
                }
                // With an empty `pointer`, the remaining names may be fields of the record itself.
                _ if pointer.is_empty() => false,
                "ok" | "success" => *value == false,
                "status" | "result" => value
                    .as_str()
                    .is_some_and(|word| list_contains("error fail failed failure", &word.to_lowercase())),
                _ => false,
            }
        },
    )
}

/// Returns the envelope fields that report the request status. A value that is constant across successful responses is
/// later required.
pub(crate) fn list_status_fields(root: &Value, pointer: &str) -> Vec<(String, Value)> {
    let fields = list_envelope_fields(root, pointer).into_iter().filter(|(name, value)| {
        list_contains("status code statuscode errno ret", name)
            && scalar_to_string(value).is_some_and(|text| text.len() <= 20)
    });
    fields.map(|(name, value)| (name, value.clone())).collect()
}

/// Whether more than `record_count` records exist. Returns `None` if the response does not indicate it.
pub(crate) fn has_more(root: &Value, pointer: &str, record_count: usize) -> Option<bool> {
    let fields = list_envelope_fields(root, pointer);
    let get_values_named =
        |names| fields.iter().filter(move |(name, _)| list_contains(names, name)).map(|(_, value)| *value);
    let flag =
        get_values_named("hasmore hasnext hasnextpage more next nextpage nextcursor nextpagetoken nexturl")
            .map(is_truthy)
            .next();
    let total = || {
        let total = get_values_named("total totalcount totalresults totalhits totalitems nbhits numfound")
            .find_map(|total| total.as_u64().or(total["value"].as_u64()));
        // `count` is often the size of the current page, so it is used only if it exceeds `record_count`.
        total
            .or(get_values_named("count")
                .find_map(Value::as_u64)
                .filter(|count| *count > record_count as u64))
            .map(|total| total > record_count as u64)
    };
    let is_last = || get_values_named("done last islast islastpage finished").find_map(Value::as_bool);
    flag.or_else(|| is_last().map(|is_last| !is_last)).or_else(total)
}

/// Returns `item` as an object, without the edge wrapper of a GraphQL connection.
pub(crate) fn unwrap_record(item: &Value) -> Value {
    let is_edge = item
        .as_object()
        .is_some_and(|fields| fields.keys().all(|name| list_contains("node cursor __typename", name)));
    match item.get("node").filter(|_| is_edge).unwrap_or(item) {
        record @ Value::Object(_) => record.clone(),
        value => serde_json::json!({ "value": value }),
    }
}
