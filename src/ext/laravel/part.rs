//! `Weir\Internal\Part`: one of a Laravel limiter's limits, for one client.

use super::super::decision::{self, DECISION, PhpDecision};
use super::super::store::{PhpStore, log_notices};
use super::super::zend::signature::{ARRAY, BOOL, FLOAT, INT, NULLABLE_STRING, OBJECT, Parameter, STRING, Type, VOID};
use super::super::zend::value::{boolean, bytes, count, float, map, value};
use super::super::zend::{Call, Class, Error, Native, Result, Shape, Zval, constructor, method};
use crate::backend::Action;
use crate::input;
use crate::laravel::headers::Headers;
use crate::laravel::{Part, decide, rate_limiter};
use crate::limiter::{Decision, OnFailure};
use crate::time::Micros;

pub static PART: Class = Class::named("Weir\\Internal\\Part");

/// In the order in which `to_php` fills them.
const PROPERTIES: [(&str, Type); 10] = [
    ("name", STRING),
    ("givenName", NULLABLE_STRING),
    ("key", STRING),
    ("window", FLOAT),
    ("cost", INT),
    ("holdsSlots", BOOL),
    ("isLogin", BOOL),
    ("isShadow", BOOL),
    ("sendsHeaders", BOOL),
    ("throwsOnFailure", BOOL),
];

pub struct PhpPart {
    pub part: Part,
    /// Its `Weir\Store` and its `Limit`, side by side for PHP's cycle collector.
    objects: [Zval; 2],
}

impl Native for PhpPart {
    fn shape() -> &'static Shape<Self> {
        static SHAPE: Shape<PhpPart> = Shape::new();
        &SHAPE
    }

    fn kept(&self) -> &[Zval] {
        &self.objects
    }

    fn after_call(&self) {
        log_notices(&self.part.store);
    }
}

impl PhpPart {
    fn store(&self) -> &PhpStore {
        PhpStore::of(&self.objects[0]).expect("only a constructed store has parts")
    }

    pub fn now(&self) -> Result<Option<Micros>> {
        self.store().clock.now()
    }

    pub fn answer(&self, decision: Decision) -> Zval {
        decision::to_php(decision, &self.store().clock)
    }
}

pub fn declare() {
    let methods = [
        constructor::<PhpPart>(&[], |_| Err(Error::misuse("Only Parts makes a Part"))).private(),
        method(c"limit", &[], OBJECT, limit),
        method(c"headers", &[Parameter::new(c"decision", DECISION.kind())], ARRAY, headers),
        method(c"refund", &[], VOID, refund),
        method(c"fail", &[], VOID, fail),
        method(c"reset", &[], VOID, |_, this| administer(this, Action::Reset)),
        method(c"block", &[Parameter::new(c"seconds", FLOAT)], VOID, block),
        method(c"unblock", &[], VOID, |_, this| administer(this, Action::Unblock)),
        method(c"exhaust", &[], VOID, exhaust),
        method(c"hit", &[Parameter::new(c"amount", INT)], DECISION.kind(), hit),
        method(c"clear", &[Parameter::new(c"leavesMark", BOOL)], VOID, clear),
    ];
    PART.declare::<PhpPart>(&methods, None);
    for (name, kind) in PROPERTIES {
        PART.declare_readonly_property(name, kind);
    }
}

pub fn to_php(part: Part, store: &Zval, limit: Option<&Zval>) -> Zval {
    let properties = [
        value(&*part.name),
        part.limit.options.name.as_deref().map_or_else(Zval::new, bytes),
        value(&*part.key),
        float(part.limit.window),
        count(part.cost),
        boolean(part.holds_slots()),
        boolean(part.limit.is_login),
        boolean(part.is_shadow),
        boolean(part.sends_headers),
        boolean(part.on_failure == OnFailure::Throw),
    ];
    let objects = [store.shallow_clone(), limit.map_or_else(Zval::new, Zval::shallow_clone)];
    PART.instantiate(PhpPart { part, objects }, properties)
}

pub fn headers_to_php(Headers { numbers, resource }: Headers) -> Zval {
    let numbers = numbers.into_iter().map(|(name, number)| (name, value(itoa::Buffer::new().format(number))));
    map(numbers.chain(resource.map(|name| ("X-RateLimit-Resource", bytes(&name)))))
}

fn limit(_: &Call, this: &PhpPart) -> Result<Zval> {
    let limit = Some(&this.objects[1]).filter(|limit| limit.is_object());
    limit.map(Zval::shallow_clone).ok_or_else(|| Error::misuse("A count of the RateLimiter's has no Limit"))
}

fn headers(call: &Call, this: &PhpPart) -> Result<Zval> {
    let given: &PhpDecision =
        call.native(0, &DECISION)?.ok_or_else(|| Error::misuse("Only a limiter makes a Decision"))?;
    Ok(headers_to_php(Headers::of(&this.part, &given.decision)))
}

fn refund(_: &Call, this: &PhpPart) -> Result<Zval> {
    this.part.refund();
    Ok(Zval::null())
}

fn fail(_: &Call, this: &PhpPart) -> Result<Zval> {
    if this.part.defers_failures.get() {
        this.part.fail(this.now()?)?;
    }
    Ok(Zval::null())
}

fn block(call: &Call, this: &PhpPart) -> Result<Zval> {
    administer(this, Action::Block(input::span("$seconds", call.float(0, 0.0)?, 0)?))
}

fn administer(this: &PhpPart, action: Action) -> Result<Zval> {
    decide::administer(&this.part, action, this.now()?)?;
    Ok(Zval::null())
}

fn exhaust(_: &Call, this: &PhpPart) -> Result<Zval> {
    let now = this.now()?;
    for state in &this.part.states {
        state.decide(Action::Admit, state.decide(Action::Peek, 0, now)?.verdict().remaining, now)?;
    }
    Ok(Zval::null())
}

fn hit(call: &Call, this: &PhpPart) -> Result<Zval> {
    Ok(this.answer(rate_limiter::hit(&this.part, call.int(0, 1)?, this.now()?)?))
}

fn clear(call: &Call, this: &PhpPart) -> Result<Zval> {
    rate_limiter::clear(&this.part, call.bool(0, false)?, this.now()?)?;
    Ok(Zval::null())
}
