//! How much of some charges still counts, where the time of each is known only within bounds.

use weir::algorithm::{Algorithm, Rule};
use weir::time::{Micros, SECOND};

/// The period of the simulation's calendars.
pub const HOUR: Micros = 3600 * SECOND;

#[derive(Clone, Copy, Default)]
pub struct Dated {
    pub time: Micros,
    pub amount: u64,
}

/// For charges that were made no earlier than their times.
pub fn least(rule: &Rule, now: Micros, charges: impl Iterator<Item = Dated>) -> u64 {
    match rule.algorithm {
        // Its window may have been opened at any time within one length before.
        Algorithm::FixedWindow { aligned: false, .. } => 0,
        // A refund takes from whatever is missing, so only a bucket that has refilled nothing has a bound of this kind.
        Algorithm::TokenBucket { .. } if rule.span() < HOUR => 0,
        Algorithm::SlidingLog { window } => sum_since(now.saturating_sub(window) + 1, charges),
        _ => in_aligned_windows(rule, now, charges).floor() as u64,
    }
}

/// For charges that were made no later than their times.
pub fn most(rule: &Rule, now: Micros, charges: impl Iterator<Item = Dated>) -> u64 {
    match rule.algorithm {
        // A debt may go into a window that another host opened as its own was ending.
        Algorithm::FixedWindow { window, aligned: false } => sum_since(now.saturating_sub(2 * window), charges),
        Algorithm::SlidingLog { window } => sum_since(now.saturating_sub(window + window / 8), charges),
        Algorithm::TokenBucket { rate } => {
            let mut charges: Vec<_> = charges.chain([Dated { time: now, amount: 0 }]).collect();
            charges.sort_by_key(|charge| charge.time);
            let (mut missing, mut since) = (0.0_f64, 0);
            for Dated { time, amount } in charges {
                let refilled = (time.min(now) - since) as f64 * rate.tokens as f64 / rate.period as f64;
                (missing, since) = ((missing - refilled).max(0.0) + amount as f64, time.min(now));
            }
            missing.ceil() as u64
        }
        _ => in_aligned_windows(rule, now, charges).ceil() as u64,
    }
}

fn sum_since(start: Micros, charges: impl Iterator<Item = Dated>) -> u64 {
    charges.filter(|charge| charge.time >= start).map(|charge| charge.amount).sum()
}

fn in_aligned_windows(rule: &Rule, now: Micros, charges: impl Iterator<Item = Dated>) -> f64 {
    let (window, counts_previous) = match rule.algorithm {
        Algorithm::SlidingCounter { window } => (window, true),
        Algorithm::FixedWindow { window, .. } => (window, false),
        Algorithm::Calendar { .. } => (HOUR, false),
        _ => (Micros::MAX, false),
    };
    let share = |time: Micros| match (now / window).saturating_sub(time / window) {
        0 => 1.0,
        1 if counts_previous => 1.0 - (now % window) as f64 / window as f64,
        _ => 0.0,
    };
    charges.map(|charge| charge.amount as f64 * share(charge.time)).sum()
}
