//! The store in shared memory. `layout` has the map of a segment.

mod attachment;
mod blocks;
mod decide;
mod file;
mod journal;
mod layout;
mod lock;
mod log;
pub mod overflow;
mod rows;
mod segment;
mod table;

pub use attachment::{Attached, Attachment};
pub use decide::Local;
pub use file::user_id;
pub use layout::{DENIAL_WORDS, Size};
pub use rows::Row;
pub use segment::{Seed, Segment};
