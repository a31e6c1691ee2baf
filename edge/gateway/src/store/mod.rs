//! Persistent storage: one directory database of logins and clients, and one database per account.
//!
//! A command is one SQLite transaction, implemented once for all hosts and executed on the database host. It is sent
//! there as JSON, because a transaction cannot span requests to a Durable Object.

pub(crate) mod account;
mod account_id;
pub(crate) mod backup;
pub(crate) mod browsing;
mod client;
mod command;
mod database;
pub(crate) mod directory;
#[cfg(test)]
mod persistence_tests;
mod registry;
pub(crate) mod site_tools;
#[cfg(feature = "sqlite")]
mod sqlite;
mod transaction;
pub(crate) mod transfer;

use serde::de::DeserializeOwned;

#[cfg(feature = "sqlite")]
pub use self::sqlite::SqliteStore;
pub(crate) use self::{
    account_id::AccountId,
    client::StoreClient,
    command::{AccountCommand, Command, SaveOutcome},
    database::{DIRECTORY_DATABASE, get_migrations},
};
pub use self::{
    client::Store,
    database::{SqlConnection, StoreError},
    transaction::Transaction,
};

pub(crate) const MINUTE_MS: i64 = 60_000;
pub(crate) const DAY_MS: i64 = 24 * 60 * MINUTE_MS;

/// Parses a stored JSON document. A failure is logged without serde's message, which can quote `json`.
pub(crate) fn parse_document<T: DeserializeOwned>(kind: &'static str, json: &str) -> Result<T, StoreError> {
    serde_json::from_str(json).map_err(|error| {
        tracing::error!(kind, category = ?error.classify(), column = error.column(), "failed to parse a stored document");
        error.into()
    })
}
