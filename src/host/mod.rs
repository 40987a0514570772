//! What a host's workers share: segments, locks, counters and notices.

mod attachment;
mod file;
pub mod layout;
pub mod lock;
mod notices;
mod rows;
pub mod segment;

pub use attachment::{Attached, Attachment};
pub use file::{DEFAULT_DIRECTORY, Place, user_id};
pub use layout::{DENIAL_WORDS, Size};
pub use notices::Notices;
pub use rows::{Row, Signals};
pub use segment::{Seed, Segment};
