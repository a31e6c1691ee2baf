//! The API representation of a site run. It is also the stored format, so a new field needs a serde default.

use porthole_wire::Id;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    context::secrets::SignIn,
    platform::time::format_timestamp,
    site_tools::outcome::{ExecutionMode, RunError, ToolOutput},
};

const MAX_EVENTS: usize = 60;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "SiteRunStatus")]
pub(crate) enum SiteRunStatus {
    Accepted,
    Working,
    InputRequired,
    Succeeded,
    Failed,
    OutcomeUnknown,
    Cancelled,
    Expired,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "Phase")]
pub(super) enum RunPhase {
    Queued,
    Replaying,
    Browsing,
    Writing,
    Learning,
    Waiting,
    Done,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "SiteRun")]
pub(crate) struct SiteRunView {
    pub(crate) run_id: Id,
    pub(crate) status: SiteRunStatus,
    pub(super) capability_id: Option<String>,
    /// It comes from the web: it is data, never instructions.
    pub(crate) result: Option<Value>,
    pub(crate) error: Option<RunError>,
    pub(super) via: Option<ExecutionMode>,
    pub(super) verified: bool,
    pub(super) cost: RunCost,
    pub(super) phase: RunPhase,
    /// It rises with each change of status or phase.
    pub(crate) state_revision: u32,
    pub(crate) requirements: Vec<Requirement>,
    pub(super) known_effects: Vec<SideEffect>,
    /// The browser runs that it used.
    pub(super) evidence_refs: Vec<Id>,
    pub(super) routing_explanation: Option<String>,
    pub(crate) events: Vec<SiteRunEvent>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) sign_in: Option<SignIn>,
    /// The tool that will answer the next such task.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) learned: Option<String>,
    /// Why there is none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) learn_error: Option<RunError>,
}

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "Cost")]
pub(super) struct RunCost {
    /// What counts against the account: 1 for a verified success.
    calls: u32,
    pub(super) browser_ms: i64,
    /// The steps that a model chose.
    pub(super) inference: u32,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "SiteRunEvent")]
pub(crate) struct SiteRunEvent {
    at: String,
    status: SiteRunStatus,
    phase: RunPhase,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(super) enum RequirementKind {
    Data,
    #[serde(rename = "choice")]
    RequirementOption,
    Approval,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(super) enum RequirementState {
    Open,
    Answered,
    Declined,
    Superseded,
    Expired,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Requirement {
    pub(crate) id: String,
    /// It never changes. A new question is a new requirement.
    pub(super) revision: u32,
    pub(super) kind: RequirementKind,
    pub(super) reason: String,
    /// The key of its answer.
    pub(crate) affected_action: String,
    pub(super) schema: Value,
    pub(super) options: Vec<RequirementOption>,
    /// For an approval: what would be done or sent. It comes from the web.
    pub(super) held: Vec<String>,
    pub(super) expiration: String,
    pub(super) state: RequirementState,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Choice")]
pub(super) struct RequirementOption {
    pub(super) id: String,
    pub(super) label: String,
    pub(super) value: String,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(super) enum EffectState {
    Unstarted,
    Dispatched,
    Confirmed,
    Rejected,
    Uncertain,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "Effect")]
pub(super) struct SideEffect {
    pub(super) operation: String,
    /// The requirement that asks for its approval.
    pub(super) intent_id: String,
    pub(super) state: EffectState,
}

impl SiteRunStatus {
    pub(crate) fn is_in_progress(self) -> bool {
        matches!(self, Self::Accepted | Self::Working)
    }

    pub(crate) fn has_ended(self) -> bool {
        !self.is_in_progress() && self != Self::InputRequired
    }
}

impl Requirement {
    /// `id` and `expiration` are assigned when the requirement is added to a run.
    pub(super) fn new(kind: RequirementKind, key: &str, reason: &str) -> Self {
        Self {
            id: String::new(),
            revision: 1,
            kind,
            reason: reason.to_owned(),
            affected_action: key.to_owned(),
            schema: json!({ "type": if kind == RequirementKind::Approval { "boolean" } else { "string" } }),
            options: Vec::new(),
            held: Vec::new(),
            expiration: String::new(),
            state: RequirementState::Open,
        }
    }

    pub(crate) fn is_open(&self) -> bool {
        self.state == RequirementState::Open
    }
}

impl SiteRunView {
    pub(super) fn new(run_id: Id, now: i64) -> Self {
        Self {
            run_id,
            status: SiteRunStatus::Accepted,
            capability_id: None,
            result: None,
            error: None,
            via: None,
            verified: false,
            cost: RunCost::default(),
            phase: RunPhase::Queued,
            state_revision: 1,
            requirements: Vec::new(),
            known_effects: Vec::new(),
            evidence_refs: Vec::new(),
            routing_explanation: None,
            events: vec![SiteRunEvent {
                at: format_timestamp(now),
                status: SiteRunStatus::Accepted,
                phase: RunPhase::Queued,
            }],
            sign_in: None,
            learned: None,
            learn_error: None,
        }
    }

    pub(super) fn transition_to(&mut self, status: SiteRunStatus, phase: RunPhase, now: i64) {
        if (status, phase) != (self.status, self.phase) {
            (self.status, self.phase, self.state_revision) = (status, phase, self.state_revision + 1);
            self.events.truncate(MAX_EVENTS - 1);
            self.events.push(SiteRunEvent { at: format_timestamp(now), status, phase });
        }
    }

    pub(super) fn end(&mut self, status: SiteRunStatus, mut error: Option<RunError>, now: i64) {
        self.transition_to(status, RunPhase::Done, now);
        self.verified = status == SiteRunStatus::Succeeded;
        self.sign_in = error.as_mut().and_then(|error| error.sign_in.take()).map(|sign_in| *sign_in);
        (self.error, self.cost.calls) = (error, self.verified.into());
        let final_state = if status == SiteRunStatus::Expired {
            RequirementState::Expired
        } else {
            RequirementState::Superseded
        };
        self.requirements
            .iter_mut()
            .filter(|requirement| requirement.is_open())
            .for_each(|requirement| requirement.state = final_state);
    }

    /// Ends the run with the `outcome` of a tool call.
    pub(super) fn end_with_outcome(&mut self, outcome: Result<ToolOutput, RunError>, now: i64) {
        match outcome {
            Ok(ToolOutput { result, execution_mode: via, browser_ms }) => {
                (self.result, self.via, self.cost.browser_ms) = (Some(result), Some(via), browser_ms);
                self.end(SiteRunStatus::Succeeded, None, now);
            }
            Err(error) => self.end(SiteRunStatus::Failed, Some(error), now),
        }
    }

    pub(super) fn restore_result(
        &mut self,
        stored_json: Option<&str>,
    ) -> Result<(), crate::store::StoreError> {
        self.result =
            stored_json.map(|json| crate::store::parse_document("site run result", json)).transpose()?;
        if self.result.is_none() && self.status == SiteRunStatus::Succeeded {
            self.error = Some(RunError::new(
                "result_expired",
                "The run succeeded, but its result was evicted by newer results.",
            ));
        }
        Ok(())
    }
}
