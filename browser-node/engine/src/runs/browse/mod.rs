//! Browsing a gated run step by step: act, let the page settle, and take its snapshot.

mod action_log;
mod actions;
mod procedure_runner;
mod snapshot;

use std::{sync::Arc, time::Duration};

use futures::FutureExt;
use porthole_recipe::{InputValues, Procedure};
use porthole_wire::{
    Action, ActionError, BrowseStep, CallOutcome, JobError, SplitMode, StepResult, TextChunk, TextRange,
    ToolResult, UntrustedText, limits,
};
use serde_json::{Value, json};
use tokio::time::{Instant, timeout_at};
use tokio_util::task::AbortOnDropHandle;

pub(super) use self::procedure_runner::ProcedureRunner;
use self::{
    action_log::ActionLog,
    actions::{ActionExecutor, StepError},
    snapshot::ControlRegistry,
};
use super::{
    approval::{ApprovalGate, GATE_API_EXPRESSION, ToolCall},
    pages::{PageManager, PagesState, page::PageState, webmcp::build_tool_result},
};
use crate::{cdp::commands::runtime, job::Deadline};

const SETTLE_TIMEOUT: Duration = Duration::from_secs(10);
/// Maximum time to wait for the DOM to stop changing, for pages that change continuously.
const DOM_QUIET_TIMEOUT_MS: u32 = 1_500;
/// A snapshot fails if the page navigates while it is captured.
const MAX_SNAPSHOT_ATTEMPTS: usize = 3;

pub(super) struct BrowseExecutor {
    pages: Arc<PageManager>,
    controls: ControlRegistry,
    shows_cursor: bool,
    action_log: ActionLog,
    /// The page tool call in progress. It outlives its step if the gate holds one of its requests.
    pending_tool_call: Option<AbortOnDropHandle<Result<ToolResult, JobError>>>,
}

/// Ends the step's action and its approval, also when the step is cancelled.
struct StepGuard(Arc<PageManager>);

impl Drop for StepGuard {
    fn drop(&mut self) {
        self.0.with_gate(ApprovalGate::end_step);
    }
}

/// Returns whether an open dialog or a held request blocks the page from responding.
fn is_interrupted(state: &PagesState) -> bool {
    state.dialog.is_some() || state.gate.is_page_blocked()
}

impl BrowseExecutor {
    pub(super) fn new(pages: Arc<PageManager>, shows_cursor: bool) -> Self {
        Self {
            pages,
            controls: ControlRegistry::default(),
            shows_cursor,
            action_log: ActionLog::default(),
            pending_tool_call: None,
        }
    }

    /// Returns a serialized `StepResult` with all secrets redacted.
    pub(super) async fn execute_step(
        &mut self,
        step: BrowseStep,
        deadline: Deadline,
    ) -> Result<Value, JobError> {
        let (pages, mut step_result) = (Arc::clone(&self.pages), StepResult::default());
        let _step_guard = StepGuard(Arc::clone(&pages));
        let mut changes = pages.state.subscribe();
        let action = step.action;
        let action_result = if let Err(error) = self.prepare_action(&action, step.is_authorized) {
            Err(StepError::Rejected(error))
        } else {
            // `HandleDialog` is the only action that starts while the page is interrupted.
            let is_dialog_action = matches!(action, Action::HandleDialog(_));
            tokio::select! {
                biased;
                action_result = self.execute_and_record(&action, deadline) => action_result,
                () = changes.wait_for(is_interrupted).map(drop), if !is_dialog_action => Ok(()),
            }
        };
        match action_result {
            Err(StepError::Failed(error)) => return Err(error),
            Err(StepError::Rejected(error)) => step_result.action_error = Some(error),
            Ok(()) => {}
        }
        let range = TextRange { offset: step.offset, max_chars: step.max_chars };
        tokio::select! {
            biased;
            () = changes.wait_for(is_interrupted).map(drop) => {}
            observe_result = self.observe_page(&mut step_result, range, deadline) => observe_result?,
        }
        if pages.state.borrow().dialog.is_none() {
            pages.wait_until(deadline.get_wait_deadline(), |state| !state.gate.is_awaiting_response()).await;
        }
        step_result.page = pages.list_pages().await?.into_iter().find(|page| page.active);
        pages.with_gate(|gate| gate.write_step_result(&mut step_result));
        pages.state.send_modify(|state| {
            step_result.dialog_message =
                state.dialog.as_ref().map(|dialog| UntrustedText::from_truncated(&dialog.message, 1_000));
            step_result.alerts = std::mem::take(&mut state.alerts);
            step_result.tools = state.get_active_tools();
        });
        let mut step_result = json!(step_result);
        // The excluded keys are already redacted, or have fixed values that a secret could match by chance.
        pages
            .journal
            .redactor()
            .redact_json_except(&mut step_result, &["id", "outcome", "refusal", "delivery", "snapshot"]);
        Ok(step_result)
    }

    /// Approves or drops what the gate holds, and checks that `action` can be taken.
    fn prepare_action(&mut self, action: &Action, is_authorized: bool) -> Result<(), ActionError> {
        let has_dialog = self.pages.state.borrow().dialog.is_some();
        match action {
            Action::Snapshot => {}
            Action::Approve(hold_number) => {
                if let Some(call) = self.pages.with_gate(|gate| gate.approve(*hold_number))? {
                    self.start_tool_call(call);
                }
            }
            _ if has_dialog && !matches!(action, Action::HandleDialog(_)) => {
                return Err(ActionError::DialogOpen);
            }
            _ => {
                self.pages.with_gate(|gate| gate.begin_step(is_authorized))?;
                self.pages
                    .state
                    .send_modify(|state| state.pages.iter_mut().for_each(PageState::clear_pending_requests));
                self.pending_tool_call = self.pending_tool_call.take().filter(|_| has_dialog);
            }
        }
        Ok(())
    }

    fn create_action_executor(&self) -> ActionExecutor<'_> {
        ActionExecutor { pages: &self.pages, controls: &self.controls, shows_cursor: self.shows_cursor }
    }

    async fn execute_action(&mut self, action: &Action, deadline: Deadline) -> Result<(), StepError> {
        if let Some(call) = self.create_action_executor().execute_action(action, deadline).await? {
            self.start_tool_call(call);
        }
        Ok(())
    }

    async fn execute_and_record(&mut self, action: &Action, deadline: Deadline) -> Result<(), StepError> {
        let recorded_action = self.create_action_executor().build_recorded_action(action).await;
        self.execute_action(action, deadline).await?;
        if let Some(recorded_action) = recorded_action {
            self.action_log.push(recorded_action);
        }
        Ok(())
    }

    pub(super) async fn build_procedure(&self) -> Result<Option<(Procedure, InputValues)>, JobError> {
        self.action_log.build_procedure(&self.pages).await
    }

    fn start_tool_call(&mut self, ToolCall { name, arguments }: ToolCall) {
        let (pages, deadline) = (Arc::clone(&self.pages), Deadline::from_timeout_ms(limits::MAX_TIMEOUT_MS));
        self.pending_tool_call = Some(AbortOnDropHandle::new(tokio::spawn(async move {
            pages.call_tool(&name, arguments, deadline).await
        })));
    }

    async fn observe_page(
        &mut self,
        step_result: &mut StepResult,
        range: TextRange,
        deadline: Deadline,
    ) -> Result<(), JobError> {
        // A wait that depends on a held request would never finish, so `wait_for_hold` ends it.
        let pages = Arc::clone(&self.pages);
        let wait_for_hold = async || loop {
            drop(pages.state.subscribe().wait_for(|state| state.gate.is_holding()).await);
            let delay = pages.state.borrow().gate.get_hold_delay();
            tokio::time::sleep(delay).await;
            if pages.state.borrow().gate.is_holding() {
                break;
            }
        };
        let call_result = match &mut self.pending_tool_call {
            Some(call) => {
                tokio::select! { biased; call_result = timeout_at(deadline.get_wait_deadline(), call) => Some(call_result), () = wait_for_hold() => None }
            }
            None => None,
        };
        if let Some(call_result) = call_result {
            match call_result {
                Ok(Ok(Ok(result))) => step_result.tool_result = Some(result),
                Ok(Ok(Err(JobError::NoSuchTool))) => step_result.action_error = Some(ActionError::NoSuchTool),
                Ok(Ok(Err(error))) => {
                    step_result.tool_result =
                        Some(build_tool_result(CallOutcome::Failed, &error.to_string()));
                }
                Ok(Err(_)) => step_result.tool_result = Some(build_tool_result(CallOutcome::Cancelled, "")),
                Err(_) => step_result.tool_result = Some(build_tool_result(CallOutcome::TimedOut, "")),
            }
            self.pending_tool_call = None;
        }
        let compute_settle_deadline = || deadline.get_wait_deadline().min(Instant::now() + SETTLE_TIMEOUT);
        let mut settle_deadline = compute_settle_deadline();
        for _ in 0..MAX_SNAPSHOT_ATTEMPTS {
            step_result.is_unsettled = tokio::select! { settled = timeout_at(settle_deadline, self.wait_until_settled()) => settled != Ok(true), () = wait_for_hold() => false };
            // Waits for a write until the job's deadline, because its outcome is unknown without the response.
            if pages.state.borrow().gate.is_awaiting_response() {
                if !pages
                    .wait_until(deadline.get_wait_deadline(), |state| !state.gate.is_awaiting_response())
                    .await
                {
                    return Ok(());
                }
                settle_deadline = compute_settle_deadline();
                step_result.is_unsettled =
                    timeout_at(settle_deadline, self.wait_until_settled()).await != Ok(true);
            }
            let Some((session, target)) = self.pages.get_active_page() else { return Ok(()) };
            if let Ok(snapshot) = self.controls.capture_snapshot(&self.pages, session, target).await {
                // Redacts before truncating, because a partial secret would not be matched.
                let lines = snapshot.text.lines().map(str::trim_end).filter(|line| !line.is_empty());
                let full_text = self.pages.journal.redactor().redact(&lines.collect::<Vec<_>>().join("\n"));
                let chunk = TextChunk::from_text(&full_text, range, SplitMode::AfterLine);
                (step_result.next_offset, step_result.unread_frame_count) =
                    ((chunk.end < chunk.total_chars).then_some(chunk.end), snapshot.unread_frame_count);
                step_result.snapshot = chunk.text;
                return Ok(());
            }
        }
        Err(JobError::Unresponsive)
    }

    /// Waits until the page has no pending request and its DOM has stopped changing. Returns `false` if the DOM kept
    /// changing.
    async fn wait_until_settled(&self) -> bool {
        let get_idle_deadline = |state: &PagesState| state.pages.last().map(PageState::get_idle_deadline);
        let get_activity = || {
            self.pages.state.borrow().pages.last().map(|page| (page.target_id.clone(), page.activity_count))
        };
        loop {
            self.pages.wait_while(Instant::now() + SETTLE_TIMEOUT, get_idle_deadline).await;
            let (Some((session, _)), previous_activity) = (self.pages.get_active_page(), get_activity())
            else {
                return true;
            };
            let expression = if self.pages.state.borrow().gate.expects_write() {
                format!(
                    "{GATE_API_EXPRESSION}?.waitForInputTimers().then(() => {GATE_API_EXPRESSION}.waitForDomIdle({DOM_QUIET_TIMEOUT_MS}))"
                )
            } else {
                format!("{GATE_API_EXPRESSION}?.waitForDomIdle({DOM_QUIET_TIMEOUT_MS})")
            };
            let evaluation = session.call::<Value, _>(runtime::Evaluate::with_await(expression)).await;
            match evaluation {
                Ok(response) if get_activity() == previous_activity => {
                    return response["result"]["value"] != false;
                }
                Ok(_) => {}
                Err(_) => tokio::time::sleep(Duration::from_millis(10)).await,
            }
        }
    }
}
