//! Pins the format of a type that is private to the parent module.

#[test]
fn openid_claims_format_is_stable() {
    crate::server::format_tests::golden::assert_format::<super::SignInState>("openid_claims");
}
