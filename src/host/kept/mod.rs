//! Long counts outlast their segment, in a file on a disk.
//!
//! A decision only notes in the table that a record has changed. Afterwards its worker appends all such records to the
//! file, unless another worker is doing so already. Nobody ever waits for that one.

mod format;
mod writer;

use std::cell::Cell;
use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;

use self::format::Header;
use self::writer::{FILE_ID, OpenFile, Writer};
pub(super) use self::writer::{WORDS, choose_path};
use super::contents::Contents;
use super::file::Access;
use super::layout::KEPT_LOCK;
use super::table::{Saved, Transaction};
use super::{Host, Notices, Segment, Site, file};
use crate::algorithm::{Algorithm, Rule, State};
use crate::atomic::publish_before_reading;
use crate::time::{self, MILLISECOND, Micros, SECOND, TEN_YEARS};

/// The shortest window, refill or lock-out that is kept.
pub const KEPT_FROM: Micros = 3600 * SECOND;

/// For how long a worker also writes what others change meanwhile. After that it writes only `LAST_ROUNDS` more times.
const TIME_FOR_OTHERS: Micros = 2 * MILLISECOND;
const LAST_ROUNDS: usize = 3;
const SLOW: Micros = SECOND;

#[inline(always)]
pub fn is_kept(rule: &Rule) -> bool {
    match rule.algorithm {
        Algorithm::SlidingLog { window }
        | Algorithm::SlidingCounter { window }
        | Algorithm::FixedWindow { window, .. }
        | Algorithm::Tally { window } => window >= KEPT_FROM,
        Algorithm::TokenBucket { rate } => {
            u128::from(rule.limit) * u128::from(rate.period) >= u128::from(KEPT_FROM) * u128::from(rate.tokens)
        }
        Algorithm::Calendar { .. } => true,
        // Their holders end with the host.
        Algorithm::Slots { .. } => false,
    }
}

/// What one thread knows of the file.
#[derive(Default)]
pub struct Keeper {
    open: Cell<Option<OpenFile>>,
    /// The Unix second in which it last failed. It tries again in the next.
    failed_in: Cell<u64>,
}

impl Host {
    pub fn keeps_counts(&self) -> bool {
        self.site.as_ref().is_some_and(|site| !site.kept_paths.is_empty())
    }

    /// Keeps a record under a store's tag, so that after a reboot it can still be told from a misspelt one. That starts
    /// no file: it waits for the first kept count.
    #[cold]
    pub fn note_store(&self, tag: u64, notices: &Notices, timeout: Micros) {
        let Some(Ok(table)) = self.keeps_counts().then(|| Transaction::begin(&self.segment, timeout)) else { return };
        let Some(Ok(record)) = table.find(tag.into()).is_none().then(|| table.insert(tag.into(), false)) else {
            return;
        };
        record.set_meter(State::UNSEEN.with_used(1));
        record.set_expires(time::unix_now() + TEN_YEARS);
        record.note_change(true, 0);
        table.commit();
        table.add_buckets();
        drop(table);
        publish_before_reading();
        if self.segment.word(FILE_ID).load(Relaxed) != 0 {
            self.save(notices, timeout);
        }
    }

    pub fn knows_store(&self, tag: u64, timeout: Micros) -> bool {
        Transaction::begin(&self.segment, timeout).is_ok_and(|table| table.find(tag.into()).is_some())
    }

    /// Follows a change to a kept record, once the table's lock is released. It only ever logs a failure.
    #[inline(never)]
    pub fn save(&self, notices: &Notices, timeout: Micros) {
        let Some(site) = self.site.as_ref().filter(|_| self.keeps_counts()) else { return };
        if self.keeper.failed_in.get() == self.second.get() {
            return;
        }
        let (writer, start) = (Writer { segment: &self.segment, site, timeout }, time::monotonic_now());
        let mut late_rounds = 0;
        // Whoever has the lock looks again after releasing it, and so finds what the others have left.
        while late_rounds <= LAST_ROUNDS
            && self.segment.has_unsaved()
            && let Some(turn) = self.segment.lock(KEPT_LOCK).try_acquire()
        {
            match writer.write_changes(self.keeper.open.take(), self.second.get()) {
                Ok(mut open) => {
                    if let Some(warning) = open.warning.take() {
                        notices.push_sparingly(self.signals(), warning);
                    }
                    self.keeper.open.set(Some(open));
                }
                Err(error) => {
                    self.keeper.failed_in.set(self.second.get());
                    let line = format!("long counts will not outlast a reboot: {error}");
                    return notices.push_sparingly(self.signals(), &line);
                }
            }
            drop(turn);
            publish_before_reading();
            let taken = time::monotonic_now() - start;
            late_rounds += usize::from(taken > TIME_FOR_OTHERS);
            if taken > SLOW {
                let line = "the disk of weir.data_directory is slow: a call waited over a second for it";
                return notices.push_sparingly(self.signals(), line);
            }
        }
        // What is counted in a segment that has been removed reaches no other.
        if self.segment.is_removed() {
            self.doubt();
        }
    }
}

/// What the file has kept, if there is one.
pub fn restore(site: &Site) -> Option<Contents> {
    let (path, file, header) = latest(site)?;
    let next = open(&file::beside(path, writer::NEXT), site, Access::Read).ok().flatten();
    let mut records = HashMap::<u128, Saved>::new();
    for (file, header) in [(file, header)].into_iter().chain(next.filter(|(_, next)| next.continues == header.id)) {
        format::read_copies(&file, header.id, |saved| match records.entry(saved.id) {
            Entry::Occupied(known) => known.into_mut().update(saved),
            Entry::Vacant(place) => drop(place.insert(saved)),
        });
    }
    let now = time::unix_now();
    let records = records.into_values().filter(|saved| saved.is_kept && saved.expires > now && !saved.is_blank());
    Some(Contents { records: records.collect(), apart_until: header.apart_until, ..Contents::new(header.seed) })
}

/// Gives a new segment its file. If that fails, the next change to a kept count tries again, and logs why.
pub fn start(segment: &Segment, site: &Site, contents: &Contents) {
    let had_file = segment.word(FILE_ID).swap(0, Relaxed) != 0;
    if !site.kept_paths.is_empty() && (had_file || contents.records.iter().any(|saved| saved.is_kept)) {
        let _ = Writer { segment, site, timeout: SECOND }.open(0);
    }
}

pub fn apart_until(site: &Site) -> Micros {
    latest(site).map_or(0, |(.., header)| header.apart_until)
}

/// A folder that could not be written for a while still has the file from before.
fn latest(site: &Site) -> Option<(&Path, File, Header)> {
    let files = site.kept_paths.iter().filter_map(|path| {
        let (file, header) = open(path, site, Access::Read).ok()??;
        Some((path.as_path(), file, header))
    });
    files.max_by_key(|(_, file, _)| file.metadata().and_then(|file| file.modified()).ok())
}

/// None if it is missing, or has lost its header.
fn open(path: &Path, site: &Site, access: Access) -> io::Result<Option<(File, Header)>> {
    match file::open_on_volume(path, site.user, access) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        opened => opened.and_then(|file| Ok(Header::read(&file)?.map(|header| (file, header)))),
    }
}
