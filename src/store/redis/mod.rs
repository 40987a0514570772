//! The store in Redis: one server, a primary that sentinels name, or a Cluster.

mod breaker;
mod budget;
mod cluster;
mod connection;
mod fault;
mod pool;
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
use self::fault::{Fault, Kind};
use self::pool::Pool;
use self::route::Need;
use self::script::Invocation;
use super::local::Segment;
use super::location::{Address, Login, RedisUrl, Topology};
use super::{Action, Check, Failure, Limit, Reach, Receipt, Selection};
use crate::algorithm::Rule;
use crate::input::Invalid;
use crate::time::Micros;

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
    pub fn is_breaker_open(&self, segment: &Segment) -> bool {
        let Topology::Cluster { seeds } = &self.url.topology else { return self.breaker(segment, None).is_open() };
        let primaries = self.pool().slots.primaries();
        (if primaries.is_empty() { seeds } else { &primaries })
            .iter()
            .any(|node| self.breaker(segment, Some(node)).is_open())
    }

    fn breaker<'a>(&self, segment: &'a Segment, node: Option<&Address>) -> Breaker<'a> {
        let mut tag = segment.seed().hasher();
        (self.identity, node).hash(&mut tag);
        Breaker::at(segment.row(tag.finish()))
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

impl Route<'_> {
    pub fn decide(
        &self,
        checks: &mut [Check],
        batch: Selection,
        action: Action,
        clock: Option<Micros>,
        budget: &mut Budget,
    ) -> Result<(), Failure> {
        let reply = self.send(&mut Invocation::decide(checks, batch, action, clock), budget);
        script::read_reply(reply.map_err(|fault| self.failure(fault))?, checks, batch, action)
            .inspect_err(|failure| self.notices.push_sparingly(self.segment, &failure.cause))
    }

    pub fn refund(&self, key: Vec<u8>, rule: &Rule, receipt: Receipt, budget: &mut Budget) -> Result<(), Failure> {
        self.send(&mut Invocation::refund(key, rule, receipt), budget).map(drop).map_err(|fault| self.failure(fault))
    }

    /// Peeks at a key of `limit` on every primary, and so proves that each runs scripts and takes writes.
    pub fn ping(&self, limit: &Limit, budget: &mut Budget) -> Result<(), Failure> {
        for (key, _) in self.key_for_each_primary(limit, budget)? {
            let checks = [Check::new(limit, key.as_bytes(), 0)];
            let mut invocation = Invocation::decide(&checks, Selection::only(0), Action::Peek, None);
            invocation.require_write();
            self.send(&mut invocation, budget).map_err(|fault| self.failure(fault))?;
        }
        Ok(())
    }

    /// The first `maxmemory-policy` under which a primary may drop keys, else `noeviction`. None if Redis won't say.
    pub fn eviction_policy(&self, limit: &Limit, budget: &mut Budget) -> Option<String> {
        for (key, known) in self.key_for_each_primary(limit, budget).ok()? {
            let primary = known.or_else(|| self.primary_for(key.as_bytes(), budget).ok())?;
            let reply =
                self.redis.pool().ask(&primary, self.redis.handshake(), budget, redis::cmd("INFO").arg("memory"));
            let info: redis::InfoDict = redis::from_redis_value(reply.ok()?).ok()?;
            let policy: String = info.get("maxmemory_policy")?;
            if info.get::<u64>("maxmemory")? > 0 && policy != "noeviction" {
                return Some(policy);
            }
        }
        Some("noeviction".to_owned())
    }

    fn key_for_each_primary(
        &self,
        limit: &Limit,
        budget: &mut Budget,
    ) -> Result<Vec<(String, Option<Address>)>, Failure> {
        let Topology::Cluster { seeds } = &self.redis.url.topology else { return Ok(vec![(String::new(), None)]) };
        self.refresh_slots(seeds, Need::Required, budget).map_err(|fault| self.failure(fault))?;
        let slots = &self.redis.pool().slots;
        let key_on = |primary: Address| {
            let lands = |key: &String| slots.primary_of(cluster::slot_of(&limit.redis_key(key.as_bytes())));
            // Enough numbers to reach every slot.
            let key = (0..200_000).map(|number| number.to_string()).find(|key| lands(key).as_ref() == Some(&primary));
            key.map(|key| (key, Some(primary)))
        };
        Ok(slots.primaries().into_iter().filter_map(key_on).collect())
    }

    fn failure(&self, fault: Fault) -> Failure {
        let failure = Failure::new(format!("Redis at {}: {}", self.redis.url, fault.cause));
        if fault.kind == Kind::TryAgain {
            return failure.reaching(Reach::Together);
        }
        // The breaker logs the others.
        if !fault.blames_server() {
            self.notices.push_sparingly(self.segment, &failure.cause);
        }
        failure
    }
}
