//! A sliding log's entries, in a chain of blocks.
//!
//! A block holds ten times, ten running totals and two links. Blocks are numbered as they are added. Block `n`
//! links to block `n - 1` and to block `n & (n - 1)`, so any of them is a few steps from the newest.

use std::cell::Cell;
use std::ops::Range;

use super::blocks::{Block, LINKS, NoRoom};
use super::journal::Transaction;
use crate::algorithm::sliding_log::{Entries, Entry};

pub const PER_BLOCK: usize = 10;
pub const TOTALS: usize = PER_BLOCK;
const PREVIOUS: usize = 0;
const JUMP: usize = 1;

// The log's four words in its record.
pub const START: usize = 0;
pub const STOP: usize = 1;
pub const BASE: usize = 2;
pub const ENDS: usize = 3;
const HEAD: usize = 0;
pub const TAIL: usize = 1;

pub struct Log<'a> {
    table: &'a Transaction<'a>,
    fields: usize,
    /// The positions of the oldest entry and after the newest, counted since the log was last empty.
    start: usize,
    stop: usize,
    last_located: Cell<Option<(usize, Block)>>,
    /// The first position whose time or cost has changed through this view.
    pub changed_from: usize,
}

impl<'a> Log<'a> {
    #[inline(always)]
    pub fn at(table: &'a Transaction<'a>, fields: usize) -> Self {
        let (start, stop) = (table.get(fields + START) as usize, table.get(fields + STOP) as usize);
        Self { table, fields, start, stop, last_located: Cell::new(None), changed_from: stop }
    }

    pub fn positions(&self) -> Range<usize> {
        self.start..self.stop
    }

    /// For an empty log, so that its next entry has this position.
    pub fn start_at(&mut self, position: usize) {
        self.set_range(position, position);
    }

    #[inline(always)]
    pub fn push(&mut self, entry: Entry) -> Result<(), NoRoom> {
        if self.stop.is_multiple_of(PER_BLOCK) || self.count() == 0 {
            self.add_block()?;
        }
        self.write(self.end(TAIL), self.stop, entry);
        self.set_range(self.start, self.stop + 1);
        Ok(())
    }

    fn add_block(&self) -> Result<(), NoRoom> {
        let block = self.table.allocate()?;
        if self.count() == 0 {
            self.set_end(HEAD, block);
        } else {
            let (number, links) = (self.stop / PER_BLOCK, self.table.offset_of(block) + LINKS);
            self.table.set_half(links, PREVIOUS, self.end(TAIL).get());
            // A jump to a block that is gone is never taken.
            if number & (number - 1) >= self.start / PER_BLOCK {
                self.table.set_half(links, JUMP, self.locate(number & (number - 1)).get());
            }
        }
        self.set_end(TAIL, block);
        Ok(())
    }

    #[inline(always)]
    fn locate(&self, wanted: usize) -> Block {
        if wanted == self.start / PER_BLOCK {
            self.end(HEAD)
        } else if wanted == (self.stop - 1) / PER_BLOCK {
            self.end(TAIL)
        } else {
            self.walk_to(wanted)
        }
    }

    fn walk_to(&self, wanted: usize) -> Block {
        let nearby = self.last_located.get().filter(|&(number, _)| number >= wanted);
        let (mut number, mut block) = nearby.unwrap_or(((self.stop - 1) / PER_BLOCK, self.end(TAIL)));
        while number > wanted {
            let jump = number & (number - 1);
            (number, block) =
                if jump >= wanted { (jump, self.link(block, JUMP)) } else { (number - 1, self.link(block, PREVIOUS)) };
        }
        self.last_located.set(Some((number, block)));
        block
    }

    #[inline(always)]
    fn link(&self, block: Block, which: usize) -> Block {
        Block::new(self.table.get_half(self.table.offset_of(block) + LINKS, which)).expect("live blocks are linked")
    }

    #[inline(always)]
    fn end(&self, which: usize) -> Block {
        Block::new(self.table.get_half(self.fields + ENDS, which)).expect("a log with entries has blocks")
    }

    fn set_end(&self, which: usize, block: Block) {
        self.table.set_half(self.fields + ENDS, which, block.get());
    }

    #[inline(always)]
    fn set_range(&mut self, start: usize, stop: usize) {
        (self.start, self.stop) = (start, stop);
        self.table.set(self.fields + START, start as u64);
        self.table.set(self.fields + STOP, stop as u64);
        self.last_located.set(None);
    }

    #[inline(always)]
    fn write(&mut self, block: Block, position: usize, entry: Entry) {
        self.changed_from = self.changed_from.min(position);
        let (block, slot) = (self.table.offset_of(block), position % PER_BLOCK);
        self.table.set(block + slot, entry.time);
        self.table.set_half(block + TOTALS, slot, entry.total);
    }

    pub fn clear(&mut self) {
        if self.count() > 0 {
            self.table.free(self.end(TAIL), self.end(HEAD), (self.stop - 1) / PER_BLOCK - self.start / PER_BLOCK + 1);
            self.set_range(0, 0);
        }
    }
}

impl Entries for Log<'_> {
    #[inline(always)]
    fn count(&self) -> usize {
        self.stop - self.start
    }

    #[inline(always)]
    fn get(&self, index: usize) -> Entry {
        let position = self.start + index;
        let (block, slot) = (self.table.offset_of(self.locate(position / PER_BLOCK)), position % PER_BLOCK);
        Entry { time: self.table.get(block + slot), total: self.table.get_half(block + TOTALS, slot) }
    }

    #[inline(always)]
    fn base(&self) -> u32 {
        self.table.get(self.fields + BASE) as u32
    }

    /// Commits, as a refund may rewrite more entries than the journal holds.
    fn rewrite(&mut self, index: usize, entry: Entry) {
        let position = self.start + index;
        self.write(self.locate(position / PER_BLOCK), position, entry);
        self.table.commit();
    }

    fn set_base(&mut self, total: u32) {
        self.changed_from = self.start;
        self.table.set(self.fields + BASE, total.into());
    }

    fn drop_oldest(&mut self, count: usize) {
        if count == self.count() {
            return self.clear();
        }
        self.table.set(self.fields + BASE, self.get(count - 1).total.into());
        let emptied = (self.start + count) / PER_BLOCK - self.start / PER_BLOCK;
        if emptied > 0 {
            let head = self.locate((self.start + count) / PER_BLOCK);
            self.table.free(self.link(head, PREVIOUS), self.end(HEAD), emptied);
            self.set_end(HEAD, head);
        }
        self.set_range(self.start + count, self.stop);
    }

    fn drop_newest(&mut self) {
        if self.count() == 1 {
            return self.clear();
        }
        if (self.stop - 1).is_multiple_of(PER_BLOCK) {
            let tail = self.end(TAIL);
            self.set_end(TAIL, self.link(tail, PREVIOUS));
            self.table.free(tail, tail, 1);
        }
        self.set_range(self.start, self.stop - 1);
    }
}
