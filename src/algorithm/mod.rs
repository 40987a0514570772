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
pub use fixed_window::Window;
pub use rate::Rate;
pub use rule::{Algorithm, MAX_LIMIT, MAX_LOG_LIMIT, MAX_SLOTS, METER_CEILING, Rule};
pub use sliding_counter::Counter;
pub use tally::Tally;
pub use verdict::{Elsewhere, Reading, Verdict};

use crate::time::Micros;

/// What a rule knows of one key, in the four words that every store keeps. All zeros is a key never seen.
///
/// Each algorithm reads it through a view with named fields: `Window`, `Counter`, `Bucket`, `Tally` and `LogSummary`.
/// The first four are *meters*: this is all that they store. A log and slots work it out from their entries.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct State {
    /// The time that a charge goes by, so that a refund can find it again. For slots, the last hold's end.
    pub stamp: Micros,
    /// What a charge adds to.
    pub used: u64,
    /// Only the views know what these mean.
    extra: [u64; 2],
}

impl State {
    pub const UNSEEN: Self = Self { stamp: 0, used: 0, extra: [0; 2] };

    #[inline(always)]
    pub fn with_used(self, used: u64) -> Self {
        Self { used, ..self }
    }

    #[inline(always)]
    pub fn to_words(self) -> [u64; 4] {
        [self.stamp, self.used, self.extra[0], self.extra[1]]
    }

    #[inline(always)]
    pub fn from_words([stamp, used, extra @ ..]: [u64; 4]) -> Self {
        Self { stamp, used, extra }
    }
}
