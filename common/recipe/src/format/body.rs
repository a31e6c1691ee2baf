//! Parses a request body into field templates, and serializes it again.

use std::sync::LazyLock;

use encoding_rs::Encoding;
use regex::Regex;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::template::{RESERVED_CHARACTERS, Template};
use crate::{compile_regex, parse::json};

pub(crate) type FieldTemplates = Vec<(String, Template)>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum BodyTemplate {
    None,
    Form(FieldTemplates),
    Multipart(FieldTemplates),
    /// A skeleton whose strings and numbers are blank, and a template for each of them, keyed by JSON pointer.
    Json(Value, FieldTemplates),
}

pub(crate) fn parse_form_fields(encoded: &str, charset: &'static Encoding) -> FieldTemplates {
    let decode = |text: &str| {
        charset
            .decode_without_bom_handling(
                &percent_encoding::percent_decode_str(&text.replace('+', " ")).collect::<Vec<_>>(),
            )
            .0
            .into_owned()
    };
    let pairs = encoded
        .split('&')
        .filter(|pair| !pair.is_empty())
        .map(|pair| pair.split_once('=').unwrap_or((pair, "")));
    pairs.map(|(name, value)| (decode(name), Template::from_literal(decode(value)))).collect()
}

/// Encodes a space as `%20`, which every server decodes, unlike `+`.
pub(crate) fn encode_form_fields(fields: &[(&str, String)], charset: &'static Encoding) -> String {
    let encode = |text: &str| {
        percent_encoding::percent_encode(&charset.encode(text).0, RESERVED_CHARACTERS).to_string()
    };
    fields
        .iter()
        .map(|(name, value)| format!("{}={}", encode(name), encode(value)))
        .collect::<Vec<_>>()
        .join("&")
}

impl BodyTemplate {
    pub(crate) fn parse(content_type: &str, text: &str, charset: &'static Encoding) -> Option<Self> {
        static MULTIPART_FIELD: LazyLock<Regex> =
            LazyLock::new(|| compile_regex(r#"(?is)form-data; name="([^"]*)"\r\n\r\n(.*?)\r\n--"#));
        if text.is_empty() {
            Some(Self::None)
        } else if let Ok(mut skeleton @ (Value::Object(_) | Value::Array(_))) = text.parse() {
            let fields: FieldTemplates = json::list_scalars(&skeleton)
                .into_iter()
                .map(|(pointer, text)| (pointer, Template::from_literal(text)))
                .collect();
            for (pointer, _) in &fields {
                let leaf = skeleton.pointer_mut(pointer)?;
                *leaf = if leaf.is_number() { 0.into() } else { "".into() };
            }
            Some(Self::Json(skeleton, fields))
        } else if content_type.starts_with("multipart/") {
            Some(Self::Multipart(
                MULTIPART_FIELD
                    .captures_iter(text)
                    .map(|part| (part[1].to_owned(), Template::from_literal(&part[2])))
                    .collect(),
            ))
        } else {
            text.contains('=').then(|| Self::Form(parse_form_fields(text, charset)))
        }
    }

    pub(crate) fn fields(&self) -> &[(String, Template)] {
        match self {
            Self::None => &[],
            Self::Form(fields) | Self::Multipart(fields) | Self::Json(_, fields) => fields,
        }
    }

    pub(crate) fn fields_mut(&mut self) -> &mut [(String, Template)] {
        match self {
            Self::None => &mut [],
            Self::Form(fields) | Self::Multipart(fields) | Self::Json(_, fields) => fields,
        }
    }

    /// Serializes the body with `rendered_fields`. The multipart `boundary` must be unpredictable to callers.
    pub(crate) fn serialize(
        &self,
        rendered_fields: Vec<(&str, String)>,
        charset: &'static Encoding,
        boundary: &str,
    ) -> String {
        match self {
            Self::None => String::new(),
            Self::Form(_) => encode_form_fields(&rendered_fields, charset),
            Self::Multipart(_) => {
                let part = |(name, value)| {
                    format!(
                        "--{boundary}\r\nContent-Disposition: form-data; name=\"{name}\"\r\n\r\n{value}\r\n"
                    )
                };
                rendered_fields.into_iter().map(part).chain([format!("--{boundary}--\r\n")]).collect()
            }
            Self::Json(skeleton, _) => {
                let mut document = skeleton.clone();
                for (pointer, text) in rendered_fields {
                    if let Some(leaf) = document.pointer_mut(pointer) {
                        *leaf =
                            text.parse().ok().filter(|_| leaf.is_number()).map_or(text.into(), Value::Number);
                    }
                }
                document.to_string()
            }
        }
    }
}
