//! `porthole mcp`: serves MCP over standard input and output.

use std::{pin::pin, time::Duration};

use futures::StreamExt;
use porthole_engine::WarmupPolicy;
use porthole_gateway::ToolSet;
use tokio::io::AsyncWriteExt;
use tokio_util::io::ReaderStream;

use super::{listen_for_stop_signal, warn_if_unsandboxed};
use crate::{host::HostConfig, options::CommandOptions};

/// A client keeps this process running for hours and may never call it, so the browser closes when idle.
const ON_DEMAND_WARMUP: WarmupPolicy = WarmupPolicy {
    warm_context_count: 1,
    prewarms_audit: false,
    idle_timeout: Some(Duration::from_mins(5)),
    persists_records: false,
};

pub(crate) async fn serve_stdio(endpoint: ToolSet, options: &CommandOptions<'_>) -> anyhow::Result<()> {
    let mut settings = options.create_reader();
    let config = HostConfig::read(&mut settings);
    let host = settings.finish(Some(config))?.build_host(ON_DEMAND_WARMUP);
    if host.embedded_node.is_some() {
        warn_if_unsandboxed();
    }
    eprintln!("Search: {}", host.gateway.describe_search());
    let (stop, local_client) = (listen_for_stop_signal()?, host.create_local_client());
    let serve_requests = async {
        let mut lines = pin!(local_client.serve_stdio(endpoint, ReaderStream::new(tokio::io::stdin())));
        let mut output = tokio::io::stdout();
        // A failed write means that the client has disconnected, which is the normal end of a session.
        while let Some(line) = lines.next().await
            && output.write_all((line + "\n").as_bytes()).await.is_ok()
            && output.flush().await.is_ok()
        {}
    };
    tokio::select! { () = serve_requests => {}, () = stop => {} }
    local_client.stop_runtimes().await;
    host.shut_down().await;
    Ok(())
}
