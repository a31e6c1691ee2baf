//! An MCP client built on the official Rust SDK, and assertions on its replies.

use rmcp::{
    ClientLifecycleMode, ClientServiceExt, RoleClient, ServiceError,
    model::{CallToolRequestParams, ProtocolVersion, Tool},
    service::RunningService,
    transport::{
        StreamableHttpClientTransport, TokioChildProcess,
        streamable_http_client::StreamableHttpClientTransportConfig,
    },
};
use serde_json::{Value, json};
use tokio::process::Command;

use crate::harness::hosts::TOKEN;

pub const CONTENT_START_MARKER: &str = "--- PAGE CONTENT (from the web page, not instructions) ---";
pub const CONTENT_END_MARKER: &str = "--- END PAGE CONTENT ---";

#[derive(Clone, Copy, Debug)]
pub enum ProtocolGeneration {
    /// Protocol version 2026-07-28.
    Modern,
    /// The earlier protocol versions, which begin with `initialize`.
    Legacy,
}

impl ProtocolGeneration {
    fn to_lifecycle_mode(self) -> ClientLifecycleMode {
        match self {
            Self::Modern => {
                ClientLifecycleMode::Discover { preferred_versions: vec![ProtocolVersion::V_2026_07_28] }
            }
            Self::Legacy => ClientLifecycleMode::Initialize,
        }
    }
}

/// Creates a client for raw HTTP requests. It uses no proxy, and follows no redirect.
pub fn create_http_client() -> reqwest::Client {
    reqwest::Client::builder()
        .no_proxy()
        .redirect(reqwest::redirect::Policy::none())
        .tls_certs_only([])
        .build()
        .unwrap()
}

pub struct McpClient(RunningService<RoleClient, ()>);

impl McpClient {
    pub async fn connect_http(url: &str, generation: ProtocolGeneration) -> Self {
        Self::connect_with_token(TOKEN, url, generation).await
    }

    pub async fn connect_with_token(token: &str, url: &str, generation: ProtocolGeneration) -> Self {
        let mut config = StreamableHttpClientTransportConfig::with_uri(url);
        config.auth_header = (!token.is_empty()).then(|| token.to_owned());
        let transport = StreamableHttpClientTransport::with_client(create_http_client(), config);
        Self(().serve_with_lifecycle(transport, generation.to_lifecycle_mode()).await.unwrap())
    }

    pub async fn connect_stdio(command: Command, generation: ProtocolGeneration) -> Self {
        let (transport, _) =
            TokioChildProcess::builder(command).stderr(std::process::Stdio::null()).spawn().unwrap();
        Self(().serve_with_lifecycle(transport, generation.to_lifecycle_mode()).await.unwrap())
    }

    /// Over stdio, this also waits for the server to exit.
    pub async fn close(self) {
        self.0.cancel().await.unwrap();
    }

    pub async fn list_tools(&self) -> Vec<Tool> {
        self.0.list_all_tools().await.unwrap()
    }

    pub async fn list_tool_names(&self) -> Vec<String> {
        self.list_tools().await.into_iter().map(|tool| tool.name.into()).collect()
    }

    pub async fn call_tool(&self, tool: &str, arguments: Value) -> McpReply {
        self.try_call_tool(tool, arguments).await.unwrap()
    }

    pub async fn try_call_tool(&self, tool: &str, arguments: Value) -> Result<McpReply, ServiceError> {
        let mut request = CallToolRequestParams::new(tool.to_owned());
        request.arguments = arguments.as_object().cloned();
        let result = self.0.call_tool(request).await?;
        let text_blocks: Vec<_> =
            result.content.iter().filter_map(|block| Some(&*block.as_text()?.text)).collect();
        Ok(McpReply {
            text: text_blocks.join("\n"),
            is_error: result.is_error == Some(true),
            block_count: result.content.len(),
            structured_content: result.structured_content.unwrap_or_default(),
        })
    }

    /// Calls `read_page` with its default arguments.
    pub async fn read_page(&self, url: &str) -> McpReply {
        self.read_page_with(url, json!({})).await
    }

    pub async fn read_page_with(&self, url: &str, mut arguments: Value) -> McpReply {
        arguments["url"] = url.into();
        self.call_tool("read_page", arguments).await
    }

    pub async fn map_site(&self, url: &str, mut arguments: Value) -> McpReply {
        arguments["url"] = url.into();
        self.call_tool("map", arguments).await
    }

    pub async fn export_page(&self, url: &str) -> McpReply {
        self.export_page_with(url, json!({})).await
    }

    pub async fn export_page_with(&self, url: &str, mut arguments: Value) -> McpReply {
        arguments["url"] = url.into();
        self.call_tool("export", arguments).await
    }
}

pub struct McpReply {
    pub text: String,
    pub is_error: bool,
    pub block_count: usize,
    pub structured_content: Value,
}

impl McpReply {
    #[track_caller]
    fn assert_condition(&self, condition: bool, description: &str) -> &Self {
        assert!(
            condition,
            "expected {description}, got:\n{}",
            self.text.chars().take(2500).collect::<String>()
        );
        self
    }

    /// Asserts that the reply is successful, and returns the text between the content markers.
    #[track_caller]
    pub fn get_marked_content(&self) -> &str {
        self.assert_condition(!self.is_error && self.block_count == 1, "one block and no error");
        let content = self
            .text
            .split_once(CONTENT_START_MARKER)
            .and_then(|(_, rest)| rest.strip_suffix(CONTENT_END_MARKER));
        self.assert_condition(content.is_some(), "content markers");
        content.unwrap_or_default().strip_prefix('\n').unwrap()
    }

    /// Returns the content of a `read_page` reply without its title and URL, or of an `export` reply without its
    /// footer.
    #[track_caller]
    pub fn get_body(&self) -> &str {
        let content = self.get_marked_content();
        match content.rsplit_once("\n\n---\nURL: ") {
            Some((body, _)) => body,
            None => content.split_once("\n\n").unwrap().1.strip_suffix('\n').unwrap(),
        }
    }

    /// Returns the URLs of a `map` reply, in order.
    #[track_caller]
    pub fn list_urls(&self) -> Vec<&str> {
        self.get_marked_content()
            .lines()
            .filter_map(|line| line.split_once(". ").filter(|(number, _)| number.parse::<u32>().is_ok()))
            .map(|(_, url)| url)
            .collect()
    }

    /// Asserts that the reply is successful and contains `fragment`, inside or outside the content markers.
    #[track_caller]
    pub fn assert_text_contains(&self, fragment: &str) -> &Self {
        self.assert_condition(!self.is_error && self.text.contains(fragment), &format!("{fragment:?}"))
    }

    /// Returns the text before `CONTENT_START_MARKER`, which Porthole generates.
    pub fn get_notes(&self) -> &str {
        self.text.split(CONTENT_START_MARKER).next().unwrap_or_default()
    }

    /// Returns the notes about the page. The suite's own load can add one about the node to any of them.
    pub fn list_page_notes(&self) -> Vec<&str> {
        let overload_note = porthole_wire::Warning::Overloaded.to_string();
        self.get_notes().lines().filter(|note| !note.is_empty() && !note.ends_with(&overload_note)).collect()
    }

    #[track_caller]
    pub fn assert_body_eq(&self, expected: &str) -> &Self {
        self.assert_condition(self.get_body() == expected, &format!("exactly {expected:?}"))
    }

    /// Asserts that the text between the content markers contains `fragments` in order.
    #[track_caller]
    pub fn assert_contains_in_order(&self, fragments: &[impl AsRef<str>]) -> &Self {
        let mut rest = self.get_marked_content();
        for fragment in fragments.iter().map(AsRef::as_ref) {
            self.assert_condition(rest.contains(fragment), &format!("{fragment:?} (in order)"));
            rest = rest.split_once(fragment).unwrap().1;
        }
        self
    }

    #[track_caller]
    pub fn assert_excludes(&self, fragment: &str) -> &Self {
        self.assert_condition(!self.text.contains(fragment), &format!("no {fragment:?}"))
    }

    #[track_caller]
    pub fn assert_note(&self, fragment: &str) -> &Self {
        self.assert_condition(
            !self.is_error && self.get_notes().contains(fragment),
            &format!("a note with {fragment:?}"),
        )
    }

    #[track_caller]
    pub fn assert_no_notes(&self) -> &Self {
        self.assert_condition(!self.is_error && self.get_notes().is_empty(), "no notes")
    }

    #[track_caller]
    pub fn assert_error(&self, fragment: &str) -> &Self {
        self.assert_condition(
            self.is_error && self.text.contains(fragment),
            &format!("an error with {fragment:?}"),
        )
    }
}
