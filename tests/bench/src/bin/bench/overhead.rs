//! Measures the latency that the Worker adds to a read, compared with a direct request to its node.

use std::time::Duration;

use porthole_tests::{
    fixtures::mock_site::MockSite,
    harness::{
        hosts::{Host, HostKind, NODE_SECRET},
        mcp_client::{McpClient, ProtocolGeneration, create_http_client},
    },
};
use porthole_wire::{
    Format, JOBS_PATH, Job, JobKind, PROTOCOL_VERSION, ReadRequest, TextRange, VERSION_HEADER, limits,
};

use crate::{
    TargetResults, compute_median, measure_ms, print_table_header, print_table_row, readers::NO_WARM_SITES,
};

const RUN_COUNT: usize = 60;
/// Delay before each read, during which the node prepares its next browser context.
const CONTEXT_WARMUP_DELAY: Duration = Duration::from_millis(150);

pub(crate) async fn run_benchmark(targets: &mut TargetResults) {
    let (host, site) = (
        Host::start(HostKind::Worker, &[("PORTHOLE_SHARE_HOSTS", "true"), NO_WARM_SITES]).await,
        MockSite::start(),
    );
    let (url, expected_text) = (site.serve_page("/", "<p>A small page"), "A small page");
    let api_key =
        host.claim_owner_account().await.invite_user("guest@example.com").await.create_api_key().await;
    let clients = [
        host.connect_mcp_client().await,
        McpClient::connect_with_token(&api_key, &host.get_connector_url(), ProtocolGeneration::Modern).await,
    ];
    let text_range = TextRange { offset: 0, max_chars: limits::DEFAULT_CHUNK_CHARS };
    let job = Job {
        timeout_ms: limits::DEFAULT_TIMEOUT_MS,
        trace_id: String::new(),
        may_queue: true,
        owner: porthole_wire::JobOwner::OPERATOR,
        host_allowlist: None,
        kind: JobKind::Read(ReadRequest::new(url.parse().unwrap(), Format::Text, text_range)),
    };
    let node_request = create_http_client()
        .post(format!("{}{JOBS_PATH}", host.node_origin))
        .bearer_auth(NODE_SECRET)
        .header(VERSION_HEADER, PROTOCOL_VERSION)
        .json(&job);
    let mut durations_ms = [const { Vec::new() }; 3];
    for _ in 0..RUN_COUNT {
        for (route_index, durations_ms) in durations_ms.iter_mut().enumerate() {
            tokio::time::sleep(CONTEXT_WARMUP_DELAY).await;
            let (text, elapsed_ms) = measure_ms(async {
                match route_index.checked_sub(1) {
                    None => node_request.try_clone().unwrap().send().await.unwrap().text().await.unwrap(),
                    Some(client_index) => clients[client_index].read_page(&url).await.text,
                }
            })
            .await;
            assert!(text.contains(expected_text), "{text}");
            durations_ms.push(elapsed_ms);
        }
    }
    let medians = durations_ms.map(|durations_ms| compute_median(&durations_ms));
    print_table_header(&["The node directly", "Through the Worker, without a quota", "With a quota"]);
    print_table_row(medians.map(|elapsed_ms| format!("{elapsed_ms:.1} ms")));
    let (worker_overhead_ms, quota_overhead_ms) = (medians[1] - medians[0], medians[2] - medians[1]);
    println!();
    targets.record_result(
        worker_overhead_ms < 5.0,
        &format!(
            "the Worker adds {worker_overhead_ms:.1} ms (target under 5), and the quota's storage calls {quota_overhead_ms:.1} more"
        ),
    );
    host.stop().await;
}
