//! Reads a store's URL. No error repeats the URL, which may hold a password.

use std::fmt;

use percent_encoding::percent_decode_str;
use url::{Host, Url};

use crate::input::Invalid;

pub const DEFAULT_SEGMENT: &str = "default";
const LONGEST_URL: usize = 16 * 1024;
const SCHEMES: &str = "must start with local://, memory://, redis://, rediss://, unix://, redis+sentinel://, \
    rediss+sentinel://, redis+cluster:// or rediss+cluster://";
const EMPTY: &str = "is empty. If it comes from getenv(), the variable is unset, or PHP-FPM's clear_env hides it";
const ESCAPE_HINT: &str = "percent-encode any # / ? or @ in a password, or pass it as $password";

#[derive(Debug, PartialEq, Eq)]
pub enum Location {
    Memory,
    Local(String),
    Redis(RedisUrl),
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct RedisUrl {
    pub topology: Topology,
    pub tls: bool,
    pub login: Login,
    pub database: u32,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub enum Topology {
    Single(Address),
    Sentinel { sentinels: Vec<Address>, service: Vec<u8> },
    Cluster { seeds: Vec<Address> },
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Address {
    Tcp { host: String, port: u16 },
    Unix(String),
}

/// An empty username or password is none.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Login {
    pub username: Vec<u8>,
    pub password: Vec<u8>,
}

impl fmt::Debug for Login {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("Login")
    }
}

impl Location {
    pub fn parse(url: &[u8]) -> Result<Self, Invalid> {
        if url.len() > LONGEST_URL {
            return Err(Invalid::range("$url", format!("at most {LONGEST_URL} bytes"), url.len()));
        }
        let url = str::from_utf8(url).map_err(|_| invalid("must be UTF-8"))?;
        let url = url.trim();
        let (scheme, rest) =
            url.split_once("://").ok_or_else(|| invalid(if url.is_empty() { EMPTY } else { SCHEMES }))?;
        match scheme.to_ascii_lowercase().as_str() {
            "memory" if rest.is_empty() => Ok(Self::Memory),
            "memory" => Err(invalid("takes nothing after memory://")),
            "local" => segment_name(rest).map(Self::Local),
            "unix" => unix_socket(rest).map(Self::Redis),
            scheme => network(scheme, rest).map(Self::Redis),
        }
    }
}

fn invalid(problem: impl Into<String>) -> Invalid {
    Invalid::new("$url", problem)
}

fn segment_name(name: &str) -> Result<String, Invalid> {
    let name = name.trim_end_matches('/');
    if name.len() > 64 || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte)) {
        return Err(invalid("must name its segment with at most 64 letters, digits, dots, dashes and underscores"));
    }
    Ok(if name.is_empty() { DEFAULT_SEGMENT.to_owned() } else { name.to_ascii_lowercase() })
}

fn unix_socket(rest: &str) -> Result<RedisUrl, Invalid> {
    let url = parse(&format!("unix://{rest}"))?;
    if url.host().is_some() || url.path().len() < 2 || url.fragment().is_some() {
        return Err(invalid("must give a socket's full path, as in unix:///run/redis.sock"));
    }
    let mut database = 0;
    for (name, value) in url.query_pairs() {
        if !name.eq_ignore_ascii_case("db") {
            return Err(invalid("takes no parameter but ?db="));
        }
        database = database_number(&value)?;
    }
    let path = percent_decode_str(url.path()).decode_utf8_lossy().into_owned();
    Ok(RedisUrl { topology: Topology::Single(Address::Unix(path)), tls: false, login: Login::default(), database })
}

fn network(scheme: &str, rest: &str) -> Result<RedisUrl, Invalid> {
    let (transport, kind) = scheme.split_once('+').map_or((scheme, None), |(transport, kind)| (transport, Some(kind)));
    if !matches!(transport, "redis" | "rediss") || !matches!(kind, None | Some("sentinel" | "cluster")) {
        return Err(invalid(SCHEMES));
    }
    let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
    // A raw `/`, `?` or `#` would make a parser take part of the password for the host.
    if rest.contains(['?', '#']) || path.contains('@') {
        return Err(invalid(format!("takes no query or fragment: give a database as in /2, and {ESCAPE_HINT}")));
    }
    // A URL has one host, so a list is parsed a host at a time.
    let (user_info, hosts) = authority.rsplit_once('@').unwrap_or(("", authority));
    let default_port = if kind == Some("sentinel") { 26379 } else { 6379 };
    let mut addresses = hosts.split(',').map(|host| address(host, default_port)).collect::<Result<Vec<_>, _>>()?;
    let (username, password) = user_info.split_once(':').unwrap_or((user_info, ""));
    let decoded = |text: &str| percent_decode_str(text).collect::<Vec<u8>>();

    let path = path.trim_end_matches('/');
    let (topology, database) = match kind {
        None if addresses.len() == 1 => (Topology::Single(addresses.remove(0)), database_number(path)?),
        None => return Err(invalid("lists several hosts, which needs redis+sentinel:// or redis+cluster://")),
        Some("cluster") if database_number(path)? == 0 => (Topology::Cluster { seeds: addresses }, 0),
        Some("cluster") => return Err(invalid("names a database, but a cluster has only database 0")),
        Some(_) => {
            let (service, database) = path.split_once('/').unwrap_or((path, ""));
            if service.is_empty() {
                return Err(invalid("must name the service, as in redis+sentinel://host:26379/mymaster"));
            }
            (Topology::Sentinel { sentinels: addresses, service: decoded(service) }, database_number(database)?)
        }
    };
    let login = Login { username: decoded(username), password: decoded(password) };
    Ok(RedisUrl { topology, tls: transport == "rediss", login, database })
}

fn address(host_and_port: &str, default_port: u16) -> Result<Address, Invalid> {
    let url = parse(&format!("redis://{}", host_and_port.trim()))?;
    let host = match url.host() {
        Some(Host::Ipv6(address)) => address.to_string(),
        Some(host) => host.to_string().to_ascii_lowercase(),
        None => return Err(invalid("has no host")),
    };
    match url.port().unwrap_or(default_port) {
        0 => Err(invalid("has port 0")),
        port => Ok(Address::Tcp { host, port }),
    }
}

fn parse(url: &str) -> Result<Url, Invalid> {
    Url::parse(url).map_err(|error| invalid(format!("is not a valid URL: {error}")))
}

fn database_number(text: &str) -> Result<u32, Invalid> {
    if text.is_empty() { Ok(0) } else { text.parse().map_err(|_| invalid("must give the database as a number")) }
}

impl Address {
    /// The address that this server gave for another. An empty host is its own.
    pub fn neighbour(&self, host: &str, port: u16) -> Self {
        match self {
            Self::Tcp { host: own, .. } if host.is_empty() => Self::Tcp { host: own.clone(), port },
            _ => Self::Tcp { host: host.to_owned(), port },
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Tcp { host, port } if host.contains(':') => write!(out, "[{}]:{port}", host.escape_debug()),
            Self::Tcp { host, port } => write!(out, "{}:{port}", host.escape_debug()),
            Self::Unix(path) => write!(out, "{}", path.escape_debug()),
        }
    }
}

/// The URL in its clean form, without the login.
impl fmt::Display for RedisUrl {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let scheme = if self.tls { "rediss" } else { "redis" };
        let list = |addresses: &[Address]| addresses.iter().map(Address::to_string).collect::<Vec<_>>().join(",");
        let database = self.database;
        match &self.topology {
            Topology::Single(path @ Address::Unix(_)) => write!(out, "unix://{path}?db={database}"),
            Topology::Single(address) => write!(out, "{scheme}://{address}/{database}"),
            Topology::Sentinel { sentinels, service } => {
                write!(out, "{scheme}+sentinel://{}/{}/{database}", list(sentinels), service.escape_ascii())
            }
            Topology::Cluster { seeds } => write!(out, "{scheme}+cluster://{}", list(seeds)),
        }
    }
}
