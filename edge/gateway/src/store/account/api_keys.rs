//! Commands on an account's API keys. Only their hashes are stored.

use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::store::{Command, StoreError, database::Db};

pub(crate) const MAX_API_KEYS: u32 = 50;

#[derive(Serialize, Deserialize)]
pub(crate) struct ApiKey {
    pub(crate) hash: String,
    pub(crate) name: String,
    /// The last characters of the key, displayed to identify it.
    #[serde(rename = "ending")]
    pub(crate) suffix: String,
    pub(crate) scope: String,
    pub(crate) created_at: i64,
    pub(crate) used_at: Option<i64>,
}

pub(crate) fn list_keys(db: &Db<'_>) -> Result<Vec<ApiKey>, StoreError> {
    db.query_rows(
        "SELECT hash, name, ending, scope, created_at, used_at FROM keys ORDER BY created_at DESC",
        json!([]),
    )
}

/// Returns `false` if `MAX_API_KEYS` is reached.
#[derive(Serialize, Deserialize)]
pub(crate) struct AddKey {
    pub(crate) hash: String,
    pub(crate) name: String,
    pub(crate) suffix: String,
    pub(crate) scope: String,
}

impl Command for AddKey {
    type Output = bool;

    fn apply(self, db: &Db<'_>) -> Result<Self::Output, StoreError> {
        let has_capacity = db.query_count("SELECT count(*) FROM keys", json!([]))? < MAX_API_KEYS;
        if has_capacity {
            db.execute(
                "INSERT INTO keys VALUES (?, ?, ?, ?, ?, NULL)",
                json!([self.hash, self.name, self.suffix, self.scope, db.now_ms]),
            )?;
        }
        Ok(has_capacity)
    }
}

/// Updates `used_at` and returns the key's scope. Returns `None` if the key is unknown or the account is disabled.
pub(super) fn check_key(db: &Db<'_>, hash: &str) -> Result<Option<String>, StoreError> {
    let query = "UPDATE keys SET used_at = ? WHERE hash = ? AND (SELECT disabled_at FROM profile) IS NULL RETURNING scope";
    db.query_value(query, json!([db.now_ms, hash]))
}

#[derive(Serialize, Deserialize)]
pub(crate) struct DeleteKey {
    pub(crate) hash: String,
}

impl Command for DeleteKey {
    type Output = ();

    fn apply(self, db: &Db<'_>) -> Result<Self::Output, StoreError> {
        db.execute("DELETE FROM keys WHERE hash = ?", json!([self.hash]))
    }
}
