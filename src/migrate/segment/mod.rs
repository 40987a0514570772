//! Reads a segment of format 1, which Weir 0.1 to 0.3 made: a table, from 0.2 on an annex, and from 0.3 on the lists.
//!
//! The files are only read. The annex's and the lists' parts have the layouts that they have today, so only their
//! places are known here.

pub mod overflow;
mod records;
mod table;

use std::fs::File;
use std::io;
use std::ops::Range;

use self::table::Table;
use crate::atomic::AtomicU64;
use crate::host::contents::Contents;
use crate::host::debt_queue::SavedQueue;
use crate::host::layout::{self, Area};
use crate::host::{file, memory};
use crate::time::{self, SECOND};

/// Added to the table's path.
pub const SIDE_FILES: [&str; 2] = ["+annex", "+lists"];

// The annex.
const SPILL_NEEDED_UNTIL: usize = 8;
const LIMIT_COUNTS: Range<usize> = 10_272..34_848;
const REPORTS: Range<usize> = 34_848..71_714;
const SHARDS: Range<usize> = 71_720..72_488;
const SPILL_BUCKET_WORDS: usize = 32;

// The lists.
const LISTS_HEADER_WORDS: usize = 24;
const DENIALS_WORDS: usize = (2560 << 10) / 8;
const LEAST_DEBTS_WORDS: usize = (512 << 10) / 8;

/// The high half of the word named the C library whose lock the segment had.
pub fn reads(format: u64) -> bool {
    format as u32 == 1
}

pub fn read(table: &File, open_beside: impl Fn(&str) -> Option<File>) -> io::Result<Contents> {
    let (table, now) = (Table::read(table)?, time::unix_now());
    let mut contents =
        Contents { records: table.records(now), counters: table.counters(), ..Contents::new(table.seed()) };
    let mut spill_needed_until = overflow::inherit(table.overflow_counters(), &mut contents, now);

    let [annex, lists] = SIDE_FILES.map(open_beside);
    if let Some(annex) = annex.and_then(|annex| read_whole(&annex, b"weir.anx", 1 << 20).ok()) {
        spill_needed_until = spill_needed_until.max(annex[SPILL_NEEDED_UNTIL]);
        read_annex(&annex, &mut contents, annex[SPILL_NEEDED_UNTIL] > now);
    } else {
        contents.memory = records::of_the_table(&contents);
    }
    if let Some(lists) = lists.and_then(|lists| read_whole(&lists, b"weir.lst", 512 << 10).ok()) {
        read_lists(&lists, &mut contents);
    }
    contents.fixed.push((layout::SPILL_NEEDED_UNTIL, vec![spill_needed_until]));

    // Root had a segment of its own, and stays with it for as long as anything in it counts.
    let host_records = contents.memory.iter().flatten().map(|record| record.rank.until);
    let last_second = host_records.chain([contents.debts.last_second()]).max().unwrap_or(0);
    let ends = contents.records.iter().map(|record| record.expires);
    contents.apart_until = ends.chain([spill_needed_until, last_second.saturating_mul(SECOND)]).max().unwrap_or(0);
    Ok(contents)
}

fn read_annex(annex: &[u64], contents: &mut Contents, has_spilled: bool) {
    let memory = SHARDS.end..SHARDS.end + (annex.len() - SHARDS.end) / 2;
    contents.fixed.push((layout::LIMIT_COUNTS.start, annex[LIMIT_COUNTS].to_vec()));
    contents.fixed.push((layout::REPORTS.start, annex[REPORTS].to_vec()));
    contents.memory =
        memory::records(&annex[SHARDS], &annex[memory.clone()]).into_iter().map(records::of_the_annex).collect();
    if has_spilled {
        contents.areas.push((Area::Spill, with_bucket_times(annex[memory.end.next_multiple_of(8)..].to_vec())));
    }
}

/// 0.2 noted no time in a bucket's first word, and may have a count there. That moves to a free word of its bucket.
fn with_bucket_times(mut spill: Vec<u64>) -> Vec<u64> {
    for [first, rest @ ..] in spill.as_chunks_mut::<SPILL_BUCKET_WORDS>().0 {
        let is_count = *first >> 46 != 0;
        if is_count && let Some(free) = rest.iter_mut().find(|word| **word == 0) {
            *free = *first;
        }
        if is_count || *first == 0 {
            *first = time::unix_now() >> 10;
        }
    }
    spill
}

fn read_lists(lists: &[u64], contents: &mut Contents) {
    let denials = if lists.len() >= DENIALS_WORDS + LEAST_DEBTS_WORDS { DENIALS_WORDS } else { lists.len() / 2 };
    let (denials, debts) = lists[LISTS_HEADER_WORDS..].split_at(denials);
    if denials.iter().any(|&word| word != 0) {
        contents.areas.push((Area::Denials, denials.to_vec()));
    }
    contents.debts = SavedQueue::of(&debts.iter().copied().map(AtomicU64::new).collect::<Vec<_>>());
}

fn read_whole(file: &File, magic: &[u8; 8], least_bytes: usize) -> io::Result<Vec<u64>> {
    let (bytes, header) = (file.metadata()?.len() as usize, file::read_words(file, 0..8)?);
    let is_sized = (least_bytes..=16 << 30).contains(&bytes) && bytes.is_multiple_of(64 << 10);
    // 0.1 did not note the size, from which every part's place follows.
    if !(is_sized && header[0] == u64::from_le_bytes(*magic) && [0, bytes as u64].contains(&header[4])) {
        return Err(io::Error::other("its size has changed since it was made: remove it"));
    }
    file::read_words(file, 0..bytes / 8)
}
