//! What an operator asks of a store. No failure policy applies, and an open breaker is no excuse not to try.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;

use super::Store;
use super::counts::Counters;
use crate::algorithm::Rule;
use crate::backend::local::Table;
use crate::backend::redis::{Budget, Route};
use crate::backend::{Action, Answer, Backend, Key, Limit, Options, Request};
use crate::failure::Failure;
use crate::host::{self, Host, LimitCounts, Reported, Site};
use crate::time::{self, Micros, SECOND};

const MEANWHILE: &str = "Until that is mended, limits follow their onFailure.";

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
    pub segment: Option<PathBuf>,
    pub segment_exists: bool,
    pub segment_problem: Option<Failure>,
}

impl Store {
    pub fn ping(&self) -> Result<(), Failure> {
        let (host, limit) = (self.operators_host()?, self.probe_limit());
        let Some(route) = self.route(&host, true) else {
            let request =
                Request { limit: &limit, rule: *limit.rule(), key: Key::Whole(b""), id: 0, cost: 0, holder: 0 };
            return Table(self.context(&host, None)).decide(&[request], Action::Peek, &mut [Answer::default()]);
        };
        let uses_slots = Counters::of(&host, self.tag(&host)).degraded_slots.load(Relaxed) > 0;
        route.ping(&limit, uses_slots, &mut self.budget())
    }

    pub fn stats(&self) -> Result<Stats, Failure> {
        Ok(self.stats_on(&*self.operators_host()?))
    }

    /// The same, but zeros where there is no segment yet. A look by the wrong Unix user must not leave one behind.
    pub fn stats_as_found(&self) -> Result<Stats, Failure> {
        Ok(self.stats_on(&*self.host.get_without_creating()?))
    }

    /// Whether this host has limited nothing under this URL and prefix, also before a reboot that kept its counts.
    pub fn is_unused(&self) -> Result<bool, Failure> {
        let host = self.host.get_without_creating()?;
        let Counters { admitted, denied, degraded, .. } = Counters::of(&host, self.tag(&host));
        let has_counted = [admitted, denied, degraded].iter().any(|counter| counter.load(Relaxed) > 0);
        Ok(!has_counted && !host.knows_store(self.tag(&host), self.timeout))
    }

    fn stats_on(&self, host: &Host) -> Stats {
        Table(self.context(host, None)).sweep();
        let (bytes_used, bytes_total) = host.segment.table_bytes();
        let counters = Counters::of(host, self.tag(host));
        Stats {
            admitted: counters.admitted.load(Relaxed),
            denied: counters.denied.load(Relaxed),
            denied_from_cache: counters.denied_from_cache.load(Relaxed),
            degraded: counters.degraded.load(Relaxed),
            breaker_open: self.redis.as_ref().is_some_and(|redis| redis.is_breaker_open(host.signals())),
            bytes_used,
            bytes_total,
            limits: host.all_limit_counts(self.tag(host)),
        }
    }

    /// This host's most reported labels, most first.
    pub fn top(&self, clock: Option<Micros>) -> Result<Vec<Reported>, Failure> {
        let host = self.operators_host()?;
        Ok(host.most_reported(self.tag(&host), clock.unwrap_or_else(time::unix_now)))
    }

    /// Neither connects nor creates a segment.
    pub fn describe(&self) -> Description<'_> {
        let site = self.host.site();
        Description {
            url: &self.url,
            prefix: &self.prefix,
            host_only: self.redis.is_none(),
            user_id: site.as_ref().map_or_else(host::user_id, Site::user_id),
            segment_exists: site.is_some() && !self.host.is_unused(),
            segment: site.map(|site| site.path),
            segment_problem: self.host.foresee_problem(),
        }
    }

    pub fn eviction_policy(&self) -> Option<String> {
        self.survey(|route, limit, budget| route.eviction_policy(limit, budget))
    }

    /// To Redis and back, on a connection that is open.
    pub fn round_trip(&self) -> Option<Micros> {
        self.survey(|route, limit, budget| route.round_trip(limit, budget))
    }

    /// Some of the prefixes under which this Redis has a list of denials.
    pub fn listed_prefixes(&self) -> Vec<Vec<u8>> {
        self.survey(|route, limit, budget| route.listed_prefixes(limit, budget)).unwrap_or_default()
    }

    fn survey<T>(&self, ask: impl FnOnce(Route, &Limit, &mut Budget) -> Option<T>) -> Option<T> {
        self.redis.as_ref()?;
        let host = self.operators_host().ok()?;
        ask(self.route(&host, true)?, &self.probe_limit(), &mut self.budget())
    }

    /// What is wrong, or works today and will hurt later. Each is a sentence with its remedy.
    pub fn diagnose(&self) -> Vec<String> {
        let mut warnings = self.diagnose_host();
        if self.redis.is_some() {
            warnings.extend(self.diagnose_redis());
        }
        warnings
    }

    pub fn diagnose_host(&self) -> Vec<String> {
        let host = match self.host.get_without_creating() {
            Ok(host) => host,
            Err(failure) => return vec![format!("{failure}.")],
        };
        Table(self.context(&host, None)).sweep();
        self.host.diagnose(&host, self.redis.is_none().then_some(&self.prefix))
    }

    fn diagnose_redis(&self) -> Vec<String> {
        let host = match self.ping().and_then(|()| self.operators_host()) {
            Ok(host) => host,
            Err(failure) if failure.has_timed_out => {
                return vec![format!("{failure}. If it is only far away, raise timeoutSeconds. {MEANWHILE}")];
            }
            Err(failure) => return vec![format!("{failure}. {MEANWHILE}")],
        };
        let eviction = match self.eviction_policy().as_deref() {
            Some("noeviction") => None,
            Some(policy) => Some(format!(
                "Redis's maxmemory-policy is {policy}, so it drops live limits when it is full. Use noeviction."
            )),
            None => Some(
                "Redis did not tell its eviction policy: its ACL or a proxy refuses INFO. Check that it is noeviction."
                    .into(),
            ),
        };
        let loss = (self.survey(|route, limit, budget| route.saves_nothing(limit, budget)) == Some(true)).then(|| {
            "Redis saves nothing to disk, so its restart renews every quota and lock-out. Set appendonly yes."
                .to_owned()
        });
        let list = self.redis_list(&host, true).filter(|_| self.lists_denials);
        let list_refusal = list.and_then(|list| list.probe().err()).map(|failure| format!("{failure}."));
        // An operator's store may be more patient than the application's.
        let round_trip = self.round_trip();
        let distance =
            round_trip.filter(|&round_trip| round_trip > self.timeout.min(SECOND / 4) * 4 / 5).map(|round_trip| {
                format!(
                    "A round trip to Redis takes {} ms. Keep timeoutSeconds well above that: its default is 0.25.",
                    round_trip / 1000
                )
            });
        [distance, eviction, loss, list_refusal].into_iter().flatten().collect()
    }

    /// Any Unix user may look at Redis. A segment made for that would stay, and take the room that the workers' needs.
    pub(super) fn operators_host(&self) -> Result<Rc<Host>, Failure> {
        if self.redis.is_some() { self.host.get_without_creating() } else { self.host.get() }
    }

    /// A limit that is never charged.
    fn probe_limit(&self) -> Limit {
        let limit =
            Rule::fixed_window(0, 1.0, true).and_then(|rule| Limit::new(&self.prefix, rule, Options::default()));
        limit.expect("these parameters are in range")
    }
}
