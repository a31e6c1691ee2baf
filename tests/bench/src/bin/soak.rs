//! `make soak`: checks that a node's resource usage after 10,000 calls has not grown from its usage after 500.

use std::process::ExitCode;

use porthole_tests::harness::soak;

#[tokio::main]
async fn main() -> ExitCode {
    let [baseline_usage, final_usage] = soak::run_soak_test(500, 10_000).await;
    println!("After 500 calls:    {baseline_usage:?}\nAfter 10,000 calls: {final_usage:?}");
    // The tolerance is 20% plus 4 MiB, because allocators retain freed memory and the idle connection count varies.
    let is_within_tolerance = |baseline_bytes: u64, final_bytes: u64| {
        final_bytes <= baseline_bytes + baseline_bytes / 5 + (4 << 20)
    };
    let is_stable = final_usage.process_count <= baseline_usage.process_count
        && final_usage.handle_count <= baseline_usage.handle_count + 10
        && is_within_tolerance(baseline_usage.node_memory_bytes, final_usage.node_memory_bytes)
        && is_within_tolerance(baseline_usage.total_memory_bytes, final_usage.total_memory_bytes)
        && is_within_tolerance(baseline_usage.disk_bytes, final_usage.disk_bytes);
    println!("{}: nothing has grown", if is_stable { "Met" } else { "MISSED" });
    if is_stable { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
