//! The HTTP status of each feature error.

use http::StatusCode;
use porthole_wire::JobError;

use crate::context::error::Error;

pub(crate) fn get_http_status(error: &Error) -> StatusCode {
    match error {
        Error::InvalidRequest(_) => StatusCode::BAD_REQUEST,
        Error::QuotaExceeded(_) => StatusCode::PAYMENT_REQUIRED,
        Error::OutOfScope(_) => StatusCode::FORBIDDEN,
        Error::NoSuchRuntime
        | Error::NoSuchRun
        | Error::NoSuchJob
        | Error::NoSuchScope
        | Error::NoSuchSite(_)
        | Error::NoSuchSiteTool(_) => StatusCode::NOT_FOUND,
        Error::NotRunning
        | Error::StartInProgress
        | Error::ProfileNodeUnavailable
        | Error::ScopeNameConflict(_)
        | Error::ToolNameConflict
        | Error::IdempotencyConflict
        | Error::StaleRevision(_) => StatusCode::CONFLICT,
        Error::InvalidInput(_) | Error::UnknownArgument(..) | Error::NotPublishable(_) => {
            StatusCode::UNPROCESSABLE_ENTITY
        }
        Error::LimitReached(_) => StatusCode::TOO_MANY_REQUESTS,
        Error::ProfileEraseFailed(_) => StatusCode::BAD_GATEWAY,
        Error::Store => StatusCode::SERVICE_UNAVAILABLE,
        Error::Node(failure) => get_job_error_status(failure),
    }
}

fn get_job_error_status(failure: &JobError) -> StatusCode {
    match failure {
        JobError::Refused { .. } | JobError::RefusedScheme | JobError::NotInScope => StatusCode::FORBIDDEN,
        JobError::NoSuchPage | JobError::NoSuchTool | JobError::NoSuchFile => StatusCode::NOT_FOUND,
        JobError::RunUnknown => StatusCode::GONE,
        JobError::RunEnded(_) | JobError::ProfileInUse | JobError::TooManyPages => StatusCode::CONFLICT,
        JobError::NoPageThere => StatusCode::UNPROCESSABLE_ENTITY,
        JobError::Busy
        | JobError::Overloaded(_)
        | JobError::RuntimesFull
        | JobError::Draining
        | JobError::NodeUnreachable => StatusCode::SERVICE_UNAVAILABLE,
        JobError::NoAnswer(_) | JobError::Deadline(_) => StatusCode::GATEWAY_TIMEOUT,
        _ => StatusCode::BAD_GATEWAY,
    }
}
