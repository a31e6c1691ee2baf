//! Client methods and assertions for the REST API's site tools and runs.

use serde_json::{Value, json};

use crate::{
    fixtures::bookstore::BOOKS,
    harness::{
        mcp_client::{McpClient, ProtocolGeneration},
        rest_client::RestClient,
    },
};

pub fn get_url_authority(url: &str) -> &str {
    url.split('/').nth(2).unwrap()
}

impl RestClient {
    pub async fn connect_mcp_client(&self, path: &str) -> McpClient {
        McpClient::connect_with_token(
            &self.token,
            &format!("{}{path}", self.origin),
            ProtocolGeneration::Modern,
        )
        .await
    }

    /// Responds to the open requirement of `run`, without waiting for the run to continue.
    pub async fn respond_to_requirement(&self, run: &Value, action: &str, value: Value) -> (u16, Value) {
        let requirement = run["requirements"]
            .as_array()
            .unwrap()
            .iter()
            .find(|requirement| requirement["state"] == "open")
            .unwrap_or_else(|| panic!("the run has no open requirement: {run}"));
        let values = json!({ requirement["affectedAction"].as_str().unwrap(): value });
        let response = json!({ "requirement_id": requirement["id"], "expected_revision": requirement["revision"], "action": action, "values": values });
        self.send_request(&format!("POST {}/responses", get_run_path(run)), json!({ "expected_state_revision": run["stateRevision"], "responses": [response], "wait_seconds": 0 })).await
    }

    /// Learns only the `search` tool of the site at `url`.
    pub async fn learn_search(&self, url: &str) {
        let job = self.index_site_with(json!({ "url": url, "maxCapabilities": 1 })).await;
        assert!(job["capabilities"].to_string().contains(".search\""), "{job}");
    }

    /// Indexes the site at `url`, and returns the finished job.
    pub async fn index_site(&self, url: &str) -> Value {
        self.index_site_with(json!({ "url": url })).await
    }

    pub async fn index_site_with(&self, options: Value) -> Value {
        let (status, job) = self.send_request("POST /index", options).await;
        assert_eq!(status, 202, "{job}");
        self.poll_until(&format!("/index/{}?waitSeconds=5", job["id"].as_str().unwrap()), |job| {
            job["status"] != "running"
        })
        .await
    }

    /// Calls `tool`, and returns the run regardless of its status. `url` is any URL on the site.
    pub async fn call_site_tool(&self, url: &str, tool: &str, input: Value) -> Value {
        self.send_expecting_ok(&format!("POST /sites/{}/call/{tool}", get_url_authority(url)), input).await
    }

    pub async fn search_site(&self, url: &str, query: &str) -> Value {
        self.call_site_tool(url, "search", json!({ "query": query })).await
    }

    /// Starts a run, and returns it once it has finished or requires input.
    pub async fn execute_run(&self, request: Value) -> Value {
        let (status, run) = self.send_request("POST /runs", request).await;
        assert!(matches!(status, 200 | 202), "{status} {run}");
        self.wait_for_run(&run).await
    }

    pub async fn wait_for_run(&self, run: &Value) -> Value {
        self.poll_until(&format!("{}?waitSeconds=5", get_run_path(run)), |run| {
            run["status"] != "accepted" && run["status"] != "working"
        })
        .await
    }
}

pub fn get_run_path(run: &Value) -> String {
    format!("/runs/{}", run["runId"].as_str().unwrap_or_else(|| panic!("not a run: {run}")))
}

/// Asserts that `run` succeeded in `execution_mode`, and returns its records.
#[track_caller]
pub fn get_verified_records<'a>(run: &'a Value, execution_mode: &str) -> &'a [Value] {
    assert!(
        run["status"] == "succeeded" && run["verified"] == true && run["via"] == execution_mode,
        "expected a success via {execution_mode}: {run}"
    );
    run["result"]["records"].as_array().unwrap_or_else(|| panic!("no records: {run}"))
}

/// Returns the title of each record, after asserting that its fields match the book with that title.
#[track_caller]
pub fn get_verified_titles(run: &Value, execution_mode: &str) -> Vec<&'static str> {
    // Markup without labels yields numbered fields, and Django's admin lists the books as groups.
    const TITLE_FIELDS: [&str; 4] = ["title", "name", "group", "text_1"];
    let get_title = |record: &Value| {
        assert!(!record.to_string().contains("</"), "markup in {record}");
        let title = TITLE_FIELDS.iter().find_map(|field| record.get(field));
        let book = BOOKS.iter().find(|book| title.is_some_and(|title| *title == book.title));
        let book = book.unwrap_or_else(|| panic!("the title field of {record} is not a book's title"));
        for (field, expected) in
            [("id", book.id.to_string()), ("genre", book.genre.to_owned()), ("year", book.year.to_string())]
        {
            let actual = record.get(field).map(Value::to_string);
            assert!(
                actual.is_none_or(|actual| actual.trim_matches('"') == expected),
                "wrong {field} in {record}"
            );
        }
        &*book.title
    };
    get_verified_records(run, execution_mode).iter().map(get_title).collect()
}

#[track_caller]
pub fn assert_run_failed(run: &Value, code: &str) {
    assert!(
        run["status"] == "failed" && run["verified"] == false && run["error"]["code"] == code,
        "expected {code}: {run}"
    );
}

/// Validates `document` with `openapi-spec-validator`.
pub async fn assert_valid_openapi(document: &Value) {
    let file = tempfile::NamedTempFile::with_suffix(".json").unwrap();
    std::fs::write(&file, document.to_string()).unwrap();
    let output =
        tokio::process::Command::new("openapi-spec-validator").arg(file.path()).output().await.unwrap();
    assert!(output.status.success(), "{output:?}");
}

pub fn list_expected_titles(query: &str) -> Vec<&'static str> {
    crate::fixtures::bookstore::find_books(query).iter().map(|book| &*book.title).collect()
}
