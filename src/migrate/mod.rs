//! Opens what earlier releases stored. Nothing outside this folder knows an older layout.
//!
//! Every migration needs no setting and no command, and ends by itself.

mod carry;
mod first_run;
pub mod segment;

pub use carry::{Count, carry_over};
pub use first_run::carries_over;
