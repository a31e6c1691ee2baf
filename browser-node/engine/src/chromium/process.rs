//! Spawns child processes, and removes their process groups and temporary files when they stop.

use std::{
    io,
    os::fd::OwnedFd,
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use command_fds::{CommandFdExt, FdMapping};
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::{
    io::AsyncReadExt,
    net::unix::pipe,
    process::{ChildStderr, ChildStdin, ChildStdout, Command},
    task::JoinHandle,
    time::timeout,
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::{
    environment::get_inherited_variables, flags, flags::LaunchMode, temp_directory::ScratchDirectory,
};
use crate::net::egress::EgressProxy;

/// Kills its processes when `stop_token` is cancelled. `cleanup_tasks` tracks the removal of their files.
pub(crate) struct ProcessSupervisor<'a> {
    pub(crate) stop_token: CancellationToken,
    /// Time that a process has to exit after `stop_token` is cancelled, before it is killed.
    pub(crate) grace_period: Duration,
    pub(crate) cleanup_tasks: &'a TaskTracker,
}

pub(crate) struct ChildProcess {
    pub(crate) stdin: Option<ChildStdin>,
    pub(crate) stdout: Option<ChildStdout>,
    pub(crate) log: StderrLog,
    pub(crate) scratch_directory: PathBuf,
}

/// The first bytes of a process's standard error, which contain the reason for a failed launch.
pub(crate) struct StderrLog(JoinHandle<String>);

pub(crate) struct ChromiumProcess {
    pub(crate) command_pipe: pipe::Sender,
    pub(crate) response_pipe: pipe::Receiver,
    pub(crate) log: StderrLog,
    /// Rejects the browser's background requests until `set_policy` is called.
    pub(crate) egress_proxy: EgressProxy,
    pub(crate) scratch_directory: PathBuf,
}

impl ProcessSupervisor<'_> {
    /// CDP runs over pipes, so no port is open and Chromium exits whenever this process does. `user_agent` replaces
    /// Chromium's own in every frame and worker.
    pub(crate) fn start_chromium(
        &self,
        program: &Path,
        mode: LaunchMode<'_>,
        user_agent: Option<&str>,
    ) -> io::Result<ChromiumProcess> {
        let egress_proxy = EgressProxy::with_system_network()?;
        let ((command_pipe, child_command_pipe), (child_response_pipe, response_pipe)) =
            (pipe::pipe()?, pipe::pipe()?);
        let pipes = [child_command_pipe.into_blocking_fd()?, child_response_pipe.into_blocking_fd()?];
        let ChildProcess { log, scratch_directory, .. } =
            self.spawn_process(program, pipes, |command, scratch_directory| {
                command
                    .args(flags::build_flags(mode, scratch_directory, &egress_proxy.proxy_url()))
                    .args(user_agent.map(|user_agent| format!("--user-agent={user_agent}")))
                    .env("DBUS_SESSION_BUS_ADDRESS", "disabled:");
            })?;
        Ok(ChromiumProcess { command_pipe, response_pipe, log, egress_proxy, scratch_directory })
    }

    /// The process gets `pipes` as file descriptors 3 and up, a scratch directory, and only allowlisted environment
    /// variables.
    pub(crate) fn spawn_process(
        &self,
        program: &Path,
        pipes: impl IntoIterator<Item = OwnedFd>,
        configure_command: impl FnOnce(&mut Command, &Path),
    ) -> io::Result<ChildProcess> {
        let scratch_directory = ScratchDirectory::create()?;
        let mut command = Command::new(program);
        let pipes = pipes.into_iter().zip(3..).map(|(parent_fd, child_fd)| FdMapping { parent_fd, child_fd });
        command.fd_mappings(pipes.collect()).map_err(io::Error::other)?;
        command
            .env_clear()
            .envs(get_inherited_variables())
            .env("TMPDIR", scratch_directory.path())
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::piped());
        configure_command(command.process_group(0), scratch_directory.path());
        let mut child = command.spawn()?;
        let log = StderrLog(tokio::spawn(read_stderr_prefix(child.stderr.take())));
        let process = ChildProcess {
            stdin: child.stdin.take(),
            stdout: child.stdout.take(),
            log,
            scratch_directory: scratch_directory.path().to_owned(),
        };
        let (stop_token, grace_period) = (self.stop_token.clone(), self.grace_period);
        let process_group = child.id().and_then(|id| Pid::from_raw(id.cast_signed()));
        self.cleanup_tasks.spawn(async move {
            stop_token.cancelled().await;
            if !grace_period.is_zero() {
                timeout(grace_period, child.wait()).await.ok();
            }
            // Kills the whole process group, because `program` may be a wrapper script.
            process_group.map(|process_group| kill_process_group(process_group, Signal::KILL));
            child.wait().await.ok();
            scratch_directory.remove().await;
        });
        Ok(process)
    }
}

impl StderrLog {
    /// Returns a sentence, with a leading space, that quotes the standard error of a stopped process. Returns an empty
    /// string if there was no output.
    pub(crate) async fn format_excerpt(self) -> String {
        let stderr_text =
            timeout(Duration::from_secs(1), self.0).await.ok().and_then(Result::ok).unwrap_or_default();
        let hint = if stderr_text.contains("sandbox") { flags::SANDBOX_HINT } else { "" };
        if stderr_text.is_empty() {
            stderr_text
        } else {
            format!(" Standard error: \"{stderr_text}\".{hint}")
        }
    }
}

async fn read_stderr_prefix(stderr: Option<ChildStderr>) -> String {
    let Some(mut stderr) = stderr else { return String::new() };
    let mut prefix = Vec::new();
    (&mut stderr).take(600).read_to_end(&mut prefix).await.ok();
    tokio::io::copy(&mut stderr, &mut tokio::io::sink()).await.ok();
    String::from_utf8_lossy(&prefix).split_whitespace().collect::<Vec<_>>().join(" ")
}
