//! Commands on one account's database.

pub(crate) mod api_keys;
pub(crate) mod credentials;
pub(crate) mod grants;
pub(crate) mod jobs;
pub(crate) mod node;
pub(crate) mod overrides;
pub(crate) mod runtimes;
pub(crate) mod sealed;
pub(crate) mod summary;
pub(crate) mod usage;
