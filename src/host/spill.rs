//! Use that could not be written where it belongs, in one word for each key and time. It takes no lock.
//!
//! ```text
//! fingerprint 18 bits | scale 5 | end 16 | count 25
//! ```
//!
//! The end is in ticks of 2^(10 + scale) µs, and wraps around. The count has 20 significant bits. Both are rounded
//! up, and keys that share a fingerprint share their counts: every error is towards the limit.
//!
//! A bucket's first word has no fingerprint, and says when a word was last put there. Ended words are cleared then. So
//! all that a bucket holds has ended long before its ends wrap around, unless that time moves on too.
//!
//! Every access is sequentially consistent. A caller adds first and reads afterwards, so of two that race for the
//! last of a limit, at least one sees the other.

use std::sync::atomic::Ordering::SeqCst;

use super::layout::spread;
use crate::algorithm::Elsewhere;
use crate::atomic::AtomicU64;
use crate::time::Micros;

/// A key's words are in two buckets of this many.
const WAYS: usize = 32;
const COUNT_BITS: u32 = 25;
const MANTISSA_BITS: u32 = 20;
/// In place of a count.
const LOCK_OUT: u64 = (1 << COUNT_BITS) - 1;
const FINGERPRINT_SHIFT: u32 = 46;
const FINEST_TICK: u32 = 10;
/// A span is at most 256 ticks. An end further ahead than this has wrapped around, even if the clock stepped back.
const MOST_TICKS_LIVE: u64 = 1024;
/// Such a word is still left alone, as it may be the reader that is behind: it may have been paused.
const MOST_TICKS_SPARED: u64 = 4096;
/// Half of the ticks that an end can tell apart. A word whose bucket has been left alone for longer is over.
const MOST_TICKS_IDLE: u64 = 1 << 15;
/// Ends that differ only in this many bits of their ticks share a word.
const CELL_BITS: u32 = 4;
/// The same in crowded buckets, where a steady client's sixteen words would leave no room. It then takes five.
const CROWDED_CELL_BITS: u32 = 6;
/// A key's buckets are crowded if neither has more words free than this.
const CROWDED: usize = WAYS / 4;

#[derive(Clone, Copy)]
pub struct Spill<'a> {
    needed_until: &'a AtomicU64,
    buckets: &'a [[AtomicU64; WAYS]],
}

/// One key's words, at one moment.
#[derive(Clone, Copy)]
pub struct Spilled<'a> {
    buckets: [&'a [AtomicU64; WAYS]; 2],
    fingerprint: u64,
    now: Micros,
}

pub struct NoRoom;

#[derive(Clone, Copy)]
struct Word(u64);

impl<'a> Spill<'a> {
    pub fn new(needed_until: &'a AtomicU64, words: &'a [AtomicU64]) -> Self {
        Self { needed_until, buckets: words.as_chunks().0 }
    }

    /// Call before adding anything that lasts until this real time.
    pub fn keep_until(self, real_time: Micros) {
        self.needed_until.fetch_max(real_time, SeqCst);
    }

    pub fn of(self, id: u128, now: Micros) -> Spilled<'a> {
        let [low, high] = [id as u64, (id >> 64) as u64];
        let first = spread(low << 8, self.buckets.len());
        let second = (first + 1 + spread(high, self.buckets.len() - 1)) % self.buckets.len();
        let fingerprint = (high & (u64::MAX >> FINGERPRINT_SHIFT)).max(1);
        Spilled { buckets: [&self.buckets[first], &self.buckets[second]], fingerprint, now }
    }
}

impl<'a> Spilled<'a> {
    /// What is in use, and the end of any lock-out.
    pub fn read(self) -> (Elsewhere, Micros) {
        let (mut elsewhere, mut locked_until) = (Elsewhere::default(), 0);
        for (_, word, end) in self.own() {
            match word.count() {
                Some(count) => elsewhere = Elsewhere { used: elsewhere.used + count, until: elsewhere.until.max(end) },
                None => locked_until = locked_until.max(end),
            }
        }
        (elsewhere, locked_until)
    }

    /// Counts a cost until `end`, which is at most `span` ahead.
    pub fn add(self, cost: u64, end: Micros, span: Micros) -> Result<(), NoRoom> {
        let new = self.word(end, span).with_count(cost);
        let merges_within = |bits| {
            let merged = |word: Word| {
                let later = Word(word.0.max(new.0));
                word.count().filter(|_| word.is_near(new, bits)).map(|count| later.with_count(count + cost).0)
            };
            self.own().any(|(place, ..)| place.fetch_update(SeqCst, SeqCst, |word| merged(Word(word))).is_ok())
        };
        if merges_within(CELL_BITS) {
            return Ok(());
        }
        let (free, place) = self.room();
        if free <= CROWDED && merges_within(CROWDED_CELL_BITS) {
            return Ok(());
        }
        self.insert(new, place)
    }

    /// Takes back what `add` counted, unless that has ended.
    pub fn subtract(self, amount: u64, end: Micros, span: Micros) -> bool {
        let added = self.word(end, span);
        // Once its own end has passed, a later word may hold only what others added.
        let bits = if end > self.now { CROWDED_CELL_BITS } else { CELL_BITS };
        let lowered = |word: Word| {
            let left = word.count().filter(|_| word.is_near(added, bits) && word.0 >= added.0)?.checked_sub(amount)?;
            Some(if left == 0 { 0 } else { word.with_count(left).0 })
        };
        // Of the words that it may have gone into, the one that ends first errs towards the limit.
        let earliest = || self.own().filter(|&(_, word, _)| lowered(word).is_some()).min_by_key(|&(.., end)| end);
        while let Some((place, ..)) = earliest() {
            if place.fetch_update(SeqCst, SeqCst, |word| lowered(Word(word))).is_ok() {
                return true;
            }
        }
        false
    }

    pub fn lock_out(self, end: Micros) -> Result<(), NoRoom> {
        self.insert(Word(self.word(end, end.saturating_sub(self.now)).0 | LOCK_OUT), self.room().1)
    }

    /// Lifts any lock-out, and forgets the use too unless it `keeps_use`.
    pub fn clear(self, keeps_use: bool) {
        for (place, word, _) in self.own().filter(|(_, word, _)| !keeps_use || word.count().is_none()) {
            let _ = place.compare_exchange(word.0, 0, SeqCst, SeqCst);
        }
    }

    fn insert(self, new: Word, mut place: Option<&'a AtomicU64>) -> Result<(), NoRoom> {
        while place.ok_or(NoRoom)?.compare_exchange(0, new.0, SeqCst, SeqCst).is_err() {
            place = self.room().1;
        }
        Ok(())
    }

    /// How many words of the emptier bucket are free, and one of them. It clears ended words as it goes.
    fn room(self) -> (usize, Option<&'a AtomicU64>) {
        let room = self.buckets.map(|bucket| {
            let is_free = |place: &&AtomicU64| match Word(place.load(SeqCst)) {
                Word(0) => true,
                word if word.is_time() || self.ticks_left(word, bucket, MOST_TICKS_SPARED).is_some() => false,
                word => place.compare_exchange(word.0, 0, SeqCst, SeqCst).is_ok(),
            };
            let free = bucket.iter().filter(is_free).filter(|&place| !std::ptr::eq(place, &bucket[0]));
            let room = free.fold((0, None), |(count, _), place| (count + 1, Some(place)));
            let now = self.now >> FINEST_TICK;
            let _ = bucket[0].fetch_update(SeqCst, SeqCst, |last| (last < now).then_some(now));
            room
        });
        room.into_iter().max_by_key(|&(count, _)| count).expect("there are two buckets")
    }

    fn own(self) -> impl Iterator<Item = (&'a AtomicU64, Word, Micros)> {
        let places = self.buckets.into_iter().flat_map(|bucket| bucket.iter().map(move |place| (bucket, place)));
        places.filter_map(move |(bucket, place)| {
            let word = Some(Word(place.load(SeqCst))).filter(|word| word.0 >> FINGERPRINT_SHIFT == self.fingerprint)?;
            let (left, shift) = (self.ticks_left(word, bucket, MOST_TICKS_LIVE)?, word.tick_shift());
            Some((place, word, ((self.now >> shift) + left) << shift))
        })
    }

    /// None if it has ended. The bucket's time is read after the word, so it is no older than that.
    fn ticks_left(self, word: Word, bucket: &[AtomicU64; WAYS], at_most: u64) -> Option<u64> {
        let left = Some(word.ticks_ahead(self.now)).filter(|left| (1..=at_most).contains(left))?;
        let idle = self.now.saturating_sub(bucket[0].load(SeqCst) << FINEST_TICK);
        (idle >> word.tick_shift() <= MOST_TICKS_IDLE).then_some(left)
    }

    fn word(self, end: Micros, span: Micros) -> Word {
        let shift = (u64::BITS - span.leading_zeros()).saturating_sub(8).clamp(FINEST_TICK, FINEST_TICK + 31);
        let (scale, ticks) = (u64::from(shift - FINEST_TICK), end.div_ceil(1 << shift) & 0xffff);
        Word(self.fingerprint << FINGERPRINT_SHIFT | scale << (COUNT_BITS + 16) | ticks << COUNT_BITS)
    }
}

impl Word {
    fn is_time(self) -> bool {
        self.0 >> FINGERPRINT_SHIFT == 0
    }

    fn tick_shift(self) -> u32 {
        FINEST_TICK + (self.0 >> (COUNT_BITS + 16) & 31) as u32
    }

    fn ticks_ahead(self, now: Micros) -> u64 {
        (self.0 >> COUNT_BITS).wrapping_sub(now >> self.tick_shift()) & 0xffff
    }

    /// Whether they have one key and scale, and nearly one end.
    fn is_near(self, other: Self, cell_bits: u32) -> bool {
        (self.0 ^ other.0) >> (COUNT_BITS + cell_bits) == 0
    }

    /// None for a lock-out.
    fn count(self) -> Option<u64> {
        let bits = self.0 & LOCK_OUT;
        (bits != LOCK_OUT).then(|| (bits & ((1 << MANTISSA_BITS) - 1)) << (bits >> MANTISSA_BITS))
    }

    fn with_count(self, count: u64) -> Self {
        // Past every limit, and small enough to add up.
        let count = count.min(1 << 41);
        let exponent =
            (0..).find(|&exponent| count.div_ceil(1 << exponent) >> MANTISSA_BITS == 0).expect("it is finite");
        Self(self.0 & !LOCK_OUT | exponent << MANTISSA_BITS | count.div_ceil(1 << exponent))
    }
}
