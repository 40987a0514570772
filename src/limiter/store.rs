//! A store's settings, and what they point to.

use std::borrow::Cow;
use std::cell::Cell;
use std::rc::Rc;

use crate::backend::cached::Cached;
use crate::backend::local::Table;
use crate::backend::location::{DEFAULT_SEGMENT, Location, Login};
use crate::backend::redis::{Budget, Options, Redis, Route, TlsOptions};
use crate::backend::{Backend, Context};
use crate::host::{Attachment, Host, Notices, Place, Seed};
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
    pub tls: Option<Box<TlsOptions>>,
    pub proxy: bool,
    pub requires_database: bool,
    pub lists_denials: bool,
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
            tls: None,
            proxy: false,
            requires_database: true,
            lists_denials: true,
            place: Place::default(),
        }
    }
}

pub struct Store {
    /// The URL in its clean form, without a login.
    pub(super) url: Rc<str>,
    pub(crate) prefix: Vec<u8>,
    /// None if the state is in `host`.
    pub(crate) redis: Option<Rc<Redis>>,
    /// Holds the counters, the breakers and what the host knows of Redis too.
    pub(crate) host: Attachment,
    pub(super) lists_denials: bool,
    pub(crate) timeout: Micros,
    connect_timeout: Micros,
    denial_cache: Micros,
    tag: Cell<Option<(Seed, u64)>>,
    /// The injected clock's latest reading. A refund goes by this, as it must not run PHP code.
    pub(super) clock: Cell<Option<Micros>>,
    /// Until when no former count is looked for, on the monotonic clock.
    pub(crate) looks_back_at: Cell<Micros>,
    pub notices: Notices,
}

impl Store {
    /// Does no I/O.
    pub fn new(settings: Settings) -> Result<Rc<Self>, Invalid> {
        let timeout = input::span("$timeoutSeconds", settings.timeout_seconds, 1)?;
        let connect_timeout = input::span("$connectTimeoutSeconds", settings.connect_timeout_seconds, 1)?;
        let Settings { login, sentinel_login, tls, proxy, requires_database, .. } = settings;
        let options = Options { login, sentinel_login, tls, proxy, requires_database, timeout, connect_timeout };
        let on_redis = |redis: Rc<Redis>| (redis.shown.clone(), Some(Cow::from(DEFAULT_SEGMENT)), Some(redis));
        let (url, segment, redis) = match Redis::recall(settings.url, &options) {
            Some(redis) => on_redis(redis),
            None => match Location::parse(settings.url)? {
                Location::Memory => ("memory://".into(), None, None),
                Location::Local(name) => (format!("local://{name}").into(), Some(name.into()), None),
                Location::Redis(url) => on_redis(Redis::new(settings.url, url, options)?),
            },
        };
        Ok(Rc::new(Self {
            url,
            prefix: settings.prefix.to_vec(),
            redis,
            host: Attachment::new(segment.as_deref(), &settings.place),
            lists_denials: settings.lists_denials,
            timeout,
            connect_timeout,
            denial_cache: input::span("$denialCacheSeconds", settings.denial_cache_seconds, 0)?,
            tag: Cell::new(None),
            clock: Cell::new(None),
            looks_back_at: Cell::new(0),
            notices: Notices::default(),
        }))
    }

    /// Says that a setting is wrong: once a minute on this host, for each topic and store.
    pub fn warn(&self, topic: &str, line: String) {
        if let Ok(host) = self.host.get() {
            self.notices.warn(host.signals(), &[topic.as_bytes(), &self.tag(&host).to_le_bytes()], line);
        }
    }

    /// Gives `work` the backend for this kind of store. One that `insists` tries Redis past an open breaker.
    #[inline(always)]
    pub(crate) fn with_backend<T>(
        &self,
        host: &Host,
        clock: Option<Micros>,
        insists: bool,
        work: impl FnOnce(&mut dyn Backend) -> T,
    ) -> T {
        if clock.is_some() {
            self.clock.set(clock);
        }
        let context = self.context(host, clock);
        match self.route(host, insists) {
            None => work(&mut Table(context)),
            Some(route) => {
                let mut cached = Cached::new(context, route, self.tag(host), self.budget(), self.denial_cache);
                let result = work(&mut cached);
                cached.finish();
                result
            }
        }
    }

    /// For work that is dated at another time than now. It pays no other debts, as they would get that date too.
    pub(crate) fn with_backend_as_of<T>(
        &self,
        host: &Host,
        moment: Micros,
        work: impl FnOnce(&mut dyn Backend) -> T,
    ) -> T {
        let context = self.context(host, Some(moment));
        match self.route(host, false) {
            None => work(&mut Table(context)),
            Some(route) => work(&mut Cached::new(context, route, self.tag(host), self.budget(), 0)),
        }
    }

    #[inline(always)]
    pub(crate) fn context<'a>(&'a self, host: &'a Host, clock: Option<Micros>) -> Context<'a> {
        Context { host, notices: &self.notices, timeout: self.timeout, clock }
    }

    pub(crate) fn budget(&self) -> Budget {
        Budget::new(self.timeout, self.connect_timeout)
    }

    #[inline(always)]
    pub(crate) fn route<'a>(&'a self, host: &'a Host, insists: bool) -> Option<Route<'a>> {
        self.redis.as_deref().map(|redis| Route { redis, signals: host.signals(), notices: &self.notices, insists })
    }

    /// Mixed into every id, to keep this store's keys apart from others' in memory that is not its own.
    #[inline(always)]
    pub(super) fn salt(&self, host: &Host) -> u128 {
        if self.redis.is_some() || host.problem.is_some() { u128::from(self.tag(host)) * (1 << 64 | 1) } else { 0 }
    }

    /// Stands for this URL and prefix on a host.
    #[inline(always)]
    pub(super) fn tag(&self, host: &Host) -> u64 {
        match self.tag.get() {
            Some((seed, tag)) if seed == host.segment.seed => tag,
            _ => self.new_tag(host.segment.seed),
        }
    }

    #[cold]
    fn new_tag(&self, seed: Seed) -> u64 {
        let tag = seed.tag(&[b"store", self.url.as_bytes(), &self.prefix]);
        self.tag.set(Some((seed, tag)));
        tag
    }
}
