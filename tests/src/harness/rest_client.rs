//! A client for the REST API and its runtimes, and mock pages that declare `WebMCP` tools.

use reqwest::Method;
use serde_json::{Value, json};

use crate::{
    fixtures::mock_site::{MockResponse, MockSite},
    harness::{
        hosts::{Host, TOKEN},
        mcp_client::{McpClient, ProtocolGeneration, create_http_client},
    },
};

#[derive(Clone)]
pub struct RestClient {
    pub origin: String,
    pub token: String,
}

impl RestClient {
    pub fn from_host(host: &Host) -> Self {
        Self { origin: host.origin.clone(), token: TOKEN.to_owned() }
    }

    pub fn build_request(&self, method: Method, path: &str) -> reqwest::RequestBuilder {
        create_http_client().request(method, format!("{}/api/v1{path}", self.origin)).bearer_auth(&self.token)
    }

    /// `request_line` is a method and a path, such as `POST /runtimes`. Returns the status and the JSON body.
    pub async fn send_request(&self, request_line: &str, body: Value) -> (u16, Value) {
        let (method, path) = request_line.split_once(' ').unwrap();
        let request = self.build_request(method.parse().unwrap(), path);
        let response = if body.is_null() { request } else { request.json(&body) }.send().await.unwrap();
        (response.status().as_u16(), response.json().await.unwrap())
    }

    pub async fn send_expecting_ok(&self, request_line: &str, body: Value) -> Value {
        let (status, response) = self.send_request(request_line, body).await;
        assert_eq!(status, 200, "{request_line}: {response}");
        response
    }

    pub async fn get(&self, path: &str) -> Value {
        self.send_expecting_ok(&format!("GET {path}"), Value::Null).await
    }

    pub async fn assert_rejected(
        &self,
        request_line: &str,
        body: Value,
        expected_status: u16,
        expected_text: &str,
    ) {
        let (actual_status, response) = self.send_request(request_line, body).await;
        assert!(
            actual_status == expected_status && response.to_string().contains(expected_text),
            "{request_line}: {actual_status} {response}"
        );
    }

    /// Polls `path` until the response satisfies `predicate`. The attempt limit only prevents a failing test from
    /// hanging.
    pub async fn poll_until(&self, path: &str, predicate: impl Fn(&Value) -> bool) -> Value {
        for _ in 0..600 {
            let response = self.get(path).await;
            if predicate(&response) {
                return response;
            }
            tokio::time::sleep(std::time::Duration::from_millis(100)).await;
        }
        panic!("timed out polling {path}; last response: {}", self.get(path).await);
    }

    pub async fn create_runtime(&self, options: Value) -> RuntimeHandle {
        let response = self.send_expecting_ok("POST /runtimes", options).await;
        RuntimeHandle {
            api: self.clone(),
            path: format!("/runtimes/{}", response["id"].as_str().unwrap()),
            response,
        }
    }
}

/// A runtime that is stopped when this handle is dropped.
pub struct RuntimeHandle {
    pub api: RestClient,
    pub path: String,
    /// The response to the last request that started the runtime.
    pub response: Value,
}

impl RuntimeHandle {
    pub fn get_connection_url(&self, name: &str) -> &str {
        self.response["connection"][name].as_str().unwrap()
    }

    pub fn get_run_path(&self) -> String {
        format!("/runs/{}", self.response["runId"].as_str().unwrap())
    }

    pub async fn post_action(&self, action: &str, body: Value) -> Value {
        self.api.send_expecting_ok(&format!("POST {}/{action}", self.path), body).await
    }

    pub async fn start(&mut self) {
        self.response = self.post_action("start", Value::Null).await;
    }

    pub async fn stop(&self) -> Value {
        self.post_action("stop", Value::Null).await
    }

    pub async fn open_page(&self, url: &str) -> Value {
        self.post_action("pages", json!({ "url": url })).await
    }

    pub async fn connect_mcp_client(&self) -> McpClient {
        McpClient::connect_with_token("", self.get_connection_url("webMcpUrl"), ProtocolGeneration::Modern)
            .await
    }
}

impl Drop for RuntimeHandle {
    fn drop(&mut self) {
        tokio::spawn(self.api.build_request(Method::POST, &format!("{}/stop", self.path)).send());
    }
}

/// Wraps `script` in a `<script>` element in which `tool(name, execute, more)` declares a tool.
pub fn build_webmcp_script(script: &str) -> String {
    format!(
        "<script>const tool = (name, execute, more, options) => \
         document.modelContext.registerTool({{ name, description: 'About ' + name, execute, ...more }}, options); {script}</script>"
    )
}

/// Serves a shop whose catalog can be searched through a form or its `search_catalog` tool. Returns the page's URL.
pub fn serve_webmcp_shop(site: &MockSite) -> String {
    site.serve_response(
        "/catalog",
        MockResponse::from_json(&json!(["Pinhole camera", "Camera strap", "Tripod"])),
    );
    site.serve_response(
        "/prices.csv",
        MockResponse::new("text/csv", "Tripod,40\n").header("content-disposition", "attachment"),
    );
    let script = build_webmcp_script(
        "const search = async (query) => (await (await fetch('/catalog')).json()).filter((item) => item.toLowerCase().includes(query));
        document.forms[0].onsubmit = async (event) => { event.preventDefault(); results.textContent = await search(event.target.query.value) };
        tool('search_catalog', ({ query }) => search(query), { annotations: { readOnlyHint: true },
            inputSchema: { type: 'object', properties: { query: { type: 'string' } }, required: ['query'] } });
        let cart = 0; tool('add_to_cart', () => `${++cart} in the cart`)",
    );
    site.serve_page("/shop", format!("<title>Shop</title><form><label>Search <input name=query></label></form><p id=results></p><a href=/prices.csv>Price list</a>{script}"))
}
