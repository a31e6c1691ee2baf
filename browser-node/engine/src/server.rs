//! A node's HTTP API, for a gateway in another process.

use axum::{
    Json, Router,
    body::Body,
    extract::{DefaultBodyLimit, FromRequest, Path, Request, State, WebSocketUpgrade},
    http::{StatusCode, header},
    middleware::{Next, from_fn, from_fn_with_state, map_response},
    response::{IntoResponse, Response, Sse, sse},
    routing::{get, post},
};
use futures::{StreamExt, stream};
use porthole_wire::{
    CDP_CLIENT_PATH, CHECK_PATH, FETCH_PATH, FetchRequest, Id, JOBS_PATH, Job, JobError, PROTOCOL_VERSION,
    Secret, VERSION_HEADER, limits,
};

use crate::node::Node;

pub fn build_router(node: Node, secret: Secret) -> Router {
    let add_version_header = async |response: Response| ([(VERSION_HEADER, PROTOCOL_VERSION)], response);
    Router::new()
        .route(JOBS_PATH, post(handle_job))
        .route(FETCH_PATH, post(handle_fetch))
        .route(
            &format!("{CDP_CLIENT_PATH}{{run}}"),
            get(async |State(node), Path(run), request: Request| {
                accept_cdp_client(&node, &run, request).await
            }),
        )
        .route(CHECK_PATH, post(StatusCode::NO_CONTENT))
        .layer(DefaultBodyLimit::max(limits::MAX_JOB_BYTES))
        .layer(from_fn(require_version))
        .layer(from_fn_with_state(secret.clone(), require_secret))
        .route("/healthz", get(|| async { Json(serde_json::json!({ "status": "ok" })) }))
        .with_state(node.clone())
        .merge(build_monitoring_router(node, secret))
        .layer(map_response(add_version_header))
}

/// Serves `/readyz` without authentication, and `/metrics` to requests that present `secret`.
pub fn build_monitoring_router(node: Node, secret: Secret) -> Router {
    let metrics = async |State(node): State<Node>| {
        (
            [(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")],
            node.encode_metrics(),
        )
    };
    let readiness = async |State(node): State<Node>| {
        if node.is_ready() {
            (StatusCode::OK, "ready\n")
        } else {
            (StatusCode::SERVICE_UNAVAILABLE, "not ready\n")
        }
    };
    Router::new()
        .route("/metrics", get(metrics))
        .route_layer(from_fn_with_state(secret, require_secret))
        .route("/readyz", get(readiness))
        .with_state(node)
}

async fn require_version(request: Request, next: Next) -> Response {
    if request.headers().get(VERSION_HEADER).is_some_and(|version| version == PROTOCOL_VERSION) {
        next.run(request).await
    } else {
        (StatusCode::CONFLICT, format!("This node takes jobs of wire version {PROTOCOL_VERSION} only.\n"))
            .into_response()
    }
}

async fn require_secret(State(secret): State<Secret>, request: Request, next: Next) -> Response {
    if request
        .headers()
        .get(header::AUTHORIZATION)
        .is_some_and(|value| secret.matches_bearer_header(value.as_bytes()))
    {
        next.run(request).await
    } else {
        (
            StatusCode::UNAUTHORIZED,
            "This is a Porthole browser node. It answers only a gateway with its secret.\n",
        )
            .into_response()
    }
}

/// Responds with server-sent events, because tunnels buffer other response bodies.
async fn handle_job(State(node): State<Node>, Json(job): Json<Job>) -> Response {
    match node.submit(job) {
        Ok(events) => Sse::new(events.map(|event| sse::Event::default().json_data(event)))
            .keep_alive(sse::KeepAlive::new().interval(limits::KEEP_ALIVE_INTERVAL))
            .into_response(),
        Err(JobError::Draining) => StatusCode::SERVICE_UNAVAILABLE.into_response(),
        Err(error) => (StatusCode::TOO_MANY_REQUESTS, error.to_string()).into_response(),
    }
}

async fn handle_fetch(State(node): State<Node>, Json(fetch): Json<FetchRequest>) -> Body {
    let (head, body) = match node.fetcher().fetch(fetch).await {
        Ok((head, body)) => (Ok(head), body),
        Err(error) => (Err(error), stream::empty().boxed()),
    };
    let line = format!("{}\n", serde_json::json!(head));
    Body::from_stream(stream::iter([Ok(line.into())]).chain(body))
}

/// Upgrades `request` to the WebSocket of a run's CDP client. The caller must have verified the credential.
pub async fn accept_cdp_client(node: &Node, run: &Id, request: Request) -> Response {
    match (node.runs().find_run(run), WebSocketUpgrade::from_request(request, &()).await) {
        (Some(run), Ok(upgrade)) => run.accept_cdp_client(upgrade).await,
        (None, _) => StatusCode::NOT_FOUND.into_response(),
        (_, Err(rejection)) => rejection.into_response(),
    }
}
