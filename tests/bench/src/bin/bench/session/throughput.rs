//! Measures complete page reads per second, with concurrent callers that run sessions without a pause.

use std::{
    process::Stdio,
    sync::atomic::{AtomicUsize, Ordering},
    time::{Duration, Instant},
};

use futures::future::join_all;
use porthole_tests::harness::{
    mcp_client::{McpClient, ProtocolGeneration},
    process::Process,
};

use super::{SessionContext, run_session, sites::PAGE_COUNT, warm_up_reader};
use crate::{
    TargetResults, print_table_header, print_table_row, read_peak_memory_mib,
    readers::{PageReader, ServerKind},
};

const CALLER_COUNT: usize = 8;
/// No session starts after this time.
const SESSION_START_TIMEOUT: Duration = Duration::from_secs(20);

/// Returns complete page reads per second. The readers share one queue with a session for each site and round.
/// Follow-ups add to the duration, but do not count as reads.
async fn measure_throughput(context: &SessionContext, readers: Vec<PageReader>) -> f64 {
    join_all(readers.iter().map(warm_up_reader)).await;
    let (site_count, next_session_index, start_time) =
        (context.sites.len(), AtomicUsize::new(0), Instant::now());
    let callers = readers.iter().map(async |reader| {
        let (mut complete_count, mut total_count) = (0_u32, 0_u32);
        loop {
            let session_index = next_session_index.fetch_add(1, Ordering::Relaxed);
            let (site, round_index) =
                (&context.sites[session_index % site_count], session_index / site_count);
            if round_index >= context.round_count || start_time.elapsed() > SESSION_START_TIMEOUT {
                return (complete_count, total_count);
            }
            for call in &run_session(reader, site, round_index, Duration::ZERO).await[..PAGE_COUNT] {
                complete_count += u32::from(call.error.is_none());
                total_count += 1;
            }
        }
    });
    let counts = join_all(callers).await;
    let elapsed_seconds = start_time.elapsed().as_secs_f64();
    let (complete_count, total_count) =
        counts.iter().fold((0, 0), |sums, counts| (sums.0 + counts.0, sums.1 + counts.1));
    let reads_per_second = f64::from(complete_count) / elapsed_seconds;
    print_table_row([
        readers[0].server.get_display_name().to_owned(),
        format!("{reads_per_second:.1}"),
        format!("{complete_count} of {total_count}"),
        format!("{elapsed_seconds:.1}"),
    ]);
    join_all(readers.into_iter().map(PageReader::close)).await;
    reads_per_second
}

async fn measure_peer_throughput(context: &SessionContext, server: ServerKind) -> f64 {
    if !matches!(server, ServerKind::Playwright | ServerKind::TunedPlaywright) {
        // These servers have one current tab, so each caller gets a dedicated process.
        let readers = join_all((0..CALLER_COUNT).map(|_| context.bench.start_peer(server))).await;
        return measure_throughput(context, readers).await;
    }
    // Over HTTP, Playwright's callers share one browser, which is its most efficient configuration.
    let port = porthole_tests::find_free_port();
    let _server_process = Process::start(
        context
            .bench
            .build_peer_command(server)
            .args(["--host", "127.0.0.1", "--port", &port])
            .stderr(Stdio::null()),
    );
    let socket_address = format!("127.0.0.1:{port}");
    porthole_tests::wait_until("Playwright listens", || {
        std::net::TcpStream::connect(&socket_address).is_ok()
    })
    .await;
    let url = format!("http://localhost:{port}/mcp");
    let readers = join_all((0..CALLER_COUNT).map(async |_| PageReader {
        server,
        client: McpClient::connect_http(&url, ProtocolGeneration::Legacy).await,
    }))
    .await;
    measure_throughput(context, readers).await
}

pub(super) async fn run_benchmark(targets: &mut TargetResults, context: &SessionContext) {
    print_table_header(&["8 callers", "Complete reads a second", "Complete", "Seconds"]);
    let (mut porthole_results, mut peer_rates) = (Vec::new(), Vec::new());
    for server in ServerKind::list_selected() {
        let name = server.get_display_name();
        if let Some(kind) = server.get_host_kind() {
            let host = context.start_host(kind).await;
            let readers = join_all(
                (0..CALLER_COUNT)
                    .map(async |_| PageReader { server, client: host.connect_mcp_client().await }),
            )
            .await;
            porthole_results.push((
                name,
                measure_throughput(context, readers).await,
                read_peak_memory_mib(host.node()),
            ));
            host.stop().await;
        } else {
            let reads_per_second = measure_peer_throughput(context, server).await;
            peer_rates.extend(server.is_chromium_peer().then_some((name, reads_per_second)));
        }
    }
    println!();
    let best_peer = peer_rates.into_iter().max_by(|first, second| first.1.total_cmp(&second.1));
    for (name, reads_per_second, peak_memory_mib) in porthole_results {
        if let Some((peer_name, peer_rate)) = best_peer {
            let ratio = reads_per_second / peer_rate;
            targets.record_result(
                ratio >= 2.0,
                &format!("{name} completes {ratio:.2}x the reads of the best Chromium peer, {peer_name} (target 2x)"),
            );
        }
        targets.record_result(
            peak_memory_mib <= 47.6,
            &format!("{name}: the node's own memory peaks at {peak_memory_mib:.0} MiB (target 50 MB)"),
        );
    }
}
