//! The rules, as pure functions of state and time.
//!
//! Each rule's Lua stands beside its Rust. The Lua brings state up to date and charges it inside Redis, then
//! returns that state, so the waits are worked out here for every store.

mod calendar;
mod fixed_window;
mod rate;
mod rule;
mod sliding_counter;
pub mod sliding_log;
mod tally;
mod token_bucket;
mod verdict;

pub use calendar::{Calendar, Period, Zone};
pub use fixed_window::BOOKED_AHEAD;
pub use rate::Rate;
pub use rule::{Algorithm, METER_CEILING, Rule};
pub use tally::OPEN as TALLY_OPEN;
pub use verdict::{Elsewhere, Reading, Verdict};

use crate::time::Micros;

/// What a rule knows of one key. All zeros is a key never seen.
///
/// | Rule | `stamp` | `used` | `carry` | `period` |
/// |---|---|---|---|---|
/// | fixed window, calendar | the window's end | its costs | 1 if it was booked ahead | |
/// | tally | the window's end | the count above zero | the count below zero | 1 once it is open |
/// | sliding counter | the window's start | its costs | the previous window's | |
/// | token bucket | the last refill | tokens missing | progress to the next token | the unit of `carry` |
/// | sliding log | the newest live entry | live costs | when the asked cost fits | in Redis, the running total |
/// | slots | the last hold's end | slots held | | |
///
/// All but the last two are *meters*: this is all that they store. The others derive it from their entries.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct State {
    pub stamp: Micros,
    pub used: u64,
    pub carry: u64,
    pub period: u64,
}

impl State {
    #[inline]
    pub fn to_words(self) -> [u64; 4] {
        [self.stamp, self.used, self.carry, self.period]
    }

    #[inline]
    pub fn from_words([stamp, used, carry, period]: [u64; 4]) -> Self {
        Self { stamp, used, carry, period }
    }
}
