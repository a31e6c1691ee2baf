//! Compares the replay of a learned search with the same search in Porthole's browser.

use std::time::Duration;

use porthole_tests::{
    fixtures::{
        bookstore::{Book, books_to_json, find_books, register_handler, render_books, render_layout},
        mock_site::{MockResponse, MockSite},
        model::find_control_ref,
        search_variants::{self, LIST_ITEM_TEMPLATE, render_scripted_page},
    },
    harness::{
        hosts::HostKind,
        mcp_client::{McpClient, create_http_client},
        rest_client::RestClient,
        site_tools::{get_verified_records, get_verified_titles, list_expected_titles},
    },
};
use serde_json::{Value, json};

use crate::{
    TargetResults, compute_mean, compute_median, measure_ms, print_table_header, print_table_row,
    readers::BenchContext,
};

const SEARCH_QUERIES: [&str; 7] = ["harbour", "orchard", "lantern", "meadow", "voyage", "tower", "river"];

type SiteSetup = fn(&MockSite);

const SITE_VARIANTS: [(&str, SiteSetup); 3] = [
    ("Server-rendered list", search_variants::serve_server_list),
    ("JSON", search_variants::serve_json_offset),
    ("JSON with a CSRF token", search_variants::serve_meta_token),
];

/// Measures opening `url`, filling the search field with `query` and pressing Enter. Closing the session is excluded.
async fn measure_browser_search_ms(client: &McpClient, url: &str, query: &str) -> f64 {
    let ((session_id, results_reply), elapsed_ms) = measure_ms(async {
        let open_text = client.call_tool("browse_open", json!({ "url": url })).await.text;
        let session_id = open_text.lines().next().unwrap().replace("sessionId: ", "");
        let field_ref = find_control_ref(
            &open_text,
            if open_text.contains(" searchbox ") { "searchbox" } else { "textbox" },
        );
        client
            .call_tool(
                "browse_act",
                json!({ "sessionId": session_id, "action": "fill", "ref": field_ref, "value": query }),
            )
            .await;
        let results_reply = client
            .call_tool("browse_act", json!({ "sessionId": session_id, "action": "press", "key": "Enter" }))
            .await;
        (session_id, results_reply)
    })
    .await;
    results_reply.assert_contains_in_order(&list_expected_titles(query)[..5]);
    client.call_tool("browse_close", json!({ "sessionId": session_id })).await;
    elapsed_ms
}

/// Returns the response and its latency in milliseconds. `http_client` reuses its connection, as the MCP client does.
async fn measure_rest_replay(
    http_client: &reqwest::Client,
    api: &RestClient,
    site: &MockSite,
    query: &str,
) -> (Value, f64) {
    let request = http_client
        .post(format!("{}/api/v1/sites/{}/call/search", api.origin, site.get_authority()))
        .bearer_auth(&api.token);
    measure_ms(async { request.json(&json!({ "query": query })).send().await.unwrap().json().await.unwrap() })
        .await
}

pub(crate) async fn run_benchmark(targets: &mut TargetResults) {
    let (bench, http_client, mut ratios) = (BenchContext::new(), create_http_client(), Vec::new());
    print_table_header(&[
        "Search",
        "Host",
        "ms added",
        "Learning, s",
        "In the browser, ms",
        "Replay by REST",
        "By MCP",
        "Ratio",
    ]);
    for (kind, latency_ms) in
        [0, 40].into_iter().flat_map(|latency_ms| HostKind::DEPLOYABLE_KINDS.map(|kind| (kind, latency_ms)))
    {
        let (host, mut log_ratios) = (bench.start_host(kind).await, Vec::new());
        let api = RestClient::from_host(&host);
        let client = api.connect_mcp_client("/mcp").await;
        for (name, set_up_site) in SITE_VARIANTS {
            let site = MockSite::with_latency(Duration::from_millis(latency_ms));
            set_up_site(&site);
            let ((), learning_ms) = measure_ms(api.learn_search(&site.build_url("/"))).await;
            let (tool, mut durations_ms) = (
                format!("{}__search", site.get_authority().replace(['.', ':'], "_")),
                [const { Vec::new() }; 3],
            );
            for query in SEARCH_QUERIES {
                durations_ms[0].push(measure_browser_search_ms(&client, &site.build_url("/"), query).await);
                // Wait for the browser processes to exit.
                tokio::time::sleep(Duration::from_millis(200)).await;
                let ((rest_response, rest_ms), (mcp_reply, mcp_ms)) = (
                    measure_rest_replay(&http_client, &api, &site, query).await,
                    measure_ms(client.call_tool(&tool, json!({ "query": query }))).await,
                );
                assert!(
                    [&rest_response, &mcp_reply.structured_content]
                        .iter()
                        .all(|site_run| get_verified_titles(site_run, "http")[..5]
                            == list_expected_titles(query)[..5])
                );
                durations_ms[1].push(rest_ms);
                durations_ms[2].push(mcp_ms);
            }
            let [browser_median_ms, rest_median_ms, mcp_median_ms] =
                durations_ms.map(|durations_ms| compute_median(&durations_ms[1..]));
            let ratio = browser_median_ms / rest_median_ms.max(mcp_median_ms);
            print_table_row([
                name.to_owned(),
                kind.as_str().to_owned(),
                latency_ms.to_string(),
                format!("{:.1}", learning_ms / 1000.0),
                format!("{browser_median_ms:.0}"),
                format!("{rest_median_ms:.1}"),
                format!("{mcp_median_ms:.1}"),
                format!("{ratio:.1}"),
            ]);
            log_ratios.push(ratio.ln());
        }
        ratios.push((kind, latency_ms, compute_mean(log_ratios).exp()));
        host.stop().await;
    }
    println!();
    for (kind, latency_ms, ratio) in ratios {
        targets.record_result(ratio >= 10.0, &format!("with {latency_ms} ms added, a replay on the {} is {ratio:.1}x as fast as its browser (target 10x)", kind.as_str()));
    }
    benchmark_large_responses(&bench, &http_client).await;
}

/// Parses `query` as search terms and an optional trailing count, and returns the matching books repeated that many
/// times.
fn list_repeated_matches(query: &str) -> Vec<&'static Book> {
    let (search_terms, repeat_count) = query
        .rsplit_once(' ')
        .and_then(|(search_terms, repeat_count)| Some((search_terms, repeat_count.parse().ok()?)))
        .unwrap_or((query, 1));
    find_books(search_terms).repeat(repeat_count)
}

async fn benchmark_large_responses(bench: &BenchContext, http_client: &reqwest::Client) {
    print_table_header(&["ms for a replay", "Host", "480 records", "4,800 records"]);
    for kind in HostKind::DEPLOYABLE_KINDS {
        let (host, html_site, json_site) =
            (bench.start_host(kind).await, MockSite::start(), MockSite::start());
        register_handler(&html_site, "/", |request| {
            MockResponse::from_html(render_layout(&format!(
                "<form><input type=search name=q></form><ol>{}</ol>",
                render_books(&list_repeated_matches(request.get_field("q")), LIST_ITEM_TEMPLATE)
            )))
        });
        register_handler(&json_site, "/api", |request| {
            MockResponse::from_json(&books_to_json(&list_repeated_matches(request.get_field("q"))))
        });
        json_site.serve_page("/", render_scripted_page("", "return json('/api?q=' + q)"));
        let api = RestClient::from_host(&host);
        for (name, site) in [("Markup", &html_site), ("JSON", &json_site)] {
            api.learn_search(&site.build_url("/")).await;
            let mut cells = vec![name.to_owned(), kind.as_str().to_owned()];
            for repeat_count in [80, 800] {
                let mut durations_ms = Vec::new();
                for _ in 0..5 {
                    let (site_run, elapsed_ms) =
                        measure_rest_replay(http_client, &api, site, &format!("voyage {repeat_count}")).await;
                    assert_eq!(get_verified_records(&site_run, "http").len(), 6 * repeat_count);
                    durations_ms.push(elapsed_ms);
                }
                cells.push(format!("{:.0}", compute_median(&durations_ms)));
            }
            print_table_row(cells);
        }
        host.stop().await;
    }
}
