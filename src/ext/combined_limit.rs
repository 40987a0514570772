//! `Weir\CombinedLimit`.

use std::cell::{OnceCell, RefCell};
use std::ops::Range;
use std::rc::Rc;

use smallvec::SmallVec;

use super::clock::Clock;
use super::decision::{self, DECISION};
use super::limiter::{COST, KEY, LIMITER, PhpLimiter, TIMEOUT, wait_for};
use super::store::log_notices;
use super::zend::signature::{FLOAT, Parameter, VOID};
use super::zend::value::HeldString;
use super::zend::{Call, Class, Native, Result, Shape, Zval, method};
use crate::backend::Action;
use crate::failure::Failure;
use crate::input::{self, Invalid};
use crate::limiter::{self, Awaited, Decision, Limiter, NamedStates, Part};
use crate::time::Micros;

static COMBINED_LIMIT: Class = Class::named("Weir\\CombinedLimit");

#[derive(Default)]
struct PhpCombinedLimit {
    parts: RefCell<Vec<HeldPart>>,
    states: RefCell<NamedStates>,
    /// That of the parts' store, once there is a part.
    clock: OnceCell<Clock>,
}

struct HeldPart {
    limiter: Rc<Limiter>,
    key: HeldString,
    cost: u64,
    is_joined: bool,
}

impl Native for PhpCombinedLimit {
    fn shape() -> &'static Shape<Self> {
        static SHAPE: Shape<PhpCombinedLimit> = Shape::new();
        &SHAPE
    }

    fn initial() -> Option<Self> {
        Some(Self::default())
    }

    fn kept(&self) -> &[Zval] {
        self.clock.get().map_or(&[], Clock::kept)
    }

    fn after_call(&self) {
        if let Some(part) = self.parts.borrow().first() {
            log_notices(part.limiter.store());
        }
    }
}

impl PhpCombinedLimit {
    fn clock(&self) -> Result<&Clock> {
        Ok(self.clock.get().ok_or_else(|| limiter::part_count(0))?)
    }

    /// Reads the clock first, as that may run PHP code, which may add a part.
    fn with_parts<T>(
        &self,
        work: impl FnOnce(&[Part], Option<Micros>) -> std::result::Result<T, Failure>,
    ) -> Result<T> {
        let now = self.clock()?.now()?;
        Ok(work(&borrowed(&self.parts.borrow()), now)?)
    }

    fn answer(&self, decision: Decision) -> Result<Zval> {
        Ok(decision::to_php(decision, self.clock()?))
    }
}

impl HeldPart {
    fn borrowed(&self) -> Part<'_> {
        Part { limiter: &self.limiter, key: self.key.as_bytes(), cost: self.cost, is_joined: self.is_joined }
    }
}

fn borrowed(parts: &[HeldPart]) -> SmallVec<[Part<'_>; 4]> {
    parts.iter().map(HeldPart::borrowed).collect()
}

pub fn declare() {
    let part = [Parameter::new(c"limiter", LIMITER.kind()), KEY, COST];
    let methods = [
        method(c"add", &part, COMBINED_LIMIT.kind(), |call, this| add(call, this, false)),
        method(c"also", &part, COMBINED_LIMIT.kind(), |call, this| add(call, this, true)),
        method(c"attempt", &[], DECISION.kind(), |_, this| decide(this, Action::Attempt)),
        method(c"peek", &[], DECISION.kind(), |_, this| decide(this, Action::Peek)),
        method(c"wait", &[TIMEOUT], DECISION.kind(), wait),
        method(c"reserve", &[TIMEOUT], DECISION.kind(), reserve),
        method(c"charge", &[], DECISION.kind(), charge),
        method(c"reset", &[], VOID, |_, this| administer(this, Action::Reset)),
        method(c"block", &[Parameter::new(c"seconds", FLOAT)], VOID, block),
        method(c"unblock", &[], VOID, |_, this| administer(this, Action::Unblock)),
    ];
    COMBINED_LIMIT.declare::<PhpCombinedLimit>(&methods, None);
}

fn add(call: &Call, this: &PhpCombinedLimit, is_joined: bool) -> Result<Zval> {
    let PhpLimiter { limiter, clock } =
        call.native(0, &LIMITER)?.ok_or_else(|| Invalid::new("$limiter", "must be one of Weir's own limiters"))?;
    let (key, cost) = (call.held_string_or_int(1)?, input::cost(call.int(2, 1)?)?);
    let (part, mut parts) = (HeldPart { limiter: limiter.clone(), key, cost, is_joined }, this.parts.borrow_mut());
    if is_joined && parts.is_empty() {
        return Err(Invalid::new("also()", "needs a part to join: call add() first").into());
    }
    this.states.borrow_mut().add(parts.first().map(|first| &*first.limiter), part.borrowed())?;
    parts.push(part);
    this.clock.get_or_init(|| clock.clone());
    Ok(call.this_again())
}

fn decide(this: &PhpCombinedLimit, action: Action) -> Result<Zval> {
    this.answer(this.with_parts(|parts, now| limiter::decide(parts, action, now))?)
}

fn wait(call: &Call, this: &PhpCombinedLimit) -> Result<Zval> {
    this.clock()?;
    let awaited = Awaited::of(&borrowed(&this.parts.borrow()));
    let decide =
        |states: Range<usize>, action| this.with_parts(|parts, now| limiter::decide(&parts[states], action, now));
    this.answer(wait_for(call, 0, awaited, decide)?)
}

/// Each state is booked for its own earliest moment, so limits that are independent would not hold at the latest one.
fn reserve(call: &Call, this: &PhpCombinedLimit) -> Result<Zval> {
    if this.parts.borrow().iter().skip(1).any(|part| !part.is_joined) {
        return Err(Invalid::new("reserve()", "books one part only: wait() for several").into());
    }
    decide(this, Action::Reserve(input::span("$timeoutSeconds", call.float(0, 0.0)?, 0)?))
}

fn charge(_: &Call, this: &PhpCombinedLimit) -> Result<Zval> {
    if this.parts.borrow().iter().any(|part| part.borrowed().holds_slots()) {
        return Err(Invalid::new("charge()", "cannot take a ConcurrencyLimiter's slots: leave that part out").into());
    }
    decide(this, Action::Force)
}

fn block(call: &Call, this: &PhpCombinedLimit) -> Result<Zval> {
    administer(this, Action::Block(input::span("$seconds", call.float(0, 0.0)?, 0)?))
}

fn administer(this: &PhpCombinedLimit, action: Action) -> Result<Zval> {
    this.with_parts(|parts, now| limiter::administer(parts, action, now))?;
    Ok(Zval::null())
}
