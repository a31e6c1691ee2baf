//! Measures one browsing step: a click, the wait for the page to settle, and the snapshot.

use porthole_tests::{
    fixtures::{
        mock_site::MockSite,
        model::find_control_ref,
        pages::{self, SamplePage},
    },
    harness::{
        hosts::HostKind,
        mcp_client::{McpClient, ProtocolGeneration},
    },
};
use serde_json::json;

use crate::{
    TargetResults, compute_median, measure_ms, print_table_header, print_table_row,
    readers::{BenchContext, ServerKind},
};

const CLICK_COUNT: usize = 7;
/// Script appended to each page. It adds a button whose click fetches a text and displays it.
const REFRESH_BUTTON_SCRIPT: &str = "const button = Object.assign(document.createElement('button'), { textContent: 'Refresh' });
    const shown = document.createElement('p');
    button.onclick = async () => shown.textContent = await (await fetch('/after/20/Refreshed-' + ++button.value + '.')).text();
    document.body.prepend(button, shown)";

struct StepMeasurement {
    median_ms: f64,
    snapshot: String,
    /// Whether every snapshot contained the result of its click.
    is_complete: bool,
}

async fn measure_steps(mut execute_step: impl AsyncFnMut() -> String) -> StepMeasurement {
    let (mut durations_ms, mut snapshot, mut is_complete) = (Vec::new(), String::new(), true);
    for click_number in 1..=CLICK_COUNT {
        let elapsed_ms;
        (snapshot, elapsed_ms) = measure_ms(execute_step()).await;
        is_complete &= snapshot.contains(&format!("Refreshed-{click_number}."));
        durations_ms.push(elapsed_ms);
    }
    StepMeasurement { median_ms: compute_median(&durations_ms[1..]), snapshot, is_complete }
}

/// The duration and size of a paginated snapshot include all of its chunks.
async fn measure_porthole_steps(client: &McpClient, url: &str) -> StepMeasurement {
    let initial_snapshot = client.call_tool("browse_open", json!({ "url": url })).await.text;
    let (session_id, button_ref) = (
        initial_snapshot.lines().next().unwrap().replace("sessionId: ", ""),
        find_control_ref(&initial_snapshot, "button Refresh"),
    );
    let measurement = measure_steps(async || {
        let mut chunks = vec![
            client
                .call_tool(
                    "browse_act",
                    json!({ "sessionId": session_id, "action": "click", "ref": button_ref }),
                )
                .await
                .text,
        ];
        while let Some((_, suffix)) = chunks[chunks.len() - 1].split_once("offset=") {
            let snapshot_arguments = json!({ "sessionId": session_id, "offset": suffix.split('.').next() });
            chunks.push(client.call_tool("browse_snapshot", snapshot_arguments).await.text);
        }
        chunks.concat()
    })
    .await;
    client.call_tool("browse_close", json!({ "sessionId": session_id })).await;
    measurement
}

/// The peer's `browser_click` writes its snapshot to a file, so each step also calls `browser_snapshot`.
async fn measure_peer_steps(client: &McpClient, url: &str) -> StepMeasurement {
    client.call_tool("browser_navigate", json!({ "url": url })).await;
    let initial_snapshot = client.call_tool("browser_snapshot", json!({})).await.text;
    let button_ref =
        initial_snapshot.split_once("button \"Refresh\" [ref=").unwrap().1.split(']').next().unwrap();
    measure_steps(async || {
        client.call_tool("browser_click", json!({ "target": button_ref })).await;
        client.call_tool("browser_snapshot", json!({})).await.text
    })
    .await
}

fn count_controls_by_role(snapshot: &str, control_prefix: &str) -> [usize; 4] {
    ["link", "button", "textbox", "combobox"].map(|role| {
        let suffixes = snapshot
            .split(control_prefix)
            .skip(1)
            .map(|suffix| suffix.trim_start_matches(|c: char| c.is_ascii_digit() || " '".contains(c)));
        suffixes
            .filter(|suffix| {
                suffix.starts_with(&format!("{role} ")) || suffix.starts_with(&format!("{role}]"))
            })
            .count()
    })
}

/// Serves a subset of the read benchmark's pages and a form, each with `REFRESH_BUTTON_SCRIPT`. Returns their names and
/// URLs.
async fn serve_pages(site: &MockSite) -> Vec<(&'static str, String)> {
    let render_form_row = |n| {
        format!(
            "<p><label>Guest {n} <input></label> <label>Meal <select><option>Fish<option>Beans</select></label> <button>Clear</button> <a href=/{n}>Seat</a>"
        )
    };
    let form_page = (
        "Form of 80 controls",
        site.serve_page("/form", (1..=20).map(render_form_row).collect::<Vec<_>>().concat()),
    );
    let is_selected = |name: &str| {
        ["Tiny", "Long", "Table", "Shop", "React"].iter().any(|name_prefix| name.starts_with(name_prefix))
    };
    let samples = pages::serve_sample_pages(site).into_iter().filter(|sample| is_selected(sample.name));
    let pages: Vec<_> = samples.map(|SamplePage { name, url, .. }| (name, url)).chain([form_page]).collect();
    for (_, url) in &pages {
        let html = porthole_tests::harness::mcp_client::create_http_client()
            .get(url)
            .send()
            .await
            .unwrap()
            .text()
            .await
            .unwrap();
        site.serve_page(
            url.strip_prefix(&site.build_url("")).unwrap(),
            format!("{html}<script>{{ {REFRESH_BUTTON_SCRIPT} }}</script>"),
        );
    }
    pages
}

pub(crate) async fn run_benchmark(targets: &mut TargetResults) {
    let (bench, site) = (BenchContext::new(), MockSite::start());
    let (names, urls): (Vec<_>, Vec<_>) = serve_pages(&site).await.into_iter().unzip();
    let (servers, mut results) = (
        [ServerKind::Binary, ServerKind::Worker, ServerKind::Playwright, ServerKind::TunedPlaywright],
        Vec::new(),
    );
    for (index, server) in servers.into_iter().enumerate() {
        let mut measurements = Vec::new();
        if let Some(kind) = HostKind::DEPLOYABLE_KINDS.get(index) {
            let host = bench.start_host(*kind).await;
            let client =
                McpClient::connect_http(&format!("{}/mcp", host.origin), ProtocolGeneration::Modern).await;
            for url in &urls {
                measurements.push(measure_porthole_steps(&client, url).await);
            }
            host.stop().await;
        } else {
            let client =
                McpClient::connect_stdio(bench.build_peer_command(server), ProtocolGeneration::Legacy).await;
            for url in &urls {
                measurements.push(measure_peer_steps(&client, url).await);
            }
            client.close().await;
        }
        results.push(measurements);
    }
    print_table_header(
        &[
            &["ms a step"],
            &servers.map(ServerKind::get_display_name)[..],
            &["Porthole's bytes", "Playwright MCP's"],
        ]
        .concat(),
    );
    for (page_index, name) in names.iter().enumerate() {
        let duration_cells = results.iter().map(|measurements| {
            format!(
                "{:.0}{}",
                measurements[page_index].median_ms,
                if measurements[page_index].is_complete { "" } else { " ✗" }
            )
        });
        print_table_row(
            [(*name).to_owned()].into_iter().chain(duration_cells).chain(
                [0, 2].map(|server_index| results[server_index][page_index].snapshot.len().to_string()),
            ),
        );
    }
    println!();
    let compute_ratio =
        |porthole_index: usize, peer_index: usize, get_metric: fn(&StepMeasurement) -> f64| {
            let log_ratios: Vec<_> = results[porthole_index]
                .iter()
                .zip(&results[peer_index])
                .map(|(porthole, peer)| (get_metric(peer) / get_metric(porthole)).ln())
                .collect();
            (log_ratios.iter().sum::<f64>() / count_to_f64(log_ratios.len())).exp()
        };
    for porthole_index in [0, 1] {
        let (speedup, is_complete) = (
            compute_ratio(porthole_index, 2, |measurement| measurement.median_ms),
            results[porthole_index].iter().all(|measurement| measurement.is_complete),
        );
        targets.record_result(
            speedup >= 2.0 && is_complete,
            &format!(
                "{} steps {speedup:.1}x as fast as Playwright MCP (target 2x)",
                servers[porthole_index].get_display_name()
            ),
        );
    }
    let size_ratio = 1.0 / compute_ratio(0, 2, |measurement| count_to_f64(measurement.snapshot.len()));
    targets.record_result(
        size_ratio <= 0.5,
        &format!("a snapshot is {size_ratio:.2} of Playwright MCP's size (target 0.5)"),
    );
    let count_controls = |(porthole, peer): (&StepMeasurement, &StepMeasurement)| {
        (count_controls_by_role(&porthole.snapshot, "[e"), count_controls_by_role(&peer.snapshot, "- "))
    };
    let control_counts: Vec<_> = results[0].iter().zip(&results[2]).map(count_controls).collect();
    targets.record_result(
        control_counts.iter().all(|(porthole, peer)| porthole == peer),
        &format!("both have the same links, buttons, fields and lists: {control_counts:?}"),
    );
}

fn count_to_f64(count: usize) -> f64 {
    u32::try_from(count).unwrap().into()
}
