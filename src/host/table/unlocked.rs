//! Reads one key from a table whose lock a stopped worker holds.
//!
//! The journal gives the words that its unfinished change overwrote. The holder may wake at any moment, so nothing
//! that is read is trusted, and a reading counts only if the next one agrees.

use std::sync::atomic::Ordering::SeqCst;

use super::{BLOCK_WORDS, LONGEST_CHAIN, bucket_among, head_of, log, records};
use crate::algorithm::State;
use crate::algorithm::sliding_log::LogSummary;
use crate::atomic::AtomicU64;
use crate::host::Segment;
use crate::host::layout::{BUCKETS, EXTENT_WORDS, JOURNAL, JOURNAL_LENGTH};
use crate::time::Micros;

const MOST_TRIES: usize = 8;

struct Committed<'a> {
    /// Only those that have memory behind them.
    words: &'a [AtomicU64],
    table: usize,
    /// Offsets and their old values, oldest first.
    journal: Vec<[u64; 2]>,
}

/// What a record held. Of a log it has the newest entry's time, and the cost of all entries.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Glimpse {
    pub state: State,
    pub locked_until: Micros,
    pub expires: Micros,
}

impl Segment {
    pub fn read_unlocked(&self, id: u128, is_log: bool) -> Option<Glimpse> {
        let find = || Committed::of(self)?.find(id, is_log);
        (0..MOST_TRIES).find_map(|_| find().filter(|&found| find() == Some(found)))
    }
}

impl<'a> Committed<'a> {
    fn of(segment: &'a Segment) -> Option<Self> {
        let words = &segment.words()[..segment.layout.table + segment.extents() * EXTENT_WORDS];
        let entries = words[JOURNAL].get(..words[JOURNAL_LENGTH].load(SeqCst) as usize)?.as_chunks().0;
        let journal = entries.iter().map(|entry| entry.each_ref().map(|word| word.load(SeqCst))).collect();
        Some(Self { words, table: segment.layout.table, journal })
    }

    fn find(&self, id: u128, is_log: bool) -> Option<Glimpse> {
        let (heads, index) = head_of(bucket_among(self.word(BUCKETS)?, id));
        let mut block = self.half(self.table + heads, index)?;
        for _ in 0..LONGEST_CHAIN {
            let Some(record) = self.offset_of(block) else { return Some(Glimpse::default()) };
            let word = |index| self.word(record + index);
            if u128::from(word(records::ID)?) | u128::from(word(records::ID + 1)?) << 64 == id {
                let state = State::from_words([0, 1, 2, 3].map(|index| word(records::STATE + index).unwrap_or(0)));
                let state = if is_log { self.log(record + records::STATE)? } else { state };
                return Some(Glimpse {
                    state,
                    locked_until: word(records::LOCKED_UNTIL)?,
                    expires: word(records::EXPIRES)?,
                });
            }
            block = self.half(record + records::NEXT, 0)?;
        }
        None
    }

    fn log(&self, fields: usize) -> Option<State> {
        let stop = self.word(fields + log::STOP)? as usize;
        if self.word(fields + log::START)? as usize >= stop {
            return Some(State::default());
        }
        let (tail, slot) = (self.offset_of(self.half(fields + log::ENDS, log::TAIL)?)?, (stop - 1) % log::PER_BLOCK);
        let used = self.half(tail + log::TOTALS, slot)?.wrapping_sub(self.word(fields + log::BASE)? as u32);
        Some(LogSummary { newest: self.word(tail + slot)?, used: used.into(), ..LogSummary::default() }.into())
    }

    fn offset_of(&self, block: u32) -> Option<usize> {
        (block != 0).then(|| self.table + block as usize * BLOCK_WORDS)
    }

    fn half(&self, offset: usize, index: usize) -> Option<u32> {
        Some((self.word(offset + index / 2)? >> (index % 2 * 32)) as u32)
    }

    fn word(&self, offset: usize) -> Option<u64> {
        match self.journal.iter().find(|[changed, _]| *changed == offset as u64) {
            Some(&[_, old]) => Some(old),
            None => Some(self.words.get(offset)?.load(SeqCst)),
        }
    }
}
