//! The events that a node streams for a job: any number of `Progress` events, then one `Done` or `Failed`.

use serde::{Deserialize, Serialize};

use crate::{
    AuditReport, JobError, Outline, PageMetadata, PassageMatches, Screenshot, TextChunk, UntrustedText,
    Warning,
};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum JobEvent {
    Progress(JobStage),
    Done(JobOutcome),
    Failed(JobError),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum JobOutcome {
    Page(Box<PageContent>),
    Audit(Box<AuditReport>),
    /// The result of a `RunStep` as unparsed JSON, so that its size can be checked before it is parsed.
    Run(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum JobStage {
    Queued,
    Opening,
    Rendering,
    WaitingForRequests,
    #[serde(rename = "waiting_as_asked")]
    WaitingForCondition,
    Reading,
    StartingLighthouse,
    Measuring,
    Inspecting,
    Scoring,
}

impl JobStage {
    /// Returns the approximate percentage of a job that is complete at this stage.
    pub fn progress_percent(self) -> u8 {
        match self {
            Self::Queued => 0,
            Self::Opening | Self::StartingLighthouse => 10,
            Self::Measuring => 25,
            Self::Rendering => 40,
            Self::WaitingForRequests | Self::WaitingForCondition => 60,
            Self::Inspecting => 75,
            Self::Reading | Self::Scoring => 90,
        }
    }
}

impl std::fmt::Display for JobStage {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Queued => "Waiting for a free browser",
            Self::Opening => "Opening the page",
            Self::Rendering => "Letting the page render",
            Self::WaitingForRequests => "Waiting for the page's slow requests",
            Self::WaitingForCondition => "Waiting as asked",
            Self::Reading => "Reading the page",
            Self::StartingLighthouse => "Starting Lighthouse",
            Self::Measuring => "Loading and measuring the page",
            Self::Inspecting => "Inspecting the page",
            Self::Scoring => "Scoring the page",
        })
    }
}

/// The content and the metadata that were read from a URL.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PageContent {
    /// The final URL, after redirects.
    pub url: UntrustedText,
    pub title: UntrustedText,
    /// Set if only the main content was requested.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub metadata: Option<PageMetadata>,
    pub status: u16,
    /// `type/subtype`, validated to contain nothing else.
    pub media_type: String,
    pub filename: UntrustedText,
    /// `None` for a binary file that has no `Content-Length` and was too long to read in full.
    #[serde(rename = "bytes")]
    pub size_bytes: Option<u64>,
    pub body: PageBody,
    #[serde(rename = "notes")]
    pub warnings: Vec<Warning>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PageBody {
    Binary,
    /// A chunk of the text, and the headings that follow it.
    #[serde(rename = "part")]
    Chunk(TextChunk, Outline),
    #[serde(rename = "found")]
    Matches(PassageMatches),
    Screenshot(Screenshot),
}

impl PageBody {
    /// Returns the fingerprint of the full text, if the body is text.
    pub fn get_fingerprint(&self) -> Option<u32> {
        match self {
            Self::Chunk(TextChunk { fingerprint, .. }, _)
            | Self::Matches(PassageMatches { fingerprint, .. }) => Some(*fingerprint),
            Self::Binary | Self::Screenshot(_) => None,
        }
    }
}
