//! Lists the tools that an account can manage, and checks that it may make a change.

use super::{
    catalog::Catalog,
    repository::{ToolChange, ToolRepository},
};
use crate::{
    context::{caller::Caller, error::Error},
    store::site_tools::{MAX_TOOLS_PER_ACCOUNT, ToolKey, ToolSummary},
};

/// A tool and its state in the account's management view.
pub(crate) struct ManagedTool {
    pub(crate) key: ToolKey,
    pub(crate) is_owned: bool,
    pub(crate) is_published: bool,
    pub(crate) is_enabled: bool,
}

/// Lists the account's private tools, the tools that it has disabled, and the published tools that match `query`.
pub(crate) async fn list_managed_tools(caller: &Caller, query: &str) -> Result<Vec<ManagedTool>, Error> {
    let (private, public) = Catalog::new(caller).search_tool_summaries(query).await?;
    let get_key = |summary: &ToolSummary| (summary.site.clone(), summary.name.clone());
    let mut matching: Vec<_> = public
        .iter()
        .filter(|summary| summary.account == caller.account || summary.score > 0 && !query.is_empty())
        .collect();
    matching.sort_by_key(|summary| {
        (summary.account != caller.account, summary.site.as_str() != query, std::cmp::Reverse(summary.score))
    });
    let matching = matching.into_iter().take(2 * MAX_TOOLS_PER_ACCOUNT as usize);
    let keys: std::collections::BTreeSet<_> =
        private.output.iter().chain(matching).map(get_key).chain(private.disabled_tools.clone()).collect();
    let managed = keys.into_iter().map(|tool_key| {
        let is_owned = private.output.iter().any(|summary| get_key(summary) == tool_key);
        let is_published = public
            .iter()
            .any(|summary| get_key(summary) == tool_key && (!is_owned || summary.account == caller.account));
        ManagedTool {
            is_owned,
            is_published,
            is_enabled: !private.disabled_tools.contains(&tool_key),
            key: tool_key,
        }
    });
    Ok(managed.collect())
}

/// Applies `change` to the tool `key`. Fails if the tool does not exist or the account may not change it.
pub(crate) async fn apply_checked_change(
    caller: &Caller,
    key: &ToolKey,
    change: ToolChange,
) -> Result<(), Error> {
    let may_change = |tool: &ManagedTool| match change {
        ToolChange::Enable | ToolChange::Disable => true,
        ToolChange::Unpublish => tool.is_owned || caller.account.is_owner(),
        ToolChange::Publish | ToolChange::Delete => tool.is_owned,
    };
    if !list_managed_tools(caller, key.0.as_str())
        .await?
        .iter()
        .any(|tool| tool.key == *key && may_change(tool))
    {
        return Err(Error::NoSuchSiteTool("This account has no such tool.".to_owned()));
    }
    ToolRepository::new(caller).apply_change(key, change).await
}
