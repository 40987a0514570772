//! The digest under which a limit's client is counted. That is stored format. A key may be a secret, so only its digest
//! leaves the process.

use crate::backend::short_digest;
use crate::http;

pub enum Key {
    Text(Vec<u8>),
    /// Of `byIp()`.
    Address,
    /// One that is digested already, as that of `byLogin()` is under the application's secret.
    Digest(String),
    /// Input such as `email[]=...` has endless spellings, so all of them share one count.
    Other,
}

impl Key {
    /// The request's IPv6 address counts as its network, also inside a longer key. Each kind of key is marked, so that
    /// text which spells someone's address is not their address.
    pub fn digest(&self, address: Option<&[u8]>, by_ip: Option<&[u8]>) -> String {
        match self {
            Self::Text(text) if Some(&text[..]) == address => of_address(address),
            Self::Text(text) => match self.ipv6_in_it(address).map(|address| (address, network(Some(address)))) {
                Some((address, network)) if !network.is_empty() => of_text(&replace(text, address, &network)),
                _ => of_text(text),
            },
            Self::Address => of_address(by_ip),
            Self::Digest(digest) => digest.clone(),
            Self::Other => short_digest(b"other"),
        }
    }

    /// The loopback address `::1` is too short to be told from other text, such as `Team::12`.
    pub fn ipv6_in_it<'a>(&self, address: Option<&'a [u8]>) -> Option<&'a [u8]> {
        let Self::Text(text) = self else { return None };
        address.filter(|address| address.contains(&b':') && *address != b"::1" && find(text, address).is_some())
    }
}

pub fn of_text(text: &[u8]) -> String {
    short_digest(&[b"key:", text].concat())
}

fn of_address(address: Option<&[u8]>) -> String {
    short_digest(["address:", &network(address)].concat().as_bytes())
}

/// An IPv4 address, or an IPv6 address's /64. Requests with no usable address share the empty one.
pub fn network(address: Option<&[u8]>) -> String {
    address.and_then(|address| http::ip_key(address, http::CLIENT_PREFIX.into()).ok()).unwrap_or_default()
}

/// Wherever the address stands in the text, in any letter case.
pub fn replace(mut text: &[u8], address: &[u8], network: &str) -> Vec<u8> {
    let mut replaced = Vec::with_capacity(text.len());
    while let Some(start) = find(text, address) {
        replaced.extend([&text[..start], network.as_bytes()].concat());
        text = &text[start + address.len()..];
    }
    replaced.extend(text);
    replaced
}

fn find(text: &[u8], address: &[u8]) -> Option<usize> {
    text.windows(address.len()).position(|part| part.eq_ignore_ascii_case(address))
}
