//! What the primaries tell an operator of their settings and keys. Each answer is none if Redis won't say.

use std::collections::BTreeSet;

use percent_encoding::percent_decode;
use redis::{Cmd, FromRedisValue, InfoDict};

use super::{Budget, Route, pool};
use crate::backend::Limit;
use crate::backend::location::Address;
use crate::time::{self, SECOND};

/// What follows the prefix in the key of a list of denials.
const LIST: &str = "{denied}1:entries";

impl Route<'_> {
    /// The first `maxmemory-policy` under which a primary may drop keys, else `noeviction`.
    pub fn eviction_policy(&self, limit: &Limit, budget: &mut Budget) -> Option<String> {
        for primary in self.primaries(limit, budget)? {
            let info: InfoDict = self.answer(&primary, redis::cmd("INFO").arg("memory"), budget)?;
            let policy: String = info.get("maxmemory_policy")?;
            if info.get::<u64>("maxmemory")? > 0 && policy != "noeviction" {
                return Some(policy);
            }
        }
        Some("noeviction".to_owned())
    }

    /// Whether a primary has neither an append-only file nor snapshots.
    pub fn saves_nothing(&self, limit: &Limit, budget: &mut Budget) -> Option<bool> {
        for primary in self.primaries(limit, budget)? {
            let info: InfoDict = self.answer(&primary, redis::cmd("INFO").arg("persistence"), budget)?;
            if info.get::<u8>("aof_enabled")? == 0 {
                let (_name, snapshots): (String, String) =
                    self.answer(&primary, redis::cmd("CONFIG").arg("GET").arg("save"), budget)?;
                if snapshots.is_empty() {
                    return Some(true);
                }
            }
        }
        Some(false)
    }

    /// The prefixes that have a list of denials, as far as a second's search finds them.
    pub fn listed_prefixes(&self, limit: &Limit, budget: &mut Budget) -> Option<Vec<Vec<u8>>> {
        let (mut prefixes, deadline) = (BTreeSet::new(), time::monotonic_now() + SECOND);
        for primary in self.primaries(limit, budget)? {
            let mut cursor = 0;
            loop {
                let mut scan = redis::cmd("SCAN");
                scan.arg(cursor).arg("MATCH").arg(format!("*{LIST}")).arg("COUNT").arg(1000);
                let keys: Vec<Vec<u8>>;
                (cursor, keys) = self.answer::<(u64, _)>(&primary, &scan, budget)?;
                // A prefix's braces are escaped, so one here belongs to a client's key.
                let heads = keys.iter().filter_map(|key| key.strip_suffix(LIST.as_bytes()));
                prefixes.extend(heads.filter(|head| !head.contains(&b'{')).map(|head| percent_decode(head).collect()));
                if cursor == 0 || time::monotonic_now() > deadline {
                    break;
                }
            }
        }
        Some(prefixes.into_iter().collect())
    }

    fn answer<T: FromRedisValue>(&self, primary: &Address, question: &Cmd, budget: &mut Budget) -> Option<T> {
        redis::from_redis_value(pool::ask(primary, self.handshake(), budget, question).ok()?).ok()
    }
}
