//! Limits in shared memory.

mod blocks;
mod decide;
mod journal;
mod log;
pub mod overflow;
mod records;

pub use decide::Local;
