//! Commands on the directory's OAuth clients: registered clients, and cached client metadata documents.

use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::store::{Command, StoreError, database::Db};

/// Registration is unauthenticated, so the oldest clients that no user has authorized are evicted beyond this count.
const MAX_UNUSED_CLIENTS: u32 = 5_000;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct StoredOAuthClient {
    pub(crate) id: String,
    pub(crate) name: String,
    /// Space-separated.
    pub(crate) redirect_uris: String,
    pub(crate) secret_hash: Option<String>,
    /// For a cached metadata document, the time after which it is fetched again.
    #[serde(rename = "fresh_until")]
    pub(crate) cache_expires_at: i64,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct FindClient {
    pub(crate) id: String,
}

impl Command for FindClient {
    type Output = Option<StoredOAuthClient>;

    fn apply(self, db: &Db<'_>) -> Result<Self::Output, StoreError> {
        db.query_row(
            "SELECT id, name, redirect_uris, secret_hash, fresh_until FROM clients WHERE id = ?",
            json!([self.id]),
        )
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct SaveClient {
    pub(crate) client: StoredOAuthClient,
}

impl Command for SaveClient {
    type Output = ();

    fn apply(self, db: &Db<'_>) -> Result<Self::Output, StoreError> {
        let StoredOAuthClient { id, name, redirect_uris, secret_hash, cache_expires_at } = self.client;
        db.execute("INSERT INTO clients VALUES (?, ?, ?, ?, ?, ?, NULL) ON CONFLICT DO UPDATE
                SET name = excluded.name, redirect_uris = excluded.redirect_uris, fresh_until = excluded.fresh_until", json!([id, name, redirect_uris, secret_hash, cache_expires_at, db.now_ms]))?;
        db.execute(
            "DELETE FROM clients WHERE rowid IN
                (SELECT rowid FROM clients WHERE used_at IS NULL ORDER BY created_at DESC LIMIT -1 OFFSET ?)",
            json!([MAX_UNUSED_CLIENTS]),
        )
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct MarkClientUsed {
    pub(crate) id: String,
}

impl Command for MarkClientUsed {
    type Output = ();

    fn apply(self, db: &Db<'_>) -> Result<Self::Output, StoreError> {
        db.execute("UPDATE clients SET used_at = ? WHERE id = ?", json!([db.now_ms, self.id]))
    }
}
