//! Page readers for Porthole and its peers.

use std::{
    path::PathBuf,
    sync::atomic::{AtomicUsize, Ordering},
    time::Duration,
};

use porthole_tests::{
    fixtures::pages::SamplePage,
    get_repository_path,
    harness::{
        hosts::{self, EnvSettings, Host, HostKind},
        mcp_client::{McpClient, McpReply, ProtocolGeneration},
    },
};
use porthole_wire::limits;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::{process::Command, time::timeout};

use crate::{is_name_selected, measure_ms, timing::Timing};

const VISIBLE_TEXT_SCRIPT: &str = "() => document.body.innerText";
const CALL_TIMEOUT: Duration = Duration::from_secs(45);
/// The id that Chrome `DevTools` MCP gives to the tab that its browser starts with.
const DEVTOOLS_FIRST_PAGE_ID: u32 = 1;

/// The setting for a benchmark that repeats a call and reports the cost of a read in a new browser context.
pub(crate) const NO_WARM_SITES: (&str, &str) = ("PORTHOLE_WARM_SECONDS", "0");

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ServerKind {
    Binary,
    Worker,
    AgentBrowser,
    Playwright,
    DevTools,
    TunedPlaywright,
    Lightpanda,
    BareChromium,
}

impl ServerKind {
    /// Returns the servers that the `READERS` environment variable selects, or all but bare Chromium.
    pub(crate) fn list_selected() -> Vec<Self> {
        let servers = [
            Self::Binary,
            Self::Worker,
            Self::AgentBrowser,
            Self::TunedPlaywright,
            Self::Playwright,
            Self::DevTools,
            Self::Lightpanda,
        ];
        let names = servers.map(Self::get_short_name);
        servers
            .into_iter()
            .filter(|server| is_name_selected("READERS", server.get_short_name(), &names))
            .collect()
    }

    pub(crate) fn get_display_name(self) -> &'static str {
        match self {
            Self::Binary => "Porthole binary",
            Self::Worker => "Porthole Worker",
            Self::AgentBrowser => "agent-browser",
            Self::Playwright => "Playwright MCP",
            Self::DevTools => "Chrome DevTools MCP",
            Self::TunedPlaywright => "Playwright MCP, tuned",
            Self::Lightpanda => "Lightpanda",
            Self::BareChromium => "Bare Chromium",
        }
    }

    /// Returns the name that selects this server in `READERS`.
    pub(crate) fn get_short_name(self) -> &'static str {
        match self {
            Self::Binary => "binary",
            Self::Worker => "worker",
            Self::AgentBrowser => "agent-browser",
            Self::Playwright => "playwright",
            Self::DevTools => "devtools",
            Self::TunedPlaywright => "playwright-tuned",
            Self::Lightpanda => "lightpanda",
            Self::BareChromium => "bare",
        }
    }

    /// Returns `None` for a peer.
    pub(crate) fn get_host_kind(self) -> Option<HostKind> {
        match self {
            Self::Binary => Some(HostKind::Binary),
            Self::Worker => Some(HostKind::Worker),
            _ => None,
        }
    }

    pub(crate) fn is_chromium_peer(self) -> bool {
        self.get_host_kind().is_none() && self != Self::Lightpanda
    }
}

/// Starts servers so that all Chromium-based ones use the same browser executable.
pub(crate) struct BenchContext {
    home_directory: TempDir,
    chrome_path: String,
    offline_chrome_path: PathBuf,
}

impl BenchContext {
    pub(crate) fn new() -> Self {
        Self::with_resolvable_hosts(&[])
    }

    /// The peers' browsers resolve only loopback names and the names that match `host_patterns`.
    pub(crate) fn with_resolvable_hosts(host_patterns: &[&str]) -> Self {
        let chrome_path = std::env::var("PORTHOLE_CHROME").unwrap_or("chromium-headless-shell".to_owned());
        let chrome_path = which::which(chrome_path)
            .expect("set PORTHOLE_CHROME to the browser executable for all benchmarked servers");
        let (home_directory, chrome_path) = (TempDir::new().unwrap(), chrome_path.display().to_string());
        Self {
            offline_chrome_path: hosts::write_chrome_wrapper(&home_directory, &chrome_path, host_patterns),
            home_directory,
            chrome_path,
        }
    }

    pub(crate) async fn start_host(&self, kind: HostKind) -> Host {
        self.start_host_with_settings(kind, &[]).await
    }

    pub(crate) async fn start_host_with_settings(&self, kind: HostKind, settings: EnvSettings<'_>) -> Host {
        Host::start(kind, &[&[("PORTHOLE_CHROME", &*self.chrome_path)], settings].concat()).await
    }

    pub(crate) fn build_peer_command(&self, server: ServerKind) -> Command {
        let (program, arguments) = match server {
            ServerKind::Playwright => ("playwright-mcp", "--headless --isolated --executable-path"),
            ServerKind::TunedPlaywright => (
                "playwright-mcp",
                "--headless --isolated --snapshot-mode none --timeout-settle 0 --executable-path",
            ),
            ServerKind::DevTools => (
                "chrome-devtools-mcp",
                "--headless --isolated --no-usage-statistics --no-performance-crux --executablePath",
            ),
            ServerKind::AgentBrowser => ("agent-browser", "mcp"),
            ServerKind::Lightpanda => ("lightpanda", "mcp"),
            ServerKind::BareChromium => ("node", ""),
            ServerKind::Binary | ServerKind::Worker => {
                unreachable!("server must be a peer, not a Porthole host")
            }
        };
        let mut command = hosts::build_isolated_command(program, &self.home_directory, &[]);
        command.args(arguments.split_whitespace());
        command.args(
            (server == ServerKind::BareChromium)
                .then(|| get_repository_path("tests/clients/bare-chromium.js")),
        );
        if server == ServerKind::AgentBrowser {
            // Each session name has its own daemon and browser. The daemon's socket is under `HOME`.
            command
                .env("AGENT_BROWSER_SESSION", generate_unique_id())
                .env("AGENT_BROWSER_EXECUTABLE_PATH", &self.offline_chrome_path)
                .env("HOME", self.home_directory.path())
                .env_remove("XDG_RUNTIME_DIR");
        } else if server != ServerKind::Lightpanda {
            command.arg(&self.offline_chrome_path);
        }
        command.envs([
            ("AGENT_BROWSER_FLOW_AUTO", "0"),
            ("AGENT_BROWSER_NO_VERSION_CHECK", "1"),
            ("CHROME_DEVTOOLS_MCP_NO_UPDATE_CHECKS", "1"),
            ("LIGHTPANDA_DISABLE_TELEMETRY", "true"),
            ("no_proxy", "*"),
        ]);
        command
    }

    pub(crate) async fn start_peer(&self, server: ServerKind) -> PageReader {
        PageReader {
            server,
            client: McpClient::connect_stdio(self.build_peer_command(server), ProtocolGeneration::Legacy)
                .await,
        }
    }
}

fn generate_unique_id() -> String {
    static NEXT_ID: AtomicUsize = AtomicUsize::new(0);
    NEXT_ID.fetch_add(1, Ordering::Relaxed).to_string()
}

/// Returns an error if the call failed, or if its text lacks one of `expected_texts`.
pub(crate) fn check_reply(reply: &McpReply, expected_texts: &[impl AsRef<str>]) -> Result<(), String> {
    if reply.is_error {
        return Err(format!("error reply {:?}", reply.text));
    }
    // Lightpanda escapes punctuation, and other peers return a JSON string.
    let text = reply.text.replace('\\', "");
    match expected_texts.iter().map(AsRef::as_ref).find(|fragment| !text.contains(fragment)) {
        Some(fragment) => Err(format!("no {fragment:?} in a reply of {} bytes", text.len())),
        None => Ok(()),
    }
}

pub(crate) struct PageReader {
    pub(crate) server: ServerKind,
    pub(crate) client: McpClient,
}

impl PageReader {
    /// Returns a protocol error or a timeout as an error reply.
    async fn call_tool(&self, tool: &str, arguments: Value) -> McpReply {
        let text = match timeout(CALL_TIMEOUT, self.client.try_call_tool(tool, arguments)).await {
            Ok(Ok(reply)) => return reply,
            Ok(Err(error)) => format!("{tool}: {error}"),
            Err(_) => format!("{tool} timed out after {CALL_TIMEOUT:?}"),
        };
        McpReply { text, is_error: true, block_count: 0, structured_content: Value::Null }
    }

    /// Navigates a peer's tab. Porthole and bare Chromium have no such call.
    async fn navigate_tab(&self, url: &str) -> McpReply {
        let (tool, arguments) = match self.server {
            ServerKind::AgentBrowser => ("agent_browser_open", json!({ "url": url })),
            ServerKind::Playwright | ServerKind::TunedPlaywright => {
                ("browser_navigate", json!({ "url": url }))
            }
            ServerKind::DevTools => {
                ("navigate_page", json!({ "pageId": DEVTOOLS_FIRST_PAGE_ID, "type": "url", "url": url }))
            }
            ServerKind::Lightpanda => ("goto", json!({ "url": url })),
            ServerKind::Binary | ServerKind::Worker | ServerKind::BareChromium => {
                unreachable!("server must be a peer with a persistent tab")
            }
        };
        self.call_tool(tool, arguments).await
    }

    async fn read_devtools_page(&self, page_id: u32) -> McpReply {
        let arguments =
            json!({ "pageId": page_id, "function": VISIBLE_TEXT_SCRIPT, "waitForStableDom": false });
        self.call_tool("evaluate_script", arguments).await
    }

    /// Returns the text of the page at `url` that was read last, from `offset` or earlier. A peer reads its open tab.
    pub(crate) async fn read_remaining_text(&self, url: &str, offset: usize) -> McpReply {
        let (tool, arguments) = match self.server {
            ServerKind::Binary | ServerKind::Worker => {
                ("read_page", json!({ "url": url, "maxChars": limits::MAX_CHUNK_CHARS, "offset": offset }))
            }
            ServerKind::AgentBrowser => ("agent_browser_get_text", json!({ "selector": "body" })),
            ServerKind::Playwright | ServerKind::TunedPlaywright => {
                ("browser_evaluate", json!({ "function": VISIBLE_TEXT_SCRIPT }))
            }
            ServerKind::DevTools => return self.read_devtools_page(DEVTOOLS_FIRST_PAGE_ID).await,
            ServerKind::Lightpanda => ("markdown", json!({})),
            ServerKind::BareChromium => unreachable!("bare Chromium reads a page only once"),
        };
        self.call_tool(tool, arguments).await
    }

    /// Loads `url` and returns its text. A peer keeps its tab and cache.
    pub(crate) async fn read_page(&self, url: &str) -> McpReply {
        match self.server {
            ServerKind::Binary | ServerKind::Worker => {
                self.call_tool("read_page", json!({ "url": url, "maxChars": limits::MAX_CHUNK_CHARS })).await
            }
            ServerKind::Lightpanda => self.call_tool("markdown", json!({ "url": url })).await,
            ServerKind::BareChromium => self.call_tool("read", json!({ "url": url })).await,
            _ => {
                self.navigate_tab(url).await;
                self.read_remaining_text(url, 0).await
            }
        }
    }

    /// Stops the timers of a peer's open page. Its tab and cache remain.
    pub(crate) async fn unload_page(&self) {
        if self.server.get_host_kind().is_none() {
            let reply = self.navigate_tab("about:blank").await;
            assert!(!reply.is_error, "{} did not unload: {}", self.server.get_display_name(), reply.text);
        }
    }

    /// Reads `page` in a new browser context. The timing excludes the state reset that follows the read. Porthole must
    /// have the setting `NO_WARM_SITES`.
    pub(crate) async fn read_page_and_reset(&self, page: &SamplePage) -> Timing {
        let mut page_id = u32::MAX;
        let (reply, elapsed_ms) = measure_ms(async {
            if self.server != ServerKind::DevTools {
                return self.read_page(&page.url).await;
            }
            let arguments = json!({ "url": page.url, "isolatedContext": generate_unique_id() });
            let new_page_reply = self.call_tool("new_page", arguments).await;
            let selected_line = new_page_reply.text.lines().find(|line| line.contains("[selected]"));
            page_id = selected_line.and_then(|line| line.split(':').next()?.parse().ok()).unwrap_or(u32::MAX);
            self.read_devtools_page(page_id).await
        })
        .await;
        match self.server {
            ServerKind::Binary | ServerKind::Worker => {}
            // Without this navigation, Lightpanda serves a repeated URL from the page that is already loaded.
            ServerKind::Lightpanda => self.unload_page().await,
            ServerKind::Playwright | ServerKind::TunedPlaywright => {
                self.call_tool("browser_close", json!({})).await;
                self.unload_page().await;
            }
            ServerKind::DevTools => drop(self.call_tool("close_page", json!({ "pageId": page_id })).await),
            ServerKind::BareChromium => drop(self.call_tool("reset", json!({})).await),
            ServerKind::AgentBrowser => unreachable!("agent-browser is measured only in sessions"),
        }
        Timing { elapsed_ms, is_complete: check_reply(&reply, &page.expected_texts).is_ok() }
    }

    pub(crate) async fn close(self) {
        // The daemon would outlive the MCP server.
        if self.server == ServerKind::AgentBrowser {
            self.call_tool("agent_browser_close", json!({})).await;
        }
        self.client.close().await;
    }
}
