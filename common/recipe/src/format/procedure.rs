//! The browser actions that produce a tool's result. Learning repeats them, and a call falls back to them.

use serde::{Deserialize, Serialize};
use url::Url;

use super::template;
use crate::{InputValues, RecipeError};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Procedure {
    #[serde(rename = "start")]
    pub start_url: Url,
    /// Prefix and suffix of the URL to open, around the input. With `None`, `start_url` is opened.
    #[serde(rename = "address")]
    pub url_pattern: Option<(String, String)>,
    #[serde(rename = "moves")]
    pub actions: Vec<BrowserAction>,
}

/// Identifies a control across page loads.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Locator {
    pub selector: String,
    pub label: String,
    /// Whether the page marks it as a search box.
    pub is_search: bool,
    /// The `name` attribute of a form field.
    pub name: String,
    /// The path to which the control's form is submitted.
    #[serde(rename = "target")]
    pub form_action: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BrowserAction {
    Fill(Locator, FillValue),
    Select(Locator, String),
    Check(Locator, bool),
    Click(Locator),
    /// Presses Enter in the last filled field, then clicks its submit button if no request was sent.
    Submit,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FillValue {
    Input(String),
    #[serde(rename = "fixed")]
    Literal(String),
}

impl FillValue {
    pub fn resolve_text<'a>(&'a self, values: &'a InputValues) -> &'a str {
        match self {
            Self::Input(name) => values.get(name).map_or("", String::as_str),
            Self::Literal(text) => text,
        }
    }
}

impl Procedure {
    pub fn build_start_url(&self, values: &InputValues) -> Result<Url, RecipeError> {
        let Some((prefix, suffix)) = &self.url_pattern else { return Ok(self.start_url.clone()) };
        let id = values.values().next().map_or("", String::as_str);
        if id.contains(['/', '\\']) {
            return Err(RecipeError::InputChangesPath);
        }
        let url = Url::parse(&format!("{prefix}{}{suffix}", template::encode_path_segment(id)?)).ok();
        url.filter(|url| url.origin() == self.start_url.origin()).ok_or(RecipeError::InputChangesPath)
    }

    /// Returns the name of the input for which learning generates values.
    pub(crate) fn find_main_input(&self) -> Option<&str> {
        let filled_input = self.actions.iter().find_map(|action| {
            if let BrowserAction::Fill(_, FillValue::Input(name)) = action { Some(&**name) } else { None }
        });
        filled_input.or(self.url_pattern.as_ref().map(|_| "id"))
    }

    /// Extracts the id from `record_url`, because callers may pass a record's URL instead of its id.
    pub(crate) fn extract_id(&self, record_url: &str) -> Option<String> {
        let (prefix, suffix) = self.url_pattern.as_ref()?;
        let id = record_url.strip_circumfix(prefix, suffix)?;
        let id = percent_encoding::percent_decode_str(id).decode_utf8().ok()?;
        (!id.is_empty() && !id.contains(['/', '?', '&', '#'])).then(|| id.into_owned())
    }
}
