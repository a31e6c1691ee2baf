//! The network policy: which hosts a job may connect to, as far as that is decidable before DNS resolution.

use std::{fmt, net::IpAddr, str::FromStr};

use serde::{Deserialize, Serialize};
use url::{Host, Url};

use crate::{WebUrl, is_loopback, is_public, settings::SettingsReader};

/// A host and a port. `host` is normalized: ASCII, lower case, and IP addresses in canonical notation.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Authority {
    #[serde(deserialize_with = "deserialize_host")]
    pub host: Host,
    pub port: u16,
}

/// Validates the host, so that a node cannot inject arbitrary text as a host name.
fn deserialize_host<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Host, D::Error> {
    Host::parse(&<Host>::deserialize(deserializer)?.to_string()).map_err(serde::de::Error::custom)
}

impl Authority {
    /// Accepts an IPv6 `host` with or without brackets.
    pub fn new(host: &str, port: u16) -> Option<Self> {
        let host = host.parse().map(Host::Ipv6).or_else(|_| Host::parse(host)).ok()?;
        Some(Self { host, port })
    }

    pub fn from_url(url: &Url) -> Option<Self> {
        Self::new(url.host_str()?, url.port_or_known_default()?)
    }

    /// Returns the IP address if `host` is an IP literal.
    pub fn ip_address(&self) -> Option<IpAddr> {
        match self.host {
            Host::Domain(_) => None,
            Host::Ipv4(address) => Some(address.into()),
            Host::Ipv6(address) => Some(address.into()),
        }
    }
}

impl fmt::Display for Authority {
    /// Prints only the last 48 bytes of `host`. Pages choose the hosts that messages name, and a long name could carry
    /// injected text.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let host = self.host.to_string();
        let suffix = host.get(host.len().saturating_sub(48)..).unwrap_or_default();
        write!(f, "{}{suffix}:{}", if suffix.len() < host.len() { "…" } else { "" }, self.port)
    }
}

/// Hosts listed by the operator, each with one port or with `None` for any port.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct HostList(Vec<(Host, Option<u16>)>);

impl HostList {
    pub fn contains(&self, target: &Authority) -> bool {
        self.0.iter().any(|(host, port)| *host == target.host && port.is_none_or(|port| port == target.port))
    }
}

#[derive(Debug, thiserror::Error)]
#[error("\"{0}\" is not host:port or host:*")]
pub struct InvalidHostEntry(String);

impl FromStr for HostList {
    type Err = InvalidHostEntry;

    fn from_str(list: &str) -> Result<Self, InvalidHostEntry> {
        let parse_entry = |input: &str| {
            if input.contains("://") {
                let target = Authority::from_url(input.parse::<WebUrl>().ok()?.as_url())?;
                return Some((target.host, Some(target.port)));
            }
            let (host, port) = input.rsplit_once(':').filter(|(host, _)| !host.contains('*'))?;
            Some((Host::parse(host).ok()?, if port == "*" { None } else { Some(port.parse().ok()?) }))
        };
        crate::settings::split_list(list)
            .map(|input| parse_entry(input).ok_or_else(|| InvalidHostEntry(input.to_owned())))
            .collect::<Result<_, _>>()
            .map(Self)
    }
}

/// The reason why the egress proxy blocked a connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
pub enum BlockReason {
    #[error("it is not a public address")]
    NotPublic,
    #[error("PORTHOLE_PUBLIC_WEB is false")]
    #[serde(rename = "public_web_off")]
    PublicWebDisabled,
}

/// The check that remains for the IP addresses that a host name resolves to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AddressFilter {
    AnyAddress,
    PublicAddressesOnly,
}

/// The destinations that the operator permits: the public web if `allows_public_web` is set, and `allowed_hosts`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NetworkPolicy {
    pub allows_public_web: bool,
    pub allowed_hosts: HostList,
}

impl NetworkPolicy {
    pub fn from_settings(settings: &mut SettingsReader<'_>) -> Self {
        Self {
            allows_public_web: settings.read_bool("PORTHOLE_PUBLIC_WEB").unwrap_or(true),
            allowed_hosts: settings.parse("PORTHOLE_ALLOW_HOSTS").unwrap_or_default(),
        }
    }

    /// Clears `allowed_hosts` unless `uses_allowed_hosts` is set. They apply only to the owner, unless the operator
    /// shares them.
    #[must_use]
    pub fn with_allowed_hosts_enabled(self, uses_allowed_hosts: bool) -> Self {
        if uses_allowed_hosts { self } else { Self { allowed_hosts: HostList::default(), ..self } }
    }

    pub fn check_host(&self, target: &Authority) -> Result<AddressFilter, BlockReason> {
        if self.allowed_hosts.contains(target) {
            Ok(AddressFilter::AnyAddress)
        } else if is_loopback(&target.host) || target.ip_address().is_some_and(|address| !is_public(address))
        {
            Err(BlockReason::NotPublic)
        } else if self.allows_public_web {
            Ok(AddressFilter::PublicAddressesOnly)
        } else {
            Err(BlockReason::PublicWebDisabled)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check_host(
        allows_public_web: bool,
        allowed_hosts: &str,
        host: &str,
        port: u16,
    ) -> Result<AddressFilter, BlockReason> {
        NetworkPolicy { allows_public_web, allowed_hosts: allowed_hosts.parse().unwrap() }
            .check_host(&Authority::new(host, port).unwrap())
    }

    #[test]
    fn allowed_host_permits_only_the_listed_port() {
        let allowed_hosts = " Wiki.Internal:8080 , [::1]:*,http://127.0.0.1:3000/ ,";
        assert_eq!(check_host(false, allowed_hosts, "wiki.internal", 8080), Ok(AddressFilter::AnyAddress));
        assert_eq!(check_host(false, allowed_hosts, "::1", 9), Ok(AddressFilter::AnyAddress));
        assert_eq!(check_host(false, allowed_hosts, "127.0.0.1", 3000), Ok(AddressFilter::AnyAddress));
        assert_eq!(
            check_host(false, allowed_hosts, "wiki.internal", 8081),
            Err(BlockReason::PublicWebDisabled)
        );
        assert_eq!(
            check_host(true, allowed_hosts, "wiki.internal", 8081),
            Ok(AddressFilter::PublicAddressesOnly)
        );
        assert_eq!(check_host(true, allowed_hosts, "127.0.0.1", 3001), Err(BlockReason::NotPublic));
    }

    #[test]
    fn all_loopback_notations_are_blocked_without_dns() {
        for host in
            ["localhost", "LOCALHOST.", "a.localhost", "127.1", "2130706433", "0", "::ffff:7f00:1", "[::]"]
        {
            assert_eq!(check_host(true, "", host, 80), Err(BlockReason::NotPublic), "{host}");
        }
    }

    #[test]
    fn error_names_the_malformed_entry() {
        for entry in ["wiki.internal", "a:b", "*:80", "*.internal:80", ":80", "a:70000"] {
            assert!(entry.parse::<HostList>().unwrap_err().to_string().contains(entry));
        }
    }
}
