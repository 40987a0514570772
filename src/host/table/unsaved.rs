//! The list of kept records whose latest change is not yet in the file on the disk.
//!
//! It is linked through the records, so it never fills up. A record leaves it only once its copy has been written, so
//! a worker that dies while it writes, or cannot write, leaves the work to the next.

use std::sync::atomic::Ordering::SeqCst;

use super::records::UNSAVED;
use super::{Record, Saved, Transaction};
use crate::host::Segment;
use crate::host::layout::FIRST_UNSAVED;

/// The previous record in the low half and the next in the high half, or 0 if it is not in the list.
const LINKS: usize = UNSAVED;
const PREVIOUS: usize = 0;
const NEXT: usize = 1;
/// As the previous of the first. No record has this block.
const NONE_BEFORE: u32 = 1;
/// The first position of its log that has changed since the record was last copied. A meter has only position 0.
const CHANGED_FROM: usize = UNSAVED + 1;
/// The same for what has been copied, and may not have been written.
const COPIED_FROM: usize = UNSAVED + 2;
const NOTHING: u64 = u64::MAX;

impl Record<'_> {
    /// Notes a change to a record that is kept, or was until this change.
    #[inline(never)]
    pub fn note_change(self, is_kept: bool, from_position: usize) {
        let (table, from) = (self.table, if self.is_kept() { (from_position as u64).min(NOTHING - 1) } else { 0 });
        self.set_kept(is_kept);
        if self.is_unsaved() {
            return table.set(self.offset + CHANGED_FROM, from.min(table.get(self.offset + CHANGED_FROM)));
        }
        let first = table.header(FIRST_UNSAVED);
        table.record(first as u32).inspect(|first| table.set_half(first.offset + LINKS, PREVIOUS, self.block.get()));
        table.set(self.offset + LINKS, first << 32 | u64::from(NONE_BEFORE));
        table.set(self.offset + CHANGED_FROM, from);
        table.set(self.offset + COPIED_FROM, NOTHING);
        table.set(FIRST_UNSAVED, self.block.get().into());
    }

    /// Also true of one that is no longer kept, until the file says so.
    #[inline(always)]
    pub fn may_be_on_disk(self) -> bool {
        self.is_kept() || self.is_unsaved()
    }

    #[inline(always)]
    fn is_unsaved(self) -> bool {
        self.table.get(self.offset + LINKS) != 0
    }

    pub(super) fn leave_unsaved(self) {
        if !self.is_unsaved() {
            return;
        }
        let table = self.table;
        let [previous, next] = [PREVIOUS, NEXT].map(|link| table.get_half(self.offset + LINKS, link));
        match table.record(previous).filter(|_| previous != NONE_BEFORE) {
            Some(previous) => table.set_half(previous.offset + LINKS, NEXT, next),
            None => table.set(FIRST_UNSAVED, next.into()),
        }
        table.record(next).inspect(|next| table.set_half(next.offset + LINKS, PREVIOUS, previous));
        table.set(self.offset + LINKS, 0);
    }
}

impl<'a> Transaction<'a> {
    /// Copies what has changed in at most so many records, and commits.
    pub fn copy_unsaved(&'a self, most: usize) -> Vec<Saved> {
        let next = |record: &Record| self.record(self.get_half(record.offset + LINKS, NEXT));
        let copy = |record: Record| {
            let from = self.get(record.offset + CHANGED_FROM).min(self.get(record.offset + COPIED_FROM));
            self.set(record.offset + COPIED_FROM, from);
            self.set(record.offset + CHANGED_FROM, NOTHING);
            self.commit();
            Saved::since(record, from as usize)
        };
        std::iter::successors(self.record(self.header(FIRST_UNSAVED) as u32), next).take(most).map(copy).collect()
    }

    /// Follows the writing of those copies, and commits.
    pub fn confirm_saved(&'a self, copies: &[Saved]) {
        for (copy, record) in copies.iter().filter_map(|copy| Some((copy, self.find(copy.id)?))) {
            self.set(record.offset + COPIED_FROM, NOTHING);
            if record.is_unsaved() && self.get(record.offset + CHANGED_FROM) == NOTHING {
                // A record that was reset stayed only to say so.
                if copy.is_blank() { record.remove() } else { record.leave_unsaved() }
            }
            self.commit();
        }
    }
}

impl Segment {
    pub(in crate::host) fn has_unsaved(&self) -> bool {
        self.word(FIRST_UNSAVED).load(SeqCst) != 0
    }
}
