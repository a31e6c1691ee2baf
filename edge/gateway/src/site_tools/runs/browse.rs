//! Runs a task that no tool matches: the model browses, and each step is stored.

use porthole_wire::{Action, WebUrl, WriteOutcome};
use serde_json::json;

use super::{
    SiteRunStatus,
    lease::{LeasedRun, RunInterrupt},
    record::{RunStage, WriteState},
    state::{EffectState, Requirement, RequirementKind, RunPhase, SideEffect},
};
use crate::{
    browse,
    browse::{AgentLoop, BrowseError, BrowseSession, BrowseTask, TaskReport, run_in_slot},
    context::{call::ToolContext, secrets::SecretStore},
    runtimes::{DEFAULT_IDLE_SECONDS, RunOwner, RuntimeManager},
    site_tools::outcome::{ExecutionMode, RunError},
};

/// How long a requirement stays open: slightly less than the browser's idle timeout.
const BROWSER_INPUT_TIMEOUT_MS: i64 = DEFAULT_IDLE_SECONDS as i64 * 1000 - 10_000;
pub(super) const DETAILS_KEY: &str = "details";

impl From<BrowseError> for RunError {
    fn from(error: BrowseError) -> Self {
        Self::new("browser_failed", error.to_string())
    }
}

impl LeasedRun {
    pub(super) async fn browse(&mut self, call: &ToolContext) -> Result<(), RunInterrupt> {
        let seconds = call.caller.state.gateway.browse.budget.max_seconds;
        run_in_slot(call, seconds, Box::pin(self.browse_in_slot(call))).await?
    }

    async fn browse_in_slot(&mut self, call: &ToolContext) -> Result<(), RunInterrupt> {
        let start_url =
            self.run.request.parse_target_url()?.and_then(|url| url.as_str().parse::<WebUrl>().ok());
        let (mut agent_loop, write_state) = self.create_agent_loop(call, start_url.as_ref()).await?;
        let mut first_action = if agent_loop.task.step_count == 0 {
            start_url.map(Action::OpenStartUrl)
        } else {
            Some(Action::Snapshot)
        };
        if write_state.is_some() {
            first_action = None;
            if !self.send_approved_write(&mut agent_loop).await? {
                return Ok(());
            }
        }
        let report = loop {
            let started_at = call.caller.state.now_ms();
            let step = agent_loop.run_step(first_action.take()).await;
            self.run.view.cost.browser_ms += call.caller.state.now_ms() - started_at;
            self.record_progress(&agent_loop, None, RunPhase::Browsing);
            if let Err(report) = step {
                break *report;
            } else if let Some(origin) = agent_loop.find_origin_without_secret() {
                let sign_in = Some(SecretStore::new(&call.caller).request_sign_in(&origin).await?.into());
                return Err(
                    RunError { sign_in, ..porthole_recipe::RecipeError::SignInRequired.into() }.into()
                );
            } else if self.yield_at_ms.is_some_and(|yield_at_ms| call.caller.state.now_ms() > yield_at_ms)
                && agent_loop.can_yield()
            {
                self.enter_phase(RunPhase::Queued);
                return Ok(());
            }
            self.save().await?;
        };
        self.apply_report(call, &agent_loop, report).await
    }

    async fn create_agent_loop<'a>(
        &mut self,
        call: &'a ToolContext,
        start_url: Option<&WebUrl>,
    ) -> Result<(AgentLoop<'a>, Option<WriteState>), RunInterrupt> {
        if let RunStage::Browsing { session, task, write: write_state } = self.run.stage.clone() {
            let session =
                BrowseSession::find(RuntimeManager::from_context(call), &session, None, call.max_timeout_ms)
                    .await?;
            return Ok((AgentLoop::new(call, session, *task)?, write_state));
        }
        let (request, (session, rollback)) = (
            &self.run.request,
            BrowseSession::start(
                RuntimeManager::from_context(call),
                start_url,
                None,
                call.max_timeout_ms,
                RunOwner::Internal,
            )
            .await?,
        );
        let input = request.input.iter().map(|input| format!(" Use these values: {}", json!(input)));
        let task_budget =
            call.resolve_budget(request.budget.as_ref().and_then(|budget| budget.max_operations), None, None);
        let task = BrowseTask::new(
            request.task.iter().cloned().chain(input).collect(),
            Vec::new(),
            task_budget,
            false,
            None,
        );
        let agent_loop = AgentLoop::new(call, session, task)?;
        self.run.view.evidence_refs.push(agent_loop.session.id().clone());
        self.record_progress(&agent_loop, None, RunPhase::Browsing);
        self.save().await?;
        rollback.disarm();
        Ok((agent_loop, None))
    }

    fn record_progress(
        &mut self,
        agent_loop: &AgentLoop<'_>,
        write_state: Option<WriteState>,
        phase: RunPhase,
    ) {
        self.run.stage = RunStage::Browsing {
            session: agent_loop.session.id().clone(),
            task: agent_loop.task.clone().into(),
            write: write_state,
        };
        (self.run.view.cost.inference, self.run.recovery_count) = (agent_loop.task.step_count, 0);
        self.enter_phase(phase);
    }

    /// Sends the approved write. Returns whether the task continues.
    async fn send_approved_write(&mut self, agent_loop: &mut AgentLoop<'_>) -> Result<bool, RunInterrupt> {
        // If the browser run has already ended, nothing was sent, so fail before the state becomes `Sending`.
        agent_loop.session.require_running().await?;
        self.record_progress(agent_loop, Some(WriteState::Sending), RunPhase::Writing);
        self.set_effect_state(EffectState::Dispatched);
        self.save().await?;
        let step_result = agent_loop.run_step(Some(agent_loop.task.build_approval_action())).await;
        let state = match step_result.ok().map(|()| agent_loop.get_write_outcome()) {
            Some(None) if agent_loop.has_action_error() => EffectState::Unstarted,
            Some(None | Some(WriteOutcome::Sent)) => EffectState::Dispatched,
            // A site whose session has expired responds to a write with its sign-in page.
            Some(Some(WriteOutcome::Responded(..400))) if !agent_loop.is_on_sign_in_page() => {
                EffectState::Confirmed
            }
            Some(Some(WriteOutcome::Responded(400..500))) => EffectState::Rejected,
            _ => {
                self.end(SiteRunStatus::OutcomeUnknown, None);
                return Ok(false);
            }
        };
        self.set_effect_state(state);
        self.record_progress(agent_loop, None, RunPhase::Browsing);
        self.save().await.map(|()| true)
    }

    async fn apply_report(
        &mut self,
        call: &ToolContext,
        agent_loop: &AgentLoop<'_>,
        report: TaskReport,
    ) -> Result<(), RunInterrupt> {
        self.run.view.via = Some(ExecutionMode::Rendered);
        match report.status {
            browse::TaskStatus::Complete => {
                self.run.view.result = Some(report.to_run_result());
                self.begin_learning(call, &agent_loop.session).await
            }
            browse::TaskStatus::NeedsConfirmation if call.caller.state.gateway.browse.allows_authorize => {
                let view = &mut self.run.view;
                // Each approval has its own key, so that a repeated response cannot approve the next write.
                let key = if view.known_effects.is_empty() {
                    "approve".to_owned()
                } else {
                    format!("approve_{}", view.known_effects.len() + 1)
                };
                let intent_id = format!("req_{}", view.requirements.len() + 1);
                view.known_effects.push(SideEffect {
                    operation: report.held_requests.join("; "),
                    intent_id,
                    state: EffectState::Unstarted,
                });
                let reason = "What is held would buy, send, delete or otherwise write. Show it to the user, and approve only if they agree.";
                self.request_input(
                    vec![Requirement {
                        held: report.held_requests,
                        ..Requirement::new(RequirementKind::Approval, &key, reason)
                    }],
                    BROWSER_INPUT_TIMEOUT_MS,
                )
            }
            browse::TaskStatus::NeedsInput => {
                self.run.view.result = Some(report.to_run_result());
                let reason = "The site needs something that the task does not say. The result has the page, and quotes what it asks for. Never give a password here.";
                self.request_input(
                    vec![Requirement::new(RequirementKind::Data, DETAILS_KEY, reason)],
                    BROWSER_INPUT_TIMEOUT_MS,
                )
            }
            status => {
                let has_findings =
                    matches!(status, browse::TaskStatus::Unverified | browse::TaskStatus::BudgetExceeded);
                self.run.view.result =
                    (has_findings || report.has_requests()).then(|| report.to_run_result());
                Err(convert_report_to_error(report).into())
            }
        }
    }
}

fn convert_report_to_error(report: TaskReport) -> RunError {
    let message = report.next_step.unwrap_or_default();
    match report.status {
        browse::TaskStatus::Error if report.is_out_of_scope => RunError::new("not_in_scope", message),
        browse::TaskStatus::Error => RunError::new("browser_failed", message),
        browse::TaskStatus::NeedsConfirmation => RunError::new(
            "approval_unavailable",
            format!("{message} The operator can allow approvals with --allow-authorize."),
        ),
        browse::TaskStatus::NeedsLogin => RunError {
            sign_in: report.sign_in.map(Box::new),
            ..porthole_recipe::RecipeError::SignInRequired.into()
        },
        browse::TaskStatus::Blocked => RunError::new("challenge", message),
        browse::TaskStatus::Unavailable => RunError::new("model_unavailable", message),
        status => RunError::new(json!(status).as_str().unwrap_or_default(), message),
    }
}
