//! Commands on the directory, the one database that all accounts share.

pub(crate) mod accounts;
pub(crate) mod oauth_clients;
