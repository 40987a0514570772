//! One thread's view of a segment. `layout` has its map.
//!
//! No word is touched before there is memory behind it, as a file system that has none left would answer with SIGBUS.

use std::fs::File;
use std::hash::Hasher;
use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use siphasher::sip128::SipHasher13;

use super::Size;
use super::file::{self, Space};
use super::layout::{self, AREA_LENGTHS, AREA_ROOMS, Area, EXTENTS_BACKED, JOURNAL, Layout, SIZE};
use super::lock::Lock;
use super::mapping::Mapping;
use super::memory::Memory;
use super::owner::{self, Owner};
use super::spill::Spill;
use crate::atomic::AtomicU64;
use crate::formats;

pub const MAGIC: u64 = u64::from_le_bytes(*b"weir.shm");
const EXTENTS_AT_A_TIME: usize = 4;

pub struct Segment {
    mapping: Arc<Mapping>,
    pub seed: Seed,
    pub(super) layout: Layout,
    /// As it was when this view was mapped. Another worker may have raised it since.
    pub(super) size: Size,
    pub(super) owner: Owner,
}

/// An area's words, which start as zeros, and the lock that guards them.
#[derive(Clone, Copy)]
pub struct Region<'a> {
    pub lock: Lock<'a>,
    pub words: &'a [AtomicU64],
}

/// The secret that keys all of a segment's hashing.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Seed(pub [u64; 2]);

impl Seed {
    pub fn draw() -> io::Result<Self> {
        Ok(Self([owner::random()?, owner::random()?]))
    }

    pub fn hasher(self) -> SipHasher13 {
        SipHasher13::new_with_keys(self.0[0], self.0[1])
    }

    /// A hash of several fields, in which their borders count.
    pub fn tag(self, fields: &[&[u8]]) -> u64 {
        let mut hasher = self.hasher();
        for field in fields {
            hasher.write_u64(field.len() as u64);
            hasher.write(field);
        }
        hasher.finish()
    }
}

/// Making and opening.
impl Segment {
    /// An empty one, in an empty file or else in this process's own memory. Its table starts with `extents`.
    pub(super) fn create(
        file: Option<(&File, Owner)>,
        seed: Seed,
        layout: Layout,
        size: Size,
        extents: usize,
    ) -> io::Result<Self> {
        let words = layout.extents(0..extents.max(size.extents())).end;
        let (mapping, owner, extents) = match file {
            None => (Mapping::private(words)?, Owner::of_private_memory(), size.extents()),
            Some((file, owner)) => {
                // Asks first, as an allocation that fails would fill the file system for a moment.
                Space::of(file)?.require(Self::bytes_to_start(&layout, extents))?;
                Self::backed_at_start(&layout, extents).try_for_each(|words| file::allocate(file, words))?;
                (Mapping::shared(file, words)?, owner, extents)
            }
        };
        let segment = Self { mapping: Arc::new(mapping), seed, layout, size, owner };
        let header = [
            (layout::MAGIC, MAGIC),
            (layout::FORMAT, formats::SEGMENT),
            (layout::SEED, seed.0[0]),
            (layout::SEED + 1, seed.0[1]),
            (SIZE, size.extents() as u64),
            (layout::MADE_FOR_SIZE, size.extents() as u64),
            (EXTENTS_BACKED, extents as u64),
            (layout::BUCKETS, super::table::BLOCKS_PER_EXTENT as u64),
        ];
        let rooms = (AREA_ROOMS..).zip(segment.layout.areas.iter().map(|area| area.len() as u64));
        header.into_iter().chain(rooms).for_each(|(offset, value)| segment.word(offset).store(value, Relaxed));
        Ok(segment)
    }

    pub(super) fn bytes_to_start(layout: &Layout, extents: usize) -> usize {
        Self::backed_at_start(layout, extents).map(|words| words.len() * 8).sum()
    }

    fn backed_at_start(layout: &Layout, extents: usize) -> impl Iterator<Item = Range<usize>> {
        let areas = layout.areas.iter().map(|area| area.start..area.end.min(area.start + Area::LEAST_WORDS));
        [0..layout::SHARDS.end, layout.extents(0..extents)].into_iter().chain(areas)
    }

    /// Maps a file in today's format, and raises its size to `least`.
    pub(super) fn map(file: &File, owner: Owner, least: Size) -> io::Result<Self> {
        let damaged = || io::Error::other("it is damaged: remove it");
        let header = file::read_words(file, 0..JOURNAL.start).map_err(|_| damaged())?;
        let size = Size::of_extents(header[SIZE].max(least.extents() as u64)).ok_or_else(damaged)?;
        let backed = Size::of_extents(header[EXTENTS_BACKED]).ok_or_else(damaged)?.extents();
        let rooms = Area::ALL.map(|area| header[AREA_ROOMS + area as usize] as usize);
        if rooms.iter().any(|&room| room > Size::LARGEST.words()) {
            return Err(damaged());
        }
        let layout = Layout::new(rooms);
        if file.metadata()?.len() < layout.extents(0..backed).end as u64 * 8 {
            return Err(damaged());
        }
        let mapping = Arc::new(Mapping::shared(file, layout.extents(0..backed.max(size.extents())).end)?);
        mapping.words()[SIZE].fetch_max(size.extents() as u64, Relaxed);
        Ok(Self { mapping, seed: Seed([header[layout::SEED], header[layout::SEED + 1]]), layout, size, owner })
    }

    pub(super) fn private(size: Size) -> io::Result<Self> {
        Self::create(None, Seed::draw()?, Layout::new(Area::ALL.map(|area| area.room_for(size))), size, 1)
    }

    /// For another thread of this process.
    pub(super) fn view_maker(self) -> impl Fn() -> Self + Send + Sync {
        let Self { mapping, seed, layout, size, .. } = self;
        move || Self { mapping: mapping.clone(), seed, layout: layout.clone(), size, owner: Owner::of_private_memory() }
    }
}

impl Segment {
    #[inline(always)]
    pub(super) fn words(&self) -> &[AtomicU64] {
        self.mapping.words()
    }

    #[inline(always)]
    pub(super) fn word(&self, offset: usize) -> &AtomicU64 {
        &self.words()[offset]
    }

    #[inline(always)]
    pub(super) fn region(&self, range: &Range<usize>) -> &[AtomicU64] {
        &self.words()[range.clone()]
    }

    #[inline(always)]
    pub fn lock(&self, offset: usize) -> Lock<'_> {
        Lock::at(self.words()[offset..].first_chunk().expect("a lock lies within its mapping"), &self.owner)
    }

    #[inline]
    pub fn memory(&self) -> Memory<'_> {
        Memory::new(self.region(&layout::SHARDS), self.area(Area::Memory), &self.owner)
    }

    #[inline]
    pub fn debts(&self) -> Region<'_> {
        Region { lock: self.lock(layout::DEBTS_LOCK), words: self.area(Area::Debts) }
    }

    #[inline]
    pub(super) fn denials(&self) -> Region<'_> {
        Region { lock: self.lock(layout::DENIALS_LOCK), words: self.area(Area::Denials) }
    }

    pub fn spill(&self) -> Spill<'_> {
        Spill::new(self.spill_needed_until(), self.area(Area::Spill))
    }

    /// The real time from which the spill holds nothing live.
    #[inline(always)]
    pub fn spill_needed_until(&self) -> &AtomicU64 {
        self.word(layout::SPILL_NEEDED_UNTIL)
    }

    /// Empty if it has not been used yet.
    #[inline(always)]
    pub fn area_so_far(&self, area: Area) -> &[AtomicU64] {
        let room = self.region(&self.layout.areas[area as usize]);
        &room[..room.len().min(self.word(AREA_LENGTHS + area as usize).load(Acquire) as usize)]
    }

    #[inline(always)]
    fn area(&self, area: Area) -> &[AtomicU64] {
        match self.area_so_far(area) {
            [] => self.claim(area),
            words => words,
        }
    }

    /// Takes as much of an area's room as leaves a quarter of what is free. The first worker to finish fixes its length.
    #[cold]
    fn claim(&self, area: Area) -> &[AtomicU64] {
        let room = self.layout.areas[area as usize].len();
        let mut halves = (0..).map(|halvings| room >> halvings).take_while(|&length| length > Area::LEAST_WORDS);
        if !halves.any(|length| self.back_area(area, length, length * 8 / 3).is_ok()) {
            self.set_area_length(area, Area::LEAST_WORDS);
        }
        self.area_so_far(area)
    }

    pub(super) fn back_area(&self, area: Area, length: usize, bytes_to_leave: usize) -> io::Result<()> {
        let start = self.layout.areas[area as usize].start;
        self.back(start..start + length, |_| bytes_to_leave)?;
        self.set_area_length(area, length);
        Ok(())
    }

    fn set_area_length(&self, area: Area, length: usize) {
        let _ = self.word(AREA_LENGTHS + area as usize).compare_exchange(0, length as u64, Release, Relaxed);
    }

    /// How many of the table's extents this view can use.
    #[inline]
    pub(super) fn extents(&self) -> usize {
        let mapped = (self.words().len() - self.layout.table) / layout::EXTENT_WORDS;
        mapped.min(self.word(EXTENTS_BACKED).load(Acquire) as usize)
    }

    /// Gives the table more than the extents that it was seen to have. False if it has reached its size.
    pub fn grow(&self, seen: usize) -> io::Result<bool> {
        let wanted = self.size.extents().min(seen + EXTENTS_AT_A_TIME);
        if wanted > self.extents() {
            self.back(self.layout.extents(seen..wanted), |space| space.free - space.free_for_table())?;
            self.word(EXTENTS_BACKED).fetch_max(wanted as u64, Release);
        }
        Ok(wanted > seen)
    }

    /// Whether another worker has raised the size, so that this view is too short.
    #[inline(always)]
    pub(super) fn is_outgrown(&self) -> bool {
        self.word(SIZE).load(Relaxed) != self.size.extents() as u64
    }

    pub(super) fn is_removed(&self) -> bool {
        self.owner.file().is_some_and(|file| file::is_removed(&file))
    }

    fn back(&self, words: Range<usize>, bytes_to_leave: impl FnOnce(&Space) -> usize) -> io::Result<()> {
        let Some(file) = self.owner.file() else { return Ok(()) };
        let space = Space::of(&file)?;
        space.require(words.len() * 8 + bytes_to_leave(&space))?;
        file::allocate(&file, words)
    }
}
