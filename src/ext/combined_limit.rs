//! `Weir\CombinedLimit`.

use std::cell::{OnceCell, RefCell};
use std::rc::Rc;

use smallvec::SmallVec;

use super::clock::Clock;
use super::decision::{self, DECISION};
use super::limiter::{COST, KEY, LIMITER, PhpLimiter, TIMEOUT, wait_for};
use super::store::log_notices;
use super::zend::signature::Parameter;
use super::zend::value::HeldString;
use super::zend::{Call, Class, Native, Result, Shape, Zval, method};
use crate::backend::Action;
use crate::input::{self, Invalid};
use crate::limiter::{self, Decision, Limiter, Part, Roster};

static COMBINED_LIMIT: Class = Class::named("Weir\\CombinedLimit");

#[derive(Default)]
struct PhpCombinedLimit {
    parts: RefCell<Vec<HeldPart>>,
    roster: RefCell<Roster>,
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

    fn kept(&self) -> Option<&Zval> {
        self.clock.get()?.closure()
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

    fn decide(&self, action: Action) -> Result<Decision> {
        let now = self.clock()?.now()?;
        let parts = self.parts.borrow();
        Ok(limiter::decide(&parts.iter().map(HeldPart::borrowed).collect::<SmallVec<[_; 4]>>(), action, now)?)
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

pub fn declare() {
    let part = [Parameter::new(c"limiter", LIMITER.kind()), KEY, COST];
    let methods = [
        method(c"add", &part, COMBINED_LIMIT.kind(), |call, this| add(call, this, false)),
        method(c"also", &part, COMBINED_LIMIT.kind(), |call, this| add(call, this, true)),
        method(c"attempt", &[], DECISION.kind(), attempt),
        method(c"peek", &[], DECISION.kind(), peek),
        method(c"wait", &[TIMEOUT], DECISION.kind(), wait),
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
    this.roster.borrow_mut().add(parts.first().map(|first| &*first.limiter), part.borrowed())?;
    parts.push(part);
    this.clock.get_or_init(|| clock.clone());
    Ok(call.this_again())
}

fn attempt(_: &Call, this: &PhpCombinedLimit) -> Result<Zval> {
    this.answer(this.decide(Action::Attempt)?)
}

fn peek(_: &Call, this: &PhpCombinedLimit) -> Result<Zval> {
    this.answer(this.decide(Action::Peek)?)
}

fn wait(call: &Call, this: &PhpCombinedLimit) -> Result<Zval> {
    let queues = matches!(this.parts.borrow().as_slice(), [only] if only.limiter.takes_bookings());
    this.answer(wait_for(call, 0, queues, |action| this.decide(action))?)
}
