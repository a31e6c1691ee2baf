//! Tests the command-line interface of the `porthole` binary.

use std::os::unix::fs::PermissionsExt;

use porthole_tests::{
    fixtures::{
        mock_site::{MockResponse, MockSite},
        providers::MockSearchProvider,
    },
    harness::{
        hosts::{self, EnvSettings},
        mcp_client::{McpReply, create_http_client},
        process::{Process, Signal},
    },
};
use serde_json::json;

crate::scenarios!(
    once: [
        #[quick] read_and_export_print_their_reply,
        search_map_and_audit_print_their_reply,
        failed_command_exits_non_zero,
        #[quick] every_bad_setting_is_reported_by_name,
        doctor_reports_failed_checks,
        #[quick] help_and_completions_list_every_command,
        first_start_creates_owner_only_token_file,
        index_discover_and_run_share_learned_tool,
    ],
);

/// Runs `porthole` with `arguments`. The `Reply` contains stdout on success, and stdout followed by stderr on failure.
pub(crate) async fn run_porthole(arguments: &[&str], settings: EnvSettings<'_>) -> McpReply {
    let home = tempfile::tempdir().unwrap();
    let output = hosts::build_isolated_command(hosts::find_binary(), &home, settings)
        .args(arguments)
        .output()
        .await
        .unwrap();
    let is_error = !output.status.success();
    let text = if is_error { [output.stdout, output.stderr].concat() } else { output.stdout };
    McpReply {
        text: String::from_utf8(text).unwrap().trim_end().to_owned(),
        is_error,
        block_count: 1,
        structured_content: serde_json::Value::Null,
    }
}

async fn read_and_export_print_their_reply() {
    let site = MockSite::start();
    site.serve_page("/", "<nav>Menu</nav><main></main><script>document.querySelector('main').innerHTML = '<b>Made</b>'</script>");
    run_porthole(&["read", &site.get_authority()], &[]).await.assert_body_eq("Menu\nMade");
    run_porthole(&["read", &site.get_authority(), "--format", "HTML", "--selector", "main"], &[])
        .await
        .assert_body_eq("<b>Made</b>");
    let api_url = site.serve_response("/api", MockResponse::from_json(&json!([1, 2])));
    run_porthole(&["export", "--best-attempt", &api_url, "--goto-wait-until", "load,networkidle0"], &[])
        .await
        .assert_body_eq("[1,2]");
}

async fn failed_command_exits_non_zero() {
    run_porthole(&["read", &porthole_tests::fixtures::mock_site::get_unreachable_url()], &[])
        .await
        .assert_error("refused the connection");
    run_porthole(&["read", "file:///a"], &[]).await.assert_error("Only http and https");
}

async fn every_bad_setting_is_reported_by_name() {
    let settings =
        [("PORTHOLE_QUEUE", "many"), ("PORTHOLE_CHROME", "/no/such"), ("PORTHOLE_TOOL_PREFIX", "a b")];
    let reply = run_porthole(&["serve", "--public-url", "a.example/path"], &settings).await;
    for name in settings.map(|(name, _)| name).into_iter().chain(["PORTHOLE_PUBLIC_URL"]) {
        reply.assert_error(&format!("{name}: "));
    }
}

async fn doctor_reports_failed_checks() {
    run_porthole(&["doctor"], &[]).await.assert_error("FAILED   audits").assert_error("`porthole setup`");
    let healthy_reply =
        run_porthole(&["doctor"], &[("PORTHOLE_DATA_DIR", hosts::get_lighthouse_data_directory().await)])
            .await;
    assert!(
        !healthy_reply.is_error && healthy_reply.text.contains("ok       opening a page: "),
        "{}",
        healthy_reply.text
    );
    run_porthole(&["doctor"], &[("PORTHOLE_CHROME", "false")]).await.assert_error("FAILED   opening a page");
    run_porthole(
        &["doctor"],
        &[("PORTHOLE_NODES", &porthole_tests::fixtures::mock_site::get_unreachable_url())],
    )
    .await
    .assert_error("cannot be reached");
}

async fn help_and_completions_list_every_command() {
    for arguments in
        [&["--help"][..], &["completions", "bash"], &["completions", "Zsh"], &["completions", "fish"]]
    {
        let reply = run_porthole(arguments, &[]).await;
        for command in ["serve", "node", "mcp", "read", "export", "search", "map", "audit", "setup", "doctor"]
        {
            assert!(
                !reply.is_error && reply.text.contains(command),
                "output of {arguments:?} does not list {command}"
            );
        }
    }
    assert!(run_porthole(&["read", "--help"], &[]).await.text.contains("--wait-for-selector"));
}

async fn first_start_creates_owner_only_token_file() {
    let (home, mut tokens) = (tempfile::tempdir().unwrap(), Vec::new());
    let token_path = home.path().join("data/token");
    for _ in 0..2 {
        let mut server = Process::start(
            hosts::build_isolated_command(hosts::find_binary(), &home, &[("PORTHOLE_TOKEN", "")])
                .arg("serve"),
        );
        let (url, line) =
            (server.wait_for_output("is serving ").await, server.wait_for_output("claude mcp add").await);
        let token = std::fs::read_to_string(&token_path).unwrap().trim().to_owned();
        assert!(line.contains(&url) && !line.contains(&token) && token.len() > 40);
        let ping_request = create_http_client()
            .post(url)
            .bearer_auth(&token)
            .json(&json!({ "jsonrpc": "2.0", "id": 1, "method": "ping" }));
        assert_eq!(ping_request.send().await.unwrap().status(), 200);
        assert!(server.stop_with_signal(Signal::INT).await);
        tokens.push(token);
    }
    assert_eq!(tokens[0], tokens[1]);
    assert_eq!(token_path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

async fn search_map_and_audit_print_their_reply() {
    let (site, searxng) = (MockSite::start(), MockSearchProvider::start_searxng());
    let search_arguments =
        ["search", "sailing", "boats", "--limit", "2", "--searxng-url", &searxng.site.build_url("/searx")];
    run_porthole(&search_arguments, &[])
        .await
        .assert_contains_in_order(&["## Web Results (2)", "Query: sailing boats"]);
    let url = site.serve_page("/", "<a href=/a?b>Link</a>");
    run_porthole(&["map", "--ignore-query-parameters", "false", &url], &[])
        .await
        .assert_contains_in_order(&["/a?b"]);
    let settings = [("PORTHOLE_DATA_DIR", hosts::get_lighthouse_data_directory().await)];
    run_porthole(&["audit", &url, "--categories", "seo"], &settings).await.assert_text_contains("- SEO: ");
}

async fn index_discover_and_run_share_learned_tool() {
    let (site, data_directory) = (MockSite::start(), tempfile::tempdir().unwrap());
    porthole_tests::fixtures::search_variants::serve_meta_token(&site);
    let (host, settings) =
        (site.get_authority(), [("PORTHOLE_DATA_DIR", data_directory.path().to_str().unwrap())]);
    run_porthole(&["index", &host, "--max-capabilities", "1"], &settings)
        .await
        .assert_contains_in_order(&[".search"]);
    run_porthole(&["discover", "--query", &host], &settings).await.assert_contains_in_order(&["inputSchema"]);
    run_porthole(
        &["run", "--capability", "search", "--target-url", &host, "--input", r#"{"query": "voyage"}"#],
        &settings,
    )
    .await
    .assert_contains_in_order(&["Hidden Voyage"]);
    run_porthole(&["run", "--task", "search for meadow"], &settings)
        .await
        .assert_contains_in_order(&["Copper Meadow"]);
    run_porthole(&["run", "--task", "search"], &settings).await.assert_error("unattended");
}
