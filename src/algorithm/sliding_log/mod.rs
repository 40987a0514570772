//! Keeps one entry for each admission of the last window.
//!
//! An entry holds a running total, not its own cost. So the costs between any two entries are one subtraction,
//! and a decision searches the log instead of walking it.

mod sketch;

pub use sketch::{Dated, Sketch};

use super::State;
use crate::time::Micros;

/// A refund that would move more entries than this is dropped, as it would hold the lock for milliseconds.
const MOST_MOVED: usize = 50_000;

/// What a decision needs to know of a log.
#[derive(Clone, Copy, Default)]
pub struct LogSummary {
    /// The newest live entry's time.
    pub newest: Micros,
    pub used: u64,
    /// When the cost that was asked for fits; 0 if it does now, or never will.
    pub fits_at: Micros,
    /// The newest entry's. Only Redis tells it.
    pub running_total: u32,
}

impl From<State> for LogSummary {
    #[inline(always)]
    fn from(state: State) -> Self {
        let [fits_at, running_total] = state.extra;
        Self { newest: state.stamp, used: state.used, fits_at, running_total: running_total as u32 }
    }
}

impl From<LogSummary> for State {
    #[inline(always)]
    fn from(log: LogSummary) -> Self {
        Self { stamp: log.newest, used: log.used, extra: [log.fits_at, log.running_total.into()] }
    }
}

impl LogSummary {
    /// `fits_at` is for the only target other than zero that a verdict asks for, unless the newest entry must go too.
    pub(super) fn time_when_at_most(self, window: Micros, target: u64) -> Micros {
        if target == 0 || self.fits_at == 0 { self.newest + window } else { self.fits_at }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Entry {
    pub time: Micros,
    /// Wraps around. Only differences mean anything, and those are at most the ceiling.
    pub total: u32,
}

/// A log's entries, oldest first.
pub trait Entries {
    fn count(&self) -> usize;
    fn get(&self, index: usize) -> Entry;
    /// The running total before the oldest entry.
    fn base(&self) -> u32;
    /// Replaces an entry. The log is valid after every call, so a store may make each one durable.
    fn rewrite(&mut self, index: usize, entry: Entry);
    fn set_base(&mut self, total: u32);
    fn drop_oldest(&mut self, count: usize);
    fn drop_newest(&mut self);
}

/// The log as it stands at `now`, and how many of its entries have expired. `room` is the limit less the
/// cost, or none if the cost can never fit.
#[inline(always)]
pub fn plan(log: &impl Entries, now: Micros, window: Micros, room: Option<u64>) -> (State, usize) {
    let count = log.count();
    let Some(newest) = count.checked_sub(1).map(|last| log.get(last)).filter(|entry| entry.time + window > now) else {
        return (State::default(), count);
    };
    let is_live = |entry: Entry| entry.time + window > now;
    let expired = if is_live(log.get(0)) { 0 } else { first_where(log, 1, is_live) };
    let used_after = |total: u32| u64::from(newest.total.wrapping_sub(total));
    let used = used_after(total_before(log, expired));
    let fits_at = room
        .filter(|&room| used > room)
        .map_or(0, |room| log.get(first_where(log, expired, |entry| used_after(entry.total) <= room)).time + window);
    (LogSummary { newest: newest.time, used, fits_at, running_total: 0 }.into(), expired)
}

/// The entry to append for an admission.
#[inline(always)]
pub fn next_entry(log: &impl Entries, time: Micros, cost: u64) -> Entry {
    Entry { time, total: total_before(log, log.count()).wrapping_add(cost as u32) }
}

/// The entry of this time and cost. Failing that, as when a slice is handed back, its costliest.
pub fn find(log: &impl Entries, time: Micros, cost: u64) -> Option<usize> {
    let end = first_where(log, 0, |entry| entry.time > time);
    let of_that_time = || (0..end).rev().take(MOST_MOVED).take_while(|&index| log.get(index).time == time);
    let exact = of_that_time().find(|&index| u64::from(cost_of(log, index)) == cost);
    exact.or_else(|| of_that_time().max_by_key(|&index| cost_of(log, index)))
}

/// Takes `amount` out of an admission of `cost` at `time`, by passing it along to the nearer end of the log. An entry that
/// has nothing left goes along with it.
pub fn refund(log: &mut impl Entries, time: Micros, cost: u64, amount: u64) {
    let Some(index) = find(log, time, cost) else { return };
    let (count, amount) = (log.count(), cost_of(log, index).min(amount as u32));
    if index.min(count - 1 - index) > MOST_MOVED {
        return;
    }
    let shift = usize::from(cost_of(log, index) == amount);
    if index < count / 2 {
        for index in (shift..index + shift).rev() {
            let older = log.get(index - shift);
            log.rewrite(index, Entry { total: older.total.wrapping_add(amount), ..older });
        }
        if shift == 0 {
            return log.set_base(log.base().wrapping_add(amount));
        }
        log.rewrite(0, Entry { total: log.base().wrapping_add(amount), ..log.get(0) });
        log.drop_oldest(1);
    } else {
        for index in index..count - shift {
            let newer = log.get(index + shift);
            log.rewrite(index, Entry { total: newer.total.wrapping_sub(amount), ..newer });
        }
        if shift == 1 {
            log.drop_newest();
        }
    }
}

fn cost_of(log: &impl Entries, index: usize) -> u32 {
    log.get(index).total.wrapping_sub(total_before(log, index))
}

#[inline(always)]
fn total_before(log: &impl Entries, index: usize) -> u32 {
    if index == 0 { log.base() } else { log.get(index - 1).total }
}

/// The first index from `low` on whose entry passes, or the count. Strides double, as it is usually near `low`.
fn first_where(log: &impl Entries, mut low: usize, passes: impl Fn(Entry) -> bool) -> usize {
    let (mut high, mut stride) = (log.count(), 0);
    while low < high {
        let probe = low + stride.min((high - low) / 2);
        if passes(log.get(probe)) {
            high = probe;
        } else {
            stride = (stride * 2 + 1).min(high);
            low = probe + 1;
        }
    }
    low
}
