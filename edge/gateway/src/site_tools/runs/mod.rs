//! Durable runs of site tools and tasks. A run is a row in the store, and the request that holds its lease executes it.
//! It outlives that request and its gateway, because the next request that polls it resumes it.

mod browse;
mod executor;
#[cfg(test)]
mod format_tests;
mod learn;
mod lease;
mod poll;
mod record;
mod request;
mod requirements;
mod start;
mod state;

pub(crate) use self::{
    poll::poll_run,
    record::RUN_ID_PREFIX,
    request::SiteRunRequest,
    requirements::{ReplyAction, RequirementReply, cancel_run, submit_replies},
    start::{run_tool_call, start_run},
    state::{SiteRunEvent, SiteRunStatus, SiteRunView},
};
