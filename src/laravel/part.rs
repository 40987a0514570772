//! One limit for one client, once the route's options and the settings have been applied, with the states that count it.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use smallvec::SmallVec;

use super::limit::{self, Algorithm, LONGEST_WINDOW, Limit, SHORTEST_WINDOW};
use super::{Run, name};
use crate::algorithm::{MAX_LOG_LIMIT, MAX_SLOTS, Period, Rule};
use crate::backend::{Action, Options};
use crate::failure::Failure;
use crate::input::Invalid;
use crate::limiter::{self, Decision, Limiter, OnFailure, Store};
use crate::time::Micros;

/// From here on, a new plan may well move a limit between the sliding window and the sliding counter.
pub const LARGE: i64 = 100_000;
const FASTEST_REFILL: f64 = 1e9;

pub struct Part {
    pub limit: Limit,
    pub store: Rc<Store>,
    /// A digest.
    pub key: Rc<str>,
    /// What its states' names begin with.
    pub stem: String,
    pub name: String,
    /// None for a calendar or concurrent limit.
    pub algorithm: Option<Algorithm>,
    pub cost: u64,
    pub on_failure: OnFailure,
    pub is_shadow: bool,
    pub sends_headers: bool,
    /// Whether the request's IPv6 address stands in its key.
    pub has_ipv6: bool,
    /// They count the same calls, and all must have room.
    pub states: SmallVec<[State; 2]>,
    /// Locked out once `RateLimiter::clear()` has freed the client.
    pub clear_mark: Option<State>,
    /// Whether its attempt has left the counts of failures uncharged, until it is known to have failed.
    pub defers_failures: Cell<bool>,
    /// Its share of the attempt's decision.
    pub decision: RefCell<Option<Decision>>,
    pub is_refunded: Cell<bool>,
}

#[derive(Clone)]
pub struct State {
    pub role: Role,
    pub limiter: Rc<Limiter>,
    pub key: Rc<str>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Own,
    HoldsWindow,
    RateLimiters,
    Failures,
}

/// Equal for limits whose states are told apart only by name and algorithm.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Span {
    Slots,
    Period(Period),
    Window(Micros),
}

impl Part {
    pub fn new(limit: Limit, run: &Run) -> Self {
        let Run { route, settings, .. } = run;
        let options = &limit.options;
        let holds_slots = options.hold_seconds.is_some();
        let algorithm = options.algorithm.or(route.algorithm).unwrap_or(settings.algorithm);
        let mut part = Self {
            store: run.store.clone(),
            key: limit.key.digest(run.address, run.by_ip).into(),
            stem: name::stem(run.scope, options.name.as_deref()),
            name: String::new(),
            algorithm: (!holds_slots && options.calendar.is_none()).then_some(algorithm),
            // A route's cost is of the quota. The request still takes one slot.
            cost: options.cost.or(route.cost.filter(|_| !holds_slots)).unwrap_or(1),
            on_failure: options.on_failure.unwrap_or(settings.on_failure),
            is_shadow: route.is_shadow || options.is_shadow,
            sends_headers: settings.sends_headers && !options.hides_headers,
            has_ipv6: limit.key.ipv6_in_it(run.address).is_some(),
            states: SmallVec::new(),
            clear_mark: None,
            defers_failures: Cell::new(false),
            decision: RefCell::new(None),
            is_refunded: Cell::new(false),
            limit,
        };
        part.name = part.first_name();
        part
    }

    pub fn key_and_stem(&self) -> (&str, &str) {
        (&self.key, &self.stem)
    }

    /// Its name, unless an earlier limit has taken that.
    pub fn first_name(&self) -> String {
        [self.stem.as_str(), if self.limit.options.name.is_some() { "" } else { "#1" }].concat()
    }

    pub fn span(&self) -> Span {
        match &self.limit.options.calendar {
            _ if self.holds_slots() => Span::Slots,
            Some(calendar) => Span::Period(calendar.period),
            None => Span::Window((self.limit.window * 1e6).round() as Micros),
        }
    }

    pub fn holds_slots(&self) -> bool {
        self.limit.options.hold_seconds.is_some()
    }

    pub fn has_window(&self) -> bool {
        self.limit.window > 0.0 || self.algorithm.is_none()
    }

    pub fn slides(&self) -> bool {
        self.algorithm == Some(Algorithm::SlidingWindow)
    }

    /// Whether the limiter may work out another window for the next call.
    pub fn may_be_computed(&self) -> bool {
        self.algorithm.is_some() && !self.limit.options.has_constant_window
    }

    /// Whether a later call may give it another window or algorithm, and so another state.
    pub fn may_vary(&self) -> bool {
        self.may_be_computed() || self.slides() && self.limit.size >= LARGE
    }

    /// Whether it may give a charge back, so that its lock-out must rest on the charges that stood.
    pub fn counts_failures(&self) -> bool {
        let may_give_back = self.limit.has_after || self.limit.is_login;
        self.limit.options.lockout_seconds > 0.0 && may_give_back && !self.holds_slots() && !self.is_shadow
    }

    pub fn add_own_state(&mut self) -> Result<(), Invalid> {
        let limiter = self.limiter(&self.name, Role::Own)?;
        self.add_state(Role::Own, limiter);
        Ok(())
    }

    pub fn add_state(&mut self, role: Role, limiter: Rc<Limiter>) {
        self.states.push(State { role, limiter, key: self.key.clone() });
    }

    /// One with this limit's own rule.
    pub fn limiter(&self, name: &str, role: Role) -> Result<Rc<Limiter>, Invalid> {
        let Limit { window, options: given, .. } = &self.limit;
        let with_window;
        // Other states are told apart by their windows, but a bucket has none.
        let name = name::fit(if self.algorithm == Some(Algorithm::TokenBucket) {
            with_window = format!("{name}~{}", (window * 1000.0).round());
            &with_window
        } else {
            name
        });
        let options = Options {
            name: Some(&name),
            lockout_seconds: self.lockout_for(role),
            shadow: self.is_shadow,
            lease_seconds: if self.counts_failures() { 0.0 } else { given.lease_seconds },
            calendar: given.calendar.clone(),
        };
        Limiter::new(self.store.clone(), self.rule()?, self.on_failure, options)
    }

    /// One whose window opens with the first call and keeps its length, as Laravel's does.
    pub fn tally(&self, name: &str, size: i64, role: Role) -> Result<Rc<Limiter>, Invalid> {
        let (rule, name) = (Rule::tally(size, self.limit.window.max(SHORTEST_WINDOW))?, name::fit(name));
        let options = Options { name: Some(&name), lockout_seconds: self.lockout_for(role), ..Options::default() };
        Limiter::new(self.store.clone(), rule, self.on_failure, options)
    }

    fn lockout_for(&self, role: Role) -> f64 {
        let seconds = self.limit.options.lockout_seconds;
        let applies = seconds > 0.0 && self.counts_failures() == (role == Role::Failures);
        if applies { seconds.min(LONGEST_WINDOW) } else { 0.0 }
    }

    fn rule(&self) -> Result<Rule, Invalid> {
        let Limit { size, window, ref options, .. } = self.limit;
        match (options.hold_seconds, self.algorithm) {
            (Some(hold), _) => Rule::slots(size.min(MAX_SLOTS), hold.clamp(f64::NEG_INFINITY, LONGEST_WINDOW)),
            (_, None) => Rule::calendar(size),
            (_, Some(Algorithm::TokenBucket)) => {
                let capacity = if size == 0 { 0 } else { limit::size(options.burst.unwrap_or(size)) };
                let slowest = capacity.max(1) as f64 / LONGEST_WINDOW;
                Rule::token_bucket(capacity, (size as f64 / window).clamp(slowest, FASTEST_REFILL))
            }
            (_, Some(Algorithm::FixedWindow)) => Rule::fixed_window(size, window, !options.is_unaligned),
            (_, Some(Algorithm::SlidingWindow)) if size <= MAX_LOG_LIMIT => Rule::sliding_log(size, window),
            (_, Some(_)) => Rule::sliding_counter(size, window),
        }
    }
}

impl State {
    pub fn asked_for(&self, cost: u64) -> limiter::Part<'_> {
        limiter::Part::new(&self.limiter, self.key.as_bytes(), cost)
    }

    pub fn decide(&self, action: Action, cost: u64, clock: Option<Micros>) -> Result<Decision, Failure> {
        limiter::decide(&[self.asked_for(cost)], action, clock)
    }
}
