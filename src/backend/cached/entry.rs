//! The words in which a key's debts are stored. Only this file knows them.
//!
//! ```text
//! an entry of the queue   a copy of the key's record, which may be forgotten sooner     14 words
//!                         its rule                                                      5
//!                         the sender; the unsent use; twice its time; the name's length 4
//!                         the state's name in Redis
//!                         its updates, each with kind, number, end and three details    6 each
//! ```
//!
//! The queue takes only debts whose key's name is known. Other updates wait beside the key's record, two to a page.

use super::RECORD_PAGE;
use super::debts::{Debts, Owed, Unsent};
use crate::algorithm::Rule;
use crate::backend::redis::{Refund, Update};
use crate::host::memory::{LockedShard, RECORD_WORDS, Words};

const UPDATE_WORDS: usize = 6;
const UPDATES_ON_A_PAGE: usize = RECORD_WORDS / UPDATE_WORDS;

// In an update's first word, above its kind.
const MAY_BE_IN_REDIS: u64 = 1 << 8;
const IS_BOOKING: u64 = 1 << 9;
const WAS_DEBT: u64 = 1 << 10;
const HAS_GENERATION: u64 = 1 << 11;
const GENERATION: u32 = 16;

impl Debts {
    pub fn to_entry(&self, record: Words) -> Vec<u64> {
        let head = [self.sender.into(), self.unsent.amount, self.unsent.since << 1, self.key.len() as u64];
        let mut words = [&record[..], &self.rule.to_words(), &head].concat();
        words.extend(self.key.chunks(8).map(|piece| piece.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte))));
        words.extend(self.updates.iter().copied().flat_map(Owed::to_words));
        words
    }

    pub fn from_entry(words: &[u64]) -> Option<(Words, Self)> {
        let (record, words) = words.split_first_chunk::<RECORD_WORDS>()?;
        let (rule, words) = words.split_first_chunk()?;
        let (&[sender, amount, since, key_length], words) = words.split_first_chunk()?;
        let (key, updates) = words.split_at_checked((key_length as usize).div_ceil(8))?;
        let debts = Self {
            key: key.iter().flat_map(|word| word.to_le_bytes()).take(key_length as usize).collect(),
            rule: Rule::from_words(*rule)?,
            sender: sender as u32,
            unsent: Unsent { amount, since: since >> 1 },
            updates: updates.as_chunks().0.iter().map(Owed::from_words).collect(),
        };
        Some((*record, debts))
    }
}

/// An empty place on the last page reads as an update that has ended.
pub fn from_pages(shard: &LockedShard) -> Vec<Owed> {
    let words: Vec<_> =
        pages(shard).flat_map(|(_, words)| words.into_iter().take(UPDATES_ON_A_PAGE * UPDATE_WORDS)).collect();
    words.as_chunks().0.iter().map(Owed::from_words).collect()
}

pub fn remove_pages(shard: &LockedShard) {
    pages(shard).for_each(|(page, _)| shard.remove(page));
}

fn pages(shard: &LockedShard) -> impl Iterator<Item = (u64, Words)> {
    (2..).map(|multiple| multiple * RECORD_PAGE).map_while(|page| shard.get(page).map(|(_, words)| (page, words)))
}

impl Owed {
    fn to_words(self) -> [u64; UPDATE_WORDS] {
        let flag = |flag, is_set| if is_set { flag } else { 0 };
        let (kind, [first, second, third]) = match self.update {
            Update::Fence => (0, [0; 3]),
            Update::Refund(Refund { amount, stamp, generation, whole, was_debt }) => {
                let generation =
                    generation.map_or(0, |generation| u64::from(generation) << GENERATION | HAS_GENERATION);
                // Redis looks for a debt by its time alone.
                let last = if was_debt { self.charged_at } else { whole };
                (1 | generation | flag(WAS_DEBT, was_debt), [amount, stamp, last])
            }
            Update::Charge { amount, stamp, is_booking } => {
                (2 | flag(IS_BOOKING, is_booking), [amount, stamp, self.charged_at])
            }
            Update::LockOut { until } => (3, [until, 0, 0]),
            Update::Hold { holder, slots, ends_at } => (4, [holder, slots, ends_at]),
            Update::Release { holder, slots } => (5, [holder, slots, 0]),
            Update::Cancel { call } => (6, [call, 0, 0]),
            Update::Credit { amount, stamp } => (7, [amount, stamp, 0]),
        };
        let kind = kind | flag(MAY_BE_IN_REDIS, self.may_be_in_redis);
        [kind, self.number.unwrap_or(0), self.until, first, second, third]
    }

    fn from_words(&[kind, number, until, first, second, third]: &[u64; UPDATE_WORDS]) -> Self {
        let has = |flag| kind & flag != 0;
        let (update, charged_at) = match kind as u8 {
            1 => {
                let (generation, was_debt) =
                    (has(HAS_GENERATION).then_some((kind >> GENERATION) as u16), has(WAS_DEBT));
                let (whole, charged_at) = if was_debt { (0, third) } else { (third, 0) };
                (Update::Refund(Refund { amount: first, stamp: second, generation, whole, was_debt }), charged_at)
            }
            2 => (Update::Charge { amount: first, stamp: second, is_booking: has(IS_BOOKING) }, third),
            3 => (Update::LockOut { until: first }, 0),
            4 => (Update::Hold { holder: first, slots: second, ends_at: third }, 0),
            5 => (Update::Release { holder: first, slots: second }, 0),
            6 => (Update::Cancel { call: first }, 0),
            7 => (Update::Credit { amount: first, stamp: second }, 0),
            _ => (Update::Fence, 0),
        };
        Self {
            update,
            number: (number > 0).then_some(number),
            charged_at,
            until,
            may_be_in_redis: has(MAY_BE_IN_REDIS),
        }
    }
}
