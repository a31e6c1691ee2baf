//! A form for each tool, generated from its input schema. Calls from it count like the account's other calls.

use axum::{extract::Path, response::Response};
use futures::StreamExt;
use maud::{Markup, html};
use serde_json::Value;

use super::{
    extractors::SignedInContext,
    layout::{PageError, PageLayout, PageResult, render_page},
};
use crate::{
    context::{arguments::list_enum_values, state::AppState},
    server::extract::FormFields,
    tools::{
        builtin::{BuiltinTool, CallEvent, ToolReply},
        registry::ToolSet,
    },
};

fn list_available_tools(state: &AppState) -> impl Iterator<Item = &'static BuiltinTool> {
    ToolSet::Full.list_available_tools(&state.gateway)
}

fn find_tool(context: &SignedInContext, name: &str) -> Result<&'static BuiltinTool, PageError> {
    list_available_tools(&context.state).find(|tool| tool.name == name).ok_or_else(PageError::not_found)
}

pub(super) fn render_tool_links<'a>(tools: impl IntoIterator<Item = &'a BuiltinTool>) -> Markup {
    html! { .row { @for tool in tools { a.button href={ "/dashboard/try/" (tool.name) } { (tool.name) } } } }
}

/// Renders links to the tools that are not in the connector tool set.
pub(super) fn render_additional_tool_links(state: &AppState) -> Markup {
    html! { details { summary { "Try its other tools" } (render_tool_links(list_available_tools(state).skip(ToolSet::Connector.list_tools().len()))) } }
}

pub(super) async fn show_tool_form(context: SignedInContext, Path(name): Path<String>) -> PageResult {
    Ok(render_tool_page(&context, find_tool(&context, &name)?, &FormFields::default(), None))
}

pub(super) async fn run_tool(
    context: SignedInContext,
    Path(name): Path<String>,
    fields: FormFields,
) -> PageResult {
    let tool = find_tool(&context, &name)?;
    let caller = context.create_caller(&context.account);
    let arguments = tool.build_arguments(|path| fields.get(&path.join(".")).map(str::to_owned));
    let events = tool.call(caller, arguments);
    let reply = events
        .fold(None, async |_, event| if let CallEvent::Done(reply) = event { Some(reply) } else { None })
        .await;
    Ok(render_tool_page(&context, tool, &fields, reply))
}

fn render_argument_field(tool: &BuiltinTool, path: &[&str], property: &Value, fields: &FormFields) -> Markup {
    let (name, choices) = (path.join("."), list_enum_values(property));
    let default_value =
        property.get("default").map(|value| value.to_string().trim_matches(['"', '[', ']']).to_owned());
    let options = if property["type"] == "boolean" { vec!["true", "false"] } else { choices.clone() };
    let is_list = !property["type"].is_string() || property["type"] == "array";
    let is_json = [property, &property["items"]].iter().any(|schema| schema["type"] == "object");
    html! {
        label {
            (name)
            small {
                (property["description"].as_str().unwrap_or_default())
                @if is_json { " Write it as JSON." }
                @else if is_list && choices.is_empty() { " Put commas between them." }
                @else if is_list { " Any of " (choices.join(", ")) ", with commas between." }
            }
            @if options.is_empty() || is_list {
                input name=(name) value=(fields.get_trimmed(&name)) placeholder=[&default_value] required[tool.is_argument_required(path)] autocapitalize="off";
            } @else {
                select name=(name) {
                    option value="" { (default_value.map_or("not set".to_owned(), |default_value| format!("default: {default_value}"))) }
                    @for option in options { option selected[fields.get_trimmed(&name) == option] { (option) } }
                }
            }
        }
    }
}

fn render_tool_page(
    context: &SignedInContext,
    tool: &BuiltinTool,
    fields: &FormFields,
    reply: Option<ToolReply>,
) -> Response {
    let (required, optional): (Vec<_>, Vec<_>) =
        tool.list_arguments().into_iter().partition(|(path, _)| tool.is_argument_required(path));
    let page_body = html! {
        h1 { (tool.title) }
        @if let Some(ToolReply { text, is_error, image, .. }) = reply {
            section.card {
                h2.danger[is_error] { @if is_error { "It failed" } @else { "The reply" } }
                pre { (text) }
                @if let Some(image) = image {
                    img.reply alt="The reply's image" src={ "data:" (image.media_type) ";base64," (image.base64_data) };
                }
            }
        }
        p.soft { (tool.description) }
        form.card method="post" {
            @for (path, property) in &required { (render_argument_field(tool, path, property, fields)) }
            @if !optional.is_empty() {
                details open[required.is_empty() || optional.iter().any(|(path, _)| fields.get(&path.join(".")).is_some())] {
                    summary { @if required.is_empty() { "Arguments" } @else { "More arguments" } }
                    @for (path, property) in &optional { (render_argument_field(tool, path, property, fields)) }
                }
            }
            p { button.primary { "Run " (tool.name) } }
        }
        details { summary { "Other tools" } (render_tool_links(list_available_tools(&context.state).filter(|other| other.name != tool.name))) }
    };
    render_page(tool.title, PageLayout::Prose(Some(&context.account)), &page_body)
}
