//! Counts the costs in one window, and starts again when it ends. A calendar's period is such a window too.
//!
//! A booking that doesn't fit moves the state on to the next window, which closes every window before it.

use super::State;
use crate::time::Micros;

#[derive(Clone, Copy)]
pub struct Window {
    pub ends_at: Micros,
    pub used: u64,
    /// Whether a booking opened it ahead of its time.
    pub is_booked: bool,
}

impl From<State> for Window {
    #[inline(always)]
    fn from(state: State) -> Self {
        let [is_booked, _] = state.extra;
        Self { ends_at: state.stamp, used: state.used, is_booked: is_booked == 1 }
    }
}

impl From<Window> for State {
    #[inline(always)]
    fn from(window: Window) -> Self {
        Self { stamp: window.ends_at, used: window.used, extra: [window.is_booked.into(), 0] }
    }
}

impl Window {
    #[inline]
    pub(super) fn empty_at(now: Micros, length: Micros, aligned: bool) -> Self {
        let start = if aligned { now - now % length } else { now };
        Self { ends_at: start + length, used: 0, is_booked: false }
    }

    /// A store whose clock is past all three ends still limits, over a period as long as the last.
    #[inline]
    pub(super) fn empty_in_calendar(now: Micros, ends: [Micros; 3]) -> Self {
        let ends_at = ends.into_iter().find(|&end| end > now).unwrap_or(now + ends[2] - ends[1]);
        Self { ends_at, used: 0, is_booked: false }
    }

    pub(super) fn in_use(self, now: Micros, length: Micros, limit: u64) -> u64 {
        let is_yet_to_begin = self.is_booked && now + length < self.ends_at;
        if is_yet_to_begin { self.used + limit } else { self.used }
    }

    pub(super) fn book_next(self, length: Micros, cost: u64) -> Self {
        Self { ends_at: self.ends_at + length, used: cost, is_booked: true }
    }

    pub(super) fn time_when_at_most(self, length: Micros, target: u64) -> Micros {
        if self.used <= target { self.ends_at - length } else { self.ends_at }
    }
}
