//! Polls a site run, which resumes it if no request holds its lease.

use std::time::Duration;

use futures::{FutureExt, channel::oneshot};
use porthole_wire::Id;

use super::{
    lease::LeasedRun,
    record::{RunStage, SiteRun},
    state::{SiteRunStatus, SiteRunView},
};
use crate::{
    context::{caller::Caller, error::Error},
    platform::time::format_timestamp,
    runtimes::RuntimeManager,
    site_tools::outcome::RunError,
    store::account::runtimes::FindRuns,
};

const POLL_INTERVAL: Duration = Duration::from_millis(250);

/// Returns the run `id` when it ends or needs input, or after `wait_seconds`. Resumes it if no request holds its lease.
pub(crate) async fn poll_run(caller: &Caller, id: &Id, wait_seconds: u32) -> Result<SiteRunView, Error> {
    let (deadline, clock) =
        (caller.state.now_ms() + i64::from(wait_seconds) * 1000, caller.state.gateway.get_clock());
    loop {
        let (run, remaining) = (
            SiteRun::find(caller, id).await?,
            Duration::from_millis((deadline - caller.state.now_ms()).try_into().unwrap_or(0)),
        );
        if run.view.status.has_ended() {
            return Ok(run.view);
        } else if run.view.status == SiteRunStatus::InputRequired {
            return end_if_expired(caller, run).await;
        }
        let (done_sender, done_receiver) = oneshot::channel::<()>();
        match LeasedRun::claim(caller, id, false).await? {
            Some(mut leased_run) => {
                leased_run.yield_at_ms =
                    caller.state.settings.background_timeout_ms.map(|grace_ms| deadline + grace_ms / 3);
                (caller.spawner.0)(
                    async move { drop((Box::pin(leased_run.execute()).await, done_sender)) }.boxed(),
                );
            }
            None if remaining.is_zero() => return Ok(run.view),
            None => {
                clock.sleep(remaining.min(POLL_INTERVAL)).await;
                continue;
            }
        }
        if clock.timeout(remaining, done_receiver).await.is_none() {
            return Ok(SiteRun::find(caller, id).await?.view);
        }
    }
}

/// Ends `run` if an open requirement has expired or its browser run has ended. Returns its current view.
async fn end_if_expired(caller: &Caller, run: SiteRun) -> Result<SiteRunView, Error> {
    let now = format_timestamp(caller.state.now_ms());
    let browser_run = match &run.stage {
        RunStage::Browsing { session, .. } => Some(
            RuntimeManager::from_caller(caller).list_runs(FindRuns::ByRunId(session.clone())).await?.pop(),
        ),
        _ => None,
    };
    let (status, error) = if run
        .view
        .requirements
        .iter()
        .any(|requirement| requirement.is_open() && requirement.expiration <= now)
    {
        (
            SiteRunStatus::Expired,
            RunError::new("expired", "A requirement expired without a reply. No pending write was sent."),
        )
    } else if browser_run.is_some_and(|browser_run| {
        browser_run.is_none_or(|browser_run| browser_run.get_end_reason().is_some())
    }) {
        (
            SiteRunStatus::Failed,
            RunError::new("browser_failed", "The run's browser has stopped. No pending write was sent."),
        )
    } else {
        return Ok(run.view);
    };
    let Some(mut leased_run) = LeasedRun::claim(caller, &run.view.run_id, false).await? else {
        return Ok(SiteRun::find(caller, &run.view.run_id).await?.view);
    };
    if leased_run.run.view.state_revision == run.view.state_revision {
        leased_run.end(status, Some(error));
    }
    leased_run.release().await?;
    Ok(leased_run.run.view)
}
