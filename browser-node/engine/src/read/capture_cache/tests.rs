use std::time::Duration;

use porthole_extract::RenderedText;
use porthole_wire::{Format, PageBody, ReadRequest, TextRange, UntrustedText};
use tokio::time::sleep;

use super::*;

const MIB: usize = 1 << 20;

fn build_owner(account: &str) -> CaptureOwner {
    CaptureOwner {
        job_owner: JobOwner { account: Some(account.to_owned()), uses_allowed_hosts: true },
        host_allowlist: None,
    }
}

fn build_options(path: impl std::fmt::Display) -> ReadOptions {
    let url = format!("https://site.example/{path}").parse().unwrap();
    ReadRequest::new(url, Format::Text, TextRange { offset: 0, max_chars: 10 }).into()
}

/// Stores a text of `size_bytes` bytes, and returns its output.
fn store_text(
    cache: &CaptureCache,
    account: &str,
    options: &ReadOptions,
    size_bytes: usize,
) -> Weak<VisitOutput> {
    let page = PageContent {
        url: options.url.to_string().into(),
        title: UntrustedText::default(),
        metadata: None,
        status: 200,
        media_type: "text/plain".to_owned(),
        filename: UntrustedText::default(),
        size_bytes: None,
        body: PageBody::Binary,
        warnings: Vec::new(),
    };
    let text = Some(RenderedText::from_plain_text("x".repeat(size_bytes)).into());
    let output = Arc::new(VisitOutput { page, text, is_list: false, document: None });
    cache.store_capture(build_owner(account), options, &output);
    Arc::downgrade(&output)
}

fn is_stored(output: &Weak<VisitOutput>) -> bool {
    output.strong_count() > 0
}

fn sum_stored_bytes(cache: &CaptureCache) -> usize {
    lock(&cache.0).captures.iter().map(|capture| capture.size_bytes).sum()
}

#[tokio::test(start_paused = true)]
async fn captures_are_freed_at_their_ttl_without_further_calls() {
    let cache = CaptureCache::default();
    // The second iteration starts after the expiry task has ended.
    for _ in 0..2 {
        let first = store_text(&cache, "a", &build_options(1), 10);
        sleep(CAPTURE_TTL / 2).await;
        let second = store_text(&cache, "a", &build_options(2), 10);
        assert!(is_stored(&first));
        sleep(CAPTURE_TTL / 2 + Duration::from_secs(1)).await;
        assert_eq!([&first, &second].map(is_stored), [false, true]);
        sleep(CAPTURE_TTL / 2).await;
        assert!(!is_stored(&second));
    }
}

#[tokio::test]
async fn account_over_its_budget_evicts_only_its_own_oldest_captures() {
    let cache = CaptureCache::default();
    let other = store_text(&cache, "other", &build_options(0), MIB);
    let outputs: Vec<_> = (0..20).map(|path| store_text(&cache, "a", &build_options(path), MIB)).collect();
    assert!(is_stored(&other));
    assert_eq!(outputs.iter().position(is_stored), Some(13));
}

#[tokio::test]
async fn full_cache_evicts_from_the_largest_accounts() {
    let cache = CaptureCache::default();
    let small = store_text(&cache, "small", &build_options(0), 1_000);
    for index in 0..30 {
        assert!(is_stored(&store_text(&cache, &(index % 5).to_string(), &build_options(index), MIB)));
        assert!(sum_stored_bytes(&cache) <= REGULAR_BUDGET.total);
    }
    assert!(is_stored(&small));
}

#[tokio::test]
async fn newest_large_capture_is_stored_without_evicting_regular_ones() {
    let cache = CaptureCache::default();
    let regular = store_text(&cache, "a", &build_options(0), MIB);
    let [first, second, other] = [("a", 1), ("a", 2), ("b", 3)]
        .map(|(account, path)| store_text(&cache, account, &build_options(path), 5 * MIB));
    assert_eq!([&regular, &first, &second, &other].map(is_stored), [true, false, true, true]);
    let oversized = store_text(&cache, "c", &build_options(4), LARGE_BUDGET.total + 1);
    assert_eq!([&regular, &second, &other, &oversized].map(is_stored), [true, false, false, true]);
}

#[tokio::test]
async fn unchanged_page_is_stored_once() {
    let cache = CaptureCache::default();
    let outputs = [10, 20, 10].map(|size_bytes| store_text(&cache, "a", &build_options(0), size_bytes));
    assert_eq!(outputs.each_ref().map(is_stored), [false, true, true]);
}

#[tokio::test]
async fn capture_is_not_served_under_another_egress_policy() {
    let (cache, options) = (CaptureCache::default(), build_options(0));
    store_text(&cache, "a", &options, 10);
    let mut without_allowed_hosts = build_owner("a");
    without_allowed_hosts.job_owner.uses_allowed_hosts = false;
    let with_allowlist = CaptureOwner { host_allowlist: Some(HostList::default()), ..build_owner("a") };
    let owners = [build_owner("a"), build_owner("b"), without_allowed_hosts, with_allowlist];
    let results = owners.map(|owner| cache.find_capture(&owner, &options, None).is_some());
    assert_eq!(results, [true, false, false, false]);
}
