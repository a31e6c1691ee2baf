//! Calls one tool from the command line. Its flags are generated from its input schema.

use std::{io::stderr, process::ExitCode, time::Duration};

use anyhow::Context;
use clap::{Arg, ArgAction, ArgMatches, Command};
use futures::StreamExt;
use heck::ToKebabCase;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use porthole_gateway::{BuiltinTool, CallEvent, LocalClient, ToolReply, ToolSet, list_enum_values};
use serde_json::{Value, json};

use super::{SINGLE_CALL_WARMUP, listen_for_stop_signal, output, warn_if_unsandboxed};
use crate::{host::HostConfig, options, options::CommandOptions};

/// What a shell reports for a command that was interrupted.
const INTERRUPTED_EXIT_CODE: u8 = 130;

/// `gotoOptions.waitUntil` is `--goto-wait-until`.
fn build_flag_name(path: &[&str]) -> String {
    path.join(" ").replace("Options", "").to_kebab_case()
}

pub(crate) fn find_tool(command: &str) -> Option<&'static BuiltinTool> {
    ToolSet::Full.list_tools().iter().find(|tool| tool.cli_command == command)
}

pub(crate) fn build_command(tool: &BuiltinTool) -> Command {
    let flags = tool
        .list_arguments()
        .into_iter()
        .filter(|(path, _)| {
            !options::has_flag(&build_flag_name(path))
                && !["interactionMode", "idempotencyKey", "waitSeconds"].contains(&path[0])
        })
        .map(|(path, property)| {
            let name = build_flag_name(&path);
            let choices = Some(list_enum_values(property).join("|")).filter(|choices| !choices.is_empty());
            let default = property
                .get("default")
                .map(|value| format!(" [default: {}]", value.to_string().trim_matches(['"', '[', ']'])));
            let help = format!(
                "{}{}",
                property["description"].as_str().unwrap_or_default(),
                default.unwrap_or_default()
            );
            let flag = Arg::new(name.clone()).help(help);
            if tool.is_argument_required(&path) {
                // A query may be typed without quotes.
                flag.required(true)
                    .value_name(name.to_uppercase())
                    .num_args(1..=if name == "url" { 1 } else { usize::MAX })
            } else if property["default"] == true {
                flag.long(name).value_name("true|false")
            } else if name.ends_with("-urls") {
                flag.long(name).value_name("URLS").action(ArgAction::Append)
            } else if property["type"] == "boolean" {
                options::make_value_optional(flag.long(name))
            } else {
                let value_name = match property["type"].as_str() {
                    Some("string") => "TEXT",
                    Some("object") => "JSON",
                    _ => "NUMBER",
                };
                flag.long(name)
                    .value_name(choices.unwrap_or(value_name.to_owned()))
                    .allow_negative_numbers(true)
            }
        });

    Command::new(tool.cli_command)
        .about(tool.get_summary())
        .long_about(tool.description)
        .args(flags)
        .args((tool.name == "read_page").then(output::build_output_flag))
}

pub(crate) async fn run_tool(
    name: &str,
    matches: &ArgMatches,
    options: &CommandOptions<'_>,
) -> anyhow::Result<ExitCode> {
    let tool = find_tool(name).context("no such command")?;
    let arguments = tool.build_arguments(|path| {
        Some(
            matches
                .try_get_many::<String>(&build_flag_name(path))
                .ok()??
                .cloned()
                .collect::<Vec<_>>()
                .join(" "),
        )
    });
    let mut settings = options.create_reader();
    let config = HostConfig::read(&mut settings);
    let host = settings.finish(Some(config))?.build_host(SINGLE_CALL_WARMUP);
    if host.embedded_node.is_some() && tool.name != "search" {
        warn_if_unsandboxed();
    }
    let (stop, local_client) = (listen_for_stop_signal()?, host.create_local_client());
    let reply = tokio::select! {
        reply = call_until_finished(&local_client, tool, arguments) => reply,
        () = stop => None,
    };
    let outcome = match reply {
        None => Ok(ExitCode::from(INTERRUPTED_EXIT_CODE)),
        Some(ToolReply { text, is_error: false, structured_content: data, image }) => {
            let is_complete = data.is_none_or(|data| {
                matches!(data["status"].as_str(), Some("complete" | "done" | "succeeded"))
            });
            let output_path = output::get_output_path(matches);
            match image {
                Some(image) => output::write_image(&image, &text, output_path),
                None => output::write_text(&text, output_path),
            }
            .map(|()| if is_complete { ExitCode::SUCCESS } else { ExitCode::FAILURE })
        }
        Some(ToolReply { text, is_error: true, .. }) => {
            eprintln!("{}", output::sanitize_for_terminal(&text, &stderr()));
            Ok(ExitCode::FAILURE)
        }
    };
    local_client.stop_runtimes().await;
    host.shut_down().await;
    outcome
}

/// Calls `tool` and polls its job or run until it ends, because it would be lost when this process exits. A site run is
/// unattended.
async fn call_until_finished(
    local_client: &LocalClient,
    tool: &'static BuiltinTool,
    mut arguments: Value,
) -> Option<ToolReply> {
    if tool.name == "site_run" {
        arguments["interactionMode"] = "unattended".into();
    }
    let mut reply = wait_for_reply(local_client.call_tool(tool, arguments)).await?;
    loop {
        let (name, id) = match reply.structured_content.as_ref().and_then(|data| data["status"].as_str()) {
            Some("running") => ("site_index_status", "jobId"),
            Some("accepted" | "working") => ("site_inspect", "runId"),
            Some("succeeded") => {
                local_client.finish_learning().await;
                return Some(reply);
            }
            _ => return Some(reply),
        };
        reply = wait_for_reply(
            local_client.call_tool(find_tool(name)?, json!({ id: reply.structured_content?[id] })),
        )
        .await?;
    }
}

/// Shows progress on standard error, if that is a terminal.
async fn wait_for_reply(mut events: impl futures::Stream<Item = CallEvent> + Unpin) -> Option<ToolReply> {
    let style = ProgressStyle::with_template("{spinner} {bar:24} {elapsed:>3} {wide_msg}")
        .expect("the template is valid");
    let bar = ProgressBar::new(100).with_style(style).with_finish(ProgressFinish::AndClear);
    bar.enable_steady_tick(Duration::from_millis(100));
    loop {
        match events.next().await? {
            CallEvent::Progress(progress) => {
                bar.set_position(bar.position().max(progress.percent.into()));
                bar.set_message(progress.message);
            }
            CallEvent::Done(reply) => return Some(reply),
        }
    }
}
