//! The servers that a store's settings point to, and what this thread has learnt of them.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::hash::{BuildHasher, Hash, Hasher, RandomState};
use std::rc::Rc;

use openssl::sha::Sha256;

use super::breaker::Breaker;
use super::cluster::{self, SlotMap};
use super::pool;
use super::sentinel::Watch;
use super::sharding::Sharding;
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
    /// Boxed, as every request compares and moves these, and few have any.
    pub tls: Option<Box<TlsOptions>>,
    /// The server is known to be a proxy that shards by hash tag, which saves finding that out.
    pub proxy: bool,
    /// If not, a server that lacks the URL's database is used on database 0.
    pub requires_database: bool,
    pub timeout: Micros,
    pub connect_timeout: Micros,
}

pub struct Redis {
    pub url: RedisUrl,
    /// The URL in its clean form, without a login.
    pub shown: Rc<str>,
    /// A digest of the server, the logins and the TLS options: stores that agree on it share connections.
    pub identity: u128,
    pub(super) options: Options,
    /// None unless its connections are encrypted.
    pub(super) tls: Option<TlsOptions>,
    pub(super) watch: Watch,
    pub(super) slots: SlotMap,
    pub(super) sharding: Cell<Sharding>,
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
        let tls = options.tls.as_deref().cloned().unwrap_or_default();
        if !url.tls && tls != TlsOptions::default() {
            return Err(Invalid::new("$tls", "needs a rediss:// URL: this one would not be encrypted"));
        }
        let Login { username, password } = &options.login;
        for (given, field) in [(username, &mut url.login.username), (password, &mut url.login.password)] {
            if !given.is_empty() {
                field.clone_from(given);
            }
        }
        let mut identity = Identity(Sha256::new());
        (&url, &options.sentinel_login, &tls, options.requires_database || url.database == 0).hash(&mut identity);
        let sharding = match url.topology {
            _ if options.proxy => Sharding::ByTag,
            Topology::Single(_) => Sharding::Unknown,
            Topology::Sentinel { .. } => Sharding::None,
            Topology::Cluster { .. } => Sharding::BySlot,
        };
        let redis = Rc::new(Self {
            shown: url.to_string().into(),
            tls: url.tls.then_some(tls),
            url,
            identity: u128::from_le_bytes(*identity.0.finish().first_chunk().expect("SHA-256 has 32 bytes")),
            options,
            watch: Watch::default(),
            slots: SlotMap::default(),
            sharding: Cell::new(sharding),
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

    /// Whether a call has to open a connection, which the calls to `other` would not use.
    pub fn must_connect_besides(&self, other: &Self) -> bool {
        self.identity != other.identity && !pool::has_connection(self.identity)
    }

    /// False if one script may touch any keys together. A call that fails with `Reach::Together` can make it true.
    #[inline]
    pub fn splits(&self) -> bool {
        !matches!(self.sharding.get(), Sharding::Unknown | Sharding::None)
    }

    /// Equal for keys that one script may touch together.
    pub fn group_of(&self, redis_key: &[u8]) -> u64 {
        match self.sharding.get() {
            Sharding::Unknown | Sharding::None => 0,
            Sharding::BySlot => cluster::slot_of(redis_key).into(),
            Sharding::ByTag => self.tag_hasher.hash_one(cluster::hash_tag(redis_key)),
            Sharding::ByKey => self.tag_hasher.hash_one(redis_key),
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
    #[inline(always)]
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
