//! The context and the limits of one tool call.

use std::sync::{Arc, OnceLock};

use futures::channel::mpsc;
use serde_json::Value;

use super::{
    arguments::ArgumentError,
    backends::{Backends, ProgressSender},
    caller::Caller,
    reply::ReplyImage,
    settings::TaskBudget,
};

/// The context passed to a running tool.
pub(crate) struct ToolContext {
    pub(crate) backends: Backends,
    /// The maximum duration that the caller's account allows.
    pub(crate) max_timeout_ms: u32,
    /// See `CallAllowance`.
    pub(crate) call_limit: Option<(u32, String)>,
    pub(crate) concurrency: u32,
    /// The number of calls to count if the tool succeeds, if the tool sets one. The default is 1.
    pub(crate) counted_call_count: Arc<OnceLock<u32>>,
    pub(crate) caller: Caller,
    pub(crate) progress: ProgressSender,
    /// The reply's `structuredContent`, if the tool sets one.
    pub(crate) structured_content: Arc<OnceLock<Value>>,
    /// The image that follows the reply's text, if the tool sets one.
    pub(crate) image: Arc<OnceLock<ReplyImage>>,
}

impl ToolContext {
    /// Creates a context that discards progress events.
    pub(crate) fn without_progress(caller: Caller, backends: Backends, max_timeout_ms: u32) -> Self {
        Self {
            backends,
            max_timeout_ms,
            call_limit: None,
            concurrency: 1,
            counted_call_count: Arc::default(),
            caller,
            progress: ProgressSender(mpsc::channel(0).0.into()),
            structured_content: Arc::default(),
            image: Arc::default(),
        }
    }

    /// Returns `requested_ms`, or, if that is `None` or 0, `default_ms` capped at `max_timeout_ms`.
    pub(crate) fn resolve_timeout_ms(
        &self,
        requested_ms: Option<u32>,
        default_ms: u32,
    ) -> Result<u32, ArgumentError> {
        let requested_ms = requested_ms.filter(|duration_ms| *duration_ms > 0);
        self.check_duration("timeout", requested_ms.unwrap_or(0))?;
        Ok(requested_ms.unwrap_or(default_ms.min(self.max_timeout_ms)))
    }

    pub(crate) fn check_duration(&self, argument: &str, duration_ms: u32) -> Result<(), ArgumentError> {
        let max_ms = self.max_timeout_ms;
        let build_error = || {
            ArgumentError::new(format!(
                "This account's limit on a run is {max_ms} ms, and {argument} exceeds it. The limit applies to every call: pass a smaller value."
            ))
        };
        (duration_ms <= max_ms).ok_or_else(build_error)
    }

    /// Returns the minimum of the server's budget, the account's limit, and the requested `steps`, `seconds` and
    /// `dollars`.
    pub(crate) fn resolve_budget(
        &self,
        steps: Option<u32>,
        seconds: Option<u32>,
        dollars: Option<f64>,
    ) -> TaskBudget {
        let (server_budget, account_max_seconds) = (
            self.caller.state.gateway.browse.budget,
            self.caller.has_limits().then_some(self.max_timeout_ms / 1000),
        );
        TaskBudget {
            max_steps: steps.into_iter().fold(server_budget.max_steps, u32::min),
            max_seconds: seconds
                .into_iter()
                .chain(account_max_seconds)
                .fold(server_budget.max_seconds, u32::min),
            max_dollars: dollars.into_iter().chain(server_budget.max_dollars).reduce(f64::min),
        }
    }
}
