//! The types of a run: a browser that a node keeps between jobs, with its pages and their tools.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Id, UntrustedText};

/// The path prefix of the node's WebSocket endpoint for CDP clients. The run id follows it.
pub const CDP_CLIENT_PATH: &str = "/cdp/";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, thiserror::Error)]
#[serde(rename_all = "snake_case")]
pub enum EndReason {
    #[error("it was stopped")]
    Stopped,
    #[error("it was idle for too long")]
    Idle,
    #[error("it reached its time limit")]
    TimeLimit,
    #[error("its pages exceeded the run's disk limit")]
    DiskLimit,
    #[error("its browser crashed")]
    BrowserLost,
    #[error("its node was shut down")]
    NodeStopped,
    #[error("its node was lost")]
    NodeLost,
    #[error("its record expired before it was read, so the cause is not known")]
    Unknown,
}

impl EndReason {
    pub fn is_failure(self) -> bool {
        !matches!(self, Self::Stopped | Self::Idle | Self::TimeLimit | Self::Unknown)
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RunState {
    /// The end reason and the end time, in milliseconds since the Unix epoch.
    #[serde(rename = "ending")]
    pub termination: Option<(EndReason, i64)>,
    pub usage: Usage,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Usage {
    pub seconds: u64,
    pub navigations: u64,
    pub page_calls: u64,
    pub cdp_commands: u64,
    pub web_driver_commands: u64,
    pub downloaded_bytes: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PageInfo {
    pub id: Id,
    pub url: UntrustedText,
    pub title: UntrustedText,
    /// The HTTP status of its document.
    pub status: Option<u16>,
    pub loaded: bool,
    pub active: bool,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct PageTools {
    pub page: Option<PageInfo>,
    pub tools: Vec<PageTool>,
    /// The number of the page's tools that are not in `tools`.
    #[serde(rename = "left_out")]
    pub omitted_count: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PageTool {
    /// Unique within the page.
    pub name: UntrustedText,
    pub description: UntrustedText,
    /// The origin of the frame that declared the tool.
    pub origin: UntrustedText,
    /// `None` if the schema exceeds `MAX_TOOL_SCHEMA_BYTES`. Such a tool cannot be called.
    pub input_schema: Option<Value>,
    pub is_read_only: bool,
    /// Whether the tool only fills in a form, which a user must then submit.
    #[serde(rename = "needs_person")]
    pub requires_user_submit: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ToolResult {
    pub outcome: CallOutcome,
    pub text: UntrustedText,
    #[serde(rename = "is_cut")]
    pub is_truncated: bool,
    /// Pairs of a media type and base64 data.
    pub images: Vec<(String, String)>,
    /// The URL that the page navigated to during the call, if any.
    #[serde(rename = "moved_to")]
    pub navigated_url: Option<UntrustedText>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum CallOutcome {
    Succeeded,
    Failed,
    InvalidArguments,
    /// The schema is too large, malformed or too costly to check against.
    UnusableSchema,
    RequiresInput,
    TimedOut,
    Cancelled,
    /// The document that had the tool went away.
    Interrupted,
}
