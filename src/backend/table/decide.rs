//! Decides checks against the table: plan every one, then apply them all. The twin of `redis/decide.lua`.

use super::blocks::NoRoom;
use super::journal::Transaction;
use super::records::Record;
use crate::algorithm::sliding_log::{self, Entries};
use crate::algorithm::{Algorithm, Reading, Rule, State};
use crate::backend::{Action, Check, Receipt, Selection};
use crate::failure::{Failure, Reach};
use crate::host::layout::{BLOCK_WORDS, BLOCKS_IN_USE};
use crate::host::segment::Segment;
use crate::time::{self, Micros, SECOND};

/// An injected clock says nothing of how long state is needed, so it is kept at least this long.
const KEPT_FOR_INJECTED_CLOCK: Micros = 3600 * SECOND;

/// A segment, as one store uses it.
#[derive(Clone, Copy)]
pub struct Local<'a> {
    pub segment: &'a Segment,
    pub timeout: Micros,
    /// Mixed into every id, to keep the counts that stand in for another store apart from the segment's own.
    pub salt: u128,
}

struct Pass<'a> {
    table: &'a Transaction<'a>,
    action: Action,
    salt: u128,
    /// What the rules see.
    now: Micros,
    /// What expiry goes by.
    real_now: Micros,
    least_life: Micros,
}

impl Local<'_> {
    #[inline(always)]
    pub fn decide(
        &self,
        checks: &mut [Check],
        selection: Selection,
        action: Action,
        clock: Option<Micros>,
    ) -> Result<(), Failure> {
        let table = Transaction::begin(self.segment, self.timeout)?;
        // Read under the lock, so that decisions see time in the order in which they are made.
        let real_now = time::unix_now();
        let least_life = if clock.is_some() { KEPT_FOR_INJECTED_CLOCK } else { 1 };
        let pass =
            Pass { table: &table, action, salt: self.salt, now: clock.unwrap_or(real_now), real_now, least_life };

        let blocks_before = table.get(BLOCKS_IN_USE);
        while let Err(index) = pass.run(checks, selection, true) {
            table.roll_back();
            selection.for_each(|index| checks[index].charged = false);
            if !table.reclaim(real_now, table.group_count()) {
                return Err(Failure::new("shared memory is full: raise weir.local_size").reaching(Reach::One(index)));
            }
        }
        table.commit();
        if table.get(BLOCKS_IN_USE) > blocks_before {
            table.reclaim(real_now, 2);
        }
        Ok(())
    }

    pub fn refund(&self, id: u128, rule: &Rule, receipt: Receipt) -> Result<(), Failure> {
        let table = Transaction::begin(self.segment, self.timeout)?;
        if let Some(record) = table.find(id ^ self.salt).filter(|record| record.generation() == receipt.generation) {
            match rule.algorithm {
                Algorithm::SlidingLog { .. } => sliding_log::refund(&mut record.log(), receipt.stamp, receipt.cost),
                _ => record.set_meter(rule.refund(record.meter(), receipt.stamp, receipt.cost)),
            }
            table.commit();
        }
        Ok(())
    }

    /// Frees expired state, letting other workers in between groups, so that `bytes` counts only live state.
    pub fn tidy(&self) -> Result<(), Failure> {
        const GROUPS_AT_A_TIME: usize = 8;
        let now = time::unix_now();
        for group in (0..self.segment.layout.bounds.len()).step_by(GROUPS_AT_A_TIME) {
            let table = Transaction::begin(self.segment, self.timeout)?;
            for group in group..group + GROUPS_AT_A_TIME {
                table.sweep(group, now);
            }
        }
        Ok(())
    }

    /// The bytes that hold limits' state, and the bytes that can.
    pub fn bytes(&self) -> (u64, u64) {
        let blocks = self.segment.words()[BLOCKS_IN_USE].load(std::sync::atomic::Ordering::Relaxed);
        (blocks * BLOCK_WORDS as u64 * 8, self.segment.layout.blocks.len() as u64 * 8)
    }
}

impl<'a> Pass<'a> {
    /// Plans the first check, runs the rest, and applies the first once the outcome for all is known. Returns
    /// that outcome, or the index of the check that found no room.
    #[inline(always)]
    fn run(&self, checks: &mut [Check], mut selection: Selection, admitted: bool) -> Result<bool, usize> {
        let Some(index) = selection.next() else { return Ok(admitted) };
        let record = self.table.find(checks[index].id ^ self.salt);
        let expired_entries = self.plan(&mut checks[index], record);
        let mut admitted = admitted && checks[index].is_admitted();
        if !selection.is_empty() {
            admitted = self.run_rest(checks, selection, admitted)?;
        }
        let check = &mut checks[index];
        let applied = if admitted && self.action.charges() {
            self.charge(check, record, expired_entries)
        } else {
            self.apply_without_charge(check, record)
        };
        applied.map(|()| admitted).map_err(|NoRoom| index)
    }

    /// Keeps the recursion out of line, so that a single check pays nothing for it.
    #[inline(never)]
    fn run_rest(&self, checks: &mut [Check], selection: Selection, admitted: bool) -> Result<bool, usize> {
        self.run(checks, selection, admitted)
    }

    /// Fills in the reading. Returns how many of a log's entries have expired.
    #[inline(always)]
    fn plan(&self, check: &mut Check, record: Option<Record>) -> usize {
        let (now, rule) = (self.now, &check.rule);
        let Some(record) = record.filter(|record| record.expires() > self.real_now) else {
            check.reading = Reading { now, state: rule.advance(State::default(), now), ..Reading::default() };
            return 0;
        };
        let (state, expired_entries) = match rule.algorithm {
            Algorithm::SlidingLog { window } => {
                sliding_log::plan(&record.log(), now, window, rule.limit.checked_sub(check.cost))
            }
            _ => (rule.advance(record.meter(), now), 0),
        };
        check.reading = Reading { now, state, locked_until: record.locked_until(), generation: record.generation() };
        expired_entries
    }

    #[inline(always)]
    fn charge(&self, check: &mut Check, record: Option<Record<'a>>, expired_entries: usize) -> Result<(), NoRoom> {
        if check.cost == 0 {
            return Ok(());
        }
        let record = self.writable(check, record)?;
        let state = check.rule.charge(check.reading.state, self.now, check.cost);
        if let Algorithm::SlidingLog { .. } = check.rule.algorithm {
            let mut log = record.log();
            if expired_entries > 0 {
                log.drop_oldest(expired_entries);
            }
            log.push(sliding_log::next_entry(&log, state.stamp, check.cost))?;
        } else {
            record.set_meter(state);
        }
        record.set_locked_until(0);
        self.keep(record, check.rule.horizon(state));
        check.reading.generation = record.generation();
        check.charged = true;
        Ok(())
    }

    fn apply_without_charge(&self, check: &mut Check, record: Option<Record<'a>>) -> Result<(), NoRoom> {
        let (reading, rule) = (check.reading, check.rule);
        let lacks_room = || !reading.has_room(&rule, check.cost) && check.cost <= rule.limit;
        let locks = check.lockout > 0
            && (self.action == Action::Block || self.action.locks_out() && !reading.is_locked() && lacks_room());
        // A bucket's state is needed for longer if its rate was lowered since the last charge.
        let outlasts = self.action != Action::Peek && matches!(rule.algorithm, Algorithm::TokenBucket { .. });

        if self.action == Action::Reset {
            record.into_iter().for_each(Record::remove);
        } else if locks || outlasts && reading.state.used > 0 {
            let record = self.writable(check, record)?;
            if locks {
                check.reading.locked_until = reading.locked_until.max(self.now + check.lockout);
                record.set_locked_until(check.reading.locked_until);
            }
            self.keep(record, rule.horizon(reading.state).max(check.reading.locked_until));
        }
        Ok(())
    }

    #[inline(always)]
    fn writable(&self, check: &Check, record: Option<Record<'a>>) -> Result<Record<'a>, NoRoom> {
        let Some(record) = record else {
            let is_log = matches!(check.rule.algorithm, Algorithm::SlidingLog { .. });
            return self.table.insert(check.id ^ self.salt, is_log);
        };
        if record.expires() <= self.real_now {
            record.renew();
        }
        Ok(record)
    }

    #[inline(always)]
    fn keep(&self, record: Record, until: Micros) {
        record.set_expires(self.real_now + until.saturating_sub(self.now).max(self.least_life));
    }
}
