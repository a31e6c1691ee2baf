//! Pins an error code that no request of a single account can cause.

#[test]
fn a_tool_name_conflict_keeps_its_code_and_status() {
    let error = super::check_save_outcome(&super::SaveToolsOutcome::NameConflict).unwrap_err();
    assert_eq!(
        (crate::server::error::get_http_status(&error), error.get_code()),
        (http::StatusCode::CONFLICT, "name_taken")
    );
}
