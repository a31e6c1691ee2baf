//! Runs third-party parsers in subprocesses of the current executable.
//!
//! On untrusted input, a parser may overflow its stack, exhaust memory, hang, or include the input in a panic message.
//! The subprocess isolates the node and its log from these failures.

mod child;
mod file;
pub(crate) mod office;
pub(crate) mod pdf;
pub(crate) mod schema;

use std::{path::PathBuf, process::Stdio};

use porthole_wire::{JobError, limits};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, Lines, Take},
    process::{Child, ChildStdout, Command},
    time::{Instant, timeout_at},
};

pub use self::child::run_parser;
pub(crate) use self::file::FileOptions;

/// The host must call [`run_parser`] with the argument that follows this one.
pub const PARSER_ARGUMENT: &str = "--as-parser";

/// The operation to run. Its input is written to standard input.
#[derive(Serialize, Deserialize)]
pub(crate) enum ParserRequest {
    Pdf(FileOptions),
    Office(FileOptions),
    /// The input is a JSON array of a schema and a value.
    Validate,
}

/// Dropping it kills the process.
pub(crate) struct ParserProcess {
    child: Child,
    response_lines: Lines<BufReader<Take<ChildStdout>>>,
}

impl ParserProcess {
    pub(crate) fn start(request: &ParserRequest) -> Result<Self, JobError> {
        let start = || {
            // On Linux, this path stays valid after an upgrade replaces the executable.
            let program = if cfg!(target_os = "linux") {
                PathBuf::from("/proc/self/exe")
            } else {
                std::env::current_exe()?
            };
            let mut command = Command::new(program);
            command.arg(PARSER_ARGUMENT).arg(serde_json::to_string(request)?).env_clear().kill_on_drop(true);
            let mut child =
                command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
            let output = child.stdout.take().ok_or(std::io::ErrorKind::BrokenPipe)?;
            Ok(Self {
                child,
                response_lines: BufReader::new(output.take(4 * limits::MAX_PAGE_CHARS as u64)).lines(),
            })
        };
        start().map_err(|error: std::io::Error| JobError::ParserStart(error.to_string()))
    }

    /// Writes `input` and reads the first response. Returns `None` if the process exits or `deadline` passes first.
    pub(crate) async fn exchange<T: DeserializeOwned>(
        &mut self,
        input: &[u8],
        deadline: Instant,
    ) -> Option<T> {
        let exchange = async {
            self.child.stdin.take()?.write_all(input).await.ok()?;
            self.read_response().await
        };
        timeout_at(deadline, exchange).await.ok()?
    }

    pub(crate) async fn read_response<T: DeserializeOwned>(&mut self) -> Option<T> {
        serde_json::from_str(&self.response_lines.next_line().await.ok()??).ok()
    }
}
