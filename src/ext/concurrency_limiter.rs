//! `Weir\ConcurrencyLimiter`.

use super::construction::{LIMIT, SHADOW, construct, parameters};
use super::limiter::{Interface, PhpLimiter, declare_class};
use super::zend::signature::{FLOAT, Parameter};
use super::zend::{Call, Result, constructor};
use crate::algorithm::Rule;

pub fn declare() {
    let parameters = parameters(&[LIMIT, Parameter::new(c"holdSeconds", FLOAT)], &[SHADOW]);
    declare_class("Weir\\ConcurrencyLimiter", Interface::Managed, &[constructor(&parameters, new)]);
}

fn new(call: &Call) -> Result<PhpLimiter> {
    construct(call, [3, 6], || Ok((Rule::slots(call.int(1, 0)?, call.float(2, 0.0)?)?, None)))
}
