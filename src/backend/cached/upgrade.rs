//! Takes over what Weir 0.2 remembered of a key, and what it still owed.
//!
//! Its workers may still be running. So its record stays as it is, but for its debts, and is marked as ended. It is
//! live again only once one of them has written it.

use super::Cached;
use super::debts::Owed;
use super::usage::Usage;
use super::write_back::Account;
use crate::backend::Request;
use crate::backend::redis::{Budget, Update};
use crate::failure::Failure;
use crate::host::memory::{LockedShard, RECORD_WORDS, Rank, Words};
use crate::time::Micros;

use super::slots::HOLDER_BITS;

pub const EARLIER_RECORD_PAGE: u64 = 0;
const FIRST_HOLDS_PAGE: u64 = 2;
const HOLDS_ON_A_PAGE: usize = RECORD_WORDS / 2;

const OWED_WORD: usize = 0;
const MARKS_WORD: usize = 7;
const OWES_LOCKOUT: u64 = 1 << 48;
const IS_RELEASED: u64 = 1 << 63;
const END: u64 = (1 << 62) - 1;

impl Cached<'_> {
    #[cold]
    pub(super) fn take_over(&self, request: &Request) -> Result<(), Failure> {
        let (rule, second) = (&request.rule, self.context.host.second.get());
        let mut known = self.open(request.id, rule)?;
        let Some((position, mut words)) = known.shard.get_live(EARLIER_RECORD_PAGE, second) else { return Ok(()) };
        let [mut owed, _, _, clock_offset, heard_at, locked_until, admitted_by_fallback, marks, usage @ ..] = words;
        let (record, owes_lockout) = (&mut known.record, marks & OWES_LOCKOUT != 0);
        let usage_at = |now| Usage::from_words(std::array::from_fn(|word| *usage.get(word).unwrap_or(&0)), rule, now);
        if known.debts.is_none() && (heard_at >= record.heard_at || owed > 0) {
            (record.clock_offset, record.heard_at, record.denial) = (clock_offset as i64, heard_at, None);
            (record.now, record.locked_until) = (self.redis_time(record.clock_offset), locked_until);
            record.usage = usage_at(record.now);
        } else if owed > 0 && !rule.holds_slots() {
            // Both have admitted calls in this outage.
            owed = owed.min(usage_at(record.now).most_charged(rule));
            record.usage.add(rule, record.now, owed);
        }

        if owed > 0 || owes_lockout {
            let debts = self.debts_of(&mut known.debts, request);
            if owes_lockout {
                record.locked_until = record.locked_until.max(locked_until);
                debts.updates.push(Owed::new(Update::LockOut { until: locked_until }, locked_until));
            }
            if rule.holds_slots() {
                debts.updates.extend(owed_holds(&known.shard, owed as usize));
            } else if owed > 0 {
                (debts.unsent, debts.earlier_sender) = (debts.unsent + owed, marks as u32);
                // It does not say whether they were bookings.
                debts.has_booking = true;
                record.progress.admitted_by_fallback = admitted_by_fallback + debts.unsent - owed;
            }
            debts.drop_ended(record);
        }
        // First, as the new record could take its position. A worker that dies in between loses a debt.
        (words[OWED_WORD], words[MARKS_WORD]) = (0, marks & !OWES_LOCKOUT);
        known.shard.put(EARLIER_RECORD_PAGE, Some(position), words, Rank { worth: 0, until: second - 1 }, second);
        self.save(&mut known);
        Ok(())
    }

    /// A call of 0.2's may have paid part of its debt without an answer. It counted that in a side key of its own.
    #[cold]
    pub(super) fn deduct_earlier_payments(
        &self,
        account: &Account,
        sender: u32,
        budget: &mut Budget,
    ) -> Result<(), Failure> {
        let paid = self.route.read_number(&[&account.key, format!("}}paid:{sender:x}").as_bytes()].concat(), budget)?;
        let mut known = self.open(account.id, &account.rule)?;
        if let Some(debts) = known.debts.as_mut().filter(|debts| debts.earlier_sender == sender) {
            let unpaid = known.record.progress.admitted_by_fallback.saturating_sub(paid);
            (debts.unsent, debts.earlier_sender) = (debts.unsent.min(unpaid), 0);
        }
        self.save_whole(&mut known)
    }
}

/// Each is two words: its holder with its slots, and its end with two flags.
fn owed_holds(shard: &LockedShard, count: usize) -> Vec<Owed> {
    let pages = (FIRST_HOLDS_PAGE..).take(count.div_ceil(HOLDS_ON_A_PAGE));
    let pages: Vec<Words> =
        pages.filter_map(|page| shard.get(page).inspect(|_| shard.remove(page))).map(|(_, words)| words).collect();
    let owed = |&[hold, end]: &[u64; 2]| {
        let (holder, slots, ends_at): (_, _, Micros) =
            (hold & ((1 << HOLDER_BITS) - 1), hold >> HOLDER_BITS, end & END);
        let is_released = end & IS_RELEASED != 0;
        let update =
            if is_released { Update::Release { holder, slots } } else { Update::Hold { holder, slots, ends_at } };
        Owed { may_be_in_redis: true, ..Owed::new(update, ends_at) }
    };
    pages.as_flattened().as_chunks().0.iter().map(owed).collect()
}
