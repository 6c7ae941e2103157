//! The addresses that a user's URL may not reach unless the operator allows them.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::{IpNet, Ipv4Net};

/// This machine, private and shared networks, link-local (cloud metadata), and what is reserved or multicast.
pub const PRIVATE_V4: [Ipv4Net; 10] = [
    v4([0, 0, 0, 0], 8),
    v4([10, 0, 0, 0], 8),
    v4([100, 64, 0, 0], 10),
    v4([127, 0, 0, 0], 8),
    v4([169, 254, 0, 0], 16),
    v4([172, 16, 0, 0], 12),
    v4([192, 0, 0, 0], 24),
    v4([192, 168, 0, 0], 16),
    v4([198, 18, 0, 0], 15),
    v4([224, 0, 0, 0], 3),
];

/// Whether a user's URL may lead here.
pub fn may_reach(address: IpAddr, allowed: &[IpNet]) -> bool {
    let address = match address {
        IpAddr::V6(v6) => embedded_v4(v6).map_or(address, IpAddr::V4),
        IpAddr::V4(_) => address,
    };
    let is_public = match address {
        IpAddr::V4(v4) => !PRIVATE_V4.iter().any(|range| range.contains(&v4)),
        // Global unicast, less Teredo, which tunnels to any IPv4 address.
        IpAddr::V6(v6) => {
            matches!(v6.segments(), [first @ 0x2000..=0x3fff, second, ..] if (first, second) != (0x2001, 0))
        }
    };
    is_public || allowed.iter().any(|range| range.contains(&address))
}

/// The IPv4 address that a mapped, NAT64 or 6to4 address leads to.
fn embedded_v4(address: Ipv6Addr) -> Option<Ipv4Addr> {
    match address.segments() {
        [0, 0, 0, 0, 0, 0xffff, high, low] | [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => {
            Some(Ipv4Addr::from_bits(u32::from(high) << 16 | u32::from(low)))
        }
        _ => None,
    }
}

const fn v4(octets: [u8; 4], prefix: u8) -> Ipv4Net {
    Ipv4Net::new_assert(Ipv4Addr::from_octets(octets), prefix)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_public_addresses_may_be_reached_however_they_are_written() {
        let closed = "127.0.0.1 127.9.9.9 0.0.0.0 10.1.2.3 172.31.0.1 192.168.1.1 169.254.169.254 100.64.0.1 224.0.0.1 255.255.255.255 \
            :: ::1 fe80::1 fd00::1 ff02::1 ::ffff:127.0.0.1 ::ffff:10.0.0.1 ::10.0.0.1 64:ff9b::a00:1 2002:7f00:1:: 2001::1";
        for address in closed.split(' ') {
            assert!(!may_reach(address.parse().unwrap(), &[]), "{address}");
        }
        for address in ["203.0.113.7", "172.32.0.1", "2001:db8::1", "::ffff:203.0.113.7"] {
            assert!(may_reach(address.parse().unwrap(), &[]), "{address}");
        }
    }

    #[test]
    fn the_operator_opens_a_range_and_no_more() {
        let allowed = ["10.1.0.0/16".parse().unwrap(), "::1/128".parse().unwrap()];
        let open = |address: &str| may_reach(address.parse().unwrap(), &allowed);
        assert!(open("10.1.2.3") && open("::ffff:10.1.2.3") && open("::1") && !open("10.2.0.1") && !open("127.0.0.1"));
    }
}
