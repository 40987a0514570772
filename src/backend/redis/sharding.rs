//! Which keys one script may touch together, and how a worker finds that out.
//!
//! A proxy that shards, such as twemproxy, runs a script on its first key's shard without a look at the other keys.
//! It does spread a plain command over the shards, and that command then misses most of the keys that a script wrote.

use std::hash::{BuildHasher, RandomState};

use redis::Value;

use super::fault::{Fault, Kind};
use super::probe::Probe;
use super::{Budget, Route, pool};
use crate::failure::{Failure, Reach};
use crate::time;

/// Two shards pass for one server once in eight million checks.
const MARKS: usize = 24;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sharding {
    /// No call has needed to know yet.
    Unknown,
    None,
    /// A Cluster, or a server that refuses keys of different slots as a Cluster does.
    BySlot,
    /// A proxy that hashes what is in a key's braces.
    ByTag,
    /// A proxy that hashes the whole key, or that can't remove several keys at once.
    ByKey,
}

impl Route<'_> {
    /// Fails with `Reach::Together` unless one script may touch all of these keys.
    pub(super) fn check_together(&self, keys: &[Vec<u8>], budget: &mut Budget) -> Result<(), Failure> {
        let redis = self.redis;
        if redis.sharding.get() == Sharding::Unknown {
            match self.find_sharding(&keys[0], budget) {
                Ok(found) => redis.sharding.set(found),
                Err(fault) if fault.blames_server() => return Err(self.failure(fault).in_doubt(false)),
                // The server may refuse only the check. Each key alone is safe anywhere.
                Err(fault) => return Err(Failure::new(fault.cause).reaching(Reach::Together)),
            }
        }
        let group = redis.group_of(&keys[0]);
        if keys[1..].iter().all(|key| redis.group_of(key) == group) {
            return Ok(());
        }
        Err(Failure::new("the keys are on different shards").reaching(Reach::Together))
    }

    /// Asks the server, with short-lived keys that have the same prefix as `key`.
    #[cold]
    pub(super) fn find_sharding(&self, key: &[u8], budget: &mut Budget) -> Result<Sharding, Fault> {
        let mut find = || {
            Ok(if self.stay_together(&keys_with_own_tags(key, MARKS), budget)? {
                Sharding::None
            } else if self.stay_together(&keys_with_one_tag(key, MARKS), budget)? {
                Sharding::ByTag
            } else {
                Sharding::ByKey
            })
        };
        find().or_else(|fault: Fault| match fault.kind {
            Kind::CrossSlot => Ok(Sharding::BySlot),
            _ => Err(fault),
        })
    }

    fn stay_together(&self, keys: &[Vec<u8>], budget: &mut Budget) -> Result<bool, Fault> {
        let run = |job, budget: &mut Budget| self.send(&Probe { keys, job, both_ways: false }, budget);
        run("mark", budget)?;
        let (server, unlink) =
            (self.primary_for(&keys[0], budget)?, redis::cmd("UNLINK").arg(keys).get_packed_command());
        let removed = pool::with_connection(&server, self.handshake(), budget, &mut false, |connection, budget| {
            budget.reply.wait_for(|deadline| connection.call(&unlink, deadline))
        });
        match removed {
            Ok(count) if count == Value::Int(keys.len() as i64) => Ok(true),
            // A proxy may hang up on a command that it doesn't know, and has an error for a shard that is down.
            Ok(_) | Err(Fault { kind: Kind::Closed | Kind::Unlisted, .. }) => run("unmark", budget).map(|_| false),
            Err(fault) => Err(fault),
        }
    }
}

/// Keys under the prefix of `key` that no limit has, and that a proxy would spread over its shards.
pub(super) fn keys_with_own_tags(key: &[u8], count: usize) -> Vec<Vec<u8>> {
    (0..count).map(|_| mark(key, random(), 0)).collect()
}

fn keys_with_one_tag(key: &[u8], count: usize) -> Vec<Vec<u8>> {
    let tag = random();
    (0..count).map(|_| mark(key, tag, random())).collect()
}

fn mark(key: &[u8], tag: u64, suffix: u64) -> Vec<u8> {
    let prefix = key.split(|&byte| byte == b'{').next().unwrap_or_default();
    [prefix, format!("{{:{tag:x}}}:ping{suffix:x}").as_bytes()].concat()
}

/// Checks that run at once must not take each other's marks. And twemproxy's default hash puts names that differ only
/// in their last letters on one shard.
fn random() -> u64 {
    RandomState::new().hash_one((std::process::id(), time::monotonic_now()))
}
