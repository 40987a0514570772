//! Counts the costs in one window, and starts again when it ends.

use super::State;
use crate::time::Micros;

pub fn advance(state: State, now: Micros, window: Micros, aligned: bool) -> State {
    if now < state.stamp {
        return state;
    }
    let start = if aligned { now - now % window } else { now };
    State { stamp: start + window, ..State::default() }
}

pub fn refund(state: State, stamp: Micros, cost: u64) -> State {
    if state.stamp == stamp { State { used: state.used.saturating_sub(cost), ..state } } else { state }
}
