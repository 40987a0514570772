//! The list of denials for all stores in a segment, and the throttle on a host's writes to any such list.
//!
//! ```text
//! budgets    how many entries each store has written in this second
//! written    when each entry was last written, in sets of 8
//! headers    for each entry: its store, its tag, its rank and its expiry
//! bodies     for each entry: its length, and its bytes
//! ```

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::lock::Lock;
use super::{Host, Region, layout, rows};
use crate::atomic::AtomicU64;
use crate::failure::Failure;
use crate::time::{Micros, SECOND};

/// A file that was made where room was short holds fewer.
const CAPACITY: usize = 2000;
/// A length, and the largest entry.
const BODY_WORDS: usize = 140;
const BUDGETS: usize = 256;
const WRITTEN_SETS: usize = 512;

const REWRITE_AFTER: Micros = 10 * SECOND;
const WRITES_A_SECOND: u64 = 100;
/// The rest of a second's writes are kept for lock-outs.
const PLAIN_WRITES_A_SECOND: u64 = 80;

/// A header's store while the place is free, or being written.
const NO_STORE: u64 = 0;

type Written = [AtomicU64; 3];
type Header = [AtomicU64; 4];
type Body = [AtomicU64; BODY_WORDS];

/// One store's view of them.
pub struct Denials<'a> {
    store: u64,
    second: u64,
    lock: Lock<'a>,
    timeout: Micros,
    budgets: &'a [AtomicU64],
    written: &'a [[Written; 8]],
    headers: &'a [Header],
    bodies: &'a [Body],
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
        let Region { lock, words } = self.lists.denials();
        let (budgets, rest) = words.split_at(BUDGETS * 4);
        let (written, rest) = rest.split_at(WRITTEN_SETS * 8 * 3);
        let capacity = CAPACITY.min(rest.len() / (4 + BODY_WORDS));
        let (headers, bodies) = rest.split_at(capacity * 4);
        Denials {
            store: store | 1,
            second: self.second.get(),
            lock,
            timeout,
            budgets,
            written: written.as_chunks().0.as_chunks().0,
            headers: headers.as_chunks().0,
            bodies: bodies.as_chunks().0,
        }
    }
}

impl Denials<'_> {
    /// Whether this call is the one to write the entry. In a flood, nearly all learn without the lock that it isn't.
    #[inline(always)]
    pub fn claim(&self, write: Write, now: Micros) -> bool {
        self.is_due(write, now) && self.has_budget(write, now) && self.claim_under_lock(write, now)
    }

    /// Lets the entry's next denial write it.
    pub fn unclaim(&self, tag: u64) {
        self.row_of(tag).inspect(|[tag, ..]| tag.store(0, Relaxed));
    }

    pub fn unclaim_all(&self) {
        self.written.iter().flatten().for_each(|[tag, ..]| tag.store(0, Relaxed));
    }

    #[inline(always)]
    fn is_due(&self, write: Write, now: Micros) -> bool {
        self.row_of(write.tag).is_none_or(|[_, written_at, locked_until]| {
            // A `block()` begins a lock-out too. One that is repeated on every denial must not use up the budget.
            let is_locked_for_longer = write.locked_until > locked_until.load(Relaxed) + REWRITE_AFTER;
            write.starts_lockout || is_locked_for_longer || now.abs_diff(written_at.load(Relaxed)) >= REWRITE_AFTER
        })
    }

    fn has_budget(&self, write: Write, now: Micros) -> bool {
        self.spent(now) < if write.locked_until > 0 { WRITES_A_SECOND } else { PLAIN_WRITES_A_SECOND }
    }

    fn spent(&self, now: Micros) -> u64 {
        let [.., second, spent] = self.budget();
        // A worker may come with a time that it read just before the second changed.
        if (now / SECOND..=now / SECOND + 1).contains(&second.load(Relaxed)) { spent.load(Relaxed) } else { 0 }
    }

    #[cold]
    fn claim_under_lock(&self, write: Write, now: Micros) -> bool {
        let Ok(_guard) = self.lock.acquire(self.timeout) else { return false };
        if !(self.is_due(write, now) && self.has_budget(write, now)) {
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

    fn budget(&self) -> &[AtomicU64; 4] {
        rows::find(self.budgets, self.store, self.second)
    }

    #[inline(always)]
    fn set_of(&self, tag: u64) -> &[Written; 8] {
        &self.written[layout::spread(tag, WRITTEN_SETS)]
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
        let _guard = self.lock.acquire(self.timeout)?;
        let worth = |[store, _, rank, expires_at]: &Header| {
            let is_live = store.load(Relaxed) != NO_STORE && expires_at.load(Relaxed) > now;
            if is_live { rank.load(Relaxed) } else { 0 }
        };
        let lowest = || (0..self.headers.len()).min_by_key(|&index| worth(&self.headers[index]));
        let Some(index) = self.index_of(tag).or_else(|| lowest().filter(|&index| worth(&self.headers[index]) <= rank))
        else {
            return Ok(());
        };

        let ([store, header @ ..], [length, words @ ..]) = (&self.headers[index], &self.bodies[index]);
        // The store goes last, so that a worker that dies here leaves a free place.
        store.swap(NO_STORE, Acquire);
        header.iter().zip([tag, rank, now + life]).for_each(|(word, value)| word.store(value, Relaxed));
        length.store(entry.len() as u64, Relaxed);
        for (word, chunk) in words.iter().zip(entry.chunks(8)) {
            let mut bytes = [0; 8];
            bytes[..chunk.len()].copy_from_slice(chunk);
            word.store(u64::from_le_bytes(bytes), Relaxed);
        }
        store.store(self.store, Release);
        Ok(())
    }

    /// Takes the lock for one at a time, so that denials don't wait for a listing.
    pub fn entries(&self) -> Result<Vec<Vec<u8>>, Failure> {
        let mut entries = Vec::new();
        for (header, [length, words @ ..]) in self.headers.iter().zip(self.bodies) {
            if self.is_ours(header) {
                let _guard = self.lock.acquire(self.timeout)?;
                let bytes = words.iter().flat_map(|word| word.load(Relaxed).to_le_bytes());
                entries.extend(self.is_ours(header).then(|| bytes.take(length.load(Relaxed) as usize).collect()));
            }
        }
        Ok(entries)
    }

    pub fn remove(&self, tag: u64) -> Result<(), Failure> {
        let _guard = self.lock.acquire(self.timeout)?;
        self.index_of(tag).inspect(|&index| self.headers[index][0].store(NO_STORE, Relaxed));
        Ok(())
    }

    fn index_of(&self, tag: u64) -> Option<usize> {
        self.headers.iter().position(|header @ [_, known, ..]| known.load(Relaxed) == tag && self.is_ours(header))
    }

    fn is_ours(&self, [store, ..]: &Header) -> bool {
        store.load(Relaxed) == self.store
    }
}
