//! Changes an account's tools: stores learned ones, and publishes, disables or deletes them.

#[cfg(test)]
mod format_tests;

use futures::future::try_join_all;
use porthole_recipe::{Regression, SiteName, SiteSession, SiteToolCall, Tool};
use serde_json::Value;

use super::{
    entry::{CatalogEntry, build_tool_not_found_error, get_tool_key},
    replacement::{CALL_VERIFY_TIMEOUT_MS, JOB_VERIFY_TIMEOUT_MS, find_blocking_regression, verify_replay},
};
use crate::{
    context::{caller::Caller, error::Error},
    store::{
        AccountId, StoreError,
        site_tools::{
            DeleteTool, FindTools, MAX_TOOLS_PER_ACCOUNT, SaveTools, SaveToolsOutcome, SetToolEnabled,
            SiteToolEntry, ToolKey,
        },
    },
};

#[derive(Clone, Copy)]
pub(crate) enum ToolChange {
    Publish,
    Unpublish,
    Enable,
    Disable,
    Delete,
}

fn check_save_outcome(outcome: &SaveToolsOutcome) -> Result<(), Error> {
    match outcome {
        SaveToolsOutcome::Saved => Ok(()),
        SaveToolsOutcome::NameConflict => Err(Error::ToolNameConflict),
        SaveToolsOutcome::LimitReached => Err(Error::LimitReached(format!(
            "The tool limit is reached: an account may have {MAX_TOOLS_PER_ACCOUNT}, and publish 256 KiB of them. Forget or unpublish some first."
        ))),
    }
}

/// The entry that `tool` would replace. A page can have two: a public one, and one that signs in.
fn find_predecessor<'a>(entries: &'a [SiteToolEntry], tool: &Tool) -> Option<&'a SiteToolEntry> {
    entries
        .iter()
        .filter(|old| tool.is_successor_of(&old.tool))
        .min_by_key(|old| old.tool.requires_sign_in != tool.requires_sign_in)
}

/// Reads and writes an account's stored tools, regardless of the caller's scope.
pub(crate) struct ToolRepository<'a> {
    caller: &'a Caller,
}

impl<'a> ToolRepository<'a> {
    pub(crate) fn new(caller: &'a Caller) -> Self {
        Self { caller }
    }

    pub(crate) async fn list_published_tools(
        &self,
        slug: &str,
    ) -> Result<Vec<(AccountId, SiteToolEntry)>, StoreError> {
        self.caller.state.stores.run_on_account_or_directory(None, FindTools(slug.to_owned())).await
    }

    async fn list_private_entries(&self, site: &SiteName) -> Result<Vec<SiteToolEntry>, StoreError> {
        let rows = self
            .caller
            .state
            .stores
            .run_on_account_or_directory(Some(&self.caller.account), FindTools(site.to_slug()))
            .await?;
        Ok(rows
            .into_iter()
            .map(|(_, entry)| entry)
            .filter(|entry| entry.tool.get_site_name() == *site)
            .collect())
    }

    pub(crate) async fn save_entries(&self, entries: Vec<SiteToolEntry>) -> Result<(), Error> {
        self.save_to_database(Some(&self.caller.account), entries).await
    }

    /// Saves `entries` in the database of `account`, or publishes them in the directory if `account` is `None`.
    async fn save_to_database(
        &self,
        account: Option<&AccountId>,
        entries: Vec<SiteToolEntry>,
    ) -> Result<(), Error> {
        let is_shared = account.is_none() && self.caller.has_limits();
        let command = SaveTools { account: self.caller.account.clone(), entries, is_shared };
        check_save_outcome(&self.caller.state.stores.run_on_account_or_directory(account, command).await?)
    }

    pub(crate) async fn find_private_entry(
        &self,
        (site, name): &ToolKey,
    ) -> Result<Option<SiteToolEntry>, StoreError> {
        Ok(self.list_private_entries(site).await?.into_iter().find(|entry| entry.tool.name == *name))
    }

    /// Stores `tools`. Each replaces its predecessor under the predecessor's name, and never replaces another tool. If
    /// it has a regression, the stored tool is kept and is returned with that regression. A tool that needs a sign-in
    /// is stored in addition to a public predecessor that still works.
    pub(crate) async fn store_learned_tools(
        &self,
        mut tools: Vec<Tool>,
    ) -> Result<Vec<(CatalogEntry, Option<Regression>)>, Error> {
        let Some(site) = tools.first().map(Tool::get_site_name) else { return Ok(Vec::new()) };
        tools.retain(|tool| tool.get_site_name() == site);
        let (mut existing_entries, mut entries, mut outcomes) =
            (self.list_private_entries(&site).await?, Vec::new(), Vec::new());
        let regressions = try_join_all(tools.iter().map(|tool| async {
            let Some(old) = find_predecessor(&existing_entries, tool) else { return Ok(None) };
            find_blocking_regression(
                self.caller,
                old,
                tool,
                tool.has_different_markup(&old.tool),
                JOB_VERIFY_TIMEOUT_MS,
            )
            .await
        }))
        .await?;
        for (mut tool, regression) in tools.into_iter().zip(regressions) {
            let mut old = find_predecessor(&existing_entries, &tool).cloned();
            let same_page_entry =
                old.as_ref().or(existing_entries.iter().find(|other| other.tool.has_same_purpose(&tool)));
            let tasks = same_page_entry.map_or_default(|entry| entry.task_patterns.clone());
            if regression == Some(Regression::SignIn) {
                old = None;
                tool.name = format!("{}_signed_in", tool.name.chars().take(14).collect::<String>());
            }
            if let Some(entry) = old.clone().filter(|_| regression.is_some()) {
                outcomes.push((CatalogEntry { entry, is_public: false }, regression));
                continue;
            }
            let numbered_names =
                (2..).map(|number| format!("{}_{number}", tool.name.chars().take(20).collect::<String>()));
            let unused_name = [tool.name.clone()]
                .into_iter()
                .chain(numbered_names)
                .find(|name| existing_entries.iter().all(|other| other.tool.name != *name));
            tool.name = old.as_ref().map(|old| old.tool.name.clone()).or(unused_name).unwrap_or_default();
            old.iter()
                .filter(|old| !old.is_derived_from_public)
                .for_each(|old| tool.merge_page_signatures(&old.tool));
            let entry = SiteToolEntry { tool, is_derived_from_public: false, task_patterns: tasks };
            existing_entries.push(entry.clone());
            entries.push(entry.clone());
            outcomes.push((CatalogEntry { entry, is_public: false }, None));
        }
        self.save_entries(entries).await?;
        Ok(outcomes)
    }

    /// Stores `tool`, which was learned again during a call of `old`, unless it has a regression. Returns whether it
    /// was stored. A copy that this account has published is updated too, or is unpublished if that fails and it is
    /// obsolete.
    pub(crate) async fn replace_tool(
        &self,
        old: &CatalogEntry,
        tool: Tool,
        has_site_changed: bool,
    ) -> Result<bool, Error> {
        let key = old.get_key();
        // The stored tool may have been replaced or deleted during the call.
        let stored = match (self.find_private_entry(&key).await?, old.is_public) {
            (Some(private_entry), false) => private_entry,
            (None, true) => old.entry.clone(),
            _ => return Ok(false),
        };
        if get_tool_key(&tool) != key
            || find_blocking_regression(self.caller, &stored, &tool, has_site_changed, CALL_VERIFY_TIMEOUT_MS)
                .await?
                .is_some()
        {
            return Ok(false);
        }
        let entry = SiteToolEntry {
            tool: tool.clone(),
            is_derived_from_public: !old.is_trusted(),
            task_patterns: stored.task_patterns,
        };
        self.save_entries(vec![entry]).await?;
        let mut published = self.list_published_tools(&key.0.to_slug()).await?.into_iter();
        if let Some((_, published_entry)) = published
            .find(|(account, entry)| *account == self.caller.account && get_tool_key(&entry.tool) == key)
            && self.publish_tool(&key).await.is_err()
            && let Err(error) = verify_replay(self.caller, &published_entry, CALL_VERIFY_TIMEOUT_MS).await?
            && published_entry.tool.is_obsolete(&error, &tool, has_site_changed)
        {
            self.apply_change(&key, ToolChange::Unpublish).await?;
        }
        Ok(true)
    }

    async fn publish_tool(&self, key: &ToolKey) -> Result<(), Error> {
        let tool = self.find_private_entry(key).await?.ok_or_else(|| build_tool_not_found_error(&[]))?.tool;
        if let Some(reason) = tool.find_private_reason() {
            return Err(Error::NotPublishable(reason));
        } else if tool.get_recipe().is_some() {
            // Its steps would run in other accounts' browsers, so the gateway verifies it instead of trusting this
            // account's node.
            let (mut session, example) =
                (SiteSession::default(), SiteToolCall { values: tool.example.clone(), page: None });
            let response = tool.fetch_records(&self.caller.build_backends(), &mut session, &example).await;
            response.map(Value::from).map_err(|_| {
                Error::NotPublishable(
                    "it does not answer its example over plain HTTP, from this server and without cookies",
                )
            })?;
        }
        let entries = vec![SiteToolEntry { tool, is_derived_from_public: false, task_patterns: Vec::new() }];
        self.save_to_database(None, entries).await
    }

    /// Applies `change` without checking that the account may make it.
    pub(super) async fn apply_change(&self, key: &ToolKey, change: ToolChange) -> Result<(), Error> {
        let (stores, get_account) = (&self.caller.state.stores, || Some(self.caller.account.clone()));
        match change {
            ToolChange::Publish => self.publish_tool(key).await,
            // The server's owner may unpublish the tools of any account.
            ToolChange::Unpublish => Ok(stores
                .run_on_account_or_directory(
                    None,
                    DeleteTool {
                        account: get_account().filter(|account| !account.is_owner()),
                        key: key.clone(),
                    },
                )
                .await?),
            ToolChange::Delete => {
                stores
                    .run_on_account_or_directory(
                        None,
                        DeleteTool { account: get_account(), key: key.clone() },
                    )
                    .await?;
                Ok(stores
                    .run_on_account_or_directory(
                        Some(&self.caller.account),
                        DeleteTool { account: None, key: key.clone() },
                    )
                    .await?)
            }
            ToolChange::Enable | ToolChange::Disable => {
                let is_applied = self
                    .caller
                    .run_command(SetToolEnabled {
                        key: key.clone(),
                        is_enabled: matches!(change, ToolChange::Enable),
                    })
                    .await?;
                is_applied.ok_or_else(|| {
                    Error::LimitReached("Too many tools are switched off. Use a scope instead.".to_owned())
                })
            }
        }
    }
}
