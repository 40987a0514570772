//! An operator's questions to every primary.

use super::route::Need;
use super::script::Invocation;
use super::{Budget, Route, cluster};
use crate::backend::location::{Address, Topology};
use crate::backend::{Action, Check, Limit, Selection};
use crate::failure::Failure;

impl Route<'_> {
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
}
