//! Pins the format of a type that is private to the parent module.

#[test]
fn refresh_claims_format_is_stable() {
    crate::server::format_tests::golden::assert_format::<super::RefreshClaims>("refresh_claims");
}
