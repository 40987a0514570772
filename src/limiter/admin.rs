//! What an operator does to a store. No failure policy applies, and an open breaker is no excuse not to try.

use std::sync::atomic::Ordering::Relaxed;

use super::Store;
use super::denial_cache::DenialCache;
use crate::algorithm::Rule;
use crate::backend::{Action, Check, Limit, Selection};
use crate::failure::Failure;
use crate::host::{self, Attached};
use crate::time::Micros;

pub struct Stats {
    pub admitted: u64,
    pub denied: u64,
    pub denied_from_cache: u64,
    pub degraded: u64,
    pub breaker_open: bool,
    pub bytes_used: u64,
    pub bytes_total: u64,
}

pub struct Description<'a> {
    pub url: &'a str,
    pub prefix: &'a [u8],
    pub host_only: bool,
    pub user_id: u32,
    /// The file of the segment, and whether it exists yet.
    pub segment: Option<(std::path::PathBuf, bool)>,
}

impl Store {
    /// Resets or blocks one key.
    pub(super) fn administer(&self, mut check: Check, action: Action, clock: Option<Micros>) -> Result<(), Failure> {
        let host = self.host.get()?;
        check.id = check.limit.local_id(host.segment.seed(), check.key);
        let (id, checks, only) = (check.id, &mut [check], Selection::only(0));
        let Some(route) = self.route(&host.segment, true) else {
            return self.local(usable(&host)?).decide(checks, only, action, clock);
        };
        if action == Action::Reset {
            // What an outage counted here would otherwise come back in the next one.
            let _ = self.local(&host).decide(checks, only, action, clock);
        }
        let done = route.decide(checks, only, action, clock, &mut self.budget());
        DenialCache::forget(&host.segment, id);
        done
    }

    pub fn ping(&self) -> Result<(), Failure> {
        let (host, limit) = (self.host.get()?, self.probe_limit());
        match self.route(&host.segment, true) {
            Some(route) => route.ping(&limit, false, &mut self.budget()),
            None => {
                let checks = &mut [Check::new(&limit, b"", 0)];
                self.local(usable(&host)?).decide(checks, Selection::only(0), Action::Peek, None)
            }
        }
    }

    pub fn stats(&self) -> Result<Stats, Failure> {
        let host = self.host.get()?;
        let (local, counters) = (self.local(&host), self.counters(&host.segment));
        // A stuck lock only leaves expired state in the count.
        let _ = local.tidy();
        let (bytes_used, bytes_total) = local.bytes();
        Ok(Stats {
            admitted: counters.admitted.load(Relaxed),
            denied: counters.denied.load(Relaxed),
            denied_from_cache: counters.denied_from_cache.load(Relaxed),
            degraded: counters.degraded.load(Relaxed),
            breaker_open: self.redis.as_ref().is_some_and(|redis| redis.is_breaker_open(host.segment.signals())),
            bytes_used,
            bytes_total,
        })
    }

    /// Neither connects nor creates a segment.
    pub fn describe(&self) -> Description<'_> {
        Description {
            url: &self.url,
            prefix: &self.prefix,
            host_only: self.redis.is_none(),
            user_id: host::user_id(),
            segment: self.host.path().map(|path| {
                let exists = path.exists();
                (path, exists)
            }),
        }
    }

    pub fn eviction_policy(&self) -> Option<String> {
        self.redis.as_ref()?;
        let host = self.host.get().ok()?;
        self.route(&host.segment, true)?.eviction_policy(&self.probe_limit(), &mut self.budget())
    }

    /// A limit whose keys are only ever peeked at.
    fn probe_limit(&self) -> Limit {
        let limit = Rule::fixed_window(0, 1.0, true).and_then(|rule| Limit::new(&self.prefix, rule, None, 0.0));
        limit.expect("these parameters are in range")
    }
}

fn usable(host: &Attached) -> Result<&Attached, Failure> {
    host.refusal.clone().map_or(Ok(host), Err)
}
