//! Pins the format of a type that is private to the parent module.

#[test]
fn index_job_format_is_stable() {
    crate::server::format_tests::golden::assert_format::<super::StoredIndexJob>("index_job");
}
