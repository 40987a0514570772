//! Decides from the host's memory while Redis cannot answer.

use super::holds::Notes;
use super::known::{Known, Usage};
use super::{Cached, LEASE_PAGE};
use crate::algorithm::sliding_log::Sketch;
use crate::backend::{Action, Answer, Effect, Receipt, Request, Source};
use crate::failure::Failure;
use crate::time;

impl Cached<'_> {
    pub(super) fn decide_from_memory(&self, request: &Request, action: Action) -> Result<Answer, Failure> {
        let (shard, host_now, rule) = (self.lock(request)?, time::unix_now(), &request.rule);
        let mut known = Known::on(&shard, request, &self.context, host_now);
        let mut reading = known.reading(request, action);
        let mut notes = rule.holds_slots().then(|| Notes::read(&shard, &known));
        notes.iter().for_each(|notes| notes.add_to(&mut reading.state));
        if self.context.has_spilled(host_now) {
            self.context.add_spilled(request, &mut reading);
        }

        let mut answer = request.judge(Source::Fallback, reading, action);
        match request.apply(&mut answer, action, true) {
            Effect::Nothing | Effect::Expiry => return Ok(answer),
            Effect::Use => {
                match (&mut notes, &mut known.usage) {
                    (Some(notes), _) => notes.hold(request, answer.reading.now + rule.span())?,
                    (None, Usage::Meter(state)) => *state = answer.reading.state,
                    (None, Usage::Log(sketch)) => sketch.add(answer.reading.state.stamp, answer.charged),
                }
                if known.sender == 0 {
                    known.sender = self.context.host.unique_number() as u32 | 1;
                }
                known.stood_in += answer.charged;
                if notes.is_none() {
                    let credit = if action == Action::Credit { request.cost } else { 0 };
                    known.owed = (known.owed + answer.charged).saturating_sub(credit);
                }
            }
            Effect::LockOut => {
                (known.locked_until, known.owes_lockout) = (answer.reading.locked_until, answer.reading.is_locked());
                shard.remove(LEASE_PAGE);
            }
            Effect::Removal => {
                known.usage = match known.usage {
                    Usage::Meter(_) => Usage::Meter(answer.reading.state),
                    Usage::Log(_) => Usage::Log(Sketch::from_words([0; 6], rule.span(), known.now)),
                };
                // A refund of what was admitted before must find another version.
                (known.owed, known.version) = (0, known.version.wrapping_add(1));
                (known.locked_until, known.owes_lockout, notes) = (0, false, None);
                shard.remove(LEASE_PAGE);
                self.context.host.annex.spill().of(request.id, known.now).clear(false);
            }
        }
        if request.makes_earlier_charges_final(answer.delay) {
            known.version = known.version.wrapping_add(1);
            answer.reading.generation = known.version;
        }
        known.forget_denial();
        self.save_with_notes(&shard, request, known, notes);
        Ok(answer)
    }

    /// Only while Redis has not been told of the charge. After that it stands.
    pub(super) fn refund_from_memory(
        &self,
        request: &Request,
        receipt: &Receipt,
        amount: u64,
    ) -> Result<bool, Failure> {
        let (shard, rule) = (self.lock(request)?, &request.rule);
        let mut known = Known::on(&shard, request, &self.context, time::unix_now());
        if known.version != receipt.generation {
            return Ok(false);
        }
        // A booking's debt is all that tells Redis that the windows before it are spent.
        let kept = u64::from(known.usage.is_booked(rule) && !rule.is_bucket());
        let (before, amount) = (known.usage.costs(rule), amount.min(known.owed.saturating_sub(kept)));
        match &mut known.usage {
            Usage::Meter(state) => *state = rule.refund(*state, receipt.stamp, amount),
            Usage::Log(sketch) => sketch.refund(receipt.stamp, amount),
        }
        known.owed -= before - known.usage.costs(rule);
        known.save(&shard, request, &self.context, 0);
        Ok(true)
    }
}
