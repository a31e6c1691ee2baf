//! The template of one request value: literal text and placeholders.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Deserialize, Serialize};

use super::source::ValueSource;
use crate::RecipeError;

pub(crate) const RESERVED_CHARACTERS: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Template(pub(crate) Vec<TemplatePart>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum TemplatePart {
    Text(String),
    Input(String, InputEncoding),
    /// A value from the response to the earlier request with this `exchange_index`.
    #[serde(rename = "found")]
    ResponseValue(usize, ValueSource),
    Cookie(String),
    /// A value under this key in the web storage of the signed-in browser.
    #[serde(rename = "stored")]
    StorageValue(String, ValueSource),
    Page {
        first: u64,
        step: u64,
    },
    Cursor(InputEncoding),
    #[serde(rename = "now")]
    Timestamp {
        is_in_ms: bool,
    },
    /// A pattern in which each `x` is replaced with a random hexadecimal digit.
    Random(String),
}

/// How the page's script encodes an input in a request.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct InputEncoding {
    pub(crate) escape: EscapeMode,
    pub(crate) case: LetterCase,
    /// The character that replaces a space.
    #[serde(rename = "gap")]
    pub(crate) space_replacement: Option<char>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum EscapeMode {
    #[default]
    None,
    /// Escapes for a JSON or GraphQL string literal.
    Json,
    Percent,
    /// For an unknown syntax, whose escaping rules are unknown too: inputs with special characters are rejected.
    #[serde(rename = "plain_only")]
    SafeCharactersOnly,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum LetterCase {
    #[default]
    #[serde(rename = "kept")]
    Unchanged,
    Lower,
    Upper,
}

impl InputEncoding {
    pub(crate) fn encode(self, input: &str) -> Result<String, RecipeError> {
        let mut text = match self.case {
            LetterCase::Unchanged => input.to_owned(),
            LetterCase::Lower => input.to_lowercase(),
            LetterCase::Upper => input.to_uppercase(),
        };
        if let Some(space_replacement) = self.space_replacement {
            text = text.replace(' ', space_replacement.encode_utf8(&mut [0; 4]));
        }
        match self.escape {
            EscapeMode::None => Ok(text),
            EscapeMode::Json => {
                let quoted = serde_json::Value::from(text).to_string();
                Ok(quoted[1..quoted.len() - 1].to_owned())
            }
            EscapeMode::Percent => Ok(utf8_percent_encode(&text, RESERVED_CHARACTERS).to_string()),
            EscapeMode::SafeCharactersOnly
                if input.chars().all(|c| c.is_alphanumeric() || " -_.".contains(c)) =>
            {
                Ok(text)
            }
            EscapeMode::SafeCharactersOnly => Err(RecipeError::UnsafeInputCharacters),
        }
    }
}

impl Template {
    pub(crate) fn from_literal(text: impl Into<String>) -> Self {
        Self(vec![TemplatePart::Text(text.into())])
    }

    pub(crate) fn list_literals(&self) -> impl Iterator<Item = &str> {
        self.0
            .iter()
            .filter_map(|part| if let TemplatePart::Text(text) = part { Some(&**text) } else { None })
    }

    /// Whether the template contains an input or a cursor, both of which the caller controls.
    pub(crate) fn has_caller_input(&self) -> bool {
        self.0.iter().any(|part| matches!(part, TemplatePart::Input(..) | TemplatePart::Cursor(_)))
    }

    pub(crate) fn render<E>(
        &self,
        resolve: &impl Fn(&TemplatePart) -> Result<String, E>,
    ) -> Result<String, E> {
        self.0
            .iter()
            .map(|part| if let TemplatePart::Text(text) = part { Ok(text.clone()) } else { resolve(part) })
            .collect()
    }
}

/// Percent-encodes one path segment. Rejects `.` and `..`, because some servers decode a path before they normalize it.
pub(crate) fn encode_path_segment(text: &str) -> Result<String, RecipeError> {
    const PATH_ENCODE_SET: &AsciiSet = &RESERVED_CHARACTERS
        .remove(b'@')
        .remove(b':')
        .remove(b',')
        .remove(b'+')
        .remove(b'=')
        .remove(b'$')
        .remove(b'*');
    if text.split(['/', '\\']).any(|part| matches!(part.trim(), "." | "..")) {
        return Err(RecipeError::InputChangesPath);
    }
    Ok(utf8_percent_encode(text, PATH_ENCODE_SET).to_string())
}
