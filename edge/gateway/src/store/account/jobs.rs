//! Commands on runs other than browser runs: site tool calls, tasks and index jobs.

use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::store::{Command, DAY_MS, StoreError, database::Db};

/// Retention of a run after it ends, which is also the lifetime of its idempotency key.
pub(crate) const JOB_RETENTION_MS: i64 = DAY_MS;
/// Limit for tasks and for index jobs. Only calls are evicted before `JOB_RETENTION_MS` has elapsed.
pub(crate) const MAX_JOBS_PER_KIND: u32 = 1_000;
const MAX_STORED_CALLS: u32 = 100;
/// Limit on the total size of all results. The oldest are evicted first.
const MAX_TOTAL_RESULT_BYTES: u32 = 4 << 20;
pub(crate) const JOB_LEASE_TTL_MS: i64 = 6_000;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum StoredJobKind {
    Call,
    Task,
    Index,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct StoredJob {
    pub(crate) id: String,
    /// `document` and `result` are JSON.
    pub(crate) document: String,
    pub(crate) result: Option<String>,
}

const JOB_COLUMNS: &str = "id, document, result";

/// Deletes jobs past their retention, and unfinished jobs that started over two days ago, which are abandoned.
pub(crate) fn delete_expired_jobs(db: &Db<'_>) -> Result<(), StoreError> {
    let statement = "DELETE FROM runs WHERE kind IN ('call', 'task', 'index') AND (ended_at <= ? OR ended_at IS NULL AND started_at <= ?)";
    db.execute(statement, json!([db.now_ms - JOB_RETENTION_MS, db.now_ms - 2 * JOB_RETENTION_MS]))
}

fn write_job(db: &Db<'_>, job: &StoredJob, has_ended: bool) -> Result<(), StoreError> {
    let update = "UPDATE runs SET document = ?, result = ?, result_bytes = ?, ended_at = ? WHERE id = ?";
    db.execute(
        update,
        json!([
            job.document,
            job.result,
            job.result.as_ref().map(String::len),
            has_ended.then_some(db.now_ms),
            job.id
        ]),
    )?;
    if job.result.is_some()
        && db.query_count("SELECT sum(result_bytes) FROM runs WHERE result_bytes IS NOT NULL", json!([]))?
            > MAX_TOTAL_RESULT_BYTES
    {
        let evict_results = "UPDATE runs SET result = NULL, result_bytes = NULL WHERE id IN (SELECT id FROM \
            (SELECT id, sum(result_bytes) OVER (ORDER BY kind = 'call', ended_at DESC) AS bytes FROM runs WHERE result_bytes IS NOT NULL AND ended_at IS NOT NULL) WHERE bytes > ?)";
        db.execute(evict_results, json!([MAX_TOTAL_RESULT_BYTES * 3 / 4]))?;
    }
    Ok(())
}

#[derive(Serialize, Deserialize)]
pub(crate) struct AddJob {
    pub(crate) kind: StoredJobKind,
    pub(crate) job: StoredJob,
    pub(crate) idempotency_key: Option<String>,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) enum InsertOutcome {
    #[serde(rename = "Added")]
    Inserted,
    /// Holds the existing job with the same `idempotency_key`.
    #[serde(rename = "Exists")]
    Duplicate(StoredJob),
    #[default]
    #[serde(rename = "Full")]
    LimitReached,
}

impl Command for AddJob {
    type Output = InsertOutcome;

    fn apply(self, db: &Db<'_>) -> Result<Self::Output, StoreError> {
        let Self { kind, job, idempotency_key } = self;
        delete_expired_jobs(db)?;
        if let Some(existing_job) = db.query_row(
            &format!("SELECT {JOB_COLUMNS} FROM runs WHERE idempotency_key = ?"),
            json!([idempotency_key]),
        )? {
            return Ok(InsertOutcome::Duplicate(existing_job));
        } else if kind == StoredJobKind::Call {
            db.execute("DELETE FROM runs WHERE rowid IN (SELECT rowid FROM runs WHERE kind = 'call' ORDER BY ended_at DESC LIMIT -1 OFFSET ?)", json!([MAX_STORED_CALLS - 1]))?;
        } else if db.query_count("SELECT count(*) FROM runs WHERE kind = ?", json!([kind]))?
            >= MAX_JOBS_PER_KIND
        {
            return Ok(InsertOutcome::LimitReached);
        }
        db.execute(
            "INSERT INTO runs (id, kind, started_at, document, idempotency_key) VALUES (?, ?, ?, '', ?)",
            json!([job.id, kind, db.now_ms, idempotency_key]),
        )?;
        write_job(db, &job, kind == StoredJobKind::Call).map(|()| InsertOutcome::Inserted)
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct FindJob(pub(crate) String);

impl Command for FindJob {
    type Output = Option<StoredJob>;

    fn apply(self, db: &Db<'_>) -> Result<Self::Output, StoreError> {
        let query = format!(
            "SELECT {JOB_COLUMNS} FROM runs WHERE id = ? AND kind != 'browser' AND (ended_at IS NULL OR ended_at > ?)"
        );
        db.query_row(&query, json!([self.0, db.now_ms - JOB_RETENTION_MS]))
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct ListPendingJobs(pub(crate) StoredJobKind);

impl Command for ListPendingJobs {
    type Output = Vec<String>;

    fn apply(self, db: &Db<'_>) -> Result<Self::Output, StoreError> {
        let ids = db.query_rows::<(String,)>(
            "SELECT id FROM runs WHERE kind = ? AND ended_at IS NULL LIMIT 20",
            json!([self.0]),
        )?;
        Ok(ids.into_iter().map(|(id,)| id).collect())
    }
}

/// Acquires the lease on an unfinished job if it is free, and returns the job's current state.
#[derive(Serialize, Deserialize)]
pub(crate) struct ClaimJob {
    pub(crate) id: String,
    pub(crate) lease_holder: String,
    /// Acquires the lease even if another holder has it.
    pub(crate) is_forced: bool,
}

impl Command for ClaimJob {
    type Output = Option<StoredJob>;

    fn apply(self, db: &Db<'_>) -> Result<Self::Output, StoreError> {
        let claim = format!(
            "UPDATE runs SET holder = ?, leased_until = ? WHERE id = ? AND kind != 'browser' AND ended_at IS NULL \
             AND coalesce(leased_until, 0) <= ? RETURNING {JOB_COLUMNS}"
        );
        db.query_row(
            &claim,
            json!([
                self.lease_holder,
                db.now_ms + JOB_LEASE_TTL_MS,
                self.id,
                db.now_ms + if self.is_forced { 10 * JOB_LEASE_TTL_MS } else { 0 }
            ]),
        )
    }
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum LeaseAction {
    #[serde(rename = "GoesOn")]
    Renew,
    #[serde(rename = "Waits")]
    Release,
    #[serde(rename = "Ends")]
    Finish,
}

/// Returns whether `lease_holder` still held the lease. If not, nothing is changed.
#[derive(Serialize, Deserialize)]
pub(crate) struct SaveJob {
    pub(crate) id: String,
    pub(crate) lease_holder: String,
    /// If `None`, only the lease changes.
    pub(crate) job: Option<StoredJob>,
    pub(crate) lease_action: LeaseAction,
}

impl Command for SaveJob {
    type Output = bool;

    fn apply(self, db: &Db<'_>) -> Result<Self::Output, StoreError> {
        let lease = (self.lease_action == LeaseAction::Renew)
            .then_some((&self.lease_holder, db.now_ms + JOB_LEASE_TTL_MS))
            .unzip();
        let renew = "UPDATE runs SET holder = ?, leased_until = ? WHERE id = ? AND holder = ? RETURNING 1";
        let holds_lease = db.query_count(renew, json!([lease.0, lease.1, self.id, self.lease_holder]))? > 0;
        if let Some(job) = self.job.filter(|_| holds_lease) {
            write_job(db, &job, self.lease_action == LeaseAction::Finish)?;
        }
        Ok(holds_lease)
    }
}
