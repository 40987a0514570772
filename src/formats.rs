//! The version of every stored format. docs/internals/formats.md describes them, and `migrate` opens the older ones.

/// In the name of each state in Redis. It covers their values and side keys too.
pub const REDIS_STATE: char = '1';

/// In the names of the two keys of a list of denials in Redis.
pub const REDIS_DENIALS: &str = "1";

/// The last release in which a package moved a count to another name or place. Raising it makes every prefix look at
/// former counts again, for a while.
pub const PACKAGE_NAMES: &str = "0.4";

/// In a segment's header. It covers all that the segment holds.
pub const SEGMENT: u64 = 2;

/// In the header of a file of kept counts.
pub const KEPT_COUNTS: u64 = 1;
