//! `Weir\Store`.

use std::ffi::CStr;
use std::os::unix::ffi::OsStrExt;

use ext_php_rs::flags::DataType;
use ext_php_rs::types::Zval;

use super::call::{Call, Error, handler, type_name};
use super::declare::{ARRAY, Class, FLOAT, Method, NULLABLE_STRING, Parameter, STRING, Type, VOID};
use super::object::Value;
use super::value::{bytes, count, map, value};
use super::{LOCAL_DIRECTORY, LOCAL_SIZE, engine};
use crate::backend::location::Login;
use crate::backend::redis::TlsOptions;
use crate::host::Place;
use crate::input::Invalid;
use crate::limiter::{Settings, Store};

pub static STORE: Class = Class::named("Weir\\Store");

pub fn declare() {
    let parameters = [
        Parameter::new(c"url", STRING).or(c"'local://'").sensitive(),
        Parameter::new(c"prefix", STRING).or(c"'weir:'"),
        Parameter::new(c"clock", Type::Nullable(DataType::Callable)).or(c"null"),
        Parameter::new(c"timeoutSeconds", FLOAT).or(c"0.25"),
        Parameter::new(c"connectTimeoutSeconds", FLOAT).or(c"1.0"),
        Parameter::new(c"denialCacheSeconds", FLOAT).or(c"1.0"),
        Parameter::new(c"username", NULLABLE_STRING).or(c"null"),
        Parameter::new(c"password", NULLABLE_STRING).or(c"null").sensitive(),
        Parameter::new(c"sentinelUsername", NULLABLE_STRING).or(c"null"),
        Parameter::new(c"sentinelPassword", NULLABLE_STRING).or(c"null").sensitive(),
        Parameter::new(c"tls", ARRAY).or(c"[]").sensitive(),
    ];
    let methods = [
        Method::constructor(&parameters, handler!(construct)),
        Method::new(c"ping", &[], VOID, handler!(ping)),
        Method::new(c"stats", &[], ARRAY, handler!(stats)),
        Method::new(c"describe", &[], ARRAY, handler!(describe)),
        Method::new(c"evictionPolicy", &[], NULLABLE_STRING, handler!(eviction_policy)),
    ];
    STORE.declare(&methods, None);
}

fn construct(call: &Call) -> Result<Zval, Error> {
    let defaults = Settings::default();
    let text = |index| call.nullable_string(index).map(|text| text.unwrap_or_default().to_vec());
    let (url, prefix, clock) = (call.string(0, defaults.url)?, call.string(1, defaults.prefix)?, call.callable(2)?);
    let store = Store::new(Settings {
        url,
        prefix,
        timeout_seconds: call.float(3, defaults.timeout_seconds)?,
        connect_timeout_seconds: call.float(4, defaults.connect_timeout_seconds)?,
        denial_cache_seconds: call.float(5, defaults.denial_cache_seconds)?,
        login: Login { username: text(6)?, password: text(7)? },
        sentinel_login: Login { username: text(8)?, password: text(9)? },
        tls: tls_options(call, 10)?,
        place: place()?,
    })?;
    call.this().construct(Value::Store(store), clock.as_ref()).map(|()| Zval::null())
}

fn tls_options(call: &Call, index: usize) -> Result<TlsOptions, Error> {
    let mut options = TlsOptions::default();
    for (name, given) in call.array(index)?.into_iter().flatten() {
        let given = given.dereference();
        let text = given.bool().map(|on| on.to_string()).or_else(|| given.coerce_to_string());
        let text = text.ok_or_else(|| Invalid::range("$tls", "an array of strings and booleans", type_name(given)))?;
        options.set(&name.to_string(), &text)?;
    }
    Ok(options)
}

/// Read for each store, as an FPM pool's own settings are not known when the module starts.
fn place() -> Result<Place, Invalid> {
    // SAFETY: the entry is registered, so PHP returns a C string that lasts until the setting changes.
    let setting =
        |name: &CStr| unsafe { CStr::from_ptr(engine::zend_ini_string(name.as_ptr(), name.count_bytes(), 0)) };
    Place::parse(setting(LOCAL_DIRECTORY).to_bytes(), setting(LOCAL_SIZE).to_bytes())
}

fn this(call: &Call) -> Result<&Store, Error> {
    match call.this().value.get() {
        Some(Value::Store(store)) => Ok(store),
        _ => Err(Error::unconstructed()),
    }
}

fn ping(call: &Call) -> Result<Zval, Error> {
    this(call)?.ping()?;
    Ok(Zval::null())
}

fn stats(call: &Call) -> Result<Zval, Error> {
    let stats = this(call)?.stats()?;
    Ok(map([
        ("admitted", count(stats.admitted)),
        ("denied", count(stats.denied)),
        ("deniedFromCache", count(stats.denied_from_cache)),
        ("degraded", count(stats.degraded)),
        ("breakerOpen", value(stats.breaker_open)),
        ("bytesUsed", count(stats.bytes_used)),
        ("bytesTotal", count(stats.bytes_total)),
    ]))
}

fn describe(call: &Call) -> Result<Zval, Error> {
    let store = this(call)?.describe();
    Ok(map([
        ("url", value(store.url)),
        ("prefix", bytes(store.prefix)),
        ("hostOnly", value(store.host_only)),
        ("userId", count(store.user_id.into())),
        ("segment", value(store.segment.as_ref().map(|(path, _)| bytes(path.as_os_str().as_bytes())))),
        ("segmentExists", value(store.segment.is_some_and(|(_, exists)| exists))),
    ]))
}

fn eviction_policy(call: &Call) -> Result<Zval, Error> {
    Ok(value(this(call)?.eviction_policy()))
}
