//! The table of format 1, in a copy of its file. Nothing in it is trusted.
//!
//! ```text
//! header     magic, format, seed, size, two locks, the allocator's words
//! journal    what a worker that died had overwritten
//! rows       each store's counters                    1/128 of the file
//! overflow   0.1's counters                           1/128
//! unused     0.1's denial cache                       5/256
//! bounds     a word for each 64 buckets
//! buckets    the heads of the hash chains, two to a word, one for each 16 words of the file
//! blocks     records and log entries, 16 words each, numbered from 1
//! ```

use std::collections::VecDeque;
use std::fs::File;
use std::io;
use std::ops::Range;

use crate::algorithm::State;
use crate::host::Seed;
use crate::host::table::{Admission, Saved, SavedState};
use crate::time::{Micros, SECOND};

const JOURNAL_LENGTH: usize = 16;
const JOURNAL: Range<usize> = 32..2592;
const IS_LOG: u64 = 1 << 48;
pub const ENTRIES_PER_BLOCK: u64 = 10;
/// A record does not name its limit. One with this much time left may be a long one's, until its next change tells.
const KEPT_WITH_TIME_LEFT: Micros = 300 * SECOND;

type Block = [u64; 16];

pub struct Table {
    words: Vec<u64>,
    rows: Range<usize>,
    overflow: Range<usize>,
    buckets: Range<usize>,
    blocks: usize,
}

impl Table {
    pub fn read(file: &File) -> io::Result<Self> {
        let mut words = super::read_whole(file, b"weir.shm", 64 << 10)?;
        let journal = words[JOURNAL][..JOURNAL.len().min(words[JOURNAL_LENGTH] as usize)].to_vec();
        for &[offset, old] in journal.as_chunks().0.iter().rev() {
            words.get_mut(offset as usize).into_iter().for_each(|word| *word = old);
        }
        let (length, mut end) = (words.len(), JOURNAL.end);
        let [rows, overflow, _, _, buckets, blocks] =
            [length / 128, length / 128, length / 256 * 5, length / 16 / 64, length / 32, 0].map(|length| {
                let start = end.next_multiple_of(16);
                end = start + length;
                start..end
            });
        Ok(Self { words, rows, overflow, buckets, blocks: blocks.start })
    }

    pub fn seed(&self) -> Seed {
        Seed([self.words[2], self.words[3]])
    }

    pub fn counters(&self) -> Vec<[u64; 8]> {
        self.words[self.rows.clone()].as_chunks().0.to_vec()
    }

    pub fn overflow_counters(&self) -> &[u64] {
        &self.words[self.overflow.clone()]
    }

    pub fn records(&self, now: Micros) -> Vec<Saved> {
        // Each block is read once, so that garbage cannot lead in a circle.
        let blocks: &[Block] = self.words[self.blocks..].as_chunks().0;
        let mut unread: Vec<_> = blocks.iter().map(Some).collect();
        let mut take = |number: u32| unread.get_mut((number as usize).checked_sub(1)?)?.take();
        let mut records = Vec::new();
        for mut next in self.words[self.buckets.clone()].iter().flat_map(|&heads| [heads as u32, (heads >> 32) as u32])
        {
            while let Some(&[low, high, link, expires, first, second, third, fourth, locked_until, ..]) = take(next) {
                next = link as u32;
                let fields = [first, second, third, fourth];
                let state = if link & IS_LOG == 0 {
                    SavedState::Meter(State::from_words(fields))
                } else {
                    log(fields, &mut take)
                };
                let (id, generation) = (u128::from(high) << 64 | u128::from(low), (link >> 32) as u16);
                let is_kept = expires > now + KEPT_WITH_TIME_LEFT;
                records.extend((expires > now).then_some(Saved {
                    id,
                    expires,
                    locked_until,
                    generation,
                    is_kept,
                    state,
                }));
            }
        }
        records
    }
}

/// A block has ten times, then ten running totals of 32 bits, and last the number of the block before it.
fn log<'a>([start, stop, base, ends]: [u64; 4], mut take: impl FnMut(u32) -> Option<&'a Block>) -> SavedState {
    let (mut admissions, mut block) = (VecDeque::new(), (start < stop).then(|| take((ends >> 32) as u32)).flatten());
    for position in (start..stop).rev() {
        let (Some(words), slot) = (block, (position % ENTRIES_PER_BLOCK) as usize) else { break };
        let total = (words[10 + slot / 2] >> (slot % 2 * 32)) as u32;
        admissions.push_front(Admission { position, time: words[slot], cost: total });
        if slot == 0 && position > start {
            block = take(words[15] as u32);
        }
    }
    let mut total_before = base as u32;
    for Admission { cost, .. } in &mut admissions {
        (*cost, total_before) = (cost.wrapping_sub(total_before), *cost);
    }
    SavedState::Log { start, from: start, admissions }
}
