//! Decisions: one check or several, through the denial cache, the store and the failure policy.

mod admin;
mod decision;
mod denial_cache;
mod round;
mod store;

use std::rc::Rc;

pub use admin::{Description, Stats};
pub use decision::Decision;
use smallvec::SmallVec;
pub use store::{Settings, Store};

use crate::algorithm::Rule;
use crate::backend::{Action, Check, Limit, MAX_CHECKS};
use crate::failure::Failure;
use crate::input::{self, Invalid};
use crate::time::{self, Micros};

/// What a limiter answers when its store cannot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnFailure {
    Local,
    Allow,
    Deny,
    Throw,
}

pub struct Limiter {
    store: Rc<Store>,
    limit: Limit,
    on_failure: OnFailure,
}

/// One key against one limiter.
#[derive(Clone, Copy)]
pub struct Part<'a> {
    pub limiter: &'a Rc<Limiter>,
    pub key: &'a [u8],
    pub cost: u64,
}

impl Limiter {
    pub fn new(
        store: Rc<Store>,
        rule: Rule,
        name: Option<&[u8]>,
        on_failure: OnFailure,
        lockout_seconds: f64,
    ) -> Result<Rc<Self>, Invalid> {
        let limit = Limit::new(&store.prefix, rule, name, lockout_seconds)?;
        Ok(Rc::new(Self { store, limit, on_failure }))
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    pub fn reset(&self, key: &[u8]) -> Result<(), Failure> {
        self.store.administer(Check::new(&self.limit, key, 0), Action::Reset, None)
    }

    pub fn block(&self, key: &[u8], duration: Micros, clock: Option<Micros>) -> Result<(), Failure> {
        self.store.administer(Check { lockout: duration, ..Check::new(&self.limit, key, 0) }, Action::Block, clock)
    }
}

impl<'a> Part<'a> {
    /// An attempt that spares the work of a `Decision`.
    #[inline]
    pub fn allow(self, clock: Option<Micros>) -> Result<bool, Failure> {
        let mut checks = [self.check()];
        round::decide(&[self], &mut checks, Action::Attempt, clock).map(|outcome| outcome.allowed)
    }

    #[inline]
    fn check(&self) -> Check<'a> {
        Check::new(&self.limiter.limit, self.key, self.cost)
    }
}

/// Decides all parts or none. There must be one at least, and each must have passed `check_addition`.
pub fn decide(parts: &[Part], action: Action, clock: Option<Micros>) -> Result<Decision, Failure> {
    let mut checks: SmallVec<[Check; 3]> = parts.iter().map(Part::check).collect();
    let outcome = round::decide(parts, &mut checks, action, clock)?;
    Ok(Decision::new(parts, &checks, &outcome))
}

/// Tries until admitted, sleeping in between, and gives up as soon as the timeout cannot be met.
pub fn wait<E>(
    timeout: Micros,
    mut attempt: impl FnMut(Action) -> Result<Decision, E>,
    mut sleep: impl FnMut(Micros) -> Result<(), E>,
) -> Result<Decision, E> {
    let deadline = time::monotonic_now() + timeout;
    loop {
        let decision = attempt(Action::Charge)?;
        let verdict = decision.verdict();
        match verdict.retry_after {
            Some(pause) if !verdict.allowed && time::monotonic_now() + pause <= deadline => sleep(pause)?,
            _ => return Ok(decision),
        }
    }
}

/// Whether `part` may join `parts` in one decision.
pub fn check_addition<'a>(parts: impl ExactSizeIterator<Item = Part<'a>>, part: Part) -> Result<(), Invalid> {
    if parts.len() == MAX_CHECKS {
        return Err(part_count(MAX_CHECKS + 1));
    }
    for (index, other) in parts.enumerate() {
        if !Rc::ptr_eq(&other.limiter.store, &part.limiter.store) {
            return Err(Invalid::new("$limiter", "must use the same Store as the other parts"));
        }
        if other.key == part.key && other.limiter.limit.shares_state_with(&part.limiter.limit) {
            let problem = format!("and $key name the same state as part {}: give one of them a name", index + 1);
            return Err(Invalid::new("$limiter", problem));
        }
    }
    Ok(())
}

pub fn part_count(given: usize) -> Invalid {
    input::Invalid::range("The parts of a combined limit", format!("1 to {MAX_CHECKS}"), given)
}
