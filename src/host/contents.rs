//! All that is live in a segment, apart from any layout. A migration, a new size and a reboot each gather it in their
//! own way, and then make a segment of it under the same seed.

use std::fs::File;
use std::io;
use std::sync::atomic::Ordering::Relaxed;

use super::debt_queue::SavedQueue;
use super::layout::{self, Area, Layout};
use super::memory::{self, Stored};
use super::owner::Owner;
use super::table::{self, Saved, Transaction};
use super::{Seed, Segment, Size, kept, rows};
use crate::atomic::AtomicU64;
use crate::time::{self, Micros, SECOND};

pub struct Contents {
    pub seed: Seed,
    /// See `layout::APART_UNTIL`.
    pub apart_until: Micros,
    pub records: Vec<Saved>,
    /// Rows of `layout::COUNTERS`.
    pub counters: Vec<[u64; rows::WORDS]>,
    /// Words that stay as they are, each run with its offset.
    pub fixed: Vec<(usize, Vec<u64>)>,
    /// Areas that stay as they are, and so keep their lengths.
    pub areas: Vec<(Area, Vec<u64>)>,
    /// For each shard.
    pub memory: Vec<Vec<Stored>>,
    pub debts: SavedQueue,
}

impl Contents {
    pub fn new(seed: Seed) -> Self {
        let (records, counters, fixed, areas, memory, debts) = Default::default();
        Self { seed, apart_until: 0, records, counters, fixed, areas, memory, debts }
    }

    /// Nobody else may be using the segment.
    pub(super) fn of(segment: &Segment) -> io::Result<Self> {
        let copy = |words: &[AtomicU64]| words.iter().map(|word| word.load(Relaxed)).collect::<Vec<_>>();
        segment.word(layout::TABLE_LOCK).store(0, Relaxed);
        let (table, now) = (Transaction::begin(segment, SECOND).map_err(io::Error::other)?, time::unix_now());
        let needed_until = layout::SPILL_NEEDED_UNTIL..layout::SPILL_NEEDED_UNTIL + 1;
        let fixed = [needed_until, kept::WORDS, layout::LIMIT_COUNTS, layout::REPORTS];
        let has_spilled = segment.spill_needed_until().load(Relaxed) > now;
        let areas = if has_spilled { &[Area::Denials, Area::Spill, Area::Inherited][..] } else { &[Area::Denials] };
        Ok(Self {
            seed: segment.seed,
            apart_until: segment.word(layout::APART_UNTIL).load(Relaxed),
            records: table
                .records_in(0..table.buckets())
                .filter(|record| record.expires() > now)
                .map(Saved::of)
                .collect(),
            counters: copy(segment.region(&layout::COUNTERS)).as_chunks().0.to_vec(),
            fixed: fixed.map(|words| (words.start, copy(segment.region(&words)))).into(),
            areas: areas.iter().map(|&area| (area, copy(segment.area_so_far(area)))).collect(),
            memory: memory::records(&copy(segment.region(&layout::SHARDS)), &copy(segment.area_so_far(Area::Memory))),
            debts: SavedQueue::of(segment.area_so_far(Area::Debts)),
        })
    }

    /// It takes more than its size if the contents need that.
    pub(super) fn to_segment(&self, file: &File, owner: Owner, size: Size) -> io::Result<Segment> {
        let areas = || self.areas.iter().filter(|(_, words)| !words.is_empty());
        let mut rooms = Area::ALL.map(|area| area.room_for(size));
        for (area, words) in areas() {
            rooms[*area as usize] = words.len().max(rooms[*area as usize]);
        }
        rooms[Area::Debts as usize] = rooms[Area::Debts as usize].max(self.debts.words_needed);
        let extents = table::extents_for(self.records.iter().map(Saved::blocks).sum());
        let segment = Segment::create(Some((file, owner)), self.seed, Layout::new(rooms), size, extents)?;

        let fill = |words: &[AtomicU64], values: &[u64]| {
            words.iter().zip(values).for_each(|(word, &value)| word.store(value, Relaxed));
        };
        segment.word(layout::APART_UNTIL).store(self.apart_until, Relaxed);
        self.fixed.iter().for_each(|(offset, values)| fill(&segment.words()[*offset..], values));
        for (area, values) in areas() {
            segment.back_area(*area, values.len(), 0)?;
            fill(segment.area_so_far(*area), values);
        }
        for [tag, second, cells @ ..] in self.counters.iter().filter(|[tag, ..]| *tag != 0) {
            fill(&rows::find::<{ rows::WORDS }>(segment.region(&layout::COUNTERS), *tag, *second)[2..], cells);
        }
        if self.debts.words_needed > 0 {
            segment.back_area(Area::Debts, rooms[Area::Debts as usize], 0)?;
            self.debts.restore(segment.debts()).map_err(io::Error::other)?;
        }
        for (shard, records) in self.memory.iter().enumerate().filter(|(_, records)| !records.is_empty()) {
            segment.memory().restore(shard, records).map_err(io::Error::other)?;
        }
        let table = Transaction::begin(&segment, SECOND).map_err(io::Error::other)?;
        self.records.iter().try_for_each(|saved| saved.restore(&table)).map_err(|_| io::ErrorKind::StorageFull)?;
        drop(table);
        Ok(segment)
    }
}
