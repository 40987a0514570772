//! `Weir\Limiter`, the four classes that implement it, and `Weir\OnFailure`.

use std::ffi::CStr;
use std::rc::Rc;

use ext_php_rs::types::Zval;

use super::call::{Call, Error, handler};
use super::decision::{self, DECISION};
use super::declare::{BOOL, Class, FLOAT, Handler, INT, Method, NULLABLE_STRING, Parameter, Type, VOID};
use super::engine;
use super::object::Value;
use super::store::STORE;
use super::value::value;
use crate::algorithm::Rule;
use crate::backend::Action;
use crate::input::{self, Invalid};
use crate::limiter::{self, Decision, Limiter, OnFailure, Part};

pub static LIMITER: Class = Class::named("Weir\\Limiter");
static ON_FAILURE: Class = Class::named("Weir\\OnFailure");

const POLICIES: [(&CStr, OnFailure); 4] = [
    (c"Local", OnFailure::Local),
    (c"Allow", OnFailure::Allow),
    (c"Deny", OnFailure::Deny),
    (c"Throw", OnFailure::Throw),
];

/// Keys are often API keys or session tokens.
pub const KEY: Parameter = Parameter::new(c"key", Type::Key).sensitive();
pub const COST: Parameter = Parameter::new(c"cost", INT).or(c"1");
pub const TIMEOUT: Parameter = Parameter::new(c"timeoutSeconds", FLOAT);

pub fn declare() {
    ON_FAILURE.declare_enum(POLICIES.into_iter().map(|(name, _)| name));

    let methods = [
        Method::new(c"allow", &[KEY, COST], BOOL, handler!(allow)),
        Method::new(c"attempt", &[KEY, COST], DECISION.kind(), handler!(|call: &Call| decide(call, Action::Attempt))),
        Method::new(c"peek", &[KEY, COST], DECISION.kind(), handler!(|call: &Call| decide(call, Action::Peek))),
        Method::new(c"wait", &[KEY, TIMEOUT, COST], DECISION.kind(), handler!(wait)),
        Method::new(c"reset", &[KEY], VOID, handler!(reset)),
        Method::new(c"block", &[KEY, Parameter::new(c"seconds", FLOAT)], VOID, handler!(block)),
    ];
    LIMITER.declare_interface(&methods);

    let class = |name, [size, pace]: [&'static CStr; 2], more: &[Parameter], constructor: Handler| {
        let shared = [
            Parameter::new(c"store", STORE.kind()),
            Parameter::new(size, INT),
            Parameter::new(pace, FLOAT),
            Parameter::new(c"name", NULLABLE_STRING).or(c"null"),
            Parameter::new(c"onFailure", ON_FAILURE.kind()).or(c"\\Weir\\OnFailure::Local"),
            Parameter::new(c"lockoutSeconds", FLOAT).or(c"0"),
        ];
        let constructor = Method::constructor(&[&shared, more].concat(), constructor);
        Class::named(name).declare(&[[constructor].as_slice(), &methods].concat(), Some(&LIMITER));
    };
    let (windowed, refilled) = ([c"limit", c"windowSeconds"], [c"capacity", c"refillRatePerSecond"]);
    let aligned = Parameter::new(c"aligned", BOOL).or(c"true");
    class("Weir\\SlidingWindowLimiter", windowed, &[], handler!(|call: &Call| construct(call, Rule::sliding_log)));
    class(
        "Weir\\SlidingWindowCounterLimiter",
        windowed,
        &[],
        handler!(|call: &Call| construct(call, Rule::sliding_counter)),
    );
    class("Weir\\FixedWindowLimiter", windowed, &[aligned], handler!(construct_fixed_window));
    class("Weir\\TokenBucketLimiter", refilled, &[], handler!(|call: &Call| construct(call, Rule::token_bucket)));
}

fn construct_fixed_window(call: &Call) -> Result<Zval, Error> {
    let aligned = call.bool(6, true)?;
    construct(call, |limit, window| Rule::fixed_window(limit, window, aligned))
}

fn construct(call: &Call, rule: impl FnOnce(i64, f64) -> Result<Rule, Invalid>) -> Result<Zval, Error> {
    let Some((owner, Value::Store(store))) = call.object(0, &STORE)? else { return Err(Error::unconstructed()) };
    let rule = rule(call.int(1, 0)?, call.float(2, 0.0)?)?;
    let limiter =
        Limiter::new(store.clone(), rule, call.nullable_string(3)?, on_failure(call, 4)?, call.float(5, 0.0)?)?;
    call.this().construct(Value::Limiter(limiter), owner.clock()).map(|()| Zval::null())
}

fn on_failure(call: &Call, index: usize) -> Result<OnFailure, Error> {
    let Some(case) = call.instance(index, &ON_FAILURE)? else { return Ok(OnFailure::Local) };
    // A case's first property is its name.
    let name = case.properties_table[0].zend_str().map(|name| name.as_bytes());
    Ok(POLICIES.into_iter().find(|(known, _)| Some(known.to_bytes()) == name).expect("the enum has these cases").1)
}

#[inline]
fn this(call: &Call) -> Result<&Rc<Limiter>, Error> {
    match call.this().value.get() {
        Some(Value::Limiter(limiter)) => Ok(limiter),
        _ => Err(Error::unconstructed()),
    }
}

#[inline]
fn part<'a>(call: &'a Call, cost_index: usize, digits: &'a mut itoa::Buffer) -> Result<Part<'a>, Error> {
    Ok(Part { limiter: this(call)?, key: call.key(0, digits)?, cost: input::cost(call.int(cost_index, 1)?)? })
}

fn allow(call: &Call) -> Result<Zval, Error> {
    Ok(value(part(call, 1, &mut itoa::Buffer::new())?.allow(call.this().now()?)?))
}

fn decide(call: &Call, action: Action) -> Result<Zval, Error> {
    let decision = limiter::decide(&[part(call, 1, &mut itoa::Buffer::new())?], action, call.this().now()?)?;
    Ok(decision::to_php(decision))
}

fn wait(call: &Call) -> Result<Zval, Error> {
    let digits = &mut itoa::Buffer::new();
    let part = part(call, 2, digits)?;
    wait_for(call, 1, |action| Ok(limiter::decide(&[part], action, call.this().now()?)?))
}

pub fn wait_for(
    call: &Call,
    timeout_index: usize,
    attempt: impl FnMut(Action) -> Result<Decision, Error>,
) -> Result<Zval, Error> {
    let timeout = input::span("$timeoutSeconds", call.float(timeout_index, 0.0)?, 0)?;
    limiter::wait(timeout, attempt, engine::sleep).map(decision::to_php)
}

fn reset(call: &Call) -> Result<Zval, Error> {
    this(call)?.reset(call.key(0, &mut itoa::Buffer::new())?)?;
    Ok(Zval::null())
}

fn block(call: &Call) -> Result<Zval, Error> {
    let digits = &mut itoa::Buffer::new();
    let (key, duration) = (call.key(0, digits)?, input::span("$seconds", call.float(1, 0.0)?, 0)?);
    this(call)?.block(key, duration, call.this().now()?)?;
    Ok(Zval::null())
}
