//! Applies a caller's replies to the requirements of a site run, and cancels runs.

use porthole_wire::{Id, collapse_whitespace};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::{
    SiteRunStatus, SiteRunView,
    browse::DETAILS_KEY,
    lease::LeasedRun,
    poll_run,
    record::{RunStage, SiteRun, WriteState},
    state::{Requirement, RequirementKind, RequirementState, RunPhase},
};
use crate::{
    context::{caller::Caller, error::Error},
    site_tools::outcome::RunError,
};

const MAX_INPUT_CHARS: usize = 2_000;

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "Verb")]
pub(crate) enum ReplyAction {
    Accept,
    Answer,
    Approve,
    Decline,
    Cancel,
}

#[derive(Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
#[schemars(rename = "Reply")]
pub(crate) struct RequirementReply {
    pub(crate) requirement_id: String,
    pub(crate) expected_revision: Option<u32>,
    /// The first three mean the same, as do the last two.
    pub(crate) action: ReplyAction,
    /// The answer, under the requirement's `affectedAction`. An approval needs none.
    pub(crate) values: Option<Map<String, Value>>,
}

/// Validates `reply` against `requirement`, and returns its value, or `None` if it is declined.
fn parse_reply_value(requirement: &Requirement, reply: &RequirementReply) -> Result<Option<String>, Error> {
    let mut values = reply.values.iter().flatten().map(|(key, value)| {
        (key, collapse_whitespace(&value.as_str().map_or(value.to_string(), str::to_owned)))
    });
    let provided_value = values
        .clone()
        .find(|(key, _)| key.eq_ignore_ascii_case(&requirement.affected_action))
        .map(|(_, text)| text);
    let invalid_value = |expected: &str| {
        Err(Error::InvalidRequest(format!("{} must be {expected}.", requirement.affected_action)))
    };
    match (requirement.kind, provided_value) {
        _ if matches!(reply.action, ReplyAction::Decline | ReplyAction::Cancel) => Ok(None),
        (RequirementKind::Approval, _)
            if values.clone().any(|(_, text)| text.eq_ignore_ascii_case("false")) =>
        {
            Ok(None)
        }
        (RequirementKind::Approval, _) if values.all(|(_, text)| text.eq_ignore_ascii_case("true")) => {
            Ok(Some(String::new()))
        }
        (RequirementKind::Approval, _) => invalid_value("true or false"),
        (RequirementKind::RequirementOption, Some(text))
            if requirement.options.iter().any(|option| option.value == text) =>
        {
            Ok(Some(text))
        }
        (RequirementKind::RequirementOption, _) => invalid_value("the value of one of its options"),
        (RequirementKind::Data, Some(text))
            if (1..=MAX_INPUT_CHARS).contains(&text.chars().count()) && text != "null" =>
        {
            Ok(Some(text))
        }
        (RequirementKind::Data, _) => invalid_value(&format!("1 to {MAX_INPUT_CHARS} characters")),
    }
}

impl LeasedRun {
    fn apply_replies(&mut self, revision: Option<u32>, replies: &[RequirementReply]) -> Result<(), Error> {
        let SiteRun { view, request, stage, .. } = &mut self.run;
        if view.status != SiteRunStatus::InputRequired
            || revision.is_some_and(|revision| revision != view.state_revision)
        {
            return Err(Error::StaleRevision("The run's status or stateRevision has changed."));
        }
        for reply in replies {
            let is_target = |requirement: &&mut Requirement| {
                requirement.id == reply.requirement_id
                    && requirement.is_open()
                    && reply.expected_revision.is_none_or(|revision| revision == requirement.revision)
            };
            let requirement = view
                .requirements
                .iter_mut()
                .find(is_target)
                .ok_or(Error::StaleRevision("The run has no such open requirement."))?;
            let Some(value) = parse_reply_value(requirement, reply)? else {
                requirement.state = RequirementState::Declined;
                self.end(
                    SiteRunStatus::Cancelled,
                    Some(RunError::new("declined", "A requirement was declined. No pending write was sent.")),
                );
                return Ok(());
            };
            requirement.state = RequirementState::Answered;
            match (requirement.kind, &mut *stage) {
                (RequirementKind::Approval, RunStage::Browsing { write, .. }) => {
                    *write = Some(WriteState::Approved);
                }
                (_, RunStage::Browsing { task, .. }) => {
                    task.description = format!("{} Further {DETAILS_KEY}: {value}", task.description);
                }
                (RequirementKind::RequirementOption, _) => request.capability = Some(value),
                _ => drop(
                    request
                        .input
                        .get_or_insert_default()
                        .insert(requirement.affected_action.clone(), value.into()),
                ),
            }
        }
        if view.requirements.iter().all(|requirement| !requirement.is_open()) {
            self.enter_phase(RunPhase::Queued);
        }
        Ok(())
    }
}

/// Applies all of `replies` or none, then polls the run for up to `wait_seconds`.
pub(crate) async fn submit_replies(
    caller: &Caller,
    id: &Id,
    revision: Option<u32>,
    replies: &[RequirementReply],
    wait_seconds: u32,
) -> Result<SiteRunView, Error> {
    if poll_run(caller, id, 0).await?.status != SiteRunStatus::InputRequired {
        return Err(Error::StaleRevision("The run's status is not input_required."));
    }
    let mut leased_run = LeasedRun::claim(caller, id, false)
        .await?
        .ok_or(Error::StaleRevision("Another request is answering the run."))?;
    let previous_run = leased_run.run.clone();
    let apply_result =
        leased_run.apply_replies(revision, replies).inspect_err(|_| leased_run.run = previous_run);
    let is_stored = leased_run.release().await?;
    apply_result.and(is_stored.ok_or(Error::StaleRevision("The run has been cancelled.")))?;
    poll_run(caller, id, wait_seconds).await
}

/// Cancels the run `id`, unless it has ended, or has its answer and is only learning a tool.
pub(crate) async fn cancel_run(caller: &Caller, id: &Id) -> Result<SiteRunView, Error> {
    let has_answer = SiteRun::find(caller, id).await?.view.phase == RunPhase::Learning;
    if !has_answer && let Some(mut leased_run) = LeasedRun::claim(caller, id, true).await? {
        if !leased_run.has_answer() {
            leased_run.end(SiteRunStatus::Cancelled, None);
        }
        leased_run.release().await?;
    }
    Ok(SiteRun::find(caller, id).await?.view)
}
