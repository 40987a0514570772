//! `Weir\OnFailure`.

use super::zend::Enum;
use crate::limiter::OnFailure;

pub static ON_FAILURE: Enum<OnFailure> = Enum::new(
    "Weir\\OnFailure",
    &[("Local", OnFailure::Local), ("Allow", OnFailure::Allow), ("Deny", OnFailure::Deny), ("Throw", OnFailure::Throw)],
);
