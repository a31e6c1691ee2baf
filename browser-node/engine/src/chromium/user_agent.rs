//! Builds a browser's user agent: Chromium's own, followed by Porthole's product token.
//!
//! Only `--user-agent` reaches every frame and worker, and it replaces the whole string. Chromium's own string is
//! frozen except for the version, so it is rebuilt from the output of `--version`.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use porthole_wire::format_browser_user_agent;
use tokio::{io::AsyncReadExt, sync::Mutex, time::timeout};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::{locate::is_headless_shell, process::ProcessSupervisor};
use crate::net::contact::OPERATOR_CONTACT;

const VERSION_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_VERSION_OUTPUT_BYTES: u64 = 1_000;
/// Chromium reports these on every CPU architecture and OS version.
const PLATFORM: &str =
    if cfg!(target_os = "macos") { "Macintosh; Intel Mac OS X 10_15_7" } else { "X11; Linux x86_64" };

/// The last known version of each browser executable.
static VERSION_CACHE: Mutex<BTreeMap<PathBuf, String>> = Mutex::const_new(BTreeMap::new());

pub(super) async fn build_user_agent(program: &Path, is_headed: bool, cleanup_tasks: &TaskTracker) -> String {
    let cached_version = VERSION_CACHE.lock().await.get(program).cloned();
    let version = match cached_version {
        Some(version) => Some(version),
        None => query_version(program, cleanup_tasks).await,
    };
    let version_suffix = version.map_or_default(|version| match version.split_once('.') {
        Some((major_version, _)) if !is_headless_shell(program) => format!("/{major_version}.0.0.0"),
        _ => format!("/{version}"),
    });
    let name = if is_headed { "Chrome" } else { "HeadlessChrome" };
    format_browser_user_agent(
        &format!(
            "Mozilla/5.0 ({PLATFORM}) AppleWebKit/537.36 (KHTML, like Gecko) {name}{version_suffix} Safari/537.36"
        ),
        OPERATOR_CONTACT.get(),
    )
}

/// Stores the version in `product`, as reported by a running browser, for the next launch of `program`.
pub(super) async fn cache_version(program: &Path, product: &str) {
    VERSION_CACHE.lock().await.extend(parse_version(product).map(|version| (program.to_owned(), version)));
}

async fn query_version(program: &Path, cleanup_tasks: &TaskTracker) -> Option<String> {
    let supervisor = ProcessSupervisor {
        stop_token: CancellationToken::new(),
        grace_period: Duration::ZERO,
        cleanup_tasks,
    };
    let _stop_guard = supervisor.stop_token.clone().drop_guard();
    let child = supervisor.spawn_process(program, [], |command, _| {
        command.arg("--version").stdout(Stdio::piped());
    });
    let (mut stdout, mut output) = (child.ok()?.stdout?.take(MAX_VERSION_OUTPUT_BYTES), String::new());
    timeout(VERSION_TIMEOUT, stdout.read_to_string(&mut output)).await.ok()?.ok()?;
    parse_version(&output)
}

/// Returns the first word of `text` that has the form `1.2.3.4`.
fn parse_version(text: &str) -> Option<String> {
    let is_version = |word: &&str| word.split('.').map(|part| part.parse::<u32>().is_ok()).eq([true; 4]);
    text.split(|c: char| c.is_whitespace() || c == '/').find(is_version).map(str::to_owned)
}
