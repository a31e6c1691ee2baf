//! Tracks what a tab's HTTP cache may hold, so that a later visit in the same tab gets nothing stale. Only a static
//! file with explicit freshness may be used without revalidation.

use std::{
    collections::HashMap,
    hash::{BuildHasher, RandomState},
    time::Duration,
};

use headers::{CacheControl, Header, HeaderValue};
use url::Url;

use crate::cdp::events::{RequestSentEvent, Response};

/// Past this many URLs, the cache is cleared.
const MAX_ENTRIES: usize = 5_000;
/// The browser caches a response with one of these statuses forever, unless its headers forbid that.
const PERMANENT_STATUSES: [u16; 4] = [300, 301, 308, 410];
/// The browser uses a response with `stale-while-revalidate` past its `max-age`, which must therefore outlast a tab.
const MIN_MAX_AGE_IF_STALE_ALLOWED: Duration = Duration::from_hours(24);

/// Whether the CDP resource type `kind` is a static file, as opposed to a document or data.
pub(super) fn is_static_kind(kind: &str) -> bool {
    matches!(kind, "Script" | "Stylesheet" | "Image" | "Font" | "Media")
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Freshness {
    /// The browser does not reuse the response without revalidation.
    None,
    Explicit,
    /// The browser would guess a lifetime. Also stands for a response that has not been seen.
    Heuristic,
}

#[derive(Clone, Copy)]
struct CacheEntry {
    freshness: Freshness,
    is_static: bool,
    /// Whether a request header that forces revalidation could cause a CORS preflight.
    may_use_cors: bool,
}

impl CacheEntry {
    fn needs_revalidation(self, is_static_request: bool) -> bool {
        match self.freshness {
            Freshness::None => false,
            Freshness::Explicit => !is_static_request,
            Freshness::Heuristic => true,
        }
    }
}

/// What must be done between two visits.
#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct CacheCleanup {
    pub(super) clears_http_cache: bool,
    /// The renderer reuses a static file without a request that could be intercepted.
    pub(super) clears_memory_cache: bool,
}

/// URLs are stored as hashes, because a page controls their length.
#[derive(Default)]
pub(crate) struct CacheIndex {
    hasher: RandomState,
    earlier_entries: HashMap<u64, CacheEntry>,
    /// The URLs that the current visit has requested.
    entries: HashMap<u64, CacheEntry>,
    cleanup: CacheCleanup,
}

impl CacheIndex {
    pub(super) fn record_request(&mut self, event: &RequestSentEvent) {
        if let Some(redirect) = &event.redirect_response {
            self.record_response(redirect);
        }
        let url = &event.request.url;
        if event.request.method != "GET" || !url.starts_with("http") {
            return;
        }
        if self.entries.len() + self.earlier_entries.len() >= MAX_ENTRIES {
            self.cleanup = CacheCleanup { clears_http_cache: true, clears_memory_cache: true };
            return;
        }
        let get_origin = |url| Url::parse(url).ok().map(|url| url.origin());
        let entry = CacheEntry {
            freshness: Freshness::Heuristic,
            is_static: is_static_kind(&event.kind),
            may_use_cors: matches!(event.kind.as_str(), "XHR" | "Fetch" | "Script" | "Stylesheet" | "Font")
                && get_origin(url) != get_origin(&event.document_url),
        };
        self.entries.insert(self.hasher.hash_one(url), entry);
    }

    pub(super) fn record_response(&mut self, response: &Response) {
        let url = response.url.split('#').next().unwrap_or_default();
        if let Some(entry) = self.entries.get_mut(&self.hasher.hash_one(url)) {
            entry.freshness = classify_freshness(response);
            entry.may_use_cors &= find_header(response, "access-control-allow-origin").is_some();
            self.cleanup.clears_memory_cache |= entry.is_static && entry.needs_revalidation(true);
        }
    }

    /// For a request that never reached the network.
    pub(super) fn forget_request(&mut self, url: &str) {
        self.entries.remove(&self.hasher.hash_one(url));
    }

    /// Whether a request for `url` of the CDP resource type `kind` could get a stale response from an earlier visit.
    pub(super) fn needs_revalidation(&self, url: &str, kind: &str) -> bool {
        let entry = self.earlier_entries.get(&self.hasher.hash_one(url));
        // `Fetch` reports a worker's script as `Other`.
        entry.is_some_and(|entry| {
            entry.needs_revalidation(is_static_kind(kind) || (kind == "Other" && entry.is_static))
        })
    }

    /// Returns the CDP resource types whose requests must be checked with `needs_revalidation`, besides documents.
    pub(super) fn list_checked_kinds(&self) -> &'static [&'static str] {
        let is_heuristic = |entry: &CacheEntry| entry.freshness == Freshness::Heuristic;
        if self.earlier_entries.values().any(is_heuristic) {
            &["XHR", "Fetch", "Other", "Script", "Stylesheet"]
        } else if self.earlier_entries.is_empty() {
            &[]
        } else {
            &["XHR", "Fetch", "Other"]
        }
    }

    pub(super) fn finish_visit(&mut self) -> CacheCleanup {
        let mut cleanup = std::mem::take(&mut self.cleanup);
        cleanup.clears_http_cache |= self
            .entries
            .values()
            .any(|entry| entry.may_use_cors && entry.needs_revalidation(entry.is_static));
        self.earlier_entries.extend(self.entries.drain());
        self.earlier_entries
            .retain(|_, entry| entry.freshness != Freshness::None && !cleanup.clears_http_cache);
        cleanup
    }
}

fn find_header<'a>(response: &'a Response, name: &str) -> Option<&'a String> {
    response.headers.iter().find_map(|(key, value)| key.eq_ignore_ascii_case(name).then_some(value))
}

fn classify_freshness(response: &Response) -> Freshness {
    let get_header = |name| find_header(response, name);
    // CDP joins repeated headers with newlines.
    let values: Vec<_> = get_header("cache-control")
        .into_iter()
        .flat_map(|value| value.lines())
        .filter_map(|line| HeaderValue::try_from(line.to_ascii_lowercase()).ok())
        .collect();
    let Ok(control) = CacheControl::decode(&mut values.iter()) else { return Freshness::Heuristic };
    let allows_stale =
        values.iter().any(|value| value.to_str().is_ok_and(|text| text.contains("stale-while-revalidate")));
    match control.max_age() {
        _ if control.no_cache() || control.no_store() => Freshness::None,
        max_age if allows_stale && max_age.is_none_or(|max_age| max_age < MIN_MAX_AGE_IF_STALE_ALLOWED) => {
            Freshness::Heuristic
        }
        Some(max_age) if max_age.is_zero() => Freshness::None,
        Some(_) => Freshness::Explicit,
        None if get_header("expires").is_some() => Freshness::Explicit,
        None if get_header("last-modified").is_some() || PERMANENT_STATUSES.contains(&response.status) => {
            Freshness::Heuristic
        }
        None => Freshness::None,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    const PAGE_URL: &str = "https://a.example/page";

    fn record_exchange(index: &mut CacheIndex, url: &str, kind: &str, headers: &Value) {
        let request =
            json!({ "type": kind, "documentURL": PAGE_URL, "request": { "url": url, "method": "GET" } });
        index.record_request(&from_value(request).unwrap());
        index.record_response(&from_value(json!({ "url": url, "status": 200, "headers": headers })).unwrap());
    }

    #[test]
    fn only_static_files_with_explicit_freshness_skip_revalidation() {
        let url = "https://a.example/file";
        for (kind, headers, expected) in [
            ("Script", json!({ "Cache-Control": "public\nMax-Age=600" }), false),
            ("Script", json!({ "expires": "Fri, 01 Jan 2100 00:00:00 GMT" }), false),
            ("Script", json!({ "Last-Modified": "Sat, 01 Jan 2000 00:00:00 GMT" }), true),
            ("Script", json!({ "cache-control": "max-age=1, stale-while-revalidate=60" }), true),
            ("Document", json!({ "cache-control": "max-age=600" }), true),
            ("Fetch", json!({ "cache-control": "max-age=600" }), true),
            ("Fetch", json!({ "cache-control": "no-cache, max-age=600" }), false),
        ] {
            let mut index = CacheIndex::default();
            record_exchange(&mut index, url, kind, &headers);
            assert!(!index.needs_revalidation(url, kind));
            let clears_memory_cache = expected && kind == "Script";
            assert_eq!(index.finish_visit(), CacheCleanup { clears_http_cache: false, clears_memory_cache });
            assert_eq!(index.needs_revalidation(url, kind), expected, "{kind} {headers}");
        }
    }

    #[test]
    fn a_cached_script_is_revalidated_when_it_is_read_as_a_document() {
        let (mut index, url) = (CacheIndex::default(), "https://a.example/app.js");
        record_exchange(&mut index, url, "Script", &json!({ "cache-control": "max-age=600" }));
        index.finish_visit();
        assert!(index.needs_revalidation(url, "Document"));
    }

    #[test]
    fn cacheable_cross_origin_data_clears_the_cache() {
        let (mut index, url) = (CacheIndex::default(), "https://api.example/items");
        record_exchange(
            &mut index,
            url,
            "XHR",
            &json!({ "cache-control": "max-age=600", "access-control-allow-origin": "*" }),
        );
        assert!(index.finish_visit().clears_http_cache);
        assert!(!index.needs_revalidation(url, "XHR"));
    }
}
