//! A fixed number of small records, of which the least valuable make way for new ones.
//!
//! They are spread over shards, each with a lock. A record has two sets of its shard to choose from, so that the
//! shards fill evenly. Before one changes it is copied aside, and whoever finds a copy puts it back.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::compiler_fence;

use super::layout::{LOCK_WORDS, spread};
use super::lock::{Guard, Lock};
use super::owner::Owner;
use crate::atomic::AtomicU64;
use crate::failure::Failure;
use crate::time::{self, Micros, SECOND};

pub const RECORD_WORDS: usize = 14;
pub type Words = [u64; RECORD_WORDS];

pub const SHARDS: usize = 32;
const WAYS: usize = 16;
/// Its records' tags, their ranks, and the records.
const SET_WORDS: usize = WAYS * (2 + RECORD_WORDS);
/// The lock; the place, plus one, of the record that is being changed; and that record's copy.
const SHARD_WORDS: usize = 24;
pub const HEADER_WORDS: usize = SHARDS * SHARD_WORDS;
const CHANGING: usize = LOCK_WORDS;

type Set = [AtomicU64; SET_WORDS];

/// How much a record is worth keeping, and until which Unix second.
#[derive(Clone, Copy)]
pub struct Rank {
    pub worth: u8,
    pub until: u64,
}

#[derive(Clone, Copy)]
pub struct Memory<'a> {
    headers: &'a [[AtomicU64; SHARD_WORDS]],
    sets: &'a [Set],
    owner: &'a Owner,
}

/// The records of one key, which differ by a number: its `page`.
#[derive(Clone, Copy)]
pub struct Shard<'a> {
    header: &'a [AtomicU64; SHARD_WORDS],
    sets: &'a [Set],
    owner: &'a Owner,
    id: u128,
}

/// A record, as it is copied from one segment to another.
#[derive(Clone, Copy)]
pub struct Stored {
    pub tag: u64,
    pub rank: Rank,
    pub words: Words,
}

pub struct LockedShard<'a> {
    shard: Shard<'a>,
    _guard: Guard<'a>,
}

/// Where a record is.
#[derive(Clone, Copy)]
pub struct Position(usize);

impl<'a> Memory<'a> {
    #[inline]
    pub(super) fn new(headers: &'a [AtomicU64], sets: &'a [AtomicU64], owner: &'a Owner) -> Self {
        Self { headers: headers.as_chunks().0, sets: sets.as_chunks().0, owner }
    }

    pub(super) fn restore(self, shard: usize, records: &[Stored]) -> Result<(), Failure> {
        let (shard, second) = (self.shard(shard as u128).lock(SECOND)?, time::coarse_second());
        records.iter().for_each(|record| shard.add(record.tag, record.words, record.rank, second));
        Ok(())
    }

    #[inline]
    pub fn shard(self, id: u128) -> Shard<'a> {
        let (number, sets) = (id as usize % SHARDS, self.sets.len() / SHARDS);
        Shard { header: &self.headers[number], sets: &self.sets[number * sets..][..sets], owner: self.owner, id }
    }
}

/// Each shard's records, from a copy of a memory's words.
pub fn records(headers: &[u64], sets: &[u64]) -> Vec<Vec<Stored>> {
    let sets: &[[u64; SET_WORDS]] = sets.as_chunks().0;
    let shards = headers.as_chunks::<SHARD_WORDS>().0.iter().zip(sets.chunks((sets.len() / SHARDS).max(1)));
    let records_of = |(header, sets): (&[u64; SHARD_WORDS], &[[u64; SET_WORDS]])| {
        let record = |place: usize| {
            let (set, way) = (&sets[place / WAYS], place % WAYS);
            let is_half_written = header[CHANGING] == place as u64 + 1;
            let words = if is_half_written { *header.last_chunk()? } else { set[2 * WAYS..].as_chunks().0[way] };
            (set[way] != 0).then(|| Stored { tag: set[way], rank: Rank::from_word(set[WAYS + way]), words })
        };
        (0..sets.len() * WAYS).filter_map(record).collect()
    };
    shards.map(records_of).collect()
}

impl<'a> Shard<'a> {
    #[inline]
    pub fn lock(self, timeout: Micros) -> Result<LockedShard<'a>, Failure> {
        let lock = Lock::at(self.header.first_chunk().expect("a shard starts with its lock"), self.owner);
        let _guard = lock.acquire(timeout)?;
        if let Some(place) = self.header[CHANGING].load(Relaxed).checked_sub(1) {
            store(self.record(Position(place as usize)), load(self.copy()));
            self.mark(0);
        }
        Ok(LockedShard { shard: self, _guard })
    }

    /// One word of a record, without the lock. It may be out of date by the time that it is used.
    #[inline]
    pub fn read_unlocked(self, page: u64, word: usize) -> Option<u64> {
        self.find(page).map(|position| self.record(position)[word].load(Relaxed))
    }

    #[inline]
    fn find(self, page: u64) -> Option<Position> {
        let tag = self.tag_of(page);
        self.sets_of(tag).into_iter().find_map(|set| {
            let way = self.sets[set][..WAYS].iter().position(|known| known.load(Relaxed) == tag)?;
            Some(Position(set * WAYS + way))
        })
    }

    #[inline]
    fn tag_of(self, page: u64) -> u64 {
        ((self.id >> 64) as u64).wrapping_add(page.wrapping_mul(0x9e37_79b9_7f4a_7c15)) | 1
    }

    /// The id is a keyed hash, so a tag's bits are evenly spread already.
    #[inline]
    fn sets_of(self, tag: u64) -> [usize; 2] {
        [tag, tag << 24].map(|hash| spread(hash, self.sets.len()))
    }

    #[inline]
    fn tag_and_rank(self, Position(place): Position) -> [&'a AtomicU64; 2] {
        [0, WAYS].map(|start| &self.sets[place / WAYS][start + place % WAYS])
    }

    #[inline]
    fn record(self, Position(place): Position) -> &'a [AtomicU64; RECORD_WORDS] {
        &self.sets[place / WAYS][2 * WAYS..].as_chunks().0[place % WAYS]
    }

    #[inline]
    fn copy(self) -> &'a [AtomicU64; RECORD_WORDS] {
        self.header.last_chunk().expect("a shard ends with a copy")
    }

    #[inline]
    fn mark(self, changing: u64) {
        // A kill stops the thread between instructions, so only the compiler could reorder what is left behind.
        compiler_fence(SeqCst);
        self.header[CHANGING].store(changing, Relaxed);
        compiler_fence(SeqCst);
    }
}

impl LockedShard<'_> {
    #[inline]
    pub fn get(&self, page: u64) -> Option<(Position, Words)> {
        self.shard.find(page).map(|position| (position, load(self.shard.record(position))))
    }

    /// `position` is where `get` found it, provided that no other record has been added since.
    #[inline]
    pub fn put(&self, page: u64, position: Option<Position>, record: Words, rank: Rank, second: u64) {
        let shard = self.shard;
        let Some(position) = position else { return self.add(shard.tag_of(page), record, rank, second) };
        store(shard.copy(), load(shard.record(position)));
        shard.mark(position.0 as u64 + 1);
        store(shard.record(position), record);
        shard.tag_and_rank(position)[1].store(rank.word(), Relaxed);
        shard.mark(0);
    }

    pub fn remove(&self, page: u64) {
        for word in self.shard.find(page).into_iter().flat_map(|position| self.shard.tag_and_rank(position)) {
            word.store(0, Relaxed);
        }
    }

    fn add(&self, tag: u64, record: Words, rank: Rank, second: u64) {
        let sets = self.shard.sets_of(tag);
        let lowest_in = |set: usize| {
            let orders = self.shard.sets[set][WAYS..2 * WAYS].iter().map(|rank| Rank::of(rank).order_at(second));
            let (lowest, way) = orders.clone().zip(0..).min().expect("a set has ways");
            // Of two sets with an empty way, the emptier.
            (lowest, orders.filter(|&order| order > 0).count(), set * WAYS + way)
        };
        let (.., place) = lowest_in(sets[0]).min(lowest_in(sets[1]));
        let [tag_word, rank_word] = self.shard.tag_and_rank(Position(place));
        // Nobody finds it until it is whole.
        tag_word.store(0, Relaxed);
        compiler_fence(SeqCst);
        store(self.shard.record(Position(place)), record);
        rank_word.store(rank.word(), Relaxed);
        compiler_fence(SeqCst);
        tag_word.store(tag, Relaxed);
    }
}

impl Rank {
    const UNTIL: u64 = (1 << 56) - 1;

    #[inline]
    fn word(self) -> u64 {
        u64::from(self.worth) << 56 | self.until & Self::UNTIL
    }

    #[inline]
    fn of(word: &AtomicU64) -> Self {
        Self::from_word(word.load(Relaxed))
    }

    #[inline]
    fn from_word(word: u64) -> Self {
        Self { worth: (word >> 56) as u8, until: word & Self::UNTIL }
    }

    /// The lowest makes way first: an empty place, then what ended longest ago, then what is worth least.
    #[inline]
    pub(super) fn order_at(self, second: u64) -> u64 {
        const IS_LIVE: u64 = 1 << 55;
        if self.until >= second { self.word() | IS_LIVE } else { self.until }
    }
}

#[inline]
fn load(words: &[AtomicU64; RECORD_WORDS]) -> Words {
    words.each_ref().map(|word| word.load(Relaxed))
}

#[inline]
fn store(words: &[AtomicU64; RECORD_WORDS], record: Words) {
    words.iter().zip(record).for_each(|(word, value)| word.store(value, Relaxed));
}
