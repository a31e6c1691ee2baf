//! Websites as typed APIs: an account's learned tools and the published ones, finding them, and calling them.

pub(crate) mod catalog;
pub(crate) mod describe;
pub(crate) mod entry;
pub(crate) mod indexing;
mod invoke;
pub(crate) mod learning_job;
pub(crate) mod manage;
pub(crate) mod outcome;
mod read_page;
mod replacement;
mod replay_host;
pub(crate) mod repository;
mod routing;
pub(crate) mod runs;
pub(crate) mod scopes;
mod subject;
pub(crate) mod truncate;
