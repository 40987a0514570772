//! Takes a reply from Redis into what the host knows. Replies to calls that overlap can come in any order.

use std::ops::Range;

use super::debts::Debts;
use super::known::Known;
use super::record::Progress;
use super::usage::Usage;
use crate::algorithm::{Algorithm, Counter, State, Tally, Window};
use crate::backend::Answer;
use crate::backend::redis::Refund;
use crate::time::Micros;

/// How a key stood when a call left.
#[derive(Clone, Copy, Default)]
pub struct Departure {
    pub progress: Progress,
    /// The number of the last update that the call carries, or 0.
    pub pays_up_to: u64,
    /// Use that the host owed, and that the call does not carry.
    pub unpaid: u64,
    /// What the call gives back.
    pub refund: Option<Refund>,
}

pub struct Reply<'a> {
    pub answer: &'a Answer,
    /// The time of a log's oldest entry.
    pub oldest: Micros,
    /// From the sending of the call to its reply, on this host's clock.
    pub flight: &'a Range<Micros>,
}

impl Known<'_> {
    /// Confirms what the call paid. Returns false if the record has a later reading already.
    #[inline(always)]
    pub fn take_in(&mut self, reply: &Reply, departure: &Departure) -> bool {
        // The record has counted this use already.
        let paid = self.debts.as_mut().map_or(0, |debts| debts.confirm(departure.pays_up_to));
        let (unpaid, owed_lockout) = (self.unpaid(), self.owed_lockout());
        let (rule, reading) = (&self.rule, &reply.answer.reading);
        let record = &mut self.record;
        let is_outdated = record.progress.replies != departure.progress.replies && reading.now < record.heard_at;
        (record.progress.replies, record.denial) = (record.progress.replies.wrapping_add(1), None);
        if is_outdated {
            return false;
        }

        let had_use_in_redis = record.usage.most_charged(rule) > paid + unpaid;
        if let Some(debts) = &mut self.debts
            && record.usage.may_be_overtaken(rule, debts.unsent.amount)
        {
            // Unsent use takes the dates of the record's newest costs, and this reading may bring newer ones.
            debts.itemize(record);
        }
        match &mut record.usage {
            Usage::Log(sketch) => {
                // Otherwise the refund would come off the sketch's oldest costs, and the rest would count for too long.
                departure.refund.inspect(|refund| sketch.expect_refund(refund.stamp, refund.amount));
                sketch.reconcile(reading.state.into(), reply.oldest, reply.answer.charged, paid, unpaid);
            }
            Usage::Meter(state) => {
                *state = match self.debts.as_deref().filter(|_| unpaid > 0 && !rule.holds_slots()) {
                    // The reading of a key that has just been reset is all zeros.
                    Some(debts) => with_unpaid(debts, rule.advance(reading.state, reading.now), *state),
                    None => reading.state,
                };
            }
        }
        if let Some(debts) = &mut self.debts {
            debts.aim_refunds_at(reading);
            debts.take_refunds_off(record, reading.generation);
        }
        record.locked_until = reading.locked_until.max(owed_lockout);

        let has_use = rule.in_use(reading.state, reading.now) > 0 || rule.is_open_tally(reading.state);
        let generation = has_use.then_some(reading.generation);
        // A state with use cannot have expired, so a new generation means a reset, after which nothing is refunded.
        if had_use_in_redis && record.generation.is_some() && record.generation != generation && generation.is_some() {
            record.lineage = 0;
        }
        record.generation = generation.or(record.generation);

        // Redis read its clock during the flight. The offset moves only as far as that proves it wrong.
        let Range { start, end } = *reply.flight;
        let [least, most] = [end.max(start), start].map(|host| reading.now as i64 - host as i64);
        record.clock_offset = record.clock_offset.clamp(least, most);
        record.heard_at = reading.now;
        true
    }
}

/// What Redis will hold once the debts are paid. They keep their windows. `own` is the host's state so far.
#[cold]
fn with_unpaid(debts: &Debts, heard: State, own: State) -> State {
    let unpaid = debts.unpaid();
    let sum = heard.with_used(heard.used + unpaid);
    match debts.rule.algorithm {
        Algorithm::SlidingCounter { .. } => {
            let (heard, earlier) = (Counter::from(heard), debts.unpaid_before(heard.stamp));
            Counter { current: sum.used - earlier, previous: heard.previous + earlier, ..heard }.into()
        }
        Algorithm::FixedWindow { .. } if Window::from(own).is_booked && own.stamp > heard.stamp => own,
        Algorithm::FixedWindow { aligned: false, .. } if heard.used == 0 && !Window::from(heard).is_booked => {
            own.with_used(unpaid)
        }
        Algorithm::Tally { .. } if !Tally::from(heard).is_open => {
            Tally { ends_at: own.stamp, count: unpaid as i64, is_open: true }.into()
        }
        _ => sum,
    }
}
