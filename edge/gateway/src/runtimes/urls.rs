//! The MCP, CDP and WebDriver URLs of a run, and a client connection made through one.

use porthole_wire::{Id, JobError, RunStep};
use schemars::JsonSchema;
use serde::{Serialize, de::DeserializeOwned};

use super::{RunHost, RuntimeManager};
use crate::{
    context::{
        caller::Caller,
        error::Error,
        state::{AppState, Origin},
    },
    store::account::runtimes::BrowserRun,
};

/// Each address is a credential: do not log or store it.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "Addresses")]
pub(crate) struct ConnectionUrls {
    run_id: Id,
    /// Left out if the node's browser has no WebMCP.
    #[serde(skip_serializing_if = "Option::is_none")]
    web_mcp_url: Option<String>,
    cdp_url: String,
    web_driver_url: String,
    recording: Recording,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Recording {
    pub(crate) enabled: bool,
}

impl ConnectionUrls {
    pub(crate) fn from_run(run: &BrowserRun, state: &AppState, origin: &Origin) -> Self {
        let build_url = |protocol| {
            let token = state.settings.keyring.derive_url_token(&format_token_subject(&run.id, protocol));
            format!("{origin}/connect/{}/{token}/{protocol}", run.id)
        };
        Self {
            run_id: run.id.clone(),
            web_mcp_url: run.has_webmcp.then(|| build_url("mcp")),
            cdp_url: build_url("cdp").replacen("http", "ws", 1),
            web_driver_url: build_url("webdriver"),
            recording: Recording { enabled: run.records_screen },
        }
    }
}

/// Formats the subject from which a connection URL's token is derived.
pub(crate) fn format_token_subject(run_id: &Id, protocol: &str) -> String {
    format!("{protocol} {run_id}")
}

/// A connection to a run that was active at the last store lookup.
#[derive(Clone)]
pub(crate) struct RunConnection {
    pub(crate) caller: Caller,
    pub(crate) run: BrowserRun,
    pub(crate) host: Result<RunHost, JobError>,
}

impl RunConnection {
    pub(crate) async fn execute_step<T: DeserializeOwned>(
        &self,
        step: RunStep,
        timeout_ms: u32,
    ) -> Result<T, Error> {
        RuntimeManager::from_caller(&self.caller)
            .execute_step_on(self.run.clone(), &self.host, step, timeout_ms)
            .await
    }
}
