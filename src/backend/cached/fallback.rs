//! Decides from what the host knows while Redis cannot answer. What it changes, the host owes.

use super::debts::Owed;
use super::known::Known;
use super::usage::{USAGE_WORDS, Usage};
use super::{Cached, LEASE_PAGE};
use crate::backend::redis::Update;
use crate::backend::{Action, Answer, Effect, Request, Source};
use crate::failure::Failure;
use crate::time;

impl Cached<'_> {
    pub(super) fn decide_locally(&self, request: &Request, action: Action) -> Result<Answer, Failure> {
        let mut known = self.open(request.id, &request.rule)?;
        let mut reading = known.reading(request, action);
        if self.context.has_spilled(time::unix_now()) {
            self.context.add_spilled(request, &mut reading);
        }
        let action = match action {
            // A booking would bind every host to a moment that only this one knows of.
            Action::Reserve(_) => Action::Admit,
            Action::Attempt if !known.may_lock_out(request) => Action::Admit,
            Action::Refuse if !known.may_lock_out(request) => Action::Peek,
            other => other,
        };

        let mut answer = request.judge(Source::Fallback, reading, action);
        match request.apply(&mut answer, action, true) {
            Effect::Nothing | Effect::Expiry => return Ok(answer),
            Effect::Use if request.rule.holds_slots() => return self.hold_locally(known, request).map(|()| answer),
            Effect::Use => self.charge_locally(&mut known, request, &mut answer, action),
            Effect::LockOut => self.lock_locally(&mut known, request, &answer),
            Effect::Removal => self.reset_locally(&mut known, request),
        }
        known.record.denial = None;
        self.save(&mut known);
        Ok(answer)
    }

    fn charge_locally(&self, known: &mut Known, request: &Request, answer: &mut Answer, action: Action) {
        let (record, debts) = (&mut known.record, self.debts_of(&mut known.debts, request));
        match &mut record.usage {
            Usage::Meter(state) => *state = answer.reading.state,
            Usage::Log(sketch) => sketch.add(answer.reading.state.stamp, answer.charged),
        }
        debts.unsent.add(answer.charged, answer.reading.now);
        record.progress.admitted_by_fallback += answer.charged;
        if record.lineage == 0 {
            // In turn, as so short a random number would now and then be the one that the key had before.
            record.lineage = (self.context.host.next_serial() % u64::from(u16::MAX)) as u16 + 1;
        }
        answer.reading.generation = record.lineage;
        if action == Action::Credit
            && let amount @ 1.. = debts.unsent.take(request.cost)
        {
            let stamp = answer.reading.state.stamp;
            let _ = self.owe(debts, Owed::new(Update::Credit { amount, stamp }, stamp));
        }
    }

    /// Starts a lock-out, or lifts one.
    fn lock_locally(&self, known: &mut Known, request: &Request, answer: &Answer) {
        let until = answer.reading.locked_until;
        known.record.locked_until = until;
        let debts = self.debts_of(&mut known.debts, request);
        debts.withdraw(|owed| matches!(owed.update, Update::LockOut { .. }));
        if answer.reading.is_locked() {
            let _ = self.owe(debts, Owed::new(Update::LockOut { until }, until));
        }
        known.shard.remove(LEASE_PAGE);
    }

    fn reset_locally(&self, known: &mut Known, request: &Request) {
        let record = &mut known.record;
        record.usage = Usage::from_words([0; USAGE_WORDS], &known.rule, record.now);
        (record.locked_until, record.lineage, record.generation) = (0, 0, None);
        if known.debts.is_some() {
            self.debts_of(&mut known.debts, request).reset();
        }
        known.shard.remove(LEASE_PAGE);
        self.context.host.segment.spill().of(known.id, record.now).clear(false);
    }
}

impl Known<'_> {
    /// A sketch counts use for too long. That may deny a client early, but must not lock it out.
    fn may_lock_out(&self, request: &Request) -> bool {
        match &self.record.usage {
            Usage::Log(sketch) if request.limit.lockout > 0 => {
                sketch.least_used(self.record.now, self.unpaid()) + request.cost > request.rule.limit
            }
            _ => true,
        }
    }
}
