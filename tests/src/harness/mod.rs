//! The hosts under test, and the clients that call them.

pub mod dashboard_client;
pub mod hosts;
pub mod in_process;
pub mod learned_tools;
pub mod mcp_client;
pub mod oauth_client;
pub mod process;
pub mod rest_client;
pub mod site_tools;
pub mod soak;
pub mod storage_probe;
