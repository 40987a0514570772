//! `Weir\Internal`: what Weir's own packages need, and applications don't.

use super::limiter::{LIMITER, PhpLimiter};
use super::store::{PhpStore, STORE, log_notices};
use super::zend::signature::{BOOL, FLOAT, Parameter, STRING, VOID};
use super::zend::value::{boolean, bytes, value};
use super::zend::{Call, Class, Result, Zval, static_method};
use crate::backend::short_digest;
use crate::input::Invalid;
use crate::migrate::{self, Count};
use crate::sealed;
use crate::time::SECOND;

static INTERNAL: Class = Class::named("Weir\\Internal");

pub fn declare() {
    let secret = Parameter::new(c"secret", STRING).sensitive();
    let window = [Parameter::new(c"store", STORE.kind()), Parameter::new(c"windowSeconds", FLOAT)];
    let counts = [
        Parameter::new(c"from", LIMITER.kind()),
        Parameter::new(c"fromKey", STRING).sensitive(),
        Parameter::new(c"to", LIMITER.kind()),
        Parameter::new(c"toKey", STRING).sensitive(),
        Parameter::new(c"overlaps", BOOL).or(c"false"),
    ];
    INTERNAL.declare_static(&[
        static_method(c"carriesOver", &window, BOOL, carries_over),
        static_method(c"carryOver", &counts, VOID, carry_over),
        static_method(c"digest", &[Parameter::new(c"key", STRING).sensitive()], STRING, digest),
        static_method(c"seal", &[Parameter::new(c"name", STRING).sensitive(), secret], STRING, seal),
        static_method(c"unseal", &[Parameter::new(c"label", STRING), secret], STRING, unseal),
    ]);
}

fn carries_over(call: &Call) -> Result<Zval> {
    let PhpStore { store, clock } =
        call.native(0, &STORE)?.ok_or_else(|| Invalid::new("The store", "has not been constructed"))?;
    let window = (call.float(1, 0.0)? * SECOND as f64) as u64;
    let carries_over = migrate::carries_over(store, window, b"", clock.now()?);
    log_notices(store);
    Ok(boolean(carries_over))
}

fn carry_over(call: &Call) -> Result<Zval> {
    let limiter = |index, name| -> Result<&PhpLimiter> {
        Ok(call.native(index, &LIMITER)?.ok_or_else(|| Invalid::new(name, "must be one of Weir's own limiters"))?)
    };
    let (former, new) = (limiter(0, "$from")?, limiter(2, "$to")?);
    let now = new.clock.now()?;
    let from = Count { limiter: &former.limiter, key: call.string(1, b"")? };
    let to = Count { limiter: &new.limiter, key: call.string(3, b"")? };
    // The decision that follows meets the same failure, and answers it by its policy.
    let _ = migrate::carry_over(from, to, call.bool(4, false)?, now);
    log_notices(from.limiter.store());
    log_notices(to.limiter.store());
    Ok(Zval::null())
}

/// PHP's own `hash()` takes three times as long.
fn digest(call: &Call) -> Result<Zval> {
    Ok(value(short_digest(call.string(0, b"")?)))
}

fn seal(call: &Call) -> Result<Zval> {
    Ok(value(sealed::seal(call.string(0, b"")?, call.string(1, b"")?)))
}

fn unseal(call: &Call) -> Result<Zval> {
    Ok(bytes(&sealed::unseal(call.string(0, b"")?, call.string(1, b"")?)))
}
