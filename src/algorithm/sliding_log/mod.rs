//! Keeps one entry for each admission of the last window.
//!
//! An entry holds a running total, not its own cost. So the costs between any two entries are one subtraction,
//! and a decision searches the log instead of walking it.

use super::State;
use crate::time::Micros;

#[derive(Clone, Copy, Debug)]
pub struct Entry {
    pub time: Micros,
    /// Wraps around. Only differences mean anything, and those are at most the largest limit.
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
    (State { stamp: newest.time, used, carry: fits_at, period: 0 }, expired)
}

/// The entry to append for an admission.
#[inline(always)]
pub fn next_entry(log: &impl Entries, time: Micros, cost: u64) -> Entry {
    Entry { time, total: total_before(log, log.count()).wrapping_add(cost as u32) }
}

/// `plan` has found the only target other than zero that a verdict asks for.
pub(super) fn time_when_at_most(state: State, window: Micros, target: u64) -> Micros {
    if target == 0 { state.stamp + window } else { state.carry }
}

/// Removes the admission of `cost` at `time`, by passing it along to the nearer end of the log.
pub fn refund(log: &mut impl Entries, time: Micros, cost: u64) {
    let (count, cost) = (log.count(), cost as u32);
    let Some(index) = (0..first_where(log, 0, |entry| entry.time > time))
        .rev()
        .take_while(|&index| log.get(index).time == time)
        .find(|&index| log.get(index).total.wrapping_sub(total_before(log, index)) == cost)
    else {
        return;
    };
    if index < count / 2 {
        for index in (1..=index).rev() {
            let older = log.get(index - 1);
            log.rewrite(index, Entry { total: older.total.wrapping_add(cost), ..older });
        }
        log.rewrite(0, Entry { total: log.base().wrapping_add(cost), ..log.get(0) });
        log.drop_oldest(1);
    } else {
        for index in index..count - 1 {
            let newer = log.get(index + 1);
            log.rewrite(index, Entry { total: newer.total.wrapping_sub(cost), ..newer });
        }
        log.drop_newest();
    }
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
