//! The clock and outbound HTTP traits, which each host implements.

use std::time::Duration;

use bytes::Bytes;
use futures::{
    future::{BoxFuture, Either, select},
    stream::BoxStream,
};
use porthole_wire::{AddressFilter, HttpError};

/// Timeout for a site's response headers, and for each body chunk.
pub(crate) const HTTP_READ_TIMEOUT_MS: u32 = 15_000;
pub(crate) const HTTP_READ_TIMEOUT: Duration = Duration::from_millis(HTTP_READ_TIMEOUT_MS as u64);

pub trait Clock: Send + Sync {
    /// Milliseconds since the Unix epoch.
    fn now_ms(&self) -> i64;

    fn sleep(&self, duration: Duration) -> BoxFuture<'static, ()>;

    /// Calls the CPU-bound `task` once. A host that has threads lets its other tasks run meanwhile.
    fn run_blocking(&self, task: &mut dyn FnMut()) {
        task();
    }
}

impl dyn Clock {
    /// Returns the output of `future`, or `None` if it takes longer than `duration`.
    pub(crate) async fn timeout<T>(&self, duration: Duration, future: impl Future<Output = T>) -> Option<T> {
        match select(std::pin::pin!(future), self.sleep(duration)).await {
            Either::Left((result, _)) => Some(result),
            Either::Right(_) => None,
        }
    }
}

pub type ByteStream = BoxStream<'static, Result<Bytes, HttpError>>;
pub type ResponseFuture = BoxFuture<'static, Result<http::Response<ByteStream>, HttpError>>;

/// Outbound HTTP. It follows no redirects, and dropping the future or the body ends the request.
pub trait HttpClient: Send + Sync {
    /// `address_filter` selects which of the host name's resolved IP addresses may be connected to.
    fn send(&self, request: http::Request<Bytes>, address_filter: AddressFilter) -> ResponseFuture;
}
