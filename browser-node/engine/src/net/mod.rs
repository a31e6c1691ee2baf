//! Network access: the egress proxy, the upstream proxy and the plain HTTP client.

pub(crate) mod blocker;
pub(crate) mod contact;
pub(crate) mod egress;
pub(crate) mod errors;
pub(crate) mod fetch;
pub(crate) mod http_client;
pub(crate) mod trackers;
pub(crate) mod upstream_proxy;
