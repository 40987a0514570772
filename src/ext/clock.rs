//! The clock that an application may give a store.

use super::zend::value::type_name;
use super::zend::{Error, Result, Zval, engine};
use crate::input;
use crate::time::Micros;

/// A clock that calls a limiter which calls it in turn would otherwise overflow the C stack.
const DEEPEST_CALL: usize = 32;

/// Each object that may need the time holds its own reference, where PHP's cycle collector can see it.
#[derive(Default)]
pub struct Clock(Option<Zval>);

impl Clock {
    pub fn new(closure: Option<Zval>) -> Self {
        Self(closure)
    }

    pub fn kept(&self) -> &[Zval] {
        self.0.as_slice()
    }

    /// None for the real clock. This runs PHP code, so nothing may be borrowed or locked.
    #[inline]
    pub fn now(&self) -> Result<Option<Micros>> {
        self.0.as_ref().map(read).transpose()
    }
}

impl Clone for Clock {
    #[inline]
    fn clone(&self) -> Self {
        Self(self.0.as_ref().map(Zval::shallow_clone))
    }
}

#[inline(never)]
fn read(closure: &Zval) -> Result<Micros> {
    if engine::calls_in_progress() > DEEPEST_CALL {
        return Err(Error::misuse("$clock keeps calling a limiter that calls it"));
    }
    let result = engine::call(closure, &[])?;
    let seconds = result.double().or(result.long().map(|whole| whole as f64));
    let wrong = || Error::wrong_type(format!("$clock must return a float, {} returned", type_name(&result)));
    Ok(input::instant(seconds.ok_or_else(wrong)?)?)
}
