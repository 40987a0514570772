//! What the constructors of all limiters share.

use super::limiter::PhpLimiter;
use super::on_failure::ON_FAILURE;
use super::store::{PhpStore, STORE};
use super::zend::signature::{FLOAT, NULLABLE_STRING, Parameter};
use super::zend::{Call, Error, Result};
use crate::algorithm::Rule;
use crate::limiter::{Limiter, OnFailure};

/// The store, the rule's parameters, the options of every limiter, and then this class's own.
pub fn parameters(rule: &[Parameter], own: &[Parameter]) -> Vec<Parameter> {
    let options = [
        Parameter::new(c"name", NULLABLE_STRING).or(c"null"),
        Parameter::new(c"onFailure", ON_FAILURE.kind()).or(c"\\Weir\\OnFailure::Local"),
        Parameter::new(c"lockoutSeconds", FLOAT).or(c"0"),
    ];
    [&[Parameter::new(c"store", STORE.kind())], rule, &options, own].concat()
}

/// `name_index` is where the options begin.
pub fn construct(call: &Call, name_index: usize, rule: impl FnOnce() -> Result<Rule>) -> Result<PhpLimiter> {
    let owner: &PhpStore =
        call.native(0, &STORE)?.ok_or_else(|| Error::misuse("The object's constructor has not run"))?;
    let (rule, name) = (rule()?, call.nullable_string(name_index)?);
    let on_failure = ON_FAILURE.read(call, name_index + 1)?.unwrap_or(OnFailure::Local);
    let limiter = Limiter::new(owner.store.clone(), rule, name, on_failure, call.float(name_index + 2, 0.0)?)?;
    Ok(PhpLimiter { limiter, clock: owner.clock.clone() })
}
