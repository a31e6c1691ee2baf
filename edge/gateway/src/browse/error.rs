//! The error of a browsing step or task.

use crate::{
    context::{arguments::ArgumentError, error::Error},
    store::StoreError,
};

#[derive(Debug, thiserror::Error)]
pub(crate) enum BrowseError {
    #[error(transparent)]
    Argument(#[from] ArgumentError),
    #[error(transparent)]
    Context(#[from] Error),
    #[error("{0}")]
    NoModel(&'static str),
    #[error("No task waits under that runId. It has been resumed, or has expired.")]
    NoPausedTask,
    /// Has the message of the node's error, with secrets redacted.
    #[error("{0}")]
    StepFailed(String),
}

impl From<StoreError> for BrowseError {
    fn from(error: StoreError) -> Self {
        Self::Context(error.into())
    }
}
