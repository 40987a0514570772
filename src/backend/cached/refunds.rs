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
            let in_redis = known.record.usage.most_charged(&request.rule).saturating_sub(known.unpaid());
            known.record.usage.refund(&request.rule, refund.stamp, refund.amount.min(in_redis));
        }
        self.queue_refund(&mut known, request, refund, 0)?;
        self.save_whole(&mut known)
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
        let comes_off_unsent = match place {
            Place::Unsent => true,
            // A meter's costs are all alike. In a log, a later charge's refund would not find its cost in this entry.
            Place::Numbered => !is_log,
            Place::Confirmed => false,
        };
        let dated = usage.date_newest(rule, if comes_off_unsent { debts.unsent.amount } else { 0 });
        let unsent = dated.iter().rfind(|part| part.date >= stamp).map_or(0, |part| part.cost);
        let counted = usage.refund(rule, stamp, amount);
        // The sketch may have an entry's cost in another cell than its time's.
        let amount = if is_log && !comes_off_unsent { amount } else { counted };
        debts.unsent.take(amount.min(unsent));
        if amount <= unsent {
            self.save(&mut known);
            return Ok(true);
        }
        // It must not overtake its own charge, and in a bucket it takes from later ones too.
        debts.itemize(&known.record);
        // The state may have expired in Redis, and a charge that is yet to arrive then starts another generation.
        let generation = known.record.generation.filter(|_| place == Place::Confirmed);
        let refund = Refund { amount: amount - unsent, stamp, generation, whole: 0, was_debt: true };
        self.queue_refund(&mut known, request, refund, receipt.charged_at)?;
        self.save_whole(&mut known).map(|()| true)
    }

    pub(super) fn queue_refund(
        &self,
        known: &mut Known,
        request: &Request,
        refund: Refund,
        charged_at: Micros,
    ) -> Result<(), Failure> {
        known.record.denial = None;
        let until = known.record.now.max(refund.stamp) + 2 * request.rule.span();
        let owed = Owed { charged_at, ..Owed::new(Update::Refund(refund), until) };
        self.owe(self.debts_of(&mut known.debts, request), owed)
    }
}
