//! The `porthole` binary: the gateway's native host, a browser node, and the command line.

mod bitwarden;
mod commands;
mod deployment;
mod host;
mod listener;
mod options;
mod secrets;
mod server_lock;
mod store;
mod tunnel;

use std::process::ExitCode;

use clap::{Arg, ArgAction, ArgMatches, Command, value_parser};
use clap_complete::Shell;
use porthole_gateway::ToolSet;

use crate::options::{CommandOptions, SettingGroup};

fn build_cli() -> Command {
    let serve = Command::new("serve").about("Serve MCP over HTTP, with a browser node in the same process");
    let node = Command::new("node").about("Run a browser node alone, for a gateway elsewhere");
    let mcp = Command::new("mcp").about("Serve MCP over standard input and output").arg(
        Arg::new("connector")
            .long("connector")
            .action(ArgAction::SetTrue)
            .help("Offer only the read-only tools"),
    );
    let transport = Arg::new("transport")
        .long("transport")
        .value_parser(["stdio", "http"])
        .default_value("stdio")
        .conflicts_with("connector")
        .help("With http, this is porthole serve");
    let action_commands = ["browse", "index", "discover", "run"].map(|name| {
        let command = commands::call::build_command(commands::call::find_tool(name).expect("it is declared"));
        options::add_setting_flags(
            command,
            &[SettingGroup::Browse, SettingGroup::Fleet, SettingGroup::Browser],
        )
    });
    let token = Command::new("token").about("Print the owner's bearer token").arg(
        Arg::new("master").long("master").action(ArgAction::SetTrue).help("Print the master key instead"),
    );
    let claim = Command::new("claim")
        .about("Print a link that makes its holder the owner, or sets the owner's password anew");
    let completions = Command::new("completions")
        .about("Print a shell's completion script")
        .arg(Arg::new("shell").required(true).ignore_case(true).value_parser(value_parser!(Shell)));
    let setup = Command::new("setup").about("Install the pinned Lighthouse, which audits need");
    let gateway_roles = [
        SettingGroup::Tools,
        SettingGroup::Browse,
        SettingGroup::Search,
        SettingGroup::Fleet,
        SettingGroup::Browser,
    ];
    let server_roles =
        [&[SettingGroup::Listener, SettingGroup::Owner, SettingGroup::Server], &gateway_roles[..]].concat();
    let build_tool_command = |tool: &porthole_gateway::BuiltinTool| {
        let tool_role = if tool.name == "search" { SettingGroup::Search } else { SettingGroup::Fleet };
        options::add_setting_flags(commands::call::build_command(tool), &[tool_role, SettingGroup::Browser])
    };
    Command::new("porthole")
        .about(env!("CARGO_PKG_DESCRIPTION"))
        .version(env!("CARGO_PKG_VERSION"))
        .subcommand_required(true)
        .arg_required_else_help(true)
        .subcommand(options::add_setting_flags(serve, &server_roles))
        .subcommand(options::add_setting_flags(
            node,
            &[SettingGroup::Listener, SettingGroup::Node, SettingGroup::Browser],
        ))
        .subcommand(options::add_setting_flags(mcp.arg(transport), &server_roles))
        .subcommands(ToolSet::Connector.list_tools().iter().map(build_tool_command))
        .subcommands(action_commands)
        .subcommand(options::add_setting_flags(setup, &[SettingGroup::Setup]))
        .subcommand(options::add_setting_flags(commands::doctor::build_command(), &server_roles))
        .subcommand(options::add_setting_flags(token, &[SettingGroup::Owner]))
        .subcommand(options::add_setting_flags(claim, &[SettingGroup::Owner, SettingGroup::Claim]))
        .subcommands(commands::backup::build_commands().map(|command| {
            options::add_setting_flags(
                command,
                &[SettingGroup::Owner, SettingGroup::Claim, SettingGroup::Remote],
            )
        }))
        .subcommand(completions)
}

/// Raises `RLIMIT_NOFILE`. Each connection of each page uses two file descriptors, and the macOS default is 256.
fn raise_open_file_limit() {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    // macOS rejects a limit above 10,240, whatever it reports as `maximum`.
    let candidate_limits = [65_536, 10_240].map(|limit: u64| limit.min(maximum.unwrap_or(limit)));
    let mut higher_limits =
        candidate_limits.into_iter().filter(|limit| current.is_some_and(|current| current < *limit));
    higher_limits.any(|limit| setrlimit(Resource::Nofile, Rlimit { current: Some(limit), maximum }).is_ok());
}

async fn run_subcommand(name: &str, matches: &ArgMatches) -> anyhow::Result<ExitCode> {
    let options = CommandOptions::new(matches);
    match name {
        "serve" => commands::serve::run_gateway(&options).await?,
        "mcp" if matches.get_one::<String>("transport").is_some_and(|kind| kind == "http") => {
            commands::serve::run_gateway(&options).await?;
        }
        "node" => commands::serve::run_node(&options).await?,
        "mcp" if matches.get_flag("connector") => {
            commands::mcp::serve_stdio(ToolSet::Connector, &options).await?;
        }
        "mcp" => commands::mcp::serve_stdio(ToolSet::Full, &options).await?,
        "setup" => commands::setup::run_setup(&options)?,
        "doctor" => return Ok(commands::doctor::run_doctor(matches, &options).await),
        "token" if matches.get_flag("master") => {
            commands::print_line(&secrets::load_or_create_master_key(&options)?.value)?;
        }
        "token" => commands::print_line(&secrets::load_or_create_token(&options)?.value)?,
        "claim" => commands::serve::print_claim_link(&options)?,
        "backup" => commands::backup::run_backup(matches, &options).await?,
        "restore" => commands::backup::run_restore(matches, &options).await?,
        "completions" => {
            let shell = *matches.get_one::<Shell>("shell").expect("clap requires it");
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut build_cli(), "porthole", &mut script);
            commands::print_line(String::from_utf8_lossy(&script).trim_end())?;
        }
        tool => return commands::call::run_tool(tool, matches, &options).await,
    }
    Ok(ExitCode::SUCCESS)
}

fn main() -> ExitCode {
    let get_argument = |index| std::env::args_os().nth(index).unwrap_or_default();
    if get_argument(1) == porthole_engine::PARSER_ARGUMENT {
        return porthole_engine::run_parser(&get_argument(2).to_string_lossy())
            .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS);
    }
    let matches = build_cli().get_matches();
    let (name, matches) = matches.subcommand().expect("clap requires one");
    raise_open_file_limit();
    let outcome = tokio::runtime::Runtime::new().map_err(Into::into).and_then(|runtime| {
        let outcome = runtime.block_on(run_subcommand(name, matches));
        // A blocked read of standard input, or a slow lookup, must not keep the process alive.
        runtime.shutdown_background();
        outcome
    });
    outcome.unwrap_or_else(|error| {
        eprintln!("{error:#}");
        ExitCode::FAILURE
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn cli_definition_is_valid() {
        super::build_cli().debug_assert();
    }
}
