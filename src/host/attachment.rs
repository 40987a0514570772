//! Finds a store's segment on first use, and keeps it mapped from one request to the next.
//!
//! Once a second it looks at the file again. Otherwise, after the file was removed, old workers would go on
//! counting in a segment that new workers cannot see.

use std::cell::{Cell, Ref, RefCell};
use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use once_cell::race::OnceBox;

use super::file::{self, Place};
use super::layout::Size;
use super::segment::Segment;
use crate::failure::Failure;
use crate::time;

thread_local! {
    static MAPPED: RefCell<HashMap<PathBuf, Rc<Attached>>> = RefCell::default();
}

pub struct Attached {
    pub segment: Arc<Segment>,
    /// Why the named segment could not be used. `segment` is then this process's own.
    pub refusal: Option<Failure>,
    inode: Option<u64>,
    checked_in: Cell<u64>,
}

pub struct Attachment {
    /// None for a segment that belongs to this attachment alone.
    name: Option<String>,
    place: Place,
    current: RefCell<Option<Rc<Attached>>>,
}

impl Attachment {
    pub fn new(name: Option<String>, place: Place) -> Self {
        Self { name, place, current: RefCell::new(None) }
    }

    pub fn path(&self) -> Option<PathBuf> {
        self.name.as_deref().map(|name| self.place.path(name))
    }

    /// Fails only if the process cannot even map private memory.
    #[inline]
    pub fn get(&self) -> Result<Rc<Attached>, Failure> {
        let second = time::coarse_second();
        match Ref::filter_map(self.current.borrow(), Option::as_ref) {
            Ok(current) if current.checked_in.get() == second || self.name.is_none() => return Ok(current.clone()),
            _ => {}
        }
        let attached = match self.path() {
            Some(path) => attach(path, self.place.size, second)?,
            None => Rc::new(Attached {
                segment: private(self.place.size)?,
                refusal: None,
                inode: None,
                checked_in: Cell::new(second),
            }),
        };
        self.current.replace(Some(attached.clone()));
        Ok(attached)
    }
}

fn attach(path: PathBuf, size: Size, second: u64) -> Result<Rc<Attached>, Failure> {
    let known = MAPPED.with_borrow(|mapped| mapped.get(&path).cloned());
    let was_refused = known.as_ref().is_some_and(|known| known.refusal.is_some());
    if let Some(known) = known.filter(|known| known.checked_in.get() == second || is_current(known, &path)) {
        known.checked_in.set(second);
        return Ok(known);
    }
    let (segment, inode, refusal) = match file::open(&path, size, !was_refused) {
        Ok((segment, inode)) => (Arc::new(segment), Some(inode), None),
        Err(error) => {
            let refusal = Failure::new(format!("cannot use the shared memory at {}: {error}", path.display()));
            (process_wide(size)?, None, Some(refusal))
        }
    };
    let attached = Rc::new(Attached { segment, refusal, inode, checked_in: Cell::new(second) });
    MAPPED.with_borrow_mut(|mapped| {
        mapped.retain(|path, known| known.refusal.is_some() || is_current(known, path));
        mapped.insert(path, attached.clone());
    });
    Ok(attached)
}

fn is_current(attached: &Attached, path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|file| Some(file.ino()) == attached.inode)
}

fn process_wide(size: Size) -> Result<Arc<Segment>, Failure> {
    static SEGMENT: OnceBox<Arc<Segment>> = OnceBox::new();
    SEGMENT.get_or_try_init(|| private(size).map(Box::new)).cloned()
}

fn private(size: Size) -> Result<Arc<Segment>, Failure> {
    Segment::private(size).map(Arc::new).map_err(|error| Failure::new(format!("cannot map memory: {error}")))
}
