//! Client of `scripts/audit/runner.js`: one Node.js process with one browser, used for one audit.

use std::{collections::HashMap, path::PathBuf, process::Stdio, time::Duration};

use futures::{FutureExt, StreamExt};
use porthole_wire::{Audit, JobError, JobStage, replace_lone_surrogates};
use serde::Deserialize;
use serde_json::json;
use tokio::{
    io::AsyncWriteExt,
    process::{ChildStdin, ChildStdout},
    time::timeout,
};
use tokio_util::{
    codec::{FramedRead, LinesCodec},
    sync::DropGuard,
};

use super::result::LighthouseResult;
use crate::{
    chromium::{ChildProcess, ChromiumProcess, LaunchMode, ProcessSupervisor, find_full_chrome},
    net::egress::EgressProxy,
    settings::Settings,
};

const RUNNER_SCRIPT: &str = include_str!("../../scripts/audit/runner.js");
const STARTUP_TIMEOUT: Duration = Duration::from_mins(1);
const MAX_EVENT_BYTES: usize = 64 << 20;

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum RunnerEvent {
    Ready,
    Stage(JobStage),
    /// The response to the main frame's document request.
    DocumentResponse {
        url: String,
        status: u16,
        headers: HashMap<String, String>,
    },
    RequestFailed {
        url: String,
        error: String,
    },
    Crashed,
    Result(Box<LighthouseResult>),
}

/// A Node.js process and its browser. Dropping the value kills both.
pub(super) struct LighthouseRunner {
    pub(super) chrome_path: PathBuf,
    pub(super) egress_proxy: EgressProxy,
    input: ChildStdin,
    events: FramedRead<ChildStdout, LinesCodec>,
    _default_context_proxy: EgressProxy,
    _stop_guard: DropGuard,
}

impl LighthouseRunner {
    pub(super) async fn start(
        settings: &Settings,
        supervisor: ProcessSupervisor<'_>,
    ) -> Result<Self, JobError> {
        let lighthouse = &settings.lighthouse;
        if !lighthouse.is_installed() {
            return Err(JobError::LighthouseMissing(
                "it is not installed. The operator can run `porthole setup`.".to_owned(),
            ));
        }
        let stop_guard = supervisor.stop_token.clone().drop_guard();
        let chrome_path = find_full_chrome(settings.chrome_path.as_deref())?;
        let spawn = || {
            let egress_proxy = EgressProxy::with_system_network()?;
            let ChromiumProcess {
                command_pipe, response_pipe, log, egress_proxy: default_context_proxy, ..
            } = supervisor.start_chromium(&chrome_path, LaunchMode::Audit, None)?;
            let pipes = [command_pipe.into_nonblocking_fd()?, response_pipe.into_nonblocking_fd()?];
            let child = supervisor.spawn_process(&lighthouse.get_node_path(), pipes, |command, _| {
                command
                    .args(["--input-type=module", "--eval", RUNNER_SCRIPT, &egress_proxy.proxy_url()])
                    .current_dir(lighthouse.directory());
                command
                    .env("NODE_COMPILE_CACHE", "compile-cache")
                    .stdin(Stdio::piped())
                    .stdout(Stdio::piped());
            })?;
            std::io::Result::Ok((egress_proxy, default_context_proxy, log, child))
        };
        let (egress_proxy, default_context_proxy, browser_log, ChildProcess { stdin, stdout, log, .. }) =
            spawn().map_err(|error| {
                JobError::LighthouseMissing(format!("it could not be started ({error})."))
            })?;
        let (input, output) = stdin.zip(stdout).ok_or(JobError::BrowserLost)?;
        let events = FramedRead::new(output, LinesCodec::new_with_max_length(MAX_EVENT_BYTES));
        let mut runner = Self {
            chrome_path,
            egress_proxy,
            input,
            events,
            _default_context_proxy: default_context_proxy,
            _stop_guard: stop_guard,
        };
        if matches!(timeout(STARTUP_TIMEOUT, runner.read_event()).await, Ok(Some(RunnerEvent::Ready))) {
            return Ok(runner);
        }
        drop(runner);
        let stderr_text = Some(log.format_excerpt().await)
            .filter(|stderr_text| !stderr_text.is_empty())
            .unwrap_or(browser_log.format_excerpt().await);
        Err(JobError::LighthouseMissing(format!("it or its browser did not start.{stderr_text}")))
    }

    /// Returns whether the process is waiting for a job. An idle process writes nothing, so any output or EOF means
    /// that it has exited.
    pub(super) fn is_idle(&mut self) -> bool {
        self.events.next().now_or_never().is_none()
    }

    pub(super) async fn send_audit(&mut self, audit: &Audit) -> Result<(), JobError> {
        let job = format!(
            "{}\n",
            json!({ "url": audit.url, "categories": audit.get_run_categories(), "device": audit.device })
        );
        self.input.write_all(job.as_bytes()).await.map_err(|_| JobError::BrowserLost)
    }

    /// Returns `None` if the process has exited or the line is not a valid `RunnerEvent`.
    pub(super) async fn read_event(&mut self) -> Option<RunnerEvent> {
        let mut line = self.events.next().await?.ok()?.into_bytes();
        replace_lone_surrogates(&mut line);
        serde_json::from_slice(&line)
            .inspect_err(|error| tracing::warn!(%error, "cannot parse the Lighthouse runner's output"))
            .ok()
    }
}
