//! Commands on an account's OAuth grants: authorization codes, refresh token rotation and revocation.

use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::store::{Command, DAY_MS, MINUTE_MS, StoreError, database::Db};

/// The `scope` of a grant that may not act on sites.
pub(crate) const READ_ONLY_SCOPE: &str = "read";

const AUTHORIZATION_CODE_TTL_MS: i64 = 5 * MINUTE_MS;
/// A grant expires if it is not refreshed for this long.
pub(crate) const GRANT_IDLE_TIMEOUT_MS: i64 = 90 * DAY_MS;
/// Clients refresh from several processes concurrently, in bursts of over a minute. A replay after this period is
/// treated as token theft.
const ROTATION_GRACE_PERIOD_MS: i64 = 3 * MINUTE_MS;
/// Beyond this count, the least recently used grant is evicted.
const MAX_GRANTS: u32 = 100;
const ACTIVE_GRANT_CONDITION: &str = "expires_at > ? AND (SELECT disabled_at FROM profile) IS NULL";

#[derive(Serialize, Deserialize)]
pub(crate) struct Grant {
    pub(crate) id: String,
    pub(crate) client_name: String,
    pub(crate) redirect_uri: String,
    pub(crate) scope: String,
    pub(crate) created_at: i64,
    pub(crate) used_at: Option<i64>,
}

pub(crate) fn list_grants(db: &Db<'_>) -> Result<Vec<Grant>, StoreError> {
    db.query_rows(
        "SELECT id, client_name, redirect_uri, scope, created_at, used_at FROM grants
            WHERE generation > 0 AND expires_at > ? ORDER BY created_at DESC",
        json!([db.now_ms]),
    )
}

/// The grant data from which an access token and a refresh token are issued.
#[derive(Serialize, Deserialize)]
pub(crate) struct GrantState {
    #[serde(rename = "grant")]
    pub(crate) grant_id: String,
    pub(crate) scope: String,
    pub(crate) generation: u32,
}

fn increment_generation(db: &Db<'_>, grant_id: &str) -> Result<Option<GrantState>, StoreError> {
    db.query_row("UPDATE grants SET generation = generation + 1, used_at = ?, expires_at = ? WHERE id = ? RETURNING id, scope, generation", json!([db.now_ms, db.now_ms + GRANT_IDLE_TIMEOUT_MS, grant_id]))
}

fn revoke_grant(db: &Db<'_>, id: String) -> Result<Option<GrantState>, StoreError> {
    DeleteGrant { id }.apply(db).map(|()| None)
}

#[derive(Serialize, Deserialize)]
pub(crate) struct AddGrant {
    pub(crate) id: String,
    pub(crate) client_id: String,
    pub(crate) client_name: String,
    pub(crate) redirect_uri: String,
    pub(crate) scope: String,
    pub(crate) challenge: String,
    pub(crate) code_hash: String,
}

impl Command for AddGrant {
    type Output = ();

    fn apply(self, db: &Db<'_>) -> Result<Self::Output, StoreError> {
        let Self { id, client_id, client_name, redirect_uri, scope, challenge, code_hash } = self;
        db.delete_expired("grants")?;
        db.execute(
            "DELETE FROM grants WHERE id IN (SELECT id FROM grants ORDER BY used_at DESC LIMIT -1 OFFSET ?)",
            json!([MAX_GRANTS - 1]),
        )?;
        db.execute(
            "INSERT INTO grants VALUES (?, ?, ?, ?, ?, ?, ?, 0, ?, NULL, ?)",
            json!([
                id,
                client_id,
                client_name,
                redirect_uri,
                scope,
                challenge,
                code_hash,
                db.now_ms,
                db.now_ms + AUTHORIZATION_CODE_TTL_MS
            ]),
        )
    }
}

/// Redeems an authorization code. A second redemption with the correct verifier revokes the grant.
#[derive(Serialize, Deserialize)]
pub(crate) struct RedeemCode {
    pub(crate) code_hash: String,
    pub(crate) client_id: String,
    /// Optional in OAuth 2.1.
    pub(crate) redirect_uri: Option<String>,
    pub(crate) challenge: String,
}

impl Command for RedeemCode {
    type Output = Option<GrantState>;

    fn apply(self, db: &Db<'_>) -> Result<Self::Output, StoreError> {
        let query = format!(
            "SELECT id, generation FROM grants WHERE code_hash = ? AND client_id = ?
                AND redirect_uri = coalesce(?, redirect_uri) AND challenge = ? AND {ACTIVE_GRANT_CONDITION}"
        );
        match db.query_row::<(String, u32)>(
            &query,
            json!([self.code_hash, self.client_id, self.redirect_uri, self.challenge, db.now_ms]),
        )? {
            Some((id, 0)) => increment_generation(db, &id),
            Some((id, _)) => revoke_grant(db, id),
            None => Ok(None),
        }
    }
}

/// Consumes a refresh token. A token that was consumed within `ROTATION_GRACE_PERIOD_MS` gets the current generation,
/// so every caller in a burst receives valid tokens.
#[derive(Serialize, Deserialize)]
pub(crate) struct RotateRefreshToken {
    pub(crate) grant_id: String,
    pub(crate) generation: u32,
}

impl Command for RotateRefreshToken {
    type Output = Option<GrantState>;

    fn apply(self, db: &Db<'_>) -> Result<Self::Output, StoreError> {
        let query =
            format!("SELECT id, scope, generation FROM grants WHERE id = ? AND {ACTIVE_GRANT_CONDITION}");
        let Some(current) = db.query_row::<GrantState>(&query, json!([self.grant_id, db.now_ms]))? else {
            return Ok(None);
        };
        db.delete_expired("rotations")?;
        if current.generation == self.generation {
            db.execute(
                "INSERT INTO rotations VALUES (?, ?, ?)",
                json!([self.grant_id, self.generation, db.now_ms + ROTATION_GRACE_PERIOD_MS]),
            )?;
            db.execute(
                "DELETE FROM rotations WHERE grant_id = ? AND generation < ? - 100",
                json!([self.grant_id, self.generation]),
            )?;
            return increment_generation(db, &self.grant_id);
        }
        let is_in_grace = db.query_count(
            "SELECT 1 FROM rotations WHERE grant_id = ? AND generation = ?",
            json!([self.grant_id, self.generation]),
        )? > 0;
        if is_in_grace { Ok(Some(current)) } else { revoke_grant(db, self.grant_id) }
    }
}

/// Reduces a grant's scope to `read`, for every token issued from now on.
#[derive(Serialize, Deserialize)]
pub(crate) struct NarrowGrant {
    pub(crate) id: String,
}

impl Command for NarrowGrant {
    type Output = ();

    fn apply(self, db: &Db<'_>) -> Result<Self::Output, StoreError> {
        db.execute("UPDATE grants SET scope = ? WHERE id = ?", json!([READ_ONLY_SCOPE, self.id]))
    }
}

/// Updates `used_at`, and returns whether the grant is active.
pub(super) fn check_grant(db: &Db<'_>, id: &str) -> Result<bool, StoreError> {
    let query =
        format!("UPDATE grants SET used_at = ? WHERE id = ? AND {ACTIVE_GRANT_CONDITION} RETURNING 1");
    Ok(db.query_count(&query, json!([db.now_ms, id, db.now_ms]))? > 0)
}

#[derive(Serialize, Deserialize)]
pub(crate) struct DeleteGrant {
    pub(crate) id: String,
}

impl Command for DeleteGrant {
    type Output = ();

    fn apply(self, db: &Db<'_>) -> Result<Self::Output, StoreError> {
        db.execute("DELETE FROM grants WHERE id = ?", json!([self.id]))
    }
}
