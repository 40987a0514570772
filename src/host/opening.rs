//! Opens a segment's file, and makes a new one where there is none that will do.
//!
//! A new segment is filled under another name and then renamed, by a process that has the old file to itself. So a
//! worker that dies meanwhile loses nothing, and nobody ever sees half a segment.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::contents::Contents;
use super::file::{self, Space};
use super::layout::{self, APART_UNTIL, Area, BOOT, FORMAT, JOURNAL, Layout, MADE_FOR_SIZE, SIZE};
use super::owner::Owner;
use super::segment::MAGIC;
use super::{Seed, Segment, Site, Size, kept};
use crate::time::{self, Micros};
use crate::{formats, migrate};

/// Long enough for another process to restore millions of counts.
const CREATION_WAIT: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Found {
    Nothing,
    OlderFormat,
    /// It lies on a disk, where a power cut may have left some of its pages unwritten.
    FromAnotherBoot,
    OtherSize,
    Current,
}

/// Unless it `waits`, it fails while another process is making the segment.
pub fn open(site: &Site, size: Size, waits: bool) -> io::Result<Segment> {
    let deadline = Instant::now() + CREATION_WAIT;
    let mut may_renew = true;
    for attempt in 0.. {
        let file = open_or_reserve(site)?;
        let found = examine(&file, size)?;
        let is_usable = !matches!(found, Found::Nothing | Found::OlderFormat);
        if found != Found::Current && (may_renew || !is_usable) && Owner::exclude_others(&file)? {
            if file::is_at(&file, &site.path) {
                may_renew = false;
                // A segment that cannot be replaced, for lack of room, goes on as it is.
                renew(&file, found, site, size).or_else(|error| if is_usable { Ok(()) } else { Err(error) })?;
            }
        } else if is_usable && let Some(owner) = Owner::join(file::open(&site.path, site.user)?)? {
            if file::is_at(&file, &site.path) && owner.file().is_some_and(|joined| file::is_at(&joined, &site.path)) {
                return Segment::map(&file, owner, size);
            }
        } else if waits {
            std::thread::sleep(Duration::from_millis(1));
        }
        if attempt >= 3 && (!waits || Instant::now() > deadline) {
            break;
        }
    }
    Err(io::Error::other("another process keeps it locked"))
}

/// Why `open` would fail, as far as can be told without creating anything.
pub fn foresee(site: &Site, size: Size) -> io::Result<()> {
    match file::open(&site.path, site.user).and_then(|file| examine(&file, size)) {
        Ok(Found::Nothing) => {}
        Ok(Found::OlderFormat) => return Ok(()),
        Ok(_) => return open(site, size, true).map(drop),
        Err(error) if error.kind() == ErrorKind::NotFound => {}
        Err(error) => return Err(error),
    }
    let space = Space::at(site.folder())?;
    if !site.user.can_write_in(site.folder()) {
        return Err(io::Error::other("its folder cannot be written"));
    }
    match file::open(&file::beside(&site.path, "+new"), site.user) {
        Err(error) if error.kind() != ErrorKind::NotFound => Err(io::Error::other(format!("its +new file: {error}"))),
        _ => space.require(Segment::bytes_to_start(&Layout::new(Area::ALL.map(|area| area.room_for(size))), 1)),
    }
}

/// Until when root has counts in a segment of its own, which it made before it counted with the web server's user.
pub fn apart_until(own: &Site) -> Micros {
    let Ok(file) = file::open(&own.path, own.user) else { return kept::apart_until(own) };
    match examine(&file, Size::DEFAULT) {
        Ok(Found::Nothing) => kept::apart_until(own),
        Ok(Found::OlderFormat) => {
            let until = read_older(&file, own).map_or(0, |contents| contents.apart_until);
            if until <= time::unix_now() {
                file::remove(&own.path, own.user);
                remove_older_files(own);
            }
            until
        }
        Ok(_) => file::read_words(&file, APART_UNTIL..APART_UNTIL + 1).map_or(0, |words| words[0]),
        Err(_) => 0,
    }
}

fn open_or_reserve(site: &Site) -> io::Result<File> {
    match file::open(&site.path, site.user) {
        Err(error) if error.kind() == ErrorKind::NotFound => match file::create(&site.path, site.user) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => file::open(&site.path, site.user),
            created => created,
        },
        opened => opened,
    }
}

fn examine(file: &File, size: Size) -> io::Result<Found> {
    let header = match file::read_words(file, 0..JOURNAL.start) {
        Err(_) if file.metadata()?.len() == 0 => return Ok(Found::Nothing),
        Ok(header) if header[layout::MAGIC] == 0 => return Ok(Found::Nothing),
        Ok(header) if header[layout::MAGIC] == MAGIC => header,
        _ => return Err(io::Error::other("it is not a Weir segment")),
    };
    if migrate::segment::reads(header[FORMAT]) {
        Ok(Found::OlderFormat)
    } else if header[FORMAT] != formats::SEGMENT {
        Err(io::Error::other("it is in a format that this build of Weir cannot read"))
    } else if header[BOOT] != 0 && this_boot().is_some_and(|boot| boot != header[BOOT]) {
        Ok(Found::FromAnotherBoot)
    } else if [header[SIZE], header[MADE_FOR_SIZE]] != [size.extents() as u64; 2] {
        Ok(Found::OtherSize)
    } else {
        Ok(Found::Current)
    }
}

/// Puts a new segment in the place of `old`, with all that is still live.
fn renew(old: &File, found: Found, site: &Site, size: Size) -> io::Result<()> {
    let restored = if matches!(found, Found::Nothing | Found::FromAnotherBoot) { kept::restore(site) } else { None };
    let contents = match (restored, found) {
        (Some(contents), _) => contents,
        (None, Found::Nothing) => Contents::new(Seed::draw()?),
        (None, Found::OlderFormat) => read_older(old, site)?,
        (None, _) => Contents::of(&Segment::map(old, Owner::of_private_memory(), size)?)?,
    };
    let path = file::beside(&site.path, "+new");
    let build = || {
        let new = file::create_anew(&path, site.user)?;
        let owner = Owner::join(file::open(&path, site.user)?)?.ok_or(ErrorKind::WouldBlock)?;
        let segment = contents.to_segment(&new, owner, size)?;
        // Containers on one tmpfs may each be told of a boot of their own.
        segment.word(BOOT).store(this_boot().filter(|_| !file::is_in_memory(&new)).unwrap_or(0), Relaxed);
        kept::start(&segment, site, &contents);
        file::rename(&path, &site.path, site.user)
    };
    let mut built = build();
    if found == Found::OlderFormat && built.as_ref().is_err_and(|error| error.kind() == ErrorKind::StorageFull) {
        remove_older_files(site);
        built = build();
    }
    match built {
        Ok(()) => remove_older_files(site),
        Err(_) => file::remove(&path, site.user),
    }
    built
}

fn read_older(file: &File, site: &Site) -> io::Result<Contents> {
    migrate::segment::read(file, |suffix| file::open(&file::beside(&site.path, suffix), site.user).ok())
}

fn remove_older_files(site: &Site) {
    migrate::segment::SIDE_FILES.iter().for_each(|suffix| file::remove(&file::beside(&site.path, suffix), site.user));
}

fn this_boot() -> Option<u64> {
    Some(Seed([0; 2]).tag(&[&std::fs::read("/proc/sys/kernel/random/boot_id").ok()?]) | 1)
}
