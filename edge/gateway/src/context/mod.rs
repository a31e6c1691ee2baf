//! What every feature is given: the server's state, the caller, and one call's backends.

pub(crate) mod annotations;
pub(crate) mod arguments;
pub(crate) mod backends;
pub(crate) mod call;
pub(crate) mod caller;
pub(crate) mod error;
pub(crate) mod fetch;
pub(crate) mod gateway;
pub(crate) mod paths;
pub(crate) mod pending_releases;
pub(crate) mod quota;
pub(crate) mod reply;
pub(crate) mod secrets;
pub(crate) mod settings;
pub(crate) mod site_allowlist;
pub(crate) mod state;
