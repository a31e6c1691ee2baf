//! Measures each call of a session, with one caller at a time.

use std::{fs, io::Write, time::Duration};

use porthole_tests::get_repository_path;

use super::{
    SessionContext,
    report::{self, ReaderResults},
    run_session, warm_up_reader,
};
use crate::{
    TargetResults,
    readers::{PageReader, ServerKind},
};

/// The untimed pause before each call. A model takes longer to write its next call.
const CALL_PAUSE: Duration = Duration::from_millis(300);
/// These run only the first round, to shorten the run: one has fixed waits, and the other is in no target.
const SINGLE_ROUND_SERVERS: [ServerKind; 2] = [ServerKind::Playwright, ServerKind::Lightpanda];

pub(super) async fn run_benchmark(targets: &mut TargetResults, context: &SessionContext) {
    let (mut readers, mut hosts, mut results) = (Vec::new(), Vec::new(), Vec::new());
    for server in ServerKind::list_selected() {
        let reader = if let Some(kind) = server.get_host_kind() {
            let host = context.start_host(kind).await;
            let client = host.connect_mcp_client().await;
            hosts.push(host);
            PageReader { server, client }
        } else {
            context.bench.start_peer(server).await
        };
        warm_up_reader(&reader).await;
        readers.push(reader);
        results.push(ReaderResults::new(server, context.sites.len()));
    }
    let output_directory = get_repository_path("target/session");
    fs::create_dir_all(&output_directory).unwrap();
    let mut call_log = fs::File::create(output_directory.join("calls.tsv")).unwrap();
    writeln!(call_log, "reader\tcall\turl\tms\terror").unwrap();
    for round_index in 0..context.round_count {
        for (site_index, site) in context.sites.iter().enumerate() {
            eprintln!("Round {} of {}: {}", round_index + 1, context.round_count, site.name);
            // The first reader varies, because it is the one that finds the site's files outside the page cache.
            for turn_index in 0..readers.len() {
                let reader_index = (round_index + site_index + turn_index) % readers.len();
                let reader = &readers[reader_index];
                if round_index > 0 && SINGLE_ROUND_SERVERS.contains(&reader.server) {
                    continue;
                }
                context.network.take_request_counts();
                let calls = run_session(reader, site, round_index, CALL_PAUSE).await;
                reader.unload_page().await;
                results[reader_index].add_session(site_index, &calls, context.network.take_request_counts());
                for (call_index, call) in calls.iter().enumerate() {
                    let (name, error) =
                        (reader.server.get_short_name(), call.error.as_deref().unwrap_or_default());
                    writeln!(call_log, "{name}\t{call_index}\t{}\t{:.1}\t{error}", call.url, call.elapsed_ms)
                        .unwrap();
                }
            }
        }
    }
    fs::write(output_directory.join("reading.svg"), report::render_chart(&context.sites, &results)).unwrap();
    report::print_tables(&context.sites, &results);
    println!("\nEvery call, and the chart: {}\n", output_directory.display());
    report::check_targets(targets, &results);
    for reader in readers {
        reader.close().await;
    }
    for host in hosts {
        host.stop().await;
    }
}
