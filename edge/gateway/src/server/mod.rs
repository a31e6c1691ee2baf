//! The transports: each parses a request, authenticates it, calls a feature and serializes the result.

pub mod admin;
mod bearer;
mod connect;
pub(crate) mod error;
pub(crate) mod extract;
#[cfg(test)]
pub(crate) mod format_tests;
mod key_check;
pub(crate) mod local;
mod mcp;
mod middleware;
mod oauth;
mod response;
mod rest;
pub(crate) mod router;
mod session_cookie;
mod ui;
