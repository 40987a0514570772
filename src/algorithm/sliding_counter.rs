//! Estimates a sliding window from two aligned ones: this one, and a share of the previous one.

use super::State;
use crate::time::Micros;

#[derive(Clone, Copy)]
pub struct Counter {
    /// Of the current window.
    pub starts_at: Micros,
    pub current: u64,
    pub previous: u64,
}

impl From<State> for Counter {
    #[inline(always)]
    fn from(state: State) -> Self {
        let [previous, _] = state.extra;
        Self { starts_at: state.stamp, current: state.used, previous }
    }
}

impl From<Counter> for State {
    #[inline(always)]
    fn from(counter: Counter) -> Self {
        Self { stamp: counter.starts_at, used: counter.current, extra: [counter.previous, 0] }
    }
}

impl Counter {
    #[inline]
    pub(super) fn advance(self, now: Micros, window: Micros) -> Self {
        if now < self.starts_at + window {
            return self;
        }
        let previous = if now < self.starts_at + 2 * window { self.current } else { 0 };
        Self { starts_at: now - now % window, current: 0, previous }
    }

    pub(super) fn in_use(self, now: Micros, window: Micros) -> u64 {
        let to_come = window - now.saturating_sub(self.starts_at);
        self.current + (u128::from(self.previous) * u128::from(to_come) / u128::from(window)) as u64
    }

    pub(super) fn time_when_at_most(self, window: Micros, target: u64) -> Micros {
        let (end, fading, room) = if self.current <= target {
            (self.starts_at + window, self.previous, target - self.current)
        } else {
            (self.starts_at + 2 * window, self.current, target)
        };
        // The most of the window that may be left for floor(fading * left / window) to be within `room`.
        let left = (u128::from(room + 1) * u128::from(window) - 1) / u128::from(fading);
        end - left as u64
    }

    pub(super) fn refund(mut self, charged_window_start: Micros, cost: u64, window: Micros) -> Self {
        if self.starts_at == charged_window_start {
            self.current = self.current.saturating_sub(cost);
        } else if self.starts_at == charged_window_start + window {
            self.previous = self.previous.saturating_sub(cost);
        }
        self
    }
}
