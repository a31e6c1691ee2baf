//! A site run whose lease this request holds. Its changes are not stored once another request has the lease.

use porthole_wire::Id;

use super::{
    SiteRunStatus,
    record::{RunStage, SiteRun, WriteState},
    request::InteractionMode,
    state::{EffectState, Requirement, RunPhase},
};
use crate::{
    auth::random,
    context::{caller::Caller, error::Error},
    platform::time::format_timestamp,
    runtimes::RuntimeManager,
    site_tools::outcome::RunError,
    store::{
        StoreError,
        account::jobs::{ClaimJob, LeaseAction, SaveJob},
    },
};

const MAX_REQUIREMENTS: usize = 40;

pub(super) struct LeasedRun {
    /// Restricted to the run's site scope, regardless of the scope of the request.
    pub(super) caller: Caller,
    pub(super) lease_id: String,
    pub(super) run: SiteRun,
    /// After this time the host may cancel a further step, so the run is left to the next request.
    pub(super) yield_at_ms: Option<i64>,
}

/// Why processing of a run stops early.
pub(super) enum RunInterrupt {
    /// Another request may hold the lease. The run stays as it was last stored.
    LeaseLost,
    Failed(RunError),
}

impl<T: Into<RunError>> From<T> for RunInterrupt {
    fn from(error: T) -> Self {
        Self::Failed(error.into())
    }
}

impl LeasedRun {
    /// Acquires the lease of run `id`, to which `caller` must have access. Returns `None` if the run has ended or
    /// another request holds the lease.
    pub(super) async fn claim(caller: &Caller, id: &Id, is_forced: bool) -> Result<Option<Self>, Error> {
        let lease_id = random::generate_id();
        let Some(job) = caller
            .run_command(ClaimJob { id: id.to_string(), lease_holder: lease_id.clone(), is_forced })
            .await?
        else {
            return Ok(None);
        };
        let run = SiteRun::from_job(caller, &job)?;
        Ok(Some(Self {
            caller: caller.with_site_allowlist(run.allowed_sites.clone()),
            lease_id,
            run,
            yield_at_ms: None,
        }))
    }

    pub(super) fn enter_phase(&mut self, phase: RunPhase) {
        self.run.view.transition_to(SiteRunStatus::Working, phase, self.caller.state.now_ms());
    }

    /// Stores the run and applies `lease_action`. Returns whether the lease was still held.
    pub(super) async fn write_to_store(&mut self, lease_action: LeaseAction) -> Result<bool, StoreError> {
        let job = self.run.build_row();
        self.caller
            .run_command(SaveJob {
                id: job.id.clone(),
                lease_holder: self.lease_id.clone(),
                job: Some(job),
                lease_action,
            })
            .await
    }

    pub(super) async fn save(&mut self) -> Result<(), RunInterrupt> {
        if matches!(self.write_to_store(LeaseAction::Renew).await, Ok(true)) {
            Ok(())
        } else {
            Err(RunInterrupt::LeaseLost)
        }
    }

    pub(super) fn is_sending(&self) -> bool {
        matches!(self.run.stage, RunStage::Browsing { write: Some(WriteState::Sending), .. })
    }

    pub(super) fn has_answer(&self) -> bool {
        matches!(self.run.stage, RunStage::Answered { .. } | RunStage::Learning { .. })
    }

    pub(super) fn set_effect_state(&mut self, state: EffectState) {
        self.run.view.known_effects.last_mut().into_iter().for_each(|effect| effect.state = state);
    }

    /// Ends the run with `status`, or with `OutcomeUnknown` if a write was sent and its response was not seen.
    pub(super) fn end(&mut self, status: SiteRunStatus, error: Option<RunError>) {
        let (status, error) = if self.is_sending() {
            self.set_effect_state(EffectState::Uncertain);
            let message = "The approved write may or may not have taken effect, and is not sent again. Check on the site.";
            (SiteRunStatus::OutcomeUnknown, Some(RunError::new("outcome_unknown", message)))
        } else {
            (status, error)
        };
        self.run.view.end(status, error, self.caller.state.now_ms());
    }

    pub(super) fn request_input(
        &mut self,
        requirements: Vec<Requirement>,
        ttl_ms: i64,
    ) -> Result<(), RunInterrupt> {
        let (view, now) = (&mut self.run.view, self.caller.state.now_ms());
        if view.requirements.len() + requirements.len() > MAX_REQUIREMENTS {
            return Err(RunError::new(
                "budget_exceeded",
                format!("A run may ask {MAX_REQUIREMENTS} questions."),
            )
            .into());
        }
        for requirement in requirements {
            let id = format!("req_{}", view.requirements.len() + 1);
            view.requirements.push(Requirement {
                id,
                expiration: format_timestamp(now + ttl_ms),
                ..requirement
            });
        }
        if self.run.request.interaction_mode == InteractionMode::Unattended {
            return Err(RunError::new(
                "input_required",
                "The run needs an answer to its requirements, and is unattended.",
            )
            .into());
        }
        view.transition_to(SiteRunStatus::InputRequired, RunPhase::Waiting, now);
        Ok(())
    }

    /// Stores the run and releases the lease. If the run has ended, also stops its browser.
    pub(super) async fn release(&mut self) -> Result<bool, StoreError> {
        if !self.run.view.status.has_ended() {
            return self.write_to_store(LeaseAction::Release).await;
        }
        self.run.request = super::SiteRunRequest::default();
        let stage = std::mem::replace(&mut self.run.stage, RunStage::Finished);
        let is_stored = self.write_to_store(LeaseAction::Finish).await?;
        if let (RunStage::Browsing { session, .. } | RunStage::Answered { session }, true) =
            (stage, is_stored)
            && let Ok(run) = RuntimeManager::from_caller(&self.caller).load_run(&session).await
        {
            RuntimeManager::from_caller(&self.caller).stop_run(run).await?;
        }
        Ok(is_stored)
    }
}
