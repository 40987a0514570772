//! Estimates a sliding window from two aligned ones: this one, and a share of the previous one.

use super::State;
use crate::time::Micros;

pub fn advance(state: State, now: Micros, window: Micros) -> State {
    if now < state.stamp + window {
        return state;
    }
    let carry = if now < state.stamp + 2 * window { state.used } else { 0 };
    State { stamp: now - now % window, used: 0, carry, period: 0 }
}

pub fn in_use(state: State, now: Micros, window: Micros) -> u64 {
    if state.carry == 0 {
        return state.used;
    }
    let to_come = window - now.saturating_sub(state.stamp);
    state.used + (u128::from(state.carry) * u128::from(to_come) / u128::from(window)) as u64
}

pub fn time_when_at_most(state: State, window: Micros, target: u64) -> Micros {
    let (end, fading, room) = if state.used <= target {
        (state.stamp + window, state.carry, target - state.used)
    } else {
        (state.stamp + 2 * window, state.used, target)
    };
    // The most of the window that may be left for floor(fading * left / window) to be within `room`.
    let left = (u128::from(room + 1) * u128::from(window) - 1) / u128::from(fading);
    end - left as u64
}

pub fn refund(mut state: State, stamp: Micros, cost: u64, window: Micros) -> State {
    if state.stamp == stamp {
        state.used = state.used.saturating_sub(cost);
    } else if state.stamp == stamp + window {
        state.carry = state.carry.saturating_sub(cost);
    }
    state
}
