//! `Weir\FixedWindowLimiter`.

use super::construction::{LEASE, LIMIT, SHADOW, WINDOW, construct, parameters};
use super::limiter::{Interface, PhpLimiter, declare_class};
use super::zend::signature::{BOOL, Parameter};
use super::zend::{Call, Result, constructor};
use crate::algorithm::Rule;

pub fn declare() {
    let parameters = parameters(&[LIMIT, WINDOW], &[Parameter::new(c"aligned", BOOL).or(c"true"), SHADOW, LEASE]);
    declare_class("Weir\\FixedWindowLimiter", Interface::Reserving, &[constructor(&parameters, new)]);
}

fn new(call: &Call) -> Result<PhpLimiter> {
    construct(call, [3, 7], || {
        Ok((Rule::fixed_window(call.int(1, 0)?, call.float(2, 0.0)?, call.bool(6, true)?)?, None))
    })
}
