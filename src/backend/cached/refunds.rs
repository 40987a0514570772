//! Gives a charge back. A refund that Redis has surely not made is owed; one that it may have made is left at that.

use super::debts::{Owed, Place};
use super::known::Known;
use super::usage::Usage;
use super::{Cached, Purpose};
use crate::backend::redis::{Refund, Update};
use crate::backend::{Receipt, Request, Source};
use crate::failure::Failure;
use crate::time::Micros;

impl Cached<'_> {
    pub(super) fn refund(&mut self, request: &Request, receipt: &Receipt, amount: u64) -> Result<bool, Failure> {
        let refund = Refund::of(receipt, amount);
        match receipt.source {
            Source::Fallback => self.refund_debt(request, receipt, amount),
            Source::Lease if self.refund_to_lease(request, receipt, amount) => Ok(true),
            // It takes its turn among the key's debts, and with a number it outlasts a timeout.
            _ if self.queue.contains(request.id) && self.owe_refund(request, refund).is_ok() => Ok(true),
            _ => self.call_for(request, Purpose::Update(Update::Refund(refund))).map(|_| true),
        }
    }

    /// For a charge that Redis made.
    #[cold]
    pub(super) fn owe_refund(&self, request: &Request, refund: Refund) -> Result<(), Failure> {
        let mut known = self.open(request.id, &request.rule)?;
        if known.record.generation == refund.generation {
            if request.rule.is_bucket() {
                known.refund_after_debts(&refund);
            } else {
                let unpaid = known.debts.as_ref().map_or(0, |debts| debts.unpaid_less_refunds());
                let in_redis = known.record.usage.most_charged(&request.rule).saturating_sub(unpaid);
                known.record.usage.refund(&request.rule, refund.stamp, refund.amount.min(in_redis));
            }
        }
        self.queue_refund(known, request, refund, 0)
    }

    /// For a charge of the fallback's.
    fn refund_debt(&self, request: &Request, receipt: &Receipt, amount: u64) -> Result<bool, Failure> {
        let (mut known, rule) = (self.open(request.id, &request.rule)?, &request.rule);
        if known.record.lineage != receipt.generation {
            return Ok(false);
        }
        let (usage, debts) = (&mut known.record.usage, self.debts_of(&mut known.debts, request));
        let (stamp, is_log) = (usage.stamp_of_debt(rule, receipt.stamp), matches!(usage, Usage::Log(_)));
        let place = debts.place_of(receipt.charged_at);
        // The state may have expired in Redis, and a charge that is yet to arrive then starts another generation.
        let generation = known.record.generation.filter(|_| place == Place::Confirmed);
        let comes_off_unsent = match place {
            Place::Unsent => true,
            // A meter's costs are all alike. In a log, a later charge's refund would not find its cost in this entry.
            Place::Numbered => !is_log,
            Place::Confirmed => false,
        };
        // Redis knows best what is left of a charge, as the host misses others' use and its sketch is rough.
        let is_for_redis_to_say = if is_log { !comes_off_unsent } else { generation.is_some() };
        let amount = if is_for_redis_to_say { amount } else { usage.refundable(rule, stamp, amount) };

        let dated = usage.date_newest(rule, if comes_off_unsent { debts.unsent.amount } else { 0 });
        let unsent = dated.iter().rfind(|part| part.date >= stamp).map_or(0, |part| part.cost).min(amount);
        usage.refund(rule, stamp, unsent);
        debts.unsent.take(unsent);
        if unsent == amount {
            self.save(&mut known);
            return Ok(true);
        }
        let refund = Refund { amount: amount - unsent, stamp, generation, whole: 0, was_debt: true };
        known.refund_after_debts(&refund);
        self.queue_refund(known, request, refund, receipt.charged_at).map(|()| true)
    }

    fn queue_refund(
        &self,
        mut known: Known,
        request: &Request,
        refund: Refund,
        charged_at: Micros,
    ) -> Result<(), Failure> {
        known.record.denial = None;
        let owed = Owed { charged_at, ..known.owed_for(refund) };
        self.owe(self.debts_of(&mut known.debts, request), owed)?;
        self.save_whole(&mut known)
    }
}

impl Known<'_> {
    /// For a refund that has just come off the record.
    fn owed_for(&self, refund: Refund) -> Owed {
        let (rule, Refund { amount, stamp, .. }) = (&self.rule, refund);
        if rule.is_tally() && refund.generation.is_none() {
            // Decreases may have cancelled its charge, and only a credit opens a window in Redis then.
            return Owed::new(Update::Credit { amount, stamp }, stamp);
        }
        let mut counts_until = self.record.now.max(stamp);
        if rule.is_bucket() {
            // A charge past its capacity takes more than a span to refill.
            let state = self.record.usage.state(None);
            counts_until = counts_until.max(rule.horizon(state.with_used((state.used + amount).min(rule.ceiling()))));
        }
        Owed::new(Update::Refund(refund), counts_until + 2 * rule.span())
    }

    /// Takes a refund off the record, and sees to it that Redis gets all use so far before it. A refund must not
    /// overtake its own charge, and a bucket's takes from whatever is missing, which includes later charges.
    fn refund_after_debts(&mut self, refund: &Refund) {
        if let Some(debts) = &mut self.debts {
            debts.itemize(&self.record);
        }
        self.record.usage.refund(&self.rule, refund.stamp, refund.amount);
    }
}
