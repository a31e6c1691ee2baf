//! Store implementation with one SQLite file per database.

use std::{
    collections::HashMap,
    path::PathBuf,
    sync::{Arc, Mutex, PoisonError},
};

use rusqlite::{Connection, TransactionBehavior, params_from_iter, types};
use serde_json::Value;

use super::{SqlConnection, StoreError, Transaction};

const MAX_OPEN_CONNECTIONS: usize = 256;

pub struct SqliteStore {
    /// If `None`, the databases are in memory.
    directory: Option<PathBuf>,
    connections: Mutex<HashMap<String, Arc<Mutex<Connection>>>>,
}

impl From<rusqlite::Error> for StoreError {
    fn from(error: rusqlite::Error) -> Self {
        Self(error.to_string())
    }
}

impl SqliteStore {
    /// `directory` must exist.
    pub fn new(directory: Option<PathBuf>) -> Self {
        Self { directory, connections: Mutex::default() }
    }

    /// Blocks until the transaction is on disk.
    pub fn run(&self, transaction: Transaction) -> Result<Value, StoreError> {
        let Some(connection) = self.get_connection(&transaction)? else { return Ok(Value::Null) };
        let mut connection = connection.lock().unwrap_or_else(PoisonError::into_inner);
        let sql_transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        let erases_data = transaction.erases_data;
        let output = transaction.apply(&*sql_transaction)?;
        sql_transaction.commit()?;
        if erases_data {
            connection.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")?;
        }
        Ok(output)
    }

    fn get_connection(
        &self,
        transaction: &Transaction,
    ) -> Result<Option<Arc<Mutex<Connection>>>, StoreError> {
        let mut connections = self.connections.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(connection) = connections.get(&transaction.database) {
            return Ok(Some(Arc::clone(connection)));
        }
        let file = self
            .directory
            .as_ref()
            .map(|directory| directory.join(format!("{}.sqlite", transaction.database)));
        if !transaction.creates_database && !file.as_ref().is_some_and(|file| file.exists()) {
            return Ok(None);
        }
        if connections.len() >= MAX_OPEN_CONNECTIONS {
            connections.retain(|_, connection| Arc::strong_count(connection) > 1);
        }
        let connection = file.map_or_else(Connection::open_in_memory, Connection::open)?;
        connection.execute_batch(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA secure_delete = ON",
        )?;
        connection.set_prepared_statement_cache_capacity(64);
        Ok(Some(Arc::clone(
            connections.entry(transaction.database.clone()).or_insert(Arc::new(Mutex::new(connection))),
        )))
    }
}

impl SqlConnection for Connection {
    fn query(&self, statement: &str, parameters: &[Value]) -> Result<Vec<Vec<Value>>, StoreError> {
        let parameters = parameters.iter().map(|value| match value {
            Value::String(text) => types::Value::Text(text.clone()),
            other => other.as_i64().into(),
        });
        let to_json = |value| match value {
            types::Value::Integer(number) => number.into(),
            types::Value::Text(text) => text.into(),
            _ => Value::Null,
        };
        let mut statement = self.prepare_cached(statement)?;
        let column_count = statement.column_count();
        let rows = statement.query_map(params_from_iter(parameters), |row| {
            (0..column_count).map(|index| row.get(index).map(to_json)).collect()
        })?;
        Ok(rows.collect::<Result<_, _>>()?)
    }
}
