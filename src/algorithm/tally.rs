//! A count that goes up and down, in the window that its first hit opened.

use super::State;
use crate::time::Micros;

#[derive(Clone, Copy)]
pub struct Tally {
    pub ends_at: Micros,
    pub count: i64,
    /// Whether it has had a hit, even one of 0.
    pub is_open: bool,
}

impl From<State> for Tally {
    #[inline]
    fn from(state: State) -> Self {
        let [below_zero, is_open] = state.extra;
        Self { ends_at: state.stamp, count: state.used as i64 - below_zero as i64, is_open: is_open == 1 }
    }
}

impl From<Tally> for State {
    #[inline]
    fn from(tally: Tally) -> Self {
        let (above_zero, below_zero) = (tally.count.max(0) as u64, (-tally.count).max(0) as u64);
        Self { stamp: tally.ends_at, used: above_zero, extra: [below_zero, tally.is_open.into()] }
    }
}

impl Tally {
    pub(super) fn add(self, amount: i64, ceiling: u64) -> Self {
        Self { count: (self.count + amount).max(-(ceiling as i64)), is_open: true, ..self }
    }
}
