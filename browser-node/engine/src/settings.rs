//! A node's settings.

use std::{num::NonZero, path::PathBuf, time::Duration};

use porthole_wire::{Contact, HostList, NetworkPolicy, settings::SettingsReader};

use crate::{
    lighthouse::Lighthouse,
    net::{blocker::parse_blocked_hosts, contact::OPERATOR_CONTACT, upstream_proxy::Proxy},
};

#[derive(Clone, Debug)]
pub struct Settings {
    /// Auto-detected if `None`.
    pub chrome_path: Option<PathBuf>,
    pub lighthouse: Lighthouse,
    pub network_policy: NetworkPolicy,
    pub proxy: Option<Proxy>,
    /// The hosts that reads block besides the listed trackers, or `None` if they block no host.
    pub additional_blocked_hosts: Option<HostList>,
    /// How long a tab is kept for an account's next read of the same site.
    pub warm_site_ttl: Duration,
    /// Maximum number of concurrent jobs.
    pub concurrency: usize,
    pub max_queued_jobs: usize,
    pub recycle_policy: RecyclePolicy,
    /// Maximum number of concurrent runs.
    pub max_runs: usize,
    /// Holds profiles, and the records of runs.
    pub data_directory: PathBuf,
    /// How long a run's record is kept after the run ends.
    pub record_ttl: Duration,
    /// Auto-detected if `None`.
    pub chromedriver_path: Option<PathBuf>,
    /// Whether a run's browser has a window, and whether browsing shows where it clicks.
    pub is_headed: bool,
    pub shows_cursor: bool,
    pub owner_directories: OwnerDirectories,
}

/// Directories that only the owner's browsing sessions use.
#[derive(Clone, Debug)]
pub struct OwnerDirectories {
    pub profile: Option<PathBuf>,
    pub downloads: Option<PathBuf>,
}

/// Limits at which a browser is replaced. Its running jobs finish, and new jobs use a new browser.
#[derive(Clone, Copy, Debug)]
pub struct RecyclePolicy {
    pub max_age: Duration,
    /// Applies to the total of the non-renderer processes.
    pub max_memory_bytes: u64,
}

impl RecyclePolicy {
    pub(crate) const NEVER: Self = Self { max_age: Duration::MAX, max_memory_bytes: u64::MAX };
}

#[derive(Debug, thiserror::Error)]
#[error("\"{0}\" is not a program that can be run")]
struct ExecutableNotFound(String);

impl Settings {
    /// Also sets `OPERATOR_CONTACT`.
    pub fn read(settings: &mut SettingsReader<'_>, lighthouse: Lighthouse, data_directory: PathBuf) -> Self {
        // A read mostly waits for the network, so one core can serve several.
        let cpu_based_limit = 4 * std::thread::available_parallelism().map_or(1, NonZero::get);
        let find_executable =
            |program: &str| which::which(program).map_err(|_| ExecutableNotFound(program.to_owned()));
        if let Some(contact) = Contact::from_settings(settings) {
            OPERATOR_CONTACT.set(contact).ok();
        }
        let is_headed = settings.read_bool("PORTHOLE_HEADED").unwrap_or(false);
        let blocked_hosts =
            settings.parse_with("PORTHOLE_BLOCK_HOSTS", parse_blocked_hosts).unwrap_or_default();
        Self {
            additional_blocked_hosts: settings
                .read_bool("PORTHOLE_BLOCK_TRACKERS")
                .unwrap_or(true)
                .then_some(blocked_hosts),
            warm_site_ttl: Duration::from_secs(
                settings.read_number("PORTHOLE_WARM_SECONDS", 0..=600).unwrap_or(60),
            ),
            is_headed,
            shows_cursor: settings.read_bool("PORTHOLE_CURSOR").unwrap_or(is_headed),
            owner_directories: OwnerDirectories {
                profile: settings.parse_with("PORTHOLE_PROFILE", |directory| std::path::absolute(directory)),
                downloads: settings
                    .parse_with("PORTHOLE_DOWNLOADS", |directory| std::path::absolute(directory)),
            },
            chrome_path: settings.parse_with("PORTHOLE_CHROME", find_executable),
            chromedriver_path: settings.parse_with("PORTHOLE_CHROMEDRIVER", find_executable),
            max_runs: settings.read_number("PORTHOLE_RUNTIMES", 0..=256).unwrap_or(cpu_based_limit.min(16)),
            data_directory,
            record_ttl: Duration::from_hours(
                settings.read_number("PORTHOLE_RECORD_HOURS", 1..=24 * 365).unwrap_or(24),
            ),
            lighthouse,
            network_policy: NetworkPolicy::from_settings(settings),
            proxy: settings.parse("PORTHOLE_PROXY"),
            concurrency: settings
                .read_number("PORTHOLE_CONCURRENCY", 1..=256)
                .unwrap_or(cpu_based_limit.min(16)),
            max_queued_jobs: settings.read_number("PORTHOLE_QUEUE", 0..=10_000).unwrap_or(64),
            recycle_policy: RecyclePolicy {
                max_age: Duration::from_secs(
                    settings.read_number("PORTHOLE_RECYCLE_SECONDS", 1..=30 * 86_400).unwrap_or(3_600),
                ),
                max_memory_bytes: settings
                    .read_number("PORTHOLE_RECYCLE_MB", 1..=1_000_000_u64)
                    .unwrap_or(1_000)
                    * 1_000_000,
            },
        }
    }
}

/// What a node starts in advance. Browsers start with the first job at the latest.
#[derive(Clone, Copy, Debug)]
pub struct WarmupPolicy {
    /// Contexts prepared ahead of the next jobs.
    pub warm_context_count: usize,
    /// Whether Lighthouse and its browser are started ahead of the next audit.
    pub prewarms_audit: bool,
    /// The browser is closed after this long without a job.
    pub idle_timeout: Option<Duration>,
    /// Whether the records of runs persist after this process exits.
    pub persists_records: bool,
}
