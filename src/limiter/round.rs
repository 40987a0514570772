//! One decision from start to end.
//!
//! Checks that cannot be decided in one step (across Cluster slots, or when some have failed) are charged in
//! turn, and given back if a later one denies. That may briefly deny too many, but never admits too many.

use std::sync::atomic::Ordering::Relaxed;

use super::denial_cache::DenialCache;
use super::{OnFailure, Part, Store};
use crate::algorithm::Reading;
use crate::backend::redis::{Budget, Route};
use crate::backend::table::overflow;
use crate::backend::{Action, Check, Limit, Receipt, Selection};
use crate::failure::{Failure, Reach};
use crate::host::Attached;
use crate::time::{self, Micros, SECOND};

#[derive(Default)]
pub struct Outcome {
    pub allowed: bool,
    /// The checks that the store could not answer.
    pub degraded: Selection,
    /// Those of them that an overflow counter answered.
    overflowed: Selection,
}

/// Where a charge went.
#[derive(Clone, Copy)]
pub enum Ledger {
    Store,
    StandIn,
    Overflow,
}

impl Outcome {
    pub fn ledger_of(&self, index: usize) -> Ledger {
        match (self.degraded.has(index), self.overflowed.has(index)) {
            (false, _) => Ledger::Store,
            (true, false) => Ledger::StandIn,
            (true, true) => Ledger::Overflow,
        }
    }
}

struct Round<'a> {
    store: &'a Store,
    host: &'a Attached,
    clock: Option<Micros>,
    /// Stops charging once any check has denied.
    action: Action,
    outcome: Outcome,
    failure: Option<Failure>,
}

#[inline]
pub fn decide(parts: &[Part], checks: &mut [Check], action: Action, clock: Option<Micros>) -> Result<Outcome, Failure> {
    let store = &*parts[0].limiter.store;
    let host = store.host.get()?;
    for check in checks.iter_mut() {
        check.id = check.limit.local_id(host.segment.seed(), check.key);
    }
    let outcome = Outcome { allowed: true, ..Outcome::default() };
    let mut round = Round { store, host: &host, clock, action, outcome, failure: None };
    let counters = store.counters(&host.segment);
    let mut budget = store.budget();

    match store.route(&host.segment, false) {
        None => round.ask_segment(checks),
        Some(route) => {
            let lifetime = if clock.is_none() && action.charges() { store.denial_cache } else { 0 };
            let mut cache = DenialCache::new(&host.segment, route.redis.identity, lifetime, action);
            if cache.recall(checks) {
                round.outcome.allowed = false;
                counters.denied_from_cache.fetch_add(1, Relaxed);
            } else {
                round.ask_redis(&route, checks, cache.known_denier, &mut budget);
                cache.learn(checks, !round.outcome.allowed && round.failure.is_none());
            }
        }
    }
    let thrown = round.failure.take().and_then(|failure| round.degrade(parts, checks, failure));
    if !round.outcome.allowed {
        round.take_back(checks, &mut budget);
    }

    if action != Action::Peek {
        if !round.outcome.degraded.is_empty() {
            counters.degraded.fetch_add(1, Relaxed);
        }
        if thrown.is_none() {
            (if round.outcome.allowed { counters.admitted } else { counters.denied }).fetch_add(1, Relaxed);
        }
    }
    thrown.map_or(Ok(round.outcome), Err)
}

impl Round<'_> {
    #[inline]
    fn ask_segment(&mut self, checks: &mut [Check]) {
        let all = Selection::all(checks.len());
        self.outcome.degraded = match &self.host.refusal {
            None => self.ask_table(checks, all),
            Some(refusal) => {
                self.report(refusal);
                self.failure = Some(refusal.clone());
                all
            }
        };
    }

    /// Returns the checks that the table could not answer.
    #[inline(always)]
    fn ask_table(&mut self, checks: &mut [Check], mut left: Selection) -> Selection {
        let (local, mut failed) = (self.store.local(self.host), Selection::default());
        while !left.is_empty() {
            let Err(failure) = local.decide(checks, left, self.action, self.clock) else {
                self.note_answers(checks, left);
                break;
            };
            self.report(&failure);
            let lost = self.note_failure(failure, left);
            (left, failed) = (left.without(lost), failed.with(lost));
        }
        failed
    }

    #[inline(never)]
    fn ask_redis(&mut self, route: &Route, checks: &mut [Check], likely_denier: usize, budget: &mut Budget) {
        let all = Selection::all(checks.len());
        let may_lock_out = self.action == Action::Attempt && checks.iter().any(|check| check.lockout > 0);
        if may_lock_out && route.redis.batch_with(0, checks, all) != all {
            // A charge that is about to be given back could get another call locked out, so look before charging.
            self.action = Action::Refuse;
            self.ask_in_batches(route, checks, likely_denier, budget);
            if !self.outcome.allowed {
                return;
            }
            self.action = Action::Attempt;
        }
        self.ask_in_batches(route, checks, likely_denier, budget);
    }

    /// Starts with the likely denier, after which nothing is charged only to be given back.
    fn ask_in_batches(&mut self, route: &Route, checks: &mut [Check], likely_denier: usize, budget: &mut Budget) {
        let all = Selection::all(checks.len());
        let (mut left, mut singly) = (all.without(self.outcome.degraded), Selection::default());
        while let Some(first) = if left.has(likely_denier) { Some(likely_denier) } else { { left }.next() } {
            let batch =
                if singly.has(first) { Selection::only(first) } else { route.redis.batch_with(first, checks, left) };
            let shares = if batch == all { 1 } else { 2 };
            match budget.with_share(shares, |budget| route.decide(checks, batch, self.action, self.clock, budget)) {
                Ok(()) => {
                    self.note_answers(checks, batch);
                    left = left.without(batch);
                }
                Err(Failure { reach: Reach::Together, .. }) if batch.count() > 1 => singly = singly.with(batch),
                Err(failure) => {
                    let lost = self.note_failure(failure, batch);
                    (left, self.outcome.degraded) = (left.without(lost), self.outcome.degraded.with(lost));
                }
            }
        }
    }

    /// Answers each failed check by its limiter's policy. Returns the failure if that is to throw it.
    #[cold]
    fn degrade(&mut self, parts: &[Part], checks: &mut [Check], failure: Failure) -> Option<Failure> {
        let degraded = self.outcome.degraded;
        let following = |policy| degraded.matching(|index| parts[index].limiter.on_failure == policy);
        if !following(OnFailure::Throw).is_empty() {
            self.outcome.allowed = false;
            return Some(failure);
        }
        self.answer_blindly(checks, following(OnFailure::Allow), true);
        self.answer_blindly(checks, following(OnFailure::Deny), false);

        let local = self.store.local(self.host);
        let mut left = following(OnFailure::Local);
        if self.store.stands_in(self.host) {
            left = self.ask_table(checks, left);
        }
        self.outcome.overflowed = left;
        if !left.is_empty() {
            match overflow::decide(&local, checks, left, self.action, self.clock) {
                Ok(()) => self.note_answers(checks, left),
                Err(_) => self.answer_blindly(checks, left, false),
            }
        }
        None
    }

    /// Reads as a free call on an unused key that, to deny it, is locked out for a second.
    fn answer_blindly(&mut self, checks: &mut [Check], selection: Selection, allowed: bool) {
        let now = self.clock.unwrap_or_else(time::unix_now);
        for index in selection {
            checks[index].cost = 0;
            checks[index].reading =
                Reading { now, locked_until: if allowed { 0 } else { now + SECOND }, ..Reading::default() };
        }
        self.note_answers(checks, selection);
    }

    #[inline]
    fn note_answers(&mut self, checks: &[Check], mut answered: Selection) {
        if !answered.all(|index| checks[index].charged || checks[index].is_admitted()) {
            self.outcome.allowed = false;
            self.action = self.action.once_denied();
        }
    }

    /// Returns the checks of `asked` that the failure has cost.
    fn note_failure(&mut self, failure: Failure, asked: Selection) -> Selection {
        let lost = if let Reach::One(index) = failure.reach { Selection::only(index) } else { asked };
        self.failure.get_or_insert(failure);
        lost
    }

    fn report(&self, failure: &Failure) {
        self.store.notices.push_sparingly(self.host.segment.signals(), &failure.cause);
    }

    #[inline]
    fn take_back(&self, checks: &mut [Check], budget: &mut Budget) {
        for (index, check) in checks.iter_mut().enumerate().filter(|(_, check)| check.charged) {
            let ledger = self.outcome.ledger_of(index);
            self.store.refund(check.limit, check.key, ledger, check.receipt(), budget);
            check.charged = false;
        }
    }
}

impl Store {
    /// A refund that cannot be made leaves the charge standing, which errs on the side of the limit.
    pub(super) fn refund(&self, limit: &Limit, key: &[u8], ledger: Ledger, receipt: Receipt, budget: &mut Budget) {
        let Ok(host) = self.host.get() else { return };
        let (id, local, rule) = (limit.local_id(host.segment.seed(), key), self.local(&host), &limit.rule);
        let _ = match (ledger, self.route(&host.segment, false)) {
            (Ledger::Store, Some(route)) => {
                let refunded = route.refund(limit.redis_key(key), rule, receipt, budget);
                DenialCache::forget(&host.segment, id);
                refunded
            }
            (Ledger::Overflow, _) => overflow::refund(&local, id, receipt),
            _ => local.refund(id, rule, receipt),
        };
    }
}
