//! The decisions whose slots the running request may still hold.

use std::cell::{Cell, RefCell};

use super::{Decision, Store};
use crate::time::{self, Micros};

thread_local! {
    /// Each with the time, on the monotonic clock, by which its holds have ended anyway.
    static HELD: RefCell<Vec<(Decision, Micros)>> = RefCell::default();
    static PRUNE_AT: Cell<usize> = const { Cell::new(0) };
}

pub(super) fn keep(decision: &Decision, hold: Micros) {
    let now = time::monotonic_now();
    HELD.with_borrow_mut(|held| {
        // A worker that serves many requests may never end its script.
        if held.len() >= PRUNE_AT.get() {
            held.retain(|(decision, ends_at)| *ends_at > now && decision.has_slots_left());
            held.reverse();
            let mut seen = std::collections::HashSet::new();
            held.retain(|(decision, _)| seen.insert(decision.identity()));
            held.reverse();
            PRUNE_AT.set(2 * held.len() + 16);
        }
        held.push((decision.clone(), now + hold));
    });
}

/// Call when the request ends. `after_each` gets the chance to log what the store had to say.
pub fn release_all(after_each: impl Fn(&Store)) {
    PRUNE_AT.set(0);
    for (decision, _) in HELD.take() {
        decision.release();
        decision.store().inspect(|store| after_each(store));
    }
}
