//! The two error bodies of the REST API.

use axum::response::{IntoResponse, Response};
use http::{StatusCode, header};
use schemars::JsonSchema;
use serde::Serialize;

use crate::{
    context::error::Error,
    server::{error::get_http_status, response::build_json_response},
};

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Problem")]
pub(super) struct FlatErrorBody {
    code: &'static str,
    /// Names the cause, and what to try next.
    error: String,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "SiteProblem")]
pub(super) struct NestedErrorBody {
    error: ErrorDetail,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Cause")]
struct ErrorDetail {
    code: &'static str,
    message: String,
    /// With `unknown_argument`, those that the tool takes.
    #[serde(skip_serializing_if = "Option::is_none")]
    arguments: Option<Vec<String>>,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum RestError {
    /// The request was rejected before it reached an operation.
    #[error("{message}")]
    Rejected { status: StatusCode, code: &'static str, message: String },
    #[error(transparent)]
    Operation(#[from] Error),
}

pub(super) fn build_error_response(error: RestError, is_nested: bool) -> Response {
    let error = match error {
        RestError::Operation(Error::QuotaExceeded(message)) if !is_nested => {
            Error::LimitReached(message).into()
        }
        error => error,
    };
    let (status, code) = match &error {
        RestError::Rejected { status, code, .. } => (*status, *code),
        RestError::Operation(error) => (get_http_status(error), error.get_code()),
    };
    let message = error.to_string();
    let arguments = match error {
        RestError::Operation(Error::UnknownArgument(_, valid_names)) => Some(valid_names),
        _ => None,
    };
    let body = if is_nested {
        serde_json::json!(NestedErrorBody { error: ErrorDetail { code, message, arguments } })
    } else {
        serde_json::json!(FlatErrorBody { code, error: message })
    };
    let challenge = (status == StatusCode::UNAUTHORIZED).then_some([(header::WWW_AUTHENTICATE, "Bearer")]);
    IntoResponse::into_response((challenge, build_json_response(status, body.to_string())))
}
