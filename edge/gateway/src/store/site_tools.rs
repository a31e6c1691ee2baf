//! Commands on private and published site tools, and on an account's scopes and disabled tools.

use porthole_recipe::{InputValues, SiteName, Tool};
use porthole_wire::{SearchTerms, TermScores};
use serde::{Deserialize, Serialize};
use serde_json::json;
use url::Url;

use super::{
    AccountId, Command, SaveOutcome, StoreError,
    account::jobs::{ListPendingJobs, StoredJobKind},
    database::Db,
};

/// Applies separately to an account's private tools and to its published tools.
pub(crate) const MAX_TOOLS_PER_ACCOUNT: u32 = 200;
const MAX_TOOL_BYTES_PER_DATABASE: u32 = 6 << 20;
const MAX_PUBLISHED_BYTES_PER_ACCOUNT: u32 = 256 << 10;
pub(crate) const MAX_SCOPES: u32 = 50;
const MAX_DISABLED_TOOLS: u32 = 2_000;

/// A pattern of tasks that a tool has completed.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct TaskPattern {
    /// A regular expression with one capture group per input that the task specified.
    pub(crate) pattern: String,
    #[serde(rename = "fixed")]
    pub(crate) fixed_inputs: InputValues,
    #[serde(rename = "target")]
    pub(crate) target_url: Option<Url>,
    /// Set if a model chose the page or the input values, which are trusted only until this time.
    #[serde(default)]
    #[serde(rename = "until_ms")]
    pub(crate) expires_at_ms: Option<i64>,
}

/// A user-facing scope: a subset of sites and of Porthole's built-in tools.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct SiteScope {
    #[serde(rename = "apps")]
    pub(crate) sites: Vec<SiteName>,
    /// `all`, `run_only`, or the names of tools.
    #[serde(rename = "core")]
    pub(crate) core_tools: Vec<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct SiteToolEntry {
    pub(crate) tool: Tool,
    /// Whether the tool was relearned from another account's published tool. Such a tool never gets vault data.
    #[serde(rename = "is_borrowed")]
    pub(crate) is_derived_from_public: bool,
    #[serde(rename = "tasks")]
    pub(crate) task_patterns: Vec<TaskPattern>,
}

/// A tool's site and name.
pub(crate) type ToolKey = (SiteName, String);

/// Returns the tools of the sites with the given slug, each with its account.
#[derive(Serialize, Deserialize)]
pub(crate) struct FindTools(pub(crate) String);

impl Command for FindTools {
    type Output = Vec<(AccountId, SiteToolEntry)>;
    const IS_PERSISTENT_LOCALLY: bool = true;

    fn apply(self, db: &Db<'_>) -> Result<Self::Output, StoreError> {
        let rows = db.query_rows::<(AccountId, String)>(
            "SELECT account, document FROM site_tools WHERE slug = ? ORDER BY site, name",
            json!([self.0]),
        )?;
        rows.into_iter().map(|(account, json)| Ok((account, serde_json::from_str(&json)?))).collect()
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct ToolSummary {
    pub(crate) site: SiteName,
    pub(crate) name: String,
    pub(crate) account: AccountId,
    /// Relevance to the query, or 0 for no match.
    pub(crate) score: u32,
}

/// Returns a `ToolSummary` for every tool, scored against the given query.
#[derive(Serialize, Deserialize)]
pub(crate) struct SearchTools(pub(crate) String);

impl Command for SearchTools {
    type Output = Vec<ToolSummary>;
    const IS_PERSISTENT_LOCALLY: bool = true;

    fn apply(self, db: &Db<'_>) -> Result<Self::Output, StoreError> {
        let rows = db.query_rows::<(SiteName, String, AccountId, String)>(
            "SELECT site, name, account, keywords FROM site_tools ORDER BY site, name",
            json!([]),
        )?;
        let (mut terms, mut matches_by_row) = (SearchTerms::new(&self.0), Vec::new());
        for (.., keywords) in &rows {
            let mut matches = TermScores::default();
            terms.update_scores(keywords, false, &mut matches);
            terms.count_document(&matches);
            matches_by_row.push(matches);
        }
        terms.update_weights();
        let score = |matches| if self.0.is_empty() { 1 } else { terms.compute_score(matches) };
        Ok(rows
            .into_iter()
            .zip(&matches_by_row)
            .map(|((site, name, account, _), matches)| ToolSummary {
                site,
                name,
                account,
                score: score(matches),
            })
            .collect())
    }
}

/// The output of a query on an account's database, with the account state needed to interpret it.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct AccountQueryResult<T> {
    #[serde(rename = "found")]
    pub(crate) output: T,
    #[serde(rename = "switched_off")]
    pub(crate) disabled_tools: Vec<ToolKey>,
    /// Ids of the index jobs whose tools may not have been fetched from their nodes yet.
    #[serde(rename = "learning")]
    pub(crate) pending_index_jobs: Vec<String>,
}

fn run_account_query<C: Command>(
    command: C,
    db: &Db<'_>,
) -> Result<AccountQueryResult<C::Output>, StoreError> {
    Ok(AccountQueryResult {
        output: command.apply(db)?,
        disabled_tools: db.query_rows("SELECT site, name FROM switched_off", json!([]))?,
        pending_index_jobs: ListPendingJobs(StoredJobKind::Index).apply(db)?,
    })
}

#[derive(Serialize, Deserialize)]
pub(crate) struct FindAccountTools(pub(crate) String);

impl Command for FindAccountTools {
    type Output = AccountQueryResult<Vec<(AccountId, SiteToolEntry)>>;
    const IS_PERSISTENT_LOCALLY: bool = true;

    fn apply(self, db: &Db<'_>) -> Result<Self::Output, StoreError> {
        run_account_query(FindTools(self.0), db)
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct SearchAccountTools(pub(crate) String);

impl Command for SearchAccountTools {
    type Output = AccountQueryResult<Vec<ToolSummary>>;
    const IS_PERSISTENT_LOCALLY: bool = true;

    fn apply(self, db: &Db<'_>) -> Result<Self::Output, StoreError> {
        run_account_query(SearchTools(self.0), db)
    }
}

/// Saves all `entries` atomically.
#[derive(Serialize, Deserialize)]
pub(crate) struct SaveTools {
    pub(crate) account: AccountId,
    pub(crate) entries: Vec<SiteToolEntry>,
    /// If true, accounts share the database, and `MAX_PUBLISHED_BYTES_PER_ACCOUNT` applies.
    pub(crate) is_shared: bool,
}

#[derive(Default, PartialEq, Serialize, Deserialize)]
pub(crate) enum SaveToolsOutcome {
    Saved,
    /// Another account has a tool of that name.
    #[serde(rename = "Taken")]
    NameConflict,
    #[default]
    #[serde(rename = "Full")]
    LimitReached,
}

impl Command for SaveTools {
    type Output = SaveToolsOutcome;
    const CREATES_DATABASE: bool = true;
    const IS_PERSISTENT_LOCALLY: bool = true;

    fn apply(self, db: &Db<'_>) -> Result<Self::Output, StoreError> {
        let (mut tool_count, mut added_bytes) =
            (db.query_count("SELECT count(*) FROM site_tools WHERE account = ?", json!([self.account]))?, 0);
        for entry @ SiteToolEntry { tool, .. } in &self.entries {
            let existing = db.query_row::<(AccountId, i64)>(
                "SELECT account, length(document) FROM site_tools WHERE site = ? AND name = ?",
                json!([tool.get_site_name(), tool.name]),
            )?;
            if existing.as_ref().is_some_and(|(owner_account, _)| *owner_account != self.account) {
                return Ok(SaveToolsOutcome::NameConflict);
            }
            tool_count += u32::from(existing.is_none());
            added_bytes += i64::try_from(json!(entry).to_string().len()).unwrap_or_default()
                - existing.map_or(0, |(_, bytes)| bytes);
        }
        let exceeds_limit = |account: Option<&AccountId>, max_bytes: u32| {
            let bytes = db.query_count(
                "SELECT sum(length(document)) FROM site_tools WHERE account = coalesce(?, account)",
                json!([account]),
            )?;
            Ok::<_, StoreError>(added_bytes > 0 && i64::from(bytes) + added_bytes > max_bytes.into())
        };
        if tool_count > MAX_TOOLS_PER_ACCOUNT
            || exceeds_limit(None, MAX_TOOL_BYTES_PER_DATABASE)?
            || self.is_shared && exceeds_limit(Some(&self.account), MAX_PUBLISHED_BYTES_PER_ACCOUNT)?
        {
            return Ok(SaveToolsOutcome::LimitReached);
        }
        for entry in &self.entries {
            let (tool, site) = (&entry.tool, entry.tool.get_site_name());
            let row = json!([
                site,
                tool.name,
                site.to_slug(),
                self.account,
                tool.build_keywords(),
                json!(entry).to_string()
            ]);
            db.execute("INSERT OR REPLACE INTO site_tools VALUES (?, ?, ?, ?, ?, ?)", row)?;
        }
        Ok(SaveToolsOutcome::Saved)
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct DeleteTool {
    /// `None` matches any account.
    pub(crate) account: Option<AccountId>,
    pub(crate) key: ToolKey,
}

impl Command for DeleteTool {
    type Output = ();
    const IS_PERSISTENT_LOCALLY: bool = true;

    fn apply(self, db: &Db<'_>) -> Result<Self::Output, StoreError> {
        db.execute(
            "DELETE FROM site_tools WHERE site = ? AND name = ? AND account = coalesce(?, account)",
            json!([self.key.0, self.key.1, self.account]),
        )
    }
}

/// Returns `false` if `MAX_DISABLED_TOOLS` is reached.
#[derive(Serialize, Deserialize)]
pub(crate) struct SetToolEnabled {
    pub(crate) key: ToolKey,
    pub(crate) is_enabled: bool,
}

impl Command for SetToolEnabled {
    type Output = bool;
    const IS_PERSISTENT_LOCALLY: bool = true;

    fn apply(self, db: &Db<'_>) -> Result<Self::Output, StoreError> {
        if self.is_enabled {
            db.execute("DELETE FROM switched_off WHERE site = ? AND name = ?", json!(self.key))?;
        } else if db.query_count("SELECT count(*) FROM switched_off", json!([]))? < MAX_DISABLED_TOOLS {
            db.execute("INSERT OR IGNORE INTO switched_off VALUES (?, ?)", json!(self.key))?;
        } else {
            return Ok(false);
        }
        Ok(true)
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct SaveScope {
    pub(crate) slug: String,
    pub(crate) scope: SiteScope,
    pub(crate) allow_replace: bool,
}

impl Command for SaveScope {
    type Output = SaveOutcome;
    const IS_PERSISTENT_LOCALLY: bool = true;

    fn apply(self, db: &Db<'_>) -> Result<Self::Output, StoreError> {
        let Self { slug, scope, allow_replace } = self;
        if !allow_replace && db.query_count("SELECT 1 FROM scopes WHERE slug = ?", json!([slug]))? > 0 {
            return Ok(SaveOutcome::NameConflict);
        }
        if db.query_count("SELECT count(*) FROM scopes WHERE slug != ?", json!([slug]))? >= MAX_SCOPES {
            return Ok(SaveOutcome::Rejected);
        }
        db.execute("INSERT OR REPLACE INTO scopes VALUES (?, ?)", json!([slug, json!(scope).to_string()]))?;
        Ok(SaveOutcome::Saved)
    }
}

/// Returns the scope with the given slug, or all scopes if it is `None`.
#[derive(Serialize, Deserialize)]
pub(crate) struct ListScopes(pub(crate) Option<String>);

impl Command for ListScopes {
    type Output = Vec<(String, SiteScope)>;
    const IS_PERSISTENT_LOCALLY: bool = true;

    fn apply(self, db: &Db<'_>) -> Result<Self::Output, StoreError> {
        db.query_documents("SELECT json_array(slug, json(document)) FROM scopes WHERE slug = coalesce(?, slug) ORDER BY slug", json!([self.0]))
    }
}

/// Returns whether the scope existed.
#[derive(Serialize, Deserialize)]
pub(crate) struct DeleteScope(pub(crate) String);

impl Command for DeleteScope {
    type Output = bool;
    const IS_PERSISTENT_LOCALLY: bool = true;

    fn apply(self, db: &Db<'_>) -> Result<Self::Output, StoreError> {
        Ok(db.query_count("DELETE FROM scopes WHERE slug = ? RETURNING 1", json!([self.0]))? > 0)
    }
}
