//! Finds, launches and monitors Chromium.

mod environment;
mod flags;
mod locate;
mod process;
mod temp_directory;
mod user_agent;
mod watchdog;

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use porthole_wire::JobError;
use serde::Deserialize;
use tokio::time::timeout;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

pub use self::{
    flags::is_sandbox_enabled,
    locate::{ChromeNotFound, find_chrome},
};
pub(crate) use self::{
    flags::{LaunchMode, VIEWPORT_SIZE},
    locate::{find_full_chrome, is_headless_shell},
    process::{ChildProcess, ChromiumProcess, ProcessSupervisor},
    temp_directory::ScratchDirectory,
};
use crate::{
    cdp::{CdpConnection, CdpSession, commands::browser::GetVersion},
    net::egress::EgressProxy,
    settings::RecyclePolicy,
};

const STARTUP_TIMEOUT: Duration = Duration::from_secs(25);
/// Time that a browser has to write its profile while it exits.
const PROFILE_SAVE_TIMEOUT: Duration = Duration::from_secs(10);

/// Each message is for the operator.
#[derive(Debug, thiserror::Error)]
pub(crate) enum LaunchError {
    #[error(transparent)]
    NotFound(#[from] ChromeNotFound),
    #[error("{}: {cause}.", program.display())]
    SpawnFailed { program: PathBuf, cause: std::io::Error },
    #[error(
        "{} exited or did not respond within {STARTUP_TIMEOUT:?}; set PORTHOLE_CHROME to use another browser.{log_excerpt}",
        program.display()
    )]
    NoResponse { program: PathBuf, log_excerpt: String },
}

impl From<LaunchError> for JobError {
    fn from(error: LaunchError) -> Self {
        Self::BrowserStart(error.to_string())
    }
}

pub(crate) struct Browser {
    pub(crate) session: CdpSession,
    /// The browser's name and version.
    pub(crate) product: String,
    recycle_token: CancellationToken,
    /// The proxy of the default browser context, which only a run uses.
    pub(crate) egress_proxy: EgressProxy,
    pub(crate) scratch_directory: PathBuf,
}

impl Browser {
    /// Starts Chromium and waits for its first CDP response.
    pub(crate) async fn launch(
        chrome_path: Option<&Path>,
        mode: LaunchMode<'_>,
        recycle_policy: RecyclePolicy,
        cleanup_tasks: &TaskTracker,
    ) -> Result<Self, LaunchError> {
        #[derive(Deserialize)]
        struct VersionResponse {
            product: String,
        }
        let program = chrome_path.map_or_else(find_chrome, |chrome_path| Ok(chrome_path.to_owned()))?;
        let has_profile = matches!(mode, LaunchMode::Run { profile: Some(_), .. });
        let grace_period = if has_profile { PROFILE_SAVE_TIMEOUT } else { Duration::ZERO };
        let is_headed = matches!(mode, LaunchMode::Run { is_headed: true, .. });
        let user_agent = user_agent::build_user_agent(&program, is_headed, cleanup_tasks).await;
        let supervisor =
            ProcessSupervisor { stop_token: CancellationToken::new(), grace_period, cleanup_tasks };
        let ChromiumProcess { command_pipe, response_pipe, log, egress_proxy, scratch_directory } =
            supervisor
                .start_chromium(&program, mode, Some(&user_agent))
                .map_err(|cause| LaunchError::SpawnFailed { program: program.clone(), cause })?;
        let session =
            CdpConnection::new(response_pipe, command_pipe, supervisor.stop_token).create_root_session();
        let mut browser = Self {
            session,
            product: String::new(),
            recycle_token: CancellationToken::new(),
            egress_proxy,
            scratch_directory,
        };
        if let Ok(Ok(VersionResponse { product })) =
            timeout(STARTUP_TIMEOUT, browser.session.call(GetVersion {})).await
        {
            user_agent::cache_version(&program, &product).await;
            browser.product = product;
            tokio::spawn(watchdog::monitor_browser(
                browser.session.clone(),
                recycle_policy,
                browser.recycle_token.clone(),
            ));
            return Ok(browser);
        }
        browser.terminate();
        Err(LaunchError::NoResponse { program, log_excerpt: log.format_excerpt().await })
    }

    pub(crate) fn is_running(&self) -> bool {
        !self.session.connection().is_closed()
    }

    /// Returns `false` once the browser has exited or `recycle_token` is cancelled. A recycled browser exits when its
    /// last tab closes.
    pub(crate) fn accepts_new_tabs(&self) -> bool {
        self.is_running() && !self.recycle_token.is_cancelled()
    }

    pub(crate) fn terminate(&self) {
        self.session.connection().close();
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        self.terminate();
    }
}
