//! From the INI settings to a segment's user and files.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::user::User;
use super::{Seed, Size, opening};
use crate::input::{self, Invalid};
use crate::time::{self, Micros};

const SHARED_MEMORY: &str = "/dev/shm";
const WEB_USERS: [&[u8]; 2] = [b"www-data", b"apache"];
const DATA_FOLDER: &str = "/var/lib/weir";
pub(super) const LAST_DATA_FOLDER: &str = "/var/tmp";

/// The settings. An empty one stands for its default. Every request clones them, which allocates nothing.
#[derive(Clone, PartialEq, Eq)]
pub struct Place {
    directory: Option<Rc<[u8]>>,
    pub size: Size,
    /// None if root shares with nobody.
    user: Option<Rc<[u8]>>,
    /// None if no count is kept.
    data_directory: Option<Rc<[u8]>>,
}

/// Where one segment is, as this process finds things now.
#[derive(Clone)]
pub struct Site {
    pub(super) user: User,
    pub path: PathBuf,
    /// Where its kept counts may be, best first.
    pub(super) kept_paths: Vec<PathBuf>,
    /// Why root does not count with the web server's user, if there is one.
    pub(super) apart: Option<Apart>,
}

#[derive(Clone, Copy)]
pub(super) enum Apart {
    NoSuchUser,
    CannotActAs(User),
    HasCountsUntil(Micros),
}

impl Default for Place {
    fn default() -> Self {
        Self { directory: None, size: Size::DEFAULT, user: None, data_directory: None }
    }
}

impl Place {
    /// Reads `weir.local_directory` and `weir.local_size`.
    pub fn parse(directory: &[u8], size: &[u8]) -> Result<Self, Invalid> {
        let directory = Some(folder("weir.local_directory", directory)?).filter(|path| !path.is_empty());
        Ok(Self { directory, size: Size::parse(size)?, ..Self::default() })
    }

    /// Reads `weir.data_directory`.
    pub fn keeping_counts_in(self, directory: &[u8]) -> Result<Self, Invalid> {
        Ok(Self { data_directory: Some(folder("weir.data_directory", directory)?), ..self })
    }

    /// Reads `weir.local_user`.
    pub fn with_root_as(self, user: &[u8]) -> Self {
        Self { user: Some(user.trim_ascii().into()), ..self }
    }

    pub(super) fn site(&self, name: &str) -> Site {
        let own = self.site_of(User::current(), name);
        let web_user = match self.user.as_deref().filter(|_| own.user.id == 0) {
            None => None,
            Some([]) => WEB_USERS.into_iter().find_map(User::named),
            Some(name) => match User::named(name) {
                None => return Site { apart: Some(Apart::NoSuchUser), ..own },
                found => found,
            },
        };
        let Some(user) = web_user.filter(|user| user.id != 0) else { return own };
        let shared = self.site_of(user, name);
        if !user.can_write_in(shared.folder()) {
            return Site { apart: Some(Apart::CannotActAs(user)), ..own };
        }
        match opening::apart_until(&own) {
            until if until > time::unix_now() => Site { apart: Some(Apart::HasCountsUntil(until)), ..own },
            _ => shared,
        }
    }

    fn site_of(&self, user: User, name: &str) -> Site {
        let (name, folder) = (format!("weir-{}-{name}", user.id), self.folder_for(user));
        let mut kept_name = format!("{name}+kept");
        // Segments of one name in two folders are two hosts.
        if folder != Path::new(SHARED_MEMORY) {
            kept_name += &format!("-{:016x}", Seed([0; 2]).tag(&[folder.as_os_str().as_bytes()]));
        }
        let data_folders = match self.data_directory.as_deref() {
            None => vec![],
            Some([]) => vec![Path::new(DATA_FOLDER), Path::new(LAST_DATA_FOLDER)],
            Some(given) => vec![Path::new(OsStr::from_bytes(given))],
        };
        let kept_paths = data_folders.into_iter().map(|folder| folder.join(&kept_name)).collect();
        Site { user, path: folder.join(name), kept_paths, apart: None }
    }

    fn folder_for(&self, user: User) -> PathBuf {
        if let Some(directory) = &self.directory {
            return Path::new(OsStr::from_bytes(directory)).components().collect();
        }
        // TMPDIR comes last, as a script and a web server's workers seldom agree on it.
        let folders = [SHARED_MEMORY.into(), "/tmp".into(), std::env::temp_dir()];
        folders.into_iter().find(|folder| user.can_write_in(folder)).unwrap_or_else(|| SHARED_MEMORY.into())
    }
}

impl Site {
    pub fn user_id(&self) -> u32 {
        self.user.id
    }

    /// An empty file only reserves the name.
    pub fn exists(&self) -> bool {
        self.path.symlink_metadata().is_ok_and(|file| file.len() > 0)
    }

    /// Of another user's segment of the same name.
    pub(super) fn path_for(&self, user: u32) -> PathBuf {
        let name = self.path.file_name().unwrap_or_default().to_string_lossy();
        self.path.with_file_name(name.replacen(&self.user.id.to_string(), &user.to_string(), 1))
    }

    pub(super) fn folder(&self) -> &Path {
        self.path.parent().expect("a segment's path has a folder")
    }
}

fn folder(setting: &'static str, given: &[u8]) -> Result<Rc<[u8]>, Invalid> {
    match given.trim_ascii() {
        path @ ([] | [b'/', ..]) => Ok(path.into()),
        // A relative one would differ between a web server's workers and a script.
        _ => Err(Invalid::range(setting, "an absolute path", input::quoted(given))),
    }
}
