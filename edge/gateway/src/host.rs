//! The traits and types through which a host provides I/O to the gateway.

use std::sync::Arc;

use bytes::Bytes;
use futures::future::BoxFuture;
pub use porthole_wire::HttpError;
use porthole_wire::{AddressFilter, Id};

#[cfg(feature = "sqlite")]
pub use crate::store::SqliteStore;
pub use crate::{
    nodes::{JobExecutor, NodeClient, NodeRole},
    platform::io::{ByteStream, Clock, HttpClient, ResponseFuture},
    store::{SqlConnection, Store, StoreError, Transaction},
};

/// A response extension that tells the host to proxy the request's WebSocket to a run instead of sending the response.
#[derive(Clone)]
pub struct Tunnel {
    pub run_id: Id,
    pub account: String,
    /// The handshake request for the run's node. `None` if the node is in this process.
    pub remote_handshake: Option<(http::Request<Bytes>, AddressFilter)>,
}

/// Runs a short future that outlives its request or a client disconnect. The host adds one to the extensions of each
/// request.
#[derive(Clone)]
pub struct BackgroundSpawner(pub Arc<dyn Fn(BoxFuture<'static, ()>) + Send + Sync>);
