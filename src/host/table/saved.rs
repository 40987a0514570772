//! A record outside the table, on its way to the disk or to another segment.

use std::collections::VecDeque;

use super::log::PER_BLOCK;
use super::{NoRoom, Record, Transaction};
use crate::algorithm::State;
use crate::algorithm::sliding_log::{self, Entries};
use crate::time::Micros;

pub struct Saved {
    pub id: u128,
    pub expires: Micros,
    pub locked_until: Micros,
    pub generation: u16,
    pub is_kept: bool,
    pub state: SavedState,
}

pub enum SavedState {
    Meter(State),
    /// The log's entries have the positions from `start` on. Those before `from` are as in the record's last copy.
    Log {
        start: u64,
        from: u64,
        admissions: VecDeque<Admission>,
    },
}

/// A log's entry. Unlike a running total, a cost is right whichever of its neighbours are lost.
#[derive(Clone, Copy)]
pub struct Admission {
    pub position: u64,
    pub time: Micros,
    pub cost: u32,
}

impl Saved {
    pub fn of(record: Record) -> Self {
        Self::since(record, 0)
    }

    pub(super) fn since(record: Record, position: usize) -> Self {
        let state = if record.is_log() { log_since(record, position) } else { SavedState::Meter(record.meter()) };
        let (expires, locked_until) = (record.expires(), record.locked_until());
        Self {
            id: record.id(),
            expires,
            locked_until,
            generation: record.generation(),
            is_kept: record.is_kept(),
            state,
        }
    }

    /// Whether it says no more than its absence would.
    pub fn is_blank(&self) -> bool {
        self.locked_until == 0
            && match &self.state {
                SavedState::Meter(state) => *state == State::UNSEEN,
                SavedState::Log { start, from, admissions } => start == from && admissions.is_empty(),
            }
    }

    /// Brings it up to a later copy of the same record.
    pub fn update(&mut self, mut later: Self) {
        if let SavedState::Log { admissions: known, .. } = &mut self.state
            && let SavedState::Log { start, from, admissions } = &mut later.state
        {
            known.drain(..known.partition_point(|admission| admission.position < *start));
            known.truncate(known.partition_point(|admission| admission.position < *from));
            known.append(admissions);
            std::mem::swap(known, admissions);
        }
        *self = later;
    }

    /// The most that it takes in a table.
    pub fn blocks(&self) -> usize {
        match &self.state {
            SavedState::Log { admissions, .. } if !admissions.is_empty() => {
                1 + (admissions[0].position as usize % PER_BLOCK + admissions.len()).div_ceil(PER_BLOCK)
            }
            _ => 1,
        }
    }

    /// Puts it into a table that nobody else uses yet.
    pub fn restore(&self, table: &Transaction) -> Result<(), NoRoom> {
        let record = table.insert(self.id, matches!(self.state, SavedState::Log { .. }))?;
        record.set_generation(self.generation);
        record.set_expires(self.expires);
        record.set_kept(self.is_kept);
        record.set_locked_until(self.locked_until);
        match &self.state {
            SavedState::Meter(state) => record.set_meter(*state),
            SavedState::Log { admissions, .. } => {
                let mut log = record.log();
                log.start_at(admissions.front().map_or(0, |first| first.position as usize));
                for admission in admissions {
                    log.push(sliding_log::next_entry(&log, admission.time, admission.cost.into()))?;
                    table.commit();
                    table.add_buckets();
                }
            }
        }
        table.commit();
        table.add_buckets();
        Ok(())
    }
}

fn log_since(record: Record, position: usize) -> SavedState {
    let log = record.log();
    let (start, stop) = (log.positions().start, log.positions().end);
    // Garbage must not make it longer than the table could hold.
    let from = position.max(start).min(stop).max(stop.saturating_sub(record.table.buckets() * PER_BLOCK));
    // Newest first, which is how its blocks are linked.
    let admissions = (from..stop).rev().fold(VecDeque::new(), |mut admissions, position| {
        let (entry, index) = (log.get(position - start), position - start);
        let before = index.checked_sub(1).map_or(log.base(), |index| log.get(index).total);
        let cost = entry.total.wrapping_sub(before);
        admissions.push_front(Admission { position: position as u64, time: entry.time, cost });
        admissions
    });
    SavedState::Log { start: start as u64, from: from as u64, admissions }
}
