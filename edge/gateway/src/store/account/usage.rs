//! Commands on an account's call quota: leases of running calls, and daily call counts.

use chrono::{DateTime, Datelike};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{node, node::StoredAccountNode, overrides::AccountOverrides};
use crate::store::{Command, DAY_MS, StoreError, database::Db};

/// Longer than any `QuotaPeriod`.
pub(crate) const USAGE_RETENTION_DAYS: i64 = 62;
/// Time that a lease outlives `max_run_seconds` if no `EndCall` releases it.
const LEASE_GRACE_MS: i64 = 10_000;
/// A lease has one row for each reserved call. The first row's id is the lease id, and each other id is the lease id,
/// this separator and an index.
const ROW_ID_SEPARATOR: char = '/';
/// Ends the id of a row that counts against `max_calls` but not against `max_concurrent_calls`.
const QUEUED_ROW_SUFFIX: &str = "-queued";

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct AccountLimits {
    #[serde(rename = "calls")]
    pub(crate) max_calls: u32,
    pub(crate) period: QuotaPeriod,
    #[serde(rename = "at_once")]
    pub(crate) max_concurrent_calls: u32,
    #[serde(rename = "run_seconds")]
    pub(crate) max_run_seconds: u32,
}

impl AccountLimits {
    pub(crate) fn with_overrides(self, overrides: &AccountOverrides) -> Self {
        Self {
            max_calls: overrides.max_calls.unwrap_or(self.max_calls),
            max_concurrent_calls: overrides.max_concurrent_calls.unwrap_or(self.max_concurrent_calls),
            max_run_seconds: overrides.max_run_seconds.unwrap_or(self.max_run_seconds),
            ..self
        }
    }
}

/// A calendar period in UTC.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum QuotaPeriod {
    Day,
    Month,
}

porthole_wire::display_as_serialized!(QuotaPeriod);

impl QuotaPeriod {
    /// Returns the period that contains `now_ms`, in days since the Unix epoch.
    pub(crate) fn get_day_range(self, now_ms: i64) -> std::ops::Range<i64> {
        let (today, date) = (now_ms / DAY_MS, DateTime::from_timestamp_millis(now_ms).unwrap_or_default());
        let first_day = today - i64::from(date.day0());
        match self {
            Self::Day => today..today + 1,
            Self::Month => first_day..first_day + i64::from(date.num_days_in_month()),
        }
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct DailyUsage {
    /// Days since the Unix epoch.
    pub(crate) day: i64,
    pub(crate) tool: String,
    #[serde(rename = "calls")]
    pub(crate) call_count: u32,
}

pub(crate) fn list_usage(db: &Db<'_>) -> Result<Vec<DailyUsage>, StoreError> {
    db.query_rows(
        "SELECT day, tool, calls FROM usage WHERE day > ?",
        json!([db.now_ms / DAY_MS - USAGE_RETENTION_DAYS]),
    )
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) enum QuotaDecision {
    Allowed {
        limits: AccountLimits,
        /// Less than the requested count if the quota has no more calls.
        call_count: u32,
        /// How many of those calls may run at once.
        concurrency: u32,
        account_node: Option<StoredAccountNode>,
    },
    QuotaExceeded(AccountLimits),
    /// Leases hold the rest of the quota, and a call that fails returns its part.
    QuotaReserved(AccountLimits),
    ConcurrencyLimitReached(AccountLimits),
    #[default]
    AccountDisabled,
}

/// Acquires a lease, which counts against both `max_calls` and `max_concurrent_calls`, so concurrent calls cannot
/// exceed either.
#[derive(Serialize, Deserialize)]
pub(crate) struct BeginCall {
    pub(crate) lease_id: String,
    pub(crate) default_limits: AccountLimits,
    /// The number of calls to reserve: one, or one for each page of a read.
    pub(crate) call_count: u32,
    /// Commands that have been sent but may not have arrived. The decision treats them as applied.
    pub(crate) pending_releases: Vec<EndCall>,
}

impl Command for BeginCall {
    type Output = QuotaDecision;

    fn apply(self, db: &Db<'_>) -> Result<Self::Output, StoreError> {
        let overrides = AccountOverrides::read(db)?;
        let limits = self.default_limits.with_overrides(&overrides);
        db.delete_expired("leases")?;
        let mut rows = db.query_rows::<(String,)>("SELECT id FROM leases", json!([]))?;
        let mut used_count = db.query_count(
            "SELECT sum(calls) FROM usage WHERE day >= ?",
            json!([limits.period.get_day_range(db.now_ms).start]),
        )?;
        for release in &self.pending_releases {
            let row_count = rows.len();
            rows.retain(|(id,)| id.split(ROW_ID_SEPARATOR).next() != Some(&release.lease_id));
            if rows.len() < row_count {
                used_count += release.usage.as_ref().map_or(0, |usage| usage.call_count);
            }
        }
        let (reserved_count, running_count) = rows.iter().fold((0, 0), |(reserved, running), (id,)| {
            (reserved + 1, running + u32::from(!id.ends_with(QUEUED_ROW_SUFFIX)))
        });
        let call_count = self.call_count.min(limits.max_calls.saturating_sub(used_count + reserved_count));
        // Takes at most half of the free slots, so that the account's other calls can still start.
        let concurrency =
            call_count.min(limits.max_concurrent_calls.saturating_sub(running_count).div_ceil(2));
        Ok(if overrides.disabled_at.is_some() {
            QuotaDecision::AccountDisabled
        } else if used_count >= limits.max_calls {
            QuotaDecision::QuotaExceeded(limits)
        } else if call_count == 0 {
            QuotaDecision::QuotaReserved(limits)
        } else if concurrency == 0 {
            QuotaDecision::ConcurrencyLimitReached(limits)
        } else {
            let expires_at = db.now_ms + i64::from(limits.max_run_seconds) * 1000 + LEASE_GRACE_MS;
            let other_row_ids = (1..call_count).map(|index| {
                let suffix = if index < concurrency { "" } else { QUEUED_ROW_SUFFIX };
                format!("{}{ROW_ID_SEPARATOR}{index}{suffix}", self.lease_id)
            });
            for row_id in std::iter::once(self.lease_id.clone()).chain(other_row_ids) {
                db.execute("INSERT INTO leases VALUES (?, ?)", json!([row_id, expires_at]))?;
            }
            QuotaDecision::Allowed {
                limits,
                call_count,
                concurrency,
                account_node: node::read_account_node(db)?,
            }
        })
    }
}

/// Successful calls of one tool.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct ToolUsage {
    pub(crate) tool: String,
    pub(crate) call_count: u32,
}

/// Releases a lease, and records its `usage`.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct EndCall {
    pub(crate) lease_id: String,
    pub(crate) usage: Option<ToolUsage>,
}

impl Command for EndCall {
    type Output = ();

    fn apply(self, db: &Db<'_>) -> Result<Self::Output, StoreError> {
        db.execute(
            "DELETE FROM leases WHERE id = ? OR instr(id, ?) = 1",
            json!([self.lease_id, format!("{}{ROW_ID_SEPARATOR}", self.lease_id)]),
        )?;
        let Some(ToolUsage { tool, call_count }) = self.usage else { return Ok(()) };
        let today = db.now_ms / DAY_MS;
        super::jobs::delete_expired_jobs(db)?;
        db.execute("DELETE FROM usage WHERE day <= ?", json!([today - USAGE_RETENTION_DAYS]))?;
        db.execute(
            "INSERT INTO usage VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET calls = calls + excluded.calls",
            json!([today, tool, call_count]),
        )
    }
}
