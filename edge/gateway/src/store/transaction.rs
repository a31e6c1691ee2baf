//! Runs on the database host: applies pending migrations, then one command.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    database::{Db, SqlConnection, StoreError, get_migrations},
    registry::apply_command,
    transfer::{drop_transfers, drop_transfers_expired_at},
};

#[derive(Serialize, Deserialize)]
pub struct Transaction {
    /// Database name, consisting of letters, digits and dashes.
    pub database: String,
    #[serde(rename = "creates")]
    pub(super) creates_database: bool,
    #[serde(rename = "erases")]
    pub(super) erases_data: bool,
    /// True for commands on site tools or scopes, which involve no run or secret.
    #[serde(skip)]
    pub is_persistent_locally: bool,
    #[serde(rename = "now")]
    pub(super) now_ms: i64,
    #[serde(rename = "name")]
    pub(super) command_name: String,
    pub(super) command: Value,
}

impl Transaction {
    /// The host calls this inside a transaction, and rolls that back on an error.
    pub fn apply(self, sql: &dyn SqlConnection) -> Result<Value, StoreError> {
        let db = Db { sql, now_ms: self.now_ms, migrations: get_migrations(&self.database) };
        if db.query_value::<i64>("SELECT 1 FROM sqlite_master WHERE name = 'format'", json!([]))?.is_none() {
            if !self.creates_database {
                return Ok(Value::Null);
            }
            db.execute("CREATE TABLE format (version INTEGER NOT NULL)", json!([]))?;
            db.execute("INSERT INTO format VALUES (0)", json!([]))?;
        }
        db.migrate(db.migrations)?;
        drop_transfers_expired_at(&db, db.now_ms)?;
        let output = apply_command(&self.command_name, self.command, &db)?;
        // After the command, because a restore reads its transfer's tables.
        if self.erases_data {
            drop_transfers(&db)?;
        }
        Ok(output)
    }
}
