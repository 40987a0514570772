//! A store's settings, and what they point to.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::atomic::AtomicU64;

use crate::backend::location::{DEFAULT_SEGMENT, Location, Login};
use crate::backend::redis::{Budget, Options, Redis, Route, TlsOptions};
use crate::backend::table::Local;
use crate::host::Notices;
use crate::host::{Attached, Attachment, Place, Seed, Segment};
use crate::input::{self, Invalid};
use crate::time::Micros;

/// Not `Debug`: it holds passwords.
pub struct Settings<'a> {
    pub url: &'a [u8],
    pub prefix: &'a [u8],
    pub timeout_seconds: f64,
    pub connect_timeout_seconds: f64,
    pub denial_cache_seconds: f64,
    /// Each field that is not empty replaces the URL's.
    pub login: Login,
    pub sentinel_login: Login,
    pub tls: TlsOptions,
    pub proxy: bool,
    pub requires_database: bool,
    pub place: Place,
}

impl Default for Settings<'_> {
    fn default() -> Self {
        Self {
            url: b"local://",
            prefix: b"weir:",
            timeout_seconds: 0.25,
            connect_timeout_seconds: 1.0,
            denial_cache_seconds: 1.0,
            login: Login::default(),
            sentinel_login: Login::default(),
            tls: TlsOptions::default(),
            proxy: false,
            requires_database: true,
            place: Place::default(),
        }
    }
}

pub struct Store {
    /// The URL in its clean form, without a login.
    pub(super) url: String,
    pub(super) prefix: Vec<u8>,
    /// None if the state is in `host`.
    pub(super) redis: Option<Rc<Redis>>,
    /// Holds the counters, breakers, denial cache and stand-in limits too.
    pub(super) host: Attachment,
    timeout: Micros,
    connect_timeout: Micros,
    pub(super) denial_cache: Micros,
    tag: Cell<Option<(Seed, u64)>>,
    pub notices: Notices,
}

pub(super) struct Counters<'a> {
    pub admitted: &'a AtomicU64,
    pub denied: &'a AtomicU64,
    pub denied_from_cache: &'a AtomicU64,
    pub degraded: &'a AtomicU64,
}

impl Store {
    /// Does no I/O.
    pub fn new(settings: Settings) -> Result<Rc<Self>, Invalid> {
        let timeout = input::span("$timeoutSeconds", settings.timeout_seconds, 1)?;
        let connect_timeout = input::span("$connectTimeoutSeconds", settings.connect_timeout_seconds, 1)?;
        let Settings { login, sentinel_login, tls, proxy, requires_database, .. } = settings;
        let options = Options { login, sentinel_login, tls, proxy, requires_database, timeout, connect_timeout };
        let on_redis = |redis: Rc<Redis>| (redis.shown.clone(), Some(DEFAULT_SEGMENT.to_owned()), Some(redis));
        let (url, segment, redis) = match Redis::recall(settings.url, &options) {
            Some(redis) => on_redis(redis),
            None => match Location::parse(settings.url)? {
                Location::Memory => ("memory://".to_owned(), None, None),
                Location::Local(name) => (format!("local://{name}"), Some(name), None),
                Location::Redis(url) => on_redis(Redis::new(settings.url, url, options)?),
            },
        };
        Ok(Rc::new(Self {
            url,
            prefix: settings.prefix.to_vec(),
            redis,
            host: Attachment::new(segment, settings.place),
            timeout,
            connect_timeout,
            denial_cache: input::span("$denialCacheSeconds", settings.denial_cache_seconds, 0)?,
            tag: Cell::new(None),
            notices: Notices::default(),
        }))
    }

    pub(super) fn budget(&self) -> Budget {
        Budget::new(self.timeout, self.connect_timeout)
    }

    pub(super) fn route<'a>(&'a self, segment: &'a Segment, insists: bool) -> Option<Route<'a>> {
        self.redis.as_ref().map(|redis| Route { redis, signals: segment.signals(), notices: &self.notices, insists })
    }

    /// Whether this store's state is elsewhere or out of reach, so that the host's table only stands in for it.
    #[inline]
    pub(super) fn stands_in(&self, host: &Attached) -> bool {
        self.redis.is_some() || host.refusal.is_some()
    }

    #[inline]
    pub(super) fn local<'a>(&self, host: &'a Attached) -> Local<'a> {
        let salt = if self.stands_in(host) { u128::from(self.tag(&host.segment)) } else { 0 };
        Local { segment: &host.segment, timeout: self.timeout, salt }
    }

    #[inline]
    pub(super) fn counters<'a>(&self, segment: &'a Segment) -> Counters<'a> {
        let [admitted, denied, denied_from_cache, degraded, ..] = segment.row(self.tag(segment)).cells();
        Counters { admitted, denied, denied_from_cache, degraded }
    }

    /// Stands for this URL and prefix in a segment.
    #[inline]
    fn tag(&self, segment: &Segment) -> u64 {
        match self.tag.get() {
            Some((seed, tag)) if seed == segment.seed() => tag,
            _ => {
                let tag = segment.seed().tag(&[b"store", self.url.as_bytes(), &self.prefix]);
                self.tag.set(Some((segment.seed(), tag)));
                tag
            }
        }
    }
}
