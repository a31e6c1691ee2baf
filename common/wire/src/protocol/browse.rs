//! The request and the result of one browsing step.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{PageInfo, PageTools, ToolResult, UntrustedText, WebUrl};

/// In a snapshot, text between these two characters describes a control and is not page text.
pub const ANNOTATION_DELIMITERS: [char; 2] = ['\u{fdd3}', '\u{fdd4}'];

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BrowseStep {
    pub action: Action,
    /// Whether the approval gate allows every request of this action without an approval.
    pub is_authorized: bool,
    /// The start of the requested range of the snapshot, in characters.
    pub offset: usize,
    pub max_chars: usize,
}

/// A browser action. Each positional `u32` is the ref of a control in the latest snapshot.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    /// Opens the start URL that the caller passed.
    #[serde(rename = "begin")]
    OpenStartUrl(WebUrl),
    #[serde(rename = "look")]
    Snapshot,
    Open(WebUrl),
    Back,
    Click(u32),
    Hover(u32),
    Fill(u32, String),
    FillSecret(u32, SiteSecret),
    Select(u32, String),
    Check(u32, bool),
    Press(Option<u32>, String),
    /// Scrolls one viewport at a time, until the page shows new content.
    Scroll,
    ScrollToEnd,
    Wait {
        ms: u32,
    },
    /// Accepts the open dialog with this prompt text, or dismisses it if `None`.
    #[serde(rename = "answer")]
    HandleDialog(Option<String>),
    CallTool {
        name: String,
        arguments: Value,
    },
    /// Releases the requests that were reported under this hold number.
    Approve(u64),
}

/// A named secret, and the only `origin` on which it may be typed.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct SiteSecret {
    pub name: String,
    pub value: String,
    pub origin: String,
}

impl SiteSecret {
    /// Returns `false` if `name` denotes a user name, whose value also occurs legitimately in page text and URLs.
    pub fn is_sensitive(&self) -> bool {
        let name_contains_any = |words: &[&str]| words.iter().any(|word| self.name.contains(word));
        name_contains_any(&["pass", "pw", "pin", "code", "otp", "token", "key", "secret"])
            || !name_contains_any(&["user", "email", "login"])
    }
}

impl std::fmt::Debug for SiteSecret {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Login({})", self.name)
    }
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct StepResult {
    pub page: Option<PageInfo>,
    /// One line per block. Empty while a dialog is open or a navigation is held.
    pub snapshot: UntrustedText,
    /// The offset of the next chunk of `snapshot`, or `None` after the last chunk.
    pub next_offset: Option<usize>,
    pub tools: PageTools,
    pub tool_result: Option<ToolResult>,
    /// The reason why the action was not executed.
    #[serde(rename = "refusal")]
    pub action_error: Option<ActionError>,
    pub hold: Option<PendingApproval>,
    /// The message of the open dialog, if any.
    #[serde(rename = "dialog")]
    pub dialog_message: Option<UntrustedText>,
    /// The messages of the alerts since the previous step.
    pub alerts: Vec<UntrustedText>,
    /// The worst outcome among the write requests that this step sent.
    #[serde(rename = "delivery")]
    pub write_outcome: Option<WriteOutcome>,
    pub is_unsettled: bool,
    #[serde(rename = "frames_unread")]
    pub unread_frame_count: usize,
    /// The potential writes that were sent since the previous step, each with the reason why it was allowed.
    #[serde(rename = "sent")]
    pub sent_requests: Vec<UntrustedText>,
    /// The background requests since the last step that were blocked, each as the pattern that would allow it.
    #[serde(rename = "not_sent")]
    pub blocked_requests: Vec<UntrustedText>,
}

/// The outcome of a write request. Variants are in ascending order of severity.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WriteOutcome {
    /// A WebSocket message was sent. No response can be correlated with it.
    Sent,
    /// The server responded with this HTTP status.
    #[serde(rename = "answered")]
    Responded(u16),
    /// No response arrived, so the write may or may not have taken effect.
    #[serde(rename = "lost")]
    NoResponse,
}

/// An action that the approval gate holds until the caller approves it.
#[derive(Debug, Serialize, Deserialize)]
pub struct PendingApproval {
    pub number: u64,
    /// The description of the action, followed by that of each of its requests.
    pub items: Vec<UntrustedText>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
pub enum ActionError {
    #[error("That ref is not on the page any more. Use one from the latest snapshot.")]
    #[serde(rename = "stale")]
    StaleRef,
    #[error("Another element covers that control. Close or dismiss it first.")]
    Covered,
    #[error("That control is disabled.")]
    Disabled,
    #[error("That control does not take this action, or this value.")]
    #[serde(rename = "unfit")]
    InvalidForControl,
    #[error("That list has no such option.")]
    NoSuchOption,
    #[error("That secret may not be typed on this origin.")]
    WrongOrigin,
    #[error(
        "The keys are Enter, Tab, Escape, Space, Backspace, Delete, Home, End, PageUp, PageDown and the four arrows."
    )]
    NoSuchKey,
    #[error("A dialog is open. Accept or dismiss it first.")]
    DialogOpen,
    #[error("No dialog is open.")]
    NoDialog,
    #[error("There is no earlier page.")]
    NoHistory,
    #[error("The page has no tool of that name.")]
    NoSuchTool,
    #[error("What is held is no longer what was approved, so no request was released.")]
    HoldChanged,
    #[error(
        "The page cancelled a held request before the approval, so that request was not sent. Repeat the action."
    )]
    HoldExpired,
    #[error("The page has tried to submit something since the last step, so this action was not taken.")]
    NewlyHeld,
}
