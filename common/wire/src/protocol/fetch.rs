//! A single HTTP request that a node sends without a browser.

use serde::{Deserialize, Serialize};

use crate::{Authority, BlockReason, JobError, WebUrl};

/// The node endpoint that accepts a `FetchRequest` as JSON in a POST. The response is one line of JSON with a
/// `Result<FetchHead, JobError>`, followed by the site's response body.
pub const FETCH_PATH: &str = "/fetch";
/// Maximum size of the JSON line that starts a response from `FETCH_PATH`.
pub const MAX_FETCH_HEAD_BYTES: usize = 256 << 10;

/// An HTTP request. Redirects are not followed.
#[derive(Serialize, Deserialize)]
pub struct FetchRequest {
    pub url: WebUrl,
    pub headers: Vec<(String, String)>,
    /// The method is POST if `body` is set, and GET otherwise.
    pub body: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct FetchHead {
    pub status: u16,
    pub headers: Vec<(String, String)>,
}

/// The reason why a request got no response, or an incomplete body. The host logs the details; callers never see them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum HttpError {
    #[error("the host has no public address")]
    NotPublic,
    #[error("the host name was not found")]
    HostNotFound,
    #[error("the certificate is not trusted")]
    Certificate,
    /// Any other error, including those that the host cannot distinguish.
    #[error("the connection failed")]
    ConnectionFailed,
}

impl HttpError {
    pub fn into_job_error(self, target: Authority) -> JobError {
        match self {
            Self::NotPublic => JobError::Refused { target, reason: BlockReason::NotPublic },
            Self::HostNotFound => JobError::HostNotFound(target),
            Self::Certificate => JobError::Certificate("it could not be verified".to_owned()),
            Self::ConnectionFailed => JobError::Unreachable(target),
        }
    }
}
