//! Hands out blocks of one size, so that the segment cannot fragment.

use std::num::NonZeroU32;

use super::journal::Transaction;
use super::{BLOCK_WORDS, BLOCKS_PER_EXTENT, INDEX_BLOCKS};
use crate::host::layout::{BLOCKS_IN_USE, BLOCKS_TOUCHED, FREE_BLOCK};

/// The low half of a block's last word links it to the next free block, or a log's block to the one before.
/// So a whole run of a log is freed in one step.
pub const LINKS: usize = BLOCK_WORDS - 1;

/// Its place in the table. The first is part of the index, so a stored 0 is no block.
pub type Block = NonZeroU32;

pub struct NoRoom;

impl Transaction<'_> {
    #[inline]
    pub fn offset_of(&self, block: Block) -> usize {
        self.start + block.get() as usize * BLOCK_WORDS
    }

    pub fn extents(&self) -> usize {
        self.segment.extents()
    }

    /// The block holds whatever its last user left.
    pub fn allocate(&self) -> Result<Block, NoRoom> {
        let block = if let Some(free) = Block::new(self.get(FREE_BLOCK) as u32) {
            self.set(FREE_BLOCK, self.get_half(self.offset_of(free) + LINKS, 0).into());
            free
        } else {
            let touched = self.get(BLOCKS_TOUCHED) as usize;
            if touched / BLOCKS_PER_EXTENT >= self.extents() {
                return Err(NoRoom);
            }
            let next = if touched.is_multiple_of(BLOCKS_PER_EXTENT) { touched + INDEX_BLOCKS } else { touched };
            self.set(BLOCKS_TOUCHED, next as u64 + 1);
            Block::new(next as u32).ok_or(NoRoom)?
        };
        self.set(BLOCKS_IN_USE, self.get(BLOCKS_IN_USE) + 1);
        Ok(block)
    }

    /// Frees the `count` blocks that link from `first` to `last`.
    pub fn free(&self, first: Block, last: Block, count: usize) {
        self.set_half(self.offset_of(last) + LINKS, 0, self.get(FREE_BLOCK) as u32);
        self.set(FREE_BLOCK, first.get().into());
        self.set(BLOCKS_IN_USE, self.get(BLOCKS_IN_USE) - count as u64);
    }
}
