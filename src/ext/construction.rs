//! What the constructors of all limiters share: the store, the rule's arguments, and then the options.

use super::limiter::PhpLimiter;
use super::on_failure::ON_FAILURE;
use super::store::{PhpStore, STORE};
use super::zend::signature::{BOOL, FLOAT, INT, NULLABLE_STRING, Parameter};
use super::zend::{Call, Error, Result};
use crate::algorithm::{Calendar, Rule};
use crate::backend::Options;
use crate::limiter::{Limiter, OnFailure};

pub const LIMIT: Parameter = Parameter::new(c"limit", INT);
pub const WINDOW: Parameter = Parameter::new(c"windowSeconds", FLOAT);
pub const SHADOW: Parameter = Parameter::new(c"shadow", BOOL).or(c"false");
pub const LEASE: Parameter = Parameter::new(c"leaseSeconds", FLOAT).or(c"0");

/// `last` ends with `SHADOW`, or with that and `LEASE`.
pub fn parameters(rule: &[Parameter], last: &[Parameter]) -> Vec<Parameter> {
    let options = [
        Parameter::new(c"name", NULLABLE_STRING).or(c"null"),
        Parameter::new(c"onFailure", ON_FAILURE.kind()).or(c"\\Weir\\OnFailure::Local"),
        Parameter::new(c"lockoutSeconds", FLOAT).or(c"0"),
    ];
    [&[Parameter::new(c"store", STORE.kind())], rule, &options, last].concat()
}

/// Takes the places of `name` and of `shadow` among the arguments.
pub fn construct(
    call: &Call,
    [name, shadow]: [usize; 2],
    rule: impl FnOnce() -> Result<(Rule, Option<Calendar>)>,
) -> Result<PhpLimiter> {
    let owner: &PhpStore =
        call.native(0, &STORE)?.ok_or_else(|| Error::misuse("The object's constructor has not run"))?;
    let (rule, calendar) = rule()?;
    let on_failure = ON_FAILURE.read(call, name + 1)?.unwrap_or(OnFailure::Local);
    let options = Options {
        name: call.nullable_string(name)?,
        lockout_seconds: call.float(name + 2, 0.0)?,
        shadow: call.bool(shadow, false)?,
        lease_seconds: call.float(shadow + 1, 0.0)?,
        calendar,
    };
    Ok(PhpLimiter {
        limiter: Limiter::new(owner.store.clone(), rule, on_failure, options)?,
        clock: owner.clock.clone(),
    })
}
