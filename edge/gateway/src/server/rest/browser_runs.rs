//! The `/runs` endpoints, including the records that nodes store for each run.

use axum::{
    body::Body,
    response::{IntoResponse, Response},
};
use base64::{Engine, prelude::BASE64_STANDARD};
use futures::stream;
use http::{Method, header};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use porthole_wire::{
    BoundedList, EndReason, Id, JobError, PageCall, RecordSection, RunEvent, RunFile, RunStep, Usage,
};
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::operation::{List, NoArgs, Operation, ResponseBody, RestContext, WaitArgs, define_operation};
use crate::{
    context::error::Error,
    platform::time::format_timestamp,
    runtimes::{RunHost, RuntimeManager, STEP_TIMEOUT_MS, urls::Recording},
    site_tools::{
        runs,
        runs::{RUN_ID_PREFIX, SiteRunView},
    },
    store::account::runtimes::{BrowserRun, FindRuns},
};

pub(super) fn list_operations() -> Vec<Operation> {
    use RecordSection::{Calls, Files, Screenshots};
    let get = Method::GET;
    vec![
        define_operation(get.clone(), "/runs", "List the runs of browsers, newest first", list_runs),
        define_operation(get.clone(), "/runs/{runId}", "Get a run", get_run),
        define_operation(get.clone(), "/runs/{runId}/events", "List what happened", list_events),
        define_operation(
            get.clone(),
            "/runs/{runId}/calls",
            "List the calls of page tools",
            |context, NoArgs {}| list_entries::<PageCall>(context, Calls),
        ),
        define_operation(get.clone(), "/runs/{runId}/files", "List the downloads", |context, NoArgs {}| {
            list_entries::<RunFile>(context, Files)
        }),
        define_operation(
            get.clone(),
            "/runs/{runId}/files/{fileId}",
            "Get a download",
            |context, NoArgs {}| download_file(context, Files),
        ),
        define_operation(
            get.clone(),
            "/runs/{runId}/screenshots",
            "List the screenshots",
            |context, NoArgs {}| list_entries::<RunFile>(context, Screenshots),
        ),
        define_operation(
            get,
            "/runs/{runId}/screenshots/{fileId}",
            "Get a screenshot, as a JPEG",
            |context, NoArgs {}| download_file(context, Screenshots),
        ),
    ]
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(super) enum Status {
    Active,
    Stopped,
    Failed,
}

impl Status {
    pub(super) fn from_run(run: &BrowserRun) -> Self {
        run.get_end_reason()
            .map_or(Self::Active, |reason| if reason.is_failure() { Self::Failed } else { Self::Stopped })
    }
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "Run")]
struct RunResponse {
    id: Id,
    runtime_id: Id,
    status: Status,
    started_at: String,
    ended_at: Option<String>,
    end_reason: Option<EndReason>,
    recording: Recording,
    /// Unknown, if its node was lost.
    usage: Option<Usage>,
}

impl From<BrowserRun> for RunResponse {
    fn from(run: BrowserRun) -> Self {
        Self {
            status: Status::from_run(&run),
            started_at: format_timestamp(run.started_at),
            ended_at: run.state.termination.map(|(_, at)| format_timestamp(at)),
            end_reason: run.get_end_reason(),
            recording: Recording { enabled: run.records_screen },
            usage: Some(run.state.usage).filter(|usage| usage.seconds > 0),
            id: run.id,
            runtime_id: run.runtime_id,
        }
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(deny_unknown_fields)]
#[schemars(rename = "Filter")]
struct ListRunsArgs {
    /// Only the runs of this runtime.
    runtime_id: Option<Id>,
}

async fn list_runs(
    context: RestContext,
    ListRunsArgs { runtime_id }: ListRunsArgs,
) -> Result<List<RunResponse>, Error> {
    let runs = RuntimeManager::from_caller(&context.caller)
        .list_runs(runtime_id.map_or(FindRuns::All, FindRuns::ByRuntimeId))
        .await?;
    Ok(List { data: runs.into_iter().map(RunResponse::from).collect() })
}

/// A browser's run and a site's are under one path, and their ids tell them apart.
#[derive(Serialize, JsonSchema)]
#[serde(untagged)]
#[schemars(rename = "{B}Or{S}")]
enum Either<B, S> {
    Browser(B),
    Site(S),
}

async fn get_run(
    context: RestContext,
    WaitArgs { wait_seconds }: WaitArgs,
) -> Result<Either<RunResponse, SiteRunView>, Error> {
    let id = context.parse_path_id(0)?;
    if id.as_str().starts_with(RUN_ID_PREFIX) {
        return runs::poll_run(&context.caller, &id, wait_seconds).await.map(Either::Site);
    }
    Ok(Either::Browser(
        RuntimeManager::from_caller(&context.caller)
            .list_runs(FindRuns::ByRunId(id))
            .await?
            .pop()
            .ok_or(Error::NoSuchRun)?
            .into(),
    ))
}

async fn list_events(
    context: RestContext,
    _: NoArgs,
) -> Result<Either<BoundedList<RunEvent>, List<runs::SiteRunEvent>>, Error> {
    let id = context.parse_path_id(0)?;
    if id.as_str().starts_with(RUN_ID_PREFIX) {
        return Ok(Either::Site(List { data: runs::poll_run(&context.caller, &id, 0).await?.events }));
    }
    list_entries(context, RecordSection::Events).await.map(Either::Browser)
}

async fn read_record<T: DeserializeOwned>(
    context: &RestContext,
    part: RecordSection,
) -> Result<(RunHost, BoundedList<T>), Error> {
    let host =
        RuntimeManager::from_caller(&context.caller).find_record_host(&context.parse_path_id(0)?).await?;
    let entries = host
        .execute_step(
            &context.caller.build_backends(),
            &context.parse_path_id(0)?,
            RunStep::Read(part),
            STEP_TIMEOUT_MS,
        )
        .await?;
    Ok((host, entries))
}

async fn list_entries<T: DeserializeOwned>(
    context: RestContext,
    part: RecordSection,
) -> Result<BoundedList<T>, Error> {
    Ok(read_record(&context, part).await?.1)
}

struct FileResponse(Response);

impl ResponseBody for FileResponse {
    fn build_schema(_: &mut SchemaGenerator) -> Option<Schema> {
        None
    }

    fn into_response(self) -> Response {
        self.0
    }
}

/// Streams the file from the node in chunks. The response is aborted if a chunk is missing.
async fn download_file(context: RestContext, part: RecordSection) -> Result<FileResponse, Error> {
    let ((host, files), id) = (read_record::<RunFile>(&context, part).await?, &context.parse_path_id(1)?);
    let RunFile { id, name, size_bytes, .. } =
        files.data.into_iter().find(|file| file.id == *id).ok_or(JobError::NoSuchFile)?;
    let source = (host, context.caller.build_backends(), context.parse_path_id(0)?, id);
    let chunks = stream::try_unfold((source, 0), move |(source, offset)| async move {
        if offset >= size_bytes {
            return Ok(None);
        }
        let (host, backends, run, id) = &source;
        let chunk: String = host
            .execute_step(backends, run, RunStep::File { id: id.clone(), offset }, STEP_TIMEOUT_MS)
            .await?;
        let chunk = BASE64_STANDARD
            .decode(chunk)
            .ok()
            .filter(|chunk| !chunk.is_empty())
            .ok_or(JobError::NoSuchFile)?;
        let next_offset = offset + chunk.len() as u64;
        Ok::<_, JobError>(Some((chunk, (source, next_offset))))
    });
    // The content is untrusted, so a browser must never render it on this origin.
    let headers = [
        (
            header::CONTENT_TYPE,
            if part == RecordSection::Files { "application/octet-stream" } else { "image/jpeg" }.to_owned(),
        ),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff".to_owned()),
        (
            header::CONTENT_DISPOSITION,
            format!(
                "attachment; filename*=UTF-8''{}",
                utf8_percent_encode(name.as_untrusted_str(), NON_ALPHANUMERIC)
            ),
        ),
    ];
    Ok(FileResponse(IntoResponse::into_response((headers, Body::from_stream(chunks)))))
}
