//! Small host-wide values, such as counters and breakers, found by a tag and changed without a lock.
//!
//! A row is a tag, the second in which it was last looked up, and its cells. When a set is full, its least
//! recently used row is given away: no limit's state is kept here.

use std::sync::atomic::Ordering::Relaxed;

use super::segment::Seed;
use super::{Host, layout};
use crate::atomic::AtomicU64;

pub const WORDS: usize = 8;
const ROWS_PER_SET: usize = 8;

#[derive(Clone, Copy)]
pub struct Row<'a>(&'a [AtomicU64; WORDS]);

impl<'a> Row<'a> {
    #[inline]
    pub fn cells(self) -> &'a [AtomicU64; 6] {
        self.0.last_chunk().expect("a row has six cells")
    }
}

/// The rows through which workers tell each other of a server's state.
#[derive(Clone, Copy)]
pub struct Signals<'a> {
    host: &'a Host,
    /// Mixed into each breaker's tag.
    salt: u64,
}

impl<'a> Signals<'a> {
    pub fn seed(self) -> Seed {
        self.host.segment.seed
    }

    /// With other breakers, so that what befalls the list of denials keeps no decision from Redis.
    pub fn for_the_list(self) -> Self {
        Self { salt: u64::MAX, ..self }
    }

    /// Nothing but another breaker can take a breaker's row.
    pub fn breaker(self, tag: u64) -> Row<'a> {
        Row(find(self.host.segment.region(&layout::BREAKERS), tag ^ self.salt, self.host.second.get()))
    }

    pub fn notice(self, tag: u64) -> Row<'a> {
        Row(find(self.host.segment.region(&layout::NOTICES), tag, self.host.second.get()))
    }
}

impl Host {
    pub fn signals(&self) -> Signals<'_> {
        Signals { host: self, salt: 0 }
    }

    #[inline(always)]
    pub fn counters(&self, tag: u64) -> Row<'_> {
        Row(find(self.segment.region(&layout::COUNTERS), tag, self.second.get()))
    }
}

#[inline(always)]
pub(super) fn find<const WIDTH: usize>(region: &[AtomicU64], tag: u64, second: u64) -> &[AtomicU64; WIDTH] {
    let tag = tag | 1;
    let sets: &[[[_; WIDTH]; ROWS_PER_SET]] = region.as_chunks().0.as_chunks().0;
    let set = &sets[layout::spread(tag, sets.len())];
    let row = set.iter().find(|row| row[0].load(Relaxed) == tag).unwrap_or_else(|| claim(set, tag));
    if row[1].load(Relaxed) != second {
        row[1].store(second, Relaxed);
    }
    row
}

#[cold]
fn claim<const WIDTH: usize>(set: &[[AtomicU64; WIDTH]], tag: u64) -> &[AtomicU64; WIDTH] {
    loop {
        // Rows fill in order, so racing claims for one tag meet in the same row.
        let free_or_ours = set.iter().find(|row| [0, tag].contains(&row[0].load(Relaxed)));
        if let Some(row) = free_or_ours {
            match row[0].compare_exchange(0, tag, Relaxed, Relaxed) {
                Err(other) if other != tag => continue,
                _ => return row,
            }
        }
        let row = set.iter().min_by_key(|row| row[1].load(Relaxed)).expect("a set has rows");
        if row[0].swap(tag, Relaxed) != tag {
            row[2..].iter().for_each(|cell| cell.store(0, Relaxed));
        }
        return row;
    }
}
