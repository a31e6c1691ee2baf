//! A TTL cache in front of the store.

use std::{
    collections::HashMap,
    hash::Hash,
    sync::{Mutex, MutexGuard, PoisonError},
};

/// Lifetime of an entry, and therefore the maximum delay before a revocation reaches every process.
pub(crate) const CACHE_TTL_MS: i64 = 30_000;
const MAX_ENTRIES: usize = 20_000;

pub(crate) struct TtlCache<K, V>(Mutex<CacheState<K, V>>);

struct CacheState<K, V> {
    /// Each value with its expiry time in milliseconds.
    entries: HashMap<K, (V, i64)>,
    invalidation_count: u64,
    last_sweep_ms: i64,
}

impl<K, V> Default for TtlCache<K, V> {
    fn default() -> Self {
        Self(Mutex::new(CacheState { entries: HashMap::new(), invalidation_count: 0, last_sweep_ms: 0 }))
    }
}

impl<K: Eq + Hash, V: Clone> TtlCache<K, V> {
    fn lock(&self) -> MutexGuard<'_, CacheState<K, V>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Removes the entries that match `predicate`. Other processes keep theirs until they expire.
    pub(crate) fn invalidate(&self, predicate: impl Fn(&K, &V) -> bool) {
        let mut state = self.lock();
        state.entries.retain(|key, (value, _)| !predicate(key, value));
        state.invalidation_count += 1;
    }

    /// `fetch` returns the value and its expiry time. `None` is not cached.
    pub(crate) async fn get_or_fetch<E>(
        &self,
        key: K,
        now_ms: i64,
        fetch: impl Future<Output = Result<Option<(V, i64)>, E>>,
    ) -> Result<Option<V>, E> {
        let invalidation_count = {
            let state = self.lock();
            if let Some((value, _)) =
                state.entries.get(&key).filter(|(_, entry_expires_at)| now_ms < *entry_expires_at)
            {
                return Ok(Some(value.clone()));
            }
            state.invalidation_count
        };
        let Some((value, expires_at)) = fetch.await? else { return Ok(None) };
        let mut state = self.lock();
        if now_ms >= state.last_sweep_ms + CACHE_TTL_MS {
            state.entries.retain(|_, (_, entry_expires_at)| now_ms < *entry_expires_at);
            state.last_sweep_ms = now_ms;
        }
        // An invalidation during `fetch` may apply to `key`, so the value is not cached in that case.
        if state.invalidation_count == invalidation_count && state.entries.len() < MAX_ENTRIES {
            state.entries.insert(key, (value.clone(), expires_at.min(now_ms + CACHE_TTL_MS)));
        }
        Ok(Some(value))
    }
}
