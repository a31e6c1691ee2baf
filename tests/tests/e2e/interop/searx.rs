//! `search` against a real searx, whose only engine is a site on loopback.

use std::collections::HashMap;

use axum::extract::Query;
use porthole_tests::{
    fixtures::mock_site::{MockResponse, MockSite},
    harness::{
        hosts::{self, Host, HostKind},
        process::Process,
    },
    wait_until,
};
use serde_json::{Value, json};

use crate::runner::ScenarioResult;

crate::scenarios!(
    skippable: [search_works_with_real_searx],
);

async fn search_works_with_real_searx() -> ScenarioResult {
    if !cfg!(target_os = "linux") {
        return Err("only Debian packages searx");
    }
    let (engine, home) = (MockSite::start(), tempfile::tempdir().unwrap());
    let engine_url = engine.add_route("/engine", async |Query(parameters): Query<HashMap<String, String>>| {
        let (query, page) = (&parameters["q"], parameters["page"].parse::<usize>().unwrap());
        let build_result = |n| json!({ "url": format!("https://site.example/{page}/{n}"), "title": format!("On {query}"), "text": "A <b>boat</b>" });
        match &**query {
            "refused" => MockResponse::from_body("").status(403),
            _ => MockResponse::from_json(&(0..8).filter(|_| page <= 2 && query != "nothing").map(build_result).collect::<Value>()),
        }
    });
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    // JSON is valid YAML.
    let settings = json!({
        "general": { "instance_name": "test", "debug": false }, "brand": {}, "locales": { "en": "English" },
        "search": { "safe_search": 0, "autocomplete": "", "default_lang": "", "ban_time_on_fail": 0, "max_ban_time_on_fail": 0 },
        "server": { "port": port, "bind_address": "127.0.0.1", "secret_key": "for-tests-only", "base_url": false, "image_proxy": false },
        "ui": {
            "default_theme": "oscar", "default_locale": "",
            "static_path": "/usr/share/python3-searx/static", "templates_path": "/usr/share/python3-searx/templates",
        },
        "outgoing": { "request_timeout": 10, "useragent_suffix": "" },
        "doi_resolvers": { "none": "http://127.0.0.1/" }, "default_doi_resolver": "none",
        "engines": [{
            "name": "local", "engine": "json_engine", "shortcut": "lo", "categories": "general", "enable_http": true, "timeout": 10,
            "search_url": engine_url + "?q={query}&page={pageno}", "paging": true,
            "url_query": "url", "title_query": "title", "content_query": "text",
        }],
    });
    std::fs::write(home.path().join("settings.yml"), settings.to_string()).unwrap();
    let mut command = hosts::build_isolated_command("searx-run", &home, &[]);
    command.env("SEARX_SETTINGS_PATH", home.path().join("settings.yml")).stderr(std::process::Stdio::null());
    let _searx = Process::start(&mut command);
    wait_until("searx listens", || std::net::TcpStream::connect(("127.0.0.1", port)).is_ok()).await;

    let host =
        Host::start_gateway(HostKind::Binary, &[("PORTHOLE_SEARXNG_URL", &format!("127.0.0.1:{port}"))])
            .await;
    let client = host.connect_mcp_client().await;
    let search = async |query| {
        client
            .call_tool("search", json!({ "query": query, "limit": 50, "lang": "de", "country": "AT" }))
            .await
    };
    search("größe").await.assert_contains_in_order(&[
        "## Web Results (16)",
        "On größe",
        "**Description:** A boat",
        "https://site.example/2/7",
    ]);
    search("!!g !lo :fr boats").await.assert_contains_in_order(&[r#"On "!!g" "!lo" ":fr" boats"#]);
    search("nothing").await.assert_text_contains("No results found");
    search("refused").await.assert_error("SearXNG was blocked");
    host.stop().await;
    Ok(())
}
