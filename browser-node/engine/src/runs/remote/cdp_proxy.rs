//! Serves a run's CDP client over a WebSocket. The client gets a dedicated browser session, and its commands go through
//! `filter_command`.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, Mutex, atomic::Ordering::Relaxed},
    time::Duration,
};

use axum::{
    extract::ws::{Message, WebSocket, WebSocketUpgrade},
    http::StatusCode,
    response::{IntoResponse, Response},
};
use futures::{SinkExt, Stream, StreamExt};
use porthole_wire::{EndReason, RunEventKind, UntrustedText};
use serde::Deserialize;
use serde_json::{Map, Value, json, value::RawValue};
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore, mpsc},
    time::timeout,
};
use tokio_util::sync::CancellationToken;

use super::cdp_filter;
use crate::{
    cdp::{
        FIRST_INTERNAL_COMMAND_ID, MessageInterceptor,
        commands::{UntypedCommand, target},
        events::{CreatedIds, TargetAttachedEvent},
    },
    lock,
    runs::context::RunContext,
};

const MAX_MESSAGE_BYTES: usize = 32 << 20;
/// A client with more unsent data than this is disconnected.
const MAX_BACKLOG_BYTES: usize = 128 << 20;
/// Time to wait for a client's socket to close, also before the next client is rejected.
const CLIENT_CLOSE_TIMEOUT: Duration = Duration::from_secs(2);
/// Tunnels close idle sockets, and only a write detects a disconnected client.
const PING_INTERVAL: Duration = Duration::from_secs(20);

struct CdpClientSession {
    run: Arc<RunContext>,
    /// The id of the client's browser session. The client addresses that session by omitting `sessionId`.
    root_session_id: String,
    /// Maps each session id that the client may use to its target id. `None` after the client has disconnected.
    sessions: Mutex<Option<HashMap<String, String>>>,
    outgoing_sender: mpsc::UnboundedSender<(String, OwnedSemaphorePermit)>,
    backlog_permits: Arc<Semaphore>,
    overflow_token: CancellationToken,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct CdpCommand {
    id: u64,
    method: String,
    params: Option<Map<String, Value>>,
    session_id: Option<String>,
}

/// A run's CDP endpoint, which accepts one client at a time.
pub(in crate::runs) struct CdpProxy {
    client_permit: Arc<Semaphore>,
}

impl CdpProxy {
    pub(in crate::runs) fn new() -> Self {
        Self { client_permit: Arc::new(Semaphore::new(1)) }
    }

    pub(in crate::runs) async fn accept_client(
        &self,
        run: Arc<RunContext>,
        upgrade: WebSocketUpgrade,
    ) -> Response {
        let Ok(Ok(permit)) =
            timeout(CLIENT_CLOSE_TIMEOUT, Arc::clone(&self.client_permit).acquire_owned()).await
        else {
            return StatusCode::CONFLICT.into_response();
        };
        if run.is_ending() {
            return StatusCode::NOT_FOUND.into_response();
        }
        serve_cdp_client(run, upgrade, permit)
    }
}

/// `guard` is dropped when the client disconnects.
pub(super) fn serve_cdp_client(
    run: Arc<RunContext>,
    upgrade: WebSocketUpgrade,
    guard: impl Send + 'static,
) -> Response {
    upgrade.max_message_size(MAX_MESSAGE_BYTES).max_frame_size(MAX_MESSAGE_BYTES).on_upgrade(
        async move |socket| {
            serve_socket(run, socket).await;
            drop(guard);
        },
    )
}

async fn serve_socket(run: Arc<RunContext>, socket: WebSocket) {
    let Ok(CreatedIds { session_id: root_session_id, .. }) =
        run.browser.session.call(target::AttachToBrowserTarget {}).await
    else {
        return;
    };
    let (outgoing_sender, mut outgoing_receiver) = mpsc::unbounded_channel();
    let client = Arc::new(CdpClientSession {
        run: Arc::clone(&run),
        root_session_id: root_session_id.clone(),
        sessions: Some(HashMap::new()).into(),
        outgoing_sender,
        backlog_permits: Arc::new(Semaphore::new(MAX_BACKLOG_BYTES)),
        overflow_token: CancellationToken::new(),
    });
    client.register_session(root_session_id.clone(), String::new());
    run.pages.client_count.fetch_add(1, Relaxed);
    run.journal.record_event(RunEventKind::ControllerAttached);
    let (mut to_client, from_client) = socket.split();
    let write = async {
        loop {
            let (message, _permit) = match timeout(PING_INTERVAL, outgoing_receiver.recv()).await {
                Ok(Some((text, permit))) => (Message::text(text), Some(permit)),
                _ => (Message::Ping("".into()), None),
            };
            if to_client.send(message).await.is_err() {
                break;
            }
        }
    };
    tokio::select! {
        biased;
        () = write => {}
        () = run.shutdown_token.cancelled() => {}
        () = client.overflow_token.cancelled() => {}
        () = client.read_commands(from_client) => {}
    }
    let connection = run.browser.session.connection();
    lock(&client.sessions)
        .take()
        .into_iter()
        .flatten()
        .for_each(|(id, _)| connection.set_interceptor(&id, None));
    run.browser
        .session
        .send_no_wait(UntypedCommand("Target.detachFromTarget", json!({ "sessionId": root_session_id })));
    run.pages.on_client_disconnected();
    run.journal.record_event(RunEventKind::ControllerDetached);
    timeout(CLIENT_CLOSE_TIMEOUT, to_client.close()).await.ok();
}

impl CdpClientSession {
    fn register_session(self: &Arc<Self>, session: String, target: String) {
        if let Some(sessions) = &mut *lock(&self.sessions) {
            self.run.browser.session.connection().set_interceptor(&session, Some(Arc::clone(self) as _));
            sessions.insert(session, target);
        }
    }

    fn send(&self, message: String) {
        let permit = Arc::clone(&self.backlog_permits)
            .try_acquire_many_owned(message.len().try_into().unwrap_or(u32::MAX));
        match permit {
            Ok(permit) => drop(self.outgoing_sender.send((message, permit))),
            Err(_) => self.overflow_token.cancel(),
        }
    }

    async fn read_commands(&self, mut from_client: impl Stream<Item = Result<Message, axum::Error>> + Unpin) {
        while let Some(Ok(message)) = from_client.next().await {
            if let Message::Text(text) = message {
                self.on_command(&text).await;
            }
        }
    }

    async fn on_command(&self, text: &str) {
        let command = serde_json::from_str::<CdpCommand>(text)
            .ok()
            .filter(|command| command.id < FIRST_INTERNAL_COMMAND_ID);
        let Some(CdpCommand { id, method, params, session_id }) = command else {
            let error = json!({ "code": -32600, "message": format!("A command needs a method, and an id below {FIRST_INTERNAL_COMMAND_ID}") });
            return self.send(json!({ "error": error }).to_string());
        };
        let (run, _activity_guard) = (&self.run, self.run.mark_active());
        run.journal.update_usage(|usage| usage.cdp_commands += 1);
        let session_id = session_id.filter(|id| !id.is_empty());
        let respond = |key: &str, value: Value| {
            let mut response = json!({ "id": id, key: value });
            if let Some(id) = &session_id {
                response["sessionId"] = id.as_str().into();
            }
            self.send(response.to_string());
        };
        let session = session_id.as_ref().unwrap_or(&self.root_session_id);
        let Some(target) = lock(&self.sessions).as_ref().and_then(|sessions| sessions.get(session).cloned())
        else {
            return respond(
                "error",
                json!({ "code": -32001, "message": "Session with given id not found." }),
            );
        };
        let overrides = cdp_filter::ParamOverrides {
            proxy_url: run.browser.egress_proxy.proxy_url(),
            download_behavior: run.pages.downloads.build_behavior_params(),
        };
        let mut params = params.unwrap_or_default();
        match cdp_filter::filter_command(&method, &mut params, &overrides) {
            Err(rejection) => {
                run.journal.record_event(RunEventKind::CommandRefused {
                    method: UntrustedText::from_single_line(&method, 100),
                });
                respond(
                    "error",
                    json!({ "code": -32601, "message": UntrustedText::from_single_line(&rejection.to_string(), 300) }),
                );
            }
            // Ends the run instead of forwarding the command, so that its profile is saved.
            Ok("Browser.close") => {
                respond("result", json!({}));
                run.end(EndReason::Stopped);
            }
            Ok(method) => {
                match method {
                    "Page.bringToFront" => run.pages.activate_target(&target),
                    "Target.activateTarget" => params
                        .get("targetId")
                        .and_then(Value::as_str)
                        .iter()
                        .for_each(|target| run.pages.activate_target(target)),
                    _ => {}
                }
                let command = json!({ "id": id, "method": method, "params": params, "sessionId": session });
                run.browser.session.connection().forward_command(&command).await;
            }
        }
    }
}

impl MessageInterceptor for CdpClientSession {
    fn on_message(self: Arc<Self>, session_id: &str, method: Option<&str>, message: &str) {
        #[derive(Deserialize)]
        struct AttachmentEvent {
            params: TargetAttachedEvent,
        }
        let parse_params =
            || serde_json::from_str::<AttachmentEvent>(message).map_or_default(|event| event.params);
        match method {
            Some("Target.attachedToTarget") => {
                let TargetAttachedEvent { session_id, target_info } = parse_params();
                // Browser-internal pages are privileged. The client cannot use a session that is not registered.
                if !cdp_filter::is_web_content_url(&target_info.url)
                    || matches!(&*target_info.kind, "browser_ui" | "other")
                {
                    return;
                }
                self.register_session(session_id, target_info.target_id);
            }
            Some("Target.detachedFromTarget") => {
                let detached_id = parse_params().session_id;
                if lock(&self.sessions).as_mut().and_then(|sessions| sessions.remove(&detached_id)).is_none()
                {
                    return;
                }
                self.run.browser.session.connection().set_interceptor(&detached_id, None);
            }
            _ => {}
        }
        if session_id != self.root_session_id {
            return self.send(message.to_owned());
        }
        let mut fields: BTreeMap<&str, &RawValue> = serde_json::from_str(message).unwrap_or_default();
        fields.remove("sessionId");
        self.send(serde_json::to_string(&fields).unwrap_or_default());
    }
}
