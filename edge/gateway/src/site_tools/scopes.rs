//! Parses and stores site scopes, which restrict a connection to a subset of the sites and built-in tools.

use porthole_recipe::SiteName;
use porthole_wire::settings::split_list;

use crate::{
    context::{
        caller::Caller,
        error::Error,
        site_allowlist::{ALL_TOOLS, parse_site_names},
    },
    store::{
        SaveOutcome,
        site_tools::{ListScopes, MAX_SCOPES, SaveScope, SiteScope},
    },
};

const RUN_ONLY: &str = "run_only";
const RUN_ONLY_TOOLS: [&str; 5] = ["site_discover", "site_run", "site_inspect", "site_resume", "site_cancel"];

pub(crate) fn parse_slug(raw_name: &str) -> Result<String, Error> {
    let slug = raw_name.trim().to_lowercase().replace(' ', "-");
    let is_valid = (1..=40).contains(&slug.len())
        && slug != "connector"
        && slug.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
    is_valid.then_some(slug).ok_or_else(|| {
        Error::InvalidRequest(
            "A scope's name is 1 to 40 letters, digits, - or _, and not connector.".to_owned(),
        )
    })
}

impl SiteScope {
    /// An empty `core` defaults to `RUN_ONLY`. `tool_names` lists the built-in tools.
    pub(crate) fn new<'a, 'b>(
        apps: impl IntoIterator<Item = &'a str>,
        core: impl IntoIterator<Item = &'b str>,
        tool_names: &[&str],
    ) -> Result<Self, Error> {
        let sites = parse_site_names(apps)?;
        let resolve_name = |raw_name: &str| {
            let name = raw_name.trim().to_lowercase().replace(['.', '-', ' '], "_");
            tool_names
                .iter()
                .copied()
                .chain([ALL_TOOLS, RUN_ONLY])
                .find(|candidate| *candidate == name || candidate.strip_prefix("site_") == Some(&name))
                .map(str::to_owned)
        };
        let build_unknown_tool_error = || {
            Error::InvalidRequest(format!(
                "core must be {ALL_TOOLS}, {RUN_ONLY}, or any of {}.",
                tool_names.join(", ")
            ))
        };
        let core = core
            .into_iter()
            .map(resolve_name)
            .collect::<Option<std::collections::BTreeSet<_>>>()
            .ok_or_else(build_unknown_tool_error)?;
        Ok(Self {
            sites,
            core_tools: if core.is_empty() { vec![RUN_ONLY.to_owned()] } else { core.into_iter().collect() },
        })
    }

    pub(crate) fn allows_tool(&self, tool: &str) -> bool {
        self.core_tools.iter().any(|entry| {
            entry == ALL_TOOLS || entry == tool || entry == RUN_ONLY && RUN_ONLY_TOOLS.contains(&tool)
        })
    }

    /// Returns the sites and the `tool_names` that both `self` and `other` allow.
    pub(crate) fn intersect(mut self, other: &Self, tool_names: &[&str]) -> Self {
        self.core_tools = tool_names
            .iter()
            .copied()
            .filter(|name| self.allows_tool(name) && other.allows_tool(name))
            .map(str::to_owned)
            .collect();
        self.sites.retain(|site| other.sites.contains(site));
        self
    }
}

pub(crate) async fn save_scope(
    caller: &Caller,
    slug: &str,
    scope: SiteScope,
    allow_replace: bool,
) -> Result<String, Error> {
    let slug = parse_slug(slug)?;
    match caller.run_command(SaveScope { slug: slug.clone(), scope, allow_replace }).await? {
        SaveOutcome::Saved => Ok(slug),
        SaveOutcome::NameConflict => Err(Error::ScopeNameConflict(slug)),
        SaveOutcome::Rejected => {
            Err(Error::LimitReached(format!("An account may have {MAX_SCOPES} scopes. Delete one first.")))
        }
    }
}

/// The parts of a connection's URL that select its scope.
pub(crate) struct ScopeSelector<'a> {
    /// The scope name or site name in the path.
    pub(crate) path_name: Option<&'a str>,
    /// Whether `path_name` is a site name even if it has no `.` or `:`.
    pub(crate) is_path_name_site: bool,
    pub(crate) query_params: &'a [(String, String)],
}

/// Returns the intersection of the scopes that `selector` names. An unknown scope is an error. `tool_names` lists the
/// built-in tools.
pub(crate) async fn resolve_site_scope(
    caller: &Caller,
    selector: ScopeSelector<'_>,
    tool_names: &[&str],
) -> Result<Option<SiteScope>, Error> {
    let ScopeSelector { path_name, is_path_name_site, query_params } = selector;
    let get_query_values = |name: &'static str| {
        query_params
            .iter()
            .filter(move |(candidate, _)| candidate.eq_ignore_ascii_case(name))
            .map(|(_, value)| &**value)
    };
    let core = || get_query_values("core").flat_map(split_list);
    let mut scopes = get_query_values("apps")
        .map(|apps| SiteScope::new(split_list(apps), core(), tool_names))
        .collect::<Result<Vec<_>, _>>()?;
    for name in path_name.into_iter().chain(get_query_values("scope")) {
        if name.contains(['.', ':']) || is_path_name_site && Some(name) == path_name {
            scopes.push(SiteScope::new([name], core(), tool_names)?);
            continue;
        }

        let (_, stored) =
            caller.run_command(ListScopes(Some(parse_slug(name)?))).await?.pop().ok_or(Error::NoSuchScope)?;
        scopes.extend(
            core()
                .next()
                .map(|_| SiteScope::new(stored.sites.iter().map(SiteName::as_str), core(), tool_names))
                .transpose()?,
        );
        scopes.push(stored);
    }
    if scopes.is_empty() && core().next().is_some() {
        return Err(Error::InvalidRequest("core needs a scope, or apps.".to_owned()));
    }
    Ok(scopes.into_iter().reduce(|scopes, next| scopes.intersect(&next, tool_names)))
}
