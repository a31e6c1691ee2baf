//! The agent loop: calls the model and executes its action, until an answer, a budget limit or a pending approval.

use std::time::Duration;

use porthole_wire::{Action, UntrustedText, WriteOutcome};
use serde_json::json;

use super::{
    BrowseSession, BrowseTask, TaskReport, TaskStatus,
    decision::{ModelDecision, StopReason},
    error::BrowseError,
    model::ModelError,
    observation::PageObservation,
    prompt,
};
use crate::{
    auth::random,
    context::{call::ToolContext, secrets::SecretStore, settings::ModelSettings},
};

const MAX_MODEL_ATTEMPTS: u32 = 3;
const MAX_RETRY_DELAY: Duration = Duration::from_secs(10);
/// Maximum number of times that one action runs on an unchanged page before the task counts as stuck.
const MAX_ACTION_REPEATS: usize = 3;

pub(crate) struct AgentLoop<'a> {
    call: &'a ToolContext,
    model: &'a ModelSettings,
    pub(crate) session: BrowseSession<'a>,
    pub(crate) task: BrowseTask,
    observation: PageObservation,
}

fn build_budget_exceeded_report(limit: impl std::fmt::Display) -> TaskReport {
    TaskReport::from_status(
        TaskStatus::BudgetExceeded,
        format!(
            "The task reached its budget limit of {limit}. The quotes are its partial results. Narrow the task, or start on a page that is closer to the answer."
        ),
    )
}

impl<'a> AgentLoop<'a> {
    pub(crate) fn new(
        call: &'a ToolContext,
        session: BrowseSession<'a>,
        mut task: BrowseTask,
    ) -> Result<Self, BrowseError> {
        task.description = session.redactor.redact(&task.description);
        Ok(Self {
            call,
            model: call.caller.state.gateway.browse.require_model().map_err(BrowseError::NoModel)?,
            session,
            task,
            observation: PageObservation::default(),
        })
    }

    /// Executes `action`, or the action that the model chooses if it is `None`. `Err` has the final report, whatever
    /// its status.
    pub(crate) async fn run_step(&mut self, action: Option<Action>) -> Result<(), Box<TaskReport>> {
        let (call, max_seconds) = (self.call, self.task.budget.max_seconds);
        let (started_at, remaining_ms) =
            (call.caller.state.now_ms(), i64::from(max_seconds) * 1000 - self.task.elapsed_ms);
        let step = async {
            match action {
                Some(action) => self.execute_action(action).await,
                None => self.run_model_step().await,
            }
        };
        let timeout = u64::try_from(remaining_ms).ok().filter(|ms| *ms > 0).map(Duration::from_millis);
        let step_result = async { call.backends.clock.timeout(timeout?, Box::pin(step)).await }.await;
        self.task.elapsed_ms += call.caller.state.now_ms() - started_at;
        let Err(mut report) = step_result
            .unwrap_or_else(|| Err(build_budget_exceeded_report(format_args!("{max_seconds} s")).into()))
        else {
            return Ok(());
        };
        if !matches!(report.status, TaskStatus::Complete | TaskStatus::Unverified) {
            self.task.saved_quotes.values().for_each(|quote| _ = report.add_citation(quote.clone()));
        }
        (report.step_count, report.cost_dollars) =
            (self.task.step_count, self.model.prices.map(|_| self.task.cost_dollars));
        (report.run_id, report.final_url) = (self.session.id().to_string(), self.observation.url.clone());
        report.request_log = self.task.request_log.clone();
        Err(report)
    }

    async fn execute_action(&mut self, action: Action) -> Result<(), Box<TaskReport>> {
        let is_approval = matches!(action, Action::Approve(_));
        let is_authorized = self.task.is_authorized && matches!(action, Action::OpenStartUrl(_));
        let observation = self.session.run_step(action, is_authorized, 0).await;
        self.record_observation(observation.map_err(|error| TaskReport::from_error(&error))?);
        self.task.history.extend(
            is_approval.then(|| format!("the user approved what was held -> {}", self.describe_outcome())),
        );
        Ok(())
    }

    fn record_observation(&mut self, observation: PageObservation) {
        self.task.request_log.extend(observation.request_log.clone());
        self.observation = observation;
    }

    /// Returns the outcome of the writes of the last step.
    pub(crate) fn get_write_outcome(&self) -> Option<WriteOutcome> {
        self.observation.write_outcome
    }

    /// Whether another `AgentLoop` could resume from the stored `task` and a new snapshot of the page.
    pub(crate) fn can_yield(&self) -> bool {
        self.task.step_count > 0 && self.observation.is_repeatable
    }

    pub(crate) fn has_action_error(&self) -> bool {
        self.observation.action_error.is_some()
    }

    pub(crate) fn is_on_sign_in_page(&self) -> bool {
        self.observation.url.parse().is_ok_and(|url| porthole_recipe::is_sign_in_url(&url))
    }

    /// Returns the origin of the current page if it is a sign-in page and the session has no secret for that origin.
    pub(crate) fn find_origin_without_secret(&self) -> Option<String> {
        let has_no_secret =
            |origin: &String| self.session.secrets.iter().all(|secret| secret.origin != *origin);
        self.observation
            .find_sign_in_origin()
            .filter(|origin| self.is_on_sign_in_page() && has_no_secret(origin))
    }

    fn describe_outcome(&self) -> String {
        match self.observation.action_error {
            Some(action_error) => action_error.to_string(),
            None if self.observation.pending_approval.is_some() => "held".to_owned(),
            None => "done".to_owned(),
        }
    }

    async fn run_model_step(&mut self) -> Result<(), Box<TaskReport>> {
        if let Some((hold_id, held_requests)) = self.observation.pending_approval.take() {
            (self.task.hold_id, self.task.first_block) =
                (hold_id, self.task.first_block + self.observation.lines.len());
            let next_step = if self.call.caller.state.gateway.browse.allows_authorize {
                "What is held has not been sent. Show it to the user, and if they agree, call browse_resume within five minutes."
            } else {
                "What is held has not been sent, and this server lets no call approve it. The user must do it themselves."
            };
            let mut report = TaskReport::from_status(TaskStatus::NeedsConfirmation, next_step);
            report.held_requests = held_requests;
            return Err(report.into());
        }
        if self.task.step_count >= self.task.budget.max_steps {
            return Err(
                build_budget_exceeded_report(format_args!("{} steps", self.task.budget.max_steps)).into()
            );
        }
        let decision = self.request_decision().await?;
        self.task.step_count += 1;
        self.task.save_quotes(&self.observation, &decision.keep);
        let (action_name, action_json) = match (&decision.act, decision.stop) {
            (Some(action_request), _) => {
                (action_request.get_action_name(), json!(action_request).to_string())
            }
            _ if decision.more => ("more".to_owned(), "more".to_owned()),
            (None, Some(stop_reason)) => return Err(self.build_stop_report(stop_reason).await.into()),
            (None, None) => return self.finish_with_answer(&decision).await,
        };
        let page_text: String = self.observation.lines.concat();
        let action_hash = random::hash_secret(&format!("{action_json} {} {page_text}", self.observation.url));
        if self.task.action_hashes.iter().filter(|previous_hash| **previous_hash == action_hash).count()
            >= MAX_ACTION_REPEATS
        {
            return Err(self.build_stop_report(StopReason::Stuck).await.into());
        }
        self.task.action_hashes.push(action_hash);
        let typed_texts = decision
            .act
            .iter()
            .flat_map(super::ActionRequest::list_typed_texts)
            .map(porthole_wire::collapse_whitespace);
        self.task
            .typed_texts
            .extend(typed_texts.filter(|text| text.split(' ').count() >= 3).map(|text| text.to_lowercase()));
        let action_result = match &decision.act {
            Some(action_request) => {
                self.session.execute_action(action_request, self.task.is_authorized).await
            }
            None => {
                self.session
                    .run_step(Action::Snapshot, false, self.observation.next_offset.unwrap_or(0))
                    .await
            }
        };
        self.task.first_block += self.observation.lines.len();
        let outcome = match action_result {
            Ok(observation) => {
                self.record_observation(observation);
                self.describe_outcome()
            }
            Err(error) if self.observation.url.is_empty() => error.to_string(),
            Err(error) => {
                self.execute_action(Action::Snapshot).await?;
                error.to_string()
            }
        };
        self.call.progress.send_progress(
            format!("{action_name} -> {outcome}"),
            self.task.step_count as usize,
            self.task.budget.max_steps as usize,
        );
        self.task.history.push(format!(
            "{} -> {outcome}",
            UntrustedText::from_single_line(&action_json, 300).as_untrusted_str()
        ));
        Ok(())
    }

    /// Ends the task with the answer in `decision`, unless a delayed write of an earlier action now needs approval.
    async fn finish_with_answer(&mut self, decision: &ModelDecision) -> Result<(), Box<TaskReport>> {
        let (report, block_count) =
            (TaskReport::from_answer(&self.task, &self.observation, decision), self.observation.lines.len());
        let has_acted = !self.task.history.is_empty();
        if has_acted
            && self.execute_action(Action::Snapshot).await.is_ok()
            && self.observation.pending_approval.is_some()
        {
            self.task.first_block += block_count;
            return Ok(());
        }
        Err(report.into())
    }

    async fn request_decision(&mut self) -> Result<ModelDecision, Box<TaskReport>> {
        let (mut parse_error, mut failure_report) = (None, TaskReport::default());
        for attempt in 1..=MAX_MODEL_ATTEMPTS {
            let body = self.model.build_request_body(&prompt::build_prompt(
                &self.task,
                &self.session,
                &self.observation,
                parse_error.as_ref(),
            ));
            let (previous_dollars, max_dollars) =
                (self.task.cost_dollars, self.model.estimate_max_cost(&body));
            if let Some(limit) =
                self.task.budget.max_dollars.filter(|limit| previous_dollars + max_dollars > *limit)
            {
                return Err(build_budget_exceeded_report(format_args!(
                    "${limit}, which its next step could have exceeded"
                ))
                .into());
            }
            // The cost stays at `max_dollars` unless the server reports the token usage.
            self.task.cost_dollars += max_dollars;
            match self.model.request_completion(&self.call.backends, body).await {
                Ok(completion) => {
                    self.task.cost_dollars =
                        previous_dollars + completion.cost_dollars.unwrap_or(max_dollars);
                    match ModelDecision::parse(&self.session.redactor.redact(&completion.text)) {
                        Ok(decision) => return Ok(decision),
                        Err(error) => parse_error = Some(error),
                    }
                    failure_report = TaskReport::from_status(
                        TaskStatus::Error,
                        format!(
                            "The model gave no usable reply in {MAX_MODEL_ATTEMPTS} attempts. The operator may need to set PORTHOLE_MODEL to a more capable model."
                        ),
                    );
                }
                Err(error @ ModelError::Rejected(_)) => {
                    self.task.cost_dollars = previous_dollars;
                    return Err(TaskReport::from_status(TaskStatus::Error, error.to_string()).into());
                }
                Err(error) => {
                    failure_report =
                        TaskReport::from_status(TaskStatus::Unavailable, format!("{error} Try again later."));
                    let mut retry_delay = Duration::from_millis(250 << attempt);
                    if let ModelError::Busy(_, retry_after) = error {
                        (self.task.cost_dollars, retry_delay) =
                            (previous_dollars, retry_after.unwrap_or(retry_delay));
                    }
                    if attempt == MAX_MODEL_ATTEMPTS || retry_delay > MAX_RETRY_DELAY {
                        break;
                    }
                    self.call.backends.clock.sleep(retry_delay).await;
                }
            }
        }
        Err(failure_report.into())
    }

    async fn build_stop_report(&self, stop_reason: StopReason) -> TaskReport {
        match stop_reason {
            StopReason::NeedsLogin => {
                let sign_in = async {
                    SecretStore::new(&self.call.caller)
                        .request_sign_in(&self.observation.get_origin()?)
                        .await
                        .ok()
                }
                .await;
                let advice = sign_in.as_ref().map_or("", |sign_in| &sign_in.message);
                let mut report = TaskReport::from_status(
                    TaskStatus::NeedsLogin,
                    format!("The site needs a sign-in. {advice}"),
                );
                report.sign_in = sign_in;
                report
            }
            StopReason::NeedsInput => TaskReport::from_status(
                TaskStatus::NeedsInput,
                "The site needs something that the task does not say. Add it, and try again.",
            ),
            StopReason::Blocked => TaskReport::from_status(
                TaskStatus::Blocked,
                "The site does not let automated browsers in. Try another source.",
            ),
            StopReason::Stuck => TaskReport::from_status(
                TaskStatus::Stuck,
                "The task made no progress. Reword it, or drive the browser yourself with browse_open.",
            ),
        }
    }
}
