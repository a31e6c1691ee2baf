//! The CDP events that the node handles. Every field has a default and every enum is a string, so events still parse
//! when a browser version adds or removes fields.

use std::collections::HashMap;

use porthole_wire::limits;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, value::RawValue};

/// Deserializes page-controlled JSON, which can take many times its size once parsed. An oversized value becomes a
/// string that holds a prefix of the JSON text.
fn deserialize_bounded_json<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Value, D::Error> {
    let json = <&RawValue>::deserialize(deserializer)?.get();
    let is_small = json.len() <= 6 << 20 && limits::estimate_json_value_count(json) <= 100_000;
    let parsed = is_small.then(|| json.parse().ok()).flatten();
    Ok(parsed
        .unwrap_or_else(|| json.chars().take(2 * limits::DEFAULT_CHUNK_CHARS).collect::<String>().into()))
}

pub(crate) fn parse_event<T: DeserializeOwned + Default>(params: &str) -> T {
    serde_json::from_str(params).unwrap_or_else(|error| {
        tracing::warn!(
            line = error.line(),
            event = std::any::type_name::<T>(),
            "cannot deserialize a CDP event"
        );
        T::default()
    })
}

macro_rules! lenient {
    ($($name:ident { $($(#[$attribute:meta])* $field:ident: $type:ty),* $(,)? })*) => {$(
        #[derive(Debug, Default, Deserialize)]
        #[allow(clippy::struct_field_names, reason = "they are the protocol's")]
        #[serde(default, rename_all = "camelCase")]
        pub(crate) struct $name { $($(#[$attribute])* pub(crate) $field: $type),* }
    )*};
}

lenient! {
    TargetAttachedEvent { session_id: String, target_info: TargetInfo }
    TargetInfo { target_id: String, #[serde(rename = "type")] kind: String, url: String, title: String, browser_context_id: String }
    TargetsResponse { target_infos: Vec<TargetInfo> }
    CreatedIds { browser_context_id: String, target_id: String, session_id: String }
    ContextCreatedEvent { context: ContextInfo }
    ContextInfo { id: i64, origin: String, aux_data: Option<ContextOwner> }
    ContextOwner { is_default: bool, frame_id: String }
    ContextDestroyedEvent { execution_context_id: i64 }
    FrameNavigatedEvent { frame: Frame }
    Frame { id: String, parent_id: Option<String>, security_origin: String, loader_id: String, url: String, unreachable_url: Option<String> }
    FrameEvent { frame_id: String, loader_id: String, name: String, reason: String, disposition: String, url: String, delay: f64 }
    Dialog { #[serde(rename = "type")] kind: String, message: String }
    RequestSentEvent {
        request_id: String,
        loader_id: String,
        frame_id: String,
        #[serde(rename = "documentURL")] document_url: String,
        request: Request,
        redirect_response: Option<Response>,
        #[serde(rename = "type")] kind: String,
    }
    Request { url: String, method: String, headers: HashMap<String, String> }
    RequestEvent { request_id: String, url: String, response: Response, error_text: String, canceled: bool }
    Response { url: String, status: u16, headers: HashMap<String, String> }
    RequestPausedEvent {
        request_id: String,
        frame_id: String,
        request: Request,
        resource_type: String,
        redirected_request_id: Option<String>,
        response_error_reason: Option<String>,
        response_status_code: Option<u16>,
        response_headers: Vec<Header>,
    }
    StorageEvent { storage_id: StorageId }
    StorageId { is_local_storage: bool }
    Header { name: String, value: String }
    Download { guid: String, suggested_filename: String, state: String, received_bytes: f64 }
    ToolsChangedEvent { tools: Vec<DeclaredTool> }
    DeclaredTool {
        name: String,
        description: String,
        frame_id: String,
        #[serde(deserialize_with = "deserialize_bounded_json")] input_schema: Value,
        annotations: ToolAnnotations,
        backend_node_id: Option<i64>,
    }
    ToolAnnotations { read_only: bool, consequential: bool, autosubmit: bool }
    ToolResponseEvent { invocation_id: String, status: String, #[serde(deserialize_with = "deserialize_bounded_json")] output: Value, error_text: String, exception: Exception }
    ExceptionEvent { exception_details: ExceptionDetails }
    ExceptionDetails { exception: Exception }
    Exception { description: Option<String>, #[serde(deserialize_with = "deserialize_bounded_json")] value: Value }
}
