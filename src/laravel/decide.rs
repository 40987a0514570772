//! Asks a limiter's parts together, so that all are charged or none.

use smallvec::SmallVec;

use super::{Part, Problem, Role, failures, rate_limiter};
use crate::backend::Action;
use crate::failure::Failure;
use crate::input::Invalid;
use crate::limiter::{self, Decision, NamedStates};
use crate::time::Micros;

type States<'a> = SmallVec<[limiter::Part<'a>; 4]>;

/// One that `has_response` is told later whether its `after()` counts the request. A login always is.
pub fn attempt(parts: &[&Part], has_response: bool, clock: Option<Micros>) -> Result<Decision, Problem> {
    for part in parts {
        part.defers_failures.set(part.counts_failures() && (has_response || part.limit.is_login));
    }
    // A client whom `RateLimiter::clear()` has freed shows as locked out, which costs the others no round trip.
    let mut with_marks = States::new();
    for part in parts {
        with_marks.extend(states_of(part, None));
        with_marks.extend(part.clear_mark.iter().map(|mark| limiter::Part { is_joined: true, ..mark.asked_for(0) }));
    }
    let mut decision = limiter::decide(&checked(with_marks, parts)?, Action::Attempt, clock)?;
    if decision.is_locked_out() && apply_clears(parts, clock)? {
        decision = limiter::decide(&states(parts, None), Action::Attempt, clock)?;
    }
    if !decision.is_allowed() && failures::stop_deferring_full(parts, &decision, clock)? {
        let refusal = limiter::decide(&states(parts, None), Action::Refuse, clock)?;
        decision = if refusal.is_allowed() { decision } else { refusal };
    }
    for (part, share) in parts.iter().zip(decision.parts()) {
        part.decision.replace(Some(share));
    }
    Ok(decision)
}

/// `cost` takes the place of each part's own.
pub fn states<'a>(parts: &[&'a Part], cost: Option<u64>) -> States<'a> {
    parts.iter().flat_map(|part| states_of(part, cost)).collect()
}

/// The same, if they can be decided together. One part's always can.
pub fn checked<'a>(states: States<'a>, parts: &[&Part]) -> Result<States<'a>, Invalid> {
    if parts.len() > 1 {
        let mut named = NamedStates::default();
        states.iter().try_for_each(|&state| named.add(Some(states[0].limiter), state))?;
    }
    Ok(states)
}

fn states_of(part: &Part, cost: Option<u64>) -> impl Iterator<Item = limiter::Part<'_>> {
    part.states.iter().enumerate().map(move |(index, state)| {
        let is_deferred = state.role == Role::Failures && part.defers_failures.get();
        limiter::Part {
            is_joined: index > 0,
            ..state.asked_for(if is_deferred { 0 } else { cost.unwrap_or(part.cost) })
        }
    })
}

/// Resets, blocks or unblocks.
pub fn administer(part: &Part, action: Action, clock: Option<Micros>) -> Result<(), Failure> {
    limiter::administer(&states(&[part], None), action, clock)
}

fn apply_clears(parts: &[&Part], clock: Option<Micros>) -> Result<bool, Failure> {
    parts.iter().try_fold(false, |is_any, part| Ok(rate_limiter::apply_clear(part, clock)? || is_any))
}

/// A limit of no length opens no window, but one that is open still holds. This drops its other states.
pub fn drop_closed(part: &mut Part, clock: Option<Micros>) -> Result<(), Failure> {
    for state in if part.has_window() { SmallVec::new() } else { std::mem::take(&mut part.states) } {
        let verdict = state.decide(Action::Peek, 0, clock)?.verdict();
        if verdict.reset_after > 0 || !verdict.allowed {
            part.states.push(state);
        }
    }
    Ok(())
}

impl Part {
    /// Gives back what its attempt was charged.
    pub fn refund(&self) {
        self.decision.borrow().iter().for_each(Decision::refund);
        self.is_refunded.set(true);
    }

    /// Charges the counts of failures that its attempt has deferred, unless that has been refunded or settled.
    pub fn fail(&self, clock: Option<Micros>) -> Result<(), Invalid> {
        self.decision.borrow().iter().try_for_each(|share| share.settle(self.cost, clock))
    }

    /// Whether it would only repeat what an earlier middleware of the route has charged: the same limiter, key and
    /// options. A shadow has the enforced limit's count, so its charge would deny the client. Whichever comes first,
    /// only the enforced one's stands.
    pub fn repeats(&self, earlier: &Self) -> bool {
        let is_same_count = (&self.name, &self.key, self.limit.size, self.algorithm)
            == (&earlier.name, &earlier.key, earlier.limit.size, earlier.algorithm)
            && self.may_be_computed() == earlier.may_be_computed()
            // A window that is computed may have moved on meanwhile.
            && (self.may_be_computed() || self.span() == earlier.span());
        if is_same_count && earlier.is_shadow && !self.is_shadow {
            earlier.refund();
        }
        is_same_count && if self.is_shadow == earlier.is_shadow { self.cost == earlier.cost } else { self.is_shadow }
    }
}
