//! `Weir\SlidingWindowCounterLimiter`.

use super::construction::{construct, parameters};
use super::limiter::{self, LIMITER, PhpLimiter};
use super::zend::signature::{FLOAT, INT, Parameter};
use super::zend::{Call, Class, Result, constructor};
use crate::algorithm::Rule;

pub fn declare() {
    let rule = [Parameter::new(c"limit", INT), Parameter::new(c"windowSeconds", FLOAT)];
    let parameters = parameters(&rule, &[]);
    let methods = [vec![constructor(&parameters, new)], limiter::methods()].concat();
    Class::named("Weir\\SlidingWindowCounterLimiter").declare::<PhpLimiter>(&methods, Some(&LIMITER));
}

fn new(call: &Call) -> Result<PhpLimiter> {
    construct(call, 3, || Ok(Rule::sliding_counter(call.int(1, 0)?, call.float(2, 0.0)?)?))
}
