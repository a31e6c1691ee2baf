//! Calls a site tool: replays it over HTTP, renews the sign-in at most once, and falls back to the browser.

use porthole_recipe::{RecipeError, SiteSession, Tool, ToolMethod, learn::LearningRequest};
use porthole_wire::{JobError, SiteSecret};
use serde_json::{Value, json};

use super::{
    entry::CatalogEntry,
    learning_job,
    learning_job::build_redactor,
    outcome::{ExecutionMode, RunError, ToolOutput},
    read_page::read_site_page,
    repository::ToolRepository,
    truncate::truncate_result,
};
use crate::{
    auth::Permission,
    context::{arguments, call::ToolContext, error::Error, secrets::SecretStore},
    store::StoreError,
};

/// A result must fit in one row of the store.
const MAX_RESULT_BYTES: usize = 1 << 20;

pub(crate) fn check_arguments(tool: &Tool, input: Value) -> Result<Value, Error> {
    let schema = tool.build_input_schema();
    let has_unknown_argument =
        input.as_object().into_iter().flatten().any(|(name, _)| !arguments::has_property(&schema, name));
    let validated = arguments::validate_arguments(&schema, input).map_err(|error| {
        let known_names =
            schema["properties"].as_object().into_iter().flatten().map(|(name, _)| name.clone());
        if has_unknown_argument {
            Error::UnknownArgument(error.to_string(), known_names.collect())
        } else {
            Error::InvalidInput(error.to_string())
        }
    })?;
    tool.validate_call(&tool.parse_arguments(&validated))
        .map_err(|error| Error::InvalidInput(error.to_string()))?;
    Ok(validated)
}

struct ToolInvocation<'a> {
    call: &'a ToolContext,
    entry: &'a CatalogEntry,
    request: porthole_recipe::SiteToolCall,
    origin: String,
    secrets: Vec<SiteSecret>,
    browser_ms: i64,
}

/// Calls the tool of `entry`. `arguments` must have passed `check_arguments`.
pub(crate) async fn invoke_tool(
    call: &ToolContext,
    entry: &CatalogEntry,
    arguments: &Value,
) -> Result<ToolOutput, RunError> {
    let origin = entry.tool().get_start_url().origin().ascii_serialization();
    let mut invocation = ToolInvocation {
        call,
        entry,
        request: entry.tool().parse_arguments(arguments),
        origin,
        secrets: Vec::new(),
        browser_ms: 0,
    };
    let timeout = std::time::Duration::from_millis(call.max_timeout_ms.into());
    let outcome = call.backends.clock.timeout(timeout, Box::pin(invocation.run())).await;
    match outcome.unwrap_or_else(|| Err(RecipeError::from(JobError::Deadline(call.max_timeout_ms)).into())) {
        Ok((mut result, execution_mode)) => {
            if !invocation.secrets.is_empty() {
                build_redactor(&invocation.secrets).redact_json(&mut result);
            }
            truncate_result(&mut result, MAX_RESULT_BYTES);
            Ok(ToolOutput { result, execution_mode, browser_ms: invocation.browser_ms })
        }
        Err(error) if error.code == RecipeError::SignInRequired.get_code() => {
            Err(invocation.add_sign_in_advice(error).await)
        }
        Err(error) => Err(error),
    }
}

impl ToolInvocation<'_> {
    fn may_sign_in(&self) -> bool {
        self.entry.is_trusted()
            && self.call.caller.scope == Permission::Act
            && self.entry.tool().get_recipe().is_some()
    }

    async fn add_sign_in_advice(&self, error: RunError) -> RunError {
        if self.may_sign_in() {
            return RunError {
                sign_in: SecretStore::new(&self.call.caller)
                    .request_sign_in(&self.origin)
                    .await
                    .ok()
                    .map(Box::new),
                ..error
            };
        }
        let advice = if self.entry.tool().get_recipe().is_none() {
            "read_page never signs in. Run a task on that page."
        } else if self.entry.is_trusted() {
            "Signing in needs a credential that may also act."
        } else {
            "A published tool never signs in. Index the site to get one of your own."
        };
        RunError { message: format!("{} {advice}", error.message), ..error }
    }

    async fn load_secrets(&mut self) -> Result<(), StoreError> {
        if self.may_sign_in() && self.secrets.is_empty() {
            self.secrets = SecretStore::new(&self.call.caller).find_secrets(&self.origin, None).await?;
        }
        Ok(())
    }

    async fn run(&mut self) -> Result<(Value, ExecutionMode), RunError> {
        let tool = self.entry.tool();
        if let ToolMethod::Page(pages) = &tool.method {
            let started_at = self.call.caller.state.now_ms();
            let (page, execution_mode) =
                read_site_page(self.call, pages, self.request.values.get("path").map_or("/", |path| path))
                    .await?;
            self.browser_ms = if execution_mode == ExecutionMode::Http {
                0
            } else {
                self.call.caller.state.now_ms() - started_at
            };
            return Ok((json!(page), execution_mode));
        }
        if tool.requires_sign_in {
            self.load_secrets().await?;
            if self.secrets.is_empty() {
                return Err(RecipeError::SignInRequired.into());
            }
        }
        let replay_result = if tool.needs_browser() { None } else { Some(self.replay().await?) };
        let replay_error = match replay_result {
            Some(Ok(result)) => return Ok((result, ExecutionMode::Http)),
            Some(Err(error)) if error.is_final() => return Err(error.into()),
            Some(Err(error)) => Some(error),
            None => None,
        };
        self.load_secrets().await?;
        let learning_result = self
            .run_learning_job(LearningRequest::CallTool {
                tool: tool.clone().into(),
                call: self.request.clone(),
            })
            .await?;
        if let Some(new_tool) = learning_result.tools.into_iter().next()
            && matches!(
                ToolRepository::new(&self.call.caller)
                    .replace_tool(self.entry, new_tool, learning_result.has_site_changed)
                    .await,
                Ok(false)
            )
            && replay_error.is_some()
            && let Ok(Ok(result)) = self.replay().await
        {
            // The stored tool is kept, and its result has the fields and the paging that its schema declares.
            return Ok((result, ExecutionMode::Http));
        }
        // `NoResults` from the browser is less informative than the replay's error.
        let error = learning_result
            .error
            .clone()
            .filter(|browser_error| *browser_error != RecipeError::NoResults)
            .or(replay_error)
            .or(learning_result.error);
        Ok((
            learning_result
                .result
                .filter(Value::is_object)
                .ok_or(error.unwrap_or(RecipeError::SchemaChanged))?,
            ExecutionMode::Rendered,
        ))
    }

    async fn run_learning_job(
        &mut self,
        learning_request: LearningRequest,
    ) -> Result<porthole_recipe::learn::LearningResult, Error> {
        let (caller, started_at) = (&self.call.caller, self.call.caller.state.now_ms());
        let learning_result =
            learning_job::run_learning_job(self.call, learning_request, &self.secrets).await?;
        self.browser_ms += caller.state.now_ms() - started_at;
        if let Some(session) = learning_result
            .session
            .as_ref()
            .filter(|_| learning_result.error.is_none() && !self.secrets.is_empty())
        {
            SecretStore::new(caller).save_site_session(&self.origin, &self.secrets, session).await?;
        }
        Ok(learning_result)
    }

    /// Replays the tool over HTTP. The inner error is one that the browser fallback may avoid.
    async fn replay(&mut self) -> Result<Result<Value, RecipeError>, RunError> {
        if !self.entry.tool().requires_sign_in {
            return Ok(self
                .entry
                .tool()
                .fetch_records(&self.call.backends, &mut SiteSession::default(), &self.request)
                .await
                .map(Value::from));
        }
        if let Some(session) =
            SecretStore::new(&self.call.caller).load_site_session(&self.origin, &self.secrets).await?
        {
            let replay_result = self.replay_with_session(session, true).await?;
            if !replay_result.as_ref().is_err_and(RecipeError::rejects_session) {
                return Ok(replay_result);
            }
        }
        let sign_in_result = self
            .run_learning_job(LearningRequest::SignIn(self.entry.tool().get_sign_in_page().clone()))
            .await?;
        match (sign_in_result.error, sign_in_result.session) {
            (Some(error), _) => Err(error.into()),
            (None, None) => Ok(Err(RecipeError::SignInRequired)),
            (None, Some(session)) => match self.replay_with_session(session, false).await? {
                Err(error) if error.needs_sign_in() => Err(error.into()),
                replay_result => Ok(replay_result),
            },
        }
    }

    async fn replay_with_session(
        &self,
        mut session: SiteSession,
        may_be_expired: bool,
    ) -> Result<Result<Value, RecipeError>, StoreError> {
        let previous_fingerprint = session.compute_fingerprint();
        if may_be_expired && self.entry.tool().is_session_ignored(&self.call.backends, &mut session).await {
            return Ok(Err(RecipeError::SignInRequired));
        }
        let response =
            self.entry.tool().fetch_records(&self.call.backends, &mut session, &self.request).await;
        if response.is_ok() && session.compute_fingerprint() != previous_fingerprint {
            SecretStore::new(&self.call.caller)
                .save_site_session(&self.origin, &self.secrets, &session)
                .await?;
        }
        Ok(response.map(Value::from))
    }
}
