//! Gives a charge back. A refund that Redis has surely not made is owed; one that it may have made is left at that.

use super::debts::Owed;
use super::known::Known;
use super::usage::Usage;
use super::{Cached, Purpose};
use crate::backend::redis::{Refund, Update};
use crate::backend::{Receipt, Request, Source};
use crate::failure::Failure;

impl Cached<'_> {
    pub(super) fn refund(&mut self, request: &Request, receipt: &Receipt, amount: u64) -> Result<bool, Failure> {
        match receipt.source {
            Source::Fallback => self.refund_debt(request, receipt, amount),
            Source::Lease if self.refund_to_lease(request, receipt, amount) => Ok(true),
            _ => self.call_for(request, Purpose::Update(Update::Refund(Refund::of(receipt, amount)))).map(|_| true),
        }
    }

    /// For a charge that Redis made.
    #[cold]
    pub(super) fn owe_refund(&self, request: &Request, refund: Refund) -> Result<(), Failure> {
        let mut known = self.open(request.id, &request.rule)?;
        if known.record.generation == refund.generation {
            let in_redis = known.record.usage.most_charged(&request.rule).saturating_sub(known.unpaid());
            known.record.usage.refund(&request.rule, refund.stamp, refund.amount.min(in_redis));
        }
        self.queue_refund(known, request, refund)
    }

    /// For a charge of the fallback's. It comes off what is unsent as far as it can, as a meter's costs are all alike.
    fn refund_debt(&self, request: &Request, receipt: &Receipt, amount: u64) -> Result<bool, Failure> {
        let (mut known, rule) = (self.open(request.id, &request.rule)?, &request.rule);
        if known.record.lineage != receipt.generation {
            return Ok(false);
        }
        let (usage, debts) = (&mut known.record.usage, self.debts_of(&mut known.debts, request));
        let receipt = &Receipt { stamp: usage.stamp_of_debt(rule, receipt.stamp), ..*receipt };
        // A log's costs differ: a later charge's refund would not find its cost in an earlier entry.
        let is_an_entry = matches!(usage, Usage::Log(_)) && (debts.unsent == 0 || receipt.stamp < debts.unsent_since);
        let dated = usage.date_newest(rule, if is_an_entry { 0 } else { debts.unsent });
        let unsent = dated.iter().rfind(|part| part.date >= receipt.stamp).map_or(0, |part| part.cost);
        // A booking's debt is all that tells Redis that the windows before it are spent.
        let keeps_one = unsent > 0 && usage.is_booked(rule);
        let counted = usage.refund(rule, receipt.stamp, if keeps_one { amount.min(unsent - 1) } else { amount });
        let amount = if is_an_entry { amount } else { counted };
        debts.unsent -= amount.min(unsent);
        if amount <= unsent {
            self.save(&mut known);
            return Ok(true);
        }
        let generation = known.record.generation;
        let refund = Refund { generation, was_debt: true, ..Refund::of(receipt, amount - unsent) };
        self.queue_refund(known, request, refund).map(|()| true)
    }

    fn queue_refund(&self, mut known: Known, request: &Request, refund: Refund) -> Result<(), Failure> {
        let (record, debts) = (&mut known.record, self.debts_of(&mut known.debts, request));
        // It must not overtake its own charge, or a booking that has made that charge final.
        if refund.was_debt || debts.owes_booking(&record.usage) {
            debts.itemize(record);
        }
        let until = record.now.max(refund.stamp) + 2 * request.rule.span();
        self.owe(debts, Owed::new(Update::Refund(refund), until))?;
        record.denial = None;
        self.save_whole(&mut known)
    }
}
