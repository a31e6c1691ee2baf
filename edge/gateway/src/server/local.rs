//! The in-process owner client for stdio and the CLI, which needs no credential.

use std::{io, sync::Arc};

use futures::{Stream, stream::BoxStream};
use serde_json::Value;

use super::mcp::{methods::McpServer, stdio};
use crate::{
    auth::{Permission, Principal},
    context::{caller::Caller, gateway::Gateway, settings::server::ServerSettings, state::AppState},
    host::{BackgroundSpawner, Store},
    runtimes::RuntimeManager,
    site_tools::indexing,
    store::{
        AccountId,
        account::jobs::{ListPendingJobs, StoredJobKind},
    },
    tools::{
        builtin::{BuiltinTool, CallEvent},
        registry::ToolSet,
    },
};

pub struct LocalClient(Caller);

impl LocalClient {
    /// No other process may use the runtimes in `store`.
    pub fn new(gateway: Gateway, store: Arc<dyn Store>, spawner: BackgroundSpawner) -> Self {
        let state = Arc::new(AppState::new(gateway, ServerSettings::for_local_client(), store));
        let owner = Principal { account: AccountId::owner(), scope: Permission::Act };
        Self(Caller::new(&state, owner, spawner, None))
    }

    /// The stream ends with the call's reply; dropping the stream stops the work.
    pub fn call_tool(&self, tool: &'static BuiltinTool, arguments: Value) -> BoxStream<'static, CallEvent> {
        tool.call(self.0.clone(), arguments)
    }

    /// Reads MCP messages from `input` and yields the response lines. Ends when `input` has ended and every call has
    /// completed.
    pub fn serve_stdio<I: Stream<Item = io::Result<bytes::Bytes>> + Unpin>(
        &self,
        tool_set: ToolSet,
        input: I,
    ) -> impl Stream<Item = String> + use<I> {
        stdio::serve_stdio(McpServer::Tools(tool_set, self.0.clone()), input)
    }

    /// Waits for pending index jobs, which would be lost when this process exits.
    pub async fn finish_learning(&self) {
        for job_id in self
            .0
            .run_command(ListPendingJobs(StoredJobKind::Index))
            .await
            .into_iter()
            .flatten()
            .filter_map(|id| id.parse().ok())
        {
            indexing::wait_for_job(&self.0, &job_id, indexing::MAX_JOB_SECONDS).await.ok();
        }
    }

    /// Stops all runs, because no other process can stop those on remote nodes.
    pub async fn stop_runtimes(&self) {
        RuntimeManager::from_caller(&self.0).stop_all().await.ok();
    }
}
