//! What the host remembers of one key: Redis's last reading of it, plus what the fallback has admitted since.
//!
//! Only this file knows the record's words.

use super::usage::{USAGE_WORDS, Usage};
use crate::algorithm::Rule;
use crate::host::memory::{RECORD_WORDS, Words};
use crate::time::Micros;

/// The word that is not 0 if the last reply was a denial. It is read without the lock.
pub const DENIAL_WORD: usize = 0;

// In the word of small fields.
const GENERATION: u32 = 16;
const LINEAGE: u32 = 32;
const RECENT_DENIALS: u32 = 48;
const HAS_GENERATION: u64 = 1 << 56;
const HAS_UPDATES: u64 = 1 << 57;
/// The unsent use then takes the word of a denial's time, as a key with debts repeats no denial.
const HAS_UNSENT: u64 = 1 << 58;

pub struct Record {
    /// Redis's time, as near as this host can tell. It is not stored. All other times here are Redis's too.
    pub now: Micros,
    /// Redis's clock less this host's.
    pub clock_offset: i64,
    /// 0 if Redis has never been heard.
    pub heard_at: Micros,
    pub locked_until: Micros,
    pub usage: Usage,
    /// The generation of the key's state in Redis, as long as the record has use or updates.
    pub generation: Option<u16>,
    /// Stands for the generation in the fallback's receipts. It is drawn with the first of them, and is 0 again once
    /// none may be refunded.
    pub lineage: u16,
    pub progress: Progress,
    /// Whether it was saved together with updates among its debts.
    pub has_updates: bool,
    /// A copy of its debts' `unsent`. If the queue has no room for those, the key's next call still pays this.
    pub unsent: u64,
    pub denial: Option<Denial>,
    /// Rises with each of Redis's denials and falls with each admission, while replies keep coming.
    pub recent_denials: u8,
}

/// Two counts that only rise. They tell what has happened to a key while a call was under way.
#[derive(Clone, Copy, Default)]
pub struct Progress {
    pub replies: u16,
    pub admitted_by_fallback: u64,
}

#[derive(Clone, Copy)]
pub struct Denial {
    /// What may be in use for the denied cost to fit. None if it never can.
    pub room: Option<u64>,
    /// When a log has that room.
    pub fits_at: Micros,
}

impl Record {
    /// Brings it up to Redis's time, which `now` works out from the clock's offset. All zeros is a key never seen.
    #[inline(always)]
    pub fn from_words(words: Words, rule: &Rule, now: impl FnOnce(i64) -> Micros) -> Self {
        let [denial, fits_at, clock_offset, heard_at, locked_until, _, small, usage @ ..] = words;
        let now = now(clock_offset as i64);
        let usage = Usage::from_words(usage, rule, now);
        let has_use = usage.most_charged(rule) > 0;
        let has_generation = small & HAS_GENERATION != 0 && (has_use || small & HAS_UPDATES != 0);
        Self {
            now,
            clock_offset: clock_offset as i64,
            heard_at,
            locked_until,
            usage,
            generation: has_generation.then_some((small >> GENERATION) as u16),
            lineage: if has_use { (small >> LINEAGE) as u16 } else { 0 },
            progress: Progress::in_words(&words),
            has_updates: small & HAS_UPDATES != 0,
            unsent: Self::unsent_in(&words),
            denial: (denial > 0).then(|| Denial { room: denial.checked_sub(2), fits_at }),
            recent_denials: (small >> RECENT_DENIALS) as u8,
        }
    }

    #[inline(always)]
    pub fn to_words(&self) -> Words {
        let small = u64::from(self.progress.replies)
            | self.generation.map_or(0, |generation| u64::from(generation) << GENERATION | HAS_GENERATION)
            | u64::from(self.lineage) << LINEAGE
            | u64::from(self.recent_denials) << RECENT_DENIALS
            | if self.has_updates { HAS_UPDATES } else { 0 }
            | if self.unsent > 0 { HAS_UNSENT } else { 0 };
        let denial = self.denial.filter(|_| self.unsent == 0);
        let head: [u64; RECORD_WORDS - USAGE_WORDS] = [
            denial.map_or(0, |denial| denial.room.map_or(1, |room| room + 2)),
            denial.map_or(self.unsent, |denial| denial.fits_at),
            self.clock_offset as u64,
            self.heard_at,
            self.locked_until,
            self.progress.admitted_by_fallback,
            small,
        ];
        let usage = self.usage.to_words();
        std::array::from_fn(|word| if word < head.len() { head[word] } else { usage[word - head.len()] })
    }

    #[inline(always)]
    fn unsent_in(words: &Words) -> u64 {
        let [_, unsent, _, _, _, _, small, ..] = *words;
        if small & HAS_UNSENT != 0 { unsent } else { 0 }
    }

    /// Whether it was saved with debts.
    #[inline(always)]
    pub fn owes_in(words: &Words) -> bool {
        let [_, _, _, _, _, _, small, ..] = *words;
        small & (HAS_UPDATES | HAS_UNSENT) != 0
    }

    #[inline]
    pub fn is_locked(&self) -> bool {
        self.locked_until > self.now
    }
}

impl Progress {
    #[inline(always)]
    pub fn in_words(words: &Words) -> Self {
        let [_, _, _, _, _, admitted_by_fallback, small, ..] = *words;
        Self { replies: small as u16, admitted_by_fallback }
    }
}
