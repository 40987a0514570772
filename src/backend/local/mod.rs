//! Limits in shared memory.
//!
//! A key's use is what the table holds plus what was spilled while the table was full or stayed locked.

mod decide;
mod spill;

use std::slice;

use super::{Action, Answer, Backend, Change, Context, Receipt, Request, Source};
use crate::failure::Failure;
use crate::host::table::Transaction;
use crate::time;

pub struct Table<'a>(pub Context<'a>);

impl Backend for Table<'_> {
    #[inline(always)]
    fn decide(&mut self, requests: &[Request], action: Action, answers: &mut [Answer]) -> Result<(), Failure> {
        if let Some(problem) = &self.0.host.problem {
            return Err(self.0.logged(problem.clone()));
        }
        self.decide_in_table(requests, action, answers).map_err(|failure| self.0.logged(failure))
    }

    fn fall_back(&mut self, request: &Request, action: Action) -> Result<Answer, Failure> {
        let mut answer = Answer::default();
        // The table of a segment that was refused is this process's own.
        if self.0.host.problem.is_some()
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
    /// Frees all that has expired. A stuck lock only leaves some of it there.
    pub fn sweep(&self) {
        const GROUPS_AT_A_TIME: usize = 8;
        let now = time::unix_now();
        for first in (0..).step_by(GROUPS_AT_A_TIME) {
            let Some(table) = self.begin().ok().filter(|table| first < table.groups()) else { break };
            for group in first..table.groups().min(first + GROUPS_AT_A_TIME) {
                table.sweep(group, now);
            }
        }
    }

    #[inline(always)]
    fn begin(&self) -> Result<Transaction<'_>, Failure> {
        Transaction::begin(&self.0.host.segment, self.0.timeout)
    }
}
