//! A count that goes up and down, in the window that its first hit opened.

use super::State;

pub const OPEN: u64 = 1;

pub fn count(state: State) -> i64 {
    state.used as i64 - state.carry as i64
}

pub fn is_open(state: State) -> bool {
    state.period == OPEN
}

pub fn add(state: State, amount: i64, ceiling: u64) -> State {
    let count = (count(state) + amount).max(-(ceiling as i64));
    State { used: count.max(0) as u64, carry: (-count).max(0) as u64, period: OPEN, ..state }
}
