//! A key's record and debts, open under its shard's lock: where they are kept, and which keys are forgotten first.

use super::debts::{Debts, Owed, Unsent};
use super::record::Record;
use super::{Cached, RECORD_PAGE, entry};
use crate::algorithm::{Reading, Rule};
use crate::backend::redis::Update;
use crate::backend::{Action, Request};
use crate::failure::Failure;
use crate::host::memory::{LockedShard, Position, Rank, Shard, Words};
use crate::time::{self, Micros, SECOND};

/// How much a record or a debt is worth keeping. Below these, a record goes by how full its limit is.
pub mod worth {
    pub const LEASE: u8 = 128;
    pub const SPENT: u8 = 200;
    pub const LOCKED_OUT: u8 = 210;
    pub const HELD: u8 = 220;
}

const DROPPED: &str = "the queue of what this host owes to Redis is full, so some use during an outage may not be \
    charged there: raise weir.local_size";

pub struct Known<'a> {
    pub shard: LockedShard<'a>,
    pub record: Record,
    /// None for a key that owes nothing.
    pub debts: Option<Box<Debts>>,
    pub id: u128,
    pub rule: Rule,
    /// None for a key that has no record in the host's memory.
    pub position: Option<Position>,
}

impl<'a> Cached<'a> {
    /// The key as of now. One that the host doesn't remember is one never seen.
    #[inline]
    pub(super) fn open(&self, id: u128, rule: &Rule) -> Result<Known<'a>, Failure> {
        self.open_at(id, rule, |offset| self.redis_time(offset))
    }

    #[inline(always)]
    pub(super) fn open_at(&self, id: u128, rule: &Rule, now: impl FnOnce(i64) -> Micros) -> Result<Known<'a>, Failure> {
        let shard = self.lock(id)?;
        let found = shard.get(RECORD_PAGE);
        let entry = if self.queue.contains(id) { self.entry_of(id)? } else { None };
        let words = entry.as_ref().map(|(words, _)| *words).or(found.map(|(_, words)| words));
        let mut record = Record::from_words(words.unwrap_or_default(), rule, now);
        let mut debts = entry.map(|(_, debts)| debts);
        if debts.is_none() && (record.has_updates || record.unsent > 0) {
            debts = Some(left_outside_the_queue(&shard, &mut record, rule));
        }
        if let Some(debts) = &mut debts {
            if debts.rule != *rule {
                debts.change_rule(rule, words.unwrap_or_default());
            }
            debts.age(&record);
        }
        Ok(Known { shard, record, debts, id, rule: *rule, position: found.map(|(position, _)| position) })
    }

    #[cold]
    fn entry_of(&self, id: u128) -> Result<Option<(Words, Box<Debts>)>, Failure> {
        let queue = self.queue.lock(self.context.timeout).map_err(|failure| self.context.logged(failure))?;
        let entry = queue.get(id).and_then(|entry| Debts::from_entry(&entry.words));
        Ok(entry.map(|(words, debts)| (words, Box::new(debts))))
    }

    /// The key's debts, with its name in Redis. They start empty if it has none.
    pub(super) fn debts_of<'k>(&self, debts: &'k mut Option<Box<Debts>>, request: &Request) -> &'k mut Debts {
        let debts = debts.get_or_insert_with(|| Box::new(Debts::new(request.rule)));
        if debts.key.is_empty() {
            debts.key = request.limit.redis_key(request.key);
        }
        debts
    }

    /// Logs whatever is dropped because the key owes too much.
    pub(super) fn owe(&self, debts: &mut Debts, owed: Owed) -> Result<(), Failure> {
        let pushed = debts.push(owed);
        if !matches!(pushed, Ok(false)) {
            self.context.logged(Debts::overfull());
        }
        pushed.map(drop)
    }

    /// Debts that the queue cannot take are logged. Only their unsent use is kept then, in the record.
    #[inline(always)]
    pub(super) fn save(&self, known: &mut Known) {
        if known.debts.is_some() && self.queue_debts(known).is_err() {
            self.drop_entry(known.id);
        }
        self.remember(known);
    }

    /// If the queue cannot take its debts, this changes nothing.
    pub(super) fn save_whole(&self, known: &mut Known) -> Result<(), Failure> {
        self.queue_debts(known)?;
        self.remember(known);
        Ok(())
    }

    #[cold]
    fn queue_debts(&self, known: &mut Known) -> Result<(), Failure> {
        let (record, Some(debts)) = (&mut known.record, &known.debts) else { return Ok(()) };
        (record.has_updates, record.unsent) = (!debts.updates.is_empty(), debts.unsent.amount);
        let queue = self.queue.lock(self.context.timeout).map_err(|failure| self.context.logged(failure))?;
        if debts.key.is_empty() {
            return Ok(());
        }
        if debts.is_empty() {
            queue.remove(known.id);
            entry::remove_pages(&known.shard);
            return Ok(());
        }
        let worth = debts.updates.iter().map(|owed| match owed.update {
            Update::Hold { .. } | Update::Release { .. } => worth::HELD,
            Update::LockOut { .. } => worth::LOCKED_OUT,
            // A payment has to find room, even in a queue that is full of use.
            _ => u8::from(owed.number.is_some()),
        });
        let until = debts.updates.iter().map(|owed| owed.until).fold(record.usage.horizon(&debts.rule), Micros::max);
        let rank = self.rank(worth.max().unwrap_or(0), until.saturating_sub(record.now));
        let stored = queue.put(known.id, &debts.to_entry(record.to_words()), rank, self.context.host.second.get());
        if stored.is_kept {
            entry::remove_pages(&known.shard);
        }
        let failure =
            (stored.has_dropped_another || !stored.is_kept).then(|| self.context.logged(Failure::new(DROPPED)));
        failure.filter(|_| !stored.is_kept).map_or(Ok(()), Err)
    }

    #[cold]
    fn drop_entry(&self, id: u128) {
        if let Ok(queue) = self.queue.lock(self.context.timeout) {
            queue.remove(id);
        }
    }

    #[inline(always)]
    fn remember(&self, known: &Known) {
        let Known { record, rule, .. } = known;
        let used = record.usage.costs(rule);
        let says_nothing = used == 0 && record.denial.is_none() && !record.is_locked() && known.debts.is_none();
        if known.position.is_none() && says_nothing && !rule.is_tally() {
            return;
        }
        let worth = match used {
            1.. if rule.holds_slots() => worth::HELD,
            _ if record.is_locked() => worth::LOCKED_OUT,
            1.. if used >= rule.limit => worth::SPENT,
            _ => (used * u64::from(worth::LEASE) / rule.limit.max(1)) as u8,
        };
        let life = record.usage.horizon(rule).max(record.locked_until).saturating_sub(record.now);
        let life = if record.denial.is_some() { life.max(self.denial_life) } else { life };
        let second = self.context.host.second.get();
        known.shard.put(RECORD_PAGE, known.position, record.to_words(), self.rank(worth, life), second);
    }

    #[inline(always)]
    fn rank(&self, worth: u8, life: Micros) -> Rank {
        Rank { worth, until: self.context.host.second.get() + self.context.real_life(life) / SECOND + 2 }
    }

    #[inline]
    pub(super) fn redis_time(&self, clock_offset: i64) -> Micros {
        self.context.clock.unwrap_or_else(|| time::unix_now().saturating_add_signed(clock_offset))
    }

    #[inline]
    pub(super) fn shard(&self, id: u128) -> Shard<'a> {
        self.context.host.segment.memory().shard(id)
    }

    #[inline]
    pub(super) fn lock(&self, id: u128) -> Result<LockedShard<'a>, Failure> {
        self.shard(id).lock(self.context.timeout).map_err(|failure| self.context.logged(failure))
    }
}

/// The debts of a key that has no entry in the queue.
#[cold]
fn left_outside_the_queue(shard: &LockedShard, record: &mut Record, rule: &Rule) -> Box<Debts> {
    if record.has_updates {
        // The queue has dropped its updates, and Redis must not be asked to refund charges that it never got.
        record.lineage = 0;
    }
    let unsent = Unsent { amount: record.unsent, since: 0 };
    Box::new(Debts { unsent, updates: entry::from_pages(shard), ..Debts::new(*rule) })
}

impl Known<'_> {
    pub fn reading(&self, request: &Request, action: Action) -> Reading {
        let Record { now, locked_until, usage, .. } = self.record;
        let mut state = usage.state(request.room(action));
        self.debts.iter().for_each(|debts| debts.add_holds_to(&mut state));
        Reading { now, state, locked_until, ..Reading::default() }
    }

    /// The end of a lock-out that Redis may not know of, or 0.
    #[inline]
    pub fn owed_lockout(&self) -> Micros {
        self.debts.as_ref().map_or(0, |debts| debts.lockout())
    }

    #[inline]
    pub fn unpaid(&self) -> u64 {
        self.debts.as_ref().map_or(0, |debts| debts.unpaid())
    }
}
