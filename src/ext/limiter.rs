//! `Weir\Limiter`, and its methods as all of Weir's limiters implement them.

use std::rc::Rc;
use std::time::Duration;

use super::clock::Clock;
use super::decision::{self, DECISION};
use super::store::log_notices;
use super::zend::signature::{BOOL, FLOAT, INT, Method, Parameter, Type, VOID};
use super::zend::value::value;
use super::zend::{Call, Class, Native, Result, Shape, Zval, engine, method};
use crate::backend::Action;
use crate::input;
use crate::limiter::{self, Decision, Limiter, Part};

pub static LIMITER: Class = Class::named("Weir\\Limiter");

/// Keys are often API keys or session tokens.
pub const KEY: Parameter = Parameter::new(c"key", Type::StringOrInt).sensitive();
pub const COST: Parameter = Parameter::new(c"cost", INT).or(c"1");
pub const TIMEOUT: Parameter = Parameter::new(c"timeoutSeconds", FLOAT);

pub struct PhpLimiter {
    pub limiter: Rc<Limiter>,
    pub clock: Clock,
}

impl Native for PhpLimiter {
    #[inline]
    fn shape() -> &'static Shape<Self> {
        static SHAPE: Shape<PhpLimiter> = Shape::new();
        &SHAPE
    }

    fn kept(&self) -> Option<&Zval> {
        self.clock.closure()
    }

    #[inline]
    fn after_call(&self) {
        log_notices(self.limiter.store());
    }
}

impl PhpLimiter {
    /// The key is the first argument.
    #[inline]
    pub fn part<'a>(&'a self, call: &'a Call, cost_index: usize, digits: &'a mut itoa::Buffer) -> Result<Part<'a>> {
        let key = call.string_or_int(0, digits)?;
        Ok(Part { limiter: &self.limiter, key, cost: input::cost(call.int(cost_index, 1)?)? })
    }
}

pub fn declare() {
    LIMITER.declare_interface(&methods(), None);
}

pub fn methods() -> Vec<Method> {
    vec![
        method(c"allow", &[KEY, COST], BOOL, allow),
        method(c"attempt", &[KEY, COST], DECISION.kind(), |call, this| decide(call, this, Action::Attempt)),
        method(c"peek", &[KEY, COST], DECISION.kind(), |call, this| decide(call, this, Action::Peek)),
        method(c"wait", &[KEY, TIMEOUT, COST], DECISION.kind(), wait),
        method(c"reset", &[KEY], VOID, reset),
        method(c"block", &[KEY, Parameter::new(c"seconds", FLOAT)], VOID, block),
    ]
}

#[inline]
fn allow(call: &Call, this: &PhpLimiter) -> Result<Zval> {
    Ok(value(this.part(call, 1, &mut itoa::Buffer::new())?.allow(this.clock.now()?)?))
}

fn decide(call: &Call, this: &PhpLimiter, action: Action) -> Result<Zval> {
    let decision = limiter::decide(&[this.part(call, 1, &mut itoa::Buffer::new())?], action, this.clock.now()?)?;
    Ok(decision::to_php(decision, &this.clock))
}

fn wait(call: &Call, this: &PhpLimiter) -> Result<Zval> {
    let digits = &mut itoa::Buffer::new();
    let part = this.part(call, 2, digits)?;
    let decision = wait_for(call, 1, |action| Ok(limiter::decide(&[part], action, this.clock.now()?)?))?;
    Ok(decision::to_php(decision, &this.clock))
}

pub fn wait_for(
    call: &Call,
    timeout_index: usize,
    attempt: impl FnMut(Action) -> Result<Decision>,
) -> Result<Decision> {
    let timeout = input::span("$timeoutSeconds", call.float(timeout_index, 0.0)?, 0)?;
    limiter::wait(timeout, attempt, |pause| engine::sleep(Duration::from_micros(pause)))
}

fn reset(call: &Call, this: &PhpLimiter) -> Result<Zval> {
    this.limiter.reset(call.string_or_int(0, &mut itoa::Buffer::new())?)?;
    Ok(Zval::null())
}

fn block(call: &Call, this: &PhpLimiter) -> Result<Zval> {
    let digits = &mut itoa::Buffer::new();
    let (key, duration) = (call.string_or_int(0, digits)?, input::span("$seconds", call.float(1, 0.0)?, 0)?);
    this.limiter.block(key, duration, this.clock.now()?)?;
    Ok(Zval::null())
}
