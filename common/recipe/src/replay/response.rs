//! A fully buffered HTTP response from a site.

use bytes::Bytes;
use futures::{Stream, StreamExt};
use porthole_wire::{JobError, detect_encoding, has_challenge_header};
use url::Url;

use crate::RecipeError;

/// Maximum size of a response body.
pub const MAX_RESPONSE_BODY_BYTES: usize = 4 << 20;

#[derive(Clone, Debug)]
pub struct SiteResponse {
    pub url: Url,
    pub status: u16,
    /// Header names are in lower case.
    pub headers: Vec<(String, String)>,
    pub body: String,
}

impl SiteResponse {
    /// Buffers and decodes `response`. The caller must apply a timeout.
    pub async fn read<E>(
        url: Url,
        response: http::Response<impl Stream<Item = Result<Bytes, E>> + Unpin>,
    ) -> Result<Self, RecipeError> {
        let ((head, mut chunks), mut bytes) = (response.into_parts(), Vec::new());
        while let Some(chunk) = chunks.next().await {
            bytes.extend(chunk.or(Err(JobError::BrokenOff))?);
            if bytes.len() > MAX_RESPONSE_BODY_BYTES {
                return Err(RecipeError::TooLarge);
            }
        }
        let headers = head
            .headers
            .iter()
            .map(|(name, value)| (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into()));
        let site_response =
            Self { url, status: head.status.as_u16(), headers: headers.collect(), body: String::new() };
        let media_type =
            site_response.get_header("content-type").and_then(|value| value.parse::<mime::Mime>().ok());
        let label = media_type.as_ref().and_then(porthole_wire::get_declared_encoding);
        let is_markup = media_type.is_none_or(|content_type| content_type.subtype() == mime::HTML);
        Ok(Self {
            body: detect_encoding(&bytes, label, is_markup).decode(&bytes).0.into_owned(),
            ..site_response
        })
    }

    /// Wraps a `body` that did not come over HTTP in a response with status 200.
    pub fn from_body(url: &Url, body: String) -> Self {
        Self { url: url.clone(), status: 200, headers: Vec::new(), body }
    }

    pub(crate) fn get_header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(header_name, _)| header_name == name).map(|(_, value)| &**value)
    }

    /// Fails if the status is not 2xx, or if the headers announce a bot challenge.
    pub(crate) fn check_head(&self) -> Result<(), RecipeError> {
        match self.status {
            _ if has_challenge_header(|name| self.get_header(name)) => Err(RecipeError::Challenge),
            200..=299 => Ok(()),
            401 => Err(RecipeError::SignInRequired),
            status => Err(RecipeError::Status(status)),
        }
    }
}
