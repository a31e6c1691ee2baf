//! Executes a site run until it ends or needs input.

use std::time::Duration;

use serde_json::{Map, Value, json};

use super::{
    SiteRunStatus,
    lease::{LeasedRun, RunInterrupt},
    record::RunStage,
    state::{Requirement, RequirementKind, RequirementOption, RunPhase},
};
use crate::{
    context::{
        arguments,
        call::ToolContext,
        error::{Error, QuotaError},
        quota::QuotaLease,
    },
    site_tools::{
        catalog::Catalog,
        entry::CatalogEntry,
        invoke::{check_arguments, invoke_tool},
        outcome::RunError,
        routing::{TaskRoute, route_task},
    },
    store::{
        MINUTE_MS,
        account::jobs::{JOB_LEASE_TTL_MS, LeaseAction, SaveJob},
    },
};

const LEASE_RENEWAL_INTERVAL: Duration = Duration::from_millis(JOB_LEASE_TTL_MS as u64 / 4);
/// Retry count and delay while the account is at its limit of concurrent calls.
const QUOTA_RETRY_POLICY: (u32, Duration) = (60, Duration::from_millis(500));
const MAX_RECOVERIES: u32 = 3;
const INPUT_TIMEOUT_MS: i64 = 60 * MINUTE_MS;
const CAPABILITY_KEY: &str = "capability";

/// Returns the names of the inputs of `entry` that `input` lacks. Fails if `input` is invalid in any other way.
pub(super) fn find_missing_inputs(
    entry: &CatalogEntry,
    input: &Map<String, Value>,
) -> Result<Vec<String>, Error> {
    let is_provided = |name: &String| {
        input.iter().any(|(input_name, value)| {
            arguments::names_match(input_name, name) && !arguments::is_blank(value)
        })
    };
    let missing: Vec<_> = entry.tool().example.iter().filter(|(name, _)| !is_provided(name)).collect();
    let mut complete_input = input.clone();
    complete_input.extend(missing.iter().map(|(name, example)| ((*name).clone(), json!(example))));
    check_arguments(entry.tool(), complete_input.into())?;
    Ok(missing.into_iter().map(|(name, _)| name.clone()).collect())
}

impl LeasedRun {
    pub(super) async fn execute(mut self) {
        let (caller, id, lease_id) =
            (self.caller.clone(), self.run.view.run_id.to_string(), self.lease_id.clone());
        let renew = async {
            loop {
                caller.state.gateway.get_clock().sleep(LEASE_RENEWAL_INTERVAL).await;
                if matches!(
                    caller
                        .run_command(SaveJob {
                            id: id.clone(),
                            lease_holder: lease_id.clone(),
                            job: None,
                            lease_action: LeaseAction::Renew
                        })
                        .await,
                    Ok(false)
                ) {
                    return;
                }
            }
        };
        let mut lease = None;
        let outcome =
            match futures::future::select(Box::pin(self.run_stages(&mut lease)), std::pin::pin!(renew)).await
            {
                futures::future::Either::Left((outcome, _)) => outcome,
                futures::future::Either::Right(_) => Err(RunInterrupt::LeaseLost),
            };
        match outcome {
            Ok(()) => {}
            Err(RunInterrupt::Failed(error)) if self.has_answer() => {
                self.run.view.learn_error = Some(error);
                self.end(SiteRunStatus::Succeeded, None);
            }
            Err(RunInterrupt::Failed(error)) => self.end(SiteRunStatus::Failed, Some(error)),
            Err(RunInterrupt::LeaseLost) => return,
        }
        let is_counted = matches!(self.release().await, Ok(true)) && self.run.view.verified;
        match lease {
            Some(lease) => lease.release(is_counted.then_some("site_run")),
            None if is_counted => drop(caller.record_usage("site_run").await),
            None => {}
        }
    }

    async fn run_stages(&mut self, quota_lease: &mut Option<QuotaLease>) -> Result<(), RunInterrupt> {
        if self.is_sending() {
            self.end(SiteRunStatus::OutcomeUnknown, None);
        }
        if !self.run.view.status.is_in_progress() {
            return Ok(());
        }
        if self.run.view.phase != RunPhase::Queued {
            self.run.recovery_count += 1;
            if self.run.recovery_count > MAX_RECOVERIES || matches!(self.run.stage, RunStage::Answered { .. })
            {
                let message = "The run was interrupted before it could finish a step. On a Worker, poll it with waitSeconds.";
                return Err(RunError::new("interrupted", message).into());
            }
            self.save().await?;
        }
        let (lease, backends) = self.wait_for_quota().await.map_err(Error::from)?;
        let call = ToolContext::without_progress(
            self.caller.clone(),
            backends,
            quota_lease.insert(lease).allowance.max_timeout_ms,
        );
        if matches!(self.run.stage, RunStage::Routing) {
            self.route_request(&call).await?;
        }
        if self.run.view.status.is_in_progress() && !matches!(self.run.stage, RunStage::Learning { .. }) {
            self.browse(&call).await?;
        }
        if let RunStage::Learning { job, inputs } = self.run.stage.clone() {
            self.finish_learning(&call, &job, &inputs).await?;
        }
        Ok(())
    }

    async fn wait_for_quota(&self) -> Result<(QuotaLease, crate::context::backends::Backends), QuotaError> {
        for _ in 0..QUOTA_RETRY_POLICY.0 {
            match self.caller.acquire_quota().await {
                Err(QuotaError::LimitReached(_)) => {
                    self.caller.state.gateway.get_clock().sleep(QUOTA_RETRY_POLICY.1).await;
                }
                result => return result,
            }
        }
        self.caller.acquire_quota().await
    }

    /// Routes the request to a tool and calls it. The run stays in progress if it must browse instead.
    async fn route_request(&mut self, call: &ToolContext) -> Result<(), RunInterrupt> {
        let (request, target) = (self.run.request.clone(), self.run.request.parse_target_url()?);
        let (input, has_model) =
            (request.input.clone().unwrap_or_default(), call.caller.state.gateway.browse.model.is_some());
        let task_route = match &request.capability {
            Some(name) => TaskRoute::Matched(
                Catalog::new(&call.caller).find_tool(name, request.parse_site_name()?.as_ref()).await?.into(),
                input,
                "The tool was named.",
            ),
            None => {
                route_task(&call.caller, request.task.as_deref().unwrap_or_default(), target.as_ref(), input)
                    .await?
            }
        };
        match task_route {
            TaskRoute::Matched(entry, input, explanation) => {
                self.run.view.routing_explanation = Some(explanation.to_owned());
                self.replay_tool(call, &entry, input).await
            }
            TaskRoute::Ambiguous(tools, input) => {
                let to_option = |entry: &CatalogEntry| RequirementOption {
                    id: entry.get_capability_id(),
                    label: entry.tool().build_summary(),
                    value: entry.get_capability_id(),
                };
                let options = tools.iter().take(20).map(to_option).collect();
                self.run.request.input = Some(input);
                self.request_input(
                    vec![Requirement {
                        options,
                        ..Requirement::new(
                            RequirementKind::RequirementOption,
                            CAPABILITY_KEY,
                            "Several tools match the task. Choose one.",
                        )
                    }],
                    INPUT_TIMEOUT_MS,
                )
            }
            TaskRoute::Unmatched(_) if has_model && target.is_some() => {
                self.run.view.routing_explanation =
                    Some("No learned tool matches the task, so it is browsed.".to_owned());
                Ok(())
            }
            TaskRoute::Unmatched(tools) => {
                let ids: Vec<_> = tools.iter().take(20).map(CatalogEntry::get_capability_id).collect();
                let next_step = if ids.is_empty() {
                    "Index the site, and run the task again."
                } else {
                    "Run one of these tools by its id, with its input."
                };
                let prerequisite = if has_model {
                    "a targetUrl to begin at"
                } else {
                    "a model: the operator must set PORTHOLE_MODEL_URL and PORTHOLE_MODEL"
                };
                self.run.view.result = Some(json!({ "next": next_step, "capabilities": ids }));
                Err(RunError::new(
                    "no_capability",
                    format!(
                        "No learned tool matches this task, and browsing needs {prerequisite}. {next_step}"
                    ),
                )
                .into())
            }
        }
    }

    async fn replay_tool(
        &mut self,
        call: &ToolContext,
        entry: &CatalogEntry,
        input: Map<String, Value>,
    ) -> Result<(), RunInterrupt> {
        self.run.view.capability_id = Some(entry.get_capability_id());
        let missing = find_missing_inputs(entry, &input)?;
        if !missing.is_empty() {
            (self.run.request.capability, self.run.request.input) =
                (Some(entry.get_capability_id()), Some(input));
            let build_requirement =
                |name: &String| Requirement::new(RequirementKind::Data, name, "The tool needs this input.");
            return self.request_input(missing.iter().map(build_requirement).collect(), INPUT_TIMEOUT_MS);
        }
        self.enter_phase(RunPhase::Replaying);
        self.save().await?;
        let outcome = invoke_tool(call, entry, &check_arguments(entry.tool(), input.into())?).await;
        self.run.view.end_with_outcome(outcome, call.caller.state.now_ms());
        Ok(())
    }
}
