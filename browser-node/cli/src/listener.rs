//! Serves HTTP with a connection limit and timeouts.

use std::{pin::pin, sync::Arc, time::Duration};

use axum::Router;
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use tokio::{
    net::TcpListener,
    sync::Semaphore,
    time::{sleep, timeout},
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

/// Further connections wait in the listen backlog.
const MAX_CONNECTIONS: usize = 4_096;
/// Timeout for a request's headers, and therefore also for an idle connection.
const HEADER_READ_TIMEOUT: Duration = Duration::from_secs(30);
/// Timeout for the calls that are in flight at a stop signal.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(5);

pub(crate) async fn serve_http(listener: TcpListener, router: Router, stop: impl Future<Output = ()>) {
    let (connection_limit, mut stop) = (Arc::new(Semaphore::new(MAX_CONNECTIONS)), pin!(stop));
    let (connections, shutdown_token) = (TaskTracker::new(), CancellationToken::new());
    let mut http = hyper::server::conn::http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(HEADER_READ_TIMEOUT);
    loop {
        let (permit, accepted) = tokio::select! {
            next = async { (Arc::clone(&connection_limit).acquire_owned().await, listener.accept().await) } => next,
            () = &mut stop => break,
        };
        let Ok((stream, _)) =
            accepted.inspect_err(|error| tracing::warn!(%error, "failed to accept a connection"))
        else {
            sleep(Duration::from_millis(50)).await;
            continue;
        };
        // Server-sent events are small writes, which Nagle's algorithm would delay.
        stream.set_nodelay(true).ok();
        let connection = http
            .serve_connection(TokioIo::new(stream), TowerToHyperService::new(router.clone()))
            .with_upgrades();
        let shutdown_token = shutdown_token.clone();
        connections.spawn(async move {
            let mut connection = pin!(connection);
            if shutdown_token.run_until_cancelled(&mut connection).await.is_none() {
                connection.as_mut().graceful_shutdown();
                connection.await.ok();
            }
            drop(permit);
        });
    }
    drop(listener);
    shutdown_token.cancel();
    connections.close();
    timeout(SHUTDOWN_TIMEOUT, connections.wait()).await.ok();
}
