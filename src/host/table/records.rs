//! A chained hash table of records, one for each key of each limit.
//!
//! Nothing live is evicted. To find what has expired without a scan, each group of buckets keeps a bound: a
//! time before which none of its records expires, or 0 if it has none.

use std::ops::Range;

use super::blocks::{Block, NoRoom};
use super::journal::Transaction;
use super::log::Log;
use super::{BUCKETS_PER_GROUP, GROUPS_PER_EXTENT, HEADS_WORDS, LONGEST_CHAIN, bucket_among, head_of};
use crate::algorithm::State;
use crate::host::layout::{BLOCKS_TOUCHED, BUCKETS, EXTENT_WORDS, LAST_GENERATION, SWEEP_CURSOR};
use crate::time::Micros;

// A record's words.
pub(super) const ID: usize = 0;
/// The next record in the chain; in the high half, the generation and two flags.
pub(super) const NEXT: usize = 2;
pub(super) const EXPIRES: usize = 3;
/// Four words: a meter's `State`, or a log's fields.
pub(super) const STATE: usize = 4;
pub(super) const LOCKED_UNTIL: usize = 8;
/// Three words. See unsaved.rs.
pub(super) const UNSAVED: usize = 9;
const IS_LOG: u32 = 1 << 16;
const IS_KEPT: u32 = 1 << 17;

#[derive(Clone, Copy)]
pub struct Record<'a> {
    pub(super) table: &'a Transaction<'a>,
    pub(super) block: Block,
    pub(super) offset: usize,
}

impl<'a> Record<'a> {
    #[inline(always)]
    pub fn id(self) -> u128 {
        u128::from(self.table.get(self.offset + ID)) | u128::from(self.table.get(self.offset + ID + 1)) << 64
    }

    #[inline(always)]
    fn next(self) -> Option<Self> {
        self.table.record(self.table.get_half(self.offset + NEXT, 0))
    }

    #[inline(always)]
    pub fn generation(self) -> u16 {
        self.table.get_half(self.offset + NEXT, 1) as u16
    }

    pub fn draw_generation(self) {
        let generation = self.table.get(LAST_GENERATION) + 1;
        self.table.set(LAST_GENERATION, generation);
        self.set_generation(generation as u16);
    }

    pub(super) fn set_generation(self, generation: u16) {
        self.table.set_half(self.offset + NEXT, 1, self.flags() | u32::from(generation));
    }

    #[inline(always)]
    fn flags(self) -> u32 {
        self.table.get_half(self.offset + NEXT, 1) & (IS_LOG | IS_KEPT)
    }

    pub(super) fn is_log(self) -> bool {
        self.flags() & IS_LOG != 0
    }

    /// Whether it is to outlast the segment.
    #[inline(always)]
    pub fn is_kept(self) -> bool {
        self.flags() & IS_KEPT != 0
    }

    pub(super) fn set_kept(self, is_kept: bool) {
        let others = self.table.get_half(self.offset + NEXT, 1) & !IS_KEPT;
        self.table.set_half(self.offset + NEXT, 1, if is_kept { others | IS_KEPT } else { others });
    }

    #[inline(always)]
    pub fn expires(self) -> Micros {
        self.table.get(self.offset + EXPIRES)
    }

    #[inline(always)]
    pub fn set_expires(self, expires: Micros) {
        if expires < self.expires() {
            // If it were swept before its change is saved, the copy on the disk would come back after a reboot.
            if self.may_be_on_disk() {
                return;
            }
            self.table.lower_bound(self.table.bucket_of(self.id()) / BUCKETS_PER_GROUP, expires);
        }
        self.table.set(self.offset + EXPIRES, expires);
    }

    #[inline(always)]
    pub fn locked_until(self) -> Micros {
        self.table.get(self.offset + LOCKED_UNTIL)
    }

    #[inline(always)]
    pub fn set_locked_until(self, time: Micros) {
        self.table.set(self.offset + LOCKED_UNTIL, time);
    }

    #[inline(always)]
    pub fn meter(self) -> State {
        let word = |index| self.table.get(self.offset + STATE + index);
        State::from_words([word(0), word(1), word(2), word(3)])
    }

    #[inline(always)]
    pub fn set_meter(self, state: State) {
        for (index, word) in state.to_words().into_iter().enumerate() {
            self.table.set(self.offset + STATE + index, word);
        }
    }

    #[inline(always)]
    pub fn log(self) -> Log<'a> {
        Log::at(self.table, self.offset + STATE)
    }

    /// Makes it the record of a key never seen, in a new generation.
    pub fn renew(self) {
        self.drop_entries();
        self.draw_generation();
        self.set_meter(State::default());
        self.set_locked_until(0);
    }

    fn drop_entries(self) {
        if self.is_log() {
            self.log().clear();
        }
    }

    pub fn remove(self) {
        let (table, bucket) = (self.table, self.table.bucket_of(self.id()));
        let next = table.get_half(self.offset + NEXT, 0);
        match table.chain(bucket).take_while(|record| record.block != self.block).last() {
            Some(previous) => table.set_half(previous.offset + NEXT, 0, next),
            None => table.set_head(bucket, next),
        }
        self.leave_unsaved();
        self.drop_entries();
        table.free(self.block, self.block, 1);
    }
}

impl<'a> Transaction<'a> {
    /// The record, which may have expired.
    #[inline(always)]
    pub fn find(&'a self, id: u128) -> Option<Record<'a>> {
        // As an iterator, this costs every call 40 instructions more.
        let mut record = self.record(self.head(self.bucket_of(id)))?;
        for _ in 0..LONGEST_CHAIN {
            if record.id() == id {
                return Some(record);
            }
            record = record.next()?;
        }
        None
    }

    /// The caller sets its expiry.
    pub fn insert(&'a self, id: u128, is_log: bool) -> Result<Record<'a>, NoRoom> {
        let block = self.allocate()?;
        let record = Record { table: self, block, offset: self.offset_of(block) };
        self.set(record.offset + ID, id as u64);
        self.set(record.offset + ID + 1, (id >> 64) as u64);
        self.set_half(record.offset + NEXT, 1, if is_log { IS_LOG } else { 0 });
        self.set(record.offset + EXPIRES, Micros::MAX);
        self.set(record.offset + UNSAVED, 0);
        self.link(record, self.bucket_of(id));
        record.set_meter(State::default());
        record.renew();
        Ok(record)
    }

    /// Adds a bucket for each block that has come into use, and commits.
    pub fn add_buckets(&'a self) {
        // One call takes up to two blocks for each of 32 requests, and may have entered a new extent.
        for new in (self.buckets()..self.header(BLOCKS_TOUCHED) as usize).take(128) {
            let old = new - (new + 1).next_power_of_two() / 2;
            let records = self.chain(old);
            self.set(BUCKETS, new as u64 + 1);
            self.set_head(old, 0);
            for record in records {
                let bucket = self.bucket_of(record.id());
                self.link(record, bucket);
                self.lower_bound(bucket / BUCKETS_PER_GROUP, record.expires());
            }
            self.commit();
        }
    }

    pub fn buckets(&self) -> usize {
        (self.header(BUCKETS) as usize).min(self.extents() * super::BLOCKS_PER_EXTENT)
    }

    pub fn groups(&self) -> usize {
        self.buckets().div_ceil(BUCKETS_PER_GROUP)
    }

    /// A record only ever moves to a later bucket, so a walk in steps misses none.
    pub fn records_in(&'a self, buckets: Range<usize>) -> impl Iterator<Item = Record<'a>> {
        (buckets.start..buckets.end.min(self.buckets())).flat_map(|bucket| self.chain(bucket))
    }

    /// Frees what has expired in the next of at most `groups` groups that has any, and commits. Says whether
    /// there was one.
    pub fn reclaim(&'a self, now: Micros, groups: usize) -> bool {
        let (mut group, count) = (self.get(SWEEP_CURSOR) as usize, self.groups());
        let freed = (0..groups.min(count)).any(|_| {
            group = if group + 1 < count { group + 1 } else { 0 };
            self.sweep(group, now)
        });
        self.set(SWEEP_CURSOR, group as u64);
        self.commit();
        freed
    }

    /// Frees what has expired in one group, and commits. Says whether there was any.
    #[inline(always)]
    pub fn sweep(&'a self, group: usize, now: Micros) -> bool {
        (1..=now).contains(&self.get(self.bound_of(group))) && self.sweep_buckets(group, now)
    }

    fn sweep_buckets(&'a self, group: usize, now: Micros) -> bool {
        let (mut earliest, mut freed) = (None, false);
        for bucket in group * BUCKETS_PER_GROUP..(group + 1) * BUCKETS_PER_GROUP {
            // The chain has read each record's successor before it yields the record.
            for record in self.chain(bucket) {
                let expires = record.expires();
                if expires <= now {
                    record.remove();
                    self.commit();
                    freed = true;
                } else {
                    earliest = Some(expires.min(earliest.unwrap_or(expires)));
                }
            }
        }
        self.set(self.bound_of(group), earliest.unwrap_or(0));
        self.commit();
        freed
    }

    fn lower_bound(&self, group: usize, expires: Micros) {
        let bound = self.bound_of(group);
        if !(1..=expires).contains(&self.get(bound)) {
            self.set(bound, expires);
        }
    }

    #[inline(always)]
    fn bucket_of(&self, id: u128) -> usize {
        bucket_among(self.header(BUCKETS), id)
    }

    #[inline(always)]
    fn bound_of(&self, group: usize) -> usize {
        self.start + group / GROUPS_PER_EXTENT * EXTENT_WORDS + HEADS_WORDS + group % GROUPS_PER_EXTENT
    }

    #[inline(always)]
    fn head(&self, bucket: usize) -> u32 {
        let (heads, index) = head_of(bucket);
        self.get_half(self.start + heads, index)
    }

    fn set_head(&self, bucket: usize, block: u32) {
        let (heads, index) = head_of(bucket);
        self.set_half(self.start + heads, index, block);
    }

    fn link(&self, record: Record, bucket: usize) {
        self.set_half(record.offset + NEXT, 0, self.head(bucket));
        self.set_head(bucket, record.block.get());
    }

    #[inline(always)]
    fn chain(&'a self, bucket: usize) -> impl Iterator<Item = Record<'a>> {
        std::iter::successors(self.record(self.head(bucket)), |record| record.next()).take(LONGEST_CHAIN)
    }

    #[inline(always)]
    pub(super) fn record(&'a self, block: u32) -> Option<Record<'a>> {
        Block::new(block).map(|block| Record { table: self, block, offset: self.offset_of(block) })
    }
}
