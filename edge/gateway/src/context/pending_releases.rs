//! The quota leases that this process has released, until the store confirms it.

use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::store::{AccountId, account::usage::EndCall};

const MAX_ENTRIES: usize = 1_024;
/// Lifetime of the entry of a command that fails or is cancelled. It exceeds the lifetime of a lease.
const ENTRY_TTL_MS: i64 = 180_000;

struct PendingRelease {
    account: AccountId,
    command: EndCall,
    expires_at_ms: i64,
}

/// Oldest first.
#[derive(Default)]
pub(crate) struct PendingReleases(Mutex<Vec<PendingRelease>>);

impl PendingReleases {
    fn lock(&self) -> MutexGuard<'_, Vec<PendingRelease>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn insert(&self, account: AccountId, command: EndCall, now_ms: i64) {
        let mut entries = self.lock();
        if entries.len() == MAX_ENTRIES {
            entries.remove(0);
        }
        entries.push(PendingRelease { account, command, expires_at_ms: now_ms + ENTRY_TTL_MS });
    }

    pub(crate) fn remove(&self, lease_id: &str) {
        self.lock().retain(|entry| entry.command.lease_id != lease_id);
    }

    pub(crate) fn list_for_account(&self, account: &AccountId, now_ms: i64) -> Vec<EndCall> {
        let mut entries = self.lock();
        entries.retain(|entry| now_ms < entry.expires_at_ms);
        entries.iter().filter(|entry| entry.account == *account).map(|entry| entry.command.clone()).collect()
    }
}
