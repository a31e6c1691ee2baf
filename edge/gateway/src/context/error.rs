//! Errors of runtimes, runs and site tools, shared by REST and MCP.

use porthole_recipe::SiteName;
use porthole_wire::JobError;

use super::arguments::ArgumentError;
use crate::store::StoreError;

/// The reason why `acquire_quota` rejected a call.
#[derive(Debug, thiserror::Error)]
pub(crate) enum QuotaError {
    /// The message names the limit and when it resets.
    #[error("{0}")]
    LimitReached(String),
    /// The call quota of the period is exhausted. The message says when it resets.
    #[error("{0}")]
    QuotaExceeded(String),
    #[error("This account's limits and settings could not be checked. Try again.")]
    CheckFailed,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("{0}")]
    InvalidRequest(String),
    #[error("{0}")]
    LimitReached(String),
    /// The account's call quota for the period is exhausted.
    #[error("{0}")]
    QuotaExceeded(String),
    /// The arguments of a site tool do not match its schema.
    #[error("{0}")]
    InvalidInput(String),
    /// The message, and the names of the valid arguments.
    #[error("{0}")]
    UnknownArgument(String, Vec<String>),
    #[error("This account has no such runtime.")]
    NoSuchRuntime,
    #[error("This account has no such run.")]
    NoSuchRun,
    #[error("This account has no such index job.")]
    NoSuchJob,
    #[error("This account has no scope of that name.")]
    NoSuchScope,
    #[error("{0}")]
    NoSuchSite(String),
    #[error("{0}")]
    NoSuchSiteTool(String),
    /// Has the sites of the caller's scope.
    #[error(
        "not_in_scope: That is outside this scope, whose sites are {}.",
        .0.iter().map(SiteName::as_str).collect::<Vec<_>>().join(", ")
    )]
    OutOfScope(Vec<SiteName>),
    #[error("Nothing was saved: a scope named {0} exists. Choose another name, or tick Replace.")]
    ScopeNameConflict(String),
    #[error("Another account has published a tool of that name for this site.")]
    ToolNameConflict,
    #[error("This tool must stay private: {0}.")]
    NotPublishable(&'static str),
    #[error("That idempotency key was used for another request. Pass a new one.")]
    IdempotencyConflict,
    #[error("{0} Nothing was changed. Fetch the run's current state.")]
    StaleRevision(&'static str),
    #[error("The runtime is not running. Start it first.")]
    NotRunning,
    #[error("The runtime is being started by another request. Try again in a moment.")]
    StartInProgress,
    #[error("The runtime's profile is on a node that this account no longer uses. Make a new runtime.")]
    ProfileNodeUnavailable,
    #[error(
        "The profile could not be erased, so the runtime is kept: {0} Pass force=true to delete it anyway."
    )]
    ProfileEraseFailed(JobError),
    #[error("Storage failed. Try again in a moment.")]
    Store,
    #[error("The operation failed: {0}")]
    Node(#[from] JobError),
}

impl From<StoreError> for Error {
    fn from(_: StoreError) -> Self {
        Self::Store
    }
}

impl From<ArgumentError> for Error {
    fn from(error: ArgumentError) -> Self {
        Self::InvalidRequest(error.to_string())
    }
}

impl From<QuotaError> for Error {
    fn from(error: QuotaError) -> Self {
        match error {
            QuotaError::LimitReached(message) => Self::LimitReached(message),
            QuotaError::QuotaExceeded(message) => Self::QuotaExceeded(message),
            QuotaError::CheckFailed => Self::Store,
        }
    }
}

impl Error {
    pub(crate) fn is_run_ended(&self) -> bool {
        matches!(self, Self::Node(JobError::RunEnded(_)))
    }

    /// Returns the code that a REST error body or a stored site run reports.
    pub(crate) fn get_code(&self) -> &'static str {
        match self {
            Self::InvalidRequest(_) => "invalid_request",
            Self::LimitReached(_) => "limit_reached",
            Self::QuotaExceeded(_) => "quota_exceeded",
            Self::InvalidInput(_) => "invalid_input",
            Self::UnknownArgument(..) => "unknown_argument",
            Self::NoSuchRuntime => "no_such_runtime",
            Self::NoSuchRun => "no_such_run",
            Self::NoSuchJob => "no_such_job",
            Self::NoSuchScope => "no_such_scope",
            Self::NoSuchSite(_) => "no_such_site",
            Self::NoSuchSiteTool(_) => "no_capability",
            Self::OutOfScope(_) => "not_in_scope",
            Self::ScopeNameConflict(_) => "scope_exists",
            Self::ToolNameConflict => "name_taken",
            Self::NotPublishable(_) => "not_publishable",
            Self::IdempotencyConflict => "idempotency_conflict",
            Self::StaleRevision(_) => "stale_revision",
            Self::NotRunning => "not_running",
            Self::StartInProgress => "starting",
            Self::ProfileNodeUnavailable => "profile_elsewhere",
            Self::ProfileEraseFailed(_) => "profile_remains",
            Self::Store => "storage_failed",
            Self::Node(failure) => failure.error_code(),
        }
    }
}
