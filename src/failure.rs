//! Why a backend could not answer.

use std::ops::{Deref, DerefMut};

/// Boxed, so that a result that succeeds stays in registers.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{}", .0.cause)]
pub struct Failure(Box<Facts>);

#[derive(Clone, Debug)]
pub struct Facts {
    /// It never holds a key or a password.
    pub cause: String,
    pub reach: Reach,
    /// Whether the call may have taken effect all the same, as when a reply came too late.
    pub is_in_doubt: bool,
    /// Whether a server let the time for its reply pass.
    pub has_timed_out: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    /// None of the requests can be answered.
    All,
    /// This one cannot. Nothing was changed, so the others may be sent again.
    One(usize),
    /// They cannot be answered together. Nothing was changed, so each may be sent alone.
    Together,
}

impl Failure {
    #[cold]
    pub fn new(cause: impl Into<String>) -> Self {
        Self(Box::new(Facts { cause: cause.into(), reach: Reach::All, is_in_doubt: false, has_timed_out: false }))
    }

    pub fn reaching(mut self, reach: Reach) -> Self {
        self.reach = reach;
        self
    }

    pub fn in_doubt(mut self, is_in_doubt: bool) -> Self {
        self.is_in_doubt = is_in_doubt;
        self
    }
}

impl Deref for Failure {
    type Target = Facts;

    fn deref(&self) -> &Facts {
        &self.0
    }
}

impl DerefMut for Failure {
    fn deref_mut(&mut self) -> &mut Facts {
        &mut self.0
    }
}
