//! A limit that may give a charge back locks out for the charges that stood, and not for those still in flight.
//!
//! Its usual states have no lock-out. States that count the failures are joined to them, and have it. An attempt asks
//! those at a cost of 0, which only a lock-out denies. Settling the decision at its cost then charges them.
//!
//! ```text
//! login#1#failed
//! login/account#failed
//! ```

use super::{Part, Role};
use crate::backend::Action;
use crate::failure::Failure;
use crate::input::Invalid;
use crate::limiter::Decision;
use crate::time::Micros;

pub fn join(part: &mut Part) -> Result<(), Invalid> {
    if !part.counts_failures() {
        return Ok(());
    }
    let name = format!("{}#failed", part.name);
    if part.has_window() {
        part.add_state(Role::Failures, part.limiter(&name, Role::Failures)?);
    }
    // A window that is computed anew names a new state each time, and a tally outlasts that.
    if part.may_be_computed() && part.slides() {
        part.add_state(Role::Failures, part.tally(&name, part.limit.size, Role::Failures)?);
    }
    Ok(())
}

/// After a denial, stops deferring those counts that are full, so that asking them starts their lock-outs. Says whether
/// there are any.
pub fn stop_deferring_full(parts: &[&Part], denial: &Decision, clock: Option<Micros>) -> Result<bool, Failure> {
    let mut is_any_full = false;
    for (part, decision) in parts.iter().zip(denial.parts()) {
        if !part.defers_failures.get() || decision.is_allowed() || decision.is_locked_out() || decision.is_outage() {
            continue;
        }
        for state in part.states.iter().filter(|state| state.role == Role::Failures) {
            if !state.decide(Action::Peek, part.cost, clock)?.is_allowed() {
                part.defers_failures.set(false);
                is_any_full = true;
            }
        }
    }
    Ok(is_any_full)
}
