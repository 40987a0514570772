//! `Weir\TokenBucketLimiter`.

use super::construction::{LEASE, SHADOW, construct, parameters};
use super::limiter::{Interface, PhpLimiter, declare_class};
use super::zend::signature::{FLOAT, INT, Parameter};
use super::zend::{Call, Result, constructor};
use crate::algorithm::Rule;

pub fn declare() {
    let parameters = parameters(
        &[Parameter::new(c"capacity", INT), Parameter::new(c"refillRatePerSecond", FLOAT)],
        &[SHADOW, LEASE],
    );
    declare_class("Weir\\TokenBucketLimiter", Interface::Reserving, &[constructor(&parameters, new)]);
}

fn new(call: &Call) -> Result<PhpLimiter> {
    construct(call, [3, 6], || Ok((Rule::token_bucket(call.int(1, 0)?, call.float(2, 0.0)?)?, None)))
}
