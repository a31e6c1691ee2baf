//! Loads an account's runtimes and runs, and refreshes the stored state of a run from its node.

use std::time::Duration;

use futures::future::try_join_all;
use porthole_wire::{EndReason, Id, JobError, RunState, RunStep, limits};

use super::run_host::{RunHost, STEP_TIMEOUT_MS};
use crate::{
    context::{backends::Backends, call::ToolContext, caller::Caller, error::Error},
    store::{
        MINUTE_MS, StoreError,
        account::{
            node::FindAccountNode,
            runtimes::{BrowserRun, FindRuns, FindRuntimes, NodeLocation, Runtime, UpdateRun},
        },
    },
};

/// A run with no node after this time was abandoned by a gateway that crashed while starting it.
pub(super) const PLACEMENT_TIMEOUT_MS: i64 = 60_000;
const RETRY_DELAY: Duration = Duration::from_millis(500);
const MIN_RECORD_TTL_MS: i64 = 60 * MINUTE_MS;

pub(crate) struct RuntimeManager<'a> {
    pub(crate) caller: &'a Caller,
    pub(super) backends: Backends,
}

impl<'a> RuntimeManager<'a> {
    pub(crate) fn new(caller: &'a Caller, backends: Backends) -> Self {
        Self { caller, backends }
    }

    /// To start a run, use `new` with the `Backends` from `acquire_quota` instead.
    pub(crate) fn from_caller(caller: &'a Caller) -> Self {
        Self::new(caller, caller.build_backends())
    }

    pub(crate) fn from_context(context: &'a ToolContext) -> Self {
        Self::new(&context.caller, context.backends.clone())
    }

    pub(crate) fn get_max_run_seconds(&self) -> u32 {
        if self.caller.has_limits() {
            self.caller.state.settings.max_runtime_seconds
        } else {
            limits::MAX_RUN_SECONDS
        }
    }

    /// Loads the runtime and its last run without querying the node, so the run's state may be stale.
    pub(super) async fn load_runtime(&self, id: &Id) -> Result<(Runtime, Option<BrowserRun>), Error> {
        self.caller.run_command(FindRuntimes(Some(id.clone()))).await?.pop().ok_or(Error::NoSuchRuntime)
    }

    pub(crate) async fn find(&self, id: &Id) -> Result<(Runtime, Option<BrowserRun>), Error> {
        Ok(self.with_current_run(self.load_runtime(id).await?).await?)
    }

    pub(crate) async fn list(&self) -> Result<Vec<(Runtime, Option<BrowserRun>)>, StoreError> {
        try_join_all(
            self.caller
                .run_command(FindRuntimes(None))
                .await?
                .into_iter()
                .map(|entry| self.with_current_run(entry)),
        )
        .await
    }

    async fn with_current_run(
        &self,
        (runtime, run): (Runtime, Option<BrowserRun>),
    ) -> Result<(Runtime, Option<BrowserRun>), StoreError> {
        let Some(run) = run else { return Ok((runtime, None)) };
        Ok((runtime, Some(self.refresh_run(run, RunStep::Status).await?)))
    }

    pub(crate) async fn list_runs(&self, query: FindRuns) -> Result<Vec<BrowserRun>, StoreError> {
        try_join_all(
            self.caller
                .run_command(query)
                .await?
                .into_iter()
                .map(|run| self.refresh_run(run, RunStep::Status)),
        )
        .await
    }

    pub(crate) async fn resolve_host(
        &self,
        location: &NodeLocation,
    ) -> Result<Result<RunHost, JobError>, StoreError> {
        let registration = if matches!(location, NodeLocation::Account(_)) {
            self.caller.run_command(FindAccountNode {}).await?
        } else {
            None
        };
        Ok(RunHost::from_location(self.caller, &self.backends, location, registration))
    }

    /// Updates an active `run` by executing `step`, which is `RunStep::Status` or `RunStep::Stop`.
    pub(super) async fn refresh_run(&self, run: BrowserRun, step: RunStep) -> Result<BrowserRun, StoreError> {
        if run.get_end_reason().is_some() {
            return Ok(run);
        }
        let now = self.caller.state.now_ms();
        let build_ended_state = |reason| RunState { termination: Some((reason, now)), ..run.state.clone() };
        let state = match &run.node {
            None if step == RunStep::Stop => build_ended_state(EndReason::Stopped),
            None if now > run.started_at + PLACEMENT_TIMEOUT_MS => build_ended_state(EndReason::NodeLost),
            None => return Ok(run),
            Some(location) => {
                let host = self.resolve_host(location).await?;
                let send_step = async || {
                    host.as_ref()
                        .map_err(Clone::clone)?
                        .execute_step(&self.backends, &run.id, step.clone(), STEP_TIMEOUT_MS)
                        .await
                };
                let mut result = send_step().await;
                // Both steps are idempotent, and a single lost connection must not end a run.
                if !matches!(result, Ok(_) | Err(JobError::RunUnknown)) {
                    self.backends.clock.sleep(RETRY_DELAY).await;
                    result = send_step().await;
                }
                match result {
                    Ok(state) => state,
                    Err(JobError::Busy) => return Ok(run),
                    Err(JobError::RunUnknown) if now > run.started_at + MIN_RECORD_TTL_MS => {
                        build_ended_state(EndReason::Unknown)
                    }
                    Err(JobError::Draining) => build_ended_state(EndReason::NodeStopped),
                    Err(_) => build_ended_state(EndReason::NodeLost),
                }
            }
        };
        let run = BrowserRun { state, ..run };
        if run.get_end_reason().is_none() {
            return Ok(run);
        }
        let stored = self.caller.run_command(UpdateRun(run.clone())).await?;
        self.caller.state.route_cache.invalidate(|id, _| *id == run.id);
        Ok(stored.unwrap_or(run))
    }

    /// Loads the run without querying its node.
    pub(crate) async fn load_run(&self, id: &Id) -> Result<BrowserRun, Error> {
        self.caller.run_command(FindRuns::ByRunId(id.clone())).await?.pop().ok_or(Error::NoSuchRun)
    }

    /// Returns the node that stores the run's record.
    pub(crate) async fn find_record_host(&self, id: &Id) -> Result<RunHost, Error> {
        let run = self.load_run(id).await?;
        Ok(self.resolve_host(run.node.as_ref().ok_or(JobError::RunUnknown)?).await??)
    }
}
