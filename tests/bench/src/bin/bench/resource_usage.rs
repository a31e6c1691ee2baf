//! Measures the CPU time and memory of a read in a new browser context, for capacity planning.

use futures::{StreamExt, stream};
use porthole_tests::{
    fixtures::{
        mock_site::MockSite,
        pages::{self, SamplePage},
    },
    harness::{
        hosts::{Host, HostKind},
        mcp_client::{McpClient, ProtocolGeneration},
        process::{Process, list_process_tree},
    },
};

use crate::{TargetResults, print_table_header, print_table_row, readers::NO_WARM_SITES};

const CALLER_COUNT: usize = 8;
const READ_COUNT: u32 = 136;
/// Linux reports CPU time in clock ticks of 10 ms.
const CLOCK_TICK_MS: f64 = 10.0;

fn sum_process_tree_metric(
    process: &Process,
    proc_file_name: &str,
    parse_metric: fn(&str) -> Option<f64>,
) -> f64 {
    let read_metric = |process_id| {
        parse_metric(&std::fs::read_to_string(format!("/proc/{process_id}/{proc_file_name}")).ok()?)
    };
    list_process_tree(process.id()).iter().filter_map(|process_info| read_metric(process_info.id)).sum()
}

/// Returns the CPU time of `process` and its descendants, including those that have exited.
fn read_cpu_time_ms(process: &Process) -> f64 {
    let parse_ticks = |stat: &str| {
        stat.rsplit_once(") ")?.1.split(' ').skip(11).take(4).map(|ticks| ticks.parse::<f64>().ok()).sum()
    };
    sum_process_tree_metric(process, "stat", parse_ticks) * CLOCK_TICK_MS
}

/// Returns the proportional set size of `process` and its descendants, so shared memory pages count once.
fn read_memory_mib(process: &Process) -> f64 {
    sum_process_tree_metric(process, "smaps_rollup", |rollup| {
        rollup.split_once("\nPss:")?.1.split_whitespace().next()?.parse().ok()
    }) / 1024.0
}

pub(crate) async fn run_benchmark(targets: &mut TargetResults) {
    let (host, site) = (
        Host::start(HostKind::Worker, &[("PORTHOLE_SHARE_HOSTS", "true"), NO_WARM_SITES]).await,
        MockSite::start(),
    );
    let api_key =
        host.claim_owner_account().await.invite_user("guest@example.com").await.create_api_key().await;
    let (client, samples) = (
        McpClient::connect_with_token(&api_key, &host.get_connector_url(), ProtocolGeneration::Modern).await,
        pages::serve_sample_pages(&site),
    );
    let workerd = host.workerd.as_ref().unwrap();
    print_table_header(&["Pages", "Node, CPU ms a read", "workerd, CPU ms a read", "Node, peak MiB"]);
    let mut is_complete = true;
    for (name, samples) in
        [("A tiny page", &samples[..1]), ("A long article", &samples[1..2]), ("All 17", &samples[..])]
    {
        let read_sample = async |SamplePage { url, expected_texts: expected, .. }: &SamplePage| {
            let reply = client.read_page(url).await;
            (expected.iter().all(|fragment| reply.text.contains(fragment)), read_memory_mib(host.node()))
        };
        let initial_cpu_ms = [read_cpu_time_ms(host.node()), read_cpu_time_ms(workerd)];
        let reads = stream::iter(samples.iter().cycle().take(READ_COUNT as usize))
            .map(read_sample)
            .buffer_unordered(CALLER_COUNT);
        let reads: Vec<_> = reads.collect().await;
        let cpu_ms_per_read = [
            read_cpu_time_ms(host.node()) - initial_cpu_ms[0],
            read_cpu_time_ms(workerd) - initial_cpu_ms[1],
        ]
        .map(|total_cpu_ms| total_cpu_ms / f64::from(READ_COUNT));
        let peak_memory_mib = reads.iter().map(|(_, memory_mib)| *memory_mib).fold(0.0, f64::max);
        print_table_row([
            name.to_owned(),
            format!("{:.0}", cpu_ms_per_read[0]),
            format!("{:.1}", cpu_ms_per_read[1]),
            format!("{peak_memory_mib:.0}"),
        ]);
        is_complete &= reads.iter().all(|(is_complete, _)| *is_complete);
    }
    println!();
    targets.record_result(is_complete, "every read that was costed is complete");
    host.stop().await;
}
