//! What an operator asks of a store. No failure policy applies, and an open breaker is no excuse not to try.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;

use super::Store;
use super::counts::Counters;
use crate::algorithm::Rule;
use crate::backend::local::Table;
use crate::backend::{Action, Answer, Backend, Key, Limit, Options, Request};
use crate::failure::Failure;
use crate::host::{self, LimitCounts, Reported};
use crate::time::{self, Micros};

pub struct Stats {
    pub admitted: u64,
    pub denied: u64,
    pub denied_from_cache: u64,
    pub degraded: u64,
    pub breaker_open: bool,
    pub bytes_used: u64,
    pub bytes_total: u64,
    pub limits: BTreeMap<Vec<u8>, LimitCounts>,
}

pub struct Description<'a> {
    pub url: &'a str,
    pub prefix: &'a [u8],
    pub host_only: bool,
    pub user_id: u32,
    pub segment: Option<&'a Path>,
    pub segment_exists: bool,
    pub segment_problem: Option<Failure>,
}

impl Store {
    pub fn ping(&self) -> Result<(), Failure> {
        let (host, limit) = (self.host.get()?, self.probe_limit());
        let Some(route) = self.route(&host, true) else {
            let request =
                Request { limit: &limit, rule: *limit.rule(), key: Key::Whole(b""), id: 0, cost: 0, holder: 0 };
            return Table(self.context(&host, None)).decide(&[request], Action::Peek, &mut [Answer::default()]);
        };
        let uses_slots = Counters::of(&host, self.tag(&host)).degraded_slots.load(Relaxed) > 0;
        route.ping(&limit, uses_slots, &mut self.budget())
    }

    pub fn stats(&self) -> Result<Stats, Failure> {
        let host = self.host.get()?;
        let (bytes_used, bytes_total) = Table(self.context(&host, None)).bytes();
        let counters = Counters::of(&host, self.tag(&host));
        Ok(Stats {
            admitted: counters.admitted.load(Relaxed),
            denied: counters.denied.load(Relaxed),
            denied_from_cache: counters.denied_from_cache.load(Relaxed),
            degraded: counters.degraded.load(Relaxed),
            breaker_open: self.redis.as_ref().is_some_and(|redis| redis.is_breaker_open(host.signals())),
            bytes_used,
            bytes_total,
            limits: host.all_limit_counts(self.tag(&host)),
        })
    }

    /// This host's most reported labels, most first.
    pub fn top(&self, clock: Option<Micros>) -> Result<Vec<Reported>, Failure> {
        let host = self.host.get()?;
        Ok(host.most_reported(self.tag(&host), clock.unwrap_or_else(time::unix_now)))
    }

    /// A report that cannot be counted is not worth failing a request for.
    pub(super) fn report(&self, name: &[u8], label: &[u8], clock: Option<Micros>) {
        let Ok(host) = self.host.get() else { return };
        let timeout = self.context(&host, clock).timeout;
        let _ = host.report(self.tag(&host), name, label, clock.unwrap_or_else(time::unix_now), timeout);
    }

    /// Neither connects nor creates a segment.
    pub fn describe(&self) -> Description<'_> {
        let segment = self.host.path.as_deref();
        Description {
            url: &self.url,
            prefix: &self.prefix,
            host_only: self.redis.is_none(),
            user_id: host::user_id(),
            segment,
            segment_exists: segment.is_some_and(Path::exists),
            segment_problem: self.host.foresee_problem(),
        }
    }

    pub fn eviction_policy(&self) -> Option<String> {
        self.redis.as_ref()?;
        let host = self.host.get().ok()?;
        self.route(&host, true)?.eviction_policy(&self.probe_limit(), &mut self.budget())
    }

    /// A limit that is never charged.
    fn probe_limit(&self) -> Limit {
        let limit =
            Rule::fixed_window(0, 1.0, true).and_then(|rule| Limit::new(&self.prefix, rule, Options::default()));
        limit.expect("these parameters are in range")
    }
}
