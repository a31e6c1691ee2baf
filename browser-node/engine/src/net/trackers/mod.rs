//! The list of advertising and analytics domains, and the comparison of sites that exempts a page's own hosts from it.
//!
//! `infra/update-trackers.sh` generates `hosts.txt` from npm's `third-party-web`, `exclusions.txt` and `additions.txt`.

use std::{collections::HashSet, iter::successors, sync::LazyLock};

use porthole_wire::Authority;
use url::Host;

const HOSTS_FILE: &str = include_str!("hosts.txt");

static TRACKER_DOMAINS: LazyLock<HashSet<&str>> = LazyLock::new(|| parse_domains(HOSTS_FILE).collect());

fn parse_domains(file: &str) -> impl Iterator<Item = &str> {
    file.lines().filter(|line| !line.is_empty() && !line.starts_with('#'))
}

/// Whether the lower-case `host`, or a parent domain of it, is listed.
pub(crate) fn is_tracker_host(host: &str) -> bool {
    iter_parent_domains(host).any(|domain| TRACKER_DOMAINS.contains(domain))
}

/// Yields `host`, and then each of its parent domains.
pub(super) fn iter_parent_domains(host: &str) -> impl Iterator<Item = &str> {
    successors(Some(host.trim_end_matches('.')), |domain| Some(domain.split_once('.')?.1))
}

/// Whether `first` and `second` have the same [site key](get_site_key).
pub(crate) fn is_same_site(first: &Authority, second: &Authority) -> bool {
    get_site_key(first) == get_site_key(second)
}

/// Returns the registrable domain of `authority`, or `host:port` for an IP address or a name that has none.
pub(crate) fn get_site_key(authority: &Authority) -> String {
    if let Host::Domain(name) = &authority.host
        && let Some(domain) = psl::domain_str(name)
    {
        return domain.to_owned();
    }
    // `Authority`'s `Display` truncates long hosts, so it cannot serve as a key.
    format!("{}:{}", authority.host, authority.port)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_listed_domain_matches_itself_and_its_subdomains_only() {
        for (host, expected) in [
            ("doubleclick.net", true),
            ("securepubads.g.doubleclick.net", true),
            ("ad.doubleclick.net.", true),
            ("www.googletagmanager.com", true),
            ("www.google-analytics.com", true),
            ("bat.bing.com", true),
            ("www.bing.com", false),
            ("not-doubleclick.net", false),
            ("doubleclick.net.example.com", false),
            ("net", false),
            ("localhost", false),
            ("", false),
        ] {
            assert_eq!(is_tracker_host(host), expected, "{host}");
        }
    }

    #[test]
    fn hosts_that_serve_content_are_not_listed() {
        let hosts = "www.google.com ajax.googleapis.com www.gstatic.com www.youtube.com connect.facebook.net \
            platform.twitter.com m.media-amazon.com s3.amazonaws.com example.cloudfront.net cdn.jsdelivr.net \
            cdnjs.cloudflare.com s.yimg.com c0.wp.com apps.bazaarvoice.com widget.trustpilot.com example.disqus.com \
            example-dsn.algolia.net js.hsforms.net app.launchdarkly.com cdn.optimizely.com cdn.cookielaw.org \
            cdn.tinypass.com";
        let listed: Vec<_> = hosts.split_whitespace().filter(|host| is_tracker_host(host)).collect();
        assert_eq!(listed, [""; 0]);
    }

    #[test]
    fn the_hosts_file_has_sorted_normalized_domains_and_no_public_suffix() {
        let domains: Vec<_> = parse_domains(HOSTS_FILE).collect();
        assert!(domains.is_sorted_by(|first, second| first < second));
        for domain in domains {
            assert_eq!(Host::parse(domain), Ok(Host::Domain(domain.to_owned())));
            assert!(psl::domain_str(domain).is_some(), "{domain} is a public suffix");
        }
    }

    #[test]
    fn a_site_is_a_registrable_domain_or_else_a_host_and_port() {
        for (host, port, expected) in [
            ("example.com", 443, "example.com"),
            ("www.shop.example.co.uk", 8080, "example.co.uk"),
            ("docs.first.github.io", 443, "first.github.io"),
            ("localhost", 3000, "localhost:3000"),
            ("127.0.0.1", 80, "127.0.0.1:80"),
            ("::1", 80, "[::1]:80"),
        ] {
            assert_eq!(get_site_key(&Authority::new(host, port).unwrap()), expected);
        }
    }

    #[test]
    fn the_port_separates_only_sites_without_a_registrable_domain() {
        for (first_host, second_host, second_port, expected) in [
            ("www.example.com", "cdn.example.com", 8443, true),
            ("example.com", "example.org", 443, false),
            ("first.github.io", "second.github.io", 443, false),
            ("localhost", "localhost", 443, true),
            ("localhost", "localhost", 8443, false),
            ("127.0.0.1", "127.0.0.1", 8443, false),
            ("127.0.0.1", "127.1.0.1", 443, false),
        ] {
            let first = Authority::new(first_host, 443).unwrap();
            let second = Authority::new(second_host, second_port).unwrap();
            assert_eq!(is_same_site(&first, &second), expected, "{first} and {second}");
        }
    }
}
