//! Measures how latency scales from a 10% input to a full-size input, across output formats and interfaces.

use porthole_tests::{
    fixtures::{
        mock_site::{MockResponse, MockSite},
        pages::{concat_numbered, generate_filler_text},
        pdf,
    },
    harness::{
        hosts::{self, Host, HostKind},
        mcp_client::{McpClient, ProtocolGeneration},
    },
};
use serde_json::{Value, json};

use crate::{TargetResults, measure_ms, print_table_header, print_table_row, readers::NO_WARM_SITES};

const END_MARKER: &str = "Journey ends";

/// Builds an input for a scale factor of 1 or 10.
type InputBuilder = fn(usize) -> MockResponse;

const INPUT_BUILDERS: [(&str, InputBuilder); 4] = [
    ("20 MB page", |scale_factor| {
        build_html_page(&concat_numbered(1_000 * scale_factor, |n| {
            format!("<h2>Part {n}</h2><p>{}", generate_filler_text(n, 330))
        }))
    }),
    ("200,000 nodes", |scale_factor| {
        build_html_page(&concat_numbered(2_500 * scale_factor, |n| {
            format!("<div><b>Row {n}</b><span>cell</span><ul><li>item</ul></div>")
        }))
    }),
    ("20,000 links", |scale_factor| {
        build_html_page(&concat_numbered(2_000 * scale_factor, |n| {
            format!("<li><a href=/to/{n}>Link {n}</a>")
        }))
    }),
    ("2,000-page PDF", |scale_factor| {
        let build_pdf_page = |n| {
            pdf::build_text_stream(&format!(
                "Sheet {n}\n{}",
                concat_numbered(45, |line| generate_filler_text(n + line, 14) + "\n")
            ))
        };
        MockResponse::new(
            "application/pdf",
            pdf::build_pdf(
                (1..200 * scale_factor).map(build_pdf_page).chain([pdf::build_text_stream(END_MARKER)]),
            ),
        )
    }),
];

fn build_html_page(body: &str) -> MockResponse {
    MockResponse::from_html(format!(
        "<title>Large</title>{body}<p><a href=/end>{END_MARKER}</a>, as all journeys must at last, in the harbour."
    ))
}

/// Returns the label, tool and arguments of each call. `measure_call_ms` adds a search for `END_MARKER`, which verifies
/// that the whole input was read.
fn list_tool_calls() -> [(&'static str, &'static str, Value); 7] {
    [
        ("text", "read_page", json!({})),
        ("markdown", "read_page", json!({ "format": "markdown" })),
        ("main", "read_page", json!({ "onlyMainContent": true })),
        ("html", "read_page", json!({ "format": "html" })),
        ("links", "read_page", json!({ "format": "links" })),
        ("elements", "read_page", json!({ "format": "elements" })),
        ("export", "export", json!({})),
    ]
}

async fn measure_call_ms(client: &McpClient, tool: &str, mut arguments: Value, url: &str) -> f64 {
    (arguments["url"], arguments["find"]) = (url.into(), END_MARKER.into());
    tokio::time::sleep(std::time::Duration::from_millis(300)).await;
    let (reply, elapsed_ms) = measure_ms(client.call_tool(tool, arguments)).await;
    reply.assert_contains_in_order(&[END_MARKER]);
    elapsed_ms
}

pub(crate) async fn run_benchmark(targets: &mut TargetResults) {
    let (host, site) = (Host::start(HostKind::Binary, &[NO_WARM_SITES]).await, MockSite::start());
    let build_command = |arguments: &[&str]| {
        let mut command =
            hosts::build_isolated_command(hosts::find_binary(), &host.home_directory, &[NO_WARM_SITES]);
        command.args(arguments);
        command
    };
    let (http_client, stdio_client) = (
        host.connect_mcp_client().await,
        McpClient::connect_stdio(build_command(&["mcp"]), ProtocolGeneration::Modern).await,
    );
    stdio_client.read_page(&site.serve_page("/", "Warming up")).await.get_marked_content();
    print_table_header(
        &[
            &["ms: a tenth / all"],
            &list_tool_calls().map(|(name, ..)| name)[..],
            &["text, stdio", "text, CLI"],
        ]
        .concat(),
    );
    let mut max_duration_ratio = 0.0_f64;
    for (name, build_input) in INPUT_BUILDERS {
        let urls = [1, 10]
            .map(|scale_factor| site.serve_response(&format!("/{scale_factor}"), build_input(scale_factor)));
        let mut cells = vec![name.to_owned()];
        let mut record_durations = |[small_input_ms, large_input_ms]: [f64; 2]| {
            max_duration_ratio = max_duration_ratio.max(large_input_ms / small_input_ms);
            format!("{small_input_ms:.0} / {large_input_ms:.0}")
        };
        for (index, (_, tool, arguments)) in list_tool_calls().into_iter().enumerate() {
            // A PDF supports only the `text` and `markdown` formats.
            cells.push(if name.ends_with("PDF") && index > 1 {
                String::new()
            } else {
                record_durations([
                    measure_call_ms(&http_client, tool, arguments.clone(), &urls[0]).await,
                    measure_call_ms(&http_client, tool, arguments, &urls[1]).await,
                ])
            });
        }
        let measure_stdio_ms = async |url| measure_call_ms(&stdio_client, "read_page", json!({}), url).await;
        cells.push(record_durations([measure_stdio_ms(&urls[0]).await, measure_stdio_ms(&urls[1]).await]));
        let measure_cli_ms = async |url: &str| {
            let (output, elapsed_ms) =
                measure_ms(build_command(&["read", url, "--find", END_MARKER]).output()).await;
            assert!(String::from_utf8_lossy(&output.unwrap().stdout).contains(END_MARKER));
            elapsed_ms
        };
        cells.push(record_durations([measure_cli_ms(&urls[0]).await, measure_cli_ms(&urls[1]).await]));
        print_table_row(cells);
    }
    println!();
    targets.record_result(
        max_duration_ratio <= 12.0,
        &format!("ten times the input takes at most {max_duration_ratio:.1} times as long (target about 10)"),
    );
    stdio_client.close().await;
    host.stop().await;
}
