//! A segment's layout: an array of 64-bit words, addressed by offset, in which all zeros means empty.
//!
//! ```text
//! header         the words below
//! journal        what the open transaction overwrote                    table/journal.rs
//! counters       each store's admissions and denials                    rows.rs
//! breakers       one row for each server and login                      rows.rs
//! notices        when each line may next be logged                      rows.rs
//! limit counts   each named limit's admissions and denials              limit_counts.rs
//! reports        the labels that were denied most                       reports.rs
//! shards         the locks of the host's memory                         memory.rs
//! areas          each a hole in the file until it is first used         `Area`
//! table          as many extents as have been needed                    table/
//! ```

use std::ops::Range;

use super::{Size, limit_counts, memory, reports, rows};

// The header. Each line of eight words is a cache line, and words that change together share one.
pub const MAGIC: usize = 0;
pub const FORMAT: usize = 1;
pub const SEED: usize = 2;
/// How many extents the table may have.
pub const SIZE: usize = 4;
/// The size from which the areas' rooms were worked out.
pub const MADE_FOR_SIZE: usize = 5;
/// For a segment on a disk, stands for the boot in which it was made. Otherwise 0.
pub const BOOT: usize = 6;
/// The real time from which the spill holds nothing live.
pub const SPILL_NEEDED_UNTIL: usize = 7;
/// For each area, the words that are set aside for it.
pub const AREA_ROOMS: usize = 8;
/// Root counts in this segment of its own until then.
pub const APART_UNTIL: usize = 13;
/// How many extents have memory behind them.
pub const EXTENTS_BACKED: usize = 14;
pub const PREFIXES_MARKED: usize = 15;
/// For each area, the words that have memory behind them, or 0 before its first use.
pub const AREA_LENGTHS: usize = 16;
pub const SERIAL: usize = 24;
pub const TABLE_LOCK: usize = 32;
pub const JOURNAL_LENGTH: usize = 40;
pub const FREE_BLOCK: usize = 41;
pub const BLOCKS_TOUCHED: usize = 42;
pub const BLOCKS_IN_USE: usize = 43;
pub const SWEEP_CURSOR: usize = 44;
pub const LAST_GENERATION: usize = 45;
pub const BUCKETS: usize = 46;
pub const FIRST_UNSAVED: usize = 47;
pub const REPORTS_LOCK: usize = 48;
pub const DENIALS_LOCK: usize = 56;
pub const DEBTS_LOCK: usize = 64;
pub const KEPT_LOCK: usize = 72;
/// Which file has the kept counts, and how far it is written. See kept/mod.rs.
pub const KEPT: usize = 80;

/// Room for 64 writes for each of the 32 requests of the largest decision, each of which makes fewer than 48.
pub const JOURNAL: Range<usize> = 128..128 + 2 * 64 * 32;
pub const COUNTERS: Range<usize> = after(JOURNAL, 4096 * rows::WORDS);
pub const BREAKERS: Range<usize> = after(COUNTERS, 1024 * rows::WORDS);
pub const NOTICES: Range<usize> = after(BREAKERS, 256 * rows::WORDS);
pub const LIMIT_COUNTS: Range<usize> = after(NOTICES, 1024 * limit_counts::WORDS);
pub const REPORTS: Range<usize> = after(LIMIT_COUNTS, reports::WORDS);
pub const SHARDS: Range<usize> = after(REPORTS, memory::HEADER_WORDS);

pub const LOCK_WORDS: usize = 8;
pub const EXTENT_BYTES: usize = 64 << 10;
pub const EXTENT_WORDS: usize = EXTENT_BYTES / 8;

const fn after(previous: Range<usize>, words: usize) -> Range<usize> {
    let start = previous.end.next_multiple_of(8);
    start..start + words
}

/// A part of the segment that not every host needs.
#[derive(Clone, Copy)]
pub enum Area {
    /// Who was denied lately. See denials.rs.
    Denials,
    /// What the host knows of keys in Redis. See memory.rs.
    Memory,
    /// What it owes to Redis. See debt_queue.rs.
    Debts,
    /// Use that the table could not take. See spill.rs.
    Spill,
    /// What a migration has to keep for a while. Only `migrate` reads it.
    Inherited,
}

impl Area {
    pub const ALL: [Self; 5] = [Self::Denials, Self::Memory, Self::Debts, Self::Spill, Self::Inherited];
    /// So much of each area is backed from the start, so that it works however full the file system becomes.
    pub const LEAST_WORDS: usize = (256 << 10) / 8;

    pub fn room_for(self, size: Size) -> usize {
        let bytes = match self {
            Self::Denials => 2560 << 10,
            Self::Memory | Self::Spill => (size.words() * 8 / 4).min(256 << 20),
            Self::Debts => (size.words() * 8 / 64 * 11).clamp(512 << 10, 88 << 20),
            Self::Inherited => return 0,
        };
        Self::LEAST_WORDS.max(bytes / 8)
    }
}

/// Where the parts are whose places depend on the size.
#[derive(Clone)]
pub struct Layout {
    pub areas: [Range<usize>; Area::ALL.len()],
    pub table: usize,
}

impl Layout {
    pub fn new(rooms: [usize; Area::ALL.len()]) -> Self {
        let mut start = SHARDS.end.next_multiple_of(EXTENT_WORDS);
        let areas = rooms.map(|room| {
            let area = start..start + room;
            start = area.end.next_multiple_of(EXTENT_WORDS);
            area
        });
        Self { areas, table: start }
    }

    pub fn extents(&self, extents: Range<usize>) -> Range<usize> {
        self.table + extents.start * EXTENT_WORDS..self.table + extents.end * EXTENT_WORDS
    }
}

/// Spreads a hash evenly over `count` places, without a division.
#[inline]
pub fn spread(hash: u64, count: usize) -> usize {
    ((u128::from(hash) * count as u128) >> 64) as usize
}
