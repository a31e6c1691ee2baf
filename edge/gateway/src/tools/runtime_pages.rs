//! The tools for a runtime's pages, and for the tools that those pages declare.

use porthole_wire::{Id, PageInfo, PageTools, RunStep, ToolResult, UntrustedText, limits};
use schemars::JsonSchema;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Map, Value};

use super::{
    definition::{ToolDefinition, ToolEffect, arguments_with},
    error::ToolError,
};
use crate::{
    context::{call::ToolContext, caller::RollbackGuard, error::Error, reply::ReplyBuilder},
    runtimes::{PAGE_CALL_TIMEOUT_MS, RuntimeManager, RuntimeOptions, STEP_TIMEOUT_MS, webmcp},
};

async fn execute_step<T: DeserializeOwned>(
    context: &ToolContext,
    runtime: &Id,
    step: RunStep,
) -> Result<T, Error> {
    let default_timeout_ms =
        if matches!(step, RunStep::CallTool { .. }) { PAGE_CALL_TIMEOUT_MS } else { STEP_TIMEOUT_MS };
    require_runtime_in_scope(context, runtime).await?;
    RuntimeManager::from_context(context)
        .execute_step(runtime, step, default_timeout_ms.min(context.max_timeout_ms))
        .await
}

/// Under a site scope, fails if any page of `runtime` is on a site outside the scope.
async fn require_runtime_in_scope(context: &ToolContext, runtime: &Id) -> Result<(), Error> {
    if context.caller.site_scope.is_none() {
        return Ok(());
    }
    require_pages_in_scope(
        context,
        &RuntimeManager::from_context(context)
            .execute_step::<Vec<_>>(runtime, RunStep::ListPages, STEP_TIMEOUT_MS)
            .await?,
    )
}

fn require_pages_in_scope(context: &ToolContext, pages: &[PageInfo]) -> Result<(), Error> {
    pages.iter().try_for_each(|page| context.caller.require_page_in_scope(page.url.as_untrusted_str()))
}

/// Runs a `step` that returns the runtime's pages, and formats them.
async fn list_pages(context: &ToolContext, runtime: &Id, step: RunStep) -> Result<String, ToolError> {
    let pages: Vec<PageInfo> = execute_step(context, runtime, step).await?;
    require_pages_in_scope(context, &pages)?;
    Ok(format_page_list(&pages))
}

/// Formats the active page of `runtime` and the tools that it declares.
async fn describe_active_page(context: &ToolContext, runtime: &Id) -> Result<String, ToolError> {
    let (mut tools, mut builder): (PageTools, _) =
        (execute_step(context, runtime, RunStep::ListTools).await?, ReplyBuilder::default());
    // The page may have navigated during the step, and its frames may be on other sites.
    require_pages_in_scope(context, tools.page.as_slice())?;
    context.caller.retain_tools_in_scope(&mut tools);
    let Some(page) = &tools.page else { return Ok(format!("runtimeId: {runtime}\n\nNo page is open.")) };
    builder.push_trusted_text(&format!("runtimeId: {runtime}\npageId: {}", page.id));
    if let Some(status @ 300..) = page.status {
        builder.push_trusted_text(&format!(
            "Note: The site answered HTTP {status}, so this may be an error page."
        ));
    }
    if !page.loaded {
        builder.push_trusted_text("Note: The page is still loading, so it may declare more tools.");
    }
    builder.push_field("Title", &truncate_line(&page.title));
    builder.push_field("URL", &truncate_line(&page.url));
    webmcp::push_tool_descriptions(&mut builder, &tools);
    Ok(builder.finish())
}

fn truncate_line(text: &UntrustedText) -> UntrustedText {
    UntrustedText::from_single_line(text.as_untrusted_str(), 2_000)
}

fn format_page_list(pages: &[PageInfo]) -> String {
    let mut builder = ReplyBuilder::default();
    for PageInfo { id, url, title, active, .. } in pages.iter().take(limits::MAX_RUN_PAGES) {
        let active_marker = if *active { " (active)" } else { "" };
        builder.push_line(format_args!(
            "- {id}{active_marker}: {} — {}",
            truncate_line(title).as_untrusted_str(),
            truncate_line(url).as_untrusted_str()
        ));
    }
    if pages.is_empty() { "No page is open.".to_owned() } else { builder.finish() }
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(deny_unknown_fields)]
pub(super) struct PageOpenArgs {
    /// The page to open (http or https).
    url: String,
    /// The runtime to open it in, which is started if it is not running. Without it, a new one.
    runtime_id: Option<Id>,
}

impl ToolDefinition for PageOpenArgs {
    const NAME: &str = "page_open";
    const TITLE: &str = "Open Page";
    const DESCRIPTION: &str = "Opens a page in a runtime, a browser that stays open between calls, and lists the tools \
        that the page declares through WebMCP. The page becomes the active one. A new runtime has no cookies, and stops \
        after five idle minutes.";
    const EFFECT: ToolEffect = ToolEffect::ChangesRuntime;

    async fn run(self, context: ToolContext) -> Result<String, ToolError> {
        let (url, runtimes) =
            (crate::context::arguments::parse_url(&self.url)?, RuntimeManager::from_context(&context));
        let (runtime, rollback_guard) = match self.runtime_id {
            Some(id) => (runtimes.ensure_running(&id).await?.0, None),
            None => runtimes
                .create_and_start(RuntimeOptions::default(), None)
                .await
                .map(|(runtime, _, rollback_guard)| (runtime, Some(rollback_guard)))?,
        };
        execute_step::<PageInfo>(&context, &runtime.id, RunStep::OpenPage(url)).await?;
        let text = describe_active_page(&context, &runtime.id).await?;
        rollback_guard.into_iter().for_each(RollbackGuard::disarm);
        Ok(text)
    }
}

arguments_with!(runtime_id: "As opening a page gave it.", PageListArgs {});

impl ToolDefinition for PageListArgs {
    const NAME: &str = "page_list";
    const TITLE: &str = "List Pages";
    const DESCRIPTION: &str = "Lists the pages that are open in a runtime, and says which is active.";
    const EFFECT: ToolEffect = ToolEffect::ReadsRuntime;

    async fn run(self, context: ToolContext) -> Result<String, ToolError> {
        list_pages(&context, &self.runtime_id, RunStep::ListPages).await
    }
}

arguments_with!(runtime_id: "As opening a page gave it.", PageActivateArgs {
    /// The page to make active.
    page_id: Id,
});

impl ToolDefinition for PageActivateArgs {
    const NAME: &str = "page_activate";
    const TITLE: &str = "Activate Page";
    const DESCRIPTION: &str = "Makes one of a runtime's pages the active one, and lists its tools.";
    const EFFECT: ToolEffect = ToolEffect::ChangesRuntime;

    async fn run(self, context: ToolContext) -> Result<String, ToolError> {
        execute_step::<Vec<PageInfo>>(&context, &self.runtime_id, RunStep::ActivatePage(self.page_id))
            .await?;
        describe_active_page(&context, &self.runtime_id).await
    }
}

arguments_with!(runtime_id: "As opening a page gave it.", PageCloseArgs {
    /// The page to close.
    page_id: Id,
});

impl ToolDefinition for PageCloseArgs {
    const NAME: &str = "page_close";
    const TITLE: &str = "Close Page";
    const DESCRIPTION: &str =
        "Closes one of a runtime's pages, and lists those that are left. What was typed in it is lost.";
    const EFFECT: ToolEffect = ToolEffect::ReleasesResources;

    async fn run(self, context: ToolContext) -> Result<String, ToolError> {
        list_pages(&context, &self.runtime_id, RunStep::ClosePage(self.page_id)).await
    }
}

arguments_with!(runtime_id: "As opening a page gave it.", PageToolsArgs {});

impl ToolDefinition for PageToolsArgs {
    const NAME: &str = "page_tools";
    const TITLE: &str = "List Page Tools";
    const DESCRIPTION: &str = "Lists the tools that a runtime's active page declares, with their arguments. Navigation changes them.";
    const EFFECT: ToolEffect = ToolEffect::ReadsRuntime;

    async fn run(self, context: ToolContext) -> Result<String, ToolError> {
        describe_active_page(&context, &self.runtime_id).await
    }
}

arguments_with!(runtime_id: "As opening a page gave it.", PageCallArgs {
    /// The name of the page's tool.
    #[schemars(length(max = 128))]
    tool: String,
    /// Its arguments, which are checked against its schema.
    arguments: Option<Map<String, Value>>,
});

impl ToolDefinition for PageCallArgs {
    const NAME: &str = "page_call";
    const TITLE: &str = "Call Page Tool";
    const DESCRIPTION: &str = "Calls a tool that a runtime's active page declares. The site decides what that does: it \
        may buy, send or delete something, so ask the user first unless they have asked for just that.";
    const EFFECT: ToolEffect = ToolEffect::ActsOnSite;

    async fn run(self, context: ToolContext) -> Result<String, ToolError> {
        let step = webmcp::build_call_step(&self.tool, self.arguments.unwrap_or_default().into())?;
        if context.caller.site_scope.is_some() {
            context.caller.require_tool_in_scope(
                &execute_step(&context, &self.runtime_id, RunStep::ListTools).await?,
                &self.tool,
            )?;
        }
        let result: ToolResult = execute_step(&context, &self.runtime_id, step).await?;
        // After a navigation, the result is taken from the new page.
        if let Some(url) = &result.navigated_url {
            context
                .caller
                .require_page_in_scope(url.as_untrusted_str())
                .map_err(ToolError::NavigatedOutOfScope)?;
        }
        let (text, is_error) = webmcp::format_result_text(&result, false);
        if is_error { Err(ToolError::FailureReply(text)) } else { Ok(text) }
    }
}

arguments_with!(runtime_id: "As opening a page gave it.", RuntimeStopArgs {});

impl ToolDefinition for RuntimeStopArgs {
    const NAME: &str = "runtime_stop";
    const TITLE: &str = "Stop Runtime";
    const DESCRIPTION: &str =
        "Stops a runtime and closes its pages. Unless it has a profile, its cookies and storage are lost.";
    const EFFECT: ToolEffect = ToolEffect::ReleasesResources;

    async fn run(self, context: ToolContext) -> Result<String, ToolError> {
        let (.., has_stopped) = RuntimeManager::from_context(&context).stop(&self.runtime_id).await?;
        Ok(if has_stopped { "The runtime is stopped." } else { "The runtime was not running." }.to_owned())
    }
}
