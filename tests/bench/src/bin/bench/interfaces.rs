//! Measures the latency of each tool through each interface, on a small and a large input.

use heck::ToKebabCase;
use porthole_tests::{
    fixtures::{
        mock_site::{MockResponse, MockSite},
        model::MockModel,
        providers::{MockSearchProvider, PROVIDER_API_KEY},
        search_variants,
    },
    harness::{
        dashboard_client::DashboardClient,
        hosts::{self, EnvSettings, Host, HostKind},
        mcp_client::{McpClient, ProtocolGeneration},
        rest_client::RestClient,
    },
};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{
    TargetResults, compute_median, measure_ms, print_table_header, print_table_row, readers::NO_WARM_SITES,
};

const END_MARKER: &str = "zeppelin";

struct ToolCallCase {
    label: String,
    tool: &'static str,
    arguments: Value,
    /// Substring that a complete reply must contain.
    expected_text: &'static str,
}

enum Interface<'a> {
    Mcp(McpClient),
    Cli(&'a TempDir, EnvSettings<'a>),
    Dashboard(DashboardClient),
}

fn build_cases(library_site: &MockSite, sites: &[MockSite; 2]) -> Vec<ToolCallCase> {
    let build_case = |label: &str, tool, arguments, expected_text| ToolCallCase {
        label: label.to_owned(),
        tool,
        arguments,
        expected_text,
    };
    let mut cases = Vec::new();
    for (site, entry_count) in sites.iter().zip([10, 10_000]) {
        let concat_entries =
            |render_entry: &dyn Fn(usize) -> String| (0..entry_count).map(render_entry).collect::<String>();
        let entries = concat_entries(&|n| {
            format!("<h2>Entry {n}</h2><p>Logged at dawn by <a href=/crew/{n}>crew {n}</a>.")
        });
        let url =
            site.serve_page("/", format!("<p>The log of an airship.{entries}<p>A {END_MARKER} passed."));
        let json_url = site.serve_response(
            "/data",
            MockResponse::from_json(&json!([concat_entries(&|n| format!("entry {n}, ")), END_MARKER])),
        );
        let sitemap_urls = concat_entries(&|n| format!("{}\n", site.build_url(&format!("/crew/{n}"))));
        site.serve_response(
            "/sitemap.xml",
            MockResponse::new("text/plain", sitemap_urls + &site.build_url(&format!("/{END_MARKER}"))),
        );
        let build_sized_case = |tool, arguments, expected_text| {
            build_case(&format!("`{tool}`, {entry_count} entries"), tool, arguments, expected_text)
        };
        cases.extend([
            build_sized_case("read_page", json!({ "url": url, "find": END_MARKER }), "passed"),
            build_sized_case("export", json!({ "url": json_url, "find": END_MARKER }), "entry"),
            build_sized_case(
                "map",
                json!({ "url": url, "search": END_MARKER, "sitemap": "only", "limit": 1 }),
                "/zeppelin",
            ),
            build_sized_case("page_open", json!({ "url": url }), "runtimeId"),
            build_sized_case("browse_open", json!({ "url": url }), "airship"),
            build_sized_case("browse", json!({ "task": "answer airship", "start": url }), "complete"),
        ]);
    }
    cases.sort_by_key(|case| case.tool);
    let (url, small_page_url) = (library_site.build_url("/"), sites[0].build_url("/"));
    cases.extend([
        build_case("`search`, 3 results", "search", json!({ "query": "boats", "limit": 3 }), "Results (3)"),
        build_case(
            "`search`, 100 results",
            "search",
            json!({ "query": "boats", "limit": 100 }),
            "Results (100)",
        ),
        build_case(
            "`performance`, 10 entries",
            "performance",
            json!({ "url": small_page_url }),
            "Performance: ",
        ),
        build_case("`site_index`, a library", "site_index", json!({ "url": url }), ".search"),
        build_case(
            "`site_run`, its search",
            "site_run",
            json!({ "task": "search for voyage", "targetUrl": url }),
            "Hidden Voyage",
        ),
    ]);
    cases
}

impl Interface<'_> {
    /// Returns the reply text, or `None` if this interface does not provide `tool_name`.
    async fn call_tool(&self, tool_name: &str, arguments: &Value) -> Option<String> {
        let string_arguments = arguments
            .as_object()?
            .iter()
            .map(|(name, value)| (&**name, value.as_str().map_or(value.to_string(), str::to_owned)));
        let string_arguments: Vec<_> = string_arguments.collect();
        Some(match self {
            Self::Mcp(client) => client.call_tool(tool_name, arguments.clone()).await.text,
            // The CLI has no `*_open` commands, because a session would end when the process exits.
            Self::Cli(..) if tool_name.ends_with("_open") => return None,
            Self::Cli(home_directory, settings) => {
                let tool = porthole_gateway::ToolSet::Full
                    .list_tools()
                    .iter()
                    .find(|tool| tool.name == tool_name)?;
                let cli_arguments = string_arguments.into_iter().map(|(name, text)| {
                    if tool.is_argument_required(&[name]) {
                        text
                    } else {
                        format!("--{}={text}", name.to_kebab_case())
                    }
                });
                let mut command =
                    hosts::build_isolated_command(hosts::find_binary(), home_directory, settings);
                String::from_utf8(
                    command.arg(tool.cli_command).args(cli_arguments).output().await.unwrap().stdout,
                )
                .unwrap()
            }
            Self::Dashboard(dashboard_client) => {
                let form: Vec<_> = string_arguments.iter().map(|(name, text)| (*name, &**text)).collect();
                let page = dashboard_client.post(&format!("/dashboard/try/{tool_name}"), &form).await;
                page.extract_between("The reply", "</pre>").to_owned()
            }
        })
    }

    async fn measure_case_ms(&self, case: &ToolCallCase) -> Option<f64> {
        let (reply, elapsed_ms) = measure_ms(self.call_tool(case.tool, &case.arguments)).await;
        let reply = reply?;
        assert!(reply.contains(case.expected_text), "{}: {reply}", case.label);
        let (close_tool, id_key) = match case.tool {
            "page_open" => ("runtime_stop", "runtimeId"),
            "browse_open" => ("browse_close", "sessionId"),
            _ => return Some(elapsed_ms),
        };
        let id = reply.split_once(&format!("{id_key}: "))?.1.lines().next();
        self.call_tool(close_tool, &json!({ id_key: id })).await;
        Some(elapsed_ms)
    }
}

pub(crate) async fn run_benchmark(targets: &mut TargetResults) {
    let (library_site, sites, brave, model) = (
        MockSite::start(),
        [MockSite::start(), MockSite::start()],
        MockSearchProvider::start_brave(),
        MockModel::start(),
    );
    search_variants::serve_server_list(&library_site);
    let (brave_url, lighthouse_directory, home_directory) =
        (brave.site.build_url(""), hosts::get_lighthouse_directory().await, TempDir::new().unwrap());
    let settings = model.build_settings(&[
        ("PORTHOLE_BRAVE_KEY", PROVIDER_API_KEY),
        ("PORTHOLE_BRAVE_URL", &brave_url),
        ("PORTHOLE_LIGHTHOUSE_DIR", &lighthouse_directory),
        NO_WARM_SITES,
    ]);
    let (binary_host, worker_host) =
        (Host::start(HostKind::Binary, &settings).await, Host::start(HostKind::Worker, &settings).await);
    let mut stdio_command = hosts::build_isolated_command(hosts::find_binary(), &home_directory, &settings);
    stdio_command.arg("mcp");
    let interfaces = [
        Interface::Mcp(RestClient::from_host(&binary_host).connect_mcp_client("/mcp").await),
        Interface::Mcp(RestClient::from_host(&worker_host).connect_mcp_client("/mcp").await),
        Interface::Mcp(McpClient::connect_stdio(stdio_command, ProtocolGeneration::Modern).await),
        Interface::Cli(&home_directory, &settings),
        Interface::Dashboard(binary_host.claim_owner_account().await),
    ];
    print_table_header(&["ms", "MCP, binary", "MCP, Worker", "MCP, stdio", "Terminal", "Dashboard"]);
    let mut max_duration_ms: f64 = 0.0;
    for case in build_cases(&library_site, &sites) {
        let mut cells = vec![case.label.clone()];
        for interface in &interfaces {
            let mut durations_ms = Vec::new();
            for _ in 0..if matches!(case.tool, "performance" | "site_index") { 1 } else { 3 } {
                tokio::time::sleep(std::time::Duration::from_millis(200)).await;
                durations_ms.extend(interface.measure_case_ms(&case).await);
            }
            max_duration_ms = durations_ms.iter().copied().fold(max_duration_ms, f64::max);
            cells.push(if durations_ms.is_empty() {
                String::new()
            } else {
                format!("{:.0}", compute_median(&durations_ms))
            });
        }
        print_table_row(cells);
    }
    println!();
    targets.record_result(
        max_duration_ms < 30_000.0,
        &format!(
            "the slowest call takes {:.1} s (target: half of the minute that clients wait)",
            max_duration_ms / 1000.0
        ),
    );
    drop(interfaces);
    binary_host.stop().await;
    worker_host.stop().await;
}
