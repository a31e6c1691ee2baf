//! Errors of site tool calls and of learning. No message contains text from a site.

use porthole_wire::JobError;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
pub enum RecipeError {
    #[error("The input cannot be escaped for this site. Use only letters, digits, spaces and - _ . in it.")]
    #[serde(rename = "input_not_plain")]
    UnsafeInputCharacters,
    #[error("The input would change the path of the request. Remove /, \\ and any . or .. segment.")]
    InputChangesPath,
    #[error("An input is empty, or contains only whitespace and control characters.")]
    InputEmpty,
    #[error("That is not a page of this site. Pass a path, such as /about.")]
    #[serde(rename = "input_leaves_site")]
    InputOffSite,
    #[error("The site requires a sign-in.")]
    #[serde(rename = "sign_in")]
    SignInRequired,
    #[error("The site rejected the saved sign-in session.")]
    #[serde(rename = "sign_in_refused")]
    SessionRejected,
    #[error("The site returned a bot challenge, which Porthole does not solve.")]
    Challenge,
    #[error("The site returned HTTP {0}.")]
    Status(u16),
    #[error("The site's response reports an error.")]
    SiteError,
    #[error("The site ignored the input.")]
    IgnoredInput,
    #[error("The site's response no longer matches the learned schema.")]
    #[serde(rename = "changed_shape")]
    SchemaChanged,
    #[error("The site redirected the request to another site.")]
    #[serde(rename = "left_site")]
    OffSiteRedirect,
    #[error("The response is too large or too deeply nested to parse.")]
    TooLarge,
    #[error("The page no longer has the control that the tool was learned with.")]
    #[serde(rename = "control_gone")]
    ControlNotFound,
    #[error(
        "The gate blocked a request that may write. If it only reads, the operator can add it to PORTHOLE_ALLOW_REQUESTS."
    )]
    #[serde(rename = "would_write")]
    WriteBlocked,
    #[error("Too few of the trial inputs produced a result list in the browser.")]
    NoResults,
    #[error("Only the first page of these results is available now.")]
    NoPaging,
    #[error("Learning timed out.")]
    #[serde(rename = "out_of_time")]
    LearningTimeout,
    #[error("The operation failed: {0}")]
    #[serde(rename = "failed")]
    JobFailed(#[from] JobError),
}

impl RecipeError {
    pub fn get_code(&self) -> &'static str {
        match self {
            Self::UnsafeInputCharacters | Self::InputChangesPath | Self::InputEmpty | Self::InputOffSite => {
                "invalid_input"
            }
            Self::SignInRequired
            | Self::SessionRejected
            | Self::Status(401)
            | Self::JobFailed(JobError::SignIn(_)) => "session_or_permission",
            Self::Challenge | Self::JobFailed(JobError::Challenge(_)) => "challenge",
            Self::Status(429) => "rate_limited",
            Self::Status(_) | Self::SiteError => "site_error",
            Self::IgnoredInput => "input_ignored",
            Self::SchemaChanged | Self::ControlNotFound | Self::NoResults | Self::NoPaging => {
                "schema_or_auth_drift"
            }
            Self::OffSiteRedirect => "left_site",
            Self::TooLarge => "too_large",
            Self::WriteBlocked => "would_write",
            Self::LearningTimeout => "timed_out",
            Self::JobFailed(failure) => failure.error_code(),
        }
    }

    pub fn needs_sign_in(&self) -> bool {
        self.get_code() == "session_or_permission"
    }

    /// Whether a site may return this error for a request with an expired or missing session.
    pub fn rejects_session(&self) -> bool {
        self.needs_sign_in() || matches!(self, Self::Status(403 | 419 | 440))
    }

    /// Whether it is a 5xx status, a rate limit or a timeout, none of which shows that a site has changed.
    pub(crate) fn is_transient(&self) -> bool {
        matches!(
            self,
            Self::Status(408 | 429 | 500..)
                | Self::LearningTimeout
                | Self::JobFailed(JobError::NoAnswer(_) | JobError::Deadline(_))
        )
    }

    /// Whether a fallback, such as the browser, would fail with the same error.
    pub fn is_final(&self) -> bool {
        matches!(
            self,
            Self::UnsafeInputCharacters | Self::InputChangesPath | Self::Status(429) | Self::LearningTimeout
        ) || matches!(self, Self::JobFailed(failure) if *failure != JobError::RedirectLoop)
    }
}
