//! A bounded queue of what the host owes to Redis: an entry of any length for each key, which one store owns.
//!
//! ```text
//! header       the words below
//! owners       for each hash of an owner: how many entries there are, and the latest pause in paying them
//! tags         sets of 16, of which a key has two to choose from
//! places       for each tag: the owner, and the entry's rank and first block in one word
//! blocks       a link and 15 words. An entry's first three are its length and its id
//! ```
//!
//! An entry is never changed. A new copy is written to free blocks, and one word then points to it. So a worker that
//! dies leaves every entry whole, and whoever finds its mark only has to count the entries and free blocks again.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::compiler_fence;

use super::Region;
use super::layout::spread;
use super::lock::Guard;
use super::memory::Rank;
use crate::atomic::AtomicU64;
use crate::failure::Failure;
use crate::time::{self, MILLISECOND, Micros, SECOND};

const IS_CHANGING: usize = 0;
const FREE_BLOCK: usize = 1;
const BLOCKS_TOUCHED: usize = 2;
const BLOCKS_IN_USE: usize = 3;
const CURSOR: usize = 4;
const LAST_NUMBER: usize = 5;
const SENDER: usize = 6;
const HEADER_WORDS: usize = 8;

const OWNERS: usize = 256;
const PAUSE: Micros = 250 * MILLISECOND;
const WAYS: usize = 16;
/// Gives 16,384 places, and blocks for 10,000 keys with names of up to 280 bytes, at the default size.
const WORDS_PER_PLACE: usize = 44;
const BLOCK_WORDS: usize = 16;
const PAYLOAD_WORDS: usize = BLOCK_WORDS - 1;
const ENTRY_HEADER_WORDS: usize = 3;
const BLOCK_BITS: u32 = 22;
/// Blocks that no new key may take, so that there is room for the next copy of even the longest entry.
const MOST_RESERVED: usize = 1650;

type Block = [AtomicU64; BLOCK_WORDS];

#[derive(Clone, Copy)]
pub struct DebtQueue<'a> {
    region: Region<'a>,
    owner: u64,
}

struct Parts<'a> {
    header: &'a [AtomicU64],
    owners: &'a [Owner],
    tags: &'a [AtomicU64],
    places: &'a [Place],
    blocks: &'a [Block],
}

/// The count of entries, and the latest pause, of all the owners that have one hash. A pause is its end XOR its owner,
/// so the others read it as no pause.
type Owner = [AtomicU64; 2];
/// Its owner, and its rank with its first block.
type Place = [AtomicU64; 2];

pub struct LockedQueue<'a> {
    parts: Parts<'a>,
    owner: u64,
    _guard: Guard<'a>,
}

pub struct Entry {
    pub id: u128,
    pub words: Vec<u64>,
}

#[derive(Clone, Copy, Default)]
pub struct Stored {
    pub is_kept: bool,
    /// Whether an entry that had not ended made way.
    pub has_dropped_another: bool,
}

impl<'a> DebtQueue<'a> {
    #[inline]
    pub fn new(region: Region<'a>, owner: u64) -> Self {
        Self { region, owner }
    }

    /// Takes no lock. It may be true for the sake of another owner.
    #[inline]
    pub fn has_entries(self) -> bool {
        let [count, _] = self.owner_words();
        count.load(Relaxed) != 0
    }

    /// Takes no lock. The answer holds for as long as the caller keeps others from adding this id.
    #[inline]
    pub fn contains(self, id: u128) -> bool {
        self.has_entries() && self.parts().find(id).is_some()
    }

    pub fn is_paused(self) -> bool {
        let [_, pause] = self.owner_words();
        let until = pause.load(Relaxed) ^ self.owner;
        (1..=PAUSE).contains(&until.wrapping_sub(time::monotonic_now()))
    }

    /// Spares calls the work of trying again at once.
    pub fn pause(self) {
        let [_, pause] = self.owner_words();
        pause.store((time::monotonic_now() + PAUSE) ^ self.owner, Relaxed);
    }

    pub fn lock(self, timeout: Micros) -> Result<LockedQueue<'a>, Failure> {
        let queue = LockedQueue { _guard: self.region.lock.acquire(timeout)?, parts: self.parts(), owner: self.owner };
        if queue.parts.header[IS_CHANGING].load(Relaxed) != 0 {
            queue.recount();
        }
        Ok(queue)
    }

    #[inline]
    fn owner_words(self) -> &'a Owner {
        &self.region.words[HEADER_WORDS..].as_chunks().0[self.owner as usize % OWNERS]
    }

    fn parts(self) -> Parts<'a> {
        Parts::of(self.region.words)
    }
}

impl<'a> Parts<'a> {
    fn of(words: &'a [AtomicU64]) -> Self {
        let places = (words.len() / WORDS_PER_PLACE).next_multiple_of(WAYS);
        let (header, rest) = words.split_at(HEADER_WORDS);
        let (owners, rest) = rest.split_at(2 * OWNERS);
        let (tags, rest) = rest.split_at(places);
        let (places, blocks) = rest.split_at(2 * places);
        Parts { header, owners: owners.as_chunks().0, tags, places: places.as_chunks().0, blocks: blocks.as_chunks().0 }
    }

    fn entry_at(&self, place: usize) -> Option<Entry> {
        let blocks = self.chain(self.first_block(place));
        let mut words = blocks.flat_map(|(_, [_, payload @ ..])| payload).map(|word| word.load(Relaxed));
        let (length, low, high) = (words.next()?, words.next()?, words.next()?);
        Some(Entry { id: u128::from(high) << 64 | u128::from(low), words: words.take(length as usize).collect() })
    }

    /// The id is a keyed hash, so its bits are evenly spread already.
    fn sets_of(&self, id: u128) -> [std::ops::Range<usize>; 2] {
        let start = |hash| spread(hash, self.tags.len() / WAYS) * WAYS;
        [id as u64, (id as u64) << 24].map(|hash| start(hash)..start(hash) + WAYS)
    }

    fn find(&self, id: u128) -> Option<usize> {
        self.sets_of(id).into_iter().flatten().find(|&place| self.tags[place].load(Relaxed) == tag_of(id))
    }

    fn is_taken(&self, place: usize) -> bool {
        self.tags[place].load(Relaxed) != 0
    }

    /// Blocks are numbered from 1.
    fn block(&self, number: u64) -> Option<&'a Block> {
        self.blocks.get((number as usize).checked_sub(1)?)
    }

    fn first_block(&self, place: usize) -> u64 {
        let [_, rank_and_block] = &self.places[place];
        rank_and_block.load(Relaxed) & ((1 << BLOCK_BITS) - 1)
    }

    fn chain(&self, first: u64) -> impl Iterator<Item = (u64, &'a Block)> {
        let numbered = |number| Some((number, self.block(number)?));
        std::iter::successors(numbered(first), move |(_, [link, ..])| numbered(link.load(Relaxed)))
            .take(self.blocks.len())
    }

    fn owner_at(&self, place: usize) -> u64 {
        let [owner, _] = &self.places[place];
        owner.load(Relaxed)
    }

    fn count_of(&self, owner: u64) -> &AtomicU64 {
        let [count, _] = &self.owners[owner as usize % OWNERS];
        count
    }

    fn rank_at(&self, place: usize) -> Rank {
        let [_, rank_and_block] = &self.places[place];
        let word = rank_and_block.load(Relaxed);
        Rank { worth: (word >> 56) as u8, until: word << 8 >> (8 + BLOCK_BITS) }
    }
}

impl LockedQueue<'_> {
    pub fn get(&self, id: u128) -> Option<Entry> {
        self.parts.entry_at(self.parts.find(id)?)
    }

    /// Up to `count` of the owner's entries, from where the last look stopped.
    pub fn next_entries(&self, count: usize) -> Vec<Entry> {
        let (parts, start) = (&self.parts, self.parts.header[CURSOR].load(Relaxed) as usize % self.parts.tags.len());
        let is_ours = |&place: &usize| parts.is_taken(place) && parts.owner_at(place) == self.owner;
        let places: Vec<_> = (start..parts.tags.len()).chain(0..start).filter(is_ours).take(count).collect();
        places.last().inspect(|&&last| parts.header[CURSOR].store(last as u64 + 1, Relaxed));
        places.into_iter().filter_map(|place| parts.entry_at(place)).collect()
    }

    /// Entries of a lower rank make way if need be. If it is not kept, any earlier copy stays.
    pub fn put(&self, id: u128, words: &[u64], rank: Rank, second: u64) -> Stored {
        let (parts, existing) = (&self.parts, self.parts.find(id));
        let reserved = if existing.is_some() { 0 } else { MOST_RESERVED.min(parts.blocks.len() / 6) };
        let needed = (ENTRY_HEADER_WORDS + words.len()).div_ceil(PAYLOAD_WORDS) + reserved;
        let mut stored = Stored::default();
        loop {
            let has_blocks = parts.header[BLOCKS_IN_USE].load(Relaxed) as usize + needed <= parts.blocks.len();
            if let Some(place) = existing.or_else(|| self.free_place(id)).filter(|_| has_blocks) {
                self.changing(|| self.write(place, id, words, rank));
                return Stored { is_kept: true, ..stored };
            }
            let others = parts.sets_of(id).into_iter().flatten().filter(|&place| Some(place) != existing);
            let order = |place: usize| parts.rank_at(place).order_at(second);
            let lowest = others.filter(|&place| parts.is_taken(place)).min_by_key(|&place| order(place));
            let Some(lowest) = lowest.filter(|&place| order(place) < rank.order_at(second)) else { return stored };
            stored.has_dropped_another |= parts.rank_at(lowest).until >= second;
            self.changing(|| self.clear(lowest));
        }
    }

    pub fn remove(&self, id: u128) {
        self.parts.find(id).inspect(|&place| self.changing(|| self.clear(place)));
    }

    /// The first of `count` numbers that are higher than all before them.
    pub fn draw_numbers(&self, count: usize) -> u64 {
        self.parts.header[LAST_NUMBER].fetch_add(count as u64, Relaxed) + 1
    }

    /// Stands for this queue in Redis, as another queue's numbers start anew.
    pub fn sender(&self, draw: impl FnOnce() -> u64) -> u64 {
        let sender = &self.parts.header[SENDER];
        if sender.load(Relaxed) == 0 {
            sender.store(draw() | 1, Relaxed);
        }
        sender.load(Relaxed)
    }

    /// In the emptier of its two sets.
    fn free_place(&self, id: u128) -> Option<usize> {
        let free = self.parts.sets_of(id).map(|set| set.filter(|&place| !self.parts.is_taken(place)));
        free.into_iter().max_by_key(|places| places.clone().count())?.next()
    }

    fn write(&self, place: usize, id: u128, words: &[u64], rank: Rank) {
        let parts = &self.parts;
        let whole = [&[words.len() as u64, id as u64, (id >> 64) as u64], words].concat();
        let first = whole.chunks(PAYLOAD_WORDS).rfold(0, |next, piece| {
            let number = self.take_block();
            let block = parts.block(number).expect("the blocks in use are counted");
            block.iter().zip([next].iter().chain(piece)).for_each(|(word, &value)| word.store(value, Relaxed));
            number
        });
        let earlier = parts.is_taken(place).then(|| parts.first_block(place));
        let [owner, rank_and_block] = &parts.places[place];
        compiler_fence(SeqCst);
        rank_and_block.store(u64::from(rank.worth) << 56 | rank.until << BLOCK_BITS | first, Relaxed);
        compiler_fence(SeqCst);
        if let Some(earlier) = earlier {
            return self.free_chain(earlier);
        }
        owner.store(self.owner, Relaxed);
        parts.count_of(self.owner).fetch_add(1, Relaxed);
        compiler_fence(SeqCst);
        parts.tags[place].store(tag_of(id), Relaxed);
    }

    fn clear(&self, place: usize) {
        self.parts.tags[place].store(0, Relaxed);
        compiler_fence(SeqCst);
        self.parts.count_of(self.parts.owner_at(place)).fetch_sub(1, Relaxed);
        self.free_chain(self.parts.first_block(place));
    }

    fn take_block(&self) -> u64 {
        let header = self.parts.header;
        header[BLOCKS_IN_USE].fetch_add(1, Relaxed);
        let number = header[FREE_BLOCK].load(Relaxed);
        let Some([link, ..]) = self.parts.block(number) else {
            return header[BLOCKS_TOUCHED].fetch_add(1, Relaxed) + 1;
        };
        header[FREE_BLOCK].store(link.load(Relaxed), Relaxed);
        number
    }

    fn free_chain(&self, first: u64) {
        let (header, chain) = (self.parts.header, self.parts.chain(first));
        if let Some((index, (_, [link, ..]))) = chain.enumerate().last() {
            link.store(header[FREE_BLOCK].swap(first, Relaxed), Relaxed);
            header[BLOCKS_IN_USE].fetch_sub(index as u64 + 1, Relaxed);
        }
    }

    #[cold]
    fn recount(&self) {
        let parts = &self.parts;
        let (mut counts, mut is_in_use) = ([0; OWNERS], vec![false; parts.blocks.len()]);
        for place in (0..parts.tags.len()).filter(|&place| parts.is_taken(place)) {
            counts[parts.owner_at(place) as usize % OWNERS] += 1;
            parts.chain(parts.first_block(place)).for_each(|(number, _)| is_in_use[number as usize - 1] = true);
        }
        parts.owners.iter().zip(counts).for_each(|([word, _], count)| word.store(count, Relaxed));
        let free = (1..).zip(parts.blocks).zip(&is_in_use).filter(|&(_, &is_in_use)| !is_in_use);
        let first_free = free.fold(0, |next, ((number, [link, ..]), _)| {
            link.store(next, Relaxed);
            number
        });
        parts.header[FREE_BLOCK].store(first_free, Relaxed);
        parts.header[BLOCKS_TOUCHED].store(parts.blocks.len() as u64, Relaxed);
        parts.header[BLOCKS_IN_USE].store(is_in_use.iter().filter(|&&is_in_use| is_in_use).count() as u64, Relaxed);
        compiler_fence(SeqCst);
        parts.header[IS_CHANGING].store(0, Relaxed);
    }

    /// A kill stops the thread between instructions, so only the compiler could reorder what is left behind.
    fn changing(&self, change: impl FnOnce()) {
        self.parts.header[IS_CHANGING].store(1, Relaxed);
        compiler_fence(SeqCst);
        change();
        compiler_fence(SeqCst);
        self.parts.header[IS_CHANGING].store(0, Relaxed);
    }
}

/// A queue, as it is copied from one segment to another.
#[derive(Default)]
pub struct SavedQueue {
    /// The room that held its entries, or 0 if it has none.
    pub words_needed: usize,
    last_number: u64,
    sender: u64,
    entries: Vec<SavedEntry>,
}

struct SavedEntry {
    owner: u64,
    rank: Rank,
    entry: Entry,
}

impl SavedQueue {
    pub fn of(words: &[AtomicU64]) -> Self {
        if words.is_empty() {
            return Self::default();
        }
        let parts = Parts::of(words);
        let saved = |place| {
            Some(SavedEntry { owner: parts.owner_at(place), rank: parts.rank_at(place), entry: parts.entry_at(place)? })
        };
        let entries: Vec<_> = (0..parts.tags.len()).filter(|&place| parts.is_taken(place)).filter_map(saved).collect();
        let [last_number, sender] = [LAST_NUMBER, SENDER].map(|word| parts.header[word].load(Relaxed));
        Self { words_needed: if entries.is_empty() { 0 } else { words.len() }, last_number, sender, entries }
    }

    /// The Unix second in which the last of its entries ends.
    pub fn last_second(&self) -> u64 {
        self.entries.iter().map(|saved| saved.rank.until).max().unwrap_or(0)
    }

    /// The entries keep their numbers and their sender, so that Redis still makes each update once.
    pub(super) fn restore(&self, region: Region) -> Result<(), Failure> {
        region.words[LAST_NUMBER].store(self.last_number, Relaxed);
        region.words[SENDER].store(self.sender, Relaxed);
        for SavedEntry { owner, rank, entry } in &self.entries {
            DebtQueue::new(region, *owner).lock(SECOND)?.put(entry.id, &entry.words, *rank, time::coarse_second());
        }
        Ok(())
    }
}

fn tag_of(id: u128) -> u64 {
    (id >> 64) as u64 | 1
}
