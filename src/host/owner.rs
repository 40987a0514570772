//! Who holds a lock, in a way that holds across pid namespaces and reboots.
//!
//! A thread that opens a segment draws a random id, and takes the kernel's lock on that byte of the file. The kernel
//! drops that when the process ends. So an id whose byte is not locked belongs to the dead.

use std::cell::{Ref, RefCell};
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;

/// Leaves a bit of a lock's word free, and keeps the byte's end within a file's offsets.
const ID_BITS: u32 = 62;

pub struct Owner {
    pub id: u64,
    /// None for memory of this process's own, and after a fork.
    file: RefCell<Option<File>>,
}

impl Owner {
    pub fn of_private_memory() -> Self {
        Self { id: 1, file: RefCell::new(None) }
    }

    /// None while somebody has the file to itself. No mapping may be made of this `File`, as that would keep the byte
    /// locked in a forked child.
    pub fn join(file: File) -> io::Result<Option<Self>> {
        let id = (random()? >> (u64::BITS - ID_BITS)).max(1);
        Ok(try_lock(&file, id, 1)?.then(|| Self { id, file: RefCell::new(Some(file)) }))
    }

    /// Succeeds only if nobody has joined, and keeps all others out until the file is closed.
    pub fn exclude_others(file: &File) -> io::Result<bool> {
        try_lock(file, 0, 0)
    }

    pub fn is_dead(&self, other: u64) -> bool {
        let is_unlocked = |file: &File| {
            byte_lock(file, libc::F_OFD_GETLK, other, 1)
                .is_ok_and(|found| found.l_type == libc::F_UNLCK as libc::c_short)
        };
        other != self.id && (other >> ID_BITS != 0 || self.file().as_deref().is_some_and(is_unlocked))
    }

    pub fn file(&self) -> Option<Ref<'_, File>> {
        Ref::filter_map(self.file.borrow(), Option::as_ref).ok()
    }

    /// In a forked child, whose copy of the descriptor would keep a dead parent's id alive.
    pub fn disown(&self) {
        self.file.take();
    }
}

pub fn random() -> io::Result<u64> {
    getrandom::u64().map_err(|_| io::Error::other("the system gave no random number"))
}

fn try_lock(file: &File, start: u64, length: u64) -> io::Result<bool> {
    match byte_lock(file, libc::F_OFD_SETLK, start, length) {
        Err(error) if matches!(error.raw_os_error(), Some(libc::EAGAIN | libc::EACCES)) => Ok(false),
        locked => locked.map(|_| true),
    }
}

/// A length of 0 reaches to every byte from the start on.
fn byte_lock(file: &File, command: i32, start: u64, length: u64) -> io::Result<libc::flock> {
    // SAFETY: all zeros is a valid structure, and counts from the file's start.
    let mut lock: libc::flock = unsafe { std::mem::zeroed() };
    (lock.l_type, lock.l_start, lock.l_len) = (libc::F_WRLCK as _, start as _, length as _);
    // SAFETY: the descriptor is open, and both commands take a pointer to this structure.
    if unsafe { libc::fcntl(file.as_raw_fd(), command, &raw mut lock) } == -1 {
        return Err(io::Error::last_os_error());
    }
    Ok(lock)
}
