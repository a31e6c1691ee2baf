//! Porthole's host-independent MCP server.
//!
//! It performs I/O only through the traits in `host`, and never spawns tasks: all work runs in a future or stream that
//! the host polls, so dropping that cancels it.

mod auth;
mod browse;
mod context;
mod discovery;
pub mod host;
mod nodes;
mod platform;
mod runtimes;
mod server;
mod site_tools;
mod store;
mod tools;

pub use self::{
    auth::Keyring,
    context::{
        arguments::list_enum_values,
        backends::Progress,
        gateway::Gateway,
        paths::CONNECTOR_PATH,
        reply::ReplyImage,
        settings::{
            Settings, SiteSecretError, parse_site_secret, search::KeylessSearchPolicy, server::ServerSettings,
        },
        state::AppState,
    },
    nodes::{FleetSettings, RemoteNodes},
    server::{admin, local::LocalClient, router::router},
    tools::{
        builtin::{BuiltinTool, CallEvent, ToolReply},
        registry::ToolSet,
    },
};
