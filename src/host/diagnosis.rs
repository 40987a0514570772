//! What is wrong with a host, and cannot be put right from inside PHP. Each finding is a sentence with its remedy.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;

use super::file::{self, Access, Space};
use super::layout::{EXTENT_BYTES, PREFIXES_MARKED};
use super::place::Apart;
use super::{Attachment, Host, Seed, Site, kept};

/// The share of a table in use from which it counts as nearly full.
const NEARLY_FULL: f64 = 0.8;
/// An application may have a prefix for each tenant.
const MOST_PREFIXES_MARKED: u64 = 64;

impl Host {
    /// Leaves an empty file by which other users, who cannot read the segment, can tell that it counts this prefix.
    #[cold]
    pub fn mark_prefix(&self, prefix: &[u8]) {
        if let Some(site) = &self.site
            && self.segment.word(PREFIXES_MARKED).fetch_add(1, Relaxed) < MOST_PREFIXES_MARKED
        {
            let _ = file::create(&file::beside(&site.path, &mark_of(prefix)), site.user);
        }
    }
}

impl Attachment {
    /// `prefix` is given for a store that counts in the table. `host` has been swept of what has expired.
    pub fn diagnose(&self, host: &Host, prefix: Option<&[u8]>) -> Vec<String> {
        let (site, mut findings) = (self.site(), Vec::new());
        let problem = self.foresee_problem().or_else(|| host.problem.clone());
        if let Some(problem) = &problem {
            let when = if prefix.is_some() { "" } else { " in an outage" };
            findings.push(format!(
                "Shared memory cannot be used, so{when} each process counts by itself: {problem}. \
                 Check weir.local_directory."
            ));
        }
        findings.extend(lack_of_room(host, site.as_ref()));
        if let (Some(site), Some(prefix), None) = (&site, prefix, problem) {
            findings.extend(second_users(site, prefix));
            findings.extend(loss_at_reboot(host, site));
        }
        findings.extend(site.and_then(|site| root_apart(&site, prefix.is_some())));
        findings
    }
}

fn lack_of_room(host: &Host, site: Option<&Site>) -> Option<String> {
    let (used, total) = host.segment.table_bytes();
    let free = site.and_then(|site| Space::at(site.folder()).ok()).map_or(usize::MAX, |space| space.free_for_table());
    let reachable = (host.segment.extents() * EXTENT_BYTES).saturating_add(free);
    let remedy = if used as f64 >= NEARLY_FULL * total as f64 {
        "Raise weir.local_size".to_owned()
    } else if used as f64 >= NEARLY_FULL * reachable as f64 {
        format!("Make more room in {}, as with Docker's --shm-size", site?.folder().display())
    } else {
        return None;
    };
    Some(format!("Shared memory is nearly full, and new clients will soon share counters. {remedy}."))
}

fn second_users(site: &Site, prefix: &[u8]) -> Option<String> {
    let has_counts = |entry: std::fs::DirEntry| {
        let user = entry.metadata().ok()?.uid();
        let is_mark = entry.path() == file::beside(&site.path_for(user), &mark_of(prefix));
        (is_mark && user != site.user.id && site.path_for(user).exists()).then(|| format!("uid {user}"))
    };
    let mut users: Vec<_> = site.folder().read_dir().ok()?.flatten().filter_map(has_counts).collect();
    users.sort();
    (!users.is_empty()).then(|| {
        format!(
            "Another Unix user ({}) has counts of its own under this prefix, and so is admitted the whole limit again. \
             If that is the same application, run all of it as one user, or use Redis.",
            users.join(", ")
        )
    })
}

fn root_apart(site: &Site, counts_in_table: bool) -> Option<String> {
    let cause = match site.apart? {
        Apart::NoSuchUser => "weir.local_user names no user of this host. Correct it".to_owned(),
        // Where root is alone, as in many containers, this is no fault.
        Apart::CannotActAs(user) if counts_in_table && site.path_for(user.id).exists() => {
            format!("it cannot make files as uid {} in {}. Run it as that user", user.id, site.folder().display())
        }
        Apart::HasCountsUntil(until) if counts_in_table => {
            let until = jiff::Timestamp::from_second((until / crate::time::SECOND) as i64).ok()?;
            format!("its own segment has counts that last until {until}. It joins that user's by itself then")
        }
        _ => return None,
    };
    Some(format!("Root counts apart from the web server's user, because {cause}."))
}

fn loss_at_reboot(host: &Host, site: &Site) -> Option<String> {
    if site.kept_paths.is_empty() {
        return None;
    }
    let cause = match kept::choose_path(&host.segment, site) {
        Err(error) => error.to_string(),
        Ok(path) => match file::open_on_volume(&path, site.user, Access::Write) {
            Err(error) if error.kind() != std::io::ErrorKind::NotFound => format!("{}: {error}", path.display()),
            _ => folder_fault(path.parent()?).map(|fault| closed_folder(site, &path).unwrap_or(fault))?,
        },
    };
    Some(format!("Quotas and other long counts will not outlast a reboot: {cause}."))
}

/// The better folder is there, but was passed over. Docker makes a missing folder of the host for root alone.
fn closed_folder(site: &Site, kept_path: &Path) -> Option<String> {
    let better = site.kept_paths.first().filter(|&first| first != kept_path)?.parent()?;
    (better.is_dir() && !site.user.can_write_in(better)).then(|| {
        let (user, better, kept) = (site.user.id, better.display(), kept_path.display());
        format!("uid {user} cannot write in {better}. Give that mode 1733, and move {kept} there if it exists")
    })
}

fn folder_fault(folder: &Path) -> Option<String> {
    let (real, mounts) = (folder.canonicalize().ok()?, std::fs::read_to_string("/proc/self/mountinfo").ok()?);
    // A line has its mount's root as the fourth field, its place as the fifth, and its kind after a lone dash.
    let mounts = mounts.lines().filter_map(|line| {
        let (before, after) = line.split_once(" - ")?;
        let mut fields = before.split(' ').skip(3);
        let (root, place) = (fields.next()?, fields.next()?.replace("\\040", " "));
        real.starts_with(&place).then_some((place.len(), root, after.split(' ').next()?))
    });
    let fault = match mounts.max_by_key(|&(length, ..)| length)? {
        (_, root, _) if root.contains("/systemd-private-") => {
            "is this service's own, and systemd empties it when that stops. Make /var/lib/weir with mode 1733"
        }
        (.., "tmpfs" | "ramfs") => "is in memory. Set weir.data_directory to a folder on a disk",
        (.., "overlay" | "fuse.fuse-overlayfs") => "ends with this container. Mount a volume there",
        _ if Space::at(folder).ok()?.free < 1 << 20 => "is on a full disk. Free some of it",
        _ => return None,
    };
    Some(format!("{} {fault}", folder.display()))
}

fn mark_of(prefix: &[u8]) -> String {
    format!("+{:016x}", Seed([0; 2]).tag(&[prefix]))
}
