//! Starts a site run, or calls a site tool directly.

use serde_json::{Value, json};

use super::{
    SiteRunRequest,
    executor::find_missing_inputs,
    poll::poll_run,
    record::{RunStage, SiteRun},
    state::SiteRunView,
};
use crate::{
    context::{
        call::ToolContext, caller::Caller, error::Error, secrets::SecretStore,
        site_allowlist::parse_site_names,
    },
    site_tools::{
        catalog::Catalog,
        entry::CatalogEntry,
        invoke::{check_arguments, invoke_tool},
        learning_job::build_redactor,
    },
    store::account::jobs::{AddJob, InsertOutcome, MAX_JOBS_PER_KIND, StoredJobKind},
};

const MAX_REQUEST_BYTES: usize = 12 << 10;

/// Calls the tool of `entry`. A tool only reads, so the run needs no job lease and is stored after it has ended.
pub(crate) async fn run_tool_call(
    caller: &Caller,
    entry: &CatalogEntry,
    arguments: Value,
) -> Result<SiteRunView, Error> {
    let arguments = check_arguments(entry.tool(), arguments)?;
    let (lease, backends) = caller.acquire_quota().await?;
    let mut run = SiteRun::new(caller, SiteRunRequest::default(), Some(vec![entry.tool().get_site_name()]));
    run.view.capability_id = Some(entry.get_capability_id());
    run.view.end_with_outcome(
        invoke_tool(
            &ToolContext::without_progress(caller.clone(), backends, lease.allowance.max_timeout_ms),
            entry,
            &arguments,
        )
        .await,
        caller.state.now_ms(),
    );
    run.stage = RunStage::Finished;
    lease.release(run.view.verified.then_some("site_call"));
    let job = run.build_row();
    caller.run_command(AddJob { kind: StoredJobKind::Call, job, idempotency_key: None }).await.ok();
    Ok(run.view)
}

/// Starts a run, and returns it when it ends or needs input, or after `wait_seconds`.
pub(crate) async fn start_run(
    caller: &Caller,
    request: SiteRunRequest,
    idempotency_key: Option<String>,
    wait_seconds: u32,
) -> Result<SiteRunView, Error> {
    if request.capability.is_some() == request.task.is_some() {
        return Err(Error::InvalidRequest("Pass either capability or task.".to_owned()));
    } else if json!(request).to_string().len() > MAX_REQUEST_BYTES {
        return Err(Error::InvalidRequest(format!(
            "A run's task, targetUrl and input may have {MAX_REQUEST_BYTES} bytes together."
        )));
    }
    let requested_sites = request
        .allowed_destinations
        .as_ref()
        .map(|allowed_sites| parse_site_names(allowed_sites.iter().map(String::as_str)))
        .transpose()?;
    let allowed_sites = requested_sites.or(caller.site_scope.as_ref().map(|scope| scope.sites.clone()));
    let mut run = SiteRun::new(
        caller,
        request,
        allowed_sites.map(|allowed_sites| {
            allowed_sites.into_iter().filter(|site_name| caller.is_in_scope(site_name)).collect()
        }),
    );
    let (scoped_caller, site) =
        (caller.with_site_allowlist(run.allowed_sites.clone()), run.request.parse_site_name()?);
    site.iter().try_for_each(|site| scoped_caller.require_in_scope(site))?;
    if let Some(capability) = &run.request.capability {
        find_missing_inputs(
            &Catalog::new(&scoped_caller).find_tool(capability, site.as_ref()).await?,
            &run.request.input.clone().unwrap_or_default(),
        )?;
    }
    if let Some((task, url)) = run.request.task.clone().zip(run.request.parse_target_url()?) {
        run.request.task = Some(
            build_redactor(
                &SecretStore::new(caller).find_secrets(&url.origin().ascii_serialization(), None).await?,
            )
            .redact(&task),
        );
    }
    let id = match caller
        .run_command(AddJob { kind: StoredJobKind::Task, job: run.build_row(), idempotency_key })
        .await?
    {
        InsertOutcome::Inserted => run.view.run_id,
        InsertOutcome::Duplicate(job) => {
            Some(SiteRun::from_job(caller, &job)?)
                .filter(|existing_run| existing_run.fingerprint == run.fingerprint)
                .ok_or(Error::IdempotencyConflict)?
                .view
                .run_id
        }
        InsertOutcome::LimitReached => {
            return Err(Error::LimitReached(format!(
                "An account may start {MAX_JOBS_PER_KIND} runs a day. Call site tools directly, which has no such limit."
            )));
        }
    };
    poll_run(caller, &id, wait_seconds).await
}
