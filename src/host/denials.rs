//! The list of denials for all stores in a segment, and the throttle on a host's writes to any such list.
//!
//! ```text
//! budgets    how many entries each store has written in this second
//! written    when each entry was last written, in sets of 8
//! headers    for each entry: its store, its tag, its rank and its expiry
//! bodies     for each entry: its length, and its bytes
//! ```

use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::lock::Guard;
use super::{Host, layout, rows};
use crate::atomic::AtomicU64;
use crate::failure::Failure;
use crate::time::{Micros, SECOND};

/// An area that was claimed where room was short holds fewer.
const CAPACITY: usize = 2000;
/// A length, and the largest entry.
const BODY_WORDS: usize = 140;
const BUDGETS: Range<usize> = 0..256 * 4;
const WRITTEN_SETS: usize = 512;
const WRITTEN: Range<usize> = BUDGETS.end..BUDGETS.end + WRITTEN_SETS * 8 * 3;

const REWRITE_AFTER: Micros = 10 * SECOND;
/// A second's writes are closed to one kind of entry after another. So clients who are locked out already, however
/// many keep calling, leave room for one whose lock-out begins.
const WRITES_A_SECOND: u64 = 100;
const WRITES_FOR_UNLISTED_LOCKOUTS: u64 = 90;
const WRITES_FOR_ANY_ENTRY: u64 = 80;

/// A place's store while it is free, or being written.
const NO_STORE: u64 = 0;

/// An entry's tag, when it was written, and the end of the lock-out that it had then.
type Written = [AtomicU64; 3];

/// Room for one entry.
struct Place<'a> {
    store: &'a AtomicU64,
    tag: &'a AtomicU64,
    rank: &'a AtomicU64,
    expires_at: &'a AtomicU64,
    length: &'a AtomicU64,
    words: &'a [AtomicU64],
}

/// One store's view of them.
pub struct Denials<'a> {
    host: &'a Host,
    store: u64,
    timeout: Micros,
}

/// What the throttle has to know of an entry.
#[derive(Clone, Copy)]
pub struct Write {
    pub tag: u64,
    /// 0 for a plain denial.
    pub locked_until: Micros,
    pub starts_lockout: bool,
}

impl Host {
    #[inline(always)]
    pub fn denials(&self, store: u64, timeout: Micros) -> Denials<'_> {
        Denials { host: self, store: store | 1, timeout }
    }
}

impl Denials<'_> {
    fn lock(&self) -> Result<Guard<'_>, Failure> {
        self.host.segment.denials().lock.acquire(self.timeout)
    }

    fn budget(&self) -> &[AtomicU64; 4] {
        rows::find(&self.host.segment.denials().words[BUDGETS], self.store, self.host.second.get())
    }

    #[inline(always)]
    fn written(&self) -> &[[Written; 8]] {
        self.host.segment.denials().words[WRITTEN].as_chunks().0.as_chunks().0
    }

    fn places(&self) -> impl Iterator<Item = Place<'_>> {
        let words = &self.host.segment.denials().words[WRITTEN.end..];
        let (headers, bodies) = words.split_at(4 * CAPACITY.min(words.len() / (4 + BODY_WORDS)));
        headers.as_chunks().0.iter().zip(bodies.as_chunks::<BODY_WORDS>().0).map(|(header, body)| {
            let ([store, tag, rank, expires_at], [length, words @ ..]) = (header, body);
            Place { store, tag, rank, expires_at, length, words }
        })
    }
}

/// The throttle.
impl Denials<'_> {
    /// Whether this call is the one to write the entry. In a flood, nearly all learn without the lock that it isn't.
    #[inline(always)]
    pub fn claim(&self, write: Write, now: Micros) -> bool {
        self.may_write(write, now) && self.claim_under_lock(write, now)
    }

    /// Lets the entry's next denial write it.
    pub fn unclaim(&self, tag: u64) {
        self.row_of(tag).inspect(|[tag, ..]| tag.store(0, Relaxed));
    }

    pub fn unclaim_all(&self) {
        self.written().iter().flatten().for_each(|[tag, ..]| tag.store(0, Relaxed));
    }

    #[inline(always)]
    fn may_write(&self, write: Write, now: Micros) -> bool {
        let row = self.row_of(write.tag);
        // A `block()` that is repeated on every denial must not use up the budget.
        let listed_until = row.map_or(0, |[.., locked_until]| locked_until.load(Relaxed) + REWRITE_AFTER);
        let budget = if write.starts_lockout {
            WRITES_A_SECOND
        } else if write.locked_until > listed_until {
            WRITES_FOR_UNLISTED_LOCKOUTS
        } else if row.is_none_or(|[_, written_at, _]| now.abs_diff(written_at.load(Relaxed)) >= REWRITE_AFTER) {
            WRITES_FOR_ANY_ENTRY
        } else {
            return false;
        };
        self.spent(now) < budget
    }

    fn spent(&self, now: Micros) -> u64 {
        let [.., second, spent] = self.budget();
        // A worker may come with a time that it read just before the second changed.
        if (now / SECOND..=now / SECOND + 1).contains(&second.load(Relaxed)) { spent.load(Relaxed) } else { 0 }
    }

    #[cold]
    fn claim_under_lock(&self, write: Write, now: Micros) -> bool {
        let Ok(_guard) = self.lock() else { return false };
        if !self.may_write(write, now) {
            return false;
        }
        let ([.., second, spent], before) = (self.budget(), self.spent(now));
        if before == 0 {
            second.store(now / SECOND, Relaxed);
        }
        spent.store(before + 1, Relaxed);

        let oldest = || self.set_of(write.tag).iter().max_by_key(|[_, at, _]| now.abs_diff(at.load(Relaxed)));
        let [tag, written_at, locked_until] = self.row_of(write.tag).or_else(oldest).expect("a set has rows");
        written_at.store(now, Relaxed);
        locked_until.store(write.locked_until, Relaxed);
        tag.store(write.tag, Relaxed);
        true
    }

    #[inline(always)]
    fn set_of(&self, tag: u64) -> &[Written; 8] {
        &self.written()[layout::spread(tag, WRITTEN_SETS)]
    }

    #[inline(always)]
    fn row_of(&self, tag: u64) -> Option<&Written> {
        self.set_of(tag).iter().find(|[known, ..]| known.load(Relaxed) == tag)
    }
}

/// The segment's own list. Its times are real ones.
impl Denials<'_> {
    /// Replaces the entry with this tag, or else one that has expired, or else the lowest if this ranks as high.
    pub fn put(&self, tag: u64, rank: u64, entry: &[u8], now: Micros, life: Micros) -> Result<(), Failure> {
        let _guard = self.lock()?;
        let worth = |place: &Place| {
            let is_live = place.store.load(Relaxed) != NO_STORE && place.expires_at.load(Relaxed) > now;
            if is_live { place.rank.load(Relaxed) } else { 0 }
        };
        let lowest = || self.places().min_by_key(worth).filter(|lowest| worth(lowest) <= rank);
        let Some(place) = self.place_of(tag).or_else(lowest) else { return Ok(()) };

        // The store goes last, so that a worker that dies here leaves a free place.
        place.store.swap(NO_STORE, Acquire);
        place.tag.store(tag, Relaxed);
        place.rank.store(rank, Relaxed);
        place.expires_at.store(now + life, Relaxed);
        place.length.store(entry.len() as u64, Relaxed);
        for (word, chunk) in place.words.iter().zip(entry.chunks(8)) {
            let mut bytes = [0; 8];
            bytes[..chunk.len()].copy_from_slice(chunk);
            word.store(u64::from_le_bytes(bytes), Relaxed);
        }
        place.store.store(self.store, Release);
        Ok(())
    }

    /// Takes the lock for one at a time, so that denials don't wait for a listing.
    pub fn entries(&self) -> Result<Vec<Vec<u8>>, Failure> {
        let mut entries = Vec::new();
        for place in self.places().filter(|place| self.is_ours(place)) {
            let _guard = self.lock()?;
            let bytes = place.words.iter().flat_map(|word| word.load(Relaxed).to_le_bytes());
            entries.extend(self.is_ours(&place).then(|| bytes.take(place.length.load(Relaxed) as usize).collect()));
        }
        Ok(entries)
    }

    pub fn remove(&self, tag: u64) -> Result<(), Failure> {
        let _guard = self.lock()?;
        self.place_of(tag).inspect(|place| place.store.store(NO_STORE, Relaxed));
        Ok(())
    }

    fn place_of(&self, tag: u64) -> Option<Place<'_>> {
        self.places().find(|place| place.tag.load(Relaxed) == tag && self.is_ours(place))
    }

    fn is_ours(&self, place: &Place) -> bool {
        place.store.load(Relaxed) == self.store
    }
}
