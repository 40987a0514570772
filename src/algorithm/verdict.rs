//! Turns what a store read into what the caller is told.

use super::{Rule, State, Tally};
use crate::time::{Micros, SECOND};

/// One key as a store has it, brought up to `now`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Reading {
    pub now: Micros,
    pub state: State,
    pub locked_until: Micros,
    /// Drawn when the state is created, so that a charge from before a reset is not refunded into what follows.
    pub generation: u16,
    pub elsewhere: Elsewhere,
}

/// Use of the key that its state could not take in, and when the last of it ends.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Elsewhere {
    pub used: u64,
    pub until: Micros,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Verdict {
    pub allowed: bool,
    pub limit: u64,
    pub used: i64,
    pub remaining: u64,
    /// None if the cost can never fit.
    pub retry_after: Option<Micros>,
    pub reset_after: Micros,
    pub now: Micros,
}

impl Reading {
    #[inline]
    pub fn of_unseen_key(rule: &Rule, now: Micros) -> Self {
        Self { now, state: rule.advance(State::default(), now), ..Self::default() }
    }

    #[inline]
    pub fn is_locked(&self) -> bool {
        self.locked_until > self.now
    }

    #[inline(always)]
    pub fn used(&self, rule: &Rule) -> i64 {
        rule.in_use(self.state, self.now) + self.elsewhere.used as i64
    }

    #[inline(always)]
    pub fn has_room(&self, rule: &Rule, cost: u64) -> bool {
        cost == 0 || self.used(rule) + cost as i64 <= rule.limit as i64
    }

    /// When a cost of at most the limit fits. That may be in the past.
    pub fn room_at(&self, rule: &Rule, cost: u64) -> Micros {
        if self.has_room(rule, cost) {
            return 0;
        }
        let target = rule.limit - cost;
        let is_over = rule.in_use(self.state, self.now) > target as i64;
        self.elsewhere.until.max(if is_over { rule.time_when_at_most(self.state, target) } else { 0 })
    }

    pub fn verdict(&self, rule: &Rule, cost: u64, allowed: bool) -> Verdict {
        let used = self.used(rule);
        let wait_until = |time: Micros| time.max(self.locked_until).saturating_sub(self.now);
        // A slot may be released at any moment.
        let latest_retry = if rule.holds_slots() { self.now + SECOND } else { Micros::MAX };
        let retry_after = || wait_until(self.room_at(rule, cost).min(latest_retry));
        let is_open_tally = rule.is_tally() && Tally::from(self.state).is_open;
        Verdict {
            allowed,
            limit: rule.limit,
            used,
            remaining: if self.is_locked() { 0 } else { (rule.limit as i64 - used).max(0) as u64 },
            retry_after: if allowed { Some(0) } else { (cost <= rule.limit).then(retry_after) },
            reset_after: wait_until(if is_open_tally { self.state.stamp } else { self.room_at(rule, rule.limit) }),
            now: self.now,
        }
    }
}
