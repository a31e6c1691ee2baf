//! Learns a tool from a browsed task, and verifies that the tool's result contains the task's answer.

use porthole_recipe::{InputValues, SiteToolKind, learn::LearningRequest};
use porthole_wire::Id;
use serde_json::{Value, json};

use super::{
    SiteRunStatus,
    lease::{LeasedRun, RunInterrupt},
    record::RunStage,
    state::RunPhase,
};
use crate::{
    browse::BrowseSession,
    context::call::ToolContext,
    site_tools::{
        catalog::Catalog,
        indexing,
        invoke::{check_arguments, invoke_tool},
        outcome::{ExecutionMode, RunError},
        routing::save_task_pattern,
    },
};

/// Maximum time that the answer waits for the index job. A slower job still stores its tools.
const LEARNING_TIMEOUT_SECONDS: u32 = 90;

impl LeasedRun {
    pub(super) async fn begin_learning(
        &mut self,
        call: &ToolContext,
        session: &BrowseSession<'_>,
    ) -> Result<(), RunInterrupt> {
        self.run.stage = RunStage::Answered { session: session.id().clone() };
        self.enter_phase(RunPhase::Learning);
        self.save().await?;
        let build_not_repeatable_error = || {
            RunError::new(
                "not_repeatable",
                "A task that writes, or types a secret into its search, does not become a tool.",
            )
        };
        let (procedure, inputs) = session.fetch_procedure().await?.ok_or_else(build_not_repeatable_error)?;
        session.close(false).await?;
        let (start_url, examples) = (procedure.start_url.clone(), vec![inputs.clone()]);
        let job = indexing::start_job(
            call,
            LearningRequest::LearnProcedure { procedure, examples },
            &start_url,
            false,
        )
        .await?
        .id;
        self.run.stage = RunStage::Learning { job, inputs };
        self.save().await
    }

    pub(super) async fn finish_learning(
        &mut self,
        call: &ToolContext,
        job: &Id,
        inputs: &InputValues,
    ) -> Result<(), RunInterrupt> {
        self.run.view.learned = Some(self.verify_learned_tool(call, job, inputs).await?);
        self.end(SiteRunStatus::Succeeded, None);
        Ok(())
    }

    async fn verify_learned_tool(
        &self,
        call: &ToolContext,
        job: &Id,
        inputs: &InputValues,
    ) -> Result<String, RunError> {
        let job = indexing::wait_for_job(&call.caller, job, LEARNING_TIMEOUT_SECONDS).await?;
        let task_result = self.run.view.result.clone().unwrap_or_default();
        let quotes: Vec<_> = task_result["citations"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(|citation| citation["quote"].as_str())
            .collect();
        let mut tools = Catalog::new(&call.caller).list_site_tools(&job.host).await?;
        tools.retain(|entry| {
            job.capabilities.contains(&entry.get_capability_id()) && entry.tool().kind != SiteToolKind::Detail
        });
        tools.sort_by_key(|entry| entry.tool().kind == SiteToolKind::ReadPage);
        for entry in tools {
            let values: InputValues = match entry.tool().kind {
                SiteToolKind::ReadPage if inputs.is_empty() => {
                    [("path".to_owned(), task_result["finalUrl"].as_str().unwrap_or_default().to_owned())]
                        .into()
                }
                _ => inputs
                    .clone()
                    .into_iter()
                    .filter(|(name, _)| entry.tool().example.contains_key(name))
                    .collect(),
            };
            let Ok(arguments) = check_arguments(entry.tool(), json!(values)) else { continue };
            let contains_quotes =
                |result: &Value| quotes.iter().all(|quote| porthole_recipe::has_text(result, quote));
            if invoke_tool(call, &entry, &arguments).await.is_ok_and(|output| {
                contains_quotes(&output.result)
                    && (output.execution_mode == ExecutionMode::Http || entry.tool().needs_browser())
            }) {
                let (id, request) = (entry.get_capability_id(), &self.run.request);
                // A task pattern covers only the task text, so it would lose values from `input` or from requirements.
                if request.input.is_none() && self.run.view.requirements.is_empty() {
                    save_task_pattern(
                        &call.caller,
                        entry,
                        request.task.as_deref().unwrap_or_default(),
                        request.parse_target_url()?,
                        &values,
                    )
                    .await?;
                }
                return Ok(id);
            }
        }
        let build_mismatch_error = || {
            RunError::new(
                "answer_not_in_tool",
                "No tool's result has what the answer quotes, so the next such task is browsed too.",
            )
        };
        Err(job
            .error
            .or(job.skipped.into_iter().next().map(|skipped| skipped.error))
            .unwrap_or_else(build_mismatch_error))
    }
}
