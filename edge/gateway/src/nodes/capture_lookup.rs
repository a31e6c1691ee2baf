//! Finds the node that has a follow-up's capture, which may not be the preferred node.

use std::time::Duration;

use futures::{StreamExt, stream::FuturesUnordered};
use porthole_wire::{Job, JobEvent, JobOutcome, PageContent, Warning};

use super::client::NodeClient;
use crate::platform::io::Clock;

/// Below the Worker's limit of six open connections.
pub(super) const MAX_LOOKUP_NODES: usize = 5;
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(1);

/// Sends `job` to all `nodes` concurrently. None of them loads the page.
pub(super) async fn find_captured_page(
    nodes: Vec<NodeClient>,
    mut job: Job,
    clock: &(dyn Clock + 'static),
) -> Option<Box<PageContent>> {
    job.kind.require_capture();
    let lookups: FuturesUnordered<_> =
        nodes.into_iter().map(|node| request_page(node, job.clone())).collect();
    let mut pages = lookups.filter_map(std::future::ready);
    let mut newest_page = clock.timeout(LOOKUP_TIMEOUT, pages.next()).await??;
    if job.kind.get_follow_up()?.fingerprint.is_none() {
        let find_newer = async {
            while let Some(page) = pages.next().await {
                if get_age_ms(&page) < get_age_ms(&newest_page) {
                    newest_page = page;
                }
            }
        };
        clock.timeout(LOOKUP_TIMEOUT, find_newer).await;
    }
    Some(newest_page)
}

async fn request_page(node: NodeClient, job: Job) -> Option<Box<PageContent>> {
    let mut events = node.send_job(job);
    loop {
        match events.next().await? {
            JobEvent::Progress(_) => {}
            JobEvent::Done(JobOutcome::Page(page)) => return Some(page),
            JobEvent::Done(_) | JobEvent::Failed(_) => return None,
        }
    }
}

fn get_age_ms(page: &PageContent) -> Option<u32> {
    page.warnings
        .iter()
        .find_map(|warning| if let Warning::FromCapture { age_ms } = warning { Some(*age_ms) } else { None })
}
