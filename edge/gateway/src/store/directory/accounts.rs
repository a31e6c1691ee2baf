//! Commands on the directory's accounts: lookup, enrollment, invitations and sign-in rate limits.

use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::store::{AccountId, Command, DAY_MS, MINUTE_MS, StoreError, database::Db};

pub(crate) const INVITE_TTL_DAYS: i64 = 7;
pub(crate) const ACCOUNTS_PER_PAGE: u32 = 25;
const MAX_INVITES: u32 = 500;
const EMAIL_ATTEMPT_RATE_LIMIT: (u32, i64) = (10, 15 * MINUTE_MS);
/// Maximum attempts and window in milliseconds, shared by all emails without an account. Bounds the CPU time that
/// unauthenticated clients can spend on password hashing.
const UNKNOWN_EMAIL_ATTEMPT_RATE_LIMIT: (u32, i64) = (600, MINUTE_MS);

#[derive(Serialize, Deserialize)]
pub(crate) struct Account {
    pub(crate) id: AccountId,
    pub(crate) email: String,
    #[serde(rename = "password")]
    pub(crate) password_hash: Option<String>,
    pub(crate) subject: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum FindAccount {
    Id(AccountId),
    Email(String),
    Subject(String),
}

impl Command for FindAccount {
    type Output = Option<Account>;

    fn apply(self, db: &Db<'_>) -> Result<Self::Output, StoreError> {
        let (column, value) = match self {
            Self::Id(id) => ("id", id.to_string()),
            Self::Email(email) => ("email", email),
            Self::Subject(subject) => ("subject", subject),
        };
        db.query_row(
            &format!("SELECT id, email, password, subject FROM accounts WHERE {column} = ?"),
            json!([value]),
        )
    }
}

/// Authorizes creating an account, or setting the credentials of an existing one.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum EnrollmentGrant {
    OpenSignUp,
    /// Holds the hash of the invitation code.
    Invite(String),
    Link {
        account: AccountId,
        #[serde(rename = "made_at")]
        issued_at: i64,
    },
}

#[derive(Serialize, Deserialize)]
pub(crate) struct CheckEnrollmentGrant(pub(crate) EnrollmentGrant);

impl Command for CheckEnrollmentGrant {
    type Output = bool;

    fn apply(self, db: &Db<'_>) -> Result<bool, StoreError> {
        Ok(match self.0 {
            EnrollmentGrant::OpenSignUp => true,
            EnrollmentGrant::Invite(hash) => {
                db.query_count(
                    "SELECT 1 FROM invites WHERE hash = ? AND expires_at > ?",
                    json!([hash, db.now_ms]),
                )? > 0
            }
            EnrollmentGrant::Link { account, issued_at } => {
                let set_at = db
                    .query_value::<i64>("SELECT login_set_at FROM accounts WHERE id = ?", json!([account]))?;
                set_at.map_or(account.is_owner(), |set_at| issued_at > set_at)
            }
        })
    }
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) enum EnrollmentOutcome {
    #[serde(rename = "Done")]
    Enrolled(AccountId),
    #[default]
    #[serde(rename = "PassSpent")]
    InvalidGrant,
    #[serde(rename = "EmailTaken")]
    EmailConflict,
    #[serde(rename = "SubjectTaken")]
    SubjectConflict,
}

/// Consumes `grant` and creates or updates an account. An existing account keeps its email, and keeps its
/// `password_hash` or `subject` if that field is `None`.
#[derive(Serialize, Deserialize)]
pub(crate) struct EnrollAccount {
    pub(crate) grant: EnrollmentGrant,
    pub(crate) new_id: AccountId,
    pub(crate) email: String,
    pub(crate) password_hash: Option<String>,
    pub(crate) subject: Option<String>,
}

impl Command for EnrollAccount {
    type Output = EnrollmentOutcome;

    fn apply(self, db: &Db<'_>) -> Result<Self::Output, StoreError> {
        let Self { grant, new_id, email, password_hash, subject } = self;
        if !CheckEnrollmentGrant(grant.clone()).apply(db)? {
            return Ok(EnrollmentOutcome::InvalidGrant);
        }
        let (id, set_at) = match &grant {
            EnrollmentGrant::Link { account, issued_at } => (account.clone(), db.now_ms.max(*issued_at)),
            _ => (new_id, db.now_ms),
        };
        let is_new = FindAccount::Id(id.clone()).apply(db)?.is_none();
        if db.query_count("SELECT 1 FROM accounts WHERE subject = ? AND id != ?", json!([subject, id]))? > 0 {
            return Ok(EnrollmentOutcome::SubjectConflict);
        }
        if is_new {
            if FindAccount::Email(email.clone()).apply(db)?.is_some() {
                return Ok(EnrollmentOutcome::EmailConflict);
            }
            db.execute(
                "INSERT INTO accounts VALUES (?, ?, ?, ?, ?, ?)",
                json!([id, email, password_hash, subject, db.now_ms, set_at]),
            )?;
        } else {
            let update = "UPDATE accounts SET password = coalesce(?, password), subject = coalesce(?, subject), login_set_at = ? WHERE id = ?";
            db.execute(update, json!([password_hash, subject, set_at, id]))?;
        }
        if let EnrollmentGrant::Invite(hash) = grant {
            DeleteInvite { hash }.apply(db)?;
        }
        Ok(EnrollmentOutcome::Enrolled(id))
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct DeleteAccount {
    pub(crate) account: AccountId,
}

impl Command for DeleteAccount {
    type Output = ();
    const ERASES_DATA: bool = true;

    fn apply(self, db: &Db<'_>) -> Result<Self::Output, StoreError> {
        db.execute("DELETE FROM site_tools WHERE account = ?", json!([self.account]))?;
        db.execute("DELETE FROM accounts WHERE id = ?", json!([self.account]))
    }
}

/// Returns `false` if `MAX_INVITES` is reached.
#[derive(Serialize, Deserialize)]
pub(crate) struct AddInvite {
    pub(crate) hash: String,
    pub(crate) note: String,
}

impl Command for AddInvite {
    type Output = bool;

    fn apply(self, db: &Db<'_>) -> Result<Self::Output, StoreError> {
        db.delete_expired("invites")?;
        let has_capacity = db.query_count("SELECT count(*) FROM invites", json!([]))? < MAX_INVITES;
        if has_capacity {
            db.execute(
                "INSERT INTO invites VALUES (?, ?, ?)",
                json!([self.hash, self.note, db.now_ms + INVITE_TTL_DAYS * DAY_MS]),
            )?;
        }
        Ok(has_capacity)
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct DeleteInvite {
    pub(crate) hash: String,
}

impl Command for DeleteInvite {
    type Output = ();

    fn apply(self, db: &Db<'_>) -> Result<Self::Output, StoreError> {
        db.execute("DELETE FROM invites WHERE hash = ?", json!([self.hash]))
    }
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct AccountsAndInvites {
    /// Account id and email. Has `ACCOUNTS_PER_PAGE + 1` entries if another page follows.
    pub(crate) accounts: Vec<(AccountId, String)>,
    /// Hash, note and expiry time of each invitation.
    pub(crate) invites: Vec<(String, String, i64)>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct ListAccountsAndInvites {
    /// Pagination cursor: only accounts whose email sorts after this value are returned.
    pub(crate) after_email: String,
}

impl Command for ListAccountsAndInvites {
    type Output = AccountsAndInvites;

    fn apply(self, db: &Db<'_>) -> Result<Self::Output, StoreError> {
        Ok(AccountsAndInvites {
            accounts: db.query_rows(
                "SELECT id, email FROM accounts WHERE email > ? ORDER BY email LIMIT ?",
                json!([self.after_email, ACCOUNTS_PER_PAGE + 1]),
            )?,
            invites: db.query_rows(
                "SELECT hash, note, expires_at FROM invites WHERE expires_at > ? ORDER BY expires_at",
                json!([db.now_ms]),
            )?,
        })
    }
}

/// Runs before the password is verified, so that concurrent attempts cannot exceed the limit.
#[derive(Serialize, Deserialize)]
pub(crate) struct RecordLoginAttempt {
    pub(crate) email_hash: String,
    /// True if the attempt is for an existing account or has a valid link, so that a flood of other attempts cannot
    /// block it.
    pub(crate) skips_global_limit: bool,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct AttemptLimitExceeded {
    pub(crate) resets_at: i64,
    #[serde(rename = "are_from_others")]
    pub(crate) is_global_limit: bool,
}

impl Command for RecordLoginAttempt {
    type Output = Option<AttemptLimitExceeded>;

    fn apply(self, db: &Db<'_>) -> Result<Self::Output, StoreError> {
        db.execute("DELETE FROM attempts WHERE resets_at <= ?", json!([db.now_ms]))?;
        let global_limit = (!self.skips_global_limit).then_some(("", UNKNOWN_EMAIL_ATTEMPT_RATE_LIMIT));
        for (subject, (max_attempts, window_ms)) in
            global_limit.into_iter().chain([(&*self.email_hash, EMAIL_ATTEMPT_RATE_LIMIT)])
        {
            let upsert = "INSERT INTO attempts VALUES (?, 1, ?) ON CONFLICT DO UPDATE SET count = count + 1 RETURNING count, resets_at";
            let counter = db.query_row::<(u32, i64)>(upsert, json!([subject, db.now_ms + window_ms]))?;
            if let Some((_, resets_at)) = counter.filter(|(count, _)| *count > max_attempts) {
                return Ok(Some(AttemptLimitExceeded { resets_at, is_global_limit: subject.is_empty() }));
            }
        }
        Ok(None)
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct ClearLoginAttempts {
    pub(crate) email_hash: String,
}

impl Command for ClearLoginAttempts {
    type Output = ();

    fn apply(self, db: &Db<'_>) -> Result<Self::Output, StoreError> {
        db.execute("DELETE FROM attempts WHERE subject = ?", json!([self.email_hash]))
    }
}
