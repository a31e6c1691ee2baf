//! One request to one node, over HTTP.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use futures::{FutureExt, StreamExt, stream, stream::BoxStream};
use http::{HeaderMap, Method, Request, StatusCode, header};
use porthole_wire::{
    AFFINITY_HEADER, AddressFilter, CDP_CLIENT_PATH, CHECK_PATH, HttpError, Id, JOBS_PATH, Job, JobError,
    JobEvent, JobKind, PROTOCOL_VERSION, Secret, VERSION_HEADER, compute_fingerprint, limits,
};
use serde::Serialize;
use sse_stream::SseByteStream;
use url::Url;

use super::affinity::compute_affinity_key;
use crate::platform::io::{ByteStream, Clock, HttpClient};

/// Maximum time without data from a node when there is no other node to fail over to.
pub(super) const NODE_IDLE_TIMEOUT: Duration = limits::KEEP_ALIVE_INTERVAL.saturating_mul(10);

/// The HTTP client of one node.
#[derive(Clone)]
pub struct NodeClient {
    pub(crate) http: Arc<dyn HttpClient>,
    pub(crate) clock: Arc<dyn Clock>,
    pub(crate) origin: Url,
    pub(crate) address_filter: AddressFilter,
    pub(crate) secret: Secret,
}

impl NodeClient {
    /// Checks that the node responds and accepts `secret` and `PROTOCOL_VERSION`.
    pub(super) async fn check_health(&self) -> Result<(), JobError> {
        self.post(CHECK_PATH, &(), NODE_IDLE_TIMEOUT).await.map(drop)
    }

    /// A node that sends no data for `idle_timeout` is treated as lost.
    pub(super) async fn start_job(
        &self,
        job: &Job,
        idle_timeout: Duration,
    ) -> Result<BoxStream<'static, JobEvent>, JobError> {
        let max_bytes = if matches!(job.kind, JobKind::Run(..)) {
            limits::MAX_STEP_STREAM_BYTES
        } else {
            limits::MAX_EVENT_STREAM_BYTES
        };
        // A load balancer that hashes the header spreads the jobs without a key by their trace id.
        let affinity_key = compute_affinity_key(job).unwrap_or_else(|| compute_fingerprint(&job.trace_id));
        let request = self.build_request(JOBS_PATH).header(AFFINITY_HEADER, format!("{affinity_key:08x}"));
        Ok(decode_events(
            self.send_json(request, job, idle_timeout).await?,
            Arc::clone(&self.clock),
            idle_timeout,
            max_bytes,
        ))
    }

    fn build_request(&self, path: &str) -> http::request::Builder {
        Request::builder()
            .uri(format!("{}{path}", self.origin.origin().ascii_serialization()))
            .header(header::AUTHORIZATION, format!("Bearer {}", self.secret.expose()))
            .header(VERSION_HEADER, PROTOCOL_VERSION)
    }

    /// Builds the WebSocket handshake for a run's CDP client. Only the upgrade headers of `client_headers` are
    /// forwarded.
    pub(crate) fn build_handshake(
        &self,
        run_id: &Id,
        client_headers: &HeaderMap,
    ) -> Option<(Request<Bytes>, AddressFilter)> {
        let names =
            [header::CONNECTION, header::UPGRADE, header::SEC_WEBSOCKET_KEY, header::SEC_WEBSOCKET_VERSION];
        let forwarded_headers = client_headers.iter().filter(|(name, _)| names.contains(name));
        let request = forwarded_headers
            .fold(self.build_request(&format!("{CDP_CLIENT_PATH}{run_id}")), |request, (name, value)| {
                request.header(name, value)
            });
        Some((request.body(Bytes::new()).ok()?, self.address_filter))
    }

    pub(super) async fn post(
        &self,
        path: &str,
        body: &impl Serialize,
        idle_timeout: Duration,
    ) -> Result<ByteStream, JobError> {
        self.send_json(self.build_request(path), body, idle_timeout).await
    }

    async fn send_json(
        &self,
        request: http::request::Builder,
        body: &impl Serialize,
        idle_timeout: Duration,
    ) -> Result<ByteStream, JobError> {
        let request = request
            .method(Method::POST)
            .header(header::CONTENT_TYPE, "application/json")
            .body(serde_json::to_vec(body).map_err(|_| JobError::NodeProtocol)?.into())
            .map_err(|_| JobError::NodeUnreachable)?;
        let result = self.clock.timeout(idle_timeout, self.http.send(request, self.address_filter)).await;
        let response = result.and_then(Result::ok).ok_or(JobError::NodeUnreachable)?;
        // A proxy in front of a node that is down responds without `VERSION_HEADER`.
        let version = response.headers().get(VERSION_HEADER);
        match response.status() {
            _ if version.is_some_and(|version| version != PROTOCOL_VERSION) => Err(JobError::NodeVersion),
            status if status.is_success() && version.is_some() => Ok(response.into_body()),
            StatusCode::UNAUTHORIZED => Err(JobError::NodeSecret),
            StatusCode::TOO_MANY_REQUESTS => Err(JobError::Busy),
            StatusCode::SERVICE_UNAVAILABLE if version.is_some() => Err(JobError::Draining),
            status if status.is_server_error() => Err(JobError::NodeUnreachable),
            _ => Err(JobError::NodeProtocol),
        }
    }
}

impl NodeClient {
    /// Sends `job` once, without retries.
    pub(super) fn send_job(&self, job: Job) -> BoxStream<'static, JobEvent> {
        let (client, to_error_stream) = (self.clone(), |failure| stream::iter([JobEvent::Failed(failure)]));
        let events = async move {
            client
                .start_job(&job, NODE_IDLE_TIMEOUT)
                .await
                .unwrap_or_else(|failure| to_error_stream(failure).boxed())
        };
        events.flatten_stream().chain(to_error_stream(JobError::NodeLost)).boxed()
    }
}

/// Decodes a node's SSE response. The stream ends without an error on disconnect, after `idle_timeout`, or beyond
/// `remaining_bytes`.
fn decode_events(
    bytes: ByteStream,
    clock: Arc<dyn Clock>,
    idle_timeout: Duration,
    remaining_bytes: usize,
) -> BoxStream<'static, JobEvent> {
    let limited_stream = stream::unfold(
        (bytes, clock, remaining_bytes),
        move |(mut bytes, clock, remaining_bytes)| async move {
            let chunk = clock.timeout(idle_timeout, bytes.next()).await??.ok()?;
            let remaining_bytes = remaining_bytes.checked_sub(chunk.len())?;
            Some((Ok::<_, HttpError>(chunk), (bytes, clock, remaining_bytes)))
        },
    );
    SseByteStream::new(limited_stream)
        .filter_map(|block| async move {
            let event = match block {
                Ok(block) => serde_json::from_str(&block.data?).ok(),
                Err(_) => None,
            };
            Some(event.unwrap_or(JobEvent::Failed(JobError::NodeProtocol)))
        })
        .boxed()
}
