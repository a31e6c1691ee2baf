//! Site names, the same-site check, and the detection of sign-in URLs.

use std::{fmt, str::FromStr, sync::LazyLock};

use porthole_wire::WebUrl;
use regex::Regex;
use serde::{Deserialize, Serialize};
use url::{Host, Url};

use crate::compile_regex;

/// A host without `www.`, followed by its port unless that is 80 or 443.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct SiteName(String);

impl SiteName {
    pub fn from_url(url: &Url) -> Self {
        let host = url.host_str().unwrap_or_default().trim_end_matches('.').trim_start_matches("www.");
        Self(
            url.port()
                .filter(|port| !matches!(port, 80 | 443))
                .map_or(host.to_owned(), |port| format!("{host}:{port}")),
        )
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Returns the site's part of its tool names, which some clients limit to 64 letters, digits and `_`.
    pub fn to_slug(&self) -> String {
        let slug = self.0.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        if slug.len() <= 36 {
            slug
        } else {
            format!("{}_{:08x}", &slug[..27], porthole_wire::compute_fingerprint(&self.0))
        }
    }
}

impl FromStr for SiteName {
    type Err = &'static str;

    /// Accepts a host name or any URL on the site.
    fn from_str(input: &str) -> Result<Self, Self::Err> {
        let name = input.parse::<WebUrl>().map(|url| Self::from_url(url.as_url())).ok();
        let is_valid = |name: &Self| {
            (1..=260).contains(&name.0.len())
                && name.0.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.:[]".contains(&byte))
        };
        name.filter(is_valid).ok_or("a site is a host name, such as example.com")
    }
}

impl TryFrom<String> for SiteName {
    type Error = &'static str;

    fn try_from(input: String) -> Result<Self, Self::Error> {
        input.parse()
    }
}

impl fmt::Display for SiteName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Whether the site of `url` is one of `sites`. A URL without a web origin, such as `about:blank`, always passes.
pub fn is_url_on_sites(url: &str, sites: &[SiteName]) -> bool {
    // A browser can be at a URL that `WebUrl` rejects: one with credentials, a very long one, or a `blob:` URL.
    let origin =
        url.parse::<WebUrl>().map(|url| url.as_url().origin()).or(Url::parse(url).map(|url| url.origin()));
    let origin = origin.ok().and_then(|origin| Url::parse(&origin.ascii_serialization()).ok());
    origin.is_none_or(|origin| sites.contains(&SiteName::from_url(&origin)))
}

/// Whether `a` and `b` have the same registrable domain, as `example.com` and `api.example.com` do.
pub(crate) fn is_same_site(a: &Url, b: &Url) -> bool {
    let get_domain = |url: &Url| match url.host()? {
        Host::Domain(name) if url.port().is_none() => psl::domain_str(name).map(str::to_owned),
        _ => None,
    };
    SiteName::from_url(a) == SiteName::from_url(b)
        || get_domain(a).is_some_and(|first_domain| Some(first_domain) == get_domain(b))
}

pub fn is_sign_in_url(url: &Url) -> bool {
    static PATH: LazyLock<Regex> =
        LazyLock::new(|| compile_regex(r"(?i)/(log[-_]?[io]n|sign[-_]?in|sso|authorize|auth)(/|\.|$)"));
    PATH.is_match(url.path()) || url.fragment().is_some_and(|route| PATH.is_match(route))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn site_names_are_normalized() {
        for input in ["example.com", " WWW.Example.com. ", "http://www.example.com/a?b", "example.com:443"] {
            assert_eq!(input.parse::<SiteName>().unwrap().as_str(), "example.com");
        }
        assert_eq!("localhost:3000".parse::<SiteName>().unwrap().to_slug(), "localhost_3000");
    }

    #[test]
    fn tenants_of_a_shared_host_are_different_sites() {
        let are_same_site = |a: &str, b: &str| is_same_site(&a.parse().unwrap(), &b.parse().unwrap());
        assert!(are_same_site("https://example.com", "https://api.example.com"));
        assert!(!are_same_site("https://a.github.io", "https://b.github.io"));
        assert!(!are_same_site("http://127.0.0.1:1", "http://127.0.0.1:2"));
    }
}
