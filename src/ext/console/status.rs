//! Which store a command has, and how that is doing.

use std::ffi::CStr;
use std::time::Instant;

use super::super::store::{PhpStore, log_notices, stats_to_php};
use super::super::zend::value::{boolean, bytes, float, value};
use super::super::zend::{Call, Result, Zval};
use super::{Console, failure, store_of, string_list, strings, text};
use crate::limiter::{Description, Stats, Store};
use crate::time::Micros;

/// It passes on a host that has limited nothing yet, so that it can be a health check.
pub fn status(call: &Call, this: &Console) -> Result<Zval> {
    let store = &store_of(call)?.store;
    let about = this.introduce(store)?;
    let start = Instant::now();
    let is_pinged = !about.host_only || about.segment_exists;
    let ping = match about.segment_problem.clone().filter(|_| about.host_only) {
        Some(problem) => Err(problem),
        None if is_pinged => store.ping(),
        None => Ok(()),
    };
    if is_pinged && ping.is_ok() {
        // A ping of Redis takes several round trips.
        let elapsed = start.elapsed().as_micros() as Micros;
        let milliseconds = (store.round_trip().unwrap_or(elapsed) / 10) as f64 / 100.0;
        this.note("ping_ms", float(milliseconds));
        this.say(format!("Ping: {milliseconds} ms"))?;
    }

    let stats = store.stats_as_found()?;
    this.say_all(counters(&stats))?;
    if about.host_only && store.is_unused()? {
        this.say(nothing_limited(&about))?;
    }
    this.note("stats", stats_to_php(stats));

    let own = if ping.is_ok() { store.diagnose() } else { store.diagnose_host() };
    let warnings: Vec<_> = own.into_iter().map(String::into_bytes).chain(strings(call, 1)?).collect();
    this.note("warnings", string_list(&warnings));
    this.say_all(warnings.iter().map(|warning| [b"Warning: ", &warning[..]].concat()))?;
    log_notices(store);
    ping?;
    Ok(Zval::null())
}

/// A wrong URL, prefix or user is an error, as its zeros would pass for a quiet site's.
pub fn metrics(call: &Call, this: &Console) -> Result<Zval> {
    let store = &store_of(call)?.store;
    if store.is_unused()? {
        return Err(failure(nothing_limited(&store.describe())));
    }
    let stats = store.stats_as_found()?;
    this.say_all(stats.metrics().lines())?;
    this.note("stats", stats_to_php(stats));
    Ok(Zval::null())
}

impl Console {
    /// Each Unix user has a segment of their own, so the wrong user would see nobody and free nobody.
    pub(super) fn open(&self, PhpStore { store, clock }: &PhpStore) -> Result<()> {
        let about = self.introduce(store)?;
        if !about.host_only || about.segment.is_none() {
            return Ok(());
        }
        if let Some(problem) = about.segment_problem {
            return Err(problem.into());
        }
        let is_unused = store.is_unused()? && store.denied(|_| true, 1, clock.now()?)?.is_empty();
        if is_unused { Err(failure(nothing_limited(&about))) } else { Ok(()) }
    }

    fn introduce<'a>(&self, store: &'a Store) -> Result<Description<'a>> {
        let about = store.describe();
        self.note("store", value(about.url));
        self.note("host_only", boolean(about.host_only));
        self.note("unix_user", value(user_name(about.user_id)));
        self.note("prefix", bytes(about.prefix));
        self.say(format!("Store: {}", place(&about)))?;
        Ok(about)
    }
}

fn counters(stats: &Stats) -> Vec<String> {
    let mut lines = vec![
        "Counted by this Unix user on this host:".to_owned(),
        format!("  Admitted: {}", stats.admitted),
        format!("  Denied: {} ({} without asking Redis)", stats.denied, stats.denied_from_cache),
        format!("  Degraded: {}", stats.degraded),
        format!("  Shared memory: {} of {} bytes used", stats.bytes_used, stats.bytes_total),
    ];
    for (name, counts) in &stats.limits {
        let mut line =
            format!("  Limit {}: {} admitted, {} denied", text::visible(name), counts.admitted, counts.denied);
        if counts.would_deny > 0 {
            line += &format!(", {} would be denied", counts.would_deny);
        }
        lines.push(line);
    }
    lines
}

fn place(about: &Description) -> String {
    let (url, prefix, user) = (about.url, text::visible(about.prefix), user_name(about.user_id));
    format!("{url}, under the prefix {prefix}, as the Unix user {user}")
}

fn nothing_limited(about: &Description) -> String {
    let user = other_owner(about).map_or("www-data".to_owned(), user_name);
    format!(
        "This host has limited nothing yet in {}. If it should have, check the URL and the prefix, and run this on \
         the web host as the user of its workers: sudo -u '{user}' ...",
        place(about)
    )
}

/// Another Unix user who has a segment of this name. Its file is `weir-<user>-<name>`.
fn other_owner(about: &Description) -> Option<u32> {
    let owner_and_name = |file: &str| {
        let (owner, name) = file.strip_prefix("weir-")?.split_once('-')?;
        Some((owner.parse::<u32>().ok()?, name.to_owned()))
    };
    let segment = about.segment.as_deref()?;
    let (own, name) = owner_and_name(segment.file_name()?.to_str()?)?;
    let files = segment.parent()?.read_dir().ok()?.flatten();
    let mut segments = files.filter_map(|file| owner_and_name(file.file_name().to_str()?));
    segments.find(|other| other.0 != own && other.1 == name).map(|(owner, _)| owner)
}

/// As sudo takes it.
fn user_name(id: u32) -> String {
    let (mut texts, mut found) = ([0; 4096], std::ptr::null_mut());
    // SAFETY: all zeros is a valid `passwd`. If the user is found, its name is a C string in `texts`.
    unsafe {
        let mut account = std::mem::zeroed();
        libc::getpwuid_r(id, &mut account, texts.as_mut_ptr(), texts.len(), &mut found);
        if found.is_null() { format!("#{id}") } else { CStr::from_ptr(account.pw_name).to_string_lossy().into_owned() }
    }
}
