//! A limit with its algorithm. Every question about a key's state is passed on from here.

use super::sliding_log::LogSummary;
use super::token_bucket::{self, Bucket};
use super::{Counter, Rate, State, Tally, Window};
use crate::input::{self, Invalid};
use crate::time::{MILLISECOND, Micros};

pub const MAX_LIMIT: i64 = 1_000_000_000_000;
pub const MAX_LOG_LIMIT: i64 = 1_000_000;
pub const MAX_SLOTS: i64 = 100_000;
/// What the five bytes of a meter in Redis hold.
pub const METER_CEILING: u64 = (1 << 40) - 1;

/// With a tag of one byte, copies of it are unaligned and stall the processor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u64)]
pub enum Algorithm {
    SlidingLog {
        window: Micros,
    },
    SlidingCounter {
        window: Micros,
    },
    FixedWindow {
        window: Micros,
        aligned: bool,
    },
    TokenBucket {
        rate: Rate,
    },
    /// The ends of three periods in a row, from which the store's own clock picks one.
    Calendar {
        ends: [Micros; 3],
    },
    Tally {
        window: Micros,
    },
    Slots {
        hold: Micros,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rule {
    pub limit: u64,
    pub algorithm: Algorithm,
}

impl Rule {
    pub const UNLIMITED: Self =
        Self { limit: MAX_LIMIT as u64, algorithm: Algorithm::FixedWindow { window: MILLISECOND, aligned: true } };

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

    pub fn tally(limit: i64, window_seconds: f64) -> Result<Self, Invalid> {
        Self::windowed(limit, window_seconds, |window| Algorithm::Tally { window })
    }

    pub fn token_bucket(capacity: i64, per_second: f64) -> Result<Self, Invalid> {
        let limit = checked_limit("$capacity", capacity, MAX_LIMIT)?;
        Ok(Self { limit, algorithm: Algorithm::TokenBucket { rate: Rate::to_fill(limit, per_second)? } })
    }

    /// A `Calendar` gives the ends for each call.
    pub fn calendar(limit: i64) -> Result<Self, Invalid> {
        Ok(Self { limit: checked_limit("$limit", limit, MAX_LIMIT)?, algorithm: Algorithm::Calendar { ends: [0; 3] } })
    }

    pub fn slots(limit: i64, hold_seconds: f64) -> Result<Self, Invalid> {
        Ok(Self {
            limit: checked_limit("$limit", limit, MAX_SLOTS)?,
            algorithm: Algorithm::Slots { hold: input::span("$holdSeconds", hold_seconds, MILLISECOND)? },
        })
    }

    fn windowed(limit: i64, seconds: f64, algorithm: impl FnOnce(Micros) -> Algorithm) -> Result<Self, Invalid> {
        Ok(Self {
            limit: checked_limit("$limit", limit, MAX_LIMIT)?,
            algorithm: algorithm(input::span("$windowSeconds", seconds, MILLISECOND)?),
        })
    }

    /// For keeping it beside a key: the limit, a number for the algorithm, and up to three parameters.
    pub fn to_words(self) -> [u64; 5] {
        let (kind, [first, second, third]) = match self.algorithm {
            Algorithm::SlidingLog { window } => (1, [window, 0, 0]),
            Algorithm::SlidingCounter { window } => (2, [window, 0, 0]),
            Algorithm::FixedWindow { window, aligned } => (3, [window, aligned.into(), 0]),
            Algorithm::TokenBucket { rate } => (4, [rate.period, rate.tokens, 0]),
            Algorithm::Calendar { ends } => (5, ends),
            Algorithm::Tally { window } => (6, [window, 0, 0]),
            Algorithm::Slots { hold } => (7, [hold, 0, 0]),
        };
        [self.limit, kind, first, second, third]
    }

    pub fn from_words([limit, kind, first, second, third]: [u64; 5]) -> Option<Self> {
        let algorithm = match kind {
            1 if first > 0 => Algorithm::SlidingLog { window: first },
            2 if first > 0 => Algorithm::SlidingCounter { window: first },
            3 if first > 0 => Algorithm::FixedWindow { window: first, aligned: second == 1 },
            4 if first > 0 && second > 0 => Algorithm::TokenBucket { rate: Rate { period: first, tokens: second } },
            5 if second <= third => Algorithm::Calendar { ends: [first, second, third] },
            6 if first > 0 => Algorithm::Tally { window: first },
            7 if first > 0 => Algorithm::Slots { hold: first },
            _ => return None,
        };
        // A count that is carried over is admitted up to the ceiling.
        (limit <= METER_CEILING).then_some(Self { limit, algorithm })
    }

    /// The window, the hold, or the time that an empty bucket takes to fill.
    pub fn span(&self) -> Micros {
        match self.algorithm {
            Algorithm::SlidingLog { window }
            | Algorithm::SlidingCounter { window }
            | Algorithm::FixedWindow { window, .. }
            | Algorithm::Tally { window }
            | Algorithm::Slots { hold: window } => window,
            Algorithm::Calendar { ends } => ends[2] - ends[1],
            Algorithm::TokenBucket { rate } => {
                Bucket { missing: self.limit, ..Bucket::default() }.time_when_at_most(rate, 0)
            }
        }
    }

    /// For a rule that keeps entries: how long after its time each one counts. A hold's time is its end.
    #[inline]
    pub fn entry_life(&self) -> Option<Micros> {
        match self.algorithm {
            Algorithm::SlidingLog { window } => Some(window),
            Algorithm::Slots { .. } => Some(0),
            _ => None,
        }
    }

    #[inline]
    pub fn holds_slots(&self) -> bool {
        matches!(self.algorithm, Algorithm::Slots { .. })
    }

    #[inline]
    pub fn is_tally(&self) -> bool {
        matches!(self.algorithm, Algorithm::Tally { .. })
    }

    /// Its hits count, and can be refunded, even while it stands at or below zero.
    #[inline]
    pub fn is_open_tally(&self, state: State) -> bool {
        self.is_tally() && Tally::from(state).is_open
    }

    #[inline]
    pub fn is_bucket(&self) -> bool {
        matches!(self.algorithm, Algorithm::TokenBucket { .. })
    }

    pub fn takes_bookings(&self) -> bool {
        use Algorithm::{FixedWindow, SlidingLog, TokenBucket};
        matches!(self.algorithm, SlidingLog { .. } | FixedWindow { .. } | TokenBucket { .. })
    }

    /// The most use that charges past the limit and bookings can bring about.
    pub fn ceiling(&self) -> u64 {
        match self.algorithm {
            // At most 16 million, which a log's 24-bit totals hold.
            Algorithm::SlidingLog { .. } | Algorithm::Slots { .. } => (16 * self.limit).max(100_000),
            Algorithm::TokenBucket { rate } => token_bucket::most_owed(self.limit, rate, METER_CEILING),
            _ => METER_CEILING,
        }
    }

    /// Brings a meter up to `now`. The functions below take the result.
    #[inline(always)]
    pub fn advance(&self, state: State, now: Micros) -> State {
        match self.algorithm {
            Algorithm::SlidingLog { .. } | Algorithm::Slots { .. } => state,
            Algorithm::SlidingCounter { window } => Counter::from(state).advance(now, window).into(),
            Algorithm::TokenBucket { rate } => Bucket::from(state).advance(now, self.limit, rate).into(),
            _ if now < Window::from(state).ends_at => state,
            Algorithm::FixedWindow { window, aligned } => Window::empty_at(now, window, aligned).into(),
            Algorithm::Tally { window } => Tally { ends_at: now + window, count: 0, is_open: false }.into(),
            Algorithm::Calendar { ends } => Window::empty_in_calendar(now, ends).into(),
        }
    }

    /// Below zero only for a tally.
    #[inline(always)]
    pub fn in_use(&self, state: State, now: Micros) -> i64 {
        // Without an earlier window, a booking or a count below zero, every algorithm agrees.
        if state.extra[0] == 0 {
            return state.used as i64;
        }
        match self.algorithm {
            Algorithm::SlidingCounter { window } => Counter::from(state).in_use(now, window) as i64,
            Algorithm::FixedWindow { window, .. } => Window::from(state).in_use(now, window, self.limit) as i64,
            Algorithm::Tally { .. } => Tally::from(state).count,
            _ => state.used as i64,
        }
    }

    /// Adds a cost that counts from `date`, which is later than now for a booking.
    #[inline(always)]
    pub fn charge(&self, state: State, date: Micros, cost: u64) -> State {
        let added = State { used: state.used + cost, ..state };
        match self.algorithm {
            // A log stays in order even if the clock steps back.
            Algorithm::SlidingLog { .. } => State { stamp: state.stamp.max(date), ..added },
            Algorithm::Slots { hold } => State { stamp: state.stamp.max(date + hold), ..added },
            Algorithm::FixedWindow { window, .. } if date >= state.stamp => {
                Window::from(state).book_next(window, cost).into()
            }
            Algorithm::Tally { .. } => Tally::from(state).add(cost as i64, METER_CEILING).into(),
            _ => added,
        }
    }

    /// Lowers a tally, past zero if need be.
    pub fn credit(&self, state: State, amount: u64) -> State {
        Tally::from(state).add(-(amount as i64), METER_CEILING).into()
    }

    /// Takes a charge, or part of one, out of a stored meter. `stamp` is the one that the charge left.
    // Inlined, it costs every admitted call 20 instructions.
    #[inline(never)]
    pub fn refund(&self, state: State, stamp: Micros, amount: u64) -> State {
        match self.algorithm {
            Algorithm::SlidingCounter { window } => Counter::from(state).refund(stamp, amount, window).into(),
            Algorithm::TokenBucket { .. } => Bucket::from(state).refund(amount).into(),
            _ if state.stamp != stamp => state,
            Algorithm::Tally { .. } if Tally::from(state).is_open => self.credit(state, amount),
            _ => State { used: state.used.saturating_sub(amount), ..state },
        }
    }

    /// When use, now above `target`, falls to it.
    pub(super) fn time_when_at_most(&self, state: State, target: u64) -> Micros {
        match self.algorithm {
            Algorithm::SlidingLog { window } => LogSummary::from(state).time_when_at_most(window, target),
            Algorithm::SlidingCounter { window } => Counter::from(state).time_when_at_most(window, target),
            Algorithm::FixedWindow { window, .. } => Window::from(state).time_when_at_most(window, target),
            Algorithm::TokenBucket { rate } => Bucket::from(state).time_when_at_most(rate, target),
            Algorithm::Calendar { .. } | Algorithm::Tally { .. } | Algorithm::Slots { .. } => state.stamp,
        }
    }

    /// A time from which the state says no more than its absence would.
    #[inline(always)]
    pub fn horizon(&self, state: State) -> Micros {
        match self.algorithm {
            Algorithm::SlidingLog { window } => state.stamp + window,
            Algorithm::SlidingCounter { window } => state.stamp + 2 * window,
            Algorithm::TokenBucket { rate } => Bucket::from(state).time_when_at_most(rate, 0),
            _ => state.stamp,
        }
    }

    /// When the window that a charge now falls in ends, for rules that have such windows.
    pub fn window_end(&self, state: State) -> Option<Micros> {
        match self.algorithm {
            Algorithm::SlidingCounter { window } => Some(state.stamp + window),
            Algorithm::FixedWindow { .. } | Algorithm::Calendar { .. } | Algorithm::Tally { .. } => Some(state.stamp),
            _ => None,
        }
    }
}

fn checked_limit(subject: &'static str, limit: i64, most: i64) -> Result<u64, Invalid> {
    if (0..=most).contains(&limit) {
        Ok(limit as u64)
    } else {
        Err(Invalid::range(subject, format!("between 0 and {most}"), limit))
    }
}
