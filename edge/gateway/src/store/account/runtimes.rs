//! Commands on an account's runtimes and their runs.

use porthole_wire::{EndReason, Id, RunState};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use url::Url;

use super::{node, node::StoredAccountNode, overrides::AccountOverrides};
use crate::store::{Command, StoreError, database::Db};

/// Beyond this count, the oldest runtime that has no profile and is not running is evicted.
pub(crate) const MAX_RUNTIMES: u32 = 200;
pub(crate) const MAX_PROFILES: u32 = 50;
const MAX_STORED_RUNS: u32 = 1_000;

/// Name of the runtimes that browsing creates. They are evicted first.
pub(crate) const BROWSE_RUNTIME_NAME: &str = "browse";
/// Name of the runtimes that learn a site's tools.
pub(crate) const LEARN_RUNTIME_NAME: &str = "learn";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum NodeLocation {
    /// The node in the gateway's own process.
    Embedded,
    Fleet(Url),
    #[serde(rename = "own")]
    Account(Url),
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Runtime {
    pub(crate) id: Id,
    pub(crate) name: String,
    pub(crate) has_profile: bool,
    /// The node that stores the runtime's profile. Set by the first run.
    #[serde(rename = "home")]
    pub(crate) profile_node: Option<NodeLocation>,
    pub(crate) records_screen: bool,
    #[serde(rename = "idle_seconds")]
    pub(crate) idle_timeout_seconds: u32,
    #[serde(rename = "total_seconds")]
    pub(crate) max_duration_seconds: u32,
    pub(crate) metadata: Map<String, Value>,
    pub(crate) created_at: i64,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct BrowserRun {
    pub(crate) id: Id,
    #[serde(rename = "runtime")]
    pub(crate) runtime_id: Id,
    /// `None` while a node is being selected.
    #[serde(rename = "place")]
    pub(crate) node: Option<NodeLocation>,
    pub(crate) has_webmcp: bool,
    /// If set, the run's writes go through the approval gate, and it may type the secrets of this origin.
    #[serde(rename = "browses_from")]
    pub(crate) start_origin: Option<String>,
    /// If true, the `browse_*` tools cannot access this run.
    #[serde(default)]
    #[serde(rename = "is_reserved")]
    pub(crate) is_internal: bool,
    pub(crate) records_screen: bool,
    pub(crate) started_at: i64,
    pub(crate) state: RunState,
}

impl BrowserRun {
    pub(crate) fn get_end_reason(&self) -> Option<EndReason> {
        self.state.termination.map(|(reason, _)| reason)
    }
}

fn query_runs(db: &Db<'_>, condition: &str, parameters: Value) -> Result<Vec<BrowserRun>, StoreError> {
    db.query_documents(
        &format!("SELECT document FROM runs WHERE kind = 'browser' AND {condition}"),
        parameters,
    )
}

fn find_runtime(db: &Db<'_>, id: &Id) -> Result<Option<Runtime>, StoreError> {
    Ok(db.query_documents("SELECT document FROM runtimes WHERE id = ?", json!([id]))?.pop())
}

fn find_last_run(db: &Db<'_>, runtime_id: &Id) -> Result<Option<BrowserRun>, StoreError> {
    Ok(query_runs(db, "runtime_id = ? ORDER BY rowid DESC LIMIT 1", json!([runtime_id]))?.pop())
}

/// Returns `false` if `MAX_PROFILES` is reached, or if `MAX_RUNTIMES` is reached and no runtime can be evicted.
#[derive(Serialize, Deserialize)]
pub(crate) struct AddRuntime(pub(crate) Runtime);

impl Command for AddRuntime {
    type Output = bool;

    fn apply(self, db: &Db<'_>) -> Result<Self::Output, StoreError> {
        const HAS_PROFILE_CONDITION: &str = "json_extract(document, '$.has_profile')";
        if self.0.has_profile
            && db.query_count(
                &format!("SELECT count(*) FROM runtimes WHERE {HAS_PROFILE_CONDITION}"),
                json!([]),
            )? >= MAX_PROFILES
        {
            return Ok(false);
        }
        let is_full =
            || db.query_count("SELECT count(*) FROM runtimes", json!([])).map(|count| count >= MAX_RUNTIMES);
        if is_full()? {
            let eviction_query = format!(
                "SELECT id FROM runtimes WHERE NOT {HAS_PROFILE_CONDITION} AND id NOT IN \
                 (SELECT runtime_id FROM runs WHERE ended_at IS NULL AND runtime_id IS NOT NULL) \
                 ORDER BY json_extract(document, '$.name') != '{BROWSE_RUNTIME_NAME}', created_at LIMIT 1"
            );
            db.execute(&format!("DELETE FROM runtimes WHERE id = ({eviction_query})"), json!([]))?;
            if is_full()? {
                return Ok(false);
            }
        }
        db.execute(
            "INSERT INTO runtimes VALUES (?, ?, ?)",
            json!([self.0.id, self.0.created_at, json!(self.0).to_string()]),
        )?;
        Ok(true)
    }
}

/// Returns the runtime with the given id, or all runtimes if it is `None`, newest first and each with its last run.
#[derive(Serialize, Deserialize)]
pub(crate) struct FindRuntimes(pub(crate) Option<Id>);

impl Command for FindRuntimes {
    type Output = Vec<(Runtime, Option<BrowserRun>)>;

    fn apply(self, db: &Db<'_>) -> Result<Self::Output, StoreError> {
        let query = "SELECT document FROM runtimes WHERE ?1 IS NULL OR id = ?1 ORDER BY rowid DESC";
        let with_run = |runtime: Runtime| find_last_run(db, &runtime.id).map(|run| (runtime, run));
        db.query_documents(query, json!([self.0]))?.into_iter().map(with_run).collect()
    }
}

/// Deletes a runtime and its runs. Returns the runs that were active.
#[derive(Serialize, Deserialize)]
pub(crate) struct DeleteRuntime(pub(crate) Id);

impl Command for DeleteRuntime {
    type Output = Vec<BrowserRun>;

    fn apply(self, db: &Db<'_>) -> Result<Self::Output, StoreError> {
        let active_runs = query_runs(db, "runtime_id = ? AND ended_at IS NULL", json!([self.0]))?;
        db.execute("DELETE FROM runs WHERE runtime_id = ?", json!([self.0]))?;
        db.execute("DELETE FROM runtimes WHERE id = ?", json!([self.0])).map(|()| active_runs)
    }
}

/// Runs before any node is contacted, so that two concurrent starts cannot both succeed.
#[derive(Serialize, Deserialize)]
pub(crate) struct BeginRun {
    pub(crate) run: BrowserRun,
    pub(crate) max_concurrent_runs: Option<usize>,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) enum BeginRunOutcome {
    #[serde(rename = "Begun")]
    Started,
    #[serde(rename = "IsRunning")]
    AlreadyRunning,
    /// Holds the active runs that count against `max_concurrent_runs`.
    #[serde(rename = "TooMany")]
    ConcurrencyLimitReached(Vec<BrowserRun>),
    #[default]
    #[serde(rename = "NoSuchRuntime")]
    RuntimeNotFound,
}

impl Command for BeginRun {
    type Output = BeginRunOutcome;

    fn apply(self, db: &Db<'_>) -> Result<Self::Output, StoreError> {
        let (run, active_runs) = (self.run, query_runs(db, "ended_at IS NULL", json!([]))?);
        if find_runtime(db, &run.runtime_id)?.is_none() {
            return Ok(BeginRunOutcome::RuntimeNotFound);
        } else if active_runs.iter().any(|other| other.runtime_id == run.runtime_id) {
            return Ok(BeginRunOutcome::AlreadyRunning);
        } else if self.max_concurrent_runs.is_some_and(|max_runs| active_runs.len() >= max_runs) {
            return Ok(BeginRunOutcome::ConcurrencyLimitReached(active_runs));
        }
        db.execute("DELETE FROM runs WHERE id IN (SELECT id FROM runs WHERE kind = 'browser' ORDER BY rowid DESC LIMIT -1 OFFSET ?) AND ended_at IS NOT NULL", json!([MAX_STORED_RUNS - 1]))?;
        db.execute(
            "INSERT INTO runs (id, kind, runtime_id, started_at, ended_at, document) VALUES (?, 'browser', ?, ?, NULL, ?)",
            json!([run.id, run.runtime_id, run.started_at, json!(run).to_string()]),
        )?;
        Ok(BeginRunOutcome::Started)
    }
}

/// Records a run's node or its end. A run that has ended is not modified. Returns the stored run.
#[derive(Serialize, Deserialize)]
pub(crate) struct UpdateRun(pub(crate) BrowserRun);

impl Command for UpdateRun {
    type Output = Option<BrowserRun>;

    fn apply(self, db: &Db<'_>) -> Result<Self::Output, StoreError> {
        let (run, update) =
            (self.0, "UPDATE runs SET ended_at = ?, document = ? WHERE id = ? AND ended_at IS NULL");
        db.execute(
            update,
            json!([run.state.termination.map(|(_, ended_at)| ended_at), json!(run).to_string(), run.id]),
        )?;
        if let Some(runtime) = find_runtime(db, &run.runtime_id)?
            .filter(|runtime| runtime.has_profile && runtime.profile_node.is_none())
        {
            let updated_runtime = Runtime { profile_node: run.node, ..runtime };
            db.execute(
                "UPDATE runtimes SET document = ? WHERE id = ?",
                json!([json!(updated_runtime).to_string(), updated_runtime.id]),
            )?;
        }
        Ok(query_runs(db, "id = ?", json!([run.id]))?.pop())
    }
}

/// Deletes a run that no node accepted.
#[derive(Serialize, Deserialize)]
pub(crate) struct DeleteRun(pub(crate) Id);

impl Command for DeleteRun {
    type Output = ();

    fn apply(self, db: &Db<'_>) -> Result<Self::Output, StoreError> {
        db.execute("DELETE FROM runs WHERE id = ?", json!([self.0]))
    }
}

/// Returns the matching runs, newest first.
#[derive(Serialize, Deserialize)]
pub(crate) enum FindRuns {
    All,
    Active,
    ByRuntimeId(Id),
    ByRunId(Id),
}

impl Command for FindRuns {
    type Output = Vec<BrowserRun>;

    fn apply(self, db: &Db<'_>) -> Result<Self::Output, StoreError> {
        let (condition, parameters) = match self {
            Self::All => ("1", json!([])),
            Self::Active => ("ended_at IS NULL", json!([])),
            Self::ByRuntimeId(runtime_id) => ("runtime_id = ?", json!([runtime_id])),
            Self::ByRunId(run_id) => ("id = ?", json!([run_id])),
        };
        query_runs(db, &format!("{condition} ORDER BY rowid DESC"), parameters)
    }
}

/// Returns the active run with the given id and the account's registered node. Returns `None` if the account is
/// disabled.
#[derive(Serialize, Deserialize)]
pub(crate) struct FindRoute(pub(crate) Id);

impl Command for FindRoute {
    type Output = Option<(BrowserRun, Option<StoredAccountNode>)>;

    fn apply(self, db: &Db<'_>) -> Result<Self::Output, StoreError> {
        let is_enabled = AccountOverrides::read(db)?.disabled_at.is_none();
        Ok(query_runs(db, "id = ? AND ended_at IS NULL", json!([self.0]))?
            .pop()
            .filter(|_| is_enabled)
            .zip(Some(node::read_account_node(db)?)))
    }
}
