//! Commands on browsing state: an account's vault and paused tasks, and the server-wide slots of running tasks.

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Command, SaveOutcome, StoreError, database::Db};

pub(crate) const MAX_SECRETS: u32 = 200;
pub(crate) const SITE_SESSION_TTL_DAYS: i64 = 30;

#[derive(Serialize, Deserialize)]
pub(crate) struct SealedSecret {
    pub(crate) origin: String,
    pub(crate) name: String,
    pub(crate) value: String,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct ListSecrets {}

impl Command for ListSecrets {
    type Output = Vec<SealedSecret>;

    fn apply(self, db: &Db<'_>) -> Result<Self::Output, StoreError> {
        db.query_rows("SELECT origin, name, sealed FROM secrets ORDER BY origin, name", json!([]))
    }
}

/// Saves `secrets`, and consumes the login request if `login_request_hash` is set.
#[derive(Serialize, Deserialize)]
pub(crate) struct SaveSecrets {
    pub(crate) secrets: Vec<SealedSecret>,
    pub(crate) login_request_hash: Option<String>,
    pub(crate) allow_replace: bool,
}

impl Command for SaveSecrets {
    type Output = SaveOutcome;
    const ERASES_DATA: bool = true;

    fn apply(self, db: &Db<'_>) -> Result<Self::Output, StoreError> {
        let mut added_count = 0;
        for SealedSecret { origin, name, .. } in &self.secrets {
            if db.query_count("SELECT 1 FROM secrets WHERE origin = ? AND name = ?", json!([origin, name]))?
                == 0
            {
                added_count += 1;
            } else if !self.allow_replace {
                return Ok(SaveOutcome::NameConflict);
            }
        }
        // A stored vault can already be over the limit, and its secrets must stay replaceable.
        if added_count
            > MAX_SECRETS.saturating_sub(db.query_count("SELECT count(*) FROM secrets", json!([]))?)
        {
            return Ok(SaveOutcome::Rejected);
        }
        if let Some(hash) = self.login_request_hash {
            if (FindLoginRequest { hash: hash.clone() }).apply(db)?.is_none() {
                return Ok(SaveOutcome::Rejected);
            }
            db.execute("DELETE FROM login_requests WHERE hash = ?", json!([hash]))?;
        }
        for SealedSecret { origin, name, value } in self.secrets {
            db.execute("DELETE FROM site_sessions WHERE origin = ?", json!([origin]))?;
            db.execute("INSERT OR REPLACE INTO secrets VALUES (?, ?, ?)", json!([origin, name, value]))?;
        }
        Ok(SaveOutcome::Saved)
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct ResealSecret {
    pub(crate) old_ciphertext: String,
    pub(crate) new_ciphertext: String,
}

impl Command for ResealSecret {
    type Output = ();

    fn apply(self, db: &Db<'_>) -> Result<Self::Output, StoreError> {
        db.execute(
            "UPDATE secrets SET sealed = ? WHERE sealed = ?",
            json!([self.new_ciphertext, self.old_ciphertext]),
        )
    }
}

/// `key` is the secret's origin and name, separated by a space.
#[derive(Serialize, Deserialize)]
pub(crate) struct DeleteSecret {
    pub(crate) key: String,
}

impl Command for DeleteSecret {
    type Output = ();
    const ERASES_DATA: bool = true;

    fn apply(self, db: &Db<'_>) -> Result<Self::Output, StoreError> {
        db.execute("DELETE FROM site_sessions WHERE origin = ?", json!([self.key.split(' ').next()]))?;
        db.execute("DELETE FROM secrets WHERE origin || ' ' || name = ?", json!([self.key]))
    }
}

/// Returns the sealed, unexpired session of `origin`.
#[derive(Serialize, Deserialize)]
pub(crate) struct FindSiteSession {
    pub(crate) origin: String,
}

impl Command for FindSiteSession {
    type Output = Option<String>;

    fn apply(self, db: &Db<'_>) -> Result<Self::Output, StoreError> {
        db.query_value(
            "SELECT sealed FROM site_sessions WHERE origin = ? AND expires_at > ?",
            json!([self.origin, db.now_ms]),
        )
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct SaveSiteSession {
    pub(crate) origin: String,
    pub(crate) sealed_session: String,
}

impl Command for SaveSiteSession {
    type Output = ();

    fn apply(self, db: &Db<'_>) -> Result<Self::Output, StoreError> {
        db.delete_expired("site_sessions")?;
        let expires_at = db.now_ms + SITE_SESSION_TTL_DAYS * super::DAY_MS;
        db.execute(
            "INSERT OR REPLACE INTO site_sessions VALUES (?, ?, ?)",
            json!([self.origin, self.sealed_session, expires_at]),
        )
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct AddLoginRequest {
    pub(crate) hash: String,
    pub(crate) origin: String,
    pub(crate) expires_at: i64,
}

impl Command for AddLoginRequest {
    type Output = ();

    fn apply(self, db: &Db<'_>) -> Result<Self::Output, StoreError> {
        db.delete_expired("login_requests")?;
        db.execute(
            "INSERT INTO login_requests VALUES (?, ?, ?)",
            json!([self.hash, self.origin, self.expires_at]),
        )
    }
}

/// Returns the origin of the unexpired login request with `hash`.
#[derive(Serialize, Deserialize)]
pub(crate) struct FindLoginRequest {
    pub(crate) hash: String,
}

impl Command for FindLoginRequest {
    type Output = Option<String>;

    fn apply(self, db: &Db<'_>) -> Result<Self::Output, StoreError> {
        db.query_value(
            "SELECT origin FROM login_requests WHERE hash = ? AND expires_at > ?",
            json!([self.hash, db.now_ms]),
        )
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct PauseTask {
    pub(crate) id: String,
    pub(crate) document: String,
    pub(crate) expires_at: i64,
}

impl Command for PauseTask {
    type Output = ();

    fn apply(self, db: &Db<'_>) -> Result<Self::Output, StoreError> {
        db.delete_expired("paused_tasks")?;
        db.execute(
            "INSERT OR REPLACE INTO paused_tasks VALUES (?, ?, ?)",
            json!([self.id, self.document, self.expires_at]),
        )
    }
}

/// Deletes the paused task `id` and returns its document.
#[derive(Serialize, Deserialize)]
pub(crate) struct TakePausedTask {
    pub(crate) id: String,
}

impl Command for TakePausedTask {
    type Output = Option<String>;

    fn apply(self, db: &Db<'_>) -> Result<Self::Output, StoreError> {
        db.delete_expired("paused_tasks")?;
        db.query_value("DELETE FROM paused_tasks WHERE id = ? RETURNING document", json!([self.id]))
    }
}

/// Acquires or renews the slot `id`. Returns `false` if `max_slots` other slots are in use.
#[derive(Serialize, Deserialize)]
pub(crate) struct AcquireTaskSlot {
    pub(crate) id: String,
    pub(crate) max_slots: u32,
    pub(crate) ttl_ms: i64,
}

impl Command for AcquireTaskSlot {
    type Output = bool;

    fn apply(self, db: &Db<'_>) -> Result<Self::Output, StoreError> {
        db.delete_expired("task_slots")?;
        let is_free = db.query_count("SELECT count(*) FROM task_slots WHERE id != ?", json!([self.id]))?
            < self.max_slots;
        if is_free {
            db.execute(
                "INSERT OR REPLACE INTO task_slots VALUES (?, ?)",
                json!([self.id, db.now_ms + self.ttl_ms]),
            )?;
        }
        Ok(is_free)
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct ReleaseTaskSlot {
    pub(crate) id: String,
}

impl Command for ReleaseTaskSlot {
    type Output = ();

    fn apply(self, db: &Db<'_>) -> Result<Self::Output, StoreError> {
        db.execute("DELETE FROM task_slots WHERE id = ?", json!([self.id]))
    }
}
