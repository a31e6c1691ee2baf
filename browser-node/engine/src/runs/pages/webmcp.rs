//! One call of a tool that a page declares through WebMCP.

use std::time::Duration;

use porthole_wire::{CallOutcome, JobError, PageCall, ToolResult, UntrustedText, limits};
use serde_json::{Value, json};
use tokio::time::{Instant, timeout_at};

use super::{
    PageManager, PagesState,
    page::{PageState, RegisteredTool},
};
use crate::{
    cdp::{commands::UntypedCommand, events::ToolResponseEvent},
    job::Deadline,
    subprocess::schema,
};

/// Time for a form to report invalid fields. After it, the form is assumed to be waiting for the user to submit it.
const FORM_VALIDATION_TIMEOUT: Duration = Duration::from_millis(250);
/// Time to wait for a response after a navigation. A tool that navigates responds once its destination has loaded; an
/// interrupted tool never responds.
const POST_NAVIGATION_RESPONSE_TIMEOUT: Duration = Duration::from_millis(300);
const MAX_IMAGES: usize = 4;
const MAX_IMAGE_BYTES: usize = 1 << 20;

/// A call in progress. Dropping it records the call in the journal, and cancels it if it is still running in the page.
struct PageToolInvocation<'a> {
    pages: &'a PageManager,
    tool: &'a RegisteredTool,
    target: &'a str,
    arguments: Value,
    start_ms: u64,
    invocation_id: Option<String>,
    recorded_result: (CallOutcome, UntrustedText),
}

impl PageManager {
    pub(crate) async fn call_tool(
        &self,
        name: &str,
        arguments: Value,
        deadline: Deadline,
    ) -> Result<ToolResult, JobError> {
        let find_in_page = |page: &PageState| {
            page.tools.iter().find(|tool| tool.descriptor.name.as_untrusted_str() == name).cloned()
        };
        let find_tool = || {
            self.state
                .borrow()
                .pages
                .last()
                .and_then(|page| Some((find_in_page(page)?, page.target_id.clone())))
        };
        if find_tool().is_none() {
            self.wait_for_tools(deadline, |page| find_in_page(page).is_some()).await;
        }
        let (tool, target) = find_tool().ok_or(JobError::NoSuchTool)?;
        self.state.send_modify(|state| state.pending_call_count += 1);
        let (start_ms, recorded_result) =
            (self.journal.elapsed_ms(), (CallOutcome::Cancelled, UntrustedText::default()));
        let mut call = PageToolInvocation {
            pages: self,
            tool: &tool,
            target: &target,
            arguments,
            start_ms,
            invocation_id: None,
            recorded_result,
        };
        let mut result = call.execute(deadline.get_wait_deadline()).await;
        call.recorded_result = (result.outcome, self.journal.sanitize_text(result.text.as_untrusted_str()));
        if !call.has_document(&self.state.borrow()) {
            result.navigated_url =
                self.list_pages().await?.into_iter().find(|page| page.active).map(|page| page.url);
        }
        Ok(result)
    }
}

impl PageToolInvocation<'_> {
    fn has_document(&self, state: &PagesState) -> bool {
        state.find_page(self.target).is_some_and(|page| page.has_declaring_document(self.tool))
            && state.sessions.contains_key(self.tool.session.id())
    }

    async fn execute(&mut self, deadline: Instant) -> ToolResult {
        // The browser validates the arguments of form tools only.
        let Some(schema) = &self.tool.descriptor.input_schema else {
            return build_tool_result(CallOutcome::UnusableSchema, "");
        };
        match schema::validate_value(schema, &self.arguments).await {
            None => return build_tool_result(CallOutcome::UnusableSchema, ""),
            Some(errors) if !errors.is_empty() => {
                return build_tool_result(CallOutcome::InvalidArguments, &errors.join("\n"));
            }
            Some(_) => {}
        }
        // A frame keeps its id across navigations, so this would otherwise call the next document's tool of the same
        // name.
        if !self.has_document(&self.pages.state.borrow()) {
            return build_tool_result(CallOutcome::Interrupted, "");
        }
        let params = json!({ "frameId": self.tool.frame_id, "toolName": self.tool.declared_name, "input": self.arguments });
        let id = match timeout_at(
            deadline,
            self.tool.session.call::<ToolResponseEvent, _>(UntypedCommand("WebMCP.invokeTool", params)),
        )
        .await
        {
            Ok(Ok(invocation)) => invocation.invocation_id,
            Ok(Err(error)) => return build_tool_result(CallOutcome::Failed, &error.to_string()),
            Err(_) => return build_tool_result(CallOutcome::TimedOut, ""),
        };
        self.invocation_id = Some(id.clone());
        match self.wait_for_response(&id, deadline).await {
            Some(response) => {
                self.invocation_id = None;
                parse_tool_response(response)
            }
            None if !self.has_document(&self.pages.state.borrow()) => {
                build_tool_result(CallOutcome::Interrupted, "")
            }
            None if self.tool.descriptor.requires_user_submit => {
                self.invocation_id = None;
                build_tool_result(CallOutcome::RequiresInput, "")
            }
            None => build_tool_result(CallOutcome::TimedOut, ""),
        }
    }

    async fn wait_for_response(&self, id: &str, deadline: Instant) -> Option<ToolResponseEvent> {
        let find_response_index =
            |state: &PagesState| state.responses.iter().position(|response| response.invocation_id == id);
        let response_deadline = if self.tool.descriptor.requires_user_submit {
            deadline.min(Instant::now() + FORM_VALIDATION_TIMEOUT)
        } else {
            deadline
        };
        if self
            .pages
            .wait_until(response_deadline, |state| {
                find_response_index(state).is_some() || !self.has_document(state)
            })
            .await
        {
            let unloaded_at = Instant::now();
            let get_navigation_deadline = |state: &PagesState| {
                let page = state.find_page(self.target).filter(|_| find_response_index(state).is_none())?;
                Some(
                    page.loaded_at.unwrap_or(page.get_load_deadline()).max(unloaded_at)
                        + POST_NAVIGATION_RESPONSE_TIMEOUT,
                )
            };
            self.pages.wait_while(deadline, get_navigation_deadline).await;
        }
        let mut response = None;
        self.pages.state.send_if_modified(|state| {
            response = find_response_index(state).map(|index| state.responses.remove(index));
            false
        });
        response
    }
}

impl Drop for PageToolInvocation<'_> {
    fn drop(&mut self) {
        if let Some(id) = self.invocation_id.take() {
            self.tool
                .session
                .send_no_wait(UntypedCommand("WebMCP.cancelInvocation", json!({ "invocationId": id })));
        }
        self.pages.state.send_modify(|state| {
            state.pending_call_count -= 1;
            if state.pending_call_count == 0 {
                state.responses.clear();
            }
        });
        let journal = &self.pages.journal;
        journal.add_call(PageCall {
            elapsed_ms: self.start_ms,
            duration_ms: journal.elapsed_ms() - self.start_ms,
            name: self.tool.descriptor.name.clone(),
            origin: self.tool.descriptor.origin.clone(),
            arguments: journal.sanitize_text(&self.arguments.to_string()),
            outcome: self.recorded_result.0,
            result: std::mem::take(&mut self.recorded_result.1),
        });
    }
}

pub(crate) fn build_tool_result(outcome: CallOutcome, text: &str) -> ToolResult {
    let truncated = UntrustedText::from_truncated(text, limits::DEFAULT_CHUNK_CHARS);
    ToolResult {
        outcome,
        is_truncated: truncated.as_untrusted_str().len() < text.len(),
        text: truncated,
        images: Vec::new(),
        navigated_url: None,
    }
}

fn format_value(value: &Value) -> String {
    match value {
        Value::String(text) if text == "undefined" => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

fn parse_tool_response(
    ToolResponseEvent { status, output, error_text, exception, .. }: ToolResponseEvent,
) -> ToolResult {
    match (&*status, exception.description) {
        ("Completed", _) => parse_tool_output(&output),
        ("Canceled", _) => build_tool_result(CallOutcome::Cancelled, &error_text),
        // `error_text` is empty after an exception. The stack trace is of no use to the caller.
        (_, Some(description)) if error_text.is_empty() => {
            build_tool_result(CallOutcome::Failed, description.split("\n    at ").next().unwrap_or_default())
        }
        _ if error_text.is_empty() => build_tool_result(CallOutcome::Failed, &format_value(&exception.value)),
        _ => build_tool_result(CallOutcome::Failed, &error_text),
    }
}

/// Parses `output` as an MCP tool result if it has that shape, and as plain text otherwise.
fn parse_tool_output(output: &Value) -> ToolResult {
    let is_known = |key: &String| matches!(&**key, "content" | "isError" | "structuredContent" | "_meta");
    let blocks = output["content"].as_array().filter(|blocks| {
        blocks.iter().all(|block| block["type"].is_string())
            && output.as_object().is_some_and(|fields| fields.keys().all(is_known))
    });
    let Some(blocks) = blocks else {
        return build_tool_result(CallOutcome::Succeeded, &format_value(output));
    };
    let (mut texts, mut images) = (Vec::new(), Vec::new());
    for block in blocks {
        match (
            block["type"].as_str(),
            block["text"].as_str(),
            block["mimeType"].as_str().zip(block["data"].as_str()),
        ) {
            (Some("text"), Some(text), _) => texts.push(text.to_owned()),
            (Some("image"), _, Some((media_type, data)))
                if images.len() < MAX_IMAGES && data.len() <= MAX_IMAGE_BYTES =>
            {
                images.push((media_type.chars().take(40).collect(), data.to_owned()));
            }
            (Some("image"), ..) => texts.push("[An image was left out.]".to_owned()),
            _ => texts.push(block.to_string()),
        }
    }
    // MCP recommends that a tool repeats `structuredContent` as text, but not every tool does.
    let structured = output.get("structuredContent");
    let is_repeated =
        |data: &&Value| texts.iter().any(|text| text.parse::<Value>().is_ok_and(|parsed| parsed == **data));
    texts.extend(structured.filter(|data| !is_repeated(data)).map(Value::to_string));
    let outcome = if output["isError"] == true { CallOutcome::Failed } else { CallOutcome::Succeeded };
    ToolResult { images, ..build_tool_result(outcome, &texts.join("\n")) }
}
