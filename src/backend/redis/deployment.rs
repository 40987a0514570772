//! The servers that a store's settings point to, and what this thread has learnt of them.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::hash::{BuildHasher, Hash, Hasher, RandomState};
use std::rc::Rc;

use openssl::sha::Sha256;

use super::breaker::Breaker;
use super::cluster::{self, SlotMap};
use super::connection::Handshake;
use super::pool;
use super::sentinel::Watch;
use super::tls::TlsOptions;
use crate::backend::location::{Address, Login, RedisUrl, Topology};
use crate::host::{Seed, Signals};
use crate::input::Invalid;
use crate::time::Micros;

thread_local! {
    /// Each request makes its stores anew, and finds them here. The most recently used comes first.
    static RECENT: RefCell<VecDeque<Rc<Redis>>> = const { RefCell::new(VecDeque::new()) };
}

/// The settings beside the URL.
#[derive(PartialEq, Eq)]
pub struct Options {
    /// Each field that is not empty replaces the URL's.
    pub login: Login,
    pub sentinel_login: Login,
    pub tls: TlsOptions,
    /// The server may pass a script to its first key's shard without a look at the other keys.
    pub proxy: bool,
    /// If not, a server that lacks the URL's database is used on database 0.
    pub requires_database: bool,
    pub timeout: Micros,
    pub connect_timeout: Micros,
}

pub struct Redis {
    pub url: RedisUrl,
    /// The URL in its clean form, without a login.
    pub shown: String,
    /// A digest of the server, the logins and the TLS options: stores that agree on it share connections.
    pub identity: u128,
    pub(super) options: Options,
    pub(super) watch: Watch,
    pub(super) slots: SlotMap,
    /// Set once a server under a plain URL has refused keys of different slots.
    pub(super) has_slots: Cell<bool>,
    /// What `Route::is_one_server` has found.
    pub(super) is_one_server: Cell<Option<bool>>,
    typed_url: Vec<u8>,
    /// Secret, so that nobody can choose keys that pass for one group.
    tag_hasher: RandomState,
    breaker_tag: Cell<Option<(Seed, u64)>>,
}

impl Redis {
    /// What `new` lately made of these same settings.
    pub fn recall(typed_url: &[u8], options: &Options) -> Option<Rc<Self>> {
        RECENT.with_borrow_mut(|recent| {
            let index = recent.iter().position(|redis| redis.typed_url == typed_url && redis.options == *options)?;
            if index > 0 {
                let redis = recent.remove(index)?;
                recent.push_front(redis);
            }
            recent.front().cloned()
        })
    }

    pub fn new(typed_url: &[u8], mut url: RedisUrl, options: Options) -> Result<Rc<Self>, Invalid> {
        if !url.tls && options.tls != TlsOptions::default() {
            return Err(Invalid::new("$tls", "needs a rediss:// URL: this one would not be encrypted"));
        }
        let Login { username, password } = &options.login;
        for (given, field) in [(username, &mut url.login.username), (password, &mut url.login.password)] {
            if !given.is_empty() {
                field.clone_from(given);
            }
        }
        let mut identity = Identity(Sha256::new());
        (&url, &options.sentinel_login, &options.tls, options.requires_database || url.database == 0)
            .hash(&mut identity);
        let redis = Rc::new(Self {
            shown: url.to_string(),
            url,
            identity: u128::from_le_bytes(*identity.0.finish().first_chunk().expect("SHA-256 has 32 bytes")),
            options,
            watch: Watch::default(),
            slots: SlotMap::default(),
            has_slots: Cell::new(false),
            is_one_server: Cell::new(None),
            typed_url: typed_url.to_vec(),
            tag_hasher: RandomState::new(),
            breaker_tag: Cell::new(None),
        });
        RECENT.with_borrow_mut(|recent| {
            recent.truncate(pool::MOST_CONNECTIONS - 1);
            recent.push_front(redis.clone());
        });
        Ok(redis)
    }

    /// False if one script may touch any keys together. A call that fails with `Reach::Together` can make it true.
    #[inline]
    pub fn splits(&self) -> bool {
        self.options.proxy || self.has_slots.get() || matches!(self.url.topology, Topology::Cluster { .. })
    }

    /// Equal for keys that one script may touch together.
    pub fn group_of(&self, redis_key: &[u8]) -> u64 {
        match (self.options.proxy, self.splits()) {
            (true, _) => self.tag_hasher.hash_one(cluster::hash_tag(redis_key)),
            (_, true) => cluster::slot_of(redis_key).into(),
            _ => 0,
        }
    }

    /// For a Cluster: whether that of any primary this process knows is open.
    pub fn is_breaker_open(&self, signals: Signals) -> bool {
        let Topology::Cluster { seeds } = &self.url.topology else { return self.breaker(signals, None).is_open() };
        let primaries = self.slots.primaries();
        (if primaries.is_empty() { seeds } else { &primaries })
            .iter()
            .any(|node| self.breaker(signals, Some(node)).is_open())
    }

    /// Stores with other timeouts have another: what is too slow for one may be fine for the next.
    pub(super) fn breaker<'a>(&self, signals: Signals<'a>, node: Option<&Address>) -> Breaker<'a> {
        let seed = signals.seed();
        let tag = match self.breaker_tag.get() {
            Some((known, tag)) if known == seed && node.is_none() => tag,
            _ => {
                let mut hasher = seed.hasher();
                (self.identity, self.options.timeout, self.options.connect_timeout, node).hash(&mut hasher);
                let tag = hasher.finish();
                self.breaker_tag.set(node.is_none().then_some((seed, tag)));
                tag
            }
        };
        Breaker::at(signals.breaker(tag))
    }

    pub(super) fn handshake(&self) -> Handshake<'_> {
        Handshake {
            identity: self.identity,
            tls: self.url.tls.then_some(&self.options.tls),
            login: &self.url.login,
            database: self.url.database,
            requires_database: self.options.requires_database,
            is_proxy: self.options.proxy,
        }
    }

    pub(super) fn sentinel_handshake(&self) -> Handshake<'_> {
        Handshake { login: &self.options.sentinel_login, database: 0, ..self.handshake() }
    }
}

/// Feeds SHA-256, so that no password can be made to pass for another and borrow its connection.
struct Identity(Sha256);

impl Hasher for Identity {
    fn write(&mut self, bytes: &[u8]) {
        self.0.update(bytes);
    }

    fn finish(&self) -> u64 {
        u64::from_le_bytes(*self.0.clone().finish().first_chunk().expect("SHA-256 has 32 bytes"))
    }
}
