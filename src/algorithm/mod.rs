//! The four rules, as pure functions of state and time.
//!
//! Each rule's Lua stands beside its Rust. The Lua brings state up to date and charges it inside Redis, then
//! returns that state, so the waits are worked out here for every store.

mod fixed_window;
mod rate;
mod sliding_counter;
pub mod sliding_log;
mod token_bucket;
mod verdict;

pub use rate::Rate;
pub use verdict::{Reading, Verdict};

use crate::input::{self, Invalid};
use crate::time::{MILLISECOND, Micros};

const MAX_LIMIT: i64 = 1_000_000_000_000;
const MAX_LOG_LIMIT: i64 = 1_000_000;

/// What a rule knows of one key. All zeros is a key never seen.
///
/// | Rule | `stamp` | `used` | `carry` | `period` |
/// |---|---|---|---|---|
/// | fixed window | the window's end | its costs | | |
/// | sliding counter | the window's start | its costs | the previous window's | |
/// | token bucket | the last refill | tokens missing | progress to the next token | the unit of `carry` |
/// | sliding log | the newest live entry | live costs | when the asked cost fits | |
///
/// The first three are *meters*: this is all that they store. The log derives it from its entries.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct State {
    pub stamp: Micros,
    pub used: u64,
    pub carry: u64,
    pub period: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Algorithm {
    SlidingLog { window: Micros },
    SlidingCounter { window: Micros },
    FixedWindow { window: Micros, aligned: bool },
    TokenBucket { rate: Rate },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Rule {
    pub limit: u64,
    pub algorithm: Algorithm,
}

impl Rule {
    pub fn sliding_log(limit: i64, window_seconds: f64) -> Result<Self, Invalid> {
        if !(0..=MAX_LOG_LIMIT).contains(&limit) {
            let range = format!("between 0 and {MAX_LOG_LIMIT} (SlidingWindowCounterLimiter takes larger limits)");
            return Err(Invalid::range("$limit", range, limit));
        }
        Self::windowed(limit, window_seconds, |window| Algorithm::SlidingLog { window })
    }

    pub fn sliding_counter(limit: i64, window_seconds: f64) -> Result<Self, Invalid> {
        Self::windowed(limit, window_seconds, |window| Algorithm::SlidingCounter { window })
    }

    pub fn fixed_window(limit: i64, window_seconds: f64, aligned: bool) -> Result<Self, Invalid> {
        Self::windowed(limit, window_seconds, |window| Algorithm::FixedWindow { window, aligned })
    }

    pub fn token_bucket(capacity: i64, per_second: f64) -> Result<Self, Invalid> {
        let limit = checked_limit("$capacity", capacity)?;
        Ok(Self { limit, algorithm: Algorithm::TokenBucket { rate: Rate::to_fill(limit, per_second)? } })
    }

    fn windowed(limit: i64, seconds: f64, algorithm: impl FnOnce(Micros) -> Algorithm) -> Result<Self, Invalid> {
        Ok(Self {
            limit: checked_limit("$limit", limit)?,
            algorithm: algorithm(input::span("$windowSeconds", seconds, MILLISECOND)?),
        })
    }

    /// The window, or the time that an empty bucket takes to fill.
    pub fn span(&self) -> Micros {
        match self.algorithm {
            Algorithm::SlidingLog { window }
            | Algorithm::SlidingCounter { window }
            | Algorithm::FixedWindow { window, .. } => window,
            Algorithm::TokenBucket { rate } => {
                token_bucket::time_when_at_most(State { used: self.limit, ..State::default() }, rate, 0)
            }
        }
    }

    /// Brings a meter up to `now`. The functions below take the result.
    #[inline]
    pub fn advance(&self, state: State, now: Micros) -> State {
        match self.algorithm {
            Algorithm::SlidingLog { .. } => state,
            Algorithm::SlidingCounter { window } => sliding_counter::advance(state, now, window),
            Algorithm::FixedWindow { window, aligned } => fixed_window::advance(state, now, window, aligned),
            Algorithm::TokenBucket { rate } => token_bucket::advance(state, now, self.limit, rate),
        }
    }

    #[inline]
    pub fn in_use(&self, state: State, now: Micros) -> u64 {
        match self.algorithm {
            Algorithm::SlidingCounter { window } => sliding_counter::in_use(state, now, window),
            _ => state.used,
        }
    }

    #[inline]
    pub fn charge(&self, state: State, now: Micros, cost: u64) -> State {
        let stamp = match self.algorithm {
            // A log stays in order even if the clock steps back.
            Algorithm::SlidingLog { .. } => state.stamp.max(now),
            _ => state.stamp,
        };
        State { stamp, used: state.used + cost, ..state }
    }

    /// Takes a charge out of a stored meter. `stamp` is the one that the charge left.
    pub fn refund(&self, state: State, stamp: Micros, cost: u64) -> State {
        match self.algorithm {
            Algorithm::SlidingLog { .. } => state,
            Algorithm::SlidingCounter { window } => sliding_counter::refund(state, stamp, cost, window),
            Algorithm::FixedWindow { .. } => fixed_window::refund(state, stamp, cost),
            Algorithm::TokenBucket { .. } => token_bucket::refund(state, cost),
        }
    }

    /// When use, now above `target`, falls to it.
    fn time_when_at_most(&self, state: State, target: u64) -> Micros {
        match self.algorithm {
            Algorithm::SlidingLog { window } => sliding_log::time_when_at_most(state, window, target),
            Algorithm::SlidingCounter { window } => sliding_counter::time_when_at_most(state, window, target),
            Algorithm::FixedWindow { .. } => state.stamp,
            Algorithm::TokenBucket { rate } => token_bucket::time_when_at_most(state, rate, target),
        }
    }

    /// A time from which the state says no more than its absence would.
    #[inline]
    pub fn horizon(&self, state: State) -> Micros {
        match self.algorithm {
            Algorithm::SlidingCounter { window } => state.stamp + 2 * window,
            _ => self.time_when_at_most(state, 0),
        }
    }
}

fn checked_limit(subject: &'static str, limit: i64) -> Result<u64, Invalid> {
    if (0..=MAX_LIMIT).contains(&limit) {
        Ok(limit as u64)
    } else {
        Err(Invalid::range(subject, format!("between 0 and {MAX_LIMIT}"), limit))
    }
}
