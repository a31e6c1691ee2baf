//! Streamable HTTP, without sessions: one POST in, one JSON body or one event stream out.

use std::{
    convert::Infallible,
    sync::{Arc, LazyLock},
};

use axum::{
    Extension,
    body::{Body, HttpBody},
    extract::State,
    response::{IntoResponse, Response},
};
use bytes::Bytes;
use futures::{FutureExt, StreamExt, stream, stream::BoxStream};
use http::{HeaderMap, StatusCode, Uri, header};
use porthole_wire::{limits, parse_authorization};

use super::{
    MAX_MESSAGE_BYTES, McpHeaders, dispatch, get_final_response,
    methods::{MAX_INSPECTED_MESSAGE_BYTES, McpServer, count_quota_calls},
    response::DispatchResult,
};
use crate::{
    context::{
        caller::Caller,
        paths::{API_ROOT, CONNECTOR_PATH},
        quota::{AccountQuota, EarlyReservation},
        state::{AppState, Origin},
    },
    host::{BackgroundSpawner, Clock},
    server::{
        bearer::authenticate_bearer_with,
        error::get_http_status,
        extract::{FormFields, read_body},
        oauth,
        response::{build_json_response, reject_request},
    },
    site_tools::scopes::{ScopeSelector, resolve_site_scope},
    store::AccountId,
    tools::registry::ToolSet,
};

pub(crate) async fn handle_request(
    State(state): State<Arc<AppState>>,
    (Extension(origin), Extension(spawner)): (Extension<Origin>, Extension<BackgroundSpawner>),
    uri: Uri,
    headers: HeaderMap,
    body: Body,
) -> Response {
    let challenge = |error| [(header::WWW_AUTHENTICATE, oauth::build_challenge(&origin, &uri, error))];
    let Some(authorization) = headers.get(header::AUTHORIZATION) else {
        let message = "Sign in with OAuth, or send the header Authorization: Bearer <an API key>.";
        return (challenge(None), reject_request(StatusCode::UNAUTHORIZED, message)).into_response();
    };
    let tool_set =
        if uri.path().trim_end_matches('/') == CONNECTOR_PATH { ToolSet::Connector } else { ToolSet::Full };
    // A small body is read first, so that one storage command can verify the credential and reserve the call's quota.
    let declared_length = get_header_text(&headers, "content-length").and_then(|length| length.parse().ok());
    let is_small = declared_length
        .or(body.size_hint().exact())
        .is_some_and(|length| length <= MAX_INSPECTED_MESSAGE_BYTES as u64);
    let message = read_message(&state, &headers, body).shared();
    let small_message = if is_small { message.clone().await.ok() } else { None };
    let call_count = LazyLock::new(|| count_quota_calls(tool_set, &state.gateway, small_message.as_ref()?));
    let early_reservation = EarlyReservation::default();
    let run_check = |account: AccountId, command| {
        let call_count = if account.is_owner() { None } else { *call_count };
        let quota = AccountQuota { state: Arc::clone(&state), account, spawner: spawner.clone() };
        let early_reservation = early_reservation.clone();
        async move {
            match call_count {
                Some(call_count) => {
                    quota.check_credential_and_reserve(command, call_count, &early_reservation).await
                }
                None => quota.state.stores.run_on_account(&quota.account, command).await,
            }
        }
    };
    let credential = parse_authorization("bearer", authorization.as_bytes()).unwrap_or_default();
    let principal = match authenticate_bearer_with(&state, &origin, credential, run_check).await {
        Ok(Some(principal)) => principal,
        Ok(None) => {
            let message = "The bearer token has expired, has been revoked, or is not this server's.";
            return (challenge(Some("invalid_token")), reject_request(StatusCode::UNAUTHORIZED, message))
                .into_response();
        }
        // A 401 would make the client discard a valid token.
        Err(_) => {
            return reject_request(
                StatusCode::SERVICE_UNAVAILABLE,
                "The credential could not be checked. Try again.",
            );
        }
    };
    let mut caller =
        Caller { early_reservation, ..Caller::new(&state, principal, spawner, Some(origin.clone())) };
    let scope_name = crate::context::paths::parse_scope_name(uri.path())
        .map(|name| percent_encoding::percent_decode_str(name).decode_utf8_lossy());
    let FormFields(query_params) = FormFields::parse(uri.query().unwrap_or_default().as_bytes());
    // A stored scope is read concurrently with the reservation.
    if caller.has_limits()
        && (scope_name.is_some() || !query_params.is_empty())
        && let Some(call_count) = *call_count
    {
        caller.get_quota().start_early_reservation(call_count, &caller.early_reservation);
    }
    let selector = ScopeSelector {
        path_name: scope_name.as_deref(),
        is_path_name_site: uri.path().starts_with(API_ROOT),
        query_params: &query_params,
    };
    match resolve_site_scope(&caller, selector, &ToolSet::Full.list_tool_names()).await {
        Ok(scope) => caller.site_scope = scope.map(Arc::new),
        Err(error) => return reject_request(get_http_status(&error), &error.to_string()),
    }
    let server = McpServer::Tools(tool_set, caller);
    match message.await.map(|message| dispatch_message(&server, &headers, &message)) {
        Ok(DispatchResult::Ready(status @ StatusCode::FORBIDDEN, message)) => {
            (challenge(Some("insufficient_scope")), build_json_response(status, message)).into_response()
        }
        Ok(result) => build_response(&state, result, &headers).await,
        Err((status, message)) => reject_request(status, &message),
    }
}

fn get_header_text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name).map(|value| value.to_str().unwrap_or_default().trim())
}

pub(crate) async fn dispatch_body(
    state: &AppState,
    server: &McpServer,
    headers: &HeaderMap,
    body: Body,
) -> Result<DispatchResult, (StatusCode, String)> {
    Ok(dispatch_message(server, headers, &read_message(state, headers, body).await?))
}

async fn read_message(
    state: &AppState,
    headers: &HeaderMap,
    body: Body,
) -> Result<Bytes, (StatusCode, String)> {
    if !get_header_text(headers, "content-type").is_some_and(|value| is_media_type(value, "application/json"))
    {
        return Err((StatusCode::UNSUPPORTED_MEDIA_TYPE, "Send Content-Type: application/json.".to_owned()));
    }
    read_body(state, body, MAX_MESSAGE_BYTES).await
}

fn dispatch_message(server: &McpServer, headers: &HeaderMap, message: &[u8]) -> DispatchResult {
    let get_text = |name| get_header_text(headers, name);
    let mcp_headers = McpHeaders {
        version: get_text("mcp-protocol-version"),
        method: get_text("mcp-method"),
        name: get_text("mcp-name"),
    };
    dispatch(server, message, Some(mcp_headers))
}

pub(crate) async fn build_response(
    state: &AppState,
    result: DispatchResult,
    headers: &HeaderMap,
) -> Response {
    let accept = get_header_text(headers, "accept").unwrap_or_default();
    match result {
        // Without sessions, a cancellation cannot be matched to its call. Closing the stream stops one.
        DispatchResult::Accepted | DispatchResult::Cancel(_) => StatusCode::ACCEPTED.into_response(),
        DispatchResult::Ready(status, message) => build_json_response(status, message),
        DispatchResult::Pending(result) => {
            let (status, message) = result.await;
            build_json_response(status, message)
        }
        DispatchResult::Stream(_, messages)
            if accept.split(',').any(|item| is_media_type(item, "text/event-stream")) =>
        {
            build_sse_response(messages, Arc::clone(state.gateway.get_clock()))
        }
        DispatchResult::Stream(_, messages) => {
            build_json_response(StatusCode::OK, get_final_response(messages).await)
        }
    }
}

fn is_media_type(value: &str, media_type: &str) -> bool {
    value.trim().parse::<mime::Mime>().is_ok_and(|parsed| parsed.essence_str() == media_type)
}

pub(crate) fn build_sse_response(messages: BoxStream<'static, String>, clock: Arc<dyn Clock>) -> Response {
    let frames = stream::unfold((messages, clock), |(mut messages, clock)| async move {
        let frame = match clock.timeout(limits::KEEP_ALIVE_INTERVAL, messages.next()).await {
            Some(message) => format!("event: message\ndata: {}\n\n", message?),
            None => ": keep-alive\n\n".to_owned(),
        };
        Some((Ok::<_, Infallible>(frame), (messages, clock)))
    });
    let headers = [
        (header::CONTENT_TYPE, "text/event-stream"),
        (header::CACHE_CONTROL, "no-store, no-transform"),
        (header::HeaderName::from_static("x-accel-buffering"), "no"),
    ];
    (headers, Body::from_stream(frames)).into_response()
}
