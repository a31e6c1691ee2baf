//! The subcommands of the binary, one per module.

pub(crate) mod backup;
pub(crate) mod call;
pub(crate) mod doctor;
pub(crate) mod mcp;
mod output;
pub(crate) mod serve;
pub(crate) mod setup;

use std::io::{self, Write};

use porthole_engine::{Node, WarmupPolicy};
use porthole_gateway::admin::KeyCheck;
use tokio::signal::unix::{Signal, SignalKind, signal};

/// For a process that makes one call, so nothing is started in advance.
const SINGLE_CALL_WARMUP: WarmupPolicy = WarmupPolicy {
    warm_context_count: 0,
    prewarms_audit: false,
    idle_timeout: None,
    persists_records: false,
};

const NO_SANDBOX_MESSAGE: &str =
    "Chromium runs without its sandbox, because this process is root. Run it as an ordinary user.";

fn warn_if_unsandboxed() {
    if !porthole_engine::is_sandbox_enabled() {
        eprintln!("Warning: {NO_SANDBOX_MESSAGE}");
    }
}

fn warn_if_key_mismatch(check: Result<KeyCheck, impl std::fmt::Display>) {
    match check.map(|check| check.describe_mismatch()) {
        Ok(None) => {}
        Ok(Some(message)) => eprintln!("Warning: {message}"),
        Err(error) => {
            eprintln!("Warning: the stored secrets were not checked against the master key: {error:#}");
        }
    }
}

/// Writes a line to standard output. A closed pipe, as with `head`, is not an error.
pub(crate) fn print_line(text: &str) -> io::Result<()> {
    match writeln!(io::stdout(), "{text}") {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result,
    }
}

/// Handles SIGINT and SIGTERM, so that the browser's files can be removed before the process exits.
fn listen_for_stop_signal() -> io::Result<impl Future<Output = ()>> {
    Ok(StopSignals::register()?.wait_for_stop(None))
}

struct StopSignals {
    interrupt: Signal,
    terminate: Signal,
}

impl StopSignals {
    fn register() -> io::Result<Self> {
        Ok(Self { interrupt: signal(SignalKind::interrupt())?, terminate: signal(SignalKind::terminate())? })
    }

    /// Waits for a stop signal. On SIGTERM, `node` first finishes its jobs; SIGINT or a second signal does not wait for
    /// that.
    async fn wait_for_stop(mut self, node: Option<Node>) {
        tokio::select! { _ = self.interrupt.recv() => return, _ = self.terminate.recv() => {} }
        if let Some(node) = node {
            tokio::select! { () = node.drain() => {}, _ = self.interrupt.recv() => {}, _ = self.terminate.recv() => {} }
        }
    }
}
