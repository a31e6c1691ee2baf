//! Runs the gateway's store on blocking threads, so that it does not block request handling.

use std::{path::PathBuf, sync::Arc};

use futures::{FutureExt, future::BoxFuture};
use porthole_gateway::host::{SqliteStore, Store, StoreError, Transaction};
use serde_json::Value;

use crate::secrets::prepare_database_directory;

pub(crate) struct AsyncSqliteStore(Arc<SqliteStore>);

impl AsyncSqliteStore {
    /// The databases are in memory if `directory` is `None`.
    pub(crate) fn new(directory: Option<PathBuf>) -> Self {
        Self(Arc::new(SqliteStore::new(directory)))
    }
}

impl Store for AsyncSqliteStore {
    fn run(&self, transaction: Transaction) -> BoxFuture<'static, Result<Value, StoreError>> {
        let sqlite_store = Arc::clone(&self.0);
        let task = tokio::task::spawn_blocking(move || {
            sqlite_store.run(transaction).inspect_err(|error| tracing::error!("{error}"))
        });
        task.map(|join_result| join_result.unwrap_or_else(|error| Err(StoreError(error.to_string())))).boxed()
    }
}

/// The store for the CLI and stdio. Site tools are persistent, and shared with the owner of a server on the same data
/// directory. Runs end with this process, so they stay in memory where no other process sees them.
pub(crate) struct LocalStore {
    directory: PathBuf,
    persistent: AsyncSqliteStore,
    in_memory: AsyncSqliteStore,
}

impl LocalStore {
    pub(crate) fn new(directory: PathBuf) -> Self {
        Self {
            persistent: AsyncSqliteStore::new(Some(directory.clone())),
            in_memory: AsyncSqliteStore::new(None),
            directory,
        }
    }
}

impl Store for LocalStore {
    fn run(&self, transaction: Transaction) -> BoxFuture<'static, Result<Value, StoreError>> {
        if !transaction.is_persistent_locally {
            return self.in_memory.run(transaction);
        }
        // If this fails, opening the database reports the error.
        prepare_database_directory(&self.directory).ok();
        self.persistent.run(transaction)
    }
}
