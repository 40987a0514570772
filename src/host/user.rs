//! The Unix user whose segment it is.

use std::ffi::CString;
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct User {
    pub id: u32,
    /// Set where root stands in for this user.
    group: Option<u32>,
}

pub fn user_id() -> u32 {
    // SAFETY: geteuid takes nothing and cannot fail.
    unsafe { libc::geteuid() }
}

impl User {
    pub fn current() -> Self {
        Self { id: user_id(), group: None }
    }

    /// For root to act as. A number needs no entry in the user database, as is usual in a container.
    pub fn named(name: &[u8]) -> Option<Self> {
        if let Some(id) = str::from_utf8(name).ok()?.parse().ok().filter(|&id| id != u32::MAX) {
            return Some(Self { id, group: Some(id) });
        }
        let (name, mut entry) = (CString::new(name).ok()?, MaybeUninit::uninit());
        let (mut texts, mut found) = (vec![0; 16 << 10], std::ptr::null_mut());
        // SAFETY: the buffers outlive the call, which leaves `found` null or pointing to the filled entry.
        let entry = unsafe {
            libc::getpwnam_r(name.as_ptr(), entry.as_mut_ptr(), texts.as_mut_ptr(), texts.len(), &mut found);
            found.as_ref()?
        };
        Some(Self { id: entry.pw_uid, group: Some(entry.pw_gid) })
    }

    /// Does the work with this user's rights to files. So no file or link that the user puts in the way can make root
    /// write where the user could not.
    pub fn act<T>(self, work: impl FnOnce() -> T) -> T {
        struct Restore(FileIds);
        impl Drop for Restore {
            fn drop(&mut self) {
                self.0.assume();
            }
        }
        let _restore = self.group.map(|group| Restore(FileIds { user: self.id, group }.assume()));
        work()
    }

    /// False too where root cannot take on the user's rights, as in a container that has dropped its capabilities.
    pub fn can_write_in(self, folder: &Path) -> bool {
        let Ok(folder) = CString::new(folder.join(".").as_os_str().as_bytes()) else { return false };
        self.act(|| {
            let is_acting = self.group.is_none_or(|group| FileIds { user: self.id, group }.assume().user == self.id);
            // SAFETY: the path is a C string.
            is_acting && unsafe { libc::faccessat(libc::AT_FDCWD, folder.as_ptr(), libc::W_OK, libc::AT_EACCESS) } == 0
        })
    }
}

/// The ids by which the kernel checks this thread's access to files.
#[derive(Clone, Copy)]
struct FileIds {
    user: u32,
    group: u32,
}

impl FileIds {
    /// Returns the ones from before, which stay if the kernel refuses.
    #[cfg(target_os = "linux")]
    fn assume(self) -> Self {
        // SAFETY: both calls take a number, and concern this thread alone.
        unsafe { Self { group: libc::setfsgid(self.group) as u32, user: libc::setfsuid(self.user) as u32 } }
    }

    #[cfg(not(target_os = "linux"))]
    fn assume(self) -> Self {
        Self { user: user_id(), group: self.group }
    }
}
