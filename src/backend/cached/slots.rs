//! Holds that are taken, extended or released while Redis cannot answer.
//!
//! Each hold has a number of its own, and at most one update among its key's debts: the latest. While that is there,
//! it counts the hold in place of Redis's last reading, and nothing about the hold may go to Redis past it.

use super::debts::Owed;
use super::known::Known;
use super::usage::Usage;
use super::{Cached, Purpose};
use crate::backend::redis::Update;
use crate::backend::{Change, Receipt, Request};
use crate::failure::Failure;

pub const HOLDER_BITS: u32 = 44;

impl Cached<'_> {
    /// `request` is that of the hold.
    pub(super) fn adjust_hold(
        &mut self,
        request: &Request,
        receipt: &mut Receipt,
        change: Change,
    ) -> Result<bool, Failure> {
        let (holder, slots, is_release) = (request.holder, request.cost, change != Change::Extend);
        let replies_before = self.replies_so_far(request.id);
        let purpose = if is_release { Purpose::Update(Update::Release { holder, slots }) } else { Purpose::Extension };
        let failure = match self.call_for(request, purpose) {
            Ok(answer) => {
                // A hold that is lost must stay so, or an outage would let it free or take slots of others.
                let is_held = answer.charged > 0;
                receipt.stamp = if is_held { answer.reading.now + request.rule.span() } else { 0 };
                return Ok(is_release || is_held);
            }
            Err(failure) => failure,
        };

        let mut known = self.open(request.id, &request.rule)?;
        let (record, debts) = (&mut known.record, self.debts_of(&mut known.debts, request));
        if receipt.stamp <= record.now {
            return Ok(false);
        }
        let earlier = debts.take_holder(holder);
        // If Redis may have made the release, a reading that came since may be without this hold already.
        let may_be_uncounted = is_release && failure.is_in_doubt && replies_before != Some(record.progress.replies);
        if let (None, false, Usage::Meter(heard)) = (earlier, may_be_uncounted, &mut record.usage) {
            heard.used = heard.used.saturating_sub(slots);
        }
        let ends_at = record.now + request.rule.span();
        let update =
            if is_release { Update::Release { holder, slots } } else { Update::Hold { holder, slots, ends_at } };
        let owed = match earlier {
            _ if failure.is_in_doubt && !is_release => Owed::undoing_a_late_call(update, ends_at),
            Some(earlier) => earlier.followed_by(update, ends_at),
            None => Owed { may_be_in_redis: true, ..Owed::new(update, ends_at) },
        };
        if owed.may_be_in_redis || !is_release {
            self.owe(debts, owed)?;
        }
        self.save_whole(&mut known)?;
        receipt.stamp = ends_at;
        Ok(true)
    }

    pub(super) fn hold_locally(&self, mut known: Known, request: &Request) -> Result<(), Failure> {
        let (holder, slots, ends_at) = (request.holder, request.cost, known.record.now + request.rule.span());
        let debts = self.debts_of(&mut known.debts, request);
        let hold = Update::Hold { holder, slots, ends_at };
        let owed = debts.take_holder(holder).map_or(Owed::new(hold, ends_at), |owed| owed.followed_by(hold, ends_at));
        self.owe(debts, owed)?;
        known.record.progress.admitted_by_fallback += slots;
        self.save_whole(&mut known)
    }

    /// Undoes a call that timed out, and so may have taken slots or may yet. If the fallback then admits the request,
    /// its hold replaces the release.
    #[cold]
    pub(super) fn cancel_hold(&self, request: &Request) -> Result<(), Failure> {
        let mut known = self.open(request.id, &request.rule)?;
        let (holder, slots, ends_at) = (request.holder, request.cost, known.record.now + request.rule.span());
        let debts = self.debts_of(&mut known.debts, request);
        self.owe(debts, Owed::undoing_a_late_call(Update::Cancel { call: self.call_number(request) }, ends_at))?;
        self.owe(debts, Owed::undoing_a_late_call(Update::Release { holder, slots }, ends_at))?;
        self.save_whole(&mut known)
    }

    /// Differs for each time that a decision asks for the same hold.
    #[inline]
    pub(super) fn call_number(&self, request: &Request) -> u64 {
        request.holder | u64::from(self.calls) << HOLDER_BITS
    }
}
