//! Tracks a page's in-flight network requests, each with the deadline until which it is awaited.
//!
//! Reads and runs differ in which requests they track and in how they compute a deadline, so both are left to the
//! caller.

use std::collections::HashMap;

use tokio::time::Instant;

pub(crate) struct InFlightRequest<T> {
    pub(crate) deadline: Instant,
    pub(crate) details: T,
}

impl<T> InFlightRequest<T> {
    pub(crate) fn is_overdue(&self, now: Instant) -> bool {
        self.deadline <= now
    }
}

/// Holds at most `MAX_COUNT` requests, by CDP request ID. An overdue request stays until it is removed.
pub(crate) struct InFlightRequests<T, const MAX_COUNT: usize>(HashMap<String, InFlightRequest<T>>);

impl<T, const MAX_COUNT: usize> Default for InFlightRequests<T, MAX_COUNT> {
    fn default() -> Self {
        Self(HashMap::new())
    }
}

impl<T, const MAX_COUNT: usize> InFlightRequests<T, MAX_COUNT> {
    /// Replaces any request with the same `request_id`, which a redirect reuses. At `MAX_COUNT` requests, changes
    /// nothing and returns `false`.
    pub(crate) fn insert(&mut self, request_id: String, deadline: Instant, details: T) -> bool {
        let has_capacity = self.0.len() < MAX_COUNT;
        if has_capacity {
            self.0.insert(request_id, InFlightRequest { deadline, details });
        }
        has_capacity
    }

    pub(crate) fn get(&self, request_id: &str) -> Option<&InFlightRequest<T>> {
        self.0.get(request_id)
    }

    pub(crate) fn get_mut(&mut self, request_id: &str) -> Option<&mut InFlightRequest<T>> {
        self.0.get_mut(request_id)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &InFlightRequest<T>> {
        self.0.values()
    }

    /// The result may be in the past. It is `None` if there is no request.
    pub(crate) fn get_latest_deadline(&self) -> Option<Instant> {
        self.iter().map(|request| request.deadline).max()
    }

    pub(crate) fn remove(&mut self, request_id: &str) -> Option<InFlightRequest<T>> {
        self.0.remove(request_id)
    }

    pub(crate) fn remove_overdue(&mut self, now: Instant) {
        self.0.retain(|_, request| !request.is_overdue(now));
    }

    /// Keeps the requests for whose ID and details `predicate` returns `true`.
    pub(crate) fn retain(&mut self, mut predicate: impl FnMut(&str, &T) -> bool) {
        self.0.retain(|request_id, request| predicate(request_id, &request.details));
    }

    pub(crate) fn clear(&mut self) {
        self.0.clear();
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    /// Request `a` expires at `now`, and request `b` one second later.
    fn build_requests<const MAX_COUNT: usize>(now: Instant) -> InFlightRequests<&'static str, MAX_COUNT> {
        let mut requests = InFlightRequests::default();
        assert!(requests.insert("a".to_owned(), now, "script"));
        assert!(requests.insert("b".to_owned(), now + SECOND, "fetch"));
        requests
    }

    #[test]
    fn latest_deadline_reflects_updates_and_removals() {
        let now = Instant::now();
        let mut requests = build_requests::<3>(now);
        assert_eq!(requests.get_latest_deadline(), Some(now + SECOND));
        requests.get_mut("a").unwrap().deadline = now + 2 * SECOND;
        assert_eq!(requests.get_latest_deadline(), Some(now + 2 * SECOND));
        assert_eq!(requests.remove("a").unwrap().details, "script");
        assert_eq!(requests.get_latest_deadline(), Some(now + SECOND));
        requests.clear();
        assert_eq!(requests.get_latest_deadline(), None);
    }

    #[test]
    fn redirect_replaces_the_request() {
        let now = Instant::now();
        let mut requests = build_requests::<3>(now);
        assert!(requests.insert("b".to_owned(), now, "redirect"));
        assert_eq!(requests.iter().count(), 2);
        assert_eq!(requests.get("b").unwrap().details, "redirect");
        assert_eq!(requests.get_latest_deadline(), Some(now));
    }

    #[test]
    fn insert_at_max_count_changes_nothing() {
        let now = Instant::now();
        let mut requests = build_requests::<2>(now);
        for request_id in ["b", "c"] {
            assert!(!requests.insert(request_id.to_owned(), now + 2 * SECOND, "image"));
        }
        assert_eq!(requests.get_latest_deadline(), Some(now + SECOND));
    }

    #[test]
    fn request_is_overdue_from_its_deadline() {
        let now = Instant::now();
        let mut requests = build_requests::<2>(now);
        requests.remove_overdue(now);
        assert!(requests.get("a").is_none());
        assert!(requests.get("b").is_some());
    }

    #[test]
    fn retain_filters_by_id_and_details() {
        let mut requests = build_requests::<2>(Instant::now());
        requests.retain(|request_id, kind| request_id == "a" || *kind == "fetch");
        assert_eq!(requests.iter().count(), 2);
        requests.retain(|_, kind| *kind == "fetch");
        assert!(requests.get("a").is_none());
    }
}
