//! The endpoints that start, respond to and cancel a site run.

use http::Method;
use schemars::JsonSchema;
use serde::Deserialize;

use super::operation::{AsyncResponse, NoArgs, Operation, RestContext, define_operation};
use crate::{
    context::error::Error,
    site_tools::{
        runs,
        runs::{RequirementReply, SiteRunView},
    },
    tools::site_tools::SiteRunArgs,
};

const DEFAULT_WAIT_SECONDS: u32 = 5;

pub(super) fn list_operations() -> Vec<Operation> {
    vec![
        define_operation(
            Method::POST,
            "/runs",
            "Run a task or a tool. The header Idempotency-Key makes it safe to send again",
            start_run,
        ),
        define_operation(
            Method::POST,
            "/runs/{runId}/responses",
            "Answer what a run waits for",
            respond_to_run,
        ),
        define_operation(
            Method::POST,
            "/runs/{runId}/cancel",
            "Cancel a run, unless it has ended",
            cancel_run,
        ),
    ]
}

fn to_async_response(run: SiteRunView) -> AsyncResponse<SiteRunView> {
    let is_in_progress = run.status.is_in_progress();
    AsyncResponse(run, is_in_progress)
}

async fn start_run(context: RestContext, args: SiteRunArgs) -> Result<AsyncResponse<SiteRunView>, Error> {
    let run = args.start_run(&context.caller, context.idempotency_key, DEFAULT_WAIT_SECONDS).await?;
    match &run.error {
        Some(error) if error.code == "quota_exceeded" => Err(Error::QuotaExceeded(error.message.clone())),
        _ => Ok(to_async_response(run)),
    }
}

// Spelled as in the API that this one follows. Either spelling is taken.
#[derive(Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
#[schemars(rename = "Answering")]
struct RespondArgs {
    /// Nothing is done unless the run is still at this revision.
    expected_state_revision: Option<u32>,
    responses: Vec<RequirementReply>,
    /// How long to wait for the run to end, or to need another answer. Without it: 5.
    #[schemars(range(max = 50))]
    wait_seconds: Option<u32>,
}

async fn respond_to_run(
    context: RestContext,
    RespondArgs { expected_state_revision, responses, wait_seconds }: RespondArgs,
) -> Result<AsyncResponse<SiteRunView>, Error> {
    runs::submit_replies(
        &context.caller,
        &context.parse_path_id(0)?,
        expected_state_revision,
        &responses,
        wait_seconds.unwrap_or(DEFAULT_WAIT_SECONDS),
    )
    .await
    .map(to_async_response)
}

async fn cancel_run(context: RestContext, _: NoArgs) -> Result<SiteRunView, Error> {
    runs::cancel_run(&context.caller, &context.parse_path_id(0)?).await
}
