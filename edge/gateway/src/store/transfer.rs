//! The temporary tables of a backup or restore that takes several requests.
//!
//! A backup pages through a snapshot in them, and a restore stages its pages there until the last, so each still reads
//! or replaces its database in one transaction. They are not part of the stored format. A database has at most one
//! transfer: a new one cancels the last, and so does a command that erases.

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{DAY_MS, StoreError, database::Db};
use crate::platform::random::generate_u64;

const TABLE_PREFIX: &str = "_transfer_";
/// Bounds how long an abandoned transfer keeps copies of rows that have since been deleted.
const TRANSFER_TTL_MS: i64 = DAY_MS;

/// The id is part of SQL identifiers, so it consists only of unsigned numbers.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct TransferId {
    expires_at: u64,
    nonce: u64,
}

impl TransferId {
    /// Drops the tables of any earlier transfer.
    pub(super) fn begin(db: &Db<'_>) -> Result<Self, StoreError> {
        drop_transfers(db)?;
        Ok(Self { expires_at: (db.now_ms + TRANSFER_TTL_MS).unsigned_abs(), nonce: generate_u64() })
    }

    /// The name of this transfer's copy of a table is this prefix, followed by the table's name.
    pub(super) fn format_table_prefix(self) -> String {
        format!("{TABLE_PREFIX}{}_{}_", self.expires_at, self.nonce)
    }

    /// The sorted names of the tables that this transfer has copies of. Fails if it has none.
    pub(super) fn list_tables(self, db: &Db<'_>) -> Result<Vec<String>, StoreError> {
        let prefix = self.format_table_prefix();
        let copies = list_transfer_tables(db)?;
        let tables: Vec<_> =
            copies.iter().filter_map(|copy| copy.strip_prefix(&prefix)).map(str::to_owned).collect();
        if tables.is_empty() {
            return Err(StoreError(
                "the transfer expired, or a deletion or another backup or restore cancelled it; run the command again".to_owned(),
            ));
        }
        Ok(tables)
    }
}

fn list_transfer_tables(db: &Db<'_>) -> Result<Vec<String>, StoreError> {
    let query = "SELECT name FROM sqlite_master WHERE name GLOB ? ORDER BY name";
    let rows = db.query_rows::<(String,)>(query, json!([format!("{TABLE_PREFIX}*")]))?;
    Ok(rows.into_iter().map(|(name,)| name).collect())
}

/// Drops the tables of a transfer whose `expires_at` is not after `time_ms`.
pub(super) fn drop_transfers_expired_at(db: &Db<'_>, time_ms: i64) -> Result<(), StoreError> {
    for table in list_transfer_tables(db)? {
        let expires_at =
            table[TABLE_PREFIX.len()..].split('_').next().and_then(|digits| digits.parse::<i64>().ok());
        if expires_at.is_none_or(|expires_at| expires_at <= time_ms) {
            db.execute(&format!("DROP TABLE {table}"), json!([]))?;
        }
    }
    Ok(())
}

pub(super) fn drop_transfers(db: &Db<'_>) -> Result<(), StoreError> {
    drop_transfers_expired_at(db, i64::MAX)
}
