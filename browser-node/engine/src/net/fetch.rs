//! Sends plain HTTP requests for a gateway whose caller requires all traffic to originate from this node.

use std::{sync::Arc, time::Duration};

use axum::{body::Bytes, http::Request};
use futures::{StreamExt, stream, stream::BoxStream};
use porthole_wire::{FetchHead, FetchRequest, HttpError, JobError, NetworkPolicy, limits};
use tokio::{
    sync::Semaphore,
    time::{Instant, timeout_at},
};

use super::{http_client::OutboundClient, upstream_proxy::Proxy};

const MAX_CONCURRENT_FETCHES: usize = 256;

type BodyStream = BoxStream<'static, Result<Bytes, HttpError>>;

pub(crate) struct Fetcher {
    client: OutboundClient,
    network_policy: NetworkPolicy,
    semaphore: Arc<Semaphore>,
}

impl Fetcher {
    pub(crate) fn new(proxy: Option<Proxy>, network_policy: NetworkPolicy) -> Self {
        let semaphore = Arc::new(Semaphore::new(MAX_CONCURRENT_FETCHES));
        Self { client: OutboundClient::new(proxy), network_policy, semaphore }
    }

    /// The body stream fails if it is still open after `limits::MAX_TIMEOUT_MS`.
    pub(crate) async fn fetch(
        &self,
        FetchRequest { url, headers, body }: FetchRequest,
    ) -> Result<(FetchHead, BodyStream), JobError> {
        let permit = Arc::clone(&self.semaphore).try_acquire_owned().map_err(|_| JobError::Busy)?;
        let deadline = Instant::now() + Duration::from_millis(limits::MAX_TIMEOUT_MS.into());
        let request = Request::builder()
            .method(if body.is_some() { "POST" } else { "GET" })
            .uri(url.as_request_target());
        let request = headers.into_iter().fold(request, |request, (name, value)| request.header(name, value));
        let request = request.body(body.unwrap_or_default().into()).or(Err(JobError::NodeProtocol))?;
        let response_future = self
            .client
            .clone()
            .send_to_site(url.as_url(), request, |target| self.network_policy.check_host(target));
        let response = timeout_at(deadline, response_future)
            .await
            .map_err(|_| JobError::NoAnswer(limits::MAX_TIMEOUT_MS))??;
        let (head, body) = response.into_parts();
        let headers = head
            .headers
            .iter()
            .map(|(name, value)| (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into()));
        let body = stream::unfold((body, permit), move |(mut body, permit)| async move {
            let chunk =
                timeout_at(deadline, body.next()).await.unwrap_or(Some(Err(HttpError::ConnectionFailed)))?;
            Some((chunk, (body, permit)))
        });
        Ok((FetchHead { status: head.status.as_u16(), headers: headers.collect() }, body.boxed()))
    }
}
