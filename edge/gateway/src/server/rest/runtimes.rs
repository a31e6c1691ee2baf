//! The `/runtimes` endpoints, including those for pages.

use http::Method;
use porthole_wire::{EndReason, Id, JobError, PageInfo, RunStep, collapse_whitespace, limits};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{
    browser_runs::Status,
    operation::{List, NoArgs, Operation, RestContext, define_operation},
};
use crate::{
    context::{arguments::parse_url, error::Error},
    platform::time::format_timestamp,
    runtimes::{RuntimeManager, RuntimeOptions, STEP_TIMEOUT_MS, urls::ConnectionUrls},
    store::account::runtimes::{BrowserRun, Runtime},
};

const MAX_METADATA_BYTES: usize = 4 << 10;

pub(super) fn list_operations() -> Vec<Operation> {
    vec![
        define_operation(
            Method::POST,
            "/runtimes",
            "Create a runtime. One without a profile starts at once",
            create_runtime,
        ),
        define_operation(Method::GET, "/runtimes", "List runtimes, newest first", list_runtimes),
        define_operation(
            Method::GET,
            "/runtimes/{runtimeId}",
            "Get a runtime, with its connection while it runs",
            get_runtime,
        ),
        define_operation(
            Method::DELETE,
            "/runtimes/{runtimeId}",
            "Stop a runtime, and erase it with its profile and its runs",
            delete_runtime,
        ),
        define_operation(
            Method::POST,
            "/runtimes/{runtimeId}/start",
            "Start a run, unless one is active",
            start_runtime,
        ),
        define_operation(Method::POST, "/runtimes/{runtimeId}/stop", "End the active run", stop_runtime),
        define_operation(
            Method::POST,
            "/runtimes/{runtimeId}/pages",
            "Open a page, wait for it to load, and make it active",
            open_page,
        ),
        define_operation(Method::GET, "/runtimes/{runtimeId}/pages", "List the open pages", list_pages),
        define_operation(Method::GET, "/runtimes/{runtimeId}/pages/{pageId}", "Get a page", get_page),
        define_operation(
            Method::POST,
            "/runtimes/{runtimeId}/pages/{pageId}/activate",
            "Make a page the active one",
            activate_page,
        ),
        define_operation(
            Method::DELETE,
            "/runtimes/{runtimeId}/pages/{pageId}",
            "Close a page, and list the rest",
            close_page,
        ),
    ]
}

#[derive(Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(rename = "Kind")]
enum RuntimeKind {
    #[default]
    Browser,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(deny_unknown_fields)]
#[schemars(rename = "Config")]
struct RuntimeConfig {
    /// A run ends after this long without use. Without it: 300.
    #[schemars(range(min = 1, max = limits::MAX_RUN_SECONDS))]
    idle_timeout_seconds: Option<u32>,
    /// A run ends after this long in any case. Without it: the account's limit.
    #[schemars(range(min = 1, max = limits::MAX_RUN_SECONDS))]
    max_duration_seconds: Option<u32>,
}

#[derive(Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
#[schemars(rename = "Creation")]
struct CreateRuntimeArgs {
    #[serde(default, rename = "type")]
    _kind: RuntimeKind,
    #[schemars(length(max = 100))]
    name: Option<String>,
    /// Keep cookies and storage from run to run.
    #[serde(default)]
    profile: bool,
    /// Keep a screenshot of the active page each second in which it has changed.
    #[serde(default)]
    recording: bool,
    /// Start a run now. Without it: only if there is no profile.
    start: Option<bool>,
    config: Option<RuntimeConfig>,
    /// Anything of yours, up to 4 KiB.
    metadata: Option<Map<String, Value>>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "Runtime")]
struct RuntimeResponse {
    id: Id,
    #[serde(rename = "type")]
    kind: RuntimeKind,
    name: String,
    /// That of its last run.
    status: Status,
    profile: bool,
    recording: bool,
    config: RuntimeConfig,
    metadata: Map<String, Value>,
    created_at: String,
    /// Its active or last run.
    run_id: Option<Id>,
    end_reason: Option<EndReason>,
    connection: Option<ConnectionUrls>,
    /// Whether this request started a run.
    #[serde(skip_serializing_if = "Option::is_none")]
    started: Option<bool>,
    /// Whether this request ended one.
    #[serde(skip_serializing_if = "Option::is_none")]
    stopped: Option<bool>,
}

impl RestContext {
    fn build_runtime_response(&self, runtime: Runtime, run: Option<&BrowserRun>) -> RuntimeResponse {
        let active_run = run.filter(|run| run.get_end_reason().is_none() && run.node.is_some());
        RuntimeResponse {
            id: runtime.id,
            kind: RuntimeKind::Browser,
            name: runtime.name,
            status: run.map_or(Status::Stopped, Status::from_run),
            profile: runtime.has_profile,
            recording: runtime.records_screen,
            config: RuntimeConfig {
                idle_timeout_seconds: Some(runtime.idle_timeout_seconds),
                max_duration_seconds: Some(runtime.max_duration_seconds),
            },
            metadata: runtime.metadata,
            created_at: format_timestamp(runtime.created_at),
            run_id: run.map(|run| run.id.clone()),
            end_reason: run.and_then(BrowserRun::get_end_reason),
            // A gated run has no connection URLs, because they would bypass the approval gate.
            connection: active_run
                .filter(|run| run.start_origin.is_none())
                .map(|run| ConnectionUrls::from_run(run, &self.caller.state, &self.origin)),
            started: None,
            stopped: None,
        }
    }

    async fn execute_page_step(&self, step: RunStep) -> Result<Vec<PageInfo>, Error> {
        RuntimeManager::from_caller(&self.caller)
            .execute_step(&self.parse_path_id(0)?, step, STEP_TIMEOUT_MS)
            .await
    }

    fn select_page(&self, pages: Vec<PageInfo>) -> Result<PageInfo, Error> {
        let id = &self.parse_path_id(1)?;
        Ok(pages.into_iter().find(|page| page.id == *id).ok_or(JobError::NoSuchPage)?)
    }
}

async fn create_runtime(
    context: RestContext,
    CreateRuntimeArgs { name, profile, recording, start, config, metadata, .. }: CreateRuntimeArgs,
) -> Result<RuntimeResponse, Error> {
    let (config, metadata) = (config.unwrap_or_default(), metadata.unwrap_or_default());
    if serde_json::json!(metadata).to_string().len() > MAX_METADATA_BYTES {
        return Err(Error::InvalidRequest(format!("metadata must be at most {MAX_METADATA_BYTES} bytes.")));
    }
    let options = RuntimeOptions {
        name: collapse_whitespace(&name.unwrap_or_default()),
        has_profile: profile,
        records_screen: recording,
        idle_timeout_seconds: config.idle_timeout_seconds,
        max_duration_seconds: config.max_duration_seconds,
        metadata,
    };
    if !start.unwrap_or(!profile) {
        return Ok(context.build_runtime_response(
            RuntimeManager::from_caller(&context.caller).create(options).await?,
            None,
        ));
    }
    let (lease, backends) = context.caller.acquire_quota().await?;
    let start_result = RuntimeManager::new(&context.caller, backends).create_and_start(options, None).await;
    lease.release(start_result.is_ok().then_some("runtime"));
    let (runtime, run, rollback) = start_result?;
    rollback.disarm();
    Ok(RuntimeResponse { started: Some(true), ..context.build_runtime_response(runtime, Some(&run)) })
}

async fn list_runtimes(context: RestContext, _: NoArgs) -> Result<List<RuntimeResponse>, Error> {
    let runtimes = RuntimeManager::from_caller(&context.caller).list().await?;
    Ok(List {
        data: runtimes
            .into_iter()
            .map(|(runtime, run)| context.build_runtime_response(runtime, run.as_ref()))
            .collect(),
    })
}

async fn get_runtime(context: RestContext, _: NoArgs) -> Result<RuntimeResponse, Error> {
    let (runtime, run) =
        RuntimeManager::from_caller(&context.caller).find(&context.parse_path_id(0)?).await?;
    Ok(context.build_runtime_response(runtime, run.as_ref()))
}

#[derive(Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
#[schemars(rename = "Deletion")]
struct DeleteRuntimeArgs {
    /// Delete it even if its profile cannot be erased, because its node has gone.
    #[serde(default)]
    force: bool,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Deleted")]
struct DeleteRuntimeResponse {
    id: Id,
    deleted: bool,
}

async fn delete_runtime(
    context: RestContext,
    DeleteRuntimeArgs { force }: DeleteRuntimeArgs,
) -> Result<DeleteRuntimeResponse, Error> {
    RuntimeManager::from_caller(&context.caller).delete(&context.parse_path_id(0)?, force).await?;
    Ok(DeleteRuntimeResponse { id: context.parse_path_id(0)?, deleted: true })
}

async fn start_runtime(context: RestContext, _: NoArgs) -> Result<RuntimeResponse, Error> {
    let (id, (lease, backends)) = (&context.parse_path_id(0)?, context.caller.acquire_quota().await?);
    let result = RuntimeManager::new(&context.caller, backends).ensure_running(id).await;
    lease.release(matches!(result, Ok((.., true))).then_some("runtime"));
    result.map(|(runtime, run, is_new)| RuntimeResponse {
        started: Some(is_new),
        ..context.build_runtime_response(runtime, Some(&run))
    })
}

async fn stop_runtime(context: RestContext, _: NoArgs) -> Result<RuntimeResponse, Error> {
    let (runtime, run, has_stopped) =
        RuntimeManager::from_caller(&context.caller).stop(&context.parse_path_id(0)?).await?;
    Ok(RuntimeResponse {
        stopped: Some(has_stopped),
        ..context.build_runtime_response(runtime, run.as_ref())
    })
}

#[derive(Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
#[schemars(rename = "Opening")]
struct OpenPageArgs {
    /// The page to open (http or https).
    url: String,
}

async fn open_page(context: RestContext, OpenPageArgs { url }: OpenPageArgs) -> Result<PageInfo, Error> {
    let (id, url) = (&context.parse_path_id(0)?, parse_url(&url)?);
    let (lease, backends) = context.caller.acquire_quota().await?;
    let result = RuntimeManager::new(&context.caller, backends)
        .execute_step(id, RunStep::OpenPage(url), STEP_TIMEOUT_MS.min(lease.allowance.max_timeout_ms))
        .await;
    lease.release(result.is_ok().then_some("page_open"));
    result
}

async fn list_pages(context: RestContext, _: NoArgs) -> Result<List<PageInfo>, Error> {
    Ok(List { data: context.execute_page_step(RunStep::ListPages).await? })
}

async fn get_page(context: RestContext, _: NoArgs) -> Result<PageInfo, Error> {
    context.select_page(context.execute_page_step(RunStep::ListPages).await?)
}

async fn activate_page(context: RestContext, _: NoArgs) -> Result<PageInfo, Error> {
    context.select_page(context.execute_page_step(RunStep::ActivatePage(context.parse_path_id(1)?)).await?)
}

async fn close_page(context: RestContext, _: NoArgs) -> Result<List<PageInfo>, Error> {
    Ok(List { data: context.execute_page_step(RunStep::ClosePage(context.parse_path_id(1)?)).await? })
}
