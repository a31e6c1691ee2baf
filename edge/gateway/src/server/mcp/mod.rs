//! Stateless MCP, for revision 2026-07-28 and for the revisions that begin with `initialize`. Every transport passes
//! its messages to `dispatch`.

mod jsonrpc;
pub(crate) mod methods;
pub(crate) mod response;
pub(crate) mod stdio;
pub(crate) mod streamable_http;
mod version;
mod webmcp;

use futures::{StreamExt, future::join_all, stream, stream::BoxStream};
use serde_json::Value;

pub(crate) use self::{jsonrpc::RpcError, version::McpHeaders, webmcp::watch_tool_changes};
use self::{jsonrpc::RpcMessage, methods::McpServer, response::DispatchResult};

pub(crate) const MAX_MESSAGE_BYTES: usize = 1 << 20;
const MAX_BATCH_MESSAGES: usize = 16;

/// `headers` is `None` on a transport that has none.
pub(crate) fn dispatch(server: &McpServer, bytes: &[u8], headers: Option<McpHeaders<'_>>) -> DispatchResult {
    match serde_json::from_slice(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes)) {
        Err(error) => DispatchResult::from_error(None, &RpcError::from_parse_error(&error)),
        Ok(Value::Array(messages)) => dispatch_batch(server, messages, headers),
        Ok(message) => dispatch_one_message(server, message, headers),
    }
}

fn dispatch_one_message(
    server: &McpServer,
    message: Value,
    headers: Option<McpHeaders<'_>>,
) -> DispatchResult {
    match RpcMessage::parse(message) {
        Err((id, error)) => DispatchResult::from_error(id.as_ref(), &error),
        Ok(RpcMessage::Cancelled(id)) => DispatchResult::Cancel(id),
        Ok(RpcMessage::NoResponseRequired) => DispatchResult::Accepted,
        Ok(RpcMessage::Request(request)) => {
            let id = request.id.clone();
            version::detect_generation(&request, headers)
                .and_then(|generation| methods::handle_method(server, request, generation))
                .unwrap_or_else(|error| DispatchResult::from_error(Some(&id), &error))
        }
    }
}

fn dispatch_batch(
    server: &McpServer,
    messages: Vec<Value>,
    headers: Option<McpHeaders<'_>>,
) -> DispatchResult {
    if !version::supports_batches(headers) || !(1..=MAX_BATCH_MESSAGES).contains(&messages.len()) {
        let message =
            format!("A batch holds 1 to {MAX_BATCH_MESSAGES} messages, and only before revision 2025-06-18.");
        return DispatchResult::from_error(None, &RpcError::invalid_request(&message));
    }
    let streams: Vec<_> = messages
        .into_iter()
        .filter_map(|message| match dispatch_one_message(server, message, headers) {
            DispatchResult::Accepted | DispatchResult::Cancel(_) => None,
            DispatchResult::Ready(_, message) => Some(stream::iter([message]).boxed()),
            DispatchResult::Pending(response) => {
                Some(stream::once(response).map(|(_, message)| message).boxed())
            }
            DispatchResult::Stream(_, messages) => Some(messages),
        })
        .collect();
    if streams.is_empty() {
        return DispatchResult::Accepted;
    }
    let responses = join_all(streams.into_iter().map(get_final_response));
    DispatchResult::Stream(None, stream::once(async { format!("[{}]", responses.await.join(",")) }).boxed())
}

/// Returns the last of `messages`, for a client that cannot receive the preceding notifications.
pub(crate) async fn get_final_response(messages: BoxStream<'static, String>) -> String {
    messages.fold(String::new(), |_, last| async { last }).await
}
