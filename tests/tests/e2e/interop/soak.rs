//! A short version of `make soak`.

use porthole_tests::harness::soak;

crate::scenarios!(once: [#[slow] short_soak_leaks_no_resources]);

async fn short_soak_leaks_no_resources() {
    let [before, after] = soak::run_soak_test(20, 100).await;
    assert!(
        after.process_count <= before.process_count && after.handle_count <= before.handle_count + 20,
        "{before:?}, then {after:?}"
    );
    // The bounds are loose because so few calls do not fill any cache. `make soak` applies the strict bounds.
    assert!(
        after.total_memory_bytes < 2 * before.total_memory_bytes
            && after.disk_bytes < before.disk_bytes + (16 << 20),
        "{before:?}, then {after:?}"
    );
}
