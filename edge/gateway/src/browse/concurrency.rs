//! Limits the number of concurrent tasks. The slots are counted in the store, which all Workers share.

use std::time::Duration;

use crate::{
    auth::random,
    context::{call::ToolContext, error::Error},
    store::browsing::{AcquireTaskSlot, ReleaseTaskSlot},
};

const SLOT_POLL_INTERVAL: Duration = Duration::from_millis(500);
/// A slot is renewed while its task runs, so the slot of a crashed gateway expires after this time.
const SLOT_TTL_MS: i64 = 15_000;
const SLOT_RENEWAL_INTERVAL: Duration = Duration::from_secs(4);

/// Waits up to `timeout_seconds` for a free slot, then runs `work` in it.
pub(crate) async fn run_in_slot<T>(
    call: &ToolContext,
    timeout_seconds: u32,
    work: impl Future<Output = T>,
) -> Result<T, Error> {
    let (state, id, clock) = (&call.caller.state, random::generate_id(), &call.backends.clock);
    let (slots, deadline, free_slot) = (
        state.gateway.browse.max_concurrent,
        state.now_ms() + i64::from(timeout_seconds) * 1000,
        ReleaseTaskSlot { id: id.clone() },
    );
    let rollback = call
        .caller
        .rollback_on_drop(async move |caller| caller.state.stores.run_on_directory(free_slot).await);
    let acquire_slot = || {
        state.stores.run_on_directory(AcquireTaskSlot {
            id: id.clone(),
            max_slots: slots,
            ttl_ms: SLOT_TTL_MS,
        })
    };
    while !acquire_slot().await? {
        if state.now_ms() >= deadline {
            return Err(Error::LimitReached(format!(
                "This server runs {slots} tasks at once, and none ended within {timeout_seconds} s. Try again later."
            )));
        }
        call.progress.send_progress("Waiting for another task to end".to_owned(), 0, 1);
        clock.sleep(SLOT_POLL_INTERVAL).await;
    }
    let mut work = std::pin::pin!(work);
    let output = loop {
        if let Some(output) = clock.timeout(SLOT_RENEWAL_INTERVAL, work.as_mut()).await {
            break output;
        }
        acquire_slot().await.ok();
    };
    if state.stores.run_on_directory(ReleaseTaskSlot { id }).await.is_ok() {
        rollback.disarm();
    }
    Ok(output)
}
