//! The states of `local://`: a hash table that grows by extents of 64 KiB.
//!
//! ```text
//! an extent    the heads of 512 hash chains, two to a word             records.rs
//!              the earliest expiry in each group of 64 of them         records.rs
//!              495 blocks of 128 bytes, for records and log entries    blocks.rs
//! ```
//!
//! Each block that is used for the first time adds a chain, which takes half of an older one's records. That is linear
//! hashing, and no call ever has to move them all.

mod blocks;
mod journal;
mod log;
mod records;
mod saved;
mod unlocked;
mod unsaved;

pub use blocks::NoRoom;
pub use journal::Transaction;
pub use records::Record;
pub use saved::{Admission, Saved, SavedState};
pub use unlocked::Glimpse;

use super::Segment;
use super::layout::{BLOCKS_IN_USE, EXTENT_WORDS};

const BLOCK_WORDS: usize = 16;
pub(super) const BLOCKS_PER_EXTENT: usize = EXTENT_WORDS / BLOCK_WORDS;
const BUCKETS_PER_GROUP: usize = 64;
const GROUPS_PER_EXTENT: usize = BLOCKS_PER_EXTENT / BUCKETS_PER_GROUP;
const HEADS_WORDS: usize = BLOCKS_PER_EXTENT / 2;
/// The blocks at an extent's start that its heads and expiries take.
const INDEX_BLOCKS: usize = (HEADS_WORDS + GROUPS_PER_EXTENT).div_ceil(BLOCK_WORDS);
/// Chains hold one record on average, so only garbage makes one this long.
const LONGEST_CHAIN: usize = 64;

pub(super) fn extents_for(blocks: usize) -> usize {
    blocks.div_ceil(BLOCKS_PER_EXTENT - INDEX_BLOCKS).max(1)
}

#[inline(always)]
fn bucket_among(buckets: u64, id: u128) -> usize {
    let mask = u64::MAX >> (buckets | 1).leading_zeros();
    let bucket = id as u64 & mask;
    (if bucket < buckets { bucket } else { bucket & mask >> 1 }) as usize
}

/// Where the heads of this bucket's extent are, from the table's start, and which of them is its own.
#[inline(always)]
fn head_of(bucket: usize) -> (usize, usize) {
    (bucket / BLOCKS_PER_EXTENT * EXTENT_WORDS, bucket % BLOCKS_PER_EXTENT)
}

impl Segment {
    /// The bytes that hold state, and the bytes that can.
    pub fn table_bytes(&self) -> (u64, u64) {
        let in_use = self.word(BLOCKS_IN_USE).load(std::sync::atomic::Ordering::Relaxed);
        let room = self.size.extents().max(self.extents()) * (BLOCKS_PER_EXTENT - INDEX_BLOCKS);
        (in_use.saturating_mul(BLOCK_WORDS as u64 * 8), (room * BLOCK_WORDS * 8) as u64)
    }
}
