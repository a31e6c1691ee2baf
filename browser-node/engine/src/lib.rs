//! A browser node: it accepts jobs, runs each in a new browser context behind an egress proxy, and streams events to
//! the caller. It does not depend on MCP or account storage.

mod audit;
mod cdp;
mod chromium;
mod cpu_load;
mod extraction_script;
mod job;
mod lighthouse;
mod metrics;
mod net;
mod node;
mod queue;
mod read;
mod runs;
mod server;
mod settings;
mod subprocess;

pub use self::{
    chromium::{ChromeNotFound, find_chrome, is_sandbox_enabled},
    lighthouse::{Lighthouse, install::InstallError},
    net::{
        http_client::OutboundClient,
        upstream_proxy::{InvalidProxyUrl, Proxy},
    },
    node::Node,
    server::{accept_cdp_client, build_monitoring_router, build_router},
    settings::{OwnerDirectories, RecyclePolicy, Settings, WarmupPolicy},
    subprocess::{PARSER_ARGUMENT, run_parser},
};

/// Locks a mutex whose data stays valid even if a holder panicked.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
