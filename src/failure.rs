//! Why a backend could not answer.

/// The text names the cause, and never holds a key or a password.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{cause}")]
pub struct Failure {
    pub cause: String,
    pub reach: Reach,
    /// Whether the call may have taken effect all the same, as when a reply came too late.
    pub is_in_doubt: bool,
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
    pub fn new(cause: impl Into<String>) -> Self {
        Self { cause: cause.into(), reach: Reach::All, is_in_doubt: false }
    }

    pub fn reaching(self, reach: Reach) -> Self {
        Self { reach, ..self }
    }

    pub fn in_doubt(self, is_in_doubt: bool) -> Self {
        Self { is_in_doubt, ..self }
    }
}
