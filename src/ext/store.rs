//! `Weir\Store`.

use std::os::unix::ffi::OsStrExt;
use std::rc::Rc;

use ext_php_rs::types::ZendHashTable;

use super::clock::Clock;
use super::settings;
use super::zend::signature::{ARRAY, BOOL, CALLABLE, FLOAT, INT, NULLABLE_STRING, Parameter, STRING, VOID};
use super::zend::value::{bytes, count, list, map, pairs, type_name, value};
use super::zend::{Call, Class, Native, Result, Shape, Zval, constructor, engine, method};
use crate::backend::location::Login;
use crate::backend::redis::TlsOptions;
use crate::host::{LimitCounts, Reported, cut_label};
use crate::http;
use crate::input::Invalid;
use crate::limiter::{Listed, Settings, Stats, Store};
use crate::time::seconds;

pub static STORE: Class = Class::named("Weir\\Store");

pub struct PhpStore {
    pub store: Rc<Store>,
    pub clock: Clock,
}

impl Native for PhpStore {
    fn shape() -> &'static Shape<Self> {
        static SHAPE: Shape<PhpStore> = Shape::new();
        &SHAPE
    }

    fn kept(&self) -> &[Zval] {
        self.clock.kept()
    }

    fn after_call(&self) {
        log_notices(&self.store);
    }
}

/// Writes to PHP's error log what a call through this store had to say.
#[inline(always)]
pub fn log_notices(store: &Store) {
    if !store.notices.is_empty() {
        log_each(store);
    }
}

#[cold]
fn log_each(store: &Store) {
    while let Some(line) = store.notices.pop() {
        engine::log(&format!("Weir: {line}"));
    }
}

pub fn declare() {
    let parameters = [
        Parameter::new(c"url", STRING).or(c"'local://'").sensitive(),
        Parameter::new(c"prefix", STRING).or(c"'weir:'"),
        Parameter::new(c"clock", CALLABLE.or_null()).or(c"null"),
        Parameter::new(c"timeoutSeconds", FLOAT).or(c"0.25"),
        Parameter::new(c"connectTimeoutSeconds", FLOAT).or(c"1.0"),
        Parameter::new(c"denialCacheSeconds", FLOAT).or(c"1.0"),
        Parameter::new(c"username", NULLABLE_STRING).or(c"null"),
        Parameter::new(c"password", NULLABLE_STRING).or(c"null").sensitive(),
        Parameter::new(c"sentinelUsername", NULLABLE_STRING).or(c"null"),
        Parameter::new(c"sentinelPassword", NULLABLE_STRING).or(c"null").sensitive(),
        Parameter::new(c"tls", ARRAY).or(c"[]").sensitive(),
        Parameter::new(c"proxy", BOOL).or(c"false"),
        Parameter::new(c"requiresDatabase", BOOL).or(c"true"),
        Parameter::new(c"listsDenials", BOOL).or(c"true"),
    ];
    let sought = [Parameter::new(c"search", NULLABLE_STRING).or(c"null"), Parameter::new(c"count", INT).or(c"100")];
    let labelled = [Parameter::new(c"label", STRING), Parameter::new(c"name", NULLABLE_STRING).or(c"null")];
    let methods = [
        constructor(&parameters, construct),
        method(c"ping", &[], VOID, ping),
        method(c"warnings", &[], ARRAY, warnings),
        method(c"stats", &[], ARRAY, stats),
        method(c"metrics", &[], STRING, |_, this: &PhpStore| Ok(value(this.store.stats_as_found()?.metrics()))),
        method(c"top", &[Parameter::new(c"count", INT).or(c"10")], ARRAY, top),
        method(c"describe", &[], ARRAY, describe),
        method(c"evictionPolicy", &[], NULLABLE_STRING, eviction_policy),
        method(c"denied", &sought, ARRAY, denied),
        method(c"unblockLabel", &labelled, INT, unblock_label),
        method(c"resetLabel", &labelled, INT, reset_label),
        method(c"diagnose", &[], ARRAY, diagnose),
    ];
    STORE.declare::<PhpStore>(&methods, None);
}

fn construct(call: &Call) -> Result<PhpStore> {
    let defaults = Settings::default();
    let text = |index| call.nullable_string(index).map(|text| text.unwrap_or_default().to_vec());
    let (url, prefix, clock) =
        (call.string(0, defaults.url)?, call.string(1, defaults.prefix)?, call.nullable_callable(2)?);
    let store = Store::new(Settings {
        url,
        prefix,
        timeout_seconds: call.float(3, defaults.timeout_seconds)?,
        connect_timeout_seconds: call.float(4, defaults.connect_timeout_seconds)?,
        denial_cache_seconds: call.float(5, defaults.denial_cache_seconds)?,
        login: Login { username: text(6)?, password: text(7)? },
        sentinel_login: Login { username: text(8)?, password: text(9)? },
        tls: call.array(10)?.filter(|given| !given.is_empty()).map(tls_options).transpose()?,
        proxy: call.bool(11, defaults.proxy)?,
        requires_database: call.bool(12, defaults.requires_database)?,
        lists_denials: call.bool(13, defaults.lists_denials)?,
        place: settings::place()?,
    })?;
    Ok(PhpStore { store, clock: Clock::new(clock) })
}

#[inline(never)]
fn tls_options(array: &ZendHashTable) -> Result<Box<TlsOptions>> {
    let text = |given: &Zval| {
        let given = given.dereference();
        let text = given.bool().map(|on| on.to_string()).or_else(|| given.coerce_to_string());
        text.ok_or_else(|| Invalid::range("$tls", "an array of strings and booleans", type_name(given)))
    };
    let mut options = Box::<TlsOptions>::default();
    for (name, given) in pairs(array) {
        match given.dereference().array() {
            Some(entries) => {
                let entries = pairs(entries).map(|(key, entry)| Ok((text(&key)?, text(entry)?)));
                options.set_array(&text(&name)?, &entries.collect::<Result<Vec<_>>>()?)?;
            }
            None => options.set(&text(&name)?, &text(given)?)?,
        }
    }
    Ok(options)
}

fn ping(_: &Call, this: &PhpStore) -> Result<Zval> {
    this.store.ping()?;
    Ok(Zval::null())
}

fn warnings(_: &Call, this: &PhpStore) -> Result<Zval> {
    Ok(list(this.store.notices.take_warnings().into_iter().map(value)))
}

fn stats(_: &Call, this: &PhpStore) -> Result<Zval> {
    Ok(stats_to_php(this.store.stats()?))
}

pub fn stats_to_php(stats: Stats) -> Zval {
    map([
        ("admitted", count(stats.admitted)),
        ("denied", count(stats.denied)),
        ("deniedFromCache", count(stats.denied_from_cache)),
        ("degraded", count(stats.degraded)),
        ("breakerOpen", value(stats.breaker_open)),
        ("bytesUsed", count(stats.bytes_used)),
        ("bytesTotal", count(stats.bytes_total)),
        ("limits", map(stats.limits.into_iter().map(|(name, counts)| (name, limit_counts(counts))))),
    ])
}

fn limit_counts(LimitCounts { admitted, denied, would_deny }: LimitCounts) -> Zval {
    map([("admitted", count(admitted)), ("denied", count(denied)), ("wouldDeny", count(would_deny))])
}

fn top(call: &Call, this: &PhpStore) -> Result<Zval> {
    let most = row_count(call.int(0, 10)?)?;
    Ok(list(this.store.top(this.clock.now()?)?.iter().take(most).map(reported_to_php)))
}

pub fn reported_to_php(Reported { name, label, denied }: &Reported) -> Zval {
    map([("name", limit_name(name)), ("label", bytes(label)), ("denied", count(*denied))])
}

fn denied(call: &Call, this: &PhpStore) -> Result<Zval> {
    let (finds, most) = (search_for(call.nullable_string(0)?.unwrap_or_default()), row_count(call.int(1, 100)?)?);
    let entries = this.store.denied(|denial| finds(&denial.label), most, this.clock.now()?)?;
    Ok(list(entries.iter().map(|entry| listed_to_php(entry, &entry.denial.label))))
}

/// Whether a label has this text in any letter case. A customer tells their IPv6 address, and is listed under its network.
pub fn search_for(text: &[u8]) -> impl Fn(&[u8]) -> bool {
    let network = http::ip_key(text, http::CLIENT_PREFIX.into()).ok();
    let contains = |label: &[u8], text: &[u8]| {
        text.is_empty() || label.windows(text.len()).any(|part| part.eq_ignore_ascii_case(text))
    };
    move |label| contains(label, cut_label(text)) || network.iter().any(|network| contains(label, network.as_bytes()))
}

pub fn listed_to_php(entry: &Listed, label: &[u8]) -> Zval {
    map([
        ("label", bytes(label)),
        ("name", limit_name(&entry.denial.name)),
        ("deniedAt", value(seconds(entry.denial.denied_at))),
        ("lockedOut", value(entry.is_locked_out)),
        ("retryAfter", value(entry.retry_after.map(seconds))),
    ])
}

fn unblock_label(call: &Call, this: &PhpStore) -> Result<Zval> {
    let (label, name) = (call.string(0, b"")?, call.nullable_string(1)?);
    Ok(count(this.store.unblock_label(label, name, this.clock.now()?)? as u64))
}

fn reset_label(call: &Call, this: &PhpStore) -> Result<Zval> {
    let (label, name) = (call.string(0, b"")?, call.nullable_string(1)?);
    Ok(count(this.store.reset_label(label, name, this.clock.now()?)? as u64))
}

fn row_count(given: i64) -> Result<usize> {
    Ok(usize::try_from(given).map_err(|_| Invalid::range("$count", "0 or more", given))?)
}

fn limit_name(name: &[u8]) -> Zval {
    if name.is_empty() { Zval::null() } else { bytes(name) }
}

fn diagnose(_: &Call, this: &PhpStore) -> Result<Zval> {
    Ok(list(this.store.diagnose().into_iter().map(value)))
}

fn describe(_: &Call, this: &PhpStore) -> Result<Zval> {
    let store = this.store.describe();
    Ok(map([
        ("url", value(store.url)),
        ("prefix", bytes(store.prefix)),
        ("hostOnly", value(store.host_only)),
        ("userId", count(store.user_id.into())),
        ("segment", value(store.segment.map(|path| bytes(path.as_os_str().as_bytes())))),
        ("segmentExists", value(store.segment_exists)),
        ("segmentProblem", value(store.segment_problem.map(|problem| problem.to_string()))),
    ]))
}

fn eviction_policy(_: &Call, this: &PhpStore) -> Result<Zval> {
    Ok(value(this.store.eviction_policy()))
}
