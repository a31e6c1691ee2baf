//! The JSON and error responses of the OAuth endpoints.

use axum::response::{IntoResponse, Response};
use http::{StatusCode, header};
use serde_json::{Value, json};

use crate::store::StoreError;

pub(super) fn build_json_response(status: StatusCode, body: &Value) -> Response {
    (
        status,
        [(header::CONTENT_TYPE, "application/json"), (header::CACHE_CONTROL, "no-store")],
        body.to_string(),
    )
        .into_response()
}

/// The standard `error` code and its `error_description`.
pub(crate) struct OAuthError(pub(super) &'static str, pub(super) &'static str);

impl From<StoreError> for OAuthError {
    fn from(_: StoreError) -> Self {
        Self("temporarily_unavailable", "Storage failed. Try again.")
    }
}

impl IntoResponse for OAuthError {
    fn into_response(self) -> Response {
        let body = json!({ "error": self.0, "error_description": self.1 });
        match self.0 {
            "invalid_client" => (
                [(header::WWW_AUTHENTICATE, r#"Basic realm="porthole""#)],
                build_json_response(StatusCode::UNAUTHORIZED, &body),
            )
                .into_response(),
            "temporarily_unavailable" => build_json_response(StatusCode::SERVICE_UNAVAILABLE, &body),
            _ => build_json_response(StatusCode::BAD_REQUEST, &body),
        }
    }
}
