//! Decides which hosts a read does not connect to, because they bring no text.

use porthole_wire::{Authority, HostList, settings::split_list};
use url::Host;

use super::trackers::{is_same_site, is_tracker_host, iter_parent_domains};

/// Exceeds the number of documents and redirects that one read may follow before it fails.
const MAX_EXEMPT_SITES: usize = 512;

#[derive(Clone, Debug)]
pub(crate) struct TrackerBlocker {
    additional_hosts: HostList,
    /// One host of each site to which the main frame has navigated.
    exempt_sites: Vec<Authority>,
}

impl TrackerBlocker {
    pub(crate) fn new(additional_hosts: HostList) -> Self {
        Self { additional_hosts, exempt_sites: Vec::new() }
    }

    pub(super) fn exempt_site(&mut self, host: &Authority) {
        if !self.is_exempt(host) && self.exempt_sites.len() < MAX_EXEMPT_SITES {
            self.exempt_sites.push(host.clone());
        }
    }

    pub(super) fn is_blocked(&self, target: &Authority) -> bool {
        let is_additional = |domain: &str| {
            self.additional_hosts.contains(&Authority { host: Host::Domain(domain.to_owned()), ..*target })
        };
        let is_listed = match &target.host {
            Host::Domain(name) => is_tracker_host(name) || iter_parent_domains(name).any(is_additional),
            _ => self.additional_hosts.contains(target),
        };
        is_listed && !self.is_exempt(target)
    }

    fn is_exempt(&self, target: &Authority) -> bool {
        self.exempt_sites.iter().any(|site| is_same_site(site, target))
    }
}

/// Parses `PORTHOLE_BLOCK_HOSTS`, in which a port is optional and every host includes its subdomains.
pub(crate) fn parse_blocked_hosts(list: &str) -> Result<HostList, <HostList as std::str::FromStr>::Err> {
    let entries = split_list(list).map(|entry| {
        let port_suffix = if entry.contains(':') { "" } else { ":*" };
        format!("{}{port_suffix}", entry.trim_start_matches("*."))
    });
    entries.collect::<Vec<_>>().join(",").parse()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn listed_and_additional_hosts_are_blocked_unless_their_site_is_read() {
        let to_authority = |host| Authority::new(host, 443).unwrap();
        let hosts = ["stats.doubleclick.net", "eu.metrics.example.com", "www.example.com"].map(to_authority);
        let mut blocker =
            TrackerBlocker::new(parse_blocked_hosts(" *.Metrics.Example.com, www.example.com:80").unwrap());
        assert_eq!(hosts.each_ref().map(|host| blocker.is_blocked(host)), [true, true, false]);
        blocker.exempt_site(&to_authority("www.doubleclick.net"));
        assert_eq!(hosts.each_ref().map(|host| blocker.is_blocked(host)), [false, true, false]);
        blocker.exempt_site(&to_authority("example.com"));
        assert_eq!(hosts.each_ref().map(|host| blocker.is_blocked(host)), [false; 3]);
    }
}
