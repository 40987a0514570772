//! `Weir\Decision`.

use ext_php_rs::flags::DataType;
use ext_php_rs::types::Zval;
use ext_php_rs::zend::{set_header, set_response_code};

use super::call::{Call, Error, handler};
use super::declare::{ARRAY, BOOL, Class, FLOAT, INT, Method, NULLABLE_STRING, Type, VOID};
use super::engine;
use super::object::{Object, Value};
use super::value::{count, list, map, value};
use crate::http;
use crate::limiter::Decision;
use crate::time::seconds;

pub static DECISION: Class = Class::named("Weir\\Decision");

/// In the order in which `to_php` fills them.
const PROPERTIES: [(&str, Type); 7] = [
    ("allowed", BOOL),
    ("limit", INT),
    ("remaining", INT),
    ("retryAfter", Type::Nullable(DataType::Double)),
    ("resetAfter", FLOAT),
    ("name", NULLABLE_STRING),
    ("degraded", BOOL),
];

pub fn declare() {
    let methods = [
        Method::constructor(&[], handler!(|_: &Call| Ok(Zval::null()))).private(),
        Method::new(c"parts", &[], ARRAY, handler!(|call: &Call| Ok(list(this(call)?.parts().map(to_php))))),
        Method::new(c"used", &[], INT, handler!(|call: &Call| Ok(count(this(call)?.verdict().used)))),
        Method::new(c"headers", &[], ARRAY, handler!(headers)),
        Method::new(c"problem", &[], NULLABLE_STRING, handler!(problem)),
        Method::new(c"send", &[], VOID, handler!(send)),
        Method::new(c"refund", &[], VOID, handler!(refund)),
    ];
    DECISION.declare(&methods, None);
    for (name, kind) in PROPERTIES {
        DECISION.declare_readonly_property(name, kind);
    }
}

pub fn to_php(decision: Decision) -> Zval {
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
    Object::instantiate(&DECISION, Value::Decision(decision), properties)
}

fn this(call: &Call) -> Result<&Decision, Error> {
    match call.this().value.get() {
        Some(Value::Decision(decision)) => Ok(decision),
        _ => Err(Error::unconstructed()),
    }
}

fn headers(call: &Call) -> Result<Zval, Error> {
    let as_text = |(name, number): (_, u64)| (name, value(itoa::Buffer::new().format(number)));
    Ok(map(http::headers(this(call)?.verdict()).map(as_text)))
}

fn problem(call: &Call) -> Result<Zval, Error> {
    Ok(value(http::problem(this(call)?.verdict())))
}

fn send(call: &Call) -> Result<Zval, Error> {
    let verdict = this(call)?.verdict();
    let problem = http::problem(verdict);
    let mut lines = http::headers(verdict)
        .map(|(name, number)| format!("{name}: {number}"))
        .chain(problem.is_some().then(|| "Content-Type: application/problem+json".to_owned()));
    // If output has begun, PHP warns of it, and once is enough.
    if lines.try_for_each(|line| set_header(&line)).is_ok() && problem.is_some() {
        let _ = set_response_code(http::TOO_MANY_REQUESTS);
    }
    engine::print(&problem.unwrap_or_default());
    Ok(Zval::null())
}

fn refund(call: &Call) -> Result<Zval, Error> {
    this(call)?.refund();
    Ok(Zval::null())
}
