//! The HTTP client with which the operator's commands call a running server.

use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use bytes::Bytes;
use futures::{StreamExt, stream::BoxStream};
use http::{Method, Request, Response, header};
use porthole_engine::OutboundClient;
use porthole_gateway::admin::{CURSOR_PARAMETER, KEY_CHECK_PATH, KeyCheck, MAX_BODY_BYTES, Page};
use porthole_wire::{AddressFilter, HttpError, WebUrl, settings::SettingsReader};
use serde::de::DeserializeOwned;
use tokio::time::timeout;

/// Timeout for the response headers and for each body chunk. It exceeds the duration of the page read in a node check.
const READ_TIMEOUT: Duration = Duration::from_secs(45);

pub(crate) struct ServerClient {
    pub(crate) origin: String,
    client: OutboundClient,
}

pub(crate) struct ServerResponse(pub(crate) Response<BoxStream<'static, Result<Bytes, HttpError>>>);

impl ServerClient {
    /// Only the origin of `url` is used, so it may be any URL of the server.
    pub(crate) fn new(url: &WebUrl, settings: &mut SettingsReader<'_>) -> Self {
        let origin = url.as_url().origin().ascii_serialization();
        Self { origin, client: OutboundClient::new(settings.parse("PORTHOLE_PROXY")) }
    }

    pub(crate) fn build_request(
        &self,
        method: Method,
        path: &str,
        token: Option<&str>,
    ) -> http::request::Builder {
        let request = Request::builder().method(method).uri(format!("{}{path}", self.origin));
        token
            .into_iter()
            .fold(request, |request, token| request.header(header::AUTHORIZATION, format!("Bearer {token}")))
    }

    pub(crate) async fn send(
        &self,
        request: http::request::Builder,
        body: impl Into<Bytes>,
    ) -> anyhow::Result<ServerResponse> {
        let response_future = self.client.clone().send(request.body(body.into())?, AddressFilter::AnyAddress);
        let response = timeout(READ_TIMEOUT, response_future)
            .await
            .map_err(|_| anyhow!("{} did not respond within {READ_TIMEOUT:?}", self.origin))?;
        Ok(ServerResponse(response.with_context(|| format!("{} cannot be reached", self.origin))?))
    }

    /// Sends one request of a paged operation, and parses its response.
    pub(crate) async fn request_page<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        cursor: Option<&str>,
        token: &str,
        body: Vec<u8>,
    ) -> anyhow::Result<T> {
        let query = cursor.map_or_default(|cursor| {
            format!(
                "?{CURSOR_PARAMETER}={}",
                url::form_urlencoded::byte_serialize(cursor.as_bytes()).collect::<String>()
            )
        });
        self.send(self.build_request(method, &format!("{path}{query}"), Some(token)), body)
            .await?
            .parse_json()
            .await
    }

    /// Gets every page at `path`, and merges each into the first with `append_page`. `create_token` is called for each
    /// request, because a token can expire before the last.
    pub(crate) async fn fetch_all_pages<T: DeserializeOwned>(
        &self,
        path: &str,
        create_token: impl Fn() -> String,
        append_page: fn(&mut T, T),
    ) -> anyhow::Result<T> {
        let fetch_page = async |cursor: Option<&str>| {
            anyhow::Ok(
                match self.request_page(Method::GET, path, cursor, &create_token(), Vec::new()).await? {
                    Page::Partial { content, next_cursor } => (content, Some(next_cursor)),
                    Page::Last(content) => (content, None),
                },
            )
        };
        let (mut merged, mut cursor) = fetch_page(None).await?;
        while cursor.is_some() {
            let (content, next_cursor) = fetch_page(cursor.as_deref()).await?;
            append_page(&mut merged, content);
            cursor = next_cursor;
        }
        Ok(merged)
    }

    pub(crate) async fn check_master_key(
        &self,
        create_token: impl Fn() -> String,
    ) -> anyhow::Result<KeyCheck> {
        self.fetch_all_pages(KEY_CHECK_PATH, create_token, KeyCheck::append_page).await
    }
}

impl ServerResponse {
    pub(crate) async fn read_chunk(&mut self) -> anyhow::Result<Option<Bytes>> {
        let next = timeout(READ_TIMEOUT, self.0.body_mut().next())
            .await
            .context("reading the response body timed out")?;
        next.transpose().context("the response body was interrupted")
    }

    async fn read_body(&mut self) -> anyhow::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        while let Some(chunk) = self.read_chunk().await? {
            bytes.extend_from_slice(&chunk);
            anyhow::ensure!(
                bytes.len() <= MAX_BODY_BYTES,
                "the response body is larger than {} MiB",
                MAX_BODY_BYTES >> 20
            );
        }
        Ok(bytes)
    }

    /// Converts an error status to an error that quotes the start of the response body.
    pub(crate) async fn error_for_status(mut self) -> anyhow::Result<Self> {
        if self.0.status().is_success() {
            return Ok(self);
        }
        let body_text = String::from_utf8_lossy(&self.read_body().await?).replace(char::is_control, " ");
        bail!(
            "the server responded with {}: {}",
            self.0.status(),
            body_text.trim().chars().take(300).collect::<String>()
        )
    }

    pub(crate) async fn parse_json<T: DeserializeOwned>(self) -> anyhow::Result<T> {
        serde_json::from_slice(&self.error_for_status().await?.read_body().await?)
            .map_err(|_| anyhow!("the response body is not the JSON that a Porthole server returns"))
    }
}
