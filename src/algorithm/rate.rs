//! Recovers the fraction that a floating-point rate stands for, so that `100 / 60` is exactly 100 in 60 seconds.

use crate::input::{self, Invalid};
use crate::time::{self, Micros, SECOND, TEN_YEARS};

const MAX_PER_SECOND: f64 = 1e9;
/// Both terms stay below 2^50, where the Lua form is exact.
const MAX_TERM: u128 = 1_000_000_000_000_000;

/// `tokens` every `period`, in lowest terms.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Rate {
    pub tokens: u64,
    pub period: Micros,
}

impl Rate {
    /// The rate, if it is in range for a bucket of this capacity.
    pub fn to_fill(capacity: u64, per_second: f64) -> Result<Self, Invalid> {
        let ten_years = time::seconds(TEN_YEARS);
        if !(per_second > 0.0 && per_second <= MAX_PER_SECOND && per_second >= capacity as f64 / ten_years) {
            let range = format!("above 0, at most {MAX_PER_SECOND} and enough to fill {capacity} tokens in 10 years");
            return Err(Invalid::range("$refillRatePerSecond", range, input::float(per_second)));
        }
        // Only a bucket of no capacity can be slower than this, and it has nothing to refill.
        Ok(Self::nearest(per_second.max(1.0 / ten_years)))
    }

    fn nearest(per_second: f64) -> Self {
        // Within the valid range, a double is a whole multiple of 2^-81.
        const ONE: u128 = 1 << 81;
        let scaled = (per_second * ONE as f64) as u128;
        let second = u128::from(SECOND);

        // Arithmetic such as `0.1 * 3` lands one step beside the fraction that it means.
        let (low, high) = (per_second.next_down(), per_second.next_up());
        let meant = convergents(scaled, ONE)
            .take_while(|&(tokens, seconds)| tokens <= MAX_TERM && seconds <= MAX_TERM / second)
            .find(|&(tokens, seconds)| (low..=high).contains(&(tokens as f64 / seconds as f64)));
        let (tokens, seconds) = meant.unwrap_or((scaled, ONE));

        // This reduces a fraction that was found, and else gives the closest that fits.
        let (tokens, period) = convergents(tokens, seconds * second)
            .take_while(|&(tokens, period)| tokens <= MAX_TERM && period <= MAX_TERM)
            .last()
            .expect("a rate of one token in ten years or more has a convergent that fits");
        Self { tokens: tokens as u64, period: period as u64 }
    }
}

/// Ever closer fractions, by the continued fraction of `top / bottom`.
fn convergents(mut top: u128, mut bottom: u128) -> impl Iterator<Item = (u128, u128)> {
    let (mut older, mut newer) = ((0, 1), (1, 0));
    std::iter::from_fn(move || {
        let term = top.checked_div(bottom)?;
        (top, bottom) = (bottom, top - term * bottom);
        (older, newer) = (newer, (term * newer.0 + older.0, term * newer.1 + older.1));
        Some(newer)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quotient_of_whole_numbers_keeps_its_meaning() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let (tokens, seconds) = (random.u64(1..10_000_000), random.u64(1..3_000_000));
            let rate = Rate::nearest(tokens as f64 / seconds as f64);
            assert_eq!(
                u128::from(rate.tokens) * u128::from(seconds * SECOND),
                u128::from(tokens) * u128::from(rate.period),
                "{tokens} in {seconds} s"
            );
        }
    }

    #[test]
    fn the_ends_of_the_range_are_exact() {
        assert_eq!(Rate::to_fill(1, 1e9), Ok(Rate { tokens: 1000, period: 1 }));
        assert_eq!(Rate::to_fill(1, 1.0 / 315_576_000.0), Ok(Rate { tokens: 1, period: TEN_YEARS }));
        assert_eq!(Rate::to_fill(0, 1e-300), Ok(Rate { tokens: 1, period: TEN_YEARS }));
        assert_eq!(Rate::to_fill(1, 0.1 * 3.0), Ok(Rate { tokens: 3, period: 10 * SECOND }));
    }

    #[test]
    fn any_other_rate_is_kept_to_fourteen_digits() {
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..20_000 {
            let per_second = 10f64.powf(random.f64() * 17.4 - 8.4);
            let rate = Rate::nearest(per_second);
            let kept = rate.tokens as f64 / rate.period as f64 * 1e6;
            assert!((kept / per_second - 1.0).abs() < 1e-14, "{per_second} became {rate:?}");
        }
    }
}
