//! A built-in tool at run time: its listing, and the execution of one call.

use std::{
    sync::{Arc, LazyLock, OnceLock},
    task::Poll,
};

use futures::{
    FutureExt, StreamExt,
    channel::mpsc,
    future::{BoxFuture, maybe_done},
    stream,
    stream::BoxStream,
};
use serde_json::{Value, json};

use super::{
    definition::{RequiredFeature, ToolDefinition, ToolEffect},
    error::ToolError,
};
use crate::context::{
    annotations::add_annotations,
    arguments,
    backends::{Progress, ProgressSender},
    call::ToolContext,
    caller::Caller,
    quota::{CallAllowance, QuotaLease},
    reply::ReplyImage,
    settings::BrowseSettings,
};

pub struct BuiltinTool {
    pub name: &'static str,
    pub cli_command: &'static str,
    pub title: &'static str,
    pub description: &'static str,
    /// Built lazily, since building every schema would delay a Worker's first response.
    pub input_schema: LazyLock<Value>,
    pub(super) effect: ToolEffect,
    is_counted: bool,
    count_calls: fn(&Value) -> u32,
    required_features: &'static [RequiredFeature],
    handler: fn(Value, ToolContext) -> BoxFuture<'static, Result<String, ToolError>>,
}

#[derive(Debug)]
pub enum CallEvent {
    Progress(Progress),
    Done(ToolReply),
}

#[derive(Debug)]
pub struct ToolReply {
    pub text: String,
    pub is_error: bool,
    /// The reply as JSON, for the tools that provide it.
    pub structured_content: Option<Value>,
    pub image: Option<ReplyImage>,
}

impl BuiltinTool {
    pub(super) fn from_definition<D: ToolDefinition>() -> Self {
        Self {
            name: D::NAME,
            cli_command: D::CLI_COMMAND,
            title: D::TITLE,
            description: D::DESCRIPTION,
            input_schema: LazyLock::new(arguments::build_schema::<D>),
            effect: D::EFFECT,
            is_counted: D::IS_COUNTED,
            count_calls: D::count_calls,
            required_features: D::REQUIRED_FEATURES,
            handler: |arguments, context| {
                async {
                    let arguments = serde_json::from_value::<D>(arguments);
                    arguments.map_err(ToolError::Deserialization)?.run(context).await
                }
                .boxed()
            },
        }
    }

    pub(crate) fn requires_act_permission(&self) -> bool {
        !matches!(self.effect, ToolEffect::ReadsWeb | ToolEffect::ReadsRegistry)
    }

    pub(super) fn is_available(&self, browse_settings: &BrowseSettings) -> bool {
        self.required_features.iter().all(|feature| match feature {
            RequiredFeature::Model => browse_settings.model.is_some(),
            RequiredFeature::Authorization => browse_settings.allows_authorize,
        })
    }

    /// Returns how many calls `call` reserves for `arguments`, or `None` if it reserves none.
    pub(crate) fn count_quota_calls(&self, arguments: Value) -> Option<u32> {
        let arguments = arguments::validate_arguments(&self.input_schema, arguments).ok()?;
        self.is_counted.then(|| (self.count_calls)(&arguments))
    }

    /// The description's first sentence, without its full stop.
    pub fn get_summary(&self) -> &'static str {
        self.description.split_once(". ").map_or(self.description, |(first, _)| first)
    }

    /// Returns the key path and schema of each argument. The properties of a nested object are separate arguments.
    pub fn list_arguments(&self) -> Vec<(Vec<&str>, &Value)> {
        arguments::flatten_properties(&self.input_schema)
    }

    /// Builds an arguments object from the strings of a command line or form. Validation later coerces numbers and
    /// booleans.
    pub fn build_arguments(&self, get_text: impl Fn(&[&str]) -> Option<String>) -> Value {
        let mut arguments = json!({});
        for (path, _) in self.list_arguments() {
            if let Some(text) = get_text(&path) {
                *path.iter().fold(&mut arguments, |object, key| &mut object[key]) = text.into();
            }
        }
        arguments
    }

    pub fn is_argument_required(&self, path: &[&str]) -> bool {
        self.input_schema["required"]
            .as_array()
            .is_some_and(|required| required.contains(&path.join(".").into()))
    }

    pub(crate) fn build_listing(&self, prefix: &str, browse_settings: &BrowseSettings) -> Value {
        let mut listing = json!({
            "name": format!("{prefix}{}", self.name),
            "title": self.title,
            "description": self.description,
            "inputSchema": *self.input_schema,
        });
        let is_read_only = matches!(
            self.effect,
            ToolEffect::ReadsWeb | ToolEffect::ReadsRegistry | ToolEffect::ReadsRuntime
        );
        let is_destructive = matches!(self.effect, ToolEffect::ReleasesResources | ToolEffect::ActsOnSite)
            || self.effect == ToolEffect::ActsIfAllowed && browse_settings.allows_authorize;
        add_annotations(
            &mut listing,
            is_read_only,
            is_destructive,
            Some(if self.requires_act_permission() { "act" } else { "read" }),
        );
        listing
    }

    /// The stream ends with the call's reply; dropping the stream stops the work.
    pub(crate) fn call(&'static self, caller: Caller, arguments: Value) -> BoxStream<'static, CallEvent> {
        let (progress, mut progress_receiver) = mpsc::channel(32);
        let structured_content = Arc::new(OnceLock::new());
        let structured_content_slot = Arc::clone(&structured_content);
        let image = Arc::new(OnceLock::new());
        let image_slot = Arc::clone(&image);
        let mut call_future = Box::pin(maybe_done(async move {
            let arguments = arguments::validate_arguments(&self.input_schema, arguments)?;
            let call_count = (self.count_calls)(&arguments);
            // A call for several pages checks the scope of each, so that the others are still read.
            for url in ["url", "start"]
                .into_iter()
                .filter_map(|name| arguments[name].as_str())
                .filter(|_| call_count == 1)
            {
                caller.require_page_in_scope(url)?;
            }
            let (lease, backends) = if self.is_counted {
                caller.acquire_quota_for_calls(call_count).await?
            } else {
                (QuotaLease::unmetered(), caller.build_backends())
            };
            let (trace, clock) = (backends.trace_id.clone(), Arc::clone(&backends.clock));
            let started_at_ms = clock.now_ms();
            let CallAllowance { max_timeout_ms, call_limit, concurrency } = lease.allowance.clone();
            let counted_call_count = Arc::new(OnceLock::new());
            let result = (self.handler)(
                arguments,
                ToolContext {
                    backends,
                    max_timeout_ms,
                    call_limit,
                    concurrency,
                    counted_call_count: Arc::clone(&counted_call_count),
                    caller,
                    progress: ProgressSender(progress.into()),
                    structured_content: structured_content_slot,
                    image: image_slot,
                },
            )
            .await;
            tracing::info!(
                trace,
                tool = self.name,
                ok = result.is_ok(),
                elapsed_ms = clock.now_ms() - started_at_ms,
                "call ended"
            );
            lease.release_calls(
                result.is_ok().then_some(self.name),
                counted_call_count.get().copied().unwrap_or(1),
            );
            result
        }));
        let mut has_replied = false;
        stream::poll_fn(move |cx| {
            if has_replied {
                return Poll::Ready(None);
            }
            let poll_result = call_future.poll_unpin(cx);
            if let Poll::Ready(Some(progress)) = progress_receiver.poll_next_unpin(cx) {
                return Poll::Ready(Some(CallEvent::Progress(progress)));
            }
            has_replied = poll_result.is_ready();
            poll_result.map(|()| {
                let result = call_future.as_mut().take_output()?;
                let is_error = result.is_err();
                Some(CallEvent::Done(ToolReply {
                    text: result.unwrap_or_else(|error| error.to_string()),
                    is_error,
                    structured_content: structured_content.get().cloned(),
                    image: image.get().cloned(),
                }))
            })
        })
        .boxed()
    }
}
