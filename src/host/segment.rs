//! A mapped segment. It is only ever seen as atomic words, so no content can make an access unsafe.

use std::hash::Hasher;
use std::io;
use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use memmap2::{MmapMut, MmapRaw};
use ring::rand::{SecureRandom, SystemRandom};
use siphasher::sip128::SipHasher13;

use super::layout::{self, Layout, Size};
use super::lock::{self, Lock};

const MAGIC: u64 = u64::from_le_bytes(*b"weir.shm");
const FORMAT_VERSION: u64 = 1;
/// A lock is the C library's own structure, so it is part of the format.
const FORMAT: u64 = FORMAT_VERSION | lock::KIND << 32;

pub struct Segment {
    map: MmapRaw,
    seed: Seed,
    pub(crate) layout: Layout,
}

/// The secret that keys all of a segment's hashing.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Seed([u64; 2]);

impl Seed {
    pub fn hasher(self) -> SipHasher13 {
        SipHasher13::new_with_keys(self.0[0], self.0[1])
    }

    /// A hash of several fields, in which their borders count.
    pub fn tag(self, fields: &[&[u8]]) -> u64 {
        let mut hasher = self.hasher();
        for field in fields {
            hasher.write_u64(field.len() as u64);
            hasher.write(field);
        }
        hasher.finish()
    }
}

impl Segment {
    /// A segment in this process's own memory. Pages cost nothing until they are used.
    pub fn private(size: Size) -> io::Result<Self> {
        Self::adopt(MmapMut::map_anon(size.bytes())?.into(), size)
    }

    /// Formats the mapping unless that was finished before. No other process may be doing the same.
    pub(crate) fn adopt(map: MmapRaw, size: Size) -> io::Result<Self> {
        let mut segment = Self { map, seed: Seed([0; 2]), layout: Layout::new(size) };
        let words = segment.words();
        match (words[layout::MAGIC].load(Acquire), words[layout::FORMAT].load(Relaxed)) {
            (0, _) => segment.format()?,
            (MAGIC, FORMAT) => {}
            (MAGIC, _) => return Err(io::Error::other("it is in a format that this build of Weir cannot read")),
            _ => return Err(io::Error::other("it is not a Weir segment")),
        }
        segment.seed = Seed([0, 1].map(|half| words[layout::SEED + half].load(Relaxed)));
        Ok(segment)
    }

    fn format(&self) -> io::Result<()> {
        let words = self.words();
        for word in &words[layout::SEED..layout::SEED + 2] {
            let mut secret = [0; 8];
            SystemRandom::new().fill(&mut secret).map_err(|_| io::Error::other("the system gave no random seed"))?;
            word.store(u64::from_ne_bytes(secret), Relaxed);
        }
        self.lock(layout::TABLE_LOCK).initialize()?;
        self.lock(layout::OVERFLOW_LOCK).initialize()?;
        words[layout::FORMAT].store(FORMAT, Relaxed);
        // Last, so that the next process formats it again if this one dies here.
        words[layout::MAGIC].store(MAGIC, Release);
        Ok(())
    }

    #[inline]
    pub(crate) fn words(&self) -> &[AtomicU64] {
        // SAFETY: the mapping is page-aligned, writable and lives as long as `self`. Atomics allow other
        // processes to write to it meanwhile.
        unsafe { std::slice::from_raw_parts(self.map.as_ptr().cast(), self.map.len() / 8) }
    }

    #[inline]
    pub(crate) fn region(&self, range: &Range<usize>) -> &[AtomicU64] {
        &self.words()[range.clone()]
    }

    #[inline]
    pub(crate) fn lock(&self, offset: usize) -> Lock<'_> {
        Lock::at(self.words()[offset..].first_chunk().expect("the header holds whole locks"))
    }

    #[inline]
    pub fn seed(&self) -> Seed {
        self.seed
    }

    /// The denial cache's change count for a state.
    pub fn changes(&self, id: u128) -> &AtomicU64 {
        let counts = self.region(&self.layout.changes);
        &counts[layout::spread(id as u64, counts.len())]
    }

    /// The entries of the denial cache among which one with this tag is kept.
    pub fn denials(&self, tag: u64) -> &[[AtomicU64; layout::DENIAL_WORDS]; 4] {
        let sets = self.region(&self.layout.denials).as_chunks().0.as_chunks().0;
        &sets[layout::spread(tag, sets.len())]
    }
}
