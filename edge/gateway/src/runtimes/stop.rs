//! Stops runs, and deletes runtimes with their data on the nodes.

use futures::future::{join_all, try_join_all};
use porthole_wire::{EndReason, Id, JobError, RunStep};
use serde::de::IgnoredAny;

use super::{manager::RuntimeManager, run_host::STEP_TIMEOUT_MS};
use crate::{
    context::error::Error,
    store::{
        StoreError,
        account::runtimes::{BrowserRun, DeleteRuntime, FindRuns, FindRuntimes, NodeLocation, Runtime},
    },
};

impl RuntimeManager<'_> {
    /// The returned flag is `true` if this call stopped an active run.
    pub(crate) async fn stop(&self, id: &Id) -> Result<(Runtime, Option<BrowserRun>, bool), Error> {
        let (runtime, run) = self.load_runtime(id).await?;
        let Some(run) = run else { return Ok((runtime, None, false)) };
        let was_active = run.get_end_reason().is_none();
        let run = self.stop_run(run).await?;
        if run.get_end_reason().is_none() {
            return Err(JobError::Busy.into());
        }
        let has_stopped = was_active && run.get_end_reason() == Some(EndReason::Stopped);
        Ok((runtime, Some(run), has_stopped))
    }

    /// Resends `RunStep::Stop` after `EndReason::NodeLost`, because the node may only have been temporarily unreachable.
    pub(crate) async fn stop_run(&self, run: BrowserRun) -> Result<BrowserRun, StoreError> {
        let is_recent =
            self.caller.state.now_ms() < run.started_at + i64::from(self.get_max_run_seconds()) * 1000;
        if let Some(location) =
            run.node.as_ref().filter(|_| is_recent && run.get_end_reason() == Some(EndReason::NodeLost))
            && let Ok(host) = self.resolve_host(location).await?
        {
            host.execute_step::<IgnoredAny>(&self.backends, &run.id, RunStep::Stop, STEP_TIMEOUT_MS)
                .await
                .ok();
        }
        self.refresh_run(run, RunStep::Stop).await
    }

    pub(crate) async fn stop_all(&self) -> Result<(), StoreError> {
        try_join_all(self.caller.run_command(FindRuns::All).await?.into_iter().map(|run| self.stop_run(run)))
            .await
            .map(drop)
    }

    /// A profile contains sign-ins, so the runtime is kept until its node has erased the profile, unless `is_forced`.
    pub(crate) async fn delete(&self, id: &Id, is_forced: bool) -> Result<(), Error> {
        let (runtime, ..) = self.stop(id).await?;
        let runs = self.caller.run_command(FindRuns::ByRuntimeId(id.clone())).await?;
        let erase_result = self.erase_node_data(&runtime, &runs).await?;
        if !is_forced && let Err(failure) = erase_result {
            return Err(Error::ProfileEraseFailed(failure));
        }
        // The runtime may have been restarted concurrently.
        for run in self.caller.run_command(DeleteRuntime(id.clone())).await? {
            self.refresh_run(run, RunStep::Stop).await?;
        }
        Ok(())
    }

    /// The inner result is that of erasing the profile. Records that are not erased expire on the node.
    async fn erase_node_data(
        &self,
        runtime: &Runtime,
        runs: &[BrowserRun],
    ) -> Result<Result<(), JobError>, StoreError> {
        let erase = async |location: &NodeLocation, run: &Id, profile| {
            let host = self.resolve_host(location).await?;
            Ok::<_, StoreError>(
                async {
                    host?
                        .execute_step::<()>(&self.backends, run, RunStep::Delete { profile }, STEP_TIMEOUT_MS)
                        .await
                }
                .await,
            )
        };
        let recent_erasures =
            runs.iter().take(100).filter_map(|run| Some(erase(run.node.as_ref()?, &run.id, None)));
        join_all(recent_erasures).await;
        match &runtime.profile_node {
            Some(host) => erase(host, &runtime.id, Some(runtime.id.clone())).await,
            None => Ok(Ok(())),
        }
    }

    /// Erases the node data of an account that is being deleted. Node failures are logged and do not block the
    /// deletion.
    pub(crate) async fn erase_all(&self) -> Result<(), StoreError> {
        for (runtime, _) in self.caller.run_command(FindRuntimes(None)).await? {
            let runs = self.caller.run_command(FindRuns::ByRuntimeId(runtime.id.clone())).await?;
            if self.erase_node_data(&runtime, &runs).await?.is_err() {
                tracing::warn!(
                    profile = runtime.id.as_str(),
                    "a deleted account's profile is left on its node"
                );
            }
        }
        Ok(())
    }
}
