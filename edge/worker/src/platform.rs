//! The gateway's clock and outbound HTTP, on the Workers runtime.

use std::time::Duration;

use bytes::Bytes;
use futures::{FutureExt, StreamExt, future::BoxFuture};
use porthole_gateway::host::{ByteStream, Clock, HttpClient, HttpError, ResponseFuture};
use porthole_wire::AddressFilter;
use worker::{
    AbortController, CacheMode, Date, Delay, Fetch, Method, Request, RequestInit, RequestRedirect,
    js_sys::Uint8Array, send::SendFuture,
};

/// Cloudflare fills these with the caller's IP address in a subrequest that does not set them.
const CLIENT_IP_HEADERS: [&str; 2] = ["cf-connecting-ip", "x-real-ip"];
/// The client address that Cloudflare itself reports for every Worker's request to another zone.
const WORKER_CLIENT_IP: &str = "2a06:98c0:3600::103";

pub(crate) struct WorkerPlatform;

impl Clock for WorkerPlatform {
    fn now_ms(&self) -> i64 {
        Date::now().as_millis().cast_signed()
    }

    fn sleep(&self, duration: Duration) -> BoxFuture<'static, ()> {
        // `Delay` wakes only the task that first polled it, but each chunk of a response is pulled by a new
        // task. `shared` passes the wake-up on to whichever polled last.
        SendFuture::new(Delay::from(duration)).shared().boxed()
    }
}

impl HttpClient for WorkerPlatform {
    /// Ignores the address filter, because a Worker cannot resolve host names. The runtime resolves them, and rejects
    /// private addresses.
    fn send(&self, request: http::Request<Bytes>, _: AddressFilter) -> ResponseFuture {
        SendFuture::new(send_request(request))
            .map(|result| result.map_err(|_| HttpError::ConnectionFailed))
            .boxed()
    }
}

fn to_worker_request(request: http::Request<Bytes>) -> worker::Result<Request> {
    let (mut head, body) = request.into_parts();
    for name in CLIENT_IP_HEADERS {
        head.headers.insert(name, http::HeaderValue::from_static(WORKER_CLIENT_IP));
    }
    let mut init = RequestInit::new();
    init.with_method(Method::from(head.method.to_string()))
        .with_headers(head.headers.into())
        .with_redirect(RequestRedirect::Manual)
        // By default Cloudflare caches by file extension, and shares the entry between accounts.
        .with_cache(CacheMode::NoStore)
        .with_body((!body.is_empty()).then(|| Uint8Array::from(&body[..]).into()));
    Request::new_with_init(&head.uri.to_string(), &init)
}

/// Returns a response with the node's WebSocket, which the runtime connects to the client's. The error holds the node's
/// HTTP status, if any.
pub(crate) async fn upgrade_websocket(
    request: Option<http::Request<Bytes>>,
) -> Result<worker::web_sys::Response, Option<http::StatusCode>> {
    let request = request.and_then(|request| to_worker_request(request).ok()).ok_or(None)?;
    let response = Fetch::Request(request).send().await.or(Err(None))?;
    let status = response.status_code().try_into().ok();
    let socket = response.websocket().ok_or(status)?;
    worker::Response::from_websocket(socket).map(Into::into).or(Err(None))
}

/// The errors are not logged, because they can contain the URL and its query.
async fn send_request(request: http::Request<Bytes>) -> worker::Result<http::Response<ByteStream>> {
    let controller = AbortController::default();
    let signal = controller.signal();
    let mut abort_guard = AbortOnDrop(Some(controller));
    let response = Fetch::Request(to_worker_request(request)?).send_with_signal(&signal).await?;
    // From here on, dropping the body cancels it.
    abort_guard.0 = None;
    let response = worker::HttpResponse::try_from(response)?;
    Ok(response.map(|body| body.map(|chunk| chunk.map_err(|_| HttpError::ConnectionFailed)).boxed()))
}

struct AbortOnDrop(Option<AbortController>);

impl Drop for AbortOnDrop {
    fn drop(&mut self) {
        if let Some(controller) = self.0.take() {
            controller.abort();
        }
    }
}
