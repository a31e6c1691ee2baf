//! The arguments of one site tool call.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// Input values, keyed by input name.
pub type InputValues = BTreeMap<String, String>;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct SiteToolCall {
    pub values: InputValues,
    /// A page number or a cursor. `None` selects the first page.
    pub page: Option<String>,
}

impl SiteToolCall {
    pub(crate) fn for_first_page(values: &InputValues) -> Self {
        Self { values: values.clone(), page: None }
    }
}
