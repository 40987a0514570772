//! Finds a store's three files on first use, and keeps them mapped from one request to the next.
//!
//! Once a second it looks at the files again. Otherwise, after one was removed, old workers would go on counting
//! in memory that new workers cannot see.

use std::cell::{Cell, RefCell};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use once_cell::race::OnceBox;

use super::annex::Annex;
use super::file::{Opening, Place};
use super::layout::Size;
use super::lists::Lists;
use super::mapping::Mapping;
use super::segment::Segment;
use crate::failure::Failure;
use crate::time;

const SEGMENT: Opening<Segment> =
    Opening { adopt: Segment::adopt, size_within: |size, free| (size.bytes() < free).then_some(size) };
const ANNEX: Opening<Annex> = Opening { adopt: Annex::adopt, size_within: Annex::size_within };
const LISTS: Opening<Lists> = Opening { adopt: Lists::adopt, size_within: Lists::size_within };

// Added to the segment's path. No segment's name has a plus sign.
const ANNEX_SUFFIX: &str = "+annex";
const LISTS_SUFFIX: &str = "+lists";

thread_local! {
    static MAPPED: RefCell<Vec<(PathBuf, Rc<Host>)>> = RefCell::default();
}

/// A file that cannot be used is replaced by memory of this process's own.
pub struct Host {
    pub segment: Arc<Segment>,
    pub annex: Arc<Annex>,
    pub lists: Arc<Lists>,
    /// Why the segment is not shared, or else why the two files beside it are not.
    pub problem: Option<Failure>,
    pub is_segment_refused: bool,
    inodes: [Option<u64>; 3],
    /// The Unix second in which it was last asked for.
    pub second: Cell<u64>,
}

impl Host {
    /// Unlike any that another call, worker or host gets, but by chance.
    pub fn unique_number(&self) -> u64 {
        // Memory of a process's own is copied by a fork, serial and all.
        let fields = [self.annex.next_serial(), std::process::id().into(), time::monotonic_now()];
        self.segment.seed.tag(&[fields.map(u64::to_le_bytes).as_flattened()])
    }
}

pub struct Attachment {
    /// The segment's file; none for a segment that belongs to this attachment alone.
    pub path: Option<PathBuf>,
    size: Size,
    current: Cell<Option<Rc<Host>>>,
}

impl Attachment {
    pub fn new(name: Option<&str>, place: &Place) -> Self {
        Self { path: name.map(|name| place.path(name)), size: place.size, current: Cell::new(None) }
    }

    /// Fails only if the process cannot even map private memory.
    #[inline(always)]
    pub fn get(&self) -> Result<Rc<Host>, Failure> {
        let second = time::coarse_second();
        let host = match self.current.take() {
            Some(host) if host.second.get() == second => host,
            stale => self.attach(stale, second)?,
        };
        self.current.set(Some(host.clone()));
        Ok(host)
    }

    /// The same, but where no segment is in use yet, an empty one that is gone afterwards.
    pub fn get_without_creating(&self) -> Result<Rc<Host>, Failure> {
        let is_mapped = |path: &Path| MAPPED.with_borrow(|mapped| mapped.iter().any(|(known, _)| known == path));
        match &self.path {
            Some(path) if !is_mapped(path) && !path.exists() => unshared(self.size, time::coarse_second()),
            _ => self.get(),
        }
    }

    /// What `Host::problem` would be. It creates nothing.
    pub fn foresee_problem(&self) -> Option<Failure> {
        fn problem<T>(opening: &Opening<T>, path: &Path, size: Size) -> Option<Failure> {
            opening.foresee(path, size).err().map(|error| refusal(path, &error))
        }
        let path = self.path.as_ref()?;
        problem(&SEGMENT, path, self.size)
            .or_else(|| problem(&ANNEX, &beside(path, ANNEX_SUFFIX), self.size))
            .or_else(|| problem(&LISTS, &beside(path, LISTS_SUFFIX), self.size))
    }

    #[inline(never)]
    fn attach(&self, stale: Option<Rc<Host>>, second: u64) -> Result<Rc<Host>, Failure> {
        let host = match (&self.path, stale) {
            (Some(path), _) => shared(path, self.size, second)?,
            (None, Some(host)) => host,
            (None, None) => unshared(self.size, second)?,
        };
        host.second.set(second);
        Ok(host)
    }
}

fn unshared(size: Size, second: u64) -> Result<Rc<Host>, Failure> {
    Ok(Rc::new(Host {
        segment: private(&SEGMENT, size)?,
        annex: private(&ANNEX, size)?,
        lists: private(&LISTS, size)?,
        problem: None,
        is_segment_refused: false,
        inodes: [None; 3],
        second: Cell::new(second),
    }))
}

fn shared(path: &Path, size: Size, second: u64) -> Result<Rc<Host>, Failure> {
    let is_wanted = |(known, _): &&(PathBuf, _)| known.as_os_str() == path.as_os_str();
    let known = MAPPED.with_borrow(|mapped| mapped.iter().find(is_wanted).map(|(_, host)| host.clone()));
    let waits = known.as_ref().is_none_or(|known| known.problem.is_none());
    if let Some(known) = known.filter(|known| known.second.get() == second || is_current(known, path)) {
        return Ok(known);
    }
    let host = Rc::new(open(path, size, waits, second)?);
    MAPPED.with_borrow_mut(|mapped| {
        mapped.retain(|(other, known)| other != path && (known.problem.is_some() || is_current(known, other)));
        mapped.push((path.to_owned(), host.clone()));
    });
    Ok(host)
}

fn open(path: &Path, size: Size, waits: bool, second: u64) -> Result<Host, Failure> {
    static OWN_SEGMENT: OnceBox<Arc<Segment>> = OnceBox::new();
    static OWN_ANNEX: OnceBox<Arc<Annex>> = OnceBox::new();
    static OWN_LISTS: OnceBox<Arc<Lists>> = OnceBox::new();

    let segment = SEGMENT.open(path, size, waits).map_err(|error| refusal(path, &error));
    // Each of the two builds on what the other holds, so they are shared together or not at all.
    let both = segment.as_ref().map_err(Failure::clone).and_then(|(segment, _)| {
        let (annex_path, lists_path) = (beside(path, ANNEX_SUFFIX), beside(path, LISTS_SUFFIX));
        let size = segment.mapping.size;
        let annex = ANNEX.open(&annex_path, size, waits).map_err(|error| refusal(&annex_path, &error))?;
        let lists = LISTS.open(&lists_path, size, waits).map_err(|error| refusal(&lists_path, &error))?;
        Ok((annex, lists))
    });
    let (problem, is_segment_refused) = (both.as_ref().err().cloned(), segment.is_err());
    let (annex, lists) = both.ok().unzip();
    let (segment, segment_inode) = or_own(segment.ok(), &OWN_SEGMENT, &SEGMENT, size)?;
    let (annex, annex_inode) = or_own(annex, &OWN_ANNEX, &ANNEX, size)?;
    let (lists, lists_inode) = or_own(lists, &OWN_LISTS, &LISTS, size)?;
    let inodes = [segment_inode, annex_inode, lists_inode];
    Ok(Host { segment, annex, lists, problem, is_segment_refused, inodes, second: Cell::new(second) })
}

fn or_own<T>(
    opened: Option<(T, u64)>,
    own: &OnceBox<Arc<T>>,
    opening: &Opening<T>,
    size: Size,
) -> Result<(Arc<T>, Option<u64>), Failure> {
    match opened {
        Some((shared, inode)) => Ok((Arc::new(shared), Some(inode))),
        None => Ok((own.get_or_try_init(|| private(opening, size).map(Box::new))?.clone(), None)),
    }
}

fn private<T>(opening: &Opening<T>, setting: Size) -> Result<Arc<T>, Failure> {
    let size = (opening.size_within)(setting, usize::MAX).expect("any size fits in all memory");
    let mapped = Mapping::private(size).and_then(opening.adopt);
    mapped.map(Arc::new).map_err(|error| Failure::new(format!("cannot map memory: {error}")))
}

fn beside(segment: &Path, suffix: &str) -> PathBuf {
    let mut path = segment.as_os_str().to_owned();
    path.push(suffix);
    path.into()
}

fn is_current(host: &Host, path: &Path) -> bool {
    let is_at = |suffix, inode| beside(path, suffix).symlink_metadata().is_ok_and(|file| Some(file.ino()) == inode);
    ["", ANNEX_SUFFIX, LISTS_SUFFIX].into_iter().zip(host.inodes).all(|(suffix, inode)| is_at(suffix, inode))
}

fn refusal(path: &Path, error: &io::Error) -> Failure {
    Failure::new(format!("cannot use the shared memory at {}: {error}", path.display()))
}
