//! Limits in shared memory.
//!
//! A key's use is what the table holds plus what was spilled while the table was full or stayed locked.

mod blocks;
mod decide;
mod journal;
mod log;
mod records;
mod spill;
mod unlocked;

use std::slice;
use std::sync::atomic::Ordering::Relaxed;

use self::journal::Transaction;
use super::{Action, Answer, Backend, Change, Context, Receipt, Request, Source};
use crate::failure::Failure;
use crate::host::layout::{BLOCK_WORDS, BLOCKS_IN_USE};
use crate::time;

pub struct Table<'a>(pub Context<'a>);

impl Backend for Table<'_> {
    #[inline(always)]
    fn decide(&mut self, requests: &[Request], action: Action, answers: &mut [Answer]) -> Result<(), Failure> {
        match &self.0.host.problem {
            None => {}
            Some(problem) if self.0.host.is_segment_refused => return Err(self.0.logged(problem.clone())),
            Some(problem) => drop(self.0.logged(problem.clone())),
        }
        self.decide_in_table(requests, action, answers).map_err(|failure| self.0.logged(failure))
    }

    fn fall_back(&mut self, request: &Request, action: Action) -> Result<Answer, Failure> {
        let mut answer = Answer::default();
        // The table of a segment that was refused is this process's own.
        if self.0.host.is_segment_refused
            && self.decide_in_table(slice::from_ref(request), action, slice::from_mut(&mut answer)).is_ok()
        {
            return Ok(answer);
        }
        self.decide_in_spill(request, action).map_err(|failure| self.0.logged(failure))
    }

    fn adjust(&mut self, request: &Request, receipt: &mut Receipt, change: Change) -> Result<bool, Failure> {
        if receipt.source == Source::Spill {
            self.adjust_in_spill(request, receipt, change)
        } else {
            self.adjust_in_table(request, receipt, change)
        }
    }
}

impl Table<'_> {
    /// The bytes that hold live state, and the bytes that can.
    pub fn bytes(&self) -> (u64, u64) {
        const GROUPS_AT_A_TIME: usize = 8;
        let (segment, now) = (&self.0.host.segment, time::unix_now());
        for group in (0..segment.layout.bounds.len()).step_by(GROUPS_AT_A_TIME) {
            // A stuck lock only leaves expired state in the count.
            let Ok(table) = self.begin() else { break };
            for group in group..group + GROUPS_AT_A_TIME {
                table.sweep(group, now);
            }
        }
        let blocks = segment.mapping.words()[BLOCKS_IN_USE].load(Relaxed);
        (blocks * BLOCK_WORDS as u64 * 8, segment.layout.blocks.len() as u64 * 8)
    }

    #[inline(always)]
    fn begin(&self) -> Result<Transaction<'_>, Failure> {
        Transaction::begin(&self.0.host.segment, self.0.timeout)
    }
}
