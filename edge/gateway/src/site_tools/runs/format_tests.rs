//! Pins the format of a stored site run.

/// This includes the key order of the request, whose hash is compared when an idempotency key is reused.
#[test]
fn site_run_format_is_stable() {
    crate::server::format_tests::golden::assert_format::<super::record::SiteRun>("site_run");
}
