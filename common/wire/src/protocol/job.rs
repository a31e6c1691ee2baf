//! The jobs that the gateway sends to a node.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Audit, HostList, Id, PageRanges, RunStep, TextRange, WaitUntil, WebUrl};

/// The node endpoint that accepts a `Job` as JSON in a POST. The response is a stream of `JobEvent`s.
pub const JOBS_PATH: &str = "/jobs";
/// The node endpoint that returns 204 if the gateway's secret and protocol version are accepted.
pub const CHECK_PATH: &str = "/check";
/// The header that carries `PROTOCOL_VERSION` on every job and response. A node rejects jobs of any other version.
pub const VERSION_HEADER: &str = "porthole-wire";
/// The header that carries a job's affinity key, which a load balancer in front of several nodes can hash.
pub const AFFINITY_HEADER: &str = "porthole-affinity";
/// Increment this on any change to jobs or events that the other side could misinterpret.
pub const PROTOCOL_VERSION: &str = "2";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Job {
    /// The timeout of the whole job, including its time in the queue.
    pub timeout_ms: u32,
    /// Identifies the call in the logs of the gateway and the node.
    #[serde(rename = "trace")]
    pub trace_id: String,
    /// If `false`, a node that has no free browser rejects the job immediately.
    pub may_queue: bool,
    #[serde(rename = "client")]
    pub owner: JobOwner,
    /// Set by a gateway with `PORTHOLE_PUBLIC_WEB=false`. It restricts the node's `NetworkPolicy` and never extends it.
    #[serde(rename = "only_hosts")]
    pub host_allowlist: Option<HostList>,
    #[serde(rename = "task")]
    pub kind: JobKind,
}

/// The account that a job runs for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct JobOwner {
    /// The key for fair queuing on the node. `None` for the server's owner.
    pub account: Option<String>,
    pub uses_allowed_hosts: bool,
}

impl JobOwner {
    pub const OPERATOR: Self = Self { account: None, uses_allowed_hosts: true };
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum JobKind {
    Read(ReadRequest),
    Export(ExportRequest),
    Audit(Audit),
    Run(Id, RunStep),
}

impl JobKind {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Read(_) => "read",
            Self::Export(_) => "export",
            Self::Audit(_) => "audit",
            Self::Run(..) => "run",
        }
    }

    /// Returns the URL of a read or an export.
    pub fn get_page_url(&self) -> Option<&WebUrl> {
        match self {
            Self::Read(ReadRequest { url, .. }) | Self::Export(ExportRequest { url, .. }) => Some(url),
            Self::Audit(_) | Self::Run(..) => None,
        }
    }

    /// Returns `None` unless the job is a follow-up, which a stored capture may answer.
    pub fn get_follow_up(&self) -> Option<FollowUp> {
        match self {
            Self::Read(ReadRequest { follow_up, .. }) | Self::Export(ExportRequest { follow_up, .. }) => {
                *follow_up
            }
            Self::Audit(_) | Self::Run(..) => None,
        }
    }

    /// Sets `FollowUp::requires_capture`, if the job is a follow-up.
    pub fn require_capture(&mut self) {
        if let Self::Read(ReadRequest { follow_up: Some(follow_up), .. })
        | Self::Export(ExportRequest { follow_up: Some(follow_up), .. }) = self
        {
            follow_up.requires_capture = true;
        }
    }
}

/// Lets a node answer a read or an export from the capture of an earlier one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FollowUp {
    /// The fingerprint of the capture. `None` selects the newest.
    pub fingerprint: Option<u32>,
    /// If `true`, a node without the capture fails with `JobError::NoCapture` instead of loading the page.
    pub requires_capture: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ReadRequest {
    pub url: WebUrl,
    pub format: Format,
    pub includes_links: bool,
    pub includes_collapsed: bool,
    pub only_main_content: bool,
    /// Whether a page that does not fit in `window` starts at the target of the URL's fragment.
    pub starts_at_fragment: bool,
    pub selector: Option<String>,
    /// The pages to read, if the URL or a file that it embeds is a PDF.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pages: Option<PageRanges>,
    pub wait_for_selector: Option<String>,
    pub wait_ms: u32,
    pub window: TextRange,
    #[serde(rename = "find")]
    pub find_query: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub follow_up: Option<FollowUp>,
}

impl ReadRequest {
    /// Creates a request with all other options unset.
    pub fn new(url: WebUrl, format: Format, window: TextRange) -> Self {
        Self {
            url,
            format,
            includes_links: false,
            includes_collapsed: false,
            only_main_content: false,
            starts_at_fragment: false,
            selector: None,
            pages: None,
            wait_for_selector: None,
            wait_ms: 0,
            window,
            find_query: None,
            follow_up: None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ExportRequest {
    pub url: WebUrl,
    pub wait_until: Vec<WaitUntil>,
    pub navigation_timeout_ms: Option<u32>,
    pub best_attempt: bool,
    pub wait_ms: u32,
    pub window: TextRange,
    #[serde(rename = "find")]
    pub find_query: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub follow_up: Option<FollowUp>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    #[default]
    Text,
    Html,
    Links,
    Elements,
    Markdown,
    Screenshot,
}
