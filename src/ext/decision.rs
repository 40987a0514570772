//! `Weir\Decision`.

use super::clock::Clock;
use super::store::log_notices;
use super::zend::signature::{ARRAY, BOOL, FLOAT, INT, NULLABLE_STRING, Parameter, STRING, Type, VOID};
use super::zend::value::{boolean, count, float, list, map, value};
use super::zend::{Call, Class, Error, Native, Result, Shape, Zval, constructor, engine, method, static_method};
use crate::limiter::Decision;
use crate::time::{SECOND, seconds};
use crate::{http, input};

pub static DECISION: Class = Class::named("Weir\\Decision");

/// In the order in which `to_php` fills them.
const PROPERTIES: [(&str, Type); 12] = [
    ("allowed", BOOL),
    ("limit", INT),
    ("remaining", INT),
    ("retryAfter", FLOAT.or_null()),
    ("resetAfter", FLOAT),
    ("name", NULLABLE_STRING),
    ("degraded", BOOL),
    ("delay", FLOAT),
    ("wouldDeny", BOOL),
    ("lockedOut", BOOL),
    ("startedLockout", BOOL),
    ("windowSeconds", FLOAT.or_null()),
];

pub struct PhpDecision {
    pub decision: Decision,
    clock: Clock,
}

impl Native for PhpDecision {
    fn shape() -> &'static Shape<Self> {
        static SHAPE: Shape<PhpDecision> = Shape::new();
        &SHAPE
    }

    fn kept(&self) -> &[Zval] {
        self.clock.kept()
    }

    fn after_call(&self) {
        self.decision.store().into_iter().for_each(log_notices);
    }
}

pub fn declare() {
    let methods = [
        constructor::<PhpDecision>(&[], |_| Err(Error::misuse("Only a limiter makes a Decision"))).private(),
        static_method(c"unlimited", &[], DECISION.kind(), |_| Ok(to_php(Decision::unlimited(), &Clock::default()))),
        method(c"parts", &[], ARRAY, parts),
        method(c"bindingPart", &[], INT, |_, this: &PhpDecision| Ok(count(this.decision.binding_part() as u64))),
        method(c"isOutage", &[], BOOL, |_, this: &PhpDecision| Ok(value(this.decision.is_outage()))),
        method(c"used", &[], INT, used),
        method(c"resetsAt", &[], INT, |_, this: &PhpDecision| Ok(count(this.decision.resets_at().div_ceil(SECOND)))),
        method(c"headers", &[], ARRAY, headers),
        method(c"problem", &[], NULLABLE_STRING, problem),
        method(c"send", &[], VOID, send),
        method(c"refund", &[], VOID, refund),
        method(c"settle", &[Parameter::new(c"cost", INT)], VOID, settle),
        method(c"release", &[], VOID, release),
        method(c"extend", &[], BOOL, extend),
        method(c"report", &[Parameter::new(c"label", STRING)], VOID, report),
    ];
    DECISION.declare::<PhpDecision>(&methods, None);
    for (name, kind) in PROPERTIES {
        DECISION.declare_readonly_property(name, kind);
    }
}

pub fn to_php(decision: Decision, clock: &Clock) -> Zval {
    let verdict = decision.verdict();
    let properties = [
        boolean(verdict.allowed),
        count(verdict.limit),
        count(verdict.remaining),
        verdict.retry_after.map(seconds).map_or_else(Zval::new, float),
        float(seconds(verdict.reset_after)),
        value(decision.name()),
        boolean(decision.is_degraded()),
        float(seconds(decision.delay())),
        boolean(decision.would_deny()),
        boolean(decision.is_locked_out()),
        boolean(decision.started_lockout()),
        decision.window().map(seconds).map_or_else(Zval::new, float),
    ];
    DECISION.instantiate(PhpDecision { decision, clock: clock.clone() }, properties)
}

fn parts(_: &Call, this: &PhpDecision) -> Result<Zval> {
    Ok(list(this.decision.parts().map(|part| to_php(part, &this.clock))))
}

fn used(_: &Call, this: &PhpDecision) -> Result<Zval> {
    Ok(value(this.decision.verdict().used))
}

fn headers(_: &Call, this: &PhpDecision) -> Result<Zval> {
    let as_text = |(name, number): (&'static str, u64)| (name, value(itoa::Buffer::new().format(number)));
    Ok(map(http::headers(&this.decision).map(as_text)))
}

fn problem(_: &Call, this: &PhpDecision) -> Result<Zval> {
    Ok(value(http::problem(&this.decision).map(|(_, body)| body)))
}

fn send(_: &Call, this: &PhpDecision) -> Result<Zval> {
    let problem = http::problem(&this.decision);
    let lines = http::headers(&this.decision)
        .map(|(name, number)| format!("{name}: {number}"))
        .chain(problem.is_some().then(|| "Content-Type: application/problem+json".to_owned()));
    // If output has begun, PHP warns of it, and once is enough.
    let mut is_in_time = true;
    for line in lines {
        is_in_time = is_in_time && engine::header(&line)?;
    }
    if let Some((status, body)) = problem {
        if is_in_time {
            engine::status(status)?;
        }
        engine::print(&body)?;
    }
    Ok(Zval::null())
}

fn refund(_: &Call, this: &PhpDecision) -> Result<Zval> {
    this.decision.refund();
    Ok(Zval::null())
}

fn settle(call: &Call, this: &PhpDecision) -> Result<Zval> {
    this.decision.settle(input::cost(call.int(0, 0)?)?, this.clock.now()?)?;
    Ok(Zval::null())
}

fn release(_: &Call, this: &PhpDecision) -> Result<Zval> {
    this.decision.release();
    Ok(Zval::null())
}

fn extend(_: &Call, this: &PhpDecision) -> Result<Zval> {
    Ok(value(this.decision.extend(this.clock.now()?)))
}

fn report(call: &Call, this: &PhpDecision) -> Result<Zval> {
    this.decision.report(call.string(0, b"")?, this.clock.now()?);
    Ok(Zval::null())
}
