//! A segment's second file, in format 1: all that a host shares besides the table of limits.
//!
//! ```text
//! header         magic, format, size, the reports' lock
//! breakers       one row for each server and login                  rows.rs
//! notices        when each line may next be logged                  rows.rs
//! limit counts   each named limit's admissions and denials          limit_counts.rs
//! reports        the labels that were denied most                   reports.rs
//! memory         what the host knows of keys in Redis   half of the rest    memory.rs
//! spill          use that the table could not take      the other half      spill.rs
//! ```
//!
//! Everything in it is found by a hash under the segment's seed. So beside a new segment, it is as good as empty.

use std::io;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use super::layout::Size;
use super::mapping::Mapping;
use super::memory::{self, Memory};
use super::spill::Spill;
use super::{limit_counts, reports, rows};
use crate::atomic::AtomicU64;

const SPILL_NEEDED_UNTIL: usize = 8;
const SERIAL: usize = 16;
pub(super) const REPORTS_LOCK: usize = 24;
pub(super) const BREAKERS: Range<usize> = after(0..32, 1024 * rows::WORDS);
pub(super) const NOTICES: Range<usize> = after(BREAKERS, 256 * rows::WORDS);
pub(super) const LIMIT_COUNTS: Range<usize> = after(NOTICES, 1024 * limit_counts::WORDS);
pub(super) const REPORTS: Range<usize> = after(LIMIT_COUNTS, reports::WORDS);
const SHARDS: Range<usize> = after(REPORTS, memory::HEADER_WORDS);

const SMALLEST: usize = 1 << 20;
const LARGEST: usize = 512 << 20;

const fn after(previous: Range<usize>, words: usize) -> Range<usize> {
    let start = previous.end.next_multiple_of(8);
    start..start + words
}

pub struct Annex {
    pub(super) mapping: Mapping,
    memory: Range<usize>,
    spill: Range<usize>,
}

impl Annex {
    /// Half the segment's size, but a quarter of what is free stays so for other programs.
    pub(super) fn size_within(segment: Size, free: usize) -> Option<Size> {
        let bytes = (segment.bytes() / 2).clamp(SMALLEST, LARGEST).min(free / 4 * 3);
        Size::at_most(bytes).filter(|size| size.bytes() >= SMALLEST)
    }

    pub(super) fn adopt(mapping: Mapping) -> io::Result<Self> {
        if mapping.size.bytes() < SMALLEST {
            return Err(io::Error::other("it is not a Weir segment"));
        }
        let words = mapping.words().len();
        let memory = after(SHARDS, (words - SHARDS.end) / 2);
        let annex = Self { spill: memory.end.next_multiple_of(8)..words, memory, mapping };
        annex.mapping.adopt(*b"weir.anx", || {
            annex.mapping.lock(REPORTS_LOCK).initialize()?;
            annex.memory().initialize()
        })?;
        Ok(annex)
    }

    #[inline]
    pub fn memory(&self) -> Memory<'_> {
        Memory::new(self.mapping.region(&SHARDS), self.mapping.region(&self.memory))
    }

    pub fn spill(&self) -> Spill<'_> {
        Spill::new(self.spill_needed_until(), self.mapping.region(&self.spill))
    }

    /// The real time from which the spill holds nothing live.
    #[inline]
    pub fn spill_needed_until(&self) -> &AtomicU64 {
        &self.mapping.words()[SPILL_NEEDED_UNTIL]
    }

    /// Another number on each call.
    pub fn next_serial(&self) -> u64 {
        self.mapping.words()[SERIAL].fetch_add(1, Relaxed)
    }
}
