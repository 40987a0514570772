//! Decides requests in the table: judge every one, then store what all of them did.

use super::Table;
use super::blocks::NoRoom;
use super::journal::Transaction;
use super::records::Record;
use crate::algorithm::Reading;
use crate::algorithm::sliding_log::{self, Entries};
use crate::atomic::publish_before_reading;
use crate::backend::{Action, Answer, Change, Context, Effect, Receipt, Request, Source};
use crate::failure::{Failure, Reach};
use crate::host::layout::BLOCKS_IN_USE;
use crate::time::{self, Micros};

/// How far a call looks for expired state when it finds no room, so that its time doesn't grow with the segment.
const GROUPS_TO_SEARCH: usize = 128;

pub(super) struct Pass<'a> {
    context: &'a Context<'a>,
    table: &'a Transaction<'a>,
    action: Action,
    /// What the rules see.
    now: Micros,
    /// What expiry goes by.
    real_now: Micros,
}

impl Table<'_> {
    #[inline(always)]
    pub(super) fn decide_in_table(
        &self,
        requests: &[Request],
        action: Action,
        answers: &mut [Answer],
    ) -> Result<(), Failure> {
        let table = self.begin()?;
        let pass = Pass::new(&self.0, &table, action);
        let (real_now, blocks_before) = (pass.real_now, table.get(BLOCKS_IN_USE));
        while let Err(index) = pass.run(requests, answers, true) {
            table.roll_back();
            if !table.reclaim(real_now, GROUPS_TO_SEARCH) {
                return Err(full().reaching(Reach::One(requests.len() - index)));
            }
        }
        table.commit();
        if table.get(BLOCKS_IN_USE) > blocks_before {
            table.reclaim(real_now, 2);
        }
        drop(table);
        publish_before_reading();
        if self.0.has_spilled(real_now) {
            self.square_with_spill(requests, action, answers);
        }
        Ok(())
    }

    pub(super) fn adjust_in_table(
        &self,
        request: &Request,
        receipt: &mut Receipt,
        change: Change,
    ) -> Result<bool, Failure> {
        let table = self.begin()?;
        let Some(record) = table.find(request.id).filter(|record| record.generation() == receipt.generation) else {
            return Ok(false);
        };
        let (rule, charged_at) = (&request.rule, receipt.stamp);
        match change {
            Change::Refund(amount) if rule.entry_life().is_some() => {
                sliding_log::refund(&mut record.log(), charged_at, receipt.amount, amount);
            }
            Change::Refund(amount) => record.set_meter(rule.refund(record.meter(), charged_at, amount)),
            Change::Extend => {
                let pass = Pass::new(&self.0, &table, Action::Force);
                if charged_at <= pass.now || sliding_log::find(&record.log(), charged_at, receipt.amount).is_none() {
                    return Ok(false);
                }
                let answer = &mut [Answer::default()];
                pass.run(&[*request], answer, true).map_err(|_| full())?;
                receipt.stamp = answer[0].reading.state.stamp;
                sliding_log::refund(&mut record.log(), charged_at, receipt.amount, receipt.amount);
            }
        }
        table.commit();
        Ok(true)
    }
}

fn full() -> Failure {
    Failure::new("shared memory is full: raise weir.local_size")
}

impl<'a> Pass<'a> {
    /// Reads the clock under the lock, so that decisions see time in the order in which they are made.
    #[inline(always)]
    pub fn new(context: &'a Context<'a>, table: &'a Transaction<'a>, action: Action) -> Self {
        let real_now = time::unix_now();
        Self { context, table, action, now: context.clock.unwrap_or(real_now), real_now }
    }

    /// Judges the first request, runs the rest, and applies the first once the outcome for all is known. Returns
    /// that outcome, or how many requests were left when one found no room.
    #[inline(always)]
    fn run(&self, requests: &[Request], answers: &mut [Answer], admitted: bool) -> Result<bool, usize> {
        let ([request, later_requests @ ..], [answer, later_answers @ ..]) = (requests, answers) else {
            return Ok(admitted);
        };
        let record = self.table.find(request.id);
        let (mut reading, expired_entries) = self.read(request, record);
        if self.context.has_spilled(self.real_now) {
            self.context.add_spilled(request, &mut reading);
        }
        *answer = request.judge(Source::Backend, reading, self.action);
        let mut admitted = admitted && !request.denies(answer);
        if !later_requests.is_empty() {
            admitted = self.run_rest(later_requests, later_answers, admitted)?;
        }
        let stored = match request.apply(answer, self.action, admitted) {
            Effect::Nothing => Ok(()),
            Effect::Use => self.store_use(request, answer, record, expired_entries),
            effect => self.store_other(request, &answer.reading, record, effect),
        };
        stored.map(|()| admitted).map_err(|NoRoom| requests.len())
    }

    /// Keeps the recursion out of line, so that a single request pays nothing for it.
    #[inline(never)]
    fn run_rest(&self, requests: &[Request], answers: &mut [Answer], admitted: bool) -> Result<bool, usize> {
        self.run(requests, answers, admitted)
    }

    /// Also says how many of a log's entries have expired.
    #[inline(always)]
    pub fn read(&self, request: &Request, record: Option<Record>) -> (Reading, usize) {
        let (now, rule) = (self.now, &request.rule);
        let Some(record) = record.filter(|record| record.expires() > self.real_now) else {
            return (Reading::of_unseen_key(rule, now), 0);
        };
        let (state, expired_entries) = match rule.entry_life() {
            Some(life) => sliding_log::plan(&record.log(), now, life, request.room(self.action)),
            None => (rule.advance(record.meter(), now), 0),
        };
        let (locked_until, generation) = (record.locked_until(), record.generation());
        (Reading { now, state, locked_until, generation, ..Reading::default() }, expired_entries)
    }

    #[inline(always)]
    fn store_use(
        &self,
        request: &Request,
        answer: &mut Answer,
        record: Option<Record<'a>>,
        expired_entries: usize,
    ) -> Result<(), NoRoom> {
        let (record, reading) = (self.writable(request, record)?, &mut answer.reading);
        if request.rule.entry_life().is_some() {
            let mut log = record.log();
            if expired_entries > 0 {
                log.drop_oldest(expired_entries);
            }
            log.push(sliding_log::next_entry(&log, reading.state.stamp, answer.charged))?;
        } else {
            record.set_meter(reading.state);
        }
        if request.makes_earlier_charges_final(answer.delay) {
            record.draw_generation();
        }
        reading.generation = record.generation();
        self.keep(request, record, reading);
        Ok(())
    }

    fn store_other(
        &self,
        request: &Request,
        reading: &Reading,
        record: Option<Record<'a>>,
        effect: Effect,
    ) -> Result<(), NoRoom> {
        match (effect, record) {
            (Effect::Removal, _) => record.into_iter().for_each(Record::remove),
            (_, None) if !reading.is_locked() => {}
            _ => self.keep(request, self.writable(request, record)?, reading),
        }
        Ok(())
    }

    #[inline(always)]
    fn writable(&self, request: &Request, record: Option<Record<'a>>) -> Result<Record<'a>, NoRoom> {
        let Some(record) = record else { return self.table.insert(request.id, request.rule.entry_life().is_some()) };
        if record.expires() <= self.real_now {
            record.renew();
        }
        Ok(record)
    }

    #[inline(always)]
    fn keep(&self, request: &Request, record: Record, reading: &Reading) {
        let until = request.rule.horizon(reading.state).max(reading.locked_until);
        record.set_locked_until(reading.locked_until);
        record.set_expires(self.real_now + self.context.real_life(until.saturating_sub(self.now)));
    }
}
