//! The file that holds the table of limits. `layout` has its map.

use std::hash::Hasher;
use std::io;
use std::sync::atomic::Ordering::Relaxed;

use siphasher::sip128::SipHasher13;

use super::layout::{self, Layout};
use super::mapping::Mapping;

pub struct Segment {
    pub mapping: Mapping,
    pub seed: Seed,
    pub layout: Layout,
}

/// The secret that keys all of a segment's hashing.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Seed([u64; 2]);

impl Seed {
    pub fn hasher(self) -> SipHasher13 {
        SipHasher13::new_with_keys(self.0[0], self.0[1])
    }

    /// A hash of several fields, in which their borders count.
    pub fn tag(self, fields: &[&[u8]]) -> u64 {
        let mut hasher = self.hasher();
        for field in fields {
            hasher.write_u64(field.len() as u64);
            hasher.write(field);
        }
        hasher.finish()
    }
}

impl Segment {
    pub(super) fn adopt(mapping: Mapping) -> io::Result<Self> {
        let seed = &mapping.words()[layout::SEED..][..2];
        mapping.adopt(*b"weir.shm", || {
            for word in seed {
                word.store(getrandom::u64().map_err(|_| io::Error::other("the system gave no random seed"))?, Relaxed);
            }
            mapping.lock(layout::TABLE_LOCK).initialize()?;
            mapping.lock(layout::RESERVED_LOCK).initialize()
        })?;
        Ok(Self { seed: Seed([0, 1].map(|half| seed[half].load(Relaxed))), layout: Layout::new(mapping.size), mapping })
    }
}
