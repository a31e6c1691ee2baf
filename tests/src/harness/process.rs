//! Child processes that a test starts, and terminates by process id.

use std::{collections::HashSet, process::Stdio, time::Duration};

pub use rustix::process::Signal;
use rustix::process::{Pid, kill_process};
use sysinfo::{ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System, UpdateKind};
use tokio::{
    io::{AsyncBufReadExt, BufReader, Lines},
    process::{Child, ChildStdout, Command},
    time::timeout,
};

/// Killed with its descendants when dropped. It stays in the test's process group, so Ctrl-C reaches it.
pub struct Process {
    child: Child,
    id: u32,
    stdout_lines: Lines<BufReader<ChildStdout>>,
}

impl Process {
    pub fn start(command: &mut Command) -> Self {
        let spawn_result = command.stdin(Stdio::null()).stdout(Stdio::piped()).spawn();
        let mut child = spawn_result
            .unwrap_or_else(|error| panic!("{}: {error}", command.as_std().get_program().display()));
        let stdout_lines = BufReader::new(child.stdout.take().unwrap()).lines();
        Self { id: child.id().unwrap(), child, stdout_lines }
    }

    /// Discards the output of `command`, for a program that would otherwise fill the pipe's buffer and block.
    pub fn start_without_output(command: &mut Command) -> Self {
        let command = command.as_std();
        let mut shell_command = Command::new("sh");
        shell_command
            .args(["-c", "exec \"$0\" \"$@\" >/dev/null 2>&1"])
            .arg(command.get_program())
            .args(command.get_args());
        shell_command.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
        Self::start(shell_command.current_dir(command.get_current_dir().unwrap()))
    }

    pub fn id(&self) -> u32 {
        self.id
    }

    /// Returns the text after `marker` on the next line of standard output that contains it.
    pub async fn wait_for_output(&mut self, marker: &str) -> String {
        self.try_wait_for_output(marker)
            .await
            .unwrap_or_else(|| panic!("the process ended without printing {marker:?}"))
    }

    /// Like `wait_for_output`, but returns `None` if the process exits first.
    pub async fn try_wait_for_output(&mut self, marker: &str) -> Option<String> {
        let find_marker = async {
            while let Some(line) = self.stdout_lines.next_line().await.unwrap() {
                if let Some((_, rest)) = line.split_once(marker) {
                    return Some(rest.trim().to_owned());
                }
            }
            None
        };
        timeout(Duration::from_secs(90), find_marker)
            .await
            .unwrap_or_else(|_| panic!("{marker:?} was not printed"))
    }

    /// Kills the process, and returns its unread standard output.
    pub async fn kill_and_read_output(&mut self) -> String {
        self.stop_with_signal(Signal::KILL).await;
        let mut remaining_output = String::new();
        while let Some(line) = self.stdout_lines.next_line().await.unwrap() {
            remaining_output.extend([&*line, "\n"]);
        }
        remaining_output
    }

    /// Sends `signal` to the process but not its descendants. Returns whether it then exited successfully.
    pub async fn stop_with_signal(&mut self, signal: Signal) -> bool {
        send_signal(self.id, signal);
        self.wait_for_exit().await
    }

    /// Returns whether the process exited successfully.
    pub async fn wait_for_exit(&mut self) -> bool {
        timeout(Duration::from_secs(30), self.child.wait())
            .await
            .expect("the process did not exit within 30 s")
            .unwrap()
            .success()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if self.child.id().is_some() {
            list_descendants(self.id)
                .iter()
                .map(|info| info.id)
                .chain([self.id])
                .for_each(|id| send_signal(id, Signal::KILL));
        }
    }
}

/// `id` must be a process that the test started, or one of its descendants.
pub fn send_signal(id: u32, signal: Signal) {
    kill_process(Pid::from_raw(id.cast_signed()).unwrap(), signal).ok();
}

/// A snapshot of a running process.
#[derive(Debug)]
pub struct ProcessInfo {
    pub id: u32,
    parent_id: Option<u32>,
    pub command_line: String,
    pub cpu_ms: u64,
    pub memory_bytes: u64,
    pub handle_count: usize,
}

impl ProcessInfo {
    pub fn is_renderer(&self) -> bool {
        self.command_line.contains("--type=renderer")
    }
}

fn list_running_processes() -> Vec<ProcessInfo> {
    let mut system = System::new().unwrap();
    let refresh_kind =
        ProcessRefreshKind::nothing().without_tasks().with_cpu().with_memory().with_cmd(UpdateKind::Always);
    system.refresh_processes_specifics(ProcessesToUpdate::All, true, refresh_kind);
    let live_processes =
        system.processes().values().filter(|process| process.status() != ProcessStatus::Zombie);
    live_processes
        .map(|process| ProcessInfo {
            id: process.pid().as_u32(),
            parent_id: process.parent().map(sysinfo::Pid::as_u32),
            command_line: process.cmd().join(" ".as_ref()).to_string_lossy().into_owned(),
            cpu_ms: process.accumulated_cpu_time(),
            memory_bytes: process.memory(),
            handle_count: process.open_files().unwrap_or(0),
        })
        .collect()
}

/// Returns the process `root_id`, followed by its descendants.
pub fn list_process_tree(root_id: u32) -> Vec<ProcessInfo> {
    list_running_processes()
        .into_iter()
        .filter(|info| info.id == root_id)
        .chain(list_descendants(root_id))
        .collect()
}

pub fn list_descendants(root_id: u32) -> Vec<ProcessInfo> {
    let (mut candidates, mut tree_ids, mut descendants) =
        (list_running_processes(), HashSet::from([root_id]), Vec::new());
    while let Some(index) =
        candidates.iter().position(|info| info.parent_id.is_some_and(|id| tree_ids.contains(&id)))
    {
        tree_ids.insert(candidates[index].id);
        descendants.push(candidates.swap_remove(index));
    }
    descendants
}

pub fn is_any_running(processes: &[ProcessInfo]) -> bool {
    list_running_processes().iter().any(|current| processes.iter().any(|previous| previous.id == current.id))
}
