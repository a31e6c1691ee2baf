//! The record that a node stores for a run. It is readable during and after the run.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{CallOutcome, EndReason, Id, RunState, UntrustedText};

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct RunRecord {
    pub state: RunState,
    pub events: BoundedList<RunEvent>,
    pub calls: BoundedList<PageCall>,
    pub files: BoundedList<RunFile>,
    pub screenshots: BoundedList<RunFile>,
    #[serde(rename = "learned")]
    pub learning_result: serde_json::Value,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RecordSection {
    Events,
    Calls,
    Files,
    Screenshots,
    #[serde(rename = "learned")]
    LearningResult,
}

/// Oldest first.
#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "{T}List")]
pub struct BoundedList<T> {
    pub data: Vec<T>,
    /// How many were not kept, because the list was full.
    pub dropped: usize,
}

impl<T> Default for BoundedList<T> {
    fn default() -> Self {
        Self { data: Vec::new(), dropped: 0 }
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RunEvent {
    /// Since the run began.
    pub elapsed_ms: u64,
    #[serde(flatten)]
    pub kind: RunEventKind,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case", rename_all_fields = "camelCase")]
#[schemars(rename = "Happening")]
pub enum RunEventKind {
    RunStarted,
    PageOpened { page_id: Id },
    PageNavigated { page_id: Id, url: UntrustedText },
    PageCrashed { page_id: Id },
    PageClosed { page_id: Id },
    DialogDismissed { page_id: Id, message: UntrustedText },
    ToolCalled { name: UntrustedText, outcome: CallOutcome },
    DownloadFinished { file_id: Id, name: UntrustedText },
    DownloadAbandoned { name: UntrustedText },
    ControllerAttached,
    ControllerDetached,
    CommandRefused { method: UntrustedText },
    RunEnded { reason: EndReason },
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PageCall {
    pub elapsed_ms: u64,
    pub duration_ms: u64,
    pub name: UntrustedText,
    pub origin: UntrustedText,
    /// The start of them, as JSON.
    pub arguments: UntrustedText,
    pub outcome: CallOutcome,
    /// The start of it.
    pub result: UntrustedText,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RunFile {
    pub id: Id,
    pub name: UntrustedText,
    pub size_bytes: u64,
    pub elapsed_ms: u64,
}
