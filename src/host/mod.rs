//! What a host's workers share: three mapped files, and the locks, counters and memories in them.

mod annex;
mod attachment;
pub mod debt_queue;
mod denials;
mod file;
pub mod layout;
mod limit_counts;
mod lists;
pub mod lock;
mod mapping;
pub mod memory;
mod notices;
mod reports;
mod rows;
pub mod segment;
pub mod spill;

pub use annex::Annex;
pub use attachment::{Attachment, Host};
pub use denials::{Denials, Write};
pub use file::{DEFAULT_DIRECTORY, Place, user_id};
pub use layout::Size;
pub use limit_counts::LimitCounts;
pub use lists::{Lists, Region};
pub use notices::Notices;
pub use reports::{Report, Reported, cut_label};
pub use rows::{Row, Signals};
pub use segment::{Seed, Segment};
