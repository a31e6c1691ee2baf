//! A browser run behind the approval gate, used by both step-by-step and model-driven browsing.

use porthole_recipe::{InputValues, Procedure};
use porthole_wire::{Action, BrowseStep, Id, JobError, Redactor, RunStep, SiteSecret, StepResult, WebUrl};

use super::{
    ActionRequest,
    error::BrowseError,
    observation::{MAX_SNAPSHOT_CHARS, PageObservation},
};
use crate::{
    context::{
        caller::{Caller, RollbackGuard},
        error::Error,
        secrets::SecretStore,
    },
    runtimes::{PAGE_CALL_TIMEOUT_MS, RunHost, RunOwner, RuntimeManager, RuntimeOptions},
    store::account::runtimes::{BROWSE_RUNTIME_NAME, BrowserRun, FindRuns},
};

pub(crate) struct BrowseSession<'a> {
    pub(super) caller: &'a Caller,
    runtimes: RuntimeManager<'a>,
    pub(super) run: BrowserRun,
    run_host: Result<RunHost, JobError>,
    pub(super) secrets: Vec<SiteSecret>,
    pub(super) redactor: Redactor,
    step_timeout_ms: u32,
}

impl<'a> BrowseSession<'a> {
    /// Starts a browser run, which is stopped on drop unless the returned `RollbackGuard` is disarmed.
    pub(crate) async fn start(
        runtimes: RuntimeManager<'a>,
        start_url: Option<&WebUrl>,
        bitwarden_item: Option<&str>,
        max_timeout_ms: u32,
        run_owner: RunOwner,
    ) -> Result<(Self, RollbackGuard), Error> {
        let caller = runtimes.caller;
        let origin = start_url.map_or_default(|url| url.as_url().origin().ascii_serialization());
        let gate_options = Some((origin, run_owner));
        let run = if let Some(id) =
            caller.state.gateway.browse.cloud_profile.as_ref().filter(|_| caller.account.is_owner())
        {
            runtimes.start(&runtimes.find(id).await?.0, gate_options).await?
        } else {
            let options =
                RuntimeOptions { name: BROWSE_RUNTIME_NAME.to_owned(), ..RuntimeOptions::default() };
            let (_, run, deletion) = runtimes.create_and_start(options, gate_options).await?;
            // The run has started, so its record must not be deleted.
            deletion.disarm();
            run
        };
        let rollback = stop_run_on_drop(caller, &run);
        Ok((Self::from_run(runtimes, run, bitwarden_item, max_timeout_ms).await?, rollback))
    }

    pub(crate) async fn find(
        runtimes: RuntimeManager<'a>,
        id: &Id,
        bitwarden_item: Option<&str>,
        max_timeout_ms: u32,
    ) -> Result<Self, Error> {
        let run = runtimes.load_run(id).await?;
        Self::from_run(runtimes, run, bitwarden_item, max_timeout_ms).await
    }

    async fn from_run(
        runtimes: RuntimeManager<'a>,
        run: BrowserRun,
        bitwarden_item: Option<&str>,
        max_timeout_ms: u32,
    ) -> Result<Self, Error> {
        let (caller, mut redactor) = (runtimes.caller, Redactor::default());
        caller.require_page_in_scope(run.start_origin.as_deref().unwrap_or_default())?;
        let mut secrets = SecretStore::new(caller)
            .find_secrets(run.start_origin.as_ref().ok_or(JobError::WrongKindOfRun)?, bitwarden_item)
            .await?;
        secrets.retain(|secret| redactor.add_secret(secret));
        let run_host = runtimes.resolve_host(run.node.as_ref().ok_or(Error::StartInProgress)?).await?;
        Ok(Self {
            caller,
            runtimes,
            run,
            run_host,
            secrets,
            redactor,
            step_timeout_ms: PAGE_CALL_TIMEOUT_MS.min(max_timeout_ms),
        })
    }

    pub(crate) fn id(&self) -> &Id {
        &self.run.id
    }

    pub(crate) fn is_internal(&self) -> bool {
        self.run.is_internal
    }

    /// Fails with `RunEnded` if the node reports that the run has ended.
    pub(crate) async fn require_running(&self) -> Result<(), Error> {
        let run = self
            .runtimes
            .list_runs(FindRuns::ByRunId(self.run.id.clone()))
            .await?
            .pop()
            .ok_or(Error::NoSuchRun)?;
        run.get_end_reason().map_or(Ok(()), |reason| Err(JobError::RunEnded(reason).into()))
    }

    pub(crate) async fn run_step(
        &self,
        action: Action,
        is_authorized: bool,
        offset: usize,
    ) -> Result<PageObservation, BrowseError> {
        if let Action::OpenStartUrl(url) | Action::Open(url) = &action {
            self.caller.require_page_in_scope(url.as_url().as_str())?;
        }
        let mut previous_view = StepResult::default();
        if let Action::CallTool { name, .. } = &action
            && self.caller.site_scope.is_some()
        {
            // A gated run lists its page tools only in a view.
            let snapshot_step =
                BrowseStep { action: Action::Snapshot, is_authorized: false, offset: 0, max_chars: 0 };
            previous_view = self.fetch_view(snapshot_step).await?;
            self.caller.require_tool_in_scope(&previous_view.tools, name)?;
        }
        let mut view = self
            .fetch_view(BrowseStep { action, is_authorized, offset, max_chars: MAX_SNAPSHOT_CHARS })
            .await?;
        // The node reports each of these once.
        view.alerts.splice(..0, previous_view.alerts);
        view.sent_requests.splice(..0, previous_view.sent_requests);
        view.blocked_requests.splice(..0, previous_view.blocked_requests);
        self.caller.retain_tools_in_scope(&mut view.tools);
        Ok(PageObservation::from_step_result(view, offset, &self.redactor))
    }

    async fn fetch_view(&self, step: BrowseStep) -> Result<StepResult, BrowseError> {
        let view: StepResult = self
            .send_step(RunStep::Browse(step.into()))
            .await
            .map_err(|error| BrowseError::StepFailed(self.redactor.redact(&error.to_string())))?;
        view.page
            .iter()
            .try_for_each(|page| self.caller.require_page_in_scope(page.url.as_untrusted_str()))?;
        Ok(view)
    }

    async fn send_step<T: serde::de::DeserializeOwned>(&self, step: RunStep) -> Result<T, Error> {
        match self.run.get_end_reason() {
            Some(reason) => Err(JobError::RunEnded(reason).into()),
            None => {
                self.runtimes
                    .execute_step_on(self.run.clone(), &self.run_host, step, self.step_timeout_ms)
                    .await
            }
        }
    }

    /// Returns the recorded actions and the typed inputs, or `None` if they cannot be repeated, as after a write.
    pub(crate) async fn fetch_procedure(&self) -> Result<Option<(Procedure, InputValues)>, Error> {
        let recorded: Option<(Procedure, InputValues)> = self.send_step(RunStep::Procedure).await?;
        Ok(recorded.filter(|(procedure, _)| procedure.start_url.as_str().parse::<WebUrl>().is_ok()))
    }

    pub(crate) async fn execute_action(
        &self,
        action_request: &ActionRequest,
        is_authorized: bool,
    ) -> Result<PageObservation, BrowseError> {
        self.run_step(action_request.to_action(&self.secrets)?, is_authorized, 0).await
    }

    /// Renders `observation` for the calling client, with secrets redacted.
    pub(crate) async fn render_reply(&self, observation: &PageObservation) -> Result<String, Error> {
        let advice = self.describe_secrets(observation).await?;
        let allows_authorize = self.caller.state.gateway.browse.allows_authorize;
        Ok(self.redactor.redact(&observation.render_reply(self.id(), advice, allows_authorize)))
    }

    /// On a sign-in page, returns a message for the client with the names of the secrets, or how to add one.
    async fn describe_secrets(&self, observation: &PageObservation) -> Result<Option<String>, Error> {
        let names: Vec<_> = self.secrets.iter().map(|secret| &*secret.name).collect();
        Ok(match observation.find_sign_in_origin() {
            Some(origin) if !self.secrets.iter().any(|secret| secret.origin == origin) => Some(format!(
                "To sign in here, do not ask for a password in the chat. {}",
                SecretStore::new(self.caller).request_sign_in(&origin).await?.message
            )),
            Some(_) => Some(format!("Secrets for autofill: {}.", names.join(", "))),
            None => None,
        })
    }

    /// Stops the run. With `should_discard`, also deletes the runtime and its record, unless the runtime has a profile.
    pub(crate) async fn close(&self, should_discard: bool) -> Result<(), Error> {
        self.runtimes.stop_run(self.run.clone()).await?;
        if should_discard && !self.runtimes.find(&self.run.runtime_id).await?.0.has_profile {
            self.runtimes.delete(&self.run.runtime_id, true).await?;
        }
        Ok(())
    }
}

pub(super) fn stop_run_on_drop(caller: &Caller, run: &BrowserRun) -> RollbackGuard {
    let run = run.clone();
    caller.rollback_on_drop(async move |caller| RuntimeManager::from_caller(&caller).stop_run(run).await)
}
