//! Finds the tools available to a caller: private ones before published ones, excluding those that are disabled or out
//! of scope.

use futures::future::join_all;
use porthole_recipe::SiteName;

use super::{
    entry::{CatalogEntry, build_tool_not_found_error},
    indexing,
    repository::ToolRepository,
};
use crate::{
    context::{caller::Caller, error::Error},
    store::{
        AccountCommand, AccountId,
        site_tools::{AccountQueryResult, FindAccountTools, SearchAccountTools, SearchTools, ToolSummary},
    },
};

/// The site tools that a caller may use.
pub(crate) struct Catalog<'a> {
    caller: &'a Caller,
}

impl<'a> Catalog<'a> {
    pub(crate) fn new(caller: &'a Caller) -> Self {
        Self { caller }
    }

    /// Runs `command`, and runs it again if an index job has just ended. A Worker cannot wait for an index job, so its
    /// tools are fetched from the node here.
    async fn query_private_tools<T: Default, C: AccountCommand<Output = AccountQueryResult<T>>>(
        &self,
        command: impl Fn() -> C,
    ) -> Result<AccountQueryResult<T>, Error> {
        if self.caller.account == AccountId::anonymous() {
            return Ok(AccountQueryResult::default());
        }
        let private = self.caller.run_command(command()).await?;
        let has_ended =
            join_all(private.pending_index_jobs.iter().map(|id| indexing::has_job_ended(self.caller, id)))
                .await;
        Ok(if has_ended.contains(&true) { self.caller.run_command(command()).await? } else { private })
    }

    /// Returns the private and published tools for `slug`; a tool that is both appears twice. Skips the directory query
    /// if a private tool satisfies `is_match`.
    async fn list_tools_by_slug(
        &self,
        slug: &str,
        is_match: impl Fn(&CatalogEntry) -> bool,
    ) -> Result<Vec<CatalogEntry>, Error> {
        let private = self.query_private_tools(|| FindAccountTools(slug.to_owned())).await?;
        let mut entries: Vec<_> =
            private.output.into_iter().map(|(_, entry)| CatalogEntry { entry, is_public: false }).collect();
        if !entries.iter().any(is_match) {
            entries.extend(
                ToolRepository::new(self.caller)
                    .list_published_tools(slug)
                    .await?
                    .into_iter()
                    .map(|(_, entry)| CatalogEntry { entry, is_public: true }),
            );
        }
        entries.retain(|entry| !private.disabled_tools.contains(&entry.get_key()));
        Ok(entries)
    }

    pub(crate) async fn list_site_tools(&self, site: &SiteName) -> Result<Vec<CatalogEntry>, Error> {
        self.caller.require_in_scope(site)?;
        let (mut entries, mut seen_keys) =
            (self.list_tools_by_slug(&site.to_slug(), |_| false).await?, Vec::new());
        entries.retain(|entry| {
            let is_new = entry.tool().get_site_name() == *site && !seen_keys.contains(&entry.get_key());
            seen_keys.push(entry.get_key());
            is_new
        });
        Ok(entries)
    }

    /// Finds a tool by its qualified name or capability id. If `site` is set, `tool_name` may omit the site prefix.
    pub(crate) async fn find_tool(
        &self,
        tool_name: &str,
        site: Option<&SiteName>,
    ) -> Result<CatalogEntry, Error> {
        let tool_name = tool_name.to_lowercase();
        let (is_public, rest) = match tool_name.strip_prefix("public.") {
            Some(rest) => (true, rest),
            None => (
                false,
                tool_name.strip_prefix("my.").or(tool_name.strip_prefix("my__")).unwrap_or(&tool_name),
            ),
        };
        let site_slug = site.map_or_default(SiteName::to_slug);
        let (slug, name) = rest.rsplit_once('.').or(rest.rsplit_once("__")).unwrap_or((&site_slug, rest));
        let is_on_site = |entry: &CatalogEntry| site.is_none_or(|site| entry.tool().get_site_name() == *site);
        let is_match = |entry: &CatalogEntry| {
            entry.tool().name == name && (entry.is_public || !is_public) && is_on_site(entry)
        };
        let mut entries = self.list_tools_by_slug(slug, is_match).await?;
        let matching: Vec<_> = entries.iter().filter(|entry| is_match(entry)).collect();
        let Some(&first) = matching
            .iter()
            .find(|entry| self.caller.is_in_scope(&entry.tool().get_site_name()))
            .or(matching.first())
        else {
            entries
                .retain(|entry| self.caller.is_in_scope(&entry.tool().get_site_name()) && is_on_site(entry));
            return Err(build_tool_not_found_error(&entries));
        };
        self.caller.require_in_scope(&first.tool().get_site_name())?;
        if matching.iter().any(|other| {
            other.tool().get_site_name() != first.tool().get_site_name()
                && self.caller.is_in_scope(&other.tool().get_site_name())
        }) {
            return Err(Error::InvalidRequest(
                "Two sites have a tool of that name. Say which with targetUrl.".to_owned(),
            ));
        }
        Ok(first.clone())
    }

    pub(crate) async fn search_tool_summaries(
        &self,
        query: &str,
    ) -> Result<(AccountQueryResult<Vec<ToolSummary>>, Vec<ToolSummary>), Error> {
        let public = async {
            Ok(self
                .caller
                .state
                .stores
                .run_on_account_or_directory(None, SearchTools(query.to_owned()))
                .await?)
        };
        futures::try_join!(self.query_private_tools(|| SearchAccountTools(query.to_owned())), public)
    }

    /// Returns the sites that match `query`, each with its tools. Both are sorted by descending score.
    pub(crate) async fn search_sites(&self, query: &str) -> Result<Vec<(SiteName, Vec<ToolSummary>)>, Error> {
        let ((private, public), queried_site) =
            (self.search_tool_summaries(query).await?, query.parse::<SiteName>().ok());
        let mut sites = std::collections::BTreeMap::<_, Vec<ToolSummary>>::new();
        for summary in private.output.into_iter().chain(public) {
            if self.caller.is_in_scope(&summary.site)
                && !private.disabled_tools.contains(&(summary.site.clone(), summary.name.clone()))
            {
                let summaries = sites.entry(summary.site.clone()).or_default();
                summaries.extend(
                    summaries.iter().all(|existing| existing.name != summary.name).then_some(summary),
                );
            }
        }
        let is_queried_site = |site: &SiteName| queried_site.as_ref() == Some(site);
        let mut sites: Vec<_> = sites
            .into_iter()
            .filter(|(site, summaries)| {
                is_queried_site(site) || summaries.iter().any(|summary| summary.score > 0)
            })
            .collect();
        for (_, summaries) in &mut sites {
            summaries.sort_by_key(|summary| std::cmp::Reverse(summary.score));
        }
        sites.sort_by_key(|(site, summaries)| {
            (
                !is_queried_site(site),
                std::cmp::Reverse(summaries[0].score),
                summaries[0].account != self.caller.account,
            )
        });
        Ok(sites)
    }
}
