//! Monitors a running browser for hangs and for the limits of its `RecyclePolicy`.

use std::time::Duration;

use serde::Deserialize;
use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::{
    cdp::{CdpSession, commands::system_info::GetProcessInfo},
    settings::RecyclePolicy,
};

/// No page script runs on the thread that handles the ping, so a timeout means that the browser has hung, unless it
/// has meanwhile responded to other commands.
const PING_TIMEOUT: Duration = Duration::from_secs(12);
const MAX_PING_TIMEOUTS: usize = 5;
const PING_INTERVAL: Duration = Duration::from_secs(2);

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ProcessInfoResponse {
    process_info: Vec<ProcessInfo>,
}

#[derive(Deserialize)]
struct ProcessInfo {
    id: u32,
    #[serde(rename = "type")]
    kind: String,
}

/// Excludes renderers, which exit with their page and so cannot leak memory.
fn measure_non_renderer_memory(processes: &[ProcessInfo]) -> u64 {
    let pids: Vec<_> = processes
        .iter()
        .filter(|process| process.kind != "renderer")
        .map(|process| Pid::from_u32(process.id))
        .collect();
    // If memory cannot be measured, only `max_age` triggers recycling.
    let Ok(mut system) = System::new() else { return 0 };
    system.refresh_processes_specifics(
        ProcessesToUpdate::Some(&pids),
        false,
        ProcessRefreshKind::nothing().without_tasks().with_memory(),
    );
    system.processes().values().map(sysinfo::Process::memory).sum()
}

/// Returns `None` if the browser has hung.
async fn ping_browser(browser: &CdpSession) -> Option<ProcessInfoResponse> {
    let mut ping = std::pin::pin!(browser.call::<ProcessInfoResponse, _>(GetProcessInfo {}));
    for _ in 0..MAX_PING_TIMEOUTS {
        let previous_response_count = browser.connection().get_response_count();
        if let Ok(response) = timeout(PING_TIMEOUT, &mut ping).await {
            return Some(response.unwrap_or_default());
        }
        if browser.connection().get_response_count() == previous_response_count {
            break;
        }
    }
    None
}

pub(super) async fn monitor_browser(
    browser: CdpSession,
    recycle_policy: RecyclePolicy,
    recycle_token: CancellationToken,
) {
    let started_at = Instant::now();
    loop {
        sleep(PING_INTERVAL).await;
        let Some(response) = ping_browser(&browser).await else { break };
        if browser.connection().is_closed() {
            return;
        }
        let (age, memory_bytes) = (started_at.elapsed(), measure_non_renderer_memory(&response.process_info));
        if !recycle_token.is_cancelled()
            && (age > recycle_policy.max_age || memory_bytes > recycle_policy.max_memory_bytes)
        {
            tracing::info!(age_s = age.as_secs(), memory_bytes, "the browser is due to be replaced");
            recycle_token.cancel();
        }
    }
    tracing::warn!("the browser is hung; ending it");
    browser.connection().close();
}
