//! What the host owes to Redis on one key: a list of updates in order, and then the fallback's newest use.
//!
//! A charge of the fallback's goes through the three `Place`s in turn. Any worker may send a numbered update again,
//! always together with those before it, and Redis skips the numbers that it has seen.

use super::record::Record;
use super::usage::Usage;
use crate::algorithm::sliding_log::Dated;
use crate::algorithm::{Algorithm, Reading, Rule, State};
use crate::backend::redis::{Refund, Update};
use crate::failure::Failure;
use crate::host::memory::Words;
use crate::time::{Micros, SECOND, TEN_YEARS};

/// How long a message may be on its way, or wait in a frozen server, and still do no harm.
pub const LONGEST_DELAY: Micros = 600 * SECOND;
/// Every change copies the whole list.
const MOST_UPDATES: usize = 4000;

/// Where a charge of the fallback's is on its way to Redis.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Place {
    /// In a sum that Redis cannot know of. A refund only lowers that sum.
    Unsent,
    /// In an update, which gets its number as it is first sent. Redis may have made it, so a refund has to follow it.
    Numbered,
    /// Redis has said that it has made the update, and the host owes it no longer.
    Confirmed,
}

pub struct Debts {
    /// The state's name in Redis. Empty until a call brings it, if the queue has no entry for the key.
    pub key: Vec<u8>,
    pub rule: Rule,
    /// Names the watermark that Redis keeps of these updates' numbers. 0 until one is sent.
    pub sender: u32,
    pub unsent: Unsent,
    /// Those that have their numbers come first.
    pub updates: Vec<Owed>,
}

/// The record's newest use, which is in no update yet.
#[derive(Clone, Copy, Default)]
pub struct Unsent {
    pub amount: u64,
    /// None of it was charged before then.
    pub since: Micros,
}

#[derive(Clone, Copy)]
pub struct Owed {
    pub update: Update,
    /// None until it is sent.
    pub number: Option<u64>,
    /// For the fallback's use, or a refund of it: a time before which none of that use was charged.
    pub charged_at: Micros,
    /// From then on it would change nothing.
    pub until: Micros,
    /// Whether Redis may have made it, or an earlier update for the same holder.
    pub may_be_in_redis: bool,
}

impl Debts {
    pub fn new(rule: Rule) -> Self {
        Self { key: Vec::new(), rule, sender: 0, unsent: Unsent::default(), updates: Vec::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.unsent.amount == 0 && self.updates.is_empty()
    }

    /// The use that Redis may not know of.
    pub fn unpaid(&self) -> u64 {
        self.unsent.amount + self.updates.iter().map(Owed::cost).sum::<u64>()
    }

    /// What is left of it in the record, off which its refunds have come already.
    pub fn unpaid_less_refunds(&self) -> u64 {
        let first = self.first_charged_at();
        let refunded = self.updates.iter().filter_map(|owed| owed.refund_of_debt_since(first)).sum();
        self.unpaid().saturating_sub(refunded).max(self.unsent.amount)
    }

    /// The part of the unpaid use that is in updates, under an earlier stamp than this.
    pub fn unpaid_before(&self, later: Micros) -> u64 {
        let is_earlier = |owed: &&Owed| matches!(owed.update, Update::Charge { stamp, .. } if stamp < later);
        self.updates.iter().filter(is_earlier).map(Owed::cost).sum()
    }

    /// How many updates have been sent, and are not confirmed.
    pub fn numbered(&self) -> usize {
        self.updates.iter().take_while(|owed| owed.number.is_some()).count()
    }

    /// Of charges that were made at the same moment, it gives the place of the last.
    pub fn place_of(&self, charged_at: Micros) -> Place {
        if self.unsent.amount > 0 && self.unsent.since <= charged_at {
            Place::Unsent
        } else if self.first_charged_at().is_some_and(|first| first <= charged_at) {
            Place::Numbered
        } else {
            Place::Confirmed
        }
    }

    /// No use that is in an update was charged before then.
    fn first_charged_at(&self) -> Option<Micros> {
        let is_charge = |owed: &&Owed| matches!(owed.update, Update::Charge { .. });
        self.updates.iter().filter(is_charge).map(|owed| owed.charged_at).min()
    }

    pub fn lockout(&self) -> Micros {
        let end = |owed: &Owed| if let Update::LockOut { until } = owed.update { until } else { 0 };
        self.updates.iter().map(end).max().unwrap_or(0)
    }

    pub fn mentions(&self, holder: u64) -> bool {
        self.updates.iter().any(|owed| owed.update.holder() == Some(holder))
    }

    /// Adds the slots that the fallback has given out.
    pub fn add_holds_to(&self, state: &mut State) {
        for owed in &self.updates {
            if let Update::Hold { slots, ends_at, .. } = owed.update {
                (state.used, state.stamp) = (state.used + slots, state.stamp.max(ends_at));
            }
        }
    }

    /// Once debts are paid, a reading tells which unaligned window they went into. Their refunds take from no other.
    #[cold]
    pub fn aim_refunds_at(&mut self, reading: &Reading) {
        let is_unaligned = matches!(self.rule.algorithm, Algorithm::FixedWindow { aligned: false, .. });
        if !is_unaligned || self.first_charged_at().is_some() {
            return;
        }
        for owed in &mut self.updates {
            if let Update::Refund(refund @ Refund { generation: None, .. }) = &mut owed.update
                && refund.stamp > reading.now
            {
                (refund.stamp, refund.generation) = (reading.state.stamp, Some(reading.generation));
            }
        }
    }

    /// Takes the refunds and credits that Redis has surely not made off a record that has just taken in its reading.
    #[cold]
    pub fn take_refunds_off(&self, record: &mut Record, generation: u16) {
        for owed in &self.updates[self.numbered()..] {
            match (owed.update, &mut record.usage) {
                (Update::Refund(refund), usage) if refund.generation.is_none_or(|charged| charged == generation) => {
                    let most = usage.most_charged(&self.rule).saturating_sub(self.unsent.amount);
                    usage.refund(&self.rule, refund.stamp, refund.amount.min(most));
                }
                (Update::Credit { amount, .. }, Usage::Meter(state)) => *state = self.rule.credit(*state, amount),
                _ => {}
            }
        }
    }

    /// A named limit may have changed since they were saved with these words of its record. A bucket's new rate
    /// applies from its last refill on, and so moves the times at which their tokens are back.
    #[cold]
    pub fn change_rule(&mut self, rule: &Rule, saved_with: Words) {
        if let (Algorithm::TokenBucket { rate: old }, Algorithm::TokenBucket { rate: new }) =
            (self.rule.algorithm, rule.algorithm)
        {
            let refilled_at = Record::from_words(saved_with, &self.rule, |_| 0).usage.state(None).stamp;
            let stretch = (old.tokens as f64 * new.period as f64) / (old.period as f64 * new.tokens as f64);
            for owed in &mut self.updates {
                let stretched = (owed.until.saturating_sub(refilled_at) as f64 * stretch).ceil() as Micros;
                match owed.update {
                    Update::LockOut { .. } => {}
                    Update::Charge { .. } => owed.until = refilled_at + stretched.min(TEN_YEARS),
                    _ => owed.until = owed.until.max(refilled_at + stretched.min(TEN_YEARS)),
                }
            }
        }
        self.rule = *rule;
    }

    /// Leaves only what still counts. An update that was sent may shrink too, as Redis makes only one of its copies.
    pub fn age(&mut self, record: &Record) {
        let now = record.now;
        self.unsent.amount = self.unsent.amount.min(record.usage.most_charged(&self.rule));
        self.updates.retain(|owed| owed.until > now);
        for Owed { update, until, .. } in &mut self.updates {
            match (&mut *update, self.rule.algorithm) {
                // A hold is owed past its end to undo a late call. To Redis, it is then the same as a release.
                (&mut Update::Hold { holder, slots, ends_at }, _) if ends_at <= now => {
                    *update = Update::Release { holder, slots };
                }
                // Older tokens refill first, and the last of these is back at `until`.
                (Update::Charge { amount, .. }, Algorithm::TokenBucket { rate }) => {
                    let missing = (u128::from(*until - now - 1) * u128::from(rate.tokens)) / u128::from(rate.period);
                    *amount = u128::from(*amount).min(missing + 1) as u64;
                }
                _ => {}
            }
        }
    }

    /// Returns whether the oldest release had to make way. Its slots then stay taken in Redis until their hold ends.
    pub fn push(&mut self, owed: Owed) -> Result<bool, Failure> {
        let is_full = self.updates.len() >= MOST_UPDATES;
        if is_full {
            let frees_slots = |owed: &Owed| matches!(owed.update, Update::Release { .. } | Update::Cancel { .. });
            let oldest = self.updates.iter().position(frees_slots).ok_or_else(Self::overfull)?;
            self.updates.remove(oldest);
        }
        self.updates.push(owed);
        Ok(is_full)
    }

    pub fn overfull() -> Failure {
        Failure::new(format!("a key has {MOST_UPDATES} changes waiting for Redis, so one of them is dropped"))
    }

    /// Removes a holder's update. The next one gets a higher number, so a late copy of this one cannot undo it.
    pub fn take_holder(&mut self, holder: u64) -> Option<Owed> {
        let index = self.updates.iter().position(|owed| owed.update.holder() == Some(holder))?;
        Some(self.updates.remove(index))
    }

    /// Owes these no longer. If one was sent, a fence keeps Redis from making a late copy after the host's next call.
    pub fn withdraw(&mut self, is_withdrawn: impl Fn(&Owed) -> bool) {
        let withdrawn = self.updates.extract_if(.., |owed| is_withdrawn(owed));
        let last_end = withdrawn.filter(|owed| owed.number.is_some()).map(|owed| owed.until).max();
        self.updates.extend(last_end.map(|until| Owed::new(Update::Fence, until)));
    }

    /// Withdraws all that a reset clears. Redis may never hear of the reset, so it is still owed every release, and
    /// the refund of every charge that it holds.
    pub fn reset(&mut self) {
        self.unsent.amount = 0;
        let first_withdrawn = self.first_charged_at();
        self.withdraw(|owed| match owed.update {
            Update::Release { .. } | Update::Cancel { .. } => false,
            Update::Refund(_) => owed.refund_of_debt_since(first_withdrawn).is_some(),
            _ => true,
        });
    }

    /// Turns the unsent use into updates, oldest first.
    pub fn itemize(&mut self, record: &Record) {
        let (rule, usage, unsent) = (&self.rule, &record.usage, std::mem::take(&mut self.unsent));
        for Dated { date, cost } in usage.date_newest(rule, unsent.amount).into_iter().rev() {
            let mut state = usage.state(None);
            state.stamp = date;
            let charge = Update::Charge { amount: cost, stamp: date, is_booking: usage.is_booked(rule) };
            let owed = Owed { charged_at: unsent.since, ..Owed::new(charge, rule.horizon(state)) };
            self.updates.extend((cost > 0).then_some(owed));
        }
    }

    /// Redis has made the updates up to this number. Returns the use that they charged.
    #[cold]
    pub fn confirm(&mut self, last: u64) -> u64 {
        let is_made = |owed: &mut Owed| owed.number.is_some_and(|number| number <= last);
        self.updates.extract_if(.., is_made).map(|owed| owed.cost()).sum()
    }
}

impl Unsent {
    pub fn add(&mut self, amount: u64, now: Micros) {
        self.since = if self.amount == 0 { now } else { self.since.min(now) };
        self.amount += amount;
    }

    /// Returns how much of it was not there to take.
    pub fn take(&mut self, amount: u64) -> u64 {
        let taken = amount.min(self.amount);
        self.amount -= taken;
        amount - taken
    }
}

impl Owed {
    pub fn new(update: Update, until: Micros) -> Self {
        Self { update, number: None, charged_at: 0, until, may_be_in_redis: false }
    }

    /// For a holder whose call timed out. Redis may run that much later, and count the hold's time from then.
    pub fn undoing_a_late_call(update: Update, ends_at: Micros) -> Self {
        Self { may_be_in_redis: true, ..Self::new(update, ends_at + LONGEST_DELAY) }
    }

    /// A holder's next update, which has to undo all that this one would have.
    pub fn followed_by(self, update: Update, ends_at: Micros) -> Self {
        Self { update, number: None, until: self.until.max(ends_at), ..self }
    }

    /// Its amount, if it refunds what the fallback charged at that time or later.
    fn refund_of_debt_since(&self, time: Option<Micros>) -> Option<u64> {
        match self.update {
            Update::Refund(refund) if refund.was_debt && time? <= self.charged_at => Some(refund.amount),
            _ => None,
        }
    }

    pub fn cost(&self) -> u64 {
        match self.update {
            Update::Charge { amount, .. } | Update::Hold { slots: amount, .. } => amount,
            _ => 0,
        }
    }
}
