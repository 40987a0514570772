//! The counters in which Weir 0.1 counted the keys that its table had no room for.
//!
//! Keys shared them by hash, and nothing says which keys those were. So they are carried along as they are, and read
//! with the spill until they have ended.
//!
//! ```text
//! the time of the migration, the number of counters, each counter's end and use, the ids that had room (sorted)
//! ```

use std::sync::atomic::Ordering::Relaxed;

use super::table::ENTRIES_PER_BLOCK;
use crate::algorithm::{Elsewhere, Rule};
use crate::atomic::AtomicU64;
use crate::host::Segment;
use crate::host::contents::Contents;
use crate::host::layout::{Area, spread};
use crate::host::table::{Saved, SavedState};
use crate::time::{self, Micros};

/// Returns when the last of them ends, or 0 if all have.
pub(super) fn inherit(counters: &[u64], contents: &mut Contents, now: Micros) -> Micros {
    let Some(last_end) = counters.iter().step_by(2).copied().max().filter(|&end| end > now) else { return 0 };
    let had_room = |record: &&Saved| match &record.state {
        SavedState::Meter(_) => true,
        SavedState::Log { admissions, .. } => {
            admissions.back().is_some_and(|last| !(last.position + 1).is_multiple_of(ENTRIES_PER_BLOCK))
        }
    };
    let mut ids: Vec<_> = contents.records.iter().filter(had_room).map(|record| record.id as u64).collect();
    ids.sort_unstable();
    contents.areas.push((Area::Inherited, [&[now, counters.len() as u64 / 2], counters, &ids].concat()));
    last_end
}

/// Adds what this key may have used there.
pub fn add_to(elsewhere: &mut Elsewhere, segment: &Segment, id: u128, rule: &Rule, now: Micros) {
    let Some((migrated_at, [end, used])) = counter_of(segment, id) else { return };
    // Other keys may have made the counter last longer than this key's own use does.
    let until = end.load(Relaxed).min(now + migrated_at.saturating_add(rule.span()).saturating_sub(time::unix_now()));
    if until > now && used.load(Relaxed) > 0 {
        *elsewhere = Elsewhere { used: elsewhere.used + used.load(Relaxed), until: elsewhere.until.max(until) };
    }
}

pub fn clear(segment: &Segment, id: u128) {
    counter_of(segment, id).inspect(|(_, [_, used])| used.store(0, Relaxed));
}

fn counter_of(segment: &Segment, id: u128) -> Option<(Micros, &[AtomicU64; 2])> {
    let ([migrated_at, count], rest) = segment.area_so_far(Area::Inherited).split_first_chunk()?;
    let (counters, ids) = rest.split_at_checked((count.load(Relaxed) as usize).checked_mul(2)?)?;
    let counter = counters.as_chunks().0.get(spread(id as u64, counters.len() / 2))?;
    ids.binary_search_by_key(&(id as u64), |known| known.load(Relaxed))
        .is_err()
        .then(|| (migrated_at.load(Relaxed), counter))
}
