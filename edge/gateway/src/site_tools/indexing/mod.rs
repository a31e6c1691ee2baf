//! Index jobs, which learn tools. A node runs the job, and keeps the result until the job is next polled.

#[cfg(test)]
mod format_tests;

use futures::FutureExt;
use porthole_recipe::{
    RecipeError, Regression, SiteName, SiteToolKind,
    learn::{LearningRequest, LearningResult},
};
use porthole_wire::{EndReason, Id, JobError, RecordSection, RunStep};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use url::Url;

use super::{
    entry::CatalogEntry,
    learning_job::{discard_runtime, sanitize_learning_result, start_learning_run},
    outcome::RunError,
    repository::ToolRepository,
};
use crate::{
    auth::random,
    context::{
        call::ToolContext,
        caller::Caller,
        error::Error,
        secrets::{SecretStore, SignIn},
    },
    runtimes::{RuntimeManager, STEP_TIMEOUT_MS, generate_prefixed_id},
    store::account::{
        jobs::{
            AddJob, ClaimJob, FindJob, InsertOutcome, LeaseAction, MAX_JOBS_PER_KIND, SaveJob, StoredJob,
            StoredJobKind,
        },
        runtimes::FindRuns,
    },
};

pub(crate) const MAX_JOB_SECONDS: u32 = 300;
const POLL_INTERVAL: std::time::Duration = std::time::Duration::from_millis(200);
const JOB_PREFIX: &str = "idx";

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(rename = "IndexStatus")]
pub(crate) enum IndexStatus {
    Running,
    Done,
    Failed,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct IndexJob {
    pub(crate) id: Id,
    #[schemars(with = "String")]
    pub(crate) host: SiteName,
    pub(crate) status: IndexStatus,
    /// How many tools it has learned.
    indexed: usize,
    /// Their ids.
    pub(crate) capabilities: Vec<String>,
    /// What it tried in vain.
    pub(crate) skipped: Vec<SkippedPage>,
    /// Requests that might write and were blocked, each as the entry of `PORTHOLE_ALLOW_REQUESTS` that would allow it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    not_sent: Vec<String>,
    /// With `done`, why it stopped early.
    pub(crate) error: Option<RunError>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    sign_in: Option<SignIn>,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Skipped")]
pub(crate) struct SkippedPage {
    #[schemars(with = "String")]
    kind: SiteToolKind,
    url: String,
    #[serde(flatten)]
    pub(crate) error: RunError,
}

#[derive(Serialize, Deserialize)]
struct StoredIndexJob {
    #[serde(rename = "shown")]
    view: IndexJob,
    origin: String,
    /// The sites of the scope that it was started under.
    #[serde(rename = "apps")]
    allowed_sites: Option<Vec<SiteName>>,
    #[serde(rename = "run")]
    run_id: Id,
    #[serde(rename = "runtime")]
    runtime_id: Id,
    /// Whether the job counts toward the account's usage. False if it is part of a task.
    is_counted: bool,
}

impl SkippedPage {
    fn from_regression(stored: &CatalogEntry, regression: Regression) -> Self {
        let message = format!(
            "{} is kept, because the tool that was learned now {regression}. To replace it, forget it and learn it again.",
            stored.get_capability_id()
        );
        Self {
            kind: stored.tool().kind,
            url: stored.tool().get_start_url().to_string(),
            error: RunError::new("weaker_tool", message),
        }
    }
}

impl IndexJob {
    pub(crate) fn has_ended(&self) -> bool {
        self.status != IndexStatus::Running
    }
}

impl StoredIndexJob {
    fn build_row(&self) -> StoredJob {
        StoredJob { id: self.view.id.to_string(), document: json!(self).to_string(), result: None }
    }

    async fn find(caller: &Caller, id: &str) -> Result<Self, Error> {
        // Site runs are in the same table, with a different document type.
        let job =
            caller.run_command(FindJob(id.to_owned())).await?.filter(|job| job.id.starts_with(JOB_PREFIX));
        let stored_job =
            job.map(|job| crate::store::parse_document("index job", &job.document)).transpose()?;
        stored_job.ok_or(Error::NoSuchJob)
    }
}

/// Starts an index job for `learning_request`, whose start page is `url`.
pub(crate) async fn start_job(
    call: &ToolContext,
    learning_request: LearningRequest,
    url: &Url,
    is_counted: bool,
) -> Result<IndexJob, Error> {
    let (caller, host, origin) = (&call.caller, SiteName::from_url(url), url.origin().ascii_serialization());
    caller.require_in_scope(&host)?;
    let secrets = SecretStore::new(caller).find_secrets(&origin, None).await?;
    let ((), run, rollback) =
        start_learning_run(call, learning_request, secrets, Some(MAX_JOB_SECONDS)).await?;
    let view = IndexJob {
        id: generate_prefixed_id(JOB_PREFIX),
        host,
        status: IndexStatus::Running,
        indexed: 0,
        capabilities: Vec::new(),
        skipped: Vec::new(),
        not_sent: Vec::new(),
        error: None,
        sign_in: None,
    };
    let stored = StoredIndexJob {
        view,
        origin,
        allowed_sites: caller.site_scope.as_ref().map(|scope| scope.sites.clone()),
        run_id: run.id,
        runtime_id: run.runtime_id,
        is_counted,
    };
    if !matches!(
        caller
            .run_command(AddJob {
                kind: StoredJobKind::Index,
                job: stored.build_row(),
                idempotency_key: None
            })
            .await?,
        InsertOutcome::Inserted
    ) {
        return Err(Error::LimitReached(format!(
            "An account may start {MAX_JOBS_PER_KIND} index jobs a day."
        )));
    }
    rollback.disarm();
    let (background_caller, id) = (caller.clone(), stored.view.id.clone());
    (caller.spawner.0)(
        async move { drop(wait_for_job(&background_caller, &id, MAX_JOB_SECONDS + 10).await) }.boxed(),
    );
    Ok(stored.view)
}

/// Returns the job `id` when it ends, or its current state after `timeout_seconds`.
pub(crate) async fn wait_for_job(caller: &Caller, id: &Id, timeout_seconds: u32) -> Result<IndexJob, Error> {
    let (deadline, backends) =
        (caller.state.now_ms() + i64::from(timeout_seconds) * 1000, caller.build_backends());
    let mut has_waited = false;
    loop {
        let StoredIndexJob { view: job, run_id: run, .. } = collect_job_result(caller, id.as_str()).await?;
        caller.require_in_scope(&job.host)?;
        let Some(remaining_ms) =
            u32::try_from(deadline - caller.state.now_ms()).ok().filter(|ms| *ms > 100 && !job.has_ended())
        else {
            return Ok(job);
        };
        // Another request may be saving its tools.
        if std::mem::replace(&mut has_waited, true) {
            backends.clock.sleep(POLL_INTERVAL).await;
        }
        if let Ok(run_host) = RuntimeManager::from_caller(caller).find_record_host(&run).await {
            run_host
                .execute_step::<()>(&backends, &run, RunStep::AwaitEnd, remaining_ms.min(STEP_TIMEOUT_MS))
                .await
                .ok();
        }
    }
}

pub(crate) async fn has_job_ended(caller: &Caller, id: &str) -> bool {
    collect_job_result(caller, id).await.is_ok_and(|stored| stored.view.has_ended())
}

/// Saves the job's tools, if its node has finished.
async fn collect_job_result(caller: &Caller, id: &str) -> Result<StoredIndexJob, Error> {
    let mut stored = StoredIndexJob::find(caller, id).await?;
    if stored.view.has_ended() {
        return Ok(stored);
    }
    let run =
        RuntimeManager::from_caller(caller).list_runs(FindRuns::ByRunId(stored.run_id.clone())).await?.pop();
    let (end_reason, holder) =
        (run.map_or(Some(EndReason::Stopped), |run| run.get_end_reason()), random::generate_id());
    let Some(reason) = end_reason else { return Ok(stored) };
    if caller
        .run_command(ClaimJob { id: id.to_owned(), lease_holder: holder.clone(), is_forced: false })
        .await?
        .is_none()
    {
        return StoredIndexJob::find(caller, id).await;
    }
    let read_result = async {
        Ok(RuntimeManager::from_caller(caller)
            .find_record_host(&stored.run_id)
            .await?
            .execute_step(
                &caller.build_backends(),
                &stored.run_id,
                RunStep::Read(RecordSection::LearningResult),
                STEP_TIMEOUT_MS,
            )
            .await?)
    };
    let learning_result: Option<LearningResult> = match read_result.await {
        // The node still has the tools, and the next poll requests them again.
        Err(Error::Store | Error::Node(JobError::Busy | JobError::Deadline(_) | JobError::NodeLost))
            if reason == EndReason::Stopped =>
        {
            return Ok(stored);
        }
        read_result => read_result.ok().flatten(),
    };
    let learning_result = learning_result.unwrap_or_else(|| LearningResult {
        error: Some(JobError::RunEnded(reason).into()),
        ..LearningResult::default()
    });
    finish_job(caller, &mut stored, learning_result).await?;
    let is_saved = caller
        .run_command(SaveJob {
            id: id.to_owned(),
            lease_holder: holder,
            job: Some(stored.build_row()),
            lease_action: LeaseAction::Finish,
        })
        .await?;
    if is_saved && stored.is_counted && stored.view.indexed > 0 {
        caller.record_usage("site_index").await?;
    }
    if is_saved {
        discard_runtime(caller, &stored.runtime_id).await;
    }
    Ok(stored)
}

async fn finish_job(
    caller: &Caller,
    stored: &mut StoredIndexJob,
    learning_result: LearningResult,
) -> Result<(), Error> {
    let LearningResult {
        mut tools,
        mut skipped,
        mut error,
        login_origin: login_url,
        blocked_requests: not_sent,
        ..
    } = sanitize_learning_result(
        learning_result,
        &SecretStore::new(caller).find_secrets(&stored.origin, None).await?,
    );
    if stored
        .allowed_sites
        .as_ref()
        .is_some_and(|allowed_sites| tools.iter().any(|tool| !allowed_sites.contains(&tool.get_site_name())))
    {
        (tools, skipped, error) = (Vec::new(), Vec::new(), Some(JobError::NotInScope.into()));
    }
    let job = &mut stored.view;
    job.not_sent = not_sent;
    if error.iter().chain(skipped.iter().map(|(.., error)| error)).any(RecipeError::needs_sign_in) {
        let origin = login_url
            .filter(|login_url| SiteName::from_url(login_url) == job.host)
            .map(|login_url| login_url.origin().ascii_serialization());
        job.sign_in =
            Some(SecretStore::new(caller).request_sign_in(origin.as_ref().unwrap_or(&stored.origin)).await?);
    }
    job.error = error.map(|error| match error {
        RecipeError::JobFailed(JobError::RunEnded(reason)) => RunError::new(
            "run_ended",
            format!("The browser run of the index job has ended: {reason}. Try again."),
        ),
        error => error.into(),
    });
    job.skipped = skipped
        .into_iter()
        .map(|(kind, url, error)| SkippedPage { kind, url: url.into(), error: error.into() })
        .collect();
    match ToolRepository::new(caller).store_learned_tools(tools).await {
        Ok(outcomes) => {
            job.capabilities = outcomes.iter().map(|(entry, _)| entry.get_capability_id()).collect();
            job.host = outcomes.first().map_or(job.host.clone(), |(first, _)| first.tool().get_site_name());
            job.skipped.extend(
                outcomes.iter().filter_map(|(entry, regression)| {
                    Some(SkippedPage::from_regression(entry, (*regression)?))
                }),
            );
        }
        Err(error @ Error::LimitReached(_)) => job.error = Some(error.into()),
        Err(error) => return Err(error),
    }
    job.indexed = job.capabilities.len();
    job.status =
        if job.indexed == 0 && job.error.is_some() { IndexStatus::Failed } else { IndexStatus::Done };
    Ok(())
}
