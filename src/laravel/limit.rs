//! What one `Limit` asks for. Laravel accepts any number, so each is brought into the range of Weir's rules.

use super::key::Key;
use crate::algorithm::{Calendar, MAX_LIMIT};
use crate::limiter::OnFailure;

/// In seconds.
pub const SHORTEST_WINDOW: f64 = 0.001;
pub const LONGEST_WINDOW: f64 = 315_576_000.0;

pub struct Limit {
    pub key: Key,
    pub size: i64,
    /// In seconds. 0 opens no window.
    pub window: f64,
    pub is_login: bool,
    /// Whether it has an `after()` callback.
    pub has_after: bool,
    /// Where Laravel's `throttle` would count it, if the RateLimiter is replaced and must reach it there.
    pub rate_limiter_key: Option<Vec<u8>>,
    /// Whether it is a `Weir\Laravel\Limit`. One of Laravel's own has the default options.
    pub is_weirs: bool,
    pub options: Options,
}

#[derive(Default)]
pub struct Options {
    /// What `named()` was given.
    pub name: Option<Vec<u8>>,
    pub cost: Option<u64>,
    pub algorithm: Option<Algorithm>,
    pub burst: Option<i64>,
    pub is_unaligned: bool,
    pub calendar: Option<Calendar>,
    /// Set for a concurrent limit.
    pub hold_seconds: Option<f64>,
    pub on_failure: Option<OnFailure>,
    pub lockout_seconds: f64,
    pub lease_seconds: f64,
    pub is_shadow: bool,
    pub hides_headers: bool,
    /// True if it was made with no number of units, which a limiter might compute anew for each call.
    pub has_constant_window: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Algorithm {
    SlidingWindow,
    SlidingWindowCounter,
    FixedWindow,
    TokenBucket,
}

impl Algorithm {
    pub fn named(name: &str) -> Option<Self> {
        let all = [Self::SlidingWindow, Self::SlidingWindowCounter, Self::FixedWindow, Self::TokenBucket];
        all.into_iter().find(|algorithm| algorithm.name() == name)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::SlidingWindow => "sliding-window",
            Self::SlidingWindowCounter => "sliding-window-counter",
            Self::FixedWindow => "fixed-window",
            Self::TokenBucket => "token-bucket",
        }
    }
}

pub fn size(given: i64) -> i64 {
    given.clamp(0, MAX_LIMIT)
}

/// To the microsecond, or 0 for no length at all.
pub fn window(seconds: f64) -> f64 {
    if seconds > 0.0 { (seconds.clamp(SHORTEST_WINDOW, LONGEST_WINDOW) * 1e6 + 0.5).floor() / 1e6 } else { 0.0 }
}
