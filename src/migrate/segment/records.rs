//! Converts what Weir 0.1 and 0.2 knew of keys in Redis, and what Redis had yet to hear of.
//!
//! 0.2's records share a format-1 annex with leases and with 0.3's records, and nothing marks which is which. They have no
//! key's name, so their debts become those of a key that has no entry in the queue, which its next call pays.

use std::collections::HashMap;

use crate::algorithm::METER_CEILING;
use crate::backend::cached::HOLDER_BITS;
use crate::host::contents::Contents;
use crate::host::memory::{Rank, SHARDS, Stored, Words};
use crate::host::table::{Saved, SavedState};
use crate::time::SECOND;

/// A record's tag is the high half of its key's id plus this for each page, with the lowest bit set.
const PAGE_STEP: u64 = 0x9e37_79b9_7f4a_7c15;
/// Every Unix time since 1988 is above this, in microseconds, and every count, span and uptime is below it.
const EARLIEST_TIME: u64 = 1 << 49;

// What 0.2 wrote. Its record is page 0.
const FIRST_PAGE_OF_HOLDS: u64 = 2;
const WORTH_OF_HOLDS: u8 = u8::MAX;
const OWES_LOCKOUT: u64 = 1 << 48;
const IS_RELEASED: u64 = 1 << 63;
const END_OF_HOLD: u64 = (1 << 62) - 1;

// What it becomes: see `record.rs` and `entry.rs` in backend/cached.
const RECORD_PAGE: u64 = 1 << 16;
const HAS_UPDATES: u64 = 1 << 57;
const HAS_UNSENT: u64 = 1 << 58;
const MAY_BE_IN_REDIS: u64 = 1 << 8;
const LOCK_OUT: u64 = 3;
const HOLD: u64 = 4;
const RELEASE: u64 = 5;

type Update = [u64; 6];

/// Each of them adds a copy of every record, of which all but one are never found.
const MOST_STORES: usize = 16;

/// 0.1's fallback counted in the table, and told Redis nothing. A record there does not say which store it belongs to.
pub fn of_the_table(contents: &Contents) -> Vec<Vec<Stored>> {
    let was_degraded = |&[tag, _, _, _, _, degraded, ..]: &[u64; 8]| (degraded > 0).then_some(tag);
    let mut shards = vec![Vec::new(); SHARDS];
    for store in contents.counters.iter().filter_map(was_degraded).take(MOST_STORES) {
        for saved in &contents.records {
            shards[saved.id as usize % SHARDS].extend(converted(&as_a_debt(saved, store), &HashMap::new()));
        }
    }
    shards
}

/// The record that 0.2 would have made of the same use.
fn as_a_debt(&Saved { id, expires, locked_until, ref state, .. }: &Saved, store: u64) -> Stored {
    let usage = match state {
        SavedState::Meter(state) => state.to_words(),
        // The window is not known, so all costs go into the sketch's newest cell.
        SavedState::Log { admissions, .. } => {
            let used = admissions.iter().map(|admission| u64::from(admission.cost)).sum();
            [admissions.back().map_or(0, |newest| newest.time), used, 0, 0]
        }
    };
    // A debt is cut to the use that still counts.
    let head = [METER_CEILING, 0, 0, 0, 0, locked_until, 0, if locked_until > 0 { OWES_LOCKOUT } else { 0 }];
    Stored {
        // 0.1 mixed its store's tag into the low half of an id only.
        tag: tag_of((id >> 64) as u64 ^ store, 0),
        rank: Rank { worth: 0, until: expires / SECOND + 1 },
        words: padded(&[&head[..], &usage].concat()),
    }
}

/// Takes all the records of one of an annex's shards.
pub fn of_the_annex(records: Vec<Stored>) -> Vec<Stored> {
    let (holds, records): (Vec<_>, Vec<_>) = records.into_iter().partition(|page| page.rank.worth == WORTH_OF_HOLDS);
    let holds: HashMap<_, _> = holds.into_iter().map(|page| (page.tag, page)).collect();
    let (earlier, current): (Vec<_>, Vec<_>) = records.into_iter().partition(|record| is_earlier(record, &holds));
    let mut current: HashMap<_, _> = current.into_iter().map(|record| (record.tag, record)).collect();
    for record in earlier {
        // 0.3 took a key over with its first call, and left 0.2's record behind.
        if !current.contains_key(&tag_of(record.tag, RECORD_PAGE)) {
            current.extend(converted(&record, &holds).into_iter().map(|page| (page.tag, page)));
        }
    }
    current.into_values().collect()
}

/// Tells them by the words that hold times. One that has none says nothing, unless it has holds.
fn is_earlier(record: &Stored, holds: &HashMap<u64, Stored>) -> bool {
    let is_time = |word: usize| record.words[word] >= EARLIEST_TIME;
    // A record of 0.3's has its stamp in word 7. A lease has one in word 10, and a clock's offset in word 5.
    let has_stamp_or_lockout = !is_time(7) && (is_time(8) || is_time(5) && !is_time(10));
    has_stamp_or_lockout || pages_of_holds(record, holds).next().is_some()
}

fn converted(record: &Stored, holds: &HashMap<u64, Stored>) -> Vec<Stored> {
    let [owed, _, _, clock_offset, heard_at, locked_until, admitted_by_fallback, marks, usage @ ..] = record.words;
    let pages: Vec<_> = pages_of_holds(record, holds).collect();
    let notes = pages.iter().flat_map(|page| page.words.as_chunks().0);
    // For slots, `owed` is the number of holds.
    let mut updates: Vec<_> = notes.take(owed as usize).map(hold).collect();
    let unsent = if pages.is_empty() { owed } else { 0 };
    if marks & OWES_LOCKOUT != 0 {
        updates.push([LOCK_OUT, 0, locked_until, locked_until, 0, 0]);
    }

    let flags = if unsent > 0 { HAS_UNSENT } else { 0 } | if updates.is_empty() { 0 } else { HAS_UPDATES };
    let head = [0, unsent, clock_offset, heard_at, locked_until, admitted_by_fallback, flags];
    let contents = [[&head[..], &usage].concat()].into_iter().chain(updates.chunks(2).map(<[Update]>::concat));
    let page = |(multiple, words): (u64, Vec<u64>)| Stored {
        tag: tag_of(record.tag, multiple * RECORD_PAGE),
        rank: record.rank,
        words: padded(&words),
    };
    (1..).zip(contents).map(page).collect()
}

/// Its words are the holder with its slots, and its end with two flags.
fn hold(&[hold, end]: &[u64; 2]) -> Update {
    let (holder, slots, ends_at) = (hold & ((1 << HOLDER_BITS) - 1), hold >> HOLDER_BITS, end & END_OF_HOLD);
    let kind = if end & IS_RELEASED == 0 { HOLD } else { RELEASE };
    [kind | MAY_BE_IN_REDIS, 0, ends_at, holder, slots, ends_at]
}

fn pages_of_holds<'a>(record: &Stored, holds: &'a HashMap<u64, Stored>) -> impl Iterator<Item = &'a Stored> {
    // An odd page's tag depends on the bit of the id that a tag hides.
    let find = |page| [record.tag, record.tag ^ 1].into_iter().find_map(|high| holds.get(&tag_of(high, page)));
    (FIRST_PAGE_OF_HOLDS..).map_while(find)
}

fn padded(words: &[u64]) -> Words {
    std::array::from_fn(|word| words.get(word).copied().unwrap_or(0))
}

fn tag_of(high_half_of_id: u64, page: u64) -> u64 {
    high_half_of_id.wrapping_add(page.wrapping_mul(PAGE_STEP)) | 1
}
