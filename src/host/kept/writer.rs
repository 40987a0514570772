//! Appends to the file of kept counts, and rewrites it when it has grown.
//!
//! A rewrite goes on beside the calls. It starts a second file, which takes all further changes and with each of them
//! a few of the other records. Once that has them all, it replaces the first.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use super::format::{self, HEADER_BYTES, Header};
use crate::host::file::Access;
use crate::host::layout::{APART_UNTIL, KEPT};
use crate::host::mapping::{TEXT_WORDS, load_text, store_text};
use crate::host::place::LAST_DATA_FOLDER;
use crate::host::table::{Saved, Transaction};
use crate::host::{Segment, Site, cut_label, file, owner};
use crate::time::{self, Micros};

// The segment's words. Only the holder of the kept counts' lock writes them.
/// Of the file that takes the changes. 0 if none is up to date, so that a whole one has to be written.
pub const FILE_ID: usize = KEPT;
const END: usize = KEPT + 1;
const REWRITE_AT: usize = KEPT + 2;
/// The next bucket for a rewrite to copy, plus one. 0 between rewrites, and `SYNCED` before its last step.
const CURSOR: usize = KEPT + 3;
const SYNCED: u64 = u64::MAX;
/// Stands for the folder's device and inode, as its path may mean another folder to another process.
const FOLDER_ID: usize = KEPT + 4;
const FOLDER_PATH: usize = KEPT + 5;
pub const WORDS: Range<usize> = KEPT..FOLDER_PATH + TEXT_WORDS;

pub const NEXT: &str = "+next";
const RECORDS_AT_A_TIME: usize = 1024;
/// A file is rewritten at twice the length that its last rewrite left, and this much more.
const SLACK_BYTES: u64 = 2 << 20;

const RIVAL: &str = "another container keeps its long counts in the same file, and each writes over the other's: \
    give them one /dev/shm, or each its own weir.data_directory";
const NOT_RESTORED: &str = "earlier long counts are lost, as the process that made the shared memory did not see \
    their file: give all of the host's PHP processes one weir.data_directory";

pub struct Writer<'a> {
    pub segment: &'a Segment,
    pub site: &'a Site,
    pub timeout: Micros,
}

pub struct OpenFile {
    file: File,
    id: u64,
    /// Without the suffix that it has during a rewrite.
    path: PathBuf,
    /// The Unix second in which it was seen to be there.
    second: u64,
    /// Set if it took the place of another segment's file.
    pub warning: Option<&'static str>,
}

impl Writer<'_> {
    pub fn write_changes(&self, open: Option<OpenFile>, second: u64) -> io::Result<OpenFile> {
        let open = match open {
            Some(open) if open.id == self.get(FILE_ID) && open.second == second => open,
            _ => self.open(second)?,
        };
        let written = self.append_unsaved(&open).and_then(|()| match self.get(CURSOR) {
            0 if self.get(END) >= self.get(REWRITE_AT) => self.begin_rewrite(&open),
            0 => Ok(()),
            SYNCED => self.replace(&open.file, &file::beside(&open.path, NEXT), &open.path),
            cursor => self.continue_rewrite(&open, cursor as usize - 1),
        });
        written.map_err(|error| unwritable(&open.path, &error))?;
        Ok(open)
    }

    /// Finds the segment's file, or else writes a whole one in its place.
    pub fn open(&self, second: u64) -> io::Result<OpenFile> {
        let (path, id) = (choose_path(self.segment, self.site)?, self.get(FILE_ID));
        let mut other_seed = None;
        let mut find = || {
            for path in [path.clone(), file::beside(&path, NEXT)] {
                match super::open(&path, self.site, Access::Write)? {
                    Some((file, header)) if header.id == id && file.metadata()?.len() >= self.get(END) => {
                        return Ok(file);
                    }
                    Some((_, header)) if header.id != id => other_seed = Some(header.seed),
                    Some(_) => {}
                    None => break,
                }
            }
            self.write_whole(&path)
        };
        let file = find().map_err(|error| unwritable(&path, &error))?;
        self.record_folder(&path);
        let warning = match other_seed {
            Some(_) if ![0, self.get(FILE_ID)].contains(&id) => Some(RIVAL),
            Some(seed) if id == 0 && seed != self.segment.seed => Some(NOT_RESTORED),
            _ => None,
        };
        Ok(OpenFile { file, id: self.get(FILE_ID), path, second, warning })
    }

    fn append_unsaved(&self, open: &OpenFile) -> io::Result<()> {
        let copies = self.table()?.copy_unsaved(RECORDS_AT_A_TIME);
        self.append(&open.file, open.id, &copies)?;
        self.table()?.confirm_saved(&copies);
        Ok(())
    }

    /// What a failed or killed write has left is written over.
    fn append(&self, file: &File, id: u64, copies: &[Saved]) -> io::Result<()> {
        let (bytes, end) = (format::encode(id, copies), self.get(END));
        file::write_at(file, &bytes, end)?;
        self.set(END, end + bytes.len() as u64);
        Ok(())
    }

    /// Appends the kept records of some buckets, and says where to go on if there are more.
    ///
    /// After the last, the file is on the disk. So a power cut leaves either it or the one that it replaces whole.
    fn append_buckets(&self, file: &File, id: u64, first: usize) -> io::Result<Option<usize>> {
        let (table, now, end) = (self.table()?, time::unix_now(), first.saturating_add(RECORDS_AT_A_TIME));
        let kept = table.records_in(first..end).filter(|record| record.is_kept() && record.expires() > now);
        let (copies, is_last) = (kept.map(Saved::of).collect::<Vec<_>>(), end >= table.buckets());
        drop(table);
        self.append(file, id, &copies)?;
        if is_last {
            file.sync_data()?;
        } else {
            file::start_writing_back(file);
        }
        Ok((!is_last).then_some(end))
    }

    fn begin_rewrite(&self, open: &OpenFile) -> io::Result<()> {
        let (_, id) = self.begin_file(&file::beside(&open.path, NEXT), open.id)?;
        self.set(CURSOR, 1);
        self.set(FILE_ID, id);
        Ok(())
    }

    fn continue_rewrite(&self, open: &OpenFile, bucket: usize) -> io::Result<()> {
        let next = self.append_buckets(&open.file, open.id, bucket)?;
        self.set(CURSOR, next.map_or(SYNCED, |next| next as u64 + 1));
        Ok(())
    }

    fn write_whole(&self, path: &Path) -> io::Result<File> {
        if self.segment.is_removed() {
            return Err(io::Error::other("it belongs to the segment that has replaced this one"));
        }
        let new = file::beside(path, "+new");
        let write = || {
            let ((file, id), mut next) = (self.begin_file(&new, 0)?, Some(0));
            while let Some(bucket) = next {
                next = self.append_buckets(&file, id, bucket)?;
            }
            self.replace(&file, &new, path)?;
            self.set(FILE_ID, id);
            Ok(file)
        };
        let file = write().inspect_err(|_: &io::Error| file::remove(&new, self.site.user))?;
        for other in &self.site.kept_paths {
            file::remove(&file::beside(other, NEXT), self.site.user);
            if other != path {
                file::remove(other, self.site.user);
            }
        }
        Ok(file)
    }

    fn begin_file(&self, path: &Path, continues: u64) -> io::Result<(File, u64)> {
        let (file, id) = (file::create_anew(path, self.site.user)?, owner::random()? | 1);
        let header = Header { id, continues, seed: self.segment.seed, apart_until: self.get(APART_UNTIL) };
        file::write_at(&file, &header.encode(), 0)?;
        self.set(FILE_ID, 0);
        self.set(END, HEADER_BYTES as u64);
        Ok((file, id))
    }

    fn replace(&self, file: &File, from: &Path, to: &Path) -> io::Result<()> {
        match file::rename(from, to, self.site.user) {
            // A worker has died just after renaming it.
            Err(error) if error.kind() == ErrorKind::NotFound && file::is_at(file, to) => {}
            renamed => renamed?,
        }
        self.set(REWRITE_AT, 2 * self.get(END) + SLACK_BYTES);
        self.set(CURSOR, 0);
        Ok(())
    }

    fn record_folder(&self, path: &Path) {
        let folder = folder_of(path);
        if let Some(id) = folder_id(folder).filter(|&id| id != self.get(FOLDER_ID)) {
            store_text(folder_text(self.segment), cut_label(folder.as_os_str().as_bytes()));
            self.set(FOLDER_ID, id);
        }
    }

    fn table(&self) -> io::Result<Transaction<'_>> {
        Transaction::begin(self.segment, self.timeout).map_err(io::Error::other)
    }

    fn get(&self, offset: usize) -> u64 {
        self.segment.word(offset).load(Relaxed)
    }

    fn set(&self, offset: usize, value: u64) {
        self.segment.word(offset).store(value, SeqCst);
    }
}

/// Where this process may keep the segment's counts: where it finds the recorded file. It may make a new one only if it
/// sees the recorded folder, or has a better one than the last resort.
///
/// No path is taken from the segment, as root must not write where another user says.
pub fn choose_path(segment: &Segment, site: &Site) -> io::Result<PathBuf> {
    let [recorded_folder, recorded_file] = [FOLDER_ID, FILE_ID].map(|offset| segment.word(offset).load(Relaxed));
    let is_recorded = |path: &Path| matches!(super::open(path, site, Access::Read), Ok(Some((_, header))) if header.id == recorded_file);
    if let Some(path) = site.kept_paths.iter().find(|path| is_recorded(path) || is_recorded(&file::beside(path, NEXT)))
    {
        return Ok(path.clone());
    }
    let Some(path) = site.kept_paths.iter().find(|path| site.user.can_write_in(folder_of(path))) else {
        let folders: Vec<_> = site.kept_paths.iter().map(|path| folder_of(path).display().to_string()).collect();
        let advice = "make it with mode 1733, or set weir.data_directory";
        return Err(io::Error::other(format!("no file can be made in {}: {advice}", folders.join(" or "))));
    };
    let recorded = String::from_utf8_lossy(&load_text(folder_text(segment))).into_owned();
    let is_better = recorded == LAST_DATA_FOLDER && folder_of(path) != Path::new(LAST_DATA_FOLDER);
    let sees_recorded = site.kept_paths.iter().any(|path| folder_id(folder_of(path)) == Some(recorded_folder));
    if recorded_folder == 0 || sees_recorded || is_better {
        return Ok(path.clone());
    }
    Err(io::Error::other(format!(
        "other processes keep them in {}, which is not the {} that this one sees: give all of them one \
         weir.data_directory that PrivateTmp does not hide, and move the file there",
        recorded.escape_debug(),
        folder_of(path).display(),
    )))
}

fn folder_of(path: &Path) -> &Path {
    path.parent().expect("a file's path has a folder")
}

fn folder_id(folder: &Path) -> Option<u64> {
    folder.metadata().ok().map(|folder| (folder.dev().rotate_left(40) ^ folder.ino()).max(1))
}

fn folder_text(segment: &Segment) -> &[crate::atomic::AtomicU64; TEXT_WORDS] {
    segment.words()[FOLDER_PATH..].first_chunk().expect("it lies within the header")
}

fn unwritable(path: &Path, error: &io::Error) -> io::Error {
    io::Error::other(format!("cannot write {}: {error}", path.display()))
}
