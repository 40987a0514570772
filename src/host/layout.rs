//! Format 1 of a segment: an array of 64-bit words, addressed by offset, in which all zeros means empty.
//!
//! ```text
//! header     magic, format, seed, size, two locks, the allocator's words
//! journal    what the open transaction overwrote                    backend/local/journal.rs
//! rows       each store's counters                   1/128 of it    rows.rs
//! reserved                                           7/256
//! bounds     the earliest expiry in each group of buckets           backend/local/records.rs
//! buckets    the heads of the hash chains, two to a word            backend/local/records.rs
//! blocks     records and log entries, 128 bytes each                backend/local/blocks.rs
//! ```
//!
//! Workers of an earlier release may share the segment. They use the reserved words and the reserved lock.

use std::ops::Range;

use crate::input::{self, Invalid};

pub const MAGIC: usize = 0;
pub const FORMAT: usize = 1;
pub const SEED: usize = 2;
pub const SIZE: usize = 4;
pub const TABLE_LOCK: usize = 8;
pub const JOURNAL_LENGTH: usize = 16;
pub const FREE_BLOCK: usize = 17;
pub const BLOCKS_TOUCHED: usize = 18;
pub const BLOCKS_IN_USE: usize = 19;
pub const SWEEP_CURSOR: usize = 20;
pub const LAST_GENERATION: usize = 21;
pub const RESERVED_LOCK: usize = 24;
/// Room for 40 writes for each of the 32 requests of the largest decision, each of which makes fewer than 32.
pub const JOURNAL: Range<usize> = 32..32 + 2 * 40 * 32;

pub const LOCK_WORDS: usize = 8;
pub const BLOCK_WORDS: usize = 16;
pub const BUCKETS_PER_GROUP: usize = 64;

pub struct Layout {
    pub rows: Range<usize>,
    pub bounds: Range<usize>,
    pub buckets: Range<usize>,
    pub blocks: Range<usize>,
}

impl Layout {
    pub fn new(size: Size) -> Self {
        let words = size.bytes() / 8;
        let mut end = JOURNAL.end;
        let mut take = |length: usize| {
            let start = end.next_multiple_of(BLOCK_WORDS);
            end = start + length;
            start..end
        };
        let bucket_count = words / BLOCK_WORDS;
        let rows = take(words / 128);
        take(words / 256 * 7);
        Self {
            rows,
            bounds: take(bucket_count / BUCKETS_PER_GROUP),
            buckets: take(bucket_count / 2),
            blocks: take(0).start..words,
        }
    }
}

/// Spreads a hash evenly over `count` places, without a division.
#[inline]
pub fn spread(hash: u64, count: usize) -> usize {
    ((u128::from(hash) * count as u128) >> 64) as usize
}

/// A segment's size: a multiple of 64 KiB, so that every region divides evenly.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Size(usize);

impl Size {
    pub const DEFAULT: Self = Self(32 << 20);
    const STEP: usize = 64 << 10;
    const LARGEST: usize = 16 << 30;

    /// Reads `weir.local_size`, such as `32M`.
    pub fn parse(setting: &[u8]) -> Result<Self, Invalid> {
        let text = String::from_utf8_lossy(setting).to_ascii_uppercase();
        let (digits, unit) = text.trim().split_at(text.trim().bytes().take_while(u8::is_ascii_digit).count());
        let scale: Option<usize> = match unit.trim() {
            "" => Some(1),
            "K" | "KB" => Some(1 << 10),
            "M" | "MB" => Some(1 << 20),
            "G" | "GB" => Some(1 << 30),
            _ => None,
        };
        scale
            .and_then(|scale| digits.parse::<usize>().ok()?.checked_mul(scale))
            .and_then(Self::at_most)
            .ok_or_else(|| Invalid::range("weir.local_size", "a size from 64K to 16G", input::quoted(setting)))
    }

    pub(super) fn at_most(bytes: usize) -> Option<Self> {
        Self::exactly(bytes - bytes % Self::STEP)
    }

    pub(super) fn exactly(bytes: usize) -> Option<Self> {
        ((Self::STEP..=Self::LARGEST).contains(&bytes) && bytes.is_multiple_of(Self::STEP)).then_some(Self(bytes))
    }

    pub fn bytes(self) -> usize {
        self.0
    }
}
