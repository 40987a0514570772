//! Who sent a request that may have come through proxies, and whether it is exempt or banned.

use std::ffi::CString;
use std::net::IpAddr;

use ipnet::IpNet;

use super::address::{self, CLIENT_PREFIX};
use crate::input::{self, Invalid};

/// The one key of all clients that have no address.
const UNKNOWN: &str = "unknown";

#[derive(Default)]
pub struct Networks(Vec<IpNet>);

pub struct Rules {
    pub trusted_proxies: Networks,
    pub exempt: Networks,
    pub banned: Networks,
}

pub struct Client {
    /// None if the peer has none, as on a Unix socket.
    pub address: Option<IpAddr>,
    pub standing: Standing,
    /// The peer seems to be a proxy, and so to stand for every client.
    is_unlisted_proxy: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Standing {
    Exempt,
    Banned,
    Limited,
}

impl Networks {
    /// `subject` names the list in an error.
    pub fn add(&mut self, subject: &'static str, text: &[u8]) -> Result<(), Invalid> {
        const EXPECTED: &str = "a list of IP addresses and networks, such as ['192.0.2.7', '10.0.0.0/8']";
        let network = address::parse_network(text);
        self.0.push(network.ok_or_else(|| Invalid::range(subject, EXPECTED, input::quoted(text)))?);
        Ok(())
    }

    fn contain(&self, address: IpAddr) -> bool {
        self.0.iter().any(|network| network.contains(&address))
    }
}

impl Rules {
    /// `peer` is the other end of the connection, and `forwarded` the header to which each proxy adds its own peer.
    pub fn client(&self, peer: &[u8], forwarded: Option<&[u8]>) -> Client {
        let Some(peer) = address::parse(peer) else {
            return Client { address: None, standing: Standing::Limited, is_unlisted_proxy: false };
        };
        let address = self.trace(peer, forwarded.unwrap_or_default());
        // A trusted proxy stands for clients that it failed to name, and they must not gain its exemption.
        let standing = if self.exempt.contain(address) && !self.trusted_proxies.contain(address) {
            Standing::Exempt
        } else if self.banned.contain(address) {
            Standing::Banned
        } else {
            Standing::Limited
        };
        let is_unlisted_proxy = forwarded.is_some() && address::is_private(peer) && !self.trusted_proxies.contain(peer);
        Client { address: Some(address), standing, is_unlisted_proxy }
    }

    /// Goes back from the peer for as long as a trusted proxy vouches for the hop before it. It never passes over a
    /// malformed entry, as the client wrote whatever lies beyond that.
    fn trace(&self, peer: IpAddr, forwarded: &[u8]) -> IpAddr {
        let mut earlier_hops = forwarded.rsplit(|&byte| byte == b',').map(address::parse);
        let mut hop = peer;
        while self.trusted_proxies.contain(hop) {
            let Some(Some(earlier)) = earlier_hops.next() else { break };
            hop = earlier;
        }
        hop
    }
}

impl Client {
    pub fn key(&self) -> String {
        self.address.map_or_else(|| UNKNOWN.to_owned(), |address| address::key(address, CLIENT_PREFIX))
    }

    /// Why every client may be getting this one's key.
    pub fn warning(&self) -> Option<String> {
        match self.address {
            None => Some("all clients of the guard share one limit, as REMOTE_ADDR is not an IP address.".to_owned()),
            Some(proxy) => self.is_unlisted_proxy.then(|| {
                format!(
                    "all clients of the guard share one limit, or one exemption, as requests are forwarded by {proxy}, \
                     which is not trusted. If that is your proxy, add it to the guard's trustedProxies."
                )
            }),
        }
    }
}

/// The name under which `$_SERVER` has a header. That name is taken too.
pub fn header_variable(header: &[u8]) -> Result<CString, Invalid> {
    let as_in_server = |byte: &u8| if *byte == b'-' { b'_' } else { byte.to_ascii_uppercase() };
    let name: Vec<u8> = header.trim_ascii().iter().map(as_in_server).collect();
    let name = name.strip_prefix(b"HTTP_").unwrap_or(&name);
    let is_name = !name.is_empty() && name.iter().all(|&byte| byte.is_ascii_alphanumeric() || byte == b'_');
    // RFC 7239's header has a syntax of its own, so each of its entries would count as malformed.
    if !is_name || name == b"FORWARDED" {
        let expected = "the name of a header that holds only addresses, such as X-Forwarded-For or X-Real-IP";
        return Err(Invalid::range("$header", expected, input::quoted(header)));
    }
    Ok(CString::from_vec_with_nul([b"HTTP_", name, b"\0"].concat()).expect("a name has no NUL"))
}
