//! What the host owes to Redis on one key: a list of updates in order, and then the fallback's newest use.
//!
//! An update gets its number when it is first sent, and from then on never changes. It stays until Redis confirms it,
//! and any worker may send it again, always together with those before it. Redis skips the numbers that it has seen.

use super::record::Record;
use super::usage::Usage;
use crate::algorithm::sliding_log::Dated;
use crate::algorithm::{Rule, State};
use crate::backend::redis::{Refund, Update};
use crate::failure::Failure;
use crate::host::memory::{RECORD_WORDS, Words};
use crate::time::{Micros, SECOND};

/// How long a message may be on its way, or wait in a frozen server, and still do no harm.
pub const LONGEST_DELAY: Micros = 600 * SECOND;
/// Every change copies the whole list.
const MOST_UPDATES: usize = 4000;
const UPDATE_WORDS: usize = 6;

// In an update's first word, above its kind.
const MAY_BE_IN_REDIS: u64 = 1 << 8;
const IS_BOOKING: u64 = 1 << 9;
const WAS_DEBT: u64 = 1 << 10;
const HAS_GENERATION: u64 = 1 << 11;
const GENERATION: u32 = 16;

pub struct Debts {
    /// The state's name in Redis. Empty until a call brings it, if the queue has dropped its entry.
    pub key: Vec<u8>,
    pub rule: Rule,
    pub sender: u32,
    /// If part of `unsent` was left by Weir 0.2: the sender under which that may have paid some of it. Otherwise 0.
    pub earlier_sender: u32,
    /// How much of the record's newest use is in no update yet. Until it is, a refund only lowers this.
    pub unsent: u64,
    /// The earliest stamp of a charge in `unsent`.
    pub unsent_since: Micros,
    /// Whether one of them was booked ahead. A bucket can be overdrawn without that, and its refunds then still count.
    pub has_booking: bool,
    pub updates: Vec<Owed>,
}

#[derive(Clone, Copy)]
pub struct Owed {
    pub update: Update,
    /// 0 until it is sent.
    pub number: u64,
    /// From then on it would change nothing.
    pub until: Micros,
    /// Whether Redis may have made it, or an earlier update for the same holder.
    pub may_be_in_redis: bool,
}

impl Debts {
    pub fn new(rule: Rule) -> Self {
        let key = Vec::new();
        Self {
            key,
            rule,
            sender: 0,
            earlier_sender: 0,
            unsent: 0,
            unsent_since: 0,
            has_booking: false,
            updates: Vec::new(),
        }
    }

    /// What remains of debts that the queue has dropped.
    #[cold]
    pub fn left_in(record: &mut Record, rule: &Rule) -> Box<Self> {
        if record.has_updates {
            // Redis must not be asked to refund charges that it never got.
            record.lineage = 0;
        }
        Box::new(Self { unsent: record.unsent, ..Self::new(*rule) })
    }

    pub fn is_empty(&self) -> bool {
        self.unsent == 0 && self.updates.is_empty()
    }

    /// The use that Redis may not know of.
    pub fn unpaid(&self) -> u64 {
        self.unsent + self.updates.iter().map(Owed::cost).sum::<u64>()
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

    /// Takes the refunds that Redis has surely not made off a record that has just taken in its reading.
    #[cold]
    pub fn take_refunds_off(&self, record: &mut Record, generation: u16) {
        // A booking can make earlier charges final, so Redis may refuse the refunds that follow it.
        let is_no_booking = |owed: &&Owed| !matches!(owed.update, Update::Charge { is_booking: true, .. });
        for owed in self.updates.iter().take_while(is_no_booking).filter(|owed| owed.number == 0) {
            if let Update::Refund(refund) = owed.update
                && refund.generation.is_none_or(|charged| charged == generation)
            {
                let amount = refund.amount.min(record.usage.most_charged(&self.rule).saturating_sub(self.unsent));
                record.usage.refund(&self.rule, refund.stamp, amount);
            }
        }
    }

    pub fn drop_ended(&mut self, record: &Record) {
        self.unsent = self.unsent.min(record.usage.most_charged(&self.rule));
        self.updates.retain(|owed| owed.until > record.now);
        // A hold is owed past its end to undo a late call. To Redis, it is then the same as a release.
        for Owed { update, .. } in &mut self.updates {
            if let Update::Hold { holder, slots, ends_at } = *update
                && ends_at <= record.now
            {
                *update = Update::Release { holder, slots };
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

    /// A later update for the same holder has a higher number, so a late copy of this one cannot undo it.
    pub fn take_holder(&mut self, holder: u64) -> Option<Owed> {
        let index = self.updates.iter().position(|owed| owed.update.holder() == Some(holder))?;
        Some(self.updates.remove(index))
    }

    /// Owes these no longer. A copy of one that is still on its way must not arrive after what the host sends next.
    pub fn withdraw(&mut self, is_withdrawn: impl Fn(&Update) -> bool) {
        let withdrawn = self.updates.extract_if(.., |owed| is_withdrawn(&owed.update));
        let last_end = withdrawn.filter(|owed| owed.number > 0).map(|owed| owed.until).max();
        self.updates.extend(last_end.map(|until| Owed::new(Update::Fence, until)));
    }

    /// Whether the unsent use makes earlier charges final. A bucket's booking still does once it has come due.
    pub fn owes_booking(&self, usage: &Usage) -> bool {
        if self.rule.is_bucket() { self.has_booking } else { usage.is_booked(&self.rule) }
    }

    /// Turns the unsent use into updates, oldest first.
    pub fn itemize(&mut self, record: &Record) {
        let (rule, usage) = (&self.rule, &record.usage);
        let parts = usage.date_newest(rule, std::mem::take(&mut self.unsent));
        let is_booking = self.owes_booking(usage);
        for Dated { date, cost } in parts.into_iter().rev().filter(|part| part.cost > 0) {
            let mut state = usage.state(None);
            state.stamp = date;
            let charge = Update::Charge { amount: cost, stamp: date, is_booking };
            self.updates.push(Owed::new(charge, rule.horizon(state)));
        }
    }

    /// Redis has made the updates up to this number. Returns the use that they charged.
    pub fn confirm(&mut self, number: u64) -> u64 {
        self.updates.extract_if(.., |owed| (1..=number).contains(&owed.number)).map(|owed| owed.cost()).sum()
    }

    /// An entry of the queue starts with a copy of the key's record, which may be forgotten sooner.
    pub fn to_entry(&self, record: Words) -> Vec<u64> {
        let senders = u64::from(self.sender) | u64::from(self.earlier_sender) << 32;
        let since = self.unsent_since << 1 | u64::from(self.has_booking);
        let mut words =
            [&record[..], &self.rule.to_words(), &[senders, self.unsent, since, self.key.len() as u64]].concat();
        words.extend(self.key.chunks(8).map(|piece| piece.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte))));
        words.extend(self.updates.iter().copied().flat_map(Owed::to_words));
        words
    }

    pub fn from_entry(words: &[u64]) -> Option<(Words, Self)> {
        let (record, words) = words.split_first_chunk::<RECORD_WORDS>()?;
        let (rule, words) = words.split_first_chunk()?;
        let (&[senders, unsent, since, key_length], words) = words.split_first_chunk()?;
        let (key, updates) = words.split_at_checked((key_length as usize).div_ceil(8))?;
        let debts = Self {
            key: key.iter().flat_map(|word| word.to_le_bytes()).take(key_length as usize).collect(),
            rule: Rule::from_words(*rule)?,
            sender: senders as u32,
            earlier_sender: (senders >> 32) as u32,
            unsent,
            unsent_since: since >> 1,
            has_booking: since & 1 == 1,
            updates: updates.as_chunks().0.iter().map(Owed::from_words).collect(),
        };
        Some((*record, debts))
    }
}

impl Owed {
    pub fn new(update: Update, until: Micros) -> Self {
        Self { update, number: 0, until, may_be_in_redis: false }
    }

    /// For a holder whose call timed out. Redis may run that much later, and count the hold's time from then.
    pub fn undoing_a_late_call(update: Update, ends_at: Micros) -> Self {
        Self { may_be_in_redis: true, ..Self::new(update, ends_at + LONGEST_DELAY) }
    }

    /// A holder's next update, which has to undo all that this one would have.
    pub fn followed_by(self, update: Update, ends_at: Micros) -> Self {
        Self { update, number: 0, until: self.until.max(ends_at), ..self }
    }

    fn cost(&self) -> u64 {
        match self.update {
            Update::Charge { amount, .. } | Update::Hold { slots: amount, .. } => amount,
            _ => 0,
        }
    }

    fn to_words(self) -> [u64; UPDATE_WORDS] {
        let flag = |flag, is_set| if is_set { flag } else { 0 };
        let (kind, [first, second, third]) = match self.update {
            Update::Fence => (0, [0; 3]),
            Update::Refund(Refund { amount, stamp, generation, whole, was_debt }) => {
                let generation =
                    generation.map_or(0, |generation| u64::from(generation) << GENERATION | HAS_GENERATION);
                (1 | generation | flag(WAS_DEBT, was_debt), [amount, stamp, whole])
            }
            Update::Charge { amount, stamp, is_booking } => (2 | flag(IS_BOOKING, is_booking), [amount, stamp, 0]),
            Update::LockOut { until } => (3, [until, 0, 0]),
            Update::Hold { holder, slots, ends_at } => (4, [holder, slots, ends_at]),
            Update::Release { holder, slots } => (5, [holder, slots, 0]),
            Update::Cancel { call } => (6, [call, 0, 0]),
        };
        [kind | flag(MAY_BE_IN_REDIS, self.may_be_in_redis), self.number, self.until, first, second, third]
    }

    fn from_words(&[kind, number, until, first, second, third]: &[u64; UPDATE_WORDS]) -> Self {
        let has = |flag| kind & flag != 0;
        let update = match kind as u8 {
            1 => {
                let generation = has(HAS_GENERATION).then_some((kind >> GENERATION) as u16);
                Update::Refund(Refund {
                    amount: first,
                    stamp: second,
                    generation,
                    whole: third,
                    was_debt: has(WAS_DEBT),
                })
            }
            2 => Update::Charge { amount: first, stamp: second, is_booking: has(IS_BOOKING) },
            3 => Update::LockOut { until: first },
            4 => Update::Hold { holder: first, slots: second, ends_at: third },
            5 => Update::Release { holder: first, slots: second },
            6 => Update::Cancel { call: first },
            _ => Update::Fence,
        };
        Self { update, number, until, may_be_in_redis: has(MAY_BE_IN_REDIS) }
    }
}
