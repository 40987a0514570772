//! `Weir\SlidingWindowLimiter`.

use super::construction::{LEASE, LIMIT, SHADOW, WINDOW, construct, parameters};
use super::limiter::{Interface, PhpLimiter, declare_class};
use super::zend::{Call, Result, constructor};
use crate::algorithm::Rule;

pub fn declare() {
    let parameters = parameters(&[LIMIT, WINDOW], &[SHADOW, LEASE]);
    declare_class("Weir\\SlidingWindowLimiter", Interface::Reserving, &[constructor(&parameters, new)]);
}

fn new(call: &Call) -> Result<PhpLimiter> {
    construct(call, [3, 6], || Ok((Rule::sliding_log(call.int(1, 0)?, call.float(2, 0.0)?)?, None)))
}
