//! Proxies a client's WebSocket to the run that the gateway selected.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use axum::{
    body::Body,
    extract::{Request, State},
    middleware::Next,
    response::{IntoResponse, Response},
};
use http::{StatusCode, header};
use hyper_util::rt::TokioIo;
use porthole_engine::{Node, OutboundClient, accept_cdp_client};
use porthole_gateway::host::Tunnel;
use porthole_wire::limits;

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(15);
const MAX_TUNNEL_DURATION: Duration = Duration::from_secs(limits::MAX_RUN_SECONDS as u64);
/// An account's node is untrusted: it could accept any number of tunnels and never close them.
const MAX_TUNNELS_PER_ACCOUNT: usize = 256;

/// One `Arc` per account, whose strong count is 1 plus the number of the account's open tunnels.
static OPEN_TUNNELS: Mutex<BTreeMap<String, Arc<()>>> = Mutex::new(BTreeMap::new());

fn acquire_tunnel_slot(account: &str) -> Option<Arc<()>> {
    let mut open_tunnels = OPEN_TUNNELS.lock().ok()?;
    open_tunnels.retain(|_, handle| Arc::strong_count(handle) > 1);
    Some(Arc::clone(open_tunnels.entry(account.to_owned()).or_default()))
        .filter(|handle| Arc::strong_count(handle) <= MAX_TUNNELS_PER_ACCOUNT + 1)
}

pub(crate) async fn proxy_websocket(
    State((client, embedded_node)): State<(OutboundClient, Option<Node>)>,
    request: Request,
    next: Next,
) -> Response {
    if !request.headers().contains_key(header::UPGRADE) {
        return next.run(request).await;
    }
    let (head, body) = request.into_parts();
    let handshake = Request::from_parts(head.clone(), Body::empty());
    let mut response = next.run(Request::from_parts(head, body)).await;
    let upgrade_response = match (response.extensions_mut().remove(), embedded_node) {
        (None, _) => return response,
        (Some(Tunnel { remote_handshake: Some((request, admission)), account, .. }), _) => {
            let Some(slot) = acquire_tunnel_slot(&account) else { return Tunnel::build_error_response(None) };
            let Ok(Ok((status, headers, socket))) =
                tokio::time::timeout(HANDSHAKE_TIMEOUT, client.upgrade(request, admission)).await
            else {
                return Tunnel::build_error_response(None);
            };
            let Some(mut node) = socket else { return Tunnel::build_error_response(Some(status)) };
            tokio::spawn(async move {
                let (mut client, _slot) = (TokioIo::new(hyper::upgrade::on(handshake).await.ok()?), slot);
                let copy = tokio::io::copy_bidirectional_with_sizes(&mut client, &mut node, 1 << 16, 1 << 16);
                tokio::time::timeout(MAX_TUNNEL_DURATION, copy).await.ok()
            });
            let header_names =
                [header::CONNECTION, header::UPGRADE, header::SEC_WEBSOCKET_ACCEPT].into_iter();
            let forwarded_headers: http::HeaderMap =
                header_names.filter_map(|name| Some((name.clone(), headers.get(name)?.clone()))).collect();
            (status, forwarded_headers).into_response()
        }
        (Some(Tunnel { run_id: run, .. }), Some(node)) => accept_cdp_client(&node, &run, handshake).await,
        (Some(_), None) => return Tunnel::build_error_response(None),
    };
    if upgrade_response.status() == StatusCode::SWITCHING_PROTOCOLS {
        upgrade_response
    } else {
        Tunnel::build_error_response(Some(upgrade_response.status()))
    }
}
