//! URLs, addresses and responses, and the policy on which hosts may be reached.

pub(crate) mod challenge;
pub(crate) mod charset;
pub(crate) mod ip;
pub(crate) mod media_type;
pub(crate) mod pasted_url;
pub(crate) mod policy;
pub(crate) mod request_pattern;
pub(crate) mod response;
pub(crate) mod user_agent;
pub(crate) mod web_url;
