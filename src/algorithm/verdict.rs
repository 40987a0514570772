//! Turns what a store read into what the caller is told.

use super::{Rule, State};
use crate::time::Micros;

/// One key as a store found it, brought up to `now` but not yet charged.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Reading {
    pub now: Micros,
    pub state: State,
    pub locked_until: Micros,
    /// Drawn when the state is created, so that a charge from before a reset is not refunded into what follows.
    pub generation: u16,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Verdict {
    pub allowed: bool,
    pub limit: u64,
    pub used: u64,
    pub remaining: u64,
    /// None if the cost can never fit.
    pub retry_after: Option<Micros>,
    pub reset_after: Micros,
    pub now: Micros,
}

impl Reading {
    #[inline]
    pub fn is_locked(&self) -> bool {
        self.locked_until > self.now
    }

    #[inline]
    pub fn has_room(&self, rule: &Rule, cost: u64) -> bool {
        cost <= rule.limit.saturating_sub(rule.in_use(self.state, self.now))
    }

    #[inline]
    pub fn admits(&self, rule: &Rule, cost: u64) -> bool {
        !self.is_locked() && self.has_room(rule, cost)
    }

    pub fn verdict(&self, rule: &Rule, cost: u64, charged: bool) -> Verdict {
        let allowed = self.admits(rule, cost);
        let state = if charged { rule.charge(self.state, self.now, cost) } else { self.state };
        let used = rule.in_use(state, self.now);
        // `remaining` never falls below 0, so asking for none of it waits for a lock-out alone.
        let wait_for_remaining = |wanted: u64| {
            let target = rule.limit - wanted;
            let room_at = if wanted > 0 && used > target { rule.time_when_at_most(state, target) } else { 0 };
            room_at.max(self.locked_until).saturating_sub(self.now)
        };
        Verdict {
            allowed,
            limit: rule.limit,
            used,
            remaining: if self.is_locked() { 0 } else { rule.limit.saturating_sub(used) },
            retry_after: if allowed { Some(0) } else { (cost <= rule.limit).then(|| wait_for_remaining(cost)) },
            reset_after: wait_for_remaining(rule.limit),
            now: self.now,
        }
    }
}
