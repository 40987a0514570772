//! Makes changes to the table all-or-nothing, even if the process is killed between two instructions.
//!
//! Before a word is overwritten, its old value goes into the journal. Committing empties the journal with one
//! store. Whoever takes the lock and finds it not empty writes the old values back.

use std::cell::Cell;
use std::sync::atomic::Ordering::{Relaxed, Release};

use crate::atomic::{AtomicU64, fence};
use crate::failure::Failure;
use crate::host::Segment;
use crate::host::layout::{self, JOURNAL, JOURNAL_LENGTH};
use crate::host::lock::Guard;
use crate::time::Micros;

/// The table, with its lock held. What is not committed when this is dropped never happened.
pub struct Transaction<'a> {
    words: &'a [AtomicU64],
    /// The header and the journal. Its fixed size spares a bounds check on every write.
    front: &'a [AtomicU64; JOURNAL.end],
    pub(super) segment: &'a Segment,
    /// Where the first extent is.
    pub(super) start: usize,
    length: Cell<usize>,
    _guard: Guard<'a>,
}

impl<'a> Transaction<'a> {
    #[inline(always)]
    pub fn begin(segment: &'a Segment, timeout: Micros) -> Result<Self, Failure> {
        let _guard = segment.lock(layout::TABLE_LOCK).acquire(timeout)?;
        let (words, front) = (segment.words(), segment.words().first_chunk().expect("every segment has a journal"));
        if segment.is_outgrown() {
            return Err(Failure::new("shared memory was resized during the call"));
        }
        if front[JOURNAL_LENGTH].load(Relaxed) != 0 {
            undo(words);
        }
        Ok(Self { words, front, segment, start: segment.layout.table, length: Cell::new(0), _guard })
    }

    #[inline(always)]
    pub fn get(&self, offset: usize) -> u64 {
        self.words[offset].load(Relaxed)
    }

    #[inline(always)]
    pub fn header(&self, offset: usize) -> u64 {
        self.front[offset].load(Relaxed)
    }

    /// Grows with each change, until the next commit.
    #[inline(always)]
    pub fn changes(&self) -> usize {
        self.length.get()
    }

    #[inline(always)]
    pub fn set(&self, offset: usize, value: u64) {
        let old = self.get(offset);
        if old == value {
            return;
        }
        let length = self.length.get();
        assert!(length < JOURNAL.len() - 1, "the journal holds the largest decision");
        self.front[JOURNAL.start + length].store(offset as u64, Relaxed);
        self.front[JOURNAL.start + length + 1].store(old, Relaxed);
        self.set_length(length + 2);
        self.words[offset].store(value, Relaxed);
    }

    /// One of the 32-bit values that are packed from `offset` on.
    #[inline(always)]
    pub fn get_half(&self, offset: usize, index: usize) -> u32 {
        (self.get(offset + index / 2) >> (index % 2 * 32)) as u32
    }

    #[inline(always)]
    pub fn set_half(&self, offset: usize, index: usize, value: u32) {
        let (offset, shift) = (offset + index / 2, index % 2 * 32);
        self.set(offset, self.get(offset) & !(u64::from(u32::MAX) << shift) | u64::from(value) << shift);
    }

    /// Keeps the changes so far. The lock stays held.
    #[inline(always)]
    pub fn commit(&self) {
        self.set_length(0);
    }

    #[inline(always)]
    pub fn roll_back(&self) {
        undo(self.words);
        self.length.set(0);
    }

    #[inline(always)]
    fn set_length(&self, length: usize) {
        // What a kill leaves behind, and what is read without the lock, must be in this order.
        fence(Release);
        self.front[JOURNAL_LENGTH].store(length as u64, Relaxed);
        fence(Release);
        self.length.set(length);
    }
}

/// Safe to interrupt: the next holder just does it again.
#[cold]
fn undo(words: &[AtomicU64]) {
    let length = JOURNAL.len().min(words[JOURNAL_LENGTH].load(Relaxed) as usize);
    for [offset, old] in words[JOURNAL][..length].as_chunks().0.iter().rev() {
        words.get(offset.load(Relaxed) as usize).inspect(|word| word.store(old.load(Relaxed), Relaxed));
    }
    words[JOURNAL_LENGTH].store(0, Release);
}
