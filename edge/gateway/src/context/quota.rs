//! Leases under an account's call limits. Acquiring one takes one storage round trip, and releasing it does not block.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use futures::{FutureExt, channel::oneshot, future::BoxFuture};
use porthole_wire::limits;

use super::{error::QuotaError, state::AppState};
use crate::{
    auth::random,
    host::BackgroundSpawner,
    platform::time::format_date_time,
    store::{
        AccountId, DAY_MS, StoreError,
        account::{
            credentials::{CheckCredential, CheckCredentialAndBeginCall},
            node::StoredAccountNode,
            usage::{AccountLimits, BeginCall, EndCall, QuotaDecision, ToolUsage},
        },
    },
};

/// The delay before each retry of a call that other leases block. Another process may have replied to one of their
/// calls while its `EndCall` is still in transit.
const RETRY_DELAYS: [Duration; 2] = [Duration::from_millis(100), Duration::from_millis(400)];

/// What a lease permits.
#[derive(Clone)]
pub(crate) struct CallAllowance {
    pub(crate) max_timeout_ms: u32,
    /// The number of reserved calls, and the message for any call beyond them. `None` for an account without limits.
    pub(crate) call_limit: Option<(u32, String)>,
    /// How many of the reserved calls may run at once.
    pub(crate) concurrency: u32,
}

impl CallAllowance {
    const UNLIMITED: Self =
        Self { max_timeout_ms: limits::MAX_TIMEOUT_MS, call_limit: None, concurrency: u32::MAX };
}

/// A reservation under the account's call limits. Dropping it releases the reservation without counting a call.
pub(crate) struct QuotaLease {
    /// `None` if there is nothing to release or record.
    quota: Option<AccountQuota>,
    id: String,
    pub(crate) allowance: CallAllowance,
}

/// The store's response to a `BeginCall`. The lease is empty unless the decision is `Allowed`.
struct Reservation(QuotaLease, QuotaDecision);

type ReservationFuture = BoxFuture<'static, Result<Reservation, StoreError>>;

/// A reservation that was requested before its call was dispatched. It is released if no call takes it.
#[derive(Clone, Default)]
pub(crate) struct EarlyReservation(Arc<Mutex<Option<ReservationFuture>>>);

impl EarlyReservation {
    fn set_if_empty(&self, reserve: impl FnOnce() -> ReservationFuture) {
        if let Ok(mut slot) = self.0.lock() {
            slot.get_or_insert_with(reserve);
        }
    }

    fn take(&self) -> Option<ReservationFuture> {
        self.0.lock().ok()?.take()
    }
}

#[derive(Clone)]
pub(crate) struct AccountQuota {
    pub(crate) state: Arc<AppState>,
    pub(crate) account: AccountId,
    pub(crate) spawner: BackgroundSpawner,
}

impl AccountQuota {
    /// Acquires a lease for up to `call_count` calls, from `early_reservation` if that is set. Also returns the
    /// account's node.
    pub(crate) async fn acquire_lease(
        &self,
        call_count: u32,
        early_reservation: &EarlyReservation,
    ) -> Result<(QuotaLease, Option<StoredAccountNode>), QuotaError> {
        let AppState { account_nodes, stores, .. } = &*self.state;
        if self.account.is_owner() {
            let node = account_nodes.get_owner_node(stores).await.or(Err(QuotaError::CheckFailed))?;
            return Ok((self.create_lease(), node));
        }
        let mut retry_delays = RETRY_DELAYS.into_iter();
        loop {
            let reservation = early_reservation.take().unwrap_or_else(|| self.spawn_reservation(call_count));
            let Reservation(mut lease, decision) = reservation.await.or(Err(QuotaError::CheckFailed))?;
            let error = match decision {
                QuotaDecision::Allowed { limits, call_count, concurrency, account_node } => {
                    lease.allowance = CallAllowance {
                        max_timeout_ms: limits.max_run_seconds * 1000,
                        call_limit: Some((call_count, self.format_quota_message(limits))),
                        concurrency,
                    };
                    return Ok((lease, account_node));
                }
                QuotaDecision::AccountDisabled => {
                    return Err(QuotaError::LimitReached("This account is disabled.".to_owned()));
                }
                QuotaDecision::QuotaExceeded(limits) => {
                    return Err(QuotaError::QuotaExceeded(self.format_quota_message(limits)));
                }
                QuotaDecision::QuotaReserved(limits) => {
                    let message = self.format_quota_message(limits);
                    QuotaError::QuotaExceeded(format!(
                        "{message} That includes running calls, which count only if they succeed."
                    ))
                }
                QuotaDecision::ConcurrencyLimitReached(limits) => QuotaError::LimitReached(format!(
                    "This account has reached its limit of {} calls at once. It resets as soon as one ends, within {} s.",
                    limits.max_concurrent_calls, limits.max_run_seconds
                )),
            };
            let retry_delay = retry_delays.next().ok_or(error)?;
            stores.clock.sleep(retry_delay).await;
        }
    }

    /// Starts to reserve `call_count` calls, unless `early_reservation` is already set.
    pub(crate) fn start_early_reservation(&self, call_count: u32, early_reservation: &EarlyReservation) {
        early_reservation.set_if_empty(|| self.spawn_reservation(call_count));
    }

    /// Returns the scope of `credential`, if it is valid. The same command reserves `call_count` calls, which are
    /// stored in `early_reservation`.
    pub(crate) async fn check_credential_and_reserve(
        self,
        credential: CheckCredential,
        call_count: u32,
        early_reservation: &EarlyReservation,
    ) -> Result<Option<String>, StoreError> {
        let (quota, lease) = (self.clone(), self.create_lease());
        let command =
            CheckCredentialAndBeginCall { credential, call: self.build_begin_call(&lease, call_count) };
        let result = self.spawn_task(async move {
            let output = quota.state.stores.run_on_account(&quota.account, command).await?;
            let (scope, decision) = output.unzip();
            Ok((scope, Reservation::new(lease, decision.unwrap_or_default())))
        });
        let (scope, reservation) = result.await?;
        early_reservation.set_if_empty(|| std::future::ready(Ok(reservation)).boxed());
        Ok(scope)
    }

    fn spawn_reservation(&self, call_count: u32) -> ReservationFuture {
        let (quota, lease) = (self.clone(), self.create_lease());
        let command = self.build_begin_call(&lease, call_count);
        self.spawn_task(async move {
            let decision = quota.state.stores.run_on_account(&quota.account, command).await?;
            Ok(Reservation::new(lease, decision))
        })
    }

    /// Runs `task` in the background, so that after a client disconnect its lease is released only when `BeginCall`
    /// has finished.
    fn spawn_task<T: Send + 'static>(
        &self,
        task: impl Future<Output = Result<T, StoreError>> + Send + 'static,
    ) -> BoxFuture<'static, Result<T, StoreError>> {
        let (sender, receiver) = oneshot::channel();
        (self.spawner.0)(task.map(|result| drop(sender.send(result))).boxed());
        receiver.map(|result| result.map_err(|_| StoreError("the command was cancelled".to_owned()))?).boxed()
    }

    fn create_lease(&self) -> QuotaLease {
        QuotaLease {
            quota: Some(self.clone()),
            id: random::generate_id(),
            allowance: CallAllowance::UNLIMITED,
        }
    }

    fn build_begin_call(&self, lease: &QuotaLease, call_count: u32) -> BeginCall {
        BeginCall {
            lease_id: lease.id.clone(),
            default_limits: self.state.settings.limits,
            call_count,
            pending_releases: self
                .state
                .pending_releases
                .list_for_account(&self.account, self.state.now_ms()),
        }
    }

    fn format_quota_message(&self, AccountLimits { max_calls, period, .. }: AccountLimits) -> String {
        format!(
            "This account has reached its limit of {max_calls} calls a {period}, counting any that are running. It resets at {}.",
            format_date_time(period.get_day_range(self.state.now_ms()).end * DAY_MS)
        )
    }
}

impl Reservation {
    fn new(mut lease: QuotaLease, decision: QuotaDecision) -> Self {
        lease.quota.take_if(|_| !matches!(decision, QuotaDecision::Allowed { .. }));
        Self(lease, decision)
    }
}

impl QuotaLease {
    /// A lease for a call that only releases a resource, which no limit may block.
    pub(crate) fn unmetered() -> Self {
        Self { quota: None, id: String::new(), allowance: CallAllowance::UNLIMITED }
    }

    /// Releases the lease in the background, and counts one call of `counted_tool`.
    pub(crate) fn release(self, counted_tool: Option<&str>) {
        self.release_calls(counted_tool, 1);
    }

    /// Like `release`, and counts `call_count` calls.
    pub(crate) fn release_calls(mut self, counted_tool: Option<&str>, call_count: u32) {
        self.spawn_release(counted_tool.map(|tool| ToolUsage { tool: tool.to_owned(), call_count }));
    }

    /// If the command fails, the lease expires in the store.
    fn spawn_release(&mut self, usage: Option<ToolUsage>) {
        let Some(AccountQuota { state, account, spawner }) =
            self.quota.take().filter(|quota| usage.is_some() || !quota.account.is_owner())
        else {
            return;
        };
        let lease_id = std::mem::take(&mut self.id);
        let command = EndCall { lease_id: lease_id.clone(), usage };
        state.pending_releases.insert(account.clone(), command.clone(), state.now_ms());
        let release = async move {
            if state.stores.run_on_account(&account, command).await.is_ok() {
                state.pending_releases.remove(&lease_id);
            }
        };
        (spawner.0)(release.boxed());
    }
}

impl Drop for QuotaLease {
    fn drop(&mut self) {
        self.spawn_release(None);
    }
}
