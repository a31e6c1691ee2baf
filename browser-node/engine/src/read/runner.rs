//! Runs a read or an export in a tab of the pool, and repeats it if another attempt may do better.

use std::sync::Arc;

use porthole_wire::{JobError, JobStage};
use tokio::time::{Instant, timeout_at};

use super::{
    options::ReadOptions,
    overload::OverloadAttribution,
    pool::{TabLease, TabPool},
    result::VisitOutput,
    visit::visit_page,
    warm_sites::SiteKey,
};
use crate::{
    cpu_load,
    job::{Deadline, ProgressReporter},
    net::{blocker::TrackerBlocker, egress::EgressPolicy},
};

struct VisitRunner<'a> {
    pool: &'a Arc<TabPool>,
    options: &'a ReadOptions,
    policy: EgressPolicy,
    deadline: Deadline,
    attribution: OverloadAttribution,
    progress: &'a mut ProgressReporter,
}

/// `account` is `None` for the server's owner.
pub(crate) async fn run_visit(
    pool: &Arc<TabPool>,
    account: Option<&str>,
    options: &ReadOptions,
    policy: EgressPolicy,
    deadline: Deadline,
    progress: &mut ProgressReporter,
) -> Result<VisitOutput, JobError> {
    progress.report(JobStage::Opening);
    let (started_at, site_key) = (Instant::now(), SiteKey::new(account, &policy, options.url.as_url()));
    let attribution = OverloadAttribution::start(deadline);
    let mut runner = VisitRunner { pool, options, policy, deadline, attribution, progress };
    let (lease, mut result) = runner.run_attempt(Some(&site_key)).await?;
    let needs_unblocked_attempt = {
        let state = lease.tab.state();
        let has_blocked_request = !state.request_tracker.history.blocked_requests.is_empty();
        state.may_have_lost_text
            || (has_blocked_request
                && matches!(result, Err(JobError::SelectorTimeout(_) | JobError::Unresponsive)))
    };
    if needs_unblocked_attempt
        && deadline.get_wait_deadline() > Instant::now() + started_at.elapsed()
        && let Ok((unblocked_lease, Ok(output))) = runner.run_attempt(None).await
    {
        let exceptions = unblocked_lease.tab.state().exceptions.clone();
        lease.tab.update_state(|state| state.add_unrelated_exceptions(exceptions));
        result = Ok(output);
    }
    if result.is_ok() {
        // After a redirect, the renderer and the cache are those of the final site.
        let final_url = lease.tab.state().head.as_ref().and_then(|head| head.url.parse().ok());
        lease.keep_warm(final_url.map_or(site_key, |url| SiteKey::new(account, &runner.policy, &url)));
    }
    result
}

impl VisitRunner<'_> {
    /// Without `site_key`, uses a new browser context and loads everything.
    async fn run_attempt(
        &mut self,
        site_key: Option<&SiteKey>,
    ) -> Result<(TabLease, Result<VisitOutput, JobError>), JobError> {
        let Self { pool, options, deadline, .. } = *self;
        let (is_blocking, mut can_retry) = (site_key.is_some(), true);
        loop {
            let acquisition = pool.acquire_tab(site_key.filter(|_| can_retry));
            let lease = cpu_load::run_with_sampling(timeout_at(deadline.expires_at, acquisition))
                .await
                .map_err(|_| self.attribution.attribute_error(JobError::Deadline(deadline.timeout_ms)))??;
            let blocked_hosts = pool.settings.additional_blocked_hosts.clone().filter(|_| is_blocking);
            lease.tab.egress_proxy.set_policy(self.policy.clone());
            lease.tab.egress_proxy.set_blocker(blocked_hosts.map(TrackerBlocker::new));
            let visit = Box::pin(visit_page(&lease.tab, options, is_blocking, deadline, self.progress));
            let visit_result = cpu_load::run_with_sampling(visit).await;
            match self.attribution.attribute_result(&lease.tab, visit_result) {
                // An idle tab can crash before the crash is reported. No page has loaded in it, so one retry is safe.
                Err(JobError::Crashed | JobError::BrowserLost)
                    if can_retry && lease.tab.state().document_count == 0 =>
                {
                    can_retry = false;
                    pool.discard_idle_tabs();
                }
                result => return Ok((lease, result)),
            }
        }
    }
}
