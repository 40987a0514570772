//! `Weir\Decision`.

use super::clock::Clock;
use super::store::log_notices;
use super::zend::signature::{ARRAY, BOOL, FLOAT, INT, NULLABLE_STRING, Type, VOID};
use super::zend::value::{count, list, map, value};
use super::zend::{Call, Class, Error, Native, Result, Shape, Zval, constructor, engine, method};
use crate::http;
use crate::limiter::Decision;
use crate::time::seconds;

pub static DECISION: Class = Class::named("Weir\\Decision");

/// In the order in which `to_php` fills them.
const PROPERTIES: [(&str, Type); 7] = [
    ("allowed", BOOL),
    ("limit", INT),
    ("remaining", INT),
    ("retryAfter", FLOAT.or_null()),
    ("resetAfter", FLOAT),
    ("name", NULLABLE_STRING),
    ("degraded", BOOL),
];

struct PhpDecision {
    decision: Decision,
    clock: Clock,
}

impl Native for PhpDecision {
    fn shape() -> &'static Shape<Self> {
        static SHAPE: Shape<PhpDecision> = Shape::new();
        &SHAPE
    }

    fn kept(&self) -> Option<&Zval> {
        self.clock.closure()
    }

    fn after_call(&self) {
        log_notices(self.decision.limiter().store());
    }
}

pub fn declare() {
    let methods = [
        constructor::<PhpDecision>(&[], |_| Err(Error::misuse("Only a limiter makes a Decision"))).private(),
        method(c"parts", &[], ARRAY, parts),
        method(c"used", &[], INT, used),
        method(c"headers", &[], ARRAY, headers),
        method(c"problem", &[], NULLABLE_STRING, problem),
        method(c"send", &[], VOID, send),
        method(c"refund", &[], VOID, refund),
    ];
    DECISION.declare::<PhpDecision>(&methods, None);
    for (name, kind) in PROPERTIES {
        DECISION.declare_readonly_property(name, kind);
    }
}

pub fn to_php(decision: Decision, clock: &Clock) -> Zval {
    let verdict = decision.verdict();
    let properties = [
        value(verdict.allowed),
        count(verdict.limit),
        count(verdict.remaining),
        value(verdict.retry_after.map(seconds)),
        value(seconds(verdict.reset_after)),
        value(decision.name()),
        value(decision.is_degraded()),
    ];
    DECISION.instantiate(PhpDecision { decision, clock: clock.clone() }, properties)
}

fn parts(_: &Call, this: &PhpDecision) -> Result<Zval> {
    Ok(list(this.decision.parts().map(|part| to_php(part, &this.clock))))
}

fn used(_: &Call, this: &PhpDecision) -> Result<Zval> {
    Ok(count(this.decision.verdict().used))
}

fn headers(_: &Call, this: &PhpDecision) -> Result<Zval> {
    let as_text = |(name, number): (&'static str, u64)| (name, value(itoa::Buffer::new().format(number)));
    Ok(map(http::headers(this.decision.verdict()).map(as_text)))
}

fn problem(_: &Call, this: &PhpDecision) -> Result<Zval> {
    Ok(value(http::problem(this.decision.verdict())))
}

fn send(_: &Call, this: &PhpDecision) -> Result<Zval> {
    let verdict = this.decision.verdict();
    let problem = http::problem(verdict);
    let lines = http::headers(verdict)
        .map(|(name, number)| format!("{name}: {number}"))
        .chain(problem.is_some().then(|| "Content-Type: application/problem+json".to_owned()));
    // If output has begun, PHP warns of it, and once is enough.
    let mut is_in_time = true;
    for line in lines {
        is_in_time = is_in_time && engine::header(&line)?;
    }
    if is_in_time && problem.is_some() {
        engine::status(http::TOO_MANY_REQUESTS)?;
    }
    engine::print(&problem.unwrap_or_default())?;
    Ok(Zval::null())
}

fn refund(_: &Call, this: &PhpDecision) -> Result<Zval> {
    this.decision.refund();
    Ok(Zval::null())
}
