//! One key for each client, however its address is spelt.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use crate::input::{self, Invalid};

/// An IPv4 address, or an IPv6 network: a client can use any address in its /64.
pub fn ip_key(address: &[u8], ipv6_prefix: i64) -> Result<String, Invalid> {
    if !(0..=128).contains(&ipv6_prefix) {
        return Err(Invalid::range("$ipv6Prefix", "between 0 and 128", ipv6_prefix));
    }
    let parsed = str::from_utf8(address).ok().and_then(|text| parse(text.trim()));
    match parsed.ok_or_else(|| Invalid::range("$address", "an IP address", input::quoted(address)))?.to_canonical() {
        IpAddr::V4(address) => Ok(address.to_string()),
        IpAddr::V6(address) => {
            let mask = u128::MAX.checked_shl(128 - ipv6_prefix as u32).unwrap_or(0);
            Ok(format!("{}/{ipv6_prefix}", Ipv6Addr::from_bits(address.to_bits() & mask)))
        }
    }
}

fn parse(text: &str) -> Option<IpAddr> {
    let without_port = text.rsplit_once(':').filter(|(_, port)| is_port(port)).map_or(text, |(host, _)| host);
    if let Some(bracketed) = without_port.strip_prefix('[') {
        return parse_ipv6(bracketed.strip_suffix(']')?);
    }
    without_port.parse::<Ipv4Addr>().ok().map(IpAddr::V4).or_else(|| parse_ipv6(text))
}

fn is_port(text: &str) -> bool {
    !text.starts_with('+') && text.parse::<u16>().is_ok()
}

fn parse_ipv6(text: &str) -> Option<IpAddr> {
    let is_zone =
        |zone: &str| !zone.is_empty() && zone.bytes().all(|b| b.is_ascii_alphanumeric() || b"._-~".contains(&b));
    let address = text.split_once('%').filter(|(_, zone)| is_zone(zone)).map_or(text, |(address, _)| address);
    address.parse().ok().map(IpAddr::V6)
}
