//! The output or the error of a site tool call.

use porthole_recipe::RecipeError;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    context::{error::Error, secrets::SignIn},
    store::StoreError,
};

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(rename = "Via")]
pub(crate) enum ExecutionMode {
    Http,
    Rendered,
}

pub(crate) struct ToolOutput {
    pub(crate) result: Value,
    pub(crate) execution_mode: ExecutionMode,
    pub(crate) browser_ms: i64,
}

/// Why there is no checked result.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "RunError")]
pub(crate) struct RunError {
    pub(crate) code: String,
    pub(crate) message: String,
    #[serde(skip)]
    pub(crate) sign_in: Option<Box<SignIn>>,
}

impl RunError {
    pub(crate) fn new(code: &str, message: impl Into<String>) -> Self {
        Self { code: code.to_owned(), message: message.into(), sign_in: None }
    }
}

impl From<RecipeError> for RunError {
    fn from(error: RecipeError) -> Self {
        Self::new(error.get_code(), error.to_string())
    }
}

impl From<Error> for RunError {
    fn from(error: Error) -> Self {
        Self::new(error.get_code(), error.to_string())
    }
}

impl From<StoreError> for RunError {
    fn from(error: StoreError) -> Self {
        Error::from(error).into()
    }
}
