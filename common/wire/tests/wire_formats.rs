//! Pins the formats that gateways and nodes exchange.

mod golden;

use std::collections::BTreeSet;

use golden::{assert_format, assert_golden, read_golden};
use porthole_wire as wire;
use serde_json::{Value, json};

#[test]
fn requests_keep_their_format() {
    assert_format::<wire::Job>("job");
    assert_format::<wire::FetchRequest>("fetch");
}

#[test]
fn responses_keep_their_format() {
    assert_format::<wire::JobEvent>("event");
    assert_format::<wire::JobError>("failure");
    assert_format::<wire::FetchHead>("fetch_head");
    assert_format::<wire::StepResult>("browse_view");
    assert_format::<wire::RunRecord>("record");
}

/// The kind is the REST error code and the `outcome` metric label.
#[test]
fn failure_kind_equals_the_wire_tag() {
    for sample in read_golden::<Vec<Value>>("failure") {
        let tag = sample.as_str().unwrap_or_else(|| sample.as_object().unwrap().keys().next().unwrap());
        assert_eq!(serde_json::from_value::<wire::JobError>(sample.clone()).unwrap().error_code(), tag);
    }
}

#[test]
fn task_metric_labels_are_stable() {
    let labels: BTreeSet<_> =
        read_golden::<Vec<wire::Job>>("job").iter().map(|job| job.kind.name()).collect();
    assert_eq!(labels, BTreeSet::from(["audit", "export", "read", "run"]));
}

/// Stored site tools contain fingerprints.
#[test]
fn protocol_constants_and_fingerprints_are_stable() {
    let actual = json!({
        "paths": [wire::JOBS_PATH, wire::CHECK_PATH, wire::FETCH_PATH, wire::CDP_CLIENT_PATH],
        "version_header": [wire::VERSION_HEADER, wire::PROTOCOL_VERSION],
        "fingerprint": wire::compute_fingerprint("text"),
    });
    assert_golden("constants", &actual);
}

#[test]
#[should_panic(expected = "no sample of the variants [\"Err\"]")]
fn a_variant_without_a_sample_is_detected() {
    assert_format::<Vec<Result<u8, u8>>>("missing_variant");
}
