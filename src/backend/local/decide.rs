//! Decides requests in the table: judge every one, then store what all of them did.

use std::cell::Cell;
use std::io::ErrorKind;

use super::Table;
use crate::algorithm::Reading;
use crate::algorithm::sliding_log::{self, Entries};
use crate::atomic::publish_before_reading;
use crate::backend::{Action, Answer, Change, Context, Effect, Receipt, Request, Source};
use crate::failure::{Failure, Reach};
use crate::host::layout::{BLOCKS_IN_USE, FIRST_UNSAVED};
use crate::host::table::{NoRoom, Record, Transaction};
use crate::host::{KEPT_FROM, is_kept};
use crate::time::{self, Micros};

/// How far a call looks for expired state when it finds no room, so that its time doesn't grow with the segment.
const GROUPS_TO_SEARCH: usize = 128;
/// Others may take the room that a call has made.
const MOST_TRIES_FOR_ROOM: usize = 256;

pub(super) struct Pass<'a> {
    context: &'a Context<'a>,
    table: &'a Transaction<'a>,
    action: Action,
    /// What the rules see.
    now: Micros,
    /// What expiry goes by.
    real_now: Micros,
    has_changed_kept: Cell<bool>,
}

impl Table<'_> {
    #[inline(always)]
    pub(super) fn decide_in_table(
        &self,
        requests: &[Request],
        action: Action,
        answers: &mut [Answer],
    ) -> Result<(), Failure> {
        let mut tries = 0;
        let (real_now, must_save) = loop {
            let table = self.begin()?;
            let (pass, blocks_before) = (Pass::new(&self.0, &table, action), table.header(BLOCKS_IN_USE));
            if let Err(left) = pass.run(requests, answers, true) {
                self.make_room(table, &mut tries).map_err(|full| full.reaching(Reach::One(requests.len() - left)))?;
                continue;
            }
            table.commit();
            if table.header(BLOCKS_IN_USE) > blocks_before {
                table.add_buckets();
                table.reclaim(pass.real_now, 2);
            }
            // Even a denial saves what another worker had to leave, as a spent quota may see nothing else.
            let concerns_kept = || pass.has_changed_kept.get() || requests.iter().any(|request| is_kept(&request.rule));
            break (pass.real_now, table.header(FIRST_UNSAVED) != 0 && concerns_kept());
        };
        publish_before_reading();
        if self.0.has_spilled(real_now) {
            self.square_with_spill(requests, action, answers);
        }
        if must_save {
            self.0.host.save(self.0.notices, self.0.timeout);
        }
        Ok(())
    }

    /// Undoes a change that found no room. Then it frees what has expired, or else lets the table grow.
    #[cold]
    fn make_room(&self, table: Transaction, tries: &mut usize) -> Result<(), Failure> {
        table.roll_back();
        let (has_freed, extents) = (table.reclaim(time::unix_now(), GROUPS_TO_SEARCH), table.extents());
        drop(table);
        *tries += 1;
        match if has_freed { Ok(true) } else { self.0.host.segment.grow(extents) } {
            Ok(true) if *tries < MOST_TRIES_FOR_ROOM => Ok(()),
            Ok(_) => Err(Failure::new("shared memory is full: raise weir.local_size")),
            Err(error) if error.kind() == ErrorKind::FileTooLarge => {
                Err(Failure::new(format!("shared memory is full: {error}")))
            }
            Err(_) => {
                Err(Failure::new("shared memory is full: make more room in its folder, as with Docker's --shm-size"))
            }
        }
    }

    pub(super) fn adjust_in_table(
        &self,
        request: &Request,
        receipt: &mut Receipt,
        change: Change,
    ) -> Result<bool, Failure> {
        match change {
            Change::Refund(amount) => self.refund(request, receipt, amount),
            Change::Extend => self.extend(request, receipt),
        }
    }

    fn refund(&self, request: &Request, receipt: &Receipt, amount: u64) -> Result<bool, Failure> {
        let table = self.begin()?;
        let Some(record) = charged_record(&table, request, receipt) else { return Ok(false) };
        let mut changed_from = 0;
        if request.rule.entry_life().is_some() {
            let mut log = record.log();
            sliding_log::refund(&mut log, receipt.stamp, receipt.amount, amount);
            changed_from = log.changed_from;
        } else {
            record.set_meter(request.rule.refund(record.meter(), receipt.stamp, amount));
        }
        let is_kept = record.is_kept();
        if is_kept {
            record.note_change(true, changed_from);
        }
        table.commit();
        drop(table);
        if is_kept {
            publish_before_reading();
            self.0.host.save(self.0.notices, self.0.timeout);
        }
        Ok(true)
    }

    fn extend(&self, request: &Request, receipt: &mut Receipt) -> Result<bool, Failure> {
        let (ends_at, answer, mut tries) = (receipt.stamp, &mut [Answer::default()], 0);
        loop {
            let table = self.begin()?;
            let pass = Pass::new(&self.0, &table, Action::Force);
            let is_held = |record: &Record| sliding_log::find(&record.log(), ends_at, receipt.amount).is_some();
            let held = charged_record(&table, request, receipt).filter(|_| ends_at > pass.now).filter(is_held);
            let Some(record) = held else { return Ok(false) };
            if pass.run(&[*request], answer, true).is_ok() {
                receipt.stamp = answer[0].reading.state.stamp;
                sliding_log::refund(&mut record.log(), ends_at, receipt.amount, receipt.amount);
                table.commit();
                return Ok(true);
            }
            self.make_room(table, &mut tries)?;
        }
    }
}

fn charged_record<'a>(table: &'a Transaction, request: &Request, receipt: &Receipt) -> Option<Record<'a>> {
    table.find(request.id).filter(|record| record.generation() == receipt.generation)
}

impl<'a> Pass<'a> {
    /// Reads the clock under the lock, so that decisions see time in the order in which they are made.
    #[inline(always)]
    pub fn new(context: &'a Context<'a>, table: &'a Transaction<'a>, action: Action) -> Self {
        let real_now = time::unix_now();
        Self {
            context,
            table,
            action,
            now: context.clock.unwrap_or(real_now),
            real_now,
            has_changed_kept: Cell::new(false),
        }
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
        let record = match record {
            Some(record) if record.expires() > self.real_now => record,
            _ => return (Reading::of_unseen_key(rule, now), 0),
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
        let mut changed_from = 0;
        if request.rule.entry_life().is_some() {
            let mut log = record.log();
            if expired_entries > 0 {
                log.drop_oldest(expired_entries);
            }
            log.push(sliding_log::next_entry(&log, reading.state.stamp, answer.charged))?;
            changed_from = log.changed_from;
        } else {
            record.set_meter(reading.state);
        }
        if request.makes_earlier_charges_final(answer.delay) {
            record.draw_generation();
        }
        reading.generation = record.generation();
        self.set_times(request, record, reading);
        self.keep_if_long(request, record, reading, changed_from);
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
            // It stays, blank, until the file on the disk says so too.
            (Effect::Removal, Some(record)) if record.may_be_on_disk() && self.context.host.keeps_counts() => {
                record.renew();
                self.keep_if_long(request, record, reading, 0);
            }
            (Effect::Removal, _) => record.into_iter().for_each(Record::remove),
            (_, None) if !reading.is_locked() => {}
            _ => {
                let changes_before = self.table.changes();
                let record = self.writable(request, record)?;
                self.set_times(request, record, reading);
                if self.table.changes() > changes_before {
                    self.keep_if_long(request, record, reading, usize::MAX);
                }
            }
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
    fn keep_if_long(&self, request: &Request, record: Record, reading: &Reading, changed_from: usize) {
        let is_long = is_kept(&request.rule) || reading.locked_until >= self.now + KEPT_FROM;
        if (is_long || record.may_be_on_disk()) && self.context.host.keeps_counts() {
            record.note_change(is_long || reading.is_locked(), changed_from);
            self.has_changed_kept.set(true);
        }
    }

    #[inline(always)]
    fn set_times(&self, request: &Request, record: Record, reading: &Reading) {
        let until = request.rule.horizon(reading.state).max(reading.locked_until);
        record.set_locked_until(reading.locked_until);
        record.set_expires(self.real_now + self.context.real_life(until.saturating_sub(self.now)));
    }
}
