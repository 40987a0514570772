//! Opens what earlier releases stored. Nothing outside this folder knows an older layout.
//!
//! Every migration needs no setting and no command, and ends by itself.

mod carry;
mod first_run;
pub mod laravel;
pub mod segment;

pub use carry::{Count, carry_over};
pub use first_run::carries_over;

use crate::failure::Failure;
use crate::limiter::Store;
use crate::time::{self, SECOND};

/// A request can look in many former places. Once one has timed out, this store looks in none until the request's own
/// decision has had its turn, and has opened the breaker or found Redis well.
fn unless_timed_out<T>(store: &Store, look: impl FnOnce() -> Result<T, Failure>) -> Result<T, Failure> {
    if time::monotonic_now() < store.looks_back_at.get() {
        return Err(Failure::new("an earlier look has timed out"));
    }
    look().inspect_err(|failure| {
        if failure.has_timed_out {
            store.looks_back_at.set(time::monotonic_now() + store.timeout + SECOND);
        }
    })
}
