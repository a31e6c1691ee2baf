//! Starts a browser run that learns tools, and sanitizes its result.

use porthole_recipe::{
    RecipeError,
    learn::{LearningRequest, LearningResult},
};
use porthole_wire::{Id, Redactor, RunStep, SiteSecret, limits};
use serde::de::DeserializeOwned;
use serde_json::json;

use crate::{
    context::{
        call::ToolContext,
        caller::{Caller, RollbackGuard},
        error::Error,
    },
    nodes::sanitize,
    runtimes::{RunOwner, RuntimeManager, RuntimeOptions},
    store::account::runtimes::{BrowserRun, LEARN_RUNTIME_NAME},
};

/// Maximum number of tools that are accepted from one learning request.
pub(crate) const MAX_LEARNED_TOOLS: usize = 12;

pub(crate) fn build_redactor(secrets: &[SiteSecret]) -> Redactor {
    let mut redactor = Redactor::default();
    secrets.iter().filter(|secret| secret.is_sensitive()).for_each(|secret| _ = redactor.add_secret(secret));
    redactor
}

/// Starts a runtime for `learning_request`. It is deleted on drop unless the returned `RollbackGuard` is disarmed.
pub(crate) async fn start_learning_run<T: DeserializeOwned>(
    call: &ToolContext,
    learning_request: LearningRequest,
    secrets: Vec<SiteSecret>,
    detached_seconds: Option<u32>,
) -> Result<(T, BrowserRun, RollbackGuard), Error> {
    let runtimes = RuntimeManager::from_context(call);
    let total_seconds = detached_seconds.map(|seconds| seconds.min(runtimes.get_max_run_seconds()));
    let options = RuntimeOptions {
        name: LEARN_RUNTIME_NAME.to_owned(),
        max_duration_seconds: total_seconds,
        ..RuntimeOptions::default()
    };
    let (_, run, rollback) =
        runtimes.create_and_start(options, Some((String::new(), RunOwner::Internal))).await?;
    let run_host = runtimes.resolve_host(run.node.as_ref().ok_or(Error::StartInProgress)?).await?;
    let learning_request = match &call.caller.site_scope {
        Some(scope) => {
            LearningRequest::Scoped { request: learning_request.into(), sites: scope.sites.clone() }
        }
        None => learning_request,
    };
    let step =
        RunStep::Learn { request: json!(learning_request), secrets, is_detached: detached_seconds.is_some() };
    Ok((runtimes.execute_step_on(run.clone(), &run_host, step, call.max_timeout_ms).await?, run, rollback))
}

/// Runs `learning_request` to completion within this call's timeout.
pub(crate) async fn run_learning_job(
    call: &ToolContext,
    learning_request: LearningRequest,
    secrets: &[SiteSecret],
) -> Result<LearningResult, Error> {
    let (learning_result, run, rollback) =
        start_learning_run(call, learning_request, secrets.to_vec(), None).await?;
    discard_runtime(&call.caller, &run.runtime_id).await;
    rollback.disarm();
    Ok(sanitize_learning_result(learning_result, secrets))
}

pub(crate) async fn discard_runtime(caller: &Caller, runtime: &Id) {
    RuntimeManager::from_caller(caller).delete(runtime, true).await.ok();
}

/// Limits the sizes in `learning_result`, because an account's node is untrusted, and removes everything that contains
/// one of `secrets`.
pub(crate) fn sanitize_learning_result(
    mut learning_result: LearningResult,
    secrets: &[SiteSecret],
) -> LearningResult {
    let redactor = build_redactor(secrets);
    learning_result
        .tools
        .retain(|tool| tool.is_valid() && redactor.find_secrets(&json!(tool).to_string()).next().is_none());
    learning_result.tools.truncate(MAX_LEARNED_TOOLS + 1);
    learning_result.skipped.retain(|(_, url, _)| {
        url.as_str().len() <= 500 && redactor.find_secrets(url.as_str()).next().is_none()
    });
    learning_result.skipped.truncate(MAX_LEARNED_TOOLS);
    learning_result
        .blocked_requests
        .retain(|pattern| pattern.len() <= 1_000 && redactor.find_secrets(pattern).next().is_none());
    learning_result.blocked_requests.truncate(limits::MAX_LISTED_REQUESTS);
    for error in learning_result.skipped.iter_mut().map(|(.., error)| error).chain(&mut learning_result.error)
    {
        if let RecipeError::JobFailed(failure) = error {
            *failure = sanitize::sanitize_failure(failure.clone());
        }
    }
    learning_result
}
