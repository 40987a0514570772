//! Counts the tokens missing from a bucket that refills continuously, in integers, so nothing drifts.

use super::{Rate, State};
use crate::time::{Micros, TEN_YEARS};

#[derive(Clone, Copy, Default)]
pub struct Bucket {
    pub refilled_at: Micros,
    pub missing: u64,
    /// Towards the next token, which is there once this reaches `unit`.
    pub progress: u64,
    /// The period of the rate at which it last refilled.
    pub unit: Micros,
}

impl From<State> for Bucket {
    #[inline(always)]
    fn from(state: State) -> Self {
        let [progress, unit] = state.extra;
        Self { refilled_at: state.stamp, missing: state.used, progress, unit }
    }
}

impl From<Bucket> for State {
    #[inline(always)]
    fn from(bucket: Bucket) -> Self {
        Self { stamp: bucket.refilled_at, used: bucket.missing, extra: [bucket.progress, bucket.unit] }
    }
}

impl Bucket {
    #[inline]
    pub(super) fn advance(mut self, now: Micros, capacity: u64, rate: Rate) -> Self {
        let refilled_at = self.refilled_at.max(now);
        let elapsed = refilled_at - self.refilled_at;
        let full = Self { refilled_at, missing: 0, progress: 0, unit: rate.period };
        if self.missing == 0 {
            return full;
        }
        let period = u128::from(rate.period);
        if self.missing > capacity {
            self.missing = most_owed(capacity, rate, self.missing);
        }
        let mut progress = u128::from(self.progress);
        if self.unit != rate.period {
            progress = progress * period / u128::from(self.unit);
        }
        progress += u128::from(elapsed) * u128::from(rate.tokens);
        if progress >= u128::from(self.missing) * period {
            return full;
        }
        let refilled = if progress < period { 0 } else { progress / period };
        Self { missing: self.missing - refilled as u64, progress: (progress - refilled * period) as u64, ..full }
    }

    pub(super) fn time_when_at_most(self, rate: Rate, target: u64) -> Micros {
        let needed = u128::from(self.missing - target) * u128::from(rate.period) - u128::from(self.progress);
        self.refilled_at + needed.div_ceil(u128::from(rate.tokens)) as u64
    }

    pub(super) fn refund(self, cost: u64) -> Self {
        if self.missing > cost {
            Self { missing: self.missing - cost, ..self }
        } else {
            Self { missing: 0, progress: 0, ..self }
        }
    }
}

/// No more of a debt counts than ten years repay.
pub fn most_owed(capacity: u64, rate: Rate, at_most: u64) -> u64 {
    let repayable = u128::from(TEN_YEARS) * u128::from(rate.tokens) / u128::from(rate.period);
    (repayable.min(at_most.into()) as u64).max(capacity)
}
