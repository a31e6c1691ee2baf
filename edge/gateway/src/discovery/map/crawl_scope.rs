//! Decides which URLs belong to the site, normalizes them, and computes their proximity to the start URL.

use std::sync::Arc;

use url::{Host, Url};

use crate::{
    discovery::url_key::{get_bare_host, get_hash_route},
    store::site_tools::SiteScope,
};

/// Longer URLs are invalid in a sitemap, and would use too much of a reply.
pub(super) const MAX_URL_BYTES: usize = 2_048;

pub(super) struct CrawlScope {
    pub(super) start_url: Url,
    /// The serialized origin of `start_url`, which is a prefix of most URLs.
    origin: String,
    /// The directory segments of `start_url`. Empty if the site's root was requested, even if that redirects to a path.
    pub(super) path_segments: Vec<String>,
    pub(super) includes_subdomains: bool,
    pub(super) ignores_queries: bool,
    /// The caller's scope. A subdomain outside it is not listed.
    pub(super) allowed_sites: Option<Arc<SiteScope>>,
}

/// Returns the registrable domain by the public suffix list, such as `example.co.uk` or `someone.github.io`.
fn get_registrable_domain(url: &Url) -> Option<&str> {
    matches!(url.host()?, Host::Domain(_)).then(|| psl::domain_str(get_bare_host(url)))?
}

/// Returns up to 8 directory segments of `url`. `/3.12/` is a directory, and `index.html` is not.
fn extract_directory_segments(url: &Url) -> Vec<String> {
    let is_file = |name: &str| {
        name.rsplit_once('.')
            .is_some_and(|(_, extension)| extension.starts_with(|c: char| c.is_ascii_alphabetic()))
    };
    let path = url
        .path()
        .rsplit_once('/')
        .filter(|(_, last)| is_file(last))
        .map_or(url.path(), |(parent_path, _)| parent_path);
    path.split('/').filter(|segment| !segment.is_empty()).take(8).map(str::to_owned).collect()
}

impl CrawlScope {
    pub(super) fn new(start_url: &Url, includes_subdomains: bool, ignores_queries: bool) -> Self {
        Self {
            origin: start_url.origin().ascii_serialization(),
            path_segments: extract_directory_segments(start_url),
            start_url: start_url.clone(),
            includes_subdomains,
            ignores_queries,
            allowed_sites: None,
        }
    }

    /// Sets `start_url` to its redirect target `url`. Returns whether that is another site.
    pub(super) fn set_start_url(&mut self, url: &Url) -> bool {
        let is_other_site = !self.is_same_host(url)
            && get_registrable_domain(url)
                .is_none_or(|domain| Some(domain) != get_registrable_domain(&self.start_url));
        if !self.path_segments.is_empty() {
            self.path_segments = extract_directory_segments(url);
        }
        (self.origin, self.start_url) = (url.origin().ascii_serialization(), url.clone());
        is_other_site
    }

    pub(super) fn is_same_host(&self, url: &Url) -> bool {
        get_bare_host(url) == get_bare_host(&self.start_url) && url.port() == self.start_url.port()
    }

    /// Returns `url` normalized for fetching, or `None` if it is out of scope.
    pub(super) fn filter_url(&self, mut url: Url) -> Option<Url> {
        let is_allowed_subdomain = || {
            self.includes_subdomains
                && url.port() == self.start_url.port()
                && get_registrable_domain(&url)
                    .is_some_and(|domain| Some(domain) == get_registrable_domain(&self.start_url))
                && self.allowed_sites.as_ref().is_none_or(|scope| scope.contains_url(url.as_str()))
        };
        let is_web_url =
            matches!(url.scheme(), "http" | "https") && url.username().is_empty() && url.password().is_none();
        if !is_web_url
            || url.as_str().len() > MAX_URL_BYTES
            || !(self.is_same_host(&url) || is_allowed_subdomain())
        {
            return None;
        }
        // In a hash route, a query usually identifies a position in the page.
        let fragment = get_hash_route(&url)
            .map(|route| if self.ignores_queries { route.split('?').next().unwrap_or("") } else { route });
        let fragment = fragment.filter(|route| !route.trim_matches(['/', '!']).is_empty()).map(str::to_owned);
        url.set_fragment(fragment.as_deref());
        Some(url)
    }

    /// Returns `url` as it appears in the result: without its query if that is empty or `ignores_queries` is set.
    pub(super) fn to_listed_url(&self, mut url: Url) -> Url {
        if self.ignores_queries || url.query() == Some("") {
            url.set_query(None);
        }
        url
    }

    /// Whether `url` has a query that `to_listed_url` removes.
    pub(super) fn drops_query(&self, url: &Url) -> bool {
        self.ignores_queries && url.query().is_some_and(|query| !query.is_empty())
    }

    /// Returns the URL of `file_name` in the start URL's directory, unless that is the root.
    pub(super) fn build_directory_file_url(&self, file_name: &str) -> Option<Url> {
        let path = format!("/{}/{file_name}", self.path_segments.join("/"));
        self.start_url.join(&path).ok().filter(|_| !self.path_segments.is_empty())
    }

    /// Returns the part of `raw_url` after `origin`, without parsing it.
    pub(super) fn strip_origin<'a>(&self, raw_url: &'a str) -> Option<&'a str> {
        let rest = raw_url.strip_prefix(&self.origin).filter(|rest| rest.starts_with('/'))?;
        Some(if self.ignores_queries {
            memchr::memchr(b'?', rest.as_bytes()).map_or(rest, |query_offset| &rest[..query_offset])
        } else {
            rest
        })
    }

    /// Returns 1 plus the number of leading segments that `path` shares with `path_segments`. Other hosts have
    /// proximity 0.
    pub(super) fn compute_proximity(&self, path: &str) -> usize {
        1 + self
            .path_segments
            .iter()
            .zip(path.split(['/', '?', '#']).skip(1))
            .take_while(|(start_segment, other)| start_segment == other)
            .count()
    }

    pub(super) fn get_max_proximity(&self) -> usize {
        1 + self.path_segments.len()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_in_scope(start_url: &str, includes_subdomains: bool, url: &str) -> bool {
        CrawlScope::new(&start_url.parse().unwrap(), includes_subdomains, true)
            .filter_url(url.parse().unwrap())
            .is_some()
    }

    #[test]
    fn subdomain_outside_site_scope_is_rejected() {
        let mut scope = CrawlScope::new(&"https://example.com".parse().unwrap(), true, true);
        let sites = ["example.com", "docs.example.com"].map(|site| site.parse().unwrap());
        scope.allowed_sites = Some(SiteScope::from_sites(sites.into()).into());
        assert!(scope.filter_url("https://docs.example.com/a".parse().unwrap()).is_some());
        assert!(scope.filter_url("https://admin.example.com/a".parse().unwrap()).is_none());
    }

    #[test]
    fn subdomains_follow_the_public_suffix_list() {
        for (start_url, url, with_subdomains, without_subdomains) in [
            ("https://example.co.uk", "http://www.example.co.uk/a", true, true),
            ("https://www.example.co.uk", "https://docs.example.co.uk", true, false),
            ("https://example.co.uk", "https://other.co.uk", false, false),
            ("https://example.com", "https://notexample.com", false, false),
            ("https://example.com", "https://example.com.other.org", false, false),
            ("https://one.github.io", "https://two.github.io", false, false),
            ("https://one.github.io", "https://docs.one.github.io", true, false),
            ("http://8.8.0.1", "http://9.9.0.1", false, false),
            ("https://example.com", "https://example.com:8443", false, false),
            ("https://example.com", "ftp://example.com", false, false),
        ] {
            assert_eq!(
                (is_in_scope(start_url, true, url), is_in_scope(start_url, false, url)),
                (with_subdomains, without_subdomains),
                "{url}"
            );
        }
    }
}
