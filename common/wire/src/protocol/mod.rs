//! The messages between a gateway and a node.

pub(crate) mod audit;
pub(crate) mod browse;
pub(crate) mod chunk;
pub(crate) mod error;
pub(crate) mod event;
pub(crate) mod fetch;
pub(crate) mod id;
pub(crate) mod job;
pub(crate) mod link;
pub(crate) mod main_content;
pub(crate) mod omission;
pub(crate) mod page_ranges;
pub(crate) mod record;
pub(crate) mod run;
pub(crate) mod screenshot;
pub(crate) mod step;
pub(crate) mod wait_until;
pub(crate) mod warning;
