//! Every setting, as an environment variable and as the flag that overrides it.

use std::{io::IsTerminal, path::PathBuf};

use clap::{Arg, ArgAction, ArgMatches, Command, parser::ValueSource};
use heck::ToKebabCase;
use porthole_engine::Lighthouse;
use porthole_wire::settings::{SettingLookup, SettingsReader};
use tracing::level_filters::LevelFilter;

/// A group of settings. A command has the flags of its groups.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum SettingGroup {
    Listener,
    Owner,
    Server,
    Tools,
    Search,
    Browse,
    Fleet,
    Node,
    Browser,
    Setup,
    Claim,
    /// For commands that call a running server.
    Remote,
}

/// Value names of boolean settings: one that defaults to true, and one that defaults to false.
const SWITCH_DEFAULT_ON: &str = "true|false";
const SWITCH_DEFAULT_OFF: &str = "";
const REPEATABLE_SETTINGS: [&str; 3] = ["PORTHOLE_ALLOW_REQUESTS", "PORTHOLE_SECRET", "PORTHOLE_BITWARDEN"];
const CURSOR_SETTING: &str = "PORTHOLE_CURSOR";
const NO_CURSOR_FLAG: &str = "no-cursor";

/// Each setting's name, groups, value name and help text.
#[rustfmt::skip]
const SETTINGS: &[(&str, &[SettingGroup], &str, &str)] = &[
    ("PORTHOLE_LISTEN", &[SettingGroup::Listener, SettingGroup::Claim], "HOST:PORT", "Address to serve on [default: 127.0.0.1:8931]"),
    ("PORTHOLE_PUBLIC_URL", &[SettingGroup::Server, SettingGroup::Claim], "URL", "The origin that clients see [default: from the listen address]"),
    ("PORTHOLE_TOKEN", &[SettingGroup::Owner], "TOKEN", "The owner's bearer token [default: generated once, stored in the data directory]"),
    ("PORTHOLE_MASTER_KEY", &[SettingGroup::Owner], "KEYS", "Signs every token. Older keys may follow, after commas [default: generated once, stored in the data directory]"),
    ("PORTHOLE_DATA_DIR", &[SettingGroup::Owner, SettingGroup::Setup, SettingGroup::Browser], "DIRECTORY", "Where accounts, secrets, profiles and Lighthouse are kept [default: the platform's data directory]"),
    ("PORTHOLE_LIGHTHOUSE_DIR", &[SettingGroup::Setup, SettingGroup::Browser], "DIRECTORY", "The directory in which Lighthouse is installed"),
    ("PORTHOLE_ALLOW_ORIGINS", &[SettingGroup::Server], "ORIGINS", "Comma list of further web origins that may call"),
    ("PORTHOLE_SIGN_UP", &[SettingGroup::Server], "closed|oidc|open", "Who may make an account without an invitation [default: closed]"),
    ("PORTHOLE_OIDC_ISSUER", &[SettingGroup::Server], "URL", "An OpenID Connect provider to sign in with"),
    ("PORTHOLE_OIDC_CLIENT_ID", &[SettingGroup::Server], "ID", "This server's client id there"),
    ("PORTHOLE_OIDC_CLIENT_SECRET", &[SettingGroup::Server], "SECRET", "Its client secret there"),
    ("PORTHOLE_ACCOUNT_CALLS", &[SettingGroup::Server], "CALLS", "Calls for each account in a period [default: 1000]"),
    ("PORTHOLE_ACCOUNT_PERIOD", &[SettingGroup::Server], "day|month", "That period [default: day]"),
    ("PORTHOLE_ACCOUNT_AT_ONCE", &[SettingGroup::Server], "CALLS", "Calls at once for each account [default: 8]"),
    ("PORTHOLE_ACCOUNT_RUN_SECONDS", &[SettingGroup::Server], "SECONDS", "An account's longest run [default: 120]"),
    ("PORTHOLE_ACCOUNT_RUNTIMES", &[SettingGroup::Server], "RUNTIMES", "Runtimes at once for each account [default: 2]"),
    ("PORTHOLE_ACCOUNT_RUNTIME_SECONDS", &[SettingGroup::Server], "SECONDS", "How long an account's runtime may run [default: 3600]"),
    ("PORTHOLE_SHARE_HOSTS", &[SettingGroup::Server], SWITCH_DEFAULT_OFF, "Let every account reach the allowed hosts, not only the owner"),
    ("PORTHOLE_OPERATOR", &[SettingGroup::Server], "NAME", "Who runs this server, for the privacy, terms and support pages"),
    ("PORTHOLE_CONTACT", &[SettingGroup::Server, SettingGroup::Browser], "ADDRESS", "The operator's email address or URL, which sites see in the user agent"),
    ("PORTHOLE_OPENAI_CHALLENGE", &[SettingGroup::Server], "TOKEN", "Served at /.well-known/openai-apps-challenge"),
    ("PORTHOLE_REGISTRY_PROOF", &[SettingGroup::Server], "LINE", "Served at /.well-known/mcp-registry-auth"),
    ("PORTHOLE_TOOL_PREFIX", &[SettingGroup::Tools], "PREFIX", "Put before every tool's name"),
    ("PORTHOLE_ALLOW_HOSTS", &[SettingGroup::Browser], "HOSTS", "Comma list of host:port or host:* that may be reached although private"),
    ("PORTHOLE_PUBLIC_WEB", &[SettingGroup::Browser], SWITCH_DEFAULT_ON, "false refuses all but the allowed hosts [default: true]"),
    ("PORTHOLE_PROXY", &[SettingGroup::Browser, SettingGroup::Remote], "URL", "An HTTP proxy for all that goes to the public web"),
    ("PORTHOLE_BRAVE_KEY", &[SettingGroup::Search], "KEY", "Search with Brave"),
    ("PORTHOLE_SEARXNG_URL", &[SettingGroup::Search], "URL", "Search with this SearXNG"),
    ("PORTHOLE_TAVILY_KEY", &[SettingGroup::Search], "KEY", "Search with Tavily"),
    ("PORTHOLE_KEYLESS_SEARCH", &[SettingGroup::Search], SWITCH_DEFAULT_ON, "With no provider set, search with Tavily's keyless tier, then Wikipedia [default: true]"),
    ("PORTHOLE_BRAVE_URL", &[SettingGroup::Search], "URL", "Another URL for Brave's API, such as a proxy's"),
    ("PORTHOLE_TAVILY_URL", &[SettingGroup::Search], "URL", "Another URL for Tavily's API"),
    ("PORTHOLE_MODEL_URL", &[SettingGroup::Browse], "URL", "An OpenAI-compatible endpoint for browse, such as https://api.openai.com/v1"),
    ("PORTHOLE_MODEL", &[SettingGroup::Browse], "NAME", "The model to ask there"),
    ("PORTHOLE_MODEL_KEY", &[SettingGroup::Browse], "KEY", "Its API key"),
    ("PORTHOLE_MODEL_PRICES", &[SettingGroup::Browse], "IN,OUT", "Its dollars for a million tokens, in and out"),
    ("PORTHOLE_MODEL_SECONDS", &[SettingGroup::Browse], "SECONDS", "How long one reply may take [default: 60]"),
    ("PORTHOLE_MAX_STEPS", &[SettingGroup::Browse], "STEPS", "A task's maximum number of steps [default: 50]"),
    ("PORTHOLE_MAX_SECONDS", &[SettingGroup::Browse], "SECONDS", "A task's timeout [default: 220]"),
    ("PORTHOLE_MAX_DOLLARS", &[SettingGroup::Browse], "DOLLARS", "A task's maximum cost. It needs the model's prices"),
    ("PORTHOLE_MAX_CONCURRENT", &[SettingGroup::Browse], "TASKS", "Tasks at once. Further ones wait [default: 1]"),
    ("PORTHOLE_ALLOW_AUTHORIZE", &[SettingGroup::Browse], SWITCH_DEFAULT_OFF, "Let a call approve what buys, sends or deletes"),
    ("PORTHOLE_ALLOW_REQUESTS", &[SettingGroup::Browse], "METHOD URL", "Requests that the gate sends as reads, such as 'POST https://example.com/api/search*'. Repeat it for more"),
    ("PORTHOLE_SECRET", &[SettingGroup::Browse], "NAME=ENV_VAR@ORIGIN", "A secret that the owner's browsing may type on that origin. Repeat it for more"),
    ("PORTHOLE_BITWARDEN", &[SettingGroup::Browse], "ITEM", "A Bitwarden login, read with bw at start-up. Repeat it for more"),
    ("PORTHOLE_CLOUD_PROFILE", &[SettingGroup::Browse], "ID", "The runtime whose profile the owner's browsing uses"),
    ("PORTHOLE_LOCAL", &[SettingGroup::Browse], SWITCH_DEFAULT_OFF, "Use a browser here, even if nodes are set"),
    ("PORTHOLE_HEADED", &[SettingGroup::Browse, SettingGroup::Node], SWITCH_DEFAULT_OFF, "Give each runtime's browser a window"),
    ("PORTHOLE_CURSOR", &[SettingGroup::Browse, SettingGroup::Node], SWITCH_DEFAULT_OFF, "Show where browsing clicks [default: when headed]"),
    ("PORTHOLE_PROFILE", &[SettingGroup::Browse, SettingGroup::Node], "DIRECTORY", "The profile for the owner's browsing"),
    ("PORTHOLE_DOWNLOADS", &[SettingGroup::Browse, SettingGroup::Node], "DIRECTORY", "Where the owner's browsing leaves its downloads"),
    ("PORTHOLE_CHROME", &[SettingGroup::Browser], "PROGRAM", "The browser to run [default: found on this machine]"),
    ("PORTHOLE_CONCURRENCY", &[SettingGroup::Browser], "JOBS", "Pages open at once [default: 4 for each core, at most 16]"),
    ("PORTHOLE_QUEUE", &[SettingGroup::Browser], "JOBS", "Calls that may wait for a free browser [default: 64]"),
    ("PORTHOLE_WARM_SECONDS", &[SettingGroup::Browser], "SECONDS", "How long a site stays warm for the account that read it. 0 turns it off [default: 60]"),
    ("PORTHOLE_BLOCK_TRACKERS", &[SettingGroup::Browser], SWITCH_DEFAULT_ON, "Reads block advertising and analytics hosts [default: true]"),
    ("PORTHOLE_BLOCK_HOSTS", &[SettingGroup::Browser], "HOSTS", "Comma list of further hosts that reads block"),
    ("PORTHOLE_RECYCLE_SECONDS", &[SettingGroup::Listener], "SECONDS", "Replace the browser at this age [default: 3600]"),
    ("PORTHOLE_RECYCLE_MB", &[SettingGroup::Listener], "MB", "Replace the browser when it holds this much, without its pages [default: 1000]"),
    ("PORTHOLE_RUNTIMES", &[SettingGroup::Listener, SettingGroup::Tools], "RUNTIMES", "Runtimes that this node runs at once [default: 4 for each core, at most 16]"),
    ("PORTHOLE_RECORD_HOURS", &[SettingGroup::Listener], "HOURS", "How long a run's events, downloads and screenshots are kept [default: 24]"),
    ("PORTHOLE_CHROMEDRIVER", &[SettingGroup::Listener], "PROGRAM", "The chromedriver for WebDriver clients [default: found on this machine]"),
    ("PORTHOLE_RUNTIME_NODES", &[SettingGroup::Tools], "URLS", "The nodes for runtimes, each with its own URL [default: the nodes]"),
    ("PORTHOLE_NODES", &[SettingGroup::Fleet], "URLS", "Comma list of browser nodes, each URL or REGION=URL, to use instead of a browser here"),
    ("PORTHOLE_REGION", &[SettingGroup::Fleet], "NAME", "Prefer the nodes of this region"),
    ("PORTHOLE_NODE_SECRET", &[SettingGroup::Fleet, SettingGroup::Node], "SECRET", "The secret that every node demands"),
    ("PORTHOLE_ALLOW_UNSANDBOXED", &[SettingGroup::Listener], SWITCH_DEFAULT_OFF, "Serve other machines although Chromium, as root, has no sandbox"),
    ("PORTHOLE_LOG", &[SettingGroup::Browser], "LEVEL", "error, warn, info, debug or trace [default: warn]"),
];

pub(crate) fn add_setting_flags(command: Command, groups: &[SettingGroup]) -> Command {
    let selected_settings = SETTINGS
        .iter()
        .filter(|(_, setting_groups, ..)| setting_groups.iter().any(|group| groups.contains(group)));
    let flags = selected_settings.flat_map(|&(name, _, value_name, help)| {
        let flag = Arg::new(name).long(name.trim_start_matches("PORTHOLE_").to_kebab_case());
        let flag = flag.env(name).hide_env_values(true).value_name(value_name).help(help);
        let flag = if REPEATABLE_SETTINGS.contains(&name) { flag.action(ArgAction::Append) } else { flag };
        let no_cursor_flag =
            Arg::new(NO_CURSOR_FLAG).long(NO_CURSOR_FLAG).action(ArgAction::SetTrue).help("Do not show it");
        [
            Some(if value_name == SWITCH_DEFAULT_OFF { make_value_optional(flag) } else { flag }),
            (name == CURSOR_SETTING).then_some(no_cursor_flag),
        ]
    });
    command.next_help_heading("Settings").args(flags.flatten())
}

/// Whether `flag` belongs to a setting. On the command line, a setting replaces a tool argument of the same name.
pub(crate) fn has_flag(flag: &str) -> bool {
    SETTINGS.iter().any(|setting| setting.0.trim_start_matches("PORTHOLE_").to_kebab_case() == flag)
}

/// Makes `flag` true when it has no value. A value needs `=`, so that a following URL is not parsed as the value.
pub(crate) fn make_value_optional(flag: Arg) -> Arg {
    flag.num_args(0..=1).require_equals(true).default_missing_value("true").value_name(SWITCH_DEFAULT_ON)
}

pub(crate) fn resolve_data_directory(settings: &SettingsReader<'_>) -> PathBuf {
    let default_directory = || dirs::data_dir().unwrap_or_default().join("porthole");
    let directory = settings.read_string("PORTHOLE_DATA_DIR").map_or_else(default_directory, PathBuf::from);
    std::path::absolute(&directory).unwrap_or(directory)
}

pub(crate) fn read_node_settings(settings: &mut SettingsReader<'_>) -> porthole_engine::Settings {
    porthole_engine::Settings::read(settings, locate_lighthouse(settings), resolve_data_directory(settings))
}

pub(crate) fn locate_lighthouse(settings: &SettingsReader<'_>) -> Lighthouse {
    let configured_directory = settings
        .read_string("PORTHOLE_LIGHTHOUSE_DIR")
        .and_then(|directory| std::path::absolute(directory).ok());
    Lighthouse::new(
        configured_directory.unwrap_or_else(|| resolve_data_directory(settings).join("lighthouse")),
    )
}

/// The settings that one command was given.
pub(crate) struct CommandOptions<'a> {
    matches: &'a ArgMatches,
    lookup: Box<SettingLookup<'a>>,
}

impl<'a> CommandOptions<'a> {
    pub(crate) fn new(matches: &'a ArgMatches) -> Self {
        let lookup = |name: &str| match name {
            CURSOR_SETTING if matches!(matches.try_get_one(NO_CURSOR_FLAG), Ok(Some(true))) => {
                Some("false".to_owned())
            }
            _ if SETTINGS.iter().any(|setting| setting.0 == name) => {
                Some(matches.try_get_many::<String>(name).ok()??.cloned().collect::<Vec<_>>().join(","))
            }
            // Any other name is the environment variable that a `PORTHOLE_SECRET` entry refers to.
            _ => std::env::var(name).ok(),
        };
        Self { matches, lookup: Box::new(lookup) }
    }

    pub(crate) fn is_from_flag(&self, name: &str) -> bool {
        self.matches.value_source(name) == Some(ValueSource::CommandLine)
    }

    pub(crate) fn create_reader(&self) -> SettingsReader<'_> {
        SettingsReader::new(&self.lookup)
    }
}

/// Logs to standard error, because standard output carries results and MCP. The format is JSON unless it is a terminal.
pub(crate) fn start_logging(settings: &mut SettingsReader<'_>) {
    use tracing_subscriber::{Layer, filter::Targets, layer::SubscriberExt, util::SubscriberInitExt};
    let level = settings.parse("PORTHOLE_LOG").unwrap_or(LevelFilter::WARN);
    let log = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false);
    let log = if std::io::stderr().is_terminal() {
        log.boxed()
    } else {
        log.json().flatten_event(true).with_span_list(false).boxed()
    };
    tracing_subscriber::registry()
        .with(log.with_filter(Targets::new().with_target("porthole", level)))
        .try_init()
        .ok();
}

#[cfg(test)]
mod tests {
    #[test]
    fn documented_settings_match_declared_settings() {
        let manual = include_str!("../../../docs/settings.md");
        let mut documented: Vec<_> =
            manual.lines().filter_map(|row| row.strip_prefix("| `")?.split('`').next()).collect();
        let mut declared: Vec<_> = super::SETTINGS.iter().map(|setting| setting.0).collect();
        documented.sort_unstable();
        declared.sort_unstable();
        assert_eq!(documented, declared);
    }
}
