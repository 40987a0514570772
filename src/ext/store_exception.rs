//! `Weir\StoreException`, and which exception each of the core's errors becomes.

use super::zend::{Class, Error};
use crate::failure::Failure;
use crate::input::Invalid;

static STORE_EXCEPTION: Class = Class::named("Weir\\StoreException");

pub fn declare() {
    STORE_EXCEPTION.declare_subclass(Class::named("RuntimeException").find());
}

impl From<Failure> for Error {
    #[cold]
    fn from(failure: Failure) -> Self {
        STORE_EXCEPTION.exception(failure.to_string())
    }
}

impl From<Invalid> for Error {
    #[cold]
    fn from(invalid: Invalid) -> Self {
        Self::wrong_value(invalid.to_string())
    }
}
