//! The fields and types that are inferred from observed records.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

const MAX_DEPTH: usize = 3;
const MAX_FIELDS: usize = 60;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum JsonType {
    String,
    Number,
    Boolean,
    Array,
    Object,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct RecordShape {
    /// The observed types. Null is always accepted.
    types: BTreeSet<JsonType>,
    /// Whether every observed record had this field.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    #[serde(rename = "is_usual")]
    is_required: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    fields: Vec<(String, RecordShape)>,
    #[serde(skip_serializing_if = "Option::is_none")]
    items: Option<Box<RecordShape>>,
}

fn get_json_type(value: &Value) -> Option<JsonType> {
    match value {
        Value::Null => None,
        Value::String(_) => Some(JsonType::String),
        Value::Number(_) => Some(JsonType::Number),
        Value::Bool(_) => Some(JsonType::Boolean),
        Value::Array(_) => Some(JsonType::Array),
        Value::Object(_) => Some(JsonType::Object),
    }
}

/// Whether `name` looks like an identifier. Any other key is probably data, and may be arbitrary text from the site.
fn is_field_name(name: &str) -> bool {
    (1..=40).contains(&name.len())
        && !name.starts_with(char::is_numeric)
        && name.chars().all(|c| c.is_alphanumeric() || "_-@$".contains(c))
}

fn collect_array_items<'a>(values: &[&'a Value]) -> Vec<&'a Value> {
    values.iter().filter_map(|value| value.as_array()).flatten().collect()
}

fn collect_field_values<'a>(values: &[&'a Value], name: &str) -> Vec<&'a Value> {
    values.iter().filter_map(|value| value.get(name)).collect()
}

impl RecordShape {
    pub(crate) fn from_records(records: &[&Value]) -> Self {
        Self::infer_at_depth(records, 0)
    }

    fn infer_at_depth(values: &[&Value], depth: usize) -> Self {
        let mut shape =
            Self { types: values.iter().copied().filter_map(get_json_type).collect(), ..Self::default() };
        if depth >= MAX_DEPTH {
            return shape;
        }
        let objects: Vec<_> = values.iter().filter_map(|value| value.as_object()).collect();
        for name in objects.iter().flat_map(|fields| fields.keys()).filter(|name| is_field_name(name)) {
            if shape.fields.len() < MAX_FIELDS >> depth
                && shape.fields.iter().all(|(field_name, _)| field_name != name)
            {
                let field_values = collect_field_values(values, name);
                shape.fields.push((
                    name.clone(),
                    Self {
                        is_required: field_values.len() == objects.len(),
                        ..Self::infer_at_depth(&field_values, depth + 1)
                    },
                ));
            }
        }
        let items = collect_array_items(values);
        shape.items = (!items.is_empty()).then(|| Box::new(Self::infer_at_depth(&items, depth + 1)));
        shape
    }

    /// Whether `values` match this shape. New fields are accepted. A changed type, or a required field that all values
    /// lack, is not.
    pub(crate) fn accepts_values(&self, values: &[&Value]) -> bool {
        let has_objects = values.iter().any(|value| value.is_object());
        let is_field_valid = |(name, shape): &(String, Self)| {
            let field_values = collect_field_values(values, name);
            shape.accepts_values(&field_values)
                && !(shape.is_required && has_objects && field_values.is_empty())
        };
        (self.types.is_empty()
            || values
                .iter()
                .copied()
                .filter_map(get_json_type)
                .all(|json_type| self.types.contains(&json_type)))
            && self.fields.iter().all(is_field_valid)
            && self.items.as_ref().is_none_or(|shape| shape.accepts_values(&collect_array_items(values)))
    }

    /// Whether it has every field, at any depth, that all the records of `other` had.
    pub(crate) fn has_required_fields_of(&self, other: &Self) -> bool {
        other.fields.iter().filter(|(_, field)| field.is_required).all(|(name, field)| {
            // A field without `types` was only seen as null, which says nothing about its own fields.
            self.fields.iter().any(|(candidate_name, candidate)| {
                candidate_name == name
                    && (candidate.types.is_empty() || candidate.has_required_fields_of(field))
            })
        })
    }

    pub(crate) fn is_valid(&self) -> bool {
        self.fields.iter().all(|(name, shape)| is_field_name(name) && shape.is_valid())
            && self.items.iter().all(|shape| shape.is_valid())
    }

    pub(crate) fn list_field_names(&self) -> Vec<&str> {
        self.fields.iter().map(|(name, _)| &**name).collect()
    }

    pub(crate) fn to_json_schema(&self) -> Value {
        let mut schema = self.to_nullable_schema();
        schema["type"] = "object".into();
        schema
    }

    fn to_nullable_schema(&self) -> Value {
        let mut schema = json!({});
        if !self.types.is_empty() {
            schema["type"] =
                self.types.iter().map(|json_type| json!(json_type)).chain(["null".into()]).collect();
        }
        if !self.fields.is_empty() {
            let properties: Map<_, _> =
                self.fields.iter().map(|(name, shape)| (name.clone(), shape.to_nullable_schema())).collect();
            schema["properties"] = properties.into();
        }
        if let Some(items) = &self.items {
            schema["items"] = items.to_nullable_schema();
        }
        schema
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn added_fields_are_accepted_and_removed_fields_and_new_types_are_rejected() {
        let shape = RecordShape::from_records(&[
            &json!({ "id": 1, "by": { "name": "a" }, "note": "b" }),
            &json!({ "id": 2, "by": { "name": "c" } }),
        ]);
        assert!(shape.accepts_values(&[&json!({ "id": 3, "by": null, "new": true })]));
        for changed in [
            json!({ "id": "3", "by": null }),
            json!({ "by": null }),
            json!({ "id": 3, "by": { "label": "a" } }),
        ] {
            assert!(!shape.accepts_values(&[&changed]), "{changed}");
        }
    }
}
