//! `Weir\Limiter` and the interfaces that extend it, with their methods as Weir's limiters implement them.

use std::ops::Range;
use std::rc::Rc;
use std::time::Duration;

use super::clock::Clock;
use super::decision::{self, DECISION};
use super::store::log_notices;
use super::zend::signature::{BOOL, FLOAT, INT, Method, Parameter, Type, VOID};
use super::zend::value::boolean;
use super::zend::{Call, Class, Error, Native, Result, Shape, Zval, engine, method};
use crate::backend::Action;
use crate::input;
use crate::limiter::{self, Awaited, Decision, Limiter, Part, Waiter};
use crate::time::Micros;

pub static LIMITER: Class = Class::named("Weir\\Limiter");
static MANAGED: Class = Class::named("Weir\\ManagedLimiter");
static METERED: Class = Class::named("Weir\\MeteredLimiter");
static RESERVING: Class = Class::named("Weir\\ReservingLimiter");

/// Each extends the one before, and the first extends `Limiter`.
#[derive(Clone, Copy)]
pub enum Interface {
    Managed = 1,
    Metered,
    Reserving,
}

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

    fn kept(&self) -> &[Zval] {
        self.clock.kept()
    }

    #[inline]
    fn after_call(&self) {
        log_notices(self.limiter.store());
    }
}

impl PhpLimiter {
    /// The key is the first argument.
    #[inline(always)]
    pub fn part<'a>(&'a self, call: &'a Call, cost_index: usize, digits: &'a mut itoa::Buffer) -> Result<Part<'a>> {
        let key = call.string_or_int(0, digits)?;
        Ok(Part::new(&self.limiter, key, input::cost(call.int(cost_index, 1)?)?))
    }
}

pub fn declare() {
    let mut parent = None;
    for (interface, methods) in interfaces() {
        interface.declare_interface(&methods, parent);
        parent = Some(interface);
    }
}

/// Declares a limiter's class. `own` are its constructor and any methods that the interface lacks.
pub fn declare_class(name: &'static str, interface: Interface, own: &[Method]) {
    let implemented = &interfaces()[..=interface as usize];
    let methods: Vec<_> = own.iter().chain(implemented.iter().flat_map(|(_, methods)| methods)).cloned().collect();
    Class::named(name).declare::<PhpLimiter>(&methods, Some(implemented[interface as usize].0));
}

fn interfaces() -> [(&'static Class, Vec<Method>); 4] {
    let (answer, given_cost) = (DECISION.kind(), Parameter::new(c"cost", INT));
    let basic = vec![
        method(c"allow", &[KEY, COST], BOOL, allow),
        method(c"attempt", &[KEY, COST], answer, |call, this| decide(call, this, Action::Attempt)),
        method(c"peek", &[KEY, COST], answer, |call, this| decide(call, this, Action::Peek)),
        method(c"wait", &[KEY, TIMEOUT, COST], answer, wait),
        method(c"reset", &[KEY], VOID, |call, this| administer(call, this, Action::Reset)),
        method(c"block", &[KEY, Parameter::new(c"seconds", FLOAT)], VOID, block),
    ];
    [
        (&LIMITER, basic),
        (&MANAGED, vec![method(c"unblock", &[KEY], VOID, |call, this| administer(call, this, Action::Unblock))]),
        (&METERED, vec![method(c"charge", &[KEY, given_cost], answer, |call, this| decide(call, this, Action::Force))]),
        (&RESERVING, vec![method(c"reserve", &[KEY, TIMEOUT, COST], answer, reserve)]),
    ]
}

#[inline]
fn allow(call: &Call, this: &PhpLimiter) -> Result<Zval> {
    Ok(boolean(this.part(call, 1, &mut itoa::Buffer::new())?.allow(this.clock.now()?)?))
}

fn decide(call: &Call, this: &PhpLimiter, action: Action) -> Result<Zval> {
    let cost_index = if let Action::Reserve(_) = action { 2 } else { 1 };
    let decision =
        limiter::decide(&[this.part(call, cost_index, &mut itoa::Buffer::new())?], action, this.clock.now()?)?;
    Ok(decision::to_php(decision, &this.clock))
}

fn wait(call: &Call, this: &PhpLimiter) -> Result<Zval> {
    let digits = &mut itoa::Buffer::new();
    let part = this.part(call, 2, digits)?;
    let decide = |_, action| Ok(limiter::decide(&[part], action, this.clock.now()?)?);
    Ok(decision::to_php(wait_for(call, 1, Awaited::of(&[part]), decide)?, &this.clock))
}

pub fn wait_for(
    call: &Call,
    timeout_index: usize,
    awaited: Awaited,
    decide: impl FnMut(Range<usize>, Action) -> Result<Decision>,
) -> Result<Decision> {
    let timeout = input::span("$timeoutSeconds", call.float(timeout_index, 0.0)?, 0)?;
    limiter::wait(&mut PhpWaiter(decide), awaited, timeout)
}

struct PhpWaiter<Decide>(Decide);

impl<Decide: FnMut(Range<usize>, Action) -> Result<Decision>> Waiter for PhpWaiter<Decide> {
    type Error = Error;

    fn decide(&mut self, states: Range<usize>, action: Action) -> Result<Decision> {
        self.0(states, action)
    }

    fn sleep(&mut self, pause: Micros) -> Result<()> {
        engine::sleep(Duration::from_micros(pause))
    }
}

fn reserve(call: &Call, this: &PhpLimiter) -> Result<Zval> {
    decide(call, this, Action::Reserve(input::span("$timeoutSeconds", call.float(1, 0.0)?, 0)?))
}

fn block(call: &Call, this: &PhpLimiter) -> Result<Zval> {
    administer(call, this, Action::Block(input::span("$seconds", call.float(1, 0.0)?, 0)?))
}

fn administer(call: &Call, this: &PhpLimiter, action: Action) -> Result<Zval> {
    this.limiter.administer(call.string_or_int(0, &mut itoa::Buffer::new())?, action, this.clock.now()?)?;
    Ok(Zval::null())
}
