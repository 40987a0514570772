//! `Weir\Internal\Part` and `Weir\Internal\Parts`, through which the Laravel package runs its limits.

mod part;
mod parts;
mod reading;

pub use part::PhpPart;

use super::zend::Error;
use crate::laravel::Problem;

pub fn declare() {
    part::declare();
    parts::declare();
}

impl From<Problem> for Error {
    #[cold]
    fn from(problem: Problem) -> Self {
        match problem {
            Problem::Invalid(invalid) => invalid.into(),
            Problem::Failure(failure) => failure.into(),
        }
    }
}
