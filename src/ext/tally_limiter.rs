//! `Weir\TallyLimiter`.

use super::construction::{LIMIT, SHADOW, WINDOW, construct, parameters};
use super::decision::{self, DECISION};
use super::limiter::{Interface, KEY, PhpLimiter, declare_class};
use super::zend::signature::{INT, Parameter};
use super::zend::{Call, Result, Zval, constructor, method};
use crate::algorithm::Rule;
use crate::backend::Action;
use crate::limiter::{self, Part};

pub fn declare() {
    let parameters = parameters(&[LIMIT, WINDOW], &[SHADOW]);
    let add = method(c"add", &[KEY, Parameter::new(c"amount", INT)], DECISION.kind(), add);
    declare_class("Weir\\TallyLimiter", Interface::Metered, &[constructor(&parameters, new), add]);
}

fn new(call: &Call) -> Result<PhpLimiter> {
    construct(call, [3, 6], || Ok((Rule::tally(call.int(1, 0)?, call.float(2, 0.0)?)?, None)))
}

fn add(call: &Call, this: &PhpLimiter) -> Result<Zval> {
    let digits = &mut itoa::Buffer::new();
    let (key, amount) = (call.string_or_int(0, digits)?, call.int(1, 0)?);
    let action = if amount < 0 { Action::Credit } else { Action::Force };
    let decision = limiter::decide(&[Part::new(&this.limiter, key, amount.unsigned_abs())], action, this.clock.now()?)?;
    Ok(decision::to_php(decision, &this.clock))
}
