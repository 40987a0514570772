//! The ways in which a call from PHP ends without a value.

use std::panic::AssertUnwindSafe;

use ext_php_rs::exception::PhpException;
use ext_php_rs::zend::{CatchError, ClassEntry, ExecutorGlobals, bailout, ce, try_catch};

pub type Result<T> = std::result::Result<T, Error>;

pub enum Error {
    /// An exception to throw.
    New(&'static ClassEntry, String),
    /// PHP already has an exception pending.
    Thrown,
    /// A fatal error, held back until Rust has dropped its values.
    Fatal,
}

impl Error {
    #[cold]
    pub fn misuse(message: impl Into<String>) -> Self {
        Self::New(ce::error(), message.into())
    }

    #[cold]
    pub fn wrong_type(message: impl Into<String>) -> Self {
        Self::New(ce::type_error(), message.into())
    }

    #[cold]
    pub fn wrong_value(message: impl Into<String>) -> Self {
        Self::New(ce::value_error(), message.into())
    }

    /// # Safety
    /// The caller's frames, up to PHP's, must hold nothing that needs dropping.
    #[cold]
    pub(super) unsafe fn raise(self) {
        match self {
            Self::New(class, message) => PhpException::new(message.replace('\0', " "), 0, class).throw(),
            Self::Thrown => {}
            // SAFETY: this resumes the jump that `guarded` stopped, and the caller vouches for what it passes.
            Self::Fatal => unsafe { bailout() },
        }
    }
}

/// Runs a part of PHP that may run the application's code or end the request. A fatal error is a `longjmp`, which
/// would skip Rust's destructors; here it becomes a value. `work` itself should own nothing.
pub(super) fn guarded<T>(work: impl FnOnce() -> T) -> Result<T> {
    match try_catch(AssertUnwindSafe(work)) {
        Ok(_) if ExecutorGlobals::has_exception() => Err(Error::Thrown),
        Ok(done) => Ok(done),
        Err(CatchError::Bailout) => Err(Error::Fatal),
        Err(other) => Err(Error::misuse(other.to_string())),
    }
}
