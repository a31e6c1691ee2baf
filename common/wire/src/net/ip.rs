//! Classifies IP addresses as public or not, according to IANA's special-purpose registries.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::{Ipv4Net, Ipv6Net};
use url::Host;

const fn build_ipv4_net(a: u8, b: u8, c: u8, prefix: u8) -> Ipv4Net {
    Ipv4Net::new_assert(Ipv4Addr::new(a, b, c, 0), prefix)
}

const fn build_ipv6_net(a: u16, b: u16, prefix: u8) -> Ipv6Net {
    Ipv6Net::new_assert(Ipv6Addr::new(a, b, 0, 0, 0, 0, 0, 0), prefix)
}

const SPECIAL_IPV4_RANGES: [Ipv4Net; 15] = [
    build_ipv4_net(0, 0, 0, 8),       // this network
    build_ipv4_net(10, 0, 0, 8),      // private
    build_ipv4_net(100, 64, 0, 10),   // carrier-grade NAT
    build_ipv4_net(127, 0, 0, 8),     // loopback
    build_ipv4_net(169, 254, 0, 16),  // link-local, where clouds serve metadata
    build_ipv4_net(172, 16, 0, 12),   // private
    build_ipv4_net(192, 0, 0, 24),    // protocol assignments
    build_ipv4_net(192, 0, 2, 24),    // documentation
    build_ipv4_net(192, 88, 99, 24),  // 6to4 relays
    build_ipv4_net(192, 168, 0, 16),  // private
    build_ipv4_net(198, 18, 0, 15),   // benchmarking
    build_ipv4_net(198, 51, 100, 24), // documentation
    build_ipv4_net(203, 0, 113, 24),  // documentation
    build_ipv4_net(224, 0, 0, 3),     // multicast, reserved and broadcast
    // Azure's host agent has a public IP address but is reachable only from inside a virtual machine.
    Ipv4Net::new_assert(Ipv4Addr::new(168, 63, 129, 16), 32),
];

const GLOBAL_IPV6_RANGE: Ipv6Net = build_ipv6_net(0x2000, 0, 3);
const NAT64_RANGE: Ipv6Net = build_ipv6_net(0x64, 0xff9b, 96);
const SPECIAL_IPV6_RANGES: [Ipv6Net; 4] = [
    build_ipv6_net(0x2001, 0, 23),     // protocol assignments, Teredo among them
    build_ipv6_net(0x2001, 0xdb8, 32), // documentation
    build_ipv6_net(0x2002, 0, 16),     // 6to4, which can wrap any IPv4 address
    build_ipv6_net(0x3fff, 0, 20),     // documentation
];

/// Returns whether `address` is globally routable. An IPv4-mapped or NAT64 address is classified by its embedded IPv4
/// address.
pub fn is_public(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => !SPECIAL_IPV4_RANGES.iter().any(|net| net.contains(&address)),
        IpAddr::V6(address) if NAT64_RANGE.contains(&address) => {
            let [.., a, b, c, d] = address.octets();
            is_public(Ipv4Addr::new(a, b, c, d).into())
        }
        IpAddr::V6(address) => {
            GLOBAL_IPV6_RANGE.contains(&address)
                && !SPECIAL_IPV6_RANGES.iter().any(|net| net.contains(&address))
        }
    }
}

/// Returns whether `host` is a loopback IP address, `localhost` or a subdomain of `localhost`.
pub fn is_loopback(host: &Host<impl AsRef<str>>) -> bool {
    match host {
        Host::Domain(name) => name.as_ref().trim_end_matches('.').rsplit('.').next() == Some("localhost"),
        Host::Ipv4(address) => address.is_loopback(),
        Host::Ipv6(address) => address.is_loopback(),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn special_addresses_are_not_public() {
        let special = "0.0.0.0 0.1.2.3 10.0.0.1 100.64.0.0 100.127.255.255 127.0.0.1 127.255.0.9 168.63.129.16
            169.254.169.254 172.16.0.0 172.31.255.255 192.0.0.192 192.0.2.1 192.168.1.1 198.19.0.1 198.51.100.1
            203.0.113.1 224.0.0.1 240.0.0.1 255.255.255.255 :: ::1 ::127.0.0.1 ::8.8.8.8 ::ffff:127.0.0.1
            ::ffff:0:10.0.0.1 64:ff9b::10.0.0.1 64:ff9b:1::1 100::1 2001::1 2001:db8::1 2002:7f00:1:: 3fff::1
            fc00::1 fd00:ec2::254 fe80::1 fec0::1 ff02::1";
        for address in special.split_whitespace() {
            assert!(!is_public(address.parse().unwrap()), "{address}");
        }
    }

    #[test]
    fn addresses_adjacent_to_special_ranges_are_public() {
        let public = "1.1.1.1 9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 172.15.255.255 172.32.0.0
            192.0.1.1 198.20.0.0 223.255.255.255 ::ffff:8.8.8.8 64:ff9b::8.8.8.8 2001:4860::1 2606:4700::1111";
        for address in public.split_whitespace() {
            assert!(is_public(address.parse().unwrap()), "{address}");
        }
    }

    proptest! {
        #[test]
        fn ipv6_embedding_preserves_is_public(bits: u32) {
            let address = Ipv4Addr::from(bits);
            let translated = Ipv6Addr::from(NAT64_RANGE.addr().to_bits() | u128::from(bits));
            prop_assert_eq!(is_public(address.to_ipv6_mapped().into()), is_public(address.into()));
            prop_assert_eq!(is_public(translated.into()), is_public(address.into()));
        }
    }
}
