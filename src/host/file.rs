//! The files behind a named segment: where they are, who may use them, and creating each exactly once.

use std::borrow::Cow;
use std::ffi::{CStr, CString, OsStr};
use std::fs::{File, Metadata, TryLockError};
use std::io;
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use memmap2::MmapRaw;

use super::layout::Size;
use super::mapping::Mapping;
use crate::input::{self, Invalid};

/// Long enough for another process to allocate a large segment.
const CREATION_WAIT: Duration = Duration::from_secs(2);

pub fn user_id() -> u32 {
    // SAFETY: geteuid takes nothing and cannot fail.
    unsafe { libc::geteuid() }
}

pub const DEFAULT_DIRECTORY: &CStr = if cfg!(target_os = "linux") { c"/dev/shm" } else { c"/tmp" };

/// Where a host's segments are, and how large a new one is.
pub struct Place {
    directory: Cow<'static, [u8]>,
    pub size: Size,
}

impl Default for Place {
    fn default() -> Self {
        Self { directory: DEFAULT_DIRECTORY.to_bytes().into(), size: Size::DEFAULT }
    }
}

impl Place {
    /// Reads `weir.local_directory` and `weir.local_size`.
    pub fn parse(directory: &[u8], size: &[u8]) -> Result<Self, Invalid> {
        let mut place = Self { size: Size::parse(size)?, ..Self::default() };
        match directory.trim_ascii() {
            given if given.is_empty() || *given == *place.directory => {}
            // A relative one would differ between a web server's workers and a script.
            given if given.starts_with(b"/") => place.directory = given.to_vec().into(),
            _ => return Err(Invalid::range("weir.local_directory", "an absolute path", input::quoted(directory))),
        }
        Ok(place)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        Path::new(OsStr::from_bytes(&self.directory)).join(format!("weir-{}-{name}", user_id()))
    }
}

/// What to map a file as, and how large to make it.
pub struct Opening<T> {
    pub adopt: fn(Mapping) -> io::Result<T>,
    /// The size for a new file, given the bytes that its file system has free. None if those are too few.
    pub size_within: fn(Size, usize) -> Option<Size>,
}

impl<T> Opening<T> {
    /// Maps the file, and gives its inode. Unless it `waits`, it fails while another process is creating it.
    pub fn open(&self, path: &Path, setting: Size, waits: bool) -> io::Result<(T, u64)> {
        let open = |create| {
            File::options().read(true).write(true).create(create).mode(0o600).custom_flags(libc::O_NOFOLLOW).open(path)
        };
        // Asking to create another user's file can fail with a vaguer error than the check below.
        let file = open(false).or_else(|_| open(true))?;
        check_ownership(&file.metadata()?, user_id())?;

        let mut magic = [0; 8];
        if file.read_exact_at(&mut magic, 0).is_ok() && magic != [0; 8] {
            return self.map(&file);
        }
        lock(&file, if waits { CREATION_WAIT } else { Duration::ZERO })?;
        let opened = self.allocate_if_empty(&file, path, setting).and_then(|()| self.map(&file));
        // The mapping keeps the file open, so closing it would not release the lock.
        file.unlock()?;
        opened
    }

    /// Why `open` would fail, as far as can be told without creating anything.
    pub fn foresee(&self, path: &Path, setting: Size) -> io::Result<()> {
        match path.symlink_metadata() {
            Ok(file) if file.len() > 0 => self.open(path, setting, true).map(drop),
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
            _ => self.size_for(path, setting).map(drop),
        }
    }

    fn allocate_if_empty(&self, file: &File, path: &Path, setting: Size) -> io::Result<()> {
        if file.metadata()?.len() == 0 { allocate(file, self.size_for(path, setting)?) } else { Ok(()) }
    }

    /// Asks first, as an allocation that fails would fill the file system for a moment, and fail others' writes.
    fn size_for(&self, path: &Path, setting: Size) -> io::Result<Size> {
        let free = free_bytes(path.parent().expect("a segment's path has a folder"))?;
        (self.size_within)(setting, free).ok_or_else(|| {
            let advice = "free some, lower weir.local_size or change weir.local_directory";
            io::Error::other(format!("only {} MB are free there: {advice}", free >> 20))
        })
    }

    fn map(&self, file: &File) -> io::Result<(T, u64)> {
        let metadata = file.metadata()?;
        let size =
            Size::exactly(metadata.len() as usize).ok_or_else(|| io::Error::other("it is not a Weir segment"))?;
        Ok(((self.adopt)(Mapping::new(MmapRaw::map_raw(file)?, size))?, metadata.ino()))
    }
}

fn free_bytes(folder: &Path) -> io::Result<usize> {
    let (folder, mut facts) = (CString::new(folder.as_os_str().as_bytes())?, MaybeUninit::<libc::statvfs>::uninit());
    // SAFETY: the path is a C string, and the structure is read only if the call has filled it.
    let facts = unsafe {
        if libc::faccessat(libc::AT_FDCWD, folder.as_ptr(), libc::W_OK, libc::AT_EACCESS) != 0
            || libc::statvfs(folder.as_ptr(), facts.as_mut_ptr()) != 0
        {
            return Err(io::Error::last_os_error());
        }
        facts.assume_init()
    };
    // A file system without a stated size reports no blocks at all.
    Ok(if facts.f_blocks == 0 { usize::MAX } else { (facts.f_bavail as usize).saturating_mul(facts.f_frsize as usize) })
}

fn check_ownership(file: &Metadata, user: u32) -> io::Result<()> {
    if file.uid() != user {
        Err(io::Error::other(format!("another user (uid {}) owns it", file.uid())))
    } else if file.mode() & 0o022 != 0 {
        Err(io::Error::other(format!("other users can write to it (mode {:o})", file.mode() & 0o777)))
    } else if !file.is_file() || file.nlink() > 1 {
        Err(io::Error::other("it is not a plain file with a single name"))
    } else {
        Ok(())
    }
}

fn lock(file: &File, wait: Duration) -> io::Result<()> {
    let deadline = Instant::now() + wait;
    loop {
        match file.try_lock() {
            Err(TryLockError::WouldBlock) if Instant::now() < deadline => {
                std::thread::sleep(Duration::from_micros(200))
            }
            Err(TryLockError::WouldBlock) => return Err(io::Error::other("another process keeps it locked")),
            locked => return Ok(locked?),
        }
    }
}

/// Backs every page now, because touching one that the file system cannot supply is a SIGBUS. The length is
/// set only once all are backed.
#[cfg(target_os = "linux")]
fn allocate(file: &File, size: Size) -> io::Result<()> {
    use std::os::fd::AsRawFd;
    loop {
        // SAFETY: the descriptor is open for as long as `file` lives.
        match unsafe { libc::posix_fallocate(file.as_raw_fd(), 0, size.bytes() as libc::off_t) } {
            0 => return Ok(()),
            libc::EINTR => {}
            code => return Err(io::Error::from_raw_os_error(code)),
        }
    }
}

#[cfg(not(target_os = "linux"))]
fn allocate(file: &File, size: Size) -> io::Result<()> {
    file.set_len(size.bytes() as u64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_that_another_user_owns_is_refused() {
        let file = std::fs::metadata("/etc/passwd").unwrap();
        assert!(check_ownership(&file, file.uid()).is_ok());
        let refusal = check_ownership(&file, file.uid() + 1).unwrap_err();
        assert_eq!(refusal.to_string(), format!("another user (uid {}) owns it", file.uid()));
    }
}
