//! Small host-wide values, such as counters and breakers, found by a tag and changed without a lock.
//!
//! A row is a tag, the second in which it was last looked up, and six cells. When a set is full, its least
//! recently used row is given away: no limit's state is kept here.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::layout::{self, ROW_WORDS};
use super::segment::{Seed, Segment};
use crate::time;

const ROWS_PER_SET: usize = 8;

#[derive(Clone, Copy)]
pub struct Row<'a>(&'a [AtomicU64; ROW_WORDS]);

impl<'a> Row<'a> {
    #[inline]
    pub fn cells(self) -> &'a [AtomicU64; 6] {
        self.0.last_chunk().expect("a row has six cells")
    }
}

/// The rows through which workers tell each other of a server's state.
#[derive(Clone, Copy)]
pub struct Signals<'a>(&'a Segment);

impl<'a> Signals<'a> {
    pub fn seed(self) -> Seed {
        self.0.seed()
    }

    /// Nothing but another breaker can take a breaker's row.
    pub fn breaker(self, tag: u64) -> Row<'a> {
        self.0.row(tag)
    }

    pub fn notice(self, tag: u64) -> Row<'a> {
        self.0.row(tag)
    }
}

impl Segment {
    pub fn signals(&self) -> Signals<'_> {
        Signals(self)
    }

    #[inline]
    pub fn row(&self, tag: u64) -> Row<'_> {
        let tag = tag | 1;
        let sets: &[[_; ROWS_PER_SET]] = self.region(&self.layout.rows).as_chunks().0.as_chunks().0;
        let set = &sets[layout::spread(tag, sets.len())];
        let row = set.iter().find(|row| row[0].load(Relaxed) == tag).unwrap_or_else(|| claim(set, tag));
        let second = time::coarse_second();
        if row[1].load(Relaxed) != second {
            row[1].store(second, Relaxed);
        }
        Row(row)
    }
}

#[cold]
fn claim(set: &[[AtomicU64; ROW_WORDS]], tag: u64) -> &[AtomicU64; ROW_WORDS] {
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
