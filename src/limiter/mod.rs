//! The way of a decision. `round` is the place to start reading.

mod admin;
mod counts;
mod decision;
mod denials;
mod held;
mod metrics;
pub(crate) mod round;
mod store;
mod wait;

use std::cell::Cell;
use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::rc::Rc;

pub use admin::{Description, Stats};
pub use decision::Decision;
pub use denials::Listed;
pub use held::release_all;
use smallvec::{SmallVec, smallvec};
pub use store::{Settings, Store};
pub use wait::{Awaited, Waiter, wait};

use crate::algorithm::{METER_CEILING, Rule};
use crate::backend::cached::HOLDER_BITS;
use crate::backend::{Action, Answer, Key, Limit, MOST_AT_ONCE, Options, Request};
use crate::failure::{Failure, Reach};
use crate::host::{Host, Seed};
use crate::input::Invalid;
use crate::time::Micros;

const MOST_PARTS: usize = 10_000;

/// What a limiter answers when its store cannot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnFailure {
    Local,
    Allow,
    Deny,
    Throw,
}

pub struct Limiter {
    pub(crate) store: Rc<Store>,
    pub(crate) limit: Limit,
    on_failure: OnFailure,
    /// Finds its counts on the host, under a segment's seed.
    tag: Cell<Option<(Seed, u64)>>,
}

/// One key against one limiter.
#[derive(Clone, Copy)]
pub struct Part<'a> {
    pub limiter: &'a Rc<Limiter>,
    pub key: &'a [u8],
    pub cost: u64,
    /// Whether it shows as one part with the one before it.
    pub is_joined: bool,
}

impl Limiter {
    pub fn new(store: Rc<Store>, rule: Rule, on_failure: OnFailure, options: Options) -> Result<Rc<Self>, Invalid> {
        let limit = Limit::new(&store.prefix, rule, options)?;
        Ok(Rc::new(Self { store, limit, on_failure, tag: Cell::new(None) }))
    }

    /// Enough to read this limiter's counts as they stand in another store, at this time.
    pub(crate) fn in_store(&self, store: Rc<Store>, clock: Option<Micros>) -> Rc<Self> {
        let limit = Limit::of_state(&store.prefix, self.limit.state_name(), self.limit.rule_at(clock));
        Rc::new(Self { store, limit, on_failure: self.on_failure, tag: Cell::new(None) })
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    /// Whether waiting for it can be a booking, and so first come, first served.
    fn takes_bookings(&self) -> bool {
        self.limit.rule().takes_bookings() && !self.limit.is_shadow
    }

    /// Resets, blocks or unblocks a key.
    pub fn administer(self: &Rc<Self>, key: &[u8], action: Action, clock: Option<Micros>) -> Result<(), Failure> {
        administer(&[Part::new(self, key, 0)], action, clock)
    }

    #[inline(always)]
    pub(crate) fn request<'a>(
        &'a self,
        host: &Host,
        key: &'a [u8],
        cost: u64,
        action: Action,
        clock: Option<Micros>,
    ) -> Request<'a> {
        let id = self.limit.local_id(host.segment.seed, key) ^ self.store.salt(host);
        let holder = if self.limit.rule().holds_slots() { host.unique_number() >> (64 - HOLDER_BITS) } else { 0 };
        Request { holder, ..self.request_by_id(Key::Whole(key), id, cost, action, clock) }
    }

    #[inline(always)]
    fn request_by_id<'a>(
        &'a self,
        key: Key<'a>,
        id: u128,
        cost: u64,
        action: Action,
        clock: Option<Micros>,
    ) -> Request<'a> {
        let rule = self.limit.rule_at(clock);
        // Every cost above these has the same answer, and these cannot overflow.
        let most = if action.is_unconditional() || rule.is_tally() { 2 * METER_CEILING } else { rule.limit + 1 };
        Request { limit: &self.limit, rule, key, id, cost: cost.min(most), holder: 0 }
    }
}

impl<'a> Part<'a> {
    pub fn new(limiter: &'a Rc<Limiter>, key: &'a [u8], cost: u64) -> Self {
        Self { limiter, key, cost, is_joined: false }
    }

    pub fn holds_slots(self) -> bool {
        self.limiter.limit.rule().holds_slots()
    }

    /// An attempt that spares the work of a `Decision`, unless one has to keep its slots.
    #[inline(always)]
    pub fn allow(self, clock: Option<Micros>) -> Result<bool, Failure> {
        if self.holds_slots() {
            return decide(&[self], Action::Attempt, clock).map(|decision| decision.is_allowed());
        }
        let (host, answers) = (self.limiter.store.host.get()?, &mut [Answer::NONE]);
        let requests = [self.limiter.request(&host, self.key, self.cost, Action::Attempt, clock)];
        round::run(&host, &[self], &requests, answers, Action::Attempt, clock)
    }
}

/// Decides all parts or none. There must be one at least, and several must have passed `NamedStates`.
pub fn decide(parts: &[Part], action: Action, clock: Option<Micros>) -> Result<Decision, Failure> {
    let limiter = parts[0].limiter;
    // A shadow limiter holds nobody up.
    let action = match action {
        Action::Reserve(_) if !parts.iter().all(|part| part.limiter.takes_bookings()) => Action::Admit,
        action => action,
    };
    let host = limiter.store.host.get()?;
    // `collect` would cost a twentieth of a call in shared memory.
    let mut requests = SmallVec::<[Request; 3]>::new();
    for part in parts {
        requests.push(part.limiter.request(&host, part.key, part.cost, action, clock));
    }
    let mut answers: SmallVec<[Answer; 3]> = smallvec![Answer::default(); parts.len()];
    let allowed = round::run(&host, parts, &requests, &mut answers, action, clock)?;
    Ok(Decision::new(parts, &requests, &answers, action, allowed))
}

/// Resets, blocks or unblocks all parts. No failure policy applies, and an open breaker is no excuse not to try.
/// It goes on after a failure, as the host's own memory of each state takes the change too.
pub fn administer(parts: &[Part], action: Action, clock: Option<Micros>) -> Result<(), Failure> {
    let store = &parts[0].limiter.store;
    let host = store.host.get()?;
    let mut requests: SmallVec<[Request; 3]> =
        parts.iter().map(|part| part.limiter.request(&host, part.key, 0, action, clock)).collect();
    store.with_backend(&host, clock, true, |backend| {
        requests.sort_by_cached_key(|request| backend.group_of(request));
        let groups: Vec<_> = requests.chunk_by(|one, next| backend.group_of(one) == backend.group_of(next)).collect();
        let mut apply = |step: &[Request]| backend.decide(step, action, &mut vec![Answer::default(); step.len()]);
        let mut outcome = Ok(());
        for step in groups.into_iter().flat_map(|group| group.chunks(MOST_AT_ONCE)) {
            outcome = outcome.and(match apply(step) {
                Err(failure) if step.len() > 1 && failure.reach != Reach::All => {
                    step.chunks(1).map(&mut apply).collect::<Vec<_>>().into_iter().collect()
                }
                result => result,
            });
        }
        outcome
    })
}

/// The states that the parts of one decision name. None may be named twice.
#[derive(Default)]
pub struct NamedStates {
    hasher: RandomState,
    /// Each state's part, by two hashes of its name.
    parts: HashMap<[u64; 2], usize>,
}

impl NamedStates {
    /// Takes `part` in, if it may join those that began with `first`.
    pub fn add(&mut self, first: Option<&Limiter>, part: Part) -> Result<(), Invalid> {
        if self.parts.len() == MOST_PARTS {
            return Err(part_count(MOST_PARTS + 1));
        }
        if first.is_some_and(|first| !Rc::ptr_eq(&first.store, &part.limiter.store)) {
            return Err(Invalid::new("$limiter", "must use the same Store as the other parts"));
        }
        let state = [part.limiter.limit.state_name().as_bytes(), part.key].map(|name| self.hasher.hash_one(name));
        if let Some(index) = self.parts.get(&state) {
            let problem = format!("and $key name the same state as part {}: give one of them a name", index + 1);
            return Err(Invalid::new("$limiter", problem));
        }
        self.parts.insert(state, self.parts.len());
        Ok(())
    }
}

pub fn part_count(given: usize) -> Invalid {
    Invalid::range("The parts of a combined limit", format!("1 to {MOST_PARTS}"), given)
}
