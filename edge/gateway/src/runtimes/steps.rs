//! Executes a step on an active run.

use porthole_wire::{Id, JobError, RunStep};
use serde::de::DeserializeOwned;

use super::{manager::RuntimeManager, run_host::RunHost};
use crate::{context::error::Error, store::account::runtimes::BrowserRun};

impl RuntimeManager<'_> {
    /// Executes `step` on the runtime's active run.
    pub(crate) async fn execute_step<T: DeserializeOwned>(
        &self,
        id: &Id,
        step: RunStep,
        timeout_ms: u32,
    ) -> Result<T, Error> {
        let run = self.load_runtime(id).await?.1.ok_or(Error::NotRunning)?;
        if let Some(reason) = run.get_end_reason() {
            return Err(JobError::RunEnded(reason).into());
        }
        let host = self.resolve_host(run.node.as_ref().ok_or(Error::StartInProgress)?).await?;
        self.execute_step_on(run, &host, step, timeout_ms).await
    }

    /// If the error suggests that `run` has ended, refreshes and stores its state.
    pub(crate) async fn execute_step_on<T: DeserializeOwned>(
        &self,
        run: BrowserRun,
        host: &Result<RunHost, JobError>,
        step: RunStep,
        timeout_ms: u32,
    ) -> Result<T, Error> {
        use JobError::{Draining, NodeLost, NodeUnreachable, OwnNode, RunEnded, RunUnknown};
        match async {
            host.as_ref().map_err(Clone::clone)?.execute_step(&self.backends, &run.id, step, timeout_ms).await
        }
        .await
        {
            Err(
                failure @ (RunEnded(_) | RunUnknown | NodeLost | NodeUnreachable | Draining | OwnNode(_)),
            ) => Err(self
                .refresh_run(run, RunStep::Status)
                .await?
                .get_end_reason()
                .map_or(failure, RunEnded)
                .into()),
            result => Ok(result?),
        }
    }
}
