//! What was really used of one limit, and so the least and the most that Redis may hold in the end.

use std::collections::HashMap;

use super::worker::{Definition, Outcome};

pub struct Account {
    pub definition: Definition,
    /// By ticket, from the start of its attempt.
    charges: HashMap<usize, Charge>,
    /// What the calls that timed out may have added: a charge made twice, a lost refund or a lost slice.
    slack: u64,
    asked_in_all: u64,
    /// By host. Another host may not have heard of it, and Redis may not have either.
    given_back: HashMap<usize, u64>,
    /// Rises by a call's cost as it begins and as it ends.
    pub activity: u64,
    /// The most activity during one message's flight. A host cannot tell how much of that the reply has counted.
    overlap: u64,
    /// Whether use, calls under way and slack together have ever passed the limit, as far as one host could tell.
    has_passed_limit: bool,
}

struct Charge {
    host: usize,
    /// These differ while a call that changes it is under way, and for good if its worker dies then.
    least: u64,
    most: u64,
    /// The part of `least` that had to fit in the limit.
    admitted: u64,
    is_degraded: bool,
    is_reset: bool,
}

impl Account {
    pub fn new(definition: Definition) -> Self {
        let (charges, given_back) = Default::default();
        Self {
            definition,
            charges,
            slack: 0,
            asked_in_all: 0,
            given_back,
            activity: 0,
            overlap: 0,
            has_passed_limit: false,
        }
    }

    pub fn begin_attempt(&mut self, ticket: usize, host: usize, cost: u64) {
        let charge = Charge { host, least: 0, most: cost, admitted: 0, is_degraded: false, is_reset: false };
        self.charges.insert(ticket, charge);
        self.asked_in_all += cost;
        self.activity += cost;
        self.given_back.entry(host).or_default();
        self.note_peak();
    }

    /// Says what is wrong with an admission.
    pub fn end_attempt(&mut self, ticket: usize, outcome: Outcome) -> Result<(), String> {
        let charge = self.charges.get_mut(&ticket).unwrap();
        self.activity += charge.most;
        if !outcome.is_allowed {
            charge.most = 0;
            return Ok(());
        }
        (charge.least, charge.admitted, charge.is_degraded) = (charge.most, charge.most, outcome.is_degraded);
        let (host, limit) = (charge.host, self.definition.rule.limit);
        let by_host = self.sum(|charge| if charge.host == host { charge.admitted } else { 0 });
        let by_redis = self.sum(|charge| if charge.is_degraded { 0 } else { charge.admitted });
        if by_host.max(by_redis) > limit {
            return Err(format!("one too many: {by_host} by one host and {by_redis} by Redis, of {limit}"));
        }
        Ok(())
    }

    pub fn begin_change(&mut self, ticket: usize, cost: u64) {
        let charge = self.charges.get_mut(&ticket).unwrap();
        (charge.least, charge.most) = (charge.least.min(cost), charge.most.max(cost));
        charge.admitted = charge.admitted.min(cost);
        self.activity += charge.most - charge.least;
        self.note_peak();
    }

    pub fn end_change(&mut self, ticket: usize, cost: u64) {
        let charge = self.charges.get_mut(&ticket).unwrap();
        self.activity += charge.most - charge.least;
        *self.given_back.get_mut(&charge.host).unwrap() += charge.most - cost;
        (charge.least, charge.most) = (cost, cost);
    }

    pub fn end_flight(&mut self, activity_before: u64) {
        self.overlap = self.overlap.max(self.activity - activity_before);
        self.note_peak();
    }

    /// A message of a call about this ticket has timed out. A slot is never lost that way.
    pub fn doubt(&mut self, ticket: usize) {
        if !self.definition.rule.holds_slots() {
            self.slack += self.charges[&ticket].most - self.charges[&ticket].least;
        }
        self.doubt_slice();
    }

    /// A slice is at most twice what was asked for since the last.
    pub fn doubt_slice(&mut self) {
        self.slack += if self.definition.is_leased { 2 * self.asked_in_all } else { 0 };
        self.note_peak();
    }

    /// A reset may take effect now. It may also have been lost, so only the least that is used falls.
    pub fn reset(&mut self) {
        self.charges.values_mut().for_each(|charge| charge.is_reset = true);
        // A refund of use from before it may be lost.
        self.slack += self.charges.values().map(|charge| charge.most).sum::<u64>();
        self.note_peak();
    }

    /// Slots come and go, and a leased limit has room set aside, so these may deny at other times too.
    pub fn may_deny(&self) -> bool {
        self.has_passed_limit || self.definition.rule.holds_slots() || self.definition.is_leased
    }

    pub fn check_end(&self, used: u64, is_locked_out: bool) -> Result<(), String> {
        let (least, most) = (self.sum(|charge| charge.least), self.most());
        // A bucket counts slices as held for as long as their lease lasts.
        let is_leased_bucket = self.definition.is_leased && self.definition.rule.is_bucket();
        if used < least || used > most && !is_leased_bucket {
            return Err(format!("Redis holds {used}, not {least} to {most}"));
        }
        if is_locked_out && !self.has_passed_limit {
            return Err(format!("it is locked out at {used} of {}", self.definition.rule.limit));
        }
        Ok(())
    }

    fn most(&self) -> u64 {
        self.charges.values().map(|charge| charge.most).sum::<u64>() + self.slack
    }

    fn note_peak(&mut self) {
        let by_other_hosts = self.given_back.values().sum::<u64>() - self.given_back.values().min().unwrap_or(&0);
        self.has_passed_limit |= self.most() + by_other_hosts + self.overlap > self.definition.rule.limit;
    }

    fn sum(&self, amount: impl Fn(&Charge) -> u64) -> u64 {
        self.charges.values().filter(|charge| !charge.is_reset).map(amount).sum()
    }
}
