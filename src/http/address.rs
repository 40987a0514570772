//! Addresses and networks, in one form however they are spelt.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::str::FromStr;

use ipnet::{IpNet, Ipv4Net, Ipv6Net};

use crate::input::{self, Invalid};

/// A client can use any address in its /64.
pub const CLIENT_PREFIX: u8 = 64;

/// Their addresses stand for the IPv4 address in their last 32 bits: the mapped ones, and NAT64's (RFC 6052).
const IPV4_IN_IPV6: [Ipv6Net; 2] = [
    Ipv6Net::new_assert(Ipv6Addr::new(0, 0, 0, 0, 0, 0xffff, 0, 0), 96),
    Ipv6Net::new_assert(Ipv6Addr::new(0x64, 0xff9b, 0, 0, 0, 0, 0, 0), 96),
];

/// Carriers' NAT (RFC 6598), which clouds also use for their balancers.
const SHARED_SPACE: Ipv4Net = Ipv4Net::new_assert(Ipv4Addr::new(100, 64, 0, 0), 10);

pub fn ip_key(text: &[u8], ipv6_prefix: i64) -> Result<String, Invalid> {
    if !(0..=128).contains(&ipv6_prefix) {
        return Err(Invalid::range("$ipv6Prefix", "between 0 and 128", ipv6_prefix));
    }
    let address = parse(text).ok_or_else(|| Invalid::range("$address", "an IP address", input::quoted(text)))?;
    Ok(key(address, ipv6_prefix as u8))
}

/// An IPv4 address, or an IPv6 network.
pub fn key(address: IpAddr, ipv6_prefix: u8) -> String {
    match address {
        IpAddr::V4(address) => address.to_string(),
        IpAddr::V6(address) => Ipv6Net::new_assert(address, ipv6_prefix).trunc().to_string(),
    }
}

/// An address as servers and proxies write it, with any port, brackets or zone.
pub fn parse(text: &[u8]) -> Option<IpAddr> {
    let address = parse_with_port(str::from_utf8(text).ok()?.trim())?;
    Some(canonical(address.into()).addr())
}

/// An address, or a network such as `10.0.0.0/8`.
pub fn parse_network(text: &[u8]) -> Option<IpNet> {
    let text = str::from_utf8(text).ok()?.trim();
    // The crate's own parser takes `010.0.0.0`, which is octal to other programs.
    let network = match text.split_once('/') {
        Some((address, length)) => IpNet::new(address.parse().ok()?, digits(length)?).ok()?,
        None => text.parse::<IpAddr>().ok()?.into(),
    };
    Some(canonical(network))
}

/// Whether no client on the internet can have it.
pub fn is_private(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(v4) => v4.is_private() || v4.is_loopback() || v4.is_link_local() || SHARED_SPACE.contains(&v4),
        IpAddr::V6(v6) => v6.is_unique_local() || v6.is_loopback() || v6.is_unicast_link_local(),
    }
}

fn canonical(network: IpNet) -> IpNet {
    match network {
        IpNet::V6(v6) if IPV4_IN_IPV6.iter().any(|range| range.contains(&v6)) => {
            Ipv4Net::new_assert(Ipv4Addr::from_bits(v6.addr().to_bits() as u32), v6.prefix_len() - 96).into()
        }
        other => other,
    }
}

fn parse_with_port(text: &str) -> Option<IpAddr> {
    let without_port =
        text.rsplit_once(':').filter(|(_, port)| digits::<u16>(port).is_some()).map_or(text, |(host, _)| host);
    if let Some(bracketed) = without_port.strip_prefix('[') {
        return parse_ipv6(bracketed.strip_suffix(']')?);
    }
    without_port.parse::<Ipv4Addr>().ok().map(IpAddr::V4).or_else(|| parse_ipv6(text))
}

fn digits<T: FromStr>(text: &str) -> Option<T> {
    text.parse().ok().filter(|_| !text.starts_with('+'))
}

fn parse_ipv6(text: &str) -> Option<IpAddr> {
    let is_zone =
        |zone: &str| !zone.is_empty() && zone.bytes().all(|b| b.is_ascii_alphanumeric() || b"._-~".contains(&b));
    let address = text.split_once('%').filter(|(_, zone)| is_zone(zone)).map_or(text, |(address, _)| address);
    address.parse().ok().map(IpAddr::V6)
}
