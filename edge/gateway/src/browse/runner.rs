//! Runs or resumes a browsing task within one call.

use porthole_wire::{Action, Id, WebUrl};
use serde_json::json;

use super::{
    AgentLoop, BrowseSession, BrowseTask, TaskReport, TaskStatus, error::BrowseError, run_in_slot,
    session::stop_run_on_drop,
};
use crate::{
    context::{call::ToolContext, caller::RollbackGuard},
    runtimes::{DEFAULT_IDLE_SECONDS, RunOwner, RuntimeManager},
    store::browsing::{PauseTask, TakePausedTask},
};

pub(crate) async fn run_task(
    call: &ToolContext,
    mut task: BrowseTask,
    start_url: Option<WebUrl>,
) -> Result<TaskReport, BrowseError> {
    let (timeout_seconds, bitwarden_item) = (task.budget.max_seconds, task.bitwarden_item.clone());
    let work = async {
        let started_at = call.caller.state.now_ms();
        let (session, rollback) = BrowseSession::start(
            RuntimeManager::from_context(call),
            start_url.as_ref(),
            bitwarden_item.as_deref(),
            call.max_timeout_ms,
            RunOwner::Caller,
        )
        .await?;
        task.elapsed_ms = call.caller.state.now_ms() - started_at;
        run_agent_loop(AgentLoop::new(call, session, task)?, start_url.map(Action::OpenStartUrl), rollback)
            .await
    };
    run_in_slot(call, timeout_seconds, Box::pin(work)).await?
}

/// Approves and resumes the paused task `id`. Its `budget` covers the whole task, excluding the time that it was
/// paused.
pub(crate) async fn resume_task(call: &ToolContext, id: &Id) -> Result<TaskReport, BrowseError> {
    let work = async {
        let document = call.caller.run_command(TakePausedTask { id: id.to_string() }).await?;
        let task: BrowseTask = document
            .map(|json| crate::store::parse_document("paused task", &json))
            .transpose()?
            .ok_or(BrowseError::NoPausedTask)?;
        let session = BrowseSession::find(
            RuntimeManager::from_context(call),
            id,
            task.bitwarden_item.as_deref(),
            call.max_timeout_ms,
        )
        .await?;
        let (rollback, approval) =
            (stop_run_on_drop(&call.caller, &session.run), task.build_approval_action());
        run_agent_loop(AgentLoop::new(call, session, task)?, Some(approval), rollback).await
    };
    run_in_slot(call, call.caller.state.gateway.browse.budget.max_seconds, Box::pin(work)).await?
}

async fn run_agent_loop(
    mut agent_loop: AgentLoop<'_>,
    mut first_action: Option<Action>,
    rollback: RollbackGuard,
) -> Result<TaskReport, BrowseError> {
    let report = loop {
        if let Err(report) = Box::pin(agent_loop.run_step(first_action.take())).await {
            break *report;
        }
    };
    let caller = agent_loop.session.caller;
    if report.status == TaskStatus::NeedsConfirmation && caller.state.gateway.browse.allows_authorize {
        let expires_at = caller.state.now_ms() + i64::from(DEFAULT_IDLE_SECONDS) * 1000;
        caller
            .run_command(PauseTask {
                id: report.run_id.clone(),
                document: json!(agent_loop.task).to_string(),
                expires_at,
            })
            .await?;
        rollback.disarm();
    } else if agent_loop.session.close(false).await.is_ok() {
        rollback.disarm();
    }
    Ok(report)
}
