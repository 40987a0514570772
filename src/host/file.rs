//! The file behind a named segment: where it is, who may use it, and creating it exactly once.

use std::borrow::Cow;
use std::ffi::{CStr, OsStr};
use std::fs::{File, Metadata, TryLockError};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use memmap2::MmapRaw;

use super::layout::Size;
use super::segment::Segment;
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

/// Maps the segment, and gives its inode. `size` applies only if it has to be created. Unless it `waits`,
/// it fails while another process is creating it.
pub fn open(path: &Path, size: Size, waits: bool) -> io::Result<(Segment, u64)> {
    let open = |create| {
        File::options().read(true).write(true).create(create).mode(0o600).custom_flags(libc::O_NOFOLLOW).open(path)
    };
    // Asking to create another user's file can fail with a vaguer error than the check below.
    let file = open(false).or_else(|_| open(true))?;
    check_ownership(&file.metadata()?, user_id())?;

    let mut magic = [0; 8];
    if file.read_exact_at(&mut magic, 0).is_ok() && magic != [0; 8] {
        return map(&file, size);
    }
    lock(&file, if waits { CREATION_WAIT } else { Duration::ZERO })?;
    let opened = map(&file, size);
    // The mapping keeps the file open, so closing it would not release the lock.
    file.unlock()?;
    opened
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

fn map(file: &File, size_if_new: Size) -> io::Result<(Segment, u64)> {
    if file.metadata()?.len() == 0 {
        allocate(file, size_if_new)?;
    }
    let metadata = file.metadata()?;
    let size = Size::exactly(metadata.len() as usize).ok_or_else(|| io::Error::other("it is not a Weir segment"))?;
    Ok((Segment::adopt(MmapRaw::map_raw(file)?, size)?, metadata.ino()))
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
