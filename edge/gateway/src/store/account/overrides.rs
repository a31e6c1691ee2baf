//! Commands on an account's limit overrides, sessions and dashboard summary.

use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::store::{Command, DAY_MS, StoreError, database::Db};

pub(crate) const SESSION_TTL_DAYS: i64 = 14;
const MAX_SESSIONS: u32 = 20;

/// Settings that the owner has set for one account. A limit that is `None` uses the server's default.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct AccountOverrides {
    pub(crate) disabled_at: Option<i64>,
    #[serde(rename = "calls")]
    pub(crate) max_calls: Option<u32>,
    #[serde(rename = "at_once")]
    pub(crate) max_concurrent_calls: Option<u32>,
    #[serde(rename = "run_seconds")]
    pub(crate) max_run_seconds: Option<u32>,
}

impl AccountOverrides {
    pub(crate) fn read(db: &Db<'_>) -> Result<Self, StoreError> {
        Ok(db
            .query_row("SELECT disabled_at, calls, at_once, run_seconds FROM profile", json!([]))?
            .unwrap_or_default())
    }
}

/// A field of `AccountOverrides`.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) enum OverrideColumn {
    DisabledAt,
    #[serde(rename = "Calls")]
    MaxCalls,
    #[serde(rename = "AtOnce")]
    MaxConcurrentCalls,
    #[serde(rename = "RunSeconds")]
    MaxRunSeconds,
}

/// Writes the listed columns and leaves the others unchanged.
#[derive(Serialize, Deserialize)]
pub(crate) struct UpdateOverrides(pub(crate) Vec<(OverrideColumn, Option<i64>)>);

impl Command for UpdateOverrides {
    type Output = ();

    fn apply(self, db: &Db<'_>) -> Result<Self::Output, StoreError> {
        self.0.into_iter().try_for_each(|(column, value)| {
            let column_name = match column {
                OverrideColumn::DisabledAt => "disabled_at",
                OverrideColumn::MaxCalls => "calls",
                OverrideColumn::MaxConcurrentCalls => "at_once",
                OverrideColumn::MaxRunSeconds => "run_seconds",
            };
            db.execute(&format!("UPDATE profile SET {column_name} = ?"), json!([value]))
        })
    }
}

/// Returns `false` if the account is disabled.
#[derive(Serialize, Deserialize)]
pub(crate) struct StartSession {
    pub(crate) hash: String,
    /// Set after a change of password. The other sessions end even if the account is disabled.
    pub(crate) revokes_other_sessions: bool,
}

impl Command for StartSession {
    type Output = bool;
    const CREATES_DATABASE: bool = true;

    fn apply(self, db: &Db<'_>) -> Result<Self::Output, StoreError> {
        if self.revokes_other_sessions {
            db.execute("DELETE FROM sessions", json!([]))?;
        }
        if AccountOverrides::read(db)?.disabled_at.is_some() {
            return Ok(false);
        }
        db.delete_expired("sessions")?;
        db.execute("DELETE FROM sessions WHERE hash IN (SELECT hash FROM sessions ORDER BY expires_at DESC LIMIT -1 OFFSET ?)", json!([MAX_SESSIONS - 1]))?;
        db.execute(
            "INSERT INTO sessions VALUES (?, ?)",
            json!([self.hash, db.now_ms + SESSION_TTL_DAYS * DAY_MS]),
        )
        .map(|()| true)
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct CheckSession {
    pub(crate) hash: String,
}

impl Command for CheckSession {
    type Output = bool;

    fn apply(self, db: &Db<'_>) -> Result<Self::Output, StoreError> {
        let query =
            "SELECT 1 FROM sessions, profile WHERE hash = ? AND expires_at > ? AND disabled_at IS NULL";
        Ok(db.query_count(query, json!([self.hash, db.now_ms]))? > 0)
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct EndSession {
    pub(crate) hash: String,
}

impl Command for EndSession {
    type Output = ();

    fn apply(self, db: &Db<'_>) -> Result<Self::Output, StoreError> {
        db.execute("DELETE FROM sessions WHERE hash = ?", json!([self.hash]))
    }
}

/// Deletes all of the account's data, and marks the account as disabled.
#[derive(Serialize, Deserialize)]
pub(crate) struct EraseAccountData {}

impl Command for EraseAccountData {
    type Output = ();
    const ERASES_DATA: bool = true;

    fn apply(self, db: &Db<'_>) -> Result<Self::Output, StoreError> {
        for table in [
            "sessions",
            "keys",
            "grants",
            "rotations",
            "leases",
            "usage",
            "own_node",
            "runtimes",
            "runs",
            "secrets",
            "login_requests",
            "paused_tasks",
            "site_tools",
            "switched_off",
            "site_sessions",
            "scopes",
        ] {
            db.execute(&format!("DELETE FROM {table}"), json!([]))?;
        }
        db.execute("DELETE FROM profile", json!([]))?;
        db.execute("INSERT INTO profile (disabled_at) VALUES (?)", json!([db.now_ms]))
    }
}
