//! Creates a runtime, and starts a run of it on a node.

use futures::future::{join_all, try_join_all};
use porthole_wire::{EndReason, Id, JobError, RunOptions, RunState, RunStep};
use serde::de::IgnoredAny;
use serde_json::{Map, Value};

use super::{
    manager::{PLACEMENT_TIMEOUT_MS, RuntimeManager},
    run_host::{RunHost, STEP_TIMEOUT_MS},
};
use crate::{
    auth::random,
    context::{caller::RollbackGuard, error::Error},
    store::account::runtimes::{
        AddRuntime, BeginRun, BeginRunOutcome, BrowserRun, DeleteRun, DeleteRuntime, FindRuns, MAX_PROFILES,
        MAX_RUNTIMES, Runtime, UpdateRun,
    },
};

pub(crate) const DEFAULT_IDLE_SECONDS: u32 = 300;

#[derive(Default)]
pub(crate) struct RuntimeOptions {
    pub(crate) name: String,
    pub(crate) has_profile: bool,
    pub(crate) records_screen: bool,
    pub(crate) idle_timeout_seconds: Option<u32>,
    pub(crate) max_duration_seconds: Option<u32>,
    pub(crate) metadata: Map<String, Value>,
}

/// Who may send steps to a gated browser.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum RunOwner {
    Caller,
    /// A site run or a job, which must observe every write.
    Internal,
}

pub(crate) fn generate_prefixed_id(prefix: &str) -> Id {
    format!("{prefix}_{}", random::generate_id()).parse().expect("a prefix with 16 hex digits is a valid id")
}

impl RuntimeManager<'_> {
    pub(crate) async fn create(&self, options: RuntimeOptions) -> Result<Runtime, Error> {
        let max_seconds = self.get_max_run_seconds();
        if options.max_duration_seconds.is_some_and(|seconds| seconds > max_seconds) {
            return Err(Error::InvalidRequest(format!(
                "A run of this account may last {max_seconds} s. Pass a maxDurationSeconds of at most {max_seconds}."
            )));
        }
        let runtime = Runtime {
            id: generate_prefixed_id("rt"),
            name: options.name,
            has_profile: options.has_profile,
            profile_node: None,
            records_screen: options.records_screen,
            idle_timeout_seconds: options.idle_timeout_seconds.unwrap_or(DEFAULT_IDLE_SECONDS),
            max_duration_seconds: options
                .max_duration_seconds
                .unwrap_or(self.caller.state.settings.max_runtime_seconds),
            metadata: options.metadata,
            created_at: self.caller.state.now_ms(),
        };
        let mut is_added = self.caller.run_command(AddRuntime(runtime.clone())).await?;
        if !is_added {
            // Runs that ended but are still stored as active prevent the eviction of their runtimes.
            let active = self.caller.run_command(FindRuns::Active).await?;
            try_join_all(active.into_iter().rev().take(20).map(|run| self.refresh_run(run, RunStep::Status)))
                .await?;
            is_added = self.caller.run_command(AddRuntime(runtime.clone())).await?;
        }
        let build_limit_error = || {
            Error::LimitReached(format!(
                "An account may have {MAX_RUNTIMES} runtimes, {MAX_PROFILES} of them with a profile. Delete one first."
            ))
        };
        is_added.then_some(runtime).ok_or_else(build_limit_error)
    }

    /// The runtime is deleted unless the `RollbackGuard` is disarmed. Disarm it once the client is certain to receive
    /// the id.
    pub(crate) async fn create_and_start(
        &self,
        options: RuntimeOptions,
        gate: Option<(String, RunOwner)>,
    ) -> Result<(Runtime, BrowserRun, RollbackGuard), Error> {
        let runtime = self.create(options).await?;
        let id = runtime.id.clone();
        let rollback = self.caller.rollback_on_drop(async move |caller| {
            RuntimeManager::from_caller(&caller).delete(&id, true).await
        });
        match self.start(&runtime, gate).await {
            Ok(run) => Ok((runtime, run, rollback)),
            Err(error) => {
                self.caller.run_command(DeleteRuntime(runtime.id)).await?;
                rollback.disarm();
                Err(error)
            }
        }
    }

    /// The returned flag is `true` if this call started the run.
    pub(crate) async fn ensure_running(&self, id: &Id) -> Result<(Runtime, BrowserRun, bool), Error> {
        match self.find(id).await? {
            (runtime, Some(run)) if run.get_end_reason().is_none() && run.node.is_some() => {
                Ok((runtime, run, false))
            }
            (runtime, _) => self.start(&runtime, None).await.map(|run| (runtime, run, true)),
        }
    }

    /// `gate` holds the origin whose secrets a gated run may type, and the run's owner.
    pub(crate) async fn start(
        &self,
        runtime: &Runtime,
        gate: Option<(String, RunOwner)>,
    ) -> Result<BrowserRun, Error> {
        let hosts = RunHost::list_candidates(&self.backends, runtime.profile_node.as_ref())?;
        let (start_origin, owner) = gate.unzip();
        let run = BrowserRun {
            is_internal: owner == Some(RunOwner::Internal),
            id: generate_prefixed_id(&format!("run_{}", self.caller.account)),
            runtime_id: runtime.id.clone(),
            node: None,
            has_webmcp: false,
            // A screenshot would expose typed secrets.
            records_screen: runtime.records_screen && start_origin.is_none(),
            start_origin,
            started_at: self.caller.state.now_ms(),
            state: RunState::default(),
        };
        self.register_run(&run).await?;
        let start = RunOptions {
            is_gated: run.start_origin.is_some(),
            allowed_requests: self.caller.state.gateway.browse.allowed_requests.clone(),
            uses_owner_directories: run.start_origin.is_some()
                && self.caller.account.is_owner()
                && runtime.name != crate::store::account::runtimes::LEARN_RUNTIME_NAME,
            profile: runtime.has_profile.then(|| runtime.id.clone()),
            records_screen: run.records_screen,
            idle_timeout_seconds: runtime.idle_timeout_seconds,
            max_duration_seconds: runtime.max_duration_seconds.min(self.get_max_run_seconds()),
        };
        // If the client disconnects, a node may still have started the run.
        let (id, candidates) = (run.id.clone(), hosts.clone());
        let rollback =
            self.caller.rollback_on_drop(async move |caller| {
                let backends = caller.build_backends();
                join_all(candidates.iter().map(|host| {
                    host.execute_step::<IgnoredAny>(&backends, &id, RunStep::Stop, STEP_TIMEOUT_MS)
                }))
                .await;
                caller.run_command(DeleteRun(id)).await
            });
        let result = self.start_on_first_available(&hosts, run, start).await;
        rollback.disarm();
        result
    }

    async fn start_on_first_available(
        &self,
        hosts: &[RunHost],
        run: BrowserRun,
        start: RunOptions,
    ) -> Result<BrowserRun, Error> {
        let mut failure = JobError::NodeUnreachable;
        for host in hosts.iter().take_while(|_| {
            self.caller.state.now_ms() + i64::from(STEP_TIMEOUT_MS) < run.started_at + PLACEMENT_TIMEOUT_MS
        }) {
            match host
                .execute_step(&self.backends, &run.id, RunStep::Start(start.clone()), STEP_TIMEOUT_MS)
                .await
            {
                Ok(has_webmcp) => {
                    return self
                        .save_placement(
                            BrowserRun { node: Some(host.to_location()), has_webmcp, ..run },
                            host,
                        )
                        .await;
                }
                Err(JobError::NodeUnreachable) => {}
                Err(error) => failure = error,
            }
        }
        self.caller.run_command(DeleteRun(run.id)).await?;
        Err(failure.into())
    }

    async fn register_run(&self, run: &BrowserRun) -> Result<(), Error> {
        let max_concurrent =
            self.caller.has_limits().then_some(self.caller.state.settings.max_concurrent_runtimes);
        let try_register =
            || self.caller.run_command(BeginRun { run: run.clone(), max_concurrent_runs: max_concurrent });
        let mut outcome = try_register().await?;
        if let BeginRunOutcome::ConcurrencyLimitReached(active) = outcome {
            try_join_all(active.into_iter().map(|run| self.refresh_run(run, RunStep::Status))).await?;
            outcome = try_register().await?;
        }
        match outcome {
            BeginRunOutcome::Started => Ok(()),
            BeginRunOutcome::AlreadyRunning => Err(Error::StartInProgress),
            BeginRunOutcome::RuntimeNotFound => Err(Error::NoSuchRuntime),
            BeginRunOutcome::ConcurrencyLimitReached(_) => Err(Error::LimitReached(format!(
                "This account has reached its limit of {} runtimes at once. It resets as soon as one is stopped.",
                max_concurrent.unwrap_or_default()
            ))),
        }
    }

    /// Stores the run's node. Stops the run if it was stopped or deleted during start-up.
    async fn save_placement(&self, run: BrowserRun, host: &RunHost) -> Result<BrowserRun, Error> {
        let stored = self.caller.run_command(UpdateRun(run.clone())).await;
        if matches!(&stored, Ok(Some(stored)) if stored.get_end_reason().is_none()) {
            return Ok(run);
        }
        host.execute_step::<IgnoredAny>(&self.backends, &run.id, RunStep::Stop, STEP_TIMEOUT_MS).await.ok();
        Err(stored.map_or_else(Error::from, |_| JobError::RunEnded(EndReason::Stopped).into()))
    }
}
