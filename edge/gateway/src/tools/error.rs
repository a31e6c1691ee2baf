//! The error of a built-in tool. Its message is the text of the error reply.

use porthole_wire::JobError;

use crate::{
    browse::BrowseError,
    context::{
        arguments::ArgumentError,
        error::{Error, QuotaError},
    },
    discovery::search::SearchError,
};

#[derive(Debug, thiserror::Error)]
pub(super) enum ToolError {
    #[error(transparent)]
    Argument(#[from] ArgumentError),
    #[error("Invalid arguments: {0}.")]
    Deserialization(serde_json::Error),
    #[error(transparent)]
    Quota(#[from] QuotaError),
    #[error(transparent)]
    Context(#[from] Error),
    #[error(transparent)]
    Browse(#[from] BrowseError),
    #[error("Couldn't read the page at {url}: {source}")]
    Read { url: String, source: JobError },
    #[error("Couldn't read the page at {url}: {message}")]
    PageOverQuota { url: String, message: String },
    #[error("Couldn't read the page at {url}: it is a download. {note}")]
    BinaryFile { url: String, note: String },
    #[error("Export failed for {url}: {source}")]
    Export { url: String, source: JobError },
    #[error("Audit failed for {url}: {source}")]
    Audit { url: String, source: JobError },
    #[error("Map failed: {0}")]
    Map(JobError),
    #[error("Search failed: {0}")]
    Search(SearchError),
    #[error("{0} The tool was called and may have taken effect, but its page left the scope.")]
    NavigatedOutOfScope(Error),
    #[error("That browser belongs to a run or a job. Use site_resume or site_cancel.")]
    InternalSession,
    #[error(
        "This session has written something, or typed a secret into its search, so it cannot become a tool."
    )]
    SessionNotRepeatable,
    /// A complete reply that reports a failure, such as a site's error page or a failed run.
    #[error("{0}")]
    FailureReply(String),
}
