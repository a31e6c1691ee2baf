//! Parses the site list of a scope, and matches URLs against it.

use std::collections::BTreeSet;

use porthole_recipe::{SiteName, is_url_on_sites};

use super::error::Error;
use crate::store::site_tools::SiteScope;

const MAX_SCOPE_SITES: usize = 50;
pub(crate) const ALL_TOOLS: &str = "all";

pub(crate) fn parse_site_names<'a>(
    host_names: impl IntoIterator<Item = &'a str>,
) -> Result<Vec<SiteName>, Error> {
    let sites = host_names.into_iter().map(str::parse).collect::<Result<BTreeSet<SiteName>, _>>();
    let sites = sites.ok().filter(|sites| (1..=MAX_SCOPE_SITES).contains(&sites.len()));
    sites.map(Vec::from_iter).ok_or_else(|| {
        Error::InvalidRequest(format!("apps must be 1 to {MAX_SCOPE_SITES} host names, such as example.com."))
    })
}

impl SiteScope {
    pub(crate) fn from_sites(sites: Vec<SiteName>) -> Self {
        Self { sites, core_tools: vec![ALL_TOOLS.to_owned()] }
    }

    pub(crate) fn contains_url(&self, url: &str) -> bool {
        is_url_on_sites(url, &self.sites)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_url_with_a_web_origin_is_checked() {
        let scope = SiteScope::from_sites(vec!["example.com".parse().unwrap()]);
        for url in ["example.com/a", "https://www.example.com", "blob:https://example.com/1", "about:blank"] {
            assert!(scope.contains_url(url), "{url}");
        }
        for url in [
            "docs.example.com",
            "https://user:password@example.org/",
            "blob:https://example.org/1",
            &format!("https://example.org/?{}", "a".repeat(porthole_wire::limits::MAX_URL_BYTES)),
        ] {
            assert!(!scope.contains_url(url), "{url}");
        }
    }
}
