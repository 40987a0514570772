//! The system calls on Weir's files, which lie in folders that other users can write to.

use std::ffi::CString;
use std::fs::{File, Metadata, OpenOptions};
use std::io::{self, ErrorKind};
use std::mem::MaybeUninit;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use super::user::User;

/// Longer than any segment.
const ENDLESS: u64 = 32 << 30;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Read,
    Write,
}

/// Opens a file that only this user can have written. It never waits, as it would for a pipe or a lease.
pub fn open(path: &Path, user: User) -> io::Result<File> {
    open_trusted(path, user, Access::Write, 0o022)
}

/// The same, but its group may write too, as Kubernetes arranges for every file on the volumes of a pod with an fsGroup.
pub fn open_on_volume(path: &Path, user: User, access: Access) -> io::Result<File> {
    open_trusted(path, user, access, 0o002)
}

fn open_trusted(path: &Path, user: User, access: Access, refused_mode: u32) -> io::Result<File> {
    user.act(|| {
        // First, so that another user's file is not even opened. Then again, as it may have been swapped.
        check_trust(&path.symlink_metadata()?, user, refused_mode)?;
        let file = options().write(access == Access::Write).open(path)?;
        check_trust(&file.metadata()?, user, refused_mode)?;
        Ok(file)
    })
}

/// Fails if anything has that name.
pub fn create(path: &Path, user: User) -> io::Result<File> {
    user.act(|| options().create_new(true).mode(0o600).open(path))
}

/// Makes an empty file in place of any that the user has there.
pub fn create_anew(path: &Path, user: User) -> io::Result<File> {
    remove(path, user);
    create(path, user).map_err(|error| {
        let cause = open(path, user).err().filter(|_| error.kind() == ErrorKind::AlreadyExists).unwrap_or(error);
        io::Error::new(cause.kind(), format!("cannot make {}: {cause}", path.display()))
    })
}

pub fn remove(path: &Path, user: User) {
    let is_users = |file: Metadata| file.uid() == user.id;
    let _ = user.act(|| if path.symlink_metadata().is_ok_and(is_users) { std::fs::remove_file(path) } else { Ok(()) });
}

pub fn rename(from: &Path, to: &Path, user: User) -> io::Result<()> {
    user.act(|| std::fs::rename(from, to))
}

/// No segment's name has a plus sign, so every suffix starts with one.
pub fn beside(path: &Path, suffix: &str) -> PathBuf {
    let mut path = path.as_os_str().to_owned();
    path.push(suffix);
    path.into()
}

pub fn is_at(file: &File, path: &Path) -> bool {
    let identity = |file: Metadata| (file.dev(), file.ino());
    file.metadata().is_ok_and(|file| path.symlink_metadata().map(identity).ok() == Some(identity(file)))
}

pub fn is_removed(file: &File) -> bool {
    file.metadata().is_ok_and(|file| file.nlink() == 0)
}

pub fn is_in_memory(file: &File) -> bool {
    const TMPFS: u64 = 0x0102_1994;
    let mut facts = MaybeUninit::<libc::statfs>::uninit();
    // SAFETY: the descriptor is open, and the structure is read only if the call has filled it.
    unsafe { libc::fstatfs(file.as_raw_fd(), facts.as_mut_ptr()) == 0 && facts.assume_init().f_type as u64 == TMPFS }
}

/// Has the system begin to write the file to its disk, so that a later sync has little left to wait for.
#[cfg(target_os = "linux")]
pub fn start_writing_back(file: &File) {
    // SAFETY: the descriptor is open for as long as `file` lives.
    unsafe { libc::sync_file_range(file.as_raw_fd(), 0, 0, libc::SYNC_FILE_RANGE_WRITE) };
}

#[cfg(not(target_os = "linux"))]
pub fn start_writing_back(_: &File) {}

pub fn read_words(file: &File, words: Range<usize>) -> io::Result<Vec<u64>> {
    let mut bytes = vec![0; words.len() * 8];
    file.read_exact_at(&mut bytes, words.start as u64 * 8)?;
    Ok(bytes.as_chunks().0.iter().copied().map(u64::from_ne_bytes).collect())
}

fn options() -> OpenOptions {
    let mut options = File::options();
    options.read(true).write(true).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK);
    options
}

fn check_trust(file: &Metadata, user: User, refused_mode: u32) -> io::Result<()> {
    if file.uid() != user.id {
        Err(io::Error::other(format!("another user (uid {}) owns it", file.uid())))
    } else if file.is_symlink() {
        Err(io::Error::other("it is a symbolic link"))
    } else if !file.is_file() || file.nlink() > 1 {
        Err(io::Error::other("it is not a plain file with a single name"))
    } else if file.mode() & refused_mode != 0 {
        Err(io::Error::other(format!("other users can write to it (mode {:o})", file.mode() & 0o777)))
    } else {
        Ok(())
    }
}

/// A file system's bytes.
pub struct Space {
    pub free: usize,
    pub total: usize,
}

impl Space {
    pub fn of(file: &File) -> io::Result<Self> {
        // SAFETY: the descriptor is open, and the pointer is to a whole structure.
        Self::ask(|facts| unsafe { libc::fstatvfs(file.as_raw_fd(), facts) })
    }

    pub fn at(folder: &Path) -> io::Result<Self> {
        let folder = CString::new(folder.as_os_str().as_bytes())?;
        // SAFETY: the path is a C string, and the pointer is to a whole structure.
        Self::ask(|facts| unsafe { libc::statvfs(folder.as_ptr(), facts) })
    }

    fn ask(call: impl FnOnce(*mut libc::statvfs) -> i32) -> io::Result<Self> {
        let mut facts = MaybeUninit::uninit();
        if call(facts.as_mut_ptr()) != 0 {
            return Err(io::Error::last_os_error());
        }
        // SAFETY: the call has filled it.
        let facts = unsafe { facts.assume_init() };
        // A file system without a stated size reports no blocks at all.
        let bytes = |blocks| match facts.f_blocks {
            0 => usize::MAX,
            _ => (blocks as usize).saturating_mul(facts.f_frsize as usize),
        };
        Ok(Self { free: bytes(facts.f_bavail), total: bytes(facts.f_blocks) })
    }

    /// A table leaves an eighth of its file system, up to 16 MB, to the spill and to other programs.
    pub fn free_for_table(&self) -> usize {
        self.free.saturating_sub((16 << 20).min(self.total / 8))
    }

    pub fn require(&self, bytes: usize) -> io::Result<()> {
        if self.free >= bytes {
            return Ok(());
        }
        let cause = format!("only {} KB are free there: free some, or change weir.local_directory", self.free >> 10);
        Err(io::Error::new(ErrorKind::StorageFull, cause))
    }
}

/// Puts memory behind these words, and lengthens the file if need be. Their values stay.
pub fn allocate(file: &File, words: Range<usize>) -> io::Result<()> {
    require_length(words.end as u64 * 8)?;
    #[cfg(target_os = "linux")]
    loop {
        let (start, length) = ((words.start * 8) as libc::off_t, (words.len() * 8) as libc::off_t);
        // SAFETY: the descriptor is open for as long as `file` lives.
        if length == 0 || unsafe { libc::fallocate(file.as_raw_fd(), 0, start, length) } == 0 {
            return Ok(());
        }
        let error = io::Error::last_os_error();
        match error.raw_os_error() {
            Some(libc::EINTR) => {}
            Some(libc::EOPNOTSUPP) => break,
            _ => return Err(error),
        }
    }
    // One length for all, so that no worker shortens the file under another.
    Space::of(file)?.require(words.len() * 8)?;
    require_length(ENDLESS)?;
    file.set_len(ENDLESS)
}

pub fn write_at(file: &File, bytes: &[u8], offset: u64) -> io::Result<()> {
    require_length(offset + bytes.len() as u64)?;
    file.write_all_at(bytes, offset)
}

/// The system ends a process that makes a file longer than its limit.
fn require_length(bytes: u64) -> io::Result<()> {
    let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: libc::RLIM_INFINITY };
    // SAFETY: the pointer is to a live rlimit.
    unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit) };
    if bytes <= limit.rlim_cur {
        return Ok(());
    }
    let cause = format!("this process may make no file longer than {} KB: raise `ulimit -f`", limit.rlim_cur >> 10);
    Err(io::Error::new(ErrorKind::FileTooLarge, cause))
}
