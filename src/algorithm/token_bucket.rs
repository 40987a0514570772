//! Counts the tokens missing from a bucket that refills continuously, in integers, so nothing drifts.

use super::{Rate, State};
use crate::time::{Micros, TEN_YEARS};

#[inline]
pub fn advance(mut state: State, now: Micros, capacity: u64, rate: Rate) -> State {
    let stamp = state.stamp.max(now);
    let elapsed = stamp - state.stamp;
    let full = State { stamp, used: 0, carry: 0, period: rate.period };
    if state.used == 0 {
        return full;
    }
    let period = u128::from(rate.period);
    if state.used > capacity {
        state.used = most_owed(capacity, rate, state.used);
    }
    let mut progress = u128::from(state.carry);
    if state.period != rate.period {
        progress = progress * period / u128::from(state.period);
    }
    progress += u128::from(elapsed) * u128::from(rate.tokens);
    if progress >= u128::from(state.used) * period {
        return full;
    }
    let refilled = if progress < period { 0 } else { progress / period };
    State { used: state.used - refilled as u64, carry: (progress - refilled * period) as u64, ..full }
}

/// No more of a debt counts than ten years repay.
pub fn most_owed(capacity: u64, rate: Rate, at_most: u64) -> u64 {
    let repayable = u128::from(TEN_YEARS) * u128::from(rate.tokens) / u128::from(rate.period);
    (repayable.min(at_most.into()) as u64).max(capacity)
}

pub fn time_when_at_most(state: State, rate: Rate, target: u64) -> Micros {
    let needed = u128::from(state.used - target) * u128::from(rate.period) - u128::from(state.carry);
    state.stamp + needed.div_ceil(u128::from(rate.tokens)) as u64
}

pub fn refund(state: State, cost: u64) -> State {
    if state.used > cost { State { used: state.used - cost, ..state } } else { State { used: 0, carry: 0, ..state } }
}
