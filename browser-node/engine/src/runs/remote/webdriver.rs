//! WebDriver for a run: `chromedriver`, attached to the run's browser through the same filter as any CDP client.

use std::{
    net::Ipv4Addr,
    path::{Path, PathBuf},
    process::Stdio,
    sync::Arc,
    time::Duration,
};

use axum::{
    Json, Router,
    extract::{Request, WebSocketUpgrade},
    http::StatusCode,
    middleware::{Next, from_fn},
    response::IntoResponse,
    routing::get,
};
use futures::TryStreamExt;
use porthole_wire::{AddressFilter, JobError};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    net::TcpListener,
    process::ChildStdin,
    sync::{Mutex, OnceCell},
    time::timeout,
};
use tokio_util::task::AbortOnDropHandle;

use super::{cdp_filter::REJECTION_PREFIX, cdp_proxy::serve_cdp_client};
use crate::{
    chromium::{ChildProcess, ProcessSupervisor},
    net::http_client::OutboundClient,
    runs::{context::RunContext, pages::page::PageState},
};

const START_TIMEOUT: Duration = Duration::from_secs(20);
/// `chromedriver` picks a port that is free for IPv6, and exits if that port is in use for IPv4.
const MAX_START_ATTEMPTS: usize = 8;
const MAX_RESPONSE_BYTES: usize = 7 << 20;
/// `chromedriver` does not exit with its parent. This shell wrapper kills it when stdin closes.
const KILL_ON_STDIN_CLOSE_SCRIPT: &str = r#""$0" "$@" & exec >&-; read -r _; kill -KILL 0"#;
/// The W3C command paths start with one of these, after the session id. Other commands are specific to `chromedriver`,
/// and some write files.
const ALLOWED_COMMAND_PREFIXES: [&str; 22] = [
    "",
    "actions",
    "alert",
    "back",
    "cookie",
    "element",
    "elements",
    "execute",
    "forward",
    "frame",
    "goog/cdp/execute",
    "print",
    "refresh",
    "screenshot",
    "shadow",
    "source",
    "timeouts",
    "title",
    "url",
    "webauthn",
    "window",
    "permissions",
];
/// Other capabilities could launch a browser, or change how `chromedriver` connects to it.
const ALLOWED_CAPABILITIES: [&str; 4] =
    ["pageLoadStrategy", "strictFileInteractability", "timeouts", "unhandledPromptBehavior"];

type WebDriverResponse = (u16, String);

/// The reason that a session was not created.
#[derive(Debug, thiserror::Error)]
enum SessionError {
    #[error(
        "The node has no chromedriver. Install it (Debian: apt install chromium-driver), or set PORTHOLE_CHROMEDRIVER."
    )]
    DriverNotFound,
    #[error("chromedriver could not be started: {0}")]
    SpawnFailed(std::io::Error),
    #[error("chromedriver exited as it started")]
    DriverExited,
    #[error("chromedriver did not start within {} s", START_TIMEOUT.as_secs())]
    StartTimeout,
    #[error(transparent)]
    PageCreationFailed(JobError),
    #[error(transparent)]
    EndpointFailed(std::io::Error),
    #[error("The request is not JSON")]
    InvalidRequest,
    #[error("chromedriver's response is not JSON")]
    InvalidResponse,
}

pub(crate) struct WebDriverProxy {
    program: Option<PathBuf>,
    driver: OnceCell<ChromedriverProcess>,
    /// The id of the current session. There is at most one.
    session_id: Mutex<Option<String>>,
}

struct ChromedriverProcess {
    /// Includes a random path, so that other local processes cannot guess the URL.
    base_url: String,
    client: OutboundClient,
    _stdin: Option<ChildStdin>,
}

fn build_error_response(status: u16, code: &str, message: &str) -> WebDriverResponse {
    (status, json!({ "value": { "error": code, "message": message, "stacktrace": "" } }).to_string())
}

fn generate_random_token() -> String {
    format!("{:016x}{:016x}", getrandom::u64().unwrap_or_default(), getrandom::u64().unwrap_or_default())
}

impl WebDriverProxy {
    pub(crate) fn new(program: Option<PathBuf>) -> Self {
        Self { program, driver: OnceCell::new(), session_id: Mutex::default() }
    }

    pub(in crate::runs) async fn forward_command(
        &self,
        run: &Arc<RunContext>,
        method: &str,
        path: &str,
        body: String,
    ) -> WebDriverResponse {
        run.journal.update_usage(|usage| usage.web_driver_commands += 1);
        let parts: Vec<_> = path.trim_matches('/').splitn(3, '/').collect();
        let command = match (method, &parts[..]) {
            ("GET", ["status"]) => {
                let is_ready = self.session_id.lock().await.is_none();
                return (
                    200,
                    json!({ "value": { "ready": is_ready, "message": "One session at a time" } }).to_string(),
                );
            }
            ("POST", ["session"]) => {
                return self.create_session(run, &body).await.unwrap_or_else(|error| {
                    build_error_response(500, "session not created", &error.to_string())
                });
            }
            (_, ["session", _]) => "",
            (_, ["session", _, command]) => command,
            _ => "?",
        };
        if !is_allowed_command(command) {
            return build_error_response(404, "unknown command", &format!("{REJECTION_PREFIX} this command"));
        }
        let (Some(driver), true) =
            (self.driver.get(), self.session_id.lock().await.as_deref() == Some(parts[1]))
        else {
            return build_error_response(404, "invalid session id", "There is no such session");
        };
        let switch_window_body =
            (method == "POST" && command == "window").then(|| body.parse::<Value>().ok()).flatten();
        let response = driver.send_request(method, &parts.join("/"), body).await;
        // `chromedriver` does not tell the browser which window its client has switched to.
        if let Some(target) = switch_window_body.as_ref().and_then(|body| body["handle"].as_str()) {
            run.pages.activate_target(target);
        }
        if method == "DELETE" && command.is_empty() {
            *self.session_id.lock().await = None;
        }
        // `chromedriver` checks that a file exists before the filter rejects the upload, so its error would reveal
        // which files exist.
        let is_upload = ["File not found", "path is not", "DOM.setFileInputFiles"]
            .iter()
            .any(|fragment| response.1.contains(fragment));
        if response.0 != 200 && is_upload {
            build_error_response(
                400,
                "invalid argument",
                &format!("{REJECTION_PREFIX} uploading the node's files"),
            )
        } else {
            response
        }
    }

    /// A new session replaces the previous one, whose client may have disconnected without deleting it.
    async fn create_session(
        &self,
        run: &Arc<RunContext>,
        body: &str,
    ) -> Result<WebDriverResponse, SessionError> {
        let mut session_id = self.session_id.lock().await;
        let driver =
            self.driver.get_or_try_init(|| ChromedriverProcess::start(run, self.program.clone())).await?;
        if let Some(previous_id) = session_id.take() {
            driver.send_request("DELETE", &format!("session/{previous_id}"), String::new()).await;
        }
        if run.pages.state.borrow().pages.is_empty() {
            run.pages.create_page().await.map_err(SessionError::PageCreationFailed)?;
        }
        let request: Value = body.parse().map_err(|_| SessionError::InvalidRequest)?;
        let (address, _server_handle) =
            serve_debugger_endpoint(run).await.map_err(SessionError::EndpointFailed)?;
        let mut capabilities = json!({ "goog:chromeOptions": { "debuggerAddress": address } });
        for name in ALLOWED_CAPABILITIES {
            let requested =
                [&request["capabilities"]["alwaysMatch"], &request["capabilities"]["firstMatch"][0]];
            requested
                .iter()
                .find_map(|requested| requested.get(name))
                .inspect(|value| capabilities[name] = Value::clone(value));
        }
        let (status, response) = driver
            .send_request(
                "POST",
                "session",
                json!({ "capabilities": { "alwaysMatch": capabilities } }).to_string(),
            )
            .await;
        let mut response: Value = response.parse().map_err(|_| SessionError::InvalidResponse)?;
        *session_id = response["value"]["sessionId"].as_str().map(str::to_owned);
        if let Some(granted) = response.pointer_mut("/value/capabilities").and_then(Value::as_object_mut) {
            granted.retain(|name, _| !name.starts_with("goog:") && name != "chrome");
        }
        Ok((status, response.to_string()))
    }
}

fn is_allowed_command(command: &str) -> bool {
    let is_safe_path =
        command.split('/').all(|part| !part.replace("%2e", ".").replace("%2E", ".").starts_with('.'))
            && command.bytes().all(|byte| byte.is_ascii_graphic() && !b"?#\\".contains(&byte));
    is_safe_path
        && ALLOWED_COMMAND_PREFIXES.iter().any(|prefix| {
            command == *prefix
                || command
                    .strip_prefix(prefix)
                    .is_some_and(|rest| rest.starts_with('/') && !prefix.is_empty())
        })
}

impl ChromedriverProcess {
    async fn start(run: &RunContext, program: Option<PathBuf>) -> Result<Self, SessionError> {
        let program =
            program.or_else(|| which::which("chromedriver").ok()).ok_or(SessionError::DriverNotFound)?;
        let start_attempts = async {
            for _ in 0..MAX_START_ATTEMPTS {
                if let Some(driver) = Self::try_start(run, &program).await? {
                    return Ok(driver);
                }
            }
            Err(SessionError::DriverExited)
        };
        timeout(START_TIMEOUT, start_attempts).await.or(Err(SessionError::StartTimeout))?
    }

    /// Returns `None` if `chromedriver` exits before it listens.
    async fn try_start(run: &RunContext, program: &Path) -> Result<Option<Self>, SessionError> {
        let (path, supervisor) = (
            generate_random_token(),
            ProcessSupervisor {
                stop_token: run.shutdown_token.child_token(),
                grace_period: Duration::ZERO,
                cleanup_tasks: &run.cleanup_tasks,
            },
        );
        let start_result = supervisor.spawn_process("/bin/sh".as_ref(), [], |command, _| {
            command
                .args(["-c", KILL_ON_STDIN_CLOSE_SCRIPT])
                .arg(program)
                .args(["--port=0", &format!("--url-base={path}")]);
            command.stdin(Stdio::piped()).stdout(Stdio::piped());
        });
        let ChildProcess { stdin, stdout, .. } = start_result.map_err(SessionError::SpawnFailed)?;
        let port = async {
            let mut lines = BufReader::new(stdout?).lines();
            loop {
                if let Some((_, port)) = lines.next_line().await.ok()??.split_once("successfully on port ") {
                    return port.trim_end_matches('.').parse::<u16>().ok();
                }
            }
        };
        let base_url = port.await.map(|port| format!("http://127.0.0.1:{port}/{path}"));
        Ok(base_url.map(|base_url| Self { base_url, client: OutboundClient::new(None), _stdin: stdin }))
    }

    async fn send_request(&self, method: &str, path: &str, body: String) -> WebDriverResponse {
        let exchange = async {
            let request =
                axum::http::Request::builder().method(method).uri(format!("{}/{path}", self.base_url));
            let response = self
                .client
                .clone()
                .send(request.body(body.into()).ok()?, AddressFilter::AnyAddress)
                .await
                .ok()?;
            let status = response.status().as_u16();
            let body = axum::body::Body::from_stream(response.into_body().map_err(std::io::Error::other));
            Some((
                status,
                String::from_utf8(axum::body::to_bytes(body, MAX_RESPONSE_BYTES).await.ok()?.into()).ok()?,
            ))
        };
        let build_message =
            || format!("chromedriver sent no response, or one over {} MiB", MAX_RESPONSE_BYTES >> 20);
        exchange.await.unwrap_or_else(|| build_error_response(500, "unknown error", &build_message()))
    }
}

/// Emulates a browser's remote debugging port for `chromedriver`, which cannot send a credential. The port is therefore
/// open only until the returned handle is dropped, and rejects requests from pages.
async fn serve_debugger_endpoint(
    run: &Arc<RunContext>,
) -> std::io::Result<(String, AbortOnDropHandle<std::io::Result<()>>)> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let (address, path) =
        (listener.local_addr()?.to_string(), format!("/devtools/browser/{}", generate_random_token()));
    let version = json!({ "Browser": run.browser.product, "Protocol-Version": "1.3", "WebKit-Version": "537.36 (@0)", "webSocketDebuggerUrl": format!("ws://{address}{path}") });
    let describe = |page: &PageState| json!({ "id": page.target_id, "type": "page", "url": "about:blank", "webSocketDebuggerUrl": "" });
    let pages: Value = run.pages.state.borrow().pages.iter().rev().map(describe).collect();
    let run = Arc::clone(run);
    let reject_page_requests = async |request: Request, next: Next| {
        let is_from_page = request.headers().contains_key("origin")
            || request.headers().get("sec-fetch-site").is_some_and(|from| from != "none");
        if is_from_page { StatusCode::FORBIDDEN.into_response() } else { next.run(request).await }
    };
    let router = Router::new()
        .route("/json/version", get(Json(version)))
        .route("/json/list", get(Json(pages)))
        .route(&path, get(async move |upgrade: WebSocketUpgrade| serve_cdp_client(run, upgrade, ())))
        .layer(from_fn(reject_page_requests));
    let listener = axum::serve::ListenerExt::tap_io(listener, |stream| drop(stream.set_nodelay(true)));
    Ok((address, AbortOnDropHandle::new(tokio::spawn(axum::serve(listener, router).into_future()))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_standard_commands_are_allowed() {
        for command in ["", "url", "element/f.1/click", "execute/sync", "cookie/a%20b"] {
            assert!(is_allowed_command(command), "{command}");
        }
        for command in [
            "se/file",
            "file",
            "chromium/heap_snapshot",
            "url/../../shutdown",
            "url/%2E%2e/x",
            "url/a\\..",
            "urls",
            "/shutdown",
        ] {
            assert!(!is_allowed_command(command), "{command}");
        }
    }
}
