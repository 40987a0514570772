//! Notes of the holds that Redis has yet to hear of: taken, extended or released while it was away.
//!
//! Each hold has a number of its own, so a note may be sent any number of times and frees nobody else's slot.

use super::known::{Known, Usage};
use super::{Cached, FIRST_NOTES_PAGE, Purpose};
use crate::algorithm::State;
use crate::backend::redis::Update;
use crate::backend::{Action, Change, Receipt, Request};
use crate::failure::Failure;
use crate::host::memory::{LockedShard, RECORD_WORDS, Rank, Record};
use crate::time::{self, Micros, SECOND};

pub const HOLDER_BITS: u32 = 44;
const PER_PAGE: usize = RECORD_WORDS / 2;
/// Redis takes all of a key's notes in one call, which has to stay short.
const MOST_NOTES: usize = 250;
const RELEASED: u64 = 1 << 63;
const MAY_BE_IN_REDIS: u64 = 1 << 62;

#[derive(Clone, Copy)]
pub struct Note {
    holder: u64,
    slots: u64,
    ends_at: Micros,
    is_released: bool,
    may_be_in_redis: bool,
}

pub struct Notes(pub Vec<Note>);

impl Note {
    pub fn update(&self) -> Update {
        Update::Hold {
            holder: self.holder,
            slots: self.slots,
            ends_at: if self.is_released { 0 } else { self.ends_at },
        }
    }

    pub fn is_like(&self, other: &Self) -> bool {
        (self.holder, self.ends_at, self.is_released) == (other.holder, other.ends_at, other.is_released)
    }

    fn from_words([hold, end]: [u64; 2]) -> Self {
        Self {
            holder: hold & ((1 << HOLDER_BITS) - 1),
            slots: hold >> HOLDER_BITS,
            ends_at: end & !(RELEASED | MAY_BE_IN_REDIS),
            is_released: end & RELEASED != 0,
            may_be_in_redis: end & MAY_BE_IN_REDIS != 0,
        }
    }

    fn to_words(self) -> [u64; 2] {
        let flags = u64::from(self.is_released) * RELEASED + u64::from(self.may_be_in_redis) * MAY_BE_IN_REDIS;
        [self.holder | self.slots << HOLDER_BITS, self.ends_at | flags]
    }
}

impl Notes {
    /// Those of holds that have not ended.
    pub fn read(shard: &LockedShard, known: &Known) -> Self {
        let pages = (FIRST_NOTES_PAGE..).take((known.owed as usize).div_ceil(PER_PAGE));
        let words: Vec<u64> = pages.filter_map(|page| shard.get(page)).flat_map(|(_, record)| record).collect();
        let notes = words.as_chunks().0.iter().copied().map(Note::from_words);
        Self(notes.filter(|note| note.ends_at > known.now).collect())
    }

    /// Writes no more notes than were read, so that it adds no record.
    pub fn rewrite(&self, shard: &LockedShard, known: &mut Known) {
        known.owed = self.0.len() as u64;
        self.write(shard, known.now, time::coarse_second());
    }

    fn write(&self, shard: &LockedShard, now: Micros, second: u64) {
        for (page, notes) in (FIRST_NOTES_PAGE..).zip(self.0.chunks(PER_PAGE)) {
            let mut record = Record::default();
            record
                .iter_mut()
                .zip(notes.iter().flat_map(|note| note.to_words()))
                .for_each(|(word, value)| *word = value);
            let life = notes.iter().map(|note| note.ends_at.saturating_sub(now)).max().unwrap_or(0);
            let rank = Rank { worth: u8::MAX, until: second + life / SECOND + 2 };
            shard.put(page, shard.get(page).map(|(position, _)| position), record, rank, second);
        }
    }

    pub fn add_to(&self, state: &mut State) {
        for note in self.0.iter().filter(|note| !note.is_released) {
            (state.used, state.stamp) = (state.used + note.slots, state.stamp.max(note.ends_at));
        }
    }

    pub fn hold(&mut self, request: &Request, ends_at: Micros) -> Result<(), Failure> {
        let may_be_in_redis = self.take(request).is_some_and(|note| note.may_be_in_redis);
        self.add(Note { holder: request.holder, slots: request.cost, ends_at, is_released: false, may_be_in_redis })
    }

    fn take(&mut self, request: &Request) -> Option<Note> {
        self.0.iter().position(|note| note.holder == request.holder).map(|index| self.0.remove(index))
    }

    /// A release makes way if need be: its slots then stay taken in Redis until the hold ends.
    fn add(&mut self, note: Note) -> Result<(), Failure> {
        if self.0.len() >= MOST_NOTES {
            let release = self.0.iter().position(|note| note.is_released);
            self.0.remove(release.ok_or_else(|| Failure::new("too many holds on one key while Redis is away"))?);
        }
        self.0.push(note);
        Ok(())
    }
}

impl Cached<'_> {
    /// `request` is that of the hold.
    pub(super) fn adjust_hold(
        &mut self,
        request: &Request,
        receipt: &mut Receipt,
        change: Change,
    ) -> Result<bool, Failure> {
        let (is_released, hold) = (change != Change::Extend, request.rule.span());
        let release = Update::Hold { holder: request.holder, slots: request.cost, ends_at: 0 };
        let failure =
            match self.call_for(request, if is_released { Purpose::Update(release) } else { Purpose::Extension }) {
                Ok(answer) => {
                    receipt.stamp = answer.reading.now + hold;
                    return Ok(is_released || answer.charged > 0);
                }
                Err(failure) => failure,
            };

        let shard = self.lock(request)?;
        let mut known = Known::on(&shard, request, &self.context, time::unix_now());
        if receipt.stamp <= known.now {
            return Ok(false);
        }
        let mut notes = Notes::read(&shard, &known);
        let earlier = notes.take(request);
        if let (None, Usage::Meter(heard)) = (earlier, &mut known.usage) {
            // From here on the note counts it, not Redis's last reading.
            heard.used = heard.used.saturating_sub(request.cost);
        }
        let may_be_in_redis = failure.is_in_doubt || earlier.is_none_or(|note| note.may_be_in_redis);
        let ends_at = if is_released { receipt.stamp } else { known.now + hold };
        if may_be_in_redis || !is_released {
            notes.add(Note { holder: request.holder, slots: request.cost, ends_at, is_released, may_be_in_redis })?;
        }
        receipt.stamp = ends_at;
        self.save_with_notes(&shard, request, known, Some(notes));
        Ok(true)
    }

    /// After a call that may have run. Its own hold is noted as released, until the fallback takes it.
    pub(super) fn doubt_holds(&self, request: &Request, action: Action) {
        let Some(shard) = request.rule.holds_slots().then(|| self.lock(request).ok()).flatten() else { return };
        let known = Known::on(&shard, request, &self.context, time::unix_now());
        let mut notes = Notes::read(&shard, &known);
        notes.0.iter_mut().for_each(|note| note.may_be_in_redis = true);
        if action.admits() && request.cost > 0 {
            let (holder, slots, ends_at) = (request.holder, request.cost, known.now + request.rule.span());
            let _ = notes.add(Note { holder, slots, ends_at, is_released: true, may_be_in_redis: true });
        }
        self.save_with_notes(&shard, request, known, Some(notes));
    }

    pub(super) fn save_with_notes(
        &self,
        shard: &LockedShard,
        request: &Request,
        mut known: Known,
        notes: Option<Notes>,
    ) {
        known.owed = notes.as_ref().map_or(known.owed, |notes| notes.0.len() as u64);
        // First, as a new page could take its position.
        known.save(shard, request, &self.context, 0);
        notes.inspect(|notes| notes.write(shard, known.now, self.context.host.second.get()));
    }
}
