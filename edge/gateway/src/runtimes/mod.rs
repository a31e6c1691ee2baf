//! Creates, starts, stops and finds an account's runtimes, for both REST and the tools.
//!
//! Nodes do not report that a run has ended, so the store is updated when the run is next queried.

mod manager;
mod run_host;
mod start;
mod steps;
mod stop;
pub(crate) mod urls;
pub(crate) mod webmcp;

pub(crate) use self::{
    manager::RuntimeManager,
    run_host::{PAGE_CALL_TIMEOUT_MS, RunHost, STEP_TIMEOUT_MS},
    start::{DEFAULT_IDLE_SECONDS, RunOwner, RuntimeOptions, generate_prefixed_id},
};
