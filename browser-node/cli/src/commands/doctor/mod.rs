//! `porthole doctor`: checks each dependency of Porthole, and reports how to fix what fails.

mod deployment;
mod report;

use std::{process::ExitCode, sync::Arc};

use clap::{Arg, ArgMatches, Command, value_parser};
use porthole_engine::{Node, find_chrome, is_sandbox_enabled};
use porthole_gateway::AppState;
use porthole_wire::{WebUrl, settings::SettingsReader};

use self::report::{DoctorReport, print_status_line};
use super::{NO_SANDBOX_MESSAGE, SINGLE_CALL_WARMUP, serve::read_server_config};
use crate::{options::CommandOptions, secrets, store::AsyncSqliteStore};

pub(crate) fn build_command() -> Command {
    let url_argument =
        |name: &'static str| Arg::new(name).long(name).value_name("URL").value_parser(value_parser!(WebUrl));
    Command::new("doctor")
        .about("Check this machine and the settings, or a deployment, and say how to fix what is wrong")
        .arg(url_argument("url").help("Check the server at this URL from outside, with its PORTHOLE_TOKEN"))
        .arg(
            url_argument("page")
                .requires("url")
                .help("The page for its nodes to read [default: its own support page]"),
        )
}

pub(crate) async fn run_doctor(matches: &ArgMatches, options: &CommandOptions<'_>) -> ExitCode {
    let mut report = DoctorReport::default();
    match matches.get_one::<WebUrl>("url") {
        Some(url) => deployment::check_deployment(&mut report, url, matches.get_one("page"), options).await,
        None => check_local_host(&mut report, options).await,
    }
    if report.has_failed { ExitCode::FAILURE } else { ExitCode::SUCCESS }
}

async fn check_local_host(report: &mut DoctorReport, options: &CommandOptions<'_>) {
    report.record_check("token", secrets::load_or_create_token(options).map(|token| token.shell_expression));
    report.record_check(
        "master key",
        secrets::load_or_create_master_key(options).map(|key| key.shell_expression),
    );
    let Ok(lookup) = secrets::build_settings_lookup(options) else { return };
    let mut settings = SettingsReader::new(&lookup);
    let (config, server_settings, _) = read_server_config(&mut settings);
    let is_browser_setting_invalid = settings.has_rejected("PORTHOLE_CHROME");
    report.record_check("settings", settings.finish(Some("valid")));
    match config.build_remote_nodes() {
        Some(nodes) => {
            report.report_node_checks(nodes.check_nodes().await, "responds, and accepts the secret");
        }
        None if is_browser_setting_invalid => {}
        None => check_browser(report, config.node_settings.clone()).await,
    }
    let (database_directory, gateway) =
        (config.database_directory.clone(), config.build_host(SINGLE_CALL_WARMUP).gateway);
    print_status_line("note", "search", gateway.describe_search());
    if let Some(server_settings) = server_settings.filter(|_| database_directory.exists()) {
        let state = AppState::new(
            gateway,
            server_settings,
            Arc::new(AsyncSqliteStore::new(Some(database_directory))),
        );
        report.report_key_check(porthole_gateway::admin::check_master_key(&state).await);
    }
}

async fn check_browser(report: &mut DoctorReport, settings: porthole_engine::Settings) {
    let program = settings.chrome_path.clone().map_or_else(find_chrome, Ok);
    report.record_check("browser", program.as_ref().map(|program| program.display()));
    if program.is_ok() {
        let node = Node::new(settings, SINGLE_CALL_WARMUP);
        report.record_check("opening a page", node.start().await);
        report.record_check(
            "audits",
            node.check_audits().await.map(|chrome| format!("Lighthouse starts, on {chrome}")),
        );
        node.shut_down().await;
        if !is_sandbox_enabled() {
            print_status_line("warning", "sandbox", NO_SANDBOX_MESSAGE);
        }
    }
}
