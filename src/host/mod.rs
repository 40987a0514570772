//! What a host's workers share: a mapped file with the locks, counters and memories in it, and a file on a disk for the
//! counts that must outlast it.

mod attachment;
pub mod contents;
pub mod debt_queue;
mod denials;
mod diagnosis;
pub mod file;
mod kept;
pub mod layout;
mod limit_counts;
pub mod lock;
mod mapping;
pub mod memory;
mod notices;
mod opening;
mod owner;
mod place;
mod reports;
mod rows;
mod segment;
mod size;
pub mod spill;
pub mod table;
mod user;

pub use attachment::{Attachment, Host};
pub use denials::{Denials, Write};
pub use kept::{KEPT_FROM, is_kept};
pub use limit_counts::LimitCounts;
pub use notices::Notices;
pub use place::{Place, Site};
pub use reports::{Report, Reported, cut_label};
pub use rows::{Row, Signals};
pub use segment::{Region, Seed, Segment};
pub use size::Size;
pub use user::user_id;
