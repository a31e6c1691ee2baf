//! The steps of a run. Each is sent as a separate short job.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{BrowseStep, Id, RecordSection, RequestPattern, SiteSecret, WebUrl};

/// Each variant documents the result that `JobOutcome::Run` carries. A step is never retried.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RunStep {
    /// Returns whether the browser supports WebMCP.
    Start(RunOptions),
    /// Returns a `RunState`.
    Status,
    /// Returns a `RunState` after the browser has exited.
    Stop,
    /// Stops the run, and deletes its record and `profile`. Returns null.
    #[serde(rename = "erase")]
    Delete {
        profile: Option<Id>,
    },
    /// Returns a `PageInfo`.
    OpenPage(WebUrl),
    /// Returns a list of `PageInfo`, as do `ActivatePage` and `ClosePage`.
    ListPages,
    ActivatePage(Id),
    ClosePage(Id),
    /// Returns the active page's `PageTools`.
    ListTools,
    /// Returns the version of the tool list, once it differs from the given version or the job's deadline is near.
    AwaitToolChange(Option<u64>),
    /// Returns a `ToolResult`.
    CallTool {
        name: String,
        arguments: Value,
    },
    /// Returns an HTTP status and a body.
    WebDriver {
        method: String,
        path: String,
        body: String,
    },
    /// Returns a `StepResult`. Only a gated run accepts this step, and it accepts no other step on its pages.
    Browse(Box<BrowseStep>),
    /// Returns the actions of a gated run as a procedure, with the typed inputs. Returns null if the run has sent a
    /// write.
    Procedure,
    /// Runs the learning `request` in a gated run and returns its result. With `is_detached`, the result is stored in
    /// the run's record instead, and the run then ends.
    Learn {
        #[serde(rename = "lesson")]
        request: Value,
        #[serde(rename = "logins")]
        secrets: Vec<SiteSecret>,
        is_detached: bool,
    },
    /// Returns null once the run has ended or the job's deadline is near.
    AwaitEnd,
    /// Returns one section of the `RunRecord`.
    Read(RecordSection),
    /// Returns the chunk at `offset` of a download or a screenshot, in base64.
    File {
        id: Id,
        offset: u64,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RunOptions {
    /// The browser profile, which is created on first use.
    pub profile: Option<Id>,
    pub records_screen: bool,
    /// Whether the run is for browsing, with the approval gate enabled.
    pub is_gated: bool,
    /// The requests that the gate treats as reads.
    pub allowed_requests: Vec<RequestPattern>,
    /// Whether the run belongs to the owner, and so uses the profile and downloads directories that the node is
    /// configured with.
    #[serde(rename = "uses_own_folders")]
    pub uses_owner_directories: bool,
    #[serde(rename = "idle_seconds")]
    pub idle_timeout_seconds: u32,
    #[serde(rename = "total_seconds")]
    pub max_duration_seconds: u32,
}
