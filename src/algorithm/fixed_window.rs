//! Counts the costs in one window, and starts again when it ends.
//!
//! A booking that doesn't fit moves the state on to the next window, which closes every window before it.

use super::State;
use crate::time::Micros;

pub const BOOKED_AHEAD: u64 = 1;

#[inline]
pub fn advance(state: State, now: Micros, window: Micros, aligned: bool) -> State {
    if now < state.stamp {
        return state;
    }
    let start = if aligned { now - now % window } else { now };
    State { stamp: start + window, ..State::default() }
}

/// A store whose clock is past all three ends still limits, over a period as long as the last.
#[inline]
pub fn advance_by_calendar(state: State, now: Micros, ends: [Micros; 3]) -> State {
    if now < state.stamp {
        return state;
    }
    let stamp = ends.into_iter().find(|&end| end > now).unwrap_or(now + ends[2] - ends[1]);
    State { stamp, ..State::default() }
}

pub fn in_use(state: State, now: Micros, window: Micros, limit: u64) -> u64 {
    if state.carry == BOOKED_AHEAD && now + window < state.stamp { state.used + limit } else { state.used }
}

pub fn book_next(state: State, window: Micros, cost: u64) -> State {
    State { stamp: state.stamp + window, used: cost, carry: BOOKED_AHEAD, period: 0 }
}

pub fn time_when_at_most(state: State, window: Micros, target: u64) -> Micros {
    if state.used <= target { state.stamp - window } else { state.stamp }
}
