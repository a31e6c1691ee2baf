//! The MCP, CDP and WebDriver URLs of a run. Each contains a credential for one protocol and one run.

use std::{collections::HashMap, sync::Arc};

use axum::{
    Extension, Router,
    body::Body,
    extract::{Path, State},
    response::{IntoResponse, Response},
    routing::{any, get},
};
use http::{HeaderMap, Method, StatusCode, Uri, header};
use porthole_wire::{Id, JobError, RunStep, limits};
use serde_json::{Value, json};

use super::{
    error::get_http_status,
    extract::read_body,
    mcp::{methods::McpServer, response::DispatchResult, streamable_http, watch_tool_changes},
    response::{build_json_response, reject_request},
};
use crate::{
    auth::{Permission, Principal, random},
    context::{caller::Caller, error::Error, state::AppState},
    host::{BackgroundSpawner, Tunnel},
    runtimes::{
        RunHost, STEP_TIMEOUT_MS,
        urls::{RunConnection, format_token_subject},
    },
    store::account::runtimes::FindRoute,
};

const INACTIVE_RUN_MESSAGE: &str =
    "This URL does not belong to an active run. Start the runtime to get a new URL.";

pub(super) fn router() -> Router<Arc<AppState>> {
    let build_path = |protocol| format!("/connect/{{run}}/{{pass}}/{protocol}");
    Router::new()
        .route(&build_path("mcp"), get(watch_tools).post(serve_mcp))
        .route(&build_path("cdp"), get(serve_cdp))
        .route(&build_path("webdriver/{*command}"), any(serve_webdriver))
}

type ConnectExtractors = (State<Arc<AppState>>, Extension<BackgroundSpawner>, Path<HashMap<String, String>>);
type ConnectError = (StatusCode, String);

fn to_connect_error(error: &Error) -> ConnectError {
    (if error.is_run_ended() { StatusCode::NOT_FOUND } else { get_http_status(error) }, error.to_string())
}

impl RunConnection {
    async fn authenticate(
        (State(state), Extension(spawner), Path(path)): ConnectExtractors,
        protocol: &str,
    ) -> Result<Self, ConnectError> {
        let inactive_run_error = || (StatusCode::NOT_FOUND, INACTIVE_RUN_MESSAGE.to_owned());
        let run_and_token = path.get("run").and_then(|run| run.parse::<Id>().ok()).zip(path.get("pass"));
        let (run, _) = run_and_token
            .filter(|(run, token)| {
                state.settings.keyring.verify_url_token(&format_token_subject(run, protocol), token)
            })
            .ok_or_else(inactive_run_error)?;
        let account = random::parse_run_account_id(&run).ok_or_else(inactive_run_error)?;
        let caller = Caller::new(&state, Principal { account, scope: Permission::Act }, spawner, None);
        let find = async {
            let active_route =
                caller.run_command(FindRoute(run.clone())).await?.filter(|(run, _)| run.node.is_some());
            Ok(active_route.map(|route| (route, i64::MAX)))
        };
        let (run, registration) = state
            .route_cache
            .get_or_fetch(run.clone(), state.now_ms(), find)
            .await
            .map_err(|error| to_connect_error(&error))?
            .ok_or_else(inactive_run_error)?;
        let host = RunHost::from_location(
            &caller,
            &state.gateway.backends,
            run.node.as_ref().ok_or_else(inactive_run_error)?,
            registration,
        );
        Ok(Self { caller, run, host })
    }

    /// Checks with the node that the run is active, for a request that would not otherwise reach the node.
    async fn check_alive(&self) -> Result<(), ConnectError> {
        self.execute_step::<u64>(RunStep::AwaitToolChange(None), STEP_TIMEOUT_MS)
            .await
            .map(drop)
            .map_err(|error| to_connect_error(&error))
    }
}

async fn serve_mcp(extractors: ConnectExtractors, headers: HeaderMap, body: Body) -> Response {
    let serve = async {
        let connection = RunConnection::authenticate(extractors, "mcp").await?;
        let state = &connection.caller.state;
        let result = streamable_http::dispatch_body(
            state,
            &McpServer::Page(Box::new(connection.clone())),
            &headers,
            body,
        )
        .await?;
        if !matches!(result, DispatchResult::Pending(_)) {
            connection.check_alive().await?;
        }
        Ok(streamable_http::build_response(state, result, &headers).await)
    };
    serve.await.unwrap_or_else(|(status, message): ConnectError| reject_request(status, &message))
}

async fn watch_tools(extractors: ConnectExtractors) -> Response {
    let serve = async {
        let connection = RunConnection::authenticate(extractors, "mcp").await?;
        connection.check_alive().await?;
        let clock = Arc::clone(connection.caller.state.gateway.get_clock());
        Ok(streamable_http::build_sse_response(watch_tool_changes(connection), clock))
    };
    serve.await.unwrap_or_else(|(status, message): ConnectError| reject_request(status, &message))
}

async fn serve_cdp(extractors: ConnectExtractors, headers: HeaderMap) -> Result<Response, ConnectError> {
    let connection = RunConnection::authenticate(extractors, "cdp").await?;
    connection.check_alive().await?;
    let is_upgrade = headers
        .get(header::UPGRADE)
        .is_some_and(|protocol| protocol.as_bytes().eq_ignore_ascii_case(b"websocket"));
    let tunnel = connection
        .host
        .ok()
        .filter(|_| is_upgrade)
        .and_then(|host| host.build_tunnel(&connection.run.id, &headers));
    let tunnel = tunnel
        .ok_or((StatusCode::UPGRADE_REQUIRED, "This URL requires a WebSocket upgrade for CDP.".to_owned()))?;
    Ok((StatusCode::NOT_IMPLEMENTED, Extension(tunnel)).into_response())
}

impl Tunnel {
    /// The response for the client when the node returned `status` instead of an upgrade, or did not respond. The
    /// node's body is not forwarded, because an account's node is untrusted.
    pub fn build_error_response(status: Option<StatusCode>) -> Response {
        match status {
            Some(status @ StatusCode::CONFLICT) => {
                (status, "Another client is attached to this run. It takes one at a time.")
            }
            Some(status @ StatusCode::NOT_FOUND) => (status, INACTIVE_RUN_MESSAGE),
            _ => (StatusCode::BAD_GATEWAY, "The run's node did not accept the connection."),
        }
        .into_response()
    }
}

async fn serve_webdriver(extractors: ConnectExtractors, method: Method, uri: Uri, body: Body) -> Response {
    let serve = async {
        let connection = RunConnection::authenticate(extractors, "webdriver").await?;
        let body = String::from_utf8_lossy(
            &read_body(&connection.caller.state, body, limits::MAX_STEP_BYTES).await?,
        )
        .into();
        // Uses the raw path, because a segment may contain a percent-encoded slash.
        let path = uri.path().splitn(6, '/').last().unwrap_or_default().to_owned();
        let step = RunStep::WebDriver { method: method.to_string(), path, body };
        let (status, body): (u16, String) = connection
            .execute_step(step, limits::MAX_TIMEOUT_MS)
            .await
            .map_err(|error| to_connect_error(&error))?;
        let status = StatusCode::from_u16(status)
            .ok()
            .filter(|status| *status == StatusCode::OK || status.as_u16() >= 400);
        status
            .map(|status| build_json_response(status, body))
            .ok_or_else(|| to_connect_error(&JobError::NodeProtocol.into()))
    };
    serve.await.unwrap_or_else(|(status, message): ConnectError| {
        let code = if status == StatusCode::NOT_FOUND { "invalid session id" } else { "unknown error" };
        let value: Value = json!({ "error": code, "message": message, "stacktrace": "" });
        build_json_response(status, json!({ "value": value }).to_string())
    })
}
