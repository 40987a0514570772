//! Decides in the spill while the table is full or stays locked, on top of what the table holds of the key.
//!
//! Each side writes its own count and then reads the other's. So when they race, at least one of them backs out.

use super::Table;
use super::decide::Pass;
use crate::algorithm::{Reading, State};
use crate::backend::{Action, Answer, Change, Effect, Receipt, Request, Source};
use crate::failure::Failure;
use crate::host::spill::NoRoom;
use crate::host::table::Glimpse;
use crate::{migrate, time};

impl Table<'_> {
    pub(super) fn decide_in_spill(&self, request: &Request, action: Action) -> Result<Answer, Failure> {
        let action = if let Action::Reserve(_) = action { Action::Admit } else { action };
        let mut answer = request.judge(Source::Spill, self.read_both(request, action)?, action);
        let mut applied = answer;
        match request.apply(&mut applied, action, true) {
            Effect::Use if applied.charged > 0 => {
                let end = self.0.spill(request, &applied.reading, applied.charged).map_err(overfull)?;
                (answer.charged, answer.reading) = (applied.charged, self.read_both(request, action)?);
                answer.reading.elsewhere.until = end;
                request.overrule_if_over(&mut answer, action, 0);
            }
            Effect::LockOut => {
                let Reading { now, locked_until, .. } = applied.reading;
                self.0.spilled_until(request, now, locked_until).lock_out(locked_until).map_err(overfull)?;
                answer.reading.locked_until = locked_until;
            }
            _ => {}
        }
        Ok(answer)
    }

    /// Follows a decision in the table, once its lock is released.
    #[cold]
    pub(super) fn square_with_spill(&self, requests: &[Request], action: Action, answers: &mut [Answer]) {
        for (request, answer) in requests.iter().zip(answers) {
            if matches!(action, Action::Reset | Action::Unblock) {
                self.0.host.segment.spill().of(request.id, answer.reading.now).clear(action == Action::Unblock);
                if action == Action::Reset {
                    migrate::segment::overflow::clear(&self.0.host.segment, request.id);
                }
            } else if answer.charged > 0 {
                let seen = answer.reading.elsewhere.used;
                self.0.add_spilled(request, &mut answer.reading);
                if answer.reading.elsewhere.used > seen {
                    request.overrule_if_over(answer, action, 0);
                }
            }
        }
    }

    pub(super) fn adjust_in_spill(
        &self,
        request: &Request,
        receipt: &mut Receipt,
        change: Change,
    ) -> Result<bool, Failure> {
        let (now, end) = (self.0.clock.unwrap_or_else(time::unix_now), receipt.stamp);
        let amount = match change {
            Change::Refund(amount) => amount,
            Change::Extend if end <= now => return Ok(false),
            Change::Extend => {
                let reading = Reading::of_unseen_key(&request.rule, now);
                receipt.stamp = self.0.spill(request, &reading, receipt.amount).map_err(overfull)?;
                receipt.amount
            }
        };
        Ok(self.0.host.segment.spill().of(request.id, now).subtract(amount, end, request.rule.span()))
    }

    fn read_both(&self, request: &Request, action: Action) -> Result<Reading, Failure> {
        let mut reading = match self.begin() {
            Ok(table) => Pass::new(&self.0, &table, action).read(request, table.find(request.id)).0,
            Err(failure) => self.read_unlocked(request).ok_or(failure)?,
        };
        self.0.add_spilled(request, &mut reading);
        Ok(reading)
    }

    /// A log counts whole until its newest entry has expired.
    fn read_unlocked(&self, request: &Request) -> Option<Reading> {
        let (rule, real_now) = (&request.rule, time::unix_now());
        let Glimpse { state, locked_until, expires } =
            self.0.host.segment.read_unlocked(request.id, rule.entry_life().is_some())?;
        let now = self.0.clock.unwrap_or(real_now);
        let has_ended = rule.entry_life().is_some_and(|life| state.stamp + life <= now);
        let state = rule.advance(if expires <= real_now || has_ended { State::default() } else { state }, now);
        Some(Reading { now, state, locked_until, ..Reading::default() })
    }
}

fn overfull(_: NoRoom) -> Failure {
    Failure::new("shared memory and its spill are both full, so new clients are denied: raise weir.local_size")
}
