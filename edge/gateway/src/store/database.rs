//! Queries and migrations on one SQLite database.

use serde::de::DeserializeOwned;
use serde_json::{Value, json};

pub(crate) const DIRECTORY_DATABASE: &str = "directory";

/// A released migration is never edited. A change is a new file at the end of its list.
const DIRECTORY_MIGRATIONS: &[&str] =
    &[include_str!("migrations/directory-1.sql"), include_str!("migrations/directory-2.sql")];
const ACCOUNT_MIGRATIONS: &[&str] =
    &[include_str!("migrations/account-1.sql"), include_str!("migrations/account-2.sql")];

pub(crate) fn get_migrations(database: &str) -> &'static [&'static str] {
    if database == DIRECTORY_DATABASE { DIRECTORY_MIGRATIONS } else { ACCOUNT_MIGRATIONS }
}

/// The host logs the message. Callers are told only that storage failed.
#[derive(Debug, thiserror::Error)]
#[error("storage failed: {0}")]
pub struct StoreError(pub String);

impl From<serde_json::Error> for StoreError {
    /// Omits the message of `error`, because it can quote stored data.
    fn from(error: serde_json::Error) -> Self {
        Self(format!("a value had an unexpected shape ({:?})", error.classify()))
    }
}

/// One SQLite database. Values are null, integers and text.
pub trait SqlConnection {
    fn query(&self, statement: &str, parameters: &[Value]) -> Result<Vec<Vec<Value>>, StoreError>;
}

pub(crate) struct Db<'a> {
    pub(super) sql: &'a dyn SqlConnection,
    /// Unix time in milliseconds.
    pub(super) now_ms: i64,
    pub(super) migrations: &'static [&'static str],
}

impl Db<'_> {
    /// `parameters` is a JSON array. Columns are mapped to the fields of `T` by position.
    pub(super) fn query_rows<T: DeserializeOwned>(
        &self,
        statement: &str,
        parameters: Value,
    ) -> Result<Vec<T>, StoreError> {
        let rows = self.sql.query(statement, &serde_json::from_value::<Vec<_>>(parameters)?)?;
        rows.into_iter().map(|row| Ok(serde_json::from_value(row.into())?)).collect()
    }

    pub(super) fn query_row<T: DeserializeOwned>(
        &self,
        statement: &str,
        parameters: Value,
    ) -> Result<Option<T>, StoreError> {
        Ok(self.query_rows(statement, parameters)?.into_iter().next())
    }

    pub(super) fn query_value<T: DeserializeOwned>(
        &self,
        statement: &str,
        parameters: Value,
    ) -> Result<Option<T>, StoreError> {
        Ok(self.query_row::<(T,)>(statement, parameters)?.map(|(value,)| value))
    }

    /// Deserializes rows that consist of one JSON column.
    pub(super) fn query_documents<T: DeserializeOwned>(
        &self,
        statement: &str,
        parameters: Value,
    ) -> Result<Vec<T>, StoreError> {
        self.query_rows::<(String,)>(statement, parameters)?
            .iter()
            .map(|(json,)| Ok(serde_json::from_str(json)?))
            .collect()
    }

    pub(super) fn query_count(&self, statement: &str, parameters: Value) -> Result<u32, StoreError> {
        Ok(self.query_value::<Option<u32>>(statement, parameters)?.flatten().unwrap_or(0))
    }

    pub(super) fn execute(&self, statement: &str, parameters: Value) -> Result<(), StoreError> {
        self.query_rows::<Value>(statement, parameters).map(drop)
    }

    /// Deletes the rows of `table` whose `expires_at` has passed.
    pub(super) fn delete_expired(&self, table: &'static str) -> Result<(), StoreError> {
        self.execute(&format!("DELETE FROM {table} WHERE expires_at <= ?"), json!([self.now_ms]))
    }

    pub(super) fn migrate(&self, migrations: &[&str]) -> Result<(), StoreError> {
        let version = self.query_count("SELECT version FROM format", json!([]))? as usize;
        let create_version_error = || {
            StoreError(format!(
                "its format {version} is from a newer Porthole; run that version or a later one"
            ))
        };
        for migration in migrations.get(version..).ok_or_else(create_version_error)? {
            for statement in migration.split_terminator(";\n") {
                self.execute(statement, json!([]))?;
            }
            self.execute("UPDATE format SET version = version + 1", json!([]))?;
        }
        Ok(())
    }
}
