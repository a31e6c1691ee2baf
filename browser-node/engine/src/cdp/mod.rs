//! The DevTools protocol over a pipe.
//!
//! Commands, responses and events declare only the fields in use, so they work with a range of browser versions.

pub(crate) mod commands;
pub(crate) mod events;
mod framing;
pub(crate) mod in_flight;
mod script;

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use porthole_wire::JobError;
use serde::{
    Deserialize, Serialize,
    de::{DeserializeOwned, IgnoredAny},
};
use serde_json::value::RawValue;
use tokio::{
    io::{AsyncRead, AsyncWrite, AsyncWriteExt, BufReader},
    sync::{mpsc, oneshot},
};
use tokio_util::sync::{CancellationToken, DropGuard};

use self::commands::Command;
pub(crate) use self::script::{ExecutionContext, ISOLATED_WORLD_NAME};
use crate::lock;

#[derive(Debug, thiserror::Error)]
pub(crate) enum CdpError {
    #[error("the CDP connection is closed")]
    Closed,
    /// Often means only that the page navigated, which destroyed the command's target.
    #[error("{0}")]
    Rejected(String),
}

impl From<CdpError> for JobError {
    fn from(error: CdpError) -> Self {
        match error {
            CdpError::Closed => Self::BrowserLost,
            CdpError::Rejected(reason) => Self::Browser(reason),
        }
    }
}

/// Receives events in arrival order and before any later response is delivered, so a caller that gets a response sees
/// the effects of all earlier events. `on_event` must not block.
pub(crate) trait EventListener: Send + Sync {
    fn on_event(self: Arc<Self>, session: &CdpSession, method: &str, params: &str);
}

/// Receives every raw message of a session that an external client controls. `on_message` must not block.
pub(crate) trait MessageInterceptor: Send + Sync {
    fn on_message(self: Arc<Self>, session_id: &str, method: Option<&str>, message: &str);
}

/// The node's command IDs start at this value. An intercepted session uses lower IDs.
pub(crate) const FIRST_INTERNAL_COMMAND_ID: u64 = 1 << 30;

/// A serialized message, and a sender that is dropped once the message is written.
type OutgoingMessage = (Vec<u8>, Option<oneshot::Sender<()>>);

type CommandResult = Result<Box<RawValue>, CdpError>;

#[derive(Default)]
struct RoutingTable {
    last_id: u64,
    response_count: u64,
    pending_commands: HashMap<u64, (Option<Arc<str>>, oneshot::Sender<CommandResult>)>,
    listeners: HashMap<Arc<str>, Arc<dyn EventListener>>,
    interceptors: HashMap<String, Arc<dyn MessageInterceptor>>,
}

#[derive(Clone)]
pub(crate) struct CdpConnection {
    outgoing_sender: mpsc::UnboundedSender<OutgoingMessage>,
    routes: Arc<Mutex<RoutingTable>>,
    close_token: CancellationToken,
}

impl CdpConnection {
    pub(crate) fn new(
        response_pipe: impl AsyncRead + Send + Unpin + 'static,
        mut command_pipe: impl AsyncWrite + Send + Unpin + 'static,
        close_token: CancellationToken,
    ) -> Self {
        let (outgoing_sender, mut outgoing_receiver) = mpsc::unbounded_channel::<OutgoingMessage>();
        let connection = Self { outgoing_sender, routes: Arc::default(), close_token };
        let task_connection = connection.clone();
        tokio::spawn(async move {
            let write = async {
                while let Some((command, _write_guard)) = outgoing_receiver.recv().await
                    && command_pipe.write_all(&command).await.is_ok()
                {}
            };
            let read = async {
                let mut response_pipe = BufReader::with_capacity(1 << 16, response_pipe);
                while let Some(message) = framing::read_message(&mut response_pipe).await {
                    task_connection.dispatch_message(&message);
                }
            };
            tokio::select! { () = write => {}, () = read => {}, () = task_connection.wait_until_closed() => {} }
            task_connection.close();
        });
        connection
    }

    /// Returns the browser-level session.
    pub(crate) fn create_root_session(&self) -> CdpSession {
        CdpSession { connection: self.clone(), id: None }
    }

    /// Routes the events of session `id` to `listener`, and returns that session.
    pub(crate) fn register_listener(&self, id: &str, listener: Arc<dyn EventListener>) -> CdpSession {
        let id: Arc<str> = id.into();
        lock(&self.routes).listeners.insert(Arc::clone(&id), listener);
        CdpSession { connection: self.clone(), id: Some(id) }
    }

    /// Sets the interceptor of session `id`, or removes it if `interceptor` is `None`.
    pub(crate) fn set_interceptor(&self, id: &str, interceptor: Option<Arc<dyn MessageInterceptor>>) {
        let mut routes = lock(&self.routes);
        let previous = match interceptor {
            Some(interceptor) => routes.interceptors.insert(id.to_owned(), interceptor),
            None => routes.interceptors.remove(id),
        };
        drop(routes);
        drop(previous);
    }

    /// Sends a command of an intercepted session. Waits for the write, which applies backpressure to the client.
    pub(crate) async fn forward_command(&self, command: &serde_json::Value) {
        let (write_guard, write_completion) = oneshot::channel();
        self.outgoing_sender.send((format!("{command}\0").into(), Some(write_guard))).ok();
        write_completion.await.ok();
    }

    pub(crate) fn close(&self) {
        self.close_token.cancel();
        let routes = std::mem::take(&mut *lock(&self.routes));
        drop(routes);
    }

    pub(crate) fn close_on_drop(&self) -> DropGuard {
        self.close_token.clone().drop_guard()
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.close_token.is_cancelled()
    }

    /// Returns the number of the node's commands that the browser has responded to.
    pub(crate) fn get_response_count(&self) -> u64 {
        lock(&self.routes).response_count
    }

    pub(crate) async fn wait_until_closed(&self) {
        self.close_token.cancelled().await;
    }

    fn dispatch_message(&self, message: &str) {
        #[derive(Deserialize)]
        struct ProtocolError {
            message: String,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct CommandEnvelope<'a> {
            id: Option<u64>,
            result: Option<Box<RawValue>>,
            error: Option<ProtocolError>,
            session_id: Option<&'a str>,
            method: Option<&'a str>,
            #[serde(borrow)]
            params: Option<&'a RawValue>,
        }
        let envelope = serde_json::from_str(message);
        if let Ok(CommandEnvelope { session_id: Some(id), method, .. }) = envelope
            && let Some(interceptor) = { lock(&self.routes).interceptors.get(id).cloned() }
        {
            return interceptor.on_message(id, method, message);
        }
        match envelope {
            Ok(CommandEnvelope { id: Some(id), result, error, .. }) => {
                let mut routes = lock(&self.routes);
                routes.response_count += 1;
                if let Some((_, waiter)) = routes.pending_commands.remove(&id) {
                    let reason = error.map_or_default(|error| error.message);
                    waiter.send(result.ok_or(CdpError::Rejected(reason))).ok();
                }
            }
            Ok(CommandEnvelope { session_id: Some(id), method: Some(method), params, .. }) => {
                let entry = lock(&self.routes)
                    .listeners
                    .get_key_value(id)
                    .map(|(id, listener)| (id.clone(), listener.clone()));
                if let Some((id, listener)) = entry {
                    let session = CdpSession { connection: self.clone(), id: Some(id) };
                    listener.on_event(&session, method, params.map_or("{}", RawValue::get));
                }
            }
            Ok(_) => {}
            Err(error) => tracing::warn!(%error, "cannot parse a CDP message from the browser"),
        }
    }
}

/// A CDP session with the browser, a page, an out-of-process frame or a worker.
#[derive(Clone)]
pub(crate) struct CdpSession {
    connection: CdpConnection,
    id: Option<Arc<str>>,
}

impl CdpSession {
    pub(crate) fn connection(&self) -> &CdpConnection {
        &self.connection
    }

    pub(crate) fn id(&self) -> &str {
        self.id.as_deref().unwrap_or_default()
    }

    /// Sends `command` and discards its response. A session runs its commands in order.
    pub(crate) fn send_no_wait(&self, command: impl Command) {
        self.send_command(command, None);
    }

    /// Sends `command` immediately. The returned future resolves to the response and has no timeout.
    pub(crate) fn call<R: DeserializeOwned, C: Command>(
        &self,
        command: C,
    ) -> impl Future<Output = Result<R, CdpError>> + use<R, C> {
        let (waiter, reply) = oneshot::channel();
        self.send_command(command, Some(waiter));
        let close_token = self.connection.close_token.clone();
        async move {
            let result = reply.await.map_err(|_| {
                if close_token.is_cancelled() {
                    CdpError::Closed
                } else {
                    CdpError::Rejected("the target closed".into())
                }
            })??;
            serde_json::from_str(result.get())
                .map_err(|_| CdpError::Rejected("the CDP response has an unexpected structure".into()))
        }
    }

    /// Like `call`, but ignores the body of a successful response.
    pub(crate) fn call_ignoring_result<C: Command>(
        &self,
        command: C,
    ) -> impl Future<Output = Result<IgnoredAny, CdpError>> + use<C> {
        self.call(command)
    }

    /// Removes the session's listener and fails its pending commands, to which a closed target never responds.
    pub(crate) fn unregister(&self) {
        let mut routes = lock(&self.connection.routes);
        routes.pending_commands.retain(|_, (session, _)| *session != self.id);
        let listener = routes.listeners.remove(self.id());
        drop(routes);
        drop(listener);
    }

    fn send_command(&self, command: impl Command, waiter: Option<oneshot::Sender<CommandResult>>) {
        #[derive(Serialize)]
        #[serde(rename_all = "camelCase")]
        struct CommandEnvelope<'a, C> {
            id: u64,
            method: &'static str,
            #[serde(skip_serializing_if = "Option::is_none")]
            session_id: Option<&'a str>,
            params: C,
        }
        let mut routes = lock(&self.connection.routes);
        if self.connection.is_closed()
            || self.id.as_ref().is_some_and(|id| !routes.listeners.contains_key(id))
        {
            return;
        }
        routes.last_id = (routes.last_id + 1) % FIRST_INTERNAL_COMMAND_ID;
        let id = FIRST_INTERNAL_COMMAND_ID + routes.last_id;
        routes.pending_commands.extend(waiter.map(|waiter| (id, (self.id.clone(), waiter))));
        drop(routes);
        let envelope =
            CommandEnvelope { id, method: command.method(), session_id: self.id.as_deref(), params: command };
        let mut message = serde_json::to_vec(&envelope).unwrap_or_default();
        message.push(0);
        self.connection.outgoing_sender.send((message, None)).ok();
    }
}
