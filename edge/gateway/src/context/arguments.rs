//! Builds a tool's input schema, and validates a call's arguments against it.
//!
//! Models write `"500"` for 500, `"HTML"` for `"html"`, and `null` or `""` for an unused argument. Those values are
//! coerced. Any other mismatch is an `ArgumentError`.

use porthole_wire::{WebUrl, settings::trim_input};
use schemars::{JsonSchema, Schema, generate::SchemaSettings, transform::RecursiveTransform};
use serde_json::{Map, Value};

/// An invalid argument. The message names the argument and the expected value.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct ArgumentError(String);

impl ArgumentError {
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self(message.into())
    }
}

/// Builds the schema of `T` with inlined subschemas and no `null` types, which every client supports.
pub(crate) fn build_schema<T: JsonSchema>() -> Value {
    let simplify = RecursiveTransform(|schema: &mut Schema| {
        schema.remove("format");
        schema.remove("title");
        if let Some(Value::Array(types)) = schema.get("type") {
            let first_type = types.first().cloned().unwrap_or_default();
            schema.insert("type".to_owned(), first_type);
        }
        if let Some(Value::String(description)) = schema.get_mut("description") {
            *description = description.replace('\n', " ");
        }
        if let Some(Value::Array(choices)) = schema.get_mut("enum") {
            choices.retain(|choice| !choice.is_null());
        }
        if schema.get("default") == Some(&Value::Null) {
            schema.remove("default");
        }
    });
    let settings = SchemaSettings::draft2020_12().with_transform(simplify).with(|settings| {
        settings.inline_subschemas = true;
        settings.meta_schema = None;
    });
    settings.into_generator().into_root_schema_for::<T>().to_value()
}

pub(crate) fn flatten_properties(schema: &Value) -> Vec<(Vec<&str>, &Value)> {
    let properties = schema["properties"].as_object().into_iter().flatten();
    properties
        .flat_map(|(key, property)| {
            let inner = if property.get("properties").is_some() {
                flatten_properties(property)
            } else {
                vec![(Vec::new(), property)]
            };
            inner.into_iter().map(|(path, property)| ([vec![key.as_str()], path].concat(), property))
        })
        .collect()
}

/// Returns the `enum` values of `property`, or of its items.
pub fn list_enum_values(property: &Value) -> Vec<&str> {
    let enum_values = [property, &property["anyOf"][0], &property["items"]]
        .into_iter()
        .find_map(|schema| schema["enum"].as_array());
    enum_values.into_iter().flatten().filter_map(Value::as_str).collect()
}

pub(crate) fn validate_arguments(schema: &Value, arguments: Value) -> Result<Value, ArgumentError> {
    coerce_to_schema(schema, arguments, "")
}

pub(crate) fn has_property(schema: &Value, name: &str) -> bool {
    schema["properties"].as_object().into_iter().flatten().any(|(key, _)| names_match(key, name))
}

fn coerce_to_schema(schema: &Value, value: Value, name: &str) -> Result<Value, ArgumentError> {
    // The only `anyOf` in tool schemas is an item or an array of items, and `coerce_array` accepts a single item.
    if let Some(array_schema) = schema["anyOf"].as_array().and_then(|choices| choices.last()) {
        return coerce_to_schema(array_schema, value, name);
    }
    match schema["type"].as_str() {
        Some("object") if schema["additionalProperties"] == true => coerce_free_form_object(value, name),
        Some("object") => coerce_object(schema, value, name),
        Some("array") => coerce_array(schema, value, name),
        Some("number" | "integer") => coerce_number(schema, &value, name),
        Some("boolean") => {
            match scalar_to_string(&value).map(|text| text.to_ascii_lowercase().parse::<bool>()) {
                Some(Ok(flag)) => Ok(flag.into()),
                _ => Err(build_mismatch_error(name, &value, "true or false")),
            }
        }
        _ => coerce_string(schema, &value, name),
    }
}

fn coerce_object(schema: &Value, value: Value, name: &str) -> Result<Value, ArgumentError> {
    let prefix = if name.is_empty() { String::new() } else { format!("{name}.") };
    let properties = schema["properties"].as_object().into_iter().flatten();
    let list_property_names =
        || properties.clone().map(|(key, _)| key.as_str()).collect::<Vec<_>>().join(", ");
    let value = parse_embedded_json(value);
    let Value::Object(input) = value else {
        return Err(build_mismatch_error(
            name,
            &value,
            &format!("an object with any of {}", list_property_names()),
        ));
    };
    let mut coerced = Map::new();
    for (input_key, value) in input {
        let Some((key, property)) = properties.clone().find(|(key, _)| names_match(key, &input_key)) else {
            return Err(ArgumentError(format!(
                "Unknown argument {}. Use any of {}.",
                format_truncated(&(prefix + &input_key).into()),
                list_property_names()
            )));
        };
        if !is_blank(&value) || is_verbatim(property) && value.as_str().is_some_and(|text| !text.is_empty()) {
            let value = coerce_to_schema(property, value, &format!("{prefix}{key}"))?;
            if coerced.insert(key.clone(), value).is_some() {
                return Err(ArgumentError(format!("{prefix}{key} is given twice. Pass it once.")));
            }
        }
    }
    let mut required = schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
    match required.find(|key| !coerced.contains_key(*key)) {
        Some(key) => Err(ArgumentError(format!(
            "{prefix}{key} is required. {}",
            schema["properties"][key]["description"].as_str().unwrap_or("")
        ))),
        None => Ok(coerced.into()),
    }
}

/// Parses a string that contains a JSON object or array. Models sometimes send those, and forms and CLI flags always
/// do.
fn parse_embedded_json(value: Value) -> Value {
    let parsed = value.as_str().and_then(|json| trim_input(json).parse::<Value>().ok());
    parsed.filter(|parsed| parsed.is_object() || parsed.is_array()).unwrap_or(value)
}

/// Accepts any object without validating its properties.
fn coerce_free_form_object(value: Value, name: &str) -> Result<Value, ArgumentError> {
    let value = parse_embedded_json(value);
    if value.is_object() { Ok(value) } else { Err(build_mismatch_error(name, &value, "an object")) }
}

fn coerce_array(schema: &Value, value: Value, name: &str) -> Result<Value, ArgumentError> {
    let items = match parse_embedded_json(value) {
        Value::Array(items) => items,
        Value::String(text) if is_url_list(name) => split_urls(&text).into_iter().map(Value::from).collect(),
        Value::String(text) => text.split(',').map(Value::from).collect(),
        item => vec![item],
    };
    let mut coerced = Vec::new();
    for item in items.into_iter().filter(|item| !(is_url_list(name) && is_blank(item))) {
        let item = coerce_to_schema(&schema["items"], item, name)?;
        if is_url_list(name) || !coerced.contains(&item) {
            coerced.push(item);
        }
        if let Some(max) = schema["maxItems"].as_u64().filter(|max| coerced.len() as u64 > *max) {
            return Err(ArgumentError(format!(
                "{name} takes at most {max} items. Pass the rest in another call."
            )));
        }
    }
    Ok(coerced.into())
}

fn is_url_list(name: &str) -> bool {
    name.ends_with("Urls")
}

/// Splits `text` at whitespace and commas. A comma in a URL's path or query is kept, unless a scheme follows it.
fn split_urls(text: &str) -> Vec<&str> {
    let mut urls = Vec::new();
    for word in text.split_whitespace().map(|word| word.trim_matches(',')) {
        let (mut start, mut previous_comma, mut has_path) = (0, 0, false);
        for (comma, _) in word.match_indices(',') {
            has_path |= word[previous_comma..comma].replacen("://", "", 1).contains(['/', '?']);
            let rest = &word[comma + 1..];
            if !has_path || rest.starts_with("http://") || rest.starts_with("https://") {
                urls.push(&word[start..comma]);
                (start, has_path) = (comma + 1, false);
            }
            previous_comma = comma;
        }
        urls.push(&word[start..]);
    }
    urls
}

fn coerce_number(schema: &Value, value: &Value, name: &str) -> Result<Value, ArgumentError> {
    let min = schema["minimum"].as_f64().unwrap_or(0.0);
    let max = schema["maximum"].as_f64().unwrap_or(u32::MAX.into());
    let number = scalar_to_string(value).and_then(|text| text.parse::<f64>().ok());
    #[expect(clippy::cast_possible_truncation, reason = "the range has been checked")]
    match number.filter(|number| (min..=max).contains(number)) {
        // An argument accepts fractions only if its `minimum` is a fraction.
        Some(number) if min.fract() > 0.0 => Ok(number.into()),
        Some(number) => Ok((number.round() as i64).into()),
        None => Err(build_mismatch_error(name, value, &format!("a number from {min} to {max}"))),
    }
}

fn coerce_string(schema: &Value, value: &Value, name: &str) -> Result<Value, ArgumentError> {
    let text =
        value.as_str().filter(|_| is_verbatim(schema)).map(str::to_owned).or_else(|| scalar_to_string(value));
    if let Some(choices) = schema["enum"].as_array() {
        let is_match =
            |choice: &&Value| choice.as_str().zip(text.as_deref()).is_some_and(|(a, b)| names_match(a, b));
        let format_choices = || choices.iter().map(Value::to_string).collect::<Vec<_>>().join(", ");
        return choices
            .iter()
            .find(is_match)
            .cloned()
            .ok_or_else(|| build_mismatch_error(name, value, &format!("one of {}", format_choices())));
    }
    let text = text.ok_or_else(|| build_mismatch_error(name, value, "a string"))?;
    match schema["maxLength"].as_u64() {
        Some(max) if text.chars().count() as u64 > max => {
            Err(build_mismatch_error(name, value, &format!("at most {max} characters long")))
        }
        _ => Ok(text.into()),
    }
}

/// Whether `schema` has `minLength: 0`, which marks a string, such as text to type, that must not be trimmed.
fn is_verbatim(schema: &Value) -> bool {
    schema["minLength"] == 0
}

fn scalar_to_string(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(trim_input(text).to_owned()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}

pub(crate) fn is_blank(value: &Value) -> bool {
    value.is_null()
        || value.as_array().is_some_and(Vec::is_empty)
        || scalar_to_string(value).is_some_and(|text| text.is_empty())
}

pub(crate) fn names_match(a: &str, b: &str) -> bool {
    let normalize = |name: &str| name.replace(['_', '-', ' '], "").to_ascii_lowercase();
    normalize(a) == normalize(b)
}

fn build_mismatch_error(name: &str, value: &Value, expected: &str) -> ArgumentError {
    ArgumentError(format!("{name} must be {expected}, not {}.", format_truncated(value)))
}

/// Formats `value` for an error message, truncated to 80 characters.
pub(crate) fn format_truncated(value: &Value) -> String {
    let json = value.to_string();
    match json.char_indices().nth(80) {
        Some((end_index, _)) => format!("{}…", &json[..end_index]),
        None => json,
    }
}

pub(crate) fn parse_url(raw_url: &str) -> Result<WebUrl, ArgumentError> {
    // A URL with `@` may contain a password, so it is not echoed: replies are stored in logs and transcripts.
    let quoted =
        if raw_url.contains('@') { String::new() } else { format!(" {}", format_truncated(&raw_url.into())) };
    raw_url.parse().map_err(|error| ArgumentError(format!("url{quoted} cannot be opened. {error}")))
}
