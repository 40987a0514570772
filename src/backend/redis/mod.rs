//! The store in Redis: one server, a primary that sentinels name, or a Cluster.

mod breaker;
mod budget;
mod cluster;
mod connection;
mod decide;
mod fault;
mod pool;
mod probe;
mod route;
mod script;
mod sentinel;
mod socket;
mod tls;

use std::cell::OnceCell;
use std::hash::{Hash, Hasher};
use std::rc::Rc;

pub use budget::Budget;
use ring::digest;
pub use route::Route;
pub use tls::TlsOptions;

use self::breaker::Breaker;
use self::connection::Handshake;
use self::pool::Pool;
use super::location::{Address, Login, RedisUrl, Topology};
use super::{Check, Selection};
use crate::host::Signals;
use crate::input::Invalid;

pub struct Redis {
    pub url: RedisUrl,
    sentinel_login: Login,
    tls: TlsOptions,
    /// A digest of the server, the logins and the TLS options: stores that agree on it share connections.
    pub identity: u128,
    pool: OnceCell<Rc<Pool>>,
}

impl Redis {
    pub fn new(url: RedisUrl, sentinel_login: Login, tls: TlsOptions) -> Result<Self, Invalid> {
        if !url.tls && tls != TlsOptions::default() {
            return Err(Invalid::new("$tls", "needs a rediss:// URL: this one would not be encrypted"));
        }
        let mut identity = Identity(digest::Context::new(&digest::SHA256));
        (&url, &sentinel_login, &tls).hash(&mut identity);
        let identity = u128::from_le_bytes(*identity.0.finish().as_ref().first_chunk().expect("SHA-256 has 32 bytes"));
        Ok(Self { url, sentinel_login, tls, identity, pool: OnceCell::new() })
    }

    /// Those of these checks that one script call can decide together with `first`.
    pub fn batch_with(&self, first: usize, checks: &[Check], selection: Selection) -> Selection {
        let Topology::Cluster { .. } = self.url.topology else { return selection };
        let slot_of = |index: usize| cluster::slot_of(&checks[index].limit.redis_key(checks[index].key));
        let slot = slot_of(first);
        selection.matching(|index| slot_of(index) == slot)
    }

    /// For a Cluster: whether that of any primary this process knows is open.
    pub fn is_breaker_open(&self, signals: Signals) -> bool {
        let Topology::Cluster { seeds } = &self.url.topology else { return self.breaker(signals, None).is_open() };
        let primaries = self.pool().slots.primaries();
        (if primaries.is_empty() { seeds } else { &primaries })
            .iter()
            .any(|node| self.breaker(signals, Some(node)).is_open())
    }

    fn breaker<'a>(&self, signals: Signals<'a>, node: Option<&Address>) -> Breaker<'a> {
        let mut tag = signals.seed().hasher();
        (self.identity, node).hash(&mut tag);
        Breaker::at(signals.breaker(tag.finish()))
    }

    fn pool(&self) -> &Pool {
        self.pool.get_or_init(|| Pool::shared(self.identity))
    }

    fn handshake(&self) -> Handshake<'_> {
        Handshake { tls: self.url.tls.then_some(&self.tls), login: &self.url.login, database: self.url.database }
    }

    fn sentinel_handshake(&self) -> Handshake<'_> {
        Handshake { login: &self.sentinel_login, database: 0, ..self.handshake() }
    }
}

/// Feeds SHA-256, so that no password can be made to pass for another and borrow its connection.
struct Identity(digest::Context);

impl Hasher for Identity {
    fn write(&mut self, bytes: &[u8]) {
        self.0.update(bytes);
    }

    fn finish(&self) -> u64 {
        u64::from_le_bytes(*self.0.clone().finish().as_ref().first_chunk().expect("SHA-256 has 32 bytes"))
    }
}
