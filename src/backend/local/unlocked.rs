//! Reads one key from a table whose lock a stopped worker holds.
//!
//! The journal gives the words that its unfinished change overwrote. The holder may wake at any moment, so nothing
//! that is read is trusted, and a reading counts only if the next one agrees.

use std::sync::atomic::Ordering::SeqCst;

use super::{Table, log, records};
use crate::algorithm::sliding_log::LogSummary;
use crate::algorithm::{Reading, State};
use crate::atomic::AtomicU64;
use crate::backend::Request;
use crate::host::layout::{self, BLOCK_WORDS, JOURNAL, JOURNAL_LENGTH, Layout};
use crate::host::segment::Segment;
use crate::time;

const MOST_TRIES: usize = 8;
const LONGEST_CHAIN: usize = 64;

struct Committed<'a> {
    words: &'a [AtomicU64],
    layout: &'a Layout,
    /// Offsets and their old values, oldest first.
    journal: Vec<[u64; 2]>,
}

/// A record's state, lock-out and expiry.
type Stored = (State, u64, u64);

impl Table<'_> {
    /// A log counts whole until its newest entry has expired.
    pub(super) fn read_unlocked(&self, request: &Request) -> Option<Reading> {
        let (segment, rule, real_now) = (&self.0.host.segment, &request.rule, time::unix_now());
        let find = || Committed::of(segment)?.find(request);
        let (state, locked_until, expires) =
            (0..MOST_TRIES).find_map(|_| find().filter(|&found| find() == Some(found)))?;
        let now = self.0.clock.unwrap_or(real_now);
        let has_ended = rule.entry_life().is_some_and(|life| state.stamp + life <= now);
        let state = rule.advance(if expires <= real_now || has_ended { State::default() } else { state }, now);
        Some(Reading { now, state, locked_until, ..Reading::default() })
    }
}

impl<'a> Committed<'a> {
    fn of(segment: &'a Segment) -> Option<Self> {
        let words = segment.mapping.words();
        let entries = words[JOURNAL].get(..words[JOURNAL_LENGTH].load(SeqCst) as usize)?.as_chunks().0;
        let journal = entries.iter().map(|entry| entry.each_ref().map(|word| word.load(SeqCst))).collect();
        Some(Self { words, layout: &segment.layout, journal })
    }

    fn find(&self, request: &Request) -> Option<Stored> {
        let buckets = &self.layout.buckets;
        let mut block = self.half(buckets.start, layout::spread(request.id as u64, buckets.len() * 2))?;
        for _ in 0..LONGEST_CHAIN {
            let Some(record) = self.offset_of(block) else { return Some(Stored::default()) };
            let word = |index| self.word(record + index);
            if u128::from(word(records::ID)?) | u128::from(word(records::ID + 1)?) << 64 == request.id {
                let state = State::from_words([0, 1, 2, 3].map(|index| word(records::STATE + index).unwrap_or(0)));
                let state =
                    if request.rule.entry_life().is_some() { self.log(record + records::STATE)? } else { state };
                return Some((state, word(records::LOCKED_UNTIL)?, word(records::EXPIRES)?));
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
        Some(self.layout.blocks.start + (block as usize).checked_sub(1)? * BLOCK_WORDS)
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
