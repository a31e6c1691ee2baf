//! Reads a request body with size and time limits, and parses form and query fields.

use std::{sync::Arc, time::Duration};

use axum::{
    body::Body,
    extract::{FromRequest, Request},
};
use bytes::Bytes;
use http::{Method, StatusCode};
use porthole_wire::settings::trim_input;
use url::form_urlencoded;

use crate::context::state::AppState;

const BODY_READ_TIMEOUT: Duration = Duration::from_secs(30);
pub(crate) const MAX_FORM_BYTES: usize = 64 << 10;

pub(crate) async fn read_body(
    state: &AppState,
    body: Body,
    max_bytes: usize,
) -> Result<Bytes, (StatusCode, String)> {
    let result = state.stores.clock.timeout(BODY_READ_TIMEOUT, axum::body::to_bytes(body, max_bytes)).await;
    let result = result
        .ok_or((StatusCode::REQUEST_TIMEOUT, "The request's body took too long to arrive.".to_owned()))?;
    result.map_err(|_| (StatusCode::PAYLOAD_TOO_LARGE, format!("Send at most {max_bytes} bytes.")))
}

/// The form fields of a POST, or the query fields of any other request.
#[derive(Default)]
pub(crate) struct FormFields(pub(crate) Vec<(String, String)>);

impl FormFields {
    pub(crate) fn parse(encoded: &[u8]) -> Self {
        Self(form_urlencoded::parse(encoded).into_owned().collect())
    }

    /// Returns the first non-empty value of `name`, untrimmed.
    pub(crate) fn get(&self, name: &str) -> Option<&str> {
        self.get_all(name).next()
    }

    pub(crate) fn get_all<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a str> {
        self.0
            .iter()
            .filter(move |(key, value)| key == name && !value.is_empty())
            .map(|(_, value)| value.as_str())
    }

    /// Returns the trimmed value of `name`, or an empty string.
    pub(crate) fn get_trimmed(&self, name: &str) -> &str {
        trim_input(self.get(name).unwrap_or_default())
    }
}

impl FromRequest<Arc<AppState>> for FormFields {
    type Rejection = (StatusCode, String);

    async fn from_request(request: Request, state: &Arc<AppState>) -> Result<Self, Self::Rejection> {
        if request.method() == Method::POST {
            Ok(Self::parse(&read_body(state, request.into_body(), MAX_FORM_BYTES).await?))
        } else {
            Ok(Self::parse(request.uri().query().unwrap_or_default().as_bytes()))
        }
    }
}

pub(crate) fn encode_form<'a>(pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
    form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish()
}
